//! Holds gangs to the queues' limits. The SDK's `Gangs` keeps them from waiting for each other.
//!
//! A gang has had its turn in the order once it begins to gather, as a hold has, and so takes room before other asks.

use heddle_plugin_sdk::scheduler::{Ask, AskId, Distance, Reason, Resources, Round, View, why};

use crate::Capacity;
use crate::accounts::Account;
use crate::config::{GANG_PATIENCE, label_property};
use crate::limits::Among;
use crate::tree::Queue;

impl Capacity {
    /// Rejects the gangs that no waiting could help, and gives the others another try.
    pub(crate) fn review_gangs(&mut self, round: &mut Round<'_>) {
        let mut due = std::mem::take(&mut self.gang_lines.to_review);
        due.extend(self.gangs.gathering());
        if std::mem::take(&mut self.gang_lines.limits_changed) {
            due.extend(round.view().gangs().map(|ask| ask.id));
        }
        self.gangs.review(round, &self.config.calculator);
        // The handle of a gang that has gone may be another ask's by now.
        let known = due.into_iter().filter(|&ask| self.asks.get(ask).is_some() && round.view()[ask].gang.is_some());
        for id in known.collect::<Vec<_>>() {
            if let Some(excess) = self.excess_of_gang(&round.view()[id])
                && round.reject(id, &excess).is_ok()
            {
                self.recount_ask(id, 0);
            }
            if !self.gangs.has_turn(&round.view()[id]) {
                self.review_holds(id);
            }
            self.wake_ask(id);
        }
        self.wake_each_line(round.view());
    }

    /// Whether [`Self::admit_gang`] would do more than refuse it.
    pub(crate) fn gang_is_worth_trying(&self, view: &View, ask: &Ask) -> bool {
        let (leaf, whole) = (self.apps[ask.app].leaf, ask.size * ask.count);
        let within_limits = self.over_maximum(leaf, ask.partition, &whole, &Resources::ZERO).is_none();
        self.gangs.is_worth_trying(view, &self.rooms, ask, within_limits) && self.gang_at_limit(view, ask).is_none()
    }

    pub(crate) fn admit_gang(&mut self, view: &View, ask: &Ask) -> bool {
        let (leaf, whole) = (self.apps[ask.app].leaf, ask.size * ask.count);
        let within_limits = self.over_maximum(leaf, ask.partition, &whole, &Resources::ZERO).is_none();
        self.gangs.has_turn(ask)
            || (self.gang_at_limit(view, ask).is_none()
                && self.gangs.admit(view, &self.rooms, ask, within_limits).is_ok())
    }

    pub(crate) fn serve_gatherers(&mut self, round: &mut Round<'_>) {
        for ask in self.gangs.gathering().collect::<Vec<_>>() {
            self.fill_gang(round, ask);
        }
    }

    /// Gives an admitted gang all the room that there is for it, and says whether there was any.
    pub(crate) fn fill_gang(&mut self, round: &mut Round<'_>, id: AskId) -> bool {
        let before = round.view()[id].count;
        while let Some(counted) = self.asks.get(id).filter(|counted| counted.open) {
            let (view, held) = (round.view(), counted.holds.last().copied());
            let credit = held.map_or(Resources::ZERO, |_| counted.size);
            if self.over_maximum(self.apps[counted.app].leaf, counted.partition, &counted.size, &credit).is_some() {
                break;
            }
            let Some(node) = self.rooms.find_in(view, &view[id], counted.partition, (Distance::Anywhere, "")) else {
                break;
            };
            if let Some(held) = held.filter(|_| self.is_at_maximum(id)) {
                self.release_hold(round, held);
            }
            if !self.grant(round, id, node) {
                break;
            }
        }
        round.view()[id].count < before
    }

    pub(crate) fn explain_gang(&self, view: &View, ask: &Ask) -> Option<Reason> {
        let limit = (!self.gangs.has_turn(ask)).then(|| self.gang_at_limit(view, ask)).flatten();
        limit.or_else(|| why::gang(view, &self.config.calculator, &self.gangs, ask, &self.config.key(GANG_PATIENCE)))
    }

    /// What `user-limit-factor` lets the ask's user reach. As ever, the last container may pass the limit.
    fn user_cap(&self, ask: &Ask) -> Option<Resources> {
        let Account { leaf, user, .. } = self.apps[ask.app];
        let queue = &self.tree[leaf];
        queue.config.user_factor.filter(|_| queue.parts[ask.partition].due.guaranteed != Resources::ZERO)?;
        let most = self.user_limit(leaf, (&self.asks[ask.id]).into(), Among::Asking).most;
        Some(self.config.calculator.scale_up(&most, self.users[user].weight) + ask.size)
    }

    fn maximum_key(&self, queue: &Queue, ask: &Ask) -> String {
        self.config.queue_key(&queue.config, &label_property(&self.pools[ask.partition].label, "maximum-capacity"))
    }

    /// The limit that the gang is above by itself.
    fn excess_of_gang(&self, ask: &Ask) -> Option<String> {
        let (calculator, leaf) = (&self.config.calculator, &self.tree[self.apps[ask.app].leaf]);
        let count = ask.count + ask.gang?.gathered;
        let is_above = |most: &Resources| !calculator.fits(&(ask.size * count), most);
        // Every limit is zero until a node has joined.
        let mut lineage = self.tree.lineage(leaf.id).filter(|_| self.pools[ask.partition].total != Resources::ZERO);
        let capped =
            lineage.find(|it| it.parts[ask.partition].due.capped && is_above(&it.parts[ask.partition].due.maximum));
        let (whose, most, key) = match capped {
            Some(queue) => (
                format!("queue {}", queue.config.path),
                queue.parts[ask.partition].due.maximum,
                self.maximum_key(queue, ask),
            ),
            None => {
                let cap = self.user_cap(ask).filter(is_above)?;
                (
                    format!("one user of {}", leaf.config.path),
                    cap,
                    self.config.queue_key(&leaf.config, "user-limit-factor"),
                )
            }
        };
        let (needs, most) = (self.show(&(ask.size * count)), self.show(&most));
        Some(format!("the gang of {count} containers needs {needs} at once, and {whose} may have {most} ({key})"))
    }

    /// The limit that keeps a gang from starting to gather. Beneath a maximum it may gather as room frees up, unless it
    /// would be waiting for AMs, which may be waiting for it.
    fn gang_at_limit(&self, view: &View, ask: &Ask) -> Option<Reason> {
        let (calculator, whole) = (&self.config.calculator, ask.size * ask.count);
        let Account { leaf, user, .. } = self.apps[ask.app];
        let used = self.users[user].parts[ask.partition].used;
        let reason = |cause, rest: String, key| {
            Reason::new(cause, format!("Its gang needs {}, {rest}.", self.show(&whole)), key)
        };
        if let Some(cap) = self.user_cap(ask).filter(|&cap| !calculator.fits(&whole, &(cap - used))) {
            let rest = format!("and its user has {} of the {} allowed", self.show(&used), self.show(&cap));
            return Some(reason(
                "user-limit",
                rest,
                self.config.queue_key(&self.tree[leaf].config, "user-limit-factor"),
            ));
        }
        let (queue, _) = self.over_maximum(leaf, ask.partition, &whole, &Resources::ZERO)?;
        let is_beneath =
            |app| self.apps.get(app).is_some_and(|it| self.tree.lineage(it.leaf).any(|up| up.id == queue.id));
        let active = self.activation.active.iter().filter_map(|&app| view.apps().get(app));
        let running = active.filter(|app| !app.unmanaged && !app.containers.is_empty() && is_beneath(app.id));
        let masters: Resources =
            running.filter(|app| app.master_partition == ask.partition).map(|it| it.master_size).sum();
        let maximum = queue.parts[ask.partition].due.maximum;
        (!calculator.fits(&whole, &(maximum - masters))).then(|| {
            let (path, masters, maximum) = (&queue.config.path, self.show(&masters), self.show(&maximum));
            reason(
                "queue-maximum",
                format!("and AMs take {masters} of the {maximum} of {path}"),
                self.maximum_key(queue, ask),
            )
        })
    }
}
