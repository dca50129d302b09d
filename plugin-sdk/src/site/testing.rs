//! A stand-in for the site in a native test. Each thread has its own data, and a zone that starts as UTC and has no
//! summer time.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use super::LocalTime;
use crate::Time;

const DAY_S: i64 = 86_400;

thread_local! {
    static DATA: RefCell<BTreeMap<String, (u64, String)>> = RefCell::default();
    static CHANGES: Cell<u64> = const { Cell::new(0) };
    static OFFSET_S: Cell<i32> = const { Cell::new(0) };
}

/// Does what `heddle plugin data set` does.
pub fn set_data(name: &str, text: &str) {
    CHANGES.set(CHANGES.get() + 1);
    DATA.with_borrow_mut(|data| data.insert(name.into(), (CHANGES.get(), text.into())));
}

/// Does what `heddle plugin data remove` does.
pub fn remove_data(name: &str) {
    DATA.with_borrow_mut(|data| data.remove(name));
}

/// Puts the site's clocks so many seconds ahead of UTC.
pub fn set_offset_s(offset_s: i32) {
    OFFSET_S.set(offset_s);
}

pub(super) fn data(name: &str) -> Option<String> {
    DATA.with_borrow(|data| data.get(name).map(|(_, text)| text.clone()))
}

pub(super) fn data_version(name: &str) -> u64 {
    DATA.with_borrow(|data| data.get(name).map_or(0, |&(version, _)| version))
}

fn local_seconds(at: Time) -> i64 {
    (at / 1000) as i64 + i64::from(OFFSET_S.get())
}

pub(super) fn to_local(at: Time) -> LocalTime {
    let (days, second) = (local_seconds(at).div_euclid(DAY_S), local_seconds(at).rem_euclid(DAY_S));
    // Counted from 1969, in which a zone that is behind UTC begins.
    let (mut year, mut month, mut day) = (1969, 1, days + 365);
    while day >= days_in(year, month) {
        day -= days_in(year, month);
        (year, month) = if month == 12 { (year + 1, 1) } else { (year, month + 1) };
    }
    LocalTime {
        year,
        month,
        day: day as u8 + 1,
        // 1970 began on a Thursday.
        weekday: (days + 3).rem_euclid(7) as u8 + 1,
        hour: (second / 3600) as u8,
        minute: (second / 60 % 60) as u8,
        second: (second % 60) as u8,
        offset_s: OFFSET_S.get(),
    }
}

fn days_in(year: u16, month: u8) -> i64 {
    let is_leap = year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
    match month {
        2 => 28 + i64::from(is_leap),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

pub(super) fn next_local(after: Time, hour: u8, minute: u8) -> Time {
    let wanted = i64::from(hour) * 3600 + i64::from(minute) * 60;
    let wait_s = (wanted - local_seconds(after) - 1).rem_euclid(DAY_S) + 1;
    (after / 1000 + wait_s as u64) * 1000
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2024-02-29T23:30:00Z, a Thursday.
    const LEAP_NIGHT: Time = 1_709_249_400_000;

    #[test]
    fn local_time_follows_the_offset() {
        for (offset_s, expected) in [(0, (2024, 2, 29, 4, 23)), (3600, (2024, 3, 1, 5, 0))] {
            set_offset_s(offset_s);
            let LocalTime { year, month, day, weekday, hour, minute, .. } = to_local(LEAP_NIGHT);
            assert_eq!(((year, month, day, weekday, hour), minute), (expected, 30));
        }
    }

    #[test]
    fn the_next_local_time_is_always_later() {
        assert_eq!(next_local(LEAP_NIGHT - 1, 23, 30), LEAP_NIGHT);
        assert_eq!(next_local(LEAP_NIGHT, 23, 30), LEAP_NIGHT + 86_400_000);
        assert_eq!(next_local(LEAP_NIGHT, 0, 0), LEAP_NIGHT + 1_800_000);
    }
}
