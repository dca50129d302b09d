//! Owns when the health plugins run and when plugins are reloaded. What makes a node unhealthy is up to the plugins,
//! unless the agent can launch nothing at all.

mod facts;
pub mod labels;
mod readiness;
mod schedule;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use heddle_core::NodeId;
use heddle_proto::v1;
use heddle_runtime::PluginInfo;
use heddle_runtime::agent::{AgentPlugins, Complaint, Disk, Machine};
use heddle_transport::steady_ms;
use tokio::sync::watch;
use tokio::time::Instant;

pub use self::facts::{Facts, SharedFacts};
pub use self::readiness::{MissingProgram, MissingRequirement, Readiness};
pub use self::schedule::Schedule;
use crate::blocking;
use crate::files::Disks;

/// Between checks, however many are called for.
const MIN_PAUSE: Duration = Duration::from_millis(100);
/// Between checks while something is known to be broken, so that a repair is soon seen.
const REPAIR_PAUSE: Duration = Duration::from_secs(2);

/// What the health plugins see of the agent.
pub struct Probes {
    pub disks: Arc<Disks>,
    pub schedule: Arc<Schedule>,
}

impl Machine for Probes {
    fn disks(&self) -> Vec<Disk> {
        self.disks.probe()
    }

    fn set_aside(&self, paths: Vec<String>) {
        self.disks.set_aside(paths.into_iter().map(PathBuf::from));
    }

    fn lack(&self) -> Option<String> {
        self.disks.lack_of_preferred()
    }

    fn check_within(&self, time: Duration) {
        self.schedule.within(time);
    }
}

pub struct HealthChecks {
    pub node: NodeId,
    pub interval: Duration,
    pub schedule: Arc<Schedule>,
    pub plugins: Arc<AgentPlugins>,
    pub disks: Arc<Disks>,
    pub readiness: Arc<Readiness>,
    pub facts: Arc<SharedFacts>,
}

impl HealthChecks {
    /// Why the agent can launch nothing, if it cannot, and what the health plugins say. Blocks.
    fn examine(&self) -> (Option<String>, Vec<Complaint>) {
        self.schedule.clear();
        self.schedule.within(self.interval);
        let complaints = self.plugins.complaints(steady_ms());
        // No plugin need look at the disks, and yet one that has failed must come back.
        if self.disks.any_failed() {
            self.disks.probe();
        }
        let unready = self.readiness.check().or_else(|| self.disks.lack());
        if unready.is_some() || self.disks.any_failed() || self.disks.lack_of_preferred().is_some() {
            self.schedule.within(REPAIR_PAUSE);
        }
        (unready.map(|cause| format!("it cannot launch containers: {cause}")), complaints)
    }

    /// Runs the health plugins once, and updates the node's facts with their verdict and the state of all plugins.
    pub async fn check(self: &Arc<Self>) {
        let checking = self.clone();
        let ((unready, complaints), plugins) = blocking(move || (checking.examine(), checking.plugins.report())).await;
        let to_wire = |it: Complaint| v1::Complaint { report: it.in_full(), check: it.check, digest: it.digest };
        self.facts.update(|facts| {
            let was_healthy = facts.unhealthy().is_none();
            (facts.unready, facts.complaints) = (unready, complaints.into_iter().map(to_wire).collect());
            match facts.unhealthy() {
                Some(report) if was_healthy => tracing::warn!("the node is unhealthy: {report}"),
                None if !was_healthy => tracing::info!("the node is healthy again"),
                Some(_) | None => {}
            }
            facts.plugins = plugins.into_iter().map(|plugin| to_message(plugin, &self.node)).collect();
        });
    }

    /// Checks at each interval, when asked to, and after each change to the config folder. Never returns.
    pub async fn keep_checking(self: Arc<Self>, mut config_changed: watch::Receiver<()>) {
        loop {
            tokio::select! {
                () = self.schedule.arrives(Instant::now() + MIN_PAUSE) => {}
                Ok(()) = config_changed.changed() => {
                    let reloading = self.clone();
                    if !blocking(move || reloading.plugins.reload()).await {
                        continue;
                    }
                }
            }
            self.check().await;
        }
    }
}

pub fn to_message(plugin: PluginInfo, node: &NodeId) -> v1::Plugin {
    v1::Plugin {
        kind: plugin.kind.to_string(),
        name: plugin.name,
        version: plugin.version,
        summary: plugin.summary,
        digest: plugin.digest,
        file: plugin.file.map(|file| file.display().to_string()).unwrap_or_default(),
        active: plugin.active,
        faults: plugin.faults,
        problem: plugin.problem,
        node_id: node.to_string(),
        installed: plugin.installed,
        calls: plugin.stats.calls,
        busy_us: plugin.stats.busy.as_micros() as u64,
        longest_call_us: plugin.stats.longest_call.as_micros() as u64,
        memory_bytes: plugin.stats.memory_bytes,
        refused_proposals: 0,
        metrics: plugin.stats.metrics,
    }
}
