//! Makes the queues that submissions call for, and removes them when they have been idle.
//!
//! A queue is made when an application arrives in it, not when one is admitted, since the host may still refuse.

use heddle_plugin_sdk::scheduler::{PartitionId, View};
use heddle_plugin_sdk::{Time, log};

use crate::Capacity;
use crate::config::{Amounts, Creation, Form, Origin, QueueConfig};
use crate::timers::Timer;
use crate::tree::{Queue, QueueId};

impl Capacity {
    /// The settings of the queues that `missing` names under `parent`, the last of which is a leaf.
    pub(crate) fn plan_queues(&self, parent: QueueId, missing: &[&str]) -> Result<Vec<QueueConfig>, String> {
        let parent = &self.tree[parent].config;
        let path = format!("{}.{}", parent.path, missing.join("."));
        if let (Some(_), &[id]) = (&parent.plan, missing)
            && id.starts_with("reservation_")
        {
            return Ok(vec![self.config.leaf_of_plan(parent, Some(id))]);
        }
        match usize::from(parent.creation.levels()) {
            0 => return Err(format!("there is no queue {path}")),
            levels if levels < missing.len() => {
                let parent = &parent.path;
                return Err(format!("there is no queue {path}, and {parent} makes queues only {levels} level(s) deep"));
            }
            _ => {}
        }
        let mut planned: Vec<QueueConfig> = Vec::new();
        for (depth, name) in (1..).zip(missing) {
            if name.is_empty() || *name == "*" || name.contains(char::is_control) {
                return Err(format!("{name:?} cannot be the name of a queue"));
            }
            planned.push(self.config.child_on_demand(
                planned.last().unwrap_or(parent),
                name,
                depth == missing.len(),
            )?);
        }
        Ok(planned)
    }

    /// Checks that a parent can take another child. A queue that is only being restored is not held to this.
    pub(crate) fn check_room_for(&self, parent: &Queue, child: &QueueConfig) -> Result<(), String> {
        let refuse = |cause: String, property: &str| {
            let key = self.config.queue_key(&parent.config, property);
            Err(format!("queue {} cannot be made: {} {cause} ({key})", child.path, parent.config.path))
        };
        let capacity = |queue: &QueueConfig| queue.partitions.quota("").capacity;
        let (siblings, full) = (parent.children.len(), |most| format!("already has {most} queues"));
        let unweighted = |&sibling: &QueueId| {
            let sibling = &self.tree[sibling].config;
            !sibling.on_demand() && capacity(sibling).form != Form::Weight && capacity(sibling) != Amounts::NONE
        };
        let above = &parent.parts[PartitionId::DEFAULT].due;
        match parent.config.creation {
            Creation::Managed { max_queues, .. } if siblings >= max_queues as usize => {
                refuse(full(max_queues), "auto-create-child-queue.max-queues")
            }
            Creation::Managed { strict: true, .. }
                if (siblings + 1) as f64 * self.part_of_parent(&capacity(child), above) > 1.0005 =>
            {
                refuse("has no capacity left".into(), "auto-create-child-queue.fail-on-exceeding-parent-capacity")
            }
            Creation::Flexible { max_queues, .. } if siblings >= max_queues as usize => {
                refuse(full(max_queues), "auto-queue-creation-v2.max-queues")
            }
            Creation::Flexible { .. } if self.config.legacy && parent.children.iter().any(unweighted) => {
                refuse("has children whose capacities are not weights".into(), "auto-queue-creation-v2.enabled")
            }
            _ => Ok(()),
        }
    }

    /// The leaf with this full path, made if need be.
    pub(crate) fn leaf_for(&mut self, view: &View, path: &str) -> Option<QueueId> {
        let (mut queue, missing) = self.tree.nearest(path)?;
        if missing.is_empty() {
            return self.tree[queue].config.leaf.then_some(queue);
        }
        let planned = self.plan_queues(queue, &missing).map_err(log::warn).ok()?;
        self.pools.regrouped.insert(queue);
        for config in planned {
            queue = self.tree.insert(config, view.now()).map_err(log::warn).ok()?;
            self.pools.regrouped.insert(queue);
            self.queues_changed = true;
        }
        Some(queue)
    }

    /// The host keeps only paths, so a restored queue is taken for a leaf until one turns up beneath it.
    pub(crate) fn restore_queue(&mut self, view: &View, path: &str, last_used: Time) {
        if let Some((above, missing)) = self.tree.nearest(path)
            && !missing.is_empty()
            && self.tree[above].config.origin == Origin::Flexible
            && self.tree[above].config.leaf
            && self.tree[above].app_count == 0
        {
            self.remove_queue(view, above);
        }
        if let Some(leaf) = self.leaf_for(view, path) {
            self.set_last_used(leaf, last_used);
        }
    }

    /// Follows the coming or going of the application with this `sequence`.
    pub(crate) fn note_use(&mut self, view: &View, leaf: QueueId, sequence: u64) {
        let queue = &self.tree[leaf];
        let is_oldest = queue.apps.first().is_none_or(|&(oldest, _)| sequence <= oldest);
        if queue.config.origin == Origin::Managed && is_oldest {
            self.pools.regrouped.extend(queue.parent);
        }
        self.set_last_used(leaf, view.now());
    }

    fn set_last_used(&mut self, leaf: QueueId, time: Time) {
        let queue = &mut self.tree[leaf];
        if queue.config.removed_when_idle {
            self.timers.cancel(queue.last_used + self.config.idle_queue_ms, Timer::IdleQueue(leaf));
            queue.last_used = time;
            if queue.app_count == 0 {
                self.timers.set(time + self.config.idle_queue_ms, Timer::IdleQueue(leaf));
            }
        }
    }

    /// Removes an idle leaf, and the parents that were made for it alone.
    pub(crate) fn remove_if_idle(&mut self, view: &View, leaf: QueueId) {
        let expired = |queue: &&Queue| queue.config.leaf && queue.last_used + self.config.idle_queue_ms <= view.now();
        let mut next = self.tree.get(leaf).filter(expired).map(|queue| queue.id);
        while let Some(queue) = next.map(|id| &self.tree[id])
            && queue.config.removed_when_idle
            && queue.app_count == 0
            && queue.children.is_empty()
        {
            next = queue.parent;
            self.remove_queue(view, queue.id);
        }
    }

    fn remove_queue(&mut self, view: &View, queue: QueueId) {
        // Its handle will be given out again, so it must first have left every line.
        self.refresh_order(view);
        self.pools.regrouped.extend(self.tree[queue].parent);
        self.tree.remove(queue);
        self.queues_changed = true;
    }
}
