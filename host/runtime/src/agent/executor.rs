//! Chooses a container's executor, asks it for a plan, and holds that plan to the node's rules.

use std::sync::Arc;

use heddle_bundled::executors::{AS_AGENT, AS_SUBMITTER, IN_IMAGE};
use heddle_config::{Config, Error};
use heddle_site::Audience;
use serde::{Deserialize, Serialize};
use wasmtime::component::{HasSelf, Instance, Linker, Resource};
use wasmtime::{Store, bail, ensure};

use super::choice::{ALLOW_KEY, Choice, Deployment, RUNTIMES_KEY, is_image_runtime};
use super::executor_file::ExecutorFile;
use super::image_rules::{ImageRules, config_for_executors};
use super::plan::{Bundle, File, Image, Isolation, LaunchPlan, Mount, PlanError, PlanErrorKind};
use super::saved::SavedCall;
use super::users::UserRules;
use crate::bindings::executor::{self, ExecutorPlugin};
use crate::bindings::plans;
use crate::faults::Call;
use crate::library::Library;
use crate::module::Module;
use crate::sandbox::{Imports, Sandbox, State, one_line};
use crate::supervised::Supervised;
use crate::{Kind, Refused};

const RUNTIME_VARIABLE: &str = "YARN_CONTAINER_RUNTIME_TYPE";

const MAX_PLAN_BYTES: usize = 64 << 20;
/// What each word, variable and file counts for beyond its length.
const OVERHEAD_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    Argv(Vec<String>),
    Shell(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ContainerSpec {
    pub id: String,
    pub user: String,
    pub memory_mb: u64,
    pub vcores: u64,
    pub command: Command,
    pub env: Vec<(String, String)>,
    pub work_dir: String,
    pub log_dir: String,
    /// Empty for the one that its variables call for, or else the node's own.
    pub executor: String,
}

#[derive(Clone, Default)]
pub(super) struct Draft {
    plan: LaunchPlan,
    bytes: usize,
}

impl Draft {
    fn add(&mut self, bytes: usize) -> wasmtime::Result<&mut LaunchPlan> {
        self.bytes += bytes + OVERHEAD_BYTES;
        ensure!(self.bytes <= MAX_PLAN_BYTES, "its plan is larger than {} MiB", MAX_PLAN_BYTES >> 20);
        Ok(&mut self.plan)
    }

    fn bundle(&mut self, bytes: usize) -> wasmtime::Result<&mut Bundle> {
        let Isolation::Image(bundle) = &mut self.add(bytes)?.isolation else { bail!("its plan has no image yet") };
        Ok(bundle)
    }
}

impl Imports for Draft {
    type Exports = ExecutorPlugin;

    fn link(linker: &mut Linker<State<Self>>) -> wasmtime::Result<()> {
        plans::add_to_linker::<_, HasSelf<Self>>(linker, |state| &mut state.imports)
    }

    fn bind(store: &mut Store<State<Self>>, instance: &Instance) -> wasmtime::Result<ExecutorPlugin> {
        ExecutorPlugin::new(store, instance)
    }
}

impl plans::Host for Draft {}

impl plans::HostPlan for Draft {
    fn command(&mut self, _: Resource<plans::Plan>, argv: Vec<String>) -> wasmtime::Result<()> {
        let bytes = argv.iter().map(String::len).sum();
        self.add(bytes)?.argv = argv;
        Ok(())
    }

    fn set_env(&mut self, _: Resource<plans::Plan>, name: String, value: String) -> wasmtime::Result<()> {
        self.add(name.len() + value.len())?.env.insert(name, value);
        Ok(())
    }

    fn write_file(
        &mut self,
        _: Resource<plans::Plan>,
        name: String,
        content: Vec<u8>,
        executable: bool,
    ) -> wasmtime::Result<()> {
        self.add(name.len() + content.len())?.files.push(File { name, content, executable });
        Ok(())
    }

    fn require_program(&mut self, _: Resource<plans::Plan>, name: String) -> wasmtime::Result<()> {
        self.add(name.len())?.programs.push(name);
        Ok(())
    }

    fn run_as(&mut self, _: Resource<plans::Plan>, user: String, min_uid: u32) -> wasmtime::Result<()> {
        self.plan.user = Some((user, min_uid));
        Ok(())
    }

    fn limit_memory(&mut self, _: Resource<plans::Plan>) -> wasmtime::Result<()> {
        self.plan.limits.memory = true;
        Ok(())
    }

    fn share_cpu(&mut self, _: Resource<plans::Plan>, strict: bool) -> wasmtime::Result<()> {
        self.plan.limits.cpu = Some(strict);
        Ok(())
    }

    fn limit_processes(&mut self, _: Resource<plans::Plan>, count: u32) -> wasmtime::Result<()> {
        self.plan.limits.processes = Some(count);
        Ok(())
    }

    fn run_component(&mut self, _: Resource<plans::Plan>) -> wasmtime::Result<()> {
        self.plan.isolation = Isolation::Component;
        Ok(())
    }

    fn run_in_image(&mut self, _: Resource<plans::Plan>, image: plans::Image) -> wasmtime::Result<()> {
        let image = match image {
            plans::Image::Registry(reference) => Image::Registry(reference),
            plans::Image::Layout((path, tag)) => Image::Layout(path.into(), tag),
            plans::Image::Rootfs(path) => Image::Rootfs(path.into()),
        };
        self.plan.isolation = Isolation::Image(Bundle::new(image).into());
        Ok(())
    }

    fn use_entrypoint(&mut self, _: Resource<plans::Plan>) -> wasmtime::Result<()> {
        self.bundle(0)?.entrypoint = true;
        Ok(())
    }

    fn mount(
        &mut self,
        _: Resource<plans::Plan>,
        source: String,
        target: String,
        writable: bool,
    ) -> wasmtime::Result<()> {
        self.bundle(source.len() + target.len())?.mounts.push(Mount { source: source.into(), target, writable });
        Ok(())
    }

    fn mount_tmpfs(&mut self, _: Resource<plans::Plan>, target: String) -> wasmtime::Result<()> {
        self.bundle(target.len())?.tmpfs.push(target);
        Ok(())
    }

    fn isolate_network(&mut self, _: Resource<plans::Plan>) -> wasmtime::Result<()> {
        self.bundle(0)?.own_network = true;
        Ok(())
    }

    fn set_hostname(&mut self, _: Resource<plans::Plan>, name: String) -> wasmtime::Result<()> {
        self.bundle(0)?.hostname = Some(name);
        Ok(())
    }

    fn drop(&mut self, _: Resource<plans::Plan>) -> wasmtime::Result<()> {
        Ok(())
    }
}

/// The node's own executor, and then those that a container may ask for.
pub(super) struct Executor {
    all: Vec<Supervised<Draft>>,
    deployment: Deployment,
    users: UserRules,
    images: ImageRules,
    allows_processes: bool,
    /// Whether the node's own runs containers as their users.
    switches_users: bool,
}

impl Executor {
    pub fn start(
        library: &Library,
        config: &Config,
        file: &ExecutorFile,
        deployment: Deployment,
        warnings: &mut Vec<Error>,
    ) -> Result<Self, Refused> {
        let choice = Choice::read(library, config, file, deployment)?;
        let users = UserRules::read(config, file, deployment, warnings)?;
        let images = ImageRules::read(config, file, &choice)?;
        let config = Arc::new(config_for_executors(config, file, &choice));
        let mut all = Vec::new();
        for name in &choice.names {
            let mut executor =
                Supervised::start(library, &config, (Kind::Executor, name), Draft::default(), Vec::new(), warnings)?;
            if is_isolating(name) && !switches_users(&mut executor) {
                let cause = "an executor of this name must run containers as their users, and so need `switch-user`";
                return Err(Refused::by(executor.module(), cause));
            }
            all.push(executor);
        }
        let switches_users = switches_users(&mut all[0]);
        Ok(Executor { all, deployment, users, images, allows_processes: choice.allows_processes, switches_users })
    }

    /// That of the node's own.
    pub fn module(&self) -> Arc<Module> {
        self.all[0].module().clone()
    }

    pub fn modules(&self) -> Vec<Arc<Module>> {
        self.all.iter().map(|executor| executor.module().clone()).collect()
    }

    /// Each one's name and grants.
    pub fn grants(&mut self) -> Vec<(String, Vec<String>)> {
        let describe = |executor: &mut Supervised<Draft>| (executor.module().name.clone(), executor.grants());
        self.all.iter_mut().map(describe).collect()
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.all.iter().position(|executor| executor.module().name == name)
    }

    fn choose(&self, spec: &ContainerSpec) -> Result<usize, String> {
        let runtime = spec.env.iter().find(|(name, _)| name == RUNTIME_VARIABLE).map(|(_, value)| value.trim());
        let name = match (spec.executor.as_str(), runtime.unwrap_or_default()) {
            ("", "default") if self.module().name == IN_IMAGE => [AS_SUBMITTER, AS_AGENT]
                .into_iter()
                .find(|name| self.position(name).is_some())
                .unwrap_or(AS_SUBMITTER)
                .into(),
            ("", "" | "default") => return Ok(0),
            ("", runtime) if is_image_runtime(runtime) => IN_IMAGE.into(),
            ("", other) | (other, _) => one_line(other),
        };
        self.position(&name).ok_or_else(|| format!("this node does not allow the executor {name:?}; see {ALLOW_KEY}"))
    }

    /// Holds a plan of the executor `name` to the node's rules, which no executor can get round.
    pub fn enforce(
        &self,
        name: &str,
        submitter: &str,
        is_manager_shared: bool,
        plan: &mut LaunchPlan,
    ) -> Result<(), String> {
        if plan.isolation == Isolation::Process && !self.allows_processes {
            return Err(format!("Requested runtime not allowed: this node runs no plain process; see {RUNTIMES_KEY}"));
        }
        let Deployment { audience, is_root, .. } = self.deployment;
        let is_shared = audience != Audience::Owner || is_manager_shared;
        let is_component = plan.isolation == Isolation::Component;
        // A component has only its folder, but whoever it runs as fetches its files.
        let may_be_root = !(is_shared || (is_component && self.switches_users));
        if plan.user.is_none() && (is_isolating(name) || (is_root && !may_be_root)) {
            plan.user = Some((submitter.to_owned(), 0));
        }
        let Some((planned, planned_min_uid)) = &plan.user else {
            // Under `default`, any container can read all that the agent can.
            plan.needs_public_files = is_shared && is_component && self.position(AS_AGENT).is_none();
            return Ok(());
        };
        let (user, min_uid) = self.users.apply(submitter, planned)?;
        let mut min_uid = min_uid.max(*planned_min_uid);
        if let Isolation::Image(bundle) = &plan.isolation {
            self.images.check_network(bundle)?;
            min_uid = min_uid.max(self.images.min_uid);
            plan.min_gid = self.images.min_gid;
        }
        plan.user = Some((user, min_uid));
        Ok(())
    }

    pub fn plan(&mut self, spec: &ContainerSpec) -> Result<Proposal, PlanError> {
        let unchosen = |text| PlanError { kind: PlanErrorKind::Other, digest: String::new(), text };
        let index = self.choose(spec).map_err(unchosen)?;
        let plugin = &mut self.all[index];
        // After a fault, another version may stand in.
        let executor = plugin.module().clone();
        let planned = plugin.call_saving(|sandbox| prepare(sandbox, spec), || Call::Agent(SavedCall::executor(spec)));
        let planned = planned.map_err(|text| PlanError::fault(&executor, text))?;
        let mut plan = planned.map_err(|reason| PlanError::refused(&executor, &reason))?;
        let network = plan.env.remove(NETWORK_VARIABLE);
        if let Isolation::Image(bundle) = &mut plan.isolation {
            bundle.network = network.filter(|_| bundle.own_network).map(|name| one_line(&name));
        }
        plan.planners.add(&executor);
        plan.planners.executor_digest.clone_from(&executor.digest);
        let is_jobs_own = |program| matches!(&spec.command, Command::Argv(argv) if argv.first() == Some(program));
        if let Some(program) = plan.argv.first().filter(|&program| !is_jobs_own(program)) {
            plan.planners.choices.push((program.clone(), executor.digest.clone()));
        }
        Ok(Proposal { plan, executor, grants: plugin.grants() })
    }
}

/// The outer error is a fault, and the inner one the executor's refusal.
pub(super) fn prepare(
    sandbox: &mut Sandbox<Draft>,
    spec: &ContainerSpec,
) -> Result<Result<LaunchPlan, String>, String> {
    let ContainerSpec { id, user, memory_mb, vcores, command, mut env, work_dir, log_dir, .. } = spec.clone();
    env.retain(|(name, _)| name != NETWORK_VARIABLE);
    let command = match command {
        Command::Argv(argv) => executor::Command::Argv(argv),
        Command::Shell(line) => executor::Command::Shell(line),
    };
    let env = env.into_iter().map(|(name, value)| executor::Variable { name, value }).collect();
    let container = executor::Container { id, user, memory_mb, vcores, command, env, work_dir, log_dir };
    let verdict = sandbox.call(|executor, store| {
        executor.heddle_plugin_executor().call_prepare(store, &container, Resource::new_borrow(0))
    })?;
    let Draft { plan, .. } = std::mem::take(&mut sandbox.state().imports);
    Ok(verdict.map(|()| plan))
}

/// In a plan, it names the network to join. A job's own is dropped, or the job could undo its executor's isolation.
const NETWORK_VARIABLE: &str = "HEDDLE_CONTAINER_NETWORK";

/// A plan that has yet to be checked against its executor's grants.
pub(super) struct Proposal {
    pub plan: LaunchPlan,
    pub executor: Arc<Module>,
    pub grants: Vec<String>,
}

/// An operator who chooses one of these names chooses to keep users apart, whichever plugin has the name.
fn is_isolating(name: &str) -> bool {
    name == AS_SUBMITTER || name == IN_IMAGE
}

fn switches_users(executor: &mut Supervised<Draft>) -> bool {
    executor.grants().iter().any(|grant| grant == "switch-user")
}
