//! Saves what led to a fault, as one JSON file that needs no cluster and no config to be played again.

mod replay;

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::SystemTime;

use heddle_config::Config;
use heddle_core::{Candidate, Queue, Time};
use serde::{Deserialize, Serialize};

use crate::bindings::{fits, victims};
use crate::hooks::admission::Review;
use crate::module::{Module, STRIKES, Source};
use crate::options::{Options, looks_secret};
use crate::order::{Standing, Subject};
use crate::sandbox::{Guard, one_line};
use crate::scheduler::Recording;
use crate::site::ZONE_KEY;
use crate::{Kind, Runtime, agent};

const FORMAT: u32 = 1;
const MAX_FILES: usize = 16;
const MAX_FILE_BYTES: usize = 64 << 20;

/// The call that failed, or for a scheduler all the calls since a snapshot.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Call {
    Scheduler(Recording),
    Order { subject: Subject, standing: Standing },
    Placement { submission: Candidate, queues: Vec<Queue> },
    Fit { now: Time, ask: fits::Ask, nodes: Vec<fits::Node> },
    Victim { now: Time, cause: victims::Cause, candidates: Vec<victims::Candidate> },
    Admission(Review),
    Agent(agent::SavedCall),
}

#[derive(Serialize, Deserialize)]
pub struct SavedFault {
    format: u32,
    pub kind: Kind,
    pub name: String,
    /// That of the version that failed.
    pub digest: String,
    pub cause: String,
    /// By the system's clock.
    pub at_ms: u64,
    wall_offset_ms: i64,
    /// The config's keys that bear on the plugin. These three leave out whatever has a name that suggests a secret.
    keys: BTreeMap<String, String>,
    /// The files and the data that it had read.
    files: BTreeMap<String, String>,
    data: BTreeMap<String, String>,
    call: Call,
}

/// An instance that has just failed, and what it was started from.
pub(crate) struct Scene<'a> {
    pub runtime: &'a Runtime,
    pub config: &'a Config,
    pub module: &'a Arc<Module>,
    pub guard: &'a Guard,
    pub extra_settings: &'a [(String, String)],
}

impl Scene<'_> {
    /// `recent` counts the version's faults. Only its first few are saved, so that one which keeps failing neither
    /// slows the daemon nor pushes out the files of others.
    pub fn save(self, cause: &str, recent: usize, call: impl FnOnce() -> Option<Call>) {
        let Some(dir) = self.runtime.site.faults_dir.get().cloned() else { return };
        if recent > STRIKES || self.module.source == Source::Shadow {
            return;
        }
        let Some(call) = call() else { return tracing::warn!("the fault of {} is too large to save", self.module) };
        let (fault, module) = (self.describe(cause, call), self.module.clone());
        let is_large = fault.kind == Kind::Scheduler;
        let write = move || match fault.write(&dir) {
            Ok(file) => {
                tracing::warn!("what led to the fault of {module} is saved in {}", file.display());
                module.note_saved(file);
            }
            Err(cause) => tracing::warn!("cannot save the fault of {module} in {}: {cause}", dir.display()),
        };
        if !is_large {
            write();
        } else if let Err(cause) = thread::Builder::new().name("plugin-fault".into()).spawn(write) {
            tracing::warn!("cannot save the fault of {}: {cause}", self.module);
        }
    }

    fn describe(&self, cause: &str, call: Call) -> SavedFault {
        let Scene { runtime, config, module, guard, extra_settings } = *self;
        let Module { kind, name, digest, .. } = &**module;
        let mut keys = Options::new(config, module).keys(extra_settings);
        if let Some(zone) = guard.site.zone_name() {
            keys.insert(ZONE_KEY.into(), zone.into());
        }
        let text = |name: &str| Some((name.to_owned(), runtime.data().get(name)?.to_string()));
        let public = |mut texts: BTreeMap<String, String>| {
            texts.retain(|name, _| !looks_secret(name));
            texts
        };
        SavedFault {
            format: FORMAT,
            kind: *kind,
            name: name.clone(),
            digest: digest.clone(),
            cause: cause.into(),
            at_ms: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
            wall_offset_ms: runtime.site.wall_offset_ms.load(Ordering::Relaxed),
            keys: public(keys),
            files: public(guard.files_read.clone()),
            data: public(guard.site.names_read().filter_map(text).collect()),
            call,
        }
    }
}

impl SavedFault {
    /// The error does not name the file.
    pub fn read(file: &Path) -> Result<SavedFault, String> {
        #[derive(Deserialize)]
        struct Heading {
            format: u32,
        }
        let unreadable = |cause: io::Error| format!("cannot read it: {cause}");
        let meta = fs::metadata(file).map_err(unreadable)?;
        if !meta.is_file() || meta.len() > MAX_FILE_BYTES as u64 {
            return Err(format!("a saved fault is a regular file of at most {} MiB", MAX_FILE_BYTES >> 20));
        }
        let mut bytes = Vec::new();
        fs::File::open(file)
            .and_then(|it| it.take(MAX_FILE_BYTES as u64).read_to_end(&mut bytes))
            .map_err(unreadable)?;
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let malformed = |cause: serde_json::Error| format!("it is not a saved fault: {}", one_line(&cause.to_string()));
        let Heading { format } = serde_json::from_slice(bytes).map_err(malformed)?;
        if format != FORMAT {
            return Err(format!("it is a saved fault of format {format}, and this Heddle reads format {FORMAT}"));
        }
        let mut fault: SavedFault = serde_json::from_slice(bytes).map_err(malformed)?;
        if let Call::Scheduler(recording) = &mut fault.call {
            recording.restore();
        }
        Ok(SavedFault {
            name: one_line(&fault.name),
            digest: one_line(&fault.digest),
            cause: one_line(&fault.cause),
            ..fault
        })
    }

    /// Only the daemon's user can read the file. It appears whole, and the oldest make way for it.
    fn write(&self, dir: &Path) -> io::Result<PathBuf> {
        let bytes = serde_json::to_vec(self)?;
        if bytes.len() > MAX_FILE_BYTES {
            return Err(io::Error::other(format!("it would take more than {} MiB", MAX_FILE_BYTES >> 20)));
        }
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        let mut draft = tempfile::NamedTempFile::new_in(dir)?;
        draft.write_all(&bytes)?;
        let file = dir.join(format!("{}-{}-{}.json", self.kind, self.name, self.at_ms));
        draft.persist(&file)?;

        let dated = |entry: fs::DirEntry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()));
        let mut files = Vec::from_iter(fs::read_dir(dir)?.flatten().filter_map(dated));
        files.retain(|(_, other)| *other != file && other.extension().is_some_and(|it| it == "json"));
        files.sort();
        for (_, old) in files.iter().rev().skip(MAX_FILES - 1) {
            // Another thread may have removed it.
            fs::remove_file(old).ok();
        }
        Ok(file)
    }
}
