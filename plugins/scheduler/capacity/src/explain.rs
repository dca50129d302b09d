//! Says why an application waits, by the same tests that hold it back. Only this may look at every node.

use heddle_plugin_sdk::scheduler::{AppId, Ask, Node, Reason, Resources, View};

use crate::Capacity;
use crate::activation::Gate;
use crate::books::Account;
use crate::calculator::Kinds;
use crate::config::label_property;
use crate::limits::Among;
use crate::locality::distance;
use crate::tree::Queue;

fn reason(cause: &str, message: String, setting: String) -> Reason {
    Reason { cause: cause.into(), message, setting }
}

impl Capacity {
    pub(crate) fn why_waiting(&self, view: &View, app: AppId) -> Option<Reason> {
        let app = view.apps().get(app)?;
        let Some(account) = self.apps.get(app.id) else {
            return Some(reason("no-queue", format!("Its queue {} is not a leaf.", app.queue), String::new()));
        };
        if !account.active {
            return self.gate(account).map(|gate| self.explain_gate(account, gate));
        }
        let ask = app.asks().map(|ask| &view[ask]).find(|ask| ask.count > 0)?;
        let nodes: Vec<_> = self.partitions_for(ask.id).collect();
        let nodes = view.nodes().values().filter(|node| node.open && nodes.contains(&node.partition)).collect();
        Some(match self.nodes_that_could_serve(view, ask, nodes) {
            Ok(nodes) => {
                self.explain_limit(account, ask).unwrap_or_else(|| self.explain_room(view, account, ask, &nodes))
            }
            Err(reason) => reason,
        })
    }

    fn explain_gate(&self, account: &Account, gate: Gate) -> Reason {
        let (leaf, user) = (&self.tree[account.leaf], &self.users[account.user]);
        let (path, name, partition) = (&leaf.config.path, &user.name, account.master_partition);
        let share_key = || {
            let property = label_property(&self.pools[partition].label, "maximum-am-resource-percent");
            self.config.queue_key(&leaf.config, &property)
        };
        let masters = |whose: String, used: &Resources, limit: &Resources| {
            let (used, limit, size) = (self.show(used), self.show(limit), self.show(&account.master_size));
            format!("{whose} take {used} of the {limit} allowed, and its own needs {size}.")
        };
        match gate {
            Gate::QueueParallel { queue, most } => {
                let config = &self.tree[queue].config;
                let message = format!("Queue {} already runs its maximum of {most} applications.", config.path);
                reason("parallel-applications", message, self.config.queue_key(config, "max-parallel-apps"))
            }
            Gate::UserParallel { most } => {
                let message = format!("User {name} already runs the maximum of {most} applications.");
                reason(
                    "user-parallel-applications",
                    message,
                    self.config.key(&format!("user.{name}.max-parallel-apps")),
                )
            }
            Gate::QueueMasters { limit } => {
                let message = masters(format!("The AMs in queue {path}"), &leaf.parts[partition].masters, &limit);
                reason("am-share", message, share_key())
            }
            Gate::UserMasters { limit } => {
                let message =
                    masters(format!("The AMs of {name} in queue {path}"), &user.parts[partition].masters, &limit);
                reason("user-am-share", message, share_key())
            }
        }
    }

    /// Narrows the open nodes to those that would do if they were empty.
    fn nodes_that_could_serve<'a>(
        &self,
        view: &View,
        ask: &Ask,
        mut nodes: Vec<&'a Node>,
    ) -> Result<Vec<&'a Node>, Reason> {
        let mut narrow = |cause, message: String, keep: &dyn Fn(&Node) -> bool| {
            nodes.retain(|node| keep(node));
            if nodes.is_empty() { Err(reason(cause, message, String::new())) } else { Ok(()) }
        };
        let (place, size) = (self.partition_name(ask), self.show(&ask.size));
        narrow("no-nodes", format!("No usable node is in {place}."), &|_| true)?;
        let large = |node: &Node| self.config.calculator.fits(&ask.size, &node.size);
        narrow("no-node-large-enough", format!("No node in {place} is as large as {size}."), &large)?;
        narrow("locality", "No usable node is on the hosts or racks that it insists on.".into(), &|node| {
            ask.accepts(node)
        })?;
        narrow("avoided", "It avoids every node that could run it.".into(), &|node| view.allows(ask.id, node.id))?;
        Ok(nodes)
    }

    fn explain_limit(&self, account: &Account, ask: &Ask) -> Option<Reason> {
        let (demand, leaf, user) = (&self.asks[ask.id], &self.tree[account.leaf], &self.users[account.user]);
        if !demand.holds.is_empty() || demand.claims > 0 {
            return None;
        }
        let at_maximum = |queue: &Queue, ending: String| {
            let (part, path) = (&queue.parts[ask.partition], &queue.config.path);
            let (used, maximum) = (self.show(&part.used), self.show(&part.due.maximum));
            let property = label_property(&self.pools[ask.partition].label, "maximum-capacity");
            let message = format!("Queue {path} uses {used} of its maximum of {maximum}, and {ending}.");
            reason("queue-maximum", message, self.config.queue_key(&queue.config, &property))
        };
        if let Some((queue, _)) = self.over_maximum(leaf.id, ask.partition, &ask.size, &Resources::ZERO) {
            return Some(at_maximum(queue, format!("the next container needs {}", self.show(&ask.size))));
        }
        if self.over_user_limit(user.id, demand.into()).is_some() {
            let limit = self.user_limit(leaf.id, demand.into(), Among::Asking);
            let amount = self.show(&limit.amount.map(|amount| (amount as f64 * user.weight) as i64));
            let (name, used, path) = (&user.name, self.show(&user.parts[ask.partition].used), &leaf.config.path);
            let message = format!("User {name} uses {used} in queue {path}, above the limit of {amount}.");
            let property = if limit.by_factor { "user-limit-factor" } else { "minimum-user-limit-percent" };
            return Some(reason("user-limit", message, self.config.queue_key(&leaf.config, property)));
        }
        let stalled =
            self.tree.lineage(leaf.id).find(|queue| queue.parts[ask.partition].stalled.overlaps(demand.needs))?;
        Some(at_maximum(stalled, "the rest is kept for a larger container that comes first".into()))
    }

    fn explain_room(&self, view: &View, account: &Account, ask: &Ask, nodes: &[&Node]) -> Reason {
        let (calculator, demand, size) = (&self.config.calculator, &self.asks[ask.id], self.show(&ask.size));
        let roomy: Vec<_> = nodes.iter().filter(|node| calculator.fits(&ask.size, &node.free())).collect();
        let free: Resources = nodes.iter().map(|node| node.free().map(|amount| amount.max(0))).sum();
        let reach = self.reach(view, ask);
        let plain = |cause, message| reason(cause, message, String::new());
        if demand.claims > 0 {
            plain("preempting", format!("Other containers are being preempted to make room for its {size}."))
        } else if let Some(&node) = demand.holds.first() {
            plain(
                "fragmentation",
                format!("No node has {size} free; {} is kept for it as it empties.", view[node].host),
            )
        } else if roomy.iter().any(|node| !self.is_withheld(node) && distance(ask, node) > reach.distance) {
            let wait_ms = reach.widens_at.unwrap_or_default().saturating_sub(view.now());
            let message = format!("It waits another {wait_ms} ms for a node near its data.");
            reason("locality", message, self.config.key("node-locality-delay"))
        } else if roomy.iter().any(|node| !self.is_withheld(node)) {
            plain(
                "turn",
                format!("It has room, and waits for its turn in queue {}.", self.tree[account.leaf].config.path),
            )
        } else if !roomy.is_empty() {
            plain("held", format!("Each node that has {size} free is kept for another container."))
        } else if calculator.fits(&ask.size, &free) {
            plain("fragmentation", format!("{} is free in all, but no one node has {size}.", self.show(&free)))
        } else {
            let (place, free) = (self.partition_name(ask), self.show(&free));
            plain(
                "cluster-full",
                format!("It needs {size}, and the nodes that it can use in {place} have {free} free."),
            )
        }
    }

    fn partition_name(&self, ask: &Ask) -> String {
        match self.pools[ask.partition].label.as_str() {
            "" => "the default partition".into(),
            label => format!("partition {label}"),
        }
    }

    /// The resources that count, such as `2048 MiB + 2 vcores`.
    fn show(&self, amount: &Resources) -> String {
        let present: Kinds = self.config.calculator.needs(amount);
        let others = present
            .iter()
            .filter(|&kind| kind > 0)
            .map(|kind| format!(" + {} {}", amount[kind], self.config.types[kind].name));
        format!("{} MiB{}", amount.memory_mb(), others.collect::<String>())
    }
}
