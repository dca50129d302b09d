use heddle_plugin_sdk::victim::{Candidate, Cause, Victim};
use heddle_plugin_sdk::{Invalid, Plugin, Settings, Time};

/// Each field is a setting.
#[derive(serde::Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Policy {
    master_cost: i64,
}

impl Default for Policy {
    fn default() -> Self {
        Policy { master_cost: 1_000_000 }
    }
}

impl Plugin for Policy {
    const SUMMARY: &str = "Takes the smallest containers first, and AMs last";

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        settings.typed()
    }
}

impl Victim for Policy {
    fn cost(&mut self, _: Time, _: Cause, candidate: &Candidate) -> f64 {
        candidate.size.memory_mb as f64 + if candidate.master { self.master_cost as f64 } else { 0.0 }
    }
}

heddle_plugin_sdk::export!(victim Policy);

#[test]
fn an_am_costs_more_than_a_larger_task() {
    let cost = |memory_mb, master| {
        let candidate = Candidate { size: heddle_plugin_sdk::Size::new(memory_mb, 1), master, ..Candidate::default() };
        Policy::default().cost(0, Cause::Preemption, &candidate)
    };
    assert!(cost(1024, true) > cost(8192, false));
}
