//! What every plugin of a kind must do, whatever its policy.

mod fit;
mod hooks;
mod inputs;
mod scenes;
mod workload;

use std::panic::{self, AssertUnwindSafe};
use std::path::Path;

use anyhow::{anyhow, ensure};
use fastrand::Rng;
use heddle_core::Policy;
use heddle_runtime::trial::{Key, QueueStanding};
use heddle_runtime::{Kind, PluginInfo, SavedFault};

pub use self::fit::FitCheck;
pub use self::hooks::{adjust, review};
use self::inputs::{INPUTS, amount, app};
use crate::cases::{App, NOW, Node};
use crate::{Project, Subject};

pub struct Check {
    pub name: String,
    /// A remark, or why it failed.
    pub outcome: Result<String, String>,
}

/// Checks the contract, and then a project's own tests. `seeds` are those of a scheduler's workloads.
pub fn check(
    subject: &Subject,
    project: Option<&Project>,
    seeds: impl Iterator<Item = u64>,
    mut on_check: impl FnMut(Check),
) {
    let mut report = |name: &str, outcome| on_check(Check { name: name.into(), outcome });
    let rng = &mut Rng::with_seed(1);
    match subject.kind() {
        Kind::Scheduler => {
            report("keeps its turns short", unless_spinning(|| scenes::busy_turns(subject)).map(cost));
            report("leaves no user waiting beside idle room", unless_spinning(|| scenes::idle_room(subject)).map(cost));
            report("keeps gangs from blocking each other", unless_spinning(|| scenes::rival_gangs(subject)).map(cost));
            for seed in seeds {
                report(
                    &format!("serves workload {seed}, with rebuilds"),
                    unless_spinning(|| workload::run(subject, seed)).map(cost),
                );
            }
        }
        Kind::Order => report("gives keys that hold", order(subject, rng).map(cost)),
        Kind::Placement => report("decides on any submission", placement(subject, rng).map(cost)),
        Kind::Health => report("gives a verdict each time", health(subject).map(cost)),
        Kind::Executor => report("plans or refuses any container", executor(subject, rng).map(cost)),
        Kind::Fit => report("gives verdicts that hold", fit::check(subject, rng).map(cost)),
        Kind::Victim => report("gives any container a cost", hooks::victim(subject, rng).map(cost)),
        Kind::Admission => report("decides on any job or ask", hooks::admission(subject, rng).map(cost)),
        Kind::Launch => report("adjusts or refuses any container", hooks::launch(subject, rng).map(cost)),
    }
    for case in project.iter().flat_map(|project| &project.cases) {
        report(&case.name, unless_spinning(|| case.run(subject)).map(|()| String::new()));
    }
}

/// Gives the plugin what led to the fault that a daemon saved in `file`. It need not be the build that had the fault.
pub fn replay(subject: &Subject, file: &Path) -> anyhow::Result<Check> {
    let fault = SavedFault::read(file).map_err(|cause| anyhow!("{}: {cause}", file.display()))?;
    let (saved, own) = (fault.kind, subject.kind());
    ensure!(saved == own, "{}: it is the fault of a plugin of the kind {saved}, not {own}", file.display());
    let build =
        if fault.digest == subject.plugin.digest { "this is the build that had it" } else { "this is another build" };
    let outcome = match subject.replay(&fault) {
        Ok(None) => Ok(format!("{build}; it was: {}", fault.cause)),
        Ok(Some(cause)) => Err(format!("it fails again: {cause}")),
        Err(cause) => Err(format!("it does not start with the saved settings: {cause}")),
    };
    Ok(Check { name: format!("gets past the saved fault of {}", fault.name), outcome })
}

/// The simulator panics if a scheduler asks for turns without end, where a manager would only waste a processor.
fn unless_spinning<T>(run: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(run))
        .unwrap_or_else(|_| Err("the simulator gave up on it, as it says above".into()))
}

fn cost(PluginInfo { stats, .. }: PluginInfo) -> String {
    let (calls, memory_mb) = (stats.calls, stats.memory_bytes.div_ceil(1 << 20));
    let mean = stats.busy.div_f64(calls.max(1) as f64);
    let refused =
        Some(stats.refused_proposals).filter(|&count| count > 0).map(|count| format!(", {count} proposals refused"));
    format!("{calls} calls of {mean:.1?} each, {memory_mb} MiB{}", refused.unwrap_or_default())
}

fn order(subject: &Subject, rng: &mut Rng) -> Result<PluginInfo, String> {
    let (mut order, mut rebuilt) = (subject.as_order()?, subject.as_order()?);
    let rank = |key: &Key| (key.first, key.second, key.third);
    for sequence in 0..INPUTS {
        let (app, used_memory_mb, fraction) = (app(rng), amount(rng), |rng: &mut Rng| f64::from(rng.u8(..5)) / 4.0);
        let node = inputs::node(rng);
        let (used, pending, guaranteed) = (fraction(rng), fraction(rng), fraction(rng));
        let queue = QueueStanding {
            now: NOW,
            priority: app.priority,
            used,
            pending,
            guaranteed,
            maximum: 1.0,
            has_access: true,
        };
        let busier_app = App { used_memory_mb: app.used_memory_mb + 1024, count: app.count / 2, ..app.clone() };
        let keys = [
            ("an application", app.rank(NOW, sequence, &mut order), busier_app.rank(NOW, sequence, &mut order)),
            ("a node", node.rank(NOW, &mut order), Node { used_memory_mb, ..node.clone() }.rank(NOW, &mut order)),
            (
                "a queue",
                order.rank_queue("root.a", queue),
                order.rank_queue("root.a", QueueStanding { used: used + 0.1, ..queue }),
            ),
        ];
        let again =
            [app.rank(NOW, sequence, &mut rebuilt), node.rank(NOW, &mut rebuilt), rebuilt.rank_queue("root.a", queue)];
        for ((what, key, when_busier), again) in keys.into_iter().zip(again) {
            let failed = |cause| format!("it failed on {what}: {cause}");
            let (key, when_busier, again) =
                (key.map_err(failed)?, when_busier.map_err(failed)?, again.map_err(failed)?);
            if rank(&key) != rank(&again) {
                return Err(format!("two instances gave {what} different keys; an order may keep no state"));
            }
            if key.ignores_usage && rank(&key) != rank(&when_busier) {
                return Err(format!("the key of {what} says that it ignores usage, but changes with it"));
            }
            if (1..=NOW).contains(&key.valid_until) {
                return Err(format!("the key of {what} is valid only until a time that has passed"));
            }
        }
    }
    Ok(order.info())
}

fn placement(subject: &Subject, rng: &mut Rng) -> Result<PluginInfo, String> {
    let (mut sim, _) = subject.in_simulator()?;
    let queues = sim.manager.cluster.queues().clone();
    for _ in 0..INPUTS {
        let submission = app(rng).candidate();
        let decision = sim.manager.policies.place(&submission, &queues);
        subject
            .record(sim.manager.policies.inventory().describe())
            .map_err(|cause| format!("{cause}, on {submission:?}"))?;
        if decision.is_ok_and(|queue| queue.is_some_and(|queue| queue.is_empty())) {
            return Err(format!("it chose a queue with no name for {submission:?}"));
        }
    }
    subject.record(sim.manager.policies.inventory().describe())
}

fn health(subject: &Subject) -> Result<PluginInfo, String> {
    let agent = subject.in_agent()?;
    for check in 0..INPUTS {
        let complaints = agent.complaints(NOW + check * 10_000);
        subject.record(agent.report())?;
        if complaints.iter().any(|complaint| complaint.report.trim().is_empty()) {
            return Err("it said that the node is unhealthy, but not why".into());
        }
    }
    subject.record(agent.report())
}

fn executor(subject: &Subject, rng: &mut Rng) -> Result<PluginInfo, String> {
    let agent = subject.in_agent()?;
    for _ in 0..INPUTS {
        let container = inputs::container(&App::default(), rng);
        let plan = agent.plan(container.clone());
        subject.record(agent.report()).map_err(|cause| format!("{cause}, on {container:?}"))?;
        if let Some(cause) = plan.err().filter(|cause| !cause.contains("refused it: ")) {
            return Err(format!("an agent would not follow its plan for {container:?}: {cause}"));
        }
    }
    subject.record(agent.report())
}
