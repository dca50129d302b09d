//! Owns the devices that nodes hand out by name, and which container has which.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::table::SideTable;
use crate::{ContainerKey, NodeKey};

/// One unit of a resource that a node hands out by name, such as a GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Device {
    /// As in YARN: `yarn.io/gpu`.
    pub resource: String,
    pub id: String,
    pub attributes: BTreeMap<String, String>,
}

/// Names a [`Device`] of some node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeviceId {
    pub resource: String,
    pub id: String,
}

impl Device {
    pub fn name(&self) -> DeviceId {
        DeviceId { resource: self.resource.clone(), id: self.id.clone() }
    }

    fn is(&self, name: &DeviceId) -> bool {
        self.id == name.id && self.resource == name.resource
    }
}

#[derive(Default)]
pub(crate) struct Devices(SideTable<NodeKey, OnNode>);

#[derive(Default)]
struct OnNode {
    all: Vec<Arc<Device>>,
    /// Two containers may have one device, from when an agent overrules the manager until it has reported both.
    held: BTreeMap<ContainerKey, Vec<DeviceId>>,
}

impl Devices {
    pub fn node_has_any(&self, node: NodeKey) -> bool {
        !self.0[node].all.is_empty()
    }

    /// In the order in which the agent gave them.
    pub fn all_on(&self, node: NodeKey) -> &[Arc<Device>] {
        &self.0[node].all
    }

    pub fn free_on(&self, node: NodeKey) -> impl Iterator<Item = &Arc<Device>> {
        let OnNode { all, held } = &self.0[node];
        all.iter().filter(move |device| !held.values().flatten().any(|name| device.is(name)))
    }

    pub fn held_by(&self, node: NodeKey, container: ContainerKey) -> &[DeviceId] {
        self.0[node].held.get(&container).map_or(&[], Vec::as_slice)
    }

    /// Every container that has any, with its node.
    pub fn holders(&self) -> impl Iterator<Item = (NodeKey, ContainerKey)> {
        self.0.iter().flat_map(|(node, on_node)| on_node.held.keys().map(move |&container| (node, container)))
    }

    /// Containers keep those that the node still has.
    pub(super) fn register(&mut self, node: NodeKey, devices: Vec<Device>) {
        self.0[node].all = devices.into_iter().map(Arc::new).collect();
        for (container, names) in std::mem::take(&mut self.0[node].held) {
            self.assign(node, container, names);
        }
    }

    /// Replaces what the container has, leaving out what the node lacks. Says whether that has changed anything.
    pub(super) fn assign(&mut self, node: NodeKey, container: ContainerKey, names: Vec<DeviceId>) -> bool {
        let OnNode { all, held } = &mut self.0[node];
        let known = all.iter().filter(|device| names.iter().any(|name| device.is(name)));
        let names: Vec<_> = known.map(|device| device.name()).collect();
        if names.is_empty() {
            return held.remove(&container).is_some();
        }
        held.insert(container, names.clone()) != Some(names)
    }
}
