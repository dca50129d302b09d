//! Each file in `tests/scenarios` must end as it did on real YARN. `SCENARIO=TEXT` plays those whose names hold TEXT.

use std::path::Path;
use std::{env, fs};

use heddle_config::Config;
use heddle_runtime::Runtime;
use heddle_sim::Player;

fn play_all(prefix: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/scenarios");
    let cache = concat!(env!("CARGO_TARGET_TMPDIR"), "/plugin-cache");
    let runtime = Runtime::new(&Config::from_pairs([("heddle.plugins.cache-dir", cache)])).unwrap();
    let mut names: Vec<_> = fs::read_dir(&folder).unwrap().map(|file| file.unwrap().file_name()).collect();
    names.sort();
    let mut names: Vec<_> = names.iter().filter_map(|name| name.to_str()).filter(|n| n.starts_with(prefix)).collect();
    assert!(!names.is_empty(), "no scenario starts with {prefix}");
    names.retain(|name| name.contains(&env::var("SCENARIO").unwrap_or_default()));

    let play = |name: &&str| {
        let script = fs::read_to_string(folder.join(name)).unwrap();
        Player::new(&runtime, &folder).unwrap().play(&script).err().map(|error| format!("{name}:\n{error:#}"))
    };
    let failures: Vec<_> = names.iter().filter_map(play).collect();
    assert!(failures.is_empty(), "{} of {} differ:\n{}", failures.len(), names.len(), failures.join("\n"));
}

#[test]
fn node_scenarios_end_as_on_yarn() {
    play_all("node-");
}

#[test]
fn capacity_scenarios_end_as_on_yarn() {
    play_all("capacity-");
}

#[test]
fn config_scenarios_end_as_on_yarn() {
    play_all("config-");
}

#[test]
fn fair_scenarios_end_as_on_yarn() {
    play_all("fair-");
}

#[test]
fn fifo_scenarios_end_as_on_yarn() {
    play_all("fifo-");
}
