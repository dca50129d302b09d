//! Why an application waits. The causes that a scheduler cannot see are found here, and the rest are its to give.

use crate::ledger::Node;
use crate::machine::NodeState;
use crate::{AppId, AskFacts, Cluster, PartitionKey, Policy};

impl Cluster {
    /// Why the application's first open ask is not being granted, or `None` if it has none.
    pub fn why_waiting(&mut self, policy: &mut dyn Policy, id: AppId) -> Option<String> {
        let key = *self.app_keys.get(&id)?;
        let ask = self.apps[key].asks.values().map(|&ask| &self.asks[ask]).find(|ask| ask.count > 0)?.facts;
        let reason = self.lack_of_service(&ask).or_else(|| policy.explain(self, key));
        let reason = reason.or_else(|| self.lack_of_nodes(&ask));
        Some(reason.unwrap_or_else(|| "the scheduler has not found room for it yet".into()))
    }

    /// A scheduler is told only of the nodes that are usable.
    fn lack_of_service(&self, ask: &AskFacts) -> Option<String> {
        let suitable = || self.nodes_in_reach(ask).filter(|node| ask.size.memory_mb() <= node.size.memory_mb());
        if self.paused_until().is_some() {
            return Some(format!(
                "the manager has restarted, and waits for {} of its nodes to return",
                self.away.len()
            ));
        }
        if !self.nodes.values().any(|node| node.state.is_active()) {
            return Some("the cluster has no nodes; it will start when an agent joins".into());
        }
        let count = Some(suitable().count()).filter(|&count| count > 0)?;
        if suitable().any(|node| node.state == NodeState::Running) {
            return None;
        }
        Some(match suitable().find_map(|node| Some((&node.id, node.unhealthy.as_ref()?))) {
            Some((id, report)) => {
                format!("no node is healthy and in service, of the {count} that could run it; {id} reports: {report}")
            }
            None => format!("every node is being decommissioned, of the {count} that could run it"),
        })
    }

    /// For a scheduler that gives no reasons.
    fn lack_of_nodes(&self, ask: &AskFacts) -> Option<String> {
        match self.nodes_in_reach(ask).map(|node| node.size.memory_mb()).max() {
            None if ask.partition == PartitionKey::DEFAULT => Some("no usable node is in the default partition".into()),
            None => Some(format!("no usable node has the label {}", self.partitions[ask.partition].name)),
            Some(most) => (most < ask.size.memory_mb())
                .then(|| format!("no node is large enough for {}", self.settings.resources.show(&ask.size))),
        }
    }

    /// The active nodes of the partitions that the ask may use.
    fn nodes_in_reach(&self, ask: &AskFacts) -> impl Iterator<Item = &Node> {
        let may_borrow = ask.partition == PartitionKey::DEFAULT && !ask.master;
        self.nodes.values().filter(move |node| {
            let partition = self.partition_of(node);
            node.state.is_active()
                && (partition == ask.partition || (may_borrow && !self.partitions[partition].exclusive))
        })
    }
}
