//! An order that serves the newest application first. The setting `by` may be `expected-run`, or `data:NAME` for the
//! users whom that data names.

use fault::Fault;
use heddle_plugin_sdk::order::{AppStanding, Key, Order, Subject};
use heddle_plugin_sdk::{Invalid, Plugin, Settings, site};

pub struct NewestFirst(Fault, String);

impl Plugin for NewestFirst {
    const SUMMARY: &str = "Serves the newest application first";

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        Ok(NewestFirst(Fault::read(settings), settings.text("by").unwrap_or_default().into()))
    }
}

impl Order for NewestFirst {
    fn rank_app(&self, standing: &AppStanding, subject: &dyn Subject) -> Key {
        self.0.strike();
        self.0.huge().iter().for_each(heddle_plugin_sdk::log::debug);
        if self.0.minds_tags() {
            subject.app().iter().for_each(|app| self.0.see(&app.tags));
        }
        let newest = -(standing.sequence as i64);
        if let Some(name) = self.1.strip_prefix("data:") {
            let (users, app) = (site::data(name).unwrap_or_default(), subject.app());
            let is_named = app.is_some_and(|app| users.split_whitespace().any(|user| user == app.user));
            Key::fixed(i64::from(!is_named), newest, 0)
        } else if self.1 == "expected-run" {
            Key::fixed(subject.expected_run_ms().map_or(i64::MAX, |ms| ms as i64), newest, 0)
        } else {
            Key::fixed(newest, 0, 0)
        }
    }
}

heddle_plugin_sdk::export!(order NewestFirst);
