//! The plugins that there are, and which of them serve: the files in `plugins/` and the installed ones, the versions that
//! those replaced, and the bundled ones.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use heddle_config::{Config, Error, Origin};

use crate::module::{self, Module, Source, Stamp};
use crate::trust::Trust;
use crate::{Kind, PluginInfo, Refused, Runtime};

const MAX_FILES: usize = 256;

/// A version that came through the manager, not from a config folder. Of two in a list with the same kind and name, the
/// first serves and the second stands in for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Installed {
    pub kind: Kind,
    pub name: String,
    pub digest: String,
    pub path: PathBuf,
    /// The text of its `.minisig` file, or empty.
    pub signature: String,
    /// Where the newest plugin of a kind serves, this counts as a file's time does.
    pub since_ms: u64,
    /// Why it was retired before, if it was.
    pub retired: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Library {
    pub runtime: Runtime,
    pub installed: Vec<Installed>,
    /// It is for a rollback or a removal, so a plugin that cannot serve is passed over instead of refusing it.
    pub is_undoing: bool,
    /// What `files` and `earlier` were let in by.
    trust: Trust,
    /// The installed ones too. The newest first.
    files: Vec<Arc<Module>>,
    /// For each file, the last good version that it replaced, if there is one.
    earlier: Vec<Arc<Module>>,
    bundled: Vec<Arc<Module>>,
}

fn file_error(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::new(Some(Origin { file: path.into(), line: 0 }), None, cause)
}

/// The `.wasm` files in `dir` and, with `descend`, in the folders directly beneath it.
fn list(dir: &Path, descend: bool, paths: &mut Vec<PathBuf>) -> Result<(), Error> {
    let entries = match fs::read_dir(dir) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
        entries => entries.map_err(|cause| file_error(dir, format!("cannot read the folder: {cause}")))?,
    };
    // Editors, `rsync` and Kubernetes keep their work in progress under names that start with a dot.
    for path in
        entries.flatten().filter(|file| !file.file_name().as_encoded_bytes().starts_with(b".")).map(|f| f.path())
    {
        if path.extension().is_some_and(|extension| extension == "wasm") {
            paths.push(path);
        } else if descend && path.is_dir() {
            list(&path, false, paths)?;
        }
    }
    match paths.len() {
        ..=MAX_FILES => Ok(()),
        _ => Err(file_error(dir, format!("there may be at most {MAX_FILES} plugins"))),
    }
}

impl Library {
    pub fn bundled(runtime: &Runtime) -> Library {
        let bundled = Module::bundled().map(Arc::new).collect();
        let (installed, trust, files, earlier) = Default::default();
        Library { runtime: runtime.clone(), installed, is_undoing: false, trust, files, earlier, bundled }
    }

    /// Takes effect with the next [`Library::rescan`].
    pub fn with_installed(self, installed: Vec<Installed>) -> Library {
        Library { installed, ..self }
    }

    /// A copy whose plugins' faults and costs count against none of these.
    pub fn for_shadow(&self) -> Library {
        let copy = |modules: &[Arc<Module>]| modules.iter().map(|module| Arc::new(module.for_shadow())).collect();
        Library { files: copy(&self.files), earlier: copy(&self.earlier), bundled: copy(&self.bundled), ..self.clone() }
    }

    /// A copy for a shadow, in which `plugin` is the only version of its name.
    pub fn with_candidate(&self, plugin: &Installed) -> Result<(Library, Arc<Module>), Error> {
        let candidate = Arc::new(self.load(plugin, &self.trust)?.for_shadow());
        let mut library = self.for_shadow();
        let is_other = |module: &Arc<Module>| (module.kind, &module.name) != (plugin.kind, &plugin.name);
        library.files.retain(is_other);
        library.earlier.retain(is_other);
        // A bundled scheduler may have to keep the site's queues beside its namesake.
        library.bundled.retain(|module| is_other(module) || module.kind == Kind::Scheduler);
        library.files.insert(0, candidate.clone());
        Ok((library, candidate))
    }

    /// The library that follows this one, with what is in the config folder now. Any file that is not a plugin
    /// refuses it.
    pub fn rescan(&self, config: &Config) -> Result<Library, Refused> {
        let mut paths = Vec::new();
        if let Some(dir) = config.dir() {
            list(&dir.join("plugins"), true, &mut paths)?;
        }
        paths.sort();
        let trust = Trust::read(config)?;
        let (mut files, mut errors) = (Vec::<Arc<Module>>::new(), Vec::new());
        for path in paths {
            match self.read(&path, &trust) {
                Ok(module) => match find(&files, module.kind, &module.name) {
                    Some(twin) => errors.push(file_error(&path, format!("it has the same kind and name as {twin}"))),
                    None => files.push(module),
                },
                Err(cause) => errors.push(file_error(&path, cause)),
            }
        }
        if !errors.is_empty() && !self.is_undoing {
            return Err(Refused(errors));
        }
        if !errors.is_empty() {
            // A bad file in the folder must not stand in the way of an undoing, so the files stay as they were.
            let kept = self.files.iter().chain(&self.earlier).filter(|it| matches!(it.source, Source::File(_)));
            files.clear();
            for module in kept {
                if find(&files, module.kind, &module.name).is_none() {
                    files.push(module.clone());
                }
            }
        }
        let earlier = files.iter().filter_map(|new| {
            let known = [&self.files, &self.earlier].into_iter().filter_map(|list| find(list, new.kind, &new.name));
            let mut known = known.filter(|old| old.digest != new.digest && old.source != Source::Installed);
            known.find(|old| !old.is_retired() && trust == self.trust).cloned()
        });
        let mut earlier: Vec<_> = earlier.collect();

        for plugin in &self.installed {
            let is_namesake = |module: &mut Arc<Module>| module.kind == plugin.kind && module.name == plugin.name;
            let serving = files.iter_mut().position(is_namesake);
            match (serving, self.load(plugin, &trust)) {
                (Some(index), stand_in) if files[index].source == Source::Installed => {
                    earlier.splice(..0, stand_in.ok());
                }
                (_, Err(error)) if self.is_undoing => tracing::warn!("it is passed over: {error}"),
                (Some(index), module) => earlier.insert(0, std::mem::replace(&mut files[index], module?)),
                (None, module) => files.push(module?),
            }
        }
        files.sort_by_key(|module| Reverse(module.stamp));
        Ok(Library { earlier, files, trust, ..self.clone() })
    }

    fn read(&self, path: &Path, trust: &Trust) -> Result<Arc<Module>, String> {
        let meta = fs::metadata(path).map_err(|cause| format!("cannot read it: {cause}"))?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let module = self
            .reuse_or_compile(trust, &name, Source::File(path.into()), Stamp::of(&meta), || module::read_file(path))?;
        match path.parent().and_then(Path::file_name).and_then(|folder| folder.to_str()?.parse::<Kind>().ok()) {
            Some(kind) if kind != module.kind => {
                Err(format!("its kind is {}, but its folder is for {kind}", module.kind))
            }
            _ => Ok(module),
        }
    }

    fn load(&self, plugin: &Installed, trust: &Trust) -> Result<Arc<Module>, Error> {
        let Installed { kind, name, digest, path, signature, since_ms, retired } = plugin;
        let read = || Ok((module::read_file(path)?.0, signature.clone()));
        let module = self.reuse_or_compile(trust, name, Source::Installed, Stamp::of_install(*since_ms, digest), read);
        let module = module.and_then(|module| match module.kind == *kind && module.digest == *digest {
            true => Ok(module),
            false => Err(format!("{} has been changed", path.display())),
        });
        let module = module.map_err(|cause| Error::new(None, None, format!("the {kind} plugin {name}: {cause}")))?;
        retired.iter().for_each(|cause| module.retire(cause));
        Ok(module)
    }

    /// An unchanged plugin keeps its record. `read` gives a component and its signature.
    fn reuse_or_compile(
        &self,
        trust: &Trust,
        name: &str,
        source: Source,
        stamp: Stamp,
        read: impl FnOnce() -> Result<(Vec<u8>, String), String>,
    ) -> Result<Arc<Module>, String> {
        let mut known = self.files.iter().chain(&self.earlier);
        let unchanged = known.find(|known| known.name == name && known.source == source && known.stamp == stamp);
        if let Some(unchanged) = unchanged.filter(|_| *trust == self.trust) {
            return Ok(unchanged.clone());
        }
        let (bytes, signature) = read()?;
        let module = Module::compile(&self.runtime, trust, name, (&bytes, &signature), source)?;
        Ok(unchanged.cloned().unwrap_or_else(|| Arc::new(module.with_stamp(stamp))))
    }

    /// Whether the two have the same files of these kinds.
    pub fn has_same_files(&self, other: &Library, kinds: &[Kind]) -> bool {
        let files = |library: &Library| {
            library.files.iter().filter(|file| kinds.contains(&file.kind)).map(Arc::as_ptr).collect::<Vec<_>>()
        };
        files(self) == files(other)
    }

    /// The versions of a plugin that may serve, in the order in which they stand in for each other.
    pub fn versions(&self, kind: Kind, name: &str) -> Vec<Arc<Module>> {
        let own = [&self.files, &self.earlier].into_iter().filter_map(|list| find(list, kind, name));
        let mut versions: Vec<_> = own.cloned().collect();
        // A site's placement rule or executor may be a check or an isolation, which no other plugin would give.
        if versions.is_empty() || !matches!(kind, Kind::Placement | Kind::Executor) {
            versions.extend(find(&self.bundled, kind, name).cloned());
        }
        versions
    }

    /// Every name of a kind: the files, newest first, and then the bundled ones.
    pub fn names(&self, kind: Kind) -> Vec<String> {
        let unshadowed = self.bundled.iter().filter(|module| find(&self.files, kind, &module.name).is_none());
        self.files.iter().chain(unshadowed).filter(|m| m.kind == kind).map(|module| module.name.clone()).collect()
    }

    /// For a kind of which all serve at once: those that `use` lists, or else the files by name and then the bundled.
    pub fn chain(&self, config: &Config, kind: Kind) -> Result<Vec<String>, Error> {
        let mut names = self.names(kind);
        names.sort_by_cached_key(|name| (find(&self.files, kind, name).is_none(), name.clone()));
        Ok(self.named(config, kind)?.unwrap_or(names))
    }

    /// For a kind of which one serves: the one that `use` names, or else the files, newest first; then `default`.
    pub fn preference(&self, config: &Config, kind: Kind, default: &str) -> Result<Vec<String>, Error> {
        let files = || self.files.iter().filter(|file| file.kind == kind).map(|file| file.name.clone()).collect();
        let mut names = match self.named(config, kind)? {
            Some(names) if names.len() > 1 => return Err(config.error(&use_key(kind), "name one plugin, not several")),
            named => named.unwrap_or_else(files),
        };
        if !names.iter().any(|name| name == default) {
            names.push(default.into());
        }
        Ok(names)
    }

    fn named(&self, config: &Config, kind: Kind) -> Result<Option<Vec<String>>, Error> {
        let mut names = config.list(&use_key(kind));
        if self.is_undoing && !names.is_empty() {
            names.retain(|name| !self.versions(kind, name).is_empty());
            // An emptied chain is not one for which the operator has listed nothing.
            if names.is_empty() && !matches!(kind, Kind::Scheduler | Kind::Executor) {
                return Ok(Some(names));
            }
        }
        match names.iter().find(|name| self.versions(kind, name).is_empty()) {
            Some(name) => Err(config.error(&use_key(kind), self.no_such(kind, name))),
            None => Ok(Some(names).filter(|names| !names.is_empty())),
        }
    }

    /// A warning for each `use` key that names a plugin which is gone.
    pub fn missing_names(&self, config: &Config, kinds: &[Kind]) -> Vec<Error> {
        let named = kinds.iter().flat_map(|&kind| config.list(&use_key(kind)).into_iter().map(move |it| (kind, it)));
        let warn = |(kind, name)| {
            let cause = format!("{name} is gone, and is passed over; take it out before the next refresh or restart");
            config.error(&use_key(kind), cause)
        };
        named.filter(|(kind, name)| self.versions(*kind, name).is_empty()).map(warn).collect()
    }

    pub fn bundled_version(&self, kind: Kind, name: &str) -> Option<&Arc<Module>> {
        find(&self.bundled, kind, name)
    }

    pub fn no_such(&self, kind: Kind, name: &str) -> String {
        let namesake = self.files.iter().find(|module| module.name == name && module.kind != kind);
        let hint = namesake.map(|other| format!(", though {other} is")).unwrap_or_default();
        format!("no {kind} plugin is named {name:?}{hint}; there are {}", self.names(kind).join(", "))
    }

    /// Gives `refusal`, if there is one, as the problem of each installed plugin that it has kept from serving.
    pub fn note_refusal(&self, refusal: &str, plugins: &mut Vec<PluginInfo>) {
        let by_name = self.installed.chunk_by(|a, b| (a.kind, &a.name) == (b.kind, &b.name));
        for Installed { kind, name, digest, .. } in by_name.map(|versions| &versions[0]).filter(|_| !refusal.is_empty())
        {
            let known = plugins.iter().position(|info| info.installed && info.name == *name && info.digest == *digest);
            let index = known.unwrap_or_else(|| {
                let (version, summary, file, active, retired, stats, faults, problem) = Default::default();
                let (kind, name, digest, installed) = (*kind, name.clone(), digest.clone(), true);
                plugins.push(PluginInfo {
                    kind,
                    name,
                    version,
                    summary,
                    digest,
                    file,
                    installed,
                    active,
                    retired,
                    stats,
                    faults,
                    problem,
                });
                plugins.len() - 1
            });
            if !plugins[index].active && plugins[index].problem.is_empty() {
                plugins[index].problem = crate::sandbox::one_line(refusal);
            }
        }
    }

    /// The installed versions that are retired.
    pub fn retired(&self) -> Vec<PluginInfo> {
        let installed = self.files.iter().chain(&self.earlier).filter(|module| module.source == Source::Installed);
        installed.filter(|module| module.is_retired()).map(|module| module.info(false)).collect()
    }

    /// Every plugin of these kinds. An earlier version is among them only while it serves.
    pub fn inventory(&self, kinds: &[Kind], active: &[Arc<Module>], refused: Option<&Library>) -> Inventory {
        let is_in = |list: &[Arc<Module>], module| list.iter().any(|other| Arc::ptr_eq(other, module));
        let turned_down = refused.iter().flat_map(|refused| &refused.files).filter(|file| !is_in(&self.files, file));
        let standing_in = self.earlier.iter().filter(|module| is_in(active, module));
        let modules = turned_down.chain(&self.files).chain(standing_in).chain(&self.bundled);
        let mut modules: Vec<_> = modules.filter(|module| kinds.contains(&module.kind)).collect();
        modules.sort_by_key(|module| (module.kind, &module.name));
        let modules = modules.into_iter().map(|module| (module.clone(), is_in(active, module))).collect();
        Inventory { runtime: self.runtime.clone(), modules }
    }
}

fn use_key(kind: Kind) -> String {
    format!("heddle.plugins.{kind}.use")
}

fn find<'a>(modules: &'a [Arc<Module>], kind: Kind, name: &str) -> Option<&'a Arc<Module>> {
    modules.iter().find(|module| module.kind == kind && module.name == name)
}

/// A daemon's plugins at one moment.
pub struct Inventory {
    runtime: Runtime,
    modules: Vec<(Arc<Module>, bool)>,
}

impl Inventory {
    pub fn serves(&self, digest: &str) -> bool {
        self.modules.iter().any(|(module, active)| *active && module.digest == digest)
    }

    /// Compiles nothing, so a plugin that has never run has no version.
    pub fn as_known(&self) -> Vec<PluginInfo> {
        self.modules.iter().map(|(module, active)| module.info(*active)).collect()
    }

    /// Slow the first time, since a plugin that has never run must be compiled to give its version.
    pub fn describe(self) -> Vec<PluginInfo> {
        let describe = |(module, active): (Arc<Module>, bool)| {
            if module.manifest.get().is_none() && module.info(active).problem.is_empty() {
                let described = crate::sandbox::describe(&self.runtime, &Config::default(), &module);
                described.unwrap_or_else(|cause| module.refuse(cause));
            }
            module.info(active)
        };
        self.modules.into_iter().map(describe).collect()
    }
}
