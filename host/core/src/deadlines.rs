//! Everything that happens because time has passed, in the order in which it falls due.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::{AppKey, AskKey, ClassKey, NodeKey, ReservationId, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Timer {
    NodeSilent(NodeKey),
    DrainOver(NodeKey),
    OvercommitOver(NodeKey),
    ForgetNode(NodeKey),
    MasterSilent(AppKey),
    LifetimeOver(AppKey),
    /// The first of a node's containers that may still be unstarted is due. A timer for each would cost far more.
    NeverStarted(NodeKey),
    GangOverdue(AskKey),
    ReservationOver(ReservationId),
    UsageDue,
    /// The first of a class's verdicts runs out.
    VerdictsOver(ClassKey),
    /// A class must give up its verdicts to one that waits.
    TenureOver,
    LimitsEased,
    /// After a restart: the scheduler waits no longer for nodes, and those that are still away are lost.
    PauseOver,
    NodesOverdue,
}

#[derive(Default)]
pub(crate) struct Deadlines {
    order: BTreeSet<(Time, Timer)>,
    due: FxHashMap<Timer, Time>,
}

impl Deadlines {
    /// Replaces the timer's earlier deadline, if it had one.
    pub fn set(&mut self, timer: Timer, at: Time) {
        if let Some(earlier) = self.due.insert(timer, at) {
            self.order.remove(&(earlier, timer));
        }
        self.order.insert((at, timer));
    }

    /// Keeps the timer's deadline, if that is earlier.
    pub fn set_by(&mut self, timer: Timer, at: Time) {
        if self.get(timer).is_none_or(|earlier| earlier > at) {
            self.set(timer, at);
        }
    }

    pub fn cancel(&mut self, timer: Timer) {
        if let Some(at) = self.due.remove(&timer) {
            self.order.remove(&(at, timer));
        }
    }

    pub fn get(&self, timer: Timer) -> Option<Time> {
        self.due.get(&timer).copied()
    }

    pub fn next(&self) -> Option<Time> {
        self.order.first().map(|&(at, _)| at)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<Timer> {
        let &(_, timer) = self.order.first().filter(|&&(at, _)| at <= now)?;
        self.cancel(timer);
        Some(timer)
    }

    pub fn timers(&self) -> impl Iterator<Item = Timer> {
        self.order.iter().map(|&(_, timer)| timer)
    }
}
