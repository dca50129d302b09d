//! The nodes that share a label, and their totals.

use std::sync::Arc;

use crate::{Change, Cluster, Error, LabelSource, PartitionKey, Resources, Totals};

pub(crate) struct Partition {
    pub name: Arc<str>,
    pub exclusive: bool,
    /// False once its label has been removed.
    pub exists: bool,
    pub totals: Totals,
}

impl Partition {
    pub fn new(name: &str, exclusive: bool) -> Self {
        Partition { name: name.into(), exclusive, exists: true, totals: Totals::default() }
    }

    pub fn as_change(&self, partition: PartitionKey) -> Change {
        Change::PartitionSet { partition, name: self.name.clone(), exclusive: self.exclusive }
    }
}

impl Cluster {
    pub(crate) fn find_partition(&self, label: &str) -> Result<PartitionKey, Error> {
        let existing = || self.partitions.iter().filter(|(_, partition)| partition.exists);
        if let Some((key, _)) = existing().find(|(_, partition)| *partition.name == *label) {
            return Ok(key);
        }
        self.check_labels_enabled()?;
        let known: Vec<_> = existing().skip(1).map(|(_, partition)| &*partition.name).collect();
        let known = if known.is_empty() { "none".into() } else { known.join(", ") };
        Err(Error::InvalidLabel(format!("no label is named {label:?}; this cluster has {known}")))
    }

    pub(crate) fn check_labels_enabled(&self) -> Result<(), Error> {
        match self.settings.label_source {
            LabelSource::Nobody => Err(Error::InvalidLabel("labels are off; set yarn.node-labels.enabled".into())),
            _ => Ok(()),
        }
    }

    pub fn partition_name(&self, key: PartitionKey) -> Option<&str> {
        self.partitions.get(key).map(|partition| &*partition.name)
    }

    pub(crate) fn free(&self) -> Resources {
        self.partitions.values().map(|partition| partition.totals.available()).sum()
    }
}
