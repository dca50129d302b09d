//! Owns the history's record of what was granted and what was used, and its sums over a period. It does no I/O.
//!
//! There is a [`Tally`] for each hour, run of the manager, application and queue, and those make its key. Only this run's
//! tallies for the present hour still change, so none is ever read in order to be added to.

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;

use heddle_core::{AppId, Charge, QueueTree, Time};
use heddle_proto::v1::get_usage_request::Grouping;
use heddle_proto::v1::{self, get_usage_response::Row};
use heddle_store::Entry;
use prost::Message;

/// The letter that the keys begin with.
pub const KIND: u8 = b'u';
pub const MAX_ROWS: u32 = 10_000;

const HOUR_MS: u64 = 3_600_000;

/// A stored format.
#[derive(Clone, PartialEq, Message)]
pub struct Tally {
    /// The end of its hour. No tally that comes before it in the history has anything later.
    #[prost(uint64, tag = "1")]
    closes: Time,
    /// Its usage is taken to be spread evenly between these two.
    #[prost(uint64, tag = "2")]
    from: Time,
    #[prost(uint64, tag = "3")]
    until: Time,
    #[prost(string, tag = "4")]
    application_id: String,
    #[prost(string, tag = "5")]
    application_name: String,
    #[prost(string, tag = "6")]
    user: String,
    #[prost(string, tag = "7")]
    queue: String,
    #[prost(message, required, tag = "8")]
    usage: v1::Usage,
}

fn add(sum: &mut v1::Usage, more: &v1::Usage, factor: f64) {
    sum.granted_memory_mb_seconds += more.granted_memory_mb_seconds * factor;
    sum.used_memory_mb_seconds += more.used_memory_mb_seconds * factor;
    sum.granted_vcore_seconds += more.granted_vcore_seconds * factor;
    sum.used_cpu_seconds += more.used_cpu_seconds * factor;
}

/// The tallies that still change.
pub struct Tallies {
    run: u64,
    closes: Time,
    /// By application and queue, each with whether it has changed since it was handed over.
    open: HashMap<(AppId, String), (Tally, bool)>,
}

impl Tallies {
    pub fn new() -> Tallies {
        Tallies { run: fastrand::u64(..), closes: 0, open: HashMap::new() }
    }

    /// The first charge of an hour puts the last hour's tallies in `unwritten`.
    pub fn add(&mut self, Charge { app, facts, from, until, granted, used }: Charge, unwritten: &mut Vec<Entry>) {
        if until >= self.closes {
            self.hand_over(unwritten);
            self.open.clear();
            self.closes = (until / HOUR_MS + 1) * HOUR_MS;
        }
        let (tally, has_changed) = self.open.entry((app, facts.queue.clone())).or_insert_with(|| {
            let (application_name, user, queue) = (facts.name.clone(), facts.user.clone(), facts.queue.clone());
            let (closes, application_id, usage) = (self.closes, app.to_string(), v1::Usage::default());
            (Tally { closes, from, until, application_id, application_name, user, queue, usage }, true)
        });
        let in_ms = v1::Usage {
            granted_memory_mb_seconds: granted.memory_mb_ms,
            used_memory_mb_seconds: used.memory_mb_ms,
            granted_vcore_seconds: granted.cpu_ms,
            used_cpu_seconds: used.cpu_ms,
        };
        add(&mut tally.usage, &in_ms, 0.001);
        (tally.from, tally.until, *has_changed) = (tally.from.min(from), tally.until.max(until), true);
    }

    /// Puts those that have changed in `unwritten`, each to replace what it was.
    pub fn hand_over(&mut self, unwritten: &mut Vec<Entry>) {
        for ((app, queue), (tally, has_changed)) in &mut self.open {
            if std::mem::take(has_changed) {
                let numbers = [self.closes, self.run, app.cluster, app.number.into()].map(u64::to_be_bytes);
                unwritten
                    .push(([&[KIND][..], numbers.as_flattened(), queue.as_bytes()].concat(), tally.encode_to_vec()));
            }
        }
    }
}

/// The answer to a request, in the making.
pub struct Sums {
    request: v1::GetUsageRequest,
    /// By user and queue, which decide who may see it, and then by the row's name. Each has the time of its last use.
    parts: BTreeMap<(String, String), HashMap<String, (Time, Row)>>,
}

impl Sums {
    pub fn new(request: v1::GetUsageRequest) -> Sums {
        Sums { request, parts: BTreeMap::new() }
    }

    /// Takes the tallies from the last to the first, for as long as they may be within the period.
    pub fn take(&mut self, tally: Tally) -> ControlFlow<()> {
        if tally.closes <= self.request.since {
            return ControlFlow::Break(());
        }
        let part = self.part_within(&tally);
        if part > 0.0 && self.is_wanted(&tally) {
            let Tally { until, application_id, application_name, user, queue, usage, .. } = tally;
            let rows = self.parts.entry((user.clone(), queue.clone())).or_default();
            let blank = match self.request.by() {
                Grouping::User => Row { name: user, ..Row::default() },
                Grouping::Queue => Row { name: queue, ..Row::default() },
                Grouping::Application => Row { name: application_id, application_name, user, queue, usage: None },
            };
            let (last, row) = rows.entry(blank.name.clone()).or_insert((until, blank));
            *last = until.max(*last);
            add(row.usage.get_or_insert_default(), &usage, part);
        }
        ControlFlow::Continue(())
    }

    /// Each user and queue that has a part in the sums.
    pub fn owners(&self) -> Vec<(String, String)> {
        self.parts.keys().cloned().collect()
    }

    /// With the parts of those `owners` alone.
    pub fn finish(mut self, owners: &[(String, String)]) -> v1::GetUsageResponse {
        let mut parts: Vec<_> =
            owners.iter().filter_map(|owner| self.parts.remove(owner)).flat_map(HashMap::into_values).collect();
        parts.sort_by_key(|&(last, _)| std::cmp::Reverse(last));
        let (mut by_name, mut total) = (BTreeMap::new(), v1::Usage::default());
        for (_, mut row) in parts {
            let usage = row.usage.take().unwrap_or_default();
            add(&mut total, &usage, 1.0);
            add(by_name.entry(row.name.clone()).or_insert(row).usage.get_or_insert_default(), &usage, 1.0);
        }
        let mut rows: Vec<Row> = by_name.into_values().collect();
        let granted = |row: &Row| row.usage.unwrap_or_default().granted_memory_mb_seconds;
        rows.sort_by(|a, b| granted(b).total_cmp(&granted(a)));
        let row_count = rows.len() as u64;
        rows.truncate(if self.request.limit == 0 { MAX_ROWS } else { self.request.limit } as usize);
        v1::GetUsageResponse { rows, total: Some(total), row_count }
    }

    fn part_within(&self, tally: &Tally) -> f64 {
        let (since, until) = (self.request.since, if self.request.until == 0 { Time::MAX } else { self.request.until });
        match tally.until.saturating_sub(tally.from) {
            0 => f64::from(u8::from((since..until).contains(&tally.from))),
            length => until.min(tally.until).saturating_sub(since.max(tally.from)) as f64 / length as f64,
        }
    }

    fn is_wanted(&self, tally: &Tally) -> bool {
        let v1::GetUsageRequest { user, queue, .. } = &self.request;
        (user.is_empty() || *user == tally.user)
            && (queue.is_empty() || QueueTree::lineage(&tally.queue).any(|path| QueueTree::is_named(path, queue)))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use heddle_core::{AppFacts, PartitionKey, Resources, Usage};

    use super::*;

    const MINUTE_MS: u64 = 60_000;

    /// A MiB for each minute in `minutes`.
    fn charge(queue: &str, minutes: std::ops::Range<u64>) -> Charge {
        let (groups, name, kind, tags) = Default::default();
        let facts = AppFacts {
            sequence: 0,
            queue: queue.into(),
            user: "alice".into(),
            groups,
            name,
            kind,
            tags,
            priority: 0,
            submitted: 0,
            master_size: Resources::ZERO,
            master_partition: PartitionKey::DEFAULT,
            unmanaged: true,
            active: true,
        };
        let (from, until) = (minutes.start * MINUTE_MS, minutes.end * MINUTE_MS);
        let granted = Usage { memory_mb_ms: (until - from) as f64, cpu_ms: 0.0 };
        Charge {
            app: AppId { cluster: 1, number: 1 },
            facts: Arc::new(facts),
            from,
            until,
            granted,
            used: Usage::default(),
        }
    }

    /// An application that runs for three hours, through a restart in the second and a move in the third.
    fn history() -> BTreeMap<Vec<u8>, Vec<u8>> {
        let mut written = Vec::new();
        for run in [0..90, 90..180] {
            let mut tallies = Tallies::new();
            for minute in run {
                tallies.add(charge(if minute < 150 { "root.a.x" } else { "root.b" }, minute..minute + 1), &mut written);
                if minute % 7 == 0 {
                    tallies.hand_over(&mut written);
                }
            }
            tallies.hand_over(&mut written);
        }
        written.into_iter().collect()
    }

    fn sum(request: v1::GetUsageRequest) -> v1::GetUsageResponse {
        let mut sums = Sums::new(request);
        let _ = history().values().rev().try_for_each(|bytes| sums.take(Tally::decode(&bytes[..]).unwrap()));
        let owners = sums.owners();
        sums.finish(&owners)
    }

    fn minutes(usage: Option<v1::Usage>) -> f64 {
        (usage.unwrap().granted_memory_mb_seconds / 60.0).round()
    }

    #[test]
    fn a_period_gets_the_part_of_each_hour_that_it_covers() {
        for (case, since, until, queue, expected) in [
            ("all", 0, 0, "", 180.0),
            ("within an hour", 10, 25, "", 15.0),
            ("across hours and the restart", 45, 130, "", 85.0),
            ("on the hours", 60, 120, "", 60.0),
            ("afterwards", 180, 0, "", 0.0),
            ("a parent, until the move", 100, 0, "a", 50.0),
        ] {
            let (since, until, queue) = (since * MINUTE_MS, until * MINUTE_MS, queue.into());
            assert_eq!(
                minutes(sum(v1::GetUsageRequest { since, until, queue, ..Default::default() }).total),
                expected,
                "{case}"
            );
        }
    }

    #[test]
    fn a_moved_application_counts_in_both_queues_and_is_listed_once() {
        let rows = |by: Grouping| {
            let rows = sum(v1::GetUsageRequest { by: by.into(), ..Default::default() }).rows;
            Vec::from_iter(rows.into_iter().map(|row| format!("{} {} {}", row.name, minutes(row.usage), row.queue)))
        };
        assert_eq!(rows(Grouping::Queue), ["root.a.x 150 ", "root.b 30 "]);
        assert_eq!(rows(Grouping::Application), ["application_1_0001 180 root.b"]);
    }
}
