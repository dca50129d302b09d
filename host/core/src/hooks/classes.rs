//! Owns the classes of asks, the verdicts that are kept for them, and the log of changes to nodes by which a verdict is
//! known to be stale. It calls no plugin and tells no scheduler: `judging` does both.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU64;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{FitAsk, Reads};
use crate::audit::{Problems, expect_that};
use crate::table::{SideTable, Table};
use crate::{Change, ClassKey, NodeKey, Time};

/// What is kept of one judgement. The default, for a node that has had none, is a veto.
#[derive(Clone, Copy, Default)]
pub(crate) struct KeptVerdict {
    /// `None` for a veto.
    pub score: Option<i64>,
    pub valid_until: Option<NonZeroU64>,
}

impl KeptVerdict {
    pub fn has_run_out(&self, now: Time) -> bool {
        self.valid_until.is_some_and(|until| until.get() <= now)
    }
}

/// The verdicts of one class, as the scheduler has been told them.
#[derive(Default)]
pub(crate) struct Verdicts {
    pub by_node: SideTable<NodeKey, KeptVerdict>,
    pub devices: FxHashMap<NodeKey, Vec<String>>,
    /// They take in the changes to nodes up to this one.
    pub as_of: u64,
    /// None runs out before this.
    pub first_expiry: Option<Time>,
    pub kept_since: Time,
}

pub(crate) struct Class {
    pub ask: Arc<FitAsk>,
    members: u32,
    /// `None` while it waits for a place among those that have verdicts.
    pub verdicts: Option<Verdicts>,
    is_due: bool,
}

#[derive(Default)]
pub(crate) struct Classes {
    pub reads: Reads,
    table: Table<ClassKey, Class>,
    by_ask: FxHashMap<Arc<FitAsk>, ClassKey>,
    /// Those that have verdicts, those that have had them longest first.
    placed: VecDeque<ClassKey>,
    /// Those of `placed` that have no ask. They are not judged, and are kept in case one comes.
    idle: VecDeque<ClassKey>,
    waiting: VecDeque<ClassKey>,
    /// Those of `placed` that may have stale verdicts.
    due: VecDeque<ClassKey>,
    /// Whether one of `waiting` may get a place now.
    pub may_place: bool,

    /// Each usable node, under the number of its last change.
    node_log: BTreeMap<u64, NodeKey>,
    last_changes: SideTable<NodeKey, u64>,
    last_change: u64,
    /// Whether `due` has yet to follow a change in the log.
    nodes_have_changed: bool,
}

impl Classes {
    pub fn new(reads: Reads) -> Self {
        Classes { reads, ..Classes::default() }
    }

    pub fn get(&self, key: ClassKey) -> Option<&Class> {
        self.table.get(key)
    }

    pub fn keys(&self) -> Vec<ClassKey> {
        self.table.keys()
    }

    pub fn has_work(&self) -> bool {
        self.may_place || !self.due.is_empty() || (self.nodes_have_changed && self.placed.len() > self.idle.len())
    }

    /// `None` for a veto.
    pub fn score(&self, key: ClassKey, node: NodeKey) -> Option<i64> {
        self.table[key].verdicts.as_ref()?.by_node[node].score
    }

    pub fn is_fresh(&self, key: ClassKey, node: NodeKey, now: Time) -> bool {
        let verdicts = self.table[key].verdicts.as_ref();
        verdicts.is_some_and(|kept| self.last_changes[node] <= kept.as_of && !kept.by_node[node].has_run_out(now))
    }

    /// Adds an ask to its class. Also says whether the class is new.
    pub fn join(&mut self, ask: FitAsk) -> (ClassKey, bool) {
        if let Some(&key) = self.by_ask.get(&ask) {
            self.table[key].members += 1;
            if self.table[key].members == 1 {
                self.idle.retain(|&other| other != key);
                self.make_due(key);
            }
            return (key, false);
        }
        let ask = Arc::new(ask);
        let key = self.table.insert(Class { ask: ask.clone(), members: 1, verdicts: None, is_due: false });
        self.by_ask.insert(ask, key);
        self.waiting.push_back(key);
        self.may_place = true;
        (key, true)
    }

    /// Says whether that was its last ask. If so, and it has no verdicts, it must be removed.
    pub fn leave(&mut self, key: ClassKey) -> bool {
        let class = &mut self.table[key];
        class.members -= 1;
        let is_empty = class.members == 0;
        if is_empty && class.verdicts.is_some() {
            self.idle.push_back(key);
            self.may_place |= !self.waiting.is_empty();
            self.make_not_due(key);
        }
        is_empty
    }

    /// It must have no asks.
    pub fn remove(&mut self, key: ClassKey) {
        let class = self.table.remove(key);
        self.by_ask.remove(&class.ask);
        if class.verdicts.is_some() {
            self.placed.retain(|&other| other != key);
            self.idle.retain(|&other| other != key);
        } else {
            self.waiting.retain(|&other| other != key);
        }
    }

    pub fn placed(&self) -> &VecDeque<ClassKey> {
        &self.placed
    }

    /// Those that have been so longest first.
    pub fn idle(&self) -> &VecDeque<ClassKey> {
        &self.idle
    }

    pub fn waiting_count(&self) -> usize {
        self.waiting.len()
    }

    /// Gives a place to the class that has waited longest.
    pub fn place_next(&mut self, now: Time) {
        if let Some(key) = self.waiting.pop_front() {
            self.table[key].verdicts = Some(Verdicts { kept_since: now, ..Verdicts::default() });
            self.placed.push_back(key);
            self.make_due(key);
        }
    }

    /// Drops the verdicts of a class that has asks, and has it wait behind the others.
    pub fn displace(&mut self, key: ClassKey) {
        self.make_not_due(key);
        self.table[key].verdicts = None;
        self.placed.retain(|&other| other != key);
        self.waiting.push_back(key);
    }

    pub fn make_due(&mut self, key: ClassKey) {
        let class = &mut self.table[key];
        if class.members > 0 && class.verdicts.is_some() && !std::mem::replace(&mut class.is_due, true) {
            self.due.push_back(key);
        }
    }

    fn make_not_due(&mut self, key: ClassKey) {
        if std::mem::take(&mut self.table[key].is_due) {
            self.due.retain(|&other| other != key);
        }
    }

    pub fn next_due(&mut self) -> Option<ClassKey> {
        if std::mem::take(&mut self.nodes_have_changed) {
            for position in 0..self.placed.len() {
                self.make_due(self.placed[position]);
            }
        }
        let key = self.due.pop_front()?;
        self.table[key].is_due = false;
        Some(key)
    }

    /// The nodes whose verdicts are stale. They count as fresh from now on, so the caller must replace them all.
    pub fn take_stale(&mut self, key: ClassKey, now: Time) -> Vec<NodeKey> {
        let Some(kept) = &mut self.table[key].verdicts else { return Vec::new() };
        let as_of = std::mem::replace(&mut kept.as_of, self.last_change);
        let mut stale: Vec<_> = self.node_log.range(as_of + 1..).map(|(_, &node)| node).collect();
        if kept.first_expiry.is_some_and(|first| first <= now) {
            let unchanged = || kept.by_node.iter().filter(|&(node, _)| self.last_changes[node] <= as_of);
            stale.extend(unchanged().filter(|(_, verdict)| verdict.has_run_out(now)).map(|(node, _)| node));
            let expiries = unchanged().filter_map(|(_, verdict)| Some(verdict.valid_until?.get()));
            let first_expiry = expiries.filter(|&until| until > now).min();
            kept.first_expiry = first_expiry;
        }
        stale
    }

    pub fn make_all_stale(&mut self) {
        for &key in &self.placed {
            if let Some(kept) = &mut self.table[key].verdicts {
                kept.as_of = 0;
            }
        }
        self.nodes_have_changed = true;
    }

    /// A usable node is new, or has changed in something that is read.
    pub fn note_node(&mut self, node: NodeKey) {
        self.last_change += 1;
        self.node_log.remove(&std::mem::replace(&mut self.last_changes[node], self.last_change));
        self.node_log.insert(self.last_change, node);
        self.nodes_have_changed = true;
    }

    pub fn forget_node(&mut self, node: NodeKey) {
        self.node_log.remove(&std::mem::take(&mut self.last_changes[node]));
        for &key in &self.placed {
            if let Some(kept) = &mut self.table[key].verdicts {
                kept.by_node[node] = KeptVerdict::default();
                kept.devices.remove(&node);
            }
        }
    }

    pub fn node_count(&self) -> usize {
        self.node_log.len()
    }

    /// Adds a class to a scheduler's view, or drops its verdicts there.
    pub fn as_change(&self, class: ClassKey) -> Change {
        Change::ClassSet { class, fleeting: self.reads.is_fleeting() }
    }

    /// The changes that add every class to a scheduler's view, once that has the nodes.
    pub fn as_changes(&self) -> Vec<Change> {
        let mut changes = Vec::new();
        for (key, class) in self.table.iter() {
            changes.push(self.as_change(key));
            let scores = class.verdicts.iter().flat_map(|kept| kept.by_node.iter()).map(|(node, it)| (node, it.score));
            let scores: Vec<_> = scores.filter(|(_, score)| score.is_some()).collect();
            changes
                .extend(scores.chunks(super::judging::NODES_PER_CALL).map(|some| Change::Verdicts(key, some.into())));
        }
        changes
    }

    /// `members` has the class of each ask that has one.
    pub fn audit(&self, members: impl Iterator<Item = ClassKey>, nodes: &[NodeKey], problems: &mut Problems) {
        let mut counts = FxHashMap::<_, u32>::default();
        members.for_each(|key| *counts.entry(key).or_default() += 1);
        expect_that!(problems, counts.keys().all(|&key| self.get(key).is_some()), "an ask is in no known class");
        problems.count("classes by their facts", self.by_ask.len(), self.table.len());
        problems.count("classes with and without places", self.placed.len() + self.waiting.len(), self.table.len());
        problems.count("idle classes", self.idle.len(), self.table.values().filter(|it| it.members == 0).count());
        problems.count("classes that are due", self.due.len(), self.table.values().filter(|it| it.is_due).count());
        problems.count("nodes that are judged", self.node_log.len(), nodes.len());
        let is_logged = |&node: &NodeKey| self.node_log.get(&self.last_changes[node]) == Some(&node);
        expect_that!(problems, nodes.iter().all(is_logged), "a usable node would never be judged");
        for (key, class) in self.table.iter() {
            expect_that!(problems, class.members == counts.get(&key).copied().unwrap_or(0), "{key:?} is miscounted");
            let Some(kept) = &class.verdicts else {
                expect_that!(problems, class.members > 0, "{key:?} is left over");
                continue;
            };
            let will_be_judged = class.is_due || class.members == 0 || self.nodes_have_changed;
            let has_seen_all = self.node_log.range(kept.as_of + 1..).next().is_none();
            expect_that!(problems, will_be_judged || has_seen_all, "{key:?} would stay stale");
            let is_sound = |(node, verdict): (NodeKey, &KeptVerdict)| {
                let expires_in_time = |until: NonZeroU64| kept.first_expiry.is_some_and(|it| it <= until.get());
                (verdict.score.is_none() || self.last_changes[node] > 0)
                    && verdict.valid_until.is_none_or(expires_in_time)
            };
            expect_that!(problems, kept.by_node.iter().all(is_sound), "{key:?} has a verdict that would never go");
        }
    }
}

impl Index<ClassKey> for Classes {
    type Output = Class;

    fn index(&self, key: ClassKey) -> &Class {
        &self.table[key]
    }
}

impl IndexMut<ClassKey> for Classes {
    fn index_mut(&mut self, key: ClassKey) -> &mut Class {
        &mut self.table[key]
    }
}
