//! Owns the nodes, departed ones too, and their indexes by id, by host and by their last change of state.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::audit::Problems;
use crate::machine::{InvalidTransitions, NodeEvent, NodeState};
use crate::table::Table;
use crate::{Amounts, AppId, Complaint, Load, NodeFacts, NodeId, NodeKey, Orders, PartitionKey, Resources, Time};

/// No index or total depends on a public field.
pub(crate) struct Node {
    id: NodeId,
    /// Its key in `Nodes::by_update`.
    update: u64,
    /// What the scheduler was last told, while the node is usable.
    pub(super) listed: Option<Arc<NodeFacts>>,
    pub(super) listed_load: Load,

    pub state: NodeState,
    /// What its host's name resolves to, since a list may name either.
    pub addresses: Vec<String>,
    pub rack: Arc<str>,
    pub version: String,
    pub http_port: u16,
    pub size: Resources,
    pub physical: Amounts,
    pub unhealthy: Option<String>,
    /// All that its checks say, and which of that does not count, since a check has taken out its share of the nodes.
    pub complaints: Vec<Complaint>,
    pub overruled: Option<String>,
    pub load: Load,
    /// How many opportunistic containers its agent lets wait.
    pub queue_limit: u32,
    /// As its agent reports them.
    pub label: String,
    pub attributes: BTreeMap<String, String>,

    /// A scheduler that counts only memory has put more of some other resource here than there is.
    pub oversubscribed: bool,
    /// The live applications that were given a container here, and whether one ever ran.
    pub apps: FxHashMap<AppId, bool>,

    pub last_heard: Time,
    /// What the next reply will carry, and what the last one did.
    pub orders: Orders,
    pub last_orders: Orders,
    pub drain_began: Time,
}

impl Node {
    fn new(id: NodeId) -> Self {
        Node {
            id,
            update: 0,
            listed: None,
            listed_load: Load::default(),
            state: NodeState::New,
            addresses: Vec::new(),
            rack: "/default-rack".into(),
            version: String::new(),
            http_port: 0,
            size: Resources::ZERO,
            physical: Amounts::default(),
            unhealthy: None,
            complaints: Vec::new(),
            overruled: None,
            load: Load::default(),
            queue_limit: 0,
            label: String::new(),
            attributes: BTreeMap::new(),
            oversubscribed: false,
            apps: FxHashMap::default(),
            last_heard: 0,
            orders: Orders::default(),
            last_orders: Orders::default(),
            drain_began: 0,
        }
    }

    pub fn id(&self) -> &NodeId {
        &self.id
    }

    /// What the scheduler knows of it. `None` unless it is usable.
    pub fn listed(&self) -> Option<&Arc<NodeFacts>> {
        self.listed.as_ref()
    }

    pub fn listed_load(&self) -> Load {
        self.listed_load
    }

    /// For a node that has containers, which is always listed.
    pub fn partition(&self) -> PartitionKey {
        self.listed.as_ref().map_or(PartitionKey::DEFAULT, |facts| facts.partition)
    }

    /// Says whether the event has a place in the node's state.
    pub fn step(&mut self, event: NodeEvent, invalid: &mut InvalidTransitions) -> bool {
        invalid.step(&self.id, &mut self.state, event)
    }
}

#[derive(Default)]
pub(crate) struct Nodes {
    table: Table<NodeKey, Node>,
    by_id: FxHashMap<NodeId, NodeKey>,
    by_host: FxHashMap<Arc<str>, Vec<NodeKey>>,
    /// In the order of their last change of state, for AMs to catch up on.
    by_update: BTreeMap<u64, NodeKey>,
    last_update: u64,
}

impl Nodes {
    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn get(&self, key: NodeKey) -> Option<&Node> {
        self.table.get(key)
    }

    pub fn find(&self, id: &NodeId) -> Option<NodeKey> {
        self.by_id.get(id).copied()
    }

    pub fn on_host(&self, host: &str) -> &[NodeKey] {
        self.by_host.get(host).map_or(&[], Vec::as_slice)
    }

    pub fn iter(&self) -> impl Iterator<Item = (NodeKey, &Node)> {
        self.table.iter()
    }

    pub fn values(&self) -> impl Iterator<Item = &Node> {
        self.table.values()
    }

    /// A copy, so that the nodes can change during the walk.
    pub fn keys(&self) -> Vec<NodeKey> {
        self.table.keys()
    }

    /// A node that was not known starts in the state `NEW`.
    pub fn find_or_insert(&mut self, id: &NodeId) -> NodeKey {
        if let Some(key) = self.find(id) {
            return key;
        }
        let key = self.table.insert(Node::new(id.clone()));
        self.by_host.entry(id.host.clone()).or_default().push(key);
        self.by_id.insert(id.clone(), key);
        key
    }

    /// Each AM's next answer has the node among the updated ones.
    pub fn note_update(&mut self, key: NodeKey) {
        self.last_update += 1;
        self.by_update.remove(&std::mem::replace(&mut self.table[key].update, self.last_update));
        self.by_update.insert(self.last_update, key);
    }

    pub fn last_update(&self) -> u64 {
        self.last_update
    }

    /// The nodes that have been updated since [`Nodes::last_update`] gave `seen`.
    pub fn updated_since(&self, seen: u64) -> impl Iterator<Item = NodeKey> {
        self.by_update.range(seen + 1..).map(|(_, &key)| key)
    }

    pub(super) fn remove(&mut self, key: NodeKey) -> NodeId {
        let node = self.table.remove(key);
        self.by_id.remove(&node.id);
        self.by_update.remove(&node.update);
        if let Some(others) = self.by_host.get_mut(&node.id.host) {
            others.retain(|&other| other != key);
            if others.is_empty() {
                self.by_host.remove(&node.id.host);
            }
        }
        node.id
    }

    /// Checks the indexes against the table.
    pub fn audit(&self, problems: &mut Problems) {
        problems.count("node ids", self.by_id.len(), self.len());
        problems.count("nodes on hosts", self.by_host.values().map(Vec::len).sum(), self.len());
    }
}

impl Index<NodeKey> for Nodes {
    type Output = Node;

    fn index(&self, key: NodeKey) -> &Node {
        &self.table[key]
    }
}

impl IndexMut<NodeKey> for Nodes {
    fn index_mut(&mut self, key: NodeKey) -> &mut Node {
        &mut self.table[key]
    }
}
