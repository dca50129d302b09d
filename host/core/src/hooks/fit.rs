//! What a chain of `fit` plugins is shown, and what it answers.

use std::sync::Arc;

use super::Application;
use crate::{Device, Load, NodeFacts, Resources, Time};

/// What a plugin may say that it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact {
    User,
    Groups,
    Queue,
    Name,
    Kind,
    Tags,
    Priority,
    Size,
    Master,
    ExpectedRun,
    AllocationTags,
    Free,
    Load,
    Devices,
}

/// A set of [`Fact`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reads(u16);

impl Reads {
    pub fn has(self, fact: Fact) -> bool {
        self.0 & (1 << fact as u16) != 0
    }

    pub fn union(self, other: Reads) -> Reads {
        Reads(self.0 | other.0)
    }

    /// Whether each allocation makes its node's verdicts stale.
    pub fn is_fleeting(self) -> bool {
        self.has(Fact::Free) || self.has(Fact::Devices)
    }

    /// `value` if the fact is read, and otherwise an empty one.
    pub fn show<T: Clone + Default>(self, fact: Fact, value: &T) -> T {
        if self.has(fact) { value.clone() } else { T::default() }
    }
}

impl FromIterator<Fact> for Reads {
    fn from_iter<I: IntoIterator<Item = Fact>>(facts: I) -> Self {
        Reads(facts.into_iter().fold(0, |bits, fact| bits | (1 << fact as u16)))
    }
}

/// Stands for a class: all the asks that agree in the facts that are read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FitAsk {
    pub app: Application,
    /// For an ask that grows a container, what it would add.
    pub size: Resources,
    pub master: bool,
    pub expected_run_ms: u64,
    pub allocation_tags: Vec<String>,
}

impl FitAsk {
    /// With the facts that are not read left empty.
    pub fn only(&self, reads: Reads) -> FitAsk {
        let FitAsk { app, size, master, expected_run_ms, allocation_tags } = self;
        FitAsk {
            app: Application {
                user: reads.show(Fact::User, &app.user),
                groups: reads.show(Fact::Groups, &app.groups),
                queue: reads.show(Fact::Queue, &app.queue),
                name: reads.show(Fact::Name, &app.name),
                kind: reads.show(Fact::Kind, &app.kind),
                tags: reads.show(Fact::Tags, &app.tags),
                priority: reads.show(Fact::Priority, &app.priority),
            },
            size: reads.show(Fact::Size, size),
            master: reads.show(Fact::Master, master),
            expected_run_ms: reads.show(Fact::ExpectedRun, expected_run_ms),
            allocation_tags: reads.show(Fact::AllocationTags, allocation_tags),
        }
    }
}

/// The last three are empty unless the chain reads them.
#[derive(Clone, Debug)]
pub struct FitNode {
    pub facts: Arc<NodeFacts>,
    pub partition: Arc<str>,
    pub free: Resources,
    pub load: Load,
    pub free_devices: Vec<Arc<Device>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Veto {
    /// The plugin's bare name.
    pub plugin: Arc<str>,
    pub reason: String,
}

/// The whole chain's verdict on one node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Judgement {
    pub veto: Option<Veto>,
    pub score: i64,
    /// The ids of the free devices that the next container should get.
    pub devices: Vec<String>,
    /// 0 for ever.
    pub valid_until: Time,
}

/// The whole chain of `fit` plugins.
pub trait Judge: Send + Sync {
    /// All that any of them reads. It is asked once, when the judge is set.
    fn reads(&self) -> Reads;

    /// One for each node, in order. A node that gets none is vetoed.
    fn judge(&self, now: Time, ask: &FitAsk, nodes: &[FitNode]) -> Vec<Judgement>;
}
