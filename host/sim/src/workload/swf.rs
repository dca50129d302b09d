//! The Standard Workload Format: a line of 18 numbers for each job, with -1 for what is not known.
//!
//! Each processor is a container, and a job's are a gang. The time that it requested is its expected run time.

use anyhow::{Context, Result, ensure};

use super::{Entries, Job, RunTimes, Size, Source, Tasks, lines};

const FIELDS: usize = 18;
const DEFAULT_MB: i64 = 1024;
const WHY_SWF: &str = "a file that does not begin with `{` is read as the Standard Workload Format";

/// `None` for a job that never ran.
fn job(line: &str) -> Result<Option<Job>> {
    let number = |word: &str| {
        word.parse::<f64>()
            .ok()
            .filter(|n| n.is_finite())
            .with_context(|| format!("{word:.40?} is no number; {WHY_SWF}"))
    };
    let fields = line.split_whitespace().take(FIELDS + 1).map(number).collect::<Result<Vec<_>>>()?;
    ensure!(fields.len() == FIELDS, "expected the {FIELDS} numbers of the Standard Workload Format");
    // They are numbered from 1.
    let known = |numbers: &[usize]| numbers.iter().map(|number| fields[number - 1]).find(|&value| value > 0.0);
    let Some((run_s, processors)) = known(&[4]).zip(known(&[5, 8])) else { return Ok(None) };
    let memory_mb = known(&[10, 7]).map_or(DEFAULT_MB, |kb| (kb / 1024.0).ceil() as i64);
    let run_ms = RunTimes::repeated((run_s * 1000.0) as u64, processors as u64);
    let job = Job {
        submitted: (fields[1] * 1000.0) as u64,
        user: format!("user{}", known(&[12]).unwrap_or_default()),
        groups: known(&[13]).map(|group| vec![format!("group{group}")]),
        queue: known(&[15]).map(|queue| format!("q{queue}")).unwrap_or_default(),
        name: fields[0].to_string(),
        expected_run_ms: known(&[9]).map_or(0, |seconds| (seconds * 1000.0) as u64),
        tasks: vec![Tasks { size: Size::new(memory_mb, 1), gang: run_ms.count() > 1, run_ms, ..Tasks::default() }],
        ..Job::default()
    };
    job.check().map(Some)
}

pub fn read(source: Source) -> Entries {
    let read = |(number, line): (usize, String)| match line.split([';', '#']).next().unwrap_or_default() {
        "" => Ok(None),
        numbers => job(numbers).with_context(|| format!("line {number}")),
    };
    Box::new(lines(source).filter_map(move |line| line.and_then(read).transpose()).map(|job| Ok((job?, 1))))
}
