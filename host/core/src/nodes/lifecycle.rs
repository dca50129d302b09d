//! What follows when a node changes state.

use crate::deadlines::Timer;
use crate::machine::{ContainerEvent, NodeEvent, NodeState};
use crate::{AppKey, Cluster, NodeKey, Orders};

pub(super) const ON_A_LOST_NODE: &str = "Container released on a *lost* node";

impl Cluster {
    pub(crate) fn node_event(&mut self, key: NodeKey, event: NodeEvent) {
        let node = &mut self.nodes[key];
        let before = node.state;
        self.invalid_transitions.step(&node.id, &mut node.state, event);
        let state = node.state;
        if state == before {
            return;
        }
        match &node.unhealthy {
            Some(report) if state == NodeState::Unhealthy => tracing::warn!("node {} is {state}: {report:?}", node.id),
            _ => tracing::info!("node {} is {state}", node.id),
        }

        self.journal.note(|| crate::Item::Node(node.id.clone()));
        self.tell_masters_of(key);
        let node = &mut self.nodes[key];
        if state == NodeState::Decommissioning {
            node.drain_began = self.now;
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
            self.effects.nodes.push(node.id.clone());
        }
        self.list_node(key);
        self.review_forgetting(key);
    }

    /// Each AM's next answer has the node among the updated ones.
    pub(crate) fn tell_masters_of(&mut self, key: NodeKey) {
        self.last_node_news += 1;
        self.node_news.remove(&std::mem::replace(&mut self.nodes[key].news, self.last_node_news));
        self.node_news.insert(self.last_node_news, key);
    }

    fn lose_containers(&mut self, key: NodeKey) {
        while let Some(&container) = self.nodes[key].containers.last() {
            self.abort(container, ContainerEvent::Kill, ON_A_LOST_NODE);
        }
    }

    /// Records that the node must be told when the application ends, and whether a drain must wait for that.
    pub(crate) fn note_app_on_node(&mut self, app: AppKey, node: NodeKey, ran: bool) {
        let (record, node) = (&mut self.apps[app].record, &mut self.nodes[node]);
        *node.apps.entry(record.id).or_insert_with(|| {
            record.nodes.insert(node.id.clone());
            false
        }) |= ran;
    }

    /// Whether a draining node has nothing left to wait for. An application's other containers may still need the
    /// data that it left here, and the agent should hear of its end before it is ordered down.
    pub(crate) fn is_drained(&self, key: NodeKey) -> bool {
        let node = &self.nodes[key];
        node.state == NodeState::Decommissioning
            && node.containers.is_empty()
            && !node.apps.values().any(|&ran| ran)
            && node.orders.finished_apps.is_empty()
    }
}
