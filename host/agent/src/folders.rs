//! Owns the agent's folders, in YARN's layout, and the record of which applications have files in them. Every call
//! blocks.
//!
//! Only what is on that record is ever removed, since a local or log folder may be shared with other agents, or with a
//! NodeManager.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{self, Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use anyhow::{Context, bail};
use heddle_core::{AppId, ContainerId};
use heddle_runtime::agent::Disk;

use crate::Settings;
use crate::removal::remove;

/// That of YARN's `DefaultContainerExecutor`.
const APPLICATION_MODE: u32 = 0o710;

pub struct Folders {
    local: Vec<PathBuf>,
    logs: Vec<PathBuf>,
    /// Each holds a file for each application, with its user's name. In `finished`, its time is when that was.
    running: PathBuf,
    finished: PathBuf,
    /// Spreads containers over the disks.
    turn: AtomicUsize,
    /// Shared locks, by which agents that use the same local folder know of each other.
    local_locks: Vec<(PathBuf, File)>,
    data_lock: File,
}

/// The folders of one container, on the disks that could be written.
pub struct ContainerFolders {
    pub work: PathBuf,
    /// The one among `logs` that gets stdout and stderr.
    pub log: PathBuf,
    pub logs: Vec<PathBuf>,
    /// The application's, which last until it ends.
    pub local: Vec<PathBuf>,
}

impl Folders {
    /// Takes `data` for this agent alone, and clears what an earlier one left. A bad local or log folder is no error
    /// here: it is for the health checks.
    pub fn open(data: &Path, settings: &Settings) -> anyhow::Result<Folders> {
        let unusable = || format!("cannot use the data folder {}", data.display());
        let data = path::absolute(data).with_context(unusable)?;
        data.to_str().context("its path is not UTF-8").with_context(unusable)?;
        let [running, finished] = ["applications/running", "applications/finished"].map(|name| data.join(name));
        let data_lock = fs::create_dir_all(&running)
            .and_then(|()| fs::create_dir_all(&finished))
            .and_then(|()| File::create(data.join("agent.lock")))
            .with_context(unusable)?;
        match data_lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => bail!("another agent is using the data folder {}", data.display()),
            Err(TryLockError::Error(cause)) => return Err(cause).with_context(unusable),
        }

        let or_default =
            |paths: &[PathBuf], name| if paths.is_empty() { vec![data.join(name)] } else { paths.to_vec() };
        let (local, logs) =
            (or_default(&settings.local_dirs, "nm-local-dir"), or_default(&settings.log_dirs, "userlogs"));
        let open = |dir: &PathBuf| Some((dir.clone(), fs::create_dir_all(dir).and_then(|()| File::open(dir)).ok()?));
        let local_locks = local.iter().filter_map(open).collect();
        let folders = Folders { local, logs, running, finished, turn: AtomicUsize::new(0), local_locks, data_lock };
        folders.abandon_applications();
        Ok(folders)
    }

    /// Clears up after the last container has ended, and lets another agent have the folders.
    pub fn close(&self) {
        self.abandon_applications();
        for lock in self.local_locks.iter().map(|(_, lock)| lock).chain([&self.data_lock]) {
            _ = lock.unlock();
        }
    }

    /// Fails, with the cause, only if no local folder or no log folder can be written.
    pub fn create(&self, container: ContainerId, user: &str) -> Result<ContainerFolders, String> {
        let app = container.attempt.app;
        if let Err(cause) = self.record(app, user) {
            tracing::warn!("cannot record {app} in {}, so its files will stay: {cause}", self.running.display());
        }
        let local = create_some(self.local.iter().map(|dir| app_cache(dir, user, app)))?;
        let logs = create_some(self.log_dirs(container))?;
        let turn = self.turn.fetch_add(1, Ordering::Relaxed);
        let work = local[turn % local.len()].join(container.to_string());
        create(&work)?;
        Ok(ContainerFolders { work, log: logs[turn % logs.len()].clone(), logs, local })
    }

    /// Where the container's logs may be.
    pub fn log_dirs(&self, container: ContainerId) -> impl Iterator<Item = PathBuf> {
        self.logs.iter().map(move |dir| dir.join(container.attempt.app.to_string()).join(container.to_string()))
    }

    /// The application's containers that have logs here, perhaps with repeats.
    pub fn logged_containers(&self, app: AppId) -> impl Iterator<Item = ContainerId> {
        let all = self.logs.iter().flat_map(move |dir| ids_in::<ContainerId>(&dir.join(app.to_string())));
        all.filter(move |container| container.attempt.app == app)
    }

    /// Removes the application's local files, and starts the clock on its logs.
    pub fn finish(&self, app: AppId) {
        if let Some(user) = self.move_to_finished(app) {
            self.local.iter().for_each(|dir| remove(&app_cache(dir, &user, app)));
        }
    }

    /// Removes all that is left of the applications that finished more than `age` ago.
    pub fn remove_older_than(&self, age: Duration) {
        for app in ids_in::<AppId>(&self.finished) {
            let record = self.finished.join(app.to_string());
            let Ok(finished) = fs::metadata(&record).and_then(|metadata| metadata.modified()) else { continue };
            if finished.elapsed().is_ok_and(|elapsed| elapsed >= age) {
                if let Some(user) = recorded_user(&record) {
                    self.local.iter().for_each(|dir| remove(&app_cache(dir, &user, app)));
                }
                self.logs.iter().for_each(|dir| remove(&dir.join(app.to_string())));
                remove(&record);
            }
        }
    }

    /// Tries each local and log folder.
    pub fn disks(&self) -> Vec<Disk> {
        let all = self.local.iter().map(|dir| (dir, false)).chain(self.logs.iter().map(|dir| (dir, true)));
        all.map(|(dir, logs)| {
            let fault = try_writing(dir).err().map(|cause| cause.to_string());
            let space = rustix::fs::statvfs(dir).map(|disk| [disk.f_blocks, disk.f_bavail].map(|n| n * disk.f_frsize));
            let [total_bytes, available_bytes] = space.unwrap_or_default();
            Disk { path: dir.display().to_string(), logs, total_bytes, available_bytes, fault }
        })
        .collect()
    }

    fn record(&self, app: AppId, user: &str) -> io::Result<()> {
        match File::create_new(self.running.join(app.to_string())) {
            Ok(mut record) => {
                // It is there if the application was abandoned, and has come back.
                _ = fs::remove_file(self.finished.join(app.to_string()));
                record.write_all(user.as_bytes())
            }
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            Err(cause) => Err(cause),
        }
    }

    /// Gives the application's user, if it is on record.
    fn move_to_finished(&self, app: AppId) -> Option<String> {
        let [from, to] = [&self.running, &self.finished].map(|dir| dir.join(app.to_string()));
        let user = recorded_user(&from);
        // In this order, lest the logs be taken for old ones.
        _ = File::open(&from).and_then(|record| record.set_modified(SystemTime::now()));
        _ = fs::rename(from, to);
        user
    }

    /// Treats every application as finished. They may be running under another agent that shares a local folder, and
    /// then their files there wait for as long as their logs.
    fn abandon_applications(&self) {
        let apps = ids_in::<AppId>(&self.running).into_iter();
        let apps: Vec<_> = apps.filter_map(|app| Some((app, self.move_to_finished(app)?))).collect();
        for (dir, lock) in &self.local_locks {
            if lock.try_lock().is_ok() {
                apps.iter().for_each(|(app, user)| remove(&app_cache(dir, user, *app)));
            }
            _ = lock.lock_shared();
        }
    }
}

/// Whether `name` is one plain component of a path.
pub fn is_plain_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '\0'])
}

fn app_cache(local_dir: &Path, user: &str, app: AppId) -> PathBuf {
    local_dir.join("usercache").join(user).join("appcache").join(app.to_string())
}

fn recorded_user(record: &Path) -> Option<String> {
    fs::read_to_string(record).ok().filter(|user| is_plain_name(user))
}

/// The names in `dir` that are ids.
fn ids_in<T: std::str::FromStr>(dir: &Path) -> Vec<T> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

fn create(dir: &Path) -> Result<(), String> {
    let created = DirBuilder::new().recursive(true).mode(APPLICATION_MODE).create(dir);
    created.map_err(|cause| format!("cannot create {}: {cause}", dir.display()))
}

/// Those that could be created, which is at least one.
fn create_some(dirs: impl Iterator<Item = PathBuf>) -> Result<Vec<PathBuf>, String> {
    let mut causes = Vec::new();
    let created: Vec<_> = dirs.filter(|dir| create(dir).map_err(|cause| causes.push(cause)).is_ok()).collect();
    if created.is_empty() { Err(causes.join("; ")) } else { Ok(created) }
}

fn try_writing(dir: &Path) -> io::Result<()> {
    fs::create_dir_all(dir).map_err(|cause| match cause.kind() {
        io::ErrorKind::AlreadyExists => io::ErrorKind::NotADirectory.into(),
        _ => cause,
    })?;
    let probe = dir.join(format!(".probe-{:016x}", fastrand::u64(..)));
    let written = File::create_new(&probe)?.write_all(b"probe");
    written.and(fs::remove_file(probe))
}
