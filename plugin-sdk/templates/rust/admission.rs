use heddle_plugin_sdk::admission::{Admission, Amendment, Ask, Decision, Job, Usage};
use heddle_plugin_sdk::{Invalid, Plugin, Settings, Time};

/// Each field is a setting.
#[derive(serde::Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Policy {
    lifetime_s: u64,
    max_count: u32,
}

impl Default for Policy {
    fn default() -> Self {
        Policy { lifetime_s: 86_400, max_count: 1000 }
    }
}

impl Plugin for Policy {
    const SUMMARY: &str = "Gives each job a lifetime, and limits the count of an ask";

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        settings.typed()
    }
}

impl Admission for Policy {
    fn review_job(&mut self, _: Time, job: &Job, _: &Usage) -> Decision {
        match job.lifetime_s {
            Some(_) => Decision::accept(),
            None => Decision::amend([Amendment::LifetimeS(self.lifetime_s)]),
        }
    }

    fn review_ask(&mut self, _: Time, ask: &Ask, _: &Usage) -> Decision {
        if ask.count > self.max_count {
            return Decision::refuse(format!("an ask may be for at most {} containers", self.max_count));
        }
        Decision::accept()
    }
}

heddle_plugin_sdk::export!(admission Policy);

#[test]
fn a_job_with_no_lifetime_gets_one() {
    let decision = Policy::default().review_job(0, &Job::default(), &Usage::default());
    assert_eq!(decision, Decision::amend([Amendment::LifetimeS(86_400)]));
}
