//! The `fair` order: of a queue's applications, the one with the least memory goes first.
//!
//! As in YARN's `FairOrderingPolicy`, priorities do not count.

use heddle_plugin_sdk::order::{AppStanding, Key, Order, Subject, sortable};
use heddle_plugin_sdk::{Invalid, Plugin, Settings};

pub struct Fair {
    /// Discounts an application's use by the logarithm of its demand, so that small ones do not crowd out large ones.
    size_based_weight: bool,
}

impl Plugin for Fair {
    const SUMMARY: &str = "Serves the application that uses the least memory";

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        let flag = settings.text("enable-size-based-weight");
        Ok(Fair { size_based_weight: flag.is_some_and(|text| text.eq_ignore_ascii_case("true")) })
    }
}

impl Order for Fair {
    fn rank_app(&self, standing: &AppStanding, _: &dyn Subject) -> Key {
        let used = standing.used_memory_mb as f64;
        let demand = used + standing.pending_memory_mb as f64;
        let weight = if self.size_based_weight && demand > 0.0 { (1.0 + demand).log2() } else { 1.0 };
        Key::new(sortable(used / weight), standing.sequence as i64, 0)
    }
}

heddle_plugin_sdk::export!(order Fair);

#[cfg(test)]
mod tests {
    use heddle_plugin_sdk::scheduler::testing::Ranked;

    use super::*;

    fn rank(weighted: &str, used_memory_mb: i64, pending_memory_mb: i64) -> [i64; 3] {
        let order = Fair::configure(&mut Settings::new([("enable-size-based-weight", weighted)])).unwrap();
        let (priority, sequence, dominant_share) = (0, 0, 0.0);
        let standing =
            AppStanding { now: 0, priority, sequence, submitted: 0, used_memory_mb, pending_memory_mb, dominant_share };
        order.rank_app(&standing, &Ranked::default()).rank()
    }

    #[test]
    fn a_large_demand_counts_only_with_the_size_based_weight() {
        assert!(rank("false", 4096, 1024) < rank("false", 5120, 1_000_000));
        assert!(rank("true", 4096, 1024) > rank("true", 5120, 1_000_000));
    }
}
