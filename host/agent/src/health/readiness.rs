//! Owns whether the agent can launch anything at all. One that cannot would be the emptiest node, and would draw every
//! new AM. So it says that it is unhealthy until it is repaired. Every call blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use heddle_runtime::agent::AgentPlugins;

use crate::ledger::SharedLedger;
use crate::state_folder::StateFolder;
use crate::system::account::is_root;
use crate::system::cgroups::{NoParent, Parent};
use crate::system::programs::find_program;
use crate::{lock, oci};

#[derive(Debug, thiserror::Error)]
#[error("the program {name:?}, which the executor needs, is missing")]
pub struct MissingProgram {
    name: String,
}

/// What an executor needs, and this node does not have.
#[derive(Debug, thiserror::Error)]
pub enum MissingRequirement {
    #[error(transparent)]
    Cgroups(#[from] NoParent),
    #[error(transparent)]
    Runtime(#[from] oci::RuntimeError),
    #[error(transparent)]
    Network(#[from] oci::NetworkError),
    #[error("only root can run images")]
    Root,
}

/// The executor that needs a program.
struct Needer {
    name: String,
    /// How often the plugins had been swapped by then. After the next swap it may be gone, or need another.
    swaps: u64,
}

pub struct Readiness {
    /// By name, those that plans have needed.
    missing_programs: Mutex<BTreeMap<String, Needer>>,
    /// The ledger's lock is taken under this one.
    cgroups: Mutex<Option<Arc<Parent>>>,
    /// What has been logged of each executor's lacks.
    logged: Mutex<BTreeSet<String>>,
    data: PathBuf,
    cgroup_hierarchy: Option<String>,
    oci: Arc<oci::Settings>,
    state: Arc<StateFolder>,
    plugins: Arc<AgentPlugins>,
    ledger: SharedLedger,
}

impl Readiness {
    pub fn new(
        data: PathBuf,
        cgroup_hierarchy: Option<String>,
        oci: Arc<oci::Settings>,
        state: Arc<StateFolder>,
        plugins: Arc<AgentPlugins>,
        ledger: SharedLedger,
    ) -> Readiness {
        Readiness {
            missing_programs: Mutex::default(),
            cgroups: Mutex::default(),
            logged: Mutex::default(),
            data,
            cgroup_hierarchy,
            oci,
            state,
            plugins,
            ledger,
        }
    }

    /// Why the node can launch nothing, if it cannot. What only the executors that it allows lack is logged once.
    pub fn check(&self) -> Option<String> {
        let mut missing = lock(&self.missing_programs);
        missing.retain(|name, needer| needer.swaps == self.plugins.swaps() && find_program(name).is_none());
        let describe = |(name, needer): (&String, &Needer)| {
            format!("{}, as planned by {}", MissingProgram { name: name.clone() }, needer.name)
        };
        let mut faults: Vec<_> = missing.iter().map(describe).collect();
        drop(missing);
        faults.extend(self.state.check().err().map(|cause| format!("the agent {cause}")));
        for (index, (name, grants)) in self.plugins.executor_grants().into_iter().enumerate() {
            let has = |grant: &str| grants.iter().any(|given| given == grant);
            let mut lacks = Vec::new();
            if has("switch-user") && !is_root() {
                self.warn_once(format!(
                    "the agent is not root, so the executor {name} can run only the agent's own user's containers"
                ));
            }
            if has("cgroups") {
                lacks.extend(self.cgroups().err().map(MissingRequirement::Cgroups));
            }
            if has("oci") {
                lacks.extend(self.oci.find_runtime().err().map(MissingRequirement::Runtime));
                lacks.extend(self.oci.networks.check_default().err().map(MissingRequirement::Network));
                if !is_root() {
                    lacks.push(MissingRequirement::Root);
                }
            }
            for lack in lacks {
                let fault = format!("the executor {name} cannot work: {lack} (see heddle.plugins.executor.use)");
                if index == 0 { faults.push(fault) } else { self.warn_once(fault) }
            }
        }
        (!faults.is_empty()).then(|| faults.join("; "))
    }

    /// The node is unready from now until the program is there, or the plugins change.
    pub fn require(&self, name: &str, executor: &str) -> Result<PathBuf, MissingProgram> {
        find_program(name).ok_or_else(|| {
            let needer = Needer { name: executor.into(), swaps: self.plugins.swaps() };
            lock(&self.missing_programs).insert(name.to_owned(), needer);
            MissingProgram { name: name.into() }
        })
    }

    pub fn cgroups(&self) -> Result<Arc<Parent>, NoParent> {
        let mut kept = lock(&self.cgroups);
        if let Some(parent) = &*kept {
            return Ok(parent.clone());
        }
        let parent = Parent::open(self.cgroup_hierarchy.as_deref(), &self.data)?;
        parent.sweep(|id| self.ledger.lock().status(id).is_ok());
        Ok(kept.insert(parent.into()).clone())
    }

    pub fn close(&self) {
        lock(&self.cgroups).iter().for_each(|parent| parent.close());
    }

    fn warn_once(&self, lack: String) {
        if lock(&self.logged).insert(lack.clone()) {
            tracing::warn!("{lack}");
        }
    }
}
