//! What is to be played: jobs in the order of their submission, from a file in one of four formats or from a seed.

mod generator;
mod recording;
mod rest;
mod sls;
mod swf;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, bail, ensure};
use heddle_core::Amounts;
use serde::{Deserialize, Serialize};

pub use generator::Generator;
pub use recording::Header;

/// A streamed file may be out of order by this many jobs.
const MAX_DISORDER: usize = 10_000;
const MAX_TASKS_IN_A_JOB: u64 = 10_000_000;
/// A hundred years.
const MAX_MS: u64 = 100 * 365 * 86_400_000;

/// Also a line of a recording, so a field is never renamed, and a new one needs a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    /// In milliseconds, from any origin.
    pub submitted: u64,
    pub user: String,
    /// Empty for the default one.
    pub queue: String,
    pub name: String,
    pub priority: Option<i32>,
    /// The size of its AM's container, unless the AM is unmanaged.
    pub master: Option<Size>,
    /// It ends no sooner than this long after its AM has started.
    pub least_ms: u64,
    pub tasks: Vec<Tasks>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Size {
    pub memory_mb: i64,
    pub vcores: i64,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub others: BTreeMap<String, i64>,
}

/// Containers that are all alike.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tasks {
    /// They are asked for when those of every earlier stage have ended, and no sooner than `after_ms` into the job.
    pub stage: u32,
    pub after_ms: u64,
    pub priority: i32,
    pub size: Size,
    /// How long each runs, in the order in which they start.
    pub run_ms: Vec<u64>,
    /// They start together or not at all.
    pub gang: bool,
}

/// Nodes that are all alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Nodes {
    pub count: u32,
    pub size: Size,
    #[serde(default)]
    pub rack: String,
    #[serde(default)]
    pub label: String,
}

impl Size {
    pub fn new(memory_mb: i64, vcores: i64) -> Size {
        Size { memory_mb, vcores, others: BTreeMap::new() }
    }

    pub(crate) fn amounts(&self) -> Amounts {
        Amounts { memory_mb: self.memory_mb, vcores: self.vcores, others: self.others.clone() }
    }
}

impl Job {
    fn check(self) -> Result<Job> {
        let times = self.tasks.iter().flat_map(|tasks| tasks.run_ms.iter().chain([&tasks.after_ms]));
        ensure!(
            times.chain([&self.submitted, &self.least_ms]).all(|&ms| ms <= MAX_MS),
            "a time is over a hundred years"
        );
        Ok(self)
    }
}

/// `count` times the same, within the limit for one job.
fn repeated(run_ms: u64, count: u64) -> Result<Vec<u64>> {
    ensure!(count <= MAX_TASKS_IN_A_JOB, "a job may have {MAX_TASKS_IN_A_JOB} containers, not {count}");
    Ok(vec![run_ms; count as usize])
}

pub enum Workload {
    File(PathBuf),
    Generated(Generator),
}

type Jobs = Box<dyn Iterator<Item = Result<Job>>>;

/// One reading of a workload.
pub struct Reading {
    /// Empty unless the workload says what its cluster was.
    pub nodes: Vec<Nodes>,
    pub jobs: Jobs,
    /// How much has been read, of `length`.
    pub position: Arc<AtomicU64>,
    pub length: u64,
}

/// Counts what is taken from a file.
struct Counted(File, Arc<AtomicU64>);

impl std::io::Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.read(buffer).inspect(|&count| _ = self.1.fetch_add(count as u64, Ordering::Relaxed))
    }
}

type Source = BufReader<Counted>;

impl Workload {
    /// `queues` are those among which a generated workload is spread.
    pub fn read(&self, queues: &[String]) -> Result<Reading> {
        match self {
            Workload::File(path) => open(path).with_context(|| format!("cannot use {}", path.display())),
            Workload::Generated(generator) => Ok(generator.read(queues.to_vec())),
        }
    }
}

fn open(path: &Path) -> Result<Reading> {
    let (file, position) = (File::open(path)?, Arc::<AtomicU64>::default());
    let (length, mut source) = (file.metadata()?.len(), BufReader::new(Counted(file, position.clone())));
    if source.fill_buf()?.starts_with("\u{feff}".as_bytes()) {
        source.consume(3);
    }
    let start = String::from_utf8_lossy(source.fill_buf()?).into_owned();
    let comments = start.split_inclusive('\n').take_while(|line| line.trim_start().starts_with('#'));
    let body = start[comments.map(str::len).sum()..].trim_start();
    let first_key = body.strip_prefix('{').map(|rest| rest.split('"').nth(1).unwrap_or_default());
    let (nodes, jobs) = match first_key {
        Some("heddle_recording" | "nodes") => recording::read(source)?,
        Some("apps") => (Vec::new(), rest::read(source)?),
        Some(_) => sls::read(source)?,
        None if start.trim().is_empty() => bail!("it is empty"),
        None => (Vec::new(), swf::read(source)),
    };
    let name = path.display().to_string();
    let jobs = in_order(jobs).map(move |job| job.with_context(|| format!("cannot use {name}")));
    Ok(Reading { nodes, jobs: Box::new(jobs), position, length })
}

fn in_order(mut jobs: Jobs) -> impl Iterator<Item = Result<Job>> {
    let (mut order, mut waiting, mut taken, mut latest) = (BinaryHeap::new(), BTreeMap::new(), 0_u64, 0);
    std::iter::from_fn(move || {
        while waiting.len() < MAX_DISORDER {
            let job = match jobs.next() {
                Some(Ok(job)) => job,
                Some(error) => return Some(error),
                None => break,
            };
            taken += 1;
            if job.submitted < latest {
                return Some(Err(anyhow::anyhow!(
                    "job {taken} is over {MAX_DISORDER} places out of order; sort the file"
                )));
            }
            order.push(Reverse((job.submitted, taken)));
            waiting.insert(taken, job);
        }
        let Reverse((submitted, number)) = order.pop()?;
        latest = submitted;
        waiting.remove(&number).map(Ok)
    })
}

/// The lines that have something on them, each with its number. One that is too long for any trace is an error.
fn lines(mut source: Source) -> impl Iterator<Item = Result<(usize, String)>> {
    const MAX_LINE_BYTES: u64 = 256 << 20;
    let read = move |number| {
        let mut line = Vec::new();
        match std::io::Read::take(&mut source, MAX_LINE_BYTES).read_until(b'\n', &mut line) {
            Ok(0) => None,
            Ok(length) if length as u64 == MAX_LINE_BYTES => Some(Err(anyhow::anyhow!("line {number} is too long"))),
            Ok(_) => Some(Ok((number, String::from_utf8_lossy(&line).trim().to_owned()))),
            Err(cause) => Some(Err(cause.into())),
        }
    };
    (1..).map_while(read).filter(|line| !line.as_ref().is_ok_and(|(_, text)| text.is_empty()))
}
