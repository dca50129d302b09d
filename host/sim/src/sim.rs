//! A manager without its network, and stand-ins for those who call it.

use std::collections::BTreeMap;
use std::sync::Arc;

use heddle_config::Config;
use heddle_core::exit::Exit;
use heddle_core::{
    Allocate, Amounts, Answer, AppId, AttemptId, Cluster, ContainerId, Endpoint, Error, Grant, NodeId, Registration,
    Rejection, Report, Submission, Time, Verdict,
};
use heddle_runtime::{Policies, Refused, Runtime};
use heddle_site::Groups;

const START: Time = 1_700_000_000_000;

/// How long a round of heartbeats takes, and how many in a row must change nothing for the cluster to have settled.
const ROUND_MS: u64 = 10;
const QUIET_ROUNDS: u32 = 25;

/// A scheduler that still has work after this many turns at one instant is taken to be spinning.
const MAX_TURNS: u32 = 100_000;

pub struct Sim {
    pub cluster: Cluster,
    pub policies: Policies,
    pub nodes: BTreeMap<NodeId, Node>,
    /// Those whose attempts are live.
    pub masters: BTreeMap<AppId, Master>,
    /// From the last start or refresh.
    pub warnings: Vec<heddle_config::Error>,
    /// How often the scheduler has failed and been rebuilt.
    pub recoveries: u32,
    groups: Groups,
}

/// Reports as running whatever the AMs hold on it.
#[derive(Default)]
pub struct Node {
    pub response_id: u32,
    pub unhealthy: bool,
    /// It sends no heartbeats. It falls silent by itself when told to resync or shut down.
    pub silent: bool,
}

/// An unmanaged AM.
pub struct Master {
    pub attempt: AttemptId,
    pub held: BTreeMap<ContainerId, Grant>,
    pub exits: Vec<(ContainerId, Exit)>,
    pub rejected: Vec<Rejection>,
    pub last_answer: Arc<Answer>,
}

impl Sim {
    /// Fails where a manager would refuse to start.
    pub fn start(runtime: &Runtime, config: Config) -> Result<Sim, Refused> {
        let mut cluster = Cluster::new(heddle_site::settings(&config)?, START);
        cluster.start_with_host_lists(heddle_site::host_lists(&config)?);
        let groups = Groups::read(&config)?;
        let (policies, warnings) = Policies::start(runtime, config, &mut cluster)?;
        Ok(Sim { cluster, policies, nodes: BTreeMap::new(), masters: BTreeMap::new(), warnings, recoveries: 0, groups })
    }

    /// Rebuilds the plugins from a snapshot, as a refresh of the queues does.
    pub fn refresh(&mut self, config: Config) -> Result<(), Refused> {
        let groups = Groups::read(&config)?;
        let rebuild = self.policies.refresh(&self.cluster, config);
        self.warnings = self.policies.rebuild_now(&mut self.cluster, rebuild)?;
        self.groups = groups;
        Ok(())
    }

    pub fn caller(&self, user: &str) -> heddle_core::Caller {
        self.groups.caller(user)
    }

    /// An empty `rack` is the default one. The error is the manager's reason.
    pub fn add_node(&mut self, id: &NodeId, rack: &str, size: Amounts) -> Result<(), String> {
        let version = env!("CARGO_PKG_VERSION").into();
        let registration = Registration { rack: rack.into(), version, size, ..Registration::default() };
        let verdict = self.cluster.register_node(id, registration);
        self.nodes.insert(id.clone(), Node { silent: !matches!(verdict, Verdict::Normal(_)), ..Node::default() });
        match verdict {
            Verdict::Normal(_) => Ok(()),
            Verdict::Resync(reason) | Verdict::Shutdown(reason) => Err(reason),
        }
    }

    pub fn heartbeat(&mut self, id: &NodeId, running: Vec<ContainerId>) -> Verdict {
        let node = self.nodes.entry(id.clone()).or_default();
        let report = Report {
            unhealthy: node.unhealthy.then(|| "bad disk".into()),
            containers: running.into_iter().map(|id| (id, None)).collect(),
            ..Report::default()
        };
        let verdict = self.cluster.heartbeat(id, node.response_id, report);
        match &verdict {
            Verdict::Normal(orders) => node.response_id = orders.response_id,
            Verdict::Resync(_) | Verdict::Shutdown(_) => node.silent = true,
        }
        verdict
    }

    /// Submits, and registers the AM if it is unmanaged.
    pub fn submit(&mut self, user: &str, submission: Submission) -> Result<AppId, Error> {
        let (caller, unmanaged) = (self.caller(user), submission.master.is_none());
        let app = self.cluster.submit(&mut self.policies, &caller, submission)?;
        if unmanaged {
            self.register(AttemptId { app, number: 1 })?;
        }
        Ok(app)
    }

    /// Starts playing the AM of `attempt`.
    pub fn register(&mut self, attempt: AttemptId) -> Result<(), Error> {
        let kept = self.cluster.register_master(attempt, Endpoint::default())?.kept;
        let held = kept.into_iter().map(|grant| (grant.id, grant)).collect();
        self.masters.insert(
            attempt.app,
            Master { attempt, held, exits: Vec::new(), rejected: Vec::new(), last_answer: Arc::default() },
        );
        Ok(())
    }

    /// Makes one call as the application's AM, with the scheduler's turns between the ask and the answer.
    pub fn allocate(&mut self, app: AppId, call: Allocate) -> Result<Arc<Answer>, Error> {
        let master = self.masters.get(&app).ok_or_else(|| Error::AttemptGone(format!("{app} has no AM")))?;
        let (attempt, response_id) = (master.attempt, master.last_answer.response_id);
        let outcome = self.cluster.ask(attempt, Allocate { response_id, ..call }).and_then(|_| {
            self.schedule();
            self.cluster.answer(&mut self.policies, attempt)
        });
        match (&outcome, self.masters.get_mut(&app)) {
            (Ok(answer), Some(master)) => {
                let granted = answer.granted.iter().chain(&answer.resized);
                master.held.extend(granted.map(|grant| (grant.id, grant.clone())));
                answer.completed.iter().for_each(|(id, _)| drop(master.held.remove(id)));
                master.exits.extend(answer.completed.iter().cloned());
                master.rejected.extend(answer.rejected.iter().cloned());
                master.last_answer = answer.clone();
            }
            (Err(Error::AttemptGone(_)), _) => drop(self.masters.remove(&app)),
            _ => {}
        }
        outcome
    }

    /// Gives the scheduler turns until it wants no more at this instant, and rebuilds it if it is down.
    ///
    /// # Panics
    /// If it never stops wanting them.
    pub fn schedule(&mut self) {
        let now = self.cluster.now();
        for turn in 0.. {
            assert!(turn < MAX_TURNS, "the scheduler is spinning");
            if self.policies.recovery_due().is_some_and(|due| due <= now) {
                self.recoveries += 1;
                let rebuild = self.policies.recover(&self.cluster);
                // A refusal leaves it down, with a later time for the next try.
                let _ = self.policies.rebuild_now(&mut self.cluster, rebuild);
            } else if self.policies.next_turn(&self.cluster).is_some_and(|due| due <= now) {
                self.policies.take_turn(&mut self.cluster);
            } else {
                break;
            }
        }
        self.cluster.take_effects();
    }

    /// Every node and AM heartbeats once, and `ms` pass. Says whether any AM gained or lost a container.
    pub fn round(&mut self, ms: u64) -> bool {
        let mut running: BTreeMap<_, _> =
            self.nodes.iter().filter(|(_, node)| !node.silent).map(|(id, _)| (id.clone(), Vec::new())).collect();
        let managed = self.masters.keys().filter_map(|&app| self.cluster.app(app).ok()?.record.attempts.back());
        let own = managed.filter_map(|attempt| attempt.master.as_ref().map(|(id, node)| (*id, node)));
        let held = self.masters.values().flat_map(|master| master.held.values()).map(|grant| (grant.id, &grant.node));
        for (id, node) in held.chain(own) {
            running.entry(node.clone()).and_modify(|containers| containers.push(id));
        }
        for (id, containers) in running {
            self.heartbeat(&id, containers);
        }
        self.cluster.set_time(self.cluster.now() + ms);
        self.cluster.expire();
        self.schedule();
        let apps: Vec<_> = self.masters.keys().copied().collect();
        let answers: Vec<_> = apps.into_iter().filter_map(|app| self.allocate(app, Allocate::default()).ok()).collect();
        answers.iter().any(|answer| !answer.granted.is_empty() || !answer.completed.is_empty())
    }

    /// Plays rounds until nothing changes.
    pub fn settle(&mut self) {
        let mut quiet = 0;
        while quiet < QUIET_ROUNDS {
            quiet = if self.round(ROUND_MS) { 0 } else { quiet + 1 };
        }
    }

    /// Plays rounds for `ms`.
    pub fn wait(&mut self, ms: u64) {
        for _ in 0..ms / ROUND_MS {
            self.round(ROUND_MS);
        }
    }
}
