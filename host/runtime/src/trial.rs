//! Tries one plugin by itself, for its author or for an operator who has yet to trust it.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use heddle_config::{Config, Error};
use heddle_core::{AppFacts, Cluster, NodeFacts, Time};

pub use crate::bindings::ranks::{AppStanding, Key, NodeStanding, QueueStanding};
pub use crate::bindings::{facts, fits, reviews, victims};
use crate::hooks::admission::{AdmissionPlugin, Review, Reviewed};
use crate::hooks::fit::FitPlugin;
use crate::hooks::victim::VictimPlugin;
use crate::library::Library;
use crate::module::{self, Module, Source};
use crate::order::{Orders, Standing, Subject};
use crate::placement::Placement;
use crate::sandbox;
use crate::scheduler::Scheduler;
use crate::shadow::Taps;
use crate::trust::Trust;
use crate::{Installed, Kind, PluginInfo, Policies, Refused, Runtime, agent};

/// What a plugin says of itself.
pub struct Inspection {
    pub info: PluginInfo,
    pub abi: String,
    pub hadoop_prefixes: Vec<String>,
    /// The keys that it reads, and the grants that it needs with the settings that it was given.
    pub settings: Vec<String>,
    pub needs: Vec<String>,
    /// Why a daemon would refuse it under this config, were its grants given.
    pub errors: Vec<Error>,
    pub warnings: Vec<Error>,
}

impl Installed {
    /// Checks that `path` is a plugin that `config` trusts, with `PATH.minisig` for its signature if there is one.
    pub fn from_file(runtime: &Runtime, config: &Config, name: &str, path: &Path) -> Result<Installed, String> {
        let (bytes, signature) = module::read_file(path)?;
        Ok(Installed { path: path.into(), ..Installed::examine(runtime, config, name, &bytes, signature)?.0 })
    }

    /// Checks that `bytes` are a plugin that `config` trusts, and that it starts. The result has no path yet.
    pub fn examine(
        runtime: &Runtime,
        config: &Config,
        name: &str,
        bytes: &[u8],
        signature: String,
    ) -> Result<(Installed, PluginInfo), String> {
        let trust = Trust::read(config).map_err(|error| error.to_string())?;
        let module = Arc::new(Module::compile(runtime, &trust, name, (bytes, &signature), Source::Installed)?);
        sandbox::describe(runtime, config, &module)?;
        let (kind, name, digest) = (module.kind, name.into(), module.digest.clone());
        let plugin = Installed { kind, name, digest, path: Default::default(), signature, since_ms: 0, retired: None };
        Ok((plugin, module.info(false)))
    }

    /// Whether its file is there, and has its digest.
    pub fn is_intact(&self) -> bool {
        fs::read(&self.path).is_ok_and(|bytes| module::digest(&bytes) == self.digest)
    }

    /// `config`, changed so that this plugin alone serves for its kind, with these grants.
    pub fn alone_in(&self, config: &Config, grants: &[String]) -> Config {
        let (mut config, Installed { kind, name, .. }) = (config.clone(), self);
        config.set(&format!("heddle.plugins.{kind}.use"), name);
        config.set(&format!("heddle.plugins.{kind}.{name}.grants"), &grants.join(","));
        config
    }

    /// The plugins in the config folder and the bundled ones, with this one.
    pub(crate) fn library(&self, runtime: &Runtime, config: &Config) -> Result<Library, Refused> {
        Library::bundled(runtime).with_installed(vec![self.clone()]).rescan(config)
    }

    /// Configures an instance. `cluster` gives the resource types.
    pub fn inspect(&self, runtime: &Runtime, config: &Config, cluster: &mut Cluster) -> Result<Inspection, Refused> {
        let library = self.library(runtime, config)?;
        let module = library.versions(self.kind, &self.name).swap_remove(0);
        let mut warnings = Vec::new();
        let mut start = |grants: &[String]| {
            let config = Arc::new(self.alone_in(config, grants));
            warnings.clear();
            match self.kind {
                Kind::Scheduler => {
                    Scheduler::start(&library, &config, &module, &cluster.settings().resources, &mut warnings).map(drop)
                }
                Kind::Order => {
                    let mut orders = Orders::new(&library, &config);
                    orders.open(self.name.clone(), Vec::new()).map_err(|cause| Error::new(None, None, cause))?;
                    warnings.append(&mut orders.warnings);
                    Ok(())
                }
                Kind::Placement => {
                    let mut plain = Config::clone(&config);
                    plain.set("heddle.plugins.placement.use", "");
                    Policies::start(runtime, plain, cluster)?;
                    Placement::start(&library, &config, (**cluster.queues()).clone(), &mut warnings).map(drop)
                }
                Kind::Fit => FitPlugin::start(&library, &config, &self.name, &mut warnings).map(drop),
                Kind::Victim => VictimPlugin::start(&library, &config, &self.name, &mut warnings).map(drop),
                Kind::Admission => {
                    AdmissionPlugin::start(&library, &config, &self.name, &Taps::default(), &mut warnings).map(drop)
                }
                Kind::Health | Kind::Executor | Kind::Launch => agent::try_out(&library, &config).map(drop),
            }
        };
        // The first start is only to learn which grants it needs.
        let outcome = start(&[]).or_else(|_| start(&module.declared().needs));
        let Refused(errors) = outcome.err().unwrap_or(Refused(Vec::new()));
        let Some(manifest) = module.manifest.get() else { return Err(Refused(errors)) };
        let module::Declared { settings, needs } = module.declared();
        let (abi, hadoop_prefixes) = (manifest.abi.clone(), manifest.hadoop_prefixes.clone());
        Ok(Inspection { info: module.info(false), abi, hadoop_prefixes, settings, needs, errors, warnings })
    }
}

/// An order plugin with no scheduler before it. An error is its fault's cause.
pub struct OrderTrial {
    orders: Orders,
    module: Arc<Module>,
}

impl OrderTrial {
    pub fn start(runtime: &Runtime, config: Config, plugin: &Installed) -> Result<OrderTrial, Refused> {
        let library = plugin.library(runtime, &config)?;
        let mut orders = Orders::new(&library, &Arc::new(config));
        orders.open(plugin.name.clone(), Vec::new()).map_err(|cause| Error::new(None, None, cause))?;
        Ok(OrderTrial { orders, module: library.versions(Kind::Order, &plugin.name).swap_remove(0) })
    }

    pub fn rank_queue(&mut self, path: &str, standing: QueueStanding) -> Result<Key, String> {
        let subject = Subject { queue: path.into(), ..Subject::default() };
        self.rank(subject, Standing::Queue(standing))
    }

    pub fn rank_app(&mut self, app: AppFacts, standing: AppStanding) -> Result<Key, String> {
        let subject = Subject { queue: app.queue.as_str().into(), app: Some(Arc::new(app)), ..Subject::default() };
        self.rank(subject, Standing::App(standing))
    }

    pub fn rank_node(&mut self, node: NodeFacts, standing: NodeStanding) -> Result<Key, String> {
        let subject = Subject { queue: "root".into(), node: Some(Arc::new(node)), ..Subject::default() };
        self.rank(subject, Standing::Node(standing))
    }

    pub fn info(&self) -> PluginInfo {
        self.module.info(true)
    }

    pub(crate) fn rank(&mut self, subject: Subject, standing: Standing) -> Result<Key, String> {
        self.orders.call += 1;
        let (key, _) = self.orders.rank(0, subject, standing);
        self.module.last_fault().map_or(Ok(key), Err)
    }
}

/// The cause alone, of an error that also names the plugin.
fn cause_of(module: &Module, error: String) -> String {
    module.last_fault().unwrap_or(error)
}

/// A `fit` plugin with no cluster before it. An error is its fault's cause.
pub struct FitTrial(FitPlugin);

impl FitTrial {
    pub fn start(runtime: &Runtime, config: Config, plugin: &Installed) -> Result<FitTrial, Refused> {
        let library = plugin.library(runtime, &config)?;
        FitPlugin::start(&library, &Arc::new(config), &plugin.name, &mut Vec::new()).map(FitTrial)
    }

    pub fn reads(&self) -> Vec<fits::Fact> {
        self.0.facts.clone()
    }

    /// Shows it all that is given, whatever it says that it reads.
    pub fn judge(&mut self, now: Time, ask: &fits::Ask, nodes: &[fits::Node]) -> Result<Vec<fits::Verdict>, String> {
        self.0.judge(now, ask, nodes).map_err(|error| cause_of(self.0.module(), error))
    }

    pub fn info(&self) -> PluginInfo {
        self.0.module().info(true)
    }
}

/// A `victim` plugin with no scheduler before it. An error is its fault's cause.
pub struct VictimTrial(VictimPlugin);

impl VictimTrial {
    pub fn start(runtime: &Runtime, config: Config, plugin: &Installed) -> Result<VictimTrial, Refused> {
        let library = plugin.library(runtime, &config)?;
        VictimPlugin::start(&library, &Arc::new(config), &plugin.name, &mut Vec::new()).map(VictimTrial)
    }

    pub fn costs(
        &mut self,
        now: Time,
        cause: victims::Cause,
        candidates: &[victims::Candidate],
    ) -> Result<Vec<f64>, String> {
        self.0.costs(now, cause, candidates).map_err(|error| cause_of(self.0.module(), error))
    }

    pub fn info(&self) -> PluginInfo {
        self.0.module().info(true)
    }
}

/// An `admission` plugin whose amendments no one checks. An error is its fault's cause.
pub struct AdmissionTrial(AdmissionPlugin);

impl AdmissionTrial {
    pub fn start(runtime: &Runtime, config: Config, plugin: &Installed) -> Result<AdmissionTrial, Refused> {
        let library = plugin.library(runtime, &config)?;
        AdmissionPlugin::start(&library, &Arc::new(config), &plugin.name, &Taps::default(), &mut Vec::new())
            .map(AdmissionTrial)
    }

    pub fn review_job(
        &mut self,
        now: Time,
        job: &reviews::Job,
        usage: &reviews::Usage,
    ) -> Result<reviews::Decision, String> {
        self.review(&Review { now, of: Reviewed::Job(job.clone()), usage: usage.clone() })
    }

    pub fn review_ask(
        &mut self,
        now: Time,
        ask: &reviews::Ask,
        usage: &reviews::Usage,
    ) -> Result<reviews::Decision, String> {
        self.review(&Review { now, of: Reviewed::Ask(ask.clone()), usage: usage.clone() })
    }

    pub fn info(&self) -> PluginInfo {
        self.0.module().info(true)
    }

    pub(crate) fn review(&mut self, review: &Review) -> Result<reviews::Decision, String> {
        self.0.decide(review).map_err(|error| cause_of(&self.0.module(), error))
    }
}
