//! `heddle plugin install`, `rollback` and `remove`, and whom an operator trusts.

use std::fs;

use heddle_test_support::metrics::{get, metric};
use heddle_test_support::{Cluster, Keys, Process, eventually, source, text, until};
use serde_json::Value;

use super::{KINDS, Site, TWO_QUEUES, await_started, fixture, variant};
use crate::recovery::{limit_files, with_limitable_files};

/// The digests with which the plugin serves, on the manager or on each node.
fn serving(cluster: &Cluster, name: &str) -> Vec<String> {
    let plugins = cluster.list(&["plugin", "list"]).into_iter();
    let own = plugins.filter(|plugin| plugin["name"] == name && plugin["active"] == true);
    let mut digests: Vec<_> = own.map(|plugin| text(&plugin["digest"]).to_owned()).collect();
    digests.sort();
    digests
}

#[track_caller]
fn await_serving(cluster: &Cluster, name: &str, versions: &[&Vec<u8>]) {
    let mut digests: Vec<_> = versions.iter().map(|bytes| heddle_runtime::digest(bytes)).collect();
    digests.sort();
    until(&format!("{name} serves as {digests:?}"), || serving(cluster, name) == digests);
}

/// Kills the manager, and starts another on its folders and address.
fn restart(Cluster { manager, sandbox }: Cluster, keys: Keys) -> Cluster {
    let address = manager.address.clone();
    manager.process.signal(heddle_test_support::Signal::KILL);
    drop(manager);
    Cluster::start_in(sandbox, &[keys, &[("heddle.manager.address", &address)]].concat())
}

#[test]
fn versions_are_kept_by_digest_across_a_restart_and_rolled_back_in_turn() {
    let mut site = Site::start(&[]);
    // The second is stored in several pieces.
    let [first, second] = [1, 2 << 20].map(|padding| variant("scheduler", padding));
    let job = site.job("job", 3);
    await_started(&job, 3);
    for version in [&first, &second] {
        site.upload(&["install"], "mine", version).success();
        await_serving(&site.cluster, "mine", &[version]);
    }
    site.finish("job", job, 3);
    let history = site.cluster.list(&["plugin", "history"]);
    assert_eq!(history[0]["versions"].as_array().unwrap().len(), 2);

    // As on another machine after a failover, only the store is there.
    fs::remove_dir_all(site.cluster.manager.data.join("components")).unwrap();
    site.cluster = restart(site.cluster, &[]);
    assert_eq!(site.cluster.list(&["plugin", "history"]), history);
    await_serving(&site.cluster, "mine", &[&second]);

    // A half-made edit is no obstacle in an emergency.
    site.cluster.sandbox.write("manager/heddle.toml", "[half");
    site.cluster.heddle(&["plugin", "rollback", "mine"]).success();
    await_serving(&site.cluster, "mine", &[&first]);
    site.cluster.heddle(&["plugin", "rollback", "mine"]).success();
    assert_eq!((serving(&site.cluster, "mine").len(), serving(&site.cluster, "capacity").len()), (0, 1));
    assert!(site.cluster.heddle(&["plugin", "rollback", "mine"]).refusal().contains("no version"));
    site.cluster.heddle(&["plugin", "rollback", "mine", "--to", &heddle_runtime::digest(&second)[..8]]).success();
    await_serving(&site.cluster, "mine", &[&second]);

    site.cluster.heddle(&["plugin", "remove", "mine"]).success();
    assert_eq!(fs::read_dir(site.cluster.manager.data.join("components")).unwrap().count(), 0);
    site.cluster.sandbox.write("manager/heddle.toml", "# Nothing is set.");
    site.cluster = restart(site.cluster, &[]);
    assert_eq!(site.cluster.list(&["plugin", "history"]), [Value::Null; 0]);
    site.cluster.heddle(&["run", "true"]).success();
}

#[test]
fn each_kind_of_hook_is_installed_shown_rolled_back_and_removed() {
    let cluster = Cluster::start(&[]);
    let _agent = cluster.add_agent(&[("yarn.nodemanager.disk-health-checker.interval-ms", "200")]);
    let versions = ["fit", "victim", "admission", "launch"].map(|kind| (kind, variant(kind, 1), variant(kind, 2)));
    for (kind, first, second) in &versions {
        for version in [first, second] {
            cluster.sandbox.write(format!("{kind}.wasm"), version);
            cluster.heddle(&["plugin", "install", "--kind", kind, &format!("{kind}.wasm")]).success();
            await_serving(&cluster, kind, &[version]);
        }
    }
    cluster.heddle(&["run", "true"]).success();
    for kind in ["fit", "admission"] {
        assert!(metric(&cluster.manager, &format!("heddle_plugin_calls_total kind={kind}")) > 0.0);
    }
    let (stats, page) =
        (cluster.heddle(&["plugin", "stats"]).success(), get(&cluster.manager, "/cluster/plugins").text());
    for (kind, first, _) in &versions {
        assert!(stats.lines().any(|row| row.starts_with(kind)), "{stats}");
        assert!(page.contains(&format!("plugin-{kind}-{kind}-")) && page.contains(&format!("installed-{kind}-{kind}")));
        cluster.heddle(&["plugin", "rollback", kind]).success();
        await_serving(&cluster, kind, &[first]);
        cluster.heddle(&["plugin", "remove", kind]).success();
        await_serving(&cluster, kind, &[]);
    }
    cluster.heddle(&["run", "true"]).success();
}

#[test]
fn an_install_first_says_what_will_change_and_a_dry_run_only_says_it() {
    let site = Site::start(&[TWO_QUEUES, &[("yarn.scheduler.capacity.root.default.maximum-capacity", "50")]].concat());
    let job = site.job("job", 8);
    await_started(&job, 6);
    let effects = site.upload(&["install", "--dry-run"], "mine", &fixture("scheduler")).success();
    assert!(effects.contains("capacity"), "{effects}");
    let effects_on_nodes =
        site.upload(&["install", "--dry-run", "--percent", "30"], "mine", &fixture("health")).success();
    assert!(effects_on_nodes.contains("1 of the 3 nodes"), "{effects_on_nodes}");
    assert_eq!(site.cluster.list(&["plugin", "history"]), [Value::Null; 0]);
    assert_eq!(serving(&site.cluster, "mine"), [""; 0]);

    let install = site.upload(&["install"], "mine", &fixture("scheduler"));
    assert!(effects.lines().all(|effect| install.stderr.contains(effect)), "{install:?}");
    install.success();
    let of_default = |name| metric(&site.cluster.manager, &format!("heddle_queue_{name} queue=root.default"));
    assert_eq!([of_default("containers"), of_default("pending_containers")], [6.0, 2.0]);
    assert_eq!(metric(&site.cluster.manager, "heddle_queue_guaranteed queue=root.other resource=vcores"), 6.0);
    site.finish("job", job, 8);
}

#[test]
fn a_rollback_is_not_refused_for_a_key_that_names_the_plugin_or_for_a_full_disk() {
    let mut cluster = with_limitable_files();
    cluster.sandbox.write("mine.wasm", fixture("scheduler"));
    cluster.heddle(&["plugin", "install", "mine.wasm"]).success();
    cluster.sandbox.write("manager/heddle.toml", "plugins.scheduler.use = 'mine'");
    cluster.heddle(&["queue", "refresh"]).success();

    limit_files(&cluster, Some(0));
    let rollback = cluster.heddle(&["plugin", "rollback", "mine"]);
    assert!(rollback.code == 0 && rollback.stderr.contains("a restart undoes it"), "{rollback:?}");
    assert_eq!((serving(&cluster, "mine").len(), serving(&cluster, "capacity").len()), (0, 1));

    // Any later change of a plugin is stored only with it.
    limit_files(&cluster, None);
    cluster.sandbox.write("manager/heddle.toml", "# Nothing is set.");
    cluster.sandbox.write("other.wasm", fixture("order"));
    cluster.heddle(&["plugin", "install", "other.wasm"]).success();
    cluster.restart_manager();
    assert_eq!((serving(&cluster, "mine").len(), serving(&cluster, "capacity").len()), (0, 1));
}

#[test]
fn an_admin_lists_and_fetches_the_faults_that_the_manager_has_saved() {
    let cluster = Cluster::start(&[("heddle.plugins.admission.mine.settings.fault", "trap")]);
    assert_eq!(cluster.list(&["plugin", "faults"]), [Value::Null; 0]);
    cluster.sandbox.write("mine.wasm", fixture("admission"));
    cluster.heddle(&["plugin", "install", "mine.wasm"]).success();
    assert!(cluster.heddle(&["app", "submit", "--", "true"]).refusal().contains("mine"));

    let fault = eventually("it is saved", || cluster.list(&["plugin", "faults"]).pop());
    let id = text(&fault["id"]);
    cluster.heddle(&["plugin", "faults", id]).success();
    let saved = fs::read(cluster.manager.data.join("faults").join(id)).unwrap();
    assert!(id.starts_with("admission-mine-") && fs::read(cluster.sandbox.path(id)).unwrap() == saved);
    assert!(cluster.heddle(&["plugin", "faults", id]).refusal().contains("exists"));
    let refusal = cluster.heddle(&["plugin", "faults", "../audit.log", "--output", "copy"]).refusal();
    assert!(refusal.contains("no saved fault") && !cluster.sandbox.path("copy").exists(), "{refusal}");
}

#[test]
fn what_an_admission_plugin_changes_is_told_wherever_the_owner_or_an_admin_looks() {
    let cluster = Cluster::start(&[
        ("heddle.plugins.admission.rules.settings.add-tag", "reviewed"),
        ("heddle.plugins.admission.rules.settings.max-memory-mb", "1024"),
    ]);
    let _agent = cluster.add_agent(&[]);
    cluster.sandbox.write("rules.wasm", fixture("admission"));
    cluster.heddle(&["plugin", "install", "rules.wasm"]).success();
    let run = cluster.heddle(&["run", "--name", "job", "--memory", "3g", "--expected-run-time", "10m", "true"]);
    assert_eq!(run.code, 0, "{run:?}");

    let app = cluster.await_app("job", "FINISHED");
    assert_eq!(app["expected_run_ms"], 600_000);
    let (id, amendments) = (text(&app["id"]), Vec::from_iter(app["amendments"].as_array().unwrap().iter().map(text)));
    assert!(amendments.len() == 2 && amendments.iter().all(|it| it.contains("rules")), "{amendments:?}");
    let status = cluster.heddle(&["app", "status", id]).success();
    assert!(status.lines().any(|line| line.starts_with("Expected run time") && line.ends_with(" 10m")), "{status}");
    let rest = get(&cluster.manager, &format!("/ws/v1/cluster/apps/{id}")).json();
    for shown in [&run.stderr, &status, text(&rest["app"]["diagnostics"])] {
        assert!(amendments.iter().all(|amendment| shown.matches(amendment).count() == 1), "{shown}");
    }
    let page = get(&cluster.manager, &format!("/cluster/app/{id}")).text();
    assert!(page.contains("id=\"amendments\"") && page.contains("Expected run time"), "{page}");

    let audited = || {
        let log = fs::read_to_string(cluster.manager.data.join("audit.log")).unwrap();
        let entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let own = entries.filter(|entry| entry["action"] == "Admission" && entry["subject"] == id);
        Vec::from_iter(own.map(|entry| text(&entry["message"]).to_owned()))
    };
    until("both are in the audit log", || audited() == amendments);
}

#[test]
fn a_retired_version_stays_retired_after_a_restart() {
    let keys: Keys = &[("heddle.plugins.scheduler.mine.settings.fault", "trap")];
    let mut site = Site::start(keys);
    site.upload(&["install"], "mine", &fixture("scheduler")).success();
    site.cluster.heddle(&["run", "true"]).success();
    until("that is stored", || site.cluster.heddle(&["plugin", "history"]).success().contains("retired: "));
    site.cluster = restart(site.cluster, keys);
    let mine = site.plugins("scheduler", "mine").remove(0);
    assert!(mine["active"] == false && mine["faults"] == 0 && text(&mine["problem"]).contains("as scripted"), "{mine}");

    site.cluster.heddle(&["plugin", "rollback", "mine", "--to", text(&mine["digest"])]).success();
    await_serving(&site.cluster, "mine", &[&fixture("scheduler")]);
}

#[test]
fn an_agents_plugin_goes_to_a_share_of_the_nodes_and_then_to_all() {
    let site = Site::start(&[]);
    let [old, new] = [1, 1 << 20].map(|padding| variant("executor", padding));
    site.upload(&["install"], "marks", &old).success();
    await_serving(&site.cluster, "marks", &[&old, &old, &old]);
    site.upload(&["install", "--percent", "10"], "marks", &new).success();
    await_serving(&site.cluster, "marks", &[&old, &old, &new]);
    let chosen = site.cluster.list(&["plugin", "history"])[0]["trial_nodes"][0].clone();
    let rows = site.cluster.heddle(&["plugin", "list", "--nodes"]).success();
    assert!(rows.lines().any(|row| row.contains(text(&chosen)) && row.contains(&heddle_runtime::digest(&new)[..12])));

    site.cluster.heddle(&["plugin", "rollback", "marks"]).success();
    await_serving(&site.cluster, "marks", &[&old, &old, &old]);
    site.upload(&["install", "--percent", "50"], "marks", &new).success();
    await_serving(&site.cluster, "marks", &[&old, &new, &new]);
    site.upload(&["install"], "marks", &new).success();
    await_serving(&site.cluster, "marks", &[&new, &new, &new]);

    // The last tasks wait for a node that joins later, and must not start there before its executor has come.
    let job = site.job("job", 16);
    await_started(&job, 12);
    let _late = site.cluster.add_agent(&[]);
    await_started(&job, 16);
    assert_eq!(site.finish("job", job, 16).matches("scripted").count(), 16);
}

#[test]
fn an_install_that_cannot_work_is_refused_with_its_cause() {
    let site = Site::start(&[("yarn.acl.enable", "true"), ("yarn.admin.acl", "ops")]);
    let (order, file) = (fixture("order"), site.cluster.sandbox.write("mine.wasm", fixture("order")));
    for command in
        [["install", file.to_str().unwrap()], ["shadow", file.to_str().unwrap()], ["rollback", "x"], ["remove", "x"]]
    {
        let mut stranger = site.cluster.command(&[&["plugin"], &command[..]].concat());
        let refusal =
            Process::spawn(&site.cluster.sandbox, stranger.env("HADOOP_USER_NAME", "mallory")).wait().refusal();
        assert!(refusal.contains("mallory"), "{refusal}");
    }
    let audit_log = fs::read_to_string(site.cluster.manager.data.join("audit.log")).unwrap();
    assert_eq!(audit_log.lines().filter(|line| line.contains("Plugin") && line.contains("denied")).count(), 4);
    for (flags, bytes, cause) in [
        (&["--percent", "50"][..], order.clone(), "shadow it instead"),
        (&["--name", "../up"], order.clone(), "letters, digits"),
        (&[], vec![0; 32 << 20], "at most 31 MiB"),
    ] {
        let refusal = site.upload(&[&["install"], flags].concat(), "mine", &bytes).refusal();
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert!(site.cluster.heddle(&["plugin", "rollback", "mine"]).refusal().contains("no plugin named \"mine\""));
    assert!(site.upload(&["install"], "mine", &order).stderr.contains("not in use yet"));
}

#[test]
fn only_a_pinned_or_signed_plugin_is_let_in() {
    let [trusted, stranger] = [(); 2].map(|()| minisign::KeyPair::generate_unencrypted_keypair().unwrap());
    let sign = |keys: &minisign::KeyPair, bytes: &[u8]| {
        minisign::sign(None, &keys.sk, bytes, None, None).unwrap().into_string()
    };
    let [pinned, signed] = [1, 2].map(|padding| variant("health", padding));
    let (key, digest) = (trusted.pk.to_base64(), heddle_runtime::digest(&pinned));
    let cluster = Cluster::start(&[("heddle.plugins.trusted-keys", &key), ("heddle.plugins.trusted-digests", &digest)]);
    let agent = cluster.add_agent(&[("heddle.plugins.trusted-keys", &key)]);
    let install = |bytes: &[u8], signature: &str| {
        cluster.sandbox.write("check.wasm", bytes);
        cluster.sandbox.write("check.wasm.minisig", signature);
        cluster.heddle(&["plugin", "install", "check.wasm"])
    };
    for (signature, cause) in [
        (String::new(), "no .minisig file"),
        ("hello".into(), "not a signature"),
        (sign(&stranger, &signed), "by any key"),
        (sign(&trusted, &pinned), "by any key"),
    ] {
        assert!(install(&signed, &signature).refusal().contains(cause), "{cause}");
    }

    // An agent goes by its own keys, whatever the manager has let in.
    install(&pinned, "").success();
    until("the agent refuses it", || cluster.heddle(&["plugin", "list"]).success().contains("no .minisig file"));
    install(&signed, &sign(&trusted, &signed).replace('\n', "\r\n")).success();
    await_serving(&cluster, "check", &[&signed]);

    cluster.sandbox.write(agent.conf.join("plugins/dropped.wasm"), &pinned);
    until("the file is refused", || agent.process.stderr().contains("dropped.wasm: it has no .minisig file"));
    cluster.sandbox.write(agent.conf.join("plugins/dropped.wasm.minisig"), sign(&trusted, &pinned));
    await_serving(&cluster, "dropped", &[&pinned]);
}

#[test]
fn plugins_that_were_built_for_each_released_abi_still_work() {
    let frozen = fs::read_dir(source("tests/plugins/abi")).unwrap();
    let versions: Vec<_> = frozen.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(!versions.is_empty());
    for (version, kind) in versions.iter().flat_map(|version| KINDS.map(|kind| (version, kind))) {
        let (cluster, file) = (Cluster::start(&[]), version.join(format!("{kind}.wasm")));
        let _agent = cluster.add_agent(&[("yarn.nodemanager.disk-health-checker.interval-ms", "200")]);
        cluster.heddle(&["plugin", "install", "--name", "fifo", "--kind", kind, file.to_str().unwrap()]).success();
        let own =
            || cluster.list(&["plugin", "list"]).into_iter().find(|it| it["installed"] == true).unwrap_or_default();
        until("it serves", || own()["active"] == true);
        cluster.heddle(&["run", "true"]).success();
        until("it has been called", || own()["calls"] != 0);
        assert_eq!(own()["faults"], 0, "{}", file.display());
    }
}
