//! The `fair` scheduler: YARN's FairScheduler, driven by asks and free room instead of by heartbeats.
//!
//! - `config` reads `fair-scheduler.xml` and the `yarn.scheduler.fair.` keys, and `admission` applies its placement rules.
//! - `tree` holds the queues, and `accounts` counts what each has, from the host's changes alone.
//! - `order` keeps the applications that want more in line, and `allocate` serves the first.
//! - `shares` works out fair shares, which `starting` uses for AMs and `preemption` to take room back.
//! - `report` answers questions.

mod accounts;
mod admission;
mod allocate;
mod config;
mod gang_lines;
mod order;
mod preemption;
mod report;
mod shares;
mod starting;
mod tree;

use std::collections::BTreeSet;

use heddle_plugin_sdk::scheduler::{
    Admission, AppId, Calculator, Event, Gangs, NodeId, Reason, Resources, Rooms, Round, Scheduler, Share, Table, View,
};
use heddle_plugin_sdk::{Invalid, Plugin, Queue, Settings, Submission, Time};

use config::Config;

pub struct Fair {
    config: Config,
    /// Every resource must fit on a node and under a maximum, whichever a policy compares by.
    calculator: Calculator,
    tree: tree::Tree,
    /// An application whose queue cannot be made has no account, and gets nothing.
    apps: Table<AppId, accounts::Account>,
    /// The size of the cluster that limits and ranks were last worked out for.
    total: Resources,
    shares_are_stale: bool,
    aside: order::Aside,
    starting: starting::Starting,
    rooms: Rooms,
    gangs: Gangs,
    gang_lines: gang_lines::WaitingGangs,
    held: BTreeSet<NodeId>,
    preemption: preemption::Preemption,
}

impl Plugin for Fair {
    const SUMMARY: &str = "Shares the cluster evenly by weight, as YARN's FairScheduler does";
    const HADOOP_PREFIXES: &[&str] = config::HADOOP_PREFIXES;

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        let (config, queues) = Config::read(settings)?;
        let calculator = Calculator::new(&config.types, true);
        Ok(Fair {
            rooms: Rooms::new(calculator, config::node_order(settings)?),
            gangs: Gangs::new(config.gang_patience_ms),
            gang_lines: Default::default(),
            tree: tree::Tree::new(queues),
            config,
            calculator,
            apps: Table::default(),
            total: Resources::ZERO,
            shares_are_stale: true,
            aside: Default::default(),
            starting: Default::default(),
            held: BTreeSet::new(),
            preemption: Default::default(),
        })
    }
}

impl Scheduler for Fair {
    fn changed(&mut self, view: &View, event: &Event) {
        self.rooms.hear(view, event);
        self.gangs.hear(event);
        self.hear_of_gangs(view, event);
        self.hear(view, event);
    }

    fn schedule(&mut self, round: &mut Round<'_>) -> Option<Time> {
        self.start_apps(round);
        self.settle_shares(round.view());
        self.review_gangs(round);
        let mut next = self.allocate(round);
        if self.preempt_if_due(round) {
            next = self.allocate(round);
        }
        if self.tree.sweep(round.now()) {
            round.queues_changed();
        }
        [next, self.next_preemption(), self.gangs.next_review(), self.tree.next_sweep].into_iter().flatten().min()
    }

    fn admit(&mut self, view: &View, submission: &Submission, existing: Option<AppId>) -> Result<Admission, String> {
        self.settle_shares(view);
        self.decide_admission(view, submission, existing)
    }

    fn queues(&mut self, _: &View) -> Vec<Queue> {
        self.tree.all().map(|queue| report::describe(&queue.config)).collect()
    }

    fn shares(&mut self, view: &View) -> Vec<Share> {
        self.settle_shares(view);
        self.describe_shares()
    }

    fn headroom(&mut self, view: &View, app: AppId) -> Resources {
        self.settle_shares(view);
        self.headroom_of(app)
    }

    fn explain(&mut self, view: &View, app: AppId) -> Option<Reason> {
        self.settle_shares(view);
        self.why_waiting(view, &view[app])
    }
}

heddle_plugin_sdk::export!(scheduler Fair);
