//! Finds a node with room without looking at the others.
//!
//! Each partition has a [tree](super::room_tree) over its nodes. Asks that `fit` plugins judge are served from
//! [shortlists](super::shortlists), which leave out the vetoed nodes.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use super::room_tree::{ABSENT, Index, LAST, Query};
use super::shortlists::{Shortlists, Standing, Wanted};
use super::{Ask, Calculator, Each, Event, Node, NodeId, PartitionId, Ranker, Resources, Table, VetoGroup, View};
use crate::Time;

/// How many nodes at one distance from an ask's data are compared by their scores.
const NEAR_CANDIDATES: usize = 32;

/// The nodes that are on offer. Pass it each event by [`Rooms::hear`], and call [`Rooms::update`] for each node that
/// the scheduler allocates on or holds itself.
pub struct Rooms {
    calculator: Calculator,
    indexes: Each<PartitionId, Index>,
    seats: Table<NodeId, Seat>,
    /// The nodes on each host and rack.
    places: BTreeMap<String, BTreeSet<NodeId>>,
    order: Option<Ranker>,
    /// The nodes to rank again, each from the time when its key runs out.
    stale: BTreeSet<(Time, NodeId)>,
    shortlists: RefCell<Shortlists>,
}

struct Seat {
    partition: PartitionId,
    slot: usize,
    withheld: bool,
    /// Its time in `Rooms::stale`.
    stale_at: Option<Time>,
}

/// How far a node is from an ask's data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Distance {
    /// The ask wants containers on the node's host.
    Host,
    /// It wants containers on the node's rack, and does not name its host.
    Rack,
    /// It wants neither, or has no preference.
    Anywhere,
}

impl Distance {
    /// Goes by the places that the ask still wants. It does not say whether the ask may use the node.
    pub fn between(ask: &Ask, node: &Node) -> Distance {
        match (ask.wish(&node.host), ask.wish(&node.rack)) {
            (Some(_), _) => Distance::Host,
            (None, Some(_)) => Distance::Rack,
            (None, None) => Distance::Anywhere,
        }
    }
}

impl Rooms {
    /// Without an `order`, containers go to the nodes in turn.
    pub fn new(calculator: Calculator, order: Option<Ranker>) -> Rooms {
        Rooms {
            calculator,
            indexes: Each::default(),
            seats: Table::default(),
            places: BTreeMap::new(),
            order,
            stale: BTreeSet::new(),
            shortlists: RefCell::default(),
        }
    }

    /// The one that it was made with.
    pub fn calculator(&self) -> &Calculator {
        &self.calculator
    }

    /// Follows a change. A node that is held is not on offer.
    pub fn hear(&mut self, view: &View, event: &Event) {
        let node = match *event {
            Event::NodeAdded(node) => self.add(&view[node]),
            Event::NodeChanged { node, ref old_rack, .. } => {
                self.remove(node, &view[node].host, old_rack);
                self.add(&view[node])
            }
            Event::NodeRemoved(ref node) => return self.remove(node.id, &node.host, &node.rack),
            Event::NodeLoad(node) => return self.rank_at(node, Some(0)),
            Event::Rerank => return view.nodes().values().for_each(|node| self.rank_at(node.id, Some(0))),
            Event::ClassChanged(class) => return self.shortlists.get_mut().forget(class),
            Event::VerdictSet { class, node, .. } if self.shortlists.get_mut().follow(class) => {
                return self.touch(node);
            }
            Event::ContainerAdded(container) | Event::ContainerResized { container, .. } => view[container].node,
            Event::ContainerRemoved(ref container) => container.node,
            Event::HoldSet(node) | Event::HoldRemoved { node, .. } => node,
            _ => return,
        };
        self.update(&view[node], view[node].hold.is_some());
    }

    fn add(&mut self, node: &Node) -> NodeId {
        let slot = self.indexes[node.partition].seat(node.id, 2 * self.calculator.kinds, self.order.is_some());
        self.seats.insert(node.id, Seat { partition: node.partition, slot, withheld: false, stale_at: None });
        for place in [&node.host, &node.rack] {
            self.places.entry(place.clone()).or_default().insert(node.id);
        }
        node.id
    }

    fn remove(&mut self, node: NodeId, host: &str, rack: &str) {
        self.rank_at(node, None);
        self.touch(node);
        if let Some(Seat { partition, slot, .. }) = self.seats.remove(node) {
            let index = &mut self.indexes[partition];
            index.set(slot, &[ABSENT; 2 * Resources::MAX_TYPES]);
            index.set_rank(slot, LAST);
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
        let seat = &mut self.seats[node.id];
        seat.withheld = withheld;
        self.indexes[seat.partition].set(seat.slot, &entry);
        self.rank_at(node.id, Some(0));
        self.touch(node.id);
    }

    fn touch(&mut self, node: NodeId) {
        self.shortlists.get_mut().touch(node, self.seats.len());
    }

    fn rank_at(&mut self, node: NodeId, time: Option<Time>) {
        if let Some(seat) = self.seats.get_mut(node).filter(|_| self.order.is_some()) {
            std::mem::replace(&mut seat.stale_at, time).map(|old| self.stale.remove(&(old, node)));
            self.stale.extend(time.map(|time| (time, node)));
        }
    }

    /// Asks the node order for the keys that no longer hold.
    fn rank(&mut self, view: &View) {
        while let (Some(order), Some(&(time, id))) = (&self.order, self.stale.first())
            && time <= view.now()
        {
            let (seat, index) = (&self.seats[id], &self.indexes[self.seats[id].partition]);
            let key = index.is_on_offer(seat.slot).then(|| order.rank_node(view, &view[id]));
            self.indexes[seat.partition].set_rank(seat.slot, key.map_or(LAST, |key| key.rank()));
            self.touch(id);
            self.rank_at(id, key.filter(|key| key.valid_until != 0).map(|key| key.valid_until.max(view.now() + 1)));
        }
    }

    /// The nearest node that has room for the ask: in its own partition, or else in one that lends. It does not wait
    /// for a nearer one. Of those that are equally near, it takes one that the `fit` plugins score highest.
    pub fn find(&mut self, view: &View, ask: &Ask) -> Option<NodeId> {
        self.find_within(view, ask, Distance::Anywhere)
    }

    /// As [`Rooms::find`], no further than `reach` from the ask's data.
    pub fn find_within(&mut self, view: &View, ask: &Ask, reach: Distance) -> Option<NodeId> {
        partitions_for(view, ask).find_map(|partition| self.find_in(view, ask, partition, (reach, "")))
    }

    /// As [`Rooms::find`], among the nodes that pass `test`.
    pub fn find_where(&mut self, view: &View, ask: &Ask, test: impl Fn(NodeId) -> bool) -> Option<NodeId> {
        partitions_for(view, ask).find_map(|partition| self.search(view, ask, partition, Distance::Anywhere, "", &test))
    }

    /// As [`Rooms::find_within`], in one partition. The hosts that the ask prefers are tried from after `last_host`.
    pub fn find_in(
        &mut self,
        view: &View,
        ask: &Ask,
        partition: PartitionId,
        (reach, last_host): (Distance, &str),
    ) -> Option<NodeId> {
        self.search(view, ask, partition, reach, last_host, |_| true)
    }

    fn search(
        &mut self,
        view: &View,
        ask: &Ask,
        partition: PartitionId,
        reach: Distance,
        last_host: &str,
        test: impl Fn(NodeId) -> bool,
    ) -> Option<NodeId> {
        self.rank(view);
        let usable = |&id: &NodeId| {
            view[id].partition == partition
                && self.calculator.fits(&ask.size, &view[id].free())
                && !self.seats[id].withheld
                && view.allows(ask.id, id)
                && test(id)
        };
        if ask.node.is_some() {
            return ask.node.filter(|&node| view.nodes().get(node).is_some()).filter(usable);
        }
        let offers = || self.offers(view, ask, partition, &ask.size, &ask.size);
        let near = |wanted: Distance| {
            // Either list holds every answer. Taking from both in turn stops with the shorter one: the nodes with room
            // on a busy cluster, and the preferred ones on an idle cluster.
            let pairs = self.wished(ask, wanted, last_host).zip(offers());
            let candidates = pairs.flat_map(|(preferred, roomy)| [preferred, roomy]);
            let found = candidates.filter(|node| usable(node) && Distance::between(ask, &view[*node]) == wanted);
            let has_scores = view.class_of(ask).is_some_and(|class| class.scored > 0);
            let compared = found.take(if has_scores { NEAR_CANDIDATES } else { 1 });
            compared.min_by_key(|&node| Reverse(view.score(ask.id, node)))
        };
        if !ask.places.is_empty() {
            let found = [Distance::Host, Distance::Rack].into_iter().filter(|&wanted| wanted <= reach).find_map(near);
            if found.is_some() || reach < Distance::Anywhere || !ask.relax {
                return found;
            }
        }
        match (ask.class, &self.order) {
            (None, Some(_)) => self.indexes[partition].best_first(&self.query(&ask.size, &ask.size)).find(usable),
            (None, None) => self.matching(partition, &self.query(&ask.size, &ask.size)).find(usable),
            (Some(class), _) => {
                let wanted = Wanted { class, partition, free: ask.size };
                match self.shortlist(view, wanted) {
                    Some(list) => self.shortlisted(list, partition).find(usable),
                    None => offers().filter(usable).min_by_key(|&node| self.standing(view, &wanted, node)),
                }
            }
        }
    }

    /// The nodes on offer that have at least `free` and a size of at least `size`, and that no `fit` plugin vetoes for
    /// the ask. Those with high scores come first. It does not test the ask's other terms, as [`View::allows`] does.
    pub fn offers<'a>(
        &'a self,
        view: &'a View,
        ask: &Ask,
        partition: PartitionId,
        free: &Resources,
        size: &Resources,
    ) -> impl Iterator<Item = NodeId> + use<'a> {
        let list = ask.class.and_then(|class| self.shortlist(view, Wanted { class, partition, free: *free }));
        let (id, size, query) = (ask.id, *size, self.query(free, size));
        let mut listed = list.map(|list| self.shortlisted(list, partition));
        let (index, mut search) = (&self.indexes[partition], None);
        std::iter::from_fn(move || match &mut listed {
            Some(listed) => listed.find(|&node| self.calculator.fits(&size, &view[node].size)),
            None => std::iter::from_fn(|| index.next_in_turn(&mut search, &query))
                .find(|&node| view.score(id, node).is_some()),
        })
    }

    /// False only if each node on offer that has `free` is vetoed for the whole group.
    pub fn has_room(&self, view: &View, group: VetoGroup, partition: PartitionId, free: &Resources) -> bool {
        let is_all_vetoed = || {
            let list = self.shortlist(view, Wanted { class: view.verdicts.leader(group)?, partition, free: *free })?;
            Some(self.shortlists.borrow().get(list).is_empty())
        };
        self.may_match(partition, &self.query(free, free)) && is_all_vetoed() != Some(true)
    }

    fn shortlist(&self, view: &View, wanted: Wanted) -> Option<usize> {
        self.shortlists.borrow_mut().open(view, wanted, |node| self.standing(view, &wanted, node))
    }

    fn shortlisted(&self, list: usize, partition: PartitionId) -> impl Iterator<Item = NodeId> {
        let (turn, mut last) = (NodeId(self.indexes[partition].turn), None);
        std::iter::from_fn(move || {
            let next = self.shortlists.borrow().get(list).after(last, turn)?;
            last = Some(next);
            Some(next.1)
        })
    }

    /// `None` if the node does not belong in the shortlist.
    fn standing(&self, view: &View, wanted: &Wanted, node: NodeId) -> Option<Standing> {
        let seat = self.seats.get(node).filter(|seat| seat.partition == wanted.partition)?;
        let (index, score) = (&self.indexes[seat.partition], view.verdicts.classes[wanted.class].score(node)?);
        let at = index.nodes.len() + seat.slot;
        let free = &index.entries[at * index.width..][..self.calculator.kinds];
        let [first, second, third] = index.ranks.get(at).copied().unwrap_or_default();
        free.iter()
            .zip(wanted.free.amounts())
            .all(|(has, needs)| has >= needs)
            .then_some([-score, first, second, third])
    }

    /// The nodes on the racks that an ask still prefers if `wanted` is [`Distance::Rack`], or else those on its hosts,
    /// from after `last_host`. They need not have room.
    pub fn wished<'a>(&'a self, ask: &'a Ask, wanted: Distance, last_host: &'a str) -> impl Iterator<Item = NodeId> {
        use Bound::{Excluded, Included, Unbounded};
        // Racks start with a slash, which sorts just before a zero.
        let ranges = match wanted {
            Distance::Rack => [(Included("/"), Excluded("0")), (Included(""), Excluded(""))],
            _ => [(Excluded(last_host), Unbounded), (Unbounded, Included(last_host))],
        };
        let places = ranges.into_iter().flat_map(|range| ask.places.range::<str, _>(range));
        let preferred =
            places.filter(move |(name, it)| it.count > 0 && name.starts_with('/') == (wanted == Distance::Rack));
        preferred.flat_map(|(name, _)| self.places.get(name).into_iter().flatten().copied())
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

    /// As [`Rooms::has_node_for`], for the ask's size and among the nodes that are not vetoed for it.
    pub fn has_node_for_ask(&self, view: &View, ask: &Ask, partition: PartitionId) -> bool {
        let query = self.query(&Resources::ZERO.map(|_| ABSENT), &ask.size);
        !view.is_vetoed_everywhere(ask.id)
            && self.matching(partition, &query).any(|node| view.score(ask.id, node).is_some())
    }

    /// False only if no node matches. With several resources, it may be true although none does.
    pub fn may_match(&self, partition: PartitionId, query: &Query) -> bool {
        let index = &self.indexes[partition];
        !index.nodes.is_empty() && index.covers(1, query)
    }

    /// The matching nodes, starting after the one that was last [taken](Self::took).
    pub fn matching<'a>(&'a self, partition: PartitionId, query: &'a Query) -> impl Iterator<Item = NodeId> + 'a {
        let (index, mut last) = (&self.indexes[partition], None);
        std::iter::from_fn(move || index.next_in_turn(&mut last, query))
    }

    /// Follows an allocation on `node`, after which it is the next node's turn.
    pub fn took(&mut self, node: &Node, withheld: bool) {
        self.update(node, withheld);
        let seat = &self.seats[node.id];
        self.indexes[seat.partition].cursor = seat.slot + 1;
        self.indexes[seat.partition].turn = node.id.0 + 1;
    }
}

/// The ask's own partition, and then those that it may borrow in.
fn partitions_for<'a>(view: &'a View, ask: &'a Ask) -> impl Iterator<Item = PartitionId> {
    let borrows = ask.may_borrow() && ask.gang.is_none();
    let lenders = view.partitions().values().filter(move |it| borrows && !it.exclusive).map(|it| it.id);
    [ask.partition].into_iter().chain(lenders).filter(|_| ask.count > 0)
}
