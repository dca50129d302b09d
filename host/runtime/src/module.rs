//! One version of one plugin: its code, where it came from, and its record of faults.

use std::collections::VecDeque;
use std::fmt::{self, Display};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};
use wasmtime::component::Component;

use crate::Runtime;
use crate::bindings::plugin::Manifest;

/// The kind, name and bytes of each component in `plugins/dist`.
pub(crate) static BUNDLED: &[(&str, &str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));

const MAX_FILE_BYTES: u64 = 128 << 20;

/// A version is retired after this many faults within [`FAULT_WINDOW`].
const STRIKES: usize = 3;
const FAULT_WINDOW: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Scheduler,
    Order,
    Placement,
    Health,
    Executor,
}

impl Kind {
    const ALL: [Kind; 5] = [Kind::Scheduler, Kind::Order, Kind::Placement, Kind::Health, Kind::Executor];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Kind::Scheduler => "scheduler",
            Kind::Order => "order",
            Kind::Placement => "placement",
            Kind::Health => "health",
            Kind::Executor => "executor",
        }
    }

    fn named(name: &str) -> Option<Kind> {
        Kind::ALL.into_iter().find(|kind| kind.as_str() == name)
    }
}

impl Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PluginInfo {
    pub kind: Kind,
    pub name: String,
    pub version: String,
    pub summary: String,
    pub digest: String,
    /// `None` if it is bundled.
    pub file: Option<PathBuf>,
    pub active: bool,
    pub faults: u64,
    /// Its last fault, or why it was refused.
    pub problem: String,
}

/// What tells one state of a file from the next. The time of its last change comes first, to order files by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp((i64, i64), u64, u64);

impl Stamp {
    pub fn of(meta: &fs::Metadata) -> Stamp {
        Stamp((meta.ctime(), meta.ctime_nsec()), meta.ino(), meta.len())
    }
}

pub(crate) struct Module {
    pub kind: Kind,
    pub name: String,
    pub digest: String,
    pub file: Option<PathBuf>,
    pub stamp: Stamp,
    /// Known once an instance has been made.
    pub manifest: OnceLock<Manifest>,
    code: Code,
    record: Mutex<Record>,
}

enum Code {
    /// A position in [`BUNDLED`].
    Bundled(usize),
    Compiled(Component),
}

#[derive(Default)]
struct Record {
    faults: u64,
    recent: VecDeque<Instant>,
    retired: bool,
    last_fault: String,
    refusal: Option<String>,
}

fn digest(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

impl Module {
    pub fn bundled() -> impl Iterator<Item = Module> {
        BUNDLED.iter().enumerate().map(|(index, &(kind, name, bytes))| {
            let kind = Kind::named(kind).expect("each folder in plugins/dist is named for a kind");
            Module::new(kind, name, digest(bytes), Code::Bundled(index))
        })
    }

    /// Reads and compiles a file. Its kind is the interface that it exports, and its name is the file's.
    pub fn read(runtime: &Runtime, path: &Path, meta: &fs::Metadata) -> Result<Module, String> {
        let is_plain = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let name = path.file_stem().and_then(|stem| stem.to_str()).filter(is_plain);
        let name = name.ok_or("a plugin's name may have only letters, digits, `-` and `_`; rename the file")?;
        if !meta.is_file() || meta.len() > MAX_FILE_BYTES {
            return Err(format!("a plugin must be a regular file of at most {} MiB", MAX_FILE_BYTES >> 20));
        }
        let bytes = fs::read(path).map_err(|cause| format!("cannot read it: {cause}"))?;
        match bytes.get(..8) {
            Some(b"\0asm\x01\0\0\0") => return Err("it is a core WebAssembly module, not a component".into()),
            Some([0, b'a', b's', b'm', ..]) => {}
            _ => return Err("it is not a plugin, nor any WebAssembly file".into()),
        }
        let digest = digest(&bytes);
        let component = runtime.compile(&bytes, &digest)?;
        let shape = component.component_type();
        let exported = |name: &str| Kind::named(name.strip_prefix("heddle:plugin/")?.split('@').next()?);
        let kind = match shape.exports(runtime.engine()).filter_map(|(name, _)| exported(name)).collect::<Vec<_>>()[..]
        {
            [kind] => kind,
            [] => return Err("it is a component, but not a plugin: it exports no kind of heddle:plugin".into()),
            _ => return Err("it exports more than one kind of plugin".into()),
        };
        let module = Module::new(kind, name, digest, Code::Compiled(component));
        Ok(Module { file: Some(path.into()), stamp: Stamp::of(meta), ..module })
    }

    fn new(kind: Kind, name: &str, digest: String, code: Code) -> Module {
        let (stamp, manifest, record) = Default::default();
        Module { kind, name: name.into(), digest, file: None, stamp, manifest, code, record }
    }

    pub fn component(&self, runtime: &Runtime) -> Result<Component, String> {
        match &self.code {
            Code::Bundled(index) => runtime.bundled(*index, &self.digest),
            Code::Compiled(component) => Ok(component.clone()),
        }
    }

    /// Logs and counts a fault, and gives the number of recent ones.
    pub fn fault(&self, cause: &str) -> usize {
        let mut record = self.record();
        record.faults += 1;
        (record.last_fault, record.refusal) = (cause.into(), None);
        record.recent.retain(|at| at.elapsed() < FAULT_WINDOW);
        if record.recent.len() < 100 {
            record.recent.push_back(Instant::now());
        }
        record.retired |= record.recent.len() >= STRIKES;
        tracing::error!("{self} failed: {cause}");
        record.recent.len()
    }

    /// Notes why it could not be brought into use.
    pub fn refuse(&self, cause: String) {
        self.record().refusal = Some(cause);
    }

    /// Notes that it has taken its settings, so that an earlier refusal no longer stands.
    pub fn accept(&self) {
        self.record().refusal = None;
    }

    /// A retired version is used only when nothing may stand in for it.
    pub fn is_retired(&self) -> bool {
        self.record().retired
    }

    pub fn info(&self, active: bool) -> PluginInfo {
        let (record, manifest) = (self.record(), self.manifest.get());
        PluginInfo {
            kind: self.kind,
            name: self.name.clone(),
            version: manifest.map_or_else(String::new, |manifest| manifest.version.clone()),
            summary: manifest.map_or_else(String::new, |manifest| manifest.summary.clone()),
            digest: self.digest.clone(),
            file: self.file.clone(),
            active,
            faults: record.faults,
            problem: record.refusal.as_ref().unwrap_or(&record.last_fault).clone(),
        }
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Module { kind, name, .. } = self;
        match &self.file {
            Some(file) => write!(f, "the {kind} plugin {name} ({})", file.display()),
            None => write!(f, "the bundled {kind} plugin {name}"),
        }
    }
}
