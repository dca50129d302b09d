//! Owns a container's journal, from which the next agent picks it up: a file with a line of JSON for each thing that has
//! happened. The agent and the container's shim both append to it. Every call blocks.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use heddle_core::exit::{self, Exit};
use heddle_proto::v1;
use heddle_token::{Claim, ContainerClaim, Key};
use prost::Message;
use serde::{Deserialize, Serialize};

use super::{Authors, Ending, Job, ShimId};
use crate::state_folder::{FORMAT_VERSION, WriteError, base64_bytes, check_version, read_if_there};
use crate::system::cgroups::Bounds;
use crate::system::devices::Assigned;
use crate::system::machine::boot_id;

#[derive(Serialize, Deserialize)]
pub enum Entry {
    Version(u32),
    /// As a token, which has a settled format. A later one replaces it when the container is resized.
    Claim(#[serde(with = "base64_bytes")] Vec<u8>),
    Launch(#[serde(with = "base64_bytes")] Vec<u8>),
    MasterToken(#[serde(with = "base64_bytes")] Vec<u8>),
    /// A shim is about to be told to run it.
    Handed(Box<Run>),
    /// From the shim, which is about to start the command.
    Started,
    /// From the shim.
    Ended(Ending),
    /// The run failed at this time, and there is to be another.
    Retrying(u64),
    /// It is to be stopped, and then has this exit.
    Stop(i32, String),
    Exit(i32, String),
}

/// One run of a container's command. It is stored, so no change of plugin or of agent touches it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    pub job: Job,
    /// `None` until it is handed to one.
    pub shim: Option<ShimId>,
    pub logs: Vec<PathBuf>,
    pub bounds: Bounds,
    /// The names of the cache's copies that it uses.
    pub held: Vec<String>,
    pub devices: Assigned,
    /// The run of the machine in which it was prepared.
    #[serde(default)]
    pub boot: Option<String>,
    #[serde(default)]
    pub authors: Authors,
}

#[derive(Clone)]
pub struct Journal(pub PathBuf);

/// What a journal says has happened.
#[derive(Default)]
pub struct JournalState {
    pub run: Option<Run>,
    /// Of that run.
    pub started: bool,
    pub ending: Option<Ending>,
    pub failures: Vec<u64>,
    pub stop: Option<Exit>,
    pub exit: Option<Exit>,
}

pub struct Recovered {
    pub claim: ContainerClaim,
    pub spec: v1::Launch,
    pub master_token: Option<v1::Token>,
    pub past: JournalState,
}

/// The token's password serves only as a checksum.
fn no_key() -> Key {
    Key { id: 0, secret: Vec::new() }
}

impl Entry {
    pub fn claim(claim: &ContainerClaim) -> Entry {
        Entry::Claim(claim.sign(&no_key()).encode_to_vec())
    }
}

impl Journal {
    pub fn begin(
        &self,
        claim: &ContainerClaim,
        spec: &v1::Launch,
        master_token: Option<&v1::Token>,
    ) -> Result<(), WriteError> {
        let mut entries = vec![Entry::Version(FORMAT_VERSION), Entry::claim(claim)];
        entries.extend(master_token.map(|token| Entry::MasterToken(token.encode_to_vec())));
        entries.push(Entry::Launch(spec.encode_to_vec()));
        self.write(&entries, true)
    }

    pub fn append(&self, entry: Entry) -> Result<(), WriteError> {
        self.write(&[entry], false)
    }

    /// Each line begins with a line break too, so one that was cut short does not spoil the next.
    fn write(&self, entries: &[Entry], create: bool) -> Result<(), WriteError> {
        let path = &self.0;
        let write = || {
            let mut lines = vec![b'\n'];
            for entry in entries {
                serde_json::to_writer(&mut lines, entry)?;
                lines.push(b'\n');
            }
            File::options().create(create).append(true).open(path)?.write_all(&lines)
        };
        write().map_err(|cause| WriteError { path: path.clone(), cause })
    }
}

/// `None` if the container was never wholly recorded. Fails if it cannot be read, or is of a later version.
pub fn read(path: &Path) -> anyhow::Result<Option<Recovered>> {
    let (bytes, key) = (read_if_there(path)?.unwrap_or_default(), no_key());
    let (mut claim, mut spec, mut master_token, mut past) = (None, None, None, JournalState::default());
    for entry in bytes.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()) {
        match entry {
            Entry::Version(version) => check_version(path, version)?,
            Entry::Claim(bytes) => {
                let token = v1::Token::decode(&*bytes).unwrap_or_default();
                claim = ContainerClaim::verify(&token, |_| Some(&key)).ok().map(|(claim, _)| claim).or(claim);
            }
            Entry::Launch(bytes) => spec = v1::Launch::decode(&*bytes).ok(),
            Entry::MasterToken(bytes) => master_token = v1::Token::decode(&*bytes).ok(),
            Entry::Handed(run) => (past.run, past.started, past.ending) = (Some(*run), false, None),
            Entry::Started => past.started = true,
            Entry::Ended(ending) => past.ending = Some(ending),
            Entry::Retrying(at) => {
                past.failures.push(at);
                (past.started, past.ending) = (false, None);
                past.run.iter_mut().for_each(|run| run.shim = None);
            }
            Entry::Stop(status, diagnostics) => _ = past.stop.get_or_insert(Exit { status, diagnostics }),
            Entry::Exit(status, diagnostics) => past.exit = Some(Exit { status, diagnostics }),
        }
    }
    // Nothing is synced, so after a power cut neither the journal nor the logs need have their ends.
    if past
        .run
        .as_ref()
        .is_some_and(|run| run.shim.is_some() && run.boot.as_ref().is_some_and(|boot| *boot != boot_id()))
    {
        (past.started, past.ending) = (true, None);
        past.exit.take_if(|exit| exit.status == exit::SUCCESS);
    }
    Ok(claim.zip(spec).map(|(claim, spec)| Recovered { claim, spec, master_token, past }))
}
