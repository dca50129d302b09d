//! Devices: what an agent registers, and which it gives to each container.

use heddle_proto::v1;
use heddle_test_support::agent::stand::{Stand, assert_exit, id, shell, size};
use heddle_test_support::{Cluster, Keys, Sandbox, eventually, fixture, own_host, until};
use heddle_token::ContainerClaim;

use super::restart::RECOVERY;

const GPU: &str = "yarn.io/gpu";
const ATTRIBUTES: &str = "heddle.agent.devices.gpu.attributes";

/// Four GPUs that have no files, on two switches.
const FOUR_GPUS: Keys = &[
    RECOVERY,
    ("yarn.nodemanager.resource-type.yarn.io/gpu", "4"),
    ("heddle.agent.devices.gpu.resource", GPU),
    (ATTRIBUTES, "pci-switch=a numa-node=0, pci-switch=b, pci-switch=a, pci-switch=b"),
];

fn gpus(ids: &[&str]) -> Vec<v1::DeviceId> {
    ids.iter().map(|&id| v1::DeviceId { resource: GPU.into(), id: id.into() }).collect()
}

/// Starts a container that stays, and has `count` GPUs. `named` are the manager's choice.
async fn start(stand: &Stand, number: u32, count: i64, named: &[&str]) {
    let claim = ContainerClaim { size: size(1, count), devices: gpus(named), ..stand.claim(&id(number)) };
    stand.start_as(claim, shell("echo $CUDA_VISIBLE_DEVICES; sleep 600")).await;
}

fn seen_by(stand: &Stand, number: u32) -> String {
    eventually("it runs", || Some(stand.stdout(&id(number)).strip_suffix('\n')?.to_owned()))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_managers_choice_is_honoured_and_reported_across_a_restart() {
    let mut stand = Stand::new(FOUR_GPUS).await;
    let devices = stand.registration(0).devices;
    let described = Vec::from_iter(devices.iter().map(|it| (&*it.resource, &*it.id, &*it.attributes["pci-switch"])));
    assert_eq!(described, [(GPU, "0", "a"), (GPU, "1", "b"), (GPU, "2", "a"), (GPU, "3", "b")]);
    assert_eq!(devices[0].attributes["numa-node"], "0");

    start(&stand, 2, 2, &["1", "3"]).await;
    assert_eq!(seen_by(&stand, 2), "1,3");
    start(&stand, 3, 1, &[]).await;
    assert_eq!(seen_by(&stand, 3), "0");
    start(&stand, 4, 1, &["9"]).await;
    assert_exit(&stand.exit(&id(4)), -1000, "was given some that this node does not have");
    // The manager has released the first, and the order to kill it is late.
    start(&stand, 5, 1, &["3"]).await;

    stand.kill_agent();
    let registration = stand.next_agent(FOUR_GPUS);
    let survivors = Vec::from_iter(registration.survivors.into_iter().map(|survivor| survivor.devices));
    assert_eq!(survivors, [gpus(&["1", "3"]), gpus(&["0"]), gpus(&[]), gpus(&["3"])]);
    stand.order(v1::Orders { kill: vec![id(2)], ..Default::default() });
    assert_eq!(seen_by(&stand, 5), "3");

    stand.order(v1::Orders::default());
    let held = |number, ids| v1::HeldDevices { container_id: id(number), devices: gpus(ids) };
    assert_eq!(stand.reports().pop().unwrap().held_devices, [held(3, &["0"]), held(5, &["3"])]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn attributes_that_do_not_fit_the_devices_are_refused() {
    let stand = Stand::without_agent().await;
    for (value, cause) in
        [("a=1, a=2", "2 entries, and the node offers 4"), ("a=1 b", "expected NAME=VALUE, not \"b\"")]
    {
        stand.write_keys(&[&FOUR_GPUS[..3], &[(ATTRIBUTES, value)]].concat());
        let refusal = stand.spawn_agent("data").wait().refusal();
        assert!(refusal.contains(ATTRIBUTES) && refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_fit_plugin_sees_which_devices_are_free_after_both_daemons_restart() {
    let sandbox = Sandbox::new();
    sandbox.write("manager/plugins/last.wasm", std::fs::read(fixture("fit")).unwrap());
    let keys = [("yarn.resource-types", GPU), ("heddle.plugins.fit.last.settings.devices", "last")];
    let mut cluster = Cluster::restartable(sandbox, &keys);
    let address = format!("{}:8041", own_host());
    let agent_keys = [FOUR_GPUS, &[("yarn.resource-types", GPU), ("yarn.nodemanager.address", &address)]].concat();
    let mut agent = cluster.start_agent("agent", &agent_keys);

    let line = format!("echo has $CUDA_VISIBLE_DEVICES.; {}", cluster.sandbox.wait_for("go"));
    let run = ["run", "--resource", "yarn.io/gpu=1", "sh", "-c", &line];
    let first = cluster.spawn(&run);
    until("the first has the last GPU", || first.stdout().contains("has 3."));

    agent.crash();
    cluster.restart_manager();
    let _agent = cluster.start_agent("agent", &agent_keys);
    let second = cluster.spawn(&run);
    until("the second runs", || second.stdout().contains("has "));
    cluster.sandbox.write("go", "");
    assert!(second.wait().success().contains("has 2."));
    first.wait().success();
    cluster.heddle(&["admin", "audit"]).success();
}
