//! What is known of an application while it lives, and kept for a while after. It is also a stored format: see
//! `recovery::saved`.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use crate::hooks::Amended;
use crate::machine::{AppState, AttemptState};
use crate::{AppAcls, AppFacts, AppId, AttemptId, ContainerId, NodeId, Resources, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum FinalStatus {
    #[default]
    Undefined,
    Succeeded,
    Failed,
    Killed,
    Ended,
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct AppRecord {
    pub id: AppId,
    #[serde(with = "crate::recovery::shared")]
    pub facts: Arc<AppFacts>,
    pub state: AppState,
    pub final_status: FinalStatus,
    pub progress: f32,
    pub diagnostics: String,
    /// When its first AM's container was seen to run.
    pub launched: Option<Time>,
    pub finished: Option<Time>,
    /// When it will be killed for its age.
    pub deadline: Option<Time>,
    /// The latest hundred, the oldest first.
    pub attempts: VecDeque<Attempt>,
    /// Every node that was given one of its containers.
    pub nodes: BTreeSet<NodeId>,
    pub acls: AppAcls,
    /// How many of its containers were preempted, how many of those were AMs', and the sum of their sizes.
    pub preempted_containers: u64,
    pub preempted_masters: u64,
    pub preempted_size: Resources,
    /// The latest things that `admission` plugins have done to it and its asks, the oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub amended: Vec<Amended>,
    pub(crate) held: Held,
}

/// The memory and the vcores that an application's containers have held, each times the milliseconds.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Held {
    sums: [i128; 2],
    until: Time,
}

impl Held {
    /// The sums at `now`, if the application has had `used` ever since they were last brought up to date.
    pub fn at(self, now: Time, used: &Resources) -> Held {
        let more = |amount: i64| i128::from(amount) * i128::from(now.saturating_sub(self.until));
        Held { sums: [self.sums[0] + more(used.memory_mb()), self.sums[1] + more(used.vcores())], until: now }
    }

    pub fn seconds(self) -> [u64; 2] {
        self.sums.map(|ms| (ms / 1000).try_into().unwrap_or(u64::MAX))
    }
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Attempt {
    pub id: AttemptId,
    pub state: AttemptState,
    pub started: Time,
    pub finished: Option<Time>,
    pub diagnostics: String,
    pub master: Option<(ContainerId, NodeId)>,
    pub master_exit_status: Option<i32>,
    pub endpoint: Endpoint,
    /// How many containers it has been allocated.
    pub containers: u64,
}

/// Where an AM can be reached.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
    pub tracking_url: String,
    /// Tells the AM that repeats its registration from a second AM. 0 for none.
    #[serde(skip)]
    pub nonce: u64,
    /// Whether it has asked to be taken for dead when its connection closes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tethered: bool,
}
