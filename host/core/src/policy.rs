//! The questions that the core puts to the plugins. It has no answers of its own.

use std::sync::Arc;

use crate::{AppKey, Cluster, Error, Explanation, Plan, Queue, QueueTree, Reservation, Resources, Slot};

/// An application, as placement rules and the scheduler see it before it is accepted.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Candidate {
    pub user: String,
    pub groups: Vec<String>,
    pub name: String,
    pub kind: String,
    pub tags: Vec<String>,
    pub queue: String,
    pub priority: Option<i32>,
    pub lifetime_s: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Admission {
    /// The full path of a leaf.
    pub queue: String,
    pub priority: i32,
    pub lifetime_s: Option<u64>,
    pub max_lifetime_s: Option<u64>,
    /// The queues that would be made for it.
    pub new_queues: Vec<Queue>,
}

/// The methods that get the cluster may take its changes, so that the scheduler answers about the present. They must
/// not change it otherwise.
pub trait Policy {
    /// The queue to offer the candidate under, or `None` for the one that it names.
    fn place(&mut self, candidate: &Candidate, queues: &Arc<QueueTree>) -> Result<Option<String>, Error>;

    /// Decides on a submission, or on changing the queue or priority of `existing`.
    fn admit(
        &mut self,
        cluster: &mut Cluster,
        candidate: &Candidate,
        existing: Option<AppKey>,
    ) -> Result<Admission, Error>;

    fn headroom(&mut self, cluster: &mut Cluster, app: AppKey) -> Resources;

    /// Why the application's asks are not being granted.
    fn explain(&mut self, cluster: &mut Cluster, app: AppKey) -> Option<Explanation>;

    /// The queues that take reservations.
    fn plans(&mut self, _: &mut Cluster) -> Result<Vec<Plan>, Error> {
        Ok(Vec::new())
    }

    /// Finds room for a reservation, in place of any that it has. The sizes are those of its stages' containers.
    fn plan(&mut self, _: &mut Cluster, _: &Reservation, _: &[Resources]) -> Result<Vec<Slot<Resources>>, Error> {
        Err(Error::Rejected("the scheduler takes no reservations".into()))
    }
}
