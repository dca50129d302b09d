//! One `admission` plugin. If it fails it refuses, since it may be a site's check. The core runs the chain.

use std::sync::{Arc, Mutex};

use heddle_config::{Config, Error};
use heddle_core::hooks::{Amendment, AskReview, Holdings, JobReview, Reviewer, Usage};
use heddle_core::{Amounts, Time};
use wasmtime::Store;
use wasmtime::component::{Instance, Linker};

use super::{application, lock, size};
use crate::bindings::{admission, facts, reviews};
use crate::faults::Call;
use crate::library::Library;
use crate::module::Module;
use crate::sandbox::{Imports, Sandbox, State, one_line};
use crate::shadow::{Input, Taps};
use crate::supervised::Supervised;
use crate::{Kind, Refused};

#[derive(Clone)]
struct NoImports;

impl Imports for NoImports {
    type Exports = admission::AdmissionPlugin;

    fn link(_: &mut Linker<State<Self>>) -> wasmtime::Result<()> {
        Ok(())
    }

    fn bind(store: &mut Store<State<Self>>, instance: &Instance) -> wasmtime::Result<admission::AdmissionPlugin> {
        admission::AdmissionPlugin::new(store, instance)
    }
}

#[derive(Clone, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Reviewed {
    Job(reviews::Job),
    Ask(reviews::Ask),
}

/// One call, as the plugin sees it.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct Review {
    pub now: Time,
    pub of: Reviewed,
    pub usage: reviews::Usage,
}

/// The amendments, or the reason for a refusal.
pub(crate) type Answer = Result<Vec<Amendment>, String>;

impl Review {
    pub fn of_job(now: Time, job: &JobReview, usage: &Usage) -> Review {
        let JobReview { app, master_size, lifetime_s, expected_run_ms } = job.clone();
        let job =
            reviews::Job { app: application(app), master_size: master_size.map(size), lifetime_s, expected_run_ms };
        Review { now, of: Reviewed::Job(job), usage: shown_usage(usage.clone()) }
    }

    pub fn of_ask(now: Time, ask: &AskReview, usage: &Usage) -> Review {
        let AskReview { app, count, size: asked, expected_run_ms } = ask.clone();
        let ask = reviews::Ask { app: application(app), count, size: size(asked), expected_run_ms };
        Review { now, of: Reviewed::Ask(ask), usage: shown_usage(usage.clone()) }
    }
}

pub(crate) struct AdmissionPlugin {
    name: String,
    plugin: Mutex<Supervised<NoImports>>,
    taps: Taps,
}

impl AdmissionPlugin {
    pub fn start(
        library: &Library,
        config: &Arc<Config>,
        name: &str,
        taps: &Taps,
        warnings: &mut Vec<Error>,
    ) -> Result<AdmissionPlugin, Refused> {
        let plugin = Supervised::start(library, config, (Kind::Admission, name), NoImports, Vec::new(), warnings)?;
        Ok(AdmissionPlugin { name: name.into(), plugin: Mutex::new(plugin), taps: taps.clone() })
    }

    pub fn module(&self) -> Arc<Module> {
        lock(&self.plugin).module().clone()
    }

    /// The error names the plugin and the cause of its fault.
    pub fn decide(&self, review: &Review) -> Result<reviews::Decision, String> {
        let Review { now, of, usage } = review;
        let decide = |sandbox: &mut Sandbox<NoImports>| {
            sandbox.call(|plugin, store| match of {
                Reviewed::Job(job) => plugin.heddle_plugin_admission().call_review_job(store, *now, job, usage),
                Reviewed::Ask(ask) => plugin.heddle_plugin_admission().call_review_ask(store, *now, ask, usage),
            })
        };
        lock(&self.plugin).call_saving(decide, || Call::Admission(review.clone()))
    }

    pub fn answer(&self, review: &Review) -> Answer {
        let answer = self.decide(review).and_then(|decision| match decision {
            reviews::Decision::Accept(amendments) => Ok(amendments.into_iter().map(amendment).collect()),
            reviews::Decision::Refuse(reason) => Err(one_line(&reason)),
        });
        let input =
            || Input::Review { by: Some(self.name.clone()), review: review.clone().into(), live: answer.clone() };
        self.taps.send(Kind::Admission, input);
        answer
    }
}

impl Reviewer for AdmissionPlugin {
    fn name(&self) -> &str {
        &self.name
    }

    fn review_job(&self, now: Time, job: &JobReview, usage: &Usage) -> Answer {
        self.answer(&Review::of_job(now, job, usage))
    }

    fn review_ask(&self, now: Time, ask: &AskReview, usage: &Usage) -> Answer {
        self.answer(&Review::of_ask(now, ask, usage))
    }
}

/// Stands at the end of the chain while there is a shadow, and accepts all that it shows to it.
pub(super) struct PassiveReviewer(pub Taps);

impl PassiveReviewer {
    fn pass(&self, review: impl Fn() -> Review) -> Answer {
        self.0.send(Kind::Admission, || Input::Review { by: None, review: review().into(), live: Ok(Vec::new()) });
        Ok(Vec::new())
    }
}

impl Reviewer for PassiveReviewer {
    fn name(&self) -> &str {
        "shadow"
    }

    fn review_job(&self, now: Time, job: &JobReview, usage: &Usage) -> Answer {
        self.pass(|| Review::of_job(now, job, usage))
    }

    fn review_ask(&self, now: Time, ask: &AskReview, usage: &Usage) -> Answer {
        self.pass(|| Review::of_ask(now, ask, usage))
    }
}

fn shown_usage(Usage { app, user, queue, cluster }: Usage) -> reviews::Usage {
    let show =
        |Holdings { applications, containers, used }| reviews::Holdings { applications, containers, used: size(used) };
    reviews::Usage { app: show(app), user: show(user), queue: show(queue), cluster: size(cluster) }
}

fn amendment(amendment: reviews::Amendment) -> Amendment {
    match amendment {
        reviews::Amendment::Size(facts::Size { memory_mb, vcores, others }) => {
            let others = others.into_iter().map(|amount| (one_line(&amount.name), amount.value)).collect();
            Amendment::Size(Amounts { memory_mb, vcores, others })
        }
        reviews::Amendment::Priority(priority) => Amendment::Priority(priority),
        reviews::Amendment::AddTag(tag) => Amendment::AddTag(one_line(&tag)),
        reviews::Amendment::RemoveTag(tag) => Amendment::RemoveTag(one_line(&tag)),
        reviews::Amendment::LifetimeS(seconds) => Amendment::LifetimeS(seconds),
        reviews::Amendment::ExpectedRunMs(ms) => Amendment::ExpectedRunMs(ms),
    }
}
