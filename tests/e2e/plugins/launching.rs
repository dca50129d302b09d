//! Launch plugins on a live cluster: installed, tried on some nodes, shadowed, given data and rolled back.

use heddle_test_support::{Cluster, Keys, text, until};
use serde_json::Value;

use super::{fixture, variant};

const THREADS: Keys = &[
    ("heddle.plugins.launch.threads.settings.set-env", "OMP_NUM_THREADS={vcores}"),
    ("heddle.plugins.launch.threads.settings.data", "prices"),
];

fn write(cluster: &Cluster, name: &str, content: &[u8]) -> String {
    cluster.sandbox.write(name, content).display().to_string()
}

/// The entries of those nodes on which `threads` serves.
fn serving(cluster: &Cluster) -> Vec<Value> {
    let plugins = cluster.list(&["plugin", "list"]).into_iter();
    plugins.filter(|plugin| plugin["name"] == "threads" && plugin["active"] == true).collect()
}

/// What a task of two vcores finds in its variables.
fn seen(cluster: &Cluster) -> String {
    let line = "echo \"<${OMP_NUM_THREADS-none} ${DATA-none}>\"";
    let stdout = cluster.heddle(&["run", "--vcores", "2", "sh", "-c", line]).success();
    stdout.split(['<', '>']).nth(1).unwrap_or_else(|| panic!("{stdout}")).to_owned()
}

#[test]
fn an_installed_plugin_and_its_data_reach_each_launch_until_it_is_rolled_back() {
    let cluster = Cluster::start(&[]);
    let mut agent = cluster.start_agent("agent", THREADS);
    assert_eq!(seen(&cluster), "none none");
    cluster.heddle(&["plugin", "install", &write(&cluster, "threads.wasm", &fixture("launch"))]).success();
    until("it serves", || serving(&cluster).len() == 1);
    assert_eq!(seen(&cluster), "2 none");

    let swaps = || agent.process.stderr().matches("is in force").count();
    let before = swaps();
    for price in ["7", "8"] {
        cluster.heddle(&["plugin", "data", "set", "prices", &write(&cluster, "prices", price.as_bytes())]).success();
        until("the data arrives", || seen(&cluster) == format!("2 {price}"));
    }
    assert_eq!(swaps(), before, "data rebuilds nothing");

    agent.crash();
    let _agent = cluster.start_agent("agent", THREADS);
    assert_eq!(seen(&cluster), "2 8", "the first launch after a restart");

    cluster.heddle(&["plugin", "data", "remove", "prices"]).success();
    until("the data is gone", || seen(&cluster) == "2 none");
    cluster.heddle(&["plugin", "rollback", "threads"]).success();
    until("it is gone", || serving(&cluster).is_empty());
    assert_eq!(seen(&cluster), "none none");
}

#[test]
fn a_canary_adjusts_launches_on_its_own_nodes_only() {
    let cluster = Cluster::start(&[]);
    let agents = [cluster.add_agent(THREADS), cluster.add_agent(THREADS)];
    let file = write(&cluster, "threads.wasm", &fixture("launch"));
    cluster.heddle(&["plugin", "install", "--percent", "50", &file]).success();
    until("it serves", || serving(&cluster).len() == 1);
    let canary = text(&serving(&cluster)[0]["node_id"]).to_owned();

    let line = format!("echo \"<$NM_HOST:$NM_PORT ${{OMP_NUM_THREADS-none}}>\"; {}", cluster.sandbox.wait_for("go"));
    let job = cluster.spawn(&["run", "-n", "2", "--memory", "3g", "sh", "-c", &line]);
    until("a task runs on each node", || job.stdout().matches('>').count() == 2);
    cluster.sandbox.write("go", "");
    let stdout = job.wait().success();
    for node in agents.iter().map(|agent| &agent.address) {
        assert!(stdout.contains(&format!("<{node} {}>", if *node == canary { "1" } else { "none" })), "{stdout}");
    }
}

/// Shadows the scripted plugin under this name while `meanwhile` runs, and gives the report.
fn shadow(cluster: &Cluster, name: &str, meanwhile: impl FnOnce()) -> Value {
    let file = write(cluster, &format!("{name}.wasm"), &variant("launch", 1));
    let mut run = cluster.spawn(&["plugin", "shadow", "--json", "--for", "1h", &file]);
    until("it has begun", || run.stderr().contains("shadowing") || !run.is_running());
    meanwhile();
    // A report comes each second.
    std::thread::sleep(std::time::Duration::from_secs(3));
    if run.is_running() {
        run.signal(heddle_test_support::Signal::INT);
    }
    let output = run.wait();
    serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

#[test]
fn a_shadow_says_what_it_would_change_and_changes_nothing() {
    let cluster = Cluster::start(&[]);
    let others =
        [("heddle.plugins.launch.refuser.settings.fail", "no"), ("heddle.plugins.launch.rogue.settings.fault", "trap")];
    let agent = cluster.add_agent(&[THREADS, &others].concat());
    let counts = |report: &Value| ["same", "other_plan", "other_decision"].map(|name| report[name].as_u64().unwrap());
    let unchanged = || assert_eq!(seen(&cluster), "none none");

    let report = shadow(&cluster, "threads", unchanged);
    let example = text(&report["examples"][0]);
    assert_eq!(counts(&report), [0, 1, 0], "{report}");
    assert!(example.contains(&agent.address) && example.ends_with("the candidate sets OMP_NUM_THREADS=2"), "{example}");

    let report = shadow(&cluster, "refuser", unchanged);
    assert_eq!(counts(&report), [0, 0, 1], "{report}");
    let report = shadow(&cluster, "rogue", unchanged);
    assert!(text(&report["failure"]).contains("the shadow of the launch plugin rogue failed"), "{report}");
    assert!(cluster.list(&["plugin", "list"]).iter().all(|it| it["faults"] == 0 && it["kind"] != "launch"));

    // It takes the place of the live plugin that has its name.
    cluster.heddle(&["plugin", "install", &write(&cluster, "threads.wasm", &fixture("launch"))]).success();
    until("it serves", || serving(&cluster).len() == 1);
    let report = shadow(&cluster, "threads", || assert_eq!(seen(&cluster), "2 none"));
    assert_eq!(counts(&report), [1, 0, 0], "{report}");
}
