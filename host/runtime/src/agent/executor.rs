//! Asks the executor how to start a container, and checks its plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use heddle_config::{Config, Error};
use wasmtime::component::{HasSelf, Instance, Linker, Resource};
use wasmtime::{Store, ensure};

use crate::bindings::executor::{self, ExecutorPlugin};
use crate::bindings::plans;
use crate::library::Library;
use crate::module::Module;
use crate::sandbox::{Imports, State, one_line};
use crate::supervised::Supervised;
use crate::{Kind, Refused};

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
}

/// Has a program, no NUL in its words or variables, and only files with plain names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub files: Vec<File>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub name: String,
    pub content: Vec<u8>,
    pub executable: bool,
}

impl Plan {
    /// A job can cause any of these through an executor that passes its words on, so none is the executor's fault.
    fn check(&self) -> Result<(), String> {
        if self.argv.first().is_none_or(String::is_empty) {
            return Err("the container has no command".into());
        }
        if self.argv.iter().any(|word| word.contains('\0')) {
            return Err("the command has a NUL character".into());
        }
        let is_bad =
            |(name, value): &(&String, &String)| name.is_empty() || name.contains(['=', '\0']) || value.contains('\0');
        if let Some((name, _)) = self.env.iter().find(is_bad) {
            return Err(format!(
                "the variable {:?} has an empty name, `=` in its name, or a NUL character",
                one_line(name)
            ));
        }
        let is_plain = |name: &str| !matches!(name, "" | "." | "..") && !name.contains(['/', '\0']);
        match self.files.iter().find(|file| !is_plain(&file.name)) {
            Some(file) => {
                Err(format!("the executor's file {:?} is not in the container's folder", one_line(&file.name)))
            }
            None => Ok(()),
        }
    }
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

    fn drop(&mut self, _: Resource<plans::Plan>) -> wasmtime::Result<()> {
        Ok(())
    }
}

pub(super) struct Executor(Supervised<Draft>);

impl Executor {
    pub fn start(library: &Library, config: &Arc<Config>, warnings: &mut Vec<Error>) -> Result<Self, Refused> {
        let name = &library.preference(config, Kind::Executor, "default")?[0];
        Supervised::start(library, config, (Kind::Executor, name), Draft::default(), Vec::new(), warnings).map(Executor)
    }

    pub fn module(&self) -> Arc<Module> {
        self.0.module().clone()
    }

    pub fn plan(&mut self, spec: &ContainerSpec) -> Result<Plan, String> {
        let ContainerSpec { id, user, memory_mb, vcores, command, env, work_dir, log_dir } = spec.clone();
        let command = match command {
            Command::Argv(argv) => executor::Command::Argv(argv),
            Command::Shell(line) => executor::Command::Shell(line),
        };
        let env = env.into_iter().map(|(name, value)| executor::Variable { name, value }).collect();
        let container = executor::Container { id, user, memory_mb, vcores, command, env, work_dir, log_dir };
        let planned = self.0.call(|sandbox| {
            let verdict = sandbox.call(|executor, store| {
                executor.heddle_plugin_executor().call_prepare(store, &container, Resource::new_borrow(0))
            })?;
            let Draft { plan, .. } = std::mem::take(&mut sandbox.state().imports);
            Ok(verdict.map(|()| plan))
        })?;
        let plan = planned.map_err(|reason| format!("{} refused it: {}", self.0.module(), one_line(&reason)))?;
        plan.check().map(|()| plan)
    }
}
