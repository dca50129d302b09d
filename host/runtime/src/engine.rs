//! The Wasmtime engine that all of a process's plugins share, and the clock that their deadlines go by.

use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use heddle_bundled::COMPONENTS;
use heddle_config::Config;
use heddle_core::Time;
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::Data;
use crate::cache::Cache;
use crate::site::{Site, SiteView};

pub(crate) const TICK_MS: u64 = 10;

/// About as many instructions as a core runs in that time.
pub const FUEL_PER_MS: u64 = 3_000_000;

/// Cheap to clone.
#[derive(Clone)]
pub struct Runtime {
    shared: Arc<Shared>,
    pub(crate) site: Arc<Site>,
}

struct Shared {
    engine: Engine,
    is_deterministic: bool,
    cache: Option<Cache>,
    /// By position in [`COMPONENTS`]. Each is compiled when it is first needed.
    bundled: Vec<OnceLock<Result<Component, String>>>,
}

impl Runtime {
    pub fn new(config: &Config) -> anyhow::Result<Runtime> {
        let runtime = Runtime::with(config, false)?;
        let weak = runtime.engine().weak();
        thread::Builder::new().name("plugin-ticks".into()).spawn(move || {
            while weak.upgrade().map(|engine| engine.increment_epoch()).is_some() {
                thread::sleep(Duration::from_millis(TICK_MS));
            }
        })?;
        Ok(runtime)
    }

    /// One whose plugins do the same on every run. Their deadlines count instructions, their clocks move only as they are
    /// read, and their random numbers come from a fixed seed.
    pub fn deterministic(config: &Config) -> anyhow::Result<Runtime> {
        Runtime::with(config, true)
    }

    fn with(config: &Config, is_deterministic: bool) -> anyhow::Result<Runtime> {
        let engine =
            Engine::new(wasmtime::Config::new().epoch_interruption(!is_deterministic).consume_fuel(is_deterministic))
                .map_err(|cause| anyhow::anyhow!("cannot start Wasmtime: {cause:#}"))?;
        let (cache, bundled) = (Cache::open(config, &engine), COMPONENTS.iter().map(|_| OnceLock::new()).collect());
        Ok(Runtime { shared: Arc::new(Shared { engine, is_deterministic, cache, bundled }), site: Arc::default() })
    }

    /// One that shares the compiled code and nothing else. It has no data, and saves no faults.
    pub fn apart(&self) -> Runtime {
        Runtime { shared: self.shared.clone(), site: Arc::default() }
    }

    pub fn data(&self) -> &Data {
        &self.site.data
    }

    /// The IANA name of the time zone that plugins go by under `config`, if it has one.
    pub fn zone_name(&self, config: &Config) -> Option<String> {
        let mut view = SiteView::new(self);
        view.take_zone(config).ok()?;
        view.zone_name().map(str::to_owned)
    }

    /// Stops the WASI wall clock at this time, or with `None` lets it run.
    pub fn set_clock(&self, time: Option<Time>) {
        self.site.set_clock(time);
    }

    /// From now on, what led to a fault is saved in this folder. Only the first call counts.
    pub fn save_faults_in(&self, dir: PathBuf) {
        self.site.faults_dir.get_or_init(|| dir);
    }

    /// How many faults its plugins have had in all.
    pub fn faults(&self) -> u64 {
        self.site.faults.load(Ordering::Relaxed)
    }

    pub(crate) fn count_fault(&self) {
        self.site.faults.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn is_deterministic(&self) -> bool {
        self.shared.is_deterministic
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.shared.engine
    }

    pub(crate) fn compile(&self, bytes: &[u8], digest: &str) -> Result<Component, String> {
        let Shared { engine, cache, .. } = &*self.shared;
        if let Some(component) = cache.as_ref().and_then(|cache| cache.load(engine, digest)) {
            return Ok(component);
        }
        let component = Component::from_binary(engine, bytes)
            .map_err(|cause| format!("it is not a whole, valid component: {}", cause.root_cause()))?;
        if let Some(cache) = cache {
            cache.store(digest, &component);
        }
        Ok(component)
    }

    pub(crate) fn bundled(&self, index: usize, digest: &str) -> Result<Component, String> {
        self.shared.bundled[index].get_or_init(|| self.compile(COMPONENTS[index].bytes, digest)).clone()
    }
}
