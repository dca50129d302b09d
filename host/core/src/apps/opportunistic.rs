//! Opportunistic containers, after YARN's `OpportunisticContainerAllocator`. They run only while their node has room to
//! spare, and its agent sees to that. So they count against no node, queue or limit, and the scheduler never hears of one
//! unless it is to be promoted.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::ledger::Container;
use crate::machine::ContainerEvent;
use crate::{
    AppKey, AskFacts, AskKey, AskRequest, Cluster, ContainerFacts, ContainerId, ContainerKey, NodeKey,
    OpportunisticNode, Rank, Resources,
};

/// In one call of an AM's.
const MAX_GRANTS: u32 = 10_000;

/// A promotion or a demotion.
#[derive(Clone, Debug)]
pub struct Reclass {
    pub id: ContainerId,
    /// The version that the AM last saw.
    pub version: u32,
    pub opportunistic: bool,
}

/// A node as it would be with the opportunistic containers that it has been granted.
#[derive(Clone, Copy)]
struct Spare {
    room: Resources,
    /// How many do not fit.
    queued: u32,
}

impl Spare {
    fn with(self, size: &Resources) -> Spare {
        match self.queued == 0 && size.fits_in(&self.room.at_least_zero()) {
            true => Spare { room: self.room - *size, ..self },
            false => Spare { queued: self.queued + 1, ..self },
        }
    }
}

impl Cluster {
    /// Where they are not allowed, the ask is for guaranteed ones, as in YARN.
    pub(crate) fn is_opportunistic(&self, request: &AskRequest) -> bool {
        request.opportunistic && self.settings.queuing_limit > 0
    }

    /// Grants what it can of the application's opportunistic asks, each on the best ranked node that will do.
    pub(crate) fn grant_opportunistic(&mut self, app: AppKey) {
        let is_open = |&key: &AskKey| self.asks[key].opportunistic && self.asks[key].lacking() > 0;
        let asks: Vec<_> = self.asks.of_app(app).filter(is_open).collect();
        let mut allowance = MAX_GRANTS;
        for ask in asks {
            let size = self.asks[ask].facts.size;
            if let Some(class) = self.asks[ask].class {
                self.judge_stale();
                self.judge_class(class);
            }
            let suitable = self.nodes.iter().map(|(node, _)| node).filter(|&node| self.suits(ask, node));
            let mut nodes: Vec<_> = suitable.map(|node| (node, self.spare(node))).collect();
            let mut best = BinaryHeap::with_capacity(nodes.len());
            for (index, &(node, spare)) in nodes.iter().enumerate() {
                best.push(Reverse((self.rank_node(ask, node, spare), index)));
            }
            while allowance > 0
                && self.asks[ask].lacking() > 0
                && let Some(Reverse((_, index))) = best.pop()
            {
                let (node, spare) = (nodes[index].0, nodes[index].1.with(&size));
                let queue_limit = self.settings.queuing_limit.min(self.nodes[node].queue_limit);
                if spare.queued <= queue_limit && self.suits(ask, node) {
                    self.allocate_opportunistic(ask, node);
                    allowance -= 1;
                    nodes[index].1 = spare;
                    best.push(Reverse((self.rank_node(ask, node, spare), index)));
                }
            }
        }
    }

    /// Such a container may wait for room, so the node need only be large enough.
    fn suits(&self, ask: AskKey, node: NodeKey) -> bool {
        self.check_pairing(ask, node).is_ok() && self.asks[ask].facts.size.fits_in(&self.nodes[node].size)
    }

    /// The scores of `fit` plugins come first, among the nodes on which the container could start at once.
    fn rank_node(&self, ask: AskKey, node: NodeKey, spare: Spare) -> (Reverse<Option<i64>>, Rank) {
        let (ask, facts) = (&self.asks[ask], self.nodes[node].listed().expect("it suits the ask"));
        let queued = spare.with(&ask.facts.size).queued;
        let score = ask.class.filter(|_| queued == 0).and_then(|class| self.hooks.classes.score(class, node));
        let node = OpportunisticNode { facts, room: spare.room, queued };
        (Reverse(score), self.ranking.opportunistic_node(&ask.facts, &node))
    }

    fn spare(&self, node: NodeKey) -> Spare {
        let empty = Spare { room: self.nodes[node].size - self.containers.used_on(node), queued: 0 };
        let own = self.containers.on_node(node).iter().map(|&key| &self.containers[key]);
        own.filter(|it| it.opportunistic).fold(empty, |spare, container| spare.with(&container.facts.size))
    }

    fn allocate_opportunistic(&mut self, ask_key: AskKey, node: NodeKey) {
        let ask = self.asks[ask_key].facts;
        self.count_allocation(ask_key, node);
        let id = self.apps[ask.app].next_container_id();
        let facts = ask.container(node, self.next_sequence(), self.clock.now());
        let key = self.add_container(Container { opportunistic: true, ..Container::new(id, facts, ask.request_id) });
        self.container_event(key, ContainerEvent::Start);
        self.note_app_on_node(ask.app, node, false);
        self.apps[ask.app].news.granted.push(id);
    }

    /// A demotion is done at once. A promotion asks the scheduler for the container's size on its own node.
    pub(crate) fn reclass(&mut self, key: ContainerKey, opportunistic: bool) -> Option<()> {
        let Container { facts, request_id, opportunistic: was, .. } = self.containers[key];
        if was == opportunistic || facts.master || self.settings.queuing_limit == 0 && opportunistic {
            return None;
        }
        if !opportunistic && self.has_reviewers() {
            // It is only now that it counts against anyone. Its size stays as it is.
            let review =
                self.review_growth(facts.app, &self.settings.resources.name(&facts.size), facts.expected_run_ms);
            review.map_err(|refusal| self.note_reviews(facts.app, vec![refusal])).ok()?;
        }
        self.cancel_growth(key);
        if opportunistic {
            self.set_opportunistic(key, true);
            self.change_size(key, facts.size);
            return Some(());
        }
        let ContainerFacts { app, priority, size, partition, expected_run_ms, node, .. } = facts;
        let facts =
            AskFacts { app, priority, request_id, size, partition, expected_run_ms, master: false, node: Some(node) };
        self.ask_for_growth(key, facts);
        Some(())
    }
}
