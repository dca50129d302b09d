//! How many nodes one health check may take out.

use crate::support::*;

const NODES: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

fn complain(world: &mut World, name: &str, checks: &[&str]) {
    let complaint =
        |check: &&str| Complaint { check: (*check).into(), digest: String::new(), report: format!("{check} fails") };
    let report = &mut world.agent(name).facts.report;
    report.complaints = checks.iter().map(complaint).collect();
    report.unhealthy = (!checks.is_empty()).then(|| "all of it".into());
    world.beat(name);
}

fn unhealthy(world: &World) -> String {
    let nodes = world.cluster.nodes(None).into_iter().filter(|node| node.state == NodeState::Unhealthy);
    nodes.map(|node| node.id.host.to_string()).collect()
}

#[test]
fn a_check_that_fails_everywhere_takes_out_its_share_and_no_more() {
    for (case, nodes, percent, check, expected) in [
        ("a quarter", 8, 25, "gpus", "ab"),
        ("rounded up", 5, 25, "gpus", "ab"),
        ("a cluster of one", 1, 25, "gpus", "a"),
        ("a full disk is real", 3, 25, "disks", "abc"),
        ("with no limit", 3, 100, "gpus", "abc"),
        ("only as a warning", 3, 0, "gpus", ""),
    ] {
        let mut world = World::with(&NODES[..nodes], |settings| settings.max_unhealthy_percent = percent);
        for _ in 0..2 {
            NODES[..nodes].iter().for_each(|name| complain(&mut world, name, &[check]));
        }
        assert_eq!(unhealthy(&world), expected, "{case}");
    }
}

#[test]
fn an_overruled_node_keeps_its_containers_names_the_check_and_is_next() {
    let mut world = World::new(&["b", "a"]);
    let id = world.start_unmanaged();
    let containers = world.run(id, 1, GB);
    complain(&mut world, "a", &["gpus"]);
    complain(&mut world, "b", &["gpus"]);
    assert_eq!((world.node("a").unhealthy.unwrap(), world.live(id.app)), ("gpus fails".into(), containers));
    let spared = world.node("b");
    let sentence = "the health check gpus is overruled, as it may take out only 25% of the nodes (see \
                    heddle.health.max-unhealthy-percent): gpus fails";
    assert_eq!((spared.unhealthy, spared.overruled.as_deref(), spared.complaints.len()), (None, Some(sentence), 1));

    complain(&mut world, "a", &[]);
    world.beat("b");
    assert_eq!((unhealthy(&world), world.node("b").overruled), ("b".into(), None));
}

#[test]
fn each_check_has_a_share_of_its_own_and_a_departed_node_leaves_it() {
    let mut world = World::new(&NODES[..4]);
    complain(&mut world, "a", &["gpus"]);
    complain(&mut world, "b", &["gpus", "fans"]);
    complain(&mut world, "c", &["gpus"]);
    assert_eq!((unhealthy(&world), world.node("b").unhealthy.unwrap()), ("ab".into(), "fans fails".into()));
    world.cluster.unregister_node(&node("a"));
    world.beat("c");
    assert_eq!(unhealthy(&world), "bc");
}

#[test]
fn what_no_check_has_said_is_never_overruled() {
    let mut world = World::new(&NODES[..3]);
    complain(&mut world, "a", &["gpus"]);
    world.agent("b").facts.report.unready = Some("no executor".into());
    complain(&mut world, "b", &["gpus"]);
    world.agent("c").facts.report.unhealthy = Some("a NodeManager's report".into());
    world.beat("c");
    assert_eq!((unhealthy(&world), world.node("b").unhealthy.unwrap()), ("abc".into(), "no executor".into()));
}
