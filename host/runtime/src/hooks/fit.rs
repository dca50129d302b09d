//! The chain of `fit` plugins. One that fails vetoes the nodes that it was shown, since it may be a site's check.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use heddle_config::{Config, Error};
use heddle_core::hooks::{Fact, FitAsk, FitNode, Judge, Judgement, Reads, Veto};
use heddle_core::{Device, ResourceTypes, Time};
use wasmtime::Store;
use wasmtime::component::{Instance, Linker};

use super::{application, lock, size};
use crate::bindings::{facts, fit, fits};
use crate::faults::Call;
use crate::library::Library;
use crate::module::Module;
use crate::sandbox::{Imports, Sandbox, State, one_line};
use crate::supervised::Supervised;
use crate::{Kind, Refused};

/// How long the vetoes of a plugin that has failed hold, before and after its retirement.
const RETRY_MS: u64 = 1000;
const RETIRED_RETRY_MS: u64 = 10_000;
/// The ledger keeps a reason for each class and node.
const MAX_REASON_BYTES: usize = 500;

/// The facts that the instance reads, once it has been asked.
#[derive(Clone, Default)]
struct Declared(Option<Vec<fits::Fact>>);

impl Imports for Declared {
    type Exports = fit::FitPlugin;

    fn link(_: &mut Linker<State<Self>>) -> wasmtime::Result<()> {
        Ok(())
    }

    fn bind(store: &mut Store<State<Self>>, instance: &Instance) -> wasmtime::Result<fit::FitPlugin> {
        fit::FitPlugin::new(store, instance)
    }
}

fn declared_facts(sandbox: &mut Sandbox<Declared>) -> Result<Vec<fits::Fact>, String> {
    if let Some(facts) = &sandbox.state().imports.0 {
        return Ok(facts.clone());
    }
    let facts = sandbox.call(|plugin, store| plugin.heddle_plugin_fit().call_reads(store))?;
    Ok(sandbox.state().imports.0.insert(facts).clone())
}

pub(crate) struct FitPlugin {
    plugin: Supervised<Declared>,
    /// Those of the version that last answered.
    pub facts: Vec<fits::Fact>,
}

impl FitPlugin {
    pub fn start(
        library: &Library,
        config: &Arc<Config>,
        name: &str,
        warnings: &mut Vec<Error>,
    ) -> Result<FitPlugin, Refused> {
        let mut plugin =
            Supervised::start(library, config, (Kind::Fit, name), Declared::default(), Vec::new(), warnings)?;
        let facts = plugin.call(declared_facts).map_err(|failure| Error::new(None, None, failure))?;
        Ok(FitPlugin { plugin, facts })
    }

    pub fn module(&self) -> &Arc<Module> {
        self.plugin.module()
    }

    /// The error names the plugin and the cause of its fault.
    pub fn judge(&mut self, now: Time, ask: &fits::Ask, nodes: &[fits::Node]) -> Result<Vec<fits::Verdict>, String> {
        let judge = |sandbox: &mut Sandbox<Declared>| {
            self.facts = declared_facts(sandbox)?;
            let verdicts =
                sandbox.call(|plugin, store| plugin.heddle_plugin_fit().call_judge(store, now, ask, nodes))?;
            match verdicts.len() == nodes.len() {
                true => Ok(verdicts),
                false => Err(format!("it gave {} verdicts for {} nodes", verdicts.len(), nodes.len())),
            }
        };
        self.plugin.call_saving(judge, || Call::Fit { now, ask: ask.clone(), nodes: nodes.to_vec() })
    }

    fn reads(&self) -> Reads {
        self.facts.iter().map(|&fact| core_fact(fact)).collect()
    }
}

#[derive(Default)]
pub(crate) struct FitChain {
    plugins: Vec<Mutex<FitPlugin>>,
    types: ResourceTypes,
    /// Another version of a plugin has taken over. It may judge otherwise, and read other facts.
    has_stand_in: AtomicBool,
}

impl FitChain {
    pub fn start(
        library: &Library,
        config: &Arc<Config>,
        types: &ResourceTypes,
        warnings: &mut Vec<Error>,
    ) -> Result<FitChain, Refused> {
        let start = |name: &String| FitPlugin::start(library, config, name, warnings).map(Mutex::new);
        let plugins = library.chain(config, Kind::Fit)?.iter().map(start).collect::<Result<_, _>>()?;
        Ok(FitChain { plugins, types: types.clone(), has_stand_in: AtomicBool::new(false) })
    }

    pub fn is_empty(&self) -> bool {
        self.plugins.is_empty()
    }

    /// Whether the two have the same plugins, with the same settings.
    pub fn is_like(&self, other: &FitChain) -> bool {
        let origins = |chain: &FitChain| Vec::from_iter(chain.plugins.iter().map(|it| lock(it).plugin.origin()));
        origins(self) == origins(other)
    }

    pub fn has_stand_in(&self) -> bool {
        self.has_stand_in.load(Ordering::Relaxed)
    }

    pub fn take_stand_in(&self) -> bool {
        self.has_stand_in() && self.has_stand_in.swap(false, Ordering::Relaxed)
    }

    pub fn has_read_outdated_data(&self) -> bool {
        // Every plugin is asked, since asking also resets its record.
        self.plugins.iter().filter(|plugin| lock(plugin).plugin.has_read_outdated_data()).count() > 0
    }

    pub fn modules(&self) -> Vec<Arc<Module>> {
        self.plugins.iter().map(|plugin| lock(plugin).module().clone()).collect()
    }

    /// One plugin's verdicts. It is shown only the facts that it reads.
    fn verdicts(&self, plugin: &mut FitPlugin, now: Time, ask: &FitAsk, nodes: &[&FitNode]) -> Vec<fits::Verdict> {
        let (reads, version) = (plugin.reads(), plugin.module().clone());
        let shown: Vec<_> = nodes.iter().map(|node| self.node(node, reads)).collect();
        let mut verdicts = plugin.judge(now, &self.ask(ask.only(reads)), &shown);
        if verdicts.is_err() && !Arc::ptr_eq(&version, plugin.module()) {
            verdicts = plugin.plugin.call(declared_facts).map(|facts| plugin.facts = facts).and(verdicts);
            self.has_stand_in.store(true, Ordering::Relaxed);
        }
        verdicts.unwrap_or_else(|failure| {
            let valid_until = now + if plugin.module().is_retired() { RETIRED_RETRY_MS } else { RETRY_MS };
            vec![fits::Verdict { veto: Some(failure), score: 0, devices: Vec::new(), valid_until }; nodes.len()]
        })
    }

    fn ask(&self, FitAsk { app, size: asked, master, expected_run_ms, allocation_tags }: FitAsk) -> fits::Ask {
        let (app, size) = (application(app), size(self.types.name(&asked)));
        fits::Ask { app, size, master, expected_run_ms, allocation_tags }
    }

    fn node(&self, node: &FitNode, reads: Reads) -> fits::Node {
        let device = |device: &Arc<Device>| fits::Device {
            resource_name: device.resource.to_string(),
            id: device.id.to_string(),
            attributes: properties(&device.attributes),
        };
        let load = reads.show(Fact::Load, &node.load);
        fits::Node {
            host: node.facts.host.to_string(),
            rack: node.facts.rack.to_string(),
            partition: node.partition.to_string(),
            attributes: properties(&node.facts.attributes),
            size: size(self.types.name(&node.facts.size)),
            free: size(self.types.name(&reads.show(Fact::Free, &node.free))),
            load_memory_mb: load.memory_mb,
            load_cores: load.cores,
            free_devices: reads.show(Fact::Devices, &node.free_devices).iter().map(device).collect(),
        }
    }
}

impl Judge for FitChain {
    fn reads(&self) -> Reads {
        self.plugins.iter().fold(Reads::default(), |all, plugin| all.union(lock(plugin).reads()))
    }

    /// The first veto stands, scores add up, and the first plugin that chooses devices has its way.
    fn judge(&self, now: Time, ask: &FitAsk, nodes: &[FitNode]) -> Vec<Judgement> {
        let mut judgements = vec![Judgement::default(); nodes.len()];
        for plugin in &self.plugins {
            let (open, shown): (Vec<_>, Vec<_>) =
                judgements.iter_mut().zip(nodes).filter(|(judgement, _)| judgement.veto.is_none()).unzip();
            if open.is_empty() {
                break;
            }
            let plugin = &mut *lock(plugin);
            let name = Arc::<str>::from(plugin.module().name.as_str());
            for (judgement, verdict) in open.into_iter().zip(self.verdicts(plugin, now, ask, &shown)) {
                let reason = |text: String| one_line(&text[..text.floor_char_boundary(MAX_REASON_BYTES)]);
                judgement.veto = verdict.veto.map(|text| Veto { plugin: name.clone(), reason: reason(text) });
                judgement.score = judgement.score.saturating_add(verdict.score);
                if judgement.devices.is_empty() {
                    judgement.devices = verdict.devices;
                }
                let ends = [judgement.valid_until, verdict.valid_until].into_iter().filter(|&end| end != 0);
                judgement.valid_until = ends.min().unwrap_or(0);
            }
        }
        judgements
    }
}

fn properties(attributes: &BTreeMap<String, String>) -> Vec<facts::Property> {
    attributes.iter().map(|(name, value)| facts::Property { name: name.clone(), value: value.clone() }).collect()
}

fn core_fact(fact: fits::Fact) -> Fact {
    match fact {
        fits::Fact::User => Fact::User,
        fits::Fact::Groups => Fact::Groups,
        fits::Fact::Queue => Fact::Queue,
        fits::Fact::Name => Fact::Name,
        fits::Fact::Kind => Fact::Kind,
        fits::Fact::Tags => Fact::Tags,
        fits::Fact::Priority => Fact::Priority,
        fits::Fact::Size => Fact::Size,
        fits::Fact::Master => Fact::Master,
        fits::Fact::ExpectedRun => Fact::ExpectedRun,
        fits::Fact::AllocationTags => Fact::AllocationTags,
        fits::Fact::Free => Fact::Free,
        fits::Fact::Load => Fact::Load,
        fits::Fact::Devices => Fact::Devices,
    }
}
