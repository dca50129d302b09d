//! Owns the thread that drives the manager. It gives the manager the time and a batch of commands, and then does what
//! the step's [`Ready`] says. It decides nothing about the cluster, and never waits for I/O.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, panic, process, thread};

use heddle_core::hooks::ReviewNote;
use heddle_core::{Cluster, Verdict};
use heddle_manager_core::{Command, Error, Heard, MAX_STEP_GAP_MS, Manager, Now, Outcome, Ready, Reply};
use heddle_proto::v1;
use heddle_runtime::Kind;
use heddle_store::Batch;
use heddle_transport::{now_ms, steady_ms};
use rustix::time::{ClockId, clock_gettime};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::agents::{AgentLink, Agents};
use crate::durable::{ToWriter, Work};
use crate::history::{self, NodeNews, Recorder};
use crate::plugins::NodeCondition;

/// Senders wait while a queue is full.
const QUEUE_CAPACITY: usize = 4096;
const MAX_URGENT_PER_STEP: usize = 1024;
/// A step starts nothing more from the normal queue after this long.
const NORMAL_BUDGET: Duration = Duration::from_millis(5);

/// Plugins run on this thread, and Wasmtime lets them use 512 KiB of its stack.
const STACK_BYTES: usize = 8 << 20;

pub type ReplyTo<T> = oneshot::Sender<Result<T, Error>>;

/// `None` if nobody waits for the reply.
pub type Ticket = Option<oneshot::Sender<Outcome>>;

/// All that the loop can be sent: commands for the manager, and requests for what the loop keeps beside it.
pub enum Message {
    Command(Command, Ticket),
    /// A node's registration or heartbeat. The rest counts only if the manager accepts the node.
    FromNode {
        command: Command,
        ticket: Ticket,
        news: NodeNews,
        link: Option<AgentLink>,
    },
    /// A command that needs the scheduler. While that is being rebuilt, the command is given back.
    ToAdmit {
        command: Command,
        ticket: Ticket,
        give_back: oneshot::Sender<Command>,
    },
    /// A [`Command::TakeOver`], with the writer for the new term.
    TakeOver(Command, ToWriter),
    /// Stores records that are not the ledger's, with one try.
    Store(Batch, ReplyTo<()>),
    /// The history takes the request once it has been told all that has happened so far.
    AskHistory(history::Request, ReplyTo<()>),
    AgentPlugins(ReplyTo<Vec<v1::Plugin>>),
    NodesWithPlugins(ReplyTo<Vec<String>>),
    /// How each agent stands with the version of a plugin that is on trial.
    NodeConditions {
        plugin: (Kind, String),
        digest: String,
        reply: ReplyTo<Vec<NodeCondition>>,
    },
    WakeAgents,
    /// The processor time of the loop's thread.
    CpuTime(ReplyTo<Duration>),
}

impl Message {
    fn is_urgent(&self) -> bool {
        match self {
            Message::Command(command, _) | Message::FromNode { command, .. } | Message::TakeOver(command, _) => {
                command.is_urgent()
            }
            _ => false,
        }
    }
}

pub struct Inbox {
    urgent: mpsc::Sender<Message>,
    normal: mpsc::Sender<Message>,
}

impl Inbox {
    /// After the loop has stopped, the message is dropped.
    pub async fn send(&self, message: Message) {
        let queue = if message.is_urgent() { &self.urgent } else { &self.normal };
        let _ = queue.send(message).await;
    }
}

/// The manager, and the ends of the channels that its output goes to.
pub struct Driver {
    pub manager: Manager<Ticket>,
    /// `None` without a store, and on standby. Dropping it ends the writer.
    pub writer: Option<ToWriter>,
    pub history: Recorder,
    pub agents: Agents,
    /// Notified while the scheduler is down and a rebuild is due.
    pub scheduler_down: Arc<Notify>,
    /// What admission plugins have changed or refused, for the audit log.
    pub reviews: mpsc::Sender<Vec<ReviewNote>>,
}

pub fn spawn(driver: Driver, stop: CancellationToken) -> io::Result<Inbox> {
    let (to_urgent, urgent) = mpsc::channel(QUEUE_CAPACITY);
    let (to_normal, normal) = mpsc::channel(QUEUE_CAPACITY);
    let mut timers = tokio::runtime::Builder::new_current_thread();
    thread::Builder::new().name("manager-loop".into()).stack_size(STACK_BYTES).spawn(move || {
        let event_loop = Loop { driver, urgent, normal };
        let run = || timers.enable_time().build().expect("timers need no resource").block_on(event_loop.run(stop));
        // A manager that holds its port and answers nothing is worse than one that its supervisor restarts.
        if panic::catch_unwind(panic::AssertUnwindSafe(run)).is_err() {
            process::abort();
        }
    })?;
    Ok(Inbox { urgent: to_urgent, normal: to_normal })
}

struct Loop {
    driver: Driver,
    urgent: mpsc::Receiver<Message>,
    normal: mpsc::Receiver<Message>,
}

impl Loop {
    async fn run(mut self, stop: CancellationToken) {
        let mut deadline = self.driver.manager.next_deadline();
        while !stop.is_cancelled() {
            let latest = self.driver.manager.now().steady + MAX_STEP_GAP_MS;
            let first = match deadline.map_or(latest, |due| due.min(latest)).saturating_sub(steady_ms()) {
                0 => None,
                wait_ms => tokio::select! {
                    biased;
                    Some(message) = self.urgent.recv() => Some(message),
                    Some(message) = self.normal.recv() => Some(message),
                    () = tokio::time::sleep(Duration::from_millis(wait_ms)) => None,
                    () = stop.cancelled() => None,
                },
            };
            let ready = self.step(first);
            deadline = ready.next_deadline;
            self.driver.carry_out(ready);
        }
    }

    fn step(&mut self, first: Option<Message>) -> Ready<Ticket> {
        let driver = &mut self.driver;
        driver.manager.begin_step(Now { steady: steady_ms(), wall: now_ms() });
        let urgent = std::iter::from_fn(|| self.urgent.try_recv().ok()).take(MAX_URGENT_PER_STEP);
        first.into_iter().chain(urgent).for_each(|message| driver.take(message));
        let began = Instant::now();
        while began.elapsed() < NORMAL_BUDGET
            && let Ok(message) = self.normal.try_recv()
        {
            driver.take(message);
        }
        // They need not wait for the scheduler's turn.
        driver.manager.take_replies().for_each(send);
        driver.manager.end_step()
    }
}

fn send((ticket, outcome): (Ticket, Outcome)) {
    if let Some(ticket) = ticket {
        let _ = ticket.send(outcome);
    }
}

/// A command is not carried out if its caller has given up.
fn is_abandoned(ticket: &Ticket) -> bool {
    ticket.as_ref().is_some_and(oneshot::Sender::is_closed)
}

impl Driver {
    fn take(&mut self, message: Message) {
        match message {
            Message::Command(_, ticket) | Message::FromNode { ticket, .. } | Message::ToAdmit { ticket, .. }
                if is_abandoned(&ticket) => {}
            Message::ToAdmit { command, give_back, .. } if !self.manager.can_admit() => _ = give_back.send(command),
            Message::Command(command, ticket) | Message::ToAdmit { command, ticket, .. } => {
                self.manager.take(ticket, command).into_iter().for_each(send);
            }
            Message::FromNode { command, ticket, news, link } => self.hear_node(command, ticket, news, link),
            Message::TakeOver(command, writer) => {
                self.end_term();
                self.manager.take(None, command);
                self.writer = Some(writer);
            }
            Message::Store(batch, reply) => match (self.manager.role().check_active(), &self.writer) {
                (Ok(()), Some(writer)) => _ = writer.send(Work::Other(batch, reply)),
                (outcome, _) => _ = reply.send(outcome),
            },
            Message::AskHistory(request, reply) => {
                _ = reply.send(self.manager.role().check_active().map(|()| self.history.ask(request)));
            }
            Message::AgentPlugins(reply) => _ = reply.send(self.active_cluster().map(|it| self.agents.plugins(it))),
            Message::NodesWithPlugins(reply) => {
                _ = reply.send(self.active_cluster().map(|it| self.agents.with_plugins(it)));
            }
            Message::NodeConditions { plugin, digest, reply } => {
                _ = reply.send(self.active_cluster().map(|it| self.agents.conditions(it, &plugin, &digest)));
            }
            Message::WakeAgents => self.agents.wake_all(),
            Message::CpuTime(reply) => {
                _ = reply.send(Ok(clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()));
            }
        }
    }

    fn active_cluster(&self) -> Result<&Cluster, Error> {
        self.manager.role().check_active().map(|()| &self.manager.cluster)
    }

    fn hear_node(&mut self, command: Command, ticket: Ticket, mut news: NodeNews, link: Option<AgentLink>) {
        if !news.is_empty() {
            news.last_heard = self.manager.cluster.last_heard(&news.node);
        }
        let Some((ticket, outcome)) = self.manager.take(ticket, command) else { return };
        if let Ok(Reply::Heard(Heard { verdict: Verdict::Normal(_), .. })) = &outcome {
            if let Some(link) = link {
                self.agents.heard(&news.node, link);
            }
            self.history.hear(news);
        }
        send((ticket, outcome));
    }

    fn carry_out(&mut self, ready: Ready<Ticket>) {
        if let Some((writes, writer)) = ready.writes.zip(self.writer.as_ref()) {
            let _ = writer.send(Work::Ledger(writes));
        }
        ready.replies.into_iter().for_each(send);
        let reviews = ready.reviews.len();
        if reviews > 0 && self.reviews.try_send(ready.reviews).is_err() {
            tracing::error!("the audit log is behind, and lacks {reviews} decisions of admission plugins");
        }
        if !self.manager.role().is_active() {
            return self.end_term();
        }
        self.history.hand_over(&self.manager.cluster, ready.history);
        self.agents.wake(&ready.wake_nodes, &self.manager.cluster);
        if ready.needs_recovery {
            self.scheduler_down.notify_one();
        }
    }

    /// The agents are woken so that they learn of it at once.
    fn end_term(&mut self) {
        self.writer = None;
        self.history.stand_by();
        std::mem::take(&mut self.agents).wake_all();
    }
}
