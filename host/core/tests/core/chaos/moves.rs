//! The things that can happen next, and how often each does.

use fastrand::Rng;

use super::network::Packet;
use super::{Chaos, NODES};
use crate::support::*;

const MAX_LIVE_APPS: usize = 4;

type Move = fn(&mut Chaos);

const MOVES: [(u32, Move); 15] = [
    (420, Chaos::deliver_any),
    (15, Chaos::lose_or_repeat),
    (110, Chaos::report),
    (70, Chaos::call),
    (70, Chaos::answer_any),
    (60, Chaos::take_turn),
    (40, Chaos::let_time_pass),
    (25, Chaos::register_masters),
    (12, Chaos::submit),
    (20, Chaos::end_container),
    (1, Chaos::unregister_master),
    (6, Chaos::upset_agent),
    (10, Chaos::mend_agent),
    (7, Chaos::manage_nodes),
    (4, Chaos::manage_app),
];

pub fn node_size(rng: &mut Rng) -> Amounts {
    Amounts { others: [(GPU.into(), rng.i64(0..3))].into(), ..Amounts::new(rng.i64(2..12) * GB, rng.i64(2..12)) }
}

impl Chaos {
    pub fn any_move(&mut self) {
        let mut roll = self.rng.u32(..MOVES.iter().map(|(weight, _)| weight).sum::<u32>());
        for (weight, act) in MOVES {
            match roll.checked_sub(weight) {
                Some(rest) => roll = rest,
                None => return act(self),
            }
        }
    }

    fn one_in(&mut self, times: u32) -> bool {
        self.rng.u32(..times) == 0
    }

    fn any_node(&mut self) -> NodeId {
        node(NODES[self.rng.usize(..NODES.len())])
    }

    fn any_target(&mut self) -> Target {
        let id = self.any_node();
        if self.one_in(3) { Target::Host(id.host) } else { Target::Node(id) }
    }

    fn any_label(&mut self) -> String {
        if self.rng.bool() { "x".into() } else { String::new() }
    }

    /// Mostly the oldest, so that work gets done between the upsets.
    fn deliver_any(&mut self) {
        if !self.packets.is_empty() {
            let index = if self.one_in(3) { self.rng.usize(..self.packets.len()) } else { 0 };
            let packet = self.packets.remove(index);
            match self.one_in(10) {
                true => self.packets.push(packet),
                false => self.deliver(packet),
            }
        }
    }

    fn lose_or_repeat(&mut self) {
        let Some(index) = self.rng.choice(0..self.packets.len()) else { return };
        match self.rng.u32(..5) {
            0 | 1 => drop(self.packets.remove(index)),
            2 | 3 => self.packets.push(self.packets[index].clone()),
            _ => self.delayed.push(self.packets[index].clone()),
        }
    }

    fn let_time_pass(&mut self) {
        let ms = if self.one_in(40) { self.rng.u64(..5_000) } else { self.rng.u64(..400) };
        self.cluster.set_time(self.cluster.now() + ms);
        self.cluster.expire();
        if self.one_in(8) {
            self.packets.extend(self.delayed.pop());
        }
    }

    fn report(&mut self) {
        let id = self.any_node();
        self.send_report(&id);
    }

    fn answer_any(&mut self) {
        if let Some(index) = self.rng.choice(0..self.waiting.len()) {
            self.policy.headroom = Resources::new(self.rng.i64(-8..64) * GB, self.rng.i64(-8..64));
            self.answer_call(index);
        }
    }

    fn call(&mut self) {
        let Some((&id, master)) = self.rng.choice(&self.masters) else { return };
        let held = self.rng.choice(&master.held).cloned();
        let mut call = Allocate { progress: self.rng.f32(), ..Allocate::default() };
        if self.one_in(2) {
            call.asks.push(self.any_ask());
        }
        if let Some(Grant { id, version, .. }) = held {
            call.release.extend(self.one_in(6).then_some(id));
            let size = Amounts::new(self.rng.i64(1..4) * GB, 1);
            call.resizes.extend(self.one_in(3).then_some(Resize { id, version, size }));
            let opportunistic = self.rng.bool();
            call.reclasses.extend(self.one_in(3).then_some(heddle_core::Reclass { id, version, opportunistic }));
        }
        match (self.rng.u32(..12), self.any_node().host.to_string()) {
            (0, host) => call.avoid.push(host),
            (1..=3, host) => call.stop_avoiding.push(host),
            _ => {}
        }
        self.send_call(id, call);
    }

    fn any_ask(&mut self) -> AskRequest {
        let mut request = request(self.rng.u32(..4), self.rng.i64(1..3 * GB));
        (request.priority, request.request_id) = (self.rng.i32(0..2), self.rng.i64(-1..1));
        request.size.others.extend(self.one_in(8).then(|| (GPU.into(), 1)));
        request.opportunistic = self.one_in(5);
        request.label = self.one_in(6).then(|| self.any_label());
        if self.one_in(4) {
            let name = if self.one_in(3) { "/default-rack".into() } else { self.any_node().host.to_string() };
            let place = Place { name, count: self.rng.u32(1..3), relax: true };
            request.locality = Locality { places: vec![place], strict: self.rng.bool() };
        }
        request
    }

    /// A scheduler with no sense: it proposes anything, with handles that may name nothing.
    fn take_turn(&mut self) {
        self.view.follow(&mut self.cluster);
        for _ in 0..self.rng.u32(..24) {
            let ask = self.rng.choice(self.view.asks.keys().copied()).filter(|_| !self.one_in(20)).unwrap_or(AskKey(3));
            let (node, container) = (NodeKey(self.rng.u32(..5)), ContainerKey(self.rng.u32(..16)));
            let _ = match self.rng.u32(..40) {
                0 => self.cluster.notice(container).map(drop),
                1..=3 => self.cluster.withdraw_notice(container),
                4..=7 => self.cluster.preempt(container),
                8 | 9 => self.cluster.hold(ask, node),
                10 => self.cluster.release_hold(node),
                11 => self.cluster.activate(AppKey(self.rng.u32(..5))),
                _ => self.cluster.allocate(ask, node, self.rng.bool()).map(|_| self.assert_fits(node)),
            };
        }
        self.cluster.end_turn();
    }

    fn assert_fits(&mut self, node: NodeKey) {
        self.view.follow(&mut self.cluster);
        let (facts, _) = &self.view.nodes[&node];
        let used: Resources = self.view.containers.values().filter(|it| it.node == node).map(|it| it.size).sum();
        let last = self.view.containers.values().max_by_key(|container| container.sequence).unwrap();
        assert!(facts.open, "a draining node was given a container");
        assert!(last.size.memory_mb() == 0 || used.memory_mb() <= facts.size.memory_mb(), "a node was overcommitted");
        self.assert_allowed(last, used);
    }

    fn submit(&mut self) {
        if self.view.apps.len() < MAX_LIVE_APPS {
            let submission = Submission {
                max_attempts: self.rng.u32(..5),
                keep_containers: !self.one_in(3),
                failures_validity_ms: self.rng.u64(..2) * 5_000,
                lifetime_s: self.one_in(6).then(|| self.rng.u64(1..15)),
                ..if self.one_in(4) { Submission::default() } else { managed() }
            };
            let keeps = submission.keep_containers;
            let id = self.cluster.submit(&mut self.policy, &owner(), submission).unwrap();
            self.witness.keepers.extend(keeps.then_some(id));
        }
    }

    fn end_container(&mut self) {
        let id = self.any_node();
        let agent = &mut self.machines.get_mut(&id).unwrap().agent;
        let Some(&container) = self.rng.choice(agent.running.keys()) else { return };
        match self.rng.u32(..8) {
            // Number 1 is an AM's, as a rule, and those should last a while.
            2.. if container.number == 1 => {}
            0 => drop(agent.running.remove(&container)),
            roll => agent.end(container, (roll % 2) as i32),
        }
    }

    fn unregister_master(&mut self) {
        if let Some(&id) = self.rng.choice(self.masters.keys()) {
            let outcome = self.cluster.finish(id, Unregistration::default());
            assert!(matches!(outcome, Ok(()) | Err(Error::AttemptGone(_))), "{outcome:?}");
        }
    }

    fn upset_agent(&mut self) {
        // Preferably one that has orders on their way.
        let ordered = self.packets.iter().find_map(|packet| match packet {
            Packet::Verdict(id, _, Verdict::Normal(orders)) => {
                (orders.launch.len() + orders.kill.len() + orders.resize.len() > 0).then(|| id.clone())
            }
            _ => None,
        });
        let id = ordered.unwrap_or_else(|| self.any_node());
        let machine = self.machines.get_mut(&id).unwrap();
        match self.rng.u32(..7) {
            0 => machine.agent.facts.report.unhealthy = Some("bad disk".into()),
            1 => machine.frozen = true,
            roll => {
                (machine.agent.response_id, machine.unanswered) = (None, None);
                machine.agent.facts.size = node_size(&mut self.rng);
                if roll < 4 {
                    machine.agent.reboot();
                }
                self.packets.extend((roll == 2).then(|| Packet::Departure(id.clone())));
                self.end_session(&id);
            }
        }
    }

    fn mend_agent(&mut self) {
        let id = self.any_node();
        let machine = self.machines.get_mut(&id).unwrap();
        (machine.frozen, machine.agent.facts.report.unhealthy) = (false, None);
        machine.agent.facts.report.load = Load { memory_mb: self.rng.u64(..8192), cores: self.rng.f32() * 8.0 };
        let _ = self.cluster.recommission(&Target::Host(id.host));
    }

    /// Any of these may be refused, for a node that is away.
    fn manage_nodes(&mut self) {
        let (target, label, size) = (self.any_target(), self.any_label(), node_size(&mut self.rng));
        let how = if self.one_in(4) { None } else { drain(self.rng.i64(-1..6)) };
        let overcommit_ms = self.rng.bool().then(|| self.rng.u64(..2_000));
        match self.rng.u32(..14) {
            0 => self.cluster.refresh_nodes(excluding(&[&target.to_string()]), how),
            1..=3 => self.cluster.refresh_nodes(HostLists::default(), how),
            4 => drop(self.cluster.decommission(&target, how)),
            5..=7 => drop(self.cluster.resize_node(&target, &size, overcommit_ms)),
            8 => {
                let sizes = [(self.any_node(), size, overcommit_ms)];
                self.cluster.set_dynamic_sizes(&sizes).unwrap();
            }
            9 | 10 => drop(self.cluster.add_labels(&[("x".into(), self.rng.bool())])),
            11 => drop(self.cluster.remove_labels(&["x".into()])),
            _ => drop(self.cluster.label_nodes(&[(target, label)])),
        }
    }

    /// Any of these may be refused, for an application that has ended.
    fn manage_app(&mut self) {
        let Some(app) = self.rng.choice(self.cluster.apps()) else { return };
        let attempt = app.record.attempts.back().unwrap().id;
        let (cluster, id) = (&mut self.cluster, attempt.app);
        let _ = match self.rng.u32(..7) {
            0 => cluster.kill(&owner(), id, ""),
            1 | 2 => cluster.fail_attempt(&owner(), attempt),
            3 => cluster.move_app(&mut self.policy, &owner(), id, if self.rng.bool() { "other" } else { "default" }),
            4 => cluster.set_priority(&mut self.policy, &owner(), id, self.rng.i32(0..5)),
            5 => cluster.set_deadline(&mut self.policy, &owner(), id, cluster.now() + self.rng.u64(..20_000)),
            _ => cluster.signal_container(&owner(), ContainerId { attempt, number: 2 }, Signal::ThreadDump),
        };
    }
}
