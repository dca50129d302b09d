//! Divides the cluster down the tree by weight, within each queue's minimum and maximum: YARN's `ComputeFairShares`.

use std::collections::BTreeMap;

use heddle_plugin_sdk::scheduler::{AppId, Resources, View};

use crate::Fair;
use crate::config::Policy;
use crate::tree::{Queue, QueueId, ROOT};

impl Fair {
    /// Follows a change in the cluster's size, or in which queues run something.
    pub(crate) fn settle_shares(&mut self, view: &View) {
        let total = view.partitions().values().map(|partition| partition.total).sum();
        let queues = || self.tree.all().map(|queue| queue.id).collect::<Vec<_>>();
        if self.total != total {
            queues().into_iter().for_each(|queue| self.tree[queue].resize(&total));
            (self.total, self.shares_are_stale) = (total, true);
            view.apps().values().for_each(|app| self.recount(app));
            self.gang_lines.to_review.extend(view.gangs().map(|ask| ask.app));
        }
        if std::mem::take(&mut self.shares_are_stale) {
            for (queue, share) in self.divide(|queue| queue.running > 0) {
                self.tree[queue].fair_share = share;
            }
            self.aside.masters_may_start = true;
        }
    }

    /// Every queue's share, if only those that `competes` picks get any.
    pub(crate) fn divide(&self, competes: impl Fn(&Queue) -> bool) -> BTreeMap<QueueId, Resources> {
        let mut shares: BTreeMap<_, _> = self.tree.all().map(|queue| (queue.id, Resources::ZERO)).collect();
        shares.insert(ROOT, self.total);
        for parent in self.tree.all().filter(|queue| !queue.config.leaf) {
            let children: Vec<_> = parent.children.iter().map(|&id| &self.tree[id]).filter(|it| competes(it)).collect();
            for kind in 0..self.calculator.kinds {
                let claim = |it: &&Queue| (it.config.weight, it.min[kind] as f64, it.max[kind] as f64);
                let claims: Vec<_> = children.iter().map(claim).collect();
                for (child, amount) in children.iter().zip(fill(&claims, shares[&parent.id][kind] as f64)) {
                    shares.entry(child.id).or_default()[kind] = amount;
                }
            }
        }
        shares
    }

    /// The fair share of each of a leaf's running applications, by the measure of its policy.
    pub(crate) fn app_shares(&self, view: &View, leaf: &Queue) -> Vec<(AppId, f64)> {
        let running = leaf.apps.iter().map(|&(_, app)| app).filter(|&app| self.apps[app].running);
        let weigh = |(position, app)| match leaf.config.policy {
            Policy::Fifo => (app, if position == 0 { 1.0 } else { 0.0 }),
            _ => (app, self.app_weight(&view[app])),
        };
        let weights: Vec<_> = running.enumerate().map(weigh).collect();
        let sum = weights.iter().map(|(_, weight)| weight).sum::<f64>().max(f64::MIN_POSITIVE);
        let whole = self.measure(leaf.config.policy, &leaf.fair_share);
        weights.into_iter().map(|(app, weight)| (app, weight / sum * whole)).collect()
    }
}

/// Each claim is a weight, a minimum and a maximum. Finds the amount per weight at which they take `whole` together.
fn fill(claims: &[(f64, f64, f64)], whole: f64) -> impl Iterator<Item = i64> {
    let at = move |level: f64| claims.iter().map(move |&(weight, min, max)| (weight * level).clamp(min, max));
    let lightest = claims.iter().map(|claim| claim.0).filter(|&weight| weight > 0.0).fold(1.0, f64::min);
    let (mut low, mut high) = (0.0, whole / lightest.max(1e-9));
    for _ in 0..64 {
        let middle = (low + high) / 2.0;
        *(if at(middle).sum::<f64>() < whole { &mut low } else { &mut high }) = middle;
    }
    at(high).map(|amount| (amount + 1e-3) as i64)
}

#[cfg(test)]
mod tests {
    #[test]
    fn shares_go_by_weight_between_the_minimum_and_the_maximum() {
        for (case, claims, shares) in [
            ("weights alone", [(3.0, 0.0, 1e9), (1.0, 0.0, 1e9)], [75, 25]),
            ("a minimum above the weight's part", [(9.0, 0.0, 1e9), (1.0, 60.0, 1e9)], [40, 60]),
            ("what a maximum leaves goes to the rest", [(3.0, 0.0, 10.0), (1.0, 0.0, 1e9)], [10, 90]),
            ("maximums that leave some idle", [(1.0, 0.0, 10.0), (1.0, 0.0, 20.0)], [10, 20]),
            ("no weight gets only its minimum", [(0.0, 5.0, 1e9), (0.001, 0.0, 1e9)], [5, 95]),
            ("minimums that do not fit all stand", [(1.0, 80.0, 1e9), (1.0, 70.0, 1e9)], [80, 70]),
        ] {
            assert_eq!(super::fill(&claims, 100.0).collect::<Vec<_>>(), shares, "{case}");
        }
    }
}
