//! Vetoes, scores, and how seldom a plugin is asked for them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use heddle_core::hooks::{Fact, Judgement};

use crate::support::*;

fn veto_host(world: &mut World, reads: &[Fact], host: &'static str) -> Arc<ScriptedJudge> {
    ScriptedJudge::install(&mut world.cluster, reads, move |_, _, node| veto_if(&*node.facts.host == host))
}

fn why(world: &mut World, id: AttemptId) -> Explanation {
    world.cluster.why_waiting(&mut world.policy, id.app).unwrap()
}

#[test]
fn a_veto_holds_against_allocations_and_holds_and_is_explained() {
    let mut world = World::new(&["a", "b"]);
    veto_host(&mut world, &[], "a");
    let id = world.start_unmanaged();
    assert_eq!(hosts(&world.acquire(id, request(3, 4 * GB))), ["b", "b"]);
    assert_eq!(world.cluster.allocate(AskKey(0), NodeKey(0), true), Err(Refusal::Vetoed));
    assert_eq!(world.cluster.hold(AskKey(0), NodeKey(0)), Err(Refusal::Vetoed));
    let message = "Vetoes keep it off 1 of the 2 nodes that could run it, and the rest are full; the fit plugin \
                   picky says of a:8041: not this one.";
    assert_eq!(why(&mut world, id), Explanation::new("vetoed", message, "heddle.plugins.fit.picky.settings"));
}

#[test]
fn a_veto_is_not_blamed_while_another_node_has_room() {
    let mut world = World::new(&["a", "b"]);
    veto_host(&mut world, &[], "a");
    let id = world.start_unmanaged();
    world.ask(id, asking(request(1, GB))).unwrap();
    world.cluster.judge_stale();
    world.policy.explanation = Some(Explanation::new("user-limit", "", ""));
    assert_eq!(why(&mut world, id).cause, "user-limit");
}

#[test]
fn asks_that_agree_in_what_is_read_share_their_verdicts() {
    let mut world = World::new(&["a", "b", "c"]);
    let judge = ScriptedJudge::install(&mut world.cluster, &[Fact::Queue], |_, ask, _| {
        assert!(ask.app.queue.starts_with("root.") && ask.app.user.is_empty() && ask.size == Resources::ZERO);
        Judgement::default()
    });
    let (first, second) = (world.start_unmanaged(), world.start_unmanaged());
    let containers = world.run(first, 4, GB);
    assert_eq!(judge.take_count(), 3);
    world.exit(containers[0], 0);
    world.run(second, 2, 2 * GB);
    assert_eq!(judge.take_count(), 0, "neither another size, nor a pause, nor a node's room counts");

    world.beat("d");
    world.run(second, 1, GB);
    assert_eq!(judge.take_count(), 1, "only the new node");
    let other = world.start(Submission { queue: "other".into(), ..Submission::default() });
    world.run(other, 1, GB);
    assert_eq!(judge.take_count(), 4);
}

#[test]
fn a_verdict_is_asked_for_again_when_its_time_is_up() {
    let mut world = World::new(&["a", "b"]);
    let judge = ScriptedJudge::install(&mut world.cluster, &[], |now, _, node| match &*node.facts.host {
        "b" if now < START + 5000 => Judgement { valid_until: START + 5000, ..veto_if(true) },
        host => veto_if(host == "a"),
    });
    let id = world.start_unmanaged();
    assert_eq!(world.acquire(id, request(1, GB)), []);
    assert_eq!((judge.take_count(), world.cluster.next_deadline()), (2, Some(START + 5000)));
    world.pass(5000);
    assert_eq!(hosts(&world.poll(id).granted), ["b"]);
    assert_eq!(judge.take_count(), 1);
}

#[test]
fn a_verdict_that_has_run_out_already_does_not_keep_the_manager_busy() {
    let mut world = World::new(&["a"]);
    ScriptedJudge::install(&mut world.cluster, &[], |now, _, _| Judgement { valid_until: now, ..veto_if(true) });
    let id = world.start_unmanaged();
    world.acquire(id, request(1, GB));
    assert_eq!((world.cluster.has_changes(), world.cluster.next_deadline()), (false, Some(START + 1000)));
}

#[test]
fn new_data_vetoes_a_held_node_and_frees_it_again() {
    let mut world = World::new(&["a"]);
    let data = Arc::new(AtomicBool::new(false));
    let read = data.clone();
    ScriptedJudge::install(&mut world.cluster, &[], move |_, _, _| veto_if(read.load(Ordering::Relaxed)));
    let id = world.start_unmanaged();
    let running = world.run(id, 1, 8 * GB)[0];
    world.acquire(id, request(1, GB));
    world.cluster.hold(AskKey(0), NodeKey(0)).unwrap();

    data.store(true, Ordering::Relaxed);
    world.cluster.forget_verdicts();
    world.schedule();
    assert_eq!((world.view.holds.len(), world.live(id.app)), (0, vec![running]));
    world.exit(running, 0);
    assert_eq!(world.poll(id).granted, []);
    data.store(false, Ordering::Relaxed);
    world.cluster.forget_verdicts();
    assert_eq!(world.poll(id).granted.len(), 1);
}

#[test]
fn a_veto_that_an_allocation_brings_about_holds_in_the_same_turn() {
    let mut world = World::new(&["a"]);
    ScriptedJudge::install(&mut world.cluster, &[Fact::Free], |_, _, node| veto_if(node.free.memory_mb() < 6 * GB));
    let id = world.start_unmanaged();
    let grants = world.acquire(id, request(8, GB));
    assert_eq!(grants.len(), 3);
    assert!(world.view.classes[&ClassKey(0)].is_empty(), "the scheduler has not been told");
    assert_eq!(world.call(id, releasing(grants[0].id)).granted.len(), 1);
}

#[test]
fn a_move_or_a_swap_gives_a_waiting_ask_other_verdicts_and_keeps_its_age() {
    let mut world = World::new(&["a"]);
    let id = world.start_unmanaged();
    world.ask(id, asking(request(3, 4 * GB))).unwrap();
    world.pass(1000);
    ScriptedJudge::install(&mut world.cluster, &[Fact::Queue], |_, ask, _| veto_if(ask.app.queue == "root.default"));
    world.schedule();
    assert_eq!((world.live(id.app).len(), world.view.asks[&AskKey(0)].since), (0, START));
    world.cluster.move_app(&mut world.policy, &owner(), id.app, "other").unwrap();
    world.schedule();
    assert_eq!((world.live(id.app).len(), world.view.asks[&AskKey(0)].since), (2, START));
    world.cluster.set_judge(None);
    world.check();
    assert_eq!((world.view.classes.len(), world.view.asks[&AskKey(0)].class), (0, None));
}

#[test]
fn opportunistic_containers_keep_off_vetoed_nodes_and_go_by_scores() {
    let mut world = World::with(&["a", "b", "c"], |settings| settings.queuing_limit = 1);
    ScriptedJudge::install(&mut world.cluster, &[], |_, _, node| Judgement {
        score: i64::from(&*node.facts.host != "b"),
        ..veto_if(&*node.facts.host == "a")
    });
    let id = world.start_unmanaged();
    let grants = world.acquire(id, AskRequest { opportunistic: true, ..request(6, 4 * GB) });
    assert_eq!(hosts(&grants), ["c", "c", "b", "b"]);
}

#[test]
fn a_container_does_not_grow_on_a_vetoed_node() {
    let mut world = World::new(&["a"]);
    let id = world.start_unmanaged();
    let container = world.run(id, 1, GB)[0];
    veto_host(&mut world, &[], "a");
    assert_eq!(world.call(id, resizing(container, 0, 2 * GB)).resized, []);
    veto_host(&mut world, &[], "b");
    assert_eq!(world.poll(id).resized.len(), 1);
}

#[test]
fn classes_beyond_the_limit_on_verdicts_take_turns() {
    let mut world = World::with(&["a", "b"], |settings| settings.max_verdicts = 4);
    ScriptedJudge::install(&mut world.cluster, &[Fact::Name], |_, ask, _| veto_if(ask.app.name.starts_with("stuck")));
    let [.., last] = ["stuck-1", "stuck-2", "free"].map(|name| {
        let id = world.start(Submission { name: name.into(), ..Submission::default() });
        assert_eq!(world.acquire(id, request(1, GB)), []);
        id
    });
    assert_eq!(why(&mut world, last).cause, "unjudged");
    world.pass(5000);
    assert_eq!(world.poll(last).granted.len(), 1);
}

#[test]
fn few_classes_are_kept_once_their_asks_have_gone() {
    let mut world = World::new(&["a"]);
    veto_host(&mut world, &[Fact::ExpectedRun], "a");
    let id = world.start_unmanaged();
    for expected_run_ms in 1..200 {
        world.acquire(id, AskRequest { expected_run_ms, ..request(1, GB) });
    }
    assert_eq!(world.view.classes.len(), 65);
}
