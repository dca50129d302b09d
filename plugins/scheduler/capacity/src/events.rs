//! Turns each of the host's changes into entries in the accounts. No decision is made here.

use heddle_plugin_sdk::scheduler::{App, AppId, Event, Node, NodeId, PartitionId, Resources, View};

use crate::Capacity;

impl Capacity {
    pub(crate) fn hear(&mut self, view: &View, event: &Event) {
        self.rooms.hear(view, event);
        self.gangs.hear(event);
        if let Event::AskGang(ask) | Event::AskCount { ask, .. } = *event
            && view[ask].gang.is_some()
        {
            self.gang_lines.to_review.insert(ask);
        }
        match *event {
            Event::PartitionSet(id) => self.set_partition(view, id, &view[id].name, !view[id].exclusive),
            Event::PartitionRemoved(ref partition) => self.set_partition(view, partition.id, &partition.name, false),
            Event::NodeAdded(node) => {
                self.add_node(&view[node]);
                self.pools.resized.insert(view[node].partition);
            }
            Event::NodeChanged { node, old_size, old_partition, .. } => {
                self.change_node(view, &view[node], old_partition);
                if (old_size, old_partition) != (view[node].size, view[node].partition) {
                    self.pools.resized.extend([old_partition, view[node].partition]);
                }
            }
            Event::NodeRemoved(ref node) => {
                self.forget_hold(node.id);
                self.forget_claims_on(node.id);
                self.pools.resized.insert(node.partition);
            }
            Event::AppAdded(app) => self.add_app(view, &view[app]),
            Event::AppChanged { app, ref old_queue, .. } => self.change_app(view, &view[app], old_queue),
            Event::AppAvoids(app) => view[app].asks().for_each(|ask| {
                self.review_holds(ask);
                self.wake_ask(ask);
            }),
            Event::AppRemoved(ref app) => self.leave(view, app),
            Event::AskAdded(ask) => self.add_ask(view, ask),
            // A gang borrows in no other partition, so it belongs in fewer lanes.
            Event::AskGang(ask) if self.asks.get(ask).is_none_or(|counted| !counted.may_borrow) => {}
            Event::AskTerms(ask) | Event::AskGang(ask) => {
                self.remove_ask(ask);
                self.add_ask(view, ask);
            }
            Event::AskCount { ask, .. } if self.asks.get(ask).is_some() => {
                self.recount_ask(ask, view[ask].count);
                self.review_surplus_holds(ask);
                self.wake_ask(ask);
            }
            Event::AskLocality(ask) => {
                self.review_holds(ask);
                self.wake_ask(ask);
            }
            Event::AskRemoved(ref ask) => {
                self.remove_ask(ask.id);
                self.retry_activation_soon(view.now());
            }
            Event::ContainerAdded(id) => self.use_room(view, view[id].app, view[id].node, view[id].size),
            Event::ContainerResized { container: id, old_size } => {
                self.use_room(view, view[id].app, view[id].node, view[id].size - old_size);
            }
            Event::ContainerRemoved(ref container) => {
                self.use_room(view, container.app, container.node, Resources::ZERO - container.size);
                self.preemption.notice_ended(container.id);
                self.retry_activation_soon(view.now());
            }
            Event::HoldSet(node) | Event::HoldRemoved { node, .. } => {
                self.record_hold(view, node);
                self.holds.review(node);
            }
            Event::NoticeSet(container) => self.preemption.notice_began(container),
            Event::NoticeRemoved(container) => self.preemption.notice_ended(container),
            Event::QueueRestored { ref path, last_used } => self.restore_queue(view, path, last_used),
            Event::ReservationSet(ref reservation) => self.reservations.set(reservation),
            Event::ReservationRemoved(ref id) => self.reservations.remove(id),
            Event::AskClass(ask) => self.reclassify_ask(view, ask),
            Event::VerdictSet { node, veto_changed: true, .. } | Event::VerdictsRenewed(node) => {
                self.holds.review(node)
            }
            Event::Rerank => self.rerank_all(view),
            _ => {}
        }
    }

    fn set_partition(&mut self, view: &View, id: PartitionId, label: &str, lends: bool) {
        let pool = &mut self.pools.each[id];
        pool.label = label.into();
        self.pools.resized.insert(id);
        let lends = lends && id != PartitionId::DEFAULT;
        if std::mem::replace(&mut pool.lends, lends) != lends {
            for ask in view.asks().values().map(|ask| ask.id) {
                if self.asks.get(ask).is_some() {
                    self.open_lanes(ask);
                    self.wake_ask(ask);
                }
            }
        }
    }

    fn add_node(&mut self, node: &Node) {
        self.update_room(node);
        self.holds.review(node.id);
    }

    fn change_node(&mut self, view: &View, node: &Node, old_partition: PartitionId) {
        self.add_node(node);
        if node.partition != old_partition {
            for container in node.containers.iter().map(|&container| &view[container]) {
                self.charge_app(container.app, old_partition, Resources::ZERO - container.size);
                self.charge_app(container.app, node.partition, container.size);
            }
        }
    }

    fn add_app(&mut self, view: &View, app: &App) {
        if let Some(leaf) = self.leaf_for(view, &app.queue) {
            self.join(view, app, leaf);
        }
    }

    fn change_app(&mut self, view: &View, app: &App, old_queue: &str) {
        match self.apps.get_mut(app.id) {
            Some(account) if app.queue == old_queue && app.active == account.active => {
                let queue = &mut self.tree[account.leaf];
                queue.waiting.remove(app.id, account);
                account.priority = app.priority;
                if !account.active {
                    queue.waiting.insert(app.id, account);
                }
                self.rerank_app(app.id);
            }
            _ => {
                self.leave(view, app);
                self.add_app(view, app);
            }
        }
    }

    fn use_room(&mut self, view: &View, app: AppId, node: NodeId, amount: Resources) {
        self.charge_app(app, view[node].partition, amount);
        self.update_room(&view[node]);
        self.holds.review(node);
    }

    fn rerank_all(&mut self, view: &View) {
        view.apps().values().for_each(|app| self.rerank_app(app.id));
        for queue in self.tree.downwards() {
            self.pools.ids().for_each(|partition| self.rerank_queue(queue, partition));
        }
    }
}
