//! A full cluster on the real core and plugins, in which every application wants more.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use fastrand::Rng;
use heddle_config::Config;
use heddle_core::{
    Allocate, Amounts, AppId, AskRequest, AttemptId, Change, ContainerId, Locality, NodeId, Place, Submission, Verdict,
};
use heddle_manager_core::Manager;
use heddle_runtime::{Installed, Runtime};
use heddle_sim::Sim;

use crate::shape::{Load, NODE_ROOM, Shape};

const FIT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/plugins/dist/fit/scripted.wasm");

pub struct Full {
    sim: Sim,
    rng: Rng,
    response_ids: HashMap<AppId, u32>,
    /// Oldest first.
    running: VecDeque<(ContainerId, NodeId)>,
}

#[derive(Default)]
pub struct Cost {
    pub allocations: usize,
    /// The calls into the scheduler, its order plugins, and the ledger's checks of what it proposes.
    pub turns: Duration,
    /// With the AMs' calls, which release containers and fetch new ones.
    pub whole: Duration,
}

impl Full {
    pub fn new(runtime: &Runtime, shape: Shape) -> Full {
        Full::start(runtime, shape, false)
    }

    /// With a `fit` plugin that vetoes the odd nodes, and gives each of the others a score of its own.
    pub fn judged(runtime: &Runtime, shape: Shape) -> Full {
        let full = Full::start(runtime, shape, true);
        assert!(full.running.iter().all(|(_, node)| node.host.ends_with(['0', '2', '4', '6', '8'])));
        assert!(shape.load != Load::Uniform || full.containers() == shape.nodes / 2 * NODE_ROOM);
        full
    }

    fn start(runtime: &Runtime, shape: Shape, is_judged: bool) -> Full {
        let keys = [
            ("heddle.plugins.scheduler.capacity.memory-mb", "2048"),
            ("heddle.plugins.fit.half.settings.veto-odd", "true"),
            ("heddle.plugins.fit.half.settings.score", "number"),
        ];
        let config = Config::from_pairs(shape.settings().chain(keys.map(|(key, value)| (key.into(), value.into()))));
        let mut sim = Sim::start(runtime, config.clone()).unwrap();
        let scheduler = std::env::args().find(|arg| arg.ends_with(".wasm")).map(|file| ("capacity", file));
        let files = scheduler.into_iter().chain(is_judged.then(|| ("half", FIT.to_owned())));
        let plugins: Vec<_> =
            files.map(|(name, file)| Installed::from_file(runtime, &config, name, file.as_ref()).unwrap()).collect();
        if !plugins.is_empty() {
            let rebuild = sim.manager.policies.refresh(&sim.manager.cluster, config).with_installed(plugins);
            sim.manager.policies.rebuild_now(&mut sim.manager.cluster, rebuild).unwrap();
        }
        let mut rng = Rng::with_seed(1);
        for node in 0..shape.nodes {
            let (id, room) = (NodeId { host: format!("h{node}").into(), port: 1 }, NODE_ROOM as i64);
            sim.add_node(&id, &format!("/r{}", node / 20), Amounts::new(room * 1024, room)).unwrap();
        }
        let submit = |(user, queue): (String, _)| sim.submit(&user, Submission { queue, ..Submission::default() });
        let apps: Vec<_> = shape.owners().map(submit).map(Result::unwrap).collect();
        let mut full = Full { sim, rng: rng.fork(), response_ids: HashMap::new(), running: VecDeque::new() };
        for &app in &apps {
            let mut request = AskRequest { size: Amounts::new(1024, 1), count: 1_000_000, ..AskRequest::default() };
            if shape.load == Load::Mixed {
                let host = |_| Place { name: format!("h{}", rng.usize(..shape.nodes)), count: 2, relax: true };
                request.locality = Locality { places: (0..3).map(host).collect(), strict: false };
                request.size.memory_mb *= rng.i64(1..=4);
            }
            full.call(app, Allocate { asks: vec![request], ..Allocate::default() });
        }
        // Past the wait for locality, which would otherwise leave the cluster idle.
        full.sim.manager.cluster.set_time(full.sim.manager.cluster.now() + 1000);
        full.sim.schedule();
        apps.into_iter().for_each(|app| _ = full.fetch(app));
        full
    }

    pub fn containers(&self) -> usize {
        self.running.len()
    }

    /// The first half of an AM's call, which the scheduler does not hear of yet.
    fn call(&mut self, app: AppId, call: Allocate) {
        let response_id = self.response_ids.get(&app).copied().unwrap_or(0);
        self.sim.manager.cluster.ask(AttemptId { app, number: 1 }, Allocate { response_id, ..call }).unwrap();
    }

    /// Gives the number of new containers.
    fn fetch(&mut self, app: AppId) -> usize {
        self.call(app, Allocate::default());
        let answer =
            self.sim.manager.cluster.answer(&mut self.sim.manager.policies, AttemptId { app, number: 1 }).unwrap();
        self.response_ids.insert(app, answer.response_id);
        self.running.extend(answer.granted.iter().map(|grant| (grant.id, grant.node.clone())));
        answer.granted.len()
    }

    fn release(&mut self, containers: &[ContainerId]) {
        for own in containers.chunk_by(|a, b| a.attempt == b.attempt) {
            self.call(own[0].attempt.app, Allocate { release: own.into(), ..Allocate::default() });
        }
        self.sim.manager.cluster.set_time(self.sim.manager.cluster.now() + 1);
    }

    fn oldest(&mut self, count: usize) -> Vec<ContainerId> {
        self.running.drain(..count).map(|(id, _)| id).collect()
    }

    /// Releases one container at random, or else the `count` oldest, and lets the scheduler hand out their room.
    pub fn replace(&mut self, count: usize, cost: &mut Cost) {
        let pick = self.rng.usize(..self.running.len());
        self.running.swap(0, if count == 1 { pick } else { 0 });
        let (ending, began) = (self.oldest(count), Instant::now());
        self.release(&ending);
        let (Manager { cluster, policies, .. }, turns_began) = (&mut self.sim.manager, Instant::now());
        while policies.next_turn(cluster).is_some_and(|due| due <= cluster.now()) {
            policies.take_turn(cluster);
        }
        cost.turns += turns_began.elapsed();
        cost.allocations += cluster.take_effects().masters.into_iter().map(|app| self.fetch(app)).sum::<usize>();
        cost.whole += began.elapsed();
        assert_eq!(
            (self.sim.manager.policies.recovery_due(), self.sim.manager.policies.refused_proposals()),
            (None, 0)
        );
    }

    /// The ledger's part of a turn: each of the oldest containers is replaced where it ran, with no scheduler.
    pub fn ledger_alone(mut self, count: usize) -> Duration {
        let (mut asks, mut containers) = (HashMap::new(), HashMap::new());
        for change in self.sim.manager.cluster.snapshot() {
            match change {
                Change::AskAdded { ask, facts, .. } => drop(asks.insert(facts.app, ask)),
                Change::ContainerAdded(key, facts) => drop(containers.insert(key, (facts.app, facts.node))),
                _ => {}
            }
        }
        let ending = self.oldest(count);
        self.release(&ending);
        let (cluster, mut proposals) = (&mut self.sim.manager.cluster, Vec::new());
        for change in cluster.take_changes() {
            if let Change::ContainerRemoved(key) = change {
                proposals.push((asks[&containers[&key].0], containers[&key].1));
            }
        }
        let began = Instant::now();
        proposals.into_iter().for_each(|(ask, node)| _ = cluster.allocate(ask, node, false).unwrap());
        cluster.take_changes();
        cluster.end_turn();
        began.elapsed()
    }

    /// How long it takes to hear from every node, each with its containers.
    pub fn heartbeats(&mut self) -> Duration {
        let mut reports: HashMap<_, _> = self.sim.nodes.keys().map(|node| (node.clone(), Vec::new())).collect();
        self.running.iter().for_each(|(id, node)| reports.get_mut(node).unwrap().push(*id));
        self.sim.manager.cluster.set_time(self.sim.manager.cluster.now() + 1000);
        let began = Instant::now();
        for (node, containers) in reports {
            assert!(matches!(self.sim.heartbeat(&node, containers), Verdict::Normal(_)));
        }
        began.elapsed()
    }
}
