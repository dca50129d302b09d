//! `heddle run`. Owns the job's life from outside: which cluster it runs on, and that however it ends, nothing of it is
//! left running.

mod gaps;
mod job;
mod progress;
mod task;
mod tasks;
mod terms;
mod transcript;

use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::anyhow;
use clap::value_parser;
use heddle_client::v1::{ApplicationState, FinalStatus, Reason};
use heddle_client::{Client, Master, Submission};
use tokio::time::timeout;
use tracing::level_filters::LevelFilter;

use self::progress::Progress;
use self::tasks::Tasks;
use crate::in_process::{Cluster, temporary_folder};
use crate::job_options::JobOptions;
use crate::outage::Outage;
use crate::output::{log, terminal};
use crate::signals::StopSignals;
use crate::target::{Address, Target};

/// How long a job that is being given up waits for the manager to kill it.
const KILL_PATIENCE: Duration = Duration::from_secs(5);

/// What a shell reports for a program that SIGPIPE ended.
const CLOSED_PIPE: u8 = 141;

#[derive(clap::Args)]
#[command(after_help = "With no manager named, the job runs on a cluster of one node inside this process.\n\
    Each task gets HEDDLE_TASK_INDEX, from 0, and HEDDLE_TASK_COUNT.\n\n\
    Example: heddle run -n 4 -- sh -c 'echo task $HEDDLE_TASK_INDEX of $HEDDLE_TASK_COUNT'")]
pub struct Args {
    /// How many times to run it, each in a container of its own
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1, allow_negative_numbers = true)]
    #[arg(value_parser = value_parser!(u32).range(1..=1_000_000))]
    tasks: u32,
    #[command(flatten)]
    terms: terms::ConstraintOptions,
    #[command(flatten)]
    job: JobOptions,
    #[command(flatten)]
    target: Target,
}

pub async fn execute(args: Args) -> anyhow::Result<ExitCode> {
    args.job.extras.check()?;
    let mut signals = StopSignals::catch()?;
    log::start(LevelFilter::WARN);
    if let Some(address) = args.target.named()? {
        return supervise(&args, &address, "", &mut signals).await;
    }
    let mut config = args.target.conf.load()?;
    // The node is the user's own.
    args.job.extras.executor.iter().for_each(|name| config.set("heddle.plugins.executor.allow", name));
    let folder = temporary_folder()?;
    let mut cluster = Cluster::start_embedded(config, folder.path()).await?;
    let address = Address::embedded(&cluster.address());
    let result = tokio::select! {
        result = supervise(&args, &address, " on an embedded cluster", &mut signals) => result,
        error = cluster.agent_failure() => Err(error),
    };
    cluster.stop().await;
    result
}

/// Runs the job, and kills its application if a signal or an error cuts it short.
async fn supervise(args: &Args, address: &Address, place: &str, signals: &mut StopSignals) -> anyhow::Result<ExitCode> {
    let (client, outage) = Outage::watch(address.client()?);
    let submission = args.job.describe(Submission::unmanaged(args.job.name()).kind("HEDDLE_RUN"));
    let mut submit = pin!(outage.during(client.submit(&submission), terminal::say));
    let app = tokio::select! {
        app = &mut submit => app.map_err(|error| address.explain(error.into()))?,
        code = signals.next() => {
            if let Ok(Ok(app)) = timeout(Duration::from_secs(1), submit).await {
                kill(&client, &app.id, INTERRUPTED, signals).await;
            }
            return Ok(code.into());
        }
    };

    let progress = Progress::start(&client, &app.id, args.tasks);
    app.amendments.iter().for_each(|amendment| progress.notices.once(amendment, amendment));
    let outcome = tokio::select! {
        outcome = job::run(&client, &outage, &app, args, &progress) => outcome,
        code = signals.next() => {
            drop(progress);
            if kill(&client, &app.id, INTERRUPTED, signals).await {
                terminal::say(format_args!("killed {}", app.id));
            }
            return Ok(code.into());
        }
    };
    match outcome {
        Ok((master, tasks)) => {
            if let Err(cause) = finish(master, &tasks, &outage, &progress, signals).await {
                let notice = format_args!("the tasks have ended, but {} may not show how: {cause}", app.id);
                progress.notices.say(notice);
            }
            progress.conclude(&tasks, place);
            Ok(tasks.exit_code().into())
        }
        Err(error) => {
            drop(progress);
            let error = with_cause(&client, &app.id, error).await;
            let unreachable = error.downcast_ref().is_some_and(heddle_client::Error::is_unreachable);
            if !unreachable {
                kill(&client, &app.id, &format!("heddle run gave up: {error:#}"), signals).await;
            }
            if error.is::<terminal::Closed>() { Ok(CLOSED_PIPE.into()) } else { Err(address.explain(error)) }
        }
    }
}

/// Tells the manager how the job went. Whatever comes of that, the exit code is the tasks'.
async fn finish(
    master: Master,
    tasks: &Tasks,
    outage: &Outage,
    progress: &Progress,
    signals: &mut StopSignals,
) -> anyhow::Result<()> {
    let (status, diagnostics) = match tasks.failures() {
        0 => (FinalStatus::Succeeded, String::new()),
        _ => (FinalStatus::Failed, tasks.summary()),
    };
    tokio::select! {
        finished = outage.during(master.finish(status, &diagnostics), |news| progress.notices.say(news)) => Ok(finished?),
        _ = signals.next() => Err(anyhow!(INTERRUPTED)),
    }
}

const INTERRUPTED: &str = "heddle run was interrupted";

/// Whether it was done. Another signal ends the wait.
async fn kill(client: &Client, id: &str, why: &str, signals: &mut StopSignals) -> bool {
    let reply = tokio::select! {
        reply = timeout(KILL_PATIENCE, client.kill(id, why)) => reply.ok(),
        _ = signals.next() => None,
    };
    let done = reply.is_some_and(|reply| reply.is_ok() || reply.is_err_and(|error| error.reason() == Reason::NotFound));
    if !done {
        terminal::say(format_args!("the manager did not answer, so the job may still run; try `heddle app kill {id}`"));
    }
    done
}

/// An AM learns only that its attempt is over. The application knows why.
async fn with_cause(client: &Client, id: &str, error: anyhow::Error) -> anyhow::Error {
    let reason = error.downcast_ref().map(heddle_client::Error::reason);
    if !matches!(reason, Some(Reason::AttemptGone | Reason::InvalidToken)) {
        return error;
    }
    match client.application(id).await {
        Ok(app) if app.state() == ApplicationState::Killed => anyhow!("{id} was killed: {}", app.diagnostics),
        Ok(app) if app.state() == ApplicationState::Failed => anyhow!("{id} failed: {}", app.diagnostics),
        Err(cause) if cause.reason() == Reason::NotFound => {
            anyhow!("the manager has forgotten {id}; it may have restarted")
        }
        _ => error,
    }
}
