//! The cost of one allocation as the cluster grows: `cargo bench --workspace --bench allocation [FILTER]`.
//!
//! The cluster is full and every application wants more. A random container is released, and the scheduler's turn is
//! timed: the calls into it, its order plugins, and the ledger's checks of what it proposes.

use std::env;
use std::time::{Duration, Instant};

use fastrand::Rng;
use heddle_config::Config;
use heddle_core::{Allocate, Amounts, AppId, ContainerId, Locality, NodeId, Place, Submission, Wish};
use heddle_runtime::Runtime;
use heddle_sim::Sim;

const SIZES: [usize; 3] = [100, 1000, 10_000];
/// The figure is the median of the batches, so that a disturbance in some does not count.
const BATCHES: usize = 9;
const RELEASES_PER_BATCH: usize = 2000;

#[derive(Clone, Copy)]
struct Shape {
    nodes: usize,
    queues: usize,
    apps: usize,
    /// Several sizes, so that nodes are held; user limits, the fair order and wishes for hosts.
    mixed: bool,
}

struct Bench {
    sim: Sim,
    running: Vec<ContainerId>,
}

fn config(shape: Shape) -> Config {
    let names: Vec<_> = (0..shape.queues).map(|queue| format!("q{queue}")).collect();
    let mut settings = vec![
        ("root.queues".to_owned(), names.join(",")),
        ("global-queue-max-application".into(), "1000000".into()),
        ("maximum-applications".into(), "1000000".into()),
        ("maximum-am-resource-percent".into(), "1000000".into()),
        ("user-limit-factor".into(), "-1".into()),
        ("minimum-user-limit-percent".into(), if shape.mixed { "10" } else { "100" }.into()),
    ];
    for (index, name) in names.iter().enumerate() {
        settings.push((format!("root.{name}.capacity"), format!("{}w", 1 + index % 4)));
        settings.extend(shape.mixed.then(|| (format!("root.{name}.ordering-policy"), "fair".into())));
    }
    Config::from_pairs(settings.into_iter().map(|(name, value)| (format!("yarn.scheduler.capacity.{name}"), value)))
}

impl Bench {
    fn new(runtime: &Runtime, shape: Shape, rng: &mut Rng) -> Bench {
        let mut sim = Sim::start(runtime, config(shape)).unwrap();
        for node in 0..shape.nodes {
            let id = NodeId { host: format!("h{node}").into(), port: 1 };
            sim.add_node(&id, &format!("/r{}", node / 20), Amounts::new(16 * 1024, 16)).unwrap();
        }
        let submit = |app: usize| {
            let submission = Submission { queue: format!("root.q{}", app % shape.queues), ..Submission::default() };
            sim.submit(&format!("u{}", app / shape.queues % 100), submission).unwrap()
        };
        let apps: Vec<_> = (0..shape.apps).map(submit).collect();
        let mut bench = Bench { sim, running: Vec::new() };
        for &app in &apps {
            let mut wish = Wish { size: Amounts::new(1024, 1), count: 1_000_000, ..Wish::default() };
            if shape.mixed {
                let host = |_| Place { name: format!("h{}", rng.usize(..shape.nodes)), count: 2, relax: true };
                wish.locality = Locality { places: (0..3).map(host).collect(), strict: false };
                wish.size.memory_mb *= rng.i64(1..=4);
            }
            bench.call(app, Allocate { wishes: vec![wish], ..Allocate::default() });
        }
        // Past the wait for locality, which would otherwise leave the cluster idle.
        bench.sim.cluster.set_time(bench.sim.cluster.now() + 1000);
        bench.sim.schedule();
        apps.into_iter().for_each(|app| _ = bench.fetch(app));
        bench
    }

    /// The first half of an AM's call, which the scheduler does not hear of yet.
    fn call(&mut self, app: AppId, call: Allocate) {
        let master = &self.sim.masters[&app];
        let response_id = master.last_answer.response_id;
        self.sim.cluster.ask(master.attempt, Allocate { response_id, ..call }).unwrap();
    }

    /// Gives the number of new containers.
    fn fetch(&mut self, app: AppId) -> usize {
        let answer = self.sim.allocate(app, Allocate::default()).unwrap();
        self.running.extend(answer.granted.iter().map(|grant| grant.id));
        answer.granted.len()
    }

    fn microseconds_per_allocation(&mut self, rng: &mut Rng) -> f64 {
        let (mut spent, mut allocations) = (Duration::ZERO, 0);
        for _ in 0..RELEASES_PER_BATCH {
            let container = self.running.swap_remove(rng.usize(..self.running.len()));
            self.call(container.attempt.app, Allocate { release: vec![container], ..Allocate::default() });
            let Sim { cluster, policies, .. } = &mut self.sim;
            cluster.set_time(cluster.now() + 1);
            let start = Instant::now();
            while policies.next_turn(cluster).is_some_and(|due| due <= cluster.now()) {
                policies.take_turn(cluster);
            }
            spent += start.elapsed();
            allocations += cluster.take_effects().masters.into_iter().map(|app| self.fetch(app)).sum::<usize>();
        }
        assert_eq!((self.sim.recoveries, self.sim.policies.refused_proposals()), (0, 0));
        spent.as_secs_f64() * 1e6 / allocations as f64
    }
}

fn main() {
    let filter = env::args().skip(1).find(|arg| !arg.starts_with('-')).unwrap_or_default();
    let cache = concat!(env!("CARGO_TARGET_TMPDIR"), "/plugin-cache");
    let runtime = Runtime::new(&Config::from_pairs([("heddle.plugins.cache-dir", cache)])).unwrap();
    println!("{:<28}{}", "µs per allocation", SIZES.map(|size| format!("{size:>8}")).concat());
    for (workload, mixed) in [("uniform", false), ("mixed", true)] {
        let shapes = |n| {
            [("nodes", n, 100, 100), ("queues", 1000, n, n), ("applications", 1000, 1, n), ("all three", n, n, n)]
                .map(|(name, nodes, queues, apps)| (name, Shape { nodes, queues, apps, mixed }))
        };
        for (row, (name, _)) in shapes(0).into_iter().enumerate() {
            let name = format!("{workload}, {name}");
            if !name.contains(&filter) {
                continue;
            }
            let cell = |size| {
                let rng = &mut Rng::with_seed(1);
                let mut bench = Bench::new(&runtime, shapes(size)[row].1, rng);
                let mut batches = [(); BATCHES].map(|()| bench.microseconds_per_allocation(rng));
                batches.sort_by(f64::total_cmp);
                format!("{:>8.1}", batches[BATCHES / 2])
            };
            println!("{name:<28}{}", SIZES.map(cell).concat());
        }
    }
}
