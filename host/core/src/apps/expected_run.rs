//! An application's expected run time. It is one of its tags, so that any client can state it.

use crate::{AppFacts, Error};

/// What the tag starts with. A time such as `10m` or `1h30m` follows.
pub const EXPECTED_RUN_TAG: &str = "expected-run-time:";

/// The tag for this time, in the largest unit that divides it.
pub fn expected_run_tag(ms: u64) -> String {
    let units = [(3_600_000, "h"), (60_000, "m"), (1000, "s")];
    let (unit_ms, unit) = units.into_iter().find(|&(unit_ms, _)| ms.is_multiple_of(unit_ms)).unwrap_or((1, "ms"));
    format!("{EXPECTED_RUN_TAG}{}{unit}", ms / unit_ms)
}

impl AppFacts {
    /// How long each of its containers is expected to run, unless an ask says otherwise. 0 if unknown.
    pub fn expected_run_ms(&self) -> u64 {
        in_tags(&self.tags)
    }
}

pub(crate) fn in_tags(tags: &[String]) -> u64 {
    tags.iter().find_map(|tag| parse(tag).ok()?).unwrap_or(0)
}

/// `None` for any other tag.
pub(crate) fn parse(tag: &str) -> Result<Option<u64>, Error> {
    let Some(time) = tag.strip_prefix(EXPECTED_RUN_TAG) else { return Ok(None) };
    match humantime::parse_duration(time) {
        Ok(time) => Ok(Some(time.as_millis().try_into().unwrap_or(u64::MAX))),
        Err(cause) => {
            Err(Error::Invalid(format!("the tag {tag:?} should end in a time, such as 10m or 1h30m: {cause}")))
        }
    }
}
