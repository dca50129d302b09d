//! What a user can change about an application, and what they are shown of it.

use std::sync::Arc;

use heddle_core::hooks::Amended;
use heddle_core::machine::{AppState, AttemptState};
use heddle_core::{
    AppAcls, AppFacts, AppId, AppRecord, AppReport, Attempt, AttemptId, Caller, Cluster, Error, Explanation,
    FinalStatus, NodeId, QueueTree, Resources, Submission, Time,
};
use heddle_runtime::Policies;

use crate::TOKEN_NOTES;

#[derive(Clone, Debug)]
pub enum AppChange {
    Kill { id: AppId, message: String },
    Move { id: AppId, queue: String },
    SetPriority { id: AppId, priority: i32 },
    SetDeadline { id: AppId, deadline: Time },
    FailAttempt(AttemptId),
}

impl AppChange {
    pub(crate) fn apply(self, cluster: &mut Cluster, policies: &mut Policies, caller: &Caller) -> Result<AppId, Error> {
        match self {
            AppChange::Kill { id, message } => cluster.kill(caller, id, &message).map(|()| id),
            AppChange::Move { id, queue } => cluster.move_app(policies, caller, id, &queue).map(|()| id),
            AppChange::SetPriority { id, priority } => {
                cluster.set_priority(policies, caller, id, priority).map(|()| id)
            }
            AppChange::SetDeadline { id, deadline } => {
                cluster.set_deadline(policies, caller, id, deadline).map(|()| id)
            }
            AppChange::FailAttempt(attempt) => cluster.fail_attempt(caller, attempt).map(|()| attempt.app),
        }
    }
}

pub(crate) fn submit(
    cluster: &mut Cluster,
    policies: &mut Policies,
    caller: &Caller,
    submission: Submission,
    tokens: Option<Vec<u8>>,
) -> Result<AppId, Error> {
    let id = cluster.submit(policies, caller, submission)?;
    // A submission that is repeated keeps the note that it had.
    if tokens.is_some() && cluster.note(&format!("{TOKEN_NOTES}{id}")).is_none() {
        cluster.set_note(format!("{TOKEN_NOTES}{id}"), tokens);
    }
    Ok(id)
}

/// As in YARN, an application whose AM has unregistered is shown as finished.
pub fn shown_state(state: AppState) -> AppState {
    if state == AppState::Finishing { AppState::Finished } else { state }
}

/// An empty field matches everything.
#[derive(Clone, Debug, Default)]
pub struct AppFilter {
    /// As they are shown. `None` matches every state.
    pub states: Option<Vec<AppState>>,
    pub user: String,
    /// A path, or the end of one.
    pub queue: String,
    /// Any of them will do, in any case.
    pub tags: Vec<String>,
}

impl AppFilter {
    pub fn matches(&self, state: AppState, user: &str, queue: &str, tags: &[String]) -> bool {
        let has_tag = |wanted: &String| tags.iter().any(|tag| tag.eq_ignore_ascii_case(wanted));
        self.states.as_ref().is_none_or(|states| states.contains(&shown_state(state)))
            && (self.user.is_empty() || self.user == user)
            && (self.queue.is_empty() || QueueTree::is_named(queue, &self.queue))
            && (self.tags.is_empty() || self.tags.iter().any(has_tag))
    }
}

/// As much of an application as a search looks at.
pub struct AppOutline {
    pub id: AppId,
    pub facts: Arc<AppFacts>,
    pub state: AppState,
    pub final_status: FinalStatus,
}

/// Whether a caller may view an application, and when it ran.
pub struct AppAccess {
    pub may_view: bool,
    pub submitted: Time,
    pub finished: Option<Time>,
}

/// A copy of an [`AppReport`], for one caller.
pub struct AppView {
    /// If not, the caller may be shown only its outline.
    pub may_view: bool,
    pub id: AppId,
    pub facts: Arc<AppFacts>,
    pub state: AppState,
    pub final_status: FinalStatus,
    pub progress: f32,
    /// In a list, only their beginning.
    pub diagnostics: String,
    pub launched: Option<Time>,
    pub finished: Option<Time>,
    pub deadline: Option<Time>,
    /// Without its diagnostics.
    pub latest_attempt: Option<Attempt>,
    pub used: Resources,
    pub pending: Resources,
    pub containers: usize,
    pub memory_mb_seconds: u64,
    pub vcore_seconds: u64,
    pub master_partition: String,
    pub reserved: Resources,
    pub reserved_containers: usize,
    pub preempted_containers: u64,
    pub preempted_masters: u64,
    pub preempted_size: Resources,
    /// What `admission` plugins have done to it and its asks. In a list, only the latest.
    pub amended: Vec<Amended>,
    /// `None` in a list.
    pub details: Option<AppDetails>,
}

pub struct AppDetails {
    pub attempts: Vec<Attempt>,
    pub nodes: Vec<NodeId>,
    pub acls: AppAcls,
    /// Why it waits for a container, if it does.
    pub waiting: Option<Explanation>,
    /// The attempt whose unmanaged AM has yet to register, if the caller owns it and so is due its token.
    pub token_due: Option<AttemptId>,
}

impl AppView {
    /// Whole diagnostics could take a list past the largest message.
    pub const MAX_LISTED_DIAGNOSTICS_BYTES: usize = 1000;

    /// As it is in a list.
    pub(crate) fn listed(report: &AppReport, may_view: bool) -> AppView {
        let record = report.record;
        let end = record.diagnostics.floor_char_boundary(AppView::MAX_LISTED_DIAGNOSTICS_BYTES);
        let without_diagnostics = |attempt: &Attempt| Attempt {
            diagnostics: String::new(),
            master: attempt.master.clone(),
            endpoint: attempt.endpoint.clone(),
            ..*attempt
        };
        AppView {
            may_view,
            id: record.id,
            facts: record.facts.clone(),
            state: record.state,
            final_status: record.final_status,
            progress: record.progress,
            diagnostics: record.diagnostics[..end].into(),
            launched: record.launched,
            finished: record.finished,
            deadline: record.deadline,
            latest_attempt: record.attempts.back().map(without_diagnostics),
            used: report.used,
            pending: report.pending,
            containers: report.containers,
            memory_mb_seconds: report.memory_mb_seconds,
            vcore_seconds: report.vcore_seconds,
            master_partition: report.master_partition.into(),
            reserved: report.reserved,
            reserved_containers: report.reserved_containers,
            preempted_containers: record.preempted_containers,
            preempted_masters: record.preempted_masters,
            preempted_size: record.preempted_size,
            amended: record.amended.last().cloned().into_iter().collect(),
            details: None,
        }
    }

    /// All that the report has, for someone who may view it.
    pub fn whole(report: &AppReport) -> AppView {
        let record = report.record;
        let details = AppDetails {
            attempts: record.attempts.iter().cloned().collect(),
            nodes: record.nodes.iter().cloned().collect(),
            acls: record.acls.clone(),
            waiting: None,
            token_due: None,
        };
        AppView {
            diagnostics: record.diagnostics.clone(),
            amended: record.amended.clone(),
            details: Some(details),
            ..AppView::listed(report, true)
        }
    }

    pub fn token_due(&self) -> Option<AttemptId> {
        self.details.as_ref()?.token_due
    }
}

pub(crate) fn may_view(cluster: &Cluster, caller: &Caller, record: &AppRecord) -> bool {
    cluster.may_view(caller, &record.facts.user, &record.facts.queue, &record.acls.view)
}

pub(crate) fn view(
    cluster: &mut Cluster,
    policies: &mut Policies,
    caller: &Caller,
    id: AppId,
) -> Result<Box<AppView>, Error> {
    let waiting = cluster.why_waiting(policies, id);
    let report = cluster.app(id)?;
    let record = report.record;
    let mut view = Box::new(AppView { may_view: may_view(cluster, caller, record), ..AppView::whole(&report) });
    if let Some(details) = &mut view.details {
        details.waiting = waiting;
        if record.facts.unmanaged && record.facts.user == caller.user {
            let unregistered = record.attempts.back().filter(|attempt| attempt.state == AttemptState::Launched);
            details.token_due = unregistered.map(|attempt| attempt.id);
        }
    }
    Ok(view)
}
