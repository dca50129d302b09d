//! The ledger as a scheduler sees it: a stream of changes. `scheduler.wit` says what each means.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::ledger::AskName;
use crate::recovery::shared;
use crate::{
    AppKey, AskKey, ClassKey, Cluster, ContainerKey, NodeKey, PartitionKey, PastUsage, ReservationFacts, ReservationId,
    Resources, Terms, Time,
};

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Change {
    PartitionSet {
        partition: PartitionKey,
        #[serde(with = "shared")]
        name: Arc<str>,
        exclusive: bool,
    },
    PartitionRemoved(PartitionKey),
    NodeSet(NodeKey, #[serde(with = "shared")] Arc<NodeFacts>),
    NodeLoad(NodeKey, Load),
    NodeRemoved(NodeKey),
    AppSet(AppKey, #[serde(with = "shared")] Arc<AppFacts>),
    AppAvoids(AppKey, Vec<String>),
    AppRemoved(AppKey),
    AskAdded {
        ask: AskKey,
        facts: AskFacts,
        count: u32,
        since: Time,
    },
    AskCount(AskKey, u32),
    AskLocality(AskKey, Locality),
    AskRemoved(AskKey),
    ContainerAdded(ContainerKey, ContainerFacts),
    ContainerResized(ContainerKey, Resources),
    ContainerRemoved(ContainerKey),
    HoldSet {
        node: NodeKey,
        ask: AskKey,
        since: Time,
    },
    HoldRemoved(NodeKey),
    NoticeSet(ContainerKey, Time),
    NoticeRemoved(ContainerKey),
    QueueRestored {
        path: String,
        last_used: Time,
    },
    AskTerms(AskKey, #[serde(with = "shared")] Arc<Terms>),
    AskGang {
        ask: AskKey,
        gathered: u32,
        since: Time,
    },
    ContainerTags(ContainerKey, #[serde(with = "shared")] Arc<[String]>),
    ReservationSet(#[serde(with = "shared")] Arc<ReservationFacts>),
    ReservationRemoved(ReservationId),
    // For order plugins, not for the scheduler.
    PastUsage(#[serde(with = "shared")] Arc<PastUsage>),
    // `fitting.wit` says what these mean.
    ClassSet {
        class: ClassKey,
        fleeting: bool,
    },
    /// It has no asks.
    ClassRemoved(ClassKey),
    /// Directly follows `AskAdded`. An ask's class never changes.
    AskClass(AskKey, ClassKey),
    /// Each node's score, or `None` for a veto.
    Verdicts(ClassKey, #[serde(with = "shared")] Arc<[(NodeKey, Option<i64>)]>),
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct NodeFacts {
    #[serde(with = "shared")]
    pub host: Arc<str>,
    #[serde(with = "shared")]
    pub rack: Arc<str>,
    pub size: Resources,
    pub partition: PartitionKey,
    pub open: bool,
    pub attributes: BTreeMap<String, String>,
}

/// What a node really uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Load {
    pub memory_mb: u64,
    pub cores: f32,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct AppFacts {
    pub sequence: u64,
    pub queue: String,
    pub user: String,
    pub groups: Vec<String>,
    pub name: String,
    /// YARN's application type.
    pub kind: String,
    pub tags: Vec<String>,
    pub priority: i32,
    pub submitted: Time,
    /// These two are stored by name, beside the record.
    #[serde(skip)]
    pub master_size: Resources,
    #[serde(skip)]
    pub master_partition: PartitionKey,
    pub unmanaged: bool,
    pub active: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct AskFacts {
    pub app: AppKey,
    pub priority: i32,
    pub request_id: i64,
    pub size: Resources,
    pub partition: PartitionKey,
    pub expected_run_ms: u64,
    pub master: bool,
    /// Set if the ask grows a container on this node.
    pub node: Option<NodeKey>,
}

impl AskFacts {
    pub(crate) fn name(&self) -> AskName {
        (self.priority, self.request_id)
    }

    /// The facts of a container that is allocated for it.
    pub fn container(&self, node: NodeKey, sequence: u64, allocated: Time) -> ContainerFacts {
        let AskFacts { app, size, partition, priority, expected_run_ms, master, .. } = *self;
        ContainerFacts { sequence, app, node, size, partition, priority, allocated, expected_run_ms, master }
    }
}

/// Where an ask's containers should run. The default is anywhere.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Locality {
    /// An AM may give them in any order. In the ledger and its changes they are sorted by name, each name once.
    pub places: Vec<Place>,
    /// No node outside `places` will do.
    pub strict: bool,
}

/// A host, or a rack if the name starts with `/`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Place {
    pub name: String,
    pub count: u32,
    /// For a rack: whether any of its nodes will do, or only the named hosts.
    pub relax: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct ContainerFacts {
    pub sequence: u64,
    pub app: AppKey,
    pub node: NodeKey,
    pub size: Resources,
    /// The one that was asked for.
    pub partition: PartitionKey,
    pub priority: i32,
    pub allocated: Time,
    pub expected_run_ms: u64,
    pub master: bool,
}

impl Cluster {
    /// Hands over the changes since the last call.
    pub fn take_changes(&mut self) -> Vec<Change> {
        let changes = std::mem::take(&mut self.outbox.changes);
        self.on_steady_clock(changes)
    }

    /// Whether there are any to take, or [`Cluster::judge_stale`] may make some.
    pub fn has_changes(&self) -> bool {
        !self.outbox.changes.is_empty() || self.hooks.classes.has_work()
    }

    /// Changes that add up to the present, those not yet taken included. Not for use during a scheduler's turn.
    pub fn snapshot(&self) -> Vec<Change> {
        let mut changes = Vec::with_capacity(self.containers.len() + self.nodes.len() + self.asks.len());
        changes.extend(self.partitions.iter().map(|(key, partition)| partition.as_change(key)));
        changes.extend(self.queues.on_demand_changes());
        changes.extend(self.reservations.all.values().map(|reservation| self.reservation_change(reservation)));
        if !self.usage.published.users.is_empty() {
            changes.push(Change::PastUsage(self.usage.published.clone()));
        }
        for (key, node) in self.nodes.iter() {
            changes.extend(node.listed().cloned().map(|facts| Change::NodeSet(key, facts)));
            if node.listed().is_some() && node.listed_load() != Load::default() {
                changes.push(Change::NodeLoad(key, node.listed_load()));
            }
        }
        changes.extend(self.hooks.classes.as_changes());
        let mut apps: Vec<_> = self.apps.iter().collect();
        apps.sort_by_key(|(_, app)| app.record.facts.sequence);
        for (key, app) in apps {
            changes.push(Change::AppSet(key, app.record.facts.clone()));
            if !app.blacklist.is_empty() {
                changes.push(Change::AppAvoids(key, app.blacklist.iter().cloned().collect()));
            }
        }
        for (key, container) in self.containers.iter().filter(|(_, container)| !container.opportunistic) {
            changes.push(Change::ContainerAdded(key, container.facts));
            changes.extend(container.notice.map(|since| Change::NoticeSet(key, since)));
        }
        changes.extend(self.containers.tags().as_changes());
        for (key, ask) in self.asks.iter() {
            changes.extend(ask.as_changes(key));
        }
        for (node, (ask, since)) in self.nodes.iter().filter_map(|(key, _)| Some((key, self.asks.hold_on(key)?))) {
            changes.push(Change::HoldSet { node, ask, since });
        }
        // Asks may outlive their partition, so it is added like the others and then removed.
        let removed = self.partitions.iter().filter(|(_, partition)| !partition.exists);
        changes.extend(removed.map(|(key, _)| Change::PartitionRemoved(key)));
        self.on_steady_clock(changes)
    }
}
