//! The cluster that a workload is played on. These types are also in a recording's first line.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::Size;
use super::job::is_default;

pub const MAX_NODES: u64 = 1_000_000;
/// Over all nodes.
const MAX_ATTRIBUTES_AND_DEVICES: u64 = 10_000_000;

/// What a workload says of its cluster. Any of it may be empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Site {
    pub nodes: Vec<Nodes>,
    /// The labels that are not exclusive.
    pub shared_labels: BTreeSet<String>,
    /// The time zone, by its IANA name.
    pub zone: String,
    /// The plugins' data, by name.
    pub data: BTreeMap<String, String>,
}

/// Nodes that are all alike.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nodes {
    pub count: u32,
    pub size: Size,
    /// They are all on it. If it is empty, each has a host of its own: `node0`, `node1` and so on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub host: String,
    #[serde(default)]
    pub rack: String,
    #[serde(default)]
    pub label: String,
    /// By full name, such as `rm.yarn.io/spot`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attributes: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub devices: Vec<Device>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Device {
    pub resource: String,
    pub id: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub attributes: BTreeMap<String, String>,
}

impl Site {
    fn node_count(&self) -> u64 {
        self.nodes.iter().map(|nodes| u64::from(nodes.count)).sum()
    }

    /// Makes it `count` nodes, in the same mix as far as that can be. They lose their hosts' names.
    pub fn scale_to(&mut self, count: u32) {
        let mut alike = BTreeMap::<Nodes, u64>::new();
        let total = self.node_count().max(1);
        for nodes in std::mem::take(&mut self.nodes) {
            let count = u64::from(nodes.count);
            *alike.entry(Nodes { count: 0, host: String::new(), ..nodes }).or_default() += count;
        }
        let (mut seen, mut given) = (0, 0);
        for (nodes, had) in alike {
            seen += had;
            let due = ((seen * u64::from(count) + total / 2) / total) as u32;
            if due > given {
                self.nodes.push(Nodes { count: due - given, ..nodes });
            }
            given = due;
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let count = self.node_count();
        ensure!(count <= MAX_NODES, "a cluster may have {MAX_NODES} nodes, not {count}");
        let details = |nodes: &Nodes| {
            let of_devices: usize = nodes.devices.iter().map(|device| 1 + device.attributes.len()).sum();
            u64::from(nodes.count) * (nodes.attributes.len() + of_devices) as u64
        };
        let details: u64 = self.nodes.iter().map(details).sum();
        ensure!(
            details <= MAX_ATTRIBUTES_AND_DEVICES,
            "a cluster's nodes may have {MAX_ATTRIBUTES_AND_DEVICES} attributes and devices in all, not {details}"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scaled_cluster_keeps_its_mix() {
        let node =
            |host: &str, label: &str| Nodes { count: 1, host: host.into(), label: label.into(), ..Nodes::default() };
        let nodes = vec![node("a", ""), node("b", "gpu"), node("c", ""), node("d", "")];
        for (count, wanted) in [(8, vec![("", 6), ("gpu", 2)]), (3, vec![("", 2), ("gpu", 1)]), (1, vec![("", 1)])] {
            let mut site = Site { nodes: nodes.clone(), ..Site::default() };
            site.scale_to(count);
            assert_eq!(Vec::from_iter(site.nodes.iter().map(|it| (&*it.label, it.count))), wanted, "{count}");
        }
    }
}
