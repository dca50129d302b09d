//! Earliest deadline first. The tag `due-in:600` asks to be done 600 seconds after submission, and `due:1700000000` by
//! that second since 1970. Name it as a queue's `ordering-policy`.

use heddle_plugin_sdk::order::{AppStanding, Key, Order, Subject};
use heddle_plugin_sdk::{Invalid, Plugin, Settings};

#[derive(serde::Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct EarliestDeadline {
    /// For an application with no such tag, so that it does not wait for ever.
    default_due_in_s: i64,
}

impl Default for EarliestDeadline {
    fn default() -> Self {
        EarliestDeadline { default_due_in_s: 86_400 }
    }
}

impl Plugin for EarliestDeadline {
    const SUMMARY: &str = "Serves the application with the earliest deadline first";

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        settings.typed()
    }
}

impl Order for EarliestDeadline {
    fn rank_app(&self, standing: &AppStanding, subject: &dyn Subject) -> Key {
        let submitted_s = (standing.submitted / 1000) as i64;
        let deadline = |tag: &String| match tag.split_once(':')? {
            ("due", time) => time.parse().ok(),
            ("due-in", seconds) => Some(submitted_s.saturating_add(seconds.parse().ok()?)),
            _ => None,
        };
        let earliest = subject.app().and_then(|app| app.tags.iter().filter_map(deadline).min());
        Key::fixed(earliest.unwrap_or(submitted_s.saturating_add(self.default_due_in_s)), standing.sequence as i64, 0)
    }
}

heddle_plugin_sdk::export!(order EarliestDeadline);
