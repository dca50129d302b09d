//! Opportunistic containers, after YARN's `OpportunisticContainerAllocator`. They run only while their node has room to
//! spare, and its agent sees to that. So they count against no node, queue or limit, and the scheduler never hears of one
//! unless it is to be promoted.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::ledger::{Ask, Container};
use crate::machine::{ContainerEvent, ContainerState};
use crate::{
    AppKey, AskFacts, AskKey, Cluster, ContainerFacts, ContainerId, ContainerKey, Error, NodeKey, Resources, Wish,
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
    /// Where they are not allowed, the wish is for guaranteed ones, as in YARN.
    pub(crate) fn is_opportunistic(&self, wish: &Wish) -> Result<bool, Error> {
        let has_terms = !wish.tags.is_empty() || wish.constraint.is_some() || wish.gang_timeout_ms.is_some();
        if wish.opportunistic && has_terms {
            return Err(Error::Invalid("an opportunistic ask can have no tag, constraint or gang".into()));
        }
        Ok(wish.opportunistic && self.settings.queuing_limit > 0)
    }

    /// Grants what it can of the application's opportunistic asks, each on the least loaded node that will do.
    pub(crate) fn grant_opportunistic(&mut self, app: AppKey) {
        let asks = self.apps[app].asks.values().copied();
        let asks: Vec<_> = asks
            .filter(|&key| self.asks[key].opportunistic && self.asks[key].wanted > self.asks[key].on_the_way)
            .collect();
        let mut allowance = MAX_GRANTS;
        for ask in asks {
            let size = self.asks[ask].facts.size;
            let fit = self.nodes.keys().into_iter().filter(|&node| self.suits(ask, node));
            let mut nodes: Vec<_> = fit.map(|node| (node, self.spare(node))).collect();
            let rank = |index: usize, spare: Spare| {
                Reverse((spare.with(&size).queued, Reverse(spare.room.memory_mb()), index))
            };
            let mut best: BinaryHeap<_> =
                nodes.iter().enumerate().map(|(index, &(_, spare))| rank(index, spare)).collect();
            while allowance > 0
                && self.asks[ask].wanted > self.asks[ask].on_the_way
                && let Some(Reverse((queued, _, index))) = best.pop()
            {
                let (node, spare) = &mut nodes[index];
                if queued <= self.settings.queuing_limit.min(self.nodes[*node].queue_limit) && self.suits(ask, *node) {
                    self.allocate_opportunistic(ask, *node);
                    (*spare, allowance) = (spare.with(&size), allowance - 1);
                    best.push(rank(index, *spare));
                }
            }
        }
    }

    fn suits(&self, ask: AskKey, key: NodeKey) -> bool {
        let (ask, Some(node)) = (&self.asks[ask], self.nodes[key].listed.as_deref()) else { return false };
        let avoids = &self.apps[ask.facts.app].avoids;
        let is_avoided = avoids.contains(&*node.host) || avoids.contains(&*node.rack);
        node.open
            && node.partition == ask.facts.partition
            && ask.facts.size.fits_in(&node.size)
            && ask.allows(key, node)
            && !is_avoided
    }

    fn spare(&self, key: NodeKey) -> Spare {
        let node = &self.nodes[key];
        let own = node.containers.iter().map(|&key| &self.containers[key]).filter(|container| container.opportunistic);
        own.fold(Spare { room: node.size - node.used, queued: 0 }, |spare, container| spare.with(&container.facts.size))
    }

    fn allocate_opportunistic(&mut self, ask: AskKey, node: NodeKey) {
        let AskFacts { app, priority, request_id, size, partition, expected_run_ms, .. } = self.asks[ask].facts;
        self.asks[ask].on_the_way += 1;
        self.asks[ask].count_places(&self.nodes[node].id.host, &self.nodes[node].rack, -1);
        let attempt = self.apps[app].attempt_mut();
        attempt.containers += 1;
        let id = ContainerId { attempt: attempt.id, number: attempt.containers };
        let (sequence, allocated) = (self.next_sequence(), self.now);
        let facts = ContainerFacts {
            sequence,
            app,
            node,
            size,
            partition,
            priority,
            allocated,
            expected_run_ms,
            master: false,
        };
        let (version, grew, notice, overcommitted, growth) = Default::default();
        let state = ContainerState::New;
        let container = Container {
            asked: self.now,
            start_by: 0,
            id,
            state,
            facts,
            request_id,
            version,
            grew,
            notice,
            overcommitted,
            growth,
            opportunistic: true,
        };
        let key = self.add_container(container);
        self.container_event(key, ContainerEvent::Start);
        self.container_keys.insert(id, key);
        self.note_app_on_node(app, node, false);
        self.apps[app].news.granted.push(id);
    }

    /// A demotion is done at once. A promotion asks the scheduler for the container's size on its own node.
    pub(crate) fn reclass(&mut self, key: ContainerKey, opportunistic: bool) -> Option<()> {
        let Container { facts, request_id, growth, opportunistic: was, .. } = self.containers[key];
        if was == opportunistic || facts.master || self.settings.queuing_limit == 0 && opportunistic {
            return None;
        }
        growth.into_iter().for_each(|earlier| self.cancel_ask(earlier));
        if opportunistic {
            self.set_opportunistic(key, true);
            self.change_size(key, facts.size);
            return Some(());
        }
        let ContainerFacts { app, priority, size, partition, expected_run_ms, node, .. } = facts;
        let facts =
            AskFacts { app, priority, request_id, size, partition, expected_run_ms, master: false, node: Some(node) };
        let ask = self.asks.insert(Ask { wanted: 1, grows: Some(key), ..Ask::new(facts) });
        self.containers[key].growth = Some(ask);
        self.list_ask(ask);
        Some(())
    }
}
