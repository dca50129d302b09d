//! The queues as the scheduler has published them. The core enforces their ACLs and limits, and makes none itself.

use std::collections::BTreeMap;
use std::iter::successors;
use std::sync::Arc;

use crate::{AppId, Change, Cluster, Error, LabelSource, PartitionKey, Resources, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum QueueState {
    #[default]
    Running,
    Draining,
    Stopped,
}

/// `plugin.wit` says what each field means.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Queue {
    pub path: String,
    pub leaf: bool,
    pub state: QueueState,
    pub on_demand: bool,
    pub creates_levels: u8,
    pub submit_acl: String,
    pub admin_acl: String,
    pub max_allocation: Option<Resources>,
    pub partitions: Option<Vec<String>>,
    pub default_partition: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueTree(BTreeMap<String, Queue>);

impl FromIterator<Queue> for QueueTree {
    fn from_iter<I: IntoIterator<Item = Queue>>(queues: I) -> Self {
        QueueTree(queues.into_iter().map(|queue| (queue.path.clone(), queue)).collect())
    }
}

impl QueueTree {
    pub fn get(&self, path: &str) -> Option<&Queue> {
        self.0.get(path)
    }

    /// The queue with this full path, or else every queue whose path ends with this name.
    pub fn find(&self, name: &str) -> Vec<&Queue> {
        match self.get(name) {
            Some(queue) => vec![queue],
            None => self.0.values().filter(|queue| QueueTree::is_named(&queue.path, name)).collect(),
        }
    }

    /// Each parent, then its children by name.
    pub fn depth_first(&self) -> Vec<&Queue> {
        let mut queues: Vec<_> = self.0.values().collect();
        queues.sort_by(|a, b| a.path.split('.').cmp(b.path.split('.')));
        queues
    }

    /// Whether `name` is `path` or its last parts.
    pub fn is_named(path: &str, name: &str) -> bool {
        path.strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }

    /// `path`, its parent's, and so on up.
    pub fn lineage(path: &str) -> impl Iterator<Item = &str> {
        successors(Some(path), |path| Some(path.rsplit_once('.')?.0))
    }
}

/// A tree of queues has no leaf for a live application.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the queue {queue} cannot be removed and must stay a leaf while it has applications, such as {app}; stop it and \
     let them end, or move them"
)]
pub struct MissingLeaf {
    pub queue: String,
    pub app: AppId,
}

#[derive(Default)]
pub(crate) struct Queues {
    tree: Arc<QueueTree>,
    /// When an application last left each queue that was made on demand.
    on_demand_used: BTreeMap<String, Time>,
}

impl Queues {
    pub fn get(&self, path: &str) -> Option<&Queue> {
        self.tree.get(path)
    }

    /// A stored application is in this queue. Whether it has to be made again is for today's scheduler to say.
    pub fn restore(&mut self, path: String, now: Time) {
        self.on_demand_used.insert(path, now);
    }

    pub fn on_demand_changes(&self) -> impl Iterator<Item = Change> {
        self.on_demand_used.iter().map(|(path, &last_used)| Change::QueueRestored { path: path.clone(), last_used })
    }
}

impl Cluster {
    pub fn queues(&self) -> &Arc<QueueTree> {
        &self.queues.tree
    }

    /// Takes the whole tree from the scheduler.
    pub fn set_queues(&mut self, queues: QueueTree) {
        let earlier = std::mem::take(&mut self.queues.on_demand_used);
        for queue in queues.0.values().filter(|queue| queue.on_demand) {
            self.queues
                .on_demand_used
                .insert(queue.path.clone(), earlier.get(&queue.path).copied().unwrap_or(self.clock.now()));
        }
        self.queues.tree = Arc::new(queues);
    }

    /// Refuses a tree that has no leaf for some live application.
    pub fn check_queues(&self, queues: &QueueTree) -> Result<(), MissingLeaf> {
        let has_leaf = |path: &str| queues.get(path).is_some_and(|queue| queue.leaf);
        match self.apps.values().map(|app| &app.record).find(|record| !has_leaf(&record.facts.queue)) {
            Some(record) => Err(MissingLeaf { queue: record.facts.queue.clone(), app: record.id }),
            None => Ok(()),
        }
    }

    /// Adds the queues that an admission makes, ahead of the scheduler's next publication.
    pub(crate) fn add_queues(&mut self, queues: Vec<Queue>) {
        for queue in queues {
            self.queues.on_demand_used.entry(queue.path.clone()).or_insert(self.clock.now());
            Arc::make_mut(&mut self.queues.tree).0.entry(queue.path.clone()).or_insert(queue);
        }
    }

    pub(crate) fn note_queue_left(&mut self, path: &str) {
        for path in QueueTree::lineage(path) {
            if let Some(last_used) = self.queues.on_demand_used.get_mut(path) {
                *last_used = self.clock.now();
            }
        }
    }

    pub(crate) fn max_allocation(&self, queue: Option<&Queue>) -> Resources {
        let cluster = self.settings.resources.maximum();
        queue.and_then(|queue| queue.max_allocation).map_or(cluster, |own| own.at_least_zero().min(cluster))
    }

    /// The partition of an ask in `queue` that names `label`, or names none.
    pub(crate) fn ask_partition(&self, queue: Option<&Queue>, label: Option<&str>) -> Result<PartitionKey, Error> {
        let enabled = self.settings.label_source != LabelSource::Nobody;
        let default = queue.filter(|_| enabled).map_or("", |queue| &queue.default_partition);
        let label = label.unwrap_or(default).trim();
        let partition = self.find_partition(label)?;
        if let Some(Queue { path, partitions: Some(allowed), .. }) = queue
            && partition != PartitionKey::DEFAULT
            && !allowed.iter().any(|name| name == label)
        {
            return Err(Error::InvalidLabel(format!("the queue {path} has no access to the label {label}")));
        }
        Ok(partition)
    }
}
