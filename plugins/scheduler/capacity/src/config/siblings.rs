//! Checks that the capacities of a parent's children fit together, by the rules of YARN's `AbstractParentQueue`.

use std::collections::BTreeSet;

use super::amounts::{Amounts, Form};
use super::partitions::property;
use super::{Config, QueueConfig};

/// How far from 100% a sum may be, so that three thirds pass.
const TOLERANCE: f64 = 0.0005;

struct Family<'a> {
    config: &'a Config,
    parent: &'a QueueConfig,
    children: &'a [QueueConfig],
    label: &'a str,
}

pub fn check(config: &Config, parent: &QueueConfig, children: &[QueueConfig]) {
    if children.is_empty() {
        return;
    }
    let queues = children.iter().chain([parent]);
    let labels: BTreeSet<_> = queues.flat_map(|queue| queue.partitions.quotas.keys()).map(String::as_str).collect();
    for label in labels {
        let family = Family { config, parent, children, label };
        match family.form() {
            _ if !config.legacy => family.check_not_over(),
            Some(Form::Absolute) => family.check_absolute(),
            Some(_) if !family.is_root() && family.capacity(parent).form == Form::Absolute => {
                family.refuse(
                    &children[0],
                    "capacity",
                    format!("{} has an absolute capacity, so its children need one too", parent.path),
                );
            }
            Some(Form::Percent) => family.check_sum(),
            _ => {}
        }
    }
}

impl Family<'_> {
    fn is_root(&self) -> bool {
        self.parent.path == "root"
    }

    fn capacity<'q>(&self, queue: &'q QueueConfig) -> &'q Amounts {
        &queue.partitions.quota(self.label).capacity
    }

    fn note(&self, fatal: bool, queue: &QueueConfig, name: &str, message: String) {
        let place = if self.label.is_empty() { String::new() } else { format!("in partition {}, ", self.label) };
        let name = format!("{}.{}", queue.path, property(self.label, name));
        self.config.source.note(fatal, &name, place + &message);
    }

    /// YARN checks only the labels for which the parent has settings, so a fault in another is just a warning.
    fn refuse(&self, queue: &QueueConfig, name: &str, message: String) {
        self.note(self.is_root() || self.parent.partitions.quotas.contains_key(self.label), queue, name, message);
    }

    /// The form that the children share. A capacity of 0% goes with any.
    fn form(&self) -> Option<Form> {
        let given: Vec<_> = self.children.iter().filter(|child| *self.capacity(child) != Amounts::NONE).collect();
        let Some(last) = given.last() else { return Some(Form::Percent) };
        let form = self.capacity(last).form;
        let Some(other) = given.iter().find(|child| self.capacity(child).form != form) else { return Some(form) };
        if self.config.legacy {
            let message = format!(
                "{} and {} mix percentages, weights or absolute amounts; use one form, or set legacy-queue-mode.enabled=false",
                other.path, last.path
            );
            // YARN overlooks percentages that are listed before an absolute sibling.
            if form == Form::Absolute && given.iter().all(|child| self.capacity(child).form != Form::Weight) {
                self.note(false, other, "capacity", message);
            } else {
                self.refuse(other, "capacity", message);
            }
        }
        None
    }

    fn sum(&self) -> f64 {
        self.children.iter().map(|child| self.capacity(child).fraction()).sum()
    }

    fn wrong_sum(&self) -> String {
        const SHOWN: usize = 12;
        let percent = |fraction: f64| (fraction * 100.0) as f32;
        let term = |child: &QueueConfig| format!("{} {}", child.name(), percent(self.capacity(child).fraction()));
        let mut terms: Vec<_> = self.children.iter().take(SHOWN).map(term).collect();
        terms.extend((self.children.len() > SHOWN).then(|| "…".into()));
        let (parent, sum) = (&self.parent.path, percent(self.sum()));
        format!("the capacities under {parent} add up to {sum}, not 100 ({})", terms.join(", "))
    }

    fn check_not_over(&self) {
        if self.sum() > 1.0 + TOLERANCE {
            self.note(false, &self.children[0], "capacity", self.wrong_sum());
        }
    }

    fn check_sum(&self) {
        let keys = self.config.source.scope(self.parent.prefixes.clone());
        let own = self.capacity(self.parent);
        let zero_allowed = keys.flag("allow-zero-capacity-sum").unwrap_or(false) || own.form == Form::Weight;
        let (sum, last) = (self.sum(), &self.children[self.children.len() - 1]);
        if (sum - 1.0).abs() <= TOLERANCE {
            if own.fraction() == 0.0 && !zero_allowed {
                let message = format!("{} has no capacity, but its children have some", self.parent.path);
                self.refuse(self.parent, "capacity", message);
            }
        } else if sum > TOLERANCE || (own.fraction() > TOLERANCE && !zero_allowed) {
            self.refuse(last, "capacity", self.wrong_sum());
        }
    }

    fn check_absolute(&self) {
        let (path, own) = (&self.parent.path, self.parent.partitions.quota(self.label));
        if !self.is_root() && own.capacity.form != Form::Absolute {
            let message = format!("the children of {path} have absolute capacities, so it needs one too");
            return self.refuse(self.parent, "capacity", message);
        }
        for (kind, resource) in self.config.types.iter().enumerate() {
            // YARN compares such vectors by their memory while the cluster is empty, as it is at a start.
            let (fatal, name) = (kind == 0, &resource.name);
            let sum: f64 = self.children.iter().filter_map(|child| self.capacity(child).absolute(kind)).sum();
            if let Some(has) = own.capacity.absolute(kind).filter(|&has| has < sum) {
                let message = format!("{path} has {has} of {name}, but its children's capacities add up to {sum}");
                self.note(fatal, self.parent, "capacity", message);
            }
            for child in self.children {
                let maximum = child.partitions.quota(self.label).maximum.absolute(kind);
                if let Some((most, above)) =
                    maximum.zip(own.maximum.absolute(kind)).filter(|(most, above)| most > above)
                {
                    let message = format!("the maximum of {most} for {name} is above the {above} of {path}");
                    self.note(fatal, child, "maximum-capacity", message);
                }
            }
        }
    }
}
