//! Random trees under random workloads, judged by a model that shares no code with the scheduler.
//!
//! `SEEDS=N` plays the first N seeds, and `SEED=N` plays one and prints its steps.

mod ledger;
mod rules;
mod site;
mod workload;

use std::env;
use std::panic::catch_unwind;

/// Each of these has found a fault in the scheduler.
const ONCE_FAILED: [u64; 6] = [54, 86, 103, 124, 150, 169];

#[test]
fn limits_hold_nothing_idles_preemption_settles_and_a_rebuild_agrees() {
    let number = |name| env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let usual = (0..40).chain(ONCE_FAILED).collect();
    let seeds: Vec<_> =
        number("SEED").map(|seed| vec![seed]).or(number("SEEDS").map(|count| (0..count).collect())).unwrap_or(usual);
    let verbose = number("SEED").is_some();
    let failed: Vec<_> =
        seeds.into_iter().filter(|&seed| catch_unwind(|| workload::run(seed, verbose)).is_err()).take(8).collect();
    if let Some(seed) = failed.first() {
        panic!(
            "the seeds {failed:?} failed; replay one with\n  SEED={seed} cargo test --workspace --test capacity property"
        );
    }
}
