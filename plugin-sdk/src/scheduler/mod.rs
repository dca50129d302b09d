//! Scheduler plugins, which own the queue tree, admission, limits, who gets which node, and preemption.
//!
//! The host keeps the ledger. The SDK keeps a copy in a [`View`], and a scheduler acts through a [`Round`]. Whatever
//! else a scheduler keeps must follow from [`Event`]s, since an instance can be rebuilt or replaced at any time.

mod calculator;
mod gang_lines;
mod gangs;
mod glue;
mod placer;
mod ranker;
mod records;
mod resources;
mod room_tree;
mod rooms;
mod round;
mod shortlists;
mod table;
mod tags;
#[cfg(not(target_family = "wasm"))]
pub mod testing;
mod verdicts;
mod view;
pub mod why;

pub use calculator::{Calculator, Kinds, ROUNDING};
pub use gang_lines::{GangLine, GangLines};
pub use gangs::{GangWait, Gangs};
#[doc(hidden)]
pub use glue::start;
pub use placer::Placer;
pub use ranker::Ranker;
pub use records::{App, Ask, Container, Gang, Hold, Load, Node, Partition};
pub use resources::Resources;
pub use room_tree::Query;
pub use rooms::{Distance, Rooms};
pub use round::Round;
pub use table::{AppId, AskId, ClassId, ContainerId, Each, Handle, NodeId, PartitionId, Table};
pub use verdicts::VetoGroup;
pub use view::{Event, View};

pub use crate::bindings::changes::{Attribute, Cardinality, Condition, Owners, Place, Reservation, Slot};
pub use crate::bindings::cluster::ResourceType;
pub use crate::bindings::proposals::Refusal;
pub use crate::bindings::scheduler::exports::heddle::plugin::planner::{Joining, Plan, Request, Stage};
pub use crate::bindings::scheduler::exports::heddle::plugin::scheduler::{Admission, Reason};
use crate::{Plugin, Queue, QueueState, Submission, Time};

/// Only [`schedule`](Self::schedule) is required. On a cluster, the site's own queues decide where an application
/// goes, and the host enforces their ACLs and maximums. In a native test a scheduler has by default one leaf,
/// `root.default`, which takes every submission.
#[allow(unused_variables)]
pub trait Scheduler: Plugin {
    /// Takes a turn, and says when it wants the next if nothing changes before then.
    fn schedule(&mut self, round: &mut Round<'_>) -> Option<Time>;

    /// Hears of a change that `view` already shows. What it did itself through a [`Round`] is not repeated here.
    fn changed(&mut self, view: &View, event: &Event) {}

    /// Decides on a submission, or on moving `existing` to the queue or priority in `submission`. It must change
    /// nothing that matters: if the host agrees, an event follows. The error is shown to the user.
    fn admit(&mut self, view: &View, submission: &Submission, existing: Option<AppId>) -> Result<Admission, String> {
        Ok(Admission::new("root.default", submission))
    }

    /// Every queue, from `root` down. Asked for once the instance has caught up, and after
    /// [`Round::queues_changed`].
    fn queues(&mut self, view: &View) -> Vec<Queue> {
        let mut queues = vec![Queue::open("root", false), Queue::open("root.default", true)];
        for app in view.apps().values() {
            let parents = app.queue.match_indices('.').map(|(dot, _)| &app.queue[..dot]);
            for path in parents.chain([app.queue.as_str()]) {
                if queues.iter().all(|queue| queue.path != path) {
                    queues.push(Queue { state: QueueState::Draining, ..Queue::open(path, path == app.queue) });
                }
            }
        }
        queues
    }

    /// Each queue's due in each partition, for operators.
    fn shares(&mut self, view: &View) -> Vec<Share> {
        Vec::new()
    }

    /// How much more the application could get. The host keeps it between zero and what is free.
    fn headroom(&mut self, view: &View, app: AppId) -> Resources {
        view.partitions().values().map(|partition| partition.total - partition.used).sum()
    }

    /// Why the application's asks are not being granted.
    fn explain(&mut self, view: &View, app: AppId) -> Option<Reason> {
        None
    }

    /// The queues that take reservations over time.
    fn plans(&mut self, view: &View) -> Vec<Plan> {
        Vec::new()
    }

    /// Finds room for a reservation in one of the [`plans`](Self::plans). It must change nothing that matters: if the
    /// host agrees, [`Event::ReservationSet`] follows. The error is shown to the user.
    fn fit(&mut self, view: &View, request: &Request) -> Result<Vec<Slot>, String> {
        Err("the scheduler takes no reservations".into())
    }
}

/// A queue's due in one partition.
#[derive(Clone, Debug, PartialEq)]
pub struct Share {
    /// The queue's full path.
    pub queue: String,
    /// The partition of which these are parts.
    pub partition: PartitionId,
    /// What the queue is entitled to.
    pub guaranteed: Resources,
    /// The most that it may use, with what it borrows.
    pub maximum: Resources,
    /// The guarantee as a fraction of the parent's.
    pub capacity: f64,
    /// The maximum as a fraction of the parent's.
    pub max_capacity: f64,
}

/// The cluster's resource types, in the order of a [`Resources`]. They never change during an instance's life.
pub fn resource_types() -> Vec<ResourceType> {
    #[cfg(target_family = "wasm")]
    return crate::bindings::cluster::resource_types();
    #[cfg(not(target_family = "wasm"))]
    testing::resource_types()
}

impl Admission {
    /// Admits to the leaf `queue`, with the priority and lifetime that were asked for.
    pub fn new(queue: impl Into<String>, submission: &Submission) -> Self {
        Admission {
            queue: queue.into(),
            priority: submission.priority.unwrap_or(0),
            lifetime_s: submission.lifetime_s,
            max_lifetime_s: None,
            new_queues: Vec::new(),
        }
    }
}

impl Queue {
    /// A running queue to which anyone may submit, with no limits of its own.
    pub fn open(path: impl Into<String>, leaf: bool) -> Self {
        Queue {
            path: path.into(),
            leaf,
            state: QueueState::Running,
            on_demand: false,
            creates_levels: 0,
            submit_acl: "*".into(),
            admin_acl: " ".into(),
            max_allocation: Vec::new(),
            partitions: None,
            default_partition: String::new(),
        }
    }
}
