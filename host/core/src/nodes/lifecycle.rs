//! What follows when a node changes state.

use crate::deadlines::Timer;
use crate::machine::{ContainerEvent, NodeEvent, NodeState};
use crate::{AppKey, Cluster, NodeKey, Orders};

pub(super) const ON_A_LOST_NODE: &str = "Container released on a *lost* node";

impl Cluster {
    pub(crate) fn node_event(&mut self, key: NodeKey, event: NodeEvent) {
        let node = &mut self.nodes[key];
        let before = node.state;
        node.step(event, &mut self.counters.invalid_transitions);
        let state = node.state;
        if state == before {
            return;
        }
        match &node.unhealthy {
            Some(report) if state == NodeState::Unhealthy => {
                tracing::warn!("node {} is {state}: {report:?}", node.id())
            }
            _ => tracing::info!("node {} is {state}", node.id()),
        }

        self.recovery.journal.note(|| crate::Item::Node(node.id().clone()));
        self.nodes.note_update(key);
        self.health.follow(key, state);
        let node = &mut self.nodes[key];
        if state == NodeState::Decommissioning {
            node.drain_began = self.clock.now();
        } else {
            self.deadlines.cancel(Timer::DrainOver(key));
        }
        if !state.is_usable() {
            self.lose_containers(key);
        }
        if !state.is_active() {
            let node = &mut self.nodes[key];
            (node.orders, node.last_orders, node.apps) = (Orders::default(), Orders::default(), Default::default());
            self.deadlines.cancel(Timer::NodeSilent(key));
            self.outbox.effects.nodes.push(node.id().clone());
        }
        self.list_node(key);
        self.review_forgetting(key);
    }

    fn lose_containers(&mut self, key: NodeKey) {
        while let Some(&container) = self.containers.on_node(key).last() {
            self.abort(container, ContainerEvent::Kill, ON_A_LOST_NODE);
        }
    }

    /// Records that the node must be told when the application ends, and whether a drain must wait for that.
    pub(crate) fn note_app_on_node(&mut self, app: AppKey, node: NodeKey, ran: bool) {
        let (record, node) = (&mut self.apps[app].record, &mut self.nodes[node]);
        if let Some(has_run) = node.apps.get_mut(&record.id) {
            *has_run |= ran;
        } else {
            node.apps.insert(record.id, ran);
            record.nodes.insert(node.id().clone());
        }
    }

    /// Whether a draining node has nothing left to wait for. An application's other containers may still need the
    /// data that it left here, and the agent should hear of its end before it is ordered down.
    pub(crate) fn is_drained(&self, key: NodeKey) -> bool {
        let node = &self.nodes[key];
        node.state == NodeState::Decommissioning
            && self.containers.on_node(key).is_empty()
            && !node.apps.values().any(|&ran| ran)
            && node.orders.finished_apps.is_empty()
    }
}
