//! Victim plugins, which say which containers to take first. How much is taken, and from whom, is not their choice.

use std::any::Any;

use crate::bindings::victim::exports::heddle::plugin::victim::Guest;
pub use crate::bindings::victims::{Candidate, Cause};
use crate::export::{Entry, Exported, with_instance};
use crate::facts::empty_by_default;
use crate::{Invalid, Plugin, Settings, Time};

/// Ranks the containers that could be preempted, or killed because their node has shrunk.
pub trait Victim: Plugin {
    /// The cost of losing a container. The cheapest go first. Among equals the next plugin decides, and after the last,
    /// the order that there would be with no plugin.
    fn cost(&mut self, now: Time, cause: Cause, candidate: &Candidate) -> f64;

    /// One cost for each candidate, in order. Replace it if a cost depends on the other candidates.
    fn costs(&mut self, now: Time, cause: Cause, candidates: &[Candidate]) -> Vec<f64> {
        candidates.iter().map(|candidate| self.cost(now, cause, candidate)).collect()
    }
}

impl Candidate {
    /// How long ago it was allocated.
    pub fn age_ms(&self, now: Time) -> u64 {
        now.saturating_sub(self.allocated)
    }
}

empty_by_default!(Candidate { app, host, size, priority, master, allocated, expected_run_ms });

#[doc(hidden)]
pub fn start<T: Victim>(settings: &mut Settings) -> Result<Box<dyn Any>, Invalid> {
    Ok(Box::new(T::configure(settings)?))
}

impl<E: Entry<Plugin: Victim>> Guest for Exported<E> {
    fn costs(now: Time, cause: Cause, candidates: Vec<Candidate>) -> Vec<f64> {
        with_instance(|victim: &mut E::Plugin| victim.costs(now, cause, &candidates))
    }
}
