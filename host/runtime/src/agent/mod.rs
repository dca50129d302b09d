//! An agent's plugins: its executor and its health checks. Every call may block.

mod executor;
mod health;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use heddle_config::Config;

use self::executor::Executor;
pub use self::executor::{Command, ContainerSpec, File, Plan};
pub use self::health::Disk;
use self::health::{Checks, Probes};
use crate::library::Library;
use crate::{Kind, PluginInfo, Refused, Runtime};

const KINDS: [Kind; 2] = [Kind::Health, Kind::Executor];

pub struct AgentPlugins {
    probes: Probes,
    /// Locked throughout a reload.
    source: Mutex<Source>,
    executor: Mutex<Executor>,
    checks: Mutex<Checks>,
}

/// What the plugins in force were made from.
struct Source {
    config: Arc<Config>,
    library: Library,
    /// That of a reload that was refused since.
    refused: Option<Library>,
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
    /// `disks` describes the agent's folders, for the health checks that are granted it.
    pub fn load(
        runtime: &Runtime,
        config: &Config,
        disks: impl Fn() -> Vec<Disk> + Send + Sync + 'static,
    ) -> anyhow::Result<Self> {
        let (config, probes) = (Arc::new(config.clone()), Probes(Arc::new(disks)));
        let library = Library::bundled(runtime).rescan(&config)?;
        let (executor, checks) = start(&library, &config, &probes)?;
        let source = Mutex::new(Source { config, library, refused: None });
        Ok(AgentPlugins { probes, source, executor: Mutex::new(executor), checks: Mutex::new(checks) })
    }

    /// Takes the plugins and their settings as they are in the config folder now, all or none, and says whether
    /// [`AgentPlugins::report`] may have changed. A refusal is logged.
    pub fn reload(&self) -> bool {
        let mut source = lock(&self.source);
        let had_refusal = source.refused.take().is_some();
        let changed = self.swap(&mut source).unwrap_or_else(|refused| {
            tracing::error!("the plugins stay as they were: {refused}");
            true
        });
        changed || had_refusal
    }

    fn swap(&self, source: &mut Source) -> Result<bool, Refused> {
        let config = Arc::new(load_again(&source.config)?);
        let library = source.library.rescan(&config)?;
        // A health check may have state, which a change that is meant for the manager should not cost it.
        let changed =
            !library.has_same_files(&source.library, &KINDS) || plugin_keys(&config) != plugin_keys(&source.config);
        if changed {
            let started = start(&library, &config, &self.probes);
            let (executor, checks) = started.inspect_err(|_| source.refused = Some(library.clone()))?;
            tracing::info!("{} is in force, and the health checks are new", executor.module());
            *lock(&self.executor) = executor;
            *lock(&self.checks) = checks;
        }
        (source.config, source.library) = (config, library);
        Ok(changed)
    }

    /// The error is for the container's diagnostics.
    pub fn plan(&self, spec: &ContainerSpec) -> Result<Plan, String> {
        lock(&self.executor).plan(spec)
    }

    /// Why the node is unhealthy, if it is.
    pub fn check_health(&self, now_ms: u64) -> Option<String> {
        lock(&self.checks).run(now_ms)
    }

    pub fn report(&self) -> Vec<PluginInfo> {
        let mut active = lock(&self.checks).modules();
        active.push(lock(&self.executor).module());
        let source = lock(&self.source);
        source.library.inventory(&KINDS, &active, source.refused.as_ref()).describe()
    }
}
