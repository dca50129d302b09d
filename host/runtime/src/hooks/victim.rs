//! The chain of `victim` plugins. One that fails is skipped: the same room is taken back, only in another order.

use std::sync::{Arc, Mutex};

use heddle_config::{Config, Error};
use heddle_core::hooks::{Application, Victim, VictimCause, VictimRanker};
use heddle_core::{ResourceTypes, Time};
use wasmtime::Store;
use wasmtime::component::{Instance, Linker};

use super::{application, lock, size};
use crate::bindings::{victim, victims};
use crate::faults::Call;
use crate::library::Library;
use crate::module::Module;
use crate::sandbox::{Imports, Sandbox, State};
use crate::shadow::{Input, Taps};
use crate::supervised::Supervised;
use crate::{Kind, Refused};

#[derive(Clone)]
struct NoImports;

impl Imports for NoImports {
    type Exports = victim::VictimPlugin;

    fn link(_: &mut Linker<State<Self>>) -> wasmtime::Result<()> {
        Ok(())
    }

    fn bind(store: &mut Store<State<Self>>, instance: &Instance) -> wasmtime::Result<victim::VictimPlugin> {
        victim::VictimPlugin::new(store, instance)
    }
}

pub(crate) struct VictimPlugin(Supervised<NoImports>);

impl VictimPlugin {
    pub fn start(
        library: &Library,
        config: &Arc<Config>,
        name: &str,
        warnings: &mut Vec<Error>,
    ) -> Result<VictimPlugin, Refused> {
        Supervised::start(library, config, (Kind::Victim, name), NoImports, Vec::new(), warnings).map(VictimPlugin)
    }

    pub fn module(&self) -> &Arc<Module> {
        self.0.module()
    }

    /// The error names the plugin and the cause of its fault.
    pub fn costs(
        &mut self,
        now: Time,
        cause: victims::Cause,
        candidates: &[victims::Candidate],
    ) -> Result<Vec<f64>, String> {
        let price = |sandbox: &mut Sandbox<NoImports>| {
            let costs = sandbox
                .call(|plugin, store| plugin.heddle_plugin_victim().call_costs(store, now, cause, candidates))?;
            if costs.len() != candidates.len() {
                return Err(format!("it gave {} costs for {} candidates", costs.len(), candidates.len()));
            }
            if costs.iter().any(|cost| cost.is_nan()) {
                return Err("it gave a cost that is not a number".into());
            }
            Ok(costs)
        };
        self.0.call_saving(price, || Call::Victim { now, cause, candidates: candidates.to_vec() })
    }
}

#[derive(Default)]
pub(crate) struct VictimChain {
    plugins: Vec<Mutex<VictimPlugin>>,
    types: ResourceTypes,
    taps: Taps,
}

impl VictimChain {
    pub fn start(
        library: &Library,
        config: &Arc<Config>,
        types: &ResourceTypes,
        taps: &Taps,
        warnings: &mut Vec<Error>,
    ) -> Result<VictimChain, Refused> {
        let start = |name: &String| VictimPlugin::start(library, config, name, warnings).map(Mutex::new);
        let plugins = library.chain(config, Kind::Victim)?.iter().map(start).collect::<Result<_, _>>()?;
        Ok(VictimChain { plugins, types: types.clone(), taps: taps.clone() })
    }

    pub fn is_empty(&self) -> bool {
        self.plugins.is_empty()
    }

    pub fn modules(&self) -> Vec<Arc<Module>> {
        let serving = self.plugins.iter().map(lock).filter(|plugin| !plugin.0.is_spent());
        serving.map(|plugin| plugin.module().clone()).collect()
    }

    fn candidate(&self, Victim { app, host, container }: &Victim) -> victims::Candidate {
        victims::Candidate {
            app: application(Application::from(&**app)),
            host: host.to_string(),
            size: size(self.types.name(&container.size)),
            priority: container.priority,
            master: container.master,
            allocated: container.allocated,
            expected_run_ms: container.expected_run_ms,
        }
    }
}

impl VictimRanker for VictimChain {
    fn rank(&self, now: Time, cause: VictimCause, victims: &[Victim]) -> Vec<u32> {
        let candidates: Vec<_> = victims.iter().map(|victim| self.candidate(victim)).collect();
        let shown_cause = match cause {
            VictimCause::Preemption => victims::Cause::Preemption,
            VictimCause::NodeShrunk => victims::Cause::NodeShrunk,
        };
        // With no version left, each further try could stall the scheduler for a deadline.
        let serving = self.plugins.iter().map(lock).filter(|plugin| !plugin.0.is_spent());
        let costs: Vec<_> = serving.filter_map(|mut plugin| plugin.costs(now, shown_cause, &candidates).ok()).collect();
        let ranks = ranks(&costs, victims.len());
        self.taps.send(Kind::Victim, || Input::Victims { now, cause, victims: victims.to_vec(), ranks: ranks.clone() });
        ranks
    }
}

/// Ranks by each plugin's costs in turn. None of them is NaN.
fn ranks(costs: &[Vec<f64>], count: usize) -> Vec<u32> {
    let of = |candidate: usize| costs.iter().map(move |costs| costs[candidate]);
    let mut order = Vec::from_iter(0..count);
    order.sort_by(|&a, &b| of(a).partial_cmp(of(b)).expect("no cost is NaN"));
    let mut ranks = vec![0; count];
    for (rank, equals) in (0..).zip(order.chunk_by(|&a, &b| of(a).eq(of(b)))) {
        equals.iter().for_each(|&candidate| ranks[candidate] = rank);
    }
    ranks
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_later_plugin_decides_only_among_equals() {
        let costs = [vec![2.0, 0.0, -0.0, 0.0, f64::NEG_INFINITY], vec![0.0, 5.0, 5.0, 1.0, 9.0]];
        assert_eq!(super::ranks(&costs, 5), [3, 2, 2, 1, 0]);
        assert_eq!(super::ranks(&[], 2), [0, 0]);
    }
}
