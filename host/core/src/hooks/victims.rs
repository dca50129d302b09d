//! Puts containers before the `victim` plugins.

use std::sync::Arc;

use crate::{AppFacts, Cluster, ContainerFacts, ContainerKey, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VictimCause {
    Preemption,
    NodeShrunk,
}

/// A running container that may be taken.
#[derive(Clone, Debug)]
pub struct Victim {
    pub app: Arc<AppFacts>,
    pub host: Arc<str>,
    pub container: ContainerFacts,
}

/// The whole chain of `victim` plugins.
pub trait VictimRanker: Send + Sync {
    /// One rank for each, in order. The lowest go first, and those that no plugin tells apart have the same.
    fn rank(&self, now: Time, cause: VictimCause, victims: &[Victim]) -> Vec<u32>;
}

impl Cluster {
    pub fn set_victim_ranker(&mut self, ranker: Option<Arc<dyn VictimRanker>>) {
        self.hooks.victims = ranker;
    }

    /// One rank for each container, and `u32::MAX` for a key that names none. `None` if there is no `victim` plugin.
    pub fn rank_victims(&self, cause: VictimCause, keys: &[ContainerKey]) -> Option<Vec<u32>> {
        let ranker = self.hooks.victims.as_ref()?;
        let victims: Vec<_> = keys.iter().filter_map(|&key| self.victim(key)).collect();
        let ranks = if victims.is_empty() { Vec::new() } else { ranker.rank(self.now(), cause, &victims) };
        let mut ranks = ranks.into_iter();
        Some(keys.iter().map(|&key| self.containers.get(key).and_then(|_| ranks.next()).unwrap_or(u32::MAX)).collect())
    }

    fn victim(&self, key: ContainerKey) -> Option<Victim> {
        let container = self.containers.get(key)?.facts;
        let app = self.apps[container.app].record.facts.clone();
        Some(Victim { app, host: self.nodes[container.node].id().host.clone(), container })
    }
}
