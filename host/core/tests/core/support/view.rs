//! The ledger as a scheduler would rebuild it from changes. It panics where they break what `scheduler.wit` promises.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::*;

#[derive(Debug, Default, PartialEq)]
pub struct View {
    /// With whether each is exclusive, or `None` once it is removed.
    pub partitions: BTreeMap<PartitionKey, Option<bool>>,
    pub nodes: BTreeMap<NodeKey, (Arc<NodeFacts>, Load)>,
    pub apps: BTreeMap<AppKey, (Arc<AppFacts>, Vec<String>)>,
    pub asks: BTreeMap<AskKey, Ask>,
    pub containers: BTreeMap<ContainerKey, ContainerFacts>,
    pub holds: BTreeMap<NodeKey, AskKey>,
    pub notices: BTreeSet<ContainerKey>,
    /// With the scores of the nodes that are not vetoed.
    pub classes: BTreeMap<ClassKey, BTreeMap<NodeKey, i64>>,
    /// Set by a test in which queues have maximums, at which asks are withheld.
    pub may_lack_asks: bool,
}

#[derive(Debug, PartialEq)]
pub struct Ask {
    pub facts: AskFacts,
    pub count: u32,
    pub since: Time,
    pub locality: Locality,
    pub class: Option<ClassKey>,
}

impl View {
    pub fn of(cluster: &Cluster) -> View {
        let mut view = View::default();
        cluster.snapshot().into_iter().for_each(|change| view.apply(change));
        view
    }

    pub fn follow(&mut self, cluster: &mut Cluster) {
        cluster.take_changes().into_iter().for_each(|change| self.apply(change));
    }

    /// Catches up, and asserts that the ledger agrees with itself, with the changes, and with the reports.
    pub fn check(&mut self, cluster: &mut Cluster) {
        self.follow(cluster);
        assert_eq!(cluster.audit(), [""; 0]);
        assert_eq!(cluster.invalid_transitions(), 0, "an event came in a state that has no place for it");
        assert_eq!(
            *self,
            View { may_lack_asks: self.may_lack_asks, ..View::of(cluster) },
            "the changes and the snapshot differ"
        );

        let totals = cluster.totals();
        let used: Resources = self.containers.values().map(|container| container.size).sum();
        let pending: Resources = self.asks.values().map(|ask| ask.facts.size * ask.count.into()).sum();
        assert_eq!(totals.total, self.nodes.values().map(|(node, _)| node.size).sum());
        assert_eq!(totals.allocated, used);
        assert!(pending == totals.pending || (self.may_lack_asks && pending.fits_in(&totals.pending)), "{pending:?}");
        assert_eq!(used, cluster.nodes(None).iter().map(|node| node.used).sum());
        assert_eq!(used, cluster.apps().iter().map(|app| app.used).sum());
    }

    /// Proposes each ask to each node in turn, until the ledger refuses.
    pub fn first_fit(&mut self, cluster: &mut Cluster, oversubscribe: bool) {
        cluster.judge_stale();
        self.follow(cluster);
        let mut asks: Vec<_> = self.asks.iter().collect();
        asks.sort_by_key(|(_, ask)| (self.apps[&ask.facts.app].0.sequence, ask.facts.priority, ask.facts.request_id));
        for (&ask, _) in asks {
            for &node in self.nodes.keys() {
                while cluster.allocate(ask, node, oversubscribe).is_ok() {}
            }
        }
        cluster.end_turn();
    }

    fn apply(&mut self, change: Change) {
        let sound = match change.clone() {
            Change::PartitionSet { partition, exclusive, .. } => {
                self.partitions.insert(partition, Some(exclusive));
                true
            }
            Change::PartitionRemoved(key) => {
                self.partitions.insert(key, None).flatten().is_some()
                    && self.nodes.values().all(|(node, _)| node.partition != key)
            }
            Change::NodeSet(key, facts) => {
                self.nodes.entry(key).or_insert((facts.clone(), Load::default())).0 = facts.clone();
                self.partitions[&facts.partition].is_some()
            }
            Change::NodeLoad(key, load) => self.nodes.get_mut(&key).map(|node| node.1 = load).is_some(),
            Change::NodeRemoved(key) => {
                self.classes.values_mut().for_each(|scores| _ = scores.remove(&key));
                self.nodes.remove(&key).is_some()
                    && !self.holds.contains_key(&key)
                    && self.containers.values().all(|container| container.node != key)
                    && self.asks.values().all(|ask| ask.facts.node != Some(key))
            }
            Change::AppSet(key, facts) => {
                let known = &mut self.apps.entry(key).or_insert((facts.clone(), Vec::new())).0;
                std::mem::replace(known, facts.clone()).sequence == facts.sequence
            }
            Change::AppAvoids(key, places) => self.apps.get_mut(&key).map(|app| app.1 = places).is_some(),
            Change::AppRemoved(key) => {
                self.apps.remove(&key).is_some()
                    && self.containers.values().all(|container| container.app != key)
                    && self.asks.values().all(|ask| ask.facts.app != key)
            }
            Change::AskAdded { ask, facts, count, since } => {
                self.asks.insert(ask, Ask { facts, count, since, locality: Locality::default(), class: None }).is_none()
                    && self.apps.contains_key(&facts.app)
                    && self.partitions.contains_key(&facts.partition)
                    && facts.node.is_none_or(|node| self.nodes.contains_key(&node))
            }
            Change::AskCount(key, count) => self.asks.get_mut(&key).map(|ask| ask.count = count).is_some(),
            Change::AskLocality(key, locality) => self.asks.get_mut(&key).map(|ask| ask.locality = locality).is_some(),
            Change::AskRemoved(key) => self.asks.remove(&key).is_some() && self.holds.values().all(|&ask| ask != key),
            Change::ContainerAdded(key, facts) => {
                self.containers.insert(key, facts).is_none()
                    && self.apps.contains_key(&facts.app)
                    && self.nodes.contains_key(&facts.node)
            }
            Change::ContainerResized(key, size) => self.containers.get_mut(&key).map(|it| it.size = size).is_some(),
            Change::ContainerRemoved(key) => {
                self.notices.remove(&key);
                self.containers.remove(&key).is_some()
            }
            Change::HoldSet { node, ask, .. } => {
                self.holds.insert(node, ask).is_none() && self.asks.contains_key(&ask) && self.nodes.contains_key(&node)
            }
            Change::HoldRemoved(node) => self.holds.remove(&node).is_some(),
            Change::NoticeSet(key, _) => self.notices.insert(key) && self.containers.contains_key(&key),
            Change::NoticeRemoved(key) => self.notices.remove(&key),
            Change::QueueRestored { .. } => self.apps.is_empty(),
            Change::AskTerms(ask, _) | Change::AskGang { ask, .. } => self.asks.contains_key(&ask),
            Change::ContainerTags(key, _) => self.containers.contains_key(&key),
            Change::ClassSet { class, .. } => {
                self.classes.insert(class, BTreeMap::new());
                true
            }
            Change::ClassRemoved(class) => {
                self.classes.remove(&class).is_some() && self.asks.values().all(|ask| ask.class != Some(class))
            }
            Change::AskClass(key, class) => {
                self.asks.get_mut(&key).is_some_and(|ask| ask.class.replace(class).is_none())
                    && self.classes.contains_key(&class)
            }
            Change::Verdicts(class, verdicts) => verdicts.iter().all(|&(node, score)| {
                let scores = self.classes.get_mut(&class).unwrap();
                let earlier = match score {
                    Some(score) => scores.insert(node, score),
                    None => scores.remove(&node),
                };
                earlier != score && self.nodes.contains_key(&node)
            }),
            Change::ReservationSet(_) | Change::ReservationRemoved(_) | Change::PastUsage(_) => true,
        };
        assert!(sound, "{change:?} does not follow from the changes before it");
    }
}
