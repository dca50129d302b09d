//! Changes which version of a plugin is in force. A change is put in force first and stored then, so that a plugin that
//! is refused never reaches the store.

use std::time::Duration;

use heddle_manager_core::{Command, Error as CommandError, PluginCommand};
use heddle_proto::v1;
use heddle_runtime::{Installed, Kind, PluginInfo, Rebuild};

use super::Rollback;
use super::catalog::{Catalog, Name};
use super::history::History;
use crate::event_loop::Message;
use crate::handle::blocking;
use crate::{Error, Handle, Result};

const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);

pub(super) fn unwritable(cause: std::io::Error) -> Error {
    Error::internal(format!("cannot use the folder `components` in the manager's data folder: {cause}"))
}

impl Handle {
    pub(super) async fn roll_back_plugin(&self, request: Rollback) -> Result<v1::PluginChange> {
        let _alone = self.0.rebuilding.lock().await;
        let (name, mut history) = find(&self.0.catalog.get(), &request.kind, &request.name)?;
        let refusal = |cause: String| Error::invalid(format!("cannot roll back {}: {cause}", name.1));
        if let Some(expected) = &request.expected {
            history.check_serving(expected).map_err(refusal)?;
        }
        let warning = history.roll_back(&request.digest, heddle_transport::now_ms()).map_err(refusal)?;
        let mut change = self.undo_plugin(name, history).await?;
        change.warnings.extend(warning);
        Ok(change)
    }

    pub(super) async fn remove_plugin(&self, kind: &str, name: &str) -> Result<v1::PluginChange> {
        let _alone = self.0.rebuilding.lock().await;
        let (name, _) = find(&self.0.catalog.get(), kind, name)?;
        self.undo_plugin(name, History::default()).await
    }

    /// Remembers retirements, stops harmful trials, and stores what could not be stored before. Never returns.
    pub(crate) async fn look_after_plugins(self) {
        loop {
            tokio::time::sleep(UPKEEP_INTERVAL).await;
            let catalog = self.0.catalog.get();
            if catalog.plugins.is_empty() && catalog.unstored.is_empty() {
                continue;
            }
            let _alone = self.0.rebuilding.lock().await;
            // On standby, or while the store is down, these fail, and the next pass tries again.
            let _ = self.review_trials().await;
            let _ = self.remember_retirements().await;
            if let Some(name) = self.0.catalog.get().unstored.first().cloned() {
                let _ = self.store_catalog(Catalog::clone(&self.0.catalog.get()), name).await;
            }
        }
    }

    /// Stores that an installed version was retired, so that a restart does not bring it back.
    async fn remember_retirements(&self) -> Result<()> {
        let retired: Vec<PluginInfo> = self.call(Command::Plugins(PluginCommand::Retired)).await?;
        for PluginInfo { kind, name, digest, problem, .. } in retired {
            let (mut catalog, name) = (Catalog::clone(&self.0.catalog.get()), (kind, name));
            let mut versions = catalog.plugins.get_mut(&name).into_iter().flat_map(|history| &mut history.versions);
            if let Some(version) = versions.find(|version| version.digest == digest && version.retired.is_none()) {
                version.retired = Some(problem);
                self.store_catalog(catalog, name).await?;
            }
        }
        Ok(())
    }

    /// Gives a plugin the history that an install has made, under the config folder as it is now. The caller holds
    /// `rebuilding`, as for the next.
    pub(super) async fn advance_plugin(&self, name: Name, history: History) -> Result<v1::PluginChange> {
        let (old, message) = (self.0.catalog.get(), history.message(name.0.to_string(), name.1.clone()));
        let new = old.with(&name, history);
        let change = async {
            new.check_size().map_err(Error::invalid)?;
            if name.0.is_for_agents() {
                return self.store_catalog(new, name).await.map(|()| Vec::new());
            }
            let warnings = self.try_refresh(Some(new.for_manager())).await?.map_err(Error::bad_config)?;
            if let Err(unstored) = self.store_catalog(new, name).await {
                self.go_back_to(old.for_manager()).await?;
                return Err(unstored);
            }
            Ok(warnings.iter().map(ToString::to_string).collect())
        };
        let outcome = change.await;
        self.conclude(message, outcome).await
    }

    /// Gives a plugin the history that a rollback, a removal or a stopped trial has made. A store that takes no writes is
    /// no obstacle to that.
    pub(super) async fn undo_plugin(&self, name: Name, history: History) -> Result<v1::PluginChange> {
        let message = history.message(name.0.to_string(), name.1.clone());
        let mut new = self.0.catalog.get().with(&name, history);
        let change = async {
            let mut warnings = Vec::new();
            if !name.0.is_for_agents() {
                warnings = self.go_back_to(new.for_manager()).await?;
            }
            match self.store_catalog(new.clone(), name.clone()).await {
                Err(Error::Command(CommandError::NotStored { cause })) => {
                    warnings
                        .push(format!("it is in force, but a restart undoes it until the store takes writes: {cause}"));
                    new.unstored.insert(name);
                    self.0.catalog.set(new);
                }
                outcome => outcome?,
            }
            Ok(warnings)
        };
        let outcome = change.await;
        self.conclude(message, outcome).await
    }

    /// It goes by the config in force, so that a half-made edit cannot stand in its way.
    async fn go_back_to(&self, installed: Vec<Installed>) -> Result<Vec<String>> {
        let rebuild: Box<Rebuild> = self.call(Command::Plugins(PluginCommand::BeginRefresh(None))).await?;
        let warnings = self.rebuild(rebuild.with_installed(installed).undoing()).await?.map_err(Error::bad_config)?;
        Ok(warnings.iter().map(ToString::to_string).collect())
    }

    async fn conclude(&self, history: v1::PluginHistory, warnings: Result<Vec<String>>) -> Result<v1::PluginChange> {
        self.follow_trials();
        if history.kind.parse().is_ok_and(Kind::is_for_agents) {
            self.0.inbox.send(Message::WakeAgents).await;
        }
        let catalog = self.0.catalog.get();
        blocking(move || catalog.sweep_files()).await?;
        Ok(v1::PluginChange { history: Some(history), warnings: warnings?, effects: Vec::new() })
    }

    async fn store_catalog(&self, mut catalog: Catalog, changed: Name) -> Result<()> {
        let (batches, catalog) = blocking(move || (catalog.take_batches(&changed), catalog)).await?;
        // One at a time, so that the ledger's writes get in between.
        for batch in batches.map_err(unwritable)? {
            self.exchange(|reply| Message::Store(batch, reply)).await?;
        }
        self.0.catalog.set(catalog);
        Ok(())
    }
}

fn find(catalog: &Catalog, kind: &str, name: &str) -> Result<(Name, History)> {
    let kind = (!kind.is_empty()).then(|| kind.parse::<Kind>()).transpose().map_err(Error::invalid)?;
    let mut found = catalog.plugins.iter().filter(|(own, _)| own.1 == name && kind.is_none_or(|kind| kind == own.0));
    match (found.next(), found.next()) {
        (Some((name, history)), None) => Ok((name.clone(), history.clone())),
        (Some(_), Some(_)) => {
            Err(Error::invalid(format!("plugins of several kinds are named {name:?}; choose one with --kind")))
        }
        (None, _) => Err(Error::not_found(format!(
            "no plugin named {name:?} was installed; `heddle plugin history` lists those that were"
        ))),
    }
}
