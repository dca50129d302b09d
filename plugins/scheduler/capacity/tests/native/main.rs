//! What the scheduler makes of its settings, tried natively. `host/sim/tests/capacity` has the tests of scheduling.

mod admission;
mod settings;

use heddle_plugin_sdk::Settings;
use heddle_plugin_sdk::scheduler::testing::{Bench, install_order};
use heddle_plugin_sdk::scheduler::{Resources, Scheduler};
use scheduler_capacity::Capacity;

const PREFIX: &str = "yarn.scheduler.capacity.";

/// Reads `name=value` items with semicolons between them. A name gets the scheduler's prefix unless it is a full key.
fn settings(text: &str) -> Settings {
    install_order::<order_fifo::Fifo>("fifo");
    install_order::<order_fair::Fair>("fair");
    install_order::<order_utilization::Utilization>("utilization");
    let pairs = text.split(';').filter_map(|item| item.trim_start().split_once('='));
    let is_full = |name: &str| name.starts_with("yarn.") || name.starts_with("queues.");
    Settings::new(
        pairs.map(|(name, value)| (if is_full(name) { name.into() } else { format!("{PREFIX}{name}") }, value)),
    )
}

/// A scheduler with one node of 32 GiB and 32 vcores.
fn cluster(text: &str) -> Bench<Capacity> {
    let mut bench = Bench::new(settings(text)).unwrap();
    bench.add_node(Resources::new(32 * 1024, 32));
    bench
}

/// Each queue below root as `path guaranteed/maximum`, in GiB.
fn shares(bench: &mut Bench<Capacity>) -> String {
    let (scheduler, view) = bench.parts();
    let gib = |amount: Resources| amount.memory_mb() as f64 / 1024.0;
    let shares = scheduler.shares(view).into_iter().skip(1);
    let shown: Vec<_> =
        shares.map(|it| format!("{} {}/{}", &it.queue[5..], gib(it.guaranteed), gib(it.maximum))).collect();
    shown.join(", ")
}
