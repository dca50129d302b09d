//! Takes room back for those who have been below their minimum, or their part of a fair share, for too long.
//!
//! Each round plans from nothing, and a container is killed once it has been in every plan for the whole wait. A plan
//! frees room for particular asks on particular nodes, and holds those nodes. No application is taken below its fair
//! share, so nothing is taken back again.

use std::collections::{BTreeMap, BTreeSet};

use heddle_plugin_sdk::Time;
use heddle_plugin_sdk::scheduler::{
    AppId, Ask, AskId, Container, ContainerId, Each, Node, NodeId, Resources, Round, View,
};

use crate::Fair;
use crate::config::PreemptionConfig;
use crate::tree::{Queue, QueueId, ROOT};

/// Allows for the error in a share, which is far below one unit of any resource.
const SLACK: f64 = 1e-9;
/// How many nodes and containers a round may look at, which keeps it within a turn's deadline.
const MAX_STEPS: usize = 500_000;

#[derive(Default)]
pub struct Preemption {
    next_round: Time,
    pub noticed: BTreeSet<ContainerId>,
    /// How many containers each held node is being cleared for.
    pub claims: BTreeMap<NodeId, u32>,
    /// Since when each has been short. The host does not keep this, so the times start again in a new instance.
    short_since: BTreeMap<Short, Time>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Short {
    OfMinimum(QueueId),
    /// By the application's sequence.
    OfFairShare(u64),
}

#[derive(Default)]
struct PreemptionPlan {
    /// The applications that may lose containers, each with its fair share and what it would still have.
    debtors: BTreeMap<AppId, (f64, Resources)>,
    victims: BTreeSet<ContainerId>,
    /// The ask that each node is cleared for, the number of its containers, and the room that would be left.
    claims: BTreeMap<NodeId, (AskId, u32, Resources)>,
    gains: BTreeMap<QueueId, Resources>,
    steps: usize,
    /// What the `victim` plugins make of the debtors' containers.
    ranks: Each<ContainerId, u32>,
}

impl PreemptionPlan {
    /// Lower goes first. Those that are under notice go before any that the plugins rank.
    fn cost(&self, container: &Container) -> u32 {
        if container.noticed.is_some() { 0 } else { self.ranks[container.id].saturating_add(1) }
    }
}

/// A node to clear, of containers that cost no more than this.
type Attempt<'a> = (&'a Node, u32);

impl Fair {
    /// When the next round is, if one could do anything.
    pub(crate) fn next_preemption(&self) -> Option<Time> {
        let Preemption { next_round, noticed, claims, short_since } = &self.preemption;
        let has_pending = self.config.preemption.is_some() && self.tree[ROOT].pending != Resources::ZERO;
        (has_pending || !noticed.is_empty() || !claims.is_empty() || !short_since.is_empty()).then_some(*next_round)
    }

    /// Says whether there was a round.
    pub(crate) fn preempt_if_due(&mut self, round: &mut Round<'_>) -> bool {
        let (view, now) = (round.view(), round.now());
        if self.next_preemption().is_none_or(|time| time > now) {
            return false;
        }
        let (earlier, mut plan) = (std::mem::take(&mut self.preemption.short_since), PreemptionPlan::default());
        self.preemption.next_round = now + self.config.preemption.map_or(0, |config| config.interval_ms);
        // Room that has been freed for a claim is as good as used.
        let utilization = self.tree[ROOT].used.dominant_share(&self.total);
        let is_busy =
            |config: &PreemptionConfig| utilization > config.utilization || !self.preemption.claims.is_empty();
        if self.config.preemption.filter(is_busy).is_some() {
            let creditors = self.creditors(view, &earlier, &mut plan);
            self.plan(round, creditors, &mut plan);
        }
        self.carry_out(round, plan);
        true
    }

    /// The applications that are owed room and how much, by the measure of their leaf. Finds the debtors too.
    fn creditors(
        &mut self,
        view: &View,
        earlier: &BTreeMap<Short, Time>,
        plan: &mut PreemptionPlan,
    ) -> Vec<(AppId, f64)> {
        let (mut creditors, mut short_since) = (Vec::new(), BTreeMap::new());
        let mut overdue = |short: Short, amount: f64, timeout_ms: Option<u64>| {
            let Some(timeout_ms) = timeout_ms.filter(|_| amount > SLACK) else { return 0.0 };
            let since = *short_since.entry(short).or_insert(earlier.get(&short).copied().unwrap_or(view.now()));
            if view.now() >= since + timeout_ms { amount } else { 0.0 }
        };
        for leaf in self.tree.all().filter(|queue| queue.config.leaf && queue.running > 0) {
            let (limits, measure) =
                (leaf.config.starvation, |amount: &Resources| self.measure(leaf.config.policy, amount));
            let mut owed = Vec::new();
            for (app, share) in self.app_shares(view, leaf).into_iter().map(|(app, share)| (&view[app], share)) {
                let (has, wants) = (measure(&app.used), measure(&(app.used + app.pending)));
                let short = (share * limits.threshold).min(wants) - has;
                owed.push((
                    app.id,
                    overdue(Short::OfFairShare(app.sequence), short, limits.below_share_ms),
                    wants - has,
                ));
                if leaf.config.preemptable && has > share + SLACK {
                    plan.debtors.insert(app.id, (share, app.used));
                }
            }
            let short = measure(&leaf.min).min(measure(&(leaf.used + leaf.pending))) - measure(&leaf.used);
            let mut rest = overdue(Short::OfMinimum(leaf.id), short, limits.below_minimum_ms);
            rest -= owed.iter().map(|it| it.1).sum::<f64>();
            for (app, amount, pending) in owed {
                let more = rest.min(pending - amount).max(0.0);
                rest -= more;
                creditors.extend((amount + more > 0.0).then_some((app, amount + more)));
            }
        }
        self.preemption.short_since = short_since;
        creditors
    }

    /// The nodes of the last plan go first, so that its notices run their course. With `victim` plugins, a node is then
    /// tried once for each of its containers, from the cheapest in the cluster upwards.
    fn attempts<'a>(&self, round: &'a Round<'_>, plan: &mut PreemptionPlan) -> Vec<Attempt<'a>> {
        let view = round.view();
        let containers: Vec<_> =
            plan.debtors.keys().flat_map(|&app| &view[app].containers).map(|&id| &view[id]).collect();
        let noticed = self.preemption.noticed.iter().map(|&container| view[container].node);
        let first: BTreeSet<_> = noticed.chain(self.preemption.claims.keys().copied()).collect();
        let tasks = containers.iter().filter(|container| !container.master);
        let Some(ranks) = round.rank_victims(tasks.clone().map(|container| container.id)) else {
            let others: BTreeSet<_> = containers.iter().map(|container| container.node).collect();
            return first.iter().chain(others.difference(&first)).map(|&node| (&view[node], u32::MAX)).collect();
        };
        tasks.clone().zip(ranks).for_each(|(container, rank)| plan.ranks[container.id] = rank);
        let mut by_cost = BTreeSet::new();
        by_cost.extend(first.into_iter().map(|node| (0, node)));
        by_cost.extend(tasks.map(|container| (plan.cost(container), container.node)));
        by_cost.into_iter().map(|(cost, node)| (&view[node], cost)).collect()
    }

    fn plan(&mut self, round: &Round<'_>, creditors: Vec<(AppId, f64)>, plan: &mut PreemptionPlan) {
        if creditors.is_empty() {
            return;
        }
        let (view, nodes) = (round.view(), self.attempts(round, plan));
        for (app, mut owed) in creditors {
            for ask in view[app].asks().map(|ask| &view[ask]) {
                let size = self.measure(self.tree[self.apps[app].leaf].config.policy, &ask.size);
                let due = (((owed + SLACK) / size) as u32).min(ask.count);
                // Nothing is killed for a part of a gang.
                if !self.may_have(ask)
                    || view.is_vetoed_everywhere(ask.id)
                    || (ask.gang.is_some() && !(due == ask.count && self.admit_gang(view, ask)))
                {
                    continue;
                }
                // Under a constraint, each container may rule out the next one's node.
                let mut nodes = nodes.iter().peekable();
                for _ in 0..if ask.any_of.is_empty() { due } else { due.min(1) } {
                    while nodes
                        .next_if(|&&(node, most)| plan.steps >= MAX_STEPS || !self.clear(view, ask, node, most, plan))
                        .is_some()
                    {}
                    if nodes.peek().is_none() {
                        break;
                    }
                    owed -= size;
                }
            }
        }
    }

    /// Plans one more container of `ask` on `node`, with victims that cost at `most` so much each. If that cannot be
    /// done, the plan is as it was.
    fn clear(&self, view: &View, ask: &Ask, node: &Node, most: u32, plan: &mut PreemptionPlan) -> bool {
        plan.steps += 1;
        let lineage = || self.tree.lineage(self.apps[ask.app].leaf);
        let left = |queue: &Queue| queue.max - queue.used - plan.gains.get(&queue.id).copied().unwrap_or_default();
        let (claimant, count, mut room) = plan.claims.get(&node.id).copied().unwrap_or((ask.id, 0, node.free()));
        if claimant != ask.id
            || !view.allows(ask.id, node.id)
            || !lineage().all(|it| self.calculator.fits(&ask.size, &left(it)))
        {
            return false;
        }
        let mut containers: Vec<_> = node.containers.iter().map(|&id| &view[id]).collect();
        containers
            .retain(|it| !it.master && it.app != ask.app && !plan.victims.contains(&it.id) && plan.cost(it) <= most);
        containers.sort_unstable_by_key(|it| (plan.cost(it), u64::MAX - it.sequence));
        plan.steps += containers.len();

        let mut taken = Vec::new();
        for container in containers {
            let helps = self.calculator.lacking(&ask.size, &room).overlaps(self.calculator.needs(&container.size));
            if let Some((share, has)) = plan.debtors.get_mut(&container.app).filter(|_| helps)
                && let policy = self.tree[self.apps[container.app].leaf].config.policy
                && self.measure(policy, &(*has - container.size)) >= *share - SLACK
            {
                (*has, room) = (*has - container.size, room + container.size);
                taken.push(container);
            }
        }
        if !self.calculator.fits(&ask.size, &room) {
            taken.into_iter().for_each(|it| _ = plan.debtors.entry(it.app).and_modify(|(_, has)| *has += it.size));
            return false;
        }
        plan.victims.extend(taken.iter().map(|container| container.id));
        plan.claims.insert(node.id, (ask.id, count + 1, room - ask.size));
        lineage().for_each(|queue| *plan.gains.entry(queue.id).or_default() += ask.size);
        true
    }

    fn carry_out(&mut self, round: &mut Round<'_>, plan: PreemptionPlan) {
        for &spared in std::mem::take(&mut self.preemption.noticed).difference(&plan.victims) {
            round.withdraw_notice(spared).ok();
        }
        let (wait_ms, mut is_refused) = (self.config.preemption.map_or(0, |config| config.wait_ms), false);
        for container in plan.victims {
            let Ok(earliest) = round.notice(container) else { break };
            self.preemption.noticed.insert(container);
            let since = round.view()[container].noticed.unwrap_or(round.now());
            // Once the host's rate limit is reached, the rest wait for the next round.
            if !is_refused && round.now() >= earliest.max(since + wait_ms) {
                is_refused = round.preempt(container).is_err();
            }
        }
        self.preemption.claims.clear();
        for (node, (ask, count, _)) in plan.claims {
            self.hold(round, ask, node);
            self.preemption.claims.extend(self.held.contains(&node).then_some((node, count)));
        }
    }
}
