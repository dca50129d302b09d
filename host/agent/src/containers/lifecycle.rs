//! Owns the life of one container: each run of its command, its exit, and the clearing up.

use std::collections::HashSet;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use heddle_auxiliary::Services;
use heddle_core::ContainerId;
use heddle_core::exit::{self, Exit};
use heddle_proto::v1;
use heddle_token::ContainerClaim;
use heddle_transport::steady_ms;
use rustix::process::Signal;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep, sleep_until};

use super::launch_error::LaunchError;
use super::{Launch, LaunchHold, Preparer, Settings, diagnostics};
use crate::applications::{Application, Applications};
use crate::files::{Cache, Disks, Held};
use crate::history::{Consumption, Receipts, Sample};
use crate::ledger::endings::failed;
use crate::ledger::{Inbox, SharedLedger};
use crate::logs::{self, Uploader};
use crate::shim::journal::{Entry, Journal, JournalState, Run};
use crate::shim::strays::{self, StrayOutcome};
use crate::shim::{self, Ending, Job, Order, Shim, ShimId, Shims};
use crate::state_folder::{RecordFolder, WriteError};
use crate::states::container::Event;
use crate::system::cgroups::Cgroup;
use crate::{blocking, health};

/// How long after SIGKILL the agent says that a container will not die.
const KILL_PATIENCE: Duration = Duration::from_secs(5);

/// A policy's limit on retries can be no higher, unless it has none.
const MAX_FAILURES_KEPT: usize = 10_000;

/// For a command that succeeded, but whose output could not all be kept. AMs run nothing again for it, as they would
/// for `DISKS_FAILED`, and the same output would only fill the next disk.
const OUTPUT_LOST: i32 = exit::KILLED_FOR_EXCESS_LOGS;

const SIGNS_OF_ILL_HEALTH: [i32; 4] = [exit::ABORTED, exit::INVALID, exit::DISKS_FAILED, OUTPUT_LOST];

/// What the running of any container needs.
pub struct Runner {
    pub settings: Arc<Settings>,
    pub preparer: Preparer,
    pub hold: LaunchHold,
    pub ledger: SharedLedger,
    pub journals: RecordFolder,
    pub applications: Arc<Applications>,
    pub services: Arc<Services>,
    pub disks: Arc<Disks>,
    pub cache: Arc<Cache>,
    pub shims: Arc<Shims>,
    /// `None` unless logs are aggregated.
    pub uploader: Option<Arc<Uploader>>,
    pub receipts: Arc<Receipts>,
    pub consumption: Arc<Consumption>,
    pub health_schedule: Arc<health::Schedule>,
    pub heartbeat_due: Arc<Notify>,
}

pub struct Lifecycle {
    id: ContainerId,
    shared: Arc<Shared>,
    inbox: Inbox,
    is_recovered: bool,
    past: JournalState,
    /// Keeps its files in the cache.
    held: Vec<Held>,
    /// The digest of the plugin that kept it from starting, or empty.
    stopped_by: String,
}

/// What its blocking work needs.
struct Shared {
    runner: Arc<Runner>,
    launch: Launch,
    journal: Journal,
}

impl Lifecycle {
    /// For a container that the ledger has admitted. `past` is what an earlier agent recorded of it.
    pub fn new(runner: Arc<Runner>, launch: Launch, inbox: Inbox, past: Option<JournalState>) -> Lifecycle {
        let (id, is_recovered, past) = (inbox.claim.borrow().container, past.is_some(), past.unwrap_or_default());
        let journal = Journal(runner.journals.0.join(id.to_string()));
        let held = past.run.as_ref().map(|run| runner.cache.hold_again(&run.held)).unwrap_or_default();
        let shared = Arc::new(Shared { runner, launch, journal });
        Lifecycle { id, shared, inbox, is_recovered, past, held, stopped_by: String::new() }
    }

    /// Records its exit in the ledger. `recorded` is dropped once the container would outlast the agent.
    pub async fn run(mut self, recorded: Option<oneshot::Sender<()>>) {
        let (claim, is_recovered) = (self.claim(), self.is_recovered);
        let entered = self.blocking(move |shared| shared.enter(&claim, is_recovered)).await;
        drop(recorded);
        let ran = match entered {
            Ok(application) => self.run_until_done(&application).await,
            Err(cause) => Err(LaunchError::Record(cause).into()),
        };
        let (is_unlaunched, Ok(exit) | Err(exit)) = (ran.is_err(), ran);
        let (id, claim, runner) = (self.id, self.claim(), self.shared.runner.clone());
        tracing::debug!("{id} ended with status {}", exit.status);
        self.held.clear();
        let stopped_by = std::mem::take(&mut self.stopped_by);
        self.blocking(move |shared| {
            runner.receipts.add(&claim, &exit, stopped_by, is_recovered);
            let noted = shared.journal.append(Entry::Exit(exit.status, exit.diagnostics.clone()));
            // The next agent would launch it, though the manager has heard that it is over.
            if noted.is_err() && is_unlaunched {
                runner.journals.remove(&id.to_string());
            }
            runner.uploader.iter().for_each(|it| it.container_ended(&claim, exit.status));
            let may_be_nodes_fault = SIGNS_OF_ILL_HEALTH.contains(&exit.status);
            runner.ledger.lock().end(id, exit);
            runner.heartbeat_due.notify_one();
            runner.disks.remove_work(id, &claim.user);
            // Only now, or the manager could give the container up with its node and never hear why it ended.
            if may_be_nodes_fault {
                runner.health_schedule.check_now();
            }
        })
        .await;
    }

    /// The error is the exit of one that ends before a launch.
    async fn run_until_done(&mut self, application: &Arc<Application>) -> Result<Exit, Exit> {
        loop {
            let ran = match self.resume().await {
                Some(ending) => Ok(ending),
                None => self.start(application).await,
            };
            let ending = match ran {
                Ok(ending) => ending,
                Err(exit) if self.stop().is_some() => return Err(self.stop().unwrap_or(exit)),
                Err(exit) => {
                    tracing::warn!("cannot launch {}: {}", self.id, exit.diagnostics);
                    return Err(exit);
                }
            };
            // Another run could succeed, and so hide that the logs have a gap.
            let has_lost_output = matches!(&ending, Ending::Ended(ended) if ended.output_lost.is_some());
            let has_run = matches!(ending, Ending::Ended(_));
            let mut exit = self.judge(ending).await;
            self.name_authors(&mut exit, has_run);
            let (now, failures) = (steady_ms(), &mut self.past.failures);
            let pause = self.shared.launch.retry_after(exit.status, failures, now).filter(|_| !has_lost_output);
            let Some(pause) = pause.filter(|_| self.shared.runner.ledger.lock().step(self.id, Event::Retry)) else {
                if !failures.is_empty() && exit.status != exit::SUCCESS {
                    exit.diagnostics += &format!("\nIt was run {} times.", failures.len() + 1);
                }
                return Ok(exit);
            };
            failures.push(now);
            failures.drain(..failures.len().saturating_sub(MAX_FAILURES_KEPT));
            self.note(Entry::Retrying(now)).await;
            let pause = pause.max(self.shared.runner.settings.min_retry_pause);
            self.unless_stopped(sleep(pause)).await?;
        }
    }

    /// Goes on with the run that an earlier agent began. `None` if there is none, or its command never started.
    async fn resume(&mut self) -> Option<Ending> {
        let shim = self.past.run.as_mut()?.shim.take()?;
        if let Some(ending) = self.past.ending.take() {
            self.blocking(move |shared| shared.runner.shims.forget(&shim)).await;
            return Some(ending);
        }
        let own = shim.clone();
        if let Some(mut waiting) = self.blocking(move |shared| shared.runner.shims.find(own)).await
            && let Some(ending) = self.supervise(&mut waiting, None).await
        {
            self.blocking(move |shared| shared.runner.shims.forget(&shim)).await;
            return Some(ending);
        }
        let job = self.past.run.as_ref()?.job.clone();
        let how = "while no agent was running";
        self.blocking(move |shared| shared.after_shim(&shim, &job, exit::ABORTED, how)).await
    }

    async fn start(&mut self, application: &Arc<Application>) -> Result<Ending, Exit> {
        let (runner, claim, own, ran) =
            (self.shared.runner.clone(), self.claim(), application.clone(), self.past.run.clone());
        self.stop().map_or(Ok(()), Err)?;
        self.unless_stopped(runner.hold.pass()).await?.map_err(LaunchError::Held)?;
        let planned = self.blocking(move |it| it.runner.preparer.plan(&own, &claim, &it.launch, ran.as_ref())).await;
        let planned = planned.map_err(|error| self.fail(error))?;
        let authors = planned.authors.clone();
        let fetched = self.unless_stopped(planned.fetch(&runner.preparer, application, &self.shared.launch)).await??;
        let devices = match &self.past.run {
            Some(run) => run.devices.clone(),
            None => {
                let room = runner.ledger.lock().schedule(self.id);
                self.unless_stopped(room).await?.map_err(|_| LaunchError::NoRoom)?
            }
        };

        // A resize from here on is seen by `supervise`.
        let size = self.inbox.claim.borrow_and_update().size.clone();
        let finished = self
            .blocking(move |Shared { runner, launch, journal }| {
                let (mut run, held) = planned.finish(&runner.preparer, launch, journal, fetched, &size, devices)?;
                let shim = runner.shims.take().map_err(|cause| LaunchError::Shim { cause });
                let handed = shim.and_then(|shim| {
                    run.shim = Some(shim.id.clone());
                    let noted = journal.append(Entry::Handed(run.clone().into()));
                    run.shim = None;
                    noted.map(|()| shim).map_err(LaunchError::Record)
                });
                let shim = handed.inspect_err(|_| run.job.clear_up())?;
                Ok::<_, LaunchError>((run, held, shim))
            })
            .await;
        let (run, held, mut shim) = finished.map_err(|error| self.fail(error.naming(&authors)))?;
        let job = run.job.clone();
        (self.past.run, self.held) = (Some(run), held);
        if let Some(exit) = self.stop() {
            // Its journal names this shim, which therefore gets no other job.
            self.blocking(move |shared| (job.clear_up(), shared.runner.shims.forget(&shim.id))).await;
            return Err(exit);
        }
        runner.ledger.lock().step(self.id, Event::Launch);
        let before = Sample::take(shim.id.pid(), &HashSet::new());
        shim.order(&Order::Run(job.clone().into())).await;
        if let Some(ending) = self.supervise(&mut shim, before).await {
            runner.shims.put(shim);
            return Ok(ending);
        }
        let (shim, how) = (shim.id.clone(), format!("({})", shim.kill_and_wait().await));
        let unstarted = Exit::new(exit::ABORTED, format!("the container's shim died {how} before it ran the command"));
        self.blocking(move |shared| shared.after_shim(&shim, &job, exit::INVALID, &how)).await.ok_or(unstarted)
    }

    /// Passes orders on to the shim and holds the container to its limits, until no process is left. `None` if the shim
    /// has gone without a report. Its use counts from `sample`, or else from the first measurement.
    async fn supervise(&mut self, shim: &mut Shim, mut sample: Option<Sample>) -> Option<Ending> {
        let (id, runner, run) = (self.id, self.shared.runner.clone(), Arc::new(self.past.run.clone()?));
        let limits = &runner.settings.limits;
        let after = |interval: Option<Duration>| interval.map(|interval| Instant::now() + interval);
        let (mut memory_due, mut folders_due) = (after(limits.memory_interval), after(limits.disk_interval));
        let (mut stopping, mut overdue, mut seen) = (false, None, HashSet::new());
        // A measurement can be slow, and must not delay a stop.
        let mut measuring = tokio::task::JoinSet::new();
        loop {
            let (shared, run, pid) = (self.shared.clone(), run.clone(), shim.id.pid());
            tokio::select! {
                report = shim.report() => {
                    runner.consumption.add(id.attempt.app, &mut sample, Sample::take(pid, &HashSet::new()));
                    return report;
                }
                Some(exit) = stopped(&self.inbox), if !stopping => {
                    (stopping, overdue) = (true, after(Some(run.job.grace + KILL_PATIENCE)));
                    self.note(Entry::Stop(exit.status, exit.diagnostics)).await;
                    shim.order(&Order::Stop).await;
                }
                Some(signal) = self.inbox.signals.recv() => {
                    let signal = match signal {
                        v1::Signal::ThreadDump => Signal::QUIT,
                        v1::Signal::GracefulShutdown => Signal::TERM,
                        v1::Signal::ForcefulShutdown => Signal::KILL,
                        v1::Signal::Unspecified => continue,
                    };
                    shim.order(&Order::Signal(signal.as_raw())).await;
                }
                Ok(()) = self.inbox.claim.changed() => {
                    let claim = self.claim();
                    self.blocking(move |shared| shared.resize(&claim, &run)).await;
                }
                () = until(memory_due) => {
                    let (limit, mut seen) = (self.memory_bytes(), std::mem::take(&mut seen));
                    memory_due = None;
                    measuring.spawn_blocking(move || {
                        let verdict = pid.and_then(|pid| shared.runner.settings.limits.check_memory(id, &run, pid, limit, &mut seen));
                        (verdict, Some((Sample::take(pid, &seen), seen)))
                    });
                }
                () = until(folders_due) => {
                    folders_due = None;
                    measuring.spawn_blocking(move || (shared.runner.settings.limits.check_folders(id, &run), None));
                }
                Some(Ok((verdict, processes))) = measuring.join_next() => {
                    verdict.iter().for_each(|exit| runner.ledger.lock().stop(id, exit));
                    match processes {
                        Some((next, processes)) => {
                            runner.consumption.add(id.attempt.app, &mut sample, next);
                            (seen, memory_due) = (processes, after(limits.memory_interval));
                        }
                        None => folders_due = after(limits.disk_interval),
                    }
                }
                () = until(overdue) => {
                    overdue = None;
                    tracing::warn!("{id} has processes that will not die, and keeps its memory and devices until they do");
                    // It may be the shim that is stuck.
                    let shim = shim.id.clone();
                    tokio::task::spawn_blocking(move || strays::kill(&shim, &run.job, shim.pid()));
                }
            }
        }
    }

    async fn judge(&self, ending: Ending) -> Exit {
        let Some(job) = self.past.run.as_ref().map(|run| run.job.clone()) else { return failed("it never ran") };
        let (id, stop, limit) = (self.id, self.stop(), self.memory_bytes());
        if let (Ending::Ended(ended), None) = (&ending, &stop)
            && *ended == shim::Ended::default()
        {
            return Exit::new(exit::SUCCESS, "");
        }
        self.blocking(move |shared| {
            let tail = |max_bytes: Option<u64>| {
                logs::tail(&job.log_dir, "stderr", max_bytes.unwrap_or(shared.runner.settings.stderr_tail_bytes))
            };
            let output_lost = match &ending {
                Ending::Ended(ended) => ended.output_lost.clone(),
                Ending::Failed { .. } => None,
            };
            // This counts only if the shim stopped it. A command may exit with 0 on SIGTERM, and yet not have finished.
            let stop =
                stop.unwrap_or_else(|| Exit::new(exit::ABORTED, "Container killed because its shim was told to stop."));
            let mut exit = diagnostics::from_shim(ending, (id, &job, limit), Some(stop), tail);
            if let Some(cause) = output_lost {
                tracing::warn!("some output of {id} was lost: {cause}");
                logs::note_loss(&job.log_dir, &cause);
                if exit.status == exit::SUCCESS {
                    exit.status = OUTPUT_LOST;
                }
            }
            exit
        })
        .await
    }

    fn fail(&mut self, error: LaunchError) -> Exit {
        self.stopped_by = error.stopped_by().into();
        error.into()
    }

    /// Has the exit of a command that failed name the plugins that planned it, unless the failure is plainly the job's.
    fn name_authors(&mut self, exit: &mut Exit, has_run: bool) {
        let Some(Run { job, authors, .. }) = &self.past.run else { return };
        let could_not_start = !has_run && (exit.status > 0 || (exit.status == exit::INVALID && job.image.is_some()));
        let chooser = authors.chooser_in(&exit.diagnostics).filter(|_| could_not_start);
        self.stopped_by = chooser.unwrap_or_default().into();
        if chooser.is_some() || (authors.has_sites_own && (could_not_start || exit.status > 0)) {
            authors.name_in(exit);
        }
    }

    fn claim(&self) -> ContainerClaim {
        self.inbox.claim.borrow().clone()
    }

    fn memory_bytes(&self) -> u64 {
        u64::try_from(self.inbox.claim.borrow().size.memory_mb).unwrap_or(0).saturating_mul(1 << 20)
    }

    fn stop(&self) -> Option<Exit> {
        self.inbox.stop.borrow().clone()
    }

    async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Exit> {
        tokio::select! {
            biased;
            Some(exit) = stopped(&self.inbox) => Err(exit),
            done = work => Ok(done),
        }
    }

    async fn note(&self, entry: Entry) {
        if let Err(cause) = self.blocking(|shared| shared.journal.append(entry)).await {
            tracing::warn!("the agent {cause}");
        }
    }

    async fn blocking<T: Send + 'static>(&self, work: impl FnOnce(&Shared) -> T + Send + 'static) -> T {
        let shared = self.shared.clone();
        blocking(move || work(&shared)).await
    }
}

impl Shared {
    fn enter(&self, claim: &ContainerClaim, is_recovered: bool) -> Result<Arc<Application>, WriteError> {
        let Shared { runner, launch, journal } = self;
        if let Some(application) = runner.applications.get(claim.container.attempt.app).filter(|_| is_recovered) {
            return Ok(application);
        }
        let application = runner.applications.enter(claim, &launch.spec)?;
        runner.services.admit(application.id, &claim.user, &launch.spec.service_data);
        runner.uploader.iter().try_for_each(|it| it.container_started(claim.container))?;
        if !is_recovered {
            journal.begin(claim, &launch.spec, launch.master_token.as_ref())?;
        }
        Ok(application)
    }

    /// For a shim that gave no report: ends what it has left. `status` and `how` are for one that died under its job.
    /// `None` if the command never started.
    fn after_shim(&self, shim: &ShimId, job: &Job, status: i32, how: &str) -> Option<Ending> {
        let fate = strays::settle(shim, job, &self.journal);
        self.runner.shims.forget(shim);
        match fate {
            StrayOutcome::Ended(ending) => Some(ending),
            StrayOutcome::NeverStarted => None,
            StrayOutcome::Lost => {
                let dir = job.log_dir.display();
                let cause =
                    format!("the container's shim died {how}, so stdout and stderr in {dir} may lack their ends");
                logs::note_loss(&job.log_dir, &cause);
                Some(Ending::Failed { status, cause })
            }
        }
    }

    fn resize(&self, claim: &ContainerClaim, run: &Run) {
        let limit =
            |cgroup: &Cgroup| cgroup.apply(run.bounds, &claim.size, self.runner.settings.cores_for(&claim.size));
        _ = self.journal.append(Entry::claim(claim));
        // Version 1 refuses a limit below what is in use, where version 2 kills.
        if let Err(cause) = run.job.cgroup.iter().try_for_each(limit) {
            let diagnostics = format!("It cannot be held to its new size: {cause}");
            self.runner.ledger.lock().stop(claim.container, &Exit::new(exit::KILLED_EXCEEDED_PMEM, diagnostics));
        }
    }
}

/// Gives the reason once the container is to be stopped.
fn stopped(inbox: &Inbox) -> impl Future<Output = Option<Exit>> + use<> {
    let mut stop = inbox.stop.clone();
    async move { stop.wait_for(Option::is_some).await.ok()?.clone() }
}

async fn until(due: Option<Instant>) {
    match due {
        Some(due) => sleep_until(due).await,
        None => pending().await,
    }
}
