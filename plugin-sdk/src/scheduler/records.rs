//! What a [`View`](super::View) holds. `wit/scheduler.wit` describes the fields that come straight from the host.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::{
    AppId, AskId, Attribute, ClassId, Condition, ContainerId, NodeId, PartitionId, Place, Resources, VetoGroup,
};
use crate::Time;

/// The nodes that have one label.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Partition {
    /// Its handle, which is only ever used again for the same name.
    pub id: PartitionId,
    /// The label. Empty for the default partition.
    pub name: String,
    /// If not, its idle room may go to asks for the default partition.
    pub exclusive: bool,
    /// The sum of its nodes' sizes.
    pub total: Resources,
    /// The sum of the containers on its nodes, those that borrow included.
    pub used: Resources,
}

/// A node that is running or draining. One that is unhealthy or lost is not in the view.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Node {
    /// Its handle, which may name another node once this one has been removed.
    pub id: NodeId,
    /// Several nodes may share a host.
    pub host: String,
    /// It starts with `/`.
    pub rack: String,
    /// What it offers. While it drains, this follows what is in use.
    pub size: Resources,
    /// The sum of its containers. Opportunistic ones are not in the view.
    pub used: Resources,
    /// The partition is always in the view.
    pub partition: PartitionId,
    /// False while it drains.
    pub open: bool,
    /// From its agent and from admins, for constraints to test.
    pub attributes: Vec<Attribute>,
    /// Zero until its agent has reported some.
    pub load: Load,
    /// The host does not keep other asks off a held node. That is up to the scheduler.
    pub hold: Option<Hold>,
    /// In no particular order.
    pub containers: Vec<ContainerId>,
}

impl Node {
    /// Negative if the node was shrunk below what it runs.
    pub fn free(&self) -> Resources {
        self.size - self.used
    }
}

/// What a node really uses, whatever was granted.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    /// Memory in use, in MiB.
    pub memory_mb: u64,
    /// How many processors are busy.
    pub cores: f32,
}

/// The ask for which a node is being kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hold {
    /// The ask is always in the view.
    pub ask: AskId,
    /// When the hold began.
    pub since: Time,
}

/// An application that has been admitted and has not ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct App {
    /// Its handle, which may name another application once this one has been removed.
    pub id: AppId,
    /// Rises with each submission and is never used again.
    pub sequence: u64,
    /// The full path of its leaf, as a scheduler admitted it. That may have been another scheduler.
    pub queue: String,
    /// Who submitted it.
    pub user: String,
    /// The user's groups at the submission, the primary one first.
    pub groups: Vec<String>,
    /// As its submitter wrote it. It need not be unique.
    pub name: String,
    /// The application's own tags, which are not allocation tags.
    pub tags: Vec<String>,
    /// Higher is more urgent.
    pub priority: i32,
    /// When it was submitted.
    pub submitted: Time,
    /// The size of its AM's container. For an unmanaged AM, which takes none, the minimum allocation.
    pub master_size: Resources,
    /// The partition in which its AM runs.
    pub master_partition: PartitionId,
    /// Whether its AM runs outside the cluster.
    pub unmanaged: bool,
    /// Whether a scheduler has activated it since it joined its queue.
    pub active: bool,
    /// Its blacklist: the hosts and racks on which it takes no containers.
    pub avoids: BTreeSet<String>,
    /// The sum of its containers, in all partitions.
    pub used: Resources,
    /// The sum over its asks of size times count.
    pub pending: Resources,
    /// In no particular order.
    pub containers: Vec<ContainerId>,
    pub(super) asks: BTreeSet<(i32, i64, AskId)>,
}

impl App {
    /// Its asks, most urgent first. One that this turn has used up is still among them, with a count of 0.
    pub fn asks(&self) -> impl Iterator<Item = AskId> + '_ {
        self.asks.iter().map(|&(_, _, ask)| ask)
    }

    /// Whether the node's host or rack is on its blacklist.
    pub fn avoids(&self, node: &Node) -> bool {
        !self.avoids.is_empty() && (self.avoids.contains(&node.host) || self.avoids.contains(&node.rack))
    }
}

/// A request for `count` containers that are all alike.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ask {
    /// Its handle, which may name another ask once this one has been removed.
    pub id: AskId,
    /// The application is always in the view.
    pub app: AppId,
    /// Within an application, lower numbers go first.
    pub priority: i32,
    /// Among asks of one priority, lower ids go first.
    pub request_id: i64,
    /// How many more containers it is for. It is 0 only from its last allocation until the host removes it.
    pub count: u32,
    /// Of each container, or of what a container is to grow by. It never changes.
    pub size: Resources,
    /// The partition may have been removed from the view.
    pub partition: PartitionId,
    /// When it began to wait.
    pub since: Time,
    /// How long each container is expected to run. 0 if unknown.
    pub expected_run_ms: u64,
    /// It is for the application's AM, and never borrows room in another partition.
    pub master: bool,
    /// Only this node will do: the ask grows a container that runs there.
    pub node: Option<NodeId>,
    /// The hosts and racks that it prefers, by name. Those with a count of 0 are no longer preferred.
    pub places: BTreeMap<String, Place>,
    /// Whether a node outside `places` will do.
    pub relax: bool,
    /// The allocation tags that each of its containers carries.
    pub tags: Option<Rc<[String]>>,
    /// Its constraint: a node must meet every condition of one of these, if there are any.
    pub any_of: Vec<Vec<Condition>>,
    /// `None` unless its containers start together or not at all.
    pub gang: Option<Gang>,
    /// `None` unless `fit` plugins judge it. [`View::score`](super::View::score) gives their verdicts.
    pub class: Option<ClassId>,
    /// The asks that are vetoed on the same nodes as it is.
    pub veto_group: VetoGroup,
}

/// What a gang has so far. Its AM gets the containers only when the ask's count is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gang {
    /// How many containers have been allocated to it.
    pub gathered: u32,
    /// When the oldest was allocated, if there is one.
    pub since: Time,
}

impl Ask {
    /// Whether the host lets it use a partition that is not exclusive.
    pub(super) fn may_borrow(&self) -> bool {
        self.partition == PartitionId::DEFAULT && !self.master
    }

    /// Whether the ask's own conditions on node, host and rack allow `node`.
    pub fn accepts(&self, node: &Node) -> bool {
        if self.node.is_some_and(|only| only != node.id) {
            return false;
        }
        match (self.wish(&node.host), self.wish(&node.rack)) {
            (Some(_), _) => true,
            (None, Some(rack)) => rack.relax,
            (None, None) => self.relax,
        }
    }

    /// The entry for a host or rack, if the ask still wants containers there.
    pub fn wish(&self, place: &str) -> Option<&Place> {
        self.places.get(place).filter(|place| place.count > 0)
    }
}

/// A guaranteed container, from its allocation until it ends.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Container {
    /// Its handle, which may name another container once this one has been removed.
    pub id: ContainerId,
    /// Rises with each allocation and is never used again.
    pub sequence: u64,
    /// The application is always in the view.
    pub app: AppId,
    /// The node is always in the view.
    pub node: NodeId,
    /// What it takes of its node now.
    pub size: Resources,
    /// The partition that was asked for. If the node's is another, the room is borrowed.
    pub partition: PartitionId,
    /// That of its ask.
    pub priority: i32,
    /// When it was allocated, which is before it started.
    pub allocated: Time,
    /// That of its ask. 0 if unknown.
    pub expected_run_ms: u64,
    /// Whether it is the application's AM.
    pub master: bool,
    /// When its AM was told that it will be preempted.
    pub noticed: Option<Time>,
    /// The allocation tags of its ask, if that had any.
    pub tags: Option<Rc<[String]>>,
    /// Its positions in `Node::containers` and `App::containers`.
    pub(super) on_node: usize,
    pub(super) in_app: usize,
}
