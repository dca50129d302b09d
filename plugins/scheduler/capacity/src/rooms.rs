//! Finds a node with room without looking at the others.
//!
//! Each partition has a binary tree over its nodes, in which an entry holds the largest free amount and the largest
//! size of each resource beneath it. A search skips any subtree that falls short.

use std::collections::{BTreeMap, BTreeSet};

use heddle_plugin_sdk::scheduler::{Node, NodeId, PartitionId, Resources, Table};

use crate::calculator::Calculator;
use crate::slab::Each;

/// Stands for the free amounts of a node that is not on offer, and for everything about one that is closed.
const ABSENT: i64 = -1;

pub struct Rooms {
    calculator: Calculator,
    indexes: Each<PartitionId, Index>,
    seats: Table<NodeId, Seat>,
    /// The nodes on each host and rack.
    places: BTreeMap<String, BTreeSet<NodeId>>,
}

struct Seat {
    partition: PartitionId,
    slot: usize,
}

/// The least that a node must have free, and the least size that it must have.
pub struct Query([i64; 2 * Resources::MAX_TYPES]);

#[derive(Default)]
struct Index {
    /// Entry 1 is the root, and entry `nodes.len() + slot` is a node. Each is `width` numbers long.
    entries: Vec<i64>,
    width: usize,
    nodes: Vec<Option<NodeId>>,
    vacant: Vec<usize>,
    /// Where the next search starts, so that containers go to the nodes in turn, as they do by heartbeat in YARN.
    cursor: usize,
}

impl Rooms {
    pub fn new(calculator: &Calculator) -> Rooms {
        Rooms { calculator: *calculator, indexes: Each::default(), seats: Table::default(), places: BTreeMap::new() }
    }

    pub fn add(&mut self, node: &Node) {
        let slot = self.indexes[node.partition].seat(node.id, 2 * self.calculator.kinds);
        self.seats.insert(node.id, Seat { partition: node.partition, slot });
        for place in [&node.host, &node.rack] {
            self.places.entry(place.clone()).or_default().insert(node.id);
        }
    }

    pub fn remove(&mut self, node: NodeId, host: &str, rack: &str) {
        if let Some(Seat { partition, slot }) = self.seats.remove(node) {
            let index = &mut self.indexes[partition];
            index.set(slot, &[ABSENT; 2 * Resources::MAX_TYPES]);
            index.nodes[slot] = None;
            index.vacant.push(slot);
        }
        for place in [host, rack] {
            if self.places.get_mut(place).is_some_and(|nodes| nodes.remove(&node) && nodes.is_empty()) {
                self.places.remove(place);
            }
        }
    }

    /// Records a node's room. One that is `withheld`, or too full for the smallest container, offers none.
    pub fn update(&mut self, node: &Node, withheld: bool) {
        let (kinds, free) = (self.calculator.kinds, node.free());
        let mut entry = [ABSENT; 2 * Resources::MAX_TYPES];
        if node.open {
            entry[kinds..2 * kinds].copy_from_slice(&node.size.amounts()[..kinds]);
            if !withheld && self.calculator.fits(&self.calculator.minimum, &free) {
                (0..kinds).for_each(|kind| entry[kind] = free[kind].max(0));
            }
        }
        let seat = &self.seats[node.id];
        self.indexes[seat.partition].set(seat.slot, &entry);
    }

    /// Nodes on offer with at least `free`, and a size of at least `size`.
    pub fn query(&self, free: &Resources, size: &Resources) -> Query {
        let (kinds, mut query) = (self.calculator.kinds, Query([0; 2 * Resources::MAX_TYPES]));
        query.0[..kinds].copy_from_slice(&free.amounts()[..kinds]);
        query.0[kinds..2 * kinds].copy_from_slice(&size.amounts()[..kinds]);
        query
    }

    /// Whether the partition has an open node as large as this, however full.
    pub fn has_node_for(&self, partition: PartitionId, size: &Resources) -> bool {
        self.matching(partition, &self.query(&Resources::ZERO.map(|_| ABSENT), size)).next().is_some()
    }

    /// False only if no node matches. With several resources, it may be true although none does.
    pub fn may_match(&self, partition: PartitionId, query: &Query) -> bool {
        let index = &self.indexes[partition];
        !index.nodes.is_empty() && index.covers(1, query)
    }

    /// The matching nodes, starting after the one that was last [taken](Self::took).
    pub fn matching<'a>(&'a self, partition: PartitionId, query: &'a Query) -> impl Iterator<Item = NodeId> + 'a {
        let index = &self.indexes[partition];
        let slots =
            move |mut from: usize| std::iter::from_fn(move || index.next(from, query).inspect(|slot| from = slot + 1));
        let wrapped = slots(0).take_while(|&slot| slot < index.cursor);
        slots(index.cursor).chain(wrapped).filter_map(|slot| index.nodes[slot])
    }

    pub fn took(&mut self, node: NodeId) {
        let seat = &self.seats[node];
        self.indexes[seat.partition].cursor = seat.slot + 1;
    }

    /// The nodes on a host or rack, in any partition.
    pub fn at(&self, place: &str) -> impl Iterator<Item = NodeId> + use<'_> {
        self.places.get(place).into_iter().flatten().copied()
    }
}

impl Index {
    fn seat(&mut self, node: NodeId, width: usize) -> usize {
        if self.vacant.is_empty() {
            self.double(width);
        }
        let slot = self.vacant.pop().expect("doubling makes slots");
        self.nodes[slot] = Some(node);
        slot
    }

    fn double(&mut self, width: usize) {
        let (old_slots, slots) = (self.nodes.len(), (2 * self.nodes.len()).max(1));
        let old = std::mem::replace(&mut self.entries, vec![ABSENT; 2 * slots * width]);
        self.width = width;
        self.nodes.resize(slots, None);
        self.vacant.extend((old_slots..slots).rev());
        for (slot, entry) in old[old_slots * width..].chunks(width).enumerate() {
            self.set(slot, entry);
        }
    }

    fn set(&mut self, slot: usize, entry: &[i64]) {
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

    fn covers(&self, at: usize, query: &Query) -> bool {
        self.entries[at * self.width..][..self.width].iter().zip(&query.0).all(|(has, needs)| has >= needs)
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
