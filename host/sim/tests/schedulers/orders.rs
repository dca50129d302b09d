//! The orders of nodes, and the order by past usage.

use crate::*;

#[test]
fn spread_takes_the_emptiest_node_and_pack_the_fullest_that_has_room() {
    for (scheduler, key) in [("capacity", "capacity "), ("fair", "yarn scheduler.fair.")] {
        for (order, small, large) in [("spread", "2 2 3 3 3", "3"), ("pack", "1 1 1 1 2", "2")] {
            let mut scene = cluster(scheduler, &format!("{key}node-ordering-policy={order}"));
            scene.then("ask z memory=4096 avoid=n2\n node n3 memory=16384 vcores=16");
            assert_eq!(
                [scene.then("ask x count=5").spots("x"), scene.then("ask y memory=5120").spots("y")],
                [small, large]
            );
        }
        play(&format!("{}{key}node-ordering-policy=tidy", class(scheduler)))
            .refused("start", &["node-ordering-policy", "tidy"]);
    }
}

#[test]
fn a_node_order_holds_over_many_nodes_that_come_and_go() {
    let mut scene = cluster("capacity", "capacity node-ordering-policy=pack");
    (3..=20).for_each(|number| _ = scene.then(&format!("node n{number} memory={}", 8192 + 1024 * (21 - number))));
    scene.then("unregister n1\n unregister n2\n ask x count=10\n show hosts => x=[n19,n20] y=[] z=[]");
}

const BY_PAST: &str = "capacity root.default.ordering-policy=past-usage\n capacity maximum-am-resource-percent=1";

/// Alice has the cluster for ten minutes, and then Bob for `bob_s`.
fn history(settings: &str, bob_s: u64) -> Scene {
    let mut scene = play(settings);
    scene.then("start").keep_records();
    scene.then("node n1\n submit past user=alice => root.default\n ask past count=8").skip(600).then("kill past");
    scene.then("submit past user=bob => root.default\n ask past count=8").skip(bob_s).then("kill past").skip(60);
    scene
}

fn winner(scene: &mut Scene) -> &'static str {
    scene.then("submit hog user=carol => root.default\n ask hog count=8");
    scene.then(
        "submit a user=alice => root.default\n ask a count=8\n submit b user=bob => root.default\n ask b count=8",
    );
    match (scene.then("kill hog").allocated("a"), scene.allocated("b")) {
        (8, 0) => "alice",
        (0, 8) => "bob",
        other => panic!("{other:?}"),
    }
}

#[test]
fn yesterdays_heavy_user_yields_today() {
    let shares = format!("{BY_PAST}\n capacity root.default.ordering-policy.past-usage.shares.alice=3");
    for (case, settings, bob_s, expected) in [
        ("without the order, the earlier", "capacity maximum-am-resource-percent=1", 300, "alice"),
        ("the lighter user", BY_PAST, 300, "bob"),
        ("the lighter user, again", BY_PAST, 900, "alice"),
        ("for their shares", &shares, 300, "alice"),
    ] {
        assert_eq!(winner(&mut history(settings, bob_s)), expected, "{case}");
    }
}

#[test]
fn usage_fades_by_its_half_life() {
    let mut scene = play(BY_PAST);
    scene.write("heddle.toml", "[past-usage]\nhalf-life-ms = \"2m\"");
    scene
        .then("start\n node n1\n submit past user=alice => root.default\n ask past count=8")
        .skip(600)
        .then("kill past");
    scene.then("submit past user=bob => root.default\n ask past count=8").skip(300).then("kill past").skip(60);
    assert_eq!(winner(&mut scene), "alice");
}

#[test]
fn past_usage_survives_a_refresh_and_a_restart() {
    assert_eq!(winner(history(BY_PAST, 300).then("refresh-queues => ok")), "bob");
    assert_eq!(winner(history(BY_PAST, 300).restart().then("node n1")), "bob");
}

#[test]
fn waiting_applications_are_ranked_again_as_usage_grows() {
    let mut scene = play(BY_PAST);
    scene.then("start\n node n1\n submit a user=alice => root.default\n ask a count=99");
    scene.then("submit b user=bob => root.default\n ask b count=99\n release a\n show containers => a=8 b=0");
    scene.skip(61).then("release a count=3\n show containers => a=5 b=3");
}

#[test]
fn of_two_queues_above_their_guarantee_the_lighter_gets_the_spare_room() {
    let mut scene = play(
        "capacity root.queues=a,b,idle
        capacity root.ordering-policy=past-usage
        capacity root.a.capacity=25
        capacity root.b.capacity=25
        capacity root.idle.capacity=50
        capacity user-limit-factor=-1
        start
        node n1
        submit x queue=a => root.a
        ask x count=99
        submit y queue=b => root.b
        ask y count=99",
    );
    scene.skip(61).then("release x count=8\n show containers => x=2 y=6");
}
