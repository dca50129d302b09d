//! Launch plugins, which adjust the plan of whichever executor starts a container. They cannot change its user, cgroup,
//! image or network.

use std::any::Any;

use crate::bindings::launch::exports::heddle::plugin::launch::Guest;
use crate::bindings::launches;
pub use crate::bindings::launches::Container;
use crate::export::{Entry, Exported, with_instance};
use crate::facts::{empty_by_default, value_of};
use crate::{Invalid, Plugin, Settings, Time};

/// Runs in the agent, for each container that is about to start.
pub trait Launch: Plugin {
    /// Gives the changes to make, in order. An error fails the launch, and goes into the container's diagnostics. So
    /// does a change that the agent does not allow.
    fn adjust(&mut self, now: Time, container: &Container) -> Result<Vec<Adjustment>, String>;
}

/// One change to a launch. Declare the grants that it needs with [`Settings::need`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Adjustment {
    /// Sets a variable, but not one by which a container is isolated or told who it is.
    SetEnv {
        /// The variable's name.
        name: String,
        /// Its value, which is not expanded.
        value: String,
    },
    /// Removes the variable of this name.
    UnsetEnv(String),
    /// Puts these words before the command, inside all of its isolation. The first must be an absolute path, and needs
    /// the grant `wrap:PATH`.
    Wrap(Vec<String>),
    /// Adds a path of the node to a container that runs [in an image](Container::in_image).
    Mount {
        /// The path on the node. Needs the grant `mount-ro:PATH` or `mount-rw:PATH` for a folder at or above it.
        source: String,
        /// The path in the image. It cannot cover a mount that the plan has.
        target: String,
        /// Whether the container may write there, which needs `mount-rw:PATH`.
        writable: bool,
    },
}

impl Adjustment {
    /// An [`Adjustment::SetEnv`].
    pub fn set_env(name: impl Into<String>, value: impl ToString) -> Self {
        Adjustment::SetEnv { name: name.into(), value: value.to_string() }
    }

    /// An [`Adjustment::Wrap`].
    pub fn wrap(words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Adjustment::Wrap(words.into_iter().map(Into::into).collect())
    }
}

impl Container {
    /// The value that the plan gives a variable so far.
    pub fn variable(&self, name: &str) -> Option<&str> {
        value_of(&self.env, name)
    }
}

empty_by_default!(Container { id, user, size, master, executor, in_image, command, env, work_dir, log_dir });

#[doc(hidden)]
pub fn start<T: Launch>(settings: &mut Settings) -> Result<Box<dyn Any>, Invalid> {
    Ok(Box::new(T::configure(settings)?))
}

impl<E: Entry<Plugin: Launch>> Guest for Exported<E> {
    fn adjust(now: Time, container: Container, host: &launches::Adjustment) -> Result<(), String> {
        for adjustment in with_instance(|launch: &mut E::Plugin| launch.adjust(now, &container))? {
            match adjustment {
                Adjustment::SetEnv { name, value } => host.set_env(&name, &value),
                Adjustment::UnsetEnv(name) => host.unset_env(&name),
                Adjustment::Wrap(words) => host.wrap(&words),
                Adjustment::Mount { source, target, writable } => host.mount(&source, &target, writable),
            }
        }
        Ok(())
    }
}
