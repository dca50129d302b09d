//! A binary tree over the nodes of one partition, in which an entry holds the largest free amount and the largest size
//! of each resource beneath it, and the best key of an order plugin. A search skips any subtree that falls short.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{NodeId, Resources};

/// Stands for the free amounts of a node that is not on offer, and for everything about one that is closed.
pub(super) const ABSENT: i64 = -1;

type Rank = [i64; 3];
pub(super) const LAST: Rank = [i64::MAX; 3];

/// The least that a node must have free, and the least size that it must have.
pub struct Query(pub(super) [i64; 2 * Resources::MAX_TYPES]);

#[derive(Default)]
pub(super) struct Index {
    /// Entry 1 is the root, and entry `nodes.len() + slot` is a node. Each is `width` numbers long.
    pub entries: Vec<i64>,
    pub width: usize,
    /// The best key beneath each entry. Empty without a node order.
    pub ranks: Vec<Rank>,
    pub nodes: Vec<Option<NodeId>>,
    pub vacant: Vec<usize>,
    /// Where the next search starts, so that containers go to the nodes in turn, as they do by heartbeat in YARN.
    pub cursor: usize,
    /// The same for a shortlist, which goes by handles.
    pub turn: u32,
}

impl Index {
    pub fn seat(&mut self, node: NodeId, width: usize, ranked: bool) -> usize {
        if self.vacant.is_empty() {
            self.double(width, ranked);
        }
        let slot = self.vacant.pop().expect("doubling makes slots");
        self.nodes[slot] = Some(node);
        slot
    }

    fn double(&mut self, width: usize, ranked: bool) {
        let (old_slots, slots) = (self.nodes.len(), (2 * self.nodes.len()).max(1));
        let old = std::mem::replace(&mut self.entries, vec![ABSENT; 2 * slots * width]);
        self.width = width;
        self.nodes.resize(slots, None);
        self.vacant.extend((old_slots..slots).rev());
        for (slot, entry) in old[old_slots * width..].chunks(width).enumerate() {
            self.set(slot, entry);
        }
        let old = std::mem::replace(&mut self.ranks, vec![LAST; if ranked { 2 * slots } else { 0 }]);
        old.into_iter().skip(old_slots).enumerate().for_each(|(slot, rank)| self.set_rank(slot, rank));
    }

    pub fn set_rank(&mut self, slot: usize, rank: Rank) {
        let mut at = self.nodes.len() + slot;
        let Some(own) = self.ranks.get_mut(at) else { return };
        *own = rank;
        while at > 1 {
            at /= 2;
            self.ranks[at] = self.ranks[2 * at].min(self.ranks[2 * at + 1]);
        }
    }

    pub fn is_on_offer(&self, slot: usize) -> bool {
        self.entries[(self.nodes.len() + slot) * self.width] != ABSENT
    }

    /// The matching nodes by their keys. Of entries with one key the deepest is opened, so that ties cost one descent.
    pub fn best_first<'a>(&'a self, query: &'a Query) -> impl Iterator<Item = NodeId> {
        let entry = move |at: usize| self.covers(at, query).then(|| (Reverse(self.ranks[at]), at.ilog2(), Reverse(at)));
        let mut open: BinaryHeap<_> = (!self.nodes.is_empty()).then(|| entry(1)).flatten().into_iter().collect();
        std::iter::from_fn(move || {
            loop {
                let (_, _, Reverse(at)) = open.pop()?;
                match at.checked_sub(self.nodes.len()) {
                    Some(slot) => return self.nodes[slot],
                    None => open.extend([2 * at, 2 * at + 1].into_iter().filter_map(entry)),
                }
            }
        })
    }

    pub fn set(&mut self, slot: usize, entry: &[i64]) {
        let (width, mut at) = (self.width, self.nodes.len() + slot);
        self.entries[at * width..][..width].copy_from_slice(&entry[..width]);
        let mut changed = true;
        while changed && at > 1 {
            at /= 2;
            changed = false;
            for column in 0..width {
                let most = self.entries[2 * at * width + column].max(self.entries[(2 * at + 1) * width + column]);
                changed |= std::mem::replace(&mut self.entries[at * width + column], most) != most;
            }
        }
    }

    pub fn covers(&self, at: usize, query: &Query) -> bool {
        self.entries[at * self.width..][..self.width].iter().zip(&query.0).all(|(has, needs)| has >= needs)
    }

    /// The matching node after the one in slot `last`, going once around from the cursor.
    pub fn next_in_turn(&self, last: &mut Option<usize>, query: &Query) -> Option<NodeId> {
        loop {
            let wrapped = |from| self.next(from, query).filter(|&slot| slot < self.cursor);
            let slot = match *last {
                Some(slot) if slot < self.cursor => wrapped(slot + 1),
                slot => self.next(slot.map_or(self.cursor, |slot| slot + 1), query).or_else(|| wrapped(0)),
            }?;
            *last = Some(slot);
            if let Some(node) = self.nodes[slot] {
                return Some(node);
            }
        }
    }

    /// The first matching slot from `slot` on.
    fn next(&self, slot: usize, query: &Query) -> Option<usize> {
        let slots = self.nodes.len();
        let mut at = slots + Some(slot).filter(|&slot| slot < slots)?;
        loop {
            if !self.covers(at, query) {
                // On to the next subtree to the right: up past every right child, then across.
                at >>= at.trailing_ones();
                if at == 0 {
                    return None;
                }
                at += 1;
            } else if at >= slots {
                return Some(at - slots);
            } else {
                at *= 2;
            }
        }
    }
}
