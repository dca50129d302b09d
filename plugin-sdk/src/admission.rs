//! Admission plugins, which refuse or amend submissions and asks. The owner and the audit log are told what changed.

use std::any::Any;

use crate::bindings::admission::exports::heddle::plugin::admission::Guest;
pub use crate::bindings::reviews::{Amendment, Ask, Decision, Holdings, Job, Usage};
use crate::export::{Entry, Exported, with_instance};
use crate::facts::empty_by_default;
use crate::{Invalid, Plugin, Settings, Time};

/// Reviews what users and AMs ask for. What is left out accepts everything as it is.
#[allow(unused_variables)]
pub trait Admission: Plugin {
    /// Reviews a submission, once it has been placed in a queue. It is called again when the application's queue,
    /// priority or lifetime is to change.
    fn review_job(&mut self, now: Time, job: &Job, usage: &Usage) -> Decision {
        Decision::accept()
    }

    /// Reviews an AM's new or grown ask. Only its size and its expected run time can be amended.
    fn review_ask(&mut self, now: Time, ask: &Ask, usage: &Usage) -> Decision {
        Decision::accept()
    }
}

impl Decision {
    /// Accepts it as it is.
    pub fn accept() -> Self {
        Decision::Accept(Vec::new())
    }

    /// Accepts it with these changes. The queue's ACLs and maximums still hold.
    pub fn amend(amendments: impl IntoIterator<Item = Amendment>) -> Self {
        Decision::Accept(amendments.into_iter().collect())
    }

    /// Refuses it. The reason is shown to the user.
    pub fn refuse(reason: impl Into<String>) -> Self {
        Decision::Refuse(reason.into())
    }
}

empty_by_default!(Job { app, master_size, lifetime_s, expected_run_ms });
empty_by_default!(Ask { app, count, size, expected_run_ms });
empty_by_default!(Holdings { applications, containers, used });
empty_by_default!(Usage { app, user, queue, cluster });

#[doc(hidden)]
pub fn start<T: Admission>(settings: &mut Settings) -> Result<Box<dyn Any>, Invalid> {
    Ok(Box::new(T::configure(settings)?))
}

impl<E: Entry<Plugin: Admission>> Guest for Exported<E> {
    fn review_job(now: Time, job: Job, usage: Usage) -> Decision {
        with_instance(|admission: &mut E::Plugin| admission.review_job(now, &job, &usage))
    }

    fn review_ask(now: Time, ask: Ask, usage: Usage) -> Decision {
        with_instance(|admission: &mut E::Plugin| admission.review_ask(now, &ask, &usage))
    }
}
