//! `fit` plugins on a live cluster, under each scheduler.

use std::fs;

use heddle_test_support::{Cluster, Keys, eventually, source, text};

use super::{Site, await_started, fixture};

/// Its nodes are on the hosts 127.0.0.1, 127.0.0.2 and 127.0.0.3, and each takes four tasks.
fn site(keys: Keys) -> Site {
    let cluster = Cluster::start(&[&[("yarn.scheduler.capacity.maximum-am-resource-percent", "1")], keys].concat());
    let agents = [1, 2, 3].map(|number| {
        cluster.start_agent(format!("agent-{number}"), &[("yarn.nodemanager.address", &format!("127.0.0.{number}:0"))])
    });
    agents.iter().for_each(|agent| cluster.await_node(&agent.address, "RUNNING"));
    Site { agents, cluster }
}

fn install(site: &Site, name: &str) {
    site.upload(&["install"], name, &fixture("fit")).success();
}

fn set_data(site: &Site, words: &str) {
    let file = site.cluster.sandbox.write("spot.txt", words);
    site.cluster.heddle(&["plugin", "data", "set", "spot", file.to_str().unwrap()]).success();
}

/// How many containers each node has.
fn spread(site: &Site) -> [usize; 3] {
    let containers = site.cluster.list(&["container", "list"]);
    site.agents.each_ref().map(|agent| containers.iter().filter(|it| it["node_id"] == *agent.address).count())
}

/// Waits until a veto is why the job waits, and gives the message.
fn await_veto(site: &Site, name: &str) -> String {
    let app = site.cluster.await_app(name, "RUNNING");
    eventually("a veto is why it waits", || {
        let why = site.cluster.json(&["why", text(&app["id"])]);
        (why["cause"] == "vetoed").then(|| text(&why["message"]).to_owned())
    })
}

fn assert_no_scheduler_stumbled(site: &Site) {
    for plugin in site.cluster.list(&["plugin", "list"]) {
        assert!(plugin["faults"] == 0 && plugin["refused_proposals"] == 0, "{plugin}");
    }
}

/// The plugin vetoes the hosts that the data names.
fn assert_vetoes_hold(keys: Keys, prepare: impl FnOnce(&Site)) {
    let settings: Keys = &[
        ("heddle.plugins.fit.off-spot.settings.veto-data", "spot"),
        ("heddle.plugins.fit.off-spot.settings.reason", "it is a spot node"),
    ];
    let site = site(&[settings, keys].concat());
    prepare(&site);
    set_data(&site, "127.0.0.1 127.0.0.3");
    install(&site, "off-spot");
    let job = site.job("job", 9);
    await_started(&job, 4);
    let message = await_veto(&site, "job");
    assert!(
        message.contains("off 2 of the 3 nodes") && message.contains("the fit plugin off-spot says of"),
        "{message}"
    );
    assert!(message.ends_with("it is a spot node."), "{message}");
    assert_eq!(spread(&site), [0, 4, 0]);

    set_data(&site, "127.0.0.1 127.0.0.2");
    await_started(&job, 8);
    assert_eq!(spread(&site), [0, 4, 4], "what runs on a node that is vetoed later stays");
    site.cluster.heddle(&["plugin", "remove", "off-spot"]).success();
    await_started(&job, 9);
    assert_no_scheduler_stumbled(&site);
    site.finish("job", job, 9);
}

#[test]
fn a_veto_holds_under_capacity() {
    assert_vetoes_hold(&[], |_| ());
}

#[test]
fn a_veto_holds_under_fair() {
    assert_vetoes_hold(&[("heddle.plugins.scheduler.use", "fair")], |_| ());
}

#[test]
fn a_veto_holds_under_fifo() {
    assert_vetoes_hold(&[("heddle.plugins.scheduler.use", "fifo")], |_| ());
}

#[test]
fn a_veto_holds_under_a_scheduler_of_the_first_release() {
    assert_vetoes_hold(&[], |site| {
        site.upload(&["install"], "old", &fs::read(source("tests/plugins/abi/1.0/scheduler.wasm")).unwrap()).success();
        assert_eq!(site.plugins("scheduler", "old")[0]["active"], true);
    });
}

#[test]
fn scores_choose_the_node_and_plugins_stack() {
    let site = site(&[
        ("heddle.plugins.fit.highest.settings.score", "number"),
        ("heddle.plugins.fit.not-two.settings.veto-hosts", "127.0.0.2"),
    ]);
    install(&site, "highest");
    let first = site.job("first", 5);
    await_started(&first, 5);
    assert_eq!(spread(&site), [0, 1, 4]);

    install(&site, "not-two");
    let second = site.job("second", 2);
    await_started(&second, 2);
    assert_eq!(spread(&site), [2, 1, 4]);
    assert_no_scheduler_stumbled(&site);
    site.finish("first", first, 5);
    site.finish("second", second, 2);
}

#[test]
fn a_plugin_that_reads_a_nodes_room_is_asked_after_each_container() {
    let site = site(&[("heddle.plugins.fit.headroom.settings.veto-free-below-mb", "3072")]);
    install(&site, "headroom");
    let job = site.job("job", 7);
    await_started(&job, 6);
    assert!(await_veto(&site, "job").starts_with("All 3 nodes that could run it are vetoed"));
    assert_eq!(spread(&site), [2, 2, 2]);
    assert_no_scheduler_stumbled(&site);
    site.finish("job", job, 7);
}

#[test]
fn a_plugin_that_fails_keeps_the_ask_waiting_and_is_named() {
    let site = site(&[("heddle.plugins.fit.broken.settings.fault", "trap")]);
    install(&site, "broken");
    let job = site.job("job", 1);
    assert!(await_veto(&site, "job").contains("the fit plugin broken"));
    assert_eq!(spread(&site), [0; 3]);
    site.cluster.heddle(&["plugin", "rollback", "broken"]).success();
    site.finish("job", job, 1);
}
