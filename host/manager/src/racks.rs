//! Owns the finding of a host's addresses and rack, from Hadoop's topology table or script.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, ensure};
use heddle_config::{Config, Error, table};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::net::lookup_host;
use tokio::process::{Child, Command};
use tokio::sync::Semaphore;
use tokio::time::timeout;

const CLASS_KEY: &str = "net.topology.node.switch.mapping.impl";
const TABLE_KEY: &str = "net.topology.table.file.name";
const SCRIPT_KEY: &str = "net.topology.script.file.name";
const LIST_KEYS: [&str; 2] = ["yarn.resourcemanager.nodes.include-path", "yarn.resourcemanager.nodes.exclude-path"];

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
const SCRIPT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_SCRIPTS_AT_ONCE: usize = 8;
const MAX_RACK_BYTES: usize = 1024;
const MAX_CACHED_HOSTS: usize = 200_000;

pub struct Racks {
    source: Source,
    /// Whether a table, a script or a host list could make use of a host's addresses.
    needs_addresses: bool,
    /// The script's answers, by host.
    cache: Mutex<HashMap<String, String>>,
    scripts: Semaphore,
}

enum Source {
    None,
    Table(HashMap<String, String>),
    Script(PathBuf),
}

/// Where a host is.
#[derive(Default)]
pub struct Location {
    pub addresses: Vec<String>,
    /// Empty for the default one.
    pub rack: String,
}

fn is_rack(text: &str) -> bool {
    text.starts_with('/') && text.len() <= MAX_RACK_BYTES && !text.contains(char::is_control)
}

impl Racks {
    pub fn read(config: &Config, warnings: &mut Vec<Error>) -> Result<Racks, Error> {
        let class = config.text(CLASS_KEY).and_then(|class| class.rsplit('.').next()).unwrap_or_default();
        if !["", "TableMapping"].contains(&class) && !class.starts_with("ScriptBasedMapping") {
            let cause = format!("Heddle runs no Java class; racks come from {SCRIPT_KEY} or {TABLE_KEY}");
            warnings.push(config.error(CLASS_KEY, cause));
        }
        let source = match (config.path(SCRIPT_KEY).filter(|_| class != "TableMapping"), config.path(TABLE_KEY)) {
            (Some(script), _) => {
                if !script.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0) {
                    let cause =
                        format!("{} is no executable file, so every node is in the default rack", script.display());
                    warnings.push(config.error(SCRIPT_KEY, cause));
                }
                Source::Script(script)
            }
            (None, Some(path)) => {
                let rows = table::read(&path).map_err(|cause| config.error(TABLE_KEY, cause))?;
                if let Some((host, rack)) = rows.iter().find(|(_, rack)| !is_rack(rack)) {
                    let cause = format!("{}: the rack of {host} must be like /rack1, not {rack:.80}", path.display());
                    return Err(config.error(TABLE_KEY, cause));
                }
                Source::Table(rows.into_iter().collect())
            }
            (None, None) => Source::None,
        };
        let needs_addresses = !matches!(source, Source::None) || LIST_KEYS.iter().any(|key| config.text(key).is_some());
        Ok(Racks { source, needs_addresses, cache: Mutex::default(), scripts: Semaphore::new(MAX_SCRIPTS_AT_ONCE) })
    }

    /// As in Hadoop, a host whose rack cannot be found is in the default one.
    pub async fn locate(&self, host: &str) -> Location {
        let addresses = if self.needs_addresses { addresses(host).await } else { Vec::new() };
        let rack = match &self.source {
            Source::None => None,
            Source::Table(rows) => rows.get(host).or_else(|| addresses.iter().find_map(|a| rows.get(a))).cloned(),
            // Hadoop gives the script an address wherever the name has one.
            Source::Script(script) => self.ask_script(script, addresses.first().map_or(host, String::as_str)).await,
        };
        Location { addresses, rack: rack.unwrap_or_default() }
    }

    async fn ask_script(&self, script: &Path, host: &str) -> Option<String> {
        if let Some(rack) = self.cache().get(host) {
            return Some(rack.clone());
        }
        let _turn = self.scripts.acquire().await;
        let late = || anyhow::anyhow!("it did not end within {} s", SCRIPT_TIMEOUT.as_secs());
        let outcome = timeout(SCRIPT_TIMEOUT, run_script(script, host)).await.unwrap_or_else(|_| Err(late()));
        let warn = |cause| tracing::warn!("{host} is in the default rack: {}: {cause:#}", script.display());
        let rack = outcome.map_err(warn).ok()?;
        let mut cache = self.cache();
        if cache.len() == MAX_CACHED_HOSTS {
            cache.clear();
        }
        cache.insert(host.into(), rack.clone());
        Some(rack)
    }

    fn cache(&self) -> MutexGuard<'_, HashMap<String, String>> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// IPv4 first, as Java has them.
async fn addresses(host: &str) -> Vec<String> {
    let found = timeout(LOOKUP_TIMEOUT, lookup_host((host.trim_matches(['[', ']']), 0))).await;
    let mut found: Vec<_> = found.into_iter().flatten().flatten().map(|address| address.ip()).collect();
    found.sort_by_key(|address| address.is_ipv6());
    found.iter().map(ToString::to_string).collect()
}

/// A script that is given up takes with it whatever it has started.
struct Script(Child);

impl Drop for Script {
    fn drop(&mut self) {
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

/// What it writes to stderr goes to the manager's.
async fn run_script(script: &Path, host: &str) -> anyhow::Result<String> {
    let mut command = Command::new(script);
    command.arg(host).stdin(Stdio::null()).stdout(Stdio::piped()).process_group(0);
    let Script(child) = &mut Script(command.spawn().context("cannot run it")?);
    let mut output = Vec::new();
    let stdout = child.stdout.take().context("it has no output")?;
    stdout.take(2 * MAX_RACK_BYTES as u64).read_to_end(&mut output).await?;
    ensure!(output.len() < 2 * MAX_RACK_BYTES, "it should print one rack, and printed far more");
    let status = child.wait().await?;
    ensure!(status.success(), "it ended with {status}");
    match String::from_utf8_lossy(&output).split_whitespace().collect::<Vec<_>>()[..] {
        [rack] if is_rack(rack) => Ok(rack.into()),
        ref words => anyhow::bail!("it should print one rack, such as /rack1, not {:.80?}", words.join(" ")),
    }
}
