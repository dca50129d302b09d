//! Registration and heartbeats, after YARN's `ResourceTrackerService`.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use crate::deadlines::Timer;
use crate::exit::{self, Exit};
use crate::ledger::Container;
use crate::machine::{ContainerEvent, ContainerState, NodeEvent, NodeState};
use crate::nodes::lifecycle::ON_A_LOST_NODE;
use crate::{
    Amounts, AppId, Cluster, Complaint, ContainerId, Device, DeviceId, Error, Load, NodeId, NodeKey, Orders, Resources,
    Settings, next_response_id, text,
};

pub(super) const MAX_REPORT_BYTES: usize = 10_000;

#[derive(Clone, Debug, Default)]
pub struct Registration {
    /// What the host's name resolves to.
    pub addresses: Vec<String>,
    /// Empty for the default rack.
    pub rack: String,
    pub version: String,
    pub http_port: u16,
    pub size: Amounts,
    pub physical: Amounts,
    /// There may be more than `size` counts.
    pub devices: Vec<Device>,
    /// The applications that have had containers on the node, and that it believes are live.
    pub apps: Vec<AppId>,
    /// More about the containers in the report, for a manager that has restarted.
    pub survivors: Vec<crate::Survivor>,
    pub report: Report,
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    /// All that is wrong with the node. It counts only if there are no `complaints`.
    pub unhealthy: Option<String>,
    /// What each health check that has failed says.
    pub complaints: Vec<Complaint>,
    /// Why the agent itself can launch nothing.
    pub unready: Option<String>,
    /// Every running container, and those that have ended with their exits.
    pub containers: Vec<(ContainerId, Option<Exit>)>,
    /// The devices that its containers have. A container that is left out keeps those that the ledger has for it.
    pub devices: Vec<(ContainerId, Vec<DeviceId>)>,
    pub load: Load,
    /// How many opportunistic containers may wait on it.
    pub queue_limit: u32,
    /// `None` leaves each as it was.
    pub label: Option<String>,
    pub attributes: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Normal(Box<Orders>),
    /// The node should register again.
    Resync(String),
    Shutdown(String),
}

/// Why a node may not join.
#[derive(Debug, thiserror::Error)]
enum NodeRefusal {
    #[error(transparent)]
    BadVersion(Error),
    #[error(
        "version {version:?} is older than {oldest}, which yarn.resourcemanager.nodemanager.minimum.version asks for"
    )]
    TooOld { version: String, oldest: String },
    #[error("{reason}")]
    Excluded { reason: String },
    #[error("its size is wrong: {0}")]
    BadSize(Error),
    #[error("its size, {size}, is below the minimum allocation, {minimum}")]
    TooSmall { size: String, minimum: String },
}

impl Cluster {
    pub fn register_node(&mut self, id: &NodeId, registration: Registration) -> Verdict {
        let size = match self.check_registration(id, &registration) {
            Ok(size) => size,
            Err(reason) => {
                tracing::info!("node {id} is refused: {reason}");
                let is_excluded = self.exclusion(id, &registration.addresses).is_some();
                self.give_up_on(id, if is_excluded { NodeState::Decommissioned } else { NodeState::Shutdown });
                return Verdict::Shutdown(reason.to_string());
            }
        };
        let Registration { addresses, rack, version, http_port, physical, devices, apps, survivors, report, .. } =
            registration;
        self.drop_placeholders(id, &addresses);
        let key = self.nodes.find_or_insert(id);
        let node = &mut self.nodes[key];
        let reconnecting = node.state.is_active();
        // The containers of a node that was given up have been reported as lost.
        let may_have_survivors = self.recovery.away.contains_key(id) || node.state == NodeState::New;
        (node.addresses, node.version, node.http_port) = (addresses, version, http_port);
        (node.size, node.physical) = (size, physical);
        if !rack.is_empty() {
            node.rack = rack.into();
        }
        node.last_orders = Orders { size, ..Orders::default() };
        self.register_devices(key, devices);
        self.take_status(key, &report);

        let healthy = self.nodes[key].unhealthy.is_none();
        if reconnecting {
            self.take_reconnect(key, apps.is_empty() && report.containers.is_empty(), report.containers);
        } else {
            self.node_event(key, if healthy { NodeEvent::StartedHealthy } else { NodeEvent::StartedUnhealthy });
            if may_have_survivors {
                self.adopt(key, survivors, &report);
            }
            self.take_containers(key, report.containers, false);
        }
        self.take_reported_devices(key, report.devices);
        for app in apps {
            self.take_app(key, app);
        }
        self.node_is_back(key);
        if reconnecting {
            let event = match healthy {
                _ if self.is_drained(key) => NodeEvent::ReconnectedDrained,
                true => NodeEvent::ReconnectedHealthy,
                false => NodeEvent::ReconnectedUnhealthy,
            };
            self.node_event(key, event);
        }
        if !self.nodes[key].state.is_active() {
            return Verdict::Shutdown(format!("{id} has been decommissioned"));
        }
        self.heard_from(key);
        self.review_room(key);
        self.list_node(key);
        self.list_load(key);
        // Orders ride on heartbeats alone, since only those are answered again when a reply is lost.
        self.nodes[key].orders.drop_repeats();
        if self.nodes[key].orders != Orders::default() {
            self.outbox.effects.nodes.push(id.clone());
        }
        Verdict::Normal(Box::new(self.nodes[key].last_orders.clone()))
    }

    pub fn heartbeat(&mut self, id: &NodeId, response_id: u32, report: Report) -> Verdict {
        let known = self.nodes.find(id);
        let Some(key) = known.filter(|&key| self.nodes[key].state.is_active()) else {
            // Only a departed node can be excluded: an active one is draining, or was taken out with the refresh.
            let exclusion = match known {
                _ if self.recovery.away.contains_key(id) => None,
                Some(key) => self.exclusion(id, &self.nodes[key].addresses),
                None => self.exclusion_of_stranger(id),
            };
            return match exclusion {
                Some(reason) => Verdict::Shutdown(reason),
                None => Verdict::Resync(format!("the manager does not count {id} among its active nodes")),
            };
        };
        self.heard_from(key);
        let last_id = self.nodes[key].last_orders.response_id;
        if next_response_id(response_id) == last_id {
            return Verdict::Normal(Box::new(self.nodes[key].last_orders.clone()));
        }
        if response_id != last_id {
            self.node_event(key, NodeEvent::Rebooting);
            return Verdict::Resync(format!("too far behind: the response id is {last_id}, not {response_id}"));
        }

        let relabelled = report.label.is_some() || report.attributes.is_some();
        self.take_status(key, &report);
        self.take_containers(key, report.containers, false);
        self.take_reported_devices(key, report.devices);
        let event = match self.nodes[key].unhealthy {
            _ if self.is_drained(key) => NodeEvent::StatusDrained,
            None => NodeEvent::StatusHealthy,
            Some(_) => NodeEvent::StatusUnhealthy,
        };
        self.node_event(key, event);
        if !self.nodes[key].state.is_active() {
            return Verdict::Shutdown(format!("{id} has drained, and is decommissioned"));
        }
        if relabelled {
            self.list_node(key);
        }
        self.list_load(key);

        let node = &mut self.nodes[key];
        let mut orders = std::mem::take(&mut node.orders);
        node.orders
            .launch
            .extend(orders.launch.extract_if(.., |launch| self.recovery.journal.holds_launch(launch.grant.id)));
        orders.drop_repeats();
        node.last_orders = Orders { response_id: next_response_id(last_id), size: node.size, ..orders };
        Verdict::Normal(Box::new(node.last_orders.clone()))
    }

    /// A node that is unknown, or has departed already, is left as it is.
    pub fn unregister_node(&mut self, id: &NodeId) {
        self.give_up_on(id, NodeState::Shutdown);
        if let Some(key) = self.nodes.find(id).filter(|&key| self.nodes[key].state.is_active()) {
            self.node_event(key, NodeEvent::Unregister);
        }
    }

    /// Gives the node's size.
    fn check_registration(&self, id: &NodeId, registration: &Registration) -> Result<Resources, NodeRefusal> {
        let Registration { version, addresses, size, .. } = registration;
        text::bounded("the version", version, 100).map_err(NodeRefusal::BadVersion)?;
        let oldest = &self.settings.min_agent_version;
        if Settings::version_numbers(version) < *oldest {
            let oldest = oldest.iter().map(u32::to_string).collect::<Vec<_>>().join(".");
            return Err(NodeRefusal::TooOld { version: version.clone(), oldest });
        }
        let draining = self.nodes.find(id).is_some_and(|key| self.nodes[key].state == NodeState::Decommissioning);
        if let Some(reason) = self.exclusion(id, addresses).filter(|_| !draining && !self.was_draining(id)) {
            return Err(NodeRefusal::Excluded { reason });
        }
        // A node may have devices that this cluster does not schedule.
        let types = &self.settings.resources;
        let mut size = size.clone();
        size.others.retain(|name, _| types.knows(name));
        let mut size = types.resolve(&size, Resources::ZERO).map_err(NodeRefusal::BadSize)?;
        if let Some(dynamic) = self.node_settings.dynamic_sizes.get(id) {
            size.0[..2].copy_from_slice(&dynamic.0[..2]);
        }
        let minimum = types.minimum();
        if size.memory_mb() < minimum.memory_mb() || size.vcores() < minimum.vcores() {
            return Err(NodeRefusal::TooSmall { size: types.show(&size), minimum: types.show(&minimum) });
        }
        Ok(size)
    }

    fn heard_from(&mut self, key: NodeKey) {
        self.nodes[key].last_heard = self.wall_time();
        self.deadlines.set(Timer::NodeSilent(key), self.after(self.settings.node_expiry_ms));
    }

    fn take_status(&mut self, key: NodeKey, report: &Report) {
        self.take_health(key, report);
        let node = &mut self.nodes[key];
        let cores = if report.load.cores.is_finite() { report.load.cores.max(0.0) } else { 0.0 };
        (node.load, node.queue_limit) = (Load { cores, ..report.load }, report.queue_limit);
        self.take_reported_labels(key, report.label.as_deref(), report.attributes.as_ref());
    }

    /// An agent that comes back `bare`, with no application, has lost whatever was started on it. Its last orders may
    /// not have arrived, and it will never ask for them again.
    fn take_reconnect(&mut self, node: NodeKey, bare: bool, reported: Vec<(ContainerId, Option<Exit>)>) {
        if bare {
            for key in self.containers.on_node(node).to_vec() {
                if self.containers.get(key).is_some_and(|container| self.may_have_started(container)) {
                    self.abort(key, ContainerEvent::Kill, ON_A_LOST_NODE);
                }
            }
            self.nodes[node].apps.values_mut().for_each(|ran| *ran = false);
        }
        self.take_containers(node, reported, true);
        for key in self.containers.on_node(node).to_vec() {
            if self.containers[key].state == ContainerState::Running && self.containers[key].version > 0 {
                self.order_resize(key);
            }
        }
    }

    /// Whether its grant has left the manager, in an answer to its AM or as an order to launch one.
    fn may_have_started(&self, container: &Container) -> bool {
        let unsent = &self.nodes[container.facts.node].orders.launch;
        container.state != ContainerState::Allocated && unsent.iter().all(|launch| launch.grant.id != container.id)
    }

    /// Reconciles the ledger with the containers that a node reports.
    fn take_containers(&mut self, node: NodeKey, mut reported: Vec<(ContainerId, Option<Exit>)>, reconnected: bool) {
        // An AM's exit comes last, so that the next attempt inherits what this same report says of its containers.
        let is_master = |id| self.containers.find(&id).is_some_and(|key| self.containers[key].facts.master);
        let masters: Vec<_> = reported.extract_if(.., |(id, exit)| exit.is_some() && is_master(*id)).collect();
        let mut running = FxHashSet::default();
        for (id, exit) in reported.into_iter().chain(masters) {
            // No token has left for a container that is only allocated, so the node cannot have that one.
            let known = self.containers.find(&id).filter(|&key| {
                self.containers[key].facts.node == node && self.containers[key].state != ContainerState::Allocated
            });
            match (known, exit) {
                (Some(key), None) => {
                    self.container_launched(key);
                    running.insert(key);
                }
                (Some(key), Some(Exit { status, diagnostics })) => {
                    self.note_app_on_node(self.containers[key].facts.app, node, true);
                    let exit = Exit::new(status, text::tail(diagnostics, MAX_REPORT_BYTES));
                    self.complete(key, ContainerEvent::Finish, exit);
                }
                (None, exit) => {
                    let orders = &mut self.nodes[node].orders;
                    match exit {
                        None => orders.kill.push(id),
                        Some(_) if self.apps.is_exit_unacknowledged(&id) => {}
                        Some(_) => orders.forget.push(id),
                    }
                    self.take_app(node, id.attempt.app);
                }
            }
        }
        for key in self.containers.on_node(node).to_vec() {
            // It has gone if it belonged to an AM that was lost earlier in this loop.
            let Some(container) = self.containers.get(key).filter(|_| !running.contains(&key)) else { continue };
            // The order to launch an AM may have been in a reply that the node will now never ask for again.
            let launch_lost = reconnected && container.facts.master && self.may_have_started(container);
            if container.state == ContainerState::Running || launch_lost {
                let diagnostics =
                    format!("Container {} was running but not reported from {}", container.id, self.nodes[node].id());
                self.complete(key, ContainerEvent::Kill, Exit::new(exit::ABORTED, diagnostics));
            }
        }
    }

    /// The node has had a container of this application.
    fn take_app(&mut self, node: NodeKey, id: AppId) {
        match self.apps.find(&id) {
            Some(app) => self.note_app_on_node(app, node, true),
            None => self.nodes[node].orders.finished_apps.push(id),
        }
    }
}
