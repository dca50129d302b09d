//! One running instance of a plugin, inside its limits of time, memory, reply size and logging.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use heddle_config::Config;
use wasmtime::component::{HasSelf, Instance, Linker};
use wasmtime::{ResourceLimiter, Store, Trap, UpdateDeadline, bail};

use crate::bindings::{Common, host};
use crate::engine::TICK_MS;
use crate::module::Module;
use crate::options::{Accepted, Limits, Options};
use crate::{Refused, Runtime};

/// The version of the WIT package that this host implements.
const ABI: (u32, u32) = (1, 0);

/// What one reply, or the arguments of one call to the host, may take up.
const MAX_REPLY_BYTES: usize = 32 << 20;
const MAX_LOG_LINES_PER_S: u32 = 100;
const MAX_LINE_BYTES: usize = 2000;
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
    limits: Limits,
    /// Those that the plugin needs, all of which the operator gave.
    pub grants: Vec<String>,
    /// Counts down only while the plugin runs, so that a frozen or starved process does not blame it.
    pub ticks_left: i64,
    /// During `configure`, and with the grant: the config, and the key there of each setting.
    files: Option<(Arc<Config>, BTreeMap<String, String>)>,
    memory_bytes: usize,
    log_second: Instant,
    log_lines: u32,
    /// A trap says nothing, so a plugin's last error is taken to explain it.
    last_error: Option<String>,
}

pub(crate) struct Sandbox<I: Imports> {
    pub module: Arc<Module>,
    store: Store<State<I>>,
    exports: I::Exports,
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
        let settings = options.settings(module.manifest.get().expect("it has been described"), extra_settings);
        store.data_mut().guard.files = options.file_settings().map(|keys| (config.clone(), keys));
        let configured = common.heddle_plugin_plugin().call_configure(&mut store, &settings);
        store.data_mut().guard.files = None;
        let configured = configured.map_err(|trap| refuse(store.data_mut().guard.explain(&trap)))?;
        let Accepted { grants, warnings } = options.judge(configured)?;
        store.data_mut().guard.grants = grants;
        Ok((Sandbox { module: module.clone(), store, exports }, warnings))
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
        self.resume(call)
    }

    /// As [`Sandbox::call`], with what is left of the last deadline.
    pub fn resume<R>(
        &mut self,
        call: impl FnOnce(&I::Exports, &mut Store<State<I>>) -> wasmtime::Result<R>,
    ) -> Result<R, String> {
        self.store.data_mut().guard.last_error = None;
        self.store.set_epoch_deadline(1);
        call(&self.exports, &mut self.store).map_err(|trap| self.store.data_mut().guard.explain(&trap))
    }
}

/// Learns a plugin's manifest, and nothing else.
pub(crate) fn describe(runtime: &Runtime, module: &Arc<Module>) -> Result<(), String> {
    let component = module.component(runtime)?;
    let link = |linker: &mut Linker<State<()>>| linker.define_unknown_imports_as_traps(&component);
    instantiate(runtime, module, Limits::default_for(module.kind), (), link).map(drop)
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
        .and_then(|()| link(&mut linker))
        .and_then(|()| linker.instantiate_pre(&component))
        .map_err(|cause| mismatch(&cause))?;

    let mut guard = Guard {
        module: module.clone(),
        limits,
        grants: Vec::new(),
        ticks_left: 0,
        files: None,
        memory_bytes: 0,
        log_second: Instant::now(),
        log_lines: 0,
        last_error: None,
    };
    guard.ticks_left = guard.allowance() * START_ALLOWANCE;
    let mut store = Store::new(runtime.engine(), State { imports, guard });
    store.limiter(|state| &mut state.guard);
    store.set_hostcall_fuel(MAX_REPLY_BYTES);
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
    let mut numbers = manifest.abi.split('.').map(str::parse::<u32>);
    if !matches!((numbers.next(), numbers.next()), (Some(Ok(major)), Some(Ok(minor))) if major == ABI.0 && (0..=ABI.1).contains(&minor))
    {
        let (built_for, (major, minor)) = (one_line(&manifest.abi), ABI);
        return Err(format!("it was built for heddle:plugin@{built_for}, and this host has {major}.{minor}"));
    }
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
        tracing::debug!("{}: {error:?}", self.module);
        match (error.downcast_ref::<Trap>(), self.last_error.take()) {
            (Some(trap), Some(last_error)) => format!("{trap}, after logging: {last_error}"),
            _ => one_line(&error.root_cause().to_string()),
        }
    }

    /// All of an instance's memories and tables count together.
    fn grow(&mut self, more_bytes: usize) -> wasmtime::Result<bool> {
        self.memory_bytes = self.memory_bytes.saturating_add(more_bytes);
        if self.memory_bytes > self.limits.memory_mb << 20 {
            bail!("it went past its memory cap of {} MiB", self.limits.memory_mb);
        }
        Ok(true)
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
        Ok(keys.get(&key).map_or_else(|| Err("the plugin has no such setting".into()), |key| config.file_text(key)))
    }

    fn log(&mut self, level: host::Level, message: String) -> wasmtime::Result<()> {
        if self.log_second.elapsed() >= Duration::from_secs(1) {
            (self.log_second, self.log_lines) = (Instant::now(), 0);
        }
        self.log_lines = self.log_lines.saturating_add(1);
        let (Module { kind, name, .. }, message) = (&*self.module, one_line(&message));
        match level {
            _ if self.log_lines > MAX_LOG_LINES_PER_S => {}
            _ if self.log_lines == MAX_LOG_LINES_PER_S => tracing::warn!("{kind} {name} logs too much; dropping lines"),
            host::Level::Debug => tracing::debug!("{kind} {name}: {message}"),
            host::Level::Info => tracing::info!("{kind} {name}: {message}"),
            host::Level::Warn => tracing::warn!("{kind} {name}: {message}"),
            host::Level::Error => tracing::error!("{kind} {name}: {message}"),
        }
        if level == host::Level::Error {
            self.last_error = Some(message);
        }
        Ok(())
    }
}
