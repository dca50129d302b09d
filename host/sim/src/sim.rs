//! Drives a manager with no network, and has stand-ins for those who call it.

use std::collections::BTreeMap;
use std::sync::Arc;

use heddle_config::Config;
use heddle_core::exit::Exit;
use heddle_core::{
    Allocate, Amounts, Answer, AppId, AttemptId, ContainerId, Error, Grant, Item, NodeId, Registered, Registration,
    Rejection, Report, Saved, Submission, Time, Verdict,
};
use heddle_manager_core::{Command, FromReply, Heard, Manager, Outcome, PluginCommand, Start};
use heddle_runtime::{Progress, Rebuild, Refused, Runtime};
use heddle_site::Groups;

use crate::driving::{self, START, at};

/// How long a round of heartbeats takes, and how many in a row must change nothing for the cluster to have settled.
const ROUND_MS: u64 = 10;
const QUIET_ROUNDS: u32 = 25;

/// A scheduler that still has work after this many turns at one instant is taken to be spinning.
const MAX_TURNS: u32 = 100_000;

pub struct Sim {
    /// At most one command is open at a time, so a reply needs no ticket.
    pub manager: Manager<()>,
    /// A store whose writes take no time. It stays empty unless the cluster has been restored from one.
    pub records: BTreeMap<Item, Saved>,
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
        Sim::start_at(runtime, config, START)
    }

    /// As [`Sim::start`], with the clock at this time since 1970.
    pub fn start_at(runtime: &Runtime, config: Config, now_ms: Time) -> Result<Sim, Refused> {
        let (settings, host_lists) = (heddle_site::settings(&config)?, heddle_site::host_lists(&config)?);
        let groups = Groups::read(&config)?;
        let (manager, warnings) =
            driving::start(Start { settings, host_lists, ..Start::default() }, now_ms, runtime, config, Vec::new())?;
        Ok(Sim {
            manager,
            records: BTreeMap::new(),
            nodes: BTreeMap::new(),
            masters: BTreeMap::new(),
            warnings,
            recoveries: 0,
            groups,
        })
    }

    /// `R` is what the command's documentation says that it gives. If that has to wait, the scheduler gets its turns.
    pub fn command<R: FromReply>(&mut self, command: Command) -> Result<R, Error> {
        let outcome = self.manager.take((), command).map(|((), outcome)| outcome).or_else(|| self.take_steps());
        driving::open(outcome.expect("no command waits for time to pass"))
    }

    /// Rebuilds the plugins from a snapshot, as a refresh of the queues does.
    pub fn refresh(&mut self, config: Config) -> Result<(), Refused> {
        let groups = Groups::read(&config)?;
        let rebuild = self.plugins(PluginCommand::BeginRefresh(Some(Box::new(config))));
        self.warnings = self.rebuild(rebuild)?;
        self.groups = groups;
        Ok(())
    }

    fn plugins<R: FromReply>(&mut self, command: PluginCommand) -> R {
        self.command(Command::Plugins(command)).expect("only an amendment is refused before its rebuild")
    }

    fn rebuild(&mut self, mut rebuild: Box<Rebuild>) -> Result<Vec<heddle_config::Error>, Refused> {
        loop {
            rebuild.work();
            match self.plugins(PluginCommand::Advance(rebuild)) {
                Progress::More(more) => rebuild = more,
                Progress::Done(outcome) => return outcome,
            }
        }
    }

    fn hear(&mut self, command: Command) -> Verdict {
        self.command::<Heard>(command).expect("a node's refusal is a verdict").verdict
    }

    pub fn caller(&self, user: &str) -> heddle_core::Caller {
        self.groups.caller(user)
    }

    /// An empty `rack` is the default one. The error is the manager's reason.
    pub fn add_node(&mut self, id: &NodeId, rack: &str, size: Amounts) -> Result<(), String> {
        self.register_node(id, Registration { rack: rack.into(), size, ..Registration::default() })
    }

    /// As [`Sim::add_node`], for a node that has devices or attributes.
    pub fn register_node(&mut self, id: &NodeId, registration: Registration) -> Result<(), String> {
        let registration = Registration { version: env!("CARGO_PKG_VERSION").into(), ..registration };
        let verdict = self.hear(Command::RegisterNode { node: id.clone(), registration: Box::new(registration) });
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
        let response_id = node.response_id;
        let verdict = self.hear(Command::Heartbeat { node: id.clone(), response_id, report, renewed_digest: 0 });
        let node = self.nodes.entry(id.clone()).or_default();
        match &verdict {
            Verdict::Normal(orders) => node.response_id = orders.response_id,
            Verdict::Resync(_) | Verdict::Shutdown(_) => node.silent = true,
        }
        verdict
    }

    /// Submits, and registers the AM if it is unmanaged.
    pub fn submit(&mut self, user: &str, submission: Submission) -> Result<AppId, Error> {
        let (caller, unmanaged) = (self.caller(user), submission.master.is_none());
        let submission = Box::new(submission);
        let app: AppId = self.command(Command::Submit { caller, submission, tokens: None, with_view: false })?;
        if unmanaged {
            self.register(AttemptId { app, number: 1 })?;
        }
        Ok(app)
    }

    /// Starts playing the AM of `attempt`.
    pub fn register(&mut self, attempt: AttemptId) -> Result<(), Error> {
        let kept =
            self.command::<Box<Registered>>(Command::RegisterMaster { attempt, registration: Box::default() })?.kept;
        let held = kept.into_iter().map(|grant| (grant.id, grant)).collect();
        self.masters.insert(
            attempt.app,
            Master { attempt, held, exits: Vec::new(), rejected: Vec::new(), last_answer: Arc::default() },
        );
        Ok(())
    }

    /// Makes a call as the application's AM. If the scheduler takes more turns at this instant than the one that the
    /// call waits for, the AM calls again, and the answer has the news of both.
    pub fn allocate(&mut self, app: AppId, call: Allocate) -> Result<Arc<Answer>, Error> {
        let master = self.masters.get(&app).ok_or_else(|| Error::AttemptGone(format!("{app} has no AM")))?;
        let (attempt, response_id) = (master.attempt, master.last_answer.response_id);
        let mut outcome = self.call(attempt, Allocate { response_id, ..call });
        if let Ok(first) = &outcome
            && self.manager.cluster.has_news(attempt)
        {
            let second = self.call(attempt, Allocate { response_id: first.response_id, ..Allocate::default() });
            outcome = second.map(|second| Arc::new(joined(first, &second)));
        }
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

    fn call(&mut self, attempt: AttemptId, call: Allocate) -> Result<Arc<Answer>, Error> {
        self.command(Command::Allocate { attempt, call, wait_ms: 0 })
    }

    /// Takes steps until the manager wants no more at this instant, and rebuilds the scheduler if it is down.
    ///
    /// # Panics
    /// If it never stops wanting them.
    pub fn schedule(&mut self) {
        self.take_steps();
    }

    /// Gives the reply to the command that was open, if one was.
    fn take_steps(&mut self) -> Option<Outcome> {
        let (now, mut reply) = (self.manager.now().steady, None);
        for _ in 0..MAX_TURNS {
            let ready = self.manager.end_step();
            if let Some(writes) = ready.writes {
                for (item, saved) in writes.items {
                    match saved {
                        Some(saved) => self.records.insert(item, saved),
                        None => self.records.remove(&item),
                    };
                }
                self.manager.take((), Command::Stored(writes.mark));
            }
            reply = ready.replies.into_iter().chain(self.manager.take_replies()).map(|((), it)| it).next().or(reply);
            if ready.needs_recovery
                && let Some(rebuild) = self.plugins::<Option<Box<Rebuild>>>(PluginCommand::BeginRecovery)
            {
                self.recoveries += 1;
                // A refusal leaves it down, with a later time for the next try.
                let _ = self.rebuild(rebuild);
            } else if ready.next_deadline.is_none_or(|due| due > now) {
                return reply;
            }
        }
        panic!("the scheduler is spinning");
    }

    /// Every node and AM heartbeats once, and `ms` pass. Says whether any AM gained or lost a container.
    pub fn round(&mut self, ms: u64) -> bool {
        let mut running: BTreeMap<_, _> =
            self.nodes.iter().filter(|(_, node)| !node.silent).map(|(id, _)| (id.clone(), Vec::new())).collect();
        let managed = self.masters.keys().filter_map(|&app| self.manager.cluster.app(app).ok()?.record.attempts.back());
        let own = managed.filter_map(|attempt| attempt.master.as_ref().map(|(id, node)| (*id, node)));
        let held = self.masters.values().flat_map(|master| master.held.values()).map(|grant| (grant.id, &grant.node));
        for (id, node) in held.chain(own) {
            running.entry(node.clone()).and_modify(|containers| containers.push(id));
        }
        for (id, containers) in running {
            self.heartbeat(&id, containers);
        }
        self.manager.begin_step(at(self.manager.now().steady + ms));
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

fn joined(first: &Answer, second: &Answer) -> Answer {
    Answer {
        granted: [&first.granted[..], &second.granted].concat(),
        completed: [&first.completed[..], &second.completed].concat(),
        resized: [&first.resized[..], &second.resized].concat(),
        resize_errors: [&first.resize_errors[..], &second.resize_errors].concat(),
        rejected: [&first.rejected[..], &second.rejected].concat(),
        updated_nodes: [&first.updated_nodes[..], &second.updated_nodes].concat(),
        ..second.clone()
    }
}
