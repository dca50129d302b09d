//! Finds a scheduler whose turns hold up the manager's loop. It goes by processor time, so a busy machine is no cause.

use std::time::Duration;

use super::Finding;
use crate::scheduler::{Scheduler, TurnOutcome};

/// Of the last eight turns that had work, this many must be slow. A pause to collect garbage is then no cause either.
const SLOW_TURNS: u32 = 5;

/// What a turn may take beyond the limit, for the work that it did.
const PER_PROPOSAL: Duration = Duration::from_millis(1);
const PER_CHANGE: Duration = Duration::from_micros(100);
const PER_BARRED_PROPOSAL: Duration = Duration::from_micros(20);

pub(crate) struct Pace {
    /// Zero for none.
    limit: Duration,
    /// One bit for each turn, set if it was slow.
    recent: u8,
}

impl Pace {
    /// What the scheduler has taken so far does not count.
    pub fn new(scheduler: &mut Scheduler) -> Pace {
        scheduler.take_meter();
        Pace { limit: Duration::from_millis(scheduler.guard().limits.slow_turn_ms), recent: 0 }
    }

    /// Call it after each turn. The updates since the last one count as part of it.
    pub fn time(&mut self, scheduler: &mut Scheduler, turn: &TurnOutcome, had_asks: bool) -> Option<(Finding, String)> {
        let (took, changes) = scheduler.take_meter();
        let allowed =
            self.limit + PER_PROPOSAL * turn.accepted + PER_CHANGE * changes + PER_BARRED_PROPOSAL * turn.barred;
        let is_slow = took > allowed && !self.limit.is_zero();
        let (took_ms, limit_ms) = (took.as_millis(), self.limit.as_millis());
        let key = || format!("heddle.plugins.scheduler.{}.slow-turn-ms", scheduler.module().name);
        if is_slow && self.recent == 0 {
            tracing::warn!(
                "{} took {took_ms} ms for a turn, while all calls waited (see {})",
                scheduler.module(),
                key()
            );
        }
        if is_slow || had_asks {
            self.recent = (self.recent << 1) | u8::from(is_slow);
        }
        (self.recent.count_ones() >= SLOW_TURNS).then(|| {
            let cause = format!(
                "it is too slow: {SLOW_TURNS} of its last {} turns took over {limit_ms} ms, the last {took_ms} ms (see {})",
                u8::BITS,
                key()
            );
            (Finding::Slowness, cause)
        })
    }
}
