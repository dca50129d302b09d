//! The view's copy of what the `fit` plugins have decided: each class's verdicts, and which asks are in which class.

use std::collections::BTreeSet;

use super::{Ask, AskId, ClassId, Event, NodeId, Table, View};
use crate::bindings::verdicts::FitChange;

/// Stands for a veto among the scores.
const VETO: i64 = i64::MIN;

/// Asks that are vetoed on the same nodes, whatever their classes. There are few groups, so a scheduler can keep a line
/// for each, and pass over all of its asks at once while [`Rooms::has_room`](super::Rooms::has_room) is false.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct VetoGroup(u8);

impl VetoGroup {
    /// The asks that are in no class, and those for which no other group is left. Their vetoes may differ.
    pub const MIXED: VetoGroup = VetoGroup(0);
    const COUNT: usize = 8;
}

#[derive(Debug)]
pub(super) struct Class {
    pub fleeting: bool,
    /// By node. Those beyond its end are vetoed.
    scores: Vec<i64>,
    asks: BTreeSet<AskId>,
    group: VetoGroup,
    /// How many nodes are not vetoed, and how many of those have a score other than 0.
    allowed: usize,
    pub scored: usize,
    /// Hashes that are equal for classes with the same vetoes, and for those with the same scores too.
    veto_hash: u64,
    pub verdict_hash: u64,
}

#[derive(Debug, Default)]
pub(super) struct Verdicts {
    pub classes: Table<ClassId, Class>,
    /// One class of each group that has asks, which stands for the others.
    leaders: [Option<ClassId>; VetoGroup::COUNT],
    /// How many asks are in a group other than the mixed one.
    grouped: usize,
    groups_are_stale: bool,
    fleeting_classes: usize,
    /// The nodes that this turn has allocated on, while any class is fleeting.
    outdated: BTreeSet<NodeId>,
}

fn mix(value: u64) -> u64 {
    let value = (value ^ value >> 32).wrapping_add(0x9e37_79b9_7f4a_7c15).wrapping_mul(0xd6e8_feb8_6659_fd93);
    let value = (value ^ value >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    value ^ value >> 32
}

impl Class {
    pub fn score(&self, node: NodeId) -> Option<i64> {
        self.scores.get(node.0 as usize).copied().filter(|&score| score != VETO)
    }

    /// Gives the score that the node had.
    fn set(&mut self, node: NodeId, score: Option<i64>) -> Option<i64> {
        let (old, score, row) = (self.score(node), score.map(|score| score.max(VETO + 1)), node.0 as usize);
        if old == score {
            return old;
        }
        if self.scores.len() <= row {
            self.scores.resize(row + 1, VETO);
        }
        self.scores[row] = score.unwrap_or(VETO);
        for (score, step) in [(old, -1), (score, 1)] {
            let Some(score) = score else { continue };
            self.allowed = self.allowed.strict_add_signed(step);
            self.scored = self.scored.strict_add_signed(if score == 0 { 0 } else { step });
            self.veto_hash ^= mix(node.0.into());
            self.verdict_hash ^= mix(mix(node.0.into()).wrapping_add(score as u64));
        }
        old
    }
}

impl Verdicts {
    pub fn leader(&self, group: VetoGroup) -> Option<ClassId> {
        self.leaders[usize::from(group.0)]
    }

    pub fn forget_node(&mut self, node: NodeId) {
        self.classes.values_mut().for_each(|class| _ = class.set(node, None));
    }

    pub fn forget_ask(&mut self, ask: &Ask) {
        self.grouped -= usize::from(ask.veto_group != VetoGroup::MIXED);
        if let Some(class) = ask.class.and_then(|class| self.classes.get_mut(class)) {
            class.asks.remove(&ask.id);
        }
    }

    pub fn note_allocation(&mut self, node: NodeId) {
        if self.fleeting_classes > 0 {
            self.outdated.insert(node);
        }
    }

    pub fn take_outdated(&mut self) -> BTreeSet<NodeId> {
        std::mem::take(&mut self.outdated)
    }
}

impl View {
    /// The score that the `fit` plugins give a node for an ask, or `None` if they veto it. With no such plugin it is 0.
    /// Panics if `ask` names nothing.
    pub fn score(&self, ask: AskId, node: NodeId) -> Option<i64> {
        self.class_of(&self[ask]).map_or(Some(0), |class| class.score(node))
    }

    /// Whether the `fit` plugins leave the ask no node at all. It takes constant time.
    pub fn is_vetoed_everywhere(&self, ask: AskId) -> bool {
        self.class_of(&self[ask]).is_some_and(|class| class.allowed == 0)
    }

    /// Whether the node's verdict for the ask depends on what the node had free before this turn allocated on it. The
    /// ask cannot use the node until the next turn, which [`Event::VerdictsRenewed`] announces.
    pub fn awaits_verdict(&self, ask: AskId, node: NodeId) -> bool {
        self.verdicts.outdated.contains(&node) && self.is_fleeting(&self[ask])
    }

    /// Whether the node is vetoed for every ask of a group. It never is for [`VetoGroup::MIXED`].
    pub fn vetoes_group(&self, group: VetoGroup, node: NodeId) -> bool {
        self.verdicts.leader(group).is_some_and(|class| self.verdicts.classes[class].score(node).is_none())
    }

    /// The groups that may have asks.
    pub fn veto_groups(&self) -> impl Iterator<Item = VetoGroup> {
        let is_used = |group: &VetoGroup| match *group {
            VetoGroup::MIXED => self.asks.len() > self.verdicts.grouped,
            group => self.verdicts.leader(group).is_some(),
        };
        (0..VetoGroup::COUNT as u8).map(VetoGroup).filter(is_used)
    }

    pub(super) fn class_of(&self, ask: &Ask) -> Option<&Class> {
        ask.class.map(|class| &self.verdicts.classes[class])
    }

    pub(super) fn is_fleeting(&self, ask: &Ask) -> bool {
        self.class_of(ask).is_some_and(|class| class.fleeting)
    }

    /// Makes the host's changes, and gives the events for them once the view shows them all.
    pub(super) fn apply_verdicts(&mut self, changes: impl IntoIterator<Item = FitChange>) -> Vec<Event> {
        let (mut events, mut moved) = (Vec::new(), BTreeSet::new());
        let mut replaced = BTreeSet::new();
        for change in changes {
            match change {
                FitChange::ClassSet(new) => {
                    let id = ClassId(new.id);
                    let (asks, group) =
                        self.take_class(id).map_or((BTreeSet::new(), VetoGroup::MIXED), |it| (it.asks, it.group));
                    moved.extend(&asks);
                    let class = Class {
                        fleeting: new.fleeting,
                        scores: Vec::new(),
                        asks,
                        group,
                        allowed: 0,
                        scored: 0,
                        veto_hash: 0,
                        verdict_hash: 0,
                    };
                    self.verdicts.classes.insert(id, class);
                    self.verdicts.fleeting_classes += usize::from(new.fleeting);
                    replaced.insert(id);
                }
                FitChange::ClassRemoved(id) => {
                    for ask in self.take_class(ClassId(id)).into_iter().flat_map(|class| class.asks) {
                        self.asks[ask].class = None;
                        moved.insert(ask);
                    }
                    replaced.insert(ClassId(id));
                }
                FitChange::AskJoined(member) => {
                    let (ask, id) = (&mut self.asks[AskId(member.ask)], ClassId(member.class_id));
                    if let Some(old) = ask.class.replace(id) {
                        self.verdicts.classes[old].asks.remove(&ask.id);
                    }
                    let asks = &mut self.verdicts.classes[id].asks;
                    self.verdicts.groups_are_stale |= asks.is_empty();
                    asks.insert(ask.id);
                    moved.insert(ask.id);
                }
                FitChange::VerdictSet(verdict) => {
                    let (class, node) = (ClassId(verdict.class_id), NodeId(verdict.node));
                    let score = (!verdict.vetoed).then_some(verdict.score);
                    let old = self.verdicts.classes[class].set(node, score);
                    let veto_changed = old.is_some() != score.is_some();
                    self.verdicts.groups_are_stale |= veto_changed;
                    // The event for a whole class covers its first verdicts.
                    if old != score && !replaced.contains(&class) {
                        events.push(Event::VerdictSet { class, node, veto_changed });
                    }
                }
            }
        }
        if std::mem::take(&mut self.verdicts.groups_are_stale) {
            self.regroup(&mut moved);
        }
        for &ask in &moved {
            let group = self.class_of(&self[ask]).map_or(VetoGroup::MIXED, |class| class.group);
            let old = std::mem::replace(&mut self.asks[ask].veto_group, group);
            self.verdicts.grouped += usize::from(group != VetoGroup::MIXED);
            self.verdicts.grouped -= usize::from(old != VetoGroup::MIXED);
        }
        events.extend(replaced.into_iter().map(Event::ClassChanged));
        events.extend(moved.into_iter().map(Event::AskClass));
        events
    }

    fn take_class(&mut self, id: ClassId) -> Option<Class> {
        self.verdicts.groups_are_stale = true;
        let class = self.verdicts.classes.remove(id)?;
        self.verdicts.fleeting_classes -= usize::from(class.fleeting);
        Some(class)
    }

    /// A class leaves its group only when its vetoes differ from the leader's, so that few asks move.
    fn regroup(&mut self, moved: &mut BTreeSet<AskId>) {
        let Verdicts { classes, leaders, .. } = &mut self.verdicts;
        let asking: Vec<_> =
            classes.rows().filter(|(_, class)| !class.asks.is_empty()).map(|(row, _)| ClassId(row)).collect();
        *leaders = Default::default();
        for &id in asking.iter().filter(|&&id| classes[id].group != VetoGroup::MIXED) {
            leaders[usize::from(classes[id].group.0)].get_or_insert(id);
        }
        for id in asking {
            let own = usize::from(classes[id].group.0);
            let agrees =
                |&group: &usize| leaders[group].is_some_and(|it| classes[it].veto_hash == classes[id].veto_hash);
            let found = [own].into_iter().chain(1..VetoGroup::COUNT).find(agrees);
            let group = found.or_else(|| (1..VetoGroup::COUNT).find(|&group| leaders[group].is_none())).unwrap_or(0);
            if group > 0 {
                leaders[group].get_or_insert(id);
            }
            if group != own {
                classes[id].group = VetoGroup(group as u8);
                moved.extend(&classes[id].asks);
            }
        }
    }
}
