//! Owns what the agent tells the manager about the node itself.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use heddle_proto::v1;
use tokio::sync::Notify;

use crate::lock;

#[derive(Clone, Default, PartialEq)]
pub struct Facts {
    /// Why the agent can launch nothing, whatever its checks say.
    pub unready: Option<String>,
    pub complaints: Vec<v1::Complaint>,
    /// Empty for none.
    pub label: String,
    pub attributes: BTreeMap<String, String>,
    pub plugins: Vec<v1::Plugin>,
}

impl Facts {
    /// Why the node is unhealthy, if it is.
    pub fn unhealthy(&self) -> Option<String> {
        let reports = self.complaints.iter().map(|complaint| &complaint.report);
        self.unready.iter().chain(reports).cloned().reduce(|first, next| format!("{first}; {next}"))
    }
}

pub struct SharedFacts {
    facts: Mutex<Facts>,
    heartbeat_due: Arc<Notify>,
}

impl SharedFacts {
    pub fn new(heartbeat_due: Arc<Notify>) -> SharedFacts {
        SharedFacts { facts: Mutex::default(), heartbeat_due }
    }

    pub fn get(&self) -> Facts {
        lock(&self.facts).clone()
    }

    /// The manager hears of a change at once.
    pub(super) fn update(&self, update: impl FnOnce(&mut Facts)) {
        let mut facts = lock(&self.facts);
        let before = facts.clone();
        update(&mut facts);
        if *facts != before {
            self.heartbeat_due.notify_one();
        }
    }
}
