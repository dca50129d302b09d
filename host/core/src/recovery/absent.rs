//! The nodes and containers that an earlier run knew, until they are back or given up.

use std::collections::{BTreeMap, BTreeSet};

use crate::deadlines::Timer;
use crate::exit::{self, Exit};
use crate::ledger::{Completion, Container};
use crate::machine::{AttemptEvent, AttemptState, ContainerEvent, ContainerState, NodeEvent, NodeState};
use crate::{
    Amounts, AppKey, AttemptId, Cluster, ContainerFacts, ContainerId, Error, Item, NodeId, NodeKey, PastEntry, Report,
    Resources, SavedNode, Time,
};

const MAX_EARLY_RELEASES: usize = 100_000;

/// A container that an agent has, as its token described it.
#[derive(Clone, Debug)]
pub struct Survivor {
    pub id: ContainerId,
    pub size: Amounts,
    pub priority: i32,
    pub request_id: i64,
    pub version: u32,
    pub allocated: Time,
    pub partition: String,
    pub opportunistic: bool,
}

/// A node that was active when the earlier run ended.
pub(crate) struct Away {
    pub saved: SavedNode,
    /// The containers that should be on it. Their applications have the last word.
    pub awaited: Vec<ContainerId>,
}

/// What a recovered attempt may still have on nodes that are away.
pub(crate) struct Absent {
    /// Its AM registered with an earlier run, and has not with this one.
    pub must_register: bool,
    /// Its AM has said which containers it has, so no others are wanted.
    is_listed: bool,
    awaited: BTreeSet<ContainerId>,
    released: BTreeSet<ContainerId>,
}

impl Absent {
    pub fn after_restart(state: AttemptState) -> Absent {
        let must_register = matches!(state, AttemptState::Running | AttemptState::Finishing);
        Absent { must_register, is_listed: false, awaited: BTreeSet::new(), released: BTreeSet::new() }
    }

    /// The AM has released a container that the ledger does not have.
    pub fn release(&mut self, id: ContainerId) {
        if self.awaited.contains(&id) || (!self.is_listed && self.released.len() < MAX_EARLY_RELEASES) {
            self.released.insert(id);
        }
    }
}

impl Cluster {
    /// While agents are returning, the time until which the scheduler must not act on what it knows so far.
    pub fn paused_until(&self) -> Option<Time> {
        self.deadlines.get(Timer::PauseOver)
    }

    /// Takes the containers that an AM believes it has, as it registers again. It then hears the end of each of those
    /// exactly once, and of no other from an earlier run; those are killed.
    /// Its next call has `response_id`.
    pub fn list_held(
        &mut self,
        id: AttemptId,
        held: Vec<(ContainerId, NodeId)>,
        response_id: u32,
    ) -> Result<(), Error> {
        let key = self.current(id)?;
        let Some(absent) = self.apps[key].absent.as_mut().filter(|absent| !absent.is_listed) else { return Ok(()) };
        absent.is_listed = true;
        self.apps[key].news.last_answer = crate::Answer { response_id, ..Default::default() }.into();
        let is_old =
            |container: &ContainerId| container.attempt.app == id.app && container.epoch() < self.recovery.epoch;
        let held: BTreeMap<_, _> = held.into_iter().filter(|(container, _)| is_old(container)).collect();

        let mut own: Vec<_> = self.containers.of_app(key).iter().copied().collect();
        own.sort_unstable();
        for container in own {
            let Container { id, facts, .. } = self.containers[container];
            if !facts.master && !held.contains_key(&id) {
                self.abort(container, ContainerEvent::Kill, "Container unknown to its AM");
            }
        }
        for done in self.apps.drop_exits(key, |container| !held.contains_key(container)) {
            self.let_node_forget(done.id, &done.node);
        }
        for (container, node) in held {
            let is_master = self.is_a_master(key, container);
            if !(is_master
                || self.containers.find(&container).is_some()
                || self.apps.is_exit_unacknowledged(&container))
            {
                self.await_container(key, container, node);
            }
        }
        Ok(())
    }

    /// Waits for a container's node to return, or gives the container up if that cannot bring it back.
    pub(crate) fn await_container(&mut self, key: AppKey, id: ContainerId, node: NodeId) {
        match (self.recovery.away.get_mut(&node), &mut self.apps[key].absent) {
            (Some(away), Some(absent)) => {
                away.awaited.push(id);
                absent.awaited.insert(id);
            }
            _ => self.report_lost(key, id, node),
        }
    }

    /// Whether a node that returns may go on draining, although it is excluded.
    pub(crate) fn was_draining(&self, id: &NodeId) -> bool {
        self.recovery.away.get(id).is_some_and(|away| away.saved.state == NodeState::Decommissioning)
    }

    /// Puts the containers of a node that registers for the first time in this run into the ledger, as running. Its
    /// report then ends those that have exited, and has those that are not taken here killed.
    pub(crate) fn adopt(&mut self, node: NodeKey, mut survivors: Vec<Survivor>, report: &Report) {
        let reported: BTreeSet<_> = report.containers.iter().map(|&(id, _)| id).collect();
        survivors.retain(|survivor| survivor.id.epoch() < self.recovery.epoch && reported.contains(&survivor.id));
        survivors.sort_by_key(|survivor| (survivor.allocated, survivor.id));
        for survivor in survivors {
            let (id, node_id) = (survivor.id, self.nodes[node].id().clone());
            let Some(app) = self.apps.find(&id.attempt.app).filter(|&app| self.wants_back(app, id)) else {
                continue;
            };
            let absent = self.apps[app].absent.as_mut();
            let was_released = absent.is_some_and(|absent| {
                absent.awaited.remove(&id);
                absent.released.remove(&id)
            });
            let mut size = survivor.size.clone();
            size.others.retain(|name, _| self.settings.resources.knows(name));
            let size = self.settings.resources.resolve(&size, Resources::ZERO);
            match size.ok().filter(|_| self.nodes[node].state.is_usable()) {
                Some(size) => self.add_survivor(app, node, survivor, size, was_released),
                None => self.report_lost(app, id, node_id),
            }
        }
    }

    /// Follows a node's report on its return.
    pub(crate) fn node_is_back(&mut self, key: NodeKey) {
        let id = self.nodes[key].id().clone();
        let Some(saved) = self.stop_awaiting(&id) else { return };
        if saved.state == NodeState::Decommissioning && self.exclusion(&id, &self.nodes[key].addresses).is_some() {
            self.node_event(key, NodeEvent::GracefulDecommission);
            self.nodes[key].drain_began = saved.drain_began;
            saved.drain_deadline.into_iter().for_each(|deadline| self.deadlines.set(Timer::DrainOver(key), deadline));
        }
    }

    /// Lists a node that is away as having departed. For any other, it does nothing.
    pub(crate) fn give_up_on(&mut self, id: &NodeId, state: NodeState) {
        if let Some(saved) = self.stop_awaiting(id) {
            tracing::info!("node {id} has not come back, and is {state}");
            self.recovery.journal.note(|| Item::Node(id.clone()));
            self.list_as_departed(id.clone(), state, saved);
        }
    }

    pub(crate) fn give_up_on_all(&mut self) {
        while let Some(id) = self.recovery.away.keys().next().cloned() {
            self.give_up_on(&id, NodeState::Lost);
        }
    }

    pub(crate) fn list_as_departed(&mut self, id: NodeId, state: NodeState, saved: SavedNode) {
        self.drop_placeholders(&id, &saved.addresses);
        let key = self.nodes.find_or_insert(&id);
        let node = &mut self.nodes[key];
        (node.state, node.addresses, node.last_heard) = (state, saved.addresses, saved.last_heard);
        self.nodes.note_update(key);
        self.review_forgetting(key);
    }

    fn stop_awaiting(&mut self, node: &NodeId) -> Option<SavedNode> {
        let Away { saved, awaited } = self.recovery.away.remove(node)?;
        if self.recovery.away.is_empty() {
            self.deadlines.cancel(Timer::NodesOverdue);
            self.deadlines.cancel(Timer::PauseOver);
        }
        for id in awaited {
            if let Some(app) = self.apps.find(&id.attempt.app)
                && self.apps[app].absent.as_mut().is_some_and(|absent| absent.awaited.remove(&id))
            {
                self.report_lost(app, id, node.clone());
            }
        }
        Some(saved)
    }

    fn is_a_master(&self, app: AppKey, id: ContainerId) -> bool {
        let mut masters = self.apps[app].record.attempts.iter().filter_map(|attempt| attempt.master.as_ref());
        masters.any(|(master, _)| *master == id)
    }

    fn wants_back(&self, key: AppKey, id: ContainerId) -> bool {
        let app = &self.apps[key];
        let is_known = self.containers.find(&id).is_some() || self.apps.is_exit_unacknowledged(&id);
        let is_wanted = match &app.absent {
            Some(absent) if absent.awaited.contains(&id) => true,
            Some(absent) if absent.is_listed => false,
            _ if self.is_a_master(key, id) => false,
            _ => id.attempt == app.attempt().id || (app.keep_containers && id.attempt < app.attempt().id),
        };
        is_wanted && !is_known
    }

    fn add_survivor(&mut self, app: AppKey, node: NodeKey, survivor: Survivor, size: Resources, release: bool) {
        let Survivor { id, priority, request_id, version, allocated, partition, opportunistic, .. } = survivor;
        let facts = ContainerFacts {
            sequence: self.next_sequence(),
            app,
            node,
            size,
            partition: self.find_partition(&partition).unwrap_or_default(),
            priority,
            allocated: self.to_steady(allocated).min(self.clock.now()),
            expected_run_ms: self.apps[app].record.facts.expected_run_ms(),
            master: self.is_a_master(app, id),
        };
        let state = ContainerState::Running;
        let key =
            self.add_container(Container { state, version, opportunistic, ..Container::new(id, facts, request_id) });
        self.note_past_container(key, PastEntry::Holds);
        if !opportunistic {
            self.tag_container(key);
        }
        self.note_app_on_node(app, node, true);
        if !facts.master {
            self.apps.owe_exits(app, 1);
            if release {
                self.abort(key, ContainerEvent::Release, "Container released by application");
            }
        } else if self.apps[app].attempt().state == AttemptState::Allocated {
            self.attempt_event(app, AttemptEvent::Launch);
            self.heard_from_master(app);
        }
    }

    fn report_lost(&mut self, key: AppKey, id: ContainerId, node: NodeId) {
        let exit = Exit::new(exit::ABORTED, format!("Container {id} did not come back from {node} after a restart"));
        if self.is_a_master(key, id) {
            return self.master_exited(key, &node, exit);
        }
        self.apps.owe_exits(key, 1);
        self.apps.add_exit(key, Completion { id, node, exit });
        self.wake_master(key);
    }
}
