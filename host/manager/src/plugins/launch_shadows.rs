//! Owns the shadow runs of launch plugins. Each agent tries the candidate, and the manager adds up what they report.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use heddle_core::NodeId;
use heddle_proto::v1::{self, plugin_delivery::Assigned};
use heddle_runtime::Installed;
use tempfile::TempPath;
use tokio::time::{Instant, sleep};

use super::changes::unwritable;
use super::shadow::{REPORT_INTERVAL, Reports};
use crate::event_loop::Message;
use crate::handle::blocking;
use crate::{Error, Handle, Result};

/// How long a run waits for every agent to have loaded the candidate, before it begins without the rest.
const LOAD_PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(100);
const MAX_EXAMPLES: usize = 100;

/// By the id of the run.
#[derive(Default)]
pub struct LaunchShadows(Mutex<BTreeMap<u64, Run>>);

struct Run {
    assigned: Assigned,
    file: TempPath,
    /// Each node's last report, which covers all that went before.
    by_node: BTreeMap<NodeId, v1::LaunchShadow>,
}

impl LaunchShadows {
    fn runs(&self) -> MutexGuard<'_, BTreeMap<u64, Run>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn assigned(&self) -> Vec<Assigned> {
        self.runs().values().map(|run| run.assigned.clone()).collect()
    }

    pub(super) fn path(&self, digest: &str) -> Option<PathBuf> {
        self.runs().values().find(|run| run.assigned.digest == digest).map(|run| run.file.to_path_buf())
    }

    pub fn hear(&self, node: &NodeId, reports: Vec<v1::LaunchShadow>) {
        for report in reports {
            if let Some(run) = self.runs().get_mut(&report.since) {
                run.by_node.insert(node.clone(), report);
            }
        }
    }

    /// The sum over the nodes that have reported, and how many those are.
    fn sum(&self, id: u64, mut candidate: v1::Plugin) -> (v1::ShadowReport, usize) {
        let (runs, mut sum, mut nodes) = (self.runs(), v1::ShadowReport::default(), 0);
        for (node, report) in runs.get(&id).into_iter().flat_map(|run| &run.by_node) {
            nodes += 1;
            sum.same = sum.same.saturating_add(report.same);
            sum.other_plan = sum.other_plan.saturating_add(report.other_plan);
            sum.other_decision = sum.other_decision.saturating_add(report.other_decision);
            let room = MAX_EXAMPLES - sum.examples.len();
            sum.examples.extend(report.examples.iter().take(room).map(|example| format!("on {node}, {example}")));
            if sum.failure.is_empty() && !report.failure.is_empty() {
                sum.failure = format!("on {node}: {}", report.failure);
            }
            if let Some(cost) = &report.candidate {
                candidate.calls = candidate.calls.saturating_add(cost.calls);
                candidate.busy_us = candidate.busy_us.saturating_add(cost.busy_us);
                candidate.faults = candidate.faults.saturating_add(cost.faults);
                candidate.longest_call_us = candidate.longest_call_us.max(cost.longest_call_us);
                candidate.memory_bytes = candidate.memory_bytes.max(cost.memory_bytes);
            }
        }
        (v1::ShadowReport { candidate: Some(candidate), ..sum }, nodes)
    }
}

impl Handle {
    /// Has every agent try `plugin` for `duration`, or for as long as the caller listens.
    pub(super) async fn shadow_on_agents(
        &self,
        plugin: Installed,
        candidate: v1::Plugin,
        content: Vec<u8>,
        duration: Duration,
        reports: Reports,
    ) -> Result<()> {
        let agents = self.exchange(Message::NodesWithPlugins).await?.len();
        if agents == 0 {
            return Err(Error::invalid("there is no agent to try it on"));
        }
        let (catalog, size_bytes) = (self.0.catalog.get(), content.len() as u64);
        let file = blocking(move || catalog.draft(&content)).await?.map_err(unwritable)?;
        let (shadows, id) = (&self.0.launch_shadows, fastrand::u64(1..1 << 53));
        let Installed { kind, name, digest, signature, .. } = plugin;
        let assigned = Assigned { kind: kind.to_string(), name, digest, signature, since: id, size_bytes };
        shadows.runs().insert(id, Run { assigned, file, by_node: BTreeMap::new() });
        self.0.inbox.send(Message::WakeAgents).await;

        let sum = || shadows.sum(id, candidate.clone());
        let patience_ends = Instant::now() + LOAD_PATIENCE;
        while sum().1 < agents && Instant::now() < patience_ends && !reports.is_closed() {
            sleep(POLL).await;
        }
        let (began, mut latest) = (Instant::now(), sum().0);
        let run = self.0.shadows.begin(latest.clone());
        while latest.failure.is_empty() && began.elapsed() < duration && !reports.is_closed() {
            self.0.shadows.note(run, &latest, false);
            // A caller that is slow to read misses a report, and the next one says it all.
            let _ = reports.try_send(Ok(latest));
            sleep(REPORT_INTERVAL.min(duration.saturating_sub(began.elapsed()))).await;
            latest = sum().0;
        }
        shadows.runs().remove(&id);
        self.0.shadows.note(run, &latest, true);
        let _ = reports.send(Ok(latest)).await;
        Ok(())
    }
}
