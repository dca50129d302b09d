//! A container's way from its grant to its end.

use crate::deadlines::Timer;
use crate::exit::{self, Exit};
use crate::ledger::{Completion, Container};
use crate::machine::{AttemptEvent, AttemptState, ContainerEvent, ContainerState, NodeEvent};
use crate::{AskKey, Cluster, ContainerId, ContainerKey, Grant, NodeId, NodeKey, PastEntry};

impl Cluster {
    pub(crate) fn container_event(&mut self, key: ContainerKey, event: ContainerEvent) -> bool {
        self.containers.step(key, event, &mut self.counters.invalid_transitions)
    }

    pub(crate) fn grant(&self, key: ContainerKey) -> Grant {
        let Container { id, facts, request_id, version, grew, opportunistic, .. } = self.containers[key];
        Grant {
            id,
            node: self.nodes[facts.node].id().clone(),
            size: facts.size,
            priority: facts.priority,
            request_id,
            version,
            allocated: self.to_wall(facts.allocated),
            partition: self.partitions[facts.partition].name.clone(),
            master: facts.master,
            http_port: self.nodes[facts.node].http_port,
            grew,
            opportunistic,
            tags: self.containers.tags().of(key).to_vec(),
            devices: self.devices.held_by(facts.node, key).to_vec(),
        }
    }

    /// Hands a container to whoever will start it, who must do so in time.
    pub(crate) fn acquire(&mut self, key: ContainerKey) -> Grant {
        self.container_event(key, ContainerEvent::Acquire);
        self.counters.containers.granted += 1;
        let start_by = self.after(self.settings.container_expiry_ms);
        self.containers.set_start_by(key, start_by);
        self.deadlines.set_by(Timer::NeverStarted(self.containers[key].facts.node), start_by);
        self.count_arrival(self.ask_of(&self.containers[key]));
        self.grant(key)
    }

    /// Ends those of a node's containers that were not started in time.
    pub(crate) fn expire_unstarted(&mut self, node: NodeKey) {
        for key in self.containers.on_node(node).to_vec() {
            // It has gone if it belonged to an AM that expired earlier in this loop.
            match self.containers.get(key).filter(|it| it.state == ContainerState::Acquired).map(|it| it.start_by) {
                Some(start_by) if start_by > self.clock.now() => {
                    self.deadlines.set_by(Timer::NeverStarted(node), start_by)
                }
                Some(_) => self.abort(key, ContainerEvent::Expire, "Container expired since it was unused"),
                None => {}
            }
        }
    }

    /// Its node reports that it runs.
    pub(crate) fn container_launched(&mut self, key: ContainerKey) {
        if self.containers[key].state == ContainerState::Running || !self.container_event(key, ContainerEvent::Launch) {
            return;
        }
        self.note_past_container(key, PastEntry::Holds);
        let Container { facts, version, .. } = self.containers[key];
        self.note_app_on_node(facts.app, facts.node, true);
        if version > 0 {
            self.order_resize(key);
        }
        if facts.master {
            let now = self.wall_time();
            self.apps[facts.app].record.launched.get_or_insert(now);
            self.attempt_event(facts.app, AttemptEvent::Launch);
            if self.apps[facts.app].attempt().state == AttemptState::Launched {
                self.heard_from_master(facts.app);
            }
        }
    }

    pub(crate) fn abort(&mut self, key: ContainerKey, event: ContainerEvent, diagnostics: &str) {
        self.complete(key, event, Exit::new(exit::ABORTED, diagnostics));
    }

    /// Ends a container. Its room is free at once, as in YARN, though its processes may take a moment to go.
    pub(crate) fn complete(&mut self, key: ContainerKey, event: ContainerEvent, exit: Exit) {
        let was_handed_out = self.containers[key].state != ContainerState::Allocated;
        if !self.container_event(key, event) {
            return;
        }
        if was_handed_out {
            self.note_past_container(key, |holding| PastEntry::Ended(holding, exit.clone()));
        }
        let container = self.remove_container(key);
        let Container { id, facts, .. } = container;
        self.review_room(facts.node);
        let node = self.nodes[facts.node].id().clone();

        if !was_handed_out {
            // Its AM never heard of it, and so need not hear of its end: the ask is simply open again.
            let ask_key = self.ask_of(&container);
            self.leave_gang(ask_key, id);
            return self.uncount_allocation(ask_key, facts.node);
        }
        if exit.status == exit::PREEMPTED {
            self.counters.containers.preempted += 1;
            let record = &mut self.apps[facts.app].record;
            record.preempted_containers += 1;
            record.preempted_masters += u64::from(facts.master);
            record.preempted_size += facts.size;
        }
        if event != ContainerEvent::Finish {
            self.order(facts.node, NodeEvent::CleanupContainer, |orders| {
                orders.launch.retain(|launch| launch.grant.id != id);
                orders.kill.push(id);
            });
        }
        if facts.master {
            self.let_node_forget(id, &node);
            self.master_exited(facts.app, &node, exit);
        } else {
            self.apps.add_exit(facts.app, Completion { id, node, exit });
            self.wake_master(facts.app);
        }
    }

    /// Nobody needs the container's exit any more.
    pub(crate) fn let_node_forget(&mut self, id: ContainerId, node: &NodeId) {
        if let Some(node) = self.nodes.find(node) {
            self.order(node, NodeEvent::FinishedContainersPulled, |orders| orders.forget.push(id));
        }
    }

    /// An ask stays for as long as one of its containers has not been handed out.
    fn ask_of(&self, container: &Container) -> AskKey {
        let name = (container.facts.priority, container.request_id);
        self.asks.find(container.facts.app, name).expect("the container has not been handed out")
    }
}
