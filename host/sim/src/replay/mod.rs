//! Plays a workload against the real manager and real plugins. Time jumps from one event to the next: a node speaks only when
//! it has an exit or an order, and an AM only when it has news or a new ask. Nothing takes any time but the tasks.

mod clock;
mod job;
mod launches;
mod nodes;
mod outcome;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use heddle_config::Config;
use heddle_core::{
    Allocate, Answer, AppId, AttemptId, Caller, ContainerId, EXPECTED_RUN_TAG, Error, FinalStatus, Grant, LabelSource,
    Launch, MasterSpec, Registered, Settings, Submission, Time, Unregistration, expected_run_tag,
};
use heddle_manager_core::{AppChange, Command, Manager, Start};
use heddle_runtime::{Installed, Runtime};
use heddle_site::Groups;

use crate::driving::{self, START, at, at_once};
use crate::workload::{Job, OpenQueue, Site};
pub use clock::parse_time;
use job::Running;
use launches::Launches;
use nodes::Nodes;
use outcome::Tally;
pub use outcome::{Cost, Outcome, Sample, Spread, Summary, Work};

const NEVER_MS: u64 = 1 << 50;

/// A scheduler that still has work after this many turns at one instant is taken to be spinning.
const MAX_TURNS: u32 = 1_000_000;

/// What a replay starts from, besides its nodes.
#[derive(Default)]
pub struct Setup {
    pub config: Config,
    /// Those besides the config folder's.
    pub plugins: Vec<Installed>,
    /// When the first job is submitted.
    pub began: Option<Time>,
    /// Of two with the same name and time, the later one holds.
    pub data: Vec<DataChange>,
}

/// The plugins' data of this name has this text from `after_ms` into the replay.
#[derive(Clone)]
pub struct DataChange {
    pub after_ms: u64,
    pub name: String,
    pub text: String,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    /// On the node with this index.
    Exit(ContainerId, usize),
    Wake(AppId),
}

pub struct Replay {
    /// Only an allocate call waits for its reply, and its ticket is its application.
    manager: Manager<Option<AppId>>,
    runtime: Runtime,
    groups: Groups,
    launches: Option<Launches>,
    began: Time,
    /// Those yet to come, in order.
    data: VecDeque<DataChange>,
    nodes: Nodes,
    jobs: BTreeMap<AppId, Running>,
    events: BinaryHeap<Reverse<(Time, Event)>>,
    /// Those whose AMs have something to say or to hear.
    due: BTreeSet<AppId>,
    tally: Tally,
}

/// Sets the data that is due by `elapsed_ms`.
fn change_data(runtime: &Runtime, changes: &mut VecDeque<DataChange>, elapsed_ms: u64) -> Result<()> {
    while let Some(DataChange { name, text, .. }) = changes.pop_front_if(|change| change.after_ms <= elapsed_ms) {
        runtime.data().set(&name, &text)?;
    }
    Ok(())
}

impl Replay {
    /// Fails where a manager would refuse to start. For the same result each time, `runtime` must be a deterministic one.
    /// Replays that share it do not affect each other.
    pub fn start(runtime: &Runtime, Setup { config, plugins, began, mut data }: Setup) -> Result<Replay> {
        let (runtime, began) = (runtime.apart(), began.unwrap_or(START));
        runtime.set_clock(Some(began));
        data.sort_by_key(|change| change.after_ms);
        let mut data = VecDeque::from(data);
        change_data(&runtime, &mut data, 0)?;
        let settings = Settings {
            node_expiry_ms: NEVER_MS,
            master_expiry_ms: NEVER_MS,
            container_expiry_ms: NEVER_MS,
            min_agent_version: Vec::new(),
            label_source: LabelSource::Admins,
            ..heddle_site::settings(&config)?
        };
        let groups = Groups::read(&config)?;
        let start = Start { settings, ..Start::default() };
        let (manager, _) = driving::start(start, began, &runtime, config.clone(), plugins.clone())?;
        Ok(Replay {
            manager,
            launches: Launches::start(&runtime, &config, plugins)?,
            runtime,
            groups,
            began,
            data,
            nodes: Nodes::default(),
            jobs: BTreeMap::new(),
            events: BinaryHeap::new(),
            due: BTreeSet::new(),
            tally: Tally::default(),
        })
    }

    pub fn open_queues(&self) -> Vec<OpenQueue> {
        OpenQueue::all_in(&self.manager.cluster)
    }

    pub fn add_nodes(&mut self, site: &Site) -> Result<()> {
        self.nodes.add(&mut self.manager, site)
    }

    /// `jobs` are in the order of their submission. It stops at a plugin's first fault: a manager would turn to another
    /// plugin, whose results these would then be.
    pub fn play(mut self, mut jobs: impl Iterator<Item = Result<Job>>) -> Result<Outcome> {
        let mut next = jobs.next().transpose()?;
        let (began, origin) = (self.began, next.as_ref().context("the workload has no jobs")?.submitted);
        let arrival = |job: &Job| began + job.submitted - origin;
        // How the cluster has been since it stalled. That time counts only if the stall ends.
        let (mut last_event, mut stalled) = (began, None);
        loop {
            let now = self.manager.cluster.now();
            change_data(&self.runtime, &mut self.data, now - began)?;
            while let Some(job) = next.take_if(|job| arrival(job) <= now && !self.has_fault()) {
                self.submit(job);
                next = jobs.next().transpose()?;
            }
            self.take_events()?;
            self.settle()?;

            let event = earliest([next.as_ref().map(arrival), self.events.peek().map(|Reverse((time, _))| *time)]);
            let is_over = self.has_fault() || (next.is_none() && self.jobs.is_empty());
            if let Some(level) = stalled.take_if(|_| event.is_some() || is_over) {
                self.tally.pass(now - began, level);
            }
            let change = self.data.front().map(|change| began + change.after_ms);
            let timer = self.manager.next_deadline().filter(|_| !self.jobs.is_empty());
            let timer = timer.map(|due| clock::ring_at(due, now, last_event));
            let timer = timer.filter(|&time| event.or(change).is_some() || clock::is_within_stall(time, last_event));
            let Some(time) = earliest([event, change, timer]).filter(|_| !is_over) else { break };
            if event.is_some() {
                self.tally.pass(time - began, self.level());
            } else {
                stalled.get_or_insert(self.level());
            }
            if [event, change].contains(&Some(time)) {
                last_event = time;
            }
            self.runtime.set_clock(Some(time));
            self.manager.begin_step(at(time));
        }
        Ok(self.finish())
    }

    fn has_fault(&self) -> bool {
        self.runtime.faults() > 0
    }

    fn level(&self) -> Sample {
        let totals = self.manager.cluster.totals();
        let utilization = totals.allocated.memory_mb() as f64 / totals.total.memory_mb().max(1) as f64;
        Sample { utilization, pending_containers: totals.pending_containers as f64 }
    }

    fn finish(mut self) -> Outcome {
        if !self.has_fault() {
            for &id in self.jobs.keys() {
                let why = self.manager.cluster.why_waiting(&mut self.manager.policies, id).unwrap_or_default();
                self.tally.failed(format!("it waits for ever: {why}"));
            }
        }
        let mut plugins = self.manager.policies.inventory().as_known();
        plugins.extend(self.launches.iter().flat_map(Launches::plugins));
        self.tally.finish(plugins)
    }

    fn submit(&mut self, job: Job) {
        let launch =
            Launch { command: heddle_core::Command::Shell("am".into()), env: BTreeMap::new(), rest: Vec::new() };
        let mut tags = job.tags.clone();
        if job.expected_run_ms > 0 {
            tags.retain(|tag| !tag.starts_with(EXPECTED_RUN_TAG));
            tags.push(expected_run_tag(job.expected_run_ms));
        }
        let label = job.master_label.clone();
        let submission = Submission {
            name: job.name.clone(),
            kind: job.kind.clone(),
            queue: job.queue.clone(),
            priority: job.priority,
            tags,
            lifetime_s: job.lifetime_s,
            master: job.master.as_ref().map(|size| MasterSpec { size: size.amounts(), launch, label }),
            ..Submission::default()
        };
        let user = if job.user.is_empty() { "user" } else { &job.user };
        let caller = match job.groups.clone() {
            Some(groups) => Caller { user: user.into(), groups },
            None => self.groups.caller(user),
        };
        let submit = Command::Submit { caller, submission: Box::new(submission), tokens: None, with_view: false };
        match at_once::<AppId, _>(&mut self.manager, submit) {
            Ok(app) => {
                let is_unmanaged = job.master.is_none();
                self.jobs.insert(app, Running::new(job, self.manager.cluster.now()));
                if is_unmanaged {
                    self.register(AttemptId { app, number: 1 });
                }
            }
            Err(refusal) => self.tally.failed(refusal.to_string()),
        }
    }

    fn register(&mut self, attempt: AttemptId) {
        let register = Command::RegisterMaster { attempt, registration: Box::default() };
        if let (Ok(_), Some(job)) =
            (at_once::<Box<Registered>, _>(&mut self.manager, register), self.jobs.get_mut(&attempt.app))
        {
            self.events.extend(
                job.begin(attempt, self.manager.cluster.now()).map(|time| Reverse((time, Event::Wake(attempt.app)))),
            );
        }
        self.due.insert(attempt.app);
    }

    fn take_events(&mut self) -> Result<()> {
        while self.events.peek().is_some_and(|Reverse((time, _))| *time <= self.manager.cluster.now()) {
            match self.events.pop().map(|Reverse((_, event))| event) {
                Some(Event::Exit(id, node)) if self.jobs.get_mut(&id.attempt.app).is_some_and(|job| job.finish(id)) => {
                    self.heartbeat(node, Some(id))?;
                    self.due.insert(id.attempt.app);
                }
                Some(Event::Wake(app)) => _ = self.due.insert(app),
                _ => {}
            }
        }
        Ok(())
    }

    fn heartbeat(&mut self, node: usize, exit: Option<ContainerId>) -> Result<()> {
        for master in self.nodes.heartbeat(&mut self.manager, node, exit)?.launch {
            match self.launch(&master.grant) {
                Ok(()) => self.register(master.grant.id.attempt),
                Err(cause) => self.give_up(master.grant.id.attempt.app, &cause.to_string()),
            }
        }
        Ok(())
    }

    /// A job fails with its first launch that fails, since another try would go the same way.
    fn launch(&mut self, grant: &Grant) -> Result<()> {
        let Some(launches) = &self.launches else { return Ok(()) };
        let user = &self.manager.cluster.app(grant.id.attempt.app)?.record.facts.user;
        let changes = launches.launch(&self.manager.cluster, grant, user).map_err(anyhow::Error::msg)?;
        changes.into_iter().for_each(|change| self.tally.changed(format!("a launch plugin {change}")));
        Ok(())
    }

    /// Lets everyone speak until nothing more happens at this instant.
    fn settle(&mut self) -> Result<()> {
        let now = self.manager.cluster.now();
        for turn in 0.. {
            ensure!(turn < MAX_TURNS, "the scheduler keeps asking for turns, and no time passes");
            let ready = self.manager.end_step();
            if self.has_fault() {
                break;
            }
            for note in ready.reviews.iter().filter(|note| !note.amended.refused) {
                self.tally.changed(note.amended.to_string());
            }
            self.due.extend(ready.wake_masters);
            for (app, outcome) in ready.replies.into_iter().filter_map(|(app, outcome)| Some((app?, outcome))) {
                let taken = match driving::open::<Arc<Answer>>(outcome) {
                    Ok(answer) => self.take_answer(app, &answer),
                    // The turn has ended its attempt. Its next call finds out whether another follows.
                    Err(Error::AttemptGone(_)) => {
                        self.due.insert(app);
                        Ok(())
                    }
                    Err(refusal) => Err(refusal.into()),
                };
                if let Err(cause) = taken {
                    self.give_up(app, &cause.to_string());
                }
            }
            for node in ready.wake_nodes {
                self.heartbeat(self.nodes.index_of(&node), None)?;
            }
            if self.due.is_empty() && self.manager.next_deadline().is_none_or(|due| due > now) {
                break;
            }
            for app in std::mem::take(&mut self.due) {
                if let Err(cause) = self.call(app) {
                    self.give_up(app, &cause.to_string());
                }
            }
        }
        Ok(())
    }

    /// One call of the application's AM, if it has one.
    fn call(&mut self, app: AppId) -> Result<()> {
        let now = self.manager.cluster.now();
        let Some(job) = self.jobs.get_mut(&app) else { return Ok(()) };
        let record = self.manager.cluster.app(app)?.record;
        ensure!(
            record.finished.is_none(),
            "{}",
            record.diagnostics.lines().next().unwrap_or_default().replace(&app.to_string(), "it")
        );
        let current = record.attempts.back().map(|attempt| attempt.id);
        let Some((attempt, _)) = job.master.filter(|&(attempt, _)| Some(attempt) == current) else {
            job.lose_all(now);
            return Ok(());
        };
        if let Some(ending) = job.ending(now) {
            self.tally.ended(&record.facts.queue, &record.facts.user, ending);
            let own = record.attempts.back().and_then(|attempt| attempt.master.clone());
            self.jobs.remove(&app);
            let unregistration = Unregistration { status: FinalStatus::Succeeded, ..Default::default() };
            at_once::<(), _>(&mut self.manager, Command::FinishAttempt { attempt, unregistration })?;
            return own.map_or(Ok(()), |(id, node)| self.heartbeat(self.nodes.index_of(&node), Some(id)));
        }

        let asks = job.asks(now);
        let call = Allocate { response_id: job.response_id, asks, ..Allocate::default() };
        match self.manager.take(Some(app), Command::Allocate { attempt, call, wait_ms: 0 }) {
            Some((_, outcome)) => self.take_answer(app, &*driving::open::<Arc<Answer>>(outcome)?),
            None => Ok(()),
        }
    }

    fn take_answer(&mut self, app: AppId, answer: &Answer) -> Result<()> {
        let now = self.manager.cluster.now();
        let Some(job) = self.jobs.get_mut(&app) else { return Ok(()) };
        job.response_id = answer.response_id;
        for grant in &answer.granted {
            let run_ms = job.start(grant, now).ok_or_else(|| anyhow!("it got a container too many"))?;
            self.events.push(Reverse((now + run_ms, Event::Exit(grant.id, self.nodes.index_of(&grant.node)))));
        }
        for (id, _) in answer.completed.iter().filter(|(_, exit)| exit.status != 0) {
            job.lose(*id, now);
            self.due.insert(app);
        }
        answer.granted.iter().try_for_each(|grant| self.launch(grant))?;
        match answer.rejected.first() {
            Some(rejection) => bail!("{}", rejection.reason),
            None => Ok(()),
        }
    }

    fn give_up(&mut self, app: AppId, cause: &str) {
        if self.jobs.remove(&app).is_none() {
            return;
        }
        if let Ok(user) = self.manager.cluster.app(app).map(|app| app.record.facts.user.clone()) {
            let change = AppChange::Kill { id: app, message: String::new() };
            self.manager.take(None, Command::ChangeApp { caller: Caller { user, groups: Vec::new() }, change });
        }
        self.tally.failed(cause.into());
    }
}

fn earliest<const N: usize>(times: [Option<Time>; N]) -> Option<Time> {
    times.into_iter().flatten().min()
}
