//! Finds victims that make room for one container on one node, and keeps the accounts as they would then be.
//!
//! Who is owed room and who may lose it is for `between` and `within` to say.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use heddle_plugin_sdk::scheduler::{
    AppId, Ask, AskId, Container, ContainerId, Each, Kinds, NodeId, PartitionId, Resources, Round, View,
};

use super::claims::Claim;
use crate::Capacity;
use crate::accounts::{Account, UserId};
use crate::config::PreemptionConfig;
use crate::sorting::sort_by_rank;
use crate::tree::QueueId;

#[derive(Default)]
pub struct PreemptionPlan {
    /// Each with the wait between its notice and its kill.
    pub victims: BTreeMap<ContainerId, u64>,
    pub claims: Vec<(NodeId, Claim)>,
    /// The nodes that this plan or the last has claimed. Their room is claimed by whoever it is planned for: left to
    /// the order, it could go back to the hold that the last plan ended.
    pub contested: BTreeSet<NodeId>,
}

pub struct Planner<'a> {
    pub scheduler: &'a mut Capacity,
    round: &'a Round<'a>,
    pub view: &'a View,
    pub partition: PartitionId,
    pub config: PreemptionConfig,
    plan: &'a mut PreemptionPlan,
    /// How the plan changes what each uses.
    queues: Each<QueueId, Resources>,
    users: BTreeMap<UserId, Resources>,
    apps: BTreeMap<AppId, Resources>,
    nodes: BTreeMap<NodeId, Resources>,
    /// The claimed nodes that would have room to spare.
    roomy: BTreeSet<NodeId>,
    /// What the victims add up to, as a share of the partition.
    pub cost: f64,
    /// How many more nodes and containers may be looked at. This keeps a round within a turn's deadline.
    steps: Cell<usize>,
}

/// Something to take from a node: a container, or else the node's hold.
pub type Candidate = (NodeId, Option<ContainerId>);

/// The search for an ask's containers, which goes on from where the last one was found.
pub struct Search {
    pub ask: AskId,
    pub wait_ms: u64,
    /// The most that the user may use before the container is granted, as in [`Capacity::user_share`].
    pub user_limit: f64,
    /// Whether it may take a node's hold where it needs no victim.
    pub takes_holds: bool,
    next: usize,
    seen: BTreeMap<NodeId, Vec<ContainerId>>,
}

/// Whether a container may be preempted for the ask in hand, which lacks these resources.
pub type Yields<'y> = &'y dyn Fn(&Planner, &Container, Kinds) -> bool;

/// How many of an ask's containers one plan may make room for. Under a constraint, each may rule out the next one's node.
pub fn plannable(ask: &Ask) -> u32 {
    if ask.any_of.is_empty() { ask.count } else { 1 }
}

impl Search {
    pub fn new(ask: AskId, wait_ms: u64, user_limit: f64) -> Self {
        Search { ask, wait_ms, user_limit, takes_holds: false, next: 0, seen: BTreeMap::new() }
    }
}

impl<'a> Planner<'a> {
    pub fn new(
        scheduler: &'a mut Capacity,
        round: &'a Round<'a>,
        partition: PartitionId,
        config: PreemptionConfig,
        plan: &'a mut PreemptionPlan,
    ) -> Self {
        Planner {
            scheduler,
            round,
            view: round.view(),
            partition,
            config,
            plan,
            queues: Each::default(),
            users: BTreeMap::new(),
            apps: BTreeMap::new(),
            nodes: BTreeMap::new(),
            roomy: BTreeSet::new(),
            cost: 0.0,
            steps: Cell::new(0),
        }
    }

    pub fn plan(mut self) {
        let asking = self.scheduler.tree.all().filter(|queue| queue.parts[self.partition].pending != Resources::ZERO);
        let leaves: Vec<_> = asking.filter(|queue| queue.config.leaf).map(|queue| queue.id).collect();
        self.between_queues(&leaves);
        if let Some(config) = self.config.within_queues {
            leaves.into_iter().for_each(|leaf| self.within_queue(leaf, config));
        }
    }

    pub fn share(&self, amount: &Resources) -> f64 {
        self.scheduler.config.calculator.share(amount, &self.scheduler.pools[self.partition].total, Kinds::ALL)
    }

    pub fn has_changed(&self, queue: QueueId) -> bool {
        self.queues[queue] != Resources::ZERO
    }

    /// To a plan, a hold is a container that is still wanted, not one that is in use.
    pub fn queue_uses(&self, queue: QueueId) -> Resources {
        let part = &self.scheduler.tree[queue].parts[self.partition];
        part.used - part.held + self.queues[queue]
    }

    pub fn user_uses(&self, user: UserId) -> Resources {
        let part = &self.scheduler.users[user].parts[self.partition];
        part.used - part.held + self.users.get(&user).copied().unwrap_or_default()
    }

    pub fn app_uses(&self, app: AppId) -> Resources {
        self.scheduler.apps[app].used[self.partition] + self.apps.get(&app).copied().unwrap_or_default()
    }

    fn free_on(&self, node: NodeId) -> Resources {
        self.view[node].free() - self.nodes.get(&node).copied().unwrap_or_default()
    }

    fn charge(&mut self, app: AppId, node: NodeId, amount: Resources) {
        let Account { leaf, user, .. } = self.scheduler.apps[app];
        self.scheduler.tree.lineage(leaf).for_each(|queue| self.queues[queue.id] += amount);
        *self.users.entry(user).or_default() += amount;
        *self.apps.entry(app).or_default() += amount;
        *self.nodes.entry(node).or_default() += amount;
    }

    /// A leaf's active applications, in the order in which they are served.
    pub fn apps_in_order(&mut self, leaf: QueueId) -> Vec<AppId> {
        let mut apps: Vec<_> = self.scheduler.tree[leaf].apps.iter().map(|&(_, app)| app).collect();
        apps.retain(|&app| self.scheduler.apps[app].active);
        sort_by_rank(&mut apps, |&app| self.scheduler.app_rank(self.view, app));
        apps
    }

    /// An application's open asks for this partition, in order.
    pub fn asks_of(&self, app: AppId) -> impl Iterator<Item = AskId> + use<'a> {
        let (view, partition) = (self.view, self.partition);
        view[app].asks().filter(move |&ask| view[ask].count > 0 && view[ask].partition == partition)
    }

    /// The containers of these applications in the order in which they yield: those already under notice, then
    /// borrowers, then the rest, and AMs last. Within each they go leaf by leaf, and in a leaf as the `victim` plugins
    /// rank them. Otherwise they go application by application, the least urgent and newest first.
    ///
    /// The applications of one leaf must come together.
    pub fn victims_among(&self, apps: impl Iterator<Item = AppId>) -> Vec<Candidate> {
        let (mut containers, mut first_of_leaf) = (Vec::new(), BTreeMap::new());
        for (position, app) in (0..).zip(apps) {
            let leaf: i64 = *first_of_leaf.entry(self.scheduler.apps[app].leaf).or_insert(position);
            let all = self.view[app].containers.iter().map(|&id| (leaf, position, &self.view[id]));
            containers.extend(all.filter(|(.., container)| self.view[container.node].partition == self.partition));
        }
        let ranks = self.round.rank_victims(containers.iter().map(|(.., container)| container.id));
        let mut ranks = ranks.into_iter().flatten();
        sort_by_rank(&mut containers, |&(leaf, position, it)| {
            let class = [it.noticed.is_none(), it.master, it.partition == self.partition];
            let class = class.into_iter().fold(0, |class, later| 2 * class + i64::from(later));
            let rank = i64::from(ranks.next().unwrap_or(0));
            ([(class << 32) + leaf, (rank << 31) + position, -i64::from(it.priority)], u64::MAX - it.sequence)
        });
        containers.into_iter().map(|(.., container)| (container.node, Some(container.id))).collect()
    }

    /// Plans one more container for the search's ask. If that cannot be done, the plan is as it was.
    pub fn make_room(&mut self, search: &mut Search, candidates: &[Candidate], yields: Yields) -> bool {
        let (ask, mut victims) = (&self.view[search.ask], Vec::new());
        // At a limit, victims are needed anyway, and their node then serves better than an idle one.
        let limited = self.limit_on(search).is_some();
        let node = self.spare_node(search.ask, self.roomy.iter().copied());
        let node = node.or_else(|| self.idle_node(search.ask).filter(|_| !limited));
        let node = node.or_else(|| self.clear_node(search, candidates, yields, &mut victims));
        let Some(node) = node.or_else(|| self.idle_node(search.ask)) else { return false };

        let mut others = candidates.iter().filter_map(|&(_, container)| container);
        while self.limit_on(search).is_some() {
            let Some(container) = others.next().filter(|_| self.step()) else {
                self.spare(victims);
                return false;
            };
            self.take_if_it_helps(search, container, Kinds::NONE, yields, &mut victims);
        }

        self.charge(ask.app, node, ask.size);
        self.cost += victims.iter().map(|&victim| self.share(&self.view[victim].size)).sum::<f64>();
        if !victims.is_empty() || self.view[node].hold.is_some() || self.plan.contested.contains(&node) {
            self.plan.claims.push((node, Claim { ask: ask.id, user_limit: search.user_limit }));
            self.plan.contested.insert(node);
            let calculator = &self.scheduler.config.calculator;
            if calculator.fits(&calculator.minimum, &self.free_on(node)) {
                self.roomy.insert(node);
            } else {
                self.roomy.remove(&node);
            }
        }
        true
    }

    pub fn allow_steps(&self, steps: usize) {
        self.steps.set(steps);
    }

    /// Counts a step, and says whether there was one left.
    pub fn step(&self) -> bool {
        self.steps.replace(self.steps.get().saturating_sub(1)) > 0
    }

    /// The first of a few `nodes` that has room without another victim.
    fn spare_node(&self, ask: AskId, nodes: impl Iterator<Item = NodeId>) -> Option<NodeId> {
        const TRIES: usize = 64;
        let fits = |&node: &NodeId| self.scheduler.config.calculator.fits(&self.view[ask].size, &self.free_on(node));
        nodes.take(TRIES).take_while(|_| self.step()).find(|node| fits(node) && self.view.allows(ask, *node))
    }

    fn idle_node(&self, ask: AskId) -> Option<NodeId> {
        let (rooms, size) = (&self.scheduler.rooms, &self.view[ask].size);
        self.spare_node(ask, rooms.offers(self.view, &self.view[ask], self.partition, size, size))
    }

    /// Goes through the candidates until those seen on one node are enough.
    fn clear_node(
        &mut self,
        search: &mut Search,
        candidates: &[Candidate],
        yields: Yields,
        victims: &mut Vec<ContainerId>,
    ) -> Option<NodeId> {
        let size = &self.view[search.ask].size;
        while let Some(&(node, container)) = candidates.get(search.next).filter(|_| self.step()) {
            search.next += 1;
            if !self.view.allows(search.ask, node) || (container.is_none() && !search.takes_holds) {
                continue;
            }
            let mut seen = search.seen.remove(&node).unwrap_or_default();
            seen.retain(|container| !self.plan.victims.contains_key(container));
            seen.extend(container);
            let lacking = |planner: &Self| planner.scheduler.config.calculator.lacking(size, &planner.free_on(node));
            // The test of each victim is saved for when they could be enough.
            let all = self.free_on(node) + seen.iter().map(|&container| self.view[container].size).sum();
            if self.scheduler.config.calculator.fits(size, &all) {
                seen.retain(|&container| {
                    let needed = lacking(self) != Kinds::NONE || self.limit_on(search).is_some();
                    !needed || self.take_if_it_helps(search, container, lacking(self), yields, victims)
                });
            }
            search.seen.insert(node, seen);
            if lacking(self) == Kinds::NONE && (container.is_none() || !victims.is_empty()) {
                return Some(node);
            }
            self.spare(std::mem::take(victims));
        }
        None
    }

    /// The limit that the ask would meet, by the queue and user under which room must be freed, and what it lacks.
    fn limit_on(&self, search: &Search) -> Option<(QueueId, Option<UserId>, Kinds)> {
        let (scheduler, counted) = (&*self.scheduler, &self.scheduler.asks[search.ask]);
        let Account { leaf, user, .. } = scheduler.apps[counted.app];
        if scheduler.user_share(user, &self.user_uses(user), counted.into()) > search.user_limit {
            return Some((leaf, Some(user), counted.needs));
        }
        scheduler.tree.lineage(leaf).find_map(|queue| {
            let due = Some(&queue.parts[self.partition].due).filter(|due| due.capped)?;
            let lacking =
                scheduler.config.calculator.lacking(&counted.size, &(due.maximum - self.queue_uses(queue.id)));
            (lacking != Kinds::NONE).then_some((queue.id, None, lacking))
        })
    }

    /// Makes a container a victim if it may be one, and frees what its node or a limit lacks.
    fn take_if_it_helps(
        &mut self,
        search: &Search,
        id: ContainerId,
        mut lacking: Kinds,
        yields: Yields,
        victims: &mut Vec<ContainerId>,
    ) -> bool {
        let container = &self.view[id];
        if let Some((queue, user, kinds)) = self.limit_on(search) {
            let account = &self.scheduler.apps[container.app];
            let beneath = self.scheduler.tree.lineage(account.leaf).any(|above| above.id == queue);
            if !beneath || user.is_some_and(|user| user != account.user) {
                return false;
            }
            lacking = lacking.with(kinds);
        }
        let helps = self.scheduler.config.calculator.needs(&container.size).overlaps(lacking);
        if !helps || self.plan.victims.contains_key(&id) || !yields(self, container, lacking) {
            return false;
        }
        self.plan.victims.insert(id, search.wait_ms);
        self.charge(container.app, container.node, Resources::ZERO - container.size);
        victims.push(id);
        true
    }

    /// Takes victims out of the plan again.
    fn spare(&mut self, victims: Vec<ContainerId>) {
        for container in victims.into_iter().map(|id| &self.view[id]) {
            self.plan.victims.remove(&container.id);
            self.charge(container.app, container.node, container.size);
        }
    }
}
