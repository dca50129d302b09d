//! The nodes of a replay: how they join, and their heartbeats. They run nothing, and report no load.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail, ensure};
use heddle_core::exit::Exit;
use heddle_core::{ContainerId, Device, NodeId, Orders, Registration, Report, Target, Verdict};
use heddle_manager_core::{Command, Heard, Manager};

use crate::driving::at_once;
use crate::workload::{self, Site};

const ADMIN_PREFIX: &str = "rm.yarn.io/";
const AGENT_PREFIX: &str = "nm.yarn.io/";

#[derive(Default)]
pub struct Nodes {
    /// Each with its last response id.
    all: Vec<(NodeId, u32)>,
    indexes: HashMap<NodeId, usize>,
    /// The last that was given out on each named host.
    ports: HashMap<String, u16>,
}

impl Nodes {
    pub fn add<T: Default>(&mut self, manager: &mut Manager<T>, site: &Site) -> Result<()> {
        site.check()?;
        for nodes in &site.nodes {
            if !nodes.label.is_empty() {
                manager.cluster.add_labels(&[(nodes.label.clone(), !site.shared_labels.contains(&nodes.label))])?;
            }
            for _ in 0..nodes.count {
                let id = self.next_id(&nodes.host)?;
                join(manager, &id, nodes).with_context(|| format!("the node {id} is refused"))?;
                self.indexes.insert(id.clone(), self.all.len());
                self.all.push((id, 0));
            }
        }
        Ok(())
    }

    fn next_id(&mut self, host: &str) -> Result<NodeId> {
        let id = if host.is_empty() {
            NodeId { host: format!("node{}", self.all.len()).into(), port: 1 }
        } else {
            let port = self.ports.entry(host.into()).or_default();
            *port = port.checked_add(1).with_context(|| format!("the host {host} has more nodes than ports"))?;
            NodeId { host: host.into(), port: *port }
        };
        ensure!(!self.indexes.contains_key(&id), "two hosts are named {}; name all of them, or none", id.host);
        Ok(id)
    }

    pub fn index_of(&self, id: &NodeId) -> usize {
        self.indexes[id]
    }

    /// A node never says that a container runs, so it need not go on saying so.
    pub fn heartbeat<T: Default>(
        &mut self,
        manager: &mut Manager<T>,
        index: usize,
        exit: Option<ContainerId>,
    ) -> Result<Box<Orders>> {
        let containers = exit.map(|id| (id, Some(Exit::new(0, "")))).into_iter().collect();
        let (id, response_id) = &mut self.all[index];
        let report = Report { containers, ..Report::default() };
        let heartbeat = Command::Heartbeat { node: id.clone(), response_id: *response_id, report, renewed_digest: 0 };
        let Verdict::Normal(orders) = at_once::<Heard, _>(manager, heartbeat)?.verdict else {
            bail!("the manager has lost {id}");
        };
        *response_id = orders.response_id;
        Ok(orders)
    }
}

fn join<T: Default>(manager: &mut Manager<T>, id: &NodeId, nodes: &workload::Nodes) -> Result<()> {
    if !nodes.label.is_empty() {
        manager.cluster.label_nodes(&[(Target::Node(id.clone()), nodes.label.clone())])?;
    }
    let (from_admins, from_agent): (BTreeMap<_, _>, BTreeMap<_, _>) =
        nodes.attributes.clone().into_iter().partition(|(name, _)| name.starts_with(ADMIN_PREFIX));
    if let Some(name) = from_agent.keys().find(|name| !name.starts_with(AGENT_PREFIX)) {
        bail!("the attribute {name:?} needs its full name, which begins with {ADMIN_PREFIX} or {AGENT_PREFIX}");
    }
    if !from_admins.is_empty() {
        manager.cluster.update_attributes(&id.host, &from_admins, &[])?;
    }
    let device = |workload::Device { resource, id, attributes }| Device { resource, id, attributes };
    let registration = Registration {
        rack: nodes.rack.clone(),
        size: nodes.size.amounts(),
        devices: nodes.devices.iter().cloned().map(device).collect(),
        report: Report { attributes: Some(from_agent), ..Report::default() },
        ..Registration::default()
    };
    let register = Command::RegisterNode { node: id.clone(), registration: Box::new(registration) };
    match at_once::<Heard, _>(manager, register)?.verdict {
        Verdict::Normal(orders) if orders.remarks.is_empty() => Ok(()),
        Verdict::Normal(orders) => bail!("{}", orders.remarks.join("; ")),
        Verdict::Resync(reason) | Verdict::Shutdown(reason) => bail!("{reason}"),
    }
}
