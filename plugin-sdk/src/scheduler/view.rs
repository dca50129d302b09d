//! A copy of the host's ledger, kept current from its changes. It makes no decisions.

use std::collections::BTreeSet;

use super::tags::Tags;
use super::verdicts::Verdicts;
use super::{
    App, AppId, Ask, AskId, ClassId, Container, ContainerId, Gang, Hold, Load, Node, NodeId, Partition, PartitionId,
    Reservation, Resources, Table, VetoGroup,
};
use crate::Time;
use crate::bindings::changes::{self, Change};

/// The cluster as the host sees it. Index it by any handle: `view[node].free()`.
#[derive(Debug, Default)]
pub struct View {
    pub(super) now: Time,
    pub(super) partitions: Table<PartitionId, Partition>,
    pub(super) nodes: Table<NodeId, Node>,
    pub(super) apps: Table<AppId, App>,
    pub(super) asks: Table<AskId, Ask>,
    pub(super) containers: Table<ContainerId, Container>,
    pub(super) tags: Tags,
    pub(super) verdicts: Verdicts,
    gangs: BTreeSet<(Time, AskId)>,
    /// The gangs that have any containers.
    pub(super) begun_gangs: BTreeSet<(Time, AskId)>,
}

/// A change that the view already shows, with whatever the view has lost by it.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// A partition was added, or was described again.
    PartitionSet(PartitionId),
    /// No node is in it. Asks for it may remain.
    PartitionRemoved(Partition),
    /// A node became usable. It has no containers yet.
    NodeAdded(NodeId),
    /// A node's size, partition, rack or attributes changed, or it began or ceased to drain. It keeps its containers.
    NodeChanged {
        /// The node that changed.
        node: NodeId,
        /// Its size before.
        old_size: Resources,
        /// Its partition before.
        old_partition: PartitionId,
        /// Its rack before.
        old_rack: String,
        /// Whether it took new containers before.
        was_open: bool,
    },
    /// [`Node::load`] has moved by enough to matter.
    NodeLoad(NodeId),
    /// Its containers, its hold and the asks that are tied to it have been removed already.
    NodeRemoved(Node),
    /// It comes before any of the application's asks and containers.
    AppAdded(AppId),
    /// It moved with all that it has, or its priority or activation changed.
    AppChanged {
        /// The application that changed.
        app: AppId,
        /// Its queue before.
        old_queue: String,
        /// Its priority before.
        old_priority: i32,
        /// Whether it was active before.
        was_active: bool,
    },
    /// The application's blacklist was replaced.
    AppAvoids(AppId),
    /// Its asks and containers have been removed already.
    AppRemoved(App),
    /// It has no locality, tags or constraint yet. Events for those follow, before the next turn.
    AskAdded(AskId),
    /// An ask is for more or fewer containers.
    AskCount {
        /// The ask that changed.
        ask: AskId,
        /// Its count before.
        old_count: u32,
    },
    /// [`Ask::places`] and [`Ask::relax`] were replaced.
    AskLocality(AskId),
    /// It was used up, withdrawn or rejected. Its holds have been removed already.
    AskRemoved(Ask),
    /// A container that this instance did not allocate. It lowers no ask's count.
    ContainerAdded(ContainerId),
    /// A container grew or shrank, and the sums of its node, application and partition with it.
    ContainerResized {
        /// The container that changed.
        container: ContainerId,
        /// Its size before.
        old_size: Resources,
    },
    /// Its room is free, and its notice has gone with it.
    ContainerRemoved(Container),
    /// A hold that this instance did not make, such as an earlier instance's.
    HoldSet(NodeId),
    /// The host ended a hold, as when its ask wants no more.
    HoldRemoved {
        /// The node that was held.
        node: NodeId,
        /// What it was held for.
        hold: Hold,
    },
    /// A notice of preemption that this instance did not give.
    NoticeSet(ContainerId),
    /// The container is no longer to be preempted.
    NoticeRemoved(ContainerId),
    /// An earlier instance made this queue, or a stored application is in it. Comes before any application.
    QueueRestored {
        /// The queue's full path.
        path: String,
        /// When an application last left it or a queue beneath it, or else when it was made.
        last_used: Time,
    },
    /// An order plugin was replaced, so keys that came from a [`Ranker`](super::Ranker) no longer hold.
    Rerank,
    /// Follows `AskAdded` for an ask that has tags or a constraint, or is a gang.
    AskTerms(AskId),
    /// Follows `AskAdded` for a gang, and comes again when the gang loses containers.
    AskGang(AskId),
    /// Follows `ContainerAdded` for a container that has allocation tags.
    ContainerTagged(ContainerId),
    /// A reservation was made or replaced. The view does not keep reservations.
    ReservationSet(Reservation),
    /// The reservation with this id is over, or was deleted.
    ReservationRemoved(String),
    /// A class of asks was added, replaced or removed, with all of its verdicts. `AskClass` follows for its asks.
    ClassChanged(ClassId),
    /// [`Ask::class`] or [`Ask::veto_group`] changed, so other nodes may be vetoed for the ask.
    AskClass(AskId),
    /// The `fit` plugins changed their verdict on one node.
    VerdictSet {
        /// Whose verdict it is.
        class: ClassId,
        /// The node that was judged.
        node: NodeId,
        /// Whether a veto began or ended. If not, only the score changed.
        veto_changed: bool,
    },
    /// A turn has ended in which [`View::awaits_verdict`] kept asks off this node. They may use it in the next.
    VerdictsRenewed(NodeId),
}

macro_rules! tables {
    ($($table:ident: $handle:ty => $record:ty),*) => {$(
        impl View {
            /// All that there are now, by handle.
            pub fn $table(&self) -> &Table<$handle, $record> {
                &self.$table
            }
        }

        impl std::ops::Index<$handle> for View {
            type Output = $record;

            fn index(&self, handle: $handle) -> &$record {
                &self.$table[handle]
            }
        }
    )*};
}

tables!(
    partitions: PartitionId => Partition,
    nodes: NodeId => Node,
    apps: AppId => App,
    asks: AskId => Ask,
    containers: ContainerId => Container
);

impl View {
    /// The time of the host's latest update or turn. It stands still during a call.
    pub fn now(&self) -> Time {
        self.now
    }

    /// The asks that are gangs, the one that has waited longest first.
    pub fn gangs(&self) -> impl Iterator<Item = &Ask> {
        self.gangs.iter().map(|&(_, ask)| &self[ask])
    }

    /// Whether the host would allow `ask` on `node` if there were room. It looks at the ask's count, partition,
    /// locality and constraint, at its application's blacklist, at the vetoes of `fit` plugins, and at whether the node
    /// drains, but not at holds. Panics if a handle names nothing.
    pub fn allows(&self, ask: AskId, node: NodeId) -> bool {
        (self[ask].class.is_none() || (self.score(ask, node).is_some() && !self.awaits_verdict(ask, node)))
            && self.allows_unconstrained(ask, node)
            && self.meets_constraint(&self[ask], &self[node])
    }

    pub(super) fn allows_unconstrained(&self, ask: AskId, node: NodeId) -> bool {
        let (ask, node) = (&self[ask], &self[node]);
        ask.count > 0
            && node.open
            && self.allows_partition(ask, node)
            && ask.accepts(node)
            && !self[ask.app].avoids(node)
    }

    pub(super) fn allows_partition(&self, ask: &Ask, node: &Node) -> bool {
        ask.partition == node.partition || (ask.may_borrow() && !self[node.partition].exclusive)
    }

    /// What a node will have free once its tasks end. AMs stay until their own tasks have run, so waiting for one to
    /// leave could be waiting for ever.
    pub fn room_beside_masters(&self, node: &Node) -> Resources {
        let masters = node.containers.iter().map(|&id| &self[id]).filter(|container| container.master);
        node.size - masters.map(|master| master.size).sum()
    }

    /// Whether the host would grant `ask` on `node` now, with every resource counted. Panics if a handle names nothing.
    pub fn fits(&self, ask: AskId, node: NodeId) -> bool {
        self[ask].size.fits_in(&self[node].free()) && self.allows(ask, node)
    }

    pub(super) fn apply(&mut self, change: Change) -> Option<Event> {
        Some(match change {
            Change::PartitionSet(partition) => self.set_partition(partition),
            Change::PartitionRemoved(id) => Event::PartitionRemoved(self.partitions.remove(PartitionId(id))?),
            Change::NodeSet(node) => self.set_node(node),
            Change::NodeLoad(load) => {
                self.nodes[NodeId(load.node)].load = Load { memory_mb: load.memory_mb, cores: load.cores };
                Event::NodeLoad(NodeId(load.node))
            }
            Change::NodeRemoved(id) => {
                let node = self.nodes.remove(NodeId(id))?;
                self.partitions[node.partition].total -= node.size;
                self.verdicts.forget_node(node.id);
                Event::NodeRemoved(node)
            }
            Change::AppSet(app) => self.set_app(app),
            Change::AppAvoids(avoidance) => {
                self.apps[AppId(avoidance.app)].avoids = avoidance.places.into_iter().collect();
                Event::AppAvoids(AppId(avoidance.app))
            }
            Change::AppRemoved(id) => Event::AppRemoved(self.apps.remove(AppId(id))?),
            Change::AskAdded(ask) => self.add_ask(ask),
            Change::AskCount(new) => {
                Event::AskCount { ask: AskId(new.ask), old_count: self.set_count(AskId(new.ask), new.count) }
            }
            Change::AskLocality(locality) => {
                let ask = &mut self.asks[AskId(locality.ask)];
                ask.places = locality.places.into_iter().map(|place| (place.name.clone(), place)).collect();
                ask.relax = locality.relax;
                Event::AskLocality(ask.id)
            }
            Change::AskRemoved(id) => {
                let ask = self.asks.remove(AskId(id))?;
                let app = &mut self.apps[ask.app];
                app.pending -= ask.size * ask.count;
                app.asks.remove(&(ask.priority, ask.request_id, ask.id));
                self.gangs.remove(&(ask.since, ask.id));
                self.begun_gangs.remove(&(ask.since, ask.id));
                self.verdicts.forget_ask(&ask);
                Event::AskRemoved(ask)
            }
            Change::ContainerAdded(added) => {
                self.add_container(Container {
                    id: ContainerId(added.id),
                    sequence: added.sequence,
                    app: AppId(added.app),
                    node: NodeId(added.node),
                    size: Resources::from(&*added.size),
                    partition: PartitionId(added.partition),
                    priority: added.priority,
                    allocated: added.allocated,
                    expected_run_ms: added.expected_run_ms,
                    master: added.master,
                    noticed: None,
                    tags: None,
                    on_node: 0,
                    in_app: 0,
                });
                Event::ContainerAdded(ContainerId(added.id))
            }
            Change::ContainerResized(resize) => {
                let (id, size) = (ContainerId(resize.container), Resources::from(&*resize.size));
                let old_size = std::mem::replace(&mut self.containers[id].size, size);
                self.charge(self[id].app, self[id].node, size - old_size);
                Event::ContainerResized { container: id, old_size }
            }
            Change::ContainerRemoved(id) => Event::ContainerRemoved(self.remove_container(ContainerId(id))?),
            Change::HoldSet(hold) => {
                self.nodes[NodeId(hold.node)].hold = Some(Hold { ask: AskId(hold.ask), since: hold.since });
                Event::HoldSet(NodeId(hold.node))
            }
            Change::HoldRemoved(id) => {
                Event::HoldRemoved { node: NodeId(id), hold: self.nodes[NodeId(id)].hold.take()? }
            }
            Change::NoticeSet(notice) => {
                self.containers[ContainerId(notice.container)].noticed = Some(notice.since);
                Event::NoticeSet(ContainerId(notice.container))
            }
            Change::NoticeRemoved(id) => {
                self.containers[ContainerId(id)].noticed = None;
                Event::NoticeRemoved(ContainerId(id))
            }
            Change::QueueRestored(queue) => Event::QueueRestored { path: queue.path, last_used: queue.last_used },
            Change::Rerank => Event::Rerank,
            Change::AskTerms(terms) => {
                let ask = &mut self.asks[AskId(terms.ask)];
                (ask.tags, ask.any_of) = ((!terms.tags.is_empty()).then(|| terms.tags.into()), terms.any_of);
                Event::AskTerms(ask.id)
            }
            Change::AskGang(changes::Gang { ask, gathered, since }) => {
                let ask = &mut self.asks[AskId(ask)];
                ask.gang = Some(Gang { gathered, since });
                self.gangs.insert((ask.since, ask.id));
                if gathered > 0 {
                    self.begun_gangs.insert((ask.since, ask.id));
                } else {
                    self.begun_gangs.remove(&(ask.since, ask.id));
                }
                Event::AskGang(ask.id)
            }
            Change::ContainerTagged(tagged) => {
                self.tag_container(ContainerId(tagged.container), tagged.tags.into());
                Event::ContainerTagged(ContainerId(tagged.container))
            }
            Change::ReservationSet(reservation) => Event::ReservationSet(reservation),
            Change::ReservationRemoved(id) => Event::ReservationRemoved(id),
        })
    }

    fn set_partition(&mut self, changes::Partition { id, name, exclusive }: changes::Partition) -> Event {
        let id = PartitionId(id);
        let (total, used) = self.partitions.get(id).map(|old| (old.total, old.used)).unwrap_or_default();
        self.partitions.insert(id, Partition { id, name, exclusive, total, used });
        Event::PartitionSet(id)
    }

    fn set_node(&mut self, new: changes::Node) -> Event {
        let id = NodeId(new.id);
        let mut node = Node {
            id,
            host: new.host,
            rack: new.rack,
            size: Resources::from(&*new.size),
            used: Resources::ZERO,
            partition: PartitionId(new.partition),
            open: new.open,
            attributes: new.attributes,
            load: Load::default(),
            hold: None,
            containers: Vec::new(),
        };
        let mut event = Event::NodeAdded(id);
        if let Some(old) = self.nodes.remove(id) {
            self.partitions[old.partition].total -= old.size;
            self.partitions[old.partition].used -= old.used;
            node = Node { used: old.used, load: old.load, hold: old.hold, containers: old.containers, ..node };
            for container in node.containers.iter().map(|&container| &self.containers[container]) {
                self.tags.count(container, &old.rack, -1);
                self.tags.count(container, &node.rack, 1);
            }
            event = Event::NodeChanged {
                node: id,
                old_size: old.size,
                old_partition: old.partition,
                old_rack: old.rack,
                was_open: old.open,
            };
        }
        self.partitions[node.partition].total += node.size;
        self.partitions[node.partition].used += node.used;
        self.nodes.insert(id, node);
        event
    }

    fn set_app(&mut self, new: changes::App) -> Event {
        let id = AppId(new.id);
        if let Some(app) = self.apps.get_mut(id) {
            return Event::AppChanged {
                app: id,
                old_queue: std::mem::replace(&mut app.queue, new.queue),
                old_priority: std::mem::replace(&mut app.priority, new.priority),
                was_active: std::mem::replace(&mut app.active, new.active),
            };
        }
        let app = App {
            id,
            sequence: new.sequence,
            queue: new.queue,
            user: new.user,
            groups: new.groups,
            name: new.name,
            tags: new.tags,
            priority: new.priority,
            submitted: new.submitted,
            master_size: Resources::from(&*new.master_size),
            master_partition: PartitionId(new.master_partition),
            unmanaged: new.unmanaged,
            active: new.active,
            avoids: Default::default(),
            used: Resources::ZERO,
            pending: Resources::ZERO,
            containers: Vec::new(),
            asks: Default::default(),
        };
        self.apps.insert(id, app);
        Event::AppAdded(id)
    }

    fn add_ask(&mut self, new: changes::Ask) -> Event {
        let ask = Ask {
            id: AskId(new.id),
            app: AppId(new.app),
            priority: new.priority,
            request_id: new.request_id,
            count: new.count,
            size: Resources::from(&*new.size),
            partition: PartitionId(new.partition),
            since: new.since,
            expected_run_ms: new.expected_run_ms,
            master: new.master,
            node: new.node.map(NodeId),
            places: Default::default(),
            relax: true,
            tags: None,
            any_of: Vec::new(),
            gang: None,
            class: None,
            veto_group: VetoGroup::MIXED,
        };
        let app = &mut self.apps[ask.app];
        app.pending += ask.size * ask.count;
        app.asks.insert((ask.priority, ask.request_id, ask.id));
        self.asks.insert(ask.id, ask);
        Event::AskAdded(AskId(new.id))
    }

    /// Gives the count that the ask had.
    pub(super) fn set_count(&mut self, id: AskId, count: u32) -> u32 {
        let ask = &mut self.asks[id];
        self.apps[ask.app].pending += ask.size * count - ask.size * ask.count;
        std::mem::replace(&mut ask.count, count)
    }

    pub(super) fn add_container(&mut self, mut container: Container) {
        self.charge(container.app, container.node, container.size);
        let (node, app) = (&mut self.nodes[container.node], &mut self.apps[container.app]);
        (container.on_node, container.in_app) = (node.containers.len(), app.containers.len());
        node.containers.push(container.id);
        app.containers.push(container.id);
        self.containers.insert(container.id, container);
    }

    fn remove_container(&mut self, id: ContainerId) -> Option<Container> {
        let container = self.containers.remove(id)?;
        self.tags.count(&container, &self.nodes[container.node].rack, -1);
        self.charge(container.app, container.node, Resources::ZERO - container.size);
        if let Some(moved) = swap_out(&mut self.nodes[container.node].containers, container.on_node) {
            self.containers[moved].on_node = container.on_node;
        }
        if let Some(moved) = swap_out(&mut self.apps[container.app].containers, container.in_app) {
            self.containers[moved].in_app = container.in_app;
        }
        Some(container)
    }

    fn charge(&mut self, app: AppId, node: NodeId, amount: Resources) {
        let node = &mut self.nodes[node];
        node.used += amount;
        self.partitions[node.partition].used += amount;
        self.apps[app].used += amount;
    }
}

/// Removes the item at `position`, and gives the one that took its place.
fn swap_out(list: &mut Vec<ContainerId>, position: usize) -> Option<ContainerId> {
    list.swap_remove(position);
    list.get(position).copied()
}
