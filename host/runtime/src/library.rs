//! The plugins that there are, and which of them serve: the files in `plugins/`, the versions that those replaced, and
//! the bundled ones.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use heddle_config::{Config, Error, Origin};

use crate::module::{Module, Stamp};
use crate::{Kind, PluginInfo, Refused, Runtime};

const MAX_FILES: usize = 256;

#[derive(Clone)]
pub(crate) struct Library {
    pub runtime: Runtime,
    /// The newest first.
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
        Library { runtime: runtime.clone(), files: Vec::new(), earlier: Vec::new(), bundled }
    }

    /// The library that follows this one, with what is in the config folder now. Any file that is not a plugin
    /// refuses it.
    pub fn rescan(&self, config: &Config) -> Result<Library, Refused> {
        let mut paths = Vec::new();
        if let Some(dir) = config.dir() {
            list(&dir.join("plugins"), true, &mut paths)?;
        }
        paths.sort();
        let (mut files, mut errors) = (Vec::<Arc<Module>>::new(), Vec::new());
        for path in paths {
            match self.read(&path) {
                Ok(module) => match find(&files, module.kind, &module.name) {
                    Some(twin) => errors.push(file_error(&path, format!("it has the same kind and name as {twin}"))),
                    None => files.push(module),
                },
                Err(cause) => errors.push(file_error(&path, cause)),
            }
        }
        if !errors.is_empty() {
            return Err(Refused(errors));
        }
        files.sort_by_key(|module| Reverse(module.stamp));
        let earlier = files.iter().filter_map(|new| {
            let known = [&self.files, &self.earlier].into_iter().filter_map(|list| find(list, new.kind, &new.name));
            known.filter(|old| old.digest != new.digest).find(|old| !old.is_retired()).cloned()
        });
        Ok(Library { earlier: earlier.collect(), files, ..self.clone() })
    }

    fn read(&self, path: &Path) -> Result<Arc<Module>, String> {
        let meta = fs::metadata(path).map_err(|cause| format!("cannot read it: {cause}"))?;
        match self.files.iter().find(|known| known.file.as_deref() == Some(path) && known.stamp == Stamp::of(&meta)) {
            Some(unchanged) => Ok(unchanged.clone()),
            None => Module::read(&self.runtime, path, &meta).map(Arc::new),
        }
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
        let names = config.list(&use_key(kind));
        match names.iter().find(|name| self.versions(kind, name).is_empty()) {
            Some(name) => Err(config.error(&use_key(kind), self.no_such(kind, name))),
            None => Ok(Some(names).filter(|names| !names.is_empty())),
        }
    }

    pub fn no_such(&self, kind: Kind, name: &str) -> String {
        format!("no {kind} plugin is named {name:?}; there are {}", self.names(kind).join(", "))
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
    /// Slow the first time, since a plugin that has never run must be compiled to give its version.
    pub fn describe(self) -> Vec<PluginInfo> {
        let describe = |(module, active): (Arc<Module>, bool)| {
            if module.manifest.get().is_none() && module.info(active).problem.is_empty() {
                crate::sandbox::describe(&self.runtime, &module).unwrap_or_else(|cause| module.refuse(cause));
            }
            module.info(active)
        };
        self.modules.into_iter().map(describe).collect()
    }
}
