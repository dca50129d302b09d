//! Owns the receipts of ended containers, from their end until the manager has said that they are in its history.
//!
//! They outlast the agent in one file, with a line of JSON for each. The file's time of change says when the agent was
//! last alive. The manager counts a container once, so a receipt that is sent again does no harm.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::SystemTime;

use anyhow::Context;
use heddle_core::ContainerId;
use heddle_core::exit::Exit;
use heddle_proto::v1;
use heddle_token::ContainerClaim;
use heddle_transport::now_ms;
use prost::Message;
use serde::{Deserialize, Serialize};

use crate::lock;
use crate::state_folder::{self, FORMAT_VERSION, base64_bytes, check_version};
use crate::system::machine::boot_id;

/// The manager has the whole from the heartbeat, unless it is killed just then.
const MAX_DIAGNOSTICS_BYTES: usize = 1024;
/// The file is written anew once it has this many lines more than twice those that it needs.
const SPARE_LINES: usize = 256;

#[derive(Serialize, Deserialize)]
enum Line {
    Version(u32),
    Boot(String),
    Receipt(#[serde(with = "base64_bytes")] Vec<u8>),
}

/// Whoever takes both locks takes `log` first.
pub struct Receipts {
    path: PathBuf,
    /// When the last agent was last alive, if its containers have ended with it.
    last_agent_ended: Option<u64>,
    log: Mutex<Log>,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Log {
    /// `None` while the file lacks a receipt, and so is to be written anew.
    file: Option<File>,
    receipts: usize,
    has_warned: bool,
}

#[derive(Default)]
struct Held {
    all: BTreeMap<ContainerId, v1::Receipt>,
    /// Those that are in no statement yet.
    unreported: Vec<ContainerId>,
}

pub fn container_id(receipt: &v1::Receipt) -> Option<ContainerId> {
    receipt.container.as_ref()?.container_id.parse().ok()
}

/// It begins with a line break too, so one that was cut short does not spoil the next.
fn text(lines: impl IntoIterator<Item = Line>) -> Vec<u8> {
    let mut text = vec![b'\n'];
    for line in lines {
        serde_json::to_writer(&mut text, &line).expect("memory can be written");
        text.push(b'\n');
    }
    text
}

impl Receipts {
    /// `recovers` says whether containers outlast an agent. Blocks.
    pub fn open(path: PathBuf, recovers: bool) -> anyhow::Result<Receipts> {
        let bytes = match fs::read(&path) {
            Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Vec::new(),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let (mut held, mut is_same_boot) = (Held::default(), true);
        for line in bytes.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()) {
            match line {
                Line::Version(version) => check_version(&path, version)?,
                Line::Boot(boot) => is_same_boot = boot == boot_id(),
                Line::Receipt(bytes) => {
                    let receipt = v1::Receipt::decode(&*bytes).unwrap_or_default();
                    held.all.extend(container_id(&receipt).map(|id| (id, receipt)));
                }
            }
        }
        held.unreported.extend(held.all.keys());
        let last_alive = fs::metadata(&path).and_then(|file| file.modified()).ok().map(heddle_filesystems::millis);
        let last_agent_ended = last_alive.filter(|_| !(recovers && is_same_boot));
        let receipts = Receipts { path, last_agent_ended, log: Mutex::default(), held: Mutex::new(held) };
        receipts.tidy();
        Ok(receipts)
    }

    /// For a container that has just been found to have ended. `stopped_by` is the digest of the plugin that kept it
    /// from starting, or empty. `is_recovered` if an earlier agent started it. Blocks.
    pub fn add(&self, claim: &ContainerClaim, exit: &Exit, stopped_by: String, is_recovered: bool) {
        let diagnostics = exit.diagnostics[..exit.diagnostics.floor_char_boundary(MAX_DIAGNOSTICS_BYTES)].into();
        let with_agent = self.last_agent_ended.filter(|_| is_recovered);
        let receipt = v1::Receipt {
            container: Some(crate::ledger::survivor(claim)),
            user: claim.user.clone(),
            master: claim.master,
            exit: Some(v1::Exit { status: exit.status, diagnostics }),
            ended: with_agent.unwrap_or_else(now_ms),
            ended_with_agent: with_agent.is_some(),
            stopped_by,
        };
        let (line, mut log) = (text([Line::Receipt(receipt.encode_to_vec())]), lock(&self.log));
        log.file = log.file.take().filter(|mut file| file.write_all(&line).is_ok());
        log.receipts += 1;
        let mut held = lock(&self.held);
        held.all.insert(claim.container, receipt);
        held.unreported.push(claim.container);
    }

    /// Those that have not been taken before, but for containers that are still reported as running.
    pub fn take(&self, is_reported_running: impl Fn(ContainerId) -> bool) -> Vec<v1::Receipt> {
        let Held { all, unreported } = &mut *lock(&self.held);
        unreported.extract_if(.., |id| !is_reported_running(*id)).filter_map(|id| all.get(&id).cloned()).collect()
    }

    pub fn forget(&self, receipts: &[v1::Receipt]) {
        let mut held = lock(&self.held);
        receipts.iter().filter_map(container_id).for_each(|id| drop(held.all.remove(&id)));
    }

    /// Notes that the agent is alive, and writes the file anew if that is due. Blocks.
    pub fn tidy(&self) {
        let mut log = lock(&self.log);
        let needed = lock(&self.held).all.len();
        let is_due = log.receipts > if needed == 0 { 0 } else { 2 * needed + SPARE_LINES };
        if log.file.as_ref().is_some_and(|file| !is_due && file.set_modified(SystemTime::now()).is_ok()) {
            return;
        }
        let receipts = Vec::from_iter(lock(&self.held).all.values().map(|it| Line::Receipt(it.encode_to_vec())));
        let (count, draft) = (receipts.len(), self.path.with_extension("draft"));
        let write = || {
            let mut file = File::create(&draft)?;
            file.write_all(&text([Line::Version(FORMAT_VERSION), Line::Boot(boot_id())].into_iter().chain(receipts)))?;
            state_folder::replace(&draft, &self.path).map(|()| file)
        };
        match write() {
            Ok(file) => *log = Log { file: Some(file), receipts: count, has_warned: false },
            Err(cause) if !std::mem::replace(&mut log.has_warned, true) => {
                tracing::warn!("cannot write {}, so containers' ends wait in memory: {cause}", self.path.display());
            }
            Err(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::tests::claim;

    #[test]
    fn receipts_outlast_the_agent_until_they_are_forgotten_and_damage_costs_only_its_own_lines() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("receipts");
        let reopen = || Receipts::open(path.clone(), false).map(|receipts| receipts.take(|_| false));
        let receipts = Receipts::open(path.clone(), false).unwrap();
        (1..=5).for_each(|number| receipts.add(&claim(number), &Exit::new(3, "why"), String::new(), false));
        let (taken, whole) = (receipts.take(|id| id.number == 5), fs::read(&path).unwrap());
        assert_eq!((taken.len(), receipts.take(|_| false).len()), (4, 1));
        assert_eq!(reopen().unwrap()[..4], taken);

        heddle_test_seeds::each(0..300, |seed| {
            let (mut random, mut damaged) = (fastrand::Rng::with_seed(seed), whole.clone());
            damaged[random.usize(..whole.len())] = random.u8(..);
            fs::write(&path, damaged).unwrap();
            match reopen() {
                Ok(left) => assert!(left.len() >= 4),
                Err(refusal) => assert!(refusal.to_string().contains("too new"), "{refusal}"),
            }
        });

        fs::write(&path, whole).unwrap();
        let receipts = Receipts::open(path.clone(), false).unwrap();
        receipts.forget(&receipts.take(|_| false));
        receipts.tidy();
        assert_eq!(reopen().unwrap(), []);
    }
}
