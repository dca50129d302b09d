//! Divides each partition down the tree into guarantees and maximums.
//!
//! For each resource, absolute amounts come first, percentages take from the rest, and weights share what is left.
//! Dividing is put off until a turn or a question needs it, so a batch of new nodes costs one pass.

use std::collections::BTreeSet;

use heddle_plugin_sdk::scheduler::{Each, PartitionId, ROUNDING, Resources, View};

use crate::Capacity;
use crate::config::{Amount, Amounts, Creation, Origin};
use crate::lanes::Trigger;
use crate::sorting::sort_by_number;
use crate::tree::{Queue, QueueId, ROOT};

/// An amount of each resource before rounding.
pub type Exact = [f64; Resources::MAX_TYPES];

/// A queue's due in one partition.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Due {
    pub guaranteed: Resources,
    pub maximum: Resources,
    pub exact_guaranteed: Exact,
    pub exact_maximum: Exact,
    /// By memory: the guarantee and the maximum as fractions of the parent's, and the guarantee of the partition's.
    /// Percentages and weights have these even while the partition is empty.
    pub capacity: f64,
    pub max_capacity: f64,
    pub absolute_capacity: f64,
    /// Whether the maximum is below the parent's. If not, the parent's limit or the nodes will do the limiting.
    pub capped: bool,
}

/// What is known of a partition. It stays when the partition is removed, as asks for it may.
#[derive(Default)]
pub struct Pool {
    pub label: String,
    /// Whether asks for the default partition may borrow here.
    pub lends: bool,
    /// The size that the dues were last divided from.
    pub total: Resources,
}

#[derive(Default)]
pub struct Pools {
    pub each: Each<PartitionId, Pool>,
    /// Partitions whose size may have changed.
    pub resized: BTreeSet<PartitionId>,
    /// Parents whose children have changed.
    pub regrouped: BTreeSet<QueueId>,
}

impl Pools {
    pub fn ids(&self) -> impl Iterator<Item = PartitionId> + use<> {
        (0..self.each.rows().len() as u32).map(PartitionId)
    }
}

impl std::ops::Index<PartitionId> for Pools {
    type Output = Pool;

    fn index(&self, id: PartitionId) -> &Pool {
        &self.each[id]
    }
}

impl Capacity {
    pub(crate) fn settle_shares(&mut self, view: &View) {
        self.follow_plans(view.now());
        while let Some(partition) = self.pools.resized.pop_first() {
            let total = view.partitions().get(partition).map(|partition| partition.total).unwrap_or_default();
            self.pools.each[partition].total = total;
            let exact = std::array::from_fn(|kind| total[kind] as f64);
            let nodes = Due { exact_guaranteed: exact, exact_maximum: exact, absolute_capacity: 1.0, ..Due::default() };
            self.tree[ROOT].parts[partition].due = self.due(ROOT, partition, &nodes, |_| 1.0);
            self.rerank_queue(ROOT, partition);
            self.divide(ROOT, partition, true);
            self.remeasure_users(partition);
            self.holds.review_all(partition, &self.asks);
            self.gang_lines.limits_changed = true;
            self.wake(partition, &Trigger::Shares);
        }
        while let Some(parent) = self.pools.regrouped.pop_first() {
            for partition in self.pools.ids() {
                self.divide(parent, partition, false);
                self.wake(partition, &Trigger::Shares);
            }
        }
    }

    /// With `resized`, even a queue whose due is the same has a new standing.
    fn divide(&mut self, parent: QueueId, partition: PartitionId, resized: bool) {
        let Some(queue) = self.tree.get(parent) else { return };
        for (child, due) in queue.children.clone().into_iter().zip(self.dues_under(queue, partition)) {
            if resized || self.tree[child].parts[partition].due != due {
                self.tree[child].parts[partition].due = due;
                self.gang_lines.limits_changed = true;
                self.rerank_queue(child, partition);
                self.activation.retry(&self.tree[child]);
                self.divide(child, partition, resized);
            }
        }
    }

    fn dues_under(&self, parent: &Queue, partition: PartitionId) -> Vec<Due> {
        let (above, label) = (&parent.parts[partition].due, &self.pools[partition].label);
        let capacity = |&child: &QueueId| &self.tree[child].config.partitions.quota(label).capacity;
        let mut capacities: Vec<_> = parent.children.iter().map(capacity).collect();
        if let Creation::Managed { .. } = parent.config.creation {
            self.withhold_guarantees(parent, above, &mut capacities);
        }
        let is_planned = parent.config.plan.is_some() && partition == PartitionId::DEFAULT;
        let reserved = if is_planned { self.reserved_capacities(parent) } else { Vec::new() };
        reserved.iter().for_each(|(position, amounts)| capacities[*position] = amounts);
        let kinds = 0..self.config.types.len();
        let fractions: Vec<_> = kinds.map(|kind| fractions(&capacities, kind, above.exact_guaranteed[kind])).collect();
        let due = |(position, &child)| self.due(child, partition, above, |kind| fractions[kind][position]);
        parent.children.iter().enumerate().map(due).collect()
    }

    /// The due of a queue that has `fraction` of each resource that its parent is guaranteed.
    fn due(&self, queue: QueueId, partition: PartitionId, above: &Due, fraction: impl Fn(usize) -> f64) -> Due {
        let quota = self.tree[queue].config.partitions.quota(&self.pools[partition].label);
        let max_fraction = |kind: usize| match quota.maximum.each[kind] {
            Amount::Fraction(fraction) => fraction,
            Amount::Absolute(amount) if amount < above.exact_maximum[kind] => amount / above.exact_maximum[kind],
            _ => 1.0,
        };
        let mut due = Due {
            capacity: fraction(0),
            max_capacity: max_fraction(0),
            absolute_capacity: fraction(0) * above.absolute_capacity,
            capped: (0..self.config.calculator.kinds).any(|kind| max_fraction(kind) < 1.0),
            ..Due::default()
        };
        for kind in 0..self.config.types.len() {
            let maximum = above.exact_maximum[kind] * max_fraction(kind);
            let guaranteed = above.exact_guaranteed[kind] * fraction(kind);
            let guaranteed = if self.config.legacy { guaranteed } else { guaranteed.min(maximum) };
            (due.exact_guaranteed[kind], due.exact_maximum[kind]) = (guaranteed, maximum);
            (due.guaranteed[kind], due.maximum[kind]) = ((guaranteed + ROUNDING) as i64, (maximum + ROUNDING) as i64);
        }
        due
    }

    /// YARN's `GuaranteedOrZeroCapacityOverTimePolicy`: a managed parent's leaves get their template's guarantee while
    /// they have applications and it lasts. They are served by their oldest application, which a snapshot shows.
    fn withhold_guarantees(&self, parent: &Queue, above: &Due, capacities: &mut [&Amounts]) {
        let children = parent.children.iter().map(|&child| &self.tree[child]);
        let mut by_age: Vec<_> = children.enumerate().collect();
        sort_by_number(&mut by_age, |(_, child)| match child.apps.first() {
            Some(&(sequence, _)) if child.config.origin == Origin::Managed => sequence as i64,
            _ => -1,
        });
        let mut left = 1.0 + ROUNDING;
        for (position, child) in by_age {
            let wanted = self.part_of_parent(capacities[position], above);
            if child.config.origin != Origin::Managed || (!child.apps.is_empty() && wanted <= left) {
                left -= wanted;
            } else {
                capacities[position] = &Amounts::NONE;
            }
        }
    }

    /// The largest fraction of a parent's guarantee that a capacity other than a weight takes.
    pub(crate) fn part_of_parent(&self, capacity: &Amounts, above: &Due) -> f64 {
        let part = |kind: usize| match capacity.each[kind] {
            Amount::Fraction(fraction) => fraction,
            Amount::Absolute(amount) if amount > 0.0 => amount / above.exact_guaranteed[kind],
            _ => 0.0,
        };
        (0..self.config.calculator.kinds).map(part).fold(0.0, f64::max)
    }
}

/// Each sibling's fraction of the `whole` that their parent has of one resource.
fn fractions(capacities: &[&Amounts], kind: usize, whole: f64) -> Vec<f64> {
    let (mut absolute, mut percent, mut weights) = (0.0, 0.0, 0.0);
    for capacity in capacities {
        match capacity.each[kind] {
            Amount::Absolute(amount) => absolute += amount,
            Amount::Fraction(fraction) => percent += fraction,
            Amount::Weight(weight) => weights += weight,
        }
    }
    // Amounts that the parent cannot cover shrink alike.
    let per_unit = if whole > 0.0 { 1.0 / whole.max(absolute) } else { 0.0 };
    let rest = (1.0 - absolute * per_unit).max(0.0);
    let fraction = |capacity: &&Amounts| match capacity.each[kind] {
        Amount::Absolute(amount) => amount * per_unit,
        Amount::Fraction(fraction) => rest * fraction / f64::max(percent, 1.0),
        Amount::Weight(weight) if weight > 0.0 => rest * (1.0 - percent).max(0.0) * weight / weights,
        Amount::Weight(_) => 0.0,
    };
    capacities.iter().map(fraction).collect()
}
