//! Executor plugins, which turn a container's spec into a launch plan.

use std::any::Any;

use crate::bindings::executor::exports::heddle::plugin::executor::Guest;
pub use crate::bindings::executor::exports::heddle::plugin::executor::{Command, Container, Variable};
use crate::bindings::plans;
use crate::export::{Entry, Exported, with_instance};
use crate::{Invalid, Plugin, Settings};

pub trait Executor: Plugin {
    /// An error fails the launch, and goes into the container's diagnostics.
    fn plan(&self, container: Container) -> Result<Plan, String>;
}

/// How to start a container. The process gets no variable that the plan does not set.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Plan {
    /// The program and its arguments. The program is looked up in the plan's `PATH`.
    pub argv: Vec<String>,
    /// Of two with one name, the later wins.
    pub env: Vec<Variable>,
    pub files: Vec<File>,
}

/// A file to write into the container's folder before it starts.
#[derive(Clone, Debug, PartialEq)]
pub struct File {
    /// One plain path component.
    pub name: String,
    pub content: Vec<u8>,
    pub executable: bool,
}

impl Plan {
    pub fn new(argv: Vec<String>, env: Vec<Variable>) -> Self {
        Plan { argv, env, files: Vec::new() }
    }
}

#[doc(hidden)]
pub fn start<T: Executor>(settings: &mut Settings) -> Result<Box<dyn Any>, Invalid> {
    Ok(Box::new(T::configure(settings)?))
}

impl<E: Entry<Plugin: Executor>> Guest for Exported<E> {
    fn prepare(container: Container, host: &plans::Plan) -> Result<(), String> {
        let plan = with_instance(|executor: &mut E::Plugin| executor.plan(container))?;
        host.command(&plan.argv);
        plan.env.iter().for_each(|variable| host.set_env(&variable.name, &variable.value));
        plan.files.iter().for_each(|file| host.write_file(&file.name, &file.content, file.executable));
        Ok(())
    }
}
