//! Keeps the lanes in step with the accounts.
//!
//! A change only marks what it touched. The order plugins are asked just before the next decision, so a batch of
//! releases in one queue costs one call for each level of the tree.

use heddle_plugin_sdk::Time;
use heddle_plugin_sdk::order::{Key, QueueStanding, sortable};
use heddle_plugin_sdk::scheduler::{AppId, AskId, Kinds, PartitionId, View};

use crate::Capacity;
use crate::accounts::{Account, UserId};
use crate::lanes::{AskLane, Rank, Trigger};
use crate::limits::Among;
use crate::timers::{Timer, Timers};
use crate::tree::QueueId;

#[derive(Default)]
pub struct Stale {
    apps: Vec<AppId>,
    queues: Vec<(QueueId, PartitionId)>,
}

/// An order plugin's last key for something.
#[derive(Clone, Copy, Default)]
pub struct Ranked {
    key: [i64; 3],
    valid_until: Time,
    ignores_usage: bool,
    fresh: bool,
}

impl Ranked {
    fn renew(&mut self, key: Key, now: Time, timers: &mut Timers, timer: Timer) {
        if self.valid_until != 0 {
            timers.cancel(self.valid_until, timer);
        }
        // A key that has already run out would have the scheduler spin.
        let valid_until = if key.valid_until == 0 { 0 } else { key.valid_until.max(now + 1) };
        if valid_until != 0 {
            timers.set(valid_until, timer);
        }
        *self = Ranked { key: key.rank(), valid_until, ignores_usage: key.ignores_usage, fresh: true };
    }
}

impl Capacity {
    /// Makes sure that each lane in which the ask belongs exists.
    pub(crate) fn open_lanes(&mut self, ask: AskId) {
        let counted = &self.asks[ask];
        let lenders = self.pools.ids().filter(|&partition| counted.may_borrow && self.pools[partition].lends);
        for (partition, borrows) in lenders.map(|partition| (partition, true)).chain([(counted.partition, false)]) {
            let same = |lane: &AskLane| (lane.partition, lane.borrows) == (partition, borrows) && lane.is_for(counted);
            if !self.lanes.iter().any(same) {
                self.lanes.push(AskLane::new(partition, borrows, counted.needs, counted.veto_group));
            }
        }
    }

    /// Puts an ask into its application's lines, or takes it out.
    pub(crate) fn list_ask(&mut self, ask: AskId) {
        let counted = &self.asks[ask];
        let mut changed = Vec::new();
        for lane in self.lanes.iter_mut().filter(|lane| lane.is_for(counted)) {
            let served_here = match lane.borrows {
                true => self.pools[lane.partition].lends,
                false => counted.count as usize > counted.holds.len(),
            };
            if !counted.open {
                lane.unpark(ask);
            }
            let (ready, entry) = (counted.open && served_here && !lane.is_parked(ask), ((counted.order, 0), ask.0));
            let members = &mut lane.apps[counted.app].members;
            let moved = if ready { members.insert(entry) } else { members.remove(&entry) };
            changed.extend(moved.then_some(lane.partition));
        }
        let app = counted.app;
        for partition in changed {
            self.relist_app_later(app);
            self.unstall(self.apps[app].leaf, partition);
        }
    }

    /// Follows a change in which nodes are vetoed for an ask. It keeps its holds, its claims and its wait for locality.
    pub(crate) fn reclassify_ask(&mut self, view: &View, ask: AskId) {
        let Some(counted) = self.asks.get_mut(ask) else { return };
        if counted.veto_group != view[ask].veto_group {
            // An ask that is not open leaves its lanes.
            let open = std::mem::replace(&mut counted.open, false);
            self.list_ask(ask);
            (self.asks[ask].open, self.asks[ask].veto_group) = (open, view[ask].veto_group);
            self.open_lanes(ask);
        }
        self.review_holds(ask);
        self.wake_ask(ask);
    }

    pub(crate) fn park(&mut self, lane: usize, ask: AskId, triggers: Vec<Trigger>) {
        self.lanes[lane].park(ask, triggers);
        self.list_ask(ask);
    }

    pub(crate) fn wake_ask(&mut self, ask: AskId) {
        if let Some(counted) = self.asks.get(ask) {
            self.gang_lines.parked.remove(counted.app, ask);
            self.lanes.iter_mut().for_each(|lane| lane.unpark(ask));
            self.list_ask(ask);
        }
    }

    /// A container with tags can open a node to an ask, or close one, far from where it runs.
    pub(crate) fn review_constraints(&mut self, view: &View) {
        if std::mem::replace(&mut self.seen_tags, view.tags_version()) != view.tags_version() {
            for ask in self.constrained.clone() {
                self.review_holds(ask);
                self.wake_ask(ask);
            }
        }
    }

    pub(crate) fn wake(&mut self, partition: PartitionId, trigger: &Trigger) {
        let lanes = self.lanes.iter().filter(|lane| lane.partition == partition);
        for ask in lanes.flat_map(|lane| lane.parked_for(trigger)).collect::<Vec<_>>() {
            self.wake_ask(ask);
        }
    }

    /// Notes that an application's use, or what it has pending, has changed in a partition.
    pub(crate) fn usage_changed(&mut self, app: AppId, partition: PartitionId) {
        let account = &mut self.apps[app];
        let leaf = account.leaf;
        if !account.rank.ignores_usage {
            self.rerank_app(app);
        }
        self.tree.for_lineage(leaf, |queue| {
            let rank = &mut queue.parts[partition].rank;
            rank.fresh &= rank.ignores_usage;
        });
        self.unstall(leaf, partition);
    }

    /// Lets the queues above a leaf try again, since they may have more room or another ask at their head.
    pub(crate) fn unstall(&mut self, leaf: QueueId, partition: PartitionId) {
        self.tree.for_lineage(leaf, |queue| queue.parts[partition].stalled = Kinds::NONE);
        self.relist_later(leaf, partition);
    }

    pub(crate) fn rerank_app(&mut self, app: AppId) {
        if let Some(account) = self.apps.get_mut(app) {
            account.rank.fresh = false;
            self.relist_app_later(app);
            // Their places in line went by the old rank.
            self.gang_lines.parked.of_app(app).into_iter().for_each(|ask| self.wake_ask(ask));
        }
    }

    pub(crate) fn rerank_queue(&mut self, queue: QueueId, partition: PartitionId) {
        if self.tree.get(queue).is_some() {
            self.tree[queue].parts[partition].rank.fresh = false;
            self.unstall(queue, partition);
        }
    }

    fn relist_app_later(&mut self, app: AppId) {
        if !std::mem::replace(&mut self.apps[app].stale, true) {
            self.stale.apps.push(app);
        }
    }

    pub(crate) fn relist_later(&mut self, queue: QueueId, partition: PartitionId) {
        if !std::mem::replace(&mut self.tree[queue].parts[partition].stale, true) {
            self.stale.queues.push((queue, partition));
        }
    }

    /// Takes an application that has no asks left out of every lane.
    pub(crate) fn unlist_app(&mut self, app: AppId) {
        (0..self.lanes.len()).for_each(|lane| self.seat_app(lane, app, None));
    }

    fn seat_app(&mut self, index: usize, app: AppId, rank: Option<Rank>) {
        let (lane, Account { leaf, user, .. }) = (&mut self.lanes[index], &self.apps[app]);
        if lane.apps[app].listed != rank {
            let old = lane.apps[app].list(rank);
            lane.users[*user].reseat(app.0, old, rank);
            lane.relist_user(*user, *leaf);
            let (leaf, partition) = (*leaf, lane.partition);
            self.unstall(leaf, partition);
        }
    }

    /// Takes a user out of a lane until the leaf's limit has risen to `until`, or the user's own use changes.
    pub(crate) fn cap_user(&mut self, lane: usize, user: UserId, until: f64) {
        let leaf = self.users[user].leaf;
        self.lanes[lane].set_cap(user, leaf, Some(sortable(until)));
        self.relist_later(leaf, self.lanes[lane].partition);
    }

    pub(crate) fn uncap_user(&mut self, user: UserId) {
        let leaf = self.users[user].leaf;
        for lane in 0..self.lanes.len() {
            if self.lanes[lane].capped_at[user].is_some() {
                self.lanes[lane].set_cap(user, leaf, None);
                self.relist_later(leaf, self.lanes[lane].partition);
            }
        }
    }

    /// Brings every line up to date.
    pub(crate) fn refresh_order(&mut self, view: &View) {
        while let Some(app) = self.stale.apps.pop() {
            let Some(account) = self.apps.get_mut(app) else { continue };
            account.stale = false;
            for lane in 0..self.lanes.len() {
                let rank = self.lanes[lane].apps[app].first().map(|_| self.app_rank(view, app));
                self.seat_app(lane, app, rank);
            }
        }
        while let Some((queue, partition)) = self.stale.queues.pop() {
            if self.tree.get(queue).is_none() {
                continue;
            }
            self.tree[queue].parts[partition].stale = false;
            for lane in 0..self.lanes.len() {
                if self.lanes[lane].partition == partition {
                    self.release_users(lane, queue);
                    self.relist_lineage(view, lane, queue);
                }
            }
        }
    }

    /// Brings back the capped users whom the leaf's limit now admits.
    fn release_users(&mut self, index: usize, leaf: QueueId) {
        let lane = &self.lanes[index];
        if lane.capped[leaf].is_empty() {
            return;
        }
        let limit = sortable(self.user_limit_share(leaf, lane.into(), Among::Asking));
        let lane = &mut self.lanes[index];
        while let Some(&(_, user)) = lane.capped[leaf].first().filter(|&&(until, _)| until <= limit) {
            lane.set_cap(user, leaf, None);
        }
    }

    pub(crate) fn is_stalled(&self, lane: &AskLane, queue: QueueId) -> bool {
        !lane.borrows && self.tree[queue].parts[lane.partition].stalled.overlaps(lane.needs)
    }

    fn relist_lineage(&mut self, view: &View, index: usize, mut queue: QueueId) {
        while let Some(parent) = self.tree[queue].parent {
            let lane = &self.lanes[index];
            let ready = !lane.queues[queue].members.is_empty() && !self.is_stalled(lane, queue);
            let partition = lane.partition;
            let rank = ready.then(|| self.queue_rank(view, queue, partition));
            let lane = &mut self.lanes[index];
            let old = lane.queues[queue].list(rank);
            lane.queues[parent].reseat(queue.0, old, rank);
            queue = parent;
        }
    }

    pub(crate) fn app_rank(&mut self, view: &View, app: AppId) -> Rank {
        let account = &mut self.apps[app];
        if let Some(ranker) = self.tree[account.leaf].app_ranker.as_ref().filter(|_| !account.rank.fresh) {
            account.rank.renew(ranker.rank_app(view, &view[app]), view.now(), &mut self.timers, Timer::RankApp(app));
        }
        (account.rank.key, account.sequence)
    }

    fn queue_rank(&mut self, view: &View, id: QueueId, partition: PartitionId) -> Rank {
        let (queue, pool) = (&self.tree[id], &self.pools[partition]);
        let part = &queue.parts[partition];
        if let Some(ranker) = queue.ranker.as_ref().filter(|_| !part.rank.fresh) {
            let share = |amount| self.config.calculator.share(amount, &pool.total, Kinds::ALL);
            let key = ranker.rank_queue(QueueStanding {
                now: view.now(),
                priority: queue.config.priority,
                used: share(&part.used),
                pending: share(&part.pending),
                guaranteed: share(&part.due.guaranteed),
                maximum: share(&part.due.maximum),
                has_access: queue.config.partitions.allows(&pool.label),
            });
            let timer = Timer::RankQueue(id, partition);
            self.tree[id].parts[partition].rank.renew(key, view.now(), &mut self.timers, timer);
        }
        (self.tree[id].parts[partition].rank.key, id.0.into())
    }
}
