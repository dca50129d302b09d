//! The cluster's state and its state machines.
//!
//! A [`Cluster`] is deterministic: it is given the time and one input, and gives back a reply and [`Effects`]. It has
//! no I/O, clock, lock or scheduling policy. A scheduler follows it through [`Change`]s and acts on it through
//! proposals, such as [`Cluster::allocate`], each of which is checked against the ledger.

mod acl;
mod apps;
mod audit;
mod browsing;
mod change;
mod clock;
mod cluster;
mod deadlines;
mod error;
pub mod exit;
pub mod fit;
pub mod hooks;
mod ids;
mod ledger;
pub mod machine;
mod nodes;
mod past;
mod policy;
mod proposals;
mod queues;
mod ranking;
mod recovery;
mod reports;
mod resources;
mod scheduling;
mod settings;
mod table;
mod text;

pub use acl::{AppAcls, Caller, ViewRights};
pub use apps::asks::{AskRequest, Scope};
pub use apps::expected_run::{EXPECTED_RUN_TAG, expected_run_tag};
pub use apps::master::{Allocate, Answer, Grant, Registered, ResizeError, Unregistration};
pub use apps::opportunistic::Reclass;
pub use apps::record::{AppRecord, Attempt, Endpoint, FinalStatus};
pub use apps::resize::Resize;
pub use apps::submit::{Command, Launch, MasterSpec, Submission};
pub use change::{AppFacts, AskFacts, Change, ContainerFacts, Load, Locality, NodeFacts, Place};
pub use cluster::{Cluster, Effects};
pub use error::Error;
pub use ids::{AppId, AttemptId, BadId, ContainerId, NodeId};
pub use ledger::{Device, DeviceId};
pub use nodes::decommission::{Drain, HostLists};
pub use nodes::health::Complaint;
pub use nodes::labels::is_label;
pub use nodes::orders::{MasterLaunch, Orders, Signal};
pub use nodes::target::Target;
pub use nodes::tracker::{Registration, Report, Verdict};
pub use past::{Holding, Past, PastEntry};
pub use policy::{Admission, Candidate, Policy};
pub use proposals::Refusal;
pub use queues::{MissingLeaf, Queue, QueueState, QueueTree};
pub use ranking::{OpportunisticNode, Rank, Ranking};
pub use recovery::{Item, Mark, ResumeBlocked, Saved, SavedApp, SavedNode, Stored, Survivor, Suspended, Writes};
pub use reports::{AppReport, ContainerCounts, ContainerReport, NodeReport, PartitionReport, QueueUsage, Totals};
pub use resources::{Amounts, MAX_AMOUNT, MAX_RESOURCE_TYPES, ResourceType, ResourceTypes, Resources};
pub use scheduling::{
    Amendments, Cardinality, Condition, Constraint, Definition, Explanation, Joining, Owners, PastUsage, Plan,
    QueueLimit, Rejection, Reservation, ReservationFacts, ReservationId, Slot, Stage, Terms,
};
pub use settings::{APPLICATION_FAIL_FAST_KEY, LabelSource, MAX_UNHEALTHY_PERCENT_KEY, Settings};
pub use table::{AppKey, AskKey, ClassKey, ContainerKey, NodeKey, PartitionKey};

/// Milliseconds since 1970, by the steady clock of [`Cluster::now`] or, for a date, by [`Cluster::wall_time`].
pub type Time = u64;

/// The response id that follows `id`. As in YARN, ids wrap to stay positive in a signed 32-bit field.
fn next_response_id(id: u32) -> u32 {
    id.wrapping_add(1) & i32::MAX as u32
}
