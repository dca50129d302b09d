//! Owns the record of which plugins planned a run, by which its failure names them and the node.

use heddle_core::NodeId;
use heddle_core::exit::Exit;
use heddle_runtime::agent::Planners;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Authors {
    /// It names them all, and the node.
    pub note: String,
    /// Whether any of them is not bundled.
    pub has_sites_own: bool,
    pub executor_digest: String,
    /// Each program and mounted path that one of them chose, with that one's digest.
    choices: Vec<(String, String)>,
}

impl Authors {
    pub fn of(planners: &Planners, node: &NodeId) -> Authors {
        let Planners { names, executor_digest, has_sites_own, choices } = planners.clone();
        let note = format!("planned by {}, on the node {node}", names.join(" and "));
        Authors { note, has_sites_own, executor_digest, choices }
    }

    /// The digest of the last one whose choice `cause` speaks of.
    pub fn chooser_in(&self, cause: &str) -> Option<&str> {
        self.choices.iter().rfind(|(choice, _)| cause.contains(choice.as_str())).map(|(_, digest)| digest.as_str())
    }

    /// Adds the note to the first line, which is all that some readers get.
    pub fn name_in(&self, exit: &mut Exit) {
        let end = exit.diagnostics.find('\n').unwrap_or(exit.diagnostics.len());
        exit.diagnostics.insert_str(end, &format!(" ({})", self.note));
    }
}
