//! Decides whether a node is unhealthy from what its checks say, so that no one check takes out too many nodes.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::tracker::MAX_REPORT_BYTES;
use crate::audit::{Problems, expect_that};
use crate::machine::NodeState;
use crate::{Cluster, MAX_UNHEALTHY_PERCENT_KEY, NodeKey, Report, text};

const MAX_COMPLAINTS: usize = 64;
const MAX_NAME_BYTES: usize = 256;

/// What one health check finds wrong with a node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Complaint {
    /// The plugin's name.
    pub check: String,
    /// That of its version.
    pub digest: String,
    pub report: String,
}

#[derive(Default)]
pub(crate) struct Health {
    /// For each check that is limited: the nodes that it has taken out.
    taken_out: BTreeMap<String, FxHashSet<NodeKey>>,
    unhealthy: FxHashSet<NodeKey>,
}

impl Health {
    /// Follows a node's change of state.
    pub fn follow(&mut self, node: NodeKey, state: NodeState) {
        if state == NodeState::Unhealthy {
            self.unhealthy.insert(node);
        } else {
            self.unhealthy.remove(&node);
        }
        if !state.is_active() {
            self.keep_only(node, &[]);
        }
    }

    /// Gives back the node's place in the share of each check that no longer complains.
    fn keep_only(&mut self, node: NodeKey, complaints: &[Complaint]) {
        self.taken_out.retain(|check, nodes| {
            if complaints.iter().all(|complaint| complaint.check != *check) {
                nodes.remove(&node);
            }
            !nodes.is_empty()
        });
    }
}

impl Cluster {
    /// Sets what is wrong with the node. Its state has yet to follow.
    pub(super) fn take_health(&mut self, key: NodeKey, report: &Report) {
        let bounded = |complaint: &Complaint| Complaint {
            check: complaint.check[..complaint.check.floor_char_boundary(MAX_NAME_BYTES)].into(),
            digest: complaint.digest[..complaint.digest.floor_char_boundary(MAX_NAME_BYTES)].into(),
            report: text::tail(complaint.report.clone(), MAX_REPORT_BYTES),
        };
        let complaints: Vec<_> = report.complaints.iter().take(MAX_COMPLAINTS).map(bounded).collect();
        self.health.keep_only(key, &complaints);
        let (upheld, overruled): (Vec<_>, Vec<_>) = complaints.iter().partition(|it| self.uphold(key, &it.check));

        let unhealthy = if complaints.is_empty() {
            report.unhealthy.clone().or_else(|| report.unready.clone())
        } else {
            let mut reasons = Vec::from_iter(report.unready.as_deref());
            reasons.extend(upheld.iter().map(|complaint| complaint.report.as_str()));
            (!reasons.is_empty()).then(|| reasons.join("; "))
        };
        let percent = self.settings.max_unhealthy_percent;
        let sentences = overruled.iter().map(|Complaint { check, report, .. }| {
            format!(
                "the health check {check} is overruled, as it may take out only {percent}% of the nodes (see \
                 {MAX_UNHEALTHY_PERCENT_KEY}): {report}"
            )
        });
        let overruled = (!overruled.is_empty()).then(|| Vec::from_iter(sentences).join("; "));

        let node = &mut self.nodes[key];
        if let Some(sentence) = overruled.as_ref().filter(|_| node.overruled.is_none()) {
            tracing::warn!("on node {}, {sentence:?}", node.id());
        }
        node.unhealthy = unhealthy.map(|report| text::tail(report, MAX_REPORT_BYTES));
        node.overruled = overruled.map(|sentence| text::tail(sentence, 2 * MAX_REPORT_BYTES));
        node.complaints = complaints;
    }

    /// Says whether the check may take the node out, and if so counts the node in its share.
    fn uphold(&mut self, key: NodeKey, check: &str) -> bool {
        let taken_out = self.health.taken_out.get(check);
        if self.settings.max_unhealthy_percent >= 100
            || self.settings.unlimited_checks.iter().any(|name| name == check)
            || taken_out.is_some_and(|nodes| nodes.contains(&key))
        {
            return true;
        }
        let node = &self.nodes[key];
        let away = self.recovery.away.get(node.id());
        // After a restart the nodes that were out have the first claim, or else it would cost other nodes' containers.
        if self.paused_until().is_some() && away.is_none_or(|away| away.saved.state != NodeState::Unhealthy) {
            return false;
        }
        let is_new = !node.state.is_active() && away.is_none();
        let known = self.partitions.totals().nodes as usize + self.health.unhealthy.len() + self.recovery.away.len();
        let share = ((known + usize::from(is_new)) * self.settings.max_unhealthy_percent as usize).div_ceil(100);
        taken_out.map_or(0, FxHashSet::len) < share
            && self.health.taken_out.entry(check.into()).or_default().insert(key)
    }

    pub(crate) fn audit_health(&self, problems: &mut Problems) {
        let unhealthy = self.nodes.values().filter(|node| node.state == NodeState::Unhealthy).count();
        problems.count("unhealthy nodes in their index", self.health.unhealthy.len(), unhealthy);
        for (check, nodes) in &self.health.taken_out {
            let complains = |&key: &NodeKey| {
                let node = self.nodes.get(key).filter(|node| node.state.is_active());
                node.is_some_and(|node| node.complaints.iter().any(|complaint| complaint.check == *check))
            };
            expect_that!(
                problems,
                nodes.iter().all(complains),
                "the check {check} counts a node that it has not failed"
            );
        }
    }
}
