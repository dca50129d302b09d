//! Chooses a container's executor, and asks it for a plan.

use std::sync::Arc;

use heddle_config::{Config, Error};
use wasmtime::component::{HasSelf, Instance, Linker, Resource};
use wasmtime::{Store, bail, ensure};

use super::plan::{Bundle, File, Image, Isolation, Mount, Plan};
use crate::bindings::executor::{self, ExecutorPlugin};
use crate::bindings::plans;
use crate::library::Library;
use crate::module::Module;
use crate::sandbox::{Imports, State, one_line};
use crate::supervised::Supervised;
use crate::{Kind, Refused};

const ALLOW_KEY: &str = "heddle.plugins.executor.allow";
const CLASS_KEY: &str = "yarn.nodemanager.container-executor.class";
const RUNTIME_KEY: &str = "yarn.nodemanager.runtime.linux.type";
const RUNTIMES_KEY: &str = "yarn.nodemanager.runtime.linux.allowed-runtimes";
const RUNTIME_VARIABLE: &str = "YARN_CONTAINER_RUNTIME_TYPE";
const OCI: &str = "oci";

const MAX_PLAN_BYTES: usize = 64 << 20;
/// What each word, variable and file counts for beyond its length.
const OVERHEAD_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Argv(Vec<String>),
    Shell(String),
}

#[derive(Clone, Debug)]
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
struct Draft {
    plan: Plan,
    bytes: usize,
}

impl Draft {
    fn add(&mut self, bytes: usize) -> wasmtime::Result<&mut Plan> {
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
        let (entrypoint, mounts, tmpfs, own_network, hostname) = Default::default();
        self.plan.isolation =
            Isolation::Image(Bundle { image, entrypoint, mounts, tmpfs, own_network, hostname }.into());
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
    /// Of the one that is meant by YARN's runtime `default`, if it is not the node's own.
    plain: String,
}

fn is_image_runtime(name: &str) -> bool {
    ["docker", "runc"].iter().any(|runtime| runtime.eq_ignore_ascii_case(name.trim()))
}

impl Executor {
    pub fn start(library: &Library, config: &Arc<Config>, warnings: &mut Vec<Error>) -> Result<Self, Refused> {
        let is_linux = config.text(CLASS_KEY).is_some_and(|class| class.ends_with(".LinuxContainerExecutor"));
        let plain = if is_linux { "linux" } else { "default" };
        let default = if is_linux && config.text(RUNTIME_KEY).is_some_and(is_image_runtime) { OCI } else { plain };
        let mut allowed = config.list(ALLOW_KEY);
        if let Some(name) = allowed.iter().find(|name| library.versions(Kind::Executor, name).is_empty()) {
            return Err(config.error(ALLOW_KEY, library.no_such(Kind::Executor, name)).into());
        }
        for runtime in config.list(RUNTIMES_KEY).iter().filter(|_| is_linux) {
            allowed.extend(is_image_runtime(runtime).then(|| OCI.into()));
            allowed.extend((runtime == "default" && default == OCI).then(|| plain.into()));
        }
        // A new file for one that containers may ask for does not become the node's own.
        let is_named = config.text("heddle.plugins.executor.use").is_some();
        let mut preferred = library.preference(config, Kind::Executor, default)?.into_iter();
        let mut names = Vec::from_iter(preferred.find(|name| is_named || name == default || !allowed.contains(name)));
        for name in allowed {
            names.extend((!names.contains(&name)).then_some(name));
        }
        let start = |name: &String| {
            Supervised::start(library, config, (Kind::Executor, name), Draft::default(), Vec::new(), warnings)
        };
        Ok(Executor { all: names.iter().map(start).collect::<Result<_, _>>()?, plain: plain.into() })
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

    fn choose(&mut self, spec: &ContainerSpec) -> Result<&mut Supervised<Draft>, String> {
        let runtime = spec.env.iter().find(|(name, _)| name == RUNTIME_VARIABLE).map(|(_, value)| value.trim());
        let name = match (spec.executor.as_str(), runtime.unwrap_or_default()) {
            ("", "default") if self.module().name == OCI => self.plain.clone(),
            ("", "" | "default") => return Ok(&mut self.all[0]),
            ("", runtime) if is_image_runtime(runtime) => OCI.into(),
            ("", other) | (other, _) => one_line(other),
        };
        let found = self.all.iter_mut().find(|executor| executor.module().name == name);
        found.ok_or_else(|| format!("this node does not allow the executor {name:?}; see {ALLOW_KEY}"))
    }

    /// With the grants that it is to be checked against.
    pub fn plan(&mut self, spec: ContainerSpec) -> Result<(Plan, Vec<String>), String> {
        let executor = self.choose(&spec)?;
        let ContainerSpec { id, user, memory_mb, vcores, command, env, work_dir, log_dir, .. } = spec;
        let command = match command {
            Command::Argv(argv) => executor::Command::Argv(argv),
            Command::Shell(line) => executor::Command::Shell(line),
        };
        let env = env.into_iter().map(|(name, value)| executor::Variable { name, value }).collect();
        let container = executor::Container { id, user, memory_mb, vcores, command, env, work_dir, log_dir };
        let planned = executor.call(|sandbox| {
            let verdict = sandbox.call(|executor, store| {
                executor.heddle_plugin_executor().call_prepare(store, &container, Resource::new_borrow(0))
            })?;
            let Draft { plan, .. } = std::mem::take(&mut sandbox.state().imports);
            Ok(verdict.map(|()| plan))
        })?;
        let plan = planned.map_err(|reason| format!("{} refused it: {}", executor.module(), one_line(&reason)))?;
        Ok((plan, executor.grants()))
    }
}
