//! The real core and the real plugins, from a seed, among crashes, partitions, failed writes and plugin swaps.
//!
//! The manager's loop, its store, the agents, the AMs and the clients are models, each in its own module.
//! `HEDDLE_SEEDS=A..B` chooses the seeds.

mod agent;
mod client;
mod manager;
mod master;
mod network;
mod store;
mod witness;
mod world;

use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::LazyLock;

use heddle_config::Config;
use heddle_runtime::Runtime;

use world::World;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let cache = concat!(env!("CARGO_TARGET_TMPDIR"), "/plugin-cache");
    Runtime::new(&Config::from_pairs([("heddle.plugins.cache-dir", cache)])).unwrap()
});

/// A bug that is planted around the core, to show that the checks can fail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    AcknowledgesBeforeStoring,
    LaunchesBeforeStoring,
    KeepsItsEpoch,
    DropsKillOrders,
    AsksAreNotRepeated,
}

/// A check that has failed.
pub type Checked<T = ()> = Result<T, String>;

fn seeds() -> Range<u64> {
    let text = std::env::var("HEDDLE_SEEDS").unwrap_or_else(|_| "0..300".into());
    let (first, end) = text.split_once("..").expect("HEDDLE_SEEDS is A..B");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn nothing_is_lost_or_repeated_and_all_work_ends() {
    for seed in seeds() {
        if let Err(failure) = catch_unwind(|| World::run(seed, None)).unwrap_or_else(|_| Err("it panicked".into())) {
            let replay = format!("HEDDLE_SEEDS={seed}..{} cargo test --workspace --test crashes nothing", seed + 1);
            panic!("seed {seed}: {failure}\nreplay it with: HEDDLE_TRACE=1 {replay}");
        }
    }
}

#[test]
fn a_seed_always_plays_the_same() {
    let [first, again, other] = [7, 7, 8].map(|seed| World::run(seed, None).unwrap());
    assert!(first == again && first != other);
}

#[test]
fn each_planted_bug_is_caught() {
    for (flaw, finding) in [
        (Flaw::AcknowledgesBeforeStoring, "was acknowledged, and is lost"),
        (Flaw::LaunchesBeforeStoring, "has had two AMs"),
        (Flaw::KeepsItsEpoch, "was granted twice"),
        (Flaw::DropsKillOrders, "is overcommitted"),
        (Flaw::AsksAreNotRepeated, "has not ended"),
    ] {
        let is_caught = |seed| World::run(seed, Some(flaw)).is_err_and(|failure| failure.contains(finding));
        assert!((0..1000).any(is_caught), "{flaw:?} goes unnoticed");
    }
}
