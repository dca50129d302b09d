//! `heddle plugin install`, `rollback` and `remove`.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use clap::{Args, Subcommand};
use heddle_client::Client;
use heddle_client::v1::plugins_client::PluginsClient;
use heddle_client::v1::{Component, InstallRequest, PluginChange, PluginHistory, RemoveRequest, RollbackRequest};
use heddle_runtime::Kind;
use serde_json::json;
use tonic::Streaming;

use super::list::history_json;
use super::share::{self, Fetched, LoginOption};
use crate::output::{Format, terminal, text};

const NO_ANSWER: &str = "the manager gave no answer";

#[derive(Subcommand)]
pub enum Command {
    /// Say what a plugin will change for running work, put it in force, and keep the version that it replaces
    #[command(after_help = "Example: heddle plugin install gpus.wasm --percent 10")]
    Install {
        #[command(flatten)]
        upload: Upload,
        /// For an agent's plugin: only on this share of the nodes, until it does harm. Install it again to widen that
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100))]
        percent: Option<u32>,
        /// Refuse a plugin of any other kind
        #[arg(long)]
        kind: Option<Kind>,
        /// Only say what it would change for running work
        #[arg(long)]
        dry_run: bool,
        /// Install a version whose rollout was stopped. With --percent, let no harm stop it
        #[arg(long)]
        force: bool,
    },
    /// Go back to what served before an installed plugin's present version
    #[command(after_help = "Example: heddle plugin rollback gpus")]
    Rollback {
        #[command(flatten)]
        which: PluginArgs,
        /// Go to this version instead. The start of its digest will do
        #[arg(long, value_name = "DIGEST")]
        to: Option<String>,
        /// Refuse unless this is the version in force, or the one on trial. The start of its digest will do
        #[arg(long, value_name = "DIGEST")]
        from: Option<String>,
    },
    /// Remove an installed plugin, with all its versions
    #[command(after_help = "Example: heddle plugin remove gpus")]
    Remove(PluginArgs),
}

#[derive(Args)]
pub struct Upload {
    /// A .wasm file, the folder of a built project, or oci://HOST/NAME:TAG. Its signature is sent too, if it has one
    plugin: PathBuf,
    /// The name that it serves under [default: the file's, or the last part of the reference's]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    logins: LoginOption,
}

#[derive(Args)]
pub struct PluginArgs {
    /// The plugin's name
    name: String,
    /// Needed only if plugins of several kinds have the name
    #[arg(long)]
    kind: Option<Kind>,
}

impl Upload {
    /// Gives where it is from too.
    pub async fn read(self) -> anyhow::Result<(String, Component)> {
        let Fetched { origin, name, content, signature } = share::fetch(&self.plugin, &self.logins).await?;
        Ok((origin, Component { name: self.name.unwrap_or(name), content, signature }))
    }
}

/// The next message of a stream, or its error in the manager's own words.
pub async fn next<T>(stream: &mut Streaming<T>) -> anyhow::Result<Option<T>> {
    stream.message().await.map_err(|status| anyhow!("{}", status.message()))
}

fn word(kind: Option<Kind>) -> String {
    kind.map(|kind| kind.to_string()).unwrap_or_default()
}

pub async fn execute(command: Command, client: &Client, format: Format) -> anyhow::Result<()> {
    let (failure, outcome) = match command {
        Command::Install { upload, percent, kind, dry_run, force } => {
            let (origin, component) = upload.read().await?;
            let request = InstallRequest {
                component: Some(component),
                percent: percent.unwrap_or(0),
                kind: word(kind),
                force,
                announce: true,
                source: if origin.starts_with("oci://") { origin.clone() } else { String::new() },
            };
            if dry_run {
                let outcome = client.call(|it| async { PluginsClient::new(it).preview(request).await }).await?;
                return show_preview(outcome, &origin, format).await;
            }
            let outcome = client.call(|it| async { PluginsClient::new(it).install(request).await }).await?;
            (format!("{origin} is not installed"), outcome)
        }
        Command::Rollback { which: PluginArgs { name, kind }, to, from } => {
            let (failure, digest) = (format!("{name} is not rolled back"), to.unwrap_or_default());
            let request = RollbackRequest { name, kind: word(kind), digest, expected: from };
            (failure, client.call(|it| async { PluginsClient::new(it).rollback(request).await }).await?)
        }
        Command::Remove(PluginArgs { name, kind }) => {
            let (failure, request) = (format!("{name} is not removed"), RemoveRequest { name, kind: word(kind) });
            (failure, client.call(|it| async { PluginsClient::new(it).remove(request).await }).await?)
        }
    };
    show_change(outcome, failure, format).await
}

async fn show_preview(mut outcome: Streaming<PluginChange>, origin: &str, format: Format) -> anyhow::Result<()> {
    let answer = next(&mut outcome).await.with_context(|| format!("{origin} would not be installed"))?;
    let effects = answer.context(NO_ANSWER)?.effects;
    let lines = String::from_iter(effects.iter().map(|effect| text::printable(effect) + "\n"));
    format.show(json!({ "effects": effects }), lines)
}

/// An install first says what it will change.
async fn show_change(mut outcome: Streaming<PluginChange>, failure: String, format: Format) -> anyhow::Result<()> {
    loop {
        let answer = next(&mut outcome).await.with_context(|| failure.clone())?;
        let PluginChange { history, warnings, effects } = answer.context(NO_ANSWER)?;
        effects.iter().for_each(terminal::say);
        warnings.iter().for_each(|warning| terminal::say(format_args!("warning: {warning}")));
        if let Some(history) = history {
            return format.confirm(history_json(&history), describe(&history));
        }
    }
}

fn describe(PluginHistory { kind, name, versions, current, trial, trial_nodes }: &PluginHistory) -> String {
    let version = |digest: &str| {
        let known = versions.iter().find(|version| version.digest == digest);
        format!("{} ({digest:.12})", known.map_or("", |known| &known.version))
    };
    let is_for_agents = kind.parse().is_ok_and(Kind::is_for_agents);
    let state = match (current.as_str(), trial.as_str()) {
        _ if versions.is_empty() => "is removed".into(),
        ("", "") => "has no installed version in force".into(),
        (current, "") if is_for_agents => format!("{} is on its way to all nodes", version(current)),
        (current, "") => format!("{} is installed", version(current)),
        (_, trial) => {
            format!("{} is on its way to {}", version(trial), text::counted(trial_nodes.len() as i64, "node"))
        }
    };
    format!("The {kind} plugin {name} {state}.{}", if is_for_agents { " See: heddle plugin list" } else { "" })
}
