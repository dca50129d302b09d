//! One version of one plugin: its code, where it came from, and its record of faults.

use std::collections::VecDeque;
use std::fmt::{self, Display};
use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use heddle_bundled::COMPONENTS;
use rustix::fs::{Mode, OFlags};
use sha2::{Digest, Sha256};
use wasmtime::component::Component;

use crate::bindings::plugin::Manifest;
use crate::sandbox::check_abi;
use crate::stats::Counters;
use crate::trust::Trust;
use crate::{Kind, Runtime, Stats};

const MAX_FILE_BYTES: u64 = 128 << 20;
const MAX_SIGNATURE_BYTES: u64 = 16 << 10;
const MAX_NAME_BYTES: usize = 64;

/// A version is retired after this many faults within [`FAULT_WINDOW`].
pub(crate) const STRIKES: usize = 3;
const FAULT_WINDOW: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq)]
pub struct PluginInfo {
    pub kind: Kind,
    pub name: String,
    pub version: String,
    pub summary: String,
    pub digest: String,
    /// `None` if it is bundled or installed.
    pub file: Option<PathBuf>,
    pub installed: bool,
    pub active: bool,
    pub retired: bool,
    pub stats: Stats,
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

    pub fn of_install(time_ms: u64, digest: &str) -> Stamp {
        let content = digest.get(..16).and_then(|hex| u64::from_str_radix(hex, 16).ok()).unwrap_or(0);
        Stamp(((time_ms / 1000) as i64, (time_ms % 1000 * 1_000_000) as i64), content, 0)
    }
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Source {
    Bundled,
    File(PathBuf),
    Installed,
    /// It runs in a shadow, and serves no one.
    Shadow,
}

/// What an instance said when it was last configured.
#[derive(Clone, Default)]
pub(crate) struct Declared {
    pub settings: Vec<String>,
    pub needs: Vec<String>,
}

pub(crate) struct Module {
    pub kind: Kind,
    pub name: String,
    pub digest: String,
    pub source: Source,
    pub stamp: Stamp,
    /// Known once an instance has been made.
    pub manifest: OnceLock<Manifest>,
    pub counters: Counters,
    code: Code,
    record: Mutex<Record>,
}

#[derive(Clone)]
enum Code {
    /// A position in [`COMPONENTS`].
    Bundled(usize),
    Compiled(Component),
}

#[derive(Default)]
struct Record {
    faults: u64,
    recent: VecDeque<Instant>,
    retired: bool,
    last_fault: String,
    /// Where the last fault was saved, or an earlier one with the same cause.
    saved: Option<PathBuf>,
    refusal: Option<String>,
    declared: Declared,
}

/// What a component is known by: its SHA-256, in hexadecimal.
pub fn digest(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

fn read_up_to(path: &Path, max_bytes: u64) -> std::io::Result<Option<Vec<u8>>> {
    // Without NONBLOCK, opening a FIFO would wait for a writer.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = fs::File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let (meta, mut bytes) = (file.metadata()?, Vec::new());
    if !meta.is_file() || meta.len() > max_bytes {
        return Ok(None);
    }
    file.take(max_bytes).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

/// A component, and the text of the `.minisig` file beside it or else nothing.
pub(crate) fn read_file(path: &Path) -> Result<(Vec<u8>, String), String> {
    let bytes = read_up_to(path, MAX_FILE_BYTES).map_err(|cause| format!("cannot read it: {cause}"))?;
    let bytes =
        bytes.ok_or_else(|| format!("a plugin must be a regular file of at most {} MiB", MAX_FILE_BYTES >> 20))?;
    let signature = read_up_to(&path.with_added_extension("minisig"), MAX_SIGNATURE_BYTES).ok().flatten();
    Ok((bytes, String::from_utf8_lossy(&signature.unwrap_or_default()).into_owned()))
}

impl Module {
    pub fn bundled() -> impl Iterator<Item = Module> {
        COMPONENTS.iter().enumerate().map(|(index, &heddle_bundled::Component { kind, name, bytes })| {
            let kind = kind.parse().expect("each folder in plugins/dist is named for a kind");
            Module::new(kind, name, digest(bytes), Code::Bundled(index), Source::Bundled)
        })
    }

    /// Its kind is the interface that it exports.
    pub fn compile(
        runtime: &Runtime,
        trust: &Trust,
        name: &str,
        (bytes, signature): (&[u8], &str),
        source: Source,
    ) -> Result<Module, String> {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        if !is_plain || !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            return Err(format!("a plugin's name is 1 to {MAX_NAME_BYTES} letters, digits, `-` and `_`; rename it"));
        }
        match bytes.get(..8) {
            Some(b"\0asm\x01\0\0\0") => return Err("it is a core WebAssembly module, not a component".into()),
            Some([0, b'a', b's', b'm', ..]) => {}
            _ => return Err("it is not a plugin, nor any WebAssembly file".into()),
        }
        let digest = digest(bytes);
        trust.check(bytes, &digest, signature)?;
        let component = runtime.compile(bytes, &digest)?;
        let shape = component.component_type();
        let exports = shape.exports(runtime.engine());
        let exports = exports.filter_map(|(name, _)| name.strip_prefix("heddle:plugin/")?.split_once('@'));
        let kinds = exports.filter_map(|(interface, abi)| Some((interface.parse().ok()?, abi)));
        let kind = match kinds.collect::<Vec<_>>()[..] {
            [(kind, abi)] => check_abi(abi).map(|()| kind)?,
            [] => return Err("it is a component, but not a plugin: it exports no kind of heddle:plugin".into()),
            _ => return Err("it exports more than one kind of plugin".into()),
        };
        Ok(Module::new(kind, name, digest, Code::Compiled(component), source))
    }

    fn new(kind: Kind, name: &str, digest: String, code: Code, source: Source) -> Module {
        let (stamp, manifest, counters, record) = Default::default();
        Module { kind, name: name.into(), digest, source, stamp, manifest, counters, code, record }
    }

    pub fn with_stamp(self, stamp: Stamp) -> Module {
        Module { stamp, ..self }
    }

    /// The same code with a record of its own, so that nothing that happens in a shadow counts against this one.
    pub fn for_shadow(&self) -> Module {
        let copy = Module::new(self.kind, &self.name, self.digest.clone(), self.code.clone(), Source::Shadow);
        copy.record().retired = self.is_retired();
        copy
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
        if record.last_fault != cause {
            record.saved = None;
        }
        (record.last_fault, record.refusal) = (cause.into(), None);
        record.recent.retain(|at| at.elapsed() < FAULT_WINDOW);
        if record.recent.len() < 100 {
            record.recent.push_back(Instant::now());
        }
        record.retired |= record.recent.len() >= STRIKES;
        tracing::error!("{self} failed: {cause}");
        record.recent.len()
    }

    /// Takes it out of use at once.
    pub fn retire(&self, cause: &str) {
        let mut record = self.record();
        (record.retired, record.last_fault) = (true, cause.into());
    }

    pub fn last_fault(&self) -> Option<String> {
        let record = self.record();
        (record.faults > 0).then(|| record.last_fault.clone())
    }

    pub fn note_saved(&self, file: PathBuf) {
        self.record().saved = Some(file);
    }

    pub fn declare(&self, declared: Declared) {
        self.record().declared = declared;
    }

    pub fn declared(&self) -> Declared {
        self.record().declared.clone()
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
            file: if let Source::File(path) = &self.source { Some(path.clone()) } else { None },
            installed: self.source == Source::Installed,
            active,
            retired: record.retired,
            stats: self.counters.read(),
            faults: record.faults,
            problem: match (record.refusal.as_ref().unwrap_or(&record.last_fault), &record.saved) {
                (problem, Some(file)) if *problem == record.last_fault => {
                    format!("{problem}; saved in {}", file.display())
                }
                (problem, _) => problem.clone(),
            },
        }
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Module { kind, name, .. } = self;
        match &self.source {
            Source::Bundled => write!(f, "the bundled {kind} plugin {name}"),
            Source::File(file) => write!(f, "the {kind} plugin {name} ({})", file.display()),
            Source::Installed => write!(f, "the {kind} plugin {name} ({:.12})", self.digest),
            Source::Shadow => write!(f, "the shadow of the {kind} plugin {name}"),
        }
    }
}
