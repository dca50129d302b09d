//! A node's record, and its entry in the scheduler's view and in its partition's totals.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::machine::NodeState;
use crate::{
    Amounts, AppId, AskKey, Change, Cluster, ContainerKey, Load, NodeFacts, NodeId, NodeKey, Orders, PartitionKey,
    Resources, Time,
};

pub(crate) struct Node {
    pub id: NodeId,
    pub state: NodeState,
    /// What its host's name resolves to, since a list may name either.
    pub addresses: Vec<String>,
    pub rack: Arc<str>,
    pub version: String,
    pub http_port: u16,
    pub size: Resources,
    pub physical: Amounts,
    pub unhealthy: Option<String>,
    pub load: Load,
    /// How many opportunistic containers its agent lets wait.
    pub queue_limit: u32,
    /// As its agent reports them.
    pub label: String,
    pub attributes: BTreeMap<String, String>,

    /// What the scheduler was last told, while the node is usable.
    pub listed: Option<Arc<NodeFacts>>,
    pub listed_load: Load,
    pub used: Resources,
    /// A scheduler that counts only memory has put more of some other resource here than there is.
    pub oversubscribed: bool,
    pub containers: Vec<ContainerKey>,
    pub hold: Option<(AskKey, Time)>,
    /// The live applications that were given a container here, and whether one ever ran.
    pub apps: FxHashMap<AppId, bool>,

    pub last_heard: Time,
    /// What the next reply will carry, and what the last one did.
    pub orders: Orders,
    pub last_orders: Orders,
    pub drain_began: Time,
    /// Its key in `Cluster::node_news`.
    pub news: u64,
}

impl Node {
    pub fn new(id: NodeId) -> Self {
        Node {
            id,
            state: NodeState::New,
            addresses: Vec::new(),
            rack: "/default-rack".into(),
            version: String::new(),
            http_port: 0,
            size: Resources::ZERO,
            physical: Amounts::default(),
            unhealthy: None,
            load: Load::default(),
            queue_limit: 0,
            label: String::new(),
            attributes: BTreeMap::new(),
            listed: None,
            listed_load: Load::default(),
            used: Resources::ZERO,
            oversubscribed: false,
            containers: Vec::new(),
            hold: None,
            apps: FxHashMap::default(),
            last_heard: 0,
            orders: Orders::default(),
            last_orders: Orders::default(),
            drain_began: 0,
            news: 0,
        }
    }

    /// For a node that has containers, which is always listed.
    pub fn partition(&self) -> PartitionKey {
        self.listed.as_ref().map_or(PartitionKey::DEFAULT, |facts| facts.partition)
    }
}

impl Cluster {
    pub(crate) fn add_node(&mut self, id: NodeId) -> NodeKey {
        let key = self.nodes.insert(Node::new(id.clone()));
        self.hosts.entry(id.host.clone()).or_default().push(key);
        self.node_keys.insert(id, key);
        key
    }

    /// Drops the record of a departed node.
    pub(crate) fn forget_node(&mut self, key: NodeKey) {
        self.deadlines.cancel(crate::deadlines::Timer::ForgetNode(key));
        self.deadlines.cancel(crate::deadlines::Timer::NeverStarted(key));
        let node = self.nodes.remove(key);
        self.node_keys.remove(&node.id);
        self.journal.note(|| crate::Item::Node(node.id.clone()));
        self.node_news.remove(&node.news);
        if let Some(others) = self.hosts.get_mut(&node.id.host) {
            others.retain(|&other| other != key);
            if others.is_empty() {
                self.hosts.remove(&node.id.host);
            }
        }
    }

    /// What the scheduler should know of a node now, if anything.
    pub(crate) fn node_facts(&self, node: &Node) -> Option<NodeFacts> {
        let open = node.state == NodeState::Running;
        node.state.is_usable().then(|| NodeFacts {
            host: node.id.host.clone(),
            rack: node.rack.clone(),
            // As in YARN, a draining node shrinks with its containers, so that queues do not count on its room.
            size: if open { node.size } else { node.used },
            partition: self.partition_of(node),
            open,
            attributes: self.attributes_of(node),
        })
    }

    /// Brings the scheduler and the totals up to date with a node. One that is no longer usable must be empty.
    pub(crate) fn list_node(&mut self, key: NodeKey) {
        let facts = self.node_facts(&self.nodes[key]).map(Arc::new);
        if facts == self.nodes[key].listed {
            return;
        }
        if facts.is_none() {
            self.drop_hold(key);
            self.nodes[key].listed_load = Load::default();
        }
        let node = &mut self.nodes[key];
        let earlier = std::mem::replace(&mut node.listed, facts.clone());
        for (facts, sign) in [(&earlier, -1), (&facts, 1)] {
            if let Some(facts) = facts {
                let totals = &mut self.partitions[facts.partition].totals;
                totals.total += facts.size * sign;
                totals.allocated += node.used * sign;
                totals.nodes += sign;
                totals.containers += node.containers.len() as i64 * sign;
            }
        }
        self.changes.push(facts.map_or(Change::NodeRemoved(key), |facts| Change::NodeSet(key, facts)));
        self.review_choosy_masters();
    }

    /// Passes a node's load on when it has moved enough to matter, since each change costs the scheduler a turn.
    pub(crate) fn list_load(&mut self, key: NodeKey) {
        let node = &mut self.nodes[key];
        let (load, listed) = (node.load, node.listed_load);
        let moved = load.memory_mb.abs_diff(listed.memory_mb) > node.size.memory_mb() as u64 / 20
            || (load.cores - listed.cores).abs() > node.size.vcores() as f32 / 20.0;
        if moved && node.listed.is_some() {
            node.listed_load = load;
            self.changes.push(Change::NodeLoad(key, load));
        }
    }

    pub(crate) fn drop_hold(&mut self, node: NodeKey) {
        if let Some((ask, _)) = self.nodes[node].hold.take() {
            self.asks[ask].holds.retain(|&held| held != node);
            self.changes.push(Change::HoldRemoved(node));
        }
    }
}
