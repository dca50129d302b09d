//! The `capacity` scheduler: YARN's CapacityScheduler, driven by asks and free room instead of by heartbeats.
//!
//! - `config` reads the settings. `tree`, `shares` and `on_demand` turn them into queues and their dues.
//! - `events` and `accounts` count what each queue, user and application has, from the host's changes alone.
//! - `lanes` keeps the asks that could be served in order.
//! - `allocate` offers the best ask a node, within `limits` and by `locality`; `holds` keeps nodes for large asks.
//! - `gangs` grants groups of containers whole, and `reservations` promises room ahead of time.
//! - `admission` and `activation` let applications in, `preemption` takes room back, `report` and `explain` answer
//!   questions.
//!
//! An ask that cannot be served leaves the order until the event that could help it, so it costs nothing meanwhile.

mod accounts;
mod activation;
mod admission;
mod allocate;
mod config;
mod events;
mod explain;
mod gang_lines;
mod gangs;
mod holds;
mod lanes;
mod limits;
mod locality;
mod on_demand;
mod order;
mod preemption;
mod report;
mod reservations;
mod shares;
mod slab;
mod sorting;
mod timers;
mod tree;

use std::collections::BTreeSet;

use heddle_plugin_sdk::scheduler::{
    Admission, AppId, AskId, Event, Gangs, Plan, Reason, Request, Resources, Rooms, Round, Scheduler, Share, Slot,
    Table, View,
};
use heddle_plugin_sdk::{Invalid, Plugin, Queue, Settings, Severity, Submission, Time};

use accounts::{Account, CountedAsk, User, UserId};
use config::Config;
use slab::Slab;
use timers::Timer;

pub struct Capacity {
    config: Config,
    tree: tree::Tree,
    pools: shares::Pools,
    users: Slab<UserId, User>,
    /// An application whose queue is not in the tree has no account, and gets nothing.
    apps: Table<AppId, Account>,
    asks: Table<AskId, CountedAsk>,
    lanes: Vec<lanes::AskLane>,
    stale: order::Stale,
    rooms: Rooms,
    holds: holds::Holds,
    gangs: Gangs,
    gang_lines: gang_lines::WaitingGangs,
    /// The asks that have a constraint, and the version of the tags when they were last woken.
    constrained: BTreeSet<AskId>,
    seen_tags: u64,
    reservations: reservations::Reservations,
    activation: activation::Activation,
    preemption: preemption::Preemption,
    timers: timers::Timers,
    /// Whether the host's list of queues is out of date.
    queues_changed: bool,
}

impl Plugin for Capacity {
    const SUMMARY: &str = "Shares the cluster through a tree of queues, as YARN's CapacityScheduler does";
    const HADOOP_PREFIXES: &[&str] = config::HADOOP_PREFIXES;

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        let config = Config::read(settings);
        let node_order = config.open_node_order();
        let queues = config.read_queues();
        config.report(settings);
        let mut tree = tree::Tree::default();
        // The host discards an instance that has noted an error, and a queue's order may be what is wrong.
        if settings.notes().iter().all(|note| note.severity != Severity::Error) {
            for queue in queues {
                tree.insert(queue, 0).map_err(|cause| Invalid::new("", cause))?;
            }
        }
        Ok(Capacity {
            rooms: Rooms::new(config.calculator, node_order),
            gangs: Gangs::new(config.gang_patience_ms),
            gang_lines: Default::default(),
            constrained: BTreeSet::new(),
            seen_tags: 0,
            reservations: Default::default(),
            config,
            tree,
            pools: Default::default(),
            users: Slab::default(),
            apps: Table::default(),
            asks: Table::default(),
            lanes: Vec::new(),
            stale: Default::default(),
            holds: Default::default(),
            activation: Default::default(),
            preemption: Default::default(),
            timers: Default::default(),
            queues_changed: false,
        })
    }
}

impl Scheduler for Capacity {
    fn changed(&mut self, view: &View, event: &Event) {
        self.hear(view, event);
    }

    fn schedule(&mut self, round: &mut Round<'_>) -> Option<Time> {
        while let Some(timer) = self.timers.pop_due(round.now()) {
            self.ring(round.view(), timer);
        }
        self.settle_shares(round.view());
        self.activate_apps(round);
        self.review_gangs(round);
        self.review_constraints(round.view());
        self.review_claims();
        self.allocate(round);
        if self.preempt_if_due(round) {
            self.allocate(round);
        }
        if std::mem::take(&mut self.queues_changed) {
            round.queues_changed();
        }
        if round.is_spent() {
            return Some(round.now());
        }
        let preemption = self.next_preemption(round.now());
        [self.timers.next(), preemption, self.gangs.next_review(), self.reservations.next_change]
            .into_iter()
            .flatten()
            .min()
    }

    fn admit(&mut self, view: &View, submission: &Submission, existing: Option<AppId>) -> Result<Admission, String> {
        self.settle_shares(view);
        self.decide_admission(view, submission, existing)
    }

    fn queues(&mut self, _: &View) -> Vec<Queue> {
        self.describe_queues()
    }

    fn shares(&mut self, view: &View) -> Vec<Share> {
        self.settle_shares(view);
        self.describe_shares(view)
    }

    fn headroom(&mut self, view: &View, app: AppId) -> Resources {
        self.settle_shares(view);
        self.headroom_of(view, app)
    }

    fn explain(&mut self, view: &View, app: AppId) -> Option<Reason> {
        self.settle_shares(view);
        self.why_waiting(view, app)
    }

    fn plans(&mut self, _: &View) -> Vec<Plan> {
        self.describe_plans()
    }

    fn fit(&mut self, view: &View, request: &Request) -> Result<Vec<Slot>, String> {
        self.settle_shares(view);
        self.fit_reservation(view.now(), request)
    }
}

impl Capacity {
    fn ring(&mut self, view: &View, timer: Timer) {
        match timer {
            Timer::RankApp(app) => self.rerank_app(app),
            Timer::RankQueue(queue, partition) => self.rerank_queue(queue, partition),
            Timer::Locality(ask) => self.wake_ask(ask),
            Timer::IdleQueue(queue) => self.remove_if_idle(view, queue),
            Timer::Activation => self.activation.retry_all(),
        }
    }
}

heddle_plugin_sdk::export!(scheduler Capacity);
