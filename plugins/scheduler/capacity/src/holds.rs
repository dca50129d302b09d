//! Keeps a node for an ask that does not fit yet, so that small containers cannot starve a large one. YARN calls this
//! a reserved container.
//!
//! A hold is charged like the container that it stands for. An ask that has one has therefore had its turn, and takes
//! the first room that appears, on the held node or on any other.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use heddle_plugin_sdk::scheduler::{
    Ask, AskId, Distance, Each, Node, NodeId, PartitionId, Resources, Round, Table, View,
};

use crate::Capacity;
use crate::accounts::CountedAsk;

/// How many nodes are compared when choosing one to hold.
const CANDIDATES: usize = 8;

#[derive(Default)]
pub struct Holds {
    /// The holds that are charged.
    by_node: Table<NodeId, AskId>,
    /// The asks that have holds, by their size.
    holders: Each<PartitionId, BTreeMap<Resources, BTreeSet<AskId>>>,
    /// Nodes that may have more to offer, or a hold that is no longer of use.
    to_review: VecDeque<NodeId>,
    queued: Each<NodeId, bool>,
}

impl Holds {
    pub fn review(&mut self, node: NodeId) {
        if !std::mem::replace(&mut self.queued[node], true) {
            self.to_review.push_back(node);
        }
    }

    /// For when some holds may no longer fit under their queues' maximums.
    pub fn review_all(&mut self, partition: PartitionId, asks: &Table<AskId, CountedAsk>) {
        let held: Vec<_> = self.holders(partition).flat_map(|ask| &asks[ask].holds).copied().collect();
        held.into_iter().for_each(|node| self.review(node));
    }

    pub fn next_to_review(&mut self) -> Option<NodeId> {
        self.to_review.pop_front().inspect(|&node| self.queued[node] = false)
    }

    pub fn holders(&self, partition: PartitionId) -> impl Iterator<Item = AskId> {
        self.holders[partition].values().flatten().copied()
    }
}

impl Capacity {
    /// Holds the node that is nearest to having room for the ask, if any will do.
    pub(crate) fn try_hold(&mut self, round: &mut Round<'_>, id: AskId) -> bool {
        let (view, counted, calculator) = (round.view(), &self.asks[id], &self.config.calculator);
        if counted.holds.len() + counted.claims as usize >= counted.count as usize {
            return false;
        }
        let (ask, least) = (&view[id], calculator.least(counted.needs));
        let candidates: Box<dyn Iterator<Item = NodeId>> = match ask.node {
            Some(node) => Box::new(view.nodes().get(node).map(|node| node.id).into_iter()),
            None if ask.relax => Box::new(self.rooms.offers(view, ask, ask.partition, &least, &ask.size)),
            None => Box::new(
                [Distance::Host, Distance::Rack]
                    .into_iter()
                    .flat_map(|near| self.rooms.wished(ask, near, &counted.last_host)),
            ),
        };
        let worth_holding = |node: &&Node| {
            !self.is_withheld(node) && calculator.fits(&least, &node.free()) && self.could_serve(view, ask, node)
        };
        let shortfall = |node: &Node| calculator.share(&(ask.size - node.free()), &ask.size, counted.needs);
        let nodes = candidates.map(|node| &view[node]).filter(worth_holding).take(CANDIDATES);
        let Some(node) = nodes.min_by(|a, b| shortfall(a).total_cmp(&shortfall(b))).map(|node| node.id) else {
            return false;
        };
        let held = round.hold(id, node).is_ok();
        if held {
            self.record_hold(round.view(), node);
        }
        held
    }

    /// Whether the node will have room once its tasks end, for an ask that may wait for that.
    fn could_serve(&self, view: &View, ask: &Ask, node: &Node) -> bool {
        node.partition == ask.partition
            && self.gangs.has_turn(ask)
            && view.allows(ask.id, node.id)
            && self.config.calculator.fits(&ask.size, &view.room_beside_masters(node))
    }

    /// Charges the hold that the view shows on a node.
    pub(crate) fn record_hold(&mut self, view: &View, node: NodeId) {
        self.forget_hold(node);
        self.update_room(&view[node]);
        let Some(ask) = view[node].hold.map(|hold| hold.ask) else { return };
        let Some(counted) = self.asks.get_mut(ask) else { return };
        counted.holds.push(node);
        self.holds.by_node.insert(node, ask);
        self.holds.holders[counted.partition].entry(counted.size).or_default().insert(ask);
        let (app, partition, size) = (counted.app, counted.partition, counted.size);
        self.charge_hold(app, partition, size);
        self.list_ask(ask);
    }

    /// Takes a node's hold off the accounts. If the ledger still has it, the node's review ends it there too.
    pub(crate) fn forget_hold(&mut self, node: NodeId) {
        let Some(ask) = self.holds.by_node.remove(node) else { return };
        let counted = &mut self.asks[ask];
        counted.holds.retain(|&held| held != node);
        let (app, partition, size) = (counted.app, counted.partition, counted.size);
        let holders = &mut self.holds.holders[partition];
        if counted.holds.is_empty() && holders.get_mut(&size).is_some_and(|asks| asks.remove(&ask) && asks.is_empty()) {
            holders.remove(&size);
        }
        self.charge_hold(app, partition, Resources::ZERO - size);
        self.wake_ask(ask);
        self.holds.review(node);
    }

    pub(crate) fn release_hold(&mut self, round: &mut Round<'_>, node: NodeId) {
        if round.view()[node].hold.is_some() && round.release_hold(node).is_ok() {
            self.forget_hold(node);
            self.update_room(&round.view()[node]);
        }
    }

    /// Has an ask's holds looked at again, after a change in where it may run.
    pub(crate) fn review_holds(&mut self, ask: AskId) {
        self.asks.get(ask).into_iter().flat_map(|counted| &counted.holds).for_each(|&node| self.holds.review(node));
    }

    /// Has the newest holds looked at again, if the ask now has more than it needs.
    pub(crate) fn review_surplus_holds(&mut self, ask: AskId) {
        let counted = &self.asks[ask];
        counted.holds.iter().skip(counted.count as usize).for_each(|&node| self.holds.review(node));
    }

    /// Offers a node's room to those who have a right to it, and then wakes those who were waiting for room.
    pub(crate) fn review_node(&mut self, round: &mut Round<'_>, node: NodeId) {
        if round.view().nodes().get(node).is_none() {
            return;
        }
        self.serve_claims(round, node);
        self.serve_hold(round, node);
        while !self.is_withheld(&round.view()[node]) {
            let Some(ask) = self.holder_for(round.view(), &round.view()[node]) else {
                return self.wake_for(round.view(), node);
            };
            let traded = self.asks[ask].holds[0];
            self.release_hold(round, traded);
            // A maximum may have fallen since the hold began. The ask then waits like any other.
            if !self.is_at_maximum(ask) && !self.grant(round, ask, node) {
                return;
            }
        }
    }

    fn serve_hold(&mut self, round: &mut Round<'_>, id: NodeId) {
        let (view, node) = (round.view(), &round.view()[id]);
        let Some(ask) = node.hold.map(|hold| &view[hold.ask]) else { return };
        let of_use = self.holds.by_node.get(id) == Some(&ask.id)
            && self.asks[ask.id].open
            && self.asks[ask.id].holds.len() <= ask.count as usize
            && self.could_serve(view, ask, node)
            && self.over_maximum(self.apps[ask.app].leaf, ask.partition, &ask.size, &ask.size).is_none();
        let (ask, fits) = (ask.id, self.config.calculator.fits(&ask.size, &node.free()));
        if !of_use || (fits && !self.grant(round, ask, id)) {
            self.release_hold(round, id);
        }
    }

    /// An ask that would trade one of its holds for room on this node.
    fn holder_for(&self, view: &View, node: &Node) -> Option<AskId> {
        let free = node.free();
        let fitting =
            self.holds.holders[node.partition].iter().filter(|(size, _)| self.config.calculator.fits(size, &free));
        fitting.flat_map(|(_, asks)| asks).copied().find(|&ask| {
            let counted = &self.asks[ask];
            let user = self.apps[counted.app].user;
            let within_limits = || !self.is_at_maximum(ask) && self.over_user_limit(user, counted.into()).is_none();
            counted.open
                && self.gangs.has_turn(&view[ask])
                && view.allows(ask, node.id)
                && (self.config.continue_looking || within_limits())
        })
    }
}
