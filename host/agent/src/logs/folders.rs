//! Owns the files in a container's log folders. It reads only regular files that lie directly in one, and follows no link
//! that the container has put there. Every call blocks.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, fchown};
use std::path::{Path, PathBuf};

use heddle_core::ContainerId;
use heddle_filesystems::logs::LOSS_NOTE;
use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use crate::system::folders::try_names_in;
use crate::system::removal::remove;

/// This bounds the memory and the time that a listing takes. A folder with more is an error.
const MAX_NAMES_IN_FOLDER: usize = 16_384;

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {cause}", path.display())]
pub struct Unreadable {
    path: PathBuf,
    cause: io::Error,
}

impl Unreadable {
    fn new(path: &Path, cause: impl Into<io::Error>) -> Unreadable {
        Unreadable { path: path.to_owned(), cause: cause.into() }
    }

    pub fn is_temporary(&self) -> bool {
        heddle_filesystems::is_temporary(&self.cause)
    }
}

impl From<Unreadable> for io::Error {
    fn from(fault: Unreadable) -> io::Error {
        io::Error::new(fault.cause.kind(), fault)
    }
}

/// One log, as it was when it was listed.
#[derive(Clone)]
pub struct LogFile {
    /// Unique among the container's logs. A byte that is not UTF-8 is spelled as `\xff`.
    pub name: String,
    pub length: u64,
    pub modified_ms: u64,
    dir: PathBuf,
    name_on_disk: OsString,
}

impl LogFile {
    pub fn open(&self) -> Result<File, Unreadable> {
        open(&self.dir, &self.name_on_disk).map_err(|cause| self.unreadable(cause))
    }

    /// Fails unless it gets every byte.
    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>, Unreadable> {
        let mut data = vec![0; (range.end - range.start) as usize];
        match self.open()?.read_exact_at(&mut data, range.start) {
            Ok(()) => Ok(data),
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
                Err(self.unreadable(io::Error::other("it became shorter while it was being read")))
            }
            Err(cause) => Err(self.unreadable(cause)),
        }
    }

    fn unreadable(&self, cause: io::Error) -> Unreadable {
        Unreadable::new(&self.dir.join(&self.name_on_disk), cause)
    }
}

#[derive(Default)]
pub struct Listing {
    pub files: Vec<LogFile>,
    /// Why there may be others.
    pub faults: Vec<Unreadable>,
    pub has_folder: bool,
}

impl Listing {
    /// The files, if none was left out.
    pub fn whole(mut self) -> Result<Vec<LogFile>, Unreadable> {
        self.faults.pop().map_or(Ok(self.files), Err)
    }
}

/// One container's log folders. A file keeps its name from one listing to the next.
pub struct Folders {
    dirs: Vec<PathBuf>,
    names: HashMap<PathBuf, String>,
    taken: HashSet<String>,
}

impl Folders {
    pub fn new(dirs: impl Iterator<Item = PathBuf>) -> Folders {
        Folders { dirs: dirs.collect(), names: HashMap::new(), taken: HashSet::new() }
    }

    pub fn list(&mut self) -> Listing {
        let (mut listing, mut unopened) = (Listing::default(), Vec::new());
        for dir in &self.dirs {
            match open_folder(dir) {
                Ok(folder) => list_folder(dir, &folder, &mut listing),
                Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => {}
                Err(cause) => unopened.push(Unreadable::new(dir, cause)),
            }
        }
        // One dead disk must not fail every read of the containers whose output went to the others.
        let has_output = listing.files.iter().any(|file| file.name == "stdout");
        listing.faults.extend(unopened.into_iter().filter(|fault| fault.is_temporary() || !has_output));
        for file in &mut listing.files {
            let name = self.names.entry(file.dir.join(&file.name_on_disk)).or_insert_with(|| {
                // Two folders may each have a file of that name.
                let numbered = (1..).map(|number| format!("{}.{number}", file.name));
                let mut names = [file.name.clone()].into_iter().chain(numbered);
                names.find(|name| self.taken.insert(name.clone())).expect("the numbers have no end")
            });
            file.name.clone_from(name);
        }
        listing
    }
}

fn list_folder(dir: &Path, folder: &OwnedFd, listing: &mut Listing) {
    // Whatever goes wrong with the others, these are tried.
    let mut names = BTreeSet::from(["stdout", "stderr", LOSS_NOTE].map(OsString::from));
    if let Err(cause) = add_names(folder, &mut names) {
        listing.faults.push(Unreadable::new(dir, cause));
    }
    let (owner, mut files) = (fs::fstat(folder).map(|stat| stat.st_uid), Vec::new());
    for name in names {
        match owner.and_then(|owner| Ok((fs::statat(folder, &name, AtFlags::SYMLINK_NOFOLLOW)?, owner))) {
            Ok((stat, owner)) if is_log(&stat, owner) => files.push(LogFile {
                name: printable(&name),
                length: stat.st_size as u64,
                modified_ms: (stat.st_mtime.max(0) as u64).saturating_mul(1000) + stat.st_mtime_nsec / 1_000_000,
                dir: dir.to_owned(),
                name_on_disk: name,
            }),
            Ok(_) | Err(Errno::NOENT) => {}
            Err(cause) => listing.faults.push(Unreadable::new(&dir.join(name), cause)),
        }
    }
    // A folder loses its name before its files, so this tells a whole listing from a part of one.
    if dir.exists() {
        listing.has_folder = true;
        listing.files.append(&mut files);
    }
}

fn add_names(folder: &OwnedFd, names: &mut BTreeSet<OsString>) -> io::Result<()> {
    for entry in Dir::read_from(folder)? {
        let entry = entry?;
        if !matches!(entry.file_type(), FileType::RegularFile | FileType::Unknown) {
            continue;
        }
        names.insert(OsStr::from_bytes(entry.file_name().to_bytes()).to_owned());
        if names.len() > MAX_NAMES_IN_FOLDER {
            return Err(io::Error::other(format!("it has more than {MAX_NAMES_IN_FOLDER} files")));
        }
    }
    Ok(())
}

fn printable(name: &OsStr) -> String {
    let pieces = name.as_bytes().utf8_chunks();
    pieces.flat_map(|piece| [piece.valid().to_owned(), piece.invalid().escape_ascii().to_string()]).collect()
}

/// A user could link or move a file there that only the agent can read, so a log must belong to the folder's `owner`.
fn is_log(stat: &Stat, owner: u32) -> bool {
    let has_agents_rights = owner == rustix::process::geteuid().as_raw();
    FileType::from_raw_mode(stat.st_mode) == FileType::RegularFile
        && (stat.st_uid == owner || (has_agents_rights && stat.st_nlink == 1))
}

fn open_folder(dir: &Path) -> Result<OwnedFd, Errno> {
    fs::open(dir, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
}

fn open(dir: &Path, name: &OsStr) -> io::Result<File> {
    // Without NONBLOCK, opening a FIFO would wait for a writer.
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let folder = open_folder(dir)?;
    let file = fs::openat(&folder, name, flags, Mode::empty())?;
    if !is_log(&fs::fstat(&file)?, fs::fstat(folder)?.st_uid) {
        return Err(io::Error::other("it is not a regular file of the container's user"));
    }
    Ok(file.into())
}

/// The containers that have a folder in `dir`, which is an application's.
pub fn containers_in(dir: &Path) -> Result<Vec<ContainerId>, Unreadable> {
    let names = try_names_in(dir).map_err(|cause| Unreadable::new(dir, cause))?;
    Ok(names.iter().filter(|name| !dir.join(name).is_symlink()).filter_map(|name| name.parse().ok()).collect())
}

/// Removes a container's or an application's logs, in such a way that no reader takes what is left for all of them.
pub fn remove_folder(dir: &Path) {
    let renamed = dir.with_extension("removed");
    if std::fs::rename(dir, &renamed).is_err() {
        remove(dir);
    }
    remove(&renamed);
}

/// The end of a log as text, or else why it cannot be read.
pub fn tail(dir: &Path, name: &str, max_bytes: u64) -> String {
    let read = || {
        let file = open(dir, name.as_ref())?;
        let length = file.metadata()?.len();
        let mut data = vec![0; max_bytes.min(length) as usize];
        file.read_exact_at(&mut data, length.saturating_sub(max_bytes))?;
        io::Result::Ok(data)
    };
    match read() {
        Ok(data) => String::from_utf8_lossy(&data).into_owned(),
        Err(cause) => format!("(cannot read {name}: {cause})"),
    }
}

/// Leaves word among a container's logs that they lack some of its output. On a full disk the note is empty.
pub fn note_loss(dir: &Path, cause: &str) {
    let create = || {
        let folder = open_folder(dir)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let note = File::from(fs::openat(&folder, LOSS_NOTE, flags, Mode::from_raw_mode(0o640))?);
        fchown(&note, Some(fs::fstat(folder)?.st_uid), None)?;
        io::Result::Ok(note)
    };
    match create() {
        Ok(mut note) => _ = note.write_all(format!("{cause}\n").as_bytes()),
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
        Err(cause) => tracing::warn!("cannot write {}: {cause}", dir.join(LOSS_NOTE).display()),
    }
}
