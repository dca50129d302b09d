//! A node's entry in the scheduler's view, and its part in its partition's totals.

use std::sync::Arc;

use crate::deadlines::Timer;
use crate::hooks::Fact;
use crate::machine::NodeState;
use crate::{Change, Cluster, Item, Load, NodeFacts, NodeKey};

impl Cluster {
    /// Drops the record of a departed node.
    pub(crate) fn forget_node(&mut self, key: NodeKey) {
        self.deadlines.cancel(Timer::ForgetNode(key));
        self.deadlines.cancel(Timer::NeverStarted(key));
        self.register_devices(key, Vec::new());
        let id = self.nodes.remove(key);
        self.recovery.journal.note(|| Item::Node(id));
    }

    /// What the scheduler should know of a node now, if anything.
    pub(crate) fn node_facts(&self, key: NodeKey) -> Option<NodeFacts> {
        let node = &self.nodes[key];
        let open = node.state == NodeState::Running;
        node.state.is_usable().then(|| NodeFacts {
            host: node.id().host.clone(),
            rack: node.rack.clone(),
            // As in YARN, a draining node shrinks with its containers, so that queues do not count on its room.
            size: if open { node.size } else { self.containers.used_on(key) },
            partition: self.partition_of(node),
            open,
            attributes: self.attributes_of(node),
        })
    }

    /// Brings the scheduler and the totals up to date with a node. One that is no longer usable must be empty.
    pub(crate) fn list_node(&mut self, key: NodeKey) {
        let facts = self.node_facts(key).map(Arc::new);
        if facts == self.nodes[key].listed {
            return;
        }
        if facts.is_none() {
            self.drop_hold(key);
            self.nodes[key].listed_load = Load::default();
        }
        let counted = if self.limits.is_empty() { Vec::new() } else { self.containers.on_node(key).to_vec() };
        self.recount_in_limits(&counted, -1);
        let earlier = std::mem::replace(&mut self.nodes[key].listed, facts.clone());
        self.recount_in_limits(&counted, 1);
        self.ease_limits();
        self.note_listing(key);
        for (facts, sign) in [(&earlier, -1), (&facts, 1)] {
            if let Some(facts) = facts {
                let totals = self.partitions.totals_mut(facts.partition);
                totals.total += facts.size * sign;
                totals.allocated += self.containers.used_on(key) * sign;
                totals.nodes += sign;
                totals.containers += self.containers.on_node(key).len() as i64 * sign;
            }
        }
        self.outbox.changes.push(facts.map_or(Change::NodeRemoved(key), |facts| Change::NodeSet(key, facts)));
        self.review_master_blacklists();
    }

    /// Passes a node's load on when it has moved enough to matter, since each change costs the scheduler a turn.
    pub(crate) fn list_load(&mut self, key: NodeKey) {
        let node = &mut self.nodes[key];
        let (load, listed) = (node.load, node.listed_load);
        let moved = load.memory_mb.abs_diff(listed.memory_mb) > node.size.memory_mb() as u64 / 20
            || (load.cores - listed.cores).abs() > node.size.vcores() as f32 / 20.0;
        if moved && node.listed.is_some() {
            node.listed_load = load;
            self.outbox.changes.push(Change::NodeLoad(key, load));
            self.note_fact(key, Fact::Load);
        }
    }
}
