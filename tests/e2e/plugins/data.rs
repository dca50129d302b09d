//! `heddle plugin data`.

use std::fs;

use heddle_test_support::{Cluster, Keys, Output, Process, Sandbox, fixture, until};
use serde_json::Value;

use crate::recovery::on_folders;

/// The admission plugin `gate` refuses every job with the text of the data `notice`, for as long as that is set.
const GATE: Keys = &[("heddle.plugins.admission.gate.settings.refuse-data", "notice")];

fn set(cluster: &Cluster, name: &str, text: impl AsRef<[u8]>) -> Output {
    cluster.sandbox.write("data.txt", text);
    cluster.heddle(&["plugin", "data", "set", name, "data.txt"])
}

fn install(cluster: &Cluster, kind: &str, name: &str) {
    cluster.heddle(&["plugin", "install", "--name", name, fixture(kind).to_str().unwrap()]).success();
}

fn submit(cluster: &Cluster) -> Output {
    cluster.heddle(&["app", "submit", "--", "true"])
}

#[test]
fn a_change_of_data_reaches_the_managers_plugins_at_once_and_rebuilds_nothing() {
    let cluster = Cluster::start(GATE);
    install(&cluster, "admission", "gate");
    let rebuilds = || cluster.manager.process.stderr().matches("is in force").count();
    let before = rebuilds();
    assert!(before > 0);
    submit(&cluster).success();

    let mut versions = Vec::new();
    for notice in ["closed for lunch", "closed for tea", "closed for tea"] {
        set(&cluster, "notice", notice).success();
        assert!(submit(&cluster).refusal().contains(notice));
        versions.push(cluster.list(&["plugin", "data", "list"])[0]["version"].as_u64().unwrap());
    }
    assert!(versions[0] < versions[1] && versions[1] == versions[2], "{versions:?}");

    cluster.heddle(&["plugin", "data", "remove", "notice"]).success();
    submit(&cluster).success();
    assert_eq!(rebuilds(), before);
}

#[test]
fn data_is_there_after_a_restart_and_in_a_backup() {
    let mut cluster = Cluster::restartable(Sandbox::new(), GATE);
    install(&cluster, "admission", "gate");
    let largest = "é\n\t".repeat(128 << 10);
    for (name, text) in [("notice", "closed"), ("largest", &largest), ("empty", ""), ("brief", "x")] {
        set(&cluster, name, text).success();
    }
    cluster.heddle(&["plugin", "data", "remove", "brief"]).success();
    let listed = cluster.list(&["plugin", "data", "list"]);
    assert_eq!(Vec::from_iter(listed.iter().map(|data| &data["name"])), ["empty", "largest", "notice"]);
    let assert_is_back = |cluster: &Cluster| {
        assert_eq!(cluster.list(&["plugin", "data", "list"]), listed);
        assert!(cluster.heddle(&["plugin", "data", "get", "largest"]).success() == largest);
        assert!(submit(cluster).refusal().contains("closed"));
    };

    cluster.restart_manager();
    assert_is_back(&cluster);

    on_folders(&cluster, &["admin", "backup", "saved"]).success();
    cluster.manager.crash();
    fs::remove_dir_all(&cluster.manager.data).unwrap();
    on_folders(&cluster, &["admin", "restore", "saved"]).success();
    cluster.restart_manager();
    assert_is_back(&cluster);
}

#[test]
fn data_reaches_an_agent_when_it_joins_and_whenever_it_changes() {
    let cluster = Cluster::start(&[]);
    set(&cluster, "feed", "first").success();
    cluster.sandbox.write("agent/plugins/feeds.wasm", super::fixture("launch"));
    let agent = cluster.start_agent("agent", &[("heddle.plugins.launch.feeds.settings.data", "feed")]);
    cluster.await_node(&agent.address, "RUNNING");
    let seen = || cluster.heddle(&["run", "sh", "-c", "echo ${DATA:-none}"]).success();
    assert!(seen().contains("first"));

    set(&cluster, "feed", "second").success();
    until("the agent has the new text", || seen().contains("second"));
    cluster.heddle(&["plugin", "data", "remove", "feed"]).success();
    until("the agent has dropped it", || seen().contains("none"));
}

#[test]
fn data_is_for_admins_within_its_limits_and_each_change_is_audited() {
    let cluster = Cluster::start(&[("yarn.acl.enable", "true"), ("yarn.admin.acl", "ops")]);
    set(&cluster, "prices", "a secret price").success();
    for command in [&["set", "prices", "data.txt"][..], &["get", "prices"], &["list"], &["remove", "prices"]] {
        let mut stranger = cluster.command(&[&["plugin", "data"], command].concat());
        let refusal = Process::spawn(&cluster.sandbox, stranger.env("HADOOP_USER_NAME", "mallory")).wait().refusal();
        assert!(refusal.contains("mallory"), "{refusal}");
    }
    let log = fs::read_to_string(cluster.manager.data.join("audit.log")).unwrap();
    let entries = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let entries = Vec::from_iter(entries.map(|it| format!("{} {} {}", it["action"], it["outcome"], it["subject"])));
    let expected = [
        r#""SetPluginData" "done" "prices, 14 bytes""#,
        r#""SetPluginData" "denied" "prices, 14 bytes""#,
        r#""GetPluginData" "denied" """#,
        r#""ListPluginData" "denied" """#,
        r#""RemovePluginData" "denied" "prices""#,
    ];
    assert_eq!(entries, expected);

    for (name, bytes, cause) in [
        ("../up", b"x".to_vec(), "cannot name data"),
        ("prices", b"ok\xff".to_vec(), "data.txt: it is not UTF-8 text, from byte 2"),
        ("prices", vec![b'x'; (512 << 10) + 1], "data.txt: it may have at most 512 KiB"),
    ] {
        let refusal = set(&cluster, name, bytes).refusal();
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert!(cluster.heddle(&["plugin", "data", "set", "prices", "absent"]).refusal().contains("cannot send absent"));
    for command in ["get", "remove"] {
        assert!(cluster.heddle(&["plugin", "data", command, "other"]).refusal().contains("no data named other"));
    }
    assert_eq!(cluster.heddle(&["plugin", "data", "get", "prices"]).success(), "a secret price");
}
