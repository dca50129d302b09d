//! Random trees under random workloads, judged by a model that shares no code with the scheduler.
//!
//! `SEEDS=N` plays the first N seeds, and `SEED=N` plays one and prints its steps.

mod ledger;
mod rules;
mod site;
mod workload;

use std::env;
use std::panic::catch_unwind;

#[test]
fn limits_hold_nothing_idles_preemption_settles_and_a_rebuild_agrees() {
    let number = |name| env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let seeds = number("SEED").map_or(0..number("SEEDS").unwrap_or(60), |seed| seed..seed + 1);
    let verbose = number("SEED").is_some();
    let failed: Vec<_> = seeds.filter(|&seed| catch_unwind(|| workload::run(seed, verbose)).is_err()).take(5).collect();
    if let Some(seed) = failed.first() {
        panic!(
            "the seeds {failed:?} failed; replay one with\n  SEED={seed} cargo test --workspace --test capacity property"
        );
    }
}
