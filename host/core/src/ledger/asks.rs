//! Owns the asks, their indexes by application and by the container that they grow, what each application has pending,
//! and which nodes are held for them.

use std::collections::BTreeMap;
use std::ops::Index;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::audit::{Problems, expect_that};
use crate::hooks::Requested;
use crate::table::{SideTable, Table};
use crate::{
    AppKey, AskFacts, AskKey, Change, ClassKey, ContainerId, ContainerKey, Locality, NodeKey, Resources, Terms, Time,
};

/// How an AM names one of its asks: by its priority and its request id.
pub(crate) type AskName = (i32, i64);

/// All that an AM says of an ask.
pub(crate) struct AskDefinition {
    pub facts: AskFacts,
    pub wanted: u32,
    pub locality: Locality,
    pub terms: Option<Arc<Terms>>,
    pub opportunistic: bool,
    pub requested: Option<Box<Requested>>,
}

impl AskDefinition {
    /// For one guaranteed container, with no locality and no terms.
    pub fn for_one(facts: AskFacts) -> Self {
        AskDefinition {
            facts,
            wanted: 1,
            locality: Locality::default(),
            terms: None,
            opportunistic: false,
            requested: None,
        }
    }
}

/// [`Asks`] lends it only for reading.
pub(crate) struct Ask {
    pub facts: AskFacts,
    pub locality: Locality,
    /// How many the AM wants, going by the answers that it has had.
    pub wanted: u32,
    /// How many have been allocated since. They count towards `wanted`, so an AM that repeats its ask while grants
    /// are on their way does not get more than it needs, as it does from YARN.
    pub on_the_way: u32,
    /// How many are counted as pending.
    pub count: u32,
    /// When it began to wait, while the scheduler knows it.
    pub listed: Option<Time>,
    pub held_nodes: Vec<NodeKey>,
    /// The container that it grows.
    pub grows: Option<ContainerKey>,
    /// It is never pending, so the scheduler does not see it.
    pub opportunistic: bool,
    pub terms: Option<Arc<Terms>>,
    /// A gang's containers so far, with when each was allocated. They are among those on the way.
    pub gathered: Vec<(ContainerId, Time)>,
    /// While there are `fit` plugins.
    pub class: Option<ClassKey>,
    /// If `admission` plugins have reviewed it.
    pub requested: Option<Box<Requested>>,
}

impl Ask {
    fn new(facts: AskFacts, grows: Option<ContainerKey>) -> Self {
        Ask {
            facts,
            locality: Locality::default(),
            wanted: u32::from(grows.is_some()),
            on_the_way: 0,
            count: 0,
            listed: None,
            held_nodes: Vec::new(),
            grows,
            opportunistic: false,
            terms: None,
            gathered: Vec::new(),
            class: None,
            requested: None,
        }
    }

    /// How many more containers it should be allocated.
    pub fn lacking(&self) -> u32 {
        self.wanted.saturating_sub(self.on_the_way)
    }

    /// The changes that add it to a scheduler's view.
    pub fn as_changes(&self, key: AskKey) -> impl Iterator<Item = Change> {
        let added = self.listed.map(|since| Change::AskAdded { ask: key, facts: self.facts, count: self.count, since });
        let locality = (added.is_some() && self.locality != Locality::default()).then(|| self.locality_change(key));
        let terms = self.terms.clone().filter(|_| added.is_some()).map(|terms| Change::AskTerms(key, terms));
        let class = self.class.filter(|_| added.is_some()).map(|class| Change::AskClass(key, class));
        added.into_iter().chain(class).chain(locality).chain(terms).chain(self.gang_change(key))
    }

    pub fn locality_change(&self, key: AskKey) -> Change {
        let places = self.locality.places.iter().filter(|place| place.count > 0).cloned().collect();
        Change::AskLocality(key, Locality { places, strict: self.locality.strict })
    }
}

#[derive(Default)]
pub(crate) struct Asks {
    table: Table<AskKey, Ask>,
    by_app: SideTable<AppKey, OfApp>,
    growths: FxHashMap<ContainerKey, AskKey>,
    /// The ask that each node is held for, and since when.
    holds: SideTable<NodeKey, Option<(AskKey, Time)>>,
}

#[derive(Default)]
struct OfApp {
    /// Without those that grow a container.
    by_name: BTreeMap<AskName, AskKey>,
    pending: Resources,
}

impl Asks {
    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn get(&self, key: AskKey) -> Option<&Ask> {
        self.table.get(key)
    }

    pub fn find(&self, app: AppKey, name: AskName) -> Option<AskKey> {
        self.by_app[app].by_name.get(&name).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (AskKey, &Ask)> {
        self.table.iter()
    }

    pub fn values(&self) -> impl Iterator<Item = &Ask> {
        self.table.values()
    }

    /// The most urgent first, without those that grow a container.
    pub fn of_app(&self, app: AppKey) -> impl ExactSizeIterator<Item = AskKey> {
        self.by_app[app].by_name.values().copied()
    }

    pub fn pending_for(&self, app: AppKey) -> Resources {
        self.by_app[app].pending
    }

    /// The ask that grows or promotes the container.
    pub fn growth_of(&self, container: ContainerKey) -> Option<AskKey> {
        self.growths.get(&container).copied()
    }

    /// The ask that the node is held for, and since when.
    pub fn hold_on(&self, node: NodeKey) -> Option<(AskKey, Time)> {
        self.holds[node]
    }

    pub fn gathered_mut(&mut self, key: AskKey) -> &mut Vec<(ContainerId, Time)> {
        &mut self.table[key].gathered
    }

    /// Gives its earlier class. The scheduler must not know the ask.
    pub fn set_class(&mut self, key: AskKey, class: Option<ClassKey>) -> Option<ClassKey> {
        debug_assert!(self.table[key].listed.is_none());
        std::mem::replace(&mut self.table[key].class, class)
    }

    /// Makes the ask of this name, or replaces it. One that is pending may change only in its count and locality. Also
    /// says whether the locality has changed.
    pub(super) fn define(&mut self, definition: AskDefinition) -> (AskKey, bool) {
        let AskDefinition { facts, wanted, mut locality, terms, opportunistic, requested } = definition;
        let by_name = &mut self.by_app[facts.app].by_name;
        let key = *by_name.entry(facts.name()).or_insert_with(|| self.table.insert(Ask::new(facts, None)));
        let ask = &mut self.table[key];
        debug_assert!(ask.count == 0 || ask.facts == facts);
        locality.sort_places();
        let has_moved = ask.locality != locality;
        ask.facts = facts;
        ask.wanted = wanted;
        ask.locality = locality;
        ask.terms = terms;
        ask.opportunistic = opportunistic;
        ask.requested = requested;
        (key, has_moved)
    }

    /// The container must have no such ask yet.
    pub(super) fn insert_growth(&mut self, facts: AskFacts, container: ContainerKey) -> AskKey {
        let key = self.table.insert(Ask::new(facts, Some(container)));
        let earlier = self.growths.insert(container, key);
        debug_assert!(earlier.is_none());
        key
    }

    /// It must have nothing pending, and no node held.
    pub(super) fn remove(&mut self, key: AskKey) {
        let ask = self.table.remove(key);
        debug_assert!(ask.count == 0 && ask.held_nodes.is_empty());
        match ask.grows {
            Some(container) => self.growths.remove(&container),
            None => self.by_app[ask.facts.app].by_name.remove(&ask.facts.name()),
        };
    }

    /// Brings its pending count up to date, and gives how much that has risen.
    pub(super) fn recount(&mut self, key: AskKey) -> i64 {
        let ask = &mut self.table[key];
        let count = if ask.opportunistic { 0 } else { ask.lacking() };
        let more = i64::from(count) - i64::from(std::mem::replace(&mut ask.count, count));
        self.by_app[ask.facts.app].pending += ask.facts.size * more;
        more
    }

    pub(super) fn set_listed(&mut self, key: AskKey, since: Option<Time>) {
        self.table[key].listed = since;
    }

    pub(super) fn want_none(&mut self, key: AskKey) {
        self.table[key].wanted = 0;
    }

    /// With a `step` of 1, one more container is on its way from this host and rack, and with -1, one fewer. Says
    /// whether the ask names either.
    pub(super) fn count_on_the_way(&mut self, key: AskKey, host: &str, rack: &str, step: i32) -> bool {
        let ask = &mut self.table[key];
        ask.on_the_way = ask.on_the_way.strict_add_signed(step);
        let mut names_either = false;
        for place in ask.locality.places.iter_mut().filter(|place| place.name == host || place.name == rack) {
            place.count = place.count.saturating_add_signed(-step);
            names_either = true;
        }
        names_either
    }

    /// A container that was on its way has been handed over.
    pub(super) fn count_arrival(&mut self, key: AskKey) {
        let ask = &mut self.table[key];
        ask.wanted = ask.wanted.saturating_sub(1);
        ask.on_the_way -= 1;
    }

    /// The node must not be held.
    pub(super) fn hold(&mut self, key: AskKey, node: NodeKey, since: Time) {
        debug_assert!(self.holds[node].is_none());
        self.holds[node] = Some((key, since));
        self.table[key].held_nodes.push(node);
    }

    /// Says whether the node was held.
    pub(super) fn release(&mut self, node: NodeKey) -> bool {
        let Some((key, _)) = self.holds[node].take() else { return false };
        self.table[key].held_nodes.retain(|&held| held != node);
        true
    }

    /// Checks the indexes against the table.
    pub fn audit(&self, problems: &mut Problems) {
        let mut pending = SideTable::<AppKey, Resources>::default();
        for (key, ask) in self.iter() {
            let indexed = match ask.grows {
                Some(container) => self.growth_of(container),
                None => self.find(ask.facts.app, ask.facts.name()),
            };
            expect_that!(problems, indexed == Some(key), "{key:?} is in no index");
            for &node in &ask.held_nodes {
                let holds_it = self.hold_on(node).is_some_and(|(held_for, _)| held_for == key);
                expect_that!(problems, holds_it, "{key:?} believes that it holds {node:?}");
            }
            pending[ask.facts.app] += ask.facts.size * ask.count.into();
        }
        let named: usize = self.by_app.iter().map(|(_, of_app)| of_app.by_name.len()).sum();
        problems.count("asks in indexes", named + self.growths.len(), self.len());
        for (app, of_app) in self.by_app.iter() {
            expect_that!(problems, of_app.pending == pending[app], "{app:?} has more or less pending than its asks");
        }
        for (node, hold) in self.holds.iter() {
            let holds_it = |ask: &Ask| ask.count > 0 && ask.held_nodes.contains(&node);
            let is_sound = hold.is_none_or(|(key, _)| self.get(key).is_some_and(holds_it));
            expect_that!(problems, is_sound, "{node:?} is held for nothing");
        }
    }
}

impl Index<AskKey> for Asks {
    type Output = Ask;

    fn index(&self, key: AskKey) -> &Ask {
        &self.table[key]
    }
}
