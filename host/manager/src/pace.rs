//! Owns the limits on how often one user may call, and submit.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use heddle_config::{Config, Error};
use heddle_proto::v1::Reason;
use rustc_hash::FxHashMap;
use tonic::Status;

/// A second's worth may come at once. As much again is held back, and what comes beyond that is refused.
const BURST: Duration = Duration::from_secs(1);
const MAX_DELAY: Duration = Duration::from_secs(1);

/// With this many, those who are not behind are forgotten.
const MAX_USERS: usize = 10_000;

pub struct Pace {
    key: &'static str,
    per_second: u32,
    /// When each user's calls so far would all have been made, at the steady rate.
    due: Mutex<FxHashMap<String, Instant>>,
}

impl Pace {
    pub fn read(config: &Config, key: &'static str, default: u32) -> Result<Pace, Error> {
        Ok(Pace {
            key,
            per_second: config.integer(key, default.into(), 1..=1_000_000_000)? as u32,
            due: Mutex::default(),
        })
    }

    pub async fn admit(&self, user: &str) -> Result<(), Status> {
        let delay = self.delay(user, Instant::now()).ok_or_else(|| {
            let (limit, key) = (self.per_second, self.key);
            Reason::Unavailable.status(format!("user {user} is over the {limit} a second that {key} allows"))
        })?;
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        Ok(())
    }

    fn delay(&self, user: &str, now: Instant) -> Option<Duration> {
        let mut all = self.due.lock().unwrap_or_else(PoisonError::into_inner);
        if all.len() >= MAX_USERS.max(all.capacity()) {
            all.retain(|_, due| *due > now);
        }
        let due = all.entry(user.into()).or_insert(now);
        let next = now.max(*due) + Duration::from_secs(1) / self.per_second;
        let delay = next.saturating_duration_since(now + BURST);
        (delay <= MAX_DELAY).then(|| *due = next).map(|()| delay)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_slowed_and_then_refused_and_costs_others_nothing() {
        let (pace, now) = (Pace::read(&Config::default(), "limit", 2).unwrap(), Instant::now());
        let delays = [(); 5].map(|()| pace.delay("flood", now).map(|delay| delay.as_millis()));
        assert_eq!(delays, [Some(0), Some(0), Some(500), Some(1000), None]);
        assert_eq!(pace.delay("other", now), Some(Duration::ZERO));
        assert_eq!(pace.delay("flood", now + Duration::from_secs(2)), Some(Duration::ZERO));
    }
}
