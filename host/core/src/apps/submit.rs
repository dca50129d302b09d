//! Taking in an application: its checks, its placement and its admission.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::expected_run;
use crate::hooks::{Amended, Application, JobReview, ReviewNote};
use crate::ledger::App;
use crate::machine::{AppEvent, AppState};
use crate::{
    Admission, Amounts, AppAcls, AppFacts, AppId, AppRecord, Caller, Candidate, Change, Cluster, EXPECTED_RUN_TAG,
    Error, FinalStatus, PartitionKey, Policy, Queue, ReservationId, Resources, text,
};

pub(super) const MAX_NAME_BYTES: usize = 1024;
const MAX_ACL_BYTES: usize = 64 << 10;
/// YARN cuts an application's type to this many characters.
const MAX_KIND_CHARS: usize = 20;
const MAX_LAUNCH_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Argv(Vec<String>),
    Shell(String),
}

/// What a container runs. The core only carries it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    pub command: Command,
    pub env: BTreeMap<String, String>,
    /// Its files, credentials and so on: an encoded `heddle.v1.Launch` with no command and no variables.
    pub rest: Vec<u8>,
}

/// An AM that the manager launches.
#[derive(Clone, Debug)]
pub struct MasterSpec {
    pub size: Amounts,
    pub launch: Launch,
    pub label: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Submission {
    /// From [`Cluster::new_app_id`], which makes it safe to submit again.
    pub id: Option<AppId>,
    pub name: String,
    pub kind: String,
    pub queue: String,
    pub priority: Option<i32>,
    pub tags: Vec<String>,
    pub lifetime_s: Option<u64>,
    /// `None` for an unmanaged AM.
    pub master: Option<MasterSpec>,
    /// The label of asks that name none.
    pub label: Option<String>,
    /// 0 for the default.
    pub max_attempts: u32,
    /// Failures older than this do not count. 0 for no limit.
    pub failures_validity_ms: u64,
    pub keep_containers: bool,
    pub acls: AppAcls,
    /// It runs in that reservation's leaf, whatever queue the placement rules choose.
    pub reservation: Option<ReservationId>,
}

impl Cluster {
    pub fn new_app_id(&mut self) -> AppId {
        AppId { cluster: self.recovery.started, number: self.apps.next_number() }
    }

    /// An application that the scheduler or an `admission` plugin rejects stays on record as failed, as in YARN. Any
    /// other refusal leaves no trace.
    pub fn submit(
        &mut self,
        policy: &mut dyn Policy,
        caller: &Caller,
        mut submission: Submission,
    ) -> Result<AppId, Error> {
        if let Some(id) = submission.id {
            // A client may have got its id just before a restart.
            let is_earlier = self.recovery.epoch > 0 && id.cluster < self.recovery.started;
            if !is_earlier && (id.cluster != self.recovery.started || !self.apps.has_given_number(id.number)) {
                return Err(Error::NotFound(format!("this manager has not given out the id {id}")));
            }
            match self.app(id) {
                Ok(earlier) if earlier.record.facts.user == caller.user => return Ok(id),
                Ok(_) => return Err(Error::AccessDenied(format!("{id} belongs to another user"))),
                Err(_) => {}
            }
        }
        self.recovery.journal.check_writable()?;
        let mut candidate = self.candidate(caller, &submission)?;
        if let Some(master) = &submission.master {
            // A plugin may yet bring it below the maximum.
            if self.has_reviewers() {
                self.settings.resources.resolve(&master.size, Resources::ZERO)?;
            } else {
                self.settings.resources.container_size(&master.size, &self.max_allocation(None))?;
            }
        }
        if let Some(queue) = policy.place(&candidate, self.queues())? {
            candidate.queue = queue;
        }
        if let Some(id) = submission.reservation {
            candidate.queue = self.reserved_leaf(id, &submission.queue)?;
        }
        if candidate.queue.is_empty() {
            candidate.queue = "default".into();
        }
        let mut notes = Vec::new();
        let admission = match self.admit(policy, caller, &mut candidate, submission.master.as_mut(), &mut notes) {
            Err(Error::Rejected(reason)) => return Err(self.reject(submission.id, candidate, reason, notes)),
            other => other?,
        };
        let queue = self.admitted_queue(caller, &admission)?;
        self.ask_partition(Some(queue), submission.label.as_deref())?;
        let master = submission.master.as_ref().map(|master| self.master_ask(queue, master, &submission.label));
        let master = master.transpose().map_err(|error| Amended::blame(&notes, error))?;

        let Admission { queue, priority, lifetime_s, max_lifetime_s, new_queues } = admission;
        self.add_queues(new_queues);
        let candidate = Candidate { queue, priority: Some(priority), ..candidate };
        let record = self.new_record(submission.id, candidate, master, AppEvent::Accept);
        let record = AppRecord { acls: submission.acls, ..record };
        let id = record.id;
        tracing::info!("{id} of {:?} is accepted into {}", record.facts.user, record.facts.queue);
        let attempts = Some(submission.max_attempts).filter(|&attempts| attempts > 0);
        let key = self.apps.insert(App {
            launch: submission.master.map(|master| Arc::new(master.launch)),
            label: submission.label,
            max_attempts: attempts.unwrap_or(self.settings.default_attempts).min(self.settings.max_attempts),
            failures_validity_ms: submission.failures_validity_ms,
            keep_containers: submission.keep_containers,
            latest_deadline: max_lifetime_s.map(|seconds| self.to_wall(self.after(seconds.saturating_mul(1000)))),
            ..App::new(record)
        });
        self.recovery.journal.note_submission(id);
        self.outbox.changes.push(Change::AppSet(key, self.apps[key].record.facts.clone()));
        if let Some(seconds) = lifetime_s {
            self.arm_deadline(key, self.to_wall(self.after(seconds.saturating_mul(1000))));
        }
        self.start_attempt(key);
        self.note_reviews(key, notes);
        Ok(id)
    }

    /// Puts a submission before the scheduler and the `admission` plugins. The scheduler answers first, so that the
    /// plugins see the queue's full path and defaults, and again if they have amended anything.
    fn admit(
        &mut self,
        policy: &mut dyn Policy,
        caller: &Caller,
        candidate: &mut Candidate,
        master: Option<&mut MasterSpec>,
        notes: &mut Vec<Amended>,
    ) -> Result<Admission, Error> {
        let answer = policy.admit(self, candidate, None);
        if !self.has_reviewers() {
            return answer;
        }
        let mut job = JobReview {
            app: Application::from(&*candidate),
            master_size: master.as_ref().map(|master| master.size.clone()),
            lifetime_s: candidate.lifetime_s,
            expected_run_ms: expected_run::in_tags(&candidate.tags),
        };
        match &answer {
            Ok(admission) => {
                job.app.queue = self.admitted_queue(caller, admission)?.path.clone();
                job.app.priority = admission.priority.min(self.settings.max_priority);
                job.lifetime_s = admission.lifetime_s;
            }
            // An amendment may remove the cause, such as a priority that the user may not have.
            Err(Error::Rejected(_)) => match self.queues().find(&candidate.queue)[..] {
                [queue] => job.app.queue.clone_from(&queue.path),
                _ => return answer,
            },
            Err(_) => return answer,
        }
        let reviewed = self.review_job(job, None).map_err(|refusal| {
            let error = Error::Rejected(refusal.to_string());
            notes.push(refusal);
            error
        })?;
        notes.clone_from(&reviewed.notes);
        if reviewed.job == reviewed.before {
            return answer;
        }
        reviewed.amend(candidate);
        if let (Some(master), Some(size)) = (master, reviewed.job.master_size) {
            master.size = size;
        }
        match policy.admit(self, candidate, None) {
            // The scheduler has failed on this very submission, and the client must not bring it again.
            Err(Error::Unavailable(_)) if answer.is_err() => answer,
            second => second.map_err(|error| Amended::blame(notes, error)),
        }
    }

    /// The leaf that an admission names, if `caller` may submit there.
    pub(crate) fn admitted_queue<'a>(&'a self, caller: &Caller, admission: &'a Admission) -> Result<&'a Queue, Error> {
        let Admission { queue: path, new_queues, .. } = admission;
        let queue = self.queues.get(path).or_else(|| new_queues.iter().find(|queue| queue.path == *path));
        let queue = queue.filter(|queue| queue.leaf).ok_or_else(|| {
            Error::Rejected(format!("the scheduler chose the queue {path:?}, but has published no such leaf"))
        })?;
        self.check_submit(caller, path, new_queues)?;
        Ok(queue)
    }

    fn candidate(&self, caller: &Caller, submission: &Submission) -> Result<Candidate, Error> {
        let Submission { name, kind, queue, tags, priority, lifetime_s, master, .. } = submission;
        text::bounded("the name", name, MAX_NAME_BYTES)?;
        text::bounded("the queue", queue, MAX_NAME_BYTES)?;
        text::bounded("the view ACL", &submission.acls.view, MAX_ACL_BYTES)?;
        text::bounded("the modify ACL", &submission.acls.modify, MAX_ACL_BYTES)?;
        if tags.len() > self.settings.max_tags {
            let (limit, key) = (self.settings.max_tags, "yarn.resourcemanager.application.max-tags");
            return Err(Error::Invalid(format!("there are {} tags, and {key} allows {limit}", tags.len())));
        }
        tags.iter().try_for_each(|tag| self.check_app_tag(tag))?;
        if let Some(master) = master {
            check_launch(&master.launch)?;
        }
        let mut tags: Vec<_> = tags.iter().map(|tag| tag.to_ascii_lowercase()).collect();
        tags.sort_unstable();
        tags.dedup();
        if tags.iter().filter(|tag| tag.starts_with(EXPECTED_RUN_TAG)).count() > 1 {
            return Err(Error::Invalid(format!("only one tag may start with {EXPECTED_RUN_TAG}")));
        }
        Ok(Candidate {
            user: caller.user.clone(),
            groups: caller.groups.clone(),
            name: if name.is_empty() { "N/A".into() } else { name.clone() },
            kind: if kind.is_empty() { "YARN".into() } else { kind.chars().take(MAX_KIND_CHARS).collect() },
            tags,
            queue: queue.trim().into(),
            priority: priority.map(|priority| priority.min(self.settings.max_priority)),
            lifetime_s: lifetime_s.filter(|&seconds| seconds > 0),
        })
    }

    pub(crate) fn check_app_tag(&self, tag: &str) -> Result<(), Error> {
        text::bounded("a tag", tag, self.settings.max_tag_bytes)?;
        if !tag.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
            return Err(Error::Invalid(format!("the tag {tag:?} is not printable ASCII")));
        }
        expected_run::parse(&tag.to_ascii_lowercase()).map(drop)
    }

    /// The size and partition of an AM's container.
    fn master_ask(
        &self,
        queue: &Queue,
        master: &MasterSpec,
        app_label: &Option<String>,
    ) -> Result<(Resources, PartitionKey), Error> {
        let size = self.settings.resources.container_size(&master.size, &self.max_allocation(Some(queue)))?;
        let label = [&master.label, app_label, &self.settings.master_partition].into_iter().flatten().next();
        Ok((size, self.ask_partition(Some(queue), label.map(String::as_str))?))
    }

    fn reject(&mut self, id: Option<AppId>, candidate: Candidate, reason: String, amended: Vec<Amended>) -> Error {
        let record = AppRecord {
            final_status: FinalStatus::Failed,
            diagnostics: reason.clone(),
            finished: Some(self.wall_time()),
            amended,
            ..self.new_record(id, candidate, None, AppEvent::Reject)
        };
        tracing::info!("{} is rejected: {reason:?}", record.id);
        self.recovery.journal.note(|| crate::Item::App(record.id));
        let note = |amended: &Amended| ReviewNote {
            user: record.facts.user.clone(),
            app: record.id,
            amended: amended.clone(),
        };
        self.outbox.reviews.extend(record.amended.iter().map(note));
        self.remember_ended(record);
        Error::Rejected(reason)
    }

    fn new_record(
        &mut self,
        id: Option<AppId>,
        candidate: Candidate,
        master: Option<(Resources, PartitionKey)>,
        verdict: AppEvent,
    ) -> AppRecord {
        let id = id.unwrap_or_else(|| self.new_app_id());
        let mut state = AppState::New;
        for event in [AppEvent::Start, verdict] {
            self.counters.invalid_transitions.step(&id, &mut state, event);
        }
        let Candidate { user, groups, name, kind, tags, queue, priority, .. } = candidate;
        let (master_size, master_partition) =
            master.unwrap_or((self.settings.resources.minimum(), PartitionKey::DEFAULT));
        let facts = AppFacts {
            sequence: self.next_sequence(),
            queue,
            user,
            groups,
            name,
            kind,
            tags,
            priority: priority.unwrap_or(0).min(self.settings.max_priority),
            submitted: self.wall_time(),
            master_size,
            master_partition,
            unmanaged: master.is_none(),
            active: false,
        };
        AppRecord {
            id,
            facts: Arc::new(facts),
            state,
            final_status: FinalStatus::Undefined,
            progress: 0.0,
            diagnostics: String::new(),
            launched: None,
            finished: None,
            deadline: None,
            attempts: Default::default(),
            nodes: Default::default(),
            acls: AppAcls::default(),
            preempted_containers: 0,
            preempted_masters: 0,
            preempted_size: Resources::ZERO,
            amended: Vec::new(),
            held: Default::default(),
        }
    }
}

fn check_launch(Launch { command, env, rest }: &Launch) -> Result<(), Error> {
    let words = match command {
        Command::Argv(argv) => argv.as_slice(),
        Command::Shell(line) => std::slice::from_ref(line),
    };
    if words.first().is_none_or(|word| word.trim().is_empty()) {
        return Err(Error::Invalid("the AM has no command".into()));
    }
    match words.iter().chain(env.keys()).chain(env.values()).map(|text| text.len() + 1).sum::<usize>() + rest.len() {
        ..=MAX_LAUNCH_BYTES => Ok(()),
        bytes => Err(Error::Invalid(format!(
            "the AM's command, environment and resources take {bytes} bytes, and may take at most {MAX_LAUNCH_BYTES}"
        ))),
    }
}
