//! The `priority-utilization` order: queues below their guarantee go first, and on either side of it the higher
//! priority does.

use heddle_plugin_sdk::order::{Key, Order, QueueStanding, Subject};
use heddle_plugin_sdk::{Invalid, Plugin, Settings};

pub struct PriorityUtilization;

impl Plugin for PriorityUtilization {
    const SUMMARY: &str = "Serves queues below their guarantee first, and among equals the higher priority";

    fn configure(_: &mut Settings) -> Result<Self, Invalid> {
        Ok(PriorityUtilization)
    }
}

impl Order for PriorityUtilization {
    fn rank_queue(&self, standing: &QueueStanding, _: &dyn Subject) -> Key {
        standing.utilization_key(standing.priority)
    }
}

heddle_plugin_sdk::export!(order PriorityUtilization);

#[cfg(test)]
mod tests {
    use heddle_plugin_sdk::scheduler::testing::Ranked;

    use super::*;

    fn rank((priority, used): (i32, f64)) -> [i64; 3] {
        let standing =
            QueueStanding { now: 0, priority, used, pending: 0.0, guaranteed: 0.5, maximum: 1.0, has_access: true };
        PriorityUtilization.rank_queue(&standing, &Ranked::default()).rank()
    }

    #[test]
    fn priority_counts_only_on_the_same_side_of_the_guarantee() {
        for (case, first, second) in [
            ("both below", (2, 0.4), (1, 0.0)),
            ("both above", (2, 0.9), (1, 0.5)),
            ("one has its guarantee", (i32::MIN, 0.4), (i32::MAX, 0.5)),
            ("the same priority", (1, 0.1), (1, 0.2)),
        ] {
            assert!(rank(first) < rank(second), "{case}");
        }
    }
}
