//! Describes the queues, their shares, an application's headroom and why it waits. Only this may look at every node.

use heddle_plugin_sdk::scheduler::{App, AppId, Ask, Distance, PartitionId, Reason, Resources, Share, View, why};

use crate::Fair;
use crate::config::{Policy, QueueConfig, key};
use crate::tree::{MAX_LEVELS_ON_DEMAND, Queue};

pub fn describe(config: &QueueConfig) -> heddle_plugin_sdk::Queue {
    heddle_plugin_sdk::Queue {
        on_demand: config.on_demand,
        creates_levels: if config.leaf { 0 } else { MAX_LEVELS_ON_DEMAND },
        submit_acl: config.submit_acl.clone(),
        admin_acl: config.admin_acl.clone(),
        max_allocation: config.max_allocation.map(|amounts| amounts.of(&Resources::ZERO).into()).unwrap_or_default(),
        ..heddle_plugin_sdk::Queue::open(&config.path, config.leaf)
    }
}

impl Fair {
    /// A queue's guarantee is YARN's steady fair share: what it would have if every queue wanted more.
    pub(crate) fn describe_shares(&self) -> Vec<Share> {
        let steady = self.divide(|_| true);
        let maximum =
            |queue: &Queue| self.tree.lineage(queue.id).fold(self.total, |most, it| most.zip(it.max, i64::min));
        let part = |own: Resources, whole: Resources| {
            (whole.memory_mb() > 0).then(|| own.memory_mb() as f64 / whole.memory_mb() as f64)
        };
        let describe = |parent: &Queue, queue: &Queue, weights: f64| Share {
            queue: queue.config.path.clone(),
            partition: PartitionId::DEFAULT,
            guaranteed: steady[&queue.id],
            maximum: maximum(queue),
            capacity: part(steady[&queue.id], steady[&parent.id]).unwrap_or(queue.config.weight / weights.max(1e-9)),
            max_capacity: part(maximum(queue), maximum(parent)).unwrap_or(1.0),
        };
        let mut shares = Vec::new();
        for parent in self.tree.all() {
            let children = parent.children.iter().map(|&child| &self.tree[child]);
            let weights = children.clone().map(|child| child.config.weight).sum();
            shares.extend(parent.parent.is_none().then(|| describe(parent, parent, parent.config.weight)));
            shares.extend(children.map(|child| describe(parent, child, weights)));
        }
        shares
    }

    /// As in YARN: what the leaf lacks of its fair share, in the resources that its policy divides.
    pub(crate) fn headroom_of(&self, app: AppId) -> Resources {
        let Some(leaf) = self.apps.get(app).map(|account| &self.tree[account.leaf]) else { return Resources::ZERO };
        let left = self.tree.lineage(leaf.id).fold(self.total, |most, it| most.zip(it.max - it.used, i64::min));
        let is_divided = |kind| kind == 0 || leaf.config.policy == Policy::Drf;
        let owed = |kind| if is_divided(kind) { leaf.fair_share[kind] - leaf.used[kind] } else { left[kind] };
        self.calculator.each(|kind| left[kind].min(owed(kind)).max(0))
    }

    pub(crate) fn why_waiting(&self, view: &View, app: &App) -> Option<Reason> {
        let Some(account) = self.apps.get(app.id) else {
            return Some(Reason::new("no-queue", format!("Its queue {} is not a leaf.", app.queue), &self.config.file));
        };
        if !account.running {
            return self.explain_app_limit(app);
        }
        let ask = why::first_ask(view, app)?;
        let nodes = match why::nodes_for(view, &self.calculator, ask) {
            Ok(nodes) => nodes,
            Err(reason) => return Some(reason),
        };
        let reason = (self.explain_master_share(ask).or_else(|| self.explain_maximum(ask)))
            .or_else(|| why::gang(view, &self.calculator, &self.gangs, ask, &key("gang-gathering-timeout-ms")))
            .or_else(|| self.explain_claims(view, ask))
            .or_else(|| why::room(view, &self.calculator, ask, &nodes, |node| node.hold.is_some()));
        reason.or_else(|| {
            let (reach, until) = self.reach(view, ask);
            let message = format!("It waits another {} ms for a node near its data.", until? - view.now());
            let level = if reach == Distance::Host { "node" } else { "rack" };
            Some(Reason::new("locality", message, key(&format!("locality.threshold.{level}"))))
        })
    }

    /// Without the resources that it does not limit.
    pub(crate) fn show_maximum(&self, queue: &Queue) -> String {
        let limited = queue.max.map(|amount| if amount > i64::MAX / 8 { -1 } else { amount });
        let amounts = self.config.types.iter().enumerate().filter(|&(kind, _)| limited[kind] >= 0);
        let unit = |kind: usize| if kind == 0 { "MiB" } else { &self.config.types[kind].name };
        amounts.map(|(kind, _)| format!("{} {}", limited[kind], unit(kind))).collect::<Vec<_>>().join(" + ")
    }

    fn explain_maximum(&self, ask: &Ask) -> Option<Reason> {
        let size = if self.gangs.has_turn(ask) { ask.size } else { ask.size * ask.count };
        let queue = self.over_maximum(ask, &size)?;
        let [used, size] = [queue.used, size].map(|amount| why::show(&self.calculator, &amount));
        let (path, most) = (&queue.config.path, self.show_maximum(queue));
        let message = format!("Queue {path} uses {used} of its maximum of {most}, and it needs {size}.");
        Some(Reason::new("queue-maximum", message, self.config.queue_setting(&queue.config, "maxResources")))
    }

    fn explain_claims(&self, view: &View, ask: &Ask) -> Option<Reason> {
        self.preemption.claims.keys().find(|&&node| view[node].hold.is_some_and(|hold| hold.ask == ask.id))?;
        let size = why::show(&self.calculator, &ask.size);
        let message = format!("Other containers are being preempted to make room for its {size}.");
        Some(Reason::new("preempting", message, key("waitTimeBeforeKill")))
    }
}
