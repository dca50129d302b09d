//! Nodes, with their labels and attributes.

use std::collections::BTreeMap;

use heddle_proto::v1;

use super::{Id, alike, resource};
use crate::yarn;

pub fn state(state: v1::NodeState) -> yarn::NodeState {
    alike!(state, v1::NodeState => yarn::NodeState:
        New Running Unhealthy Decommissioning Decommissioned Lost Rebooted Shutdown, v1::NodeState::Unspecified => New)
}

/// Whether it is in the cluster now.
pub fn is_active(node: &v1::Node) -> bool {
    matches!(node.state(), v1::NodeState::Running | v1::NodeState::Unhealthy | v1::NodeState::Decommissioning)
}

pub fn report(node: v1::Node) -> yarn::NodeReport {
    let id = yarn::NodeId::read(&node.id);
    let drain_left_s = node.drain_deadline.saturating_sub(heddle_transport::now_ms()) / 1000;
    yarn::NodeReport {
        state: state(node.state()).into(),
        http_address: format!("{}:{}", id.host, node.http_port),
        id,
        rack: node.rack,
        used: resource(node.used),
        size: resource(node.size),
        containers: node.containers,
        health_report: node.health_report,
        last_health_report: node.last_heartbeat,
        labels: Vec::from_iter(Some(node.partition).filter(|label| !label.is_empty())),
        node_utilization: node.utilization.map(|v1::Utilization { memory_mb, cores }| yarn::Utilization {
            memory_mb: memory_mb.try_into().unwrap_or(i32::MAX),
            cores,
        }),
        decommissioning_timeout_s: (node.drain_deadline > 0).then_some(drain_left_s.min(i32::MAX as u64) as u32),
        update: None,
        attributes: attributes(node.attributes),
    }
}

pub fn attribute_key(full_name: &str) -> yarn::AttributeKey {
    let (prefix, name) = full_name.rsplit_once('/').unwrap_or(("", full_name));
    yarn::AttributeKey { prefix: prefix.into(), name: name.into() }
}

pub fn attributes(by_name: BTreeMap<String, String>) -> Vec<yarn::Attribute> {
    let attribute =
        |(name, value): (String, _)| yarn::Attribute { key: attribute_key(&name), value, ..Default::default() };
    by_name.into_iter().map(attribute).collect()
}

pub fn native_attributes(attributes: Vec<yarn::Attribute>) -> BTreeMap<String, String> {
    attributes.into_iter().map(|it| (format!("{}/{}", it.key.prefix, it.key.name), it.value)).collect()
}
