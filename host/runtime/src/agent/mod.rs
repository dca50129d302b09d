//! An agent's plugins: its executor and its health checks. Every call may block.

mod executor;
mod health;
mod plan;
mod programs;

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use heddle_config::Config;

use self::executor::Executor;
pub use self::executor::{Command, ContainerSpec};
use self::health::{Checks, Probes};
pub use self::health::{Disk, Machine};
pub use self::plan::{Bundle, File, Image, Isolation, Limits, Mount, Plan};
use crate::library::Library;
use crate::{Installed, Kind, PluginInfo, Refused, Runtime};

const KINDS: [Kind; 2] = [Kind::Health, Kind::Executor];

/// The longest that a launch waits for an installed executor to arrive and be compiled.
const MAX_HOLD: Duration = Duration::from_secs(300);

pub struct AgentPlugins {
    machine: Arc<dyn Machine>,
    /// Locked throughout a reload.
    source: Mutex<Source>,
    executor: Mutex<Executor>,
    checks: Mutex<Checks>,
    held: (Mutex<bool>, Condvar),
}

/// What the plugins in force were made from.
struct Source {
    config: Arc<Config>,
    library: Library,
    /// That of a reload that was refused since.
    refused: Option<Library>,
    /// Why the last reload was refused, if it was.
    refusal: String,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn start(library: &Library, config: &Arc<Config>, probes: &Probes) -> Result<(Executor, Checks), Refused> {
    let mut warnings = Vec::new();
    let executor = Executor::start(library, config, &mut warnings)?;
    let checks = Checks::start(library, config, probes, &mut warnings)?;
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok((executor, checks))
}

/// Starts an instance of each, and no more.
pub(crate) fn try_out(library: &Library, config: &Arc<Config>) -> Result<(), Refused> {
    start(library, config, &Probes::new(Arc::new(Vec::new))).map(drop)
}

/// The config folder as it is now, with what the program had set in `earlier`.
fn load_again(earlier: &Config) -> Result<Config, heddle_config::Error> {
    let Some(dir) = earlier.dir() else { return Ok(earlier.clone()) };
    let mut config = Config::load(dir)?;
    for (key, entry) in earlier.entries().filter(|(_, entry)| entry.origin.is_none()) {
        config.set(key, &entry.value);
    }
    Ok(config)
}

/// The keys that could be meant for an agent's plugins.
fn plugin_keys(config: &Config) -> Vec<(&str, &str)> {
    let prefixes = ["heddle.plugins.health.", "heddle.plugins.executor.", "yarn.nodemanager."];
    let entries = prefixes.into_iter().flat_map(|prefix| config.with_prefix(prefix));
    entries.map(|(key, entry)| (key, entry.value.as_str())).collect()
}

impl AgentPlugins {
    pub fn load(runtime: &Runtime, config: &Config, machine: impl Machine) -> anyhow::Result<Self> {
        AgentPlugins::load_with(runtime, config, Vec::new(), machine)
    }

    /// As [`AgentPlugins::load`], with plugins besides those in the config folder.
    pub fn load_with(
        runtime: &Runtime,
        config: &Config,
        installed: Vec<Installed>,
        machine: impl Machine,
    ) -> anyhow::Result<Self> {
        let (config, machine) = (Arc::new(config.clone()), Arc::new(machine));
        let probes = Probes::new(machine.clone());
        let library = Library::bundled(runtime).with_installed(installed).rescan(&config)?;
        let (executor, checks) = start(&library, &config, &probes)?;
        let source = Mutex::new(Source { config, library, refused: None, refusal: String::new() });
        Ok(AgentPlugins {
            machine,
            source,
            executor: Mutex::new(executor),
            checks: Mutex::new(checks),
            held: Default::default(),
        })
    }

    /// Takes the plugins and their settings as they are in the config folder now, all or none, and says whether
    /// [`AgentPlugins::report`] may have changed. A refusal is logged.
    pub fn reload(&self) -> bool {
        let mut source = lock(&self.source);
        let had_refusal = source.refused.take().is_some() | !std::mem::take(&mut source.refusal).is_empty();
        let changed = self.swap(&mut source).unwrap_or_else(|refused| {
            tracing::error!("the plugins stay as they were: {refused}");
            source.refusal = refused.to_string();
            true
        });
        changed || had_refusal
    }

    /// Makes [`AgentPlugins::plan`] wait for the next [`AgentPlugins::install`].
    pub fn hold_launches(&self) {
        *lock(&self.held.0) = true;
    }

    /// Replaces the installed plugins, all or none. After a refusal, each later reload tries them again.
    pub fn install(&self, installed: Vec<Installed>) -> Result<(), Refused> {
        let mut source = lock(&self.source);
        (source.library.installed, source.refused) = (installed, None);
        let outcome = self.swap(&mut source).map(drop);
        source.refusal = outcome.as_ref().err().map(Refused::to_string).unwrap_or_default();
        *lock(&self.held.0) = false;
        self.held.1.notify_all();
        outcome
    }

    fn swap(&self, source: &mut Source) -> Result<bool, Refused> {
        let config = Arc::new(load_again(&source.config)?);
        let library = source.library.rescan(&config)?;
        // A health check may have state, which a change that is meant for the manager should not cost it.
        let changed =
            !library.has_same_files(&source.library, &KINDS) || plugin_keys(&config) != plugin_keys(&source.config);
        if changed {
            let started = start(&library, &config, &Probes::new(self.machine.clone()));
            let (executor, checks) = started.inspect_err(|_| source.refused = Some(library.clone()))?;
            tracing::info!("{} is in force, and the health checks are new", executor.module());
            *lock(&self.executor) = executor;
            *lock(&self.checks) = checks;
        }
        (source.config, source.library) = (config, library);
        Ok(changed)
    }

    /// The error is for the container's diagnostics.
    pub fn plan(&self, spec: ContainerSpec) -> Result<Plan, String> {
        if self.held.1.wait_timeout_while(lock(&self.held.0), MAX_HOLD, |held| *held).is_ok_and(|(held, _)| *held) {
            return Err("the executor that the manager has assigned to this node has not arrived".into());
        }
        let (mut plan, grants) = lock(&self.executor).plan(spec)?;
        plan.check(&grants).map(|()| plan)
    }

    /// The name and grants of the node's own executor, and then of each that a container may ask for.
    pub fn executor_grants(&self) -> Vec<(String, Vec<String>)> {
        lock(&self.executor).grants()
    }

    /// Why the node is unhealthy, if it is.
    pub fn check_health(&self, now_ms: u64) -> Option<String> {
        lock(&self.checks).run(now_ms, &*self.machine)
    }

    /// What each has cost so far. It does not wait for a check that is running, and so marks none as active.
    pub fn costs(&self) -> Vec<PluginInfo> {
        lock(&self.source).library.inventory(&KINDS, &[], None).as_known()
    }

    pub fn report(&self) -> Vec<PluginInfo> {
        let mut active = lock(&self.checks).modules();
        active.extend(lock(&self.executor).modules());
        let source = lock(&self.source);
        let mut plugins = source.library.inventory(&KINDS, &active, source.refused.as_ref()).describe();
        source.library.note_refusal(&source.refusal, &mut plugins);
        plugins
    }
}
