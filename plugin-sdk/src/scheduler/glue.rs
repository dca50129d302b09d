//! Joins a [`Scheduler`] and its [`View`] to the `scheduler` interface.

use std::any::Any;

use super::round::Ledger;
use super::{Event, Round, Scheduler, View};
use crate::bindings::changes::Change;
use crate::bindings::verdicts::FitChange;
use crate::{Invalid, Settings, Time};

pub(super) struct Running<S> {
    pub scheduler: S,
    pub view: View,
}

/// Makes the instance, for [`export!`](crate::export!).
pub fn start<S: Scheduler>(settings: &mut Settings) -> Result<Box<dyn Any>, Invalid> {
    Ok(Box::new(Running { scheduler: S::configure(settings)?, view: View::default() }))
}

impl<S: Scheduler> Running<S> {
    pub fn update(&mut self, now: Time, changes: impl IntoIterator<Item = Change>) {
        self.view.now = now;
        for change in changes {
            if let Some(event) = self.view.apply(change) {
                self.scheduler.changed(&self.view, &event);
            }
        }
    }

    pub fn update_fit(&mut self, now: Time, changes: impl IntoIterator<Item = FitChange>) {
        self.view.now = now;
        for event in self.view.apply_verdicts(changes) {
            self.scheduler.changed(&self.view, &event);
        }
    }

    pub fn schedule(&mut self, now: Time, slice: u32, ledger: &Ledger) -> Option<Time> {
        self.view.now = now;
        let tags_before = self.view.tags_version();
        let next = self.scheduler.schedule(&mut Round { view: &mut self.view, ledger, slice });
        let outdated = self.view.verdicts.take_outdated();
        outdated.iter().for_each(|&node| self.scheduler.changed(&self.view, &Event::VerdictsRenewed(node)));
        // No change will tell it that a container of its own has met the constraint of an ask that it had passed over.
        if self.view.tags_version() == tags_before && outdated.is_empty() { next } else { Some(now) }
    }
}

#[cfg(target_family = "wasm")]
mod exported {
    use super::{Change, FitChange, Ledger, Running, Scheduler, Time};
    use crate::bindings::scheduler::exports::heddle::plugin::scheduler::{Admission, Guest, Reason, Share};
    use crate::bindings::scheduler::exports::heddle::plugin::{fitting, planner};
    use crate::export::{Entry, Exported, with_instance};
    use crate::scheduler::AppId;
    use crate::{Queue, Submission};

    impl<E: Entry<Plugin: Scheduler>> Guest for Exported<E> {
        fn update(now: Time, changes: Vec<Change>) {
            with_instance(|it: &mut Running<E::Plugin>| it.update(now, changes));
        }

        fn schedule(now: Time, slice: u32, round: &Ledger) -> Option<Time> {
            with_instance(|it: &mut Running<E::Plugin>| it.schedule(now, slice, round))
        }

        fn admit(submission: Submission, existing: Option<u32>) -> Result<Admission, String> {
            with_instance(|it: &mut Running<E::Plugin>| it.scheduler.admit(&it.view, &submission, existing.map(AppId)))
        }

        fn queues() -> Vec<Queue> {
            with_instance(|it: &mut Running<E::Plugin>| it.scheduler.queues(&it.view))
        }

        fn shares() -> Vec<Share> {
            let shares = with_instance(|it: &mut Running<E::Plugin>| it.scheduler.shares(&it.view));
            let lower = |share: crate::scheduler::Share| Share {
                queue: share.queue,
                partition: share.partition.0,
                guaranteed: share.guaranteed.into(),
                maximum: share.maximum.into(),
                capacity: share.capacity,
                max_capacity: share.max_capacity,
            };
            shares.into_iter().map(lower).collect()
        }

        fn headroom(app: u32) -> Vec<i64> {
            with_instance(|it: &mut Running<E::Plugin>| it.scheduler.headroom(&it.view, AppId(app)).into())
        }

        fn explain(app: u32) -> Option<Reason> {
            with_instance(|it: &mut Running<E::Plugin>| it.scheduler.explain(&it.view, AppId(app)))
        }
    }

    impl<E: Entry<Plugin: Scheduler>> fitting::Guest for Exported<E> {
        fn update_fit(now: Time, changes: Vec<FitChange>) {
            with_instance(|it: &mut Running<E::Plugin>| it.update_fit(now, changes));
        }
    }

    impl<E: Entry<Plugin: Scheduler>> planner::Guest for Exported<E> {
        fn plans() -> Vec<planner::Plan> {
            with_instance(|it: &mut Running<E::Plugin>| it.scheduler.plans(&it.view))
        }

        fn fit(now: Time, request: planner::Request) -> Result<Vec<planner::Slot>, String> {
            with_instance(|it: &mut Running<E::Plugin>| {
                it.view.now = now;
                it.scheduler.fit(&it.view, &request)
            })
        }
    }
}
