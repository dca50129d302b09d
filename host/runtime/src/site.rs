//! Serves the `site` interface, which every kind of plugin has: the operator's data, and local time.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use heddle_config::{Config, Error};
use heddle_core::Time;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use wasmtime::ensure;

use crate::bindings::site::{self, LocalTime};
use crate::data::MAX_NAME_BYTES;
use crate::{Data, Runtime};

pub(crate) const ZONE_KEY: &str = "heddle.plugins.time-zone";

/// An instance that has asked for this many names is taken to read all data.
const MAX_NAMES_READ: usize = 256;

/// What a [`Runtime`] and its clones share, besides compiled code.
#[derive(Default)]
pub(crate) struct Site {
    pub data: Data,
    /// How far the system's clock is ahead of the steady one, by which the manager tells plugins the time.
    pub wall_offset_ms: AtomicI64,
    stopped_clock: Mutex<Option<Time>>,
    pub faults: AtomicU64,
    pub faults_dir: OnceLock<PathBuf>,
    /// In a replay: the text of each file that the plugin had read, by the key that names the file.
    pub saved_files: OnceLock<BTreeMap<String, String>>,
}

impl Site {
    pub fn set_clock(&self, time: Option<Time>) {
        *self.stopped_clock.lock().unwrap_or_else(PoisonError::into_inner) = time;
    }
}

/// The site as one instance sees it.
pub(crate) struct SiteView {
    site: Arc<Site>,
    zone: TimeZone,
    /// The oldest version of each text on which its answers may rest.
    versions_read: BTreeMap<String, u64>,
}

impl SiteView {
    pub fn new(runtime: &Runtime) -> SiteView {
        let zone =
            if runtime.is_deterministic() { TimeZone::UTC } else { TimeZone::try_system().unwrap_or(TimeZone::UTC) };
        SiteView { site: runtime.site.clone(), zone, versions_read: BTreeMap::new() }
    }

    pub fn take_zone(&mut self, config: &Config) -> Result<(), Error> {
        let Some(name) = config.text(ZONE_KEY) else { return Ok(()) };
        let unknown = |_| {
            let cause = format!("this machine's time zone database has no {name:?}; use a name such as Europe/Oslo");
            config.error(ZONE_KEY, cause)
        };
        self.zone = TimeZone::get(name).map_err(unknown)?;
        Ok(())
    }

    pub fn zone_name(&self) -> Option<&str> {
        self.zone.iana_name()
    }

    pub fn stopped_clock(&self) -> Option<Duration> {
        self.site.stopped_clock.lock().unwrap_or_else(PoisonError::into_inner).map(Duration::from_millis)
    }

    pub fn saved_file(&self, key: &str) -> Option<String> {
        self.site.saved_files.get()?.get(key).cloned()
    }

    pub fn names_read(&self) -> impl Iterator<Item = &str> {
        self.versions_read.keys().map(String::as_str)
    }

    /// Whether a text has changed since the instance read it, or since this was last asked.
    pub fn take_outdated(&mut self) -> bool {
        let mut is_outdated = self.versions_read.len() == MAX_NAMES_READ;
        for (name, version) in &mut self.versions_read {
            let current = self.site.data.versioned(name).map_or(0, |(version, _)| version);
            is_outdated |= std::mem::replace(version, current) != current;
        }
        is_outdated
    }

    fn read(&mut self, name: String) -> Option<(u64, Arc<str>)> {
        let found = self.site.data.versioned(&name);
        if name.len() <= MAX_NAME_BYTES && self.versions_read.len() < MAX_NAMES_READ {
            self.versions_read.entry(name).or_insert(found.as_ref().map_or(0, |(version, _)| *version));
        }
        found
    }

    fn moment(&self, time: Time) -> Timestamp {
        let wall = time.saturating_add_signed(self.site.wall_offset_ms.load(Relaxed));
        i64::try_from(wall).ok().and_then(|ms| Timestamp::from_millisecond(ms).ok()).unwrap_or(Timestamp::MAX)
    }
}

/// The first moment after `after` at which the clocks of `zone` reach this time of day, or skip over it.
fn next_local(zone: &TimeZone, after: Timestamp, time_of_day: jiff::civil::Time) -> Option<Timestamp> {
    let mut from = after;
    // Between two changes of the clocks, local time is plain arithmetic.
    loop {
        let (offset, change) = (zone.to_offset(from), zone.following(from).next().map(|it| it.timestamp()));
        let mut wanted = offset.to_datetime(from).date().to_datetime(time_of_day);
        if offset.to_timestamp(wanted).ok().is_some_and(|due| due < from || due <= after) {
            wanted = wanted.checked_add(SignedDuration::from_hours(24)).ok()?;
        }
        let due = offset.to_timestamp(wanted).ok()?;
        match change {
            Some(change) if change <= due && zone.to_datetime(change) >= wanted => return Some(change),
            Some(change) if change <= due => from = change,
            _ => return Some(due),
        }
    }
}

impl site::Host for SiteView {
    fn data(&mut self, name: String) -> wasmtime::Result<Option<String>> {
        Ok(self.read(name).map(|(_, text)| text.to_string()))
    }

    fn data_version(&mut self, name: String) -> wasmtime::Result<u64> {
        Ok(self.read(name).map_or(0, |(version, _)| version))
    }

    fn to_local(&mut self, at: Time) -> wasmtime::Result<LocalTime> {
        let moment = self.moment(at);
        let offset = self.zone.to_offset(moment);
        let local = offset.to_datetime(moment);
        Ok(LocalTime {
            year: local.year() as u16,
            month: local.month() as u8,
            day: local.day() as u8,
            weekday: local.weekday().to_monday_one_offset() as u8,
            hour: local.hour() as u8,
            minute: local.minute() as u8,
            second: local.second() as u8,
            offset_s: offset.seconds(),
        })
    }

    fn next_local(&mut self, after: Time, hour: u8, minute: u8) -> wasmtime::Result<Time> {
        ensure!(hour < 24 && minute < 60, "it asked for the next {hour}:{minute:02}, which is no time of day");
        let from = self.moment(after);
        let due = next_local(&self.zone, from, jiff::civil::time(hour as i8, minute as i8, 0, 0));
        Ok(due.map_or(Time::MAX, |due| after.saturating_add((due.as_millisecond() - from.as_millisecond()) as u64)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_local_time_follows_changes_of_the_clocks() {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        for (case, after, (hour, minute), expected) in [
            ("later that day", "2026-01-10T12:00Z", (18, 0), "2026-01-10T17:00Z"),
            ("at that very time", "2026-01-10T17:00Z", (18, 0), "2026-01-11T17:00Z"),
            ("across the start of summer", "2026-03-28T17:00Z", (18, 0), "2026-03-29T16:00Z"),
            ("in the hour that is skipped", "2026-03-28T23:00Z", (2, 30), "2026-03-29T01:00Z"),
            ("in the hour that repeats", "2026-10-24T23:00Z", (2, 30), "2026-10-25T00:30Z"),
            ("in its second pass", "2026-10-25T00:30Z", (2, 30), "2026-10-25T01:30Z"),
        ] {
            let due = next_local(&zone, after.parse().unwrap(), jiff::civil::time(hour, minute, 0, 0));
            assert_eq!(due, Some(expected.parse().unwrap()), "{case}");
        }
    }
}
