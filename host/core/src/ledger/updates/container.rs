//! A container's entry in the scheduler's view, and its part in its partition's totals and its application's usage.

use crate::hooks::Fact;
use crate::ledger::Container;
use crate::{Change, Cluster, ContainerFacts, ContainerKey, PastEntry, Resources, Time};

impl Cluster {
    pub(crate) fn add_container(&mut self, container: Container) -> ContainerKey {
        let (facts, is_listed) = (container.facts, !container.opportunistic);
        if self.containers.of_app(facts.app).is_empty() {
            self.note_past_app(facts.app);
        }
        self.charge(&facts, container.charged(), 1);
        let key = self.containers.insert(container);
        if is_listed {
            self.outbox.changes.push(Change::ContainerAdded(key, facts));
        }
        key
    }

    /// The caller lists the node again, which matters if it is draining.
    pub(crate) fn remove_container(&mut self, key: ContainerKey) -> Container {
        self.cancel_growth(key);
        self.set_devices(key, Vec::new());
        let (facts, charged) = (self.containers[key].facts, self.containers[key].charged());
        self.charge(&facts, charged * -1, -1);
        let container = self.containers.remove(key);
        if !container.opportunistic {
            self.outbox.changes.push(Change::ContainerRemoved(key));
        }
        container
    }

    /// It gets a new version too.
    pub(crate) fn set_container_size(&mut self, key: ContainerKey, size: Resources) {
        let Container { facts, opportunistic, .. } = self.containers[key];
        // The history may not know of it yet, and needs both sizes.
        self.note_past_container(key, PastEntry::Holds);
        if !opportunistic {
            self.charge(&facts, size - facts.size, 0);
            self.outbox.changes.push(Change::ContainerResized(key, size));
        }
        self.containers.resize(key, size);
        self.note_past_container(key, PastEntry::Holds);
    }

    /// To the scheduler, a promotion is a new container and a demotion is the end of one.
    pub(crate) fn set_opportunistic(&mut self, key: ContainerKey, opportunistic: bool) {
        self.note_past_container(key, PastEntry::Holds);
        let (facts, sequence) = (self.containers[key].facts, self.next_sequence());
        self.charge(&facts, facts.size * if opportunistic { -1 } else { 1 }, 0);
        self.set_devices(key, Vec::new());
        self.containers.set_opportunistic(key, opportunistic, sequence);
        self.note_past_container(key, PastEntry::Holds);
        self.outbox.changes.push(if opportunistic {
            Change::ContainerRemoved(key)
        } else {
            Change::ContainerAdded(key, self.containers[key].facts)
        });
    }

    /// Gives a new container the tags of its ask.
    pub(crate) fn tag_container(&mut self, key: ContainerKey) {
        let Container { facts, request_id, .. } = &self.containers[key];
        if let Some(tags) = self.apps[facts.app].ask_tags.get(&(facts.priority, *request_id)) {
            self.containers.set_tags(key, tags.clone());
            self.outbox.changes.push(Change::ContainerTags(key, tags.clone()));
        }
    }

    /// `None` withdraws the scheduler's notice of preemption.
    pub(crate) fn set_notice(&mut self, key: ContainerKey, since: Option<Time>) {
        self.outbox.changes.push(since.map_or(Change::NoticeRemoved(key), |since| Change::NoticeSet(key, since)));
        if self.containers.set_notice(key, since) {
            self.announce_preemption(key);
        }
    }

    pub(crate) fn set_overcommitted(&mut self, key: ContainerKey, overcommitted: bool) {
        if self.containers.set_overcommitted(key, overcommitted) {
            self.announce_preemption(key);
        }
    }

    fn announce_preemption(&mut self, key: ContainerKey) {
        let app = self.containers[key].facts.app;
        self.apps[app].news.has_new_preemptions = true;
        self.wake_master(app);
    }

    /// Comes before the change in what the application uses, so that the time until now counts at the old amount.
    fn charge(&mut self, facts: &ContainerFacts, amount: Resources, containers: i64) {
        self.accrue_usage(facts.app);
        let record = &mut self.apps[facts.app].record;
        record.held = record.held.at(self.clock.now(), &self.containers.used_by(facts.app));
        let totals = self.partitions.totals_mut(self.nodes[facts.node].partition());
        totals.allocated += amount;
        totals.containers += containers;
        self.count_in_limits(facts.app, facts.node, amount);
        self.note_fact(facts.node, Fact::Free);
    }
}
