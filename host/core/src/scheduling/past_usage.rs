//! What each user and queue has had of the cluster, fading with time. Order plugins read it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::deadlines::Timer;
use crate::{AppKey, Change, Cluster, Item, MAX_RESOURCE_TYPES, QueueTree, Resources, Time};

/// For users, and for queues. It keeps the stored record within what a store takes.
const MAX_TABLE_BYTES: usize = 400 << 10;
const BYTES_PER_NUMBER: usize = 32;
/// Usage that has faded to less is forgotten.
const NEGLIGIBLE: f64 = 1e-9;

/// In seconds of the whole cluster, by the resource of which an application had the largest part. A stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PastUsage {
    /// The time up to which the figures have faded.
    pub as_of: Time,
    pub users: BTreeMap<String, f64>,
    /// By path, each with the queues beneath it.
    pub queues: BTreeMap<String, f64>,
}

#[derive(Default)]
pub(crate) struct Usage {
    /// As order plugins were last told.
    pub published: Arc<PastUsage>,
    /// What has been added since.
    fresh: PastUsage,
    /// The applications that may have held anything since then, so that those that only wait cost nothing.
    holders: BTreeSet<AppKey>,
}

/// What an application has held since it was last added to the past, in milliseconds times each resource.
#[derive(Default)]
pub(crate) struct Unbilled {
    sums: [f64; MAX_RESOURCE_TYPES],
    until: Time,
    /// Whether it is among [`Usage::holders`].
    is_listed: bool,
}

impl Unbilled {
    /// It has had `used` ever since the last call.
    fn accrue(&mut self, now: Time, used: &Resources) {
        let ms = (now - std::mem::replace(&mut self.until, now)) as f64;
        self.sums.iter_mut().zip(used.0).for_each(|(sum, amount)| *sum += amount as f64 * ms);
    }
}

impl PastUsage {
    fn fade(&mut self, now: Time, half_life_ms: u64) {
        let factor = 0.5_f64.powf(now.saturating_sub(self.as_of) as f64 / half_life_ms as f64);
        self.as_of = now;
        for table in [&mut self.users, &mut self.queues] {
            table.retain(|_, usage| {
                *usage *= factor;
                *usage > NEGLIGIBLE
            });
        }
    }

    /// Forgets the lightest, who are treated much like those who never ran.
    fn trim(&mut self) {
        for table in [&mut self.users, &mut self.queues] {
            let mut heaviest: Vec<_> = std::mem::take(table).into_iter().collect();
            heaviest.sort_by(|a, b| b.1.total_cmp(&a.1));
            let mut bytes = 0;
            table.extend(heaviest.into_iter().take_while(|(name, _)| {
                bytes += name.escape_default().count() + BYTES_PER_NUMBER;
                bytes <= MAX_TABLE_BYTES
            }));
        }
    }
}

impl Cluster {
    /// Comes before each change in what an application has.
    pub(crate) fn accrue_usage(&mut self, key: AppKey) {
        let app = &mut self.apps[key];
        app.unbilled.accrue(self.clock.now(), &self.containers.used_by(key));
        if !std::mem::replace(&mut app.unbilled.is_listed, true) {
            self.usage.holders.insert(key);
        }
        if self.deadlines.get(Timer::UsageDue).is_none() {
            self.deadlines.set(Timer::UsageDue, self.after(self.settings.usage_interval_ms));
        }
    }

    /// Adds what an application has held to its user's past, and to that of the queue that it is in or is leaving.
    pub(crate) fn bill(&mut self, key: AppKey) {
        let (total, app) = (self.totals().total, &mut self.apps[key]);
        app.unbilled.accrue(self.clock.now(), &self.containers.used_by(key));
        let sums = std::mem::take(&mut app.unbilled.sums);
        let parts = sums.into_iter().zip(total.0).filter(|&(_, total)| total > 0);
        let seconds = parts.map(|(sum, total)| sum / total as f64 / 1000.0).fold(0.0, f64::max);
        if seconds > 0.0 {
            let (fresh, facts) = (&mut self.usage.fresh, &app.record.facts);
            *fresh.users.entry(facts.user.clone()).or_default() += seconds;
            QueueTree::lineage(&facts.queue).for_each(|path| *fresh.queues.entry(path.into()).or_default() += seconds);
        }
    }

    pub(crate) fn publish_usage(&mut self) {
        for key in std::mem::take(&mut self.usage.holders) {
            let Some(app) = self.apps.get_mut(key) else { continue };
            app.unbilled.is_listed = self.containers.used_by(key) != Resources::ZERO;
            if app.unbilled.is_listed {
                self.usage.holders.insert(key);
            }
            self.bill(key);
        }
        if self.containers.len() > 0 {
            self.deadlines.set(Timer::UsageDue, self.after(self.settings.usage_interval_ms));
        }
        let (fresh, past) = (std::mem::take(&mut self.usage.fresh), Arc::make_mut(&mut self.usage.published));
        past.fade(self.clock.now(), self.settings.usage_half_life_ms);
        for (table, more) in [(&mut past.users, fresh.users), (&mut past.queues, fresh.queues)] {
            more.into_iter().for_each(|(name, seconds)| *table.entry(name).or_default() += seconds);
        }
        past.trim();
        self.outbox.changes.push(Change::PastUsage(self.usage.published.clone()));
        self.recovery.journal.note(|| Item::PastUsage);
    }
}
