//! Owns what the agent knows of each application that has files here, from its first container until its logs have gone.
//! Each change is stored, and so blocks.
//!
//! Only an application on this record ever has files removed, since a local or log folder may be shared with other
//! agents, or with a NodeManager.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use heddle_core::AppId;
use heddle_proto::v1;
use heddle_token::{ContainerClaim, Credentials};
use heddle_transport::now_ms;
use serde::{Deserialize, Serialize};

use crate::lock;
use crate::oci::Manifest;
use crate::states::application::{Event, State, next};
use crate::store::{Shelf, base64_bytes};

pub struct Applications {
    shelf: Shelf,
    all: Mutex<BTreeMap<AppId, Arc<Application>>>,
    /// The tokens that the manager has got anew, which may come before an application's first container.
    renewed: Mutex<v1::Renewed>,
}

pub struct Application {
    pub id: AppId,
    pub user: String,
    /// Held throughout an upload of its logs.
    pub uploading: tokio::sync::Mutex<()>,
    /// What each image's name stood for when it was first used here, so that all its containers run the same.
    pub images: tokio::sync::Mutex<HashMap<String, Arc<Manifest>>>,
    shelf: Shelf,
    /// With whether it is stored as it is here.
    record: Mutex<(Record, bool)>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    user: String,
    pub state: State,
    /// When it came into that state.
    pub since: u64,
    /// Who owns its files, once that is settled.
    pub uid: Option<u32>,
    pub view_acl: Option<String>,
    pub modify_acl: Option<String>,
    /// The token file with which the agent acts for it. This is the only copy.
    #[serde(with = "base64_bytes")]
    credentials: Vec<u8>,
    /// The newest token among its containers that are no longer on record was granted at this time.
    pub spent_until: u64,
}

impl Applications {
    pub fn open(shelf: Shelf) -> anyhow::Result<Applications> {
        let stored = shelf.all::<Record>()?.into_iter().filter_map(|(name, record)| Some((name.parse().ok()?, record)));
        let all = stored.map(|(id, record)| (id, Application::new(id, record, true, &shelf))).collect();
        Ok(Applications { all: Mutex::new(all), renewed: Mutex::default(), shelf })
    }

    pub fn get(&self, id: AppId) -> Option<Arc<Application>> {
        lock(&self.all).get(&id).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Application>> {
        lock(&self.all).values().cloned().collect()
    }

    /// For each container that arrives. The first launch that has ACLs or credentials gives the application's.
    pub fn enter(&self, claim: &ContainerClaim, launch: &v1::Launch) -> Result<Arc<Application>, String> {
        let id = claim.container.attempt.app;
        let new = || {
            let (user, (uid, view_acl, modify_acl, credentials, spent_until)) =
                (claim.user.clone(), Default::default());
            let record = Record {
                user,
                state: State::Running,
                since: now_ms(),
                uid,
                view_acl,
                modify_acl,
                credentials,
                spent_until,
            };
            Application::new(id, record, false, &self.shelf)
        };
        let application = lock(&self.all).entry(id).or_insert_with(new).clone();
        application.change(|record| {
            record.step(Event::Start);
            record.view_acl = record.view_acl.take().or_else(|| launch.view_acl.clone());
            record.modify_acl = record.modify_acl.take().or_else(|| launch.modify_acl.clone());
            if record.credentials.is_empty() {
                record.credentials.clone_from(&launch.credentials);
            }
        })?;
        application.renew_credentials(&lock(&self.renewed));
        Ok(application)
    }

    pub fn renewed_digest(&self) -> u64 {
        lock(&self.renewed).digest
    }

    pub fn take_renewed(&self, renewed: v1::Renewed) {
        lock(&self.renewed).clone_from(&renewed);
        self.all().iter().for_each(|application| application.renew_credentials(&renewed));
    }

    pub fn remove(&self, id: AppId) {
        lock(&self.all).remove(&id);
        self.shelf.remove(&id.to_string());
    }
}

impl Application {
    fn new(id: AppId, record: Record, is_stored: bool, shelf: &Shelf) -> Arc<Application> {
        let (user, shelf, (uploading, images)) = (record.user.clone(), shelf.clone(), Default::default());
        Arc::new(Application { id, user, uploading, images, shelf, record: Mutex::new((record, is_stored)) })
    }

    pub fn record(&self) -> Record {
        lock(&self.record).0.clone()
    }

    pub fn state(&self) -> State {
        lock(&self.record).0.state
    }

    /// Says whether the event had a place.
    pub fn step(&self, event: Event) -> bool {
        let mut had_place = false;
        self.change_or_warn(|record| had_place = record.step(event));
        had_place
    }

    /// Its containers share folders, so they must all be one user's. Gives that user, who is `uid` if it is the first.
    pub fn settle_owner(&self, uid: u32) -> Result<u32, String> {
        let mut owner = uid;
        self.change(|record| owner = *record.uid.get_or_insert(uid)).map(|()| owner)
    }

    pub fn note_spent(&self, granted: u64) {
        self.change_or_warn(|record| record.spent_until = record.spent_until.max(granted));
    }

    /// The token file with which the agent acts for it.
    pub fn credentials(&self) -> Vec<u8> {
        lock(&self.record).0.credentials.clone()
    }

    /// Puts its renewed tokens in the place of those that it has for the same services.
    fn renew_credentials(&self, all: &v1::Renewed) {
        let Some(renewed) = all.credentials.get(&self.id.to_string()).and_then(|file| Credentials::decode(file)) else {
            return;
        };
        self.change_or_warn(|record| {
            let mut credentials = Credentials::decode(&record.credentials).unwrap_or_default();
            credentials.tokens.retain(|_, old| {
                !renewed.tokens.values().any(|new| (&new.kind, &new.service) == (&old.kind, &old.service))
            });
            credentials.tokens.extend(renewed.tokens);
            record.credentials = credentials.encode();
        });
    }

    fn change_or_warn(&self, change: impl FnOnce(&mut Record)) {
        self.change(change).unwrap_or_else(|cause| tracing::warn!("the agent {cause}"));
    }

    fn change(&self, change: impl FnOnce(&mut Record)) -> Result<(), String> {
        let (record, is_stored) = &mut *lock(&self.record);
        let before = record.clone();
        change(record);
        if *record != before || !*is_stored {
            *is_stored = false;
            self.shelf.put(&self.id.to_string(), record)?;
            *is_stored = true;
        }
        Ok(())
    }
}

impl Record {
    fn step(&mut self, event: Event) -> bool {
        let Some(state) = next(self.state, event) else { return false };
        if state != self.state {
            (self.state, self.since) = (state, now_ms());
        }
        if state == State::Finished {
            self.credentials.clear();
        }
        true
    }
}
