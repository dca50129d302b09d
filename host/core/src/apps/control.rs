//! What an owner or an admin can do to an application that has been accepted.

use crate::apps::submit::MAX_NAME_BYTES;
use crate::deadlines::Timer;
use crate::hooks::{Amended, Application, JobReview, Reviewed};
use crate::machine::{AppState, AttemptEvent, ContainerState, NodeEvent};
use crate::{
    AppId, AppKey, AttemptId, Caller, Candidate, Cluster, ContainerId, Error, Policy, QueueTree, Signal, Time, text,
};

impl Cluster {
    /// Killing an application that has ended is no error.
    pub fn kill(&mut self, caller: &Caller, id: AppId, message: &str) -> Result<(), Error> {
        match self.modifiable(caller, id) {
            Ok(key) => {
                let separator = if message.is_empty() { "" } else { " with diagnostic message: " };
                let diagnostics = format!("Application {id} was killed by user {}{separator}{message}", caller.user);
                self.end_attempt(key, AttemptEvent::Kill, diagnostics);
                Ok(())
            }
            Err(Error::WrongState(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    pub fn fail_attempt(&mut self, caller: &Caller, id: AttemptId) -> Result<(), Error> {
        let key = self.modifiable(caller, id.app)?;
        let current = self.apps[key].attempt().id;
        if id.number == 0 || id.number > current.number {
            return Err(Error::NotFound(format!("there is no attempt {id}")));
        }
        if id != current {
            return Err(Error::WrongState(format!("{id} has ended; the current attempt is {current}")));
        }
        self.end_attempt(key, AttemptEvent::Fail, "Attempt failed by user.".into());
        Ok(())
    }

    /// Moves an application with all of its containers and asks.
    pub fn move_app(&mut self, policy: &mut dyn Policy, caller: &Caller, id: AppId, queue: &str) -> Result<(), Error> {
        let key = self.modifiable(caller, id)?;
        text::bounded("the queue", queue, MAX_NAME_BYTES)?;
        let candidate = Candidate { queue: queue.trim().into(), ..self.as_candidate(key) };
        let admission = policy.admit(self, &candidate, Some(key))?;
        let (target, app) = (self.admitted_queue(caller, &admission)?, &self.apps[key]);
        let source = app.record.facts.queue.clone();
        if source == target.path && QueueTree::is_named(&source, &candidate.queue) {
            return Ok(());
        } else if source == target.path {
            let wanted = &candidate.queue;
            return Err(Error::Rejected(format!(
                "the scheduler leaves {id} in {source}, and does not move it to {wanted:?}"
            )));
        }
        let asked = self.asks.of_app(key).map(|ask| self.asks[ask].facts.partition);
        let held = self.containers.of_app(key).iter().map(|&container| self.containers[container].facts.partition);
        for partition in asked.chain(held).map(|key| &self.partitions[key]).filter(|partition| partition.exists) {
            self.ask_partition(Some(target), Some(&partition.name))?;
        }
        let reviewed = self.review_change(policy, key, candidate, |job| job.app.queue.clone_from(&admission.queue))?;
        self.add_queues(admission.new_queues);
        self.note_queue_left(&source);
        self.bill(key);
        tracing::info!("{id} moves from {source} to {}", admission.queue);
        let containers: Vec<_> = self.containers.of_app(key).iter().copied().collect();
        self.recount_in_limits(&containers, -1);
        self.update_app(key, |facts| (facts.queue, facts.active) = (admission.queue, false));
        self.recount_in_limits(&containers, 1);
        self.ease_limits();
        self.apply_review(key, reviewed);
        self.note_past_app(key);
        Ok(())
    }

    /// A priority above the cluster's maximum becomes that maximum.
    pub fn set_priority(
        &mut self,
        policy: &mut dyn Policy,
        caller: &Caller,
        id: AppId,
        priority: i32,
    ) -> Result<(), Error> {
        let (key, highest) = (self.modifiable(caller, id)?, self.settings.max_priority);
        // As in YARN, it is the caller who must be allowed the priority.
        let Caller { user, groups } = caller.clone();
        let candidate = Candidate { user, groups, priority: Some(priority.min(highest)), ..self.as_candidate(key) };
        let priority = policy.admit(self, &candidate, Some(key))?.priority.min(highest);
        let reviewed = self.review_change(policy, key, candidate, |job| job.app.priority = priority)?;
        self.update_app(key, |facts| facts.priority = reviewed.job.app.priority);
        self.apply_review(key, reviewed);
        Ok(())
    }

    /// Sets when the application is killed for its age, within the longest lifetime that it was admitted with.
    pub fn set_deadline(
        &mut self,
        policy: &mut dyn Policy,
        caller: &Caller,
        id: AppId,
        deadline: Time,
    ) -> Result<(), Error> {
        let key = self.modifiable(caller, id)?;
        if deadline <= self.wall_time() {
            return Err(Error::Invalid("the deadline has passed already; kill the application instead".into()));
        }
        let lifetime_s = self.lifetime_until(key, deadline);
        let reviewed =
            self.review_change(policy, key, self.as_candidate(key), |job| job.lifetime_s = Some(lifetime_s))?;
        self.arm_deadline(key, deadline);
        self.apply_review(key, reviewed);
        Ok(())
    }

    pub fn signal_container(&mut self, caller: &Caller, id: ContainerId, signal: Signal) -> Result<(), Error> {
        let container = self.container(id)?;
        self.modifiable(caller, id.attempt.app)?;
        if container.state == ContainerState::Allocated {
            return Err(Error::WrongState(format!("{id} has not been started")));
        }
        let node = self.nodes.find(&container.node).expect("a live container is on a known node");
        self.order(node, NodeEvent::SignalContainer, |orders| {
            orders.signal.retain(|&earlier| earlier != (id, signal));
            orders.signal.push((id, signal));
        });
        Ok(())
    }

    pub(crate) fn arm_deadline(&mut self, key: AppKey, deadline: Time) {
        let app = &mut self.apps[key];
        let deadline = deadline.min(app.latest_deadline.unwrap_or(Time::MAX));
        app.record.deadline = Some(deadline);
        self.deadlines.set(Timer::LifetimeOver(key), self.to_steady(deadline));
        self.note_app(key);
    }

    /// Shows the `admission` plugins the application as `change` would leave it. If they amend its priority, the
    /// scheduler must allow `candidate` that.
    fn review_change(
        &mut self,
        policy: &mut dyn Policy,
        key: AppKey,
        mut candidate: Candidate,
        change: impl FnOnce(&mut JobReview),
    ) -> Result<Reviewed, Error> {
        let record = &self.apps[key].record;
        let mut job = JobReview {
            app: Application::from(&*record.facts),
            master_size: (!record.facts.unmanaged).then(|| self.settings.resources.name(&record.facts.master_size)),
            lifetime_s: record.deadline.map(|deadline| self.lifetime_until(key, deadline)),
            expected_run_ms: record.facts.expected_run_ms(),
        };
        change(&mut job);
        let mut reviewed = self.review_job(job, Some(key)).map_err(|refusal| {
            let error = Error::Rejected(refusal.to_string());
            self.note_reviews(key, vec![refusal]);
            error
        })?;
        if reviewed.new_priority().is_some() {
            reviewed.amend(&mut candidate);
            let admission = policy.admit(self, &candidate, Some(key));
            let priority = admission.map_err(|error| Amended::blame(&reviewed.notes, error))?.priority;
            reviewed.job.app.priority = priority.min(self.settings.max_priority);
        }
        Ok(reviewed)
    }

    /// Follows a change to an application with the amendments that came with it.
    fn apply_review(&mut self, key: AppKey, Reviewed { before, job, notes }: Reviewed) {
        if job.app != before.app {
            self.update_app(key, |facts| (facts.priority, facts.tags) = (job.app.priority, job.app.tags));
        }
        if job.lifetime_s != before.lifetime_s {
            let app = &mut self.apps[key];
            let deadline =
                job.lifetime_s.map(|seconds| seconds.saturating_mul(1000).saturating_add(app.record.facts.submitted));
            match deadline.or(app.latest_deadline) {
                Some(deadline) => self.arm_deadline(key, deadline),
                None => {
                    app.record.deadline = None;
                    self.deadlines.cancel(Timer::LifetimeOver(key));
                    self.note_app(key);
                }
            }
        }
        self.note_reviews(key, notes);
        self.classify_again(key);
    }

    fn lifetime_until(&self, key: AppKey, deadline: Time) -> u64 {
        deadline.saturating_sub(self.apps[key].record.facts.submitted).div_ceil(1000)
    }

    /// The application, if `caller` may change it and it has not ended.
    fn modifiable(&self, caller: &Caller, id: AppId) -> Result<AppKey, Error> {
        let record = self.app(id)?.record;
        self.check_modify(caller, record)?;
        match record.state {
            AppState::Accepted | AppState::Running => Ok(self.apps.find(&id).expect("it has not ended")),
            state => Err(Error::WrongState(format!("{id} is {state}, so it cannot be changed"))),
        }
    }

    fn as_candidate(&self, key: AppKey) -> Candidate {
        let facts = (*self.apps[key].record.facts).clone();
        Candidate {
            user: facts.user,
            groups: facts.groups,
            name: facts.name,
            kind: facts.kind,
            tags: facts.tags,
            queue: facts.queue,
            priority: Some(facts.priority),
            lifetime_s: None,
        }
    }
}
