//! What each user, application and ask has and wants. Every total in the tree changes here, and nowhere else.

use heddle_plugin_sdk::Time;
use heddle_plugin_sdk::scheduler::{App, AppId, AskId, Each, Kinds, NodeId, PartitionId, Resources, VetoGroup, View};

use crate::Capacity;
use crate::order::Ranked;
use crate::slab::handle;
use crate::tree::QueueId;

handle!(UserId);

/// A share or a weight of 1. Sums are kept in whole numbers, so that they do not drift.
pub const WHOLE: f64 = (1_u64 << 40) as f64;

/// A user in one leaf.
pub struct User {
    pub id: UserId,
    pub name: String,
    pub leaf: QueueId,
    pub weight: f64,
    pub app_count: u32,
    /// The asks of the user's active applications that want more.
    pub open_asks: u32,
    pub parts: Each<PartitionId, UserPart>,
}

#[derive(Default)]
pub struct UserPart {
    /// Containers and holds.
    pub used: Resources,
    pub held: Resources,
    pub masters: Resources,
    /// The dominant shares of `used`, and of the containers alone, in units of [`WHOLE`].
    share: i64,
    running_share: i64,
}

/// Some of a leaf's users.
#[derive(Default)]
pub struct Crowd {
    pub count: i64,
    weight: i128,
}

impl Crowd {
    fn add(&mut self, user: &User, sign: i64) {
        self.count += sign;
        self.weight += i128::from(sign) * i128::from((user.weight * WHOLE) as i64);
    }

    pub fn weight(&self) -> f64 {
        self.weight as f64 / WHOLE
    }
}

/// An application in its leaf. It repeats what the view will have lost by the time that the application leaves.
pub struct Account {
    pub leaf: QueueId,
    pub user: UserId,
    pub sequence: u64,
    pub priority: i32,
    pub active: bool,
    pub master_size: Resources,
    pub master_partition: PartitionId,
    /// Its containers, by the partition of their nodes.
    pub used: Each<PartitionId, Resources>,
    pub rank: Ranked,
    pub stale: bool,
}

/// An ask, as far as it has been counted.
pub struct CountedAsk {
    pub app: AppId,
    pub size: Resources,
    pub needs: Kinds,
    pub veto_group: VetoGroup,
    pub partition: PartitionId,
    /// Its place among its application's asks.
    pub order: [i64; 3],
    pub may_borrow: bool,
    pub count: u32,
    /// Whether it is among its user's `open_asks`.
    pub open: bool,
    /// The nodes that are held for it.
    pub holds: Vec<NodeId>,
    /// How many of its containers preemption is making room for.
    pub claims: u32,
    /// When it began to wait for a node near its data.
    pub waiting_since: Time,
    /// The preferred host that served it last, after which the next search starts.
    pub last_host: String,
}

impl Capacity {
    /// Opens an account in `leaf`, with all that the application has.
    pub(crate) fn join(&mut self, view: &View, app: &App, leaf: QueueId) {
        let account = Account {
            leaf,
            user: self.user_in(leaf, &app.user),
            sequence: app.sequence,
            priority: app.priority,
            active: false,
            master_size: app.master_size,
            master_partition: app.master_partition,
            used: Each::default(),
            rank: Ranked::default(),
            stale: false,
        };
        self.users[account.user].app_count += 1;
        self.tree[leaf].apps.insert((app.sequence, app.id));
        self.tree[leaf].waiting.insert(app.id, &account);
        self.activation.retry(&self.tree[leaf]);
        self.apps.insert(app.id, account);
        self.count_app(view, leaf, app.sequence, 1);
        for &container in &app.containers {
            self.charge_app(app.id, view[view[container].node].partition, view[container].size);
        }
        app.asks().for_each(|ask| self.add_ask(view, ask));
        if app.active {
            self.set_active(view, app);
        }
    }

    /// Closes an application's account, if it has one.
    pub(crate) fn leave(&mut self, view: &View, app: &App) {
        let Some(&Account { leaf, user, sequence, active, .. }) = self.apps.get(app.id) else { return };
        app.asks().for_each(|ask| self.remove_ask(ask));
        for partition in self.pools.ids() {
            let used = self.apps[app.id].used[partition];
            if used != Resources::ZERO {
                self.charge_app(app.id, partition, Resources::ZERO - used);
            }
        }
        if active {
            self.count_active(app.id, -1);
        } else {
            self.tree[leaf].waiting.remove(app.id, &self.apps[app.id]);
        }
        self.unlist_app(app.id);
        self.apps.remove(app.id);
        self.tree[leaf].apps.remove(&(sequence, app.id));
        self.count_app(view, leaf, sequence, -1);
        self.activation.app_left(&self.tree[leaf]);
        self.users[user].app_count -= 1;
        if self.users[user].app_count == 0 {
            self.uncap_user(user);
            let user = self.users.take(user);
            self.tree[leaf].all_users.add(&user, -1);
            self.tree[leaf].users.remove(&user.name);
        }
    }

    fn user_in(&mut self, leaf: QueueId, name: &str) -> UserId {
        let queue = &mut self.tree[leaf];
        *queue.users.entry(name.into()).or_insert_with(|| {
            let weight = queue.config.user_weights.get(name).copied().unwrap_or(1.0);
            let parts = Each::default();
            let user =
                self.users.add(|id| User { id, name: name.into(), leaf, weight, app_count: 0, open_asks: 0, parts });
            queue.all_users.add(&self.users[user], 1);
            user
        })
    }

    fn count_app(&mut self, view: &View, leaf: QueueId, sequence: u64, sign: i32) {
        self.tree.for_lineage(leaf, |queue| {
            let was_empty = queue.app_count == 0;
            queue.app_count = queue.app_count.strict_add_signed(sign);
            // A stopped queue is shown as draining while it has applications.
            self.queues_changed |= queue.config.stopped && was_empty != (queue.app_count == 0);
        });
        self.note_use(view, leaf, sequence);
    }

    pub(crate) fn set_active(&mut self, view: &View, app: &App) {
        let account = &mut self.apps[app.id];
        self.tree[account.leaf].waiting.remove(app.id, account);
        account.active = true;
        self.count_active(app.id, 1);
        app.asks().for_each(|ask| self.recount_ask(ask, view[ask].count));
    }

    fn count_active(&mut self, app: AppId, sign: i32) {
        let Account { leaf, user, master_size, master_partition, .. } = self.apps[app];
        let charge = master_size.map(|amount| amount * i64::from(sign));
        self.tree[leaf].parts[master_partition].masters += charge;
        self.users[user].parts[master_partition].masters += charge;
        self.tree.for_lineage(leaf, |queue| queue.active_count = queue.active_count.strict_add_signed(sign));
        self.activation.count_for_user(&self.users[user].name, sign);
        if sign > 0 {
            self.activation.active.insert(app);
        } else {
            self.activation.active.remove(&app);
        }
    }

    pub(crate) fn add_ask(&mut self, view: &View, id: AskId) {
        let ask = &view[id];
        if self.apps.get(ask.app).is_none() {
            return;
        }
        let counted = CountedAsk {
            app: ask.app,
            size: ask.size,
            needs: self.config.calculator.needs(&ask.size),
            veto_group: ask.veto_group,
            partition: ask.partition,
            order: [ask.priority.into(), ask.request_id, 0],
            may_borrow: ask.partition == PartitionId::DEFAULT && !ask.master && ask.gang.is_none(),
            count: 0,
            open: false,
            holds: Vec::new(),
            claims: 0,
            waiting_since: ask.since,
            last_host: String::new(),
        };
        self.asks.insert(id, counted);
        if ask.gang.is_some() {
            self.gang_lines.to_review.insert(id);
        }
        self.constrained.extend((!ask.any_of.is_empty()).then_some(id));
        self.open_lanes(id);
        self.recount_ask(id, ask.count);
    }

    pub(crate) fn remove_ask(&mut self, ask: AskId) {
        let Some(counted) = self.asks.get(ask) else { return };
        for node in counted.holds.clone() {
            self.forget_hold(node);
        }
        self.forget_claims_of(ask);
        self.recount_ask(ask, 0);
        self.asks.remove(ask);
        self.constrained.remove(&ask);
    }

    /// Brings the totals and the lanes in line with an ask's count, its holds and its application's activation.
    pub(crate) fn recount_ask(&mut self, ask: AskId, count: u32) {
        let counted = &mut self.asks[ask];
        if count == 0 {
            self.gang_lines.parked.remove(counted.app, ask);
        }
        let Account { leaf, user, active, .. } = self.apps[counted.app];
        let (app, partition) = (counted.app, counted.partition);
        let change = counted.size * count - counted.size * counted.count;
        let open = active && count > 0;
        let was_open = std::mem::replace(&mut counted.open, open);
        counted.count = count;
        self.tree.for_lineage(leaf, |queue| queue.parts[partition].pending += change);
        if open != was_open {
            self.count_open_ask(user, if open { 1 } else { -1 });
        }
        self.usage_changed(app, partition);
        self.list_ask(ask);
    }

    fn count_open_ask(&mut self, id: UserId, sign: i32) {
        let user = &mut self.users[id];
        let was_asking = user.open_asks > 0;
        user.open_asks = user.open_asks.strict_add_signed(sign);
        if was_asking == (user.open_asks > 0) {
            return;
        }
        let leaf = user.leaf;
        self.tree[leaf].asking_users.add(user, sign.into());
        for partition in self.pools.ids() {
            let used = self.users[id].parts[partition].used;
            self.tree[leaf].parts[partition].used_by_asking += used.map(|amount| amount * i64::from(sign));
            self.unstall(leaf, partition);
        }
    }

    /// Counts a container, or with a negative amount its end.
    pub(crate) fn charge_app(&mut self, app: AppId, partition: PartitionId, amount: Resources) {
        if let Some(account) = self.apps.get_mut(app) {
            account.used[partition] += amount;
            self.charge(app, partition, amount);
        }
    }

    /// Counts a hold, or with a negative amount its end.
    pub(crate) fn charge_hold(&mut self, app: AppId, partition: PartitionId, amount: Resources) {
        let Account { leaf, user, .. } = self.apps[app];
        self.tree.for_lineage(leaf, |queue| queue.parts[partition].held += amount);
        self.users[user].parts[partition].held += amount;
        self.charge(app, partition, amount);
    }

    fn charge(&mut self, app: AppId, partition: PartitionId, amount: Resources) {
        let Account { leaf, user, .. } = self.apps[app];
        self.tree.for_lineage(leaf, |queue| queue.parts[partition].used += amount);
        self.users[user].parts[partition].used += amount;
        if self.users[user].open_asks > 0 {
            self.tree[leaf].parts[partition].used_by_asking += amount;
        }
        self.remeasure_user(user, partition);
        self.usage_changed(app, partition);
    }

    fn remeasure_user(&mut self, id: UserId, partition: PartitionId) {
        let user = &mut self.users[id];
        let part = &mut user.parts[partition];
        let [share, running] = [part.used, part.used - part.held].map(|amount| {
            let share = self.config.calculator.share(&amount, &self.pools[partition].total, Kinds::ALL);
            // The cap matters only while a partition is far smaller than what runs in it.
            (share.min(1000.0) * WHOLE) as i64
        });
        let sums = &mut self.tree[user.leaf].parts[partition];
        sums.user_shares += share - std::mem::replace(&mut part.share, share);
        sums.running_user_shares += running - std::mem::replace(&mut part.running_share, running);
        self.uncap_user(id);
    }

    /// Follows a change in the partition's size.
    pub(crate) fn remeasure_users(&mut self, partition: PartitionId) {
        let present = self.users.values().filter(|user| user.parts[partition].used != Resources::ZERO);
        for user in present.map(|user| user.id).collect::<Vec<_>>() {
            self.remeasure_user(user, partition);
        }
    }
}
