//! One job of a workload. These types are also a recording's lines, so a field is never renamed, and a new one needs a
//! default.

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Result, ensure};
use heddle_core::Amounts;
use serde::{Deserialize, Serialize};

const MAX_TASKS_IN_A_JOB: u64 = 10_000_000;
/// A hundred years.
const MAX_MS: u64 = 100 * 365 * 86_400_000;

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Job {
    /// In milliseconds, since 1970 or from any later origin.
    pub submitted: u64,
    pub user: String,
    /// With `None`, they are looked up as the config says.
    #[serde(skip_serializing_if = "is_default")]
    pub groups: Option<Vec<String>>,
    /// Empty for the default one.
    pub queue: String,
    pub name: String,
    /// YARN's application type.
    #[serde(skip_serializing_if = "is_default")]
    pub kind: String,
    #[serde(skip_serializing_if = "is_default")]
    pub tags: Vec<String>,
    pub priority: Option<i32>,
    #[serde(skip_serializing_if = "is_default")]
    pub lifetime_s: Option<u64>,
    /// What its owner states, as by the tag `expected-run-time:TIME`. 0 for nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub expected_run_ms: u64,
    /// The size of its AM's container, unless the AM is unmanaged.
    pub master: Option<Size>,
    #[serde(skip_serializing_if = "is_default")]
    pub master_label: Option<String>,
    /// It ends no sooner than this long after its AM has started.
    pub least_ms: u64,
    pub tasks: Vec<Tasks>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Size {
    pub memory_mb: i64,
    pub vcores: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub others: BTreeMap<String, i64>,
}

/// Containers that are all alike.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tasks {
    /// They are asked for when those of every earlier stage have ended, and no sooner than `after_ms` into the job.
    pub stage: u32,
    pub after_ms: u64,
    pub priority: i32,
    pub size: Size,
    #[serde(skip_serializing_if = "is_default")]
    pub label: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub allocation_tags: Vec<String>,
    /// What the AM states in its ask. With 0, the ask has its job's.
    #[serde(skip_serializing_if = "is_default")]
    pub expected_run_ms: u64,
    /// How long each really runs. No plugin is told.
    pub run_ms: RunTimes,
    /// They start together or not at all.
    pub gang: bool,
}

/// One time for each task, in the order in which they start. A time that repeats is kept once, so that a job takes no
/// more memory than its text, whatever counts are in that.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<u64>", into = "Vec<u64>")]
pub struct RunTimes {
    /// Each time with its count, which is above 0.
    runs: VecDeque<(u64, u64)>,
    count: u64,
}

impl RunTimes {
    pub fn repeated(run_ms: u64, count: u64) -> RunTimes {
        let mut times = RunTimes::default();
        times.add(run_ms, count);
        times
    }

    pub fn add(&mut self, run_ms: u64, count: u64) {
        if count > 0 {
            self.runs.push_back((run_ms, count));
            self.count = self.count.saturating_add(count);
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub(crate) fn longest(&self) -> u64 {
        self.runs.iter().map(|&(run_ms, _)| run_ms).max().unwrap_or(0)
    }

    pub(crate) fn take_next(&mut self) -> Option<u64> {
        let (run_ms, count) = self.runs.pop_front()?;
        if count > 1 {
            self.runs.push_front((run_ms, count - 1));
        }
        self.count -= 1;
        Some(run_ms)
    }

    pub(crate) fn put_back(&mut self, run_ms: u64) {
        self.runs.push_front((run_ms, 1));
        self.count += 1;
    }
}

impl From<Vec<u64>> for RunTimes {
    fn from(times: Vec<u64>) -> RunTimes {
        RunTimes { count: times.len() as u64, runs: times.into_iter().map(|run_ms| (run_ms, 1)).collect() }
    }
}

impl From<RunTimes> for Vec<u64> {
    fn from(times: RunTimes) -> Vec<u64> {
        times.runs.into_iter().flat_map(|(run_ms, count)| std::iter::repeat_n(run_ms, count as usize)).collect()
    }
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
    pub(super) fn task_count(&self) -> u64 {
        self.tasks.iter().map(|tasks| tasks.run_ms.count()).fold(0, u64::saturating_add)
    }

    pub(super) fn check(self) -> Result<Job> {
        let count = self.task_count();
        ensure!(count <= MAX_TASKS_IN_A_JOB, "a job may have {MAX_TASKS_IN_A_JOB} containers, not {count}");
        let times = self.tasks.iter().flat_map(|tasks| [tasks.run_ms.longest(), tasks.after_ms, tasks.expected_run_ms]);
        let mut times = times.chain([self.submitted, self.least_ms, self.expected_run_ms]);
        ensure!(times.all(|ms| ms <= MAX_MS), "a time is over a hundred years");
        Ok(self)
    }
}
