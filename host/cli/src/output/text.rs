//! Owns how single values read to people.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use heddle_client::v1::{self, Resources};

/// Whether a terminal would obey `c`, or would reorder the text around it.
pub fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with each control character spelled out.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    text.chars().for_each(|c| if is_control(c) { safe.extend(c.escape_default()) } else { safe.push(c) });
    safe
}

/// An enum of the API.
pub trait Word: Copy {
    /// YARN's word for it, such as `RUNNING`.
    fn word(self) -> &'static str;

    /// For clap. Takes the word in any case.
    fn parse(text: &str) -> Result<Self, String>;
}

macro_rules! words {
    ($($name:ident: $prefix:literal,)*) => {$(
        impl Word for v1::$name {
            fn word(self) -> &'static str {
                self.as_str_name().trim_start_matches($prefix)
            }

            fn parse(text: &str) -> Result<Self, String> {
                let all = (1..).map_while(|number| Self::try_from(number).ok());
                all.clone().find(|value| value.word().eq_ignore_ascii_case(text)).ok_or_else(|| {
                    format!("expected one of {}", all.map(Word::word).collect::<Vec<_>>().join(", "))
                })
            }
        }
    )*};
}

words! {
    ApplicationState: "APPLICATION_STATE_",
    AttemptState: "ATTEMPT_STATE_",
    ContainerState: "CONTAINER_STATE_",
    FinalStatus: "FINAL_STATUS_",
    LogState: "LOG_STATE_",
    NodeState: "NODE_STATE_",
    QueueState: "QUEUE_STATE_",
}

/// Such as `512m` or `1.5g`, as `--memory` takes it.
pub fn memory(mb: i64) -> String {
    match mb {
        0 => "0".into(),
        ..1024 => format!("{mb}m"),
        1024..0x10_0000 => format!("{}g", rounded(mb as f64 / 1024.0)),
        _ => format!("{}t", rounded(mb as f64 / 1024.0 / 1024.0)),
    }
}

/// Such as `2g, 1 vcore, 1 yarn.io/gpu`. Empty for nothing.
pub fn resources(resources: &Option<Resources>) -> String {
    let Some(Resources { memory_mb, vcores, others }) = resources else { return String::new() };
    let others: String = others.iter().filter(|(_, n)| **n != 0).map(|(name, n)| format!(", {n} {name}")).collect();
    match (memory_mb, vcores, others.as_str()) {
        (0, 0, "") => String::new(),
        _ => format!("{}, {}{others}", memory(*memory_mb), counted(*vcores, "vcore")),
    }
}

pub fn counted(count: impl Into<i64>, noun: &str) -> String {
    let count = count.into();
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Such as `2 LOST, 40 RUNNING`.
pub fn by_state(counts: &BTreeMap<String, u32>) -> String {
    let parts: Vec<_> = counts.iter().filter(|(_, n)| **n > 0).map(|(state, n)| format!("{n} {state}")).collect();
    if parts.is_empty() { "none".into() } else { parts.join(", ") }
}

pub fn percent(fraction: f64) -> String {
    format!("{}%", rounded(fraction * 100.0))
}

/// Such as `2024-05-01T12:00:00Z (3m ago)`. Empty for never.
pub fn moment(ms: u64) -> String {
    /// RFC 3339 has no year after 9999.
    const LAST_MS: u64 = 253_402_300_799_000;
    if ms == 0 {
        return String::new();
    }
    let time = SystemTime::UNIX_EPOCH + Duration::from_millis(ms.min(LAST_MS));
    let date = humantime::format_rfc3339_seconds(time);
    match time.elapsed() {
        Ok(past) => format!("{date} ({} ago)", span(past)),
        Err(future) => format!("{date} (in {})", span(future.duration())),
    }
}

/// How long ago, such as `3m`. Empty for never.
pub fn age(ms: u64) -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    if ms == 0 { String::new() } else { span(now.saturating_sub(Duration::from_millis(ms))) }
}

fn span(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ 120..7200 => format!("{}m", seconds / 60),
        seconds @ 7200..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

fn rounded(number: f64) -> f64 {
    (number * 100.0).round() / 100.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_control_characters_are_spelled_out() {
        assert_eq!(printable("é 日\x1b[2J\n\u{9b}\u{202e}\\"), r"é 日\u{1b}[2J\n\u{9b}\u{202e}\");
    }

    #[test]
    fn memory_takes_the_largest_unit_that_fits() {
        assert_eq!([0, 1023, 1024, 1536, 3 << 20].map(memory), ["0", "1023m", "1g", "1.5g", "3t"]);
    }

    #[test]
    fn a_time_past_the_calendar_is_still_shown() {
        assert!(moment(u64::MAX).starts_with("9999-12-31T"));
    }
}
