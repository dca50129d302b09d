//! What only admins may do. Each attempt at a change is in the audit log, whether or not it is allowed.

use std::collections::BTreeMap;

use heddle_core::Drain;
use heddle_manager_core::{Audit, Command, NodeChange, PluginCommand, Query, QueueSettings};
use heddle_runtime::Rebuild;

use super::Action;
use crate::{Error, Handle, Result, User};

/// A change to the scheduler's settings.
#[derive(Debug, Default)]
pub struct Amendment {
    pub set: BTreeMap<String, String>,
    pub unset: Vec<String>,
    /// Whether all earlier changes are dropped first.
    pub reset: bool,
    /// If there is one, the change fails unless the settings are at that version.
    pub version: Option<u64>,
    /// Whether the change is only judged, and not made.
    pub only_check: bool,
}

impl Handle {
    /// Does `work` only if the user is an admin.
    pub(crate) async fn as_admin<R>(
        &self,
        user: User<'_>,
        action: Action,
        work: impl Future<Output = Result<R>>,
    ) -> Result<R> {
        let caller = self.admit(user).await?;
        let entry = self.0.audit.begin(&caller.user, action.name, action.subject);
        entry.end(match self.run(Command::CheckAdmin(caller)).await {
            Ok(()) => work.await,
            Err(refusal) => Err(refusal),
        })
    }

    /// For a call that changes nothing, and so is in the audit log only if it is refused.
    pub(crate) async fn check_admin(&self, user: User<'_>, action: &'static str) -> Result<()> {
        let caller = self.admit(user).await?;
        match self.run(Command::CheckAdmin(caller.clone())).await {
            Ok(()) => Ok(()),
            refusal => self.0.audit.begin(&caller.user, action, String::new()).end(refusal),
        }
    }

    /// Returns once the change is stored.
    pub async fn change_nodes(&self, user: User<'_>, change: NodeChange) -> Result<()> {
        let (caller, action) = (self.admit(user).await?, Action::on_nodes(&change));
        let entry = self.0.audit.begin(&caller.user, action.name, action.subject);
        entry.end(self.run(Command::ChangeNodes { caller, change }).await)
    }

    /// Reads the whole config folder again. Gives the warnings, as the next two do.
    pub async fn refresh_queues(&self, user: User<'_>) -> Result<Vec<String>> {
        self.as_admin(user, Action::new("RefreshQueues", ""), self.refresh_plugins()).await
    }

    /// With no `drain`, the nodes that the lists now leave out are decommissioned at once.
    pub async fn refresh_nodes(&self, user: User<'_>, drain: Option<Drain>) -> Result<Vec<String>> {
        self.as_admin(user, Action::refresh_nodes(drain), self.refresh_hosts(drain)).await
    }

    pub async fn refresh_node_resources(&self, user: User<'_>) -> Result<Vec<String>> {
        self.as_admin(user, Action::new("RefreshNodeResources", ""), self.refresh_sizes()).await
    }

    pub(crate) async fn audit_ledger(&self, user: User<'_>) -> Result<Audit> {
        self.query(Query::Audit(self.admit(user).await?)).await
    }

    pub async fn queue_settings(&self, user: User<'_>) -> Result<QueueSettings> {
        // A change by REST begins with this call, so here is where a stranger's attempt is seen.
        self.check_admin(user, "GetQueueSettings").await?;
        self.call_with_scheduler(|| Command::Plugins(PluginCommand::QueueSettings { durable: false })).await
    }

    /// Gives the settings once they are stored, and the warnings.
    pub async fn amend_queue_settings(
        &self,
        user: User<'_>,
        amendment: Amendment,
    ) -> Result<(QueueSettings, Vec<String>)> {
        let action = Action::on_queue_settings(&amendment);
        // A task of its own, since a rebuild must run to its end even if the caller goes away.
        let amend = async { tokio::spawn(self.clone().amend(amendment)).await.map_err(Error::internal)? };
        self.as_admin(user, action, amend).await
    }

    async fn amend(self, amendment: Amendment) -> Result<(QueueSettings, Vec<String>)> {
        let Amendment { set, unset, reset, version, only_check } = amendment;
        let mut changes = BTreeMap::from_iter(unset.into_iter().map(|key| (key, None)));
        changes.extend(set.into_iter().map(|(key, value)| (key, Some(value))));
        let _alone = self.0.rebuilding.lock().await;
        let config = Box::new(self.folder_config().await?);
        let begin = PluginCommand::BeginAmendment { config, changes, version, reset, only_check };
        let rebuild: Box<Rebuild> = self.call(Command::Plugins(begin)).await?;
        let warnings = self.rebuild(rebuild).await?.map_err(Error::bad_config)?;
        let settings = self.call(Command::Plugins(PluginCommand::QueueSettings { durable: true })).await?;
        Ok((settings, warnings.iter().map(ToString::to_string).collect()))
    }
}
