//! Shortest job first. A job states its run time by `heddle run --expected-run-time 10m`, or by the tag
//! `expected-run-time:10m`. Name it as a queue's `ordering-policy`.

use heddle_plugin_sdk::order::{AppStanding, Key, Order, Subject};
use heddle_plugin_sdk::{Invalid, Plugin, Settings};

#[derive(serde::Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct ShortestFirst {
    /// Assumed for an application that states no run time.
    default_run_ms: u64,
}

impl Default for ShortestFirst {
    fn default() -> Self {
        ShortestFirst { default_run_ms: 3_600_000 }
    }
}

impl Plugin for ShortestFirst {
    const SUMMARY: &str = "Serves the application with the shortest expected run time first";

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        settings.typed()
    }
}

impl Order for ShortestFirst {
    fn rank_app(&self, standing: &AppStanding, subject: &dyn Subject) -> Key {
        let run_ms = subject.expected_run_ms().unwrap_or(self.default_run_ms);
        Key::fixed(run_ms.try_into().unwrap_or(i64::MAX), standing.sequence as i64, 0)
    }
}

heddle_plugin_sdk::export!(order ShortestFirst);
