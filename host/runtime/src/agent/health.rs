//! Runs the health checks, and serves the probes that each was granted.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use heddle_config::{Config, Error};
use heddle_core::Explanation;
use rustix::fs::{Mode, OFlags};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasmtime::Store;
use wasmtime::component::{HasSelf, Instance, Linker};

use super::programs::Programs;
use super::saved::SavedCall;
use crate::bindings::health::{HealthPlugin, Verdict};
use crate::bindings::probes;
use crate::faults::Call;
use crate::library::Library;
use crate::module::Module;
use crate::sandbox::{Imports, Sandbox, State, one_line};
use crate::supervised::Supervised;
use crate::{Kind, Refused};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// How much of an instance's past is kept, to be saved with a fault.
const MAX_PAST_CHECKS: usize = 16;
const MAX_PAST_BYTES: usize = 2 << 20;

/// One of the agent's own folders.
#[derive(Clone, Debug)]
pub struct Disk {
    pub path: String,
    /// Whether it holds logs, or else containers' files.
    pub logs: bool,
    pub total_bytes: u64,
    pub available_bytes: u64,
    /// Why the agent cannot write there, if it cannot.
    pub fault: Option<String>,
}

/// What the agent does for its health checks. A function that gives the disks will do for one that needs no more.
pub trait Machine: Send + Sync + 'static {
    fn disks(&self) -> Vec<Disk>;

    /// Puts nothing new in these folders.
    fn set_aside(&self, _paths: Vec<String>) {}

    /// What the folders that are set aside leave containers without, if anything.
    fn lack(&self) -> Option<String> {
        None
    }

    /// Runs the checks again within this time.
    fn check_within(&self, _time: Duration) {}
}

impl<F: Fn() -> Vec<Disk> + Send + Sync + 'static> Machine for F {
    fn disks(&self) -> Vec<Disk> {
        self()
    }
}

pub(super) struct Probes {
    machine: Arc<dyn Machine>,
    programs: Programs,
    set_aside: Vec<String>,
    /// The one under way is the last.
    past: VecDeque<PastCheck>,
    /// In a replay, the answers that are still to be given. The machine is then left alone.
    script: Option<VecDeque<Value>>,
}

/// One call of a health check, with what its probes told it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PastCheck {
    now_ms: u64,
    answers: Vec<Value>,
    #[serde(skip)]
    bytes: usize,
}

impl Probes {
    pub fn new(machine: Arc<dyn Machine>) -> Probes {
        Probes { machine, programs: Programs::default(), set_aside: Vec::new(), past: VecDeque::new(), script: None }
    }

    fn begin(&mut self, now_ms: u64) {
        let bytes = |past: &VecDeque<PastCheck>| past.iter().map(|check| check.bytes).sum::<usize>();
        while self.past.len() >= MAX_PAST_CHECKS || bytes(&self.past) > MAX_PAST_BYTES {
            self.past.pop_front();
        }
        self.past.push_back(PastCheck { now_ms, answers: Vec::new(), bytes: 0 });
    }
}

/// A copy is for a new instance, which has done nothing yet.
impl Clone for Probes {
    fn clone(&self) -> Self {
        Probes::new(self.machine.clone())
    }
}

impl Imports for Probes {
    type Exports = HealthPlugin;

    fn link(linker: &mut Linker<State<Self>>) -> wasmtime::Result<()> {
        probes::add_to_linker::<_, HasSelf<_>>(linker, |state| state)
    }

    fn bind(store: &mut Store<State<Self>>, instance: &Instance) -> wasmtime::Result<HealthPlugin> {
        HealthPlugin::new(store, instance)
    }
}

impl State<Probes> {
    fn check_grant(&self, grant: &str) -> Result<(), String> {
        if self.guard.has_grant(grant) {
            Ok(())
        } else {
            Err(format!("the plugin did not ask for the grant {grant:?}"))
        }
    }

    /// Asks the machine and keeps the answer, or in a replay gives the next that was kept, or else `unknown`.
    fn answer<T: Serialize + DeserializeOwned>(&mut self, unknown: T, ask: impl FnOnce(&mut Self) -> T) -> T {
        if let Some(script) = &mut self.imports.script {
            return script.pop_front().and_then(|kept| serde_json::from_value(kept).ok()).unwrap_or(unknown);
        }
        let answer = ask(self);
        if let Some(check) = self.imports.past.back_mut().filter(|check| check.bytes <= MAX_PAST_BYTES) {
            let kept = serde_json::to_value(&answer).unwrap_or_default();
            check.bytes += kept.to_string().len() + size_of::<Value>();
            check.answers.push(kept);
        }
        answer
    }
}

fn not_saved<T>() -> Result<T, String> {
    Err("the saved fault has no answer to this".into())
}

impl probes::Host for State<Probes> {
    fn disks(&mut self) -> wasmtime::Result<Result<Vec<probes::Disk>, String>> {
        let convert = |Disk { path, logs, total_bytes, available_bytes, fault }| {
            let used_for = if logs { probes::DiskUse::Logs } else { probes::DiskUse::Local };
            probes::Disk { path, used_for, total_bytes, available_bytes, fault }
        };
        Ok(self.answer(not_saved(), |state| {
            state.check_grant("disks").map(|()| state.imports.machine.disks().into_iter().map(convert).collect())
        }))
    }

    fn read_file(&mut self, path: String) -> wasmtime::Result<Result<Option<String>, String>> {
        Ok(self.answer(not_saved(), |state| {
            state.check_grant(&format!("read:{path}")).and_then(|()| match read_small_file(&path) {
                Ok(text) => Ok(Some(text)),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
                Err(cause) => Err(format!("cannot read {path}: {cause}")),
            })
        }))
    }

    fn set_aside(&mut self, paths: Vec<String>) -> wasmtime::Result<Result<(), String>> {
        Ok(self.check_grant("disks").map(|()| self.imports.set_aside = paths))
    }

    fn start_program(&mut self, argv: Vec<String>, timeout_ms: u64) -> wasmtime::Result<Result<u32, String>> {
        let Some(path) = argv.first() else { return Ok(Err("it names no program".into())) };
        let machine = self.imports.machine.clone();
        let ended = move || machine.check_within(Duration::ZERO);
        Ok(self.answer(not_saved(), |state| {
            state.check_grant(&format!("run:{path}"))?;
            let started = state.imports.programs.start(&argv, Duration::from_millis(timeout_ms), ended);
            started.map_err(|cause| format!("cannot run {path}: {cause}"))
        }))
    }

    fn program_outcome(&mut self, handle: u32, wait: bool) -> wasmtime::Result<Option<probes::Outcome>> {
        Ok(self.answer(None, |state| state.imports.programs.outcome(handle, wait)))
    }

    fn check_again(&mut self, after_ms: u64) -> wasmtime::Result<()> {
        self.imports.machine.check_within(Duration::from_millis(after_ms));
        Ok(())
    }
}

fn read_small_file(path: &str) -> io::Result<String> {
    // Without NONBLOCK, opening a FIFO would wait for a writer, where no deadline reaches.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = std::fs::File::from(rustix::fs::open(path, flags, Mode::empty())?);
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    if file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is larger than 1 MiB"));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// What one health plugin says is wrong with the node.
pub struct Complaint {
    /// The plugin's name.
    pub check: String,
    pub digest: String,
    /// In its own words.
    pub report: String,
}

impl Complaint {
    fn of(check: &Module, report: &str) -> Complaint {
        Complaint { check: check.name.clone(), digest: check.digest.clone(), report: one_line(report) }
    }

    /// The check's name and its report, followed by its settings unless it names a key itself.
    pub fn in_full(&self) -> String {
        let Complaint { check, report, .. } = self;
        if Explanation::is_key_named_in(report) {
            return format!("health check {check}: {report}");
        }
        format!("health check {check}: {report} (see heddle.plugins.health.{check}.settings)")
    }
}

fn call_check(sandbox: &mut Sandbox<Probes>, now_ms: u64) -> Result<Verdict, String> {
    sandbox.call(|check, store| check.heddle_plugin_health().call_check(store, now_ms))
}

/// Makes a saved call again. The error is a fault.
pub(super) fn check_again(sandbox: &mut Sandbox<Probes>, past: &PastCheck) -> Result<(), String> {
    sandbox.state().imports.script = Some(past.answers.clone().into());
    call_check(sandbox, past.now_ms).map(drop)
}

pub(super) struct Checks(Vec<Supervised<Probes>>);

impl Checks {
    pub fn start(
        library: &Library,
        config: &Arc<Config>,
        probes: &Probes,
        warnings: &mut Vec<Error>,
    ) -> Result<Self, Refused> {
        let start = |name: &String| {
            Supervised::start(library, config, (Kind::Health, name), probes.clone(), Vec::new(), warnings)
        };
        library.chain(config, Kind::Health)?.iter().map(start).collect::<Result<_, _>>().map(Checks)
    }

    pub fn modules(&self) -> Vec<Arc<Module>> {
        self.0.iter().map(|check| check.module().clone()).collect()
    }

    /// A check that fails says nothing: one bad upload must not empty the cluster.
    pub fn run(&mut self, now_ms: u64, machine: &dyn Machine) -> Vec<Complaint> {
        let (mut complaints, mut set_aside, mut setters) = (Vec::new(), Vec::new(), Vec::new());
        for check in &mut self.0 {
            let past = Cell::new(Vec::new());
            let call = |sandbox: &mut Sandbox<Probes>| {
                sandbox.state().imports.begin(now_ms);
                let verdict = call_check(sandbox, now_ms);
                let probes = &mut sandbox.state().imports;
                if verdict.is_err() {
                    past.set(std::mem::take(&mut probes.past).into());
                }
                Ok((verdict?, probes.set_aside.clone()))
            };
            let saved = || Call::Agent(SavedCall::Health(past.take()));
            let Ok((verdict, folders)) = check.call_saving(call, saved) else { continue };
            if let Verdict::Unhealthy(report) = &verdict {
                complaints.push(Complaint::of(check.module(), report));
            }
            if !folders.is_empty() {
                setters.push(check.module().clone());
                set_aside.extend(folders);
            }
        }
        machine.set_aside(set_aside);
        // A check that leaves no folder has taken the node out, whatever its verdict.
        if !complaints.iter().any(|complaint| setters.iter().any(|setter| setter.name == complaint.check))
            && let Some((setter, lack)) = setters.first().zip(machine.lack())
        {
            complaints.push(Complaint::of(setter, &lack));
        }
        complaints
    }
}
