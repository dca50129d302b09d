//! Health plugins, which say whether a node should get containers.

use std::any::Any;

use crate::bindings::health::exports::heddle::plugin::health::Guest;
pub use crate::bindings::health::exports::heddle::plugin::health::Verdict;
use crate::bindings::probes;
pub use crate::bindings::probes::{Disk, DiskUse};
use crate::export::{Entry, Exported, with_instance};
use crate::{Invalid, Plugin, Settings, Time};

pub trait Health: Plugin {
    /// Called at start-up and then at each health interval.
    fn check(&mut self, now: Time, probes: &dyn Probes) -> Verdict;
}

/// What a check may look at. Each probe needs a grant, declared with [`Settings::need`]. A test implements only the
/// probes that its plugin uses.
pub trait Probes {
    /// The agent's own folders. Needs the grant `disks`.
    fn disks(&self) -> Result<Vec<Disk>, String> {
        Err("the grant `disks` is missing".into())
    }

    /// The text of a file of at most 1 MiB, or `None` if it does not exist. Needs the grant `read:PATH`.
    fn read_file(&self, path: &str) -> Result<Option<String>, String> {
        Err(format!("the grant `read:{path}` is missing"))
    }
}

struct Host;

impl Probes for Host {
    fn disks(&self) -> Result<Vec<Disk>, String> {
        probes::disks()
    }

    fn read_file(&self, path: &str) -> Result<Option<String>, String> {
        probes::read_file(path)
    }
}

#[doc(hidden)]
pub fn start<T: Health>(settings: &mut Settings) -> Result<Box<dyn Any>, Invalid> {
    Ok(Box::new(T::configure(settings)?))
}

impl<E: Entry<Plugin: Health>> Guest for Exported<E> {
    fn check(now: Time) -> Verdict {
        with_instance(|health: &mut E::Plugin| health.check(now, &Host))
    }
}
