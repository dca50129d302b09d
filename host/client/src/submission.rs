//! Owns the description of an application that is yet to be submitted.

use std::time::Duration;

use crate::launch::{Launch, Size};
use crate::v1::{SubmitRequest, submit_request};

const EXPECTED_RUN_TAG: &str = "expected-run-time:";

/// An application for [`Client::submit`](crate::Client::submit). What is not set is left to the cluster.
#[derive(Clone, Debug)]
#[must_use]
pub struct Submission(pub(crate) SubmitRequest);

impl Submission {
    /// An application whose AM the cluster launches, and launches again if it fails.
    pub fn managed(name: impl Into<String>, size: Size, launch: Launch) -> Submission {
        let master = submit_request::Master { size: Some(size.0), launch: Some(launch.0), partition: None };
        Submission(SubmitRequest { master: Some(master), ..Submission::unmanaged(name).0 })
    }

    /// An application whose AM you run yourself, with [`Registration::unmanaged`](crate::Registration::unmanaged).
    pub fn unmanaged(name: impl Into<String>) -> Submission {
        Submission(SubmitRequest { name: name.into(), ..Default::default() })
    }

    /// YARN's application type, such as `SPARK`.
    pub fn kind(mut self, kind: impl Into<String>) -> Submission {
        self.0.kind = kind.into();
        self
    }

    /// A queue's name or full path. Placement rules may overrule it.
    pub fn queue(mut self, queue: impl Into<String>) -> Submission {
        self.0.queue = queue.into();
        self
    }

    /// Has it run on the room of the reservation with this id.
    pub fn reservation(mut self, id: impl Into<String>) -> Submission {
        self.0.reservation_id = id.into();
        self
    }

    /// Within a queue, applications with higher numbers go first. A number above the cluster's maximum is cut to that.
    pub fn priority(mut self, priority: i32) -> Submission {
        self.0.priority = Some(priority);
        self
    }

    /// Adds a tag, by which lists can be filtered. It must be printable ASCII, and the manager keeps it in lower case.
    pub fn tag(mut self, tag: impl Into<String>) -> Submission {
        self.0.tags.push(tag.into());
        self
    }

    /// Has the application killed this long after its submission. It is rounded up to whole seconds, and zero leaves it
    /// to the queue.
    pub fn lifetime(mut self, lifetime: Duration) -> Submission {
        self.0.lifetime_s = Some(lifetime.as_nanos().div_ceil(1_000_000_000).try_into().unwrap_or(u64::MAX));
        self
    }

    /// How long each of its containers is likely to run, unless an ask says otherwise. Plugins may go by it. It is the
    /// tag `expected-run-time:TIME`, and zero takes that away.
    pub fn expected_run_time(mut self, time: Duration) -> Submission {
        self.0.tags.retain(|tag| !tag.starts_with(EXPECTED_RUN_TAG));
        match time.as_millis() {
            0 => self,
            ms if ms % 1000 == 0 => self.tag(format!("{EXPECTED_RUN_TAG}{}s", ms / 1000)),
            ms => self.tag(format!("{EXPECTED_RUN_TAG}{ms}ms")),
        }
    }

    /// The partition of asks that name none.
    pub fn partition(mut self, label: impl Into<String>) -> Submission {
        self.0.partition = Some(label.into());
        self
    }

    /// The partition of a managed AM's own container. It has no effect on an unmanaged one.
    pub fn master_partition(mut self, label: impl Into<String>) -> Submission {
        if let Some(master) = &mut self.0.master {
            master.partition = Some(label.into());
        }
        self
    }

    /// How many attempts may fail before the application does. 0 is for the cluster's default, and a number above the
    /// cluster's maximum is cut to that.
    pub fn max_attempts(mut self, attempts: u32) -> Submission {
        self.0.max_attempts = attempts;
        self
    }

    /// Failed attempts that are older than this do not count. Zero, the default, has them all count.
    pub fn failures_validity(mut self, window: Duration) -> Submission {
        self.0.failures_validity_ms = window.as_millis().try_into().unwrap_or(u64::MAX);
        self
    }

    /// Whether running containers pass from a failed attempt to the next, as [`Master::kept`](crate::Master::kept).
    pub fn keep_containers(mut self, keep: bool) -> Submission {
        self.0.keep_containers = keep;
        self
    }
}
