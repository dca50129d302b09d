//! The rows and remarks of `heddle sim run`, for the terminal and for the report alike.

use heddle_sim::replay::{Cost, Outcome, Summary};

use super::span;
use crate::output::text::percent;

/// Each with its variant's name.
pub type Outcomes = [(String, Outcome)];

pub const OVERALL: [&str; 8] = ["VARIANT", "JOBS", "FAILED", "SPAN", "UTILIZATION", "FAIRNESS", "PREEMPTED", "LOST"];
pub const BY_QUEUE: [&str; 9] =
    ["QUEUE", "VARIANT", "JOBS", "WAIT", "WAIT-P95", "COMPLETION", "COMPLETION-P95", "PREEMPTED", "LOST"];
pub const BY_PLUGIN: [&str; 7] = ["PLUGIN", "VARIANT", "CALLS", "TIME", "MEAN", "LONGEST", "MEMORY"];

pub fn overall(outcomes: &Outcomes) -> impl Iterator<Item = [String; 8]> {
    outcomes.iter().map(|(name, it)| {
        let [jobs, failed, preempted] = [it.all.jobs, it.failed_jobs, it.all.preempted].map(|count| count.to_string());
        let (fairness, lost) = (format!("{:.2}", it.fairness), span(it.all.lost.task_ms));
        [name.clone(), jobs, failed, span(it.span), percent(it.utilization), fairness, preempted, lost]
    })
}

/// Each queue's rows are together.
pub fn by_queue(outcomes: &Outcomes) -> Vec<[String; 9]> {
    let mut rows = Vec::new();
    for (name, outcome) in outcomes {
        for (path, Summary { jobs, wait, completion, preempted, lost, .. }) in &outcome.queues {
            let [wait, wait_p95, whole, whole_p95, lost] =
                [wait.mean, wait.p95, completion.mean, completion.p95, lost.task_ms].map(span);
            let (jobs, preempted) = (jobs.to_string(), preempted.to_string());
            rows.push([path.clone(), name.clone(), jobs, wait, wait_p95, whole, whole_p95, preempted, lost]);
        }
    }
    rows.sort_by(|a, b| a[0].cmp(&b[0]));
    rows
}

/// Each plugin's rows are together.
pub fn by_plugin(outcomes: &Outcomes) -> Vec<[String; 7]> {
    let mut rows = Vec::new();
    for (variant, outcome) in outcomes {
        for Cost { kind, name, calls, busy_ms, longest_call_ms, memory_bytes, .. } in &outcome.plugins {
            let [time, mean, longest] = [*busy_ms, busy_ms / (*calls).max(1) as f64, *longest_call_ms].map(short_span);
            let memory = format!("{:.1}MiB", *memory_bytes as f64 / f64::from(1 << 20));
            rows.push([format!("{kind} {name}"), variant.clone(), calls.to_string(), time, mean, longest, memory]);
        }
    }
    rows.sort_by(|a, b| a[0].cmp(&b[0]));
    rows
}

fn short_span(ms: f64) -> String {
    if ms < 2.0 { format!("{:.1}us", ms * 1000.0) } else { span(ms as u64) }
}

/// What plugins changed, why jobs failed, and which runs ended early.
pub fn remarks(outcomes: &Outcomes) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, Outcome { changes, problems, failed_jobs, fault, span: ended, .. }) in outcomes {
        lines.extend(changes.iter().map(|(change, count)| format!("{name}: {count} changed: {change}")));
        lines.extend(problems.iter().map(|(cause, count)| format!("{name}: {count} failed: {cause}")));
        let unlisted = failed_jobs - problems.values().sum::<u64>();
        if unlisted > 0 {
            lines.push(format!("{name}: {unlisted} failed for other causes"));
        }
        lines.extend(fault.iter().map(|fault| format!("{name}: stopped after {}: {fault}", span(*ended))));
    }
    lines
}
