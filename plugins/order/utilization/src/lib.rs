//! The `utilization` order: of sibling queues, the one that uses the least of its guarantee goes first.

use heddle_plugin_sdk::order::{Key, Order, QueueStanding, Subject};
use heddle_plugin_sdk::{Invalid, Plugin, Settings};

pub struct Utilization;

impl Plugin for Utilization {
    const SUMMARY: &str = "Serves the queue that is furthest below its guarantee";

    fn configure(_: &mut Settings) -> Result<Self, Invalid> {
        Ok(Utilization)
    }
}

impl Order for Utilization {
    fn rank_queue(&self, standing: &QueueStanding, _: &dyn Subject) -> Key {
        standing.utilization_key(0)
    }
}

heddle_plugin_sdk::export!(order Utilization);

#[cfg(test)]
mod tests {
    use heddle_plugin_sdk::scheduler::testing::Ranked;

    use super::*;

    fn rank((used, guaranteed, has_access): (f64, f64, bool)) -> [i64; 3] {
        let standing = QueueStanding { now: 0, priority: 0, used, pending: 0.0, guaranteed, maximum: 1.0, has_access };
        Utilization.rank_queue(&standing, &Ranked::default()).rank()
    }

    #[test]
    fn the_least_served_queue_goes_first() {
        for (case, first, second) in [
            ("less of its guarantee", (0.3, 0.75, true), (0.2, 0.25, true)),
            ("a tie goes to the larger guarantee", (0.21, 0.7, true), (0.09, 0.3, true)),
            ("any guarantee beats none", (0.9, 0.1, true), (0.0, 0.0, true)),
            ("with no guarantees, less use", (0.1, 0.0, true), (0.2, 0.0, true)),
            ("a borrower goes last", (0.5, 0.0, true), (0.0, 0.0, false)),
        ] {
            assert!(rank(first) < rank(second), "{case}");
        }
    }
}
