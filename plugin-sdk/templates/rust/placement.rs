use heddle_plugin_sdk::placement::{Decision, Placement, QueueTree};
use heddle_plugin_sdk::{Invalid, Plugin, Settings, Submission, metrics};

/// Each field is a setting.
#[derive(serde::Deserialize)]
#[serde(default)]
pub struct Policy {
    tag: String,
    queue: String,
}

impl Default for Policy {
    fn default() -> Self {
        Policy { tag: "nightly".into(), queue: "batch".into() }
    }
}

impl Plugin for Policy {
    const SUMMARY: &str = "Sends applications with a tag to a queue";

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        settings.typed()
    }
}

impl Placement for Policy {
    fn place(&self, submission: &Submission, _: &dyn QueueTree) -> Decision {
        if !submission.tags.contains(&self.tag) {
            return Decision::Pass;
        }
        metrics::add("moved", 1.0);
        Decision::Queue(self.queue.clone())
    }
}

heddle_plugin_sdk::export!(placement Policy);

#[test]
fn a_tagged_application_is_moved() {
    let submission = Submission { tags: vec!["nightly".into()], ..Submission::default() };
    assert_eq!(Policy::default().place(&submission, &Vec::new()), Decision::Queue("batch".into()));
}
