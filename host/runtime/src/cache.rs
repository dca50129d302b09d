//! Compiled components on disk. They are native code, so the folder must be the daemon's alone.
//!
//! An entry is the SHA-256 of the code, and then the code. Its name holds the component's digest and a hash of the
//! compiler's version and settings, so no entry is ever read by a version that did not write it.

use std::fs::{self, DirBuilder};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;

use heddle_config::Config;
use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

const MAX_ENTRIES: usize = 200;
const EXTENSION: &str = "cwasm";

pub(crate) struct Cache {
    dir: PathBuf,
    compiler: u64,
}

impl Cache {
    /// Without a usable folder, plugins are compiled at each start.
    pub fn open(config: &Config, engine: &Engine) -> Option<Cache> {
        let from_env = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let default =
            || Some(from_env("XDG_CACHE_HOME").or_else(|| Some(from_env("HOME")?.join(".cache")))?.join("heddle"));
        let dir = config.path("heddle.plugins.cache-dir").or_else(default)?;
        let is_ours =
            |meta: fs::Metadata| meta.uid() == rustix::process::geteuid().as_raw() && meta.mode() & 0o022 == 0;
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&dir);
        let problem = match made.and_then(|()| fs::metadata(&dir)).map(is_ours) {
            Ok(true) => {
                let mut hasher = DefaultHasher::new();
                engine.precompile_compatibility_hash().hash(&mut hasher);
                return Some(Cache { dir, compiler: hasher.finish() });
            }
            Ok(false) => "another user can write there".into(),
            Err(cause) => cause.to_string(),
        };
        tracing::warn!("compiled plugins are not kept in {}: {problem}; see heddle.plugins.cache-dir", dir.display());
        None
    }

    #[allow(unsafe_code)]
    pub fn load(&self, engine: &Engine, digest: &str) -> Option<Component> {
        let entry = fs::read(self.path(digest)).ok()?;
        let (_, code) = entry.split_at_checked(32).filter(|(sum, code)| Sha256::digest(code)[..] == **sum)?;
        // SAFETY: only this user can write to the folder, and the checksum shows that `store` wrote the entry whole.
        unsafe { Component::deserialize(engine, code) }.ok()
    }

    pub fn store(&self, digest: &str, component: &Component) {
        let write = || {
            let code = component.serialize().map_err(io::Error::other)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
            file.write_all(&Sha256::digest(&code))?;
            file.write_all(&code)?;
            file.persist(self.path(digest))?;
            self.drop_oldest()
        };
        if let Err(cause) = write() {
            tracing::warn!("cannot keep a compiled plugin in {}: {cause}", self.dir.display());
        }
    }

    fn drop_oldest(&self) -> io::Result<()> {
        let files =
            fs::read_dir(&self.dir)?.flatten().filter(|file| file.path().extension() == Some(EXTENSION.as_ref()));
        let mut entries: Vec<_> = files.filter_map(|file| Some((file.metadata().ok()?.mtime(), file.path()))).collect();
        entries.sort();
        entries.iter().rev().skip(MAX_ENTRIES).try_for_each(|(_, path)| fs::remove_file(path))
    }

    fn path(&self, digest: &str) -> PathBuf {
        self.dir.join(format!("{digest}-{:016x}.{EXTENSION}", self.compiler))
    }
}
