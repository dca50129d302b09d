//! Turns each of the host's changes into the totals of an application and its queues. No decision is made here.

use heddle_plugin_sdk::scheduler::{App, AppId, Event, Resources, View};

use crate::Fair;
use crate::order::Rank;
use crate::tree::QueueId;

/// An application in its leaf, as far as it has been counted.
pub struct Account {
    pub leaf: QueueId,
    pub running: bool,
    pub used: Resources,
    pub pending: Resources,
    /// Its AM's container.
    pub master: Resources,
    pub listed: Option<Rank>,
    /// It is out of line, since it could not be served.
    pub aside: bool,
}

impl Fair {
    pub(crate) fn hear(&mut self, view: &View, event: &Event) {
        let app = match *event {
            Event::AppAdded(app) => return self.join(view, &view[app]),
            Event::AppChanged { app, ref old_queue, was_active, .. } => {
                if (old_queue, was_active) != (&view[app].queue, view[app].active) {
                    self.leave(view, &view[app]);
                    self.join(view, &view[app]);
                }
                return;
            }
            Event::AppRemoved(ref app) => return self.leave(view, app),
            Event::QueueRestored { ref path, .. } => {
                let queue = self.tree.leaf_for(&self.config.defaults, path, &self.total);
                return queue.into_iter().for_each(|queue| self.tree.sweep_later(queue, view.now()));
            }
            Event::HoldSet(node) => return self.held.extend([node]),
            Event::HoldRemoved { node, .. } => return self.forget_hold(node),
            Event::NoticeSet(container) => return self.preemption.noticed.extend([container]),
            Event::NoticeRemoved(container) => {
                self.preemption.noticed.remove(&container);
                return;
            }
            Event::AskAdded(ask) | Event::AskCount { ask, .. } => view[ask].app,
            Event::AskRemoved(ref ask) => ask.app,
            Event::ContainerResized { container, .. } => view[container].app,
            Event::ContainerAdded(container) => {
                if view[container].master {
                    self.count_master(view[container].app, view[container].size);
                }
                view[container].app
            }
            Event::ContainerRemoved(ref container) => {
                self.preemption.noticed.remove(&container.id);
                if container.master {
                    self.count_master(container.app, Resources::ZERO);
                    self.aside.masters_may_start = true;
                }
                container.app
            }
            _ => return,
        };
        self.recount(&view[app]);
    }

    fn join(&mut self, view: &View, app: &App) {
        let Some(leaf) = self.tree.leaf_for(&self.config.defaults, &app.queue, &self.total) else { return };
        let [used, pending, master] = [Resources::ZERO; 3];
        self.apps.insert(app.id, Account { leaf, running: false, used, pending, master, listed: None, aside: false });
        self.tree[leaf].apps.insert((app.sequence, app.id));
        if let Some(master) = app.containers.iter().map(|&id| &view[id]).find(|container| container.master) {
            self.count_master(app.id, master.size);
        }
        if app.active {
            self.set_running(app, true);
        } else {
            self.starting.wait(app);
        }
        self.recount(app);
    }

    fn leave(&mut self, view: &View, app: &App) {
        let Some(&Account { leaf, running, .. }) = self.apps.get(app.id) else { return };
        self.count_master(app.id, Resources::ZERO);
        if running {
            self.set_running(app, false);
        }
        self.set_totals(app, Resources::ZERO, Resources::ZERO);
        self.starting.forget(app);
        self.apps.remove(app.id);
        self.tree[leaf].apps.remove(&(app.sequence, app.id));
        self.tree.sweep_later(leaf, view.now());
    }

    pub(crate) fn set_running(&mut self, app: &App, running: bool) {
        let step = if running { 1 } else { -1 };
        self.apps[app.id].running = running;
        self.starting.count(&app.user, step);
        self.tree.for_lineage(self.apps[app.id].leaf, |queue| queue.running = queue.running.strict_add_signed(step));
        self.shares_are_stale |= self.tree[self.apps[app.id].leaf].running == u32::from(running);
        self.aside.masters_may_start |= !running;
    }

    pub(crate) fn count_master(&mut self, app: AppId, size: Resources) {
        if let Some(account) = self.apps.get_mut(app) {
            self.tree[account.leaf].masters += size - std::mem::replace(&mut account.master, size);
        }
    }

    /// Brings the totals in line with what the view shows. Only an application that has started has anything pending.
    pub(crate) fn recount(&mut self, app: &App) {
        if let Some(account) = self.apps.get(app.id) {
            self.set_totals(app, app.used, if account.running { app.pending } else { Resources::ZERO });
        }
    }

    fn set_totals(&mut self, app: &App, used: Resources, pending: Resources) {
        self.unpark_gang(app);
        let account = &mut self.apps[app.id];
        let more_used = used - std::mem::replace(&mut account.used, used);
        let more_pending = pending - std::mem::replace(&mut account.pending, pending);
        self.tree.for_lineage(account.leaf, |queue| {
            queue.used += more_used;
            queue.pending += more_pending;
        });
        self.relist_app(app);
    }
}
