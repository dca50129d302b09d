//! Decides which leaf takes a submission, at what priority and for how long. It changes nothing.

use heddle_plugin_sdk::Submission;
use heddle_plugin_sdk::scheduler::{Admission, App, AppId, PartitionId, ROUNDING, View};

use crate::Capacity;
use crate::config::{Form, Origin, QueueConfig};
use crate::report::describe;
use crate::tree::{Queue, QueueId, ROOT};

impl Capacity {
    pub(crate) fn decide_admission(
        &self,
        view: &View,
        submission: &Submission,
        existing: Option<AppId>,
    ) -> Result<Admission, String> {
        let existing = existing.and_then(|app| view.apps().get(app));
        let path = self.full_path(submission.queue.trim())?;
        let plan = self.tree.at(&path).map(|queue| &self.tree[queue].config).filter(|queue| queue.plan.is_some());
        let path = plan.map_or(path, QueueConfig::unreserved_path);
        let (nearest, missing) = self.tree.nearest(&path).ok_or_else(|| format!("there is no queue {path}"))?;
        let planned = if missing.is_empty() { Vec::new() } else { self.plan_queues(nearest, &missing)? };
        let queue = planned.last().unwrap_or(&self.tree[nearest].config);
        if !queue.leaf {
            return Err(format!("queue {path} is a parent, and only a leaf takes applications"));
        }
        if existing.is_none_or(|app| app.queue != path) {
            if queue.stopped {
                return Err(format!("queue {path} is stopped ({})", self.config.queue_key(queue, "state")));
            }
            if queue.origin == Origin::Reserved && !self.reservations.has_leaf(&path) {
                return Err(format!("{} is over, or is no reservation of this queue", queue.name()));
            }
            match planned.first() {
                Some(child) => self.check_room_for(&self.tree[nearest], child)?,
                None => self.check_app_counts(&self.tree[nearest], &submission.user)?,
            }
        }
        if existing.is_none() && self.tree[ROOT].app_count >= self.config.max_apps {
            let (most, key) = (self.config.max_apps, self.config.key("maximum-applications"));
            return Err(format!("the cluster already has its maximum of {most} applications ({key})"));
        }
        let asked_lifetime_s = submission.lifetime_s.filter(|&seconds| seconds > 0).or(queue.default_lifetime_s);
        Ok(Admission {
            priority: self.priority_for(queue, submission, existing)?,
            lifetime_s: asked_lifetime_s.into_iter().chain(queue.max_lifetime_s).min(),
            max_lifetime_s: queue.max_lifetime_s,
            new_queues: planned.iter().map(|queue| describe(queue, false)).collect(),
            queue: path,
        })
    }

    /// The first part of a name may be the last part of any queue's path, if only one queue has it.
    fn full_path(&self, name: &str) -> Result<String, String> {
        let (first, rest) = name.split_at(name.find('.').unwrap_or(name.len()));
        if first == "root" {
            return Ok(name.into());
        }
        let paths: Vec<_> = self.tree.named(first).map(|queue| queue.config.path.as_str()).collect();
        match paths[..] {
            [path] => Ok(format!("{path}{rest}")),
            [] => Err(format!("there is no queue named {name:?}")),
            _ => Err(format!("the queue name {first} is ambiguous: it could be {}", paths.join(" or "))),
        }
    }

    fn check_app_counts(&self, leaf: &Queue, user: &str) -> Result<(), String> {
        // Such a leaf may have no guarantee for now, and YARN does not limit it.
        if matches!(leaf.config.origin, Origin::Managed | Origin::Reserved | Origin::Unreserved) {
            return Ok(());
        }
        let (config, path) = (&leaf.config, &leaf.config.path);
        let key = |property| self.config.queue_key(config, property);
        let most = config.max_apps.unwrap_or_else(|| self.share_of_max_apps(leaf.id));
        if leaf.app_count >= most {
            let key = key("maximum-applications");
            return Err(format!("queue {path} already has its maximum of {most} applications ({key})"));
        }
        let fraction = config.user_factor.map_or(1.0, |factor| factor * config.user_minimum);
        let most = (f64::from(most) * fraction + ROUNDING) as u32;
        if leaf.users.get(user).map_or(0, |&user| self.users[user].app_count) >= most {
            let keys = format!("{}, {}", key("minimum-user-limit-percent"), key("user-limit-factor"));
            return Err(format!("{user} already has one user's maximum of {most} applications in {path} ({keys})"));
        }
        Ok(())
    }

    /// A leaf's part of the cluster's limit, by its largest guarantee in any partition.
    fn share_of_max_apps(&self, leaf: QueueId) -> u32 {
        let (queue, most) = (&self.tree[leaf], f64::from(self.config.max_apps));
        let is_relative =
            |queue: &Queue| matches!(queue.config.partitions.quota("").capacity.form, Form::Percent | Form::Weight);
        // An absolute capacity is no fraction of anything until a node has joined. Outside the legacy mode, YARN says
        // that of every capacity.
        let is_known = self.config.legacy && self.tree.lineage(leaf).all(is_relative);
        if self.pools[PartitionId::DEFAULT].total.memory_mb() == 0 && !is_known {
            return self.config.max_apps;
        }
        let fractions = self.pools.ids().map(|partition| queue.parts[partition].due.absolute_capacity);
        (most * fractions.fold(0.0, f64::max) + ROUNDING) as u32
    }

    fn priority_for(
        &self,
        queue: &QueueConfig,
        submission: &Submission,
        existing: Option<&App>,
    ) -> Result<i32, String> {
        let config = &self.config;
        // A move keeps the priority, whatever the new queue allows.
        if let Some(app) = existing.filter(|app| submission.priority.is_none_or(|priority| priority == app.priority)) {
            return Ok(app.priority);
        }
        let acls = || queue.priority_acls.iter().filter(|acl| config.acls_enabled && acl.covers(submission));
        let default = acls().max_by_key(|acl| acl.max).map_or(queue.default_priority, |acl| acl.default);
        let priority = submission.priority.unwrap_or(default).min(config.max_priority);
        if config.acls_enabled && !queue.priority_acls.is_empty() && !acls().any(|acl| acl.max >= priority) {
            let (user, key) = (&submission.user, config.queue_key(queue, "acl_application_max_priority"));
            return Err(format!("{user} may not use priority {priority} in queue {} ({key})", queue.path));
        }
        let ids = || submission.tags.iter().filter_map(|tag| tag.trim().strip_prefix(&config.workflow_tag_prefix));
        let mut workflows = config.workflows.iter().filter(|workflow| {
            (workflow.queue == queue.path || workflow.queue == queue.name())
                && ids().any(|id| id.eq_ignore_ascii_case(&workflow.id))
        });
        let mapped = existing.is_none() && (config.workflows_override || priority == 0);
        Ok(workflows.next().filter(|_| mapped).map_or(priority, |workflow| workflow.priority.min(config.max_priority)))
    }
}
