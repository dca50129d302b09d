//! Questions about the cluster. Nothing here changes it.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::deadlines::Timer;
use crate::machine::{AppState, ContainerState, NodeState};
use crate::{
    Amounts, AppId, AppKey, AppRecord, Cluster, Complaint, ContainerId, ContainerKey, Device, Error, Grant, Load,
    NodeId, NodeKey, PartitionKey, QueueTree, Resources, Target, Time,
};

/// `allocated` is what runs on the nodes, whichever partition it asked for, so that the figures add up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub total: Resources,
    pub allocated: Resources,
    pub pending: Resources,
    pub nodes: i64,
    pub containers: i64,
    pub pending_containers: i64,
}

impl Totals {
    pub fn available(&self) -> Resources {
        (self.total - self.allocated).at_least_zero()
    }

    pub(crate) fn plus(self, other: Totals) -> Totals {
        Totals {
            total: self.total + other.total,
            allocated: self.allocated + other.allocated,
            pending: self.pending + other.pending,
            nodes: self.nodes + other.nodes,
            containers: self.containers + other.containers,
            pending_containers: self.pending_containers + other.pending_containers,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionReport {
    pub name: Arc<str>,
    pub exclusive: bool,
    pub totals: Totals,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodeReport {
    pub id: NodeId,
    pub state: NodeState,
    pub rack: Arc<str>,
    pub partition: Arc<str>,
    pub size: Resources,
    pub used: Resources,
    pub containers: usize,
    pub unhealthy: Option<String>,
    /// What each health check that has failed says, whether or not it is overruled.
    pub complaints: Vec<Complaint>,
    /// Names the checks that would make it unhealthy, had they not taken out their share of the nodes.
    pub overruled: Option<String>,
    pub last_heard: Time,
    pub version: String,
    pub http_port: u16,
    pub physical: Amounts,
    pub devices: Vec<Device>,
    pub load: Load,
    pub attributes: BTreeMap<String, String>,
    pub drain_deadline: Option<Time>,
    /// Whether a list or a command keeps it out.
    pub excluded: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct AppReport<'a> {
    pub record: &'a AppRecord,
    pub used: Resources,
    pub pending: Resources,
    pub containers: usize,
    /// What its containers have held so far, times how long.
    pub memory_mb_seconds: u64,
    pub vcore_seconds: u64,
    /// Empty for the default one, and once it has ended.
    pub master_partition: &'a str,
    /// Room that nodes hold for its asks.
    pub reserved: Resources,
    pub reserved_containers: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerReport {
    pub id: ContainerId,
    pub node: NodeId,
    pub state: ContainerState,
    pub size: Resources,
    pub priority: i32,
    pub asked: Time,
    pub allocated: Time,
    pub master: bool,
    pub http_port: u16,
}

/// Includes the queues beneath it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueUsage {
    pub apps: u32,
    pub used: Resources,
    pub pending: Resources,
}

/// Since this manager became active.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ContainerCounts {
    /// Handed to an AM, or sent to a node as one.
    pub granted: u64,
    pub preempted: u64,
}

impl Cluster {
    pub fn container_counts(&self) -> ContainerCounts {
        self.counters.containers
    }

    pub fn totals(&self) -> Totals {
        self.partitions.totals()
    }

    /// The default one first.
    pub fn partitions(&self) -> Vec<PartitionReport> {
        let existing = self.partitions.existing();
        existing.map(|p| PartitionReport { name: p.name.clone(), exclusive: p.exclusive, totals: p.totals }).collect()
    }

    pub fn partition_name(&self, key: PartitionKey) -> Option<&str> {
        self.partitions.get(key).map(|partition| &*partition.name)
    }

    /// Sorted by id, departed nodes included.
    pub fn nodes(&self, only: Option<&Target>) -> Vec<NodeReport> {
        let mut keys = only.map_or_else(|| self.nodes.keys(), |target| self.nodes_of(target));
        keys.sort_by_key(|&key| self.nodes[key].id());
        keys.into_iter().map(|key| self.node_report(key)).collect()
    }

    pub fn node_state(&self, id: &NodeId) -> Option<NodeState> {
        self.nodes.find(id).map(|key| self.nodes[key].state)
    }

    pub fn node_counts(&self) -> BTreeMap<NodeState, u32> {
        count(self.nodes.values().map(|node| node.state))
    }

    pub fn app_counts(&self) -> BTreeMap<AppState, u32> {
        count(self.apps.values().map(|app| &app.record).chain(self.apps.ended().values()).map(|app| app.state))
    }

    /// How many applications have ended in each state since the start, whether or not they are still on record.
    pub fn ended_app_counts(&self) -> &BTreeMap<AppState, u64> {
        self.apps.ended_counts()
    }

    pub fn app(&self, id: AppId) -> Result<AppReport<'_>, Error> {
        let live = self.apps.find(&id).map(|key| self.live_report(key));
        live.or_else(|| self.apps.ended().get(&id).map(finished_report))
            .ok_or_else(|| Error::NotFound(format!("the manager knows no application {id}")))
    }

    /// Sorted by id, finished ones included.
    pub fn apps(&self) -> Vec<AppReport<'_>> {
        let live = self.apps.iter().map(|(key, _)| self.live_report(key));
        let mut reports: Vec<_> = self.apps.ended().values().map(finished_report).chain(live).collect();
        reports.sort_by_key(|report| report.record.id);
        reports
    }

    pub fn container(&self, id: ContainerId) -> Result<ContainerReport, Error> {
        let report = self.containers.find(&id).map(|key| self.container_report(key));
        report.ok_or_else(|| Error::NotFound(format!("{id} is not among the live containers")))
    }

    /// A live container as it is now, with its owner.
    pub fn live_grant(&self, id: ContainerId) -> Option<(Grant, String)> {
        let key = self.containers.find(&id)?;
        Some((self.grant(key), self.apps[self.containers[key].facts.app].record.facts.user.clone()))
    }

    /// The live ones, sorted by id.
    pub fn containers(&self, app: Option<AppId>, on: Option<&Target>) -> Result<Vec<ContainerReport>, Error> {
        let nodes = on.map(|target| self.nodes_of(target));
        if let Some(target) = on.filter(|_| nodes.as_ref().is_some_and(Vec::is_empty)) {
            return Err(Error::NotFound(format!("no node is named {target}")));
        }
        let mut keys: Vec<ContainerKey> = match (app, &nodes) {
            (Some(id), _) => {
                self.app(id)?;
                self.apps.find(&id).into_iter().flat_map(|key| self.containers.of_app(key)).copied().collect()
            }
            (None, Some(nodes)) => nodes.iter().flat_map(|&node| self.containers.on_node(node)).copied().collect(),
            (None, None) => self.containers.iter().map(|(key, _)| key).collect(),
        };
        keys.retain(|&key| nodes.as_ref().is_none_or(|nodes| nodes.contains(&self.containers[key].facts.node)));
        keys.sort_by_key(|&key| self.containers[key].id);
        Ok(keys.into_iter().map(|key| self.container_report(key)).collect())
    }

    /// By path, for the queues that have applications.
    pub fn queue_usage(&self) -> BTreeMap<&str, QueueUsage> {
        let mut usage = BTreeMap::<_, QueueUsage>::new();
        for (key, app) in self.apps.iter() {
            for path in QueueTree::lineage(&app.record.facts.queue) {
                let queue = usage.entry(path).or_default();
                queue.apps += 1;
                queue.used += self.containers.used_by(key);
                queue.pending += self.asks.pending_for(key);
            }
        }
        usage
    }

    /// By path and partition, with the queues beneath. `allocated` is what runs on the partition's nodes, and `total` and
    /// `nodes` are zero.
    pub fn queue_totals(&self) -> BTreeMap<(&str, &str), Totals> {
        let mut sums = BTreeMap::<_, Totals>::new();
        for (key, app) in self.apps.iter() {
            let mut own = BTreeMap::<&str, Totals>::new();
            let containers = self.containers.of_app(key).iter().map(|&container| &self.containers[container]);
            for facts in containers.filter(|it| !it.opportunistic).map(|it| &it.facts) {
                let totals = own.entry(&self.partitions[self.nodes[facts.node].partition()].name).or_default();
                totals.allocated += facts.size;
                totals.containers += 1;
            }
            for ask in self.asks.of_app(key).map(|ask| &self.asks[ask]) {
                let totals = own.entry(&self.partitions[ask.facts.partition].name).or_default();
                totals.pending += ask.facts.size * i64::from(ask.count);
                totals.pending_containers += i64::from(ask.count);
            }
            for path in QueueTree::lineage(&app.record.facts.queue) {
                for (&partition, &totals) in &own {
                    let sum = sums.entry((path, partition)).or_default();
                    *sum = sum.plus(totals);
                }
            }
        }
        sums
    }

    pub(crate) fn node_report(&self, key: NodeKey) -> NodeReport {
        let node = &self.nodes[key];
        NodeReport {
            id: node.id().clone(),
            state: node.state,
            rack: node.rack.clone(),
            partition: self.partitions[self.partition_of(node)].name.clone(),
            size: node.size,
            used: self.containers.used_on(key),
            containers: self.containers.on_node(key).len(),
            unhealthy: node.unhealthy.clone(),
            complaints: node.complaints.clone(),
            overruled: node.overruled.clone(),
            last_heard: node.last_heard,
            version: node.version.clone(),
            http_port: node.http_port,
            physical: node.physical.clone(),
            devices: self.devices.all_on(key).iter().map(|device| Device::clone(device)).collect(),
            load: node.load,
            attributes: self.attributes_of(node),
            excluded: node.state != NodeState::Running && self.exclusion(node.id(), &node.addresses).is_some(),
            drain_deadline: self.deadlines.get(Timer::DrainOver(key)).map(|due| self.to_wall(due)),
        }
    }

    fn live_report(&self, key: AppKey) -> AppReport<'_> {
        let app = &self.apps[key];
        let [memory_mb_seconds, vcore_seconds] =
            app.record.held.at(self.clock.now(), &self.containers.used_by(key)).seconds();
        let asks = || self.asks.of_app(key).map(|ask| &self.asks[ask]);
        AppReport {
            record: &app.record,
            used: self.containers.used_by(key),
            pending: self.asks.pending_for(key),
            containers: self.containers.of_app(key).len(),
            memory_mb_seconds,
            vcore_seconds,
            master_partition: &self.partitions[app.record.facts.master_partition].name,
            reserved: asks().map(|ask| ask.facts.size * ask.held_nodes.len() as i64).sum(),
            reserved_containers: asks().map(|ask| ask.held_nodes.len()).sum(),
        }
    }

    pub(crate) fn container_report(&self, key: ContainerKey) -> ContainerReport {
        let container = &self.containers[key];
        ContainerReport {
            id: container.id,
            node: self.nodes[container.facts.node].id().clone(),
            state: container.state,
            size: container.facts.size,
            priority: container.facts.priority,
            asked: self.to_wall(container.asked),
            allocated: self.to_wall(container.facts.allocated),
            master: container.facts.master,
            http_port: self.nodes[container.facts.node].http_port,
        }
    }
}

pub(crate) fn finished_report(record: &AppRecord) -> AppReport<'_> {
    let [memory_mb_seconds, vcore_seconds] = record.held.seconds();
    AppReport {
        record,
        used: Resources::ZERO,
        pending: Resources::ZERO,
        containers: 0,
        memory_mb_seconds,
        vcore_seconds,
        master_partition: "",
        reserved: Resources::ZERO,
        reserved_containers: 0,
    }
}

fn count<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, u32> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}
