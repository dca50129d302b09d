//! One running instance of a plugin, inside its limits of time, memory, reply size and logging.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use heddle_config::Config;
use rustix::time::{ClockId, clock_gettime};
use wasmtime::component::{HasSelf, Instance, Linker};
use wasmtime::{ResourceLimiter, Store, Trap, UpdateDeadline, WasmBacktrace, bail, ensure};

use crate::bindings::{Common, host, site};
use crate::engine::{FUEL_PER_MS, TICK_MS};
use crate::last_words::LastWords;
use crate::module::{Module, Source};
use crate::options::{Accepted, Limits, Options};
use crate::site::SiteView;
use crate::wasi::{self, Wasi};
use crate::{Refused, Runtime};

/// The version of the WIT package that this host implements.
const ABI: (u32, u32) = (1, 0);

pub(crate) const MAX_LINE_BYTES: usize = 2000;
const MAX_FRAMES: usize = 24;
/// Compiling regular expressions or starting an interpreter may take this many deadlines.
const START_ALLOWANCE: i64 = 10;

/// What the host offers to one kind of plugin.
pub(crate) trait Imports: Send + Sized + 'static {
    type Exports;

    fn link(linker: &mut Linker<State<Self>>) -> wasmtime::Result<()>;
    fn bind(store: &mut Store<State<Self>>, instance: &Instance) -> wasmtime::Result<Self::Exports>;
}

pub(crate) struct State<I> {
    pub imports: I,
    pub guard: Guard,
}

pub(crate) struct Guard {
    module: Arc<Module>,
    pub limits: Limits,
    /// Those that the plugin needs, all of which the operator gave.
    pub grants: Vec<String>,
    /// Counts down only while the plugin runs, so that a frozen or starved process does not blame it.
    pub ticks_left: i64,
    /// The part of the current call that other plugins took.
    pub lent: Duration,
    pub wasi: Wasi,
    pub site: SiteView,
    /// During `configure`, and with the grant: the config, and the key there of each setting.
    files: Option<(Arc<Config>, BTreeMap<String, String>)>,
    memory_bytes: usize,
    log_second: Instant,
    log_lines: u32,
    last_words: LastWords,
    /// The text of each file that it read when it was configured, by the key that names the file.
    pub files_read: BTreeMap<String, String>,
}

pub(crate) struct Sandbox<I: Imports> {
    pub module: Arc<Module>,
    store: Store<State<I>>,
    exports: I::Exports,
    /// How long the last call took.
    pub took: Duration,
    /// If it is set, each call adds the processor time that it took, which a busy machine does not lengthen.
    pub meter: Option<Duration>,
}

/// A plugin's text, cut to a bounded length and to one line.
pub(crate) fn one_line(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_LINE_BYTES)].replace(char::is_control, " ")
}

impl<I: Imports> Sandbox<I> {
    /// Makes an instance and configures it. Gives its warnings too.
    pub fn start(
        runtime: &Runtime,
        config: &Arc<Config>,
        module: &Arc<Module>,
        imports: I,
        extra_settings: &[(String, String)],
    ) -> Result<(Self, Vec<heddle_config::Error>), Refused> {
        let mut options = Options::new(config, module);
        let refuse = |cause| Refused::by(module, cause);
        let limits = options.limits()?;
        let (mut store, instance, common) = instantiate(runtime, module, limits, imports, I::link).map_err(refuse)?;
        let exports = I::bind(&mut store, &instance).map_err(|cause| refuse(mismatch(&cause)))?;
        store.data_mut().guard.site.take_zone(config)?;
        let settings = options.settings(module.manifest.get().expect("it has been described"), extra_settings);
        store.data_mut().guard.files = options.file_settings().map(|keys| (config.clone(), keys));
        let configured = common.heddle_plugin_plugin().call_configure(&mut store, &settings);
        store.data_mut().guard.files = None;
        let configured = configured.map_err(|trap| refuse(store.data_mut().guard.explain(&trap)))?;
        let Accepted { grants, warnings } = options.judge(configured)?;
        store.data_mut().guard.grants = grants;
        Ok((Sandbox { module: module.clone(), store, exports, took: Duration::ZERO, meter: None }, warnings))
    }

    pub fn exports(&self) -> &I::Exports {
        &self.exports
    }

    pub fn state(&mut self) -> &mut State<I> {
        self.store.data_mut()
    }

    /// Calls the plugin with a fresh deadline. After an error, which gives the cause, the instance must be dropped.
    pub fn call<R>(
        &mut self,
        call: impl FnOnce(&I::Exports, &mut Store<State<I>>) -> wasmtime::Result<R>,
    ) -> Result<R, String> {
        let guard = &mut self.store.data_mut().guard;
        guard.ticks_left = guard.allowance();
        refuel(&mut self.store);
        self.resume(call)
    }

    /// As [`Sandbox::call`], with what is left of the last deadline.
    pub fn resume<R>(
        &mut self,
        call: impl FnOnce(&I::Exports, &mut Store<State<I>>) -> wasmtime::Result<R>,
    ) -> Result<R, String> {
        let guard = &mut self.store.data_mut().guard;
        (guard.last_words, guard.lent) = (LastWords::default(), Duration::ZERO);
        let (is_scripted, feigned_before) = (guard.wasi.is_scripted(), guard.wasi.feigned_time());
        self.store.set_epoch_deadline(1);
        let fuel_before = is_scripted.then(|| self.store.get_fuel().unwrap_or(0));
        let processor_before = (self.meter.is_some() && !is_scripted).then(processor_time);
        let began = Instant::now();

        let outcome = call(&self.exports, &mut self.store);

        let burnt = fuel_before.map(|before| before.saturating_sub(self.store.get_fuel().unwrap_or(0)));
        let guard = &mut self.store.data_mut().guard;
        let feigned = guard.wasi.feigned_time() - feigned_before;
        self.took = match burnt {
            Some(burnt) => {
                self.module.counters.count_instructions(burnt);
                Duration::from_nanos(burnt.saturating_mul(1_000_000) / FUEL_PER_MS) + feigned
            }
            None => began.elapsed().saturating_sub(guard.lent),
        };
        self.module.counters.count_call(self.took);
        if let Some(meter) = &mut self.meter {
            let spent = |before| processor_time().saturating_sub(before).saturating_sub(guard.lent) + feigned;
            *meter += processor_before.map_or(self.took, spent);
        }
        outcome.map_err(|trap| guard.explain(&trap))
    }
}

/// How long this thread has run.
fn processor_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// Where fuel stands in for time, gives as much as there are ticks left.
fn refuel<I>(store: &mut Store<State<I>>) {
    if store.data().guard.wasi.is_scripted() {
        let fuel = (store.data().guard.ticks_left as u64).saturating_mul(TICK_MS * FUEL_PER_MS);
        store.set_fuel(fuel).expect("a deterministic runtime consumes fuel");
    }
}

/// Learns a plugin's manifest, and nothing else.
pub(crate) fn describe(runtime: &Runtime, config: &Config, module: &Arc<Module>) -> Result<(), String> {
    let component = module.component(runtime)?;
    let link = |linker: &mut Linker<State<()>>| linker.define_unknown_imports_as_traps(&component);
    let limits = Options::new(config, module).limits().map_err(|error| error.to_string())?;
    instantiate(runtime, module, limits, (), link).map(drop)
}

/// Refuses a version of the WIT package that is newer than this host's, or of another major version.
pub(crate) fn check_abi(version: &str) -> Result<(), String> {
    let mut numbers = version.split('.').map(str::parse::<u32>);
    match (numbers.next(), numbers.next(), ABI) {
        (Some(Ok(major)), Some(Ok(minor)), own) if major == own.0 && (0..=own.1).contains(&minor) => Ok(()),
        (.., (major, minor)) => {
            Err(format!("it was built for heddle:plugin@{}, and this host has {major}.{minor}", one_line(version)))
        }
    }
}

fn mismatch(cause: &wasmtime::Error) -> String {
    format!("it does not fit heddle:plugin@{}.{}: {cause:#}", ABI.0, ABI.1)
}

fn instantiate<I: Send>(
    runtime: &Runtime,
    module: &Arc<Module>,
    limits: Limits,
    imports: I,
    link: impl FnOnce(&mut Linker<State<I>>) -> wasmtime::Result<()>,
) -> Result<(Store<State<I>>, Instance, Common), String> {
    let component = module.component(runtime)?;
    let mut linker = Linker::<State<I>>::new(runtime.engine());
    let linked = host::add_to_linker::<_, HasSelf<Guard>>(&mut linker, |state| &mut state.guard)
        .and_then(|()| site::add_to_linker::<_, HasSelf<SiteView>>(&mut linker, |state| &mut state.guard.site))
        .and_then(|()| wasi::link(&mut linker, &component))
        .and_then(|()| link(&mut linker))
        .and_then(|()| linker.instantiate_pre(&component))
        .map_err(|cause| mismatch(&cause))?;

    let mut guard = Guard {
        module: module.clone(),
        limits,
        grants: Vec::new(),
        ticks_left: 0,
        lent: Duration::ZERO,
        wasi: Wasi::new(runtime.is_deterministic()),
        site: SiteView::new(runtime),
        files: None,
        memory_bytes: 0,
        log_second: Instant::now(),
        log_lines: 0,
        last_words: LastWords::default(),
        files_read: BTreeMap::new(),
    };
    guard.ticks_left = guard.allowance() * START_ALLOWANCE;
    let mut store = Store::new(runtime.engine(), State { imports, guard });
    store.limiter(|state| &mut state.guard);
    refuel(&mut store);
    store.set_hostcall_fuel(limits.reply_mb << 20);
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(|mut context| {
        let guard = &mut context.data_mut().guard;
        guard.ticks_left -= 1;
        if guard.ticks_left < 0 {
            bail!("it ran past its deadline of {} ms", guard.limits.deadline_ms);
        }
        Ok(UpdateDeadline::Continue(1))
    });

    let instance = linked.instantiate(&mut store).map_err(|trap| store.data_mut().guard.explain(&trap))?;
    let common = Common::new(&mut store, &instance).map_err(|cause| mismatch(&cause))?;
    let described = common.heddle_plugin_plugin().call_describe(&mut store);
    let mut manifest = described.map_err(|trap| store.data_mut().guard.explain(&trap))?;
    check_abi(&manifest.abi)?;
    (manifest.version, manifest.summary) = (one_line(&manifest.version), one_line(&manifest.summary));
    module.manifest.get_or_init(|| manifest);
    Ok((store, instance, common))
}

impl Guard {
    /// The ticks in one deadline. The first may come at once, so it is not counted.
    pub fn allowance(&self) -> i64 {
        self.limits.deadline_ms.div_ceil(TICK_MS) as i64
    }

    pub fn has_grant(&self, grant: &str) -> bool {
        self.grants.iter().any(|given| given == grant)
    }

    fn explain(&mut self, error: &wasmtime::Error) -> String {
        if let Some(backtrace) = error.downcast_ref::<WasmBacktrace>() {
            // Wasmtime's text has the demangled names, each after an offset and the module's name.
            let text = backtrace.to_string();
            let names = text.lines().skip(1).map(|line| line.split_once('!').map_or(line.trim(), |(_, name)| name));
            let frames: Vec<_> = names.take(MAX_FRAMES).map(one_line).collect();
            tracing::warn!("the backtrace of {}: {}", self.module, frames.join(" <- "));
        }
        let cause = match (error.downcast_ref::<Trap>(), one_line(&error.root_cause().to_string())) {
            (Some(Trap::StackOverflow), _) => "it recursed too deeply, and ran out of stack".into(),
            (Some(Trap::OutOfFuel), _) => format!("it ran past its deadline of {} ms", self.limits.deadline_ms),
            (Some(trap), _) => trap.to_string(),
            // Wasmtime has no type for this error.
            (None, text) if text.contains("fuel allocated for hostcalls") => {
                format!("it went past its reply cap of {} MiB", self.limits.reply_mb)
            }
            (None, text) => text,
        };
        match self.last_words.take() {
            Some(last_words) => format!("{cause}, after logging: {last_words}"),
            None => cause,
        }
    }

    /// All of an instance's memories and tables count together.
    fn grow(&mut self, more_bytes: usize) -> wasmtime::Result<bool> {
        self.memory_bytes = self.memory_bytes.saturating_add(more_bytes);
        if self.memory_bytes > self.limits.memory_mb << 20 {
            bail!("it went past its memory cap of {} MiB", self.limits.memory_mb);
        }
        self.module.counters.memory_bytes.fetch_max(self.memory_bytes as u64, Ordering::Relaxed);
        Ok(true)
    }

    /// Takes a sleep from the deadline. The arguments are how long the instance had slept in all, before and after.
    pub fn charge_sleep(&mut self, before: Duration, after: Duration) -> wasmtime::Result<()> {
        let ticks = |slept: Duration| (slept.as_millis() / u128::from(TICK_MS)) as i64;
        self.ticks_left -= ticks(after) - ticks(before);
        ensure!(self.ticks_left >= 0, "it slept past its deadline of {} ms", self.limits.deadline_ms);
        Ok(())
    }

    /// Logs a line from its standard output or error.
    pub fn print_line(&mut self, level: host::Level, line: &str) {
        if level == host::Level::Warn {
            self.last_words.hear_stderr(line);
        }
        self.write_log(level, line);
    }

    fn write_log(&mut self, level: host::Level, message: &str) {
        if self.log_second.elapsed() >= Duration::from_secs(1) {
            (self.log_second, self.log_lines) = (Instant::now(), 0);
        }
        self.log_lines = self.log_lines.saturating_add(1);
        let Module { kind, name, source, .. } = &*self.module;
        let (shadow, most) = (if *source == Source::Shadow { " (shadow)" } else { "" }, self.limits.log_lines_per_s);
        match level {
            _ if self.log_lines > most + 1 || most == 0 => {}
            _ if self.log_lines > most => tracing::warn!("{kind} {name}{shadow} logs too much; dropping lines"),
            host::Level::Debug => tracing::debug!("{kind} {name}{shadow}: {}", one_line(message)),
            host::Level::Info => tracing::info!("{kind} {name}{shadow}: {}", one_line(message)),
            host::Level::Warn => tracing::warn!("{kind} {name}{shadow}: {}", one_line(message)),
            host::Level::Error => tracing::error!("{kind} {name}{shadow}: {}", one_line(message)),
        }
    }
}

impl ResourceLimiter for Guard {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current))
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))
    }

    /// Each reserves gigabytes of address space, however small it is.
    fn memories(&self) -> usize {
        16
    }
}

impl host::Host for Guard {
    fn setting_file(&mut self, key: String) -> wasmtime::Result<Result<String, String>> {
        let Some((config, keys)) = &self.files else {
            return Ok(Err("a plugin can read a file only while it is configured, and with the grant `files`".into()));
        };
        let Some(key) = keys.get(&key) else { return Ok(Err("the plugin has no such setting".into())) };
        let text = self.site.saved_file(key).map_or_else(|| config.file_text(key).map_err(|it| it.to_string()), Ok);
        Ok(text.inspect(|text| _ = self.files_read.insert(key.clone(), text.clone())))
    }

    fn log(&mut self, level: host::Level, message: String) -> wasmtime::Result<()> {
        self.write_log(level, &message);
        if level == host::Level::Error {
            self.last_words.hear_error(&message);
        }
        Ok(())
    }

    fn add_metric(&mut self, name: String, amount: f64) -> wasmtime::Result<()> {
        self.module.counters.update_metric(name, |old| old + amount);
        Ok(())
    }

    fn set_metric(&mut self, name: String, value: f64) -> wasmtime::Result<()> {
        self.module.counters.update_metric(name, |_| value);
        Ok(())
    }
}
