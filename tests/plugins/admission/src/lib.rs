//! An admission plugin that refuses and amends as its settings say. With none, it accepts everything as it is.

use fault::{Fault, Only, text};
use heddle_plugin_sdk::admission::{Admission, Amendment, Ask, Decision, Job, Usage};
use heddle_plugin_sdk::{Application, Invalid, Plugin, Settings, Size, Time, site};

pub struct Scripted {
    fault: Fault,
    only: Only,
    refuse: Option<String>,
    refuse_data: Option<String>,
    max_applications: Option<u32>,
    max_priority: Option<i32>,
    master_memory_mb: Option<i64>,
    job_amendments: Vec<Amendment>,
    refuse_asks: Option<String>,
    max_user_memory_mb: Option<i64>,
    ask_memory_mb: Option<i64>,
    max_memory_mb: Option<i64>,
    ask_expected_run_ms: Option<u64>,
}

impl Plugin for Scripted {
    const SUMMARY: &str = "Refuses and amends as its settings say";

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        let job_amendments = [
            settings.parse("priority")?.map(Amendment::Priority),
            text(settings, "add-tag").map(Amendment::AddTag),
            text(settings, "remove-tag").map(Amendment::RemoveTag),
            settings.parse("lifetime-s")?.map(Amendment::LifetimeS),
            settings.parse("expected-run-ms")?.map(Amendment::ExpectedRunMs),
        ];
        Ok(Scripted {
            fault: Fault::read(settings),
            only: Only::read(settings),
            refuse: text(settings, "refuse"),
            refuse_data: text(settings, "refuse-data"),
            max_applications: settings.parse("max-applications")?,
            max_priority: settings.parse("max-priority")?,
            master_memory_mb: settings.parse("master-memory-mb")?,
            job_amendments: job_amendments.into_iter().flatten().collect(),
            refuse_asks: text(settings, "refuse-asks"),
            max_user_memory_mb: settings.parse("max-user-memory-mb")?,
            ask_memory_mb: settings.parse("ask-memory-mb")?,
            max_memory_mb: settings.parse("max-memory-mb")?,
            ask_expected_run_ms: settings.parse("ask-expected-run-ms")?,
        })
    }
}

impl Scripted {
    /// The decision, if it does not depend on what is reviewed.
    fn forgone(&self, app: &Application) -> Option<Decision> {
        self.fault.see(&app.tags);
        if !self.only.covers(app) {
            return Some(Decision::accept());
        }
        self.fault.strike();
        self.fault.huge().map(Decision::Refuse)
    }
}

fn resize(size: &Size, memory_mb: i64) -> Amendment {
    Amendment::Size(Size { memory_mb, ..size.clone() })
}

impl Admission for Scripted {
    fn review_job(&mut self, _: Time, job: &Job, usage: &Usage) -> Decision {
        if let Some(decision) = self.forgone(&job.app) {
            return decision;
        }
        if let Some(reason) = self.refuse.clone().or_else(|| site::data(self.refuse_data.as_ref()?)) {
            return Decision::refuse(reason.trim());
        }
        if self.max_applications.is_some_and(|most| usage.user.applications >= most) {
            return Decision::refuse(format!("{} has {} applications", job.app.user, usage.user.applications));
        }
        if self.max_priority.is_some_and(|most| job.app.priority > most) {
            return Decision::refuse(format!("the priority {} is too high", job.app.priority));
        }
        let size = job.master_size.as_ref().zip(self.master_memory_mb).map(|(size, memory_mb)| resize(size, memory_mb));
        Decision::amend(size.into_iter().chain(self.job_amendments.clone()))
    }

    fn review_ask(&mut self, _: Time, ask: &Ask, usage: &Usage) -> Decision {
        if let Some(decision) = self.forgone(&ask.app).or(self.refuse_asks.clone().map(Decision::Refuse)) {
            return decision;
        }
        let total = usage.user.used.memory_mb + i64::from(ask.count) * ask.size.memory_mb;
        if self.max_user_memory_mb.is_some_and(|most| total > most) {
            return Decision::refuse(format!("{} would have {total} MiB", ask.app.user));
        }
        let memory_mb = self.ask_memory_mb.or(self.max_memory_mb.filter(|&most| most < ask.size.memory_mb));
        let amendments = [
            memory_mb.map(|memory_mb| resize(&ask.size, memory_mb)),
            self.ask_expected_run_ms.map(Amendment::ExpectedRunMs),
            (self.fault.0 == "misplace").then_some(Amendment::Priority(1)),
        ];
        Decision::amend(amendments.into_iter().flatten())
    }
}

heddle_plugin_sdk::export!(admission Scripted);
