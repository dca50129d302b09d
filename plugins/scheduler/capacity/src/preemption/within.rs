//! Preemption within a leaf: for a higher priority, for a user below the user limit, and under the `fair` order for an
//! application with less than its user's others. An AM is never a victim here.

use std::collections::BTreeSet;

use heddle_plugin_sdk::scheduler::{AskId, Container};

use super::plan::{Planner, Search, plannable};
use crate::config::WithinQueues;
use crate::limits::Among;
use crate::tree::QueueId;

impl Planner<'_> {
    pub(super) fn within_queue(&mut self, leaf: QueueId, config: WithinQueues) {
        let queue = &self.scheduler.tree[leaf];
        let guaranteed = self.share(&queue.parts[self.partition].due.guaranteed);
        // A leaf that is gaining or losing room is left to settle first.
        if !(queue.config.preemptable && queue.config.preemptable_within)
            || queue.apps.len() < 2
            || self.has_changed(leaf)
            || self.share(&self.queue_uses(leaf)) < guaranteed * config.threshold
        {
            return;
        }
        let budget = (self.cost + guaranteed * config.limit).min(self.config.per_round) * (1.0 - 1e-9);
        let apps = self.apps_in_order(leaf);
        let mut candidates = self.victims_among(apps.iter().rev().copied());
        candidates.retain(|(_, container)| container.is_some_and(|container| !self.view[container].master));
        self.allow_steps(8 * candidates.len() + 200);

        // Where an ask finds no victims, one like it from further down the order will find none either.
        let mut failed = BTreeSet::new();
        for ask in apps.iter().flat_map(|&app| self.asks_of(app)).collect::<Vec<_>>() {
            let (counted, wanted) = (&self.scheduler.asks[ask], &self.view[ask]);
            let account = &self.scheduler.apps[counted.app];
            let anywhere = wanted.relax
                && wanted.node.is_none()
                && wanted.any_of.is_empty()
                && self.view[counted.app].avoids.is_empty();
            let likeness = (account.user, account.priority, counted.size, wanted.class);
            if failed.contains(&likeness) || wanted.gang.is_some() {
                continue;
            }
            let (scheduler, user) = (&*self.scheduler, account.user);
            let shared_limit = scheduler.user_limit_share(leaf, counted.into(), Among::All);
            // A user above that may trade containers between applications, but not gain by it.
            let unchanged = scheduler.user_share(user, &(self.user_uses(user) - counted.size), counted.into());
            let most = scheduler.user_limit(leaf, counted.into(), Among::All).most;
            let most = scheduler.config.calculator.share(&most, &scheduler.pools[self.partition].total, counted.needs);
            let yields =
                |planner: &Planner, container: &Container, _| planner.yields_to(ask, container, shared_limit, config);
            let mut search = Search::new(ask, self.config.wait_ms, shared_limit.max(unchanged.min(most)));
            for _ in 0..plannable(wanted) {
                if self.cost >= budget || !self.step() {
                    return;
                }
                if !self.make_room(&mut search, &candidates, &yields) {
                    failed.extend(anywhere.then_some(likeness));
                    break;
                }
            }
        }
    }

    /// No move that this allows can be followed by its reverse.
    fn yields_to(&self, ask: AskId, container: &Container, user_limit: f64, config: WithinQueues) -> bool {
        let (scheduler, counted) = (&*self.scheduler, &self.scheduler.asks[ask]);
        let (taker, giver) = (&scheduler.apps[counted.app], &scheduler.apps[container.app]);
        let fair = scheduler.tree[taker.leaf].config.order.name == "fair";
        let precedence = if fair { std::cmp::Ordering::Equal } else { taker.priority.cmp(&giver.priority) };
        if taker.user == giver.user {
            let stays_larger = (self.app_uses(container.app) - container.size).memory_mb()
                >= (self.app_uses(counted.app) + counted.size).memory_mb();
            return if fair { stays_larger } else { precedence.is_gt() };
        }
        let share = |user, used| scheduler.user_share(user, &used, counted.into());
        let taker_stays_within = share(taker.user, self.user_uses(taker.user) + counted.size) <= user_limit;
        // YARN's `IntraQueueCandidatesSelector` also spares a container whose loss would leave its user at the limit.
        let giver_stays_above = share(giver.user, self.user_uses(giver.user) - container.size) > user_limit;
        taker_stays_within
            && if config.priority_first && precedence.is_ne() { precedence.is_gt() } else { giver_stays_above }
    }
}
