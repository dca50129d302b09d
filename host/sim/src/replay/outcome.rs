//! What a replay measures.

use std::collections::BTreeMap;

use heddle_runtime::PluginInfo;
use serde::Serialize;

const MAX_SAMPLES: usize = 512;
/// How many different problems are listed, and how many changes.
const MAX_TEXTS: usize = 20;

/// A job that is shorter than this counts as this long in its slowdown.
const SHORT_JOB_MS: f64 = 10_000.0;

/// Times are in milliseconds.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Outcome {
    /// By path.
    pub queues: BTreeMap<String, Summary>,
    pub all: Summary,
    /// From the first submission to the last end.
    pub span: u64,
    /// Of the cluster's memory, over that span.
    pub utilization: f64,
    /// Jain's index of the users' mean slowdowns: 1 if all fare alike.
    pub fairness: f64,
    /// Jobs that were refused, or that could never end, and the first few causes with how often each came.
    pub failed_jobs: u64,
    pub problems: BTreeMap<String, u64>,
    /// The first few things that admission and launch plugins did, with how often they did each.
    pub changes: BTreeMap<String, u64>,
    /// Each that was in force or was called.
    pub plugins: Vec<Cost>,
    /// The plugin's fault that ended the replay early, if one did.
    pub fault: Option<String>,
    /// Means over equal parts of the span, each `sample_span` long.
    pub samples: Vec<Sample>,
    pub sample_span: u64,
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Summary {
    pub jobs: u64,
    pub containers: u64,
    pub preempted: u64,
    /// What those that were preempted had done, and had to do again.
    pub lost: Work,
    /// From a job's submission to its first task's start.
    pub wait: Spread,
    /// From its submission to its end.
    pub completion: Spread,
}

/// Sums over some tasks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Work {
    pub task_ms: u64,
    pub memory_mb_seconds: f64,
    pub vcore_seconds: f64,
}

/// What one plugin took. Its times are worked out from its instructions, so they are the same on any machine.
#[derive(Debug, PartialEq, Serialize)]
pub struct Cost {
    pub kind: &'static str,
    pub name: String,
    pub calls: u64,
    pub instructions: u64,
    pub busy_ms: f64,
    pub longest_call_ms: f64,
    /// The most that it had.
    pub memory_bytes: u64,
    pub refused_proposals: u64,
    /// The plugin's own.
    pub metrics: BTreeMap<String, f64>,
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Spread {
    pub mean: u64,
    pub median: u64,
    pub p95: u64,
    pub max: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Sample {
    pub utilization: f64,
    pub pending_containers: f64,
}

/// One job that has ended.
#[derive(Clone, Copy, Default)]
pub struct Ending {
    pub wait: u64,
    pub completion: u64,
    /// How long it would take on an empty cluster of any size.
    pub ideal: u64,
    pub containers: u64,
    pub preempted: u64,
    pub lost: Work,
}

#[derive(Default)]
pub struct Tally {
    outcome: Outcome,
    endings: BTreeMap<String, Vec<Ending>>,
    /// By user: the sum, and how many.
    slowdowns: BTreeMap<String, (f64, f64)>,
    /// Each is a sum over time.
    areas: Vec<Sample>,
}

fn spread(mut times: Vec<u64>) -> Spread {
    times.sort_unstable();
    let at = |percent: usize| times.get((times.len() * percent).div_ceil(100).saturating_sub(1)).copied().unwrap_or(0);
    Spread { mean: times.iter().sum::<u64>() / times.len().max(1) as u64, median: at(50), p95: at(95), max: at(100) }
}

fn summary<'a>(endings: impl Iterator<Item = &'a Ending> + Clone) -> Summary {
    let each = |field: fn(&Ending) -> u64| endings.clone().map(field);
    Summary {
        jobs: each(|_| 1).sum(),
        containers: each(|it| it.containers).sum(),
        preempted: each(|it| it.preempted).sum(),
        lost: endings.clone().map(|it| it.lost).fold(Work::default(), Work::plus),
        wait: spread(each(|it| it.wait).collect()),
        completion: spread(each(|it| it.completion).collect()),
    }
}

fn count(texts: &mut BTreeMap<String, u64>, text: String) {
    if texts.len() < MAX_TEXTS || texts.contains_key(&text) {
        *texts.entry(text).or_default() += 1;
    }
}

impl Tally {
    pub fn ended(&mut self, queue: &str, user: &str, ending: Ending) {
        self.endings.entry(queue.into()).or_default().push(ending);
        let (sum, count) = self.slowdowns.entry(user.into()).or_default();
        *sum += (ending.completion as f64).max(SHORT_JOB_MS) / (ending.ideal as f64).max(SHORT_JOB_MS);
        *count += 1.0;
    }

    pub fn failed(&mut self, cause: String) {
        self.outcome.failed_jobs += 1;
        count(&mut self.outcome.problems, cause);
    }

    pub fn changed(&mut self, what: String) {
        count(&mut self.outcome.changes, what);
    }

    /// The cluster has been as `level` says since the last call, until `elapsed` into the replay.
    pub fn pass(&mut self, elapsed: u64, level: Sample) {
        let Outcome { span, sample_span, .. } = &mut self.outcome;
        *sample_span = (*sample_span).max(1);
        while elapsed > *sample_span * MAX_SAMPLES as u64 {
            *sample_span *= 2;
            self.areas = self
                .areas
                .chunks(2)
                .map(|pair| pair.iter().fold(Sample::default(), |sum, it| sum.plus(*it, 1.0)))
                .collect();
        }
        while *span < elapsed {
            let index = (*span / *sample_span) as usize;
            let step = elapsed.min((index as u64 + 1) * *sample_span) - *span;
            self.areas.resize(self.areas.len().max(index + 1), Sample::default());
            self.areas[index] = self.areas[index].plus(level, step as f64);
            *span += step;
        }
    }

    /// `plugins` are all that the manager and the nodes know of.
    pub fn finish(self, plugins: Vec<PluginInfo>) -> Outcome {
        let failed = plugins.iter().find(|plugin| plugin.faults > 0 || plugin.retired);
        let fault =
            failed.map(|plugin| format!("the {} plugin {} failed: {}", plugin.kind, plugin.name, plugin.problem));
        let plugins = plugins.into_iter().filter(|it| it.active || it.stats.calls > 0).map(Cost::of).collect();
        let Outcome { span, sample_span, .. } = self.outcome;
        let means = Vec::from_iter(self.slowdowns.values().map(|(sum, count)| sum / count));
        let (sum, squares) = (means.iter().sum::<f64>(), means.iter().map(|mean| mean * mean).sum::<f64>());
        let mean = |(index, area): (usize, &Sample)| {
            Sample::default().plus(*area, 1.0 / sample_span.min(span - index as u64 * sample_span) as f64)
        };
        Outcome {
            queues: self.endings.iter().map(|(path, endings)| (path.clone(), summary(endings.iter()))).collect(),
            all: summary(self.endings.values().flatten()),
            utilization: self.areas.iter().map(|area| area.utilization).sum::<f64>() / span.max(1) as f64,
            fairness: if means.is_empty() { 1.0 } else { sum * sum / (means.len() as f64 * squares) },
            samples: self.areas.iter().enumerate().map(mean).collect(),
            plugins,
            fault,
            ..self.outcome
        }
    }
}

impl Work {
    pub(super) fn of(task_ms: u64, memory_mb: i64, vcores: i64) -> Work {
        let seconds = task_ms as f64 / 1000.0;
        Work { task_ms, memory_mb_seconds: seconds * memory_mb as f64, vcore_seconds: seconds * vcores as f64 }
    }

    pub(super) fn plus(self, other: Work) -> Work {
        Work {
            task_ms: self.task_ms.saturating_add(other.task_ms),
            memory_mb_seconds: self.memory_mb_seconds + other.memory_mb_seconds,
            vcore_seconds: self.vcore_seconds + other.vcore_seconds,
        }
    }
}

impl Cost {
    fn of(PluginInfo { kind, name, stats, .. }: PluginInfo) -> Cost {
        Cost {
            kind: kind.as_str(),
            name,
            calls: stats.calls,
            instructions: stats.instructions,
            busy_ms: stats.busy.as_nanos() as f64 / 1e6,
            longest_call_ms: stats.longest_call.as_nanos() as f64 / 1e6,
            memory_bytes: stats.memory_bytes,
            refused_proposals: stats.refused_proposals,
            metrics: stats.metrics,
        }
    }
}

impl Sample {
    fn plus(self, other: Sample, times: f64) -> Sample {
        let pending_containers = self.pending_containers + other.pending_containers * times;
        Sample { utilization: self.utilization + other.utilization * times, pending_containers }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_the_least_time_that_covers_its_share() {
        assert_eq!(spread(vec![100, 50]), Spread { mean: 75, median: 50, p95: 100, max: 100 });
        assert_eq!(spread((1..=100).collect()), Spread { mean: 50, median: 50, p95: 95, max: 100 });
        assert_eq!(spread(Vec::new()), Spread::default());
    }
}
