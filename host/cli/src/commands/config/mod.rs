//! `heddle config`. The verdict is the daemons' own: this module only gathers and prints it.

mod keys;
mod reference;

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Subcommand;
use heddle_client::v1::Queue;
use heddle_config::{Config, Error, Origin};
use heddle_runtime::Runtime;
use heddle_runtime::agent::AgentPlugins;
use serde_json::{Value, json};

use super::queue::row_name;
use crate::output::table::Table;
use crate::output::text::{self, Word, printable};
use crate::output::{Format, json, terminal};
use crate::target::Address;

#[derive(Subcommand)]
pub enum Command {
    /// Show a folder's queues and problems, and fail if the manager would refuse it
    #[command(after_help = "Example: heddle config check /etc/hadoop/conf")]
    Check {
        /// The config folder
        dir: PathBuf,
        #[command(flatten)]
        format: Format,
    },
    /// Print every config key, with its default and its meaning, as Markdown
    #[command(after_help = "Example: heddle config reference")]
    Reference,
}

#[derive(Default)]
struct Verdict {
    queues: Vec<Queue>,
    /// The manager would not start.
    errors: Vec<String>,
    /// An agent would not start. A folder may well be for the manager alone.
    agent_errors: Vec<String>,
    warnings: Vec<String>,
    no_effect: Vec<(String, Option<Origin>)>,
}

pub async fn execute(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Check { dir, format } => check(dir, format).await,
        Command::Reference => {
            let page = tokio::task::spawn_blocking(reference::page).await??;
            terminal::write(terminal::Stream::Stdout, page.as_bytes()).map(|()| ExitCode::SUCCESS)
        }
    }
}

async fn check(dir: PathBuf, format: Format) -> anyhow::Result<ExitCode> {
    let verdict = tokio::task::spawn_blocking(move || {
        let verdict = Config::load(&dir).map_err(anyhow::Error::from).and_then(|config| judge(&config));
        verdict.unwrap_or_else(|error| Verdict { errors: vec![format!("{error:#}")], ..Verdict::default() })
    });
    let verdict = verdict.await?;
    match format.show(verdict.to_json(), &verdict) {
        Err(error) if !error.is::<terminal::Closed>() => Err(error),
        _ => Ok(if verdict.errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
    }
}

fn judge(config: &Config) -> anyhow::Result<Verdict> {
    let runtime = Runtime::new(config)?;
    let checked = heddle_manager::check(config, &runtime);
    let mut verdict =
        Verdict { queues: checked.queues, errors: checked.errors, warnings: checked.warnings, ..Verdict::default() };

    match crate::adapters::check(config.clone()) {
        Ok(warning) => verdict.warnings.extend(warning.map(|warning| warning.to_string())),
        Err(error) => verdict.errors.extend(Some(error.to_string()).filter(|error| !verdict.errors.contains(error))),
    }

    let settings = heddle_agent::Settings::read(config);
    verdict.warnings.extend(settings.iter().flat_map(|settings| settings.warnings()).map(Error::to_string));
    let settings = settings.err().map(|error| error.to_string());
    let plugins = AgentPlugins::load(&runtime, config, Vec::new).err().map(|error| format!("{error:#}"));
    verdict.agent_errors.extend(settings.into_iter().chain(plugins).filter(|error| !verdict.errors.contains(error)));
    // Commands read keys too.
    Address::in_config(config);

    // Plugins have more to say of some keys that they do not use.
    let mut unread = config.unread();
    unread.retain(|(key, _)| {
        let place = config.error(key, "").to_string();
        !verdict.warnings.iter().any(|warning| warning.starts_with(&place))
    });
    for warning in config.warnings().iter().map(Error::to_string) {
        if !verdict.warnings.contains(&warning) {
            verdict.warnings.push(warning);
        }
    }
    // A reader that failed has stopped early, and has left unread keys that it would use. A key is then a
    // misspelling only if an error is about the lack of the one that was meant.
    let all_were_read = verdict.errors.is_empty() && verdict.agent_errors.is_empty();
    for (key, entry) in unread {
        let is_missed = |meant: &String| {
            let blames = |error: &String| error.starts_with(&format!("{meant}: "));
            verdict.errors.iter().chain(&verdict.agent_errors).any(blames)
        };
        if let Some(meant) = config.suggestion(key).filter(|meant| all_were_read || is_missed(meant)) {
            verdict.warnings.push(config.error(key, format!("has no effect; did you mean {meant}?")).to_string());
        } else if all_were_read {
            verdict.no_effect.push((key.to_owned(), entry.origin.clone()));
        }
    }
    Ok(verdict)
}

impl Verdict {
    fn to_json(&self) -> Value {
        json!({
            "accepted": self.errors.is_empty(),
            "queues": json::list(&self.queues, json::queue),
            "errors": self.errors,
            "agent_errors": self.agent_errors,
            "warnings": self.warnings,
            "no_effect": json::list(&self.no_effect, |(key, origin)| json!({
                "key": key,
                "file": origin.as_ref().map(|origin| origin.file.to_string_lossy()),
                "line": origin.as_ref().map(|origin| origin.line),
            })),
        })
    }

    /// Each share as it is written, of its parent's, and as it works out, of the whole partition.
    fn tree(&self) -> Table<6> {
        let mut of_cluster = HashMap::<(&str, &str), (f64, f64)>::new();
        let mut rows = vec![];
        for queue in &self.queues {
            let parent = queue.path.rsplit_once('.').map_or("", |(parent, _)| parent);
            for share in &queue.shares {
                let above = of_cluster.get(&(parent, share.partition.as_str())).copied().unwrap_or((1.0, 1.0));
                let (guaranteed, maximum) = (above.0 * share.capacity, above.1 * share.max_capacity);
                of_cluster.insert((&queue.path, &share.partition), (guaranteed, maximum));
                let name = "  ".repeat(queue.path.matches('.').count()) + &row_name(queue, share);
                let [capacity, max_capacity, guaranteed, maximum] =
                    [share.capacity, share.max_capacity, guaranteed, maximum].map(text::percent);
                rows.push([name, queue.state().word().into(), capacity, max_capacity, guaranteed, maximum]);
            }
        }
        Table::new(["QUEUE", "STATE", "CAPACITY", "MAXIMUM", "OF CLUSTER", "MAXIMUM OF CLUSTER"], rows)
    }
}

impl Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.queues.is_empty() {
            writeln!(f, "{}", self.tree())?;
        }
        for (key, origin) in &self.no_effect {
            writeln!(f, "note: {}", printable(&Error::new(origin.clone(), Some(key), "has no effect").to_string()))?;
        }
        let problems = [("warning", &self.warnings), ("error for agents", &self.agent_errors), ("error", &self.errors)];
        for (level, messages) in problems {
            messages.iter().try_for_each(|message| writeln!(f, "{level}: {}", printable(message)))?;
        }
        f.write_str(match (self.errors.is_empty(), self.agent_errors.is_empty()) {
            (false, _) => "The manager would refuse this folder.\n",
            (true, false) => "The manager would accept this folder, but an agent would refuse it.\n",
            (true, true) => "The manager and agents would accept this folder.\n",
        })
    }
}
