//! What is to be played: jobs in the order of their submission, from a file in one of four formats or from a seed.

mod generator;
mod job;
mod recording;
mod rest;
mod site;
mod sls;
mod swf;
mod text;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufRead;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use anyhow::{Context, Result, bail, ensure};
use heddle_core::Time;

pub use generator::{Generator, OpenQueue};
pub use job::{Job, RunTimes, Size, Tasks};
pub use recording::Header;
pub use site::{Device, MAX_NODES, Nodes, Site};
use text::{Source, Text, lines};

/// A streamed file may be out of order by this many jobs.
const MAX_DISORDER: usize = 10_000;
const MAX_JOBS: u64 = 10_000_000;
pub const MAX_CONTAINERS: u64 = 1_000_000_000;

/// A time of submission from September 2001 on is taken for a date, and an earlier one for an offset.
const FIRST_DATE: Time = 1_000_000_000_000;

/// Each job with how many times it is submitted, as the file has them.
type Entries = Box<dyn Iterator<Item = Result<(Job, u64)>>>;

/// One reading of a workload.
pub struct Reading {
    pub site: Site,
    /// When its first job was submitted, if it has dates.
    pub began: Option<Time>,
    pub jobs: Box<dyn Iterator<Item = Result<Job>>>,
    /// How much has been read, of `length`.
    pub position: Arc<AtomicU64>,
    pub length: u64,
}

/// Tells the format by the content. Every error names the file, those of later jobs too.
pub fn open(path: &Path) -> Result<Reading> {
    let context = format!("cannot use {}", path.display());
    let mut reading = read(path).context(context.clone())?;
    reading.jobs = Box::new(reading.jobs.map(move |job| job.with_context(|| context.clone())));
    Ok(reading)
}

fn read(path: &Path) -> Result<Reading> {
    let (file, position) = (File::open(path)?, Arc::<AtomicU64>::default());
    let (length, mut source) = (file.metadata()?.len(), Text::open(file, position.clone()));
    let start = String::from_utf8_lossy(source.fill_buf()?).into_owned();
    let is_remark = |line: &&str| line.trim().is_empty() || line.trim_start().starts_with('#');
    let remarks: usize = start.split_inclusive('\n').take_while(is_remark).map(str::len).sum();
    let body = start[remarks..].trim_start();
    let first_key = body.strip_prefix('{').map(|rest| rest.split('"').nth(1).unwrap_or_default());
    let (site, entries) = match first_key {
        Some("apps") => (Site::default(), rest::read(source)?),
        // Each key of an SLS trace has a dot, and none of a recording's has.
        Some(key) if key.contains('.') => sls::read(source)?,
        Some(_) => recording::read(source)?,
        None if start.trim().is_empty() => bail!("it is empty"),
        None => (Site::default(), swf::read(source)),
    };
    site.check()?;
    let mut jobs = InOrder { entries: entries.fuse(), waiting: BTreeMap::new(), latest: 0, jobs: 0, containers: 0 };
    let first = jobs.next().context("it has no jobs")??;
    let began = Some(first.submitted).filter(|&time| time >= FIRST_DATE);
    Ok(Reading { site, began, jobs: Box::new(std::iter::once(Ok(first)).chain(jobs)), position, length })
}

/// Sorts entries as they stream by, holds their sum to the limits, and only then makes the copies that they call for.
struct InOrder {
    entries: std::iter::Fuse<Entries>,
    /// By time and then by place in the file, each with how many copies are left.
    waiting: BTreeMap<(Time, u64), (Job, u64)>,
    latest: Time,
    /// How many have been read.
    jobs: u64,
    containers: u64,
}

impl InOrder {
    fn read_ahead(&mut self) -> Result<()> {
        while self.waiting.len() < MAX_DISORDER
            && let Some((job, copies)) = self.entries.next().transpose()?
        {
            let number = self.jobs + 1;
            ensure!(
                job.submitted >= self.latest,
                "job {number} is over {MAX_DISORDER} places out of order; sort the file"
            );
            self.jobs = self.jobs.saturating_add(copies);
            self.containers = self.containers.saturating_add(job.task_count().saturating_mul(copies));
            ensure!(self.jobs <= MAX_JOBS, "a workload may have {MAX_JOBS} jobs, and this has more");
            ensure!(
                self.containers <= MAX_CONTAINERS,
                "a workload may have {MAX_CONTAINERS} containers, and this has more by job {}",
                self.jobs
            );
            if copies > 0 {
                self.waiting.insert((job.submitted, number), (job, copies));
            }
        }
        Ok(())
    }
}

impl Iterator for InOrder {
    type Item = Result<Job>;

    fn next(&mut self) -> Option<Result<Job>> {
        if let Err(error) = self.read_ahead() {
            return Some(Err(error));
        }
        let mut first = self.waiting.first_entry()?;
        let (job, copies) = first.get_mut();
        self.latest = job.submitted;
        *copies -= 1;
        Some(Ok(if *copies == 0 { first.remove().0 } else { job.clone() }))
    }
}
