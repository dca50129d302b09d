//! What a [`View`](super::View) holds. `wit/scheduler.wit` describes the fields that come straight from the host.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::{AppId, AskId, Attribute, Condition, ContainerId, NodeId, PartitionId, Place, Resources};
use crate::Time;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Partition {
    pub id: PartitionId,
    pub name: String,
    /// If not, its idle room may go to asks for the default partition.
    pub exclusive: bool,
    /// The sum of its nodes' sizes.
    pub total: Resources,
    pub used: Resources,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Node {
    pub id: NodeId,
    pub host: String,
    pub rack: String,
    pub size: Resources,
    pub used: Resources,
    pub partition: PartitionId,
    /// False while it drains.
    pub open: bool,
    pub attributes: Vec<Attribute>,
    pub load: Load,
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
    pub memory_mb: u64,
    pub cores: f32,
}

/// The ask for which a node is being kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hold {
    pub ask: AskId,
    pub since: Time,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct App {
    pub id: AppId,
    /// Rises with each submission and is never used again.
    pub sequence: u64,
    pub queue: String,
    pub user: String,
    pub groups: Vec<String>,
    pub name: String,
    pub tags: Vec<String>,
    pub priority: i32,
    pub submitted: Time,
    /// For an unmanaged AM, which takes no container, the minimum allocation.
    pub master_size: Resources,
    pub master_partition: PartitionId,
    pub unmanaged: bool,
    /// Whether a scheduler has activated it since it joined its queue.
    pub active: bool,
    /// The hosts and racks on which it takes no containers.
    pub avoids: BTreeSet<String>,
    pub used: Resources,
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

    pub fn avoids(&self, node: &Node) -> bool {
        !self.avoids.is_empty() && (self.avoids.contains(&node.host) || self.avoids.contains(&node.rack))
    }
}

/// A wish for `count` containers that are all alike.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ask {
    pub id: AskId,
    pub app: AppId,
    pub priority: i32,
    pub request_id: i64,
    pub count: u32,
    pub size: Resources,
    pub partition: PartitionId,
    pub since: Time,
    /// 0 if unknown.
    pub expected_run_ms: u64,
    pub master: bool,
    /// Only this node will do: the ask grows a container that runs there.
    pub node: Option<NodeId>,
    /// The hosts and racks that it prefers, by name. Those with a count of 0 are no longer wished for.
    pub places: BTreeMap<String, Place>,
    /// Whether a node outside `places` will do.
    pub relax: bool,
    /// The allocation tags that each of its containers carries.
    pub tags: Option<Rc<[String]>>,
    /// Its constraint: a node must meet every condition of one of these, if there are any.
    pub any_of: Vec<Vec<Condition>>,
    pub gang: Option<Gang>,
}

/// What a gang has so far. Its AM gets the containers only when the ask's count is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gang {
    pub gathered: u32,
    /// When the oldest was allocated, if there is one.
    pub since: Time,
}

impl Ask {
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

    /// The wish for a host or rack, if it still stands.
    pub fn wish(&self, place: &str) -> Option<&Place> {
        self.places.get(place).filter(|place| place.count > 0)
    }
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Container {
    pub id: ContainerId,
    /// Rises with each allocation and is never used again.
    pub sequence: u64,
    pub app: AppId,
    pub node: NodeId,
    pub size: Resources,
    /// The partition that was asked for. If the node's is another, the room is borrowed.
    pub partition: PartitionId,
    pub priority: i32,
    pub allocated: Time,
    pub expected_run_ms: u64,
    pub master: bool,
    /// When its AM was told that it will be preempted.
    pub noticed: Option<Time>,
    pub tags: Option<Rc<[String]>>,
    /// Its positions in `Node::containers` and `App::containers`.
    pub(super) on_node: usize,
    pub(super) in_app: usize,
}
