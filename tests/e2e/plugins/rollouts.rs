//! Trials of an agent's plugin on a share of the nodes, and what stops them.

use std::fs;

use heddle_test_support::metrics::metric;
use heddle_test_support::{Cluster, Keys, Sandbox, eventually, text, until};
use serde_json::Value;

use super::{Site, await_started, fixture};

/// Each agent has these keys, and the manager can be restarted.
fn site_with(agent_keys: Keys) -> Site {
    let cluster = Cluster::restartable(Sandbox::new(), &[]);
    let agents = ["a", "b", "c"].map(|name| cluster.start_agent(name, agent_keys));
    agents.iter().for_each(|agent| cluster.await_node(&agent.address, "RUNNING"));
    let reporting = || cluster.list(&["plugin", "list"]).iter().filter(|it| it["name"] == "disks").count();
    until("each agent has listed its plugins", || reporting() == agents.len());
    Site { agents, cluster }
}

/// Installs the scripted plugin of `kind` as `mine` on one of the three nodes, and gives that node.
fn try_on_one_node(site: &Site, kind: &str) -> String {
    let change = site.upload(&["install", "--json", "--percent", "30"], "mine", &fixture(kind)).json();
    text(&change["trial_nodes"][0]).into()
}

fn serving(site: &Site, kind: &str) -> usize {
    site.plugins(kind, "mine").iter().filter(|plugin| plugin["active"] == true).count()
}

fn history(site: &Site) -> Value {
    site.cluster.list(&["plugin", "history"]).remove(0)
}

/// Asserts that the rollout is stopped for `cause` on `node`, that every place says so, and that it holds.
fn assert_stops(site: &Site, kind: &str, node: &str, cause: &str) {
    let stopped = || Some(history(site)).filter(|history| history["versions"][0]["stopped"] != "");
    assert_eq!(eventually("the rollout is stopped", stopped)["trial"], "");
    until("its node has given it up", || serving(site, kind) == 0);

    let refusal = site.upload(&["install"], "mine", &fixture(kind)).refusal();
    assert!(refusal.contains("--force"), "{refusal}");
    let [list, history] = ["list", "history"].map(|command| site.cluster.heddle(&["plugin", command]).success());
    let audit_log = fs::read_to_string(site.cluster.manager.data.join("audit.log")).unwrap();
    for (text, word) in
        [(refusal, "stopped"), (list, "stopped"), (history, "stopped"), (audit_log, "StopPluginRollout")]
    {
        let says_why = |line: &str| [word, "mine", node, cause].iter().all(|part| line.contains(part));
        assert!(text.lines().any(says_why), "{text}");
    }
    assert_eq!(metric(&site.cluster.manager, "heddle_plugin_failed plugin=mine"), 1.0);
}

#[test]
fn a_health_check_that_fails_on_its_canary_is_stopped_and_cannot_empty_the_cluster_even_by_force() {
    let mut site = site_with(&[("heddle.plugins.health.mine.settings.complaint", "the fan has stopped")]);
    let canary = try_on_one_node(&site, "health");
    assert_stops(&site, "health", &canary, "the fan has stopped");
    site.cluster.await_node(&canary, "RUNNING");

    site.cluster.restart_manager();
    assert!(site.upload(&["install"], "mine", &fixture("health")).refusal().contains("the fan has stopped"));
    site.agents.iter().for_each(|agent| site.cluster.await_node(&agent.address, "RUNNING"));

    let job = site.job("job", 12);
    await_started(&job, 12);
    site.upload(&["install", "--force"], "mine", &fixture("health")).success();
    let problems = |words: &str| {
        let plugins = site.plugins("health", "mine");
        plugins.iter().map(|it| text(&it["problem"])).filter(|it| it.contains(words) && it.contains("the fan")).count()
    };
    until("one node is out, and two are spared", || [problems("finds the node"), problems("overruled")] == [1, 2]);
    let nodes = site.cluster.list(&["node", "list"]);
    assert_eq!(nodes.iter().filter(|node| node["state"] == "UNHEALTHY").count(), 1);
    assert!(nodes.iter().all(|node| text(&node["health_report"]).contains("mine")), "{nodes:?}");
    assert_eq!(site.cluster.running_containers().len(), 8);
    site.cluster.sandbox.write("job.go", "");
    job.wait().success();
}

fn assert_a_failed_launch_stops_the_rollout(kind: &str) {
    let site = site_with(&[(&format!("heddle.plugins.{kind}.mine.settings.fail"), "the runtime is missing")]);
    let canary = try_on_one_node(&site, kind);
    until("its node has it", || serving(&site, kind) == 1);

    let job = site.cluster.heddle(&["run", "-n", "12", "true"]);
    let names_the_cause = [canary.as_str(), "mine", "the runtime is missing"].iter().all(|it| job.stderr.contains(it));
    assert!(job.code != 0 && names_the_cause, "{job:?}");
    assert_stops(&site, kind, &canary, "the runtime is missing");
    site.cluster.heddle(&["run", "-n", "12", "true"]).success();
}

#[test]
fn a_broken_executor_on_a_canary_is_named_with_its_node_and_stopped() {
    assert_a_failed_launch_stops_the_rollout("executor");
}

#[test]
fn a_broken_launch_plugin_on_a_canary_is_named_with_its_node_and_stopped() {
    assert_a_failed_launch_stops_the_rollout("launch");
}

#[test]
fn a_job_that_fails_everywhere_stops_no_canary_and_one_that_fails_only_there_does() {
    let site = site_with(&[]);
    let canary = try_on_one_node(&site, "executor");
    until("its node has it", || serving(&site, "executor") == 1);
    // An install on all nodes has the trial judged at once.
    let judge = || site.upload(&["install", "--dry-run"], "mine", &fixture("executor")).success();
    judge();

    // Each task waits until all have started, so that every node gets four.
    let run = |name: &str, script: &str| {
        let script = format!("echo started; {}; {script}", site.cluster.sandbox.wait_for(name));
        let job = site.cluster.spawn(&["run", "-n", "12", "sh", "-c", &script]);
        await_started(&job, 12);
        site.cluster.sandbox.write(name, "");
        assert_eq!(job.wait().code, 3);
    };
    run("everywhere", "exit 3");
    let counted = || site.cluster.heddle(&["usage", "--json"]).json()["total"]["containers"] == 12;
    until("the manager has the containers' receipts", counted);
    for _ in 0..2 {
        judge();
    }
    assert_eq!(history(&site)["trial_nodes"][0], canary.as_str());

    run("only-there", r#"[ -z "$EXECUTOR" ] || exit 3"#);
    assert_stops(&site, "executor", &canary, "exit code 3");
}
