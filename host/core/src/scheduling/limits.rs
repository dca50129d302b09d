//! Holds a scheduler that does not know the site's queues to their maximums.
//!
//! A proposal past a maximum is refused. An ask that has no room under one is withheld from the scheduler until it
//! has, so that the scheduler need not know why.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::audit::{Problems, expect_that};
use crate::deadlines::Timer;
use crate::{
    AppKey, AskKey, Cluster, ContainerKey, Explanation, NodeKey, PartitionKey, QueueTree, Resources, Time, fit,
};

/// The most that a queue, with those beneath it, may hold on the nodes of one partition.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct QueueLimit {
    pub queue: String,
    pub partition: PartitionKey,
    /// An amount that is no less than the partition's own is no limit.
    pub maximum: Resources,
}

#[derive(Default)]
pub(crate) struct Limits {
    all: Vec<QueueLimit>,
    /// What counts against each of `all`.
    used: Vec<Resources>,
    /// Positions in `all`.
    by_queue: FxHashMap<String, Vec<usize>>,
    /// With when each began to wait.
    pub withheld: BTreeMap<AskKey, Time>,
}

impl Limits {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    fn above(&self, queue: &str, partition: PartitionKey) -> impl Iterator<Item = usize> {
        let positions = QueueTree::lineage(queue).filter_map(|path| self.by_queue.get(path)).flatten();
        positions.copied().filter(move |&position| self.all[position].partition == partition)
    }
}

impl Cluster {
    /// Replaces the limits. Containers that are past one run on. Not for use during a turn.
    pub fn set_queue_limits(&mut self, all: Vec<QueueLimit>) {
        if all == self.limits.all {
            return;
        }
        let is_alike = |(a, b): (&QueueLimit, &QueueLimit)| a.queue == b.queue && a.partition == b.partition;
        let has_same_subjects = all.len() == self.limits.all.len() && all.iter().zip(&self.limits.all).all(is_alike);
        self.limits.all = all;
        if !has_same_subjects {
            self.limits.by_queue.clear();
            for (position, limit) in self.limits.all.iter().enumerate() {
                self.limits.by_queue.entry(limit.queue.clone()).or_default().push(position);
            }
            self.limits.used = self.sum_up_limits();
        }
        self.review_withheld();
    }

    /// The limit that one more container of the ask would pass on the nodes of `partition`, with the resource.
    pub(crate) fn limit_passed(&self, ask: AskKey, partition: PartitionKey) -> Option<(usize, usize)> {
        if self.limits.is_empty() {
            return None;
        }
        let (facts, total) = (&self.asks[ask].facts, &self.partitions[partition].totals.total);
        self.limits.above(&self.apps[facts.app].record.facts.queue, partition).find_map(|position| {
            let (most, used) = (&self.limits.all[position].maximum.0, &self.limits.used[position].0);
            let passes = |&index: &usize| {
                facts.size.0[index] > 0
                    && most[index] < total.0[index]
                    && used[index] + facts.size.0[index] > most[index]
            };
            Some((position, (0..most.len()).find(passes)?))
        })
    }

    /// As much of `headroom` as the limits leave in the partition of the application's most urgent ask, or of its AM.
    pub(crate) fn within_limits(&self, app: AppKey, mut headroom: Resources) -> Resources {
        if self.limits.is_empty() {
            return headroom;
        }
        let facts = &self.apps[app].record.facts;
        let partition =
            self.asks.of_app(app).next().map_or(facts.master_partition, |ask| self.asks[ask].facts.partition);
        for position in self.limits.above(&facts.queue, partition) {
            headroom = headroom.min(self.limits.all[position].maximum - self.limits.used[position]);
        }
        headroom
    }

    /// Counts `amount` more against the limits above an application.
    pub(crate) fn count_in_limits(&mut self, app: AppKey, node: NodeKey, amount: Resources) {
        if self.limits.is_empty() {
            return;
        }
        let mut used = std::mem::take(&mut self.limits.used);
        for position in self.limits.above(&self.apps[app].record.facts.queue, self.nodes[node].partition()) {
            used[position] += amount;
        }
        self.limits.used = used;
        if !Resources::ZERO.fits_in(&amount) {
            self.ease_limits();
        }
    }

    /// Comes with a `sign` of -1 before the containers change queue or partition, and with 1 after.
    pub(crate) fn recount_in_limits(&mut self, containers: &[ContainerKey], sign: i64) {
        for &key in containers {
            let container = &self.containers[key];
            self.count_in_limits(container.facts.app, container.facts.node, container.charged() * sign);
        }
    }

    /// There may be room for a withheld ask. They are all looked at once, before the next turn.
    pub(crate) fn ease_limits(&mut self) {
        if !self.limits.withheld.is_empty() {
            self.deadlines.set_by(Timer::LimitsEased, self.clock.now());
        }
    }

    pub(crate) fn review_withheld(&mut self) {
        let free = self.limits.withheld.keys().copied().filter(|&ask| !self.must_be_withheld(ask));
        for ask in free.collect::<Vec<_>>() {
            self.list_ask(ask);
        }
    }

    /// A gang that has a part of its containers stays in sight, so that the scheduler can give them up.
    pub(crate) fn must_be_withheld(&self, ask: AskKey) -> bool {
        self.limit_in_the_way(ask).is_some() && self.asks[ask].gathered.is_empty()
    }

    /// Follows a turn in which these asks met a limit.
    pub(crate) fn withhold(&mut self, asks: BTreeSet<AskKey>) {
        for ask in asks {
            if let Some(since) = self.asks[ask].listed.filter(|_| self.must_be_withheld(ask)) {
                self.unlist_ask(ask);
                self.limits.withheld.insert(ask, since);
            }
        }
    }

    pub(crate) fn explain_limit(&self, ask: AskKey) -> Option<Explanation> {
        let (position, index) = self.limit_in_the_way(ask)?;
        let (QueueLimit { queue, maximum, .. }, name) =
            (&self.limits.all[position], &self.settings.resources.0[index].name);
        let (used, most, needed) =
            (self.limits.used[position].0[index], maximum.0[index], self.asks[ask].facts.size.0[index]);
        let message = format!("Queue {queue} has {used} of its maximum of {most} {name}, and it needs {needed} more.");
        Some(Explanation::new("queue-maximum", message, &format!("the maximum of {queue} in the site's queue file")))
    }

    /// A limit that the ask would pass, if there is one in each partition whose nodes it may use.
    fn limit_in_the_way(&self, ask: AskKey) -> Option<(usize, usize)> {
        if self.limits.is_empty() {
            return None;
        }
        let mut first = None;
        for (key, partition) in self.partitions.iter() {
            if partition.totals.nodes > 0 && fit::may_use_partition(&self.asks[ask].facts, key, partition.exclusive) {
                first = first.or(Some(self.limit_passed(ask, key)?));
            }
        }
        first
    }

    fn sum_up_limits(&self) -> Vec<Resources> {
        let mut used = vec![Resources::ZERO; self.limits.all.len()];
        for container in self.containers.values() {
            let (app, node) = (&self.apps[container.facts.app], &self.nodes[container.facts.node]);
            for position in self.limits.above(&app.record.facts.queue, node.partition()) {
                used[position] += container.charged();
            }
        }
        used
    }

    pub(crate) fn audit_limits(&self, problems: &mut Problems) {
        expect_that!(problems, self.limits.used == self.sum_up_limits(), "the queues' maximums are miscounted");
        let is_under_review = self.deadlines.get(Timer::LimitsEased).is_some();
        for &ask in self.limits.withheld.keys() {
            let has_cause = self.asks.get(ask).is_some() && (is_under_review || self.must_be_withheld(ask));
            expect_that!(problems, has_cause, "{ask:?} is withheld for no reason");
        }
    }
}
