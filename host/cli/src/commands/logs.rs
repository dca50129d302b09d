//! `heddle logs`. The manager says which nodes an application has used, and their agents have the files.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{anyhow, bail};
use heddle_client::v1::{Application, ContainerState, Reason};
use heddle_client::{Client, Logs, has_ended};
use heddle_core::{AppId, ContainerId};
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
type Reads = Vec<heddle_client::Result<()>>;

fn subject(text: &str) -> Result<Subject, &'static str> {
    let subject = text.parse().map(Subject::App).or_else(|_| text.parse().map(Subject::Container));
    subject
        .map_err(|_| "expected an id such as application_1700000000000_0001 or container_1700000000000_0001_01_000002")
}

pub async fn execute(args: Args) -> anyhow::Result<()> {
    let address = args.target.address()?;
    let client = address.client()?;
    let reads = match args.subject {
        Subject::App(id) if args.follow => follow_app(&client, &id.to_string()).await,
        Subject::App(id) => print_app(&client, &id.to_string()).await,
        Subject::Container(id) => print_container(&client, id, args.follow).await,
    };
    let errors: Vec<_> = reads.map_err(|error| address.explain(error))?.into_iter().filter_map(Result::err).collect();
    match errors.as_slice() {
        [] => Ok(()),
        [error] => Err(anyhow!("some logs could not be read: {error}")),
        [error, ..] => Err(anyhow!("the logs on {} could not be read: {error}", counted(errors.len() as i64, "node"))),
    }
}

async fn print(mut logs: Logs, label: Label) -> anyhow::Result<heddle_client::Result<()>> {
    let mut printer = Printer::new(label);
    let read = printer.relay(&mut logs).await?;
    printer.finish().await?;
    Ok(read)
}

async fn print_app(client: &Client, id: &str) -> anyhow::Result<Reads> {
    let app = client.application(id).await?;
    note_if_unplaced(&app);
    let mut reads = vec![];
    for node in &app.node_ids {
        reads.push(print(client.logs(id, node)?, Label::ContainerId).await?);
    }
    Ok(reads)
}

async fn print_container(client: &Client, id: ContainerId, follow: bool) -> anyhow::Result<Reads> {
    let (app, id) = (id.attempt.app.to_string(), id.to_string());
    let nodes = loop {
        match client.container(&id).await {
            Ok(live) if follow && live.state() != ContainerState::Running => sleep(POLL_INTERVAL).await,
            Ok(live) => break vec![live.node_id],
            Err(error) if error.reason() == Reason::NotFound => break client.application(&app).await?.node_ids,
            Err(error) => return Err(error.into()),
        }
    };
    let mut unread = vec![];
    for node in nodes {
        match print(client.logs(&app, &node)?.container(&id).follow(follow), Label::Nothing).await? {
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

async fn follow_app(client: &Client, id: &str) -> anyhow::Result<Reads> {
    let (mut nodes, mut followers, mut reads) = (HashSet::new(), JoinSet::new(), vec![]);
    let ended = CancellationToken::new();
    let mut app = client.application(id).await?;
    note_if_unplaced(&app);
    loop {
        if has_ended(&app) {
            ended.cancel();
        }
        for node in app.node_ids.iter().filter(|&node| nodes.insert(node.clone())) {
            followers.spawn(follow_node(client.logs(id, node)?.follow(true), ended.clone()));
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

async fn follow_node(mut logs: Logs, ended: CancellationToken) -> anyhow::Result<heddle_client::Result<()>> {
    let (mut printer, mut bytes) = (Printer::new(Label::ContainerId), 0);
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
    printer.finish().await?;
    Ok(read)
}

fn note_if_unplaced(app: &Application) {
    if app.node_ids.is_empty() {
        let why = if app.waiting.is_empty() { String::new() } else { format!(" yet: {}", app.waiting) };
        terminal::say(format_args!("{} has had no container{why}", app.id));
    }
}
