//! Preempts where the least work is lost: a container costs its memory times the time for which it has run.

use heddle_plugin_sdk::victim::{Candidate, Cause, Victim};
use heddle_plugin_sdk::{Invalid, Plugin, Settings, Time};

pub struct LeastWorkLost;

impl Plugin for LeastWorkLost {
    const SUMMARY: &str = "Takes the containers that have done the least work first";

    fn configure(_: &mut Settings) -> Result<Self, Invalid> {
        Ok(LeastWorkLost)
    }
}

impl Victim for LeastWorkLost {
    fn cost(&mut self, now: Time, _: Cause, candidate: &Candidate) -> f64 {
        // An AM takes its whole application with it.
        if candidate.master {
            return f64::MAX;
        }
        candidate.size.memory_mb as f64 * candidate.age_ms(now) as f64
    }
}

heddle_plugin_sdk::export!(victim LeastWorkLost);
