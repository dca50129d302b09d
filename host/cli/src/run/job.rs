//! Owns the built-in AM: it asks for a container for each waiting task, and decides what each ending means.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow};
use heddle_client::v1::{AllocateResponse, Application, Exit, FinalStatus, Grant, Reason};
use heddle_client::{Ask, Client, Master, Registration, is_blameless};
use heddle_core::exit;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::progress::Progress;
use super::task::{Ending, Output, TaskRunner};
use super::tasks::Tasks;
use super::{Args, KILL_PATIENCE};
use crate::outage::Outage;
use crate::output::terminal::Closed;

/// The longest between heartbeats. News ends the wait at once.
const HEARTBEAT: Duration = Duration::from_secs(1);

/// How long a container that would not start is kept. A dead node looks empty until it expires, so a container that is
/// given back at once would be granted there again.
const HOLD: Duration = Duration::from_secs(10);

struct Job<'a> {
    args: &'a Args,
    client: &'a Client,
    progress: &'a Progress,
    master: Master,
    tasks: Tasks,
    /// By container.
    runs: HashMap<String, Run>,
    runners: JoinSet<(TaskRunner, anyhow::Result<Ending>)>,
    /// Of the tasks that have run and may run again.
    outputs: HashMap<u32, Output>,
    /// Containers to release, and when.
    held: VecDeque<(Instant, String)>,
    /// The gang starts again once all of its runs have ended.
    is_regrouping: bool,
    /// The statuses with which tasks have failed.
    statuses: HashSet<i32>,
}

struct Run {
    exit: watch::Sender<Option<Exit>>,
    abandon: CancellationToken,
    /// Why the cluster ended it, if it did.
    loss: Option<Exit>,
}

/// Runs every task to its end, and leaves it to the caller to finish the application. On an error that may still be
/// running.
pub async fn run(
    client: &Client,
    outage: &Outage,
    app: &Application,
    args: &Args,
    progress: &Progress,
) -> anyhow::Result<(Master, Tasks)> {
    let register = async { Registration::unmanaged(client, app).await?.tethered().register().await };
    let mut job = Job {
        args,
        client,
        progress,
        master: outage.during(register, |news| progress.notices.say(news)).await?,
        tasks: Tasks::new(args.tasks),
        runs: HashMap::new(),
        runners: JoinSet::new(),
        outputs: HashMap::new(),
        held: VecDeque::new(),
        is_regrouping: false,
        statuses: HashSet::new(),
    };
    let Err(error) = job.drive(outage).await else { return Ok((job.master, job.tasks)) };
    let refused = error.downcast_ref().is_none_or(|error: &heddle_client::Error| !error.is_unreachable());
    if refused && !error.is::<Closed>() {
        // If this fails, the caller kills the application.
        let _ = timeout(KILL_PATIENCE, job.master.finish(FinalStatus::Failed, &format!("{error:#}"))).await;
    }
    Err(error)
}

impl Job<'_> {
    async fn drive(&mut self, outage: &Outage) -> anyhow::Result<()> {
        let (ask, notices) = (self.args.terms.apply(Ask::new(self.args.job.size())), &self.progress.notices);
        // The rest of a gang could wait for ever for a task that has failed.
        while self.tasks.ended() < self.tasks.count() && !(self.args.terms.gang && self.tasks.failures() > 0) {
            while let Some((_, container)) = self.held.pop_front_if(|(until, _)| *until <= Instant::now()) {
                self.master.release(&container);
            }
            if self.is_regrouping && self.runs.is_empty() {
                self.is_regrouping = false;
                self.tasks.put_all_back();
            }
            self.master.ask(&ask, self.tasks.waiting());
            self.master.set_progress(self.tasks.ended() as f32 / self.tasks.count() as f32);
            self.progress.show(&self.tasks);
            tokio::select! {
                news = outage.during(self.master.allocate(HEARTBEAT), |news| notices.say(news)) => self.take_in(news?)?,
                Some(joined) = self.runners.join_next() => {
                    let (runner, ending) = joined?;
                    self.settle(runner, ending?)?;
                }
            }
        }
        for output in self.outputs.values_mut() {
            output.finish().await?;
        }
        Ok(())
    }

    fn take_in(&mut self, news: AllocateResponse) -> anyhow::Result<()> {
        news.amendments.iter().for_each(|amendment| self.progress.notices.once(amendment, amendment));
        if let Some(rejection) = news.rejected.first() {
            return Err(anyhow!("{}", rejection.reason));
        }
        let hosts = self.args.terms.hosts(&news.granted);
        news.granted.iter().try_for_each(|grant| self.start(grant, hosts.as_deref()))?;
        for status in news.completed {
            let Some(run) = self.runs.get_mut(&status.container_id) else { continue };
            let exit = status.exit.with_context(|| format!("the manager gave no exit for {}", status.container_id))?;
            if !is_blameless(&exit) {
                run.exit.send_replace(Some(exit));
            } else if !run.abandon.is_cancelled() {
                // Its agent may never answer again, so the rest of its output is not waited for.
                run.loss = Some(exit);
                run.abandon.cancel();
            }
        }
        Ok(())
    }

    fn start(&mut self, grant: &Grant, hosts: Option<&str>) -> anyhow::Result<()> {
        let Some(task) = self.tasks.take() else {
            self.master.release(&grant.container_id);
            return Ok(());
        };
        let (count, may_run_again) = (self.tasks.count(), self.args.terms.gang);
        let launch = self.args.job.launch().env("HEDDLE_TASK_INDEX", task.to_string());
        let launch = launch.env("HEDDLE_TASK_COUNT", count.to_string());
        let launch = hosts.into_iter().fold(launch, |launch, hosts| launch.env("HEDDLE_TASK_HOSTS", hosts));
        let run = Run { exit: watch::Sender::new(None), abandon: CancellationToken::new(), loss: None };
        let mut runner = TaskRunner {
            task,
            client: self.client.clone(),
            application_id: self.master.registered().application_id.clone(),
            container_id: grant.container_id.clone(),
            node: grant.node_id.clone(),
            container: self.master.container(grant)?,
            output: self.outputs.remove(&task).unwrap_or_else(|| Output::new(task, count)),
            notices: self.progress.notices.clone(),
            exit: run.exit.subscribe(),
            abandon: run.abandon.clone(),
        };
        self.runners.spawn(async move {
            let mut ending = runner.attend(launch).await;
            if matches!(ending, Ok(Ending::Exited { unread: None, .. })) && !may_run_again {
                ending = runner.output.finish().await.and(ending);
            }
            (runner, ending)
        });
        self.runs.insert(grant.container_id.clone(), run);
        Ok(())
    }

    fn settle(&mut self, runner: TaskRunner, ending: Ending) -> anyhow::Result<()> {
        let TaskRunner { task, container_id, node, output, .. } = runner;
        let loss = self.runs.remove(&container_id).and_then(|run| run.loss);
        let (printed, had_gap) = (output.printed(), output.had_gap);
        if self.args.terms.gang || !matches!(ending, Ending::Exited { unread: None, .. }) {
            self.outputs.insert(task, output);
        }
        match ending {
            _ if self.is_regrouping => {}
            // No other agent would take it either.
            Ending::NotStarted(error) if error.reason() == Reason::Invalid => return Err(error.into()),
            Ending::NotStarted(error) => {
                let notice = format_args!("task {task} did not start on {node}, and will run elsewhere: {error}");
                self.progress.notices.once(format_args!("start on {node}"), notice);
                self.held.push_back((Instant::now() + HOLD, container_id));
                self.run_again(task);
            }
            Ending::Abandoned => self.lose(task, &node, &loss.context("a task was given up for no reason")?),
            Ending::Exited { exit, .. } if is_failed_launch(&exit) => return Err(self.failed_launch(&exit)),
            Ending::Exited { exit, unread: None } => {
                if had_gap && self.tasks.lose_output(task) {
                    self.progress.notices.say(format_args!("the output of task {task} has a gap, from an earlier run"));
                }
                self.end(task, &exit);
            }
            // Its node has gone with the end of its output, which another run will give.
            Ending::Exited { exit, unread: Some(error) } if exit.status == 0 && error.is_unreachable() => {
                self.lose(task, &node, &Exit { status: exit::ABORTED, diagnostics: error.to_string() });
            }
            Ending::Exited { exit, unread: Some(error) } => {
                let notice = format_args!("the output of task {task} is missing after {printed}: {error}");
                if self.tasks.lose_output(task) {
                    self.progress.notices.say(notice);
                }
                self.end(task, &exit);
            }
        }
        Ok(())
    }

    fn lose(&mut self, task: u32, node: &str, exit: &Exit) {
        if exit.status != exit::PREEMPTED && !self.tasks.may_lose(task) {
            let diagnostics = format!("it was lost too many times, last on {node}: {}", exit.diagnostics);
            return self.end(task, &Exit { diagnostics, ..exit.clone() });
        }
        let notice = format_args!("task {task} was lost on {node}, and will run again: {}", exit.diagnostics);
        self.progress.notices.once(format_args!("{} on {node}", exit.status), notice);
        self.run_again(task);
    }

    /// A gang's other tasks know this one's host, so all of them start again.
    fn run_again(&mut self, task: u32) {
        if !self.args.terms.gang {
            return self.tasks.put_back(task);
        }
        for (container, run) in &self.runs {
            run.abandon.cancel();
            self.master.release(container);
        }
        self.progress.notices.once("gang", "the whole gang will start again");
        self.is_regrouping = true;
    }

    fn end(&mut self, task: u32, exit: &Exit) {
        if exit.status != 0 && self.statuses.insert(exit.status) {
            let why = Some(news_in(exit)).filter(|news| !news.is_empty()).map(|news| format!(": {news}"));
            let why = why.unwrap_or_default();
            self.progress.notices.say(format_args!("task {task} failed with status {}{why}", exit.status));
        }
        self.tasks.end(task, exit.status);
    }

    fn failed_launch(&self, exit: &Exit) -> anyhow::Error {
        let program = Path::new(self.args.job.program());
        let hint = match std::path::absolute(program) {
            Ok(path) if program.is_relative() && path.is_file() => {
                format!("; give its full path, {}, or send it with --file", path.display())
            }
            _ => String::new(),
        };
        anyhow!("{}{hint}", exit.diagnostics)
    }
}

/// Whether the command never became a process. The other tasks would fare no better.
fn is_failed_launch(exit: &Exit) -> bool {
    matches!(exit.status, 126 | 127) && exit.diagnostics.starts_with("cannot run ")
}

/// The diagnostics, without the status and the end of stderr, which the user has been shown.
fn news_in(exit: &Exit) -> &str {
    let head = exit.diagnostics.split("\nLast ").next().unwrap_or_default();
    head.strip_prefix(&format!("Container exited with a non-zero exit code {}.", exit.status)).unwrap_or(head).trim()
}
