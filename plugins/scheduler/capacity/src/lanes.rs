//! The asks that could be served now, in order, and those that wait for a node.
//!
//! A lane holds the asks that compete for the same nodes and need the same kinds of resource, so that asks for a GPU
//! cost nothing while no GPU is free, nor others while the only free nodes are vetoed for them. Within it, each queue,
//! user and application has a line of those beneath it that are ready, and stands in its own parent's line only while
//! that is so. The best ask is the first of the first, all the way down.

use std::collections::{BTreeMap, BTreeSet};

use heddle_plugin_sdk::scheduler::{AppId, AskId, Each, Kinds, NodeId, PartitionId, Resources, VetoGroup};

use crate::accounts::{CountedAsk, UserId};
use crate::tree::{QueueId, ROOT, Tree};

/// An order plugin's key and a tie-breaker. Lower goes first.
pub type Rank = ([i64; 3], u64);

pub struct AskLane {
    /// The partition of the nodes.
    pub partition: PartitionId,
    /// Whether its asks are for the default partition and only borrow here.
    pub borrows: bool,
    pub needs: Kinds,
    pub veto_group: VetoGroup,
    pub queues: Each<QueueId, Line>,
    pub users: Each<UserId, Line>,
    pub apps: Each<AppId, Line>,
    /// Each leaf's users who are over their limit, by the limit at which they no longer would be.
    pub capped: Each<QueueId, BTreeSet<(i64, UserId)>>,
    pub capped_at: Each<UserId, Option<i64>>,
    parked: BTreeMap<AskId, Vec<Trigger>>,
    by_trigger: BTreeMap<Trigger, BTreeSet<AskId>>,
}

#[derive(Default)]
pub struct Line {
    pub members: BTreeSet<(Rank, u32)>,
    /// The rank under which its owner stands in the line above.
    pub listed: Option<Rank>,
}

/// What a parked ask waits for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trigger {
    /// A change in the queues' maximums.
    Shares,
    /// Room on one node, on a host or rack, or on any node that is as large as this.
    Node(NodeId),
    Place(String),
    Size(Resources),
}

impl Line {
    pub fn first(&self) -> Option<(Rank, u32)> {
        self.members.first().copied()
    }

    /// Moves a member from where it stood to where it should stand.
    pub fn reseat(&mut self, member: u32, from: Option<Rank>, to: Option<Rank>) {
        if from != to {
            from.map(|rank| self.members.remove(&(rank, member)));
            to.map(|rank| self.members.insert((rank, member)));
        }
    }

    /// Records where its owner should stand, and gives where it stood.
    pub fn list(&mut self, rank: Option<Rank>) -> Option<Rank> {
        std::mem::replace(&mut self.listed, rank)
    }
}

impl AskLane {
    pub fn new(partition: PartitionId, borrows: bool, needs: Kinds, veto_group: VetoGroup) -> AskLane {
        AskLane {
            partition,
            borrows,
            needs,
            veto_group,
            queues: Each::default(),
            users: Each::default(),
            apps: Each::default(),
            capped: Each::default(),
            capped_at: Each::default(),
            parked: BTreeMap::new(),
            by_trigger: BTreeMap::new(),
        }
    }

    /// Whether asks like this one belong in the lane, at least while its partition lends.
    pub fn is_for(&self, counted: &CountedAsk) -> bool {
        self.needs == counted.needs
            && self.veto_group == counted.veto_group
            && if self.borrows { counted.may_borrow } else { self.partition == counted.partition }
    }

    /// The best ask. `visit` is given the rank of each queue on the way, and then that of the application and the ask.
    pub fn head(&self, tree: &Tree, mut visit: impl FnMut(Rank)) -> Option<AskId> {
        let mut first = |line: &Line| line.first().inspect(|&(rank, _)| visit(rank)).map(|(_, member)| member);
        let mut queue = ROOT;
        while !tree[queue].config.leaf {
            queue = QueueId(first(&self.queues[queue])?);
        }
        let user = UserId(first(&self.queues[queue])?);
        let (_, app) = self.users[user].first()?;
        first(&self.apps[AppId(app)]).map(AskId)
    }

    /// A user stands in the leaf's line under the rank of the user's best application.
    pub fn relist_user(&mut self, user: UserId, leaf: QueueId) {
        let rank = self.users[user].first().filter(|_| self.capped_at[user].is_none()).map(|(rank, _)| rank);
        let old = self.users[user].list(rank);
        self.queues[leaf].reseat(user.0, old, rank);
    }

    pub fn set_cap(&mut self, user: UserId, leaf: QueueId, until: Option<i64>) {
        if let Some(old) = std::mem::replace(&mut self.capped_at[user], until) {
            self.capped[leaf].remove(&(old, user));
        }
        self.capped[leaf].extend(until.map(|until| (until, user)));
        self.relist_user(user, leaf);
    }

    pub fn is_parked(&self, ask: AskId) -> bool {
        self.parked.contains_key(&ask)
    }

    pub fn park(&mut self, ask: AskId, triggers: Vec<Trigger>) {
        for trigger in &triggers {
            self.by_trigger.entry(trigger.clone()).or_default().insert(ask);
        }
        self.parked.insert(ask, triggers);
    }

    pub fn unpark(&mut self, ask: AskId) {
        for trigger in self.parked.remove(&ask).unwrap_or_default() {
            let emptied = self.by_trigger.get_mut(&trigger).is_some_and(|asks| asks.remove(&ask) && asks.is_empty());
            if emptied {
                self.by_trigger.remove(&trigger);
            }
        }
    }

    pub fn has_parked(&self) -> bool {
        !self.parked.is_empty()
    }

    pub fn parked_for(&self, trigger: &Trigger) -> impl Iterator<Item = AskId> + use<'_> {
        self.by_trigger.get(trigger).into_iter().flatten().copied()
    }

    /// The asks that wait for any node, of the sizes that pass `test`.
    pub fn parked_by_size(&self, test: impl Fn(&Resources) -> bool) -> impl Iterator<Item = AskId> {
        let sized = self.by_trigger.range(Trigger::Size(Resources::ZERO)..);
        let passing = sized.filter(move |(trigger, _)| matches!(trigger, Trigger::Size(size) if test(size)));
        passing.flat_map(|(_, asks)| asks).copied()
    }
}
