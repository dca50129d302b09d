//! Owns the built-in AM: it asks for a container for each waiting task, and decides what each ending means.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::time::Duration;

use anyhow::anyhow;
use heddle_client::v1::{AllocateResponse, Application, Exit, FinalStatus, Grant, Reason};
use heddle_client::{Ask, Client, Master, Registration, is_blameless};
use heddle_core::exit;
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;

use super::Args;
use super::progress::Progress;
use super::task::{Ending, attend};
use super::tasks::Tasks;
use crate::output::lines::{Label, Printer};
use crate::output::terminal::Closed;

/// The longest between heartbeats. News ends the wait at once.
const HEARTBEAT: Duration = Duration::from_secs(1);

/// How long the manager may be silent before the user is told, and before the job is given up.
const BRIEF_OUTAGE: Duration = Duration::from_secs(3);
const LONGEST_OUTAGE: Duration = Duration::from_secs(15 * 60);

/// How long a container that would not start is kept. A dead node looks empty until it expires, so a container that is
/// given back at once would be granted there again.
const HOLD: Duration = Duration::from_secs(10);

struct Job<'a> {
    args: &'a Args,
    progress: &'a Progress,
    master: Master,
    tasks: Tasks,
    /// By container.
    runs: HashMap<String, Run>,
    attendants: JoinSet<(String, anyhow::Result<Ending>)>,
    /// Containers to release, and when.
    held: VecDeque<(Instant, String)>,
}

struct Run {
    task: u32,
    node: String,
    exit: watch::Sender<Option<Exit>>,
    attendant: AbortHandle,
}

/// Runs every task to its end, and finishes the application. On an error the application may still be running.
pub async fn run(client: &Client, app: &Application, args: &Args, progress: &Progress) -> anyhow::Result<Tasks> {
    let master = Registration::unmanaged(client, app).await?.patience(BRIEF_OUTAGE).register().await?;
    let (tasks, attendants) = (Tasks::new(args.tasks), JoinSet::new());
    let mut job = Job { args, progress, master, tasks, runs: HashMap::new(), attendants, held: VecDeque::new() };
    let result = job.drive().await;
    let Job { master, tasks, .. } = job;
    match result {
        Ok(()) if tasks.failures() == 0 => master.finish(FinalStatus::Succeeded, "").await?,
        Ok(()) => master.finish(FinalStatus::Failed, &tasks.summary()).await?,
        Err(error) => {
            let refused = error.downcast_ref().is_none_or(|error: &heddle_client::Error| !error.is_unreachable());
            if refused && !error.is::<Closed>() {
                // If this fails, the caller kills the application.
                let _ = master.finish(FinalStatus::Failed, &format!("{error:#}")).await;
            }
            return Err(error);
        }
    }
    Ok(tasks)
}

impl Job<'_> {
    async fn drive(&mut self) -> anyhow::Result<()> {
        let ask = self.args.terms.apply(Ask::new(self.args.job.size()));
        let mut last_reply = Instant::now();
        // The rest of a gang could wait for ever for a task that has failed.
        while self.tasks.ended() < self.tasks.count() && !(self.args.terms.gang && self.tasks.failures() > 0) {
            while let Some((_, container)) = self.held.pop_front_if(|(until, _)| *until <= Instant::now()) {
                self.master.release(&container);
            }
            self.master.ask(&ask, self.tasks.waiting());
            self.master.set_progress(self.tasks.ended() as f32 / self.tasks.count() as f32);
            self.progress.show(&self.tasks);
            tokio::select! {
                news = self.master.allocate(HEARTBEAT) => match news {
                    Ok(news) => {
                        last_reply = Instant::now();
                        self.take_in(news)?;
                    }
                    Err(error) if error.reason() == Reason::Unavailable && last_reply.elapsed() < LONGEST_OUTAGE => {
                        self.progress.once(format_args!("{last_reply:?}"), format_args!("{error}; still trying"));
                    }
                    Err(error) => return Err(error.into()),
                },
                Some(joined) = self.attendants.join_next() => match joined {
                    Ok((container, ending)) => self.settle(container, ending?)?,
                    Err(error) if error.is_cancelled() => {}
                    Err(panic) => return Err(panic.into()),
                },
            }
        }
        Ok(())
    }

    fn take_in(&mut self, news: AllocateResponse) -> anyhow::Result<()> {
        if let Some(rejection) = news.rejected.first() {
            return Err(anyhow!("{}", rejection.reason));
        }
        let hosts = self.args.terms.hosts(&news.granted);
        news.granted.iter().try_for_each(|grant| self.start(grant, hosts.as_deref()))?;
        for status in news.completed {
            let exit = status.exit.unwrap_or_default();
            if !is_blameless(&exit) {
                self.runs.get(&status.container_id).map(|run| run.exit.send(Some(exit)));
            } else if let Some(run) = self.runs.remove(&status.container_id) {
                // Its agent may never answer again, so the rest of its output is not waited for.
                run.attendant.abort();
                self.lose(&run, &exit);
            }
        }
        Ok(())
    }

    fn start(&mut self, grant: &Grant, hosts: Option<&str>) -> anyhow::Result<()> {
        let Some(task) = self.tasks.take() else {
            self.master.release(&grant.container_id);
            return Ok(());
        };
        let count = self.tasks.count();
        let launch = self.args.job.launch().env("HEDDLE_TASK_INDEX", task.to_string());
        let launch = launch.env("HEDDLE_TASK_COUNT", count.to_string());
        let launch = hosts.into_iter().fold(launch, |launch, hosts| launch.env("HEDDLE_TASK_HOSTS", hosts));
        let printer = Printer::new(Label::Fixed(format!("{task:width$}", width = (count - 1).to_string().len())));
        let exit = watch::Sender::new(None);
        let (id, ending) =
            (grant.container_id.clone(), attend(self.master.container(grant)?, launch, printer, exit.subscribe()));
        let attendant = self.attendants.spawn(async { (id, ending.await) });
        self.runs.insert(grant.container_id.clone(), Run { task, node: grant.node_id.clone(), exit, attendant });
        Ok(())
    }

    fn settle(&mut self, container: String, ending: Ending) -> anyhow::Result<()> {
        let Some(run) = self.runs.remove(&container) else { return Ok(()) };
        match ending {
            // No other agent would take it either.
            Ending::NotStarted(error) if error.reason() == Reason::Invalid => return Err(error.into()),
            Ending::NotStarted(error) => {
                let notice =
                    format_args!("task {} did not start on {}, and will run elsewhere: {error}", run.task, run.node);
                self.progress.once(format_args!("start on {}", run.node), notice);
                self.held.push_back((Instant::now() + HOLD, container));
                self.run_again(run.task);
            }
            Ending::Exited { exit, .. } if is_failed_launch(&exit) => return Err(self.failed_launch(&exit)),
            Ending::Exited { exit, unread } => {
                if let Some(error) = unread {
                    let notice = format_args!("some output of task {} is missing: {error}", run.task);
                    self.progress.once(format_args!("output on {}", run.node), notice);
                }
                self.end(&run, &exit);
            }
        }
        Ok(())
    }

    fn lose(&mut self, run: &Run, exit: &Exit) {
        if exit.status != exit::PREEMPTED && !self.tasks.may_lose(run.task) {
            return self.end(run, &Exit { diagnostics: "it was lost too many times".into(), ..exit.clone() });
        }
        let notice =
            format_args!("task {} was lost on {}, and will run again: {}", run.task, run.node, exit.diagnostics);
        self.progress.once(format_args!("{} on {}", exit.status, run.node), notice);
        self.run_again(run.task);
    }

    /// A gang's other tasks know this one's host, so all of them start again.
    fn run_again(&mut self, task: u32) {
        if !self.args.terms.gang {
            return self.tasks.put_back(task);
        }
        for (container, run) in self.runs.drain() {
            run.attendant.abort();
            self.master.release(&container);
        }
        self.progress.once("gang", "the whole gang will start again");
        self.tasks.put_all_back();
    }

    fn end(&mut self, run: &Run, exit: &Exit) {
        if exit.status != 0 {
            let why = Some(news_in(exit)).filter(|news| !news.is_empty()).map(|news| format!(": {news}"));
            let why = why.unwrap_or_default();
            self.progress.once(exit.status, format_args!("task {} failed with status {}{why}", run.task, exit.status));
        }
        self.tasks.end(run.task, exit.status);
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
