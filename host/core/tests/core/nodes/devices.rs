//! Which container has which of a node's devices.

use heddle_core::hooks::{Fact, Judgement};

use crate::support::*;

fn join(world: &mut World) {
    let facts = &mut world.agent("a").facts;
    facts.size.others.insert(GPU.into(), 4);
    facts.devices = gpus(4);
    world.beat("a");
}

fn with_four_gpus() -> (World, AttemptId) {
    let mut world = World::with(&[], with_gpus);
    join(&mut world);
    let id = world.start_unmanaged();
    (world, id)
}

fn gpu_request(count: u32, each: i64) -> AskRequest {
    let mut request = request(count, GB);
    request.size.others.insert(GPU.into(), each);
    request
}

/// Each container's, as one word.
fn ids(grants: &[Grant]) -> Vec<String> {
    grants.iter().map(|grant| grant.devices.iter().map(|device| device.id.as_str()).collect()).collect()
}

#[test]
fn containers_get_the_first_free_devices_and_give_them_back() {
    let (mut world, id) = with_four_gpus();
    let grants = world.acquire(id, gpu_request(3, 1));
    assert_eq!(ids(&grants), ["0", "1", "2"]);
    assert_eq!(ids(&world.acquire(id, request(1, GB))), [""]);
    world.call(id, releasing(grants[1].id));
    assert_eq!(ids(&world.acquire(id, gpu_request(1, 2))), ["13"]);
}

#[test]
fn a_plugin_chooses_anew_for_each_container_of_a_turn() {
    let (mut world, id) = with_four_gpus();
    ScriptedJudge::install(&mut world.cluster, &[Fact::Devices], |_, _, node| Judgement {
        devices: node.free_devices.iter().rev().take(2).map(|device| device.id.clone()).collect(),
        ..Judgement::default()
    });
    assert_eq!(ids(&world.acquire(id, gpu_request(2, 2))), ["23", "01"]);
}

#[test]
fn a_choice_that_cannot_be_met_gives_way_to_the_first_free() {
    for chosen in [&["3", "9"][..], &["3", "3"], &["3", "0"], &["1", "2", "3"]] {
        let (mut world, id) = with_four_gpus();
        world.acquire(id, gpu_request(1, 1));
        let devices = strings(chosen);
        let rule = move |_: Time, _: &_, _: &_| Judgement { devices: devices.clone(), ..Judgement::default() };
        ScriptedJudge::install(&mut world.cluster, &[], rule);
        assert_eq!(ids(&world.acquire(id, gpu_request(1, 2))), ["12"], "{chosen:?}");
    }
}

#[test]
fn an_agent_has_the_last_word_and_loses_nothing_by_registering_again() {
    let (mut world, id) = with_four_gpus();
    let grants = world.acquire(id, gpu_request(2, 1));
    world.agent("a").start(&grants[0]);
    world.agent("a").facts.report.devices = vec![(grants[0].id, vec![gpus(4)[2].name(), gpus(10)[9].name()])];
    world.beat("a");
    world.agent("a").facts.report.devices.clear();
    world.reconnect("a");
    assert_eq!(ids(&world.acquire(id, gpu_request(1, 2))), ["03"]);
}

#[test]
fn a_manager_that_has_restarted_learns_which_devices_are_taken() {
    let mut world = World::with(&[], with_gpus);
    let nothing = world.cluster.restore(Stored { epoch: 0, started: START, items: Vec::new() });
    world.cluster.resume(nothing);
    join(&mut world);
    let id = world.start_unmanaged();
    let grant = world.acquire(id, gpu_request(2, 1)).remove(1);
    let items = world.cluster.take_writes().unwrap().items.into_iter();
    let items = items.filter_map(|(item, saved)| Some((item, saved?))).collect();

    let mut world = World::with(&[], with_gpus);
    let suspended = world.cluster.restore(Stored { epoch: 1, started: START + 1, items });
    assert_eq!(world.cluster.resume(suspended), []);
    let agent = world.agent("a");
    agent.start(&grant);
    agent.facts.report.devices = vec![(grant.id, grant.devices.clone())];
    agent.facts.survivors = vec![Survivor {
        id: grant.id,
        size: gpu_request(1, 1).size,
        priority: 0,
        request_id: 0,
        version: 0,
        allocated: START,
        partition: String::new(),
        opportunistic: false,
    }];
    world.view = View::of(&world.cluster);
    world.cluster.take_changes();
    join(&mut world);
    world.cluster.register_master(id, Endpoint::default()).unwrap();
    assert_eq!(ids(&world.acquire(id, gpu_request(1, 3))), ["023"]);
}
