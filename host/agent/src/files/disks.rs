//! Owns the local and log folders: YARN's layout in them, who owns each level, and which are fit for use. Every call
//! blocks.
//!
//! Every level above an application's folder and a container's log folder is the agent's, so no job can redirect a path
//! that leads to one. Below those, nothing is opened by a path that could hold a link.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use heddle_core::{AppId, ContainerId};
use heddle_runtime::agent::Disk;
use rustix::fs::{Mode, OFlags, fchmod, fchown, fstat, mkdirat, openat};
use rustix::io::Errno;
use rustix::process::{Uid, geteuid};

use crate::lock;
use crate::system::folders::try_writing;
use crate::system::removal::remove;

const OPEN: u32 = 0o755;
/// Others may pass through, but not look.
const PASSAGE: u32 = 0o711;
/// That of YARN's `DefaultContainerExecutor`.
const OWN: u32 = 0o710;
const SECRET: u32 = 0o700;

pub struct Disks {
    local: Vec<PathBuf>,
    logs: Vec<PathBuf>,
    /// Those that could not be written, until a probe finds that they can.
    failed: Mutex<BTreeSet<PathBuf>>,
    /// Those that a health plugin says are full.
    set_aside: Mutex<BTreeSet<PathBuf>>,
    /// Shared locks, by which agents that use the same local folder know of each other.
    locks: Vec<(PathBuf, File)>,
}

/// The folders of one container, on the disks that are fit for use.
#[derive(Clone)]
pub struct Places {
    pub work: PathBuf,
    /// The one among `logs` that gets stdout and stderr.
    pub log: PathBuf,
    pub logs: Vec<PathBuf>,
    /// The local folders themselves.
    pub local: Vec<PathBuf>,
}

/// A folder beneath a local or log folder, with the mode and owner of each level.
#[derive(Clone)]
pub struct Layout(Vec<Level>);

#[derive(Clone)]
struct Level {
    name: String,
    mode: u32,
    /// `None` for the agent.
    uid: Option<u32>,
}

impl Layout {
    /// What only the agent may reach.
    pub fn private() -> Layout {
        Layout(Vec::new()).then("nmPrivate", SECRET, None)
    }

    pub fn bundles() -> Layout {
        Layout::private().then("bundles", SECRET, None)
    }

    pub fn public_cache() -> Layout {
        Layout(Vec::new()).then("filecache", OPEN, None)
    }

    pub fn user(user: &str) -> Layout {
        Layout(Vec::new()).then("usercache", OPEN, None).then(user, PASSAGE, None)
    }

    pub fn user_cache(user: &str) -> Layout {
        Layout::user(user).then("filecache", PASSAGE, None)
    }

    pub fn application(user: &str, app: AppId, uid: Option<u32>) -> Layout {
        Layout::user(user).then("appcache", PASSAGE, None).then(app, OWN, uid)
    }

    pub fn application_cache(user: &str, app: AppId, uid: Option<u32>) -> Layout {
        Layout::application(user, app, uid).then("filecache", OWN, uid)
    }

    fn work(user: &str, container: ContainerId, uid: Option<u32>) -> Layout {
        Layout::application(user, container.attempt.app, uid).then(container, OWN, uid)
    }

    fn logs(container: ContainerId, uid: Option<u32>) -> Layout {
        Layout(Vec::new()).then(container.attempt.app, PASSAGE, None).then(container, OWN, uid)
    }

    pub fn then(mut self, name: impl ToString, mode: u32, uid: Option<u32>) -> Layout {
        self.0.push(Level { name: name.to_string(), mode, uid });
        self
    }

    pub fn path(&self, disk: &Path) -> PathBuf {
        self.0.iter().fold(disk.to_owned(), |path, level| path.join(&level.name))
    }

    /// Makes the levels that are missing, and opens the last. Where one is a user's, each gets its proper owner, since
    /// a NodeManager may have left them to that user.
    pub fn make(&self, disk: &Path) -> io::Result<OwnedFd> {
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let open_disk = || Ok(rustix::fs::open(disk, flags, Mode::empty())?);
        let mut folder = open_disk().or_else(|_: io::Error| fs::create_dir_all(disk).and_then(|()| open_disk()))?;
        let has_user = self.0.iter().any(|level| level.uid.is_some());
        for Level { name, mode, uid } in &self.0 {
            let (mode, owner) = (Mode::from_raw_mode(*mode), uid.map_or_else(geteuid, Uid::from_raw));
            let open = || openat(&folder, name, flags | OFlags::NOFOLLOW, Mode::empty());
            let (next, is_new) = match open() {
                Err(Errno::NOENT) => match mkdirat(&folder, name, mode) {
                    Ok(()) | Err(Errno::EXIST) => (open()?, true),
                    Err(cause) => return Err(cause.into()),
                },
                opened => (opened?, false),
            };
            let is_anothers = has_user && fstat(&next)?.st_uid != owner.as_raw();
            if is_anothers {
                fchown(&next, Some(owner), None)?;
            }
            // The umask must not keep a user out.
            if is_new || is_anothers {
                fchmod(&next, mode)?;
            }
            folder = next;
        }
        Ok(folder)
    }
}

/// Why a container's folders could not be made.
#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    /// That disk is now left out, so another try may succeed.
    #[error("cannot create {}: {cause}", path.display())]
    DiskFailed { path: PathBuf, cause: io::Error },
    /// The application has put something in the way.
    #[error("cannot create {}: {cause}", path.display())]
    Blocked { path: PathBuf, cause: io::Error },
    #[error("{} is no longer in a local folder", path.display())]
    NotInLocalFolder { path: PathBuf },
}

impl Disks {
    /// Where no folder is listed, there is one in `data`. A bad folder is no error here: it is for the health checks.
    pub fn open(data: &Path, local_dirs: &[PathBuf], log_dirs: &[PathBuf]) -> Disks {
        let or_default =
            |paths: &[PathBuf], name| if paths.is_empty() { vec![data.join(name)] } else { paths.to_vec() };
        let (local, logs) = (or_default(local_dirs, "nm-local-dir"), or_default(log_dirs, "userlogs"));
        let open = |dir: &PathBuf| Some((dir.clone(), fs::create_dir_all(dir).and_then(|()| File::open(dir)).ok()?));
        let locks = local.iter().filter_map(open).collect();
        Disks { local, logs, failed: Mutex::default(), set_aside: Mutex::default(), locks }
    }

    pub fn local(&self) -> &[PathBuf] {
        &self.local
    }

    /// Tries each local and log folder.
    pub fn probe(&self) -> Vec<Disk> {
        let all = self.local.iter().map(|dir| (dir, false)).chain(self.logs.iter().map(|dir| (dir, true)));
        all.map(|(dir, logs)| {
            let fault = try_writing(dir, OPEN).err().map(|cause| cause.to_string());
            match &fault {
                Some(cause) => self.fail(dir, cause),
                None => _ = lock(&self.failed).remove(dir),
            }
            let space = rustix::fs::statvfs(dir).map(|disk| [disk.f_blocks, disk.f_bavail].map(|n| n * disk.f_frsize));
            let [total_bytes, available_bytes] = space.unwrap_or_default();
            Disk { path: dir.display().to_string(), logs, total_bytes, available_bytes, fault }
        })
        .collect()
    }

    /// Replaces the list of those that get nothing new while any other will do. If none will, the node is unhealthy, and
    /// gets containers only if the manager has overruled the check.
    pub fn set_aside(&self, dirs: impl IntoIterator<Item = PathBuf>) {
        *lock(&self.set_aside) = dirs.into_iter().collect();
    }

    /// Whether a folder is left out for a fault, which only a probe can clear.
    pub fn any_failed(&self) -> bool {
        !lock(&self.failed).is_empty()
    }

    /// How many get nothing new.
    pub fn unfit_count(&self) -> usize {
        [&self.local, &self.logs].into_iter().map(|dirs| dirs.len() - self.preferred(dirs).len()).sum()
    }

    /// What keeps any container from having folders, if anything does.
    pub fn lack(&self) -> Option<String> {
        self.lack_of(Disks::fit)
    }

    /// As [`Disks::lack`], if those that are set aside do not count.
    pub fn lack_of_preferred(&self) -> Option<String> {
        self.lack_of(Disks::preferred)
    }

    fn lack_of(&self, usable: fn(&Disks, &[PathBuf]) -> Vec<PathBuf>) -> Option<String> {
        let kinds = [("local", &self.local), ("log", &self.logs)];
        let (kind, _) = kinds.into_iter().find(|(_, dirs)| usable(self, dirs).is_empty())?;
        Some(format!("no {kind} folder is fit for use (see yarn.nodemanager.{kind}-dirs)"))
    }

    /// One of the local folders that are fit for use. Each `number` in a row gives the next.
    pub fn pick_local(&self, number: u64) -> Option<PathBuf> {
        pick(&self.fit(&self.local), number).cloned()
    }

    /// Chooses a container's folders, and makes none. `None` if no local folder or no log folder is fit.
    pub fn places(&self, container: ContainerId, user: &str) -> Option<Places> {
        let number = container.number.wrapping_add(container.attempt.app.number.into());
        let local = self.fit(&self.local);
        let logs: Vec<_> = self.fit(&self.logs).iter().map(|dir| Layout::logs(container, None).path(dir)).collect();
        let work = Layout::work(user, container, None).path(pick(&local, number)?);
        Some(Places { work, log: pick(&logs, number)?.clone(), logs, local })
    }

    /// Makes the folders for `uid`, and opens the working one.
    pub fn make(
        &self,
        places: &Places,
        container: ContainerId,
        user: &str,
        uid: Option<u32>,
        with_tmp: bool,
    ) -> Result<OwnedFd, FolderError> {
        let make = |layout: &Layout, disk: &Path| {
            layout.make(disk).map_err(|cause| {
                let path = layout.path(disk);
                // A name that is too long, or a link that a job has left, is no fault of the disk's.
                if try_writing(disk, OPEN).is_ok() && Errno::from_io_error(&cause) != Some(Errno::NOSPC) {
                    return FolderError::Blocked { path, cause };
                }
                let error = FolderError::DiskFailed { path, cause };
                self.fail(disk, &error.to_string());
                error
            })
        };
        let (shared, own) = (Layout::application(user, container.attempt.app, uid), Layout::work(user, container, uid));
        let (logs, mut work) = (Layout::logs(container, uid), None);
        for disk in &self.local {
            if own.path(disk) == places.work {
                work = Some(make(&own, disk)?);
                if with_tmp {
                    make(&Layout::work(user, container, uid).then("tmp", 0o710, uid), disk)?;
                }
            } else if places.local.contains(disk) {
                make(&shared, disk)?;
            }
        }
        for disk in self.logs.iter().filter(|disk| places.logs.contains(&logs.path(disk))) {
            make(&logs, disk)?;
        }
        work.ok_or_else(|| FolderError::NotInLocalFolder { path: places.work.clone() })
    }

    /// Where the container's logs may be.
    pub fn log_dirs(&self, container: ContainerId) -> impl Iterator<Item = PathBuf> {
        self.logs.iter().map(move |dir| Layout::logs(container, None).path(dir))
    }

    pub fn application_log_dirs(&self, app: AppId) -> impl Iterator<Item = PathBuf> {
        self.logs.iter().map(move |dir| dir.join(app.to_string()))
    }

    pub fn remove_work(&self, container: ContainerId, user: &str) {
        self.local.iter().for_each(|dir| remove(&Layout::work(user, container, None).path(dir)));
    }

    pub fn remove_application(&self, app: AppId, user: &str) {
        self.local.iter().for_each(|dir| remove(&Layout::application(user, app, None).path(dir)));
    }

    /// Removes the local files of applications that may be running yet, except where another agent shares the folder.
    /// From then on, other agents know of this one.
    pub fn abandon(&self, apps: &[(AppId, String)]) {
        for (dir, lock) in &self.locks {
            if lock.try_lock().is_ok() {
                apps.iter().for_each(|(app, user)| remove(&Layout::application(user, *app, None).path(dir)));
            }
            _ = lock.lock_shared();
        }
    }

    pub fn unlock(&self) {
        self.locks.iter().for_each(|(_, lock)| _ = lock.unlock());
    }

    fn fail(&self, disk: &Path, cause: &str) {
        if lock(&self.failed).insert(disk.to_owned()) {
            tracing::warn!("{} is left out until it can be written: {cause}", disk.display());
        }
    }

    fn fit(&self, dirs: &[PathBuf]) -> Vec<PathBuf> {
        let preferred = self.preferred(dirs);
        if !preferred.is_empty() {
            return preferred;
        }
        let failed = lock(&self.failed);
        dirs.iter().filter(|&dir| !failed.contains(dir)).cloned().collect()
    }

    fn preferred(&self, dirs: &[PathBuf]) -> Vec<PathBuf> {
        let (failed, set_aside) = (lock(&self.failed), lock(&self.set_aside));
        dirs.iter().filter(|&dir| !failed.contains(dir) && !set_aside.contains(dir)).cloned().collect()
    }
}

fn pick(dirs: &[PathBuf], number: u64) -> Option<&PathBuf> {
    dirs.get(number.checked_rem(dirs.len() as u64)? as usize)
}

/// Whether `name` is one plain component of a path.
pub fn is_plain_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '\0'])
}
