//! An agent's plugins: its executor, its launch plugins and its health checks. Every call may block.

mod adjustment;
mod choice;
mod differences;
mod executor;
mod executor_file;
mod health;
mod image_rules;
mod launch;
mod plan;
mod programs;
mod saved;
mod shadow;
mod users;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use heddle_config::{Config, Error};

pub use self::adjustment::Moment;
use self::choice::{Deployment, USE_KEY};
pub use self::differences::differences;
pub use self::executor::{Command, ContainerSpec};
use self::executor::{Executor, Proposal};
pub use self::executor_file::{EXECUTOR_FILE_KEYS, ExecutorFile, ExecutorFileKey};
use self::health::{Checks, Probes};
pub use self::health::{Complaint, Disk, Machine};
use self::launch::{Chain, Launch};
pub use self::plan::{
    Bundle, File, GrantedPath, Image, Isolation, LaunchPlan, Limits, Mount, PlanError, PlanErrorKind, Planners,
};
pub(crate) use self::saved::{SavedCall, replay};
use self::shadow::{Sample, Shadow};
pub use self::shadow::{ShadowReport, ShadowTally};
use crate::library::Library;
use crate::module;
use crate::{Installed, Kind, PluginInfo, Refused, Runtime};

const KINDS: [Kind; 3] = [Kind::Health, Kind::Executor, Kind::Launch];

pub struct AgentPlugins {
    machine: Arc<dyn Machine>,
    deployment: Deployment,
    is_manager_shared: AtomicBool,
    /// Locked throughout a reload.
    source: Mutex<Source>,
    executor: Mutex<Executor>,
    checks: Mutex<Checks>,
    chain: Mutex<Chain>,
    shadows: Mutex<Vec<Shadow>>,
    swaps: AtomicU64,
}

/// What the plugins in force were made from.
struct Source {
    config: Arc<Config>,
    file: ExecutorFile,
    library: Library,
    /// That of a reload that was refused since.
    refused: Option<Library>,
    /// Why the last reload was refused, if it was.
    refusal: String,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Started {
    executor: Executor,
    checks: Checks,
    chain: Chain,
    warnings: Vec<Error>,
}

impl Started {
    fn new(
        library: &Library,
        config: &Arc<Config>,
        file: &ExecutorFile,
        deployment: Deployment,
        machine: Arc<dyn Machine>,
    ) -> Result<Started, Refused> {
        let mut warnings = file.warnings.clone();
        let executor = Executor::start(library, config, file, deployment, &mut warnings)?;
        let checks = Checks::start(library, config, &Probes::new(machine), &mut warnings)?;
        let chain = Chain::start(library, config, &library.chain(config, Kind::Launch)?, &mut warnings)?;
        Ok(Started { executor, checks, chain, warnings })
    }

    fn log_warnings(&self) {
        self.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    }
}

/// Starts an instance of each as an agent that is root would, and no more. Gives the warnings.
pub(crate) fn try_out(library: &Library, config: &Arc<Config>) -> Result<Vec<Error>, Refused> {
    let deployment = Deployment::read(config, true)?;
    let file = ExecutorFile::read(config);
    let readable = file.clone().unwrap_or_default();
    match (file, Started::new(library, config, &readable, deployment, Arc::new(Vec::new))) {
        (Ok(_), started) => Ok(started?.warnings),
        (Err(refused), Ok(_)) => Err(refused),
        (Err(Refused(first)), Err(Refused(second))) => Err(Refused([first, second].concat())),
    }
}

/// The keys that could be meant for an agent's plugins.
fn plugin_keys(config: &Config) -> Vec<(&str, &str)> {
    let prefixes = [
        "heddle.plugins.health.",
        "heddle.plugins.executor.",
        "heddle.plugins.launch.",
        "heddle.plugins.time-zone",
        "yarn.nodemanager.",
    ];
    let entries = prefixes.into_iter().flat_map(|prefix| config.with_prefix(prefix));
    entries.map(|(key, entry)| (key, entry.value.as_str())).collect()
}

impl AgentPlugins {
    /// For the agent that this process is.
    pub fn load(runtime: &Runtime, config: &Config, machine: impl Machine) -> anyhow::Result<Self> {
        let deployment = Deployment::read(config, rustix::process::geteuid().is_root())?;
        AgentPlugins::start(Library::bundled(runtime), config, deployment, Arc::new(machine))
    }

    /// For a trial of plugins besides those in the config folder, which goes the same whoever runs it.
    pub fn load_with(
        runtime: &Runtime,
        config: &Config,
        installed: Vec<Installed>,
        machine: impl Machine,
    ) -> anyhow::Result<Self> {
        let library = Library::bundled(runtime).with_installed(installed);
        AgentPlugins::start(library, config, Deployment::read(config, true)?, Arc::new(machine))
    }

    /// Judges a config as an agent that is root would, whoever calls. Gives the warnings, which say so if any other
    /// agent would refuse it.
    pub fn check(runtime: &Runtime, config: &Config) -> Result<Vec<Error>, Refused> {
        let library = Library::bundled(runtime).rescan(config)?;
        let mut warnings = try_out(&library, &Arc::new(config.clone()))?;
        if choice::needs_root(config)? {
            let cause = "it is not set, so agents use linux, and one that does not run as root will not start";
            warnings.push(config.error(USE_KEY, cause));
        }
        Ok(warnings)
    }

    fn start(
        library: Library,
        config: &Config,
        deployment: Deployment,
        machine: Arc<dyn Machine>,
    ) -> anyhow::Result<Self> {
        let config = Arc::new(config.clone());
        let (library, file) = (library.rescan(&config)?, ExecutorFile::read(&config)?);
        let started = Started::new(&library, &config, &file, deployment, machine.clone())?;
        started.log_warnings();
        Ok(AgentPlugins {
            machine,
            deployment,
            is_manager_shared: AtomicBool::new(false),
            source: Mutex::new(Source { config, file, library, refused: None, refusal: String::new() }),
            executor: Mutex::new(started.executor),
            checks: Mutex::new(started.checks),
            chain: Mutex::new(started.chain),
            shadows: Mutex::default(),
            swaps: AtomicU64::new(0),
        })
    }

    /// Says whether anyone but the agent's own user and root can give orders through its manager. While they can, no
    /// container runs as root.
    pub fn set_manager_is_shared(&self, is_shared: bool) {
        self.is_manager_shared.store(is_shared, Ordering::SeqCst);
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

    /// How often other plugins or other settings have been put in force.
    pub fn swaps(&self) -> u64 {
        self.swaps.load(Ordering::SeqCst)
    }

    /// Whether any plugin that is not bundled has a part in launches.
    pub fn has_sites_own_planners(&self) -> bool {
        let mut planners = lock(&self.executor).modules();
        planners.extend(lock(&self.chain).modules());
        planners.iter().any(|planner| planner.source != module::Source::Bundled)
    }

    /// Replaces the installed plugins, all or none. After a refusal, each later reload tries them again.
    pub fn install(&self, installed: Vec<Installed>) -> Result<(), Refused> {
        let mut source = lock(&self.source);
        (source.library.installed, source.refused) = (installed, None);
        let outcome = self.swap(&mut source).map(drop);
        source.refusal = outcome.as_ref().err().map(Refused::to_string).unwrap_or_default();
        outcome
    }

    /// Tries these launch plugins on each launch from now on, and no others. One that already runs keeps its counts.
    pub fn shadow(&self, candidates: Vec<Installed>) {
        let source = lock(&self.source);
        lock(&self.shadows).retain(|shadow| candidates.contains(&shadow.candidate));
        for candidate in candidates {
            let is_running = lock(&self.shadows).iter().any(|shadow| shadow.candidate == candidate);
            if !is_running {
                let shadow = Shadow::start(&source.library, &source.config, candidate);
                lock(&self.shadows).push(shadow);
            }
        }
    }

    /// It waits for no plugin.
    pub fn shadow_reports(&self) -> Vec<ShadowReport> {
        lock(&self.shadows).iter().map(Shadow::report).collect()
    }

    fn swap(&self, source: &mut Source) -> Result<bool, Refused> {
        let config = Arc::new(source.config.reload()?);
        let (library, file) = (source.library.rescan(&config)?, ExecutorFile::read(&config)?);
        // A health check may have state, which a change that is meant for the manager should not cost it.
        let changed = !library.has_same_files(&source.library, &KINDS)
            || plugin_keys(&config) != plugin_keys(&source.config)
            || file != source.file;
        if changed {
            let started = Started::new(&library, &config, &file, self.deployment, self.machine.clone());
            let started = started.inspect_err(|_| source.refused = Some(library.clone()))?;
            started.log_warnings();
            tracing::info!(
                "{} is in force, and the health checks and launch plugins are new",
                started.executor.module()
            );
            *lock(&self.executor) = started.executor;
            *lock(&self.chain) = started.chain;
            *lock(&self.checks) = started.checks;
            self.swaps.fetch_add(1, Ordering::SeqCst);
        }
        (source.config, source.file, source.library) = (config, file, library);
        Ok(changed)
    }

    /// The executor's own plan, within its grants. It is for a trial: a launch needs [`AgentPlugins::plan_launch`].
    pub fn plan(&self, spec: ContainerSpec) -> Result<LaunchPlan, String> {
        self.checked_proposal(&spec).map(|proposal| proposal.plan).map_err(|error| error.text)
    }

    /// As [`AgentPlugins::plan`], and then as the launch plugins adjust it.
    pub fn plan_adjusted(&self, spec: ContainerSpec, moment: &Moment) -> Result<LaunchPlan, PlanError> {
        let Proposal { plan, executor, .. } = self.checked_proposal(&spec)?;
        self.adjust(&spec, moment, &executor.name, plan)
    }

    /// What the launch plugins make of a plan by the executor of this name.
    pub fn adjust(
        &self,
        spec: &ContainerSpec,
        moment: &Moment,
        executor: &str,
        plan: LaunchPlan,
    ) -> Result<LaunchPlan, PlanError> {
        lock(&self.chain).adjust(Launch { spec, moment, executor }, plan)
    }

    /// The plan, held to the node's rules on users, runtimes and networks too, and as the launch plugins adjust it. One
    /// with no user may be run as the agent's own.
    pub fn plan_launch(&self, spec: ContainerSpec, moment: Moment) -> Result<LaunchPlan, PlanError> {
        let Proposal { mut plan, executor, .. } = self.checked_proposal(&spec)?;
        let is_manager_shared = self.is_manager_shared.load(Ordering::SeqCst);
        let enforced = lock(&self.executor).enforce(&executor.name, &spec.user, is_manager_shared, &mut plan);
        enforced.map_err(|cause| PlanError::not_allowed(&executor, &cause))?;
        if lock(&self.shadows).is_empty() {
            return self.adjust(&spec, &moment, &executor.name, plan);
        }
        let live = self.adjust(&spec, &moment, &executor.name, plan.clone());
        let executor = executor.name.clone();
        let sample = Arc::new(Sample { spec, moment, executor, planned: plan, live: live.clone() });
        lock(&self.shadows).iter().for_each(|shadow| shadow.feed(&sample));
        live
    }

    fn checked_proposal(&self, spec: &ContainerSpec) -> Result<Proposal, PlanError> {
        let mut proposal = lock(&self.executor).plan(spec)?;
        let checked = proposal.plan.check(&proposal.grants);
        checked.map_err(|cause| PlanError::not_allowed(&proposal.executor, &cause))?;
        Ok(proposal)
    }

    /// The name and grants of the node's own executor, and then of each that a container may ask for.
    pub fn executor_grants(&self) -> Vec<(String, Vec<String>)> {
        lock(&self.executor).grants()
    }

    /// Runs the health checks.
    pub fn complaints(&self, now_ms: u64) -> Vec<Complaint> {
        lock(&self.checks).run(now_ms, &*self.machine)
    }

    /// What each has cost so far. It does not wait for a check that is running, and so marks none as active.
    pub fn costs(&self) -> Vec<PluginInfo> {
        lock(&self.source).library.inventory(&KINDS, &[], None).as_known()
    }

    pub fn report(&self) -> Vec<PluginInfo> {
        let mut active = lock(&self.checks).modules();
        active.extend(lock(&self.executor).modules());
        active.extend(lock(&self.chain).modules());
        let source = lock(&self.source);
        let mut plugins = source.library.inventory(&KINDS, &active, source.refused.as_ref()).describe();
        source.library.note_refusal(&source.refusal, &mut plugins);
        plugins
    }
}
