//! `heddle sim record`, on a live cluster.

use std::fs;

use heddle_test_support::{Cluster, text, until};
use serde_json::{Value, json};

use super::{failure, play, plugin};

/// The tolerance is that of `docs/simulator.md`.
#[test]
fn a_recording_plays_as_the_live_cluster_did() {
    let cluster = Cluster::start(&[("yarn.scheduler.capacity.maximum-am-resource-percent", "1")]);
    let _agent = cluster.add_agent(&[]);
    let jobs = [("wide", "10", "1"), ("long", "3", "2")].map(|(name, tasks, seconds)| {
        let job = cluster.spawn(&["run", "--name", name, "-n", tasks, "--", "sleep", seconds]);
        until("it has been submitted", || cluster.list(&["app", "list"]).iter().any(|app| app["name"] == name));
        job
    });
    _ = jobs.map(|job| job.wait().success());
    cluster.heddle(&["sim", "record", "recording"]).success();

    // To the end of its last task, since a live AM takes its own time to say that it has finished.
    let live = cluster.list(&["app", "list"]).into_iter().map(|app| {
        let containers = cluster.list(&["container", "list", text(&app["id"]), "--history"]);
        containers.iter().filter_map(|it| it["finished"].as_f64()).fold(0.0, f64::max)
            - app["submitted"].as_f64().unwrap()
    });
    let live = live.sum::<f64>() / 2.0;
    let all = play(&cluster.sandbox, &["recording", "--conf", "manager"])[0]["outcome"]["all"].take();
    assert_eq!([&all["jobs"], &all["containers"]], [2, 13]);
    assert!((all["completion"]["mean"].as_f64().unwrap() / live - 1.0).abs() < 0.05, "{all} against {live}");
}

#[test]
fn what_plugins_see_on_the_live_cluster_they_see_in_its_recording() {
    let user = heddle_site::own_user().unwrap();
    let mapping = format!("{user}=etl,staff");
    let cluster = Cluster::start(&[
        ("hadoop.user.group.static.mapping.overrides", &mapping),
        ("heddle.plugins.time-zone", "UTC"),
        ("yarn.resource-types", "yarn.io/gpu"),
        ("yarn.node-labels.enabled", "true"),
        ("yarn.scheduler.capacity.root.accessible-node-labels.big.capacity", "100"),
        ("yarn.scheduler.capacity.root.default.accessible-node-labels.big.capacity", "100"),
        ("yarn.scheduler.capacity.root.default.default-node-label-expression", "big"),
    ]);
    let agent = cluster.add_agent(&[
        ("yarn.nodemanager.resource-type.yarn.io/gpu", "2"),
        ("heddle.agent.devices.gpu.resource", "yarn.io/gpu"),
        ("heddle.agent.devices.gpu.attributes", "pci-switch=a, pci-switch=b"),
    ]);
    let (sandbox, (host, _)) = (&cluster.sandbox, agent.address.rsplit_once(':').unwrap());
    sandbox.write("feed", "cheap");
    for command in [
        &["admin", "add-label", "big"][..],
        &["node", "label", &agent.address, "big"],
        &["node", "attribute", host, "spot=yes"],
        &["plugin", "data", "set", "prices", "feed"],
        &["run", "--tag", "nightly", "--expected-run-time", "10m", "--", "true"],
        &["sim", "record", "trace"],
    ] {
        cluster.heddle(command).success();
    }

    let recorded = fs::read_to_string(sandbox.path("trace")).unwrap();
    let lines = Vec::from_iter(recorded.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let (header, node, job) = (&lines[0], &lines[0]["nodes"][0], &lines[1]);
    assert_eq!(json!([header["zone"], header["data"]]), json!(["UTC", { "prices": "cheap" }]));
    assert_eq!([&node["host"], &node["label"], &node["attributes"]["rm.yarn.io/spot"]], [host, "big", "yes"]);
    assert_eq!(
        node["devices"][1],
        json!({ "resource": "yarn.io/gpu", "id": "1", "attributes": { "pci-switch": "b" } })
    );
    let app = &cluster.list(&["app", "list"])[0];
    assert_eq!([&job["groups"], &job["kind"], &job["tags"]], [&json!(["etl", "staff"]), &app["kind"], &app["tags"]]);
    assert_eq!(job["tasks"][0]["label"], "big");

    let [placement, fit] = ["placement", "fit"].map(|kind| plugin(sandbox, kind));
    let trap = "heddle.plugins.placement.placement.settings.trap-on-tag=nightly";
    let (runs, error) = failure(sandbox, &["trace", "--conf", "manager", "--plugin", &placement, "--set", trap]);
    assert_eq!([&runs[0]["outcome"]["all"]["jobs"], &runs[0]["outcome"]["fault"]], [&json!(1), &Value::Null]);
    assert!(error.contains("the placement plugin placement failed") && error.contains("nightly"), "{error}");

    let veto = "heddle.plugins.fit.fit.settings.veto-attribute=rm.yarn.io/spot";
    let (_, error) = failure(sandbox, &["trace", "--conf", "manager", "--plugin", &fit, "--set", veto]);
    assert!(error.contains("waits for ever") && error.contains("as scripted"), "{error}");
}
