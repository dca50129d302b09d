//! For asks that `fit` plugins judge: the nodes that are not vetoed and have room for one size, best first.
//!
//! A shortlist is made when it is first needed, and serves every class that has the same verdicts. Changes to nodes go
//! into one journal, and a shortlist reads what it has missed when it is next used. One that falls too far behind is
//! dropped, so those of asks that have gone cost nothing for long.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Included, Unbounded};

use super::{ClassId, Each, NodeId, PartitionId, Resources, View};

/// How many nodes all shortlists together may cover, which bounds their memory at about 70 MiB.
const MAX_ENTRIES: usize = 640_000;
const MIN_LISTS: usize = 4;
const MAX_LISTS: usize = 64;

/// The negated score, and then the node order's key. Lower goes first.
pub(super) type Standing = [i64; 4];

/// Which nodes a shortlist has.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub class: ClassId,
    pub partition: PartitionId,
    pub free: Resources,
}

pub(super) struct Shortlist {
    wanted: Wanted,
    nodes: BTreeSet<(Standing, NodeId)>,
    listed: Each<NodeId, Option<Standing>>,
    /// How much of the journal it has read.
    read: usize,
}

#[derive(Default)]
pub(super) struct Shortlists {
    lists: Vec<Shortlist>,
    journal: Vec<NodeId>,
}

impl Shortlists {
    /// Notes that a node's room, key or verdict may have changed.
    pub fn touch(&mut self, node: NodeId, nodes: usize) {
        if self.lists.is_empty() {
            return;
        }
        self.journal.push(node);
        if self.journal.len() > 2 * nodes + 1024 {
            let dropped = self.journal.len() / 2;
            self.journal.drain(..dropped);
            self.lists.retain(|list| list.read >= dropped);
            self.lists.iter_mut().for_each(|list| list.read -= dropped);
        }
    }

    /// Whether any shortlist takes its verdicts from this class.
    pub fn follow(&self, class: ClassId) -> bool {
        self.lists.iter().any(|list| list.wanted.class == class)
    }

    pub fn forget(&mut self, class: ClassId) {
        self.lists.retain(|list| list.wanted.class != class);
    }

    /// The position of an up-to-date shortlist, which holds until the next change. `None` if there are too many.
    pub fn open(
        &mut self,
        view: &View,
        wanted: Wanted,
        standing: impl Fn(NodeId) -> Option<Standing>,
    ) -> Option<usize> {
        let hash = |class: ClassId| view.verdicts.classes.get(class).map(|class| class.verdict_hash);
        let serves = |Shortlist { wanted: own, .. }: &Shortlist| {
            own.partition == wanted.partition && hash(own.class) == hash(wanted.class) && own.free == wanted.free
        };
        if let Some(position) = self.lists.iter().position(serves) {
            let list = &mut self.lists[position];
            let read = std::mem::replace(&mut list.read, self.journal.len());
            self.journal[read..].iter().for_each(|&node| list.set(node, standing(node)));
            return Some(position);
        }
        if self.lists.len() >= (MAX_ENTRIES / view.nodes().len().max(1)).clamp(MIN_LISTS, MAX_LISTS) {
            return None;
        }
        let mut list = Shortlist { wanted, nodes: BTreeSet::new(), listed: Each::default(), read: self.journal.len() };
        view.nodes().values().for_each(|node| list.set(node.id, standing(node.id)));
        self.lists.push(list);
        Some(self.lists.len() - 1)
    }

    pub fn get(&self, position: usize) -> &Shortlist {
        &self.lists[position]
    }
}

impl Shortlist {
    fn set(&mut self, node: NodeId, standing: Option<Standing>) {
        if self.listed[node] != standing {
            if let Some(old) = std::mem::replace(&mut self.listed[node], standing) {
                self.nodes.remove(&(old, node));
            }
            self.nodes.extend(standing.map(|standing| (standing, node)));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// The entry that comes after `last`, or else the first. Nodes that stand alike take turns, beginning at `turn`.
    pub fn after(&self, last: Option<(Standing, NodeId)>, turn: NodeId) -> Option<(Standing, NodeId)> {
        let from = |bound| self.nodes.range((bound, Unbounded)).next().copied();
        let best = match last {
            None => *self.nodes.first()?,
            Some((standing, node)) => {
                let alike = |bound| from(bound).filter(|it| it.0 == standing);
                let wrapped = |it: &(Standing, NodeId)| it.1 < turn;
                let next = alike(Excluded((standing, node)));
                let next = match node >= turn {
                    true => next.or_else(|| alike(Included((standing, NodeId(0)))).filter(wrapped)),
                    false => next.filter(wrapped),
                };
                if next.is_some() {
                    return next;
                }
                from(Excluded((standing, NodeId(u32::MAX))))?
            }
        };
        if best.1 >= turn {
            return Some(best);
        }
        Some(from(Included((best.0, turn))).filter(|it| it.0 == best.0).unwrap_or(best))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_come_by_their_standing_and_equals_from_whose_turn_it_is() {
        let wanted = Wanted { class: ClassId(0), partition: PartitionId::DEFAULT, free: Resources::ZERO };
        let mut list = Shortlist { wanted, nodes: BTreeSet::new(), listed: Each::default(), read: 0 };
        for (node, standing) in [(0, 2), (1, 1), (2, 2), (3, 1), (4, 2), (5, 1)] {
            list.set(NodeId(node), Some([standing, 0, 0, 0]));
        }
        for (turn, expected) in [(0, [1, 3, 5, 0, 2, 4]), (3, [3, 5, 1, 4, 0, 2]), (5, [5, 1, 3, 0, 2, 4])] {
            let next = |last| list.after(last, NodeId(turn));
            let order: Vec<_> = std::iter::successors(next(None), |&it| next(Some(it))).map(|it| it.1.0).collect();
            assert_eq!(order, expected, "from {turn}");
        }
    }
}
