//! `admission` plugins on a live cluster: what the owner and the audit log are told.

use std::fs;

use heddle_test_support::{Cluster, Daemon, Keys, Sandbox, eventually, text, until};
use serde_json::{Value, json};

use super::{TWO_QUEUES, fixture};

/// Each name gets the scripted plugin.
fn cluster_with(names: &[&str], keys: Keys) -> (Cluster, Daemon) {
    let cluster = Cluster::restartable(Sandbox::new(), keys);
    let agent = cluster.add_agent(&[]);
    for name in names {
        let file = cluster.sandbox.write(format!("{name}.wasm"), fixture("admission"));
        cluster.heddle(&["plugin", "install", file.to_str().unwrap()]).success();
    }
    (cluster, agent)
}

/// Waits for the line of the audit log whose message has these words.
fn audited(cluster: &Cluster, words: &str) -> Value {
    eventually(&format!("the audit log has {words:?}"), || {
        let log = fs::read_to_string(cluster.manager.data.join("audit.log")).unwrap();
        let mut lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.find(|line| line["action"] == "Admission" && text(&line["message"]).contains(words))
    })
}

#[test]
fn amendments_stack_are_told_to_the_owner_and_the_audit_log_and_outlive_a_restart() {
    let (mut cluster, _agent) = cluster_with(
        &["cap", "urgent"],
        &[
            ("yarn.cluster.max-application-priority", "5"),
            ("heddle.plugins.admission.cap.settings.max-memory-mb", "2048"),
            ("heddle.plugins.admission.cap.settings.add-tag", "capped"),
            ("heddle.plugins.admission.urgent.settings.only-tag", "capped"),
            ("heddle.plugins.admission.urgent.settings.priority", "3"),
            ("heddle.plugins.admission.urgent.settings.expected-run-ms", "600000"),
        ],
    );
    let sentences = [
        "the admission plugin cap added the tag capped",
        "the admission plugin urgent changed the priority from 0 to 3",
        "the admission plugin urgent set the expected run time to 10m",
        "the admission plugin cap changed the size of an ask from <memory:6144, vCores:1> to <memory:2048, vCores:1>",
    ];
    let job = cluster.spawn(&["run", "--name", "job", "--memory", "6G", "sh", "-c", &cluster.sandbox.wait_for("go")]);
    let container = eventually("its task runs", || cluster.running_containers().pop());
    assert_eq!(container["size"]["memory_mb"], 2048);
    until("the owner is told", || sentences.iter().all(|sentence| job.stderr().contains(sentence)));
    let app = cluster.await_app("job", "RUNNING");
    assert_eq!((&app["priority"], &app["tags"]), (&json!(3), &json!(["capped", "expected-run-time:10m"])));
    for sentence in sentences {
        let line = audited(&cluster, sentence);
        assert_eq!([&line["subject"], &line["user"], &line["outcome"]], [&app["id"], &app["user"], &json!("done")]);
    }

    cluster.sandbox.write("go", "");
    job.wait().success();
    cluster.restart_manager();
    assert_eq!(cluster.await_app("job", "FINISHED")["amendments"], json!(sentences));
}

#[test]
fn a_refusal_by_usage_names_the_plugin_and_cannot_be_dodged_by_a_move() {
    let settings: Keys = &[
        ("heddle.plugins.admission.closed.settings.only-queue", "root.other"),
        ("heddle.plugins.admission.closed.settings.refuse", "other is closed"),
        ("heddle.plugins.admission.quota.settings.max-user-memory-mb", "1024"),
    ];
    let (cluster, _agent) = cluster_with(&["closed", "quota"], &[TWO_QUEUES, settings].concat());
    let refusal = cluster.heddle(&["run", "--queue", "other", "true"]).refusal();
    assert!(refusal.contains("the admission plugin closed refused the job: other is closed"), "{refusal}");
    assert_eq!(audited(&cluster, "refused the job")["outcome"], "denied");

    let job = cluster.spawn(&["run", "--name", "job", "sh", "-c", &cluster.sandbox.wait_for("go")]);
    until("its task runs", || cluster.running_containers().len() == 1);
    let app = cluster.await_app("job", "RUNNING");
    let refusal = cluster.heddle(&["app", "move", text(&app["id"]), "other"]).refusal();
    assert!(refusal.contains("closed refused a change to the job: other is closed"), "{refusal}");
    assert_eq!(cluster.await_app("job", "RUNNING")["queue"], "root.default");

    let second = cluster.heddle(&["run", "true"]);
    assert!(second.code != 0 && second.stderr.contains("the admission plugin quota refused an ask"), "{second:?}");
    assert_eq!(audited(&cluster, "refused an ask")["outcome"], "denied");
    cluster.sandbox.write("go", "");
    job.wait().success();
    cluster.heddle(&["run", "true"]).success();
}

#[test]
fn a_plugin_that_fails_lets_nothing_through_until_it_is_rolled_back() {
    let (cluster, _agent) = cluster_with(&["broken"], &[("heddle.plugins.admission.broken.settings.fault", "trap")]);
    let refusal = cluster.heddle(&["run", "true"]).refusal();
    assert!(refusal.contains("the admission plugin broken refused the job"), "{refusal}");
    cluster.heddle(&["plugin", "rollback", "broken"]).success();
    cluster.heddle(&["run", "true"]).success();
}
