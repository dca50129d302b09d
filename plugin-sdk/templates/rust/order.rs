use heddle_plugin_sdk::order::{AppStanding, Key, Order, Subject};
use heddle_plugin_sdk::{Invalid, Plugin, Settings};

pub struct Policy;

impl Plugin for Policy {
    const SUMMARY: &str = "Serves the application that wants least first";

    fn configure(_: &mut Settings) -> Result<Self, Invalid> {
        Ok(Policy)
    }
}

impl Order for Policy {
    /// Lower keys go first. There are `rank_queue` and `rank_node` too.
    fn rank_app(&self, standing: &AppStanding, _: &dyn Subject) -> Key {
        Key::new(standing.pending_memory_mb, standing.sequence as i64, 0)
    }
}

heddle_plugin_sdk::export!(order Policy);

#[test]
fn less_demand_gives_a_lower_key() {
    use heddle_plugin_sdk::scheduler::testing::Ranked;

    let rank = |pending_memory_mb| {
        let (now, priority, sequence, submitted, used_memory_mb, dominant_share) = Default::default();
        let standing =
            AppStanding { now, priority, sequence, submitted, used_memory_mb, pending_memory_mb, dominant_share };
        Policy.rank_app(&standing, &Ranked::default()).rank()
    };
    assert!(rank(1024) < rank(2048));
}
