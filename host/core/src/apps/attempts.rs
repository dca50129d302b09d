//! Launching AMs, trying again when they fail, and ending the application. After YARN's `RMAppImpl` and
//! `RMAppAttemptImpl`.

use std::collections::BTreeSet;

use crate::deadlines::Timer;
use crate::exit::{self, Exit};
use crate::ledger::AskDefinition;
use crate::machine::{AppEvent, AttemptEvent, AttemptState, ContainerEvent, ContainerState, NodeEvent};
use crate::{
    AppKey, AskFacts, Attempt, AttemptId, Cluster, ContainerId, ContainerKey, Endpoint, FinalStatus, Item,
    MasterLaunch, NodeId, text,
};

const MAX_ATTEMPTS_KEPT: usize = 100;

/// Whether an AM's exit uses up an attempt. What the cluster did to it does not.
fn counts_as_failure(status: i32) -> bool {
    ![exit::PREEMPTED, exit::ABORTED, exit::DISKS_FAILED, exit::KILLED_BY_RESOURCEMANAGER].contains(&status)
}

/// Whether an AM's exit may be the node's fault. YARN's negative statuses each name another cause.
fn may_be_the_node(status: i32) -> bool {
    status != exit::SUCCESS && !(-108..=exit::ABORTED).contains(&status)
}

impl Cluster {
    pub(crate) fn app_event(&mut self, key: AppKey, event: AppEvent) {
        let record = &mut self.apps[key].record;
        self.counters.invalid_transitions.step(&record.id, &mut record.state, event);
    }

    pub(crate) fn attempt_event(&mut self, key: AppKey, event: AttemptEvent) {
        let attempt = self.apps[key].attempt_mut();
        let before = attempt.state;
        self.counters.invalid_transitions.step(&attempt.id, &mut attempt.state, event);
        // Whatever else changes in an application's life changes with its attempt's state.
        if attempt.state != before {
            self.note_app(key);
        }
    }

    pub(crate) fn start_attempt(&mut self, key: AppKey) {
        let started = self.wall_time();
        let record = &mut self.apps[key].record;
        let number = record.attempts.back().map_or(1, |last| last.id.number + 1);
        if record.attempts.len() == MAX_ATTEMPTS_KEPT {
            record.attempts.pop_front();
        }
        record.attempts.push_back(Attempt {
            id: AttemptId { app: record.id, number },
            state: AttemptState::New,
            started,
            finished: None,
            diagnostics: String::new(),
            master: None,
            master_exit_status: None,
            endpoint: Endpoint::default(),
            containers: ContainerId::before_first(self.recovery.epoch),
        });
        record.progress = 0.0;
        self.attempt_event(key, AttemptEvent::Start);
        if self.apps[key].record.facts.unmanaged {
            self.attempt_event(key, AttemptEvent::AddedUnmanaged);
            return self.heard_from_master(key);
        }
        self.attempt_event(key, AttemptEvent::AddedManaged);
        self.ask_for_master(key);
    }

    pub(crate) fn ask_for_master(&mut self, key: AppKey) {
        let facts = self.apps[key].record.facts.clone();
        self.apps.set_master_is_waiting(key, true);
        self.set_blacklist(key, self.master_blacklist(key));
        let ask = AskFacts {
            app: key,
            priority: 0,
            request_id: -1,
            size: facts.master_size,
            partition: facts.master_partition,
            expected_run_ms: facts.expected_run_ms(),
            master: true,
            node: None,
        };
        self.set_ask(AskDefinition::for_one(ask));
    }

    /// Follows a change in the nodes, so that an AM never waits while all that are left are on its blacklist.
    pub(crate) fn review_master_blacklists(&mut self) {
        for key in self.apps.masters_with_bad_hosts() {
            self.set_blacklist(key, self.master_blacklist(key));
        }
    }

    fn master_blacklist(&self, key: AppKey) -> BTreeSet<String> {
        let app = &self.apps[key];
        let partition = app.record.facts.master_partition;
        let nodes = app.bad_hosts.iter().flat_map(|host| self.nodes.on_host(host));
        let blacklisted = nodes.filter_map(|&node| self.nodes[node].listed()).filter(|f| f.partition == partition);
        let limit = self.partitions[partition].totals.nodes as f64 * self.settings.master_blacklist_fraction;
        let few_enough = (blacklisted.count() as f64) < limit;
        app.bad_hosts.iter().filter(|_| few_enough).map(ToString::to_string).collect()
    }

    pub(crate) fn launch_master(&mut self, container: ContainerKey) {
        let grant = self.acquire(container);
        let facts = self.containers[container].facts;
        self.apps.set_master_is_waiting(facts.app, false);
        self.set_blacklist(facts.app, BTreeSet::new());
        self.attempt_event(facts.app, AttemptEvent::ContainerAllocated);
        let app = &mut self.apps[facts.app];
        app.attempt_mut().master = Some((grant.id, grant.node.clone()));
        let launch = app.launch.clone().expect("only a managed AM asks for a container");
        self.recovery.journal.hold_launch(grant.id, &grant.node);
        let launch =
            MasterLaunch { grant, user: app.record.facts.user.clone(), launch, submitted: app.record.facts.submitted };
        self.order(facts.node, NodeEvent::ContainerAllocated, |orders| orders.launch.push(launch));
    }

    pub(crate) fn master_exited(&mut self, key: AppKey, node: &NodeId, Exit { status, diagnostics }: Exit) {
        let app = &mut self.apps[key];
        if app.attempt().finished.is_some() {
            return;
        }
        app.attempt_mut().master_exit_status = Some(status);
        if may_be_the_node(status) {
            app.bad_hosts.insert(node.host.clone());
        }
        let diagnostics = format!(
            "AM Container for {} exited with  exitCode: {status}\nFailing this attempt.Diagnostics: {diagnostics}",
            app.attempt().id
        );
        self.end_attempt(key, AttemptEvent::ContainerFinished, diagnostics);
    }

    /// Ends the current attempt with `event`, and then starts another or ends the application. `diagnostics` are
    /// dropped if the AM has unregistered, since it has then said how things went.
    pub(crate) fn end_attempt(&mut self, key: AppKey, event: AttemptEvent, diagnostics: String) {
        self.attempt_event(key, event);
        let attempt = self.apps[key].attempt_mut();
        let verdict = match attempt.state {
            AttemptState::Finished => AppEvent::AttemptFinished,
            AttemptState::Killed => AppEvent::Kill,
            AttemptState::Failed => self.judge_failure(key),
            _ => return,
        };
        let now = self.wall_time();
        let attempt = self.apps[key].attempt_mut();
        attempt.finished = Some(now);
        if verdict != AppEvent::AttemptFinished {
            attempt.diagnostics = text::tail(diagnostics, self.settings.max_diagnostics_bytes);
        }
        tracing::info!("{} is {}", attempt.id, attempt.state);
        self.app_event(key, verdict);
        let retry = verdict == AppEvent::AttemptFailedRetry;
        self.clear_attempt(key, retry && self.apps[key].keep_containers);
        if retry { self.start_attempt(key) } else { self.end_app(key, verdict) }
    }

    fn judge_failure(&mut self, key: AppKey) -> AppEvent {
        let app = &mut self.apps[key];
        if app.attempt().master_exit_status.is_none_or(counts_as_failure) {
            app.failures.push(self.clock.now());
        }
        let window = Some(app.failures_validity_ms).filter(|&ms| ms > 0).unwrap_or(u64::MAX);
        app.failures.retain(|&failed| self.clock.now().saturating_sub(failed) < window);
        // As in `RMAppImpl`, a limit of one is taken to mean that running twice is unsafe, whoever was at fault.
        if app.record.facts.unmanaged || app.max_attempts == 1 || app.failures.len() >= app.max_attempts as usize {
            AppEvent::AttemptFailedLast
        } else {
            AppEvent::AttemptFailedRetry
        }
    }

    /// Wants nothing more for the application.
    pub(crate) fn cancel_asks(&mut self, key: AppKey) {
        for ask in self.all_asks_of(key) {
            self.cancel_ask(ask);
        }
    }

    /// With `keep`, running containers, and exits that no AM has acknowledged, pass to the next attempt.
    fn clear_attempt(&mut self, key: AppKey, keep: bool) {
        self.deadlines.cancel(Timer::MasterSilent(key));
        self.apps.set_master_is_waiting(key, false);
        self.cancel_asks(key);
        let mut containers: Vec<_> = self.containers.of_app(key).iter().copied().collect();
        containers.sort_unstable();
        for key in containers {
            let container = &self.containers[key];
            if !keep || container.facts.master || container.state != ContainerState::Running {
                self.abort(key, ContainerEvent::Kill, "Container of a completed application");
            }
        }
        let app = &mut self.apps[key];
        app.absent = None;
        app.news = Default::default();
        self.apps.resend_exits(key);
        if !keep {
            for done in self.apps.drop_exits(key, |_| true) {
                self.let_node_forget(done.id, &done.node);
            }
        }
        self.wake_master(key);
    }

    fn end_app(&mut self, key: AppKey, verdict: AppEvent) {
        let now = self.wall_time();
        self.deadlines.cancel(Timer::LifetimeOver(key));
        self.bill(key);
        let app = self.remove_app(key);
        let (id, why, failures) = (app.record.id, app.attempt().diagnostics.clone(), app.max_attempts);
        let window = match app.failures_validity_ms {
            0 => String::new(),
            ms => format!(" in previous {ms} milliseconds"),
        };
        let mut record = app.record;
        (record.final_status, record.diagnostics) = match verdict {
            AppEvent::AttemptFinished => (record.final_status, why),
            AppEvent::Kill => (FinalStatus::Killed, why),
            _ if record.facts.unmanaged => (
                FinalStatus::Failed,
                format!("Unmanaged application {id} failed due to {why}. Failing the application."),
            ),
            _ => (
                FinalStatus::Failed,
                format!("Application {id} failed {failures} times{window} due to {why}. Failing the application."),
            ),
        };
        record.finished.get_or_insert(now);
        tracing::info!("{id} is {}", record.state);
        for node in &record.nodes {
            if let Some(node) = self.nodes.find(node)
                && self.nodes[node].apps.remove(&id).is_some()
            {
                self.order(node, NodeEvent::CleanupApp, |orders| orders.finished_apps.push(id));
            }
        }
        self.note_queue_left(&record.facts.queue);
        self.recovery.journal.note(|| Item::Launch(id));
        self.remember_ended(record);
    }
}
