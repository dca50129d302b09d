//! `heddle plugin shadow`.

use std::fs;

use heddle_test_support::{Signal, source, until};
use serde_json::Value;

use super::{Site, TWO_QUEUES, await_started, fixture};

/// Shadows while `meanwhile` runs, and gives the report. The plugins in force must be none the worse.
fn shadow(site: &Site, name: &str, bytes: &[u8], meanwhile: impl FnOnce()) -> Value {
    let file = site.cluster.sandbox.write(format!("{name}.wasm"), bytes);
    let mut run = site.cluster.spawn(&["plugin", "shadow", "--json", "--for", "1h", file.to_str().unwrap()]);
    until("it has begun", || run.stderr().contains("shadowing") || !run.is_running());
    meanwhile();
    // A report comes each second.
    std::thread::sleep(std::time::Duration::from_secs(3));
    if run.is_running() {
        run.signal(Signal::INT);
    }
    let output = run.wait();
    let report: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    assert_eq!(output.code == 0, report["failure"] == "", "{output:?}");
    assert!(site.cluster.list(&["plugin", "list"]).iter().all(|it| it["faults"] == 0 && it["installed"] == false));
    report
}

fn differences(report: &Value) -> [u64; 4] {
    ["other_node", "only_live", "only_candidate", "other_decision"].map(|name| report[name].as_u64().unwrap())
}

#[test]
fn the_scheduler_in_force_agrees_with_itself() {
    let site = Site::start(TWO_QUEUES);
    // Now the live instance would go on to another node than a new one starts with.
    site.cluster.heddle(&["run", "true"]).success();
    let capacity = fs::read(source("plugins/dist/scheduler/capacity.wasm"));
    let report = shadow(&site, "capacity", &capacity.unwrap(), || {
        drop(site.cluster.heddle(&["run", "-n", "20", "true"]).success())
    });
    assert_eq!((differences(&report), &report["same"]), ([0; 4], &21.into()), "{report}");
}

#[test]
fn a_scheduler_with_no_limits_would_grant_more_and_grants_nothing() {
    let site = Site::start(TWO_QUEUES);
    let job = site.job("job", 10);
    await_started(&job, 6);
    let report = shadow(&site, "first-fit", &fixture("scheduler"), || ());
    assert_eq!(differences(&report), [0, 0, 4, 0], "{report}");
    assert!(report["examples"][0].as_str().unwrap().contains("4 more") && report["candidate"]["calls"] != 0);
    assert_eq!(site.cluster.running_containers().len(), 6);
    site.finish("job", job, 10);
}

#[test]
fn a_scheduler_is_shadowed_within_the_sites_queues_as_it_would_be_installed() {
    let site = Site::start(&[
        ("yarn.scheduler.capacity.root.queues", "prod,dev"),
        ("yarn.scheduler.capacity.root.prod.capacity", "50"),
        ("yarn.scheduler.capacity.root.dev.capacity", "50"),
        ("yarn.scheduler.capacity.root.dev.maximum-capacity", "50"),
        ("yarn.scheduler.capacity.queue-mappings", "u:ann:dev"),
    ]);
    let job = site.job_by("ann", &[], "job", 10);
    await_started(&job, 6);
    let scheduler = super::undoing::first_release_scheduler();
    let report = shadow(&site, "mine", &scheduler, || {
        site.spawn_by("bob", &["run", "--queue", "default", "true"]).wait().refusal();
    });
    assert_eq!((differences(&report), &report["same"]), ([0; 4], &1.into()), "{report}");
    site.upload(&["install"], "mine", &scheduler).success();
    site.await_cause("job", "queue-maximum");
    assert_eq!(site.cluster.running_containers().len(), 6);
    site.finish("job", job, 10);
}

#[test]
fn a_fit_plugin_would_veto_one_users_nodes_and_vetoes_none() {
    let settings = "heddle.plugins.fit.strict.settings";
    let site = Site::start(&[(&format!("{settings}.veto-all"), "true"), (&format!("{settings}.only-user"), "bob")]);
    let report = shadow(&site, "strict", &fixture("fit"), || {
        for (user, tasks) in [("ann", "2"), ("bob", "3")] {
            site.spawn_by(user, &["run", "-n", tasks, "true"]).wait().success();
        }
    });
    assert_eq!((&report["same"], &report["vetoed"]), (&2.into(), &3.into()), "{report}");
    assert!(report["examples"][0].as_str().unwrap().contains("strict would veto: as scripted"), "{report}");
}

#[test]
fn an_admission_plugin_would_amend_one_users_job_and_amends_none() {
    let settings = "heddle.plugins.admission.tagger.settings";
    let site = Site::start(&[(&format!("{settings}.add-tag"), "seen"), (&format!("{settings}.only-user"), "bob")]);
    let report = shadow(&site, "tagger", &fixture("admission"), || {
        ["ann", "bob"]
            .iter()
            .for_each(|user| drop(site.spawn_by(user, &["run", "--name", user, "true"]).wait().success()));
    });
    assert_eq!((differences(&report), &report["same"]), ([0, 0, 0, 1], &3.into()), "{report}");
    assert!(report["examples"][0].as_str().unwrap().contains("accepted with the tag \"seen\""), "{report}");
    assert!(!site.cluster.await_app("bob", "FINISHED").to_string().contains("seen"));
}

#[test]
fn a_victim_plugin_would_spare_the_container_that_a_shrinking_node_takes() {
    let site = Site::start(&[
        ("yarn.scheduler.capacity.maximum-am-resource-percent", "1"),
        ("heddle.plugins.victim.kind.settings.spare-name", "newer"),
    ]);
    let older = site.job("older", 11);
    await_started(&older, 11);
    let newer = site.job("newer", 1);
    await_started(&newer, 1);
    let id = site.cluster.await_app("newer", "RUNNING")["id"].clone();
    let container = site.cluster.list(&["container", "list", id.as_str().unwrap()]).remove(0);
    let report = shadow(&site, "kind", &fixture("victim"), || {
        let node = container["node_id"].as_str().unwrap();
        site.cluster.heddle(&["node", "resize", node, "--memory", "3G", "--overcommit-timeout", "0s"]).success();
        until("it has lost its container", || site.cluster.await_app("newer", "RUNNING")["containers"] == 0);
    });
    // The manager ranks a node's containers more than once on the way to a kill, and each ranking differs.
    let rankings = report["candidate"]["metrics"]["node_shrunk"].as_f64();
    assert_eq!((report["other_victim"].as_f64(), &report["same"]), (rankings, &0.into()), "{report}");
    assert!(report["examples"][0].as_str().unwrap().contains("would go before one of \"newer\""), "{report}");
}

#[test]
fn an_order_would_serve_another_application() {
    let site = Site::start(&[("yarn.scheduler.capacity.maximum-am-resource-percent", "1")]);
    let (filler, first) = (site.job("filler", 11), site.job("first", 1));
    [(&filler, 11), (&first, 1)].into_iter().for_each(|(job, tasks)| await_started(job, tasks));
    let [older, _newer] = ["older", "newer"].map(|name| {
        let job = site.job(name, 1);
        until("it has asked", || site.cluster.await_app(name, "RUNNING")["pending"]["vcores"] == 1);
        job
    });
    let report = shadow(&site, "fifo", &fixture("order"), || {
        site.finish("first", first, 1);
        await_started(&older, 1);
    });
    assert_eq!(differences(&report), [0, 1, 1, 0], "{report}");
}

#[test]
fn a_placement_rule_would_choose_another_queue() {
    let site = Site::start(TWO_QUEUES);
    let report = shadow(&site, "by-name", &fixture("placement"), || {
        ["other", "default", "plain"]
            .iter()
            .for_each(|name| drop(site.cluster.heddle(&["run", "--name", name, "true"]).success()));
    });
    assert_eq!((differences(&report), &report["same"]), ([0, 0, 0, 1], &2.into()), "{report}");
    assert!(site.cluster.list(&["app", "list"]).iter().all(|app| app["queue"] == "root.default"));
}

#[test]
fn a_candidate_that_fails_ends_its_run_and_nothing_else() {
    for (kind, name) in [("scheduler", "rogue"), ("order", "fifo"), ("placement", "rogue"), ("fit", "rogue")] {
        let site = Site::start(&[(&format!("heddle.plugins.{kind}.{name}.settings.fault"), "trap")]);
        let report = shadow(&site, name, &fixture(kind), || drop(site.cluster.heddle(&["run", "true"]).success()));
        assert!(report["failure"].as_str().unwrap().contains("as scripted"), "{report}");
    }
}
