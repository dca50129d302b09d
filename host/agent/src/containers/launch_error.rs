//! Owns the steps at which a launch can fail, and whose fault each is.

use std::io;

use heddle_core::NodeId;
use heddle_core::exit::{self, Exit};
use heddle_runtime::agent::PlanError;

use super::expansion::ExpansionError;
use super::hold::StillHeld;
use super::secrets::SecretError;
use crate::files::FolderError;
use crate::health::{MissingProgram, MissingRequirement};
use crate::ledger::endings::{failed, node_fault};
use crate::oci::NetworkError;
use crate::shim::Authors;
use crate::state_folder::WriteError;
use crate::system::account::AccountError;
use crate::system::cgroups::CgroupError;

/// In the order of a launch's steps.
#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error("the agent {0}")]
    Record(#[from] WriteError),
    #[error(transparent)]
    Held(#[from] StillHeld),
    /// With why each disk that was tried has been left out.
    #[error("{}", faults.join("; "))]
    NoDisks { faults: Vec<String> },
    #[error(transparent)]
    Environment(#[from] ExpansionError),
    #[error("{refusal} (on the node {node})")]
    Plan { refusal: PlanError, node: NodeId },
    #[error(transparent)]
    Program(#[from] MissingProgram),
    #[error(transparent)]
    Account(#[from] AccountError),
    #[error("its user is in the group {gid}, which is below the minimum, {min_gid}")]
    Group { gid: u32, min_gid: u32 },
    #[error(transparent)]
    Secret(#[from] SecretError),
    #[error("its executor would run it as the user {uid}, but the application's other containers here run as {owner}")]
    OtherOwner { uid: u32, owner: u32 },
    #[error(transparent)]
    Folders(#[from] FolderError),
    #[error("{cause:#}")]
    Localize { cause: anyhow::Error },
    #[error("it was given no room")]
    NoRoom,
    #[error("{cause:#}")]
    FillFolder { cause: anyhow::Error },
    /// The node is at fault if its own executor has this lack. One that a container chose is that container's failure.
    #[error("{lack}")]
    Unready { lack: MissingRequirement, is_nodes_fault: bool },
    #[error(transparent)]
    Network(#[from] NetworkError),
    #[error("cannot make its bundle: {cause:#}")]
    Bundle { cause: anyhow::Error },
    #[error(transparent)]
    Cgroup(#[from] CgroupError),
    #[error("cannot start the container's shim: {cause}")]
    Shim { cause: io::Error },
    /// A later step failed at what plugins had planned. `digest` is that of the one that is most likely at fault.
    #[error("{cause} ({note})")]
    AsPlanned { cause: Box<LaunchError>, note: String, digest: String },
}

impl LaunchError {
    /// Names the plugins, if their plan may be why it failed. What a bundled executor plans is the job's own doing.
    pub fn naming(self, authors: &Authors) -> LaunchError {
        use LaunchError::*;
        let is_named = match self {
            Program(_) => true,
            Account(_) | Group { .. } | Secret(_) | OtherOwner { .. } | FillFolder { .. } => authors.has_sites_own,
            Unready { .. } | Network(_) | Bundle { .. } | Cgroup(_) => authors.has_sites_own,
            Record(_) | Held(_) | NoDisks { .. } | Environment(_) | Plan { .. } | Folders(_) => false,
            Localize { .. } | NoRoom | Shim { .. } | AsPlanned { .. } => false,
        };
        if !is_named {
            return self;
        }
        let digest = authors.chooser_in(&self.to_string()).unwrap_or(&authors.executor_digest).to_owned();
        AsPlanned { cause: self.into(), note: authors.note.clone(), digest }
    }

    /// The digest of the plugin that kept the container from starting, or empty.
    pub fn stopped_by(&self) -> &str {
        match self {
            LaunchError::Plan { refusal, .. } => &refusal.digest,
            LaunchError::AsPlanned { digest, .. } => digest,
            _ => "",
        }
    }

    fn ending(&self, text: String) -> Exit {
        use LaunchError::*;
        match self {
            NoDisks { .. } | Folders(FolderError::DiskFailed { .. }) => Exit::new(exit::DISKS_FAILED, text),
            Record(_) | Held(_) | Program(_) | Shim { .. } | Unready { is_nodes_fault: true, .. } => node_fault(text),
            Environment(_) | Plan { .. } | Account(_) | Group { .. } | Secret(_) | OtherOwner { .. } => failed(text),
            Folders(_) | Localize { .. } | NoRoom | FillFolder { .. } => failed(text),
            Unready { is_nodes_fault: false, .. } | Network(_) | Bundle { .. } | Cgroup(_) => failed(text),
            AsPlanned { cause, .. } => cause.ending(text),
        }
    }
}

impl From<LaunchError> for Exit {
    fn from(error: LaunchError) -> Exit {
        error.ending(error.to_string())
    }
}
