//! The queues, their places in the tree, and their running totals.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};

use heddle_plugin_sdk::Time;
use heddle_plugin_sdk::scheduler::{AppId, Resources};

use crate::config::{Defaults, QueueConfig};
use crate::order::Rank;

/// A queue that was made on demand goes about this long after its last application.
const IDLE_MS: u64 = 10_000;
pub const MAX_LEVELS_ON_DEMAND: u8 = 32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueId(pub u32);

pub const ROOT: QueueId = QueueId(0);

pub struct Queue {
    pub id: QueueId,
    pub config: QueueConfig,
    pub parent: Option<QueueId>,
    pub children: Vec<QueueId>,
    /// A leaf's applications by their sequence.
    pub apps: BTreeSet<(u64, AppId)>,
    /// The applications in and beneath it that have started.
    pub running: u32,
    pub used: Resources,
    pub pending: Resources,
    pub masters: Resources,
    /// For the cluster's present size.
    pub min: Resources,
    pub max: Resources,
    /// Its part of the cluster among the queues that run something.
    pub fair_share: Resources,
    /// The children or applications that want more, and where it stands in its parent's line.
    pub line: BTreeSet<(Rank, u32)>,
    pub listed: Option<Rank>,
}

#[derive(Default)]
pub struct Tree {
    queues: Vec<Option<Queue>>,
    vacant: Vec<QueueId>,
    by_path: BTreeMap<String, QueueId>,
    pub next_sweep: Option<Time>,
    /// Whether the host's list of queues is out of date.
    changed: bool,
}

impl Tree {
    pub fn new(queues: Vec<QueueConfig>) -> Tree {
        let mut tree = Tree::default();
        queues.into_iter().for_each(|queue| _ = tree.insert(queue, &Resources::ZERO));
        tree
    }

    fn insert(&mut self, config: QueueConfig, total: &Resources) -> QueueId {
        let parent = config.path.rsplit_once('.').map(|(parent, _)| self.by_path[parent]);
        let id = self.vacant.pop().unwrap_or_else(|| {
            self.queues.push(None);
            QueueId(self.queues.len() as u32 - 1)
        });
        self.by_path.insert(config.path.clone(), id);
        parent.into_iter().for_each(|parent| self[parent].children.push(id));
        let (children, apps, line) = Default::default();
        let [used, pending, masters, min, max, fair_share] = [Resources::ZERO; 6];
        let (running, listed) = (0, None);
        let queue = Queue {
            id,
            config,
            parent,
            children,
            apps,
            running,
            used,
            pending,
            masters,
            min,
            max,
            fair_share,
            line,
            listed,
        };
        self.queues[id.0 as usize].insert(queue).resize(total);
        id
    }

    pub fn at(&self, path: &str) -> Option<&Queue> {
        self.by_path.get(path).map(|&id| &self[id])
    }

    /// Each before its children.
    pub fn all(&self) -> impl DoubleEndedIterator<Item = &Queue> {
        self.by_path.values().map(|&id| &self[id])
    }

    /// The queue and its ancestors, upwards.
    pub fn lineage(&self, id: QueueId) -> impl Iterator<Item = &Queue> {
        std::iter::successors(Some(&self[id]), |queue| self.queues[queue.parent?.0 as usize].as_ref())
    }

    pub fn for_lineage(&mut self, mut id: QueueId, mut change: impl FnMut(&mut Queue)) {
        change(&mut self[id]);
        while let Some(parent) = self[id].parent {
            id = parent;
            change(&mut self[id]);
        }
    }

    /// The queues that would have to be made for `path` to be a leaf, beneath the deepest one that there is.
    pub fn plan(&self, defaults: &Defaults, path: &str) -> Result<(QueueId, Vec<QueueConfig>), String> {
        let mut ends = [path.len()].into_iter().chain(path.rmatch_indices('.').map(|(dot, _)| dot));
        let nearest = ends.find_map(|end| self.at(&path[..end])).ok_or_else(|| format!("there is no queue {path}"))?;
        let (own, names) = (&nearest.config, path[nearest.config.path.len()..].split('.').skip(1));
        let names: Vec<_> = names.collect();
        // The host keeps only the paths of queues made on demand, so an empty one may yet turn out to be a parent.
        let can_be_parent = !own.leaf || (own.on_demand && nearest.apps.is_empty());
        if names.is_empty() && !own.leaf {
            return Err(format!("queue {path} is a parent, and only a leaf takes applications"));
        } else if !names.is_empty() && !can_be_parent {
            return Err(format!("queue {path} cannot be made, since {} is a leaf", own.path));
        } else if names.len() > MAX_LEVELS_ON_DEMAND.into() {
            return Err(format!("a submission can make queues at most {MAX_LEVELS_ON_DEMAND} levels deep"));
        } else if let Some(name) =
            names.iter().find(|it| it.is_empty() || it.trim() != **it || it.contains(char::is_control))
        {
            return Err(format!("{name:?} cannot be the name of a queue"));
        }
        let mut planned = Vec::<QueueConfig>::new();
        for (position, name) in names.iter().enumerate() {
            planned.push(defaults.queue_on_demand(name, planned.last().unwrap_or(own), position + 1 == names.len()));
        }
        Ok((nearest.id, planned))
    }

    /// The leaf with this path, made if need be.
    pub fn leaf_for(&mut self, defaults: &Defaults, path: &str, total: &Resources) -> Option<QueueId> {
        let (nearest, planned) = self.plan(defaults, path).ok()?;
        self[nearest].config.leaf &= planned.is_empty();
        self.changed |= !planned.is_empty();
        Some(planned.into_iter().fold(nearest, |_, config| self.insert(config, total)))
    }

    pub fn sweep_later(&mut self, queue: QueueId, now: Time) {
        if self[queue].config.on_demand {
            self.next_sweep.get_or_insert(now + IDLE_MS);
        }
    }

    /// Removes the empty queues that were made on demand, if it is time. Says whether any queue has come or gone.
    pub fn sweep(&mut self, now: Time) -> bool {
        if self.next_sweep.take_if(|time| *time <= now).is_some() {
            for id in self.all().rev().filter(|queue| queue.config.on_demand).map(|it| it.id).collect::<Vec<_>>() {
                let is_empty = |queue: &mut Queue| queue.apps.is_empty() && queue.children.is_empty();
                if let Some(queue) = self.queues[id.0 as usize].take_if(is_empty) {
                    self.by_path.remove(&queue.config.path);
                    queue.parent.into_iter().for_each(|parent| self[parent].children.retain(|&child| child != id));
                    self.vacant.push(id);
                    self.changed = true;
                }
            }
        }
        std::mem::take(&mut self.changed)
    }
}

impl Queue {
    pub fn resize(&mut self, total: &Resources) {
        self.min = self.config.min.of(total);
        self.max = self.config.max.of(total).zip(self.min, i64::max);
    }
}

impl Index<QueueId> for Tree {
    type Output = Queue;

    fn index(&self, id: QueueId) -> &Queue {
        self.queues[id.0 as usize].as_ref().expect("a queue outlives its applications and children")
    }
}

impl IndexMut<QueueId> for Tree {
    fn index_mut(&mut self, id: QueueId) -> &mut Queue {
        self.queues[id.0 as usize].as_mut().expect("a queue outlives its applications and children")
    }
}
