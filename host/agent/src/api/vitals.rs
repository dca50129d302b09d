//! Owns what an agent tells monitoring of itself.

use std::collections::BTreeMap;

use heddle_proto::v1;
use heddle_transport::{Condition, Probe};

use super::Handle;
use crate::ledger::endings::OUTCOMES;
use crate::states::container::State;
use crate::{blocking, health};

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

impl Handle {
    pub async fn vitals(&self) -> Vitals {
        let api = self.0.clone();
        blocking(move || {
            // The facts are as old as the last health check, and say which plugins are active.
            let mut facts = api.facts.get();
            for fresh in api.plugins.costs().into_iter().map(|plugin| health::to_message(plugin, &api.id)) {
                let is_same = |known: &&mut v1::Plugin| {
                    (&known.name, &known.digest, &known.file, known.installed)
                        == (&fresh.name, &fresh.digest, &fresh.file, fresh.installed)
                };
                if let Some(known) = facts.plugins.iter_mut().find(is_same) {
                    *known = v1::Plugin { active: known.active, problem: known.problem.clone(), ..fresh };
                }
            }
            let (cache_bytes, unfit_folders) = (api.cache.bytes(), api.disks.unfit_count());
            let ledger = api.ledger.lock();
            Vitals {
                is_connected: api.registration.is_connected(),
                is_healthy: facts.unhealthy().is_none(),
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
        if self.0.registration.closing.is_cancelled() {
            Condition::NotReady("stopping")
        } else if !self.0.registration.is_connected() {
            Condition::NotReady("not in touch with a manager")
        } else if self.0.facts.get().unhealthy().is_some() {
            Condition::NotReady("the node is unhealthy")
        } else {
            Condition::Ready
        }
    }
}
