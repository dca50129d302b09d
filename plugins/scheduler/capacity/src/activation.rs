//! Starts applications, within the limits on parallel applications and on the room that AMs take.

use std::collections::{BTreeMap, BTreeSet};

use heddle_plugin_sdk::Time;
use heddle_plugin_sdk::scheduler::{AppId, PartitionId, Resources, Round};

use crate::Capacity;
use crate::accounts::{Account, UserId};
use crate::timers::Timer;
use crate::tree::{Queue, QueueId};

/// An AM limit can also rise because other queues shrink. That is looked for this long after room is freed, and not
/// at each release.
const RETRY_MS: Time = 1000;

/// Higher priority first, then earlier submission.
type ActivationOrder = (std::cmp::Reverse<i32>, u64, AppId);

/// A leaf's inactive applications, grouped so that a limit is tested once for all those that it treats alike.
#[derive(Default)]
pub struct Waiting(BTreeMap<(UserId, PartitionId, Resources), BTreeSet<ActivationOrder>>);

impl Waiting {
    pub fn insert(&mut self, app: AppId, account: &Account) {
        self.0.entry(Self::group(account)).or_default().insert(Self::turn(app, account));
    }

    pub fn remove(&mut self, app: AppId, account: &Account) {
        let group = Self::group(account);
        if self.0.get_mut(&group).is_some_and(|turns| turns.remove(&Self::turn(app, account)) && turns.is_empty()) {
            self.0.remove(&group);
        }
    }

    fn group(account: &Account) -> (UserId, PartitionId, Resources) {
        (account.user, account.master_partition, account.master_size)
    }

    fn turn(app: AppId, account: &Account) -> ActivationOrder {
        (std::cmp::Reverse(account.priority), account.sequence, app)
    }
}

#[derive(Default)]
pub struct Activation {
    /// Leaves in which an application may be able to start.
    to_try: BTreeSet<QueueId>,
    /// Leaves in which none could. Those in the second set met a limit that other leaves share.
    blocked: BTreeSet<QueueId>,
    blocked_by_others: BTreeSet<QueueId>,
    retry_is_set: bool,
    pub active: BTreeSet<AppId>,
    active_by_user: BTreeMap<String, u32>,
}

impl Activation {
    pub fn retry(&mut self, leaf: &Queue) {
        if !leaf.waiting.0.is_empty() {
            self.to_try.insert(leaf.id);
        }
    }

    pub fn retry_all(&mut self) {
        self.retry_is_set = false;
        self.to_try.append(&mut self.blocked);
    }

    pub fn app_left(&mut self, leaf: &Queue) {
        self.retry(leaf);
        self.to_try.append(&mut self.blocked_by_others);
    }

    pub fn count_for_user(&mut self, user: &str, sign: i32) {
        match self.active_by_user.get(user).unwrap_or(&0).strict_add_signed(sign) {
            0 => self.active_by_user.remove(user),
            count => self.active_by_user.insert(user.into(), count),
        };
    }
}

/// Why an application cannot start.
#[derive(Clone, Copy)]
pub enum Gate {
    QueueParallel { queue: QueueId, most: u32 },
    UserParallel { most: u32 },
    QueueMasters { limit: Resources },
    UserMasters { limit: Resources },
}

impl Capacity {
    pub(crate) fn activate_apps(&mut self, round: &mut Round<'_>) {
        // The oldest goes first, since leaves can share a limit.
        let mut next = BTreeSet::new();
        while let Some(leaf) = self.activation.to_try.pop_first() {
            next.extend(self.next_to_start(leaf));
        }
        while let Some((_, app)) = next.pop_first() {
            let leaf = self.apps[app].leaf;
            if self.gate(&self.apps[app]).is_none() {
                if round.activate(app).is_err() {
                    continue;
                }
                self.set_active(round.view(), &round.view()[app]);
            }
            next.extend(self.next_to_start(leaf));
        }
    }

    /// The first application of a leaf that could start, with its sequence.
    fn next_to_start(&mut self, leaf: QueueId) -> Option<(u64, AppId)> {
        let (mut best, mut blocked, mut by_others) = (None::<ActivationOrder>, false, false);
        for &turn in self.tree.get(leaf)?.waiting.0.values().filter_map(BTreeSet::first) {
            if best.is_some_and(|best| best < turn) {
                continue;
            }
            match self.gate(&self.apps[turn.2]) {
                None => best = Some(turn),
                Some(Gate::QueueParallel { queue, .. }) => by_others |= queue != leaf,
                Some(Gate::UserParallel { .. }) => by_others = true,
                Some(Gate::QueueMasters { .. } | Gate::UserMasters { .. }) => blocked = true,
            }
        }
        self.activation.blocked.extend(blocked.then_some(leaf));
        self.activation.blocked_by_others.extend(by_others.then_some(leaf));
        best.map(|(_, sequence, app)| (sequence, app))
    }

    pub(crate) fn gate(&self, account: &Account) -> Option<Gate> {
        let &Account { leaf, user, master_size, master_partition: partition, .. } = account;
        for queue in self.tree.lineage(leaf) {
            if let Some(most) = queue.config.max_parallel_apps.filter(|&most| queue.active_count >= most) {
                return Some(Gate::QueueParallel { queue: queue.id, most });
            }
        }
        let name = &self.users[user].name;
        if let Some(most) = self.config.parallel_apps_of(name)
            && *self.activation.active_by_user.get(name).unwrap_or(&0) >= most
        {
            return Some(Gate::UserParallel { most });
        }
        // However small the limit, a queue may run one application.
        let masters = Some(self.tree[leaf].parts[partition].masters).filter(|&masters| masters != Resources::ZERO)?;
        // Only what this AM needs can hold it back.
        let exceeds = |masters: Resources, limit| !self.config.calculator.fits(&master_size, &(limit - masters));
        let limit = self.master_limit(leaf, partition);
        if exceeds(masters, limit) {
            return Some(Gate::QueueMasters { limit });
        }
        let limit = self.user_master_limit(user, partition);
        exceeds(self.users[user].parts[partition].masters, limit).then_some(Gate::UserMasters { limit })
    }

    pub(crate) fn retry_activation_soon(&mut self, now: Time) {
        if !self.activation.blocked.is_empty() && !std::mem::replace(&mut self.activation.retry_is_set, true) {
            self.timers.set(now + RETRY_MS, Timer::Activation);
        }
    }
}
