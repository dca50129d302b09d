//! What a probe must report at the start of a turn: one sum for each thing that a view shows, from the ledger.

use std::collections::BTreeMap;

use heddle_core::{Change, ClassKey};

pub const COUNT: usize = 15;

/// The site's zone, which is nine hours ahead of UTC all year.
pub const ZONE: &str = "Asia/Tokyo";
const HOUR_MS: u64 = 3_600_000;

/// The local hour, plus the next time at which the clocks show 18:00.
fn local_time(now: u64) -> u64 {
    let since_midnight_ms = (now + 9 * HOUR_MS) % (24 * HOUR_MS);
    since_midnight_ms / HOUR_MS + now + (42 * HOUR_MS - since_midnight_ms) % (24 * HOUR_MS)
}

/// Those that are left out are 0. The `victim` plugin takes the largest container first.
pub fn expected(snapshot: &[Change], now: u64, data: u64) -> BTreeMap<&'static str, u64> {
    let mut figures = BTreeMap::new();
    let mut add = |name, term: u64| *figures.entry(name).or_default() += term;
    let (mut best_scores, mut largest_mb) = (BTreeMap::<ClassKey, u64>::new(), 0);
    for change in snapshot {
        match change {
            Change::NodeLoad(_, load) => add("load_mb", load.memory_mb),
            Change::HoldSet { since, .. } => add("holds", *since),
            Change::NoticeSet(_, since) => add("notices", *since),
            Change::ContainerAdded(_, facts) => {
                add("allocated", facts.allocated + facts.sequence);
                add("expected_run_ms", facts.expected_run_ms + facts.priority as u64);
                add("used_mb", facts.size.memory_mb() as u64);
                largest_mb = largest_mb.max(facts.size.memory_mb() as u64);
            }
            Change::ContainerTags(_, tags) => add("tags", tags.len() as u64),
            Change::AskGang { gathered: gathered @ 1.., since, .. } => add("gangs", since + u64::from(*gathered)),
            Change::AskAdded { facts, count, .. } => {
                add("pending_mb", facts.size.memory_mb() as u64 * u64::from(*count))
            }
            Change::AppSet(_, facts) => add("active", facts.active.into()),
            Change::ReservationSet(facts) => add("reservations", facts.slots[0].end),
            Change::Verdicts(class, verdicts) => {
                let best = verdicts.iter().filter_map(|&(_, score)| score).max();
                best_scores.insert(*class, best.unwrap_or(0) as u64);
            }
            Change::AskClass(_, class) => add("best_scores", best_scores.get(class).copied().unwrap_or(0)),
            _ => {}
        }
    }
    add("first_victim_mb", largest_mb);
    add("data", data);
    add("local_time", local_time(now));
    figures
}
