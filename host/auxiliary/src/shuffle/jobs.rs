//! Owns the jobs whose outputs are served, each with its user and its secret. They are kept in files too, so that
//! reducers can go on fetching after the agent has restarted. Every call but [`Jobs::get`] blocks.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Context;
use heddle_core::AppId;
use serde::{Deserialize, Serialize};

const FORMAT_VERSION: u32 = 1;

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Job {
    version: u32,
    user: String,
    pub secret: Vec<u8>,
}

impl Job {
    /// Where the application's files are, beneath each local folder.
    pub fn folder(&self, app: AppId) -> PathBuf {
        ["usercache", &self.user, "appcache", &app.to_string()].iter().collect()
    }
}

pub struct Jobs {
    pub local_dirs: Vec<PathBuf>,
    /// Has a file for each job, named for its application.
    dir: PathBuf,
    jobs: Mutex<HashMap<AppId, Arc<Job>>>,
}

impl Jobs {
    /// Takes up the jobs of an earlier run that still have files here, and drops the rest.
    pub fn open(dir: PathBuf, local_dirs: Vec<PathBuf>) -> anyhow::Result<Jobs> {
        let entries = DirBuilder::new().recursive(true).mode(0o700).create(&dir).and_then(|()| fs::read_dir(&dir));
        let mut jobs = HashMap::new();
        for entry in entries.with_context(|| format!("cannot use {}", dir.display()))?.flatten() {
            let Some(app) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
            let job = fs::read(entry.path()).ok().and_then(|bytes| serde_json::from_slice::<Job>(&bytes).ok());
            let has_files = |job: &Job| local_dirs.iter().any(|dir| dir.join(job.folder(app)).exists());
            match job.filter(|job| job.version == FORMAT_VERSION && has_files(job)) {
                Some(job) => _ = jobs.insert(app, Arc::new(job)),
                None => _ = fs::remove_file(entry.path()),
            }
        }
        Ok(Jobs { local_dirs, dir, jobs: Mutex::new(jobs) })
    }

    pub fn get(&self, app: AppId) -> Option<Arc<Job>> {
        self.lock().get(&app).cloned()
    }

    /// A later attempt may bring another secret, which replaces the first.
    pub fn add(&self, app: AppId, user: &str, secret: &[u8]) {
        let job = Arc::new(Job { version: FORMAT_VERSION, user: user.to_owned(), secret: secret.to_vec() });
        if self.lock().insert(app, job.clone()).is_some_and(|earlier| earlier == job) {
            return;
        }
        if let Err(cause) = self.save(app, &job) {
            tracing::warn!("cannot record {app} in {}, so a restart ends its shuffle: {cause}", self.dir.display());
        }
    }

    pub fn remove(&self, app: AppId) {
        if self.lock().remove(&app).is_some() {
            _ = fs::remove_file(self.dir.join(app.to_string()));
        }
    }

    fn save(&self, app: AppId, job: &Job) -> io::Result<()> {
        let path = self.dir.join(app.to_string());
        File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(path)?
            .write_all(&serde_json::to_vec(job)?)
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<AppId, Arc<Job>>> {
        self.jobs.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
