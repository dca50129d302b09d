//! A plugin with no state worth keeping. After a fault it simply starts again, as an earlier version if need be.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use heddle_config::{Config, Error};

use crate::faults::{Call, Scene};
use crate::library::Library;
use crate::module::Module;
use crate::options::Options;
use crate::sandbox::{Imports, Sandbox};
use crate::{Kind, Refused, Runtime};

const MAX_REST: Duration = Duration::from_secs(10);

pub(crate) struct Supervised<I: Imports> {
    runtime: Runtime,
    config: Arc<Config>,
    /// Never empty. In the order in which they stand in for each other.
    versions: Vec<Arc<Module>>,
    extra_settings: Vec<(String, String)>,
    /// What a new instance starts with.
    pub imports: I,
    sandbox: Option<Sandbox<I>>,
    /// With no version left, calls fail at once until this time, with this error.
    resting: Option<(Instant, String)>,
    /// An instance has been dropped, and with it the record of which data its answers rest on.
    has_lost_reads: bool,
}

#[derive(PartialEq)]
pub(crate) struct Origin {
    versions: Vec<usize>,
    keys: BTreeMap<String, String>,
    files: Option<BTreeMap<String, String>>,
}

impl<I: Imports + Clone> Supervised<I> {
    /// Fails unless the first version that is not retired takes its settings, or in an undoing library any version.
    pub fn start(
        library: &Library,
        config: &Arc<Config>,
        (kind, name): (Kind, &str),
        imports: I,
        extra_settings: Vec<(String, String)>,
        warnings: &mut Vec<Error>,
    ) -> Result<Self, Refused> {
        let versions = library.versions(kind, name);
        if versions.is_empty() {
            return Err(Error::new(None, None, library.no_such(kind, name)).into());
        }
        let (runtime, config) = (library.runtime.clone(), config.clone());
        let (sandbox, resting, has_lost_reads) = (None, None, false);
        let mut plugin =
            Supervised { runtime, config, versions, extra_settings, imports, sandbox, resting, has_lost_reads };
        loop {
            match plugin.restart() {
                Ok(own) => {
                    warnings.extend(own);
                    return Ok(plugin);
                }
                Err(Refused(errors)) if library.is_undoing && plugin.versions.len() > 1 => {
                    let refusing = plugin.module().clone();
                    plugin.versions.retain(|version| !Arc::ptr_eq(version, &refusing));
                    warnings.extend(errors);
                }
                Err(refused) => return Err(refused),
            }
        }
    }

    /// All that it was started from. Two plugins that agree in it can serve for each other.
    pub fn origin(&mut self) -> Origin {
        Origin {
            versions: self.versions.iter().map(|module| Arc::as_ptr(module).addr()).collect(),
            keys: Options::new(&self.config, self.module()).keys(&self.extra_settings),
            files: self.sandbox.as_mut().map(|sandbox| sandbox.state().guard.files_read.clone()),
        }
    }

    /// Whether data that it has read may have changed since it read them, or since this was last asked.
    pub fn has_read_outdated_data(&mut self) -> bool {
        let is_outdated = self.sandbox.as_mut().is_some_and(|sandbox| sandbox.state().guard.site.take_outdated());
        std::mem::take(&mut self.has_lost_reads) || is_outdated
    }

    /// The version that the next call goes to.
    pub fn module(&self) -> &Arc<Module> {
        let best = || self.versions.iter().find(|module| !module.is_retired()).unwrap_or(&self.versions[0]);
        self.sandbox.as_ref().map_or_else(best, |sandbox| &sandbox.module)
    }

    /// Those that the running instance declared. It has none while it is down.
    pub fn grants(&mut self) -> Vec<String> {
        self.sandbox.as_mut().map(|sandbox| sandbox.state().guard.grants.clone()).unwrap_or_default()
    }

    /// Whether it is down, and every version has been retired.
    pub fn is_spent(&self) -> bool {
        self.sandbox.is_none() && self.module().is_retired()
    }

    /// The error of a fault names the plugin and the cause.
    pub fn call<R>(&mut self, call: impl FnOnce(&mut Sandbox<I>) -> Result<R, String>) -> Result<R, String> {
        self.call_and_save(call, || None)
    }

    /// As [`Supervised::call`]. After a fault, `to_save` gives what a replay needs to make the call again.
    pub fn call_saving<R>(
        &mut self,
        call: impl FnOnce(&mut Sandbox<I>) -> Result<R, String>,
        to_save: impl FnOnce() -> Call,
    ) -> Result<R, String> {
        self.call_and_save(call, || Some(to_save()))
    }

    fn call_and_save<R>(
        &mut self,
        call: impl FnOnce(&mut Sandbox<I>) -> Result<R, String>,
        to_save: impl FnOnce() -> Option<Call>,
    ) -> Result<R, String> {
        if let Some((_, error)) = self.resting.as_ref().filter(|(until, _)| Instant::now() < *until) {
            return Err(error.clone());
        }
        let began = Instant::now();
        let restarted = if self.sandbox.is_none() { self.restart().map(drop) } else { Ok(()) };
        let outcome = match &mut self.sandbox {
            Some(sandbox) => call(sandbox),
            None => Err(restarted.err().map(|refused| refused.to_string()).unwrap_or_default()),
        };
        outcome.map_err(|cause| {
            let module = self.module().clone();
            let (recent, error) = (module.fault(&cause), format!("{module} failed: {cause}"));
            self.runtime.count_fault();
            self.has_lost_reads = true;
            if let Some(mut sandbox) = self.sandbox.take() {
                let (runtime, config, extra_settings) = (&self.runtime, &*self.config, &self.extra_settings[..]);
                let scene = Scene { runtime, config, module: &module, guard: &sandbox.state().guard, extra_settings };
                scene.save(&cause, recent, to_save);
            }
            // The rest goes by what the fault cost, so that one odd input, which traps at once, does not shut out all
            // others, while an endless loop takes ever less of the daemon's time.
            let rest = MAX_REST.min(began.elapsed() * (1 << recent.saturating_sub(2).min(4)));
            self.resting = self.is_spent().then(|| (Instant::now() + rest, error.clone()));
            error
        })
    }

    fn restart(&mut self) -> Result<Vec<Error>, Refused> {
        let (sandbox, warnings) =
            Sandbox::start(&self.runtime, &self.config, self.module(), self.imports.clone(), &self.extra_settings)?;
        self.sandbox = Some(sandbox);
        Ok(warnings)
    }
}
