//! Owns what an agent tells monitoring of itself.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use heddle_core::exit;
use heddle_proto::v1;
use heddle_transport::{Condition, Probe};

use crate::states::container::State;
use crate::{Handle, blocking, health};

/// Each way in which a container can end, as [`outcome`] names them.
const OUTCOMES: [&str; 5] = ["succeeded", "failed", "over_limit", "killed", "aborted"];

const LIVE_STATES: [(State, &str); 5] = [
    (State::Localizing, "LOCALIZING"),
    (State::Scheduled, "SCHEDULED"),
    (State::Running, "RUNNING"),
    (State::Relaunching, "RELAUNCHING"),
    (State::Killing, "KILLING"),
];

pub struct Vitals {
    /// It is registered, and its last heartbeat was answered.
    pub is_connected: bool,
    pub is_healthy: bool,
    /// As the manager has it.
    pub size: v1::Resources,
    /// What has been given to containers whose processes are not yet gone.
    pub held: v1::Resources,
    /// Every live state is there, as is every outcome.
    pub containers: BTreeMap<&'static str, usize>,
    pub ended: BTreeMap<&'static str, u64>,
    pub cache_bytes: u64,
    /// Local and log folders that are full or cannot be written.
    pub unfit_folders: usize,
    pub plugins: Vec<v1::Plugin>,
}

/// How a container with this exit status is counted.
pub fn outcome(status: i32) -> &'static str {
    let [succeeded, failed, over_limit, killed, aborted] = OUTCOMES;
    match status {
        exit::SUCCESS => succeeded,
        1.. => failed,
        exit::KILLED_EXCEEDED_PMEM | exit::KILLED_EXCEEDED_VMEM | exit::KILLED_FOR_EXCESS_LOGS => over_limit,
        exit::INVALID | exit::ABORTED | exit::DISKS_FAILED => aborted,
        _ => killed,
    }
}

impl Handle {
    pub async fn vitals(&self) -> Vitals {
        let node = self.0.clone();
        blocking(move || {
            // The facts are as old as the last health check, and say which plugins are active.
            let mut facts = node.facts();
            for fresh in node.plugins.costs().into_iter().map(|plugin| health::to_message(plugin, &node)) {
                let is_same = |known: &&mut v1::Plugin| {
                    (&known.name, &known.digest, &known.file, known.installed)
                        == (&fresh.name, &fresh.digest, &fresh.file, fresh.installed)
                };
                if let Some(known) = facts.plugins.iter_mut().find(is_same) {
                    *known = v1::Plugin { active: known.active, problem: known.problem.clone(), ..fresh };
                }
            }
            let (cache_bytes, unfit_folders) = (node.cache.bytes(), node.disks.unfit_count());
            let ledger = node.ledger();
            Vitals {
                is_connected: node.is_connected.load(Relaxed),
                is_healthy: facts.unhealthy.is_none(),
                size: ledger.room().size().clone(),
                held: ledger.room().held(),
                containers: LIVE_STATES.into_iter().map(|(state, word)| (word, ledger.count_in(state))).collect(),
                ended: OUTCOMES.into_iter().map(|outcome| (outcome, ledger.count_ended(outcome))).collect(),
                cache_bytes,
                unfit_folders,
                plugins: facts.plugins,
            }
        })
        .await
    }
}

impl Probe for Handle {
    async fn condition(&self) -> Condition {
        if self.0.closing.is_cancelled() {
            Condition::NotReady("stopping")
        } else if !self.0.is_connected.load(Relaxed) {
            Condition::NotReady("not in touch with a manager")
        } else if self.0.facts().unhealthy.is_some() {
            Condition::NotReady("the node is unhealthy")
        } else {
            Condition::Ready
        }
    }
}
