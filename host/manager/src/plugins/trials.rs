//! Owns the watch over trials: it gathers what agents report while one lasts, and stops one that does harm.
//!
//! What it gathers is not stored. After a failover, a trial is judged by what happens from then on.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use heddle_core::{ContainerId, NodeId, Time};
use heddle_proto::v1;
use heddle_runtime::Kind;
use rustc_hash::FxHashMap;

use super::catalog::Name;
use super::harm::{self, Ended, Ending, Endings};
use super::history::{Harm, Trial};
use crate::event_loop::Message;
use crate::{Handle, Result};

#[derive(Default)]
pub struct Trials(Mutex<BTreeMap<Name, Watch>>);

struct Watch {
    trial: Trial,
    /// Since when each of the trial's nodes has been known to use the version.
    in_use_since: FxHashMap<NodeId, Time>,
    /// The run of each agent and its last statement that is counted, since statements are repeated.
    counted: FxHashMap<NodeId, (u64, u64)>,
    endings: Endings,
    /// Whether the endings showed harm at the last look.
    was_suspect: bool,
}

impl Watch {
    fn new(trial: Trial) -> Watch {
        let (in_use_since, counted) = (FxHashMap::default(), FxHashMap::default());
        Watch { trial, in_use_since, counted, endings: Endings::default(), was_suspect: false }
    }

    fn has(&self, node: &NodeId) -> bool {
        self.trial.nodes.binary_search(&node.to_string()).is_ok()
    }

    fn hear(&mut self, node: &NodeId, report: &v1::NodeReport) {
        let is_on_trial = self.has(node);
        for statement in &report.statements {
            let (run, last) = self.counted.entry(node.clone()).or_default();
            if *run == report.agent_run && statement.number <= *last {
                continue;
            }
            (*run, *last) = (report.agent_run, statement.number);
            for receipt in &statement.receipts {
                self.count(node, is_on_trial, receipt);
            }
        }
    }

    fn count(&mut self, node: &NodeId, is_on_trial: bool, receipt: &v1::Receipt) {
        let (Some(container), Some(exit)) = (&receipt.container, &receipt.exit) else { return };
        let Ok(id) = container.container_id.parse::<ContainerId>() else { return };
        let is_stopped =
            if is_on_trial { receipt.stopped_by == self.trial.digest } else { !receipt.stopped_by.is_empty() };
        let is_new = self.in_use_since.get(node).is_some_and(|&since| container.allocated >= since);
        if is_on_trial && !is_stopped && !is_new {
            return;
        }
        let (ending, diagnostics) = (Ending::of(exit.status, is_stopped), &exit.diagnostics);
        self.endings.note(Ended { app: id.attempt.app, user: &receipt.user, node, is_on_trial, ending, diagnostics });
    }

    fn judge(&mut self, nodes: &[harm::NodeCondition], now: Time) -> Option<Harm> {
        for condition in nodes.iter().filter(|condition| condition.has_version) {
            self.in_use_since.entry(condition.node.clone()).or_insert(now);
        }
        // It must show twice, so that the other nodes have had time to report the same job's failures.
        let to_containers = self.endings.harm();
        let was_suspect = std::mem::replace(&mut self.was_suspect, to_containers.is_some());
        harm::to_nodes(&self.trial.digest, |node| self.has(node), nodes).or(to_containers.filter(|_| was_suspect))
    }
}

impl Trials {
    fn watches(&self) -> MutexGuard<'_, BTreeMap<Name, Watch>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the ends of containers from an agent's report.
    pub fn hear(&self, node: &NodeId, report: &v1::NodeReport) {
        if report.statements.iter().any(|statement| !statement.receipts.is_empty()) {
            let mut watches = self.watches();
            let on_launches = watches.iter_mut().filter(|((kind, _), _)| *kind != Kind::Health);
            on_launches.for_each(|(_, watch)| watch.hear(node, report));
        }
    }
}

impl Handle {
    /// Watches the catalog's trials and no others. One that is widened keeps what is known of it.
    pub(super) fn follow_trials(&self) {
        let (catalog, mut watches) = (self.0.catalog.get(), self.0.trials.watches());
        let mut earlier = std::mem::take(&mut *watches);
        for (name, history) in &catalog.plugins {
            let Some(trial) = history.watched_trial().cloned() else { continue };
            let watch = match earlier.remove(name).filter(|watch| watch.trial.digest == trial.digest) {
                Some(watch) => Watch { trial, ..watch },
                None => Watch::new(trial),
            };
            watches.insert(name.clone(), watch);
        }
    }

    /// Stops each trial that has done harm. The caller holds `rebuilding`.
    pub(super) async fn review_trials(&self) -> Result<()> {
        self.follow_trials();
        let watched =
            Vec::from_iter(self.0.trials.watches().iter().map(|(name, it)| (name.clone(), it.trial.digest.clone())));
        for (name, digest) in watched {
            let ask = |reply| Message::NodeConditions { plugin: name.clone(), digest: digest.clone(), reply };
            let (nodes, now) = (self.exchange(ask).await?, heddle_transport::now_ms());
            let harm = self.0.trials.watches().get_mut(&name).and_then(|watch| watch.judge(&nodes, now));
            if let Some(harm) = harm {
                self.stop_trial(name, &digest, harm).await?;
            }
        }
        Ok(())
    }

    async fn stop_trial(&self, name: Name, digest: &str, harm: Harm) -> Result<()> {
        let Some(mut history) = self.0.catalog.get().plugins.get(&name).cloned() else { return Ok(()) };
        let subject = format!("the {} plugin {} ({digest:.12})", name.0, name.1);
        tracing::error!("the rollout of {subject} is stopped: {}", harm.cause);
        let manager = self.service_user().unwrap_or_default();
        let entry = self.0.audit.begin(&manager, "StopPluginRollout", format!("{subject}: {}", harm.cause));
        history.stop_trial(harm);
        entry.end(self.undo_plugin(name, history).await.map(drop))
    }
}
