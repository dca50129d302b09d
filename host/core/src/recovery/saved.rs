//! The records that are stored. Their serialized form is a released format, as is that of the types within them: a
//! field is never renamed, and a new one needs `#[serde(default)]`. Times are stored by the wall clock.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::ledger::App;
use crate::machine::{AppState, AttemptState, Named, NodeState};
use crate::scheduling::{Amendments, PastUsage, Reservation, ReservationId};
use crate::{Amounts, AppId, AppRecord, Attempt, AttemptId, Cluster, ContainerId, Launch, NodeId, Target, Time, text};

/// These keep all but contrived records below the megabyte that a ZooKeeper node holds.
const MAX_DIAGNOSTICS_BYTES: usize = 128 << 10;
const MAX_PAST_TEXT_BYTES: usize = 2048;
const MAX_BARE_TEXT_BYTES: usize = 256;
const MAX_NODES: usize = 2000;

/// What a record is about. Launches sort first, so that they can be stored before their applications.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Item {
    Launch(AppId),
    App(AppId),
    Node(NodeId),
    Partitions,
    Label(Target),
    Attributes(Arc<str>),
    TakenOut(Target),
    Reservation(ReservationId),
    PastUsage,
    Amendments,
    Note(String),
}

/// The record of the [`Item`] of the same name.
#[derive(Clone, Debug)]
pub enum Saved {
    Launch(Arc<Launch>),
    App(Box<SavedApp>),
    Node(SavedNode),
    /// Whether each label is exclusive.
    Partitions(BTreeMap<String, bool>),
    Label(String),
    Attributes(BTreeMap<String, String>),
    TakenOut,
    Reservation(Reservation),
    PastUsage(PastUsage),
    Amendments(Amendments),
    Note(Arc<[u8]>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedApp {
    pub record: AppRecord,
    /// `None` once it has ended.
    pub(crate) live: Option<Live>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Live {
    /// By name, since resource types and labels may change between two runs.
    pub master_size: Amounts,
    pub master_partition: String,
    pub label: Option<String>,
    pub max_attempts: u32,
    pub failures_validity_ms: u64,
    pub keep_containers: bool,
    pub latest_deadline: Option<Time>,
    pub failures: Vec<Time>,
    pub bad_hosts: BTreeSet<String>,
    /// Allocation tags, by the priority and request id of their ask.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ask_tags: Vec<((i32, i64), Vec<String>)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedNode {
    pub(crate) state: NodeState,
    pub(crate) addresses: Vec<String>,
    pub(crate) last_heard: Time,
    pub(crate) drain_began: Time,
    pub(crate) drain_deadline: Option<Time>,
}

impl SavedApp {
    pub(crate) fn ended(record: &AppRecord) -> SavedApp {
        SavedApp { record: record.clone(), live: None }.cut(MAX_DIAGNOSTICS_BYTES, MAX_PAST_TEXT_BYTES, MAX_NODES)
    }

    pub fn has_ended(&self) -> bool {
        self.live.is_none()
    }

    /// With little more than it takes to go on, for when the whole is too large to store.
    pub fn bare(&self) -> SavedApp {
        let mut bare = self.clone().cut(MAX_BARE_TEXT_BYTES, MAX_BARE_TEXT_BYTES, 0);
        Arc::make_mut(&mut bare.record.facts).groups.truncate(MAX_NODES);
        bare
    }

    fn cut(mut self, latest_bytes: usize, past_bytes: usize, nodes: usize) -> SavedApp {
        let record = &mut self.record;
        record.diagnostics = text::tail(std::mem::take(&mut record.diagnostics), latest_bytes);
        for (age, attempt) in record.attempts.iter_mut().rev().enumerate() {
            let limit = if age == 0 { latest_bytes } else { past_bytes };
            attempt.diagnostics = text::tail(std::mem::take(&mut attempt.diagnostics), limit);
            if age > 0 && attempt.endpoint.host.len() + attempt.endpoint.tracking_url.len() > limit {
                attempt.endpoint = Default::default();
            }
        }
        record.nodes = std::mem::take(&mut record.nodes).into_iter().take(nodes).collect();
        self
    }
}

impl Saved {
    /// Refuses a record that parses, but that no manager would have written for `item`.
    pub fn check(&self, item: &Item) -> Result<(), &'static str> {
        let Saved::App(app) = self else { return Ok(()) };
        let (record, attempt) = (&app.record, app.record.attempts.back());
        let has_its_master = |attempt: &Attempt| {
            attempt.master.is_some() != (record.facts.unmanaged || attempt.state == AttemptState::Scheduled)
        };
        let is_live = attempt.is_some_and(|attempt| attempt.id.app == record.id && has_its_master(attempt))
            && matches!(
                (record.state, attempt.map(|attempt| attempt.state)),
                (AppState::Accepted, Some(AttemptState::Scheduled | AttemptState::Allocated | AttemptState::Launched))
                    | (AppState::Running, Some(AttemptState::Running))
                    | (AppState::Finishing, Some(AttemptState::Finishing))
            );
        match item {
            Item::App(id) if *id != record.id => Err("it is about another application"),
            _ if !app.has_ended() && !is_live => Err("its states do not agree"),
            _ => Ok(()),
        }
    }
}

impl Cluster {
    pub(crate) fn save_app(&self, app: &App) -> SavedApp {
        let facts = &app.record.facts;
        let live = Live {
            master_size: self.settings.resources.name(&facts.master_size),
            master_partition: self.partitions[facts.master_partition].name.to_string(),
            label: app.label.clone(),
            max_attempts: app.max_attempts,
            failures_validity_ms: app.failures_validity_ms,
            keep_containers: app.keep_containers,
            latest_deadline: app.latest_deadline,
            failures: app.failures.iter().map(|&failed| self.to_wall(failed)).collect(),
            bad_hosts: app.bad_hosts.iter().take(MAX_NODES).map(ToString::to_string).collect(),
            ask_tags: app.ask_tags.iter().map(|(&name, tags)| (name, tags.to_vec())).collect(),
        };
        SavedApp { live: Some(live), ..SavedApp::ended(&app.record) }
    }
}

fn parse_state<S: Named>(text: &str) -> Result<S, String> {
    S::ALL.iter().copied().find(|state| state.to_string() == text).ok_or_else(|| format!("{text:?} is no state"))
}

/// Ids and states are stored as users see them.
macro_rules! as_text {
    ($($kind:ty => $parse:expr),*) => {$(
        impl Serialize for $kind {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $kind {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $parse(&String::deserialize(deserializer)?).map_err(de::Error::custom)
            }
        }
    )*};
}

as_text!(
    AppId => str::parse::<AppId>,
    AttemptId => str::parse::<AttemptId>,
    ContainerId => str::parse::<ContainerId>,
    NodeId => str::parse::<NodeId>,
    AppState => parse_state,
    AttemptState => parse_state,
    NodeState => parse_state
);

/// For `#[serde(with)]` on an `Arc`.
pub(crate) mod shared {
    use super::*;

    pub fn serialize<T: Serialize + ?Sized, S: Serializer>(value: &Arc<T>, serializer: S) -> Result<S::Ok, S::Error> {
        T::serialize(value, serializer)
    }

    pub fn deserialize<'de, T: ?Sized, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<T>, D::Error>
    where
        Box<T>: Deserialize<'de>,
    {
        Box::<T>::deserialize(deserializer).map(Arc::from)
    }
}
