//! Reads which partitions a queue may use, and its capacities in each.

use std::collections::{BTreeMap, BTreeSet};

use super::Config;
use super::amounts::{Amount, Amounts, Form};
use super::queue::Origin;
use super::source::Scope;

pub struct Partitions {
    /// The labels that its asks may name. `None` allows all.
    pub accessible: Option<BTreeSet<String>>,
    pub default: String,
    /// By label, with the default partition under the empty one.
    pub(super) quotas: BTreeMap<String, Quota>,
    /// For a label that has no settings.
    unlisted: Quota,
}

/// A queue's settings for one partition.
#[derive(Clone, Copy)]
pub struct Quota {
    pub capacity: Amounts,
    pub maximum: Amounts,
    /// The fraction of the queue that AMs may take.
    pub master_share: f64,
}

/// The property that holds `name` for a label.
pub fn property(label: &str, name: &str) -> String {
    if label.is_empty() { name.into() } else { format!("accessible-node-labels.{label}.{name}") }
}

impl Partitions {
    pub(super) fn read(config: &Config, keys: &Scope, parent: Option<&Self>, leaf: bool, origin: Origin) -> Self {
        const MASTER_SHARE: &str = "maximum-am-resource-percent";
        let master_share = match origin {
            Origin::Flexible => keys.number(MASTER_SHARE).unwrap_or(1.0),
            _ => keys.number(MASTER_SHARE).or(config.source.global().number(MASTER_SHARE)).unwrap_or(0.1),
        };
        if master_share > 1.0 {
            let scope = if keys.text(MASTER_SHARE).is_some() { keys } else { &config.source.global() };
            scope.warn(MASTER_SHARE, format!("this is a fraction, so {master_share} lets AMs take the whole queue"));
        }
        let capacity = match (parent, origin) {
            (None, _) => Amounts::ALL,
            (_, Origin::Flexible) => Amounts::ONE_WEIGHT,
            _ => Amounts::NONE,
        };
        let unlisted = Quota { capacity, maximum: Amounts::ALL, master_share };
        let accessible = read_accessible(keys, parent);
        let mut partitions = Partitions { accessible, default: String::new(), quotas: BTreeMap::new(), unlisted };

        let labels = keys.properties_under("accessible-node-labels.");
        for label in labels.into_iter().filter_map(|rest| Some(rest.split_once('.')?.0)).chain([""]) {
            let mut quota = unlisted;
            read_quota(config, keys, label, parent.is_none(), &mut quota);
            quota.master_share = keys.number(&property(label, MASTER_SHARE)).unwrap_or(master_share);
            partitions.quotas.insert(label.into(), quota);
        }

        const DEFAULT: &str = "default-node-label-expression";
        let inherited = parent.map(|parent| parent.default.as_str()).filter(|label| partitions.allows(label));
        partitions.default = keys.raw(DEFAULT).map(str::trim).or(inherited).unwrap_or_default().into();
        if leaf && !partitions.allows(&partitions.default) {
            keys.refuse(DEFAULT, format!("{} is not among the queue's accessible-node-labels", partitions.default));
        }
        partitions
    }

    pub fn allows(&self, label: &str) -> bool {
        label.is_empty() || self.accessible.as_ref().is_none_or(|labels| labels.contains(label))
    }

    pub(super) fn change_quotas(&mut self, change: impl FnMut(&mut Quota)) {
        self.quotas.values_mut().chain([&mut self.unlisted]).for_each(change);
    }

    pub fn quota(&self, label: &str) -> &Quota {
        self.quotas.get(label).unwrap_or(&self.unlisted)
    }
}

fn read_accessible(keys: &Scope, parent: Option<&Partitions>) -> Option<BTreeSet<String>> {
    const ACCESSIBLE: &str = "accessible-node-labels";
    // Root has every label, whatever is set.
    let (labels, parent) = (keys.list(ACCESSIBLE), parent?);
    let Some(labels) = labels else { return parent.accessible.clone() };
    if let Some(label) = labels.iter().find(|label| !parent.allows(label)) {
        keys.refuse(ACCESSIBLE, format!("{label} is not among the parent's accessible-node-labels"));
    }
    (!labels.contains(&"*")).then(|| labels.into_iter().map(String::from).collect())
}

fn read_quota(config: &Config, keys: &Scope, label: &str, root: bool, quota: &mut Quota) {
    let read = |property: &str, absent| {
        let mut unknown = Vec::new();
        let amounts = keys.parse(property, |text| match (text.parse(), absent) {
            (Ok(-1.0), Amount::Fraction(_)) => Ok(Amounts::ALL),
            _ => Amounts::parse(text, absent, &config.types, &mut unknown),
        })?;
        for name in unknown {
            keys.warn(property, format!("no resource is named {name:?}, so its amount is ignored"));
        }
        if config.legacy && amounts.form == Form::Mixed {
            keys.warn(property, "this is ignored: such a vector needs legacy-queue-mode.enabled=false");
            return None;
        }
        Some(amounts)
    };
    let (capacity_key, maximum_key) = (property(label, "capacity"), property(label, "maximum-capacity"));
    if !root {
        quota.capacity = read(&capacity_key, Amount::Absolute(0.0)).unwrap_or(quota.capacity);
    } else if keys.text(&capacity_key).is_some_and(|text| text.parse() != Ok(100.0)) {
        keys.warn(&capacity_key, "this has no effect: root always has 100%");
    }
    quota.maximum = read(&maximum_key, Amount::Fraction(1.0)).unwrap_or(quota.maximum);

    for (kind, resource) in config.types.iter().enumerate() {
        match (quota.capacity.each[kind], quota.maximum.each[kind]) {
            (_, Amount::Weight(_)) => keys.refuse(&maximum_key, "a maximum cannot be a weight"),
            (Amount::Fraction(least), Amount::Fraction(most)) if most < least => {
                let (least, most) = ((least * 100.0) as f32, (most * 100.0) as f32);
                keys.warn(&maximum_key, format!("the maximum of {most}% is below the capacity of {least}%"));
            }
            (Amount::Absolute(least), Amount::Absolute(most)) if most < least => {
                let cause = format!("the maximum of {most} for {} is below the capacity of {least}", resource.name);
                let fatal = config.legacy && kind < config.calculator.kinds;
                config.source.note(fatal, &keys.name(&maximum_key), cause);
            }
            _ => {}
        }
    }
}
