//! A placement rule that sends an application to the queue of its own name.

use fault::Fault;
use heddle_plugin_sdk::placement::{Decision, Placement, QueueTree};
use heddle_plugin_sdk::{Invalid, Plugin, Settings, Submission};

pub struct ByName(Fault);

impl Plugin for ByName {
    const SUMMARY: &str = "Sends an application to the queue of its own name";

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        Ok(ByName(Fault::read(settings)))
    }
}

impl Placement for ByName {
    fn place(&self, submission: &Submission, queues: &dyn QueueTree) -> Decision {
        heddle_plugin_sdk::metrics::add("asked", 1.0);
        self.0.strike();
        self.0.see(&submission.tags);
        if let Some(queue) = self.0.huge().or((self.0.0 == "invent").then(|| "root.invented".into())) {
            return Decision::Queue(queue);
        }
        queues.find(&submission.name).pop().map_or(Decision::Pass, |queue| Decision::Queue(queue.path))
    }
}

heddle_plugin_sdk::export!(placement ByName);
