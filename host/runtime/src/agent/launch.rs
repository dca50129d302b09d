//! Runs the launch plugins on an executor's plan, each on what the one before has left.

use std::sync::Arc;

use heddle_config::{Config, Error};
use wasmtime::component::{HasSelf, Instance, Linker, Resource};
use wasmtime::{Store, ensure};

use super::adjustment::{Adjusted, Change, Moment};
use super::executor::ContainerSpec;
use super::plan::{LaunchPlan, Mount, PlanError};
use super::saved::SavedCall;
use crate::bindings::launch::LaunchPlugin;
use crate::bindings::{facts, launches};
use crate::faults::Call;
use crate::library::Library;
use crate::module::Module;
use crate::sandbox::{Imports, Sandbox, State};
use crate::supervised::Supervised;
use crate::{Kind, Refused};

const MAX_CHANGES: usize = 1024;
const MAX_CHANGE_BYTES: usize = 1 << 20;

/// What a plugin has asked for in the current call.
#[derive(Clone, Default)]
pub(super) struct Changes {
    all: Vec<Change>,
    bytes: usize,
}

impl Changes {
    fn add(&mut self, bytes: usize, change: Change) -> wasmtime::Result<()> {
        self.bytes += bytes;
        ensure!(
            self.all.len() < MAX_CHANGES && self.bytes <= MAX_CHANGE_BYTES,
            "it made more than {MAX_CHANGES} changes, or more than {} MiB of them",
            MAX_CHANGE_BYTES >> 20
        );
        self.all.push(change);
        Ok(())
    }
}

impl Imports for Changes {
    type Exports = LaunchPlugin;

    fn link(linker: &mut Linker<State<Self>>) -> wasmtime::Result<()> {
        launches::add_to_linker::<_, HasSelf<Self>>(linker, |state| &mut state.imports)
    }

    fn bind(store: &mut Store<State<Self>>, instance: &Instance) -> wasmtime::Result<LaunchPlugin> {
        LaunchPlugin::new(store, instance)
    }
}

impl launches::Host for Changes {}

impl launches::HostAdjustment for Changes {
    fn set_env(&mut self, _: Resource<launches::Adjustment>, name: String, value: String) -> wasmtime::Result<()> {
        self.add(name.len() + value.len(), Change::Variable(name, Some(value)))
    }

    fn unset_env(&mut self, _: Resource<launches::Adjustment>, name: String) -> wasmtime::Result<()> {
        self.add(name.len(), Change::Variable(name, None))
    }

    fn wrap(&mut self, _: Resource<launches::Adjustment>, argv: Vec<String>) -> wasmtime::Result<()> {
        self.add(argv.iter().map(|word| word.len() + 1).sum(), Change::Wrap(argv))
    }

    fn mount(
        &mut self,
        _: Resource<launches::Adjustment>,
        source: String,
        target: String,
        writable: bool,
    ) -> wasmtime::Result<()> {
        self.add(source.len() + target.len(), Change::Mount(Mount { source: source.into(), target, writable }))
    }

    fn drop(&mut self, _: Resource<launches::Adjustment>) -> wasmtime::Result<()> {
        Ok(())
    }
}

/// A container whose executor has made its plan.
#[derive(Clone, Copy)]
pub(super) struct Launch<'a> {
    pub spec: &'a ContainerSpec,
    pub moment: &'a Moment,
    /// The executor's name.
    pub executor: &'a str,
}

pub(super) struct Chain(Vec<Supervised<Changes>>);

impl Chain {
    pub fn start(
        library: &Library,
        config: &Arc<Config>,
        names: &[String],
        warnings: &mut Vec<Error>,
    ) -> Result<Chain, Refused> {
        let start = |name: &String| {
            Supervised::start(library, config, (Kind::Launch, name), Changes::default(), Vec::new(), warnings)
        };
        names.iter().map(start).collect::<Result<_, _>>().map(Chain)
    }

    pub fn modules(&self) -> Vec<Arc<Module>> {
        self.0.iter().map(|plugin| plugin.module().clone()).collect()
    }

    /// A plugin that fails stops the launch, since it may be a check that the site relies on.
    pub fn adjust(&mut self, launch: Launch, plan: LaunchPlan) -> Result<LaunchPlan, PlanError> {
        let (now_ms, mut adjusted) = (launch.moment.now_ms, Adjusted::new(launch.spec, launch.moment, plan));
        for plugin in &mut self.0 {
            // After a fault, another version may stand in.
            let (module, container) = (plugin.module().clone(), describe(launch, &adjusted));
            let saved = || Call::Agent(SavedCall::launch(now_ms, &container));
            let answer = plugin.call_saving(|sandbox| ask(sandbox, now_ms, &container), saved);
            let answer = answer.map_err(|text| PlanError::fault(&module, text))?;
            let changes = answer.map_err(|reason| PlanError::refused(&module, &reason))?;
            let applied = adjusted.apply(&module, &plugin.grants(), changes);
            applied.map_err(|cause| PlanError::not_allowed(&module, &cause))?;
        }
        Ok(adjusted.finish())
    }
}

/// The outer error is a fault, and the inner one the plugin's refusal.
pub(super) fn ask(
    sandbox: &mut Sandbox<Changes>,
    now_ms: u64,
    container: &launches::Container,
) -> Result<Result<Vec<Change>, String>, String> {
    let verdict = sandbox.call(|plugin, store| {
        plugin.heddle_plugin_launch().call_adjust(store, now_ms, container, Resource::new_borrow(0))
    })?;
    let Changes { all, .. } = std::mem::take(&mut sandbox.state().imports);
    Ok(verdict.map(|()| all))
}

fn describe(Launch { spec, moment, executor }: Launch, adjusted: &Adjusted) -> launches::Container {
    let signed = |amount: u64| i64::try_from(amount).unwrap_or(i64::MAX);
    let others = moment.others.iter().filter(|(_, value)| *value > 0);
    let others = others.map(|(name, value)| facts::Amount { name: name.clone(), value: *value }).collect();
    launches::Container {
        id: spec.id.clone(),
        user: spec.user.clone(),
        size: facts::Size { memory_mb: signed(spec.memory_mb), vcores: signed(spec.vcores), others },
        master: moment.master,
        executor: executor.into(),
        in_image: adjusted.is_in_image(),
        command: adjusted.command(),
        env: adjusted.env().into_iter().map(|(name, value)| facts::Property { name, value }).collect(),
        work_dir: spec.work_dir.clone(),
        log_dir: spec.log_dir.clone(),
    }
}
