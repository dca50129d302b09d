//! A health check that fails if it has the setting `complaint`, or while the data that `complaint-data` names is set.

use fault::{Fault, text};
use heddle_plugin_sdk::health::{Health, Probes, Verdict};
use heddle_plugin_sdk::{Invalid, Plugin, Settings, Time, site};

pub struct Complains(Fault, Option<String>, Option<String>);

impl Plugin for Complains {
    const SUMMARY: &str = "Reports the complaint in its settings";

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        Ok(Complains(Fault::read(settings), text(settings, "complaint"), text(settings, "complaint-data")))
    }
}

impl Health for Complains {
    fn check(&mut self, _: Time, _: &dyn Probes) -> Verdict {
        let complaint = self.1.clone().or_else(|| Some(site::data(self.2.as_ref()?)?.trim().into()));
        heddle_plugin_sdk::metrics::set("complaints", complaint.iter().count() as f64);
        self.0.strike();
        self.0.huge().or(complaint).map_or(Verdict::Healthy, Verdict::Unhealthy)
    }
}

heddle_plugin_sdk::export!(health Complains);
