//! Fit plugins, which veto or score a node for an ask, under any scheduler.
//!
//! The host keeps each [`Verdict`] until the node changes, until [data](crate::site) that the plugin has read changes,
//! or until the time given to [`Verdict::until`]. So a verdict must follow from those alone.

use std::any::Any;

use crate::bindings::fit::exports::heddle::plugin::fit::Guest;
pub use crate::bindings::fits::{Ask, Device, Fact, Node, Verdict};
use crate::export::{Entry, Exported, with_instance};
use crate::facts::{empty_by_default, value_of};
use crate::{Invalid, Plugin, Settings, Time};

/// Says which nodes an ask may use, and which it should.
pub trait Fit: Plugin {
    /// The facts that [`judge`](Self::judge) looks at. All others are shown to it as empty, zero or false. A node's
    /// host, rack, partition, attributes and size are always shown.
    ///
    /// Asks that agree in these facts share their verdicts, so name no more than are needed.
    fn reads(&self) -> Vec<Fact>;

    /// Judges one node for an ask.
    fn judge(&mut self, now: Time, ask: &Ask, node: &Node) -> Verdict;

    /// One verdict for each node, in order. Replace it to do some work once for them all. The host may pass any of the
    /// nodes together, so no verdict may depend on the others.
    fn judge_all(&mut self, now: Time, ask: &Ask, nodes: &[Node]) -> Vec<Verdict> {
        nodes.iter().map(|node| self.judge(now, ask, node)).collect()
    }
}

impl Verdict {
    /// The ask may use the node, with a score of 0.
    pub fn allow() -> Self {
        Verdict::score(0)
    }

    /// The ask may use the node. Of the nodes that would do, one with the highest score is taken.
    pub fn score(score: i64) -> Self {
        Verdict { veto: None, score, devices: Vec::new(), valid_until: 0 }
    }

    /// The ask may not use the node. `heddle why` shows the reason. Running containers stay.
    pub fn veto(reason: impl Into<String>) -> Self {
        Verdict { veto: Some(reason.into()), ..Verdict::allow() }
    }

    /// Has the node judged again at `time`. Any verdict that depends on the clock needs this.
    #[must_use]
    pub fn until(self, time: Time) -> Self {
        Verdict { valid_until: time, ..self }
    }

    /// Chooses the free devices that the next container on the node gets.
    #[must_use]
    pub fn with_devices<'a>(self, devices: impl IntoIterator<Item = &'a Device>) -> Self {
        Verdict { devices: devices.into_iter().map(|device| device.id.clone()).collect(), ..self }
    }
}

impl Node {
    /// The value of an attribute, by its full name, such as `rm.yarn.io/spot`.
    pub fn attribute(&self, name: &str) -> Option<&str> {
        value_of(&self.attributes, name)
    }

    /// Its free devices of one resource, such as `yarn.io/gpu`. There are none unless [`Fact::Devices`] is read.
    pub fn free_devices_of<'a>(&'a self, resource: &'a str) -> impl Iterator<Item = &'a Device> {
        self.free_devices.iter().filter(move |device| device.resource_name == resource)
    }
}

impl Device {
    /// The value of one of its attributes.
    pub fn attribute(&self, name: &str) -> Option<&str> {
        value_of(&self.attributes, name)
    }
}

empty_by_default!(Ask { app, size, master, expected_run_ms, allocation_tags });
empty_by_default!(Device { resource_name, id, attributes });
empty_by_default!(Node { host, rack, partition, attributes, size, free, load_memory_mb, load_cores, free_devices });

#[doc(hidden)]
pub fn start<T: Fit>(settings: &mut Settings) -> Result<Box<dyn Any>, Invalid> {
    Ok(Box::new(T::configure(settings)?))
}

impl<E: Entry<Plugin: Fit>> Guest for Exported<E> {
    fn reads() -> Vec<Fact> {
        with_instance(|fit: &mut E::Plugin| fit.reads())
    }

    fn judge(now: Time, ask: Ask, nodes: Vec<Node>) -> Vec<Verdict> {
        with_instance(|fit: &mut E::Plugin| fit.judge_all(now, &ask, &nodes))
    }
}
