//! Schedulers in three languages take turns on a large, busy cluster.

#[allow(dead_code)]
#[path = "../../host/sim/benches/swap/load.rs"]
mod load;

use heddle_config::Config;
use heddle_runtime::{Installed, Runtime};

use crate::examples::built;

const SWAPS: usize = 100;

/// The other tests here do their work in processes of their own.
fn resident_mb() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() / 1024
}

#[test]
fn a_hundred_swaps_lose_nothing_and_leave_nothing_behind() {
    let config =
        Config::from_pairs([("heddle.plugins.cache-dir", concat!(env!("CARGO_TARGET_TMPDIR"), "/cache/heddle"))]);
    let runtime = Runtime::new(&config).unwrap();
    let read = |name| Some(Installed::from_file(&runtime, &config, name, &built(name)).unwrap());
    let schedulers = [read("pack"), read("backfill"), read("fair-users"), None];

    let (mut load, mut resident) = (load::Load::start(&runtime), Vec::new());
    for scheduler in schedulers.iter().cycle().take(SWAPS) {
        load.swap(scheduler.as_ref());
        load.check();
        resident.push(resident_mb());
    }
    assert_eq!(load.sim.cluster.audit(), [""; 0]);
    // One instance alone has several MiB, so keeping even every tenth would show.
    let [early, late] = [&resident[8..28], &resident[SWAPS - 20..]].map(|span| *span.iter().max().unwrap());
    println!("at most {early} MiB in early swaps, and {late} MiB in late ones");
    assert!(late <= early + 16, "memory grew: {resident:?}");
}
