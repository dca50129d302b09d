//! Each example is built, passes its tests, and serves a job on a cluster.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use heddle_test_support::{Cluster, Daemon, Keys, eventually, source, text};
use serde_json::Value;

use crate::author;

/// Builds and tests the example once, and gives its component.
pub fn built(name: &'static str) -> PathBuf {
    static BUILT: Mutex<BTreeMap<&str, Arc<OnceLock<()>>>> = Mutex::new(BTreeMap::new());
    let (dir, once) = (source("examples/plugins").join(name), BUILT.lock().unwrap().entry(name).or_default().clone());
    once.get_or_init(|| drop(author(&["test", "--seed", "1"], &dir)));
    dir.join(format!("build/{name}.wasm"))
}

pub fn in_service(cluster: &Cluster, name: &str, holds: impl Fn(&Value) -> bool) {
    let plugin = eventually(&format!("{name} serves"), || {
        let mut plugins = cluster.list(&["plugin", "list"]).into_iter();
        plugins.find(|plugin| plugin["name"] == name && plugin["active"] == true && holds(plugin))
    });
    assert_eq!(plugin["faults"], 0, "{plugin}");
}

/// Installs the example, and sets `keys` in the manager. Then runs a job with `flags`, for which it must be called.
fn serve(name: &'static str, keys: &str, agent_keys: Keys, flags: &[&str]) -> (Cluster, Daemon) {
    let component = built(name);
    let cluster = Cluster::start(&[]);
    let agent =
        cluster.add_agent(&[agent_keys, &[("yarn.nodemanager.disk-health-checker.interval-ms", "200")]].concat());
    cluster.sandbox.write("manager/heddle.toml", format!("# The example's keys, if it has any.\n{keys}"));
    cluster.heddle(&["plugin", "install", component.to_str().unwrap()]).success();
    in_service(&cluster, name, |_| true);
    let stdout = cluster.heddle(&[&["run", "-n", "6"], flags, &["--", "echo", "hello"]].concat()).success();
    assert_eq!(stdout.matches("hello").count(), 6);
    in_service(&cluster, name, |plugin| plugin["calls"] != 0);
    (cluster, agent)
}

#[test]
fn rust_backfills() {
    serve("backfill", "", &[], &[]);
}

#[test]
fn rust_orders_by_deadline() {
    serve(
        "deadline",
        "\"yarn.scheduler.capacity.root.default.ordering-policy\" = \"deadline\"",
        &[],
        &["--tag", "due-in:9"],
    );
}

#[test]
fn c_ranks_nodes() {
    serve("cool-nodes", "\"yarn.scheduler.capacity.node-ordering-policy\" = \"cool-nodes\"", &[], &[]);
}

#[test]
fn go_packs() {
    serve("pack", "", &[], &[]);
}

#[test]
fn go_checks_gpus() {
    let (cluster, agent) = serve("gpus", "", &[], &[]);
    let folder = cluster.sandbox.path("devices").display().to_string();
    let settings = format!(
        "[plugins.health.gpus]\ngrants = [\"read:{folder}/gpu0/current_link_width\"]\n\
         settings = {{ folder = \"{folder}\", addresses = \"gpu0\" }}"
    );
    cluster.sandbox.write(agent.conf.join("heddle.toml"), settings);
    cluster.await_node(&agent.address, "UNHEALTHY");
    cluster.sandbox.write("devices/gpu0/current_link_width", "16\n");
    cluster.await_node(&agent.address, "RUNNING");
}

#[test]
fn javascript_shares_among_users() {
    serve("fair-users", "", &[], &[]);
}

#[test]
fn javascript_profiles() {
    let (cluster, _agent) = serve("profile", "", &[], &[]);
    in_service(&cluster, "profile", |plugin| plugin["metrics"]["plain"] == 6.0);
}

#[test]
fn python_places_by_tag() {
    let keys = "[queues.default]\ncapacity = 50\n[queues.etl]\ncapacity = 50\n\
                [plugins.placement.by-tag.settings]\nqueue-for.nightly = \"etl\"";
    let (cluster, _agent) = serve("by-tag", keys, &[], &["--tag", "nightly"]);
    assert_eq!(text(&cluster.list(&["app", "list"])[0]["queue"]), "root.etl");
}
