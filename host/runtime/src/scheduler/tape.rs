//! What one instance of a scheduler has been told and has done lately, so that a fault can be played again.

use std::sync::Arc;

use heddle_core::{AppKey, Candidate, Change, Cluster, PartitionKey, Reservation, ResourceTypes, Resources, Time};
use serde::{Deserialize, Serialize};

use crate::watchdog::Finding;

/// A tape holds at least this many changes after its snapshot, before it starts again from a new one.
const MIN_CHANGES: usize = 20_000;
/// Past this many nodes and containers, a cluster is too large to save.
const MAX_ENTRIES: i64 = 100_000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Step {
    Changes(Time, Vec<Change>),
    /// With the changes that its proposals made.
    Turn(Time, Vec<Change>),
    Admit(Candidate, Option<AppKey>),
    Headroom(AppKey),
    Explain(AppKey),
    Plans,
    Plan(Time, Box<Reservation>, Vec<Resources>),
}

#[derive(Default)]
pub(crate) struct Tape {
    steps: Vec<Step>,
    changes: usize,
    /// How many of the changes are in the first step, which is a snapshot.
    first: usize,
    /// It has recorded nothing but the question that ended in a fault, if there was one.
    is_blank: bool,
}

/// A tape as it is saved.
#[derive(Serialize, Deserialize)]
pub(crate) struct Recording {
    pub resource_types: ResourceTypes,
    steps: Vec<Step>,
    /// The size and partition of the AM for each `AppSet` in turn, which an application's own form leaves out.
    masters: Vec<(Resources, PartitionKey)>,
    pub finding: Option<Finding>,
}

fn is_small(cluster: &Cluster) -> bool {
    cluster.totals().nodes + cluster.totals().containers <= MAX_ENTRIES
}

impl Tape {
    pub fn blank() -> Tape {
        Tape { is_blank: true, ..Tape::default() }
    }

    pub fn record(&mut self, changes: usize, step: impl FnOnce() -> Step) {
        if self.is_blank {
            return;
        }
        if self.steps.is_empty() {
            self.first = changes;
        }
        self.changes += changes + 1;
        self.steps.push(step());
    }

    pub fn end_with(&mut self, question: Step) {
        self.steps.push(question);
    }

    /// Starts again from a snapshot once that is cheap beside what has been recorded. The scheduler must have been told
    /// of all changes.
    pub fn trim(&mut self, cluster: &Cluster) {
        if self.changes <= 2 * self.first + MIN_CHANGES {
            return;
        }
        *self = if is_small(cluster) { Tape::default() } else { Tape::blank() };
        if !self.is_blank {
            let snapshot = cluster.snapshot();
            self.record(snapshot.len(), || Step::Changes(cluster.now(), snapshot));
        }
    }

    /// A blank tape gets the ledger as it is now, and one turn. `None` if the cluster is too large.
    pub fn finish(mut self, cluster: &Cluster, finding: Option<Finding>) -> Option<Recording> {
        if !is_small(cluster) {
            return None;
        }
        if self.is_blank {
            self.steps.insert(0, Step::Changes(cluster.now(), cluster.snapshot()));
            self.steps.push(Step::Turn(cluster.now(), Vec::new()));
        }
        let master = |change: &mut Change| match change {
            Change::AppSet(_, facts) => Some((facts.master_size, facts.master_partition)),
            _ => None,
        };
        let masters = changes_in(&mut self.steps).filter_map(master).collect();
        Some(Recording { resource_types: cluster.settings().resources.clone(), steps: self.steps, masters, finding })
    }
}

fn changes_in(steps: &mut [Step]) -> impl Iterator<Item = &mut Change> {
    steps.iter_mut().flat_map(|step| match step {
        Step::Changes(_, changes) | Step::Turn(_, changes) => changes.as_mut_slice(),
        _ => &mut [],
    })
}

impl Recording {
    /// Puts back what reading it has left out.
    pub fn restore(&mut self) {
        let mut masters = self.masters.iter().copied();
        for change in changes_in(&mut self.steps) {
            if let Change::AppSet(_, facts) = change {
                let facts = Arc::make_mut(facts);
                (facts.master_size, facts.master_partition) = masters.next().unwrap_or_default();
            }
        }
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }
}
