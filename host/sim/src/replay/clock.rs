//! Where a replay's clock starts, and how far it may jump.

use anyhow::{Context, Result, ensure};
use heddle_core::Time;
use jiff::tz::TimeZone;

/// Once nothing has arrived or ended for this long, a plugin's timer may ring late, by a thousandth of that time. So a
/// timer that rings each second takes a few thousand steps to pass a year.
const EXACT_MS: u64 = 3_600_000;
/// With nothing running and nothing to come, timers get this long to start what waits. A policy may go by the weekday.
const STALL_MS: u64 = 8 * 86_400_000;

/// When a timer that is `due` rings. `last_event` is when something last arrived or ended.
pub fn ring_at(due: Time, now: Time, last_event: Time) -> Time {
    let quiet_ms = now - last_event;
    if quiet_ms > EXACT_MS { due.max(now + quiet_ms / 1000) } else { due }
}

/// Whether it is worth waiting until `time`, if nothing else will happen.
pub fn is_within_stall(time: Time, last_event: Time) -> bool {
    time <= last_event + STALL_MS
}

/// Reads a date, with or without a time of day. Unless it has an offset, it is in `zone`, or else in UTC.
pub fn parse_time(text: &str, zone: Option<&str>) -> Result<Time> {
    let time = match text.parse::<jiff::Timestamp>() {
        Ok(time) => time,
        Err(_) => {
            let local: jiff::civil::DateTime =
                text.parse().ok().with_context(|| format!("{text:?} is no time such as 2027-01-04T18:00"))?;
            local.to_zoned(zone.map_or(Ok(TimeZone::UTC), TimeZone::get)?)?.timestamp()
        }
    };
    // Application ids, and the dates that plugins are told, need some room on both sides.
    ensure!((1971..=9000).contains(&time.to_zoned(TimeZone::UTC).year()), "{text:?} is not between 1971 and 9000");
    Ok(time.as_millisecond() as Time)
}
