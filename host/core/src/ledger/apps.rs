//! Owns the applications, live and lately ended, their index by id, and the exits that their AMs have yet to
//! acknowledge.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{AskName, Containers};
use crate::apps::tether::Tethers;
use crate::audit::{Problems, expect_that};
use crate::exit::Exit;
use crate::hooks::Amended;
use crate::machine::{AppState, ContainerState};
use crate::recovery::Absent;
use crate::scheduling::{AskTags, Rejection, Unbilled};
use crate::table::{SideTable, Table};
use crate::{Answer, AppId, AppKey, AppRecord, Attempt, ContainerId, Launch, NodeId, ResizeError, Time};

/// An ended container that its AM has yet to acknowledge.
#[derive(Clone, Debug)]
pub(crate) struct Completion {
    pub id: ContainerId,
    pub node: NodeId,
    pub exit: Exit,
}

pub(crate) struct App {
    pub record: AppRecord,
    /// What its AM runs, unless that is unmanaged.
    pub launch: Option<Arc<Launch>>,
    /// The label of asks that name none.
    pub label: Option<String>,
    pub max_attempts: u32,
    pub failures_validity_ms: u64,
    pub keep_containers: bool,
    pub latest_deadline: Option<Time>,
    /// When the attempts that count against `max_attempts` failed.
    pub failures: Vec<Time>,
    /// Where its AMs have failed, in a way that may be the node's fault.
    pub bad_hosts: BTreeSet<Arc<str>>,

    /// The hosts and racks on which it takes no containers.
    pub blacklist: BTreeSet<String>,
    pub ask_tags: AskTags,
    pub unbilled: Unbilled,
    pub news: News,
    /// For an attempt that began under an earlier run of the manager.
    pub absent: Option<Box<Absent>>,
}

/// What passes between the manager and the current AM.
#[derive(Default)]
pub(crate) struct News {
    /// Ids, not keys, since a container may end before the AM hears of it.
    pub granted: Vec<ContainerId>,
    /// The asks of gangs that have come together.
    pub gangs: BTreeSet<AskName>,
    pub rejected: Vec<Rejection>,
    pub amended: Vec<Amended>,
    /// What the AM registered for all asks with each allocation tag.
    pub constraints: BTreeMap<String, crate::Constraint>,
    pub resized: Vec<ContainerId>,
    pub resize_errors: Vec<ResizeError>,
    /// Since the last answer, another of its containers is to be preempted.
    pub has_new_preemptions: bool,
    /// While a call waits for its answer: the containers and versions of the resizes that were taken from it.
    pub open_call: Option<FxHashSet<(ContainerId, u32)>>,
    pub last_answer: Arc<Answer>,
    pub last_node_update: u64,
    pub tethers: Tethers,
}

impl App {
    pub fn new(record: AppRecord) -> Self {
        App {
            record,
            launch: None,
            label: None,
            max_attempts: 1,
            failures_validity_ms: 0,
            keep_containers: false,
            latest_deadline: None,
            failures: Vec::new(),
            bad_hosts: BTreeSet::new(),
            blacklist: BTreeSet::new(),
            ask_tags: AskTags::new(),
            unbilled: Unbilled::default(),
            news: News::default(),
            absent: None,
        }
    }

    pub fn attempt(&self) -> &Attempt {
        self.record.attempts.back().expect("a live application has an attempt")
    }

    pub fn attempt_mut(&mut self) -> &mut Attempt {
        self.record.attempts.back_mut().expect("a live application has an attempt")
    }

    pub fn next_container_id(&mut self) -> ContainerId {
        let attempt = self.attempt_mut();
        attempt.containers += 1;
        ContainerId { attempt: attempt.id, number: attempt.containers }
    }
}

/// Only live applications have keys.
#[derive(Default)]
pub(crate) struct Apps {
    table: Table<AppKey, App>,
    by_id: FxHashMap<AppId, AppKey>,
    last_number: u32,
    /// Those whose AM waits for a node, and has failed on some.
    masters_with_bad_hosts: BTreeSet<AppKey>,

    exits: SideTable<AppKey, Exits>,
    /// The containers in all of `exits`. Their nodes must remember them.
    unacknowledged: FxHashSet<ContainerId>,

    ended: BTreeMap<AppId, AppRecord>,
    ended_order: VecDeque<AppId>,
    /// How many have ever ended in each state, with those whose records have been dropped.
    ended_counts: BTreeMap<AppState, u64>,
}

#[derive(Default)]
struct Exits {
    /// For the next answer.
    unsent: Vec<Completion>,
    /// Those in the last answer, which the next call acknowledges.
    sent: Vec<Completion>,
    /// How many containers an AM was granted and has not been sent the end of.
    owed: u64,
}

impl Apps {
    pub fn get(&self, key: AppKey) -> Option<&App> {
        self.table.get(key)
    }

    pub fn get_mut(&mut self, key: AppKey) -> Option<&mut App> {
        self.table.get_mut(key)
    }

    pub fn find(&self, id: &AppId) -> Option<AppKey> {
        self.by_id.get(id).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (AppKey, &App)> {
        self.table.iter()
    }

    pub fn values(&self) -> impl Iterator<Item = &App> {
        self.table.values()
    }

    pub fn next_number(&mut self) -> u32 {
        self.last_number += 1;
        self.last_number
    }

    pub fn has_given_number(&self, number: u32) -> bool {
        (1..=self.last_number).contains(&number)
    }

    /// The scheduler has yet to be told of it.
    pub fn insert(&mut self, app: App) -> AppKey {
        let id = app.record.id;
        let key = self.table.insert(app);
        self.by_id.insert(id, key);
        key
    }

    /// Its exits must have been dropped.
    pub(super) fn remove(&mut self, key: AppKey) -> App {
        let app = self.table.remove(key);
        self.by_id.remove(&app.record.id);
        self.masters_with_bad_hosts.remove(&key);
        let exits = std::mem::take(&mut self.exits[key]);
        debug_assert!(exits.unsent.is_empty() && exits.sent.is_empty());
        app
    }

    /// Those whose AM waits for a node, and has failed on some.
    pub fn masters_with_bad_hosts(&self) -> Vec<AppKey> {
        self.masters_with_bad_hosts.iter().copied().collect()
    }

    pub fn set_master_is_waiting(&mut self, key: AppKey, is_waiting: bool) {
        if is_waiting && !self.table[key].bad_hosts.is_empty() {
            self.masters_with_bad_hosts.insert(key);
        } else {
            self.masters_with_bad_hosts.remove(&key);
        }
    }

    /// Its AM now knows of this many more containers, and must be sent the end of each.
    pub fn owe_exits(&mut self, key: AppKey, count: usize) {
        self.exits[key].owed += count as u64;
    }

    pub fn add_exit(&mut self, key: AppKey, completion: Completion) {
        self.unacknowledged.insert(completion.id);
        self.exits[key].unsent.push(completion);
    }

    pub fn has_unsent_exits(&self, key: AppKey) -> bool {
        !self.exits[key].unsent.is_empty()
    }

    /// Whether the container has ended, and its AM has yet to acknowledge that.
    pub fn is_exit_unacknowledged(&self, id: &ContainerId) -> bool {
        self.unacknowledged.contains(id)
    }

    /// The exits for an answer. They are kept until they are acknowledged.
    pub fn send_exits(&mut self, key: AppKey) -> Vec<(ContainerId, Exit)> {
        let exits = &mut self.exits[key];
        let sending: Vec<_> = exits.unsent.iter().map(|done| (done.id, done.exit.clone())).collect();
        exits.owed -= sending.len() as u64;
        exits.sent.append(&mut exits.unsent);
        sending
    }

    /// Gives the exits of the last answer, which their nodes may now forget.
    pub fn acknowledge_exits(&mut self, key: AppKey) -> Vec<Completion> {
        let acknowledged = std::mem::take(&mut self.exits[key].sent);
        for done in &acknowledged {
            self.unacknowledged.remove(&done.id);
        }
        acknowledged
    }

    /// The last answer will never be acknowledged, so its exits go into the next.
    pub fn resend_exits(&mut self, key: AppKey) {
        let exits = &mut self.exits[key];
        exits.owed += exits.sent.len() as u64;
        exits.unsent.splice(..0, exits.sent.drain(..));
    }

    /// Gives the unsent exits that `is_unwanted` picks, which their nodes may now forget.
    pub fn drop_exits(&mut self, key: AppKey, is_unwanted: impl Fn(&ContainerId) -> bool) -> Vec<Completion> {
        let exits = &mut self.exits[key];
        let dropped: Vec<_> = exits.unsent.extract_if(.., |done| is_unwanted(&done.id)).collect();
        exits.owed -= dropped.len() as u64;
        for done in &dropped {
            self.unacknowledged.remove(&done.id);
        }
        dropped
    }

    /// The records of those that ended last.
    pub fn ended(&self) -> &BTreeMap<AppId, AppRecord> {
        &self.ended
    }

    pub fn ended_counts(&self) -> &BTreeMap<AppState, u64> {
        &self.ended_counts
    }

    /// Keeps at most `limit` records, and gives the ids of those that it drops.
    pub(super) fn insert_ended(&mut self, record: AppRecord, limit: usize) -> Vec<AppId> {
        *self.ended_counts.entry(record.state).or_default() += 1;
        self.ended_order.push_back(record.id);
        self.ended.insert(record.id, record);
        let dropped: Vec<_> = self.ended_order.drain(..self.ended_order.len().saturating_sub(limit)).collect();
        for id in &dropped {
            self.ended.remove(id);
        }
        dropped
    }

    /// As if it had never been submitted.
    pub fn erase_ended(&mut self, id: AppId) {
        if let Some(record) = self.ended.remove(&id) {
            self.ended_order.retain(|&other| other != id);
            self.ended_counts.entry(record.state).and_modify(|count| *count -= 1);
        }
    }

    /// Checks the indexes, and that each container that an AM was granted is either live or waiting to be reported,
    /// and only once.
    pub fn audit(&self, containers: &Containers, problems: &mut Problems) {
        problems.count("application ids", self.by_id.len(), self.table.len());
        let exits = self.exits.iter().map(|(_, exits)| exits.unsent.len() + exits.sent.len()).sum();
        problems.count("exits that no AM has acknowledged", self.unacknowledged.len(), exits);
        for (key, app) in self.iter() {
            let (id, Exits { unsent, sent, owed }) = (app.record.id, &self.exits[key]);
            let own = containers.of_app(key).iter().filter_map(|&container| containers.get(container));
            let live = own.filter(|it| it.state != ContainerState::Allocated && !it.facts.master).count();
            let coming = (live + unsent.len()) as u64;
            expect_that!(problems, *owed == coming, "{id} is owed {owed} exits, and will get {coming}");
            let mut ended = FxHashSet::default();
            for done in unsent.iter().chain(sent) {
                let once = ended.insert(done.id) && containers.find(&done.id).is_none();
                expect_that!(problems, once, "the end of {} would be reported twice", done.id);
            }
        }
    }
}

impl Index<AppKey> for Apps {
    type Output = App;

    fn index(&self, key: AppKey) -> &App {
        &self.table[key]
    }
}

impl IndexMut<AppKey> for Apps {
    fn index_mut(&mut self, key: AppKey) -> &mut App {
        &mut self.table[key]
    }
}
