//! The longest pause in scheduling while the scheduler is swapped: `cargo bench --workspace --bench swap -- [FILE...]`.
//!
//! It swaps to the bundled scheduler, and to each file in turn, with 1,000 nodes and 20,000 containers under load. A
//! pause is a step on the manager's loop with the turn that follows it. The peer is a swap that stops the loop.

mod load;

use std::env;
use std::path::Path;

use heddle_config::Config;
use heddle_runtime::{Installed, Runtime};

const SWAPS: usize = 25;

fn main() {
    let config =
        Config::from_pairs([("heddle.plugins.cache-dir", concat!(env!("CARGO_TARGET_TMPDIR"), "/plugin-cache"))]);
    let runtime = Runtime::new(&config).unwrap();
    let read = |file: String| {
        // Cargo runs a benchmark in its package's folder.
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(file);
        Some(Installed::from_file(&runtime, &config, &file.file_stem()?.to_string_lossy(), &file).unwrap())
    };
    let plugins: Vec<_> =
        [None].into_iter().chain(env::args().filter(|arg| arg.ends_with(".wasm")).map(read)).collect();

    let mut load = load::Load::start(&runtime);
    println!("{:<14}{:>14}{:>15}{:>14}", "ms", "median pause", "longest pause", "whole swap");
    for plugin in plugins {
        let swaps = [(); SWAPS].map(|()| (load.swap(plugin.as_ref()), load.check()).0);
        let sorted = |figure: fn(&load::Swap) -> std::time::Duration| {
            let mut all = swaps.each_ref().map(|swap| figure(swap).as_secs_f64() * 1e3);
            all.sort_by(f64::total_cmp);
            all
        };
        let (pauses, wholes) = (sorted(|swap| swap.longest_pause), sorted(|swap| swap.whole));
        let name = plugin.map_or("capacity".into(), |plugin| plugin.name);
        println!("{name:<14}{:>14.1}{:>15.1}{:>14.1}", pauses[SWAPS / 2], pauses[SWAPS - 1], wholes[SWAPS / 2]);
    }
}
