//! Starts applications within the limits on running ones, and their AMs within each leaf's AM share.

use std::collections::{BTreeMap, BTreeSet};

use heddle_plugin_sdk::scheduler::{App, AppId, Ask, Reason, Resources, Round, why};

use crate::Fair;
use crate::config::Policy;

#[derive(Default)]
pub struct Starting {
    /// By their sequence: those that have yet to be tried, and those that a limit has stopped.
    untried: BTreeSet<(u64, AppId)>,
    stopped: BTreeSet<(u64, AppId)>,
    running_by_user: BTreeMap<String, u32>,
}

impl Starting {
    pub fn wait(&mut self, app: &App) {
        self.untried.insert((app.sequence, app.id));
    }

    pub fn forget(&mut self, app: &App) {
        self.untried.remove(&(app.sequence, app.id));
        self.stopped.remove(&(app.sequence, app.id));
    }

    pub fn count(&mut self, user: &str, step: i32) {
        let count = self.running_by_user.entry(user.into()).or_default();
        *count = count.strict_add_signed(step);
        if *count == 0 {
            self.running_by_user.remove(user);
        }
        if step < 0 {
            self.untried.append(&mut self.stopped);
        }
    }
}

impl Fair {
    pub(crate) fn start_apps(&mut self, round: &mut Round<'_>) {
        while let Some((sequence, app)) = self.starting.untried.pop_first() {
            if self.is_at_app_limit(&round.view()[app]) {
                self.starting.stopped.insert((sequence, app));
            } else if round.activate(app).is_ok() {
                self.set_running(&round.view()[app], true);
                self.recount(&round.view()[app]);
            }
        }
    }

    fn is_at_app_limit(&self, app: &App) -> bool {
        self.user_at_limit(&app.user).is_some()
            || self.tree.lineage(self.apps[app.id].leaf).any(|queue| queue.running >= queue.config.max_apps)
    }

    fn user_at_limit(&self, user: &str) -> Option<u32> {
        let most = *self.config.max_apps_by_user.get(user).unwrap_or(&self.config.defaults.user_max_apps);
        (*self.starting.running_by_user.get(user).unwrap_or(&0) >= most).then_some(most)
    }

    pub(crate) fn explain_app_limit(&self, app: &App) -> Option<Reason> {
        if let Some(most) = self.user_at_limit(&app.user) {
            let message = format!("User {} already runs the maximum of {most} applications.", app.user);
            let setting = format!("maxRunningApps of user {} in {}", app.user, self.config.file);
            return Some(Reason::new("user-parallel-applications", message, setting));
        }
        let full = &self.tree.lineage(self.apps[app.id].leaf).find(|it| it.running >= it.config.max_apps)?.config;
        let message = format!("Queue {} already runs its maximum of {} applications.", full.path, full.max_apps);
        Some(Reason::new("parallel-applications", message, self.config.queue_setting(full, "maxRunningApps")))
    }

    /// The leaf's limit on AMs, if this ask is for one that would pass it. However small it is, one AM may run.
    pub(crate) fn over_master_share(&self, ask: &Ask) -> Option<Resources> {
        let leaf = &self.tree[self.apps[ask.app].leaf];
        let fraction = leaf.config.master_share.filter(|_| ask.master && leaf.masters != Resources::ZERO)?;
        // As in YARN, a resource that the policy does not divide is limited only by the queue's maximum.
        let is_divided = |kind: usize| (kind == 0 || leaf.config.policy == Policy::Drf) && leaf.fair_share[kind] > 0;
        let base = |kind| if is_divided(kind) { leaf.fair_share[kind] } else { leaf.max[kind].min(self.total[kind]) };
        let limit = self.calculator.each(|kind| (base(kind) as f64 * fraction - 1e-6).ceil() as i64);
        (!self.calculator.fits(&ask.size, &(limit - leaf.masters))).then_some(limit)
    }

    pub(crate) fn explain_master_share(&self, ask: &Ask) -> Option<Reason> {
        let (limit, leaf) = (self.over_master_share(ask)?, &self.tree[self.apps[ask.app].leaf]);
        let [used, limit, size] = [leaf.masters, limit, ask.size].map(|amount| why::show(&self.calculator, &amount));
        let message = format!(
            "The AMs in queue {} take {used} of the {limit} allowed, and its own needs {size}.",
            leaf.config.path
        );
        Some(Reason::new("am-share", message, self.config.queue_setting(&leaf.config, "maxAMShare")))
    }
}
