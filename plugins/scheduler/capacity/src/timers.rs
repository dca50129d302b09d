//! What must be looked at again at a set time. A timer may outlive its subject, so ringing one must be harmless.

use std::collections::BTreeSet;

use heddle_plugin_sdk::Time;
use heddle_plugin_sdk::scheduler::{AppId, AskId, PartitionId};

use crate::tree::QueueId;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    /// An order plugin's key runs out.
    RankApp(AppId),
    RankQueue(QueueId, PartitionId),
    /// An ask may go further from its data.
    Locality(AskId),
    IdleQueue(QueueId),
    Activation,
}

#[derive(Default)]
pub struct Timers(BTreeSet<(Time, Timer)>);

impl Timers {
    pub fn set(&mut self, time: Time, timer: Timer) {
        self.0.insert((time, timer));
    }

    pub fn cancel(&mut self, time: Time, timer: Timer) {
        self.0.remove(&(time, timer));
    }

    pub fn next(&self) -> Option<Time> {
        self.0.first().map(|&(time, _)| time)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<Timer> {
        self.next().filter(|&time| time <= now)?;
        self.0.pop_first().map(|(_, timer)| timer)
    }
}
