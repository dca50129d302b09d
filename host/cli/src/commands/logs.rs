//! `heddle logs`. The manager says which nodes an application has used, and their agents have the files until
//! they have uploaded them.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{anyhow, bail};
use heddle_client::v1::{Application, ContainerState, LogState, Reason};
use heddle_client::{Client, Logs};
use heddle_core::{AppId, AttemptId, ContainerId};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::output::lines::{Label, Printer};
use crate::output::terminal;
use crate::output::text::counted;
use crate::target::Target;

/// How often a follower asks the manager for news.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// A follower finds a node's new containers by reading its logs again from the start. It does so this often, or less
/// often once they are large, so as to stay within this many bytes a second.
const REREAD_INTERVAL: Duration = Duration::from_secs(1);
const REREAD_RATE: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// An application, or one of its containers
    #[arg(value_name = "APP|CONTAINER", value_parser = subject)]
    subject: Subject,
    /// Go on until it has ended
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Clone, Copy)]
enum Subject {
    App(AppId),
    Container(ContainerId),
}

/// For each node that was read, the agent's error if there was one.
type Reads = Vec<Read>;
type Read = heddle_client::Result<()>;

fn subject(text: &str) -> Result<Subject, &'static str> {
    let subject = text.parse().map(Subject::App).or_else(|_| text.parse().map(Subject::Container));
    subject
        .map_err(|_| "expected an id such as application_1700000000000_0001 or container_1700000000000_0001_01_000002")
}

pub async fn execute(args: Args) -> anyhow::Result<()> {
    let address = args.target.address()?;
    let client = address.client()?;
    let reads = print_subject(&client, args.subject, args.follow).await;
    let errors: Vec<_> = reads.map_err(|error| address.explain(error))?.into_iter().filter_map(Result::err).collect();
    match errors.as_slice() {
        [] => Ok(()),
        [error] => Err(anyhow!("some logs could not be read: {error}")),
        [error, ..] => Err(anyhow!("the logs on {} could not be read: {error}", counted(errors.len() as i64, "node"))),
    }
}

/// What one node has, and what it has uploaded.
async fn print(
    client: &Client,
    (app, node): (&Application, &str),
    mut logs: Logs,
    label: Label,
) -> anyhow::Result<Read> {
    let mut printer = Printer::new(label);
    let read = printer.relay(&mut logs).await?;
    let read = print_uploads(client, (app, node), &mut logs, &mut printer, read).await?;
    printer.finish().await?;
    Ok(read)
}

/// Follows a `read` from the agent, which may have removed a file halfway through that, or may have gone.
async fn print_uploads(
    client: &Client,
    (app, node): (&Application, &str),
    logs: &mut Logs,
    printer: &mut Printer,
    read: Read,
) -> anyhow::Result<Read> {
    if app.log_state() == LogState::Disabled {
        return Ok(read);
    }
    logs.open_archive(client, node);
    Ok(match printer.relay(logs).await? {
        Err(error) if error.reason() == Reason::NotFound => read,
        Ok(()) if !app.has_ended() && read.as_ref().is_err_and(|error| error.reason() != Reason::NotFound) => read,
        uploaded => uploaded,
    })
}

/// For an application that the manager has forgotten. `missing` is the error if it has no uploads either.
async fn print_forgotten(mut logs: Logs, label: Label, missing: heddle_client::Error) -> anyhow::Result<Reads> {
    let mut printer = Printer::new(label);
    let read = printer.relay(&mut logs).await?;
    printer.finish().await?;
    match read {
        Err(error) if error.reason() == Reason::NotFound => Err(missing.into()),
        read => Ok(vec![read]),
    }
}

async fn print_app(client: &Client, app: &Application) -> anyhow::Result<Reads> {
    note_if_unplaced(app);
    let mut reads = vec![];
    for node in &app.node_ids {
        reads.push(print(client, (app, node), client.logs(&app.id, node)?, Label::ContainerId).await?);
    }
    Ok(reads)
}

async fn print_subject(client: &Client, subject: Subject, follow: bool) -> anyhow::Result<Reads> {
    let (Subject::App(id) | Subject::Container(ContainerId { attempt: AttemptId { app: id, .. }, .. })) = subject;
    match (client.application(&id.to_string()).await, subject) {
        (Ok(app), _) if app.hidden => {
            bail!("you may not view {id}: you are not its owner, in its view ACL or an admin")
        }
        (Ok(app), Subject::App(_)) if follow => follow_app(client, app).await,
        (Ok(app), Subject::App(_)) => print_app(client, &app).await,
        (Ok(app), Subject::Container(container)) => print_container(client, &app, container, follow).await,
        (Err(error), _) if error.reason() != Reason::NotFound => Err(error.into()),
        (Err(missing), Subject::App(_)) => {
            print_forgotten(client.archived_logs(&id.to_string()), Label::ContainerId, missing).await
        }
        (Err(missing), Subject::Container(container)) => {
            print_forgotten(
                client.archived_logs(&id.to_string()).container(&container.to_string()),
                Label::Nothing,
                missing,
            )
            .await
        }
    }
}

async fn print_container(client: &Client, app: &Application, id: ContainerId, follow: bool) -> anyhow::Result<Reads> {
    let id = id.to_string();
    let nodes = loop {
        match client.container(&id).await {
            Ok(live) if follow && matches!(live.state(), ContainerState::Allocated | ContainerState::Acquired) => {
                sleep(POLL_INTERVAL).await
            }
            Ok(live) => break vec![live.node_id],
            Err(error) if error.reason() == Reason::NotFound => break client.application(&app.id).await?.node_ids,
            Err(error) => return Err(error.into()),
        }
    };
    let mut unread = vec![];
    for node in nodes {
        match print(client, (app, &node), client.logs(&app.id, &node)?.container(&id).follow(follow), Label::Nothing)
            .await?
        {
            Ok(()) => return Ok(vec![]),
            Err(error) if error.reason() == Reason::NotFound => {}
            failed => unread.push(failed),
        }
    }
    if unread.is_empty() {
        bail!("no node has logs of {id}: it has not started, or they have passed their retention time");
    }
    Ok(unread)
}

async fn follow_app(client: &Client, mut app: Application) -> anyhow::Result<Reads> {
    let (mut nodes, mut followers, mut reads) = (HashSet::new(), JoinSet::new(), vec![]);
    let ended = CancellationToken::new();
    let id = &app.id.clone();
    note_if_unplaced(&app);
    loop {
        if app.has_ended() {
            ended.cancel();
        }
        for node in app.node_ids.iter().filter(|&node| nodes.insert(node.clone())) {
            followers.spawn(follow_node(client.clone(), app.clone(), node.clone(), ended.clone()));
        }
        if ended.is_cancelled() {
            break;
        }
        tokio::select! {
            () = sleep(POLL_INTERVAL) => app = client.application(id).await?,
            Some(read) = followers.join_next() => reads.push(read??),
        }
    }
    while let Some(read) = followers.join_next().await {
        reads.push(read??);
    }
    Ok(reads)
}

async fn follow_node(
    client: Client,
    mut app: Application,
    node: String,
    ended: CancellationToken,
) -> anyhow::Result<Read> {
    let (mut logs, mut printer, mut bytes) =
        (client.logs(&app.id, &node)?.follow(true), Printer::new(Label::ContainerId), 0);
    // What has been uploaded is the oldest. If this fails, so will the last read.
    _ = print_uploads(&client, (&app, &node), &mut logs, &mut printer, Ok(())).await?;
    logs.reopen();
    while !ended.is_cancelled() {
        let started = Instant::now();
        let reread = |bytes| started + REREAD_INTERVAL.max(Duration::from_secs(bytes / REREAD_RATE));
        // An agent that fails now may be back for the last read, whose error is the one that counts.
        while let Ok(Ok(Some(chunk))) = timeout_at(reread(bytes), logs.next()).await {
            bytes += chunk.data.len() as u64;
            printer.print(&chunk).await?;
        }
        let _ = timeout_at(reread(bytes), ended.cancelled()).await;
        logs.reopen();
    }
    let read = printer.relay(&mut logs).await?;
    app = client.application(&app.id).await.unwrap_or(app);
    let read = print_uploads(&client, (&app, &node), &mut logs, &mut printer, read).await?;
    printer.finish().await?;
    Ok(read)
}

fn note_if_unplaced(app: &Application) {
    if app.node_ids.is_empty() {
        let why = if app.waiting.is_empty() { String::new() } else { format!(" yet: {}", app.waiting) };
        terminal::say(format_args!("{} has had no container{why}", app.id));
    }
}
