//! Which devices a container gets, and what its agent then says that it has.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::hooks::Fact;
use crate::{Cluster, ContainerFacts, ContainerId, ContainerKey, Device, DeviceId, NodeKey};

/// A node's devices beyond these are left to its agent.
const MAX_DEVICES: usize = 1024;

impl Cluster {
    /// A container's devices and the free ones of its node: those that it could have been given.
    pub fn devices_on_offer(&self, key: ContainerKey) -> Vec<Arc<Device>> {
        let Some(node) = self.containers.get(key).map(|container| container.facts.node) else { return Vec::new() };
        let (own, free) = (self.devices.held_by(node, key), Vec::from_iter(self.devices.free_on(node)));
        let is_on_offer = |device: &&Arc<Device>| free.contains(device) || own.contains(&device.name());
        self.devices.all_on(node).iter().filter(is_on_offer).cloned().collect()
    }

    /// Takes the devices that an agent registers, but for repeats and those of resources that are not scheduled.
    pub(crate) fn register_devices(&mut self, node: NodeKey, mut devices: Vec<Device>) {
        if devices.is_empty() && !self.devices.node_has_any(node) {
            return;
        }
        let mut seen = BTreeSet::new();
        devices.retain(|device| self.settings.resources.knows(&device.resource) && seen.insert(device.name()));
        devices.truncate(MAX_DEVICES);
        self.devices.register(node, devices);
        if self.nodes[node].listed().is_some() {
            self.note_fact(node, Fact::Devices);
        }
    }

    /// Gives a new container its devices. For each resource they are those of `chosen` that are free, if there are just
    /// enough of those, or else the first that are free. If too few are, the agent picks.
    pub(crate) fn hand_out_devices(&mut self, key: ContainerKey, chosen: &[String]) {
        let ContainerFacts { node, size, .. } = self.containers[key].facts;
        if !self.devices.node_has_any(node) {
            return;
        }
        let mut names = Vec::new();
        for (kind, amount) in self.settings.resources.0.iter().zip(size.0).skip(2).filter(|&(_, amount)| amount > 0) {
            let free = || self.devices.free_on(node).filter(|device| device.resource == kind.name);
            let mut picked: Vec<_> = free().filter(|device| chosen.contains(&device.id)).collect();
            if picked.len() as i64 != amount {
                picked = free().take(amount as usize).collect();
            }
            if picked.len() as i64 == amount {
                names.extend(picked.into_iter().map(|device| device.name()));
            }
        }
        self.set_devices(key, names);
    }

    /// An agent has the last word on its guaranteed containers. An opportunistic one gives its devices up on demand.
    pub(crate) fn take_reported_devices(&mut self, node: NodeKey, reported: Vec<(ContainerId, Vec<DeviceId>)>) {
        for (id, names) in reported {
            if let Some(key) = self.containers.find(&id)
                && self.containers[key].facts.node == node
                && !self.containers[key].opportunistic
            {
                self.set_devices(key, names);
            }
        }
    }

    pub(super) fn set_devices(&mut self, key: ContainerKey, names: Vec<DeviceId>) {
        let node = self.containers[key].facts.node;
        if self.devices.node_has_any(node) && self.devices.assign(node, key, names) {
            self.note_fact(node, Fact::Devices);
        }
    }
}
