//! An ask's way from what its AM said to the count that the scheduler sees, and its part in its partition's totals.

use crate::deadlines::Timer;
use crate::ledger::{Ask, AskDefinition};
use crate::{AppKey, AskFacts, AskKey, Change, Cluster, ContainerKey, NodeKey, Time};

impl Cluster {
    /// Replaces the application's ask of the same priority and request id.
    pub(crate) fn set_ask(&mut self, new: AskDefinition) {
        let (app, name) = (new.facts.app, new.facts.name());
        // To the scheduler, an ask of another shape is another ask.
        let differs =
            |old: &Ask| new.opportunistic || old.opportunistic || old.facts != new.facts || old.terms != new.terms;
        if let Some(key) = self.asks.find(app, name).filter(|&key| new.wanted == 0 || differs(&self.asks[key])) {
            self.cancel_ask(key);
        }
        if new.wanted == 0 {
            return;
        }
        if !new.opportunistic {
            self.note_ask_tags(app, name, new.terms.as_deref());
        }
        let (key, has_moved) = self.asks.define(new);
        if self.asks[key].listed.is_none() {
            self.classify(key);
        } else if has_moved {
            self.outbox.changes.push(self.asks[key].locality_change(key));
        }
        self.list_ask(key);
        self.review_gang(key);
    }

    /// Asks the scheduler for room on the container's own node.
    pub(crate) fn ask_for_growth(&mut self, container: ContainerKey, facts: AskFacts) {
        let key = self.asks.insert_growth(facts, container);
        self.classify(key);
        self.list_ask(key);
    }

    /// Wants no more of an ask. It stays until the grants that are on their way have arrived or ended.
    pub(crate) fn cancel_ask(&mut self, key: AskKey) {
        let gathered = std::mem::take(self.asks.gathered_mut(key));
        self.asks.want_none(key);
        self.deadlines.cancel(Timer::GangOverdue(key));
        self.settle_ask(key);
        self.scatter(gathered);
    }

    pub(crate) fn cancel_growth(&mut self, container: ContainerKey) {
        if let Some(key) = self.asks.growth_of(container) {
            self.cancel_ask(key);
        }
    }

    /// One of its containers has been allocated on `node`. If that was the last, the scheduler goes on knowing the ask
    /// until [`Cluster::list_ask`].
    pub(crate) fn count_allocation(&mut self, key: AskKey, node: NodeKey) {
        self.count_on_the_way(key, node, 1);
        if self.asks.hold_on(node).is_some_and(|(held_for, _)| held_for == key) {
            self.drop_hold(node);
        }
        if self.recount_ask(key) {
            self.outbox.changes.push(Change::AskCount(key, self.asks[key].count));
        }
    }

    /// A container on `node` has ended before it was handed over, so it is asked for again.
    pub(crate) fn uncount_allocation(&mut self, key: AskKey, node: NodeKey) {
        self.count_on_the_way(key, node, -1);
        self.settle_ask(key);
    }

    /// One of its containers has been handed over.
    pub(crate) fn count_arrival(&mut self, key: AskKey) {
        self.asks.count_arrival(key);
        self.settle_ask(key);
    }

    /// Brings the totals and the scheduler up to date with an ask.
    pub(crate) fn list_ask(&mut self, key: AskKey) {
        let has_changed = self.recount_ask(key);
        match (self.asks[key].listed, self.asks[key].count) {
            (None, 0) => drop(self.limits.withheld.remove(&key)),
            (None, _) => {
                let since = self.limits.withheld.remove(&key).unwrap_or(self.clock.now());
                if self.must_be_withheld(key) {
                    self.limits.withheld.insert(key, since);
                } else {
                    self.list_ask_since(key, since);
                }
            }
            (Some(_), 0) => self.unlist_ask(key),
            (Some(_), count) if has_changed => self.outbox.changes.push(Change::AskCount(key, count)),
            (Some(_), _) => {}
        }
    }

    /// Adds a pending ask to the scheduler's view.
    pub(crate) fn list_ask_since(&mut self, key: AskKey, since: Time) {
        self.asks.set_listed(key, Some(since));
        self.outbox.changes.extend(self.asks[key].as_changes(key));
    }

    /// Takes an ask out of the scheduler's view, if it is there.
    pub(crate) fn unlist_ask(&mut self, key: AskKey) {
        if self.asks[key].listed.is_some() {
            self.asks.set_listed(key, None);
            while let Some(&node) = self.asks[key].held_nodes.first() {
                self.drop_hold(node);
            }
            self.outbox.changes.push(Change::AskRemoved(key));
        }
    }

    /// With those that grow its containers.
    pub(crate) fn all_asks_of(&self, app: AppKey) -> Vec<AskKey> {
        let growths = self.containers.of_app(app).iter().filter_map(|&container| self.asks.growth_of(container));
        self.asks.of_app(app).chain(growths).collect()
    }

    /// The node must not be held.
    pub(crate) fn add_hold(&mut self, ask: AskKey, node: NodeKey) {
        self.asks.hold(ask, node, self.clock.now());
        self.outbox.changes.push(Change::HoldSet { node, ask, since: self.clock.now() });
    }

    pub(crate) fn drop_hold(&mut self, node: NodeKey) {
        if self.asks.release(node) {
            self.outbox.changes.push(Change::HoldRemoved(node));
        }
    }

    fn count_on_the_way(&mut self, key: AskKey, node: NodeKey, step: i32) {
        let node = &self.nodes[node];
        if self.asks.count_on_the_way(key, &node.id().host, &node.rack, step) && self.asks[key].listed.is_some() {
            self.outbox.changes.push(self.asks[key].locality_change(key));
        }
    }

    /// Says whether its pending count has changed.
    fn recount_ask(&mut self, key: AskKey) -> bool {
        let (more, facts) = (self.asks.recount(key), &self.asks[key].facts);
        let totals = self.partitions.totals_mut(facts.partition);
        totals.pending += facts.size * more;
        totals.pending_containers += more;
        more != 0
    }

    /// As [`Cluster::list_ask`], and drops an ask that has no more to do.
    fn settle_ask(&mut self, key: AskKey) {
        self.list_ask(key);
        if self.asks[key].wanted == 0 && self.asks[key].on_the_way == 0 {
            if let Some(class) = self.asks[key].class {
                self.leave_class(class);
            }
            self.asks.remove(key);
            self.deadlines.cancel(Timer::GangOverdue(key));
        }
    }
}
