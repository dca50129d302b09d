//! Times as YARN writes them: `2026-01-31T09:30:00.000+0100`.

use std::time::{Duration, UNIX_EPOCH};

/// The end of the year 9999.
const LATEST_MS: u64 = 253_402_300_799_999;

pub fn write(ms: u64) -> String {
    let time = UNIX_EPOCH + Duration::from_millis(ms.min(LATEST_MS));
    humantime::format_rfc3339_millis(time).to_string().replace('Z', "+0000")
}

pub fn read(text: &str) -> Option<u64> {
    let (local, zone) = text.split_at_checked(text.len().checked_sub(5)?)?;
    let local = humantime::parse_rfc3339(&format!("{local}Z")).ok()?.duration_since(UNIX_EPOCH).ok()?;
    let zone: i64 = zone.parse().ok().filter(|_| zone.starts_with(['+', '-']))?;
    (local.as_millis() as u64).checked_add_signed(-(zone / 100 * 60 + zone % 100) * 60_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_in_its_own_zone() {
        for (text, expected) in [
            ("1970-01-02T00:00:00.250+0000", Some(86_400_250)),
            ("1970-01-02T05:30:00.250+0530", Some(86_400_250)),
            ("1970-01-01T20:30:00.250-0330", Some(86_400_250)),
            ("1970-01-01T00:00:00.000+0100", None),
            ("1970-01-02T00:00:00.250", None),
            ("größe", None),
        ] {
            assert_eq!(read(text), expected, "{text}");
        }
        assert_eq!([86_400_250, u64::MAX].map(write), ["1970-01-02T00:00:00.250+0000", "9999-12-31T23:59:59.999+0000"]);
    }
}
