//! Owns the keys that bound what callers may do, and for how long their tokens last.

use heddle_config::{Config, Error};

use crate::delegation::Lifetimes;
use crate::pace::{Pace, Turns};

pub struct Limits {
    pub calls: Pace,
    pub submissions: Pace,
    pub lists: Turns,
    pub delegation: Lifetimes,
    /// How long an application's tokens are kept alive after its end, for the upload of its logs.
    pub token_linger_ms: u64,
}

impl Limits {
    pub fn read(config: &Config) -> Result<Limits, Error> {
        let upload_ms = config.integer("yarn.log-aggregation-status.time-out.ms", 600_000, 0..=1 << 50)? as u64;
        Ok(Limits {
            calls: Pace::read(config, "heddle.limits.calls-per-second", 5000)?,
            submissions: Pace::read(config, "heddle.limits.submissions-per-second", 500)?,
            lists: Turns::default(),
            delegation: Lifetimes::read(config)?,
            token_linger_ms: if config.flag("yarn.log-aggregation-enable", false)? { upload_ms } else { 0 },
        })
    }
}
