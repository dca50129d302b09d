//! What is known of an application while it lives, and kept for a while after.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use crate::machine::{AppState, AttemptState};
use crate::{AppFacts, AppId, AttemptId, ContainerId, NodeId, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FinalStatus {
    #[default]
    Undefined,
    Succeeded,
    Failed,
    Killed,
    Ended,
}

#[derive(Clone, Debug)]
pub struct AppRecord {
    pub id: AppId,
    pub facts: Arc<AppFacts>,
    pub state: AppState,
    pub final_status: FinalStatus,
    pub progress: f32,
    pub diagnostics: String,
    pub finished: Option<Time>,
    /// When it will be killed for its age.
    pub deadline: Option<Time>,
    /// The latest hundred, the oldest first.
    pub attempts: VecDeque<Attempt>,
    /// Every node that was given one of its containers.
    pub nodes: BTreeSet<NodeId>,
}

#[derive(Clone, Debug)]
pub struct Attempt {
    pub id: AttemptId,
    pub state: AttemptState,
    pub started: Time,
    pub finished: Option<Time>,
    pub diagnostics: String,
    pub master: Option<(ContainerId, NodeId)>,
    pub master_exit_status: Option<i32>,
    pub endpoint: Endpoint,
    /// How many containers it has been allocated.
    pub containers: u64,
}

/// Where an AM can be reached.
#[derive(Clone, Debug, Default)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
    pub tracking_url: String,
}

/// The applications that ended last.
#[derive(Default)]
pub(crate) struct Finished {
    pub records: BTreeMap<AppId, AppRecord>,
    order: VecDeque<AppId>,
}

impl Finished {
    pub fn add(&mut self, record: AppRecord, limit: usize) {
        self.order.push_back(record.id);
        self.records.insert(record.id, record);
        for id in self.order.drain(..self.order.len().saturating_sub(limit)) {
            self.records.remove(&id);
        }
    }
}
