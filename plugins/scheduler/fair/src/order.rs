//! Keeps the applications that want more in line. Each queue stands in its parent's line while its own is not empty, so
//! the next to be served is the first of the first, all the way down.
//!
//! The ranks are those of YARN's `FairSharePolicy`, `DominantResourceFairnessPolicy` and `FifoPolicy`.

use heddle_plugin_sdk::order::sortable;
use heddle_plugin_sdk::scheduler::{App, AppId, Resources, View};

use crate::Fair;
use crate::config::Policy;
use crate::tree::{QueueId, ROOT};

/// Lower goes first.
pub type Rank = [i64; 4];

/// The applications that are out of line.
#[derive(Default)]
pub struct Aside {
    /// Until the next turn.
    for_room: Vec<AppId>,
    /// Until an AM has ended or the shares have changed.
    for_masters: Vec<AppId>,
    pub masters_may_start: bool,
}

/// A queue or an application among its siblings.
struct Contender {
    used: Resources,
    min: Resources,
    weight: f64,
    /// Breaks ties.
    age: i64,
}

impl Fair {
    /// How large an amount is to a policy, as a fraction of the cluster.
    pub(crate) fn measure(&self, policy: Policy, amount: &Resources) -> f64 {
        match policy {
            Policy::Drf => amount.dominant_share(&self.total),
            _ => amount.memory_mb() as f64 / self.total.memory_mb().max(1) as f64,
        }
    }

    pub(crate) fn app_weight(&self, app: &App) -> f64 {
        let demand = (app.used + app.pending).memory_mb();
        if self.config.size_based_weight { (1.0 + demand as f64).log2() } else { 1.0 }
    }

    /// Those below their minimum go first, by the part of it that they have. The rest go by what they have per weight.
    fn rank(&self, policy: Policy, Contender { used, min, weight, age }: Contender) -> Rank {
        let share = |kind: usize| used[kind] as f64 / self.total[kind].max(1) as f64;
        let (mut first, mut second) = (0, None);
        for kind in (1..self.calculator.kinds).filter(|_| policy == Policy::Drf) {
            if share(kind) > share(first) {
                second = Some(std::mem::replace(&mut first, kind));
            } else if second.is_none_or(|second| share(kind) > share(second)) {
                second = Some(kind);
            }
        }
        // Single precision, so that equal ratios tie although their divisions round differently.
        let field = |ratio: f64| sortable((ratio as f32).into());
        match policy {
            Policy::Fifo => [0, 0, 0, age],
            _ if used[first] < min[first] => [0, field(used[first] as f64 / min[first] as f64), 0, age],
            _ if weight > 0.0 => [1, field(share(first) / weight), field(second.map_or(0.0, share) / weight), age],
            _ => [2, field(share(first)), 0, age],
        }
    }

    pub(crate) fn relist_app(&mut self, app: &App) {
        let account = &self.apps[app.id];
        let (leaf, used, age) = (account.leaf, account.used, app.sequence as i64);
        let rank = (account.pending != Resources::ZERO && !account.aside).then(|| {
            let contender = Contender { used, min: Resources::ZERO, weight: self.app_weight(app), age };
            self.rank(self.tree[leaf].config.policy, contender)
        });
        let old = std::mem::replace(&mut self.apps[app.id].listed, rank);
        self.reseat(leaf, app.id.0, old, rank);

        let mut id = leaf;
        while let Some(parent) = self.tree[id].parent {
            let queue = &self.tree[id];
            let policy = self.tree[parent].config.policy;
            let is_ready =
                !queue.line.is_empty() && self.calculator.fits(&self.calculator.minimum, &(queue.max - queue.used));
            // The file's queues are numbered from its end, so this favours the first.
            let (used, weight, age) = (queue.used, queue.config.weight, -i64::from(id.0));
            let min = if policy == Policy::Drf { queue.min } else { queue.min.zip(used + queue.pending, i64::min) };
            let rank = is_ready.then(|| self.rank(policy, Contender { used, min, weight, age }));
            let old = std::mem::replace(&mut self.tree[id].listed, rank);
            self.reseat(parent, id.0, old, rank);
            id = parent;
        }
    }

    fn reseat(&mut self, queue: QueueId, member: u32, from: Option<Rank>, to: Option<Rank>) {
        if from != to {
            let line = &mut self.tree[queue].line;
            from.map(|rank| line.remove(&(rank, member)));
            line.extend(to.map(|rank| (rank, member)));
        }
    }

    pub(crate) fn first_in_line(&self) -> Option<AppId> {
        let mut queue = &self.tree[ROOT];
        while !queue.config.leaf {
            queue = &self.tree[QueueId(queue.line.first()?.1)];
        }
        Some(AppId(queue.line.first()?.1))
    }

    pub(crate) fn set_aside(&mut self, app: &App, for_masters: bool) {
        if for_masters { &mut self.aside.for_masters } else { &mut self.aside.for_room }.push(app.id);
        self.apps[app.id].aside = true;
        self.relist_app(app);
    }

    pub(crate) fn bring_back(&mut self, view: &View) {
        if std::mem::take(&mut self.aside.masters_may_start) {
            self.aside.for_room.append(&mut self.aside.for_masters);
        }
        for app in std::mem::take(&mut self.aside.for_room) {
            if let Some(account) = self.apps.get_mut(app) {
                account.aside = false;
                self.relist_app(&view[app]);
            }
        }
    }
}
