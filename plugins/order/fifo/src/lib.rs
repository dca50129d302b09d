//! The `fifo` order: of a queue's applications, the higher priority goes first, then the earlier submission.

use heddle_plugin_sdk::order::{AppStanding, Key, Order, Subject};
use heddle_plugin_sdk::{Invalid, Plugin, Settings};

pub struct Fifo;

impl Plugin for Fifo {
    const SUMMARY: &str = "Serves applications by priority, then in the order of their submission";

    fn configure(_: &mut Settings) -> Result<Self, Invalid> {
        Ok(Fifo)
    }
}

impl Order for Fifo {
    fn rank_app(&self, standing: &AppStanding, _: &dyn Subject) -> Key {
        Key::fixed(-i64::from(standing.priority), standing.sequence as i64, 0)
    }
}

heddle_plugin_sdk::export!(order Fifo);

#[cfg(test)]
mod tests {
    use heddle_plugin_sdk::scheduler::testing::Ranked;

    use super::*;

    fn rank(priority: i32, sequence: u64) -> [i64; 3] {
        let (used_memory_mb, pending_memory_mb, dominant_share) = (0, 0, 0.0);
        let standing =
            AppStanding { now: 0, priority, sequence, submitted: 0, used_memory_mb, pending_memory_mb, dominant_share };
        Fifo.rank_app(&standing, &Ranked::default()).rank()
    }

    #[test]
    fn priority_goes_before_age() {
        assert!([rank(5, 9), rank(0, 1), rank(0, 2), rank(i32::MIN, 0)].is_sorted());
    }
}
