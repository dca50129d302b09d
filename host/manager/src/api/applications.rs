//! Submitting and changing applications. Each attempt at a change is in the audit log.

use std::sync::atomic::Ordering;

use heddle_core::{AppId, ContainerId, ContainerReport, Signal, Submission};
use heddle_manager_core::{AppChange, AppView, Command};
use heddle_proto::v1;
use heddle_store::MAX_RECORD_BYTES;
use prost::Message;

use crate::{Error, Handle, Result, User, renewal, wire};

/// The audit log's action and subject.
fn describe(change: &AppChange) -> (&'static str, String) {
    match change {
        AppChange::Kill { id, .. } => ("Kill", id.to_string()),
        AppChange::Move { id, queue } => ("Move", format!("{id} to {queue}")),
        AppChange::SetPriority { id, priority } => ("SetPriority", format!("{id} to {priority}")),
        AppChange::SetDeadline { id, deadline } => ("SetDeadline", format!("{id} to {deadline}")),
        AppChange::FailAttempt(attempt) => ("FailAttempt", attempt.to_string()),
    }
}

impl Handle {
    pub async fn new_app_id(&self, user: User<'_>) -> Result<AppId> {
        self.admit_anyone(user).await?;
        self.call(Command::NewAppId).await
    }

    /// Returns once it is stored. With `keep_tokens`, its HDFS tokens are not cancelled when it ends.
    pub async fn submit(&self, user: User<'_>, submission: Submission, keep_tokens: bool) -> Result<v1::Application> {
        let caller = self.admit(user).await?;
        self.0.limits.submissions.admit(&caller.user).await?;
        let launch = submission.master.as_ref().map(|master| wire::launch_message(&master.launch)).unwrap_or_default();
        let renewer = || self.service_user().filter(|_| self.0.renews_tokens.load(Ordering::Relaxed));
        let tokens = renewal::note_for(&launch.credentials, &caller.user, keep_tokens, renewer)?;
        let bytes = launch.encoded_len();
        if bytes > MAX_RECORD_BYTES {
            return Err(Error::invalid(format!(
                "the AM's command, environment and resources take {bytes} bytes, and may take at most {MAX_RECORD_BYTES}"
            )));
        }
        let subject = format!("{:.200} into {:.200}", submission.name, submission.queue);
        let mut entry = self.0.audit.begin(&caller.user, "Submit", subject);
        let submit = Command::Submit { caller, submission: Box::new(submission), tokens, with_view: true };
        let outcome = self.call_to_admit::<Box<AppView>>(submit).await.map(|view| self.show(*view));
        if let Some(new) = outcome.as_ref().ok().filter(|app| !entry.subject.contains(&app.id)) {
            entry.subject = format!("{} {}", new.id, entry.subject);
        }
        entry.end(outcome)
    }

    /// Gives the application once the change is stored.
    pub async fn change_app(&self, user: User<'_>, change: AppChange) -> Result<v1::Application> {
        let (caller, (action, subject)) = (self.admit(user).await?, describe(&change));
        let entry = self.0.audit.begin(&caller.user, action, subject);
        let command = || Command::ChangeApp { caller: caller.clone(), change: change.clone() };
        entry.end(self.call_with_scheduler::<Box<AppView>>(command).await.map(|view| self.show(*view)))
    }

    pub async fn signal_container(
        &self,
        user: User<'_>,
        container: ContainerId,
        signal: Signal,
    ) -> Result<Box<ContainerReport>> {
        let caller = self.admit(user).await?;
        let entry = self.0.audit.begin(&caller.user, "SignalContainer", format!("{container} with {signal:?}"));
        entry.end(self.call(Command::SignalContainer { caller, container, signal }).await)
    }
}
