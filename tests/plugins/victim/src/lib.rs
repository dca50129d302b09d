//! A victim plugin that ranks containers as its settings say. With none, they all cost the same.

use fault::{Fault, number_of, text};
use heddle_plugin_sdk::victim::{Candidate, Cause, Victim};
use heddle_plugin_sdk::{Invalid, Plugin, Settings, Time, log, metrics};

pub struct Scripted {
    fault: Fault,
    cheapest: Option<String>,
    spare_tag: Option<String>,
    spare_name: Option<String>,
}

impl Plugin for Scripted {
    const SUMMARY: &str = "Ranks victims as its settings say";

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        let [cheapest, spare_tag, spare_name] = ["cost", "spare-tag", "spare-name"].map(|key| text(settings, key));
        Ok(Scripted { fault: Fault::read(settings), cheapest, spare_tag, spare_name })
    }
}

impl Victim for Scripted {
    fn cost(&mut self, now: Time, _: Cause, candidate: &Candidate) -> f64 {
        self.fault.see(&candidate.app.tags);
        let is_spared = self.spare_tag.as_ref().is_some_and(|tag| candidate.app.has_tag(tag))
            || self.spare_name.as_ref() == Some(&candidate.app.name);
        let cost = match self.cheapest.as_deref() {
            _ if self.fault.0 == "nan" => f64::NAN,
            Some("oldest") => -(candidate.age_ms(now) as f64),
            Some("newest") => candidate.age_ms(now) as f64,
            Some("smallest") => candidate.size.memory_mb as f64,
            Some("largest") => -candidate.size.memory_mb as f64,
            Some("host") => number_of(&candidate.host) as f64,
            _ => 0.0,
        };
        cost + if is_spared { 1e15 } else { 0.0 }
    }

    fn costs(&mut self, now: Time, cause: Cause, candidates: &[Candidate]) -> Vec<f64> {
        metrics::add(if cause == Cause::Preemption { "preemption" } else { "node_shrunk" }, 1.0);
        self.fault.strike();
        self.fault.huge().iter().for_each(log::debug);
        let skipped = usize::from(self.fault.0 == "short");
        candidates.iter().skip(skipped).map(|candidate| self.cost(now, cause, candidate)).collect()
    }
}

heddle_plugin_sdk::export!(victim Scripted);
