//! A small stand-in for the host, so that a scheduler can be tested natively with `cargo test`.
//!
//! It checks allocations as the host does, but has no ACLs, notice period or lifecycle.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use super::glue::Running;
use super::{App, AppId, AskId, ContainerId, Node, NodeId, Refusal, ResourceType, Resources, Scheduler, View};
use crate::bindings::changes::{self, Change};
use crate::bindings::proposals::Allocation;
use crate::bindings::types::Setting;
use crate::bindings::verdicts::{AskClass, FitChange, Membership, NodeVerdict};
use crate::order::{AppDetails, AppStanding, Key, NodeDetails, NodeStanding, Order, QueueStanding, Subject};
use crate::{Invalid, Settings, Severity, Submission, Time};

/// A scheduler and a cluster to try it on.
pub struct Bench<S> {
    running: Running<S>,
    ledger: Ledger,
    next_handle: u32,
}

impl<S: Scheduler> Bench<S> {
    /// An empty cluster with the default partition. Order plugins must have been [installed](install_order).
    pub fn new(mut settings: Settings) -> Result<Self, Invalid> {
        let scheduler = S::configure(&mut settings)?;
        if let Some(note) = settings.notes().iter().find(|note| note.severity == Severity::Error) {
            return Err(Invalid::new(&note.key, &note.message));
        }
        let oversubscribe = settings.needs().iter().any(|grant| grant == "oversubscribe");
        let ledger = Ledger { oversubscribe, ..Ledger::default() };
        let mut bench = Bench { running: Running { scheduler, view: View::default() }, ledger, next_handle: 0 };
        bench.apply(Change::PartitionSet(changes::Partition { id: 0, name: String::new(), exclusive: true }));
        Ok(bench)
    }

    /// The cluster as the scheduler sees it.
    pub fn view(&self) -> &View {
        &self.running.view
    }

    /// The scheduler, and the view to pass to its methods.
    pub fn parts(&mut self) -> (&mut S, &View) {
        (&mut self.running.scheduler, &self.running.view)
    }

    /// Adds an open node to the default partition and rack. The hosts are named `host0`, `host1` and so on.
    pub fn add_node(&mut self, size: Resources) -> NodeId {
        let id = self.view().nodes().len() as u32;
        let (host, rack) = (format!("host{id}"), "/default-rack".into());
        let node = changes::Node { id, host, rack, size: size.into(), partition: 0, open: true, attributes: vec![] };
        self.apply(Change::NodeSet(node));
        NodeId(id)
    }

    /// Submits an application with an unmanaged AM, if the scheduler admits it.
    pub fn submit(&mut self, user: &str, queue: &str) -> Result<AppId, String> {
        let submission = Submission { user: user.into(), queue: queue.into(), ..Submission::default() };
        let admission = self.running.scheduler.admit(&self.running.view, &submission, None)?;
        let id = self.view().apps().len() as u32;
        self.apply(Change::AppSet(changes::App {
            id,
            sequence: id.into(),
            queue: admission.queue,
            user: submission.user,
            groups: vec![],
            name: String::new(),
            tags: vec![],
            priority: admission.priority,
            submitted: self.view().now(),
            master_size: resource_types().iter().map(|kind| kind.minimum).collect(),
            master_partition: 0,
            unmanaged: true,
            active: false,
        }));
        Ok(AppId(id))
    }

    /// Adds an ask of priority 1 for any node of the default partition. The size is not rounded, as the host's is.
    pub fn ask(&mut self, app: AppId, count: u32, size: Resources) -> AskId {
        self.timed_ask(app, count, size, 0)
    }

    /// As [`Bench::ask`], with an expected run time.
    pub fn timed_ask(&mut self, app: AppId, count: u32, size: Resources, expected_run_ms: u64) -> AskId {
        let id = self.next_handle;
        self.next_handle += 1;
        self.apply(Change::AskAdded(changes::Ask {
            id,
            app: app.0,
            priority: 1,
            request_id: id.into(),
            count,
            size: size.into(),
            partition: 0,
            since: self.view().now(),
            expected_run_ms,
            master: false,
            node: None,
        }));
        AskId(id)
    }

    /// Does what a `fit` plugin would: gives each node a score for the ask, or with `None` a veto. Nodes that are added
    /// later are vetoed until this is called again.
    pub fn judge(&mut self, ask: AskId, score: impl Fn(&Node) -> Option<i64>) {
        let (class_id, mut changes) = (ask.0, Vec::new());
        if self.view()[ask].class.is_none() {
            changes.push(FitChange::ClassSet(AskClass { id: class_id, fleeting: false }));
            changes.push(FitChange::AskJoined(Membership { ask: ask.0, class_id }));
        }
        for node in self.view().nodes().values() {
            let score = score(node);
            let verdict = NodeVerdict { class_id, node: node.id.0, vetoed: score.is_none(), score: score.unwrap_or(0) };
            changes.push(FitChange::VerdictSet(verdict));
        }
        self.running.update_fit(self.view().now(), changes);
    }

    /// Ends a container, and tells the scheduler. It does nothing if the container has ended.
    pub fn finish(&mut self, container: ContainerId) {
        self.apply(Change::ContainerRemoved(container.0));
    }

    /// Gives the scheduler turns at `now` until it has nothing more to do, and says when it wants the next.
    pub fn schedule(&mut self, now: Time) -> Option<Time> {
        loop {
            let next = self.running.schedule(now, 1000, &self.ledger);
            let mut changes: Vec<_> = self.ledger.preempted.take().into_iter().map(Change::ContainerRemoved).collect();
            let rejected = self.ledger.rejected.take();
            let used_up = |ask: AskId| self.view()[ask].count == 0 || rejected.contains(&ask.0);
            let held = self.view().nodes().values().filter(|node| node.hold.is_some_and(|hold| used_up(hold.ask)));
            changes.extend(held.map(|node| Change::HoldRemoved(node.id.0)));
            let asks = self.view().asks().values();
            changes.extend(asks.filter(|ask| used_up(ask.id)).map(|ask| Change::AskRemoved(ask.id.0)));
            if changes.is_empty() && next.is_none_or(|next| next > now) {
                return next;
            }
            self.running.update(now, changes);
        }
    }

    fn apply(&mut self, change: Change) {
        self.running.update(self.view().now(), [change]);
    }
}

/// Stands where the `round` resource does in a real host.
#[derive(Default)]
pub(super) struct Ledger {
    oversubscribe: bool,
    allocations: Cell<u32>,
    preempted: RefCell<Vec<u32>>,
    rejected: RefCell<Vec<u32>>,
}

impl Ledger {
    pub fn check(&self, view: &View, ask: AskId, node: NodeId) -> Result<(), Refusal> {
        let size = view.asks().get(ask).ok_or(Refusal::Unknown)?.size;
        let free = view.nodes().get(node).ok_or(Refusal::Unknown)?.free();
        let fits = if self.oversubscribe { size.memory_mb() <= free.memory_mb() } else { size.fits_in(&free) };
        match (view.allows(ask, node), fits) {
            (false, _) => Err(Refusal::NotWanted),
            (true, false) => Err(Refusal::NoRoom),
            (true, true) => Ok(()),
        }
    }

    pub fn allocate(&self, _ask: u32, _node: u32) -> Result<Allocation, Refusal> {
        let container = self.allocations.replace(self.allocations.get() + 1);
        Ok(Allocation { container, sequence: container.into() })
    }

    pub fn activate(&self, _app: u32) -> Result<(), Refusal> {
        Ok(())
    }

    pub fn hold(&self, _ask: u32, _node: u32) -> Result<(), Refusal> {
        Ok(())
    }

    pub fn release_hold(&self, _node: u32) -> Result<(), Refusal> {
        Ok(())
    }

    pub fn notice(&self, _container: u32) -> Result<Time, Refusal> {
        Ok(0)
    }

    pub fn withdraw_notice(&self, _container: u32) -> Result<(), Refusal> {
        Ok(())
    }

    pub fn preempt(&self, container: u32) -> Result<(), Refusal> {
        self.preempted.borrow_mut().push(container);
        Ok(())
    }

    /// The bench has no `victim` plugin.
    pub fn rank_victims(&self, _containers: &[u32]) -> Option<Vec<u32>> {
        None
    }

    /// The bench has no gangs.
    pub fn disband(&self, _ask: u32) -> Result<(), Refusal> {
        Err(Refusal::NotWanted)
    }

    pub fn reject(&self, ask: u32, _reason: &str) -> Result<(), Refusal> {
        self.rejected.borrow_mut().push(ask);
        Ok(())
    }

    pub fn queues_changed(&self) {}
}

type OpenOrder = fn(&mut Settings) -> Result<Box<dyn AnyOrder>, Invalid>;

thread_local! {
    static ORDERS: RefCell<HashMap<String, OpenOrder>> = RefCell::default();
    static TYPES: RefCell<Vec<ResourceType>> = RefCell::new(vec![
        ResourceType { name: "memory-mb".into(), unit: "Mi".into(), minimum: 1024, maximum: 8192 },
        ResourceType { name: "vcores".into(), unit: String::new(), minimum: 1, maximum: 4 },
    ]);
}

/// Lets schedulers on this thread open `O` under `name`.
pub fn install_order<O: Order>(name: &str) {
    ORDERS.with_borrow_mut(|orders| orders.insert(name.into(), |settings| Ok(Box::new(O::configure(settings)?))));
}

/// Replaces this thread's resource types, which are YARN's defaults at first.
pub fn set_resource_types(types: Vec<ResourceType>) {
    TYPES.set(types);
}

pub(super) fn resource_types() -> Vec<ResourceType> {
    TYPES.with_borrow(Clone::clone)
}

trait AnyOrder {
    fn queue(&self, standing: &QueueStanding, subject: &dyn Subject) -> Key;
    fn app(&self, standing: &AppStanding, subject: &dyn Subject) -> Key;
    fn node(&self, standing: &NodeStanding, subject: &dyn Subject) -> Key;
}

impl<O: Order> AnyOrder for O {
    fn queue(&self, standing: &QueueStanding, subject: &dyn Subject) -> Key {
        self.rank_queue(standing, subject)
    }

    fn app(&self, standing: &AppStanding, subject: &dyn Subject) -> Key {
        self.rank_app(standing, subject)
    }

    fn node(&self, standing: &NodeStanding, subject: &dyn Subject) -> Key {
        self.rank_node(standing, subject)
    }
}

/// Stands where the `ranker` resource does in a real host.
pub(super) struct NativeRanker {
    order: Box<dyn AnyOrder>,
    queue: String,
}

impl NativeRanker {
    pub fn open(order: &str, settings: &[Setting], queue: &str) -> Result<Self, String> {
        let open = ORDERS.with_borrow(|orders| orders.get(order).copied());
        let open = open.ok_or_else(|| format!("no order plugin is named {order:?}"))?;
        let mut settings = Settings::new(settings.iter().map(|setting| (&setting.key, &setting.value)));
        Ok(NativeRanker { order: open(&mut settings).map_err(|invalid| invalid.to_string())?, queue: queue.into() })
    }

    pub fn rank_queue(&self, standing: QueueStanding) -> Key {
        self.order.queue(&standing, &Ranked { queue: &self.queue, app: None, node: None })
    }

    pub fn rank_app(&self, app: &App, standing: AppStanding) -> Key {
        self.order.app(&standing, &Ranked { queue: &self.queue, app: Some(app), node: None })
    }

    pub fn rank_node(&self, node: &Node, standing: NodeStanding) -> Key {
        self.order.node(&standing, &Ranked { queue: &self.queue, app: None, node: Some(node) })
    }
}

/// A [`Subject`] for testing an order plugin on its own.
#[derive(Default)]
pub struct Ranked<'a> {
    /// What [`Subject::queue`] gives.
    pub queue: &'a str,
    /// The application that is ranked, if one is.
    pub app: Option<&'a App>,
    /// The node that is ranked, if one is.
    pub node: Option<&'a Node>,
}

impl Subject for Ranked<'_> {
    fn queue(&self) -> String {
        self.queue.into()
    }

    fn app(&self) -> Option<AppDetails> {
        let App { user, groups, name, tags, .. } = self.app?;
        Some(AppDetails { user: user.clone(), groups: groups.clone(), name: name.clone(), tags: tags.clone() })
    }

    fn node(&self) -> Option<NodeDetails> {
        self.node.map(|node| NodeDetails { host: node.host.clone(), rack: node.rack.clone() })
    }
}
