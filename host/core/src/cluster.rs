//! The one value that holds all state, and the passing of time. The other modules add its methods.

use crate::clock::Clock;
use crate::deadlines::{Deadlines, Timer};
use crate::hooks::{Hooks, ReviewNote};
use crate::ledger::{Apps, Asks, Containers, Devices, Nodes, Partitions};
use crate::machine::{AttemptEvent, InvalidTransitions, NodeEvent};
use crate::nodes::NodeSettings;
use crate::nodes::health::Health;
use crate::proposals::SchedulerTurn;
use crate::queues::Queues;
use crate::recovery::Recovery;
use crate::scheduling::{Limits, Reservations, Usage};
use crate::{AppId, Change, ContainerCounts, NodeId, Past, Ranking, Settings, Time};

/// Who has something new to hear. Either may be named more than once.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Effects {
    /// Their next heartbeat will get orders.
    pub nodes: Vec<NodeId>,
    /// Their AM's next call will get news, or an error.
    pub masters: Vec<AppId>,
}

/// What the cluster's owner has yet to take.
#[derive(Default)]
pub(crate) struct Outbox {
    pub changes: Vec<Change>,
    pub effects: Effects,
    pub reviews: Vec<ReviewNote>,
    /// `None` unless someone keeps a history.
    pub past: Option<Past>,
}

/// These only ever rise.
#[derive(Default)]
pub(crate) struct Counters {
    pub last_sequence: u64,
    pub containers: ContainerCounts,
    pub invalid_transitions: InvalidTransitions,
}

#[derive(Default)]
pub struct Cluster {
    pub(crate) settings: Settings,
    pub(crate) node_settings: NodeSettings,
    pub(crate) ranking: Box<dyn Ranking>,
    pub(crate) hooks: Hooks,
    pub(crate) clock: Clock,
    pub(crate) deadlines: Deadlines,

    // The ledger.
    pub(crate) partitions: Partitions,
    pub(crate) nodes: Nodes,
    pub(crate) apps: Apps,
    pub(crate) asks: Asks,
    pub(crate) containers: Containers,
    pub(crate) devices: Devices,
    pub(crate) health: Health,

    // What is kept for the scheduler.
    pub(crate) queues: Queues,
    pub(crate) limits: Limits,
    pub(crate) reservations: Reservations,
    pub(crate) usage: Usage,
    pub(crate) turn: SchedulerTurn,

    pub(crate) recovery: Recovery,
    pub(crate) outbox: Outbox,
    pub(crate) counters: Counters,
}

impl Cluster {
    /// `now` becomes part of every application's id. Whoever follows the changes starts from [`Cluster::snapshot`].
    pub fn new(settings: Settings, now: Time) -> Self {
        let mut cluster = Cluster { settings, ..Cluster::default() };
        cluster.set_time(now);
        cluster.recovery.started = now;
        cluster.partitions.add_label("", true);
        cluster
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn started(&self) -> Time {
        self.recovery.started
    }

    /// When [`Cluster::expire`] will next have something to do.
    pub fn next_deadline(&self) -> Option<Time> {
        self.deadlines.next()
    }

    pub fn expire(&mut self) {
        while let Some(timer) = self.deadlines.pop_due(self.clock.now()) {
            match timer {
                Timer::NodeSilent(node) => self.node_event(node, NodeEvent::Expire),
                Timer::DrainOver(node) => self.node_event(node, NodeEvent::Decommission),
                Timer::OvercommitOver(node) => self.end_overcommit(node),
                Timer::ForgetNode(node) => self.forget_node(node),
                Timer::MasterSilent(app) => self.expire_master(app),
                Timer::LifetimeOver(app) => {
                    let diagnostics =
                        "Application is killed by ResourceManager as it has exceeded the lifetime period.";
                    self.end_attempt(app, AttemptEvent::Kill, diagnostics.into());
                }
                Timer::PauseOver => {
                    tracing::warn!("scheduling resumes without {} of the nodes", self.recovery.away.len())
                }
                Timer::GangOverdue(ask) => self.gang_is_overdue(ask),
                Timer::ReservationOver(id) => self.drop_reservation(id),
                Timer::UsageDue => self.publish_usage(),
                Timer::NodesOverdue => self.give_up_on_all(),
                Timer::NeverStarted(node) => self.expire_unstarted(node),
                Timer::VerdictsOver(class) => self.hooks.classes.make_due(class),
                Timer::TenureOver => self.hooks.classes.may_place = true,
                Timer::LimitsEased => self.review_withheld(),
            }
        }
    }

    pub fn take_effects(&mut self) -> Effects {
        std::mem::take(&mut self.outbox.effects)
    }

    /// How many events have come in a state that has no place for them.
    pub fn invalid_transitions(&self) -> u64 {
        self.counters.invalid_transitions.count()
    }

    pub(crate) fn next_sequence(&mut self) -> u64 {
        self.counters.last_sequence += 1;
        self.counters.last_sequence
    }
}
