//! The scheduler and the core alone: `cargo bench --workspace --bench allocation -- [rate|growth|fit|native|largest]...`.
//! A `.wasm` file among the arguments takes the place of the bundled scheduler. `docs/performance.md` gives the method.

mod full;
mod native;
mod shape;

use std::time::Duration;
use std::{array, env, fs};

use heddle_config::Config;
use heddle_runtime::Runtime;

use full::{Cost, Full};
use native::Native;
use shape::{Load, Shape};

/// As in the `heddle` binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A figure is the median of the samples, so that a disturbance in some does not count.
const SAMPLES: usize = 9;
/// As many containers as end between two turns of a busy manager.
const BUSY: usize = 1000;
const LARGE: Shape = Shape { nodes: 10_000, queues: 1000, apps: 10_000, load: Load::Uniform };

/// The median, the least and the most.
fn spread(mut samples: [f64; SAMPLES]) -> [f64; 3] {
    samples.sort_by(f64::total_cmp);
    [samples[SAMPLES / 2], samples[0], samples[SAMPLES - 1]]
}

fn microseconds(time: Duration, count: usize) -> f64 {
    time.as_secs_f64() * 1e6 / count as f64
}

/// One sample, in which `per_turn` containers end before each turn.
fn sample(full: &mut Full, per_turn: usize) -> Cost {
    let mut cost = Cost::default();
    (0..(2000 / per_turn).max(20)).for_each(|_| full.replace(per_turn, &mut cost));
    cost
}

/// Samples the clusters in turn, so that a slow spell of the machine falls on all alike.
fn compare<const N: usize>(clusters: &mut [Full; N], per_turn: usize, figure: fn(Cost) -> f64) -> [[f64; 3]; N] {
    let rounds = [(); SAMPLES].map(|()| clusters.each_mut().map(|full| figure(sample(full, per_turn))));
    array::from_fn(|cluster| spread(rounds.map(|round| round[cluster])))
}

fn rate(runtime: &Runtime) {
    println!("allocations a second, with the AMs' calls");
    let loads = [("uniform", Load::Uniform), ("90% held", Load::Held), ("mixed", Load::Mixed)];
    let mut clusters = loads.map(|(_, load)| Full::new(runtime, Shape { load, ..LARGE }));
    for per_turn in [BUSY, 1] {
        let rates = compare(&mut clusters, per_turn, |cost| cost.allocations as f64 / cost.whole.as_secs_f64());
        for ((name, _), [median, least, most]) in loads.into_iter().zip(rates) {
            println!("  {name:<10}{per_turn:>5} a turn{median:>10.0}  ({least:.0} to {most:.0})");
        }
    }
}

fn growth(runtime: &Runtime) {
    const SIZES: [usize; 3] = [100, 1000, 10_000];
    println!("{:<30}{}", "µs of a turn per allocation", SIZES.map(|size| format!("{size:>8}")).concat());
    for (workload, load) in [("uniform", Load::Uniform), ("mixed", Load::Mixed)] {
        let shapes = |n| [("nodes", n, 100, 100), ("queues", 1000, n, n), ("applications", 1000, 1, n)];
        for (row, (name, ..)) in shapes(0).into_iter().enumerate() {
            let mut clusters = SIZES.map(|size| {
                let (_, nodes, queues, apps) = shapes(size)[row];
                Full::new(runtime, Shape { nodes, queues, apps, load })
            });
            let costs = compare(&mut clusters, 1, |cost| microseconds(cost.turns, cost.allocations));
            let cells = costs.map(|[median, ..]| format!("{median:>8.1}"));
            println!("  {:<28}{}", format!("{workload}, {name}"), cells.concat());
        }
    }
}

fn fit(runtime: &Runtime) {
    println!("µs per allocation at 10,000 nodes, without and with a fit plugin that vetoes half and scores the rest");
    for (workload, load) in [("uniform", Load::Uniform), ("mixed", Load::Mixed)] {
        let shape = Shape { load, ..LARGE };
        let mut clusters = [Full::new(runtime, shape), Full::judged(runtime, shape)];
        for per_turn in [BUSY, 1] {
            let [[without, ..], [with, ..]] =
                compare(&mut clusters, per_turn, |it| microseconds(it.whole, it.allocations));
            let ratio = with / without;
            println!("  {workload:<10}{per_turn:>5} a turn{without:>8.2}{with:>8.2}  {ratio:.2} times as much");
        }
    }
}

fn native(runtime: &Runtime) {
    let shape = Shape { nodes: 2000, queues: 100, apps: 200, load: Load::Uniform };
    let (mut full, mut native) = (Full::new(runtime, shape), Native::new(shape));
    // In turn, so that a slow spell of the machine falls on both alike.
    let pairs = [(); SAMPLES].map(|()| {
        let cost = sample(&mut full, BUSY);
        let peer = (0..cost.allocations / BUSY).map(|_| native.replace(BUSY)).sum();
        [cost.turns, peer].map(|time| microseconds(time, cost.allocations))
    });
    let [wasm, native] = [0, 1].map(|side| spread(pairs.map(|pair| pair[side]))[0]);
    let ledger = microseconds(full.ledger_alone(BUSY), BUSY);
    println!("µs of a turn per allocation: wasm {wasm:.2}, native {native:.2} and the ledger {ledger:.2}");
    println!("  wasm takes {:.2} times as long", wasm / (native + ledger));
}

fn largest(runtime: &Runtime) {
    let mut full = Full::new(runtime, Shape { nodes: 150_000, ..LARGE });
    let [median, least, most] = spread([(); SAMPLES].map(|()| full.heartbeats().as_secs_f64()));
    println!("150,000 nodes and {} containers", full.containers());
    println!("  seconds for a heartbeat from each node: {median:.2}  ({least:.2} to {most:.2})");
    let cost = sample(&mut full, BUSY);
    println!("  allocations a second: {:.0}", cost.allocations as f64 / cost.whole.as_secs_f64());
    let status = fs::read_to_string("/proc/self/status").unwrap();
    status.lines().filter(|line| line.starts_with("VmRSS")).for_each(|line| println!("  {line}"));
}

fn main() {
    let wanted: Vec<_> = env::args().skip(1).filter(|arg| !arg.starts_with('-') && !arg.ends_with(".wasm")).collect();
    let cache = concat!(env!("CARGO_TARGET_TMPDIR"), "/plugin-cache");
    let runtime = Runtime::new(&Config::from_pairs([("heddle.plugins.cache-dir", cache)])).unwrap();
    let parts: [(_, fn(&Runtime)); 5] =
        [("rate", rate), ("growth", growth), ("fit", fit), ("native", native), ("largest", largest)];
    for (name, part) in parts {
        if wanted.is_empty() || wanted.iter().any(|arg| arg == name) {
            part(&runtime);
        }
    }
}
