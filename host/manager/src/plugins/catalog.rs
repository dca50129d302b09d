//! All installed plugins, as the store has them, and their components as files.
//!
//! The record `plugin:KIND.NAME` is a [`History`] in JSON, and `component:DIGEST.N` is the Nth piece of a component.
//! The store's format number covers both. The files are only a copy, made again whenever a manager takes over.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, ensure};
use heddle_proto::v1;
use heddle_proto::v1::plugin_delivery::{Assigned, Assignment};
use heddle_runtime::{Installed, Kind};
use heddle_store::{Batch, Records};

use super::damaged;
use super::history::{History, Version, fingerprint};

const PIECE_BYTES: usize = 512 << 10;
const MAX_PLUGINS: usize = 64;
/// A ZooKeeper server keeps them all in memory.
const MAX_TOTAL_BYTES: u64 = 512 << 20;

pub type Name = (Kind, String);

#[derive(Clone, Default)]
pub struct Catalog {
    dir: PathBuf,
    pub plugins: BTreeMap<Name, History>,
    /// The names of the pieces that are in the store.
    pieces: BTreeSet<String>,
    /// Those that were rolled back while the store took no writes, and that it still has as they were.
    pub unstored: BTreeSet<Name>,
}

fn record_name((kind, name): &Name) -> String {
    format!("plugin:{kind}.{name}")
}

fn piece_names(version: &Version) -> impl Iterator<Item = String> {
    (0..version.size_bytes.div_ceil(PIECE_BYTES as u64)).map(|index| format!("component:{}.{index}", version.digest))
}

impl Catalog {
    pub fn empty(data: &Path) -> Catalog {
        Catalog { dir: data.join("components"), ..Catalog::default() }
    }

    /// What `records` have, with this one's folder.
    pub fn restore(&self, records: &Records) -> anyhow::Result<Catalog> {
        let pieces = records.keys().filter(|name| name.starts_with("component:")).cloned().collect();
        let mut catalog = Catalog { dir: self.dir.clone(), pieces, ..Catalog::default() };
        for (record, bytes) in records {
            let Some(subject) = record.strip_prefix("plugin:") else { continue };
            let name = subject.split_once('.').and_then(|(kind, name)| Some((kind.parse().ok()?, name.to_owned())));
            let history: History = serde_json::from_slice(bytes).with_context(|| damaged(record))?;
            for version in &history.versions {
                let content = piece_names(version).map_while(|piece| records.get(&piece).map(Vec::as_slice));
                let content = content.collect::<Vec<_>>().concat();
                ensure!(heddle_runtime::digest(&content) == version.digest, damaged(record));
                catalog
                    .keep(&version.digest, &content)
                    .with_context(|| format!("cannot write to {}", self.dir.display()))?;
            }
            catalog.plugins.insert(name.with_context(|| damaged(record))?, history);
        }
        catalog.sweep_files();
        Ok(catalog)
    }

    /// A copy in which `name` has this history. With no versions, it is removed.
    pub fn with(&self, name: &Name, history: History) -> Catalog {
        let mut new = self.clone();
        match history.versions.is_empty() {
            true => new.plugins.remove(name),
            false => new.plugins.insert(name.clone(), history),
        };
        new
    }

    pub fn path(&self, digest: &str) -> PathBuf {
        self.dir.join(format!("{digest}.wasm"))
    }

    pub fn keep(&self, digest: &str, content: &[u8]) -> io::Result<()> {
        Ok(self.draft(content)?.persist(self.path(digest))?)
    }

    /// A file that is removed when it is dropped.
    pub fn draft(&self, content: &[u8]) -> io::Result<tempfile::TempPath> {
        fs::create_dir_all(&self.dir)?;
        let draft = tempfile::NamedTempFile::new_in(&self.dir)?.into_temp_path();
        fs::write(&draft, content).map(|()| draft)
    }

    /// Removes the components that no version needs.
    pub fn sweep_files(&self) {
        let needed: BTreeSet<_> = self.versions().map(|version| self.path(&version.digest)).collect();
        for path in fs::read_dir(&self.dir).into_iter().flatten().flatten().map(|entry| entry.path()) {
            if path.extension().is_some_and(|extension| extension == "wasm") && !needed.contains(&path) {
                let _ = fs::remove_file(path);
            }
        }
    }

    fn versions(&self) -> impl Iterator<Item = &Version> {
        self.plugins.values().flat_map(|history| &history.versions)
    }

    pub fn check_size(&self) -> Result<(), String> {
        let sizes: BTreeMap<_, _> = self.versions().map(|version| (&version.digest, version.size_bytes)).collect();
        match self.plugins.len() <= MAX_PLUGINS && sizes.values().sum::<u64>() <= MAX_TOTAL_BYTES {
            true => Ok(()),
            false => Err(format!(
                "at most {MAX_PLUGINS} plugins can be installed, with {} MiB in all their versions; remove one",
                MAX_TOTAL_BYTES >> 20
            )),
        }
    }

    /// What brings the store in line with a change to `name`. Any first part of it leaves the store sound.
    pub fn take_batches(&mut self, name: &Name) -> io::Result<Vec<Batch>> {
        let mut batches = Vec::new();
        let history = self.plugins.get(name);
        for version in history.iter().flat_map(|history| &history.versions) {
            if !piece_names(version).all(|piece| self.pieces.contains(&piece)) {
                let content = fs::read(self.path(&version.digest))?;
                let pieces = piece_names(version).zip(content.chunks(PIECE_BYTES));
                batches.extend(pieces.map(|(piece, bytes)| vec![(piece, Some(bytes.to_vec()))]));
            }
        }
        // The records that are out of date may need pieces that go now.
        let mut last = Vec::new();
        self.unstored.insert(name.clone());
        for name in std::mem::take(&mut self.unstored) {
            last.push((record_name(&name), self.plugins.get(&name).map(serde_json::to_vec).transpose()?));
        }
        let needed: BTreeSet<_> = self.versions().flat_map(piece_names).collect();
        last.extend(self.pieces.difference(&needed).map(|piece| (piece.clone(), None)));
        self.pieces = needed;
        batches.push(last);
        Ok(batches)
    }

    /// The plugins of a node, or else of the manager.
    fn serving<'a>(&'a self, node: Option<&'a str>) -> impl Iterator<Item = (&'a Name, &'a History, &'a Version)> {
        let own = self.plugins.iter().filter(move |((kind, _), _)| kind.is_for_agents() == node.is_some());
        own.flat_map(move |(name, history)| history.serving(node).map(move |version| (name, history, version)))
    }

    pub fn for_manager(&self) -> Vec<Installed> {
        let describe = |((kind, name), history, version): (&Name, &History, &Version)| {
            let Version { digest, signature, retired, .. } = version.clone();
            let (path, since_ms) = (self.path(&digest), history.since);
            Installed { kind: *kind, name: name.clone(), digest, path, signature, since_ms, retired }
        };
        self.serving(None).map(describe).collect()
    }

    /// Each plugin whose newest version had its trial stopped, as a plugin that is out of use on the node that it harmed.
    pub fn stopped(&self) -> impl Iterator<Item = v1::Plugin> {
        self.plugins.iter().filter_map(|((kind, name), history)| {
            let newest = history.versions.last()?;
            let harm = newest.stopped.as_ref()?;
            Some(v1::Plugin {
                kind: kind.to_string(),
                name: name.clone(),
                version: newest.version.clone(),
                digest: newest.digest.clone(),
                installed: true,
                node_id: harm.node.clone(),
                problem: format!("its rollout was stopped: {}", harm.cause),
                ..v1::Plugin::default()
            })
        })
    }

    /// `None` if it is the one with the revision `held`.
    pub fn assignment(&self, node: &str, held: u64, shadows: Vec<Assigned>) -> Option<Assignment> {
        let serving = || self.serving(Some(node));
        let facts: Vec<_> = serving().map(|(name, _, v)| (&name.1, &v.digest, &v.signature, v.installed)).collect();
        let runs = Vec::from_iter(shadows.iter().map(|shadow| shadow.since));
        let revision = if facts.is_empty() && runs.is_empty() { 0 } else { fingerprint(&(facts, runs)).max(1) };
        let describe = |((kind, name), _, version): (&Name, &History, &Version)| {
            let Version { digest, signature, installed, size_bytes, .. } = version.clone();
            Assigned { kind: kind.to_string(), name: name.clone(), digest, signature, since: installed, size_bytes }
        };
        (revision != held).then(|| Assignment { revision, plugins: serving().map(describe).collect(), shadows })
    }

    /// The file of a component that is assigned to `node`.
    pub fn path_for(&self, node: &str, digest: &str) -> Option<PathBuf> {
        self.serving(Some(node)).any(|(.., version)| version.digest == digest).then(|| self.path(digest))
    }
}
