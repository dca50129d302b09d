//! Preemption between queues: a leaf below its ideal takes from leaves that are above theirs.
//!
//! A leaf never gains more than its own ideal this way, so what it gains cannot be taken back, and the moves end.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use heddle_plugin_sdk::order::sortable;
use heddle_plugin_sdk::scheduler::{AskId, Container, Each, Kinds, Resources};

use super::ideal::ideals;
use super::plan::{Candidate, Planner, Search, plannable};
use crate::config::Origin;
use crate::limits::{Among, Setting};
use crate::shares::Exact;
use crate::sorting::sort_by_number;
use crate::tree::{Queue, QueueId, ROOT};

/// Allows for the error in an ideal, which is far below one unit of any resource.
const SLACK: f64 = 1e-3;

/// A leaf that is owed room.
struct Creditor {
    leaf: QueueId,
    /// The most that it may come to use.
    target: Exact,
    /// Beyond this, it gains only by the balancing of queues that have their guarantees.
    unbalanced: Exact,
    /// Its asks, the most urgent last, with the number of containers that are not planned yet.
    asks: Vec<(AskId, u32)>,
    search: Option<Search>,
}

impl Planner<'_> {
    /// `leaves` are those that have asks.
    pub(super) fn between_queues(&mut self, leaves: &[QueueId]) {
        let balances = self.config.balance_wait_ms.is_some();
        let may_be_owed = |leaf: &Queue| {
            leaf.parent != Some(ROOT) || self.has_less_than(leaf.id, &leaf.parts[self.partition].due.exact_guaranteed)
        };
        if !balances && !leaves.iter().any(|&leaf| may_be_owed(&self.scheduler.tree[leaf])) {
            return;
        }
        let mut wanted = Each::default();
        leaves.iter().for_each(|&leaf| wanted[leaf] = self.wanted_by(leaf));
        let unbalanced = ideals(self.scheduler, self.partition, &wanted, false);
        let ideals = if balances { &ideals(self.scheduler, self.partition, &wanted, true) } else { &unbalanced };
        let mut creditors: Vec<_> =
            leaves.iter().filter_map(|&leaf| self.creditor(leaf, ideals[leaf], unbalanced[leaf])).collect();
        if creditors.is_empty() {
            return;
        }
        // A reservation was promised for a time, so it is not paid in instalments, nor short by a dead zone.
        let is_reserved =
            |planner: &Planner, it: &Creditor| planner.scheduler.tree[it.leaf].config.origin == Origin::Reserved;
        if creditors.iter().any(|it| is_reserved(self, it) && !it.asks.is_empty()) {
            self.config.dead_zone = 0.0;
        }
        let candidates = self.candidates(ideals);
        if candidates.is_empty() {
            return;
        }
        let yields = |planner: &Planner, container: &Container, lacking: Kinds| {
            let leaf = planner.scheduler.apps[container.app].leaf;
            let used = planner.queue_uses(leaf);
            lacking.iter().any(|kind| container.size[kind] > 0 && used[kind] as f64 > ideals[leaf][kind] + SLACK)
        };
        let owed: f64 = creditors.iter().map(|creditor| self.owed_to(creditor)).sum();
        let budget = owed.min(self.config.per_round) * self.config.natural_termination;
        self.allow_steps(4 * candidates.len() + 200_000);

        // One container at a time, to the leaf that has the least of its target.
        let turn = |planner: &Planner, index: usize, creditor: &Creditor| {
            let has = planner.share(&planner.queue_uses(creditor.leaf));
            Reverse((sortable(has / (has + planner.owed_to(creditor))), index))
        };
        let mut turns: BinaryHeap<_> = creditors.iter().enumerate().map(|(index, it)| turn(self, index, it)).collect();
        while let Some(Reverse((_, index))) = turns.pop().filter(|_| self.step()) {
            let creditor = &mut creditors[index];
            if self.cost >= budget * (1.0 - 1e-9) && !is_reserved(self, creditor) {
                continue;
            }
            let Some((ask, count)) = creditor.asks.pop() else { continue };
            let mut search = creditor.search.take().unwrap_or_else(|| Search::new(ask, 0, f64::INFINITY));

            if let Some(wait_ms) = self.wait_for(creditor, ask) {
                let guaranteed = &self.scheduler.tree[creditor.leaf].parts[self.partition].due.exact_guaranteed;
                (search.wait_ms, search.takes_holds) = (wait_ms, self.stays_within(creditor.leaf, ask, guaranteed));
                if self.make_room(&mut search, &candidates, &yields) && count > 1 {
                    creditor.asks.push((ask, count - 1));
                    creditor.search = Some(search);
                }
            }
            turns.push(turn(self, index, creditor));
        }
    }

    fn has_less_than(&self, leaf: QueueId, amount: &Exact) -> bool {
        let used = self.queue_uses(leaf);
        (0..self.scheduler.config.calculator.kinds).any(|kind| used[kind] as f64 + 1.0 <= amount[kind] + SLACK)
    }

    fn stays_within(&self, leaf: QueueId, ask: AskId, most: &Exact) -> bool {
        let counted = &self.scheduler.asks[ask];
        let after = self.queue_uses(leaf) + counted.size;
        counted.needs.iter().all(|kind| after[kind] as f64 <= most[kind] + SLACK)
    }

    /// What a leaf's active applications ask for, as far as each user could ever be given it, and not what is vetoed on
    /// every node.
    fn wanted_by(&self, leaf: QueueId) -> Resources {
        let scheduler = &*self.scheduler;
        let mut by_user = BTreeMap::<_, Resources>::new();
        for &(_, app) in scheduler.tree[leaf].apps.iter().filter(|&&(_, app)| scheduler.apps[app].active) {
            for ask in self.asks_of(app).filter(|&ask| !self.view.is_vetoed_everywhere(ask)).map(|ask| &self.view[ask])
            {
                *by_user.entry(scheduler.apps[app].user).or_default() += ask.size * ask.count;
            }
        }
        let setting = Setting { partition: self.partition, borrows: false, needs: Kinds::ALL };
        let (calculator, most) = (&scheduler.config.calculator, scheduler.user_limit(leaf, setting, Among::All).most);
        let allowed = |(user, asked): (_, Resources)| {
            let most = calculator.scale_up(&most, scheduler.users[user].weight) + calculator.minimum;
            (most - self.user_uses(user)).zip(asked, |left, asked| left.clamp(0, asked.max(0)))
        };
        by_user.into_iter().map(allowed).sum()
    }

    fn creditor(&mut self, leaf: QueueId, target: Exact, unbalanced: Exact) -> Option<Creditor> {
        if !self.has_less_than(leaf, &target) {
            return None;
        }
        let asks = self.apps_in_order(leaf).into_iter().flat_map(|app| self.asks_of(app));
        let mut asks: Vec<_> = asks.map(|ask| (ask, plannable(&self.view[ask]))).collect();
        asks.retain(|&(ask, _)| !self.view.is_vetoed_everywhere(ask));
        // Nothing is killed for a part of a gang.
        asks.retain(|&(ask, _)| {
            let (ask, used) = (&self.view[ask], self.queue_uses(leaf));
            let after = used + ask.size * ask.count;
            let is_owed =
                self.scheduler.asks[ask.id].needs.iter().all(|kind| after[kind] as f64 <= target[kind] + SLACK);
            ask.gang.is_none()
                || (is_owed && self.scheduler.admit_gang(self.view, ask) && self.scheduler.gangs.has_turn(ask))
        });
        asks.reverse();
        Some(Creditor { leaf, target, unbalanced, asks, search: None })
    }

    /// As a share of the partition.
    fn owed_to(&self, creditor: &Creditor) -> f64 {
        let used = self.queue_uses(creditor.leaf);
        self.share(&self.scheduler.config.calculator.each(|kind| (creditor.target[kind] + SLACK) as i64 - used[kind]))
    }

    /// The notice that the victims of the ask's next container get, if the leaf and the user are owed that container.
    fn wait_for(&self, creditor: &Creditor, ask: AskId) -> Option<u64> {
        let (scheduler, counted) = (&*self.scheduler, &self.scheduler.asks[ask]);
        let (queue, user) = (&scheduler.tree[creditor.leaf], scheduler.apps[counted.app].user);
        let within = |most| self.stays_within(creditor.leaf, ask, most);

        // The user limit as it will be when the leaf has reached its target.
        let calculator = &scheduler.config.calculator;
        let fraction = queue.config.user_minimum.max(1.0 / queue.asking_users.weight().max(f64::MIN_POSITIVE));
        let fair = calculator.each(|kind| (creditor.target[kind] * fraction).ceil() as i64);
        let limit = fair.zip(scheduler.user_limit(creditor.leaf, counted.into(), Among::All).most, i64::min);
        let limit = calculator.share(&limit, &scheduler.pools[self.partition].total, counted.needs);
        if !within(&creditor.target) || scheduler.user_share(user, &self.user_uses(user), counted.into()) > limit {
            None
        } else if within(&creditor.unbalanced) {
            Some(self.config.wait_ms)
        } else {
            self.config.balance_wait_ms
        }
    }

    /// First the holds of leaves that are above their guarantee, which cost no one any work. Then the containers of
    /// leaves above their ideal and the dead zone, from the leaf that is furthest above.
    fn candidates(&mut self, ideals: &Each<QueueId, Exact>) -> Vec<Candidate> {
        let (scheduler, kinds) = (&*self.scheduler, 0..self.scheduler.config.calculator.kinds);
        let outside_dead_zone = |queue: &Queue, used: &Resources, kind: usize| {
            let guaranteed = queue.parts[self.partition].due.exact_guaranteed[kind];
            queue.config.preemptable && used[kind] as f64 > guaranteed * (1.0 + self.config.dead_zone) + SLACK
        };
        let mut candidates = Vec::new();
        for counted in scheduler.holds.holders(self.partition).map(|ask| &scheduler.asks[ask]) {
            let queue = &scheduler.tree[scheduler.apps[counted.app].leaf];
            if kinds.clone().any(|kind| outside_dead_zone(queue, &queue.parts[self.partition].used, kind)) {
                candidates.extend(counted.holds.iter().map(|&node| (node, None)));
            }
        }
        let excess = |queue: &Queue| {
            let (used, total) = (self.queue_uses(queue.id), &scheduler.pools[self.partition].total);
            let above = kinds.clone().filter(|&kind| outside_dead_zone(queue, &used, kind));
            let excess = above.map(|kind| (used[kind] as f64 - ideals[queue.id][kind] - SLACK) / total[kind] as f64);
            Some((excess.fold(0.0, f64::max), queue.id)).filter(|&(excess, _)| excess > 0.0)
        };
        let mut debtors: Vec<_> = scheduler.tree.all().filter(|queue| queue.config.leaf).filter_map(excess).collect();
        sort_by_number(&mut debtors, |&(excess, _)| sortable(-excess));

        let mut apps = Vec::new();
        for (_, leaf) in debtors {
            let mut last_first = self.apps_in_order(leaf);
            last_first.reverse();
            let setting = Setting { partition: self.partition, borrows: false, needs: Kinds::ALL };
            let limit = self.scheduler.user_limit_share(leaf, setting, Among::All);
            // Users above their limit yield first.
            sort_by_number(&mut last_first, |&app| {
                let user = self.scheduler.apps[app].user;
                i64::from(self.scheduler.user_share(user, &self.user_uses(user), setting) <= limit)
            });
            apps.append(&mut last_first);
        }
        candidates.extend(self.victims_among(apps.into_iter()));
        candidates
    }
}
