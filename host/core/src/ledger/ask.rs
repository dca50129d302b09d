//! An ask, from the AM's wish to the count that the scheduler sees.

use std::sync::Arc;

use crate::deadlines::Timer;
use crate::{
    AskFacts, AskKey, Change, Cluster, ContainerId, ContainerKey, Locality, NodeFacts, NodeKey, Place, Terms, Time,
};

pub(crate) struct Ask {
    pub facts: AskFacts,
    pub locality: Locality,
    /// How many the AM wants, going by the answers that it has had.
    pub wanted: u32,
    /// How many have been allocated since. They count towards `wanted`, so an AM that repeats its wish while grants
    /// are on their way does not get more than it needs, as it does from YARN.
    pub on_the_way: u32,
    /// How many are counted as pending.
    pub count: u32,
    /// When it began to wait, while the scheduler knows it.
    pub listed: Option<Time>,
    pub holds: Vec<NodeKey>,
    /// The container that it grows.
    pub grows: Option<ContainerKey>,
    /// It is never pending, so the scheduler does not see it.
    pub opportunistic: bool,
    pub terms: Option<Arc<Terms>>,
    /// A gang's containers so far, with when each was allocated. They are among those on the way.
    pub gathered: Vec<(ContainerId, Time)>,
}

impl Ask {
    pub fn new(facts: AskFacts) -> Self {
        let (locality, holds, terms, gathered) = Default::default();
        Ask {
            facts,
            locality,
            wanted: 0,
            on_the_way: 0,
            count: 0,
            listed: None,
            holds,
            grows: None,
            opportunistic: false,
            terms,
            gathered,
        }
    }

    /// The changes that add it to a scheduler's view.
    pub fn as_changes(&self, key: AskKey) -> impl Iterator<Item = Change> {
        let added = self.listed.map(|since| Change::AskAdded { ask: key, facts: self.facts, count: self.count, since });
        let locality = (added.is_some() && self.locality != Locality::default()).then(|| self.locality_change(key));
        let terms = self.terms.clone().filter(|_| added.is_some()).map(|terms| Change::AskTerms(key, terms));
        added.into_iter().chain(locality).chain(terms).chain(self.gang_change(key))
    }

    pub fn locality_change(&self, key: AskKey) -> Change {
        let places = self.locality.places.iter().filter(|place| place.count > 0).cloned().collect();
        Change::AskLocality(key, Locality { places, strict: self.locality.strict })
    }

    pub fn allows(&self, key: NodeKey, node: &NodeFacts) -> bool {
        let names = |place: &Place| place.name == *node.host || (place.name == *node.rack && place.relax);
        self.facts.node.is_none_or(|only| only == key)
            && (!self.locality.strict || self.locality.places.iter().any(|place| place.count > 0 && names(place)))
    }

    /// Changes the wish for a node's host and rack by `step`, and says whether there was one.
    pub fn count_places(&mut self, host: &str, rack: &str, step: i32) -> bool {
        let places = self.locality.places.iter_mut().filter(|place| place.name == host || place.name == rack);
        places.map(|place| place.count = place.count.saturating_add_signed(step)).count() > 0
    }
}

impl Cluster {
    /// Recounts an ask as pending, and says whether its count changed.
    pub(crate) fn recount_ask(&mut self, key: AskKey) -> bool {
        let ask = &mut self.asks[key];
        let count = if ask.opportunistic { 0 } else { ask.wanted.saturating_sub(ask.on_the_way) };
        let more = i64::from(count) - i64::from(std::mem::replace(&mut ask.count, count));
        let totals = &mut self.partitions[ask.facts.partition].totals;
        totals.pending += ask.facts.size * more;
        totals.pending_containers += more;
        self.apps[ask.facts.app].pending += ask.facts.size * more;
        more != 0
    }

    /// Brings the totals and the scheduler up to date with an ask.
    pub(crate) fn list_ask(&mut self, key: AskKey) {
        let changed = self.recount_ask(key);
        let ask = &mut self.asks[key];
        match (ask.listed, ask.count) {
            (None, 0) => {}
            (None, _) => {
                ask.listed = Some(self.now);
                self.changes.extend(ask.as_changes(key));
            }
            (Some(_), 0) => {
                ask.listed = None;
                for node in std::mem::take(&mut ask.holds) {
                    self.drop_hold(node);
                }
                self.changes.push(Change::AskRemoved(key));
            }
            (Some(_), count) => self.changes.extend(changed.then_some(Change::AskCount(key, count))),
        }
    }

    /// As [`Cluster::list_ask`], and drops an ask that has no more to do.
    pub(crate) fn settle_ask(&mut self, key: AskKey) {
        self.list_ask(key);
        if self.asks[key].wanted == 0 && self.asks[key].on_the_way == 0 {
            let Ask { facts, grows, .. } = self.asks.remove(key);
            self.deadlines.cancel(Timer::GangOverdue(key));
            match grows {
                Some(container) => self.containers[container].growth = None,
                None => drop(self.apps[facts.app].asks.remove(&(facts.priority, facts.request_id))),
            }
        }
    }

    /// Wants no more of an ask. It stays until the grants that are on their way have arrived or ended.
    pub(crate) fn cancel_ask(&mut self, key: AskKey) {
        let gathered = std::mem::take(&mut self.asks[key].gathered);
        self.asks[key].wanted = 0;
        self.deadlines.cancel(Timer::GangOverdue(key));
        self.settle_ask(key);
        self.scatter(gathered);
    }
}
