//! The bundled schedulers under a `fit` plugin.

use fastrand::Rng;
use heddle_core::{Locality, Place};
use heddle_plugin_sdk::Settings;
use heddle_plugin_sdk::scheduler::testing::{Bench, install_order};
use heddle_plugin_sdk::scheduler::{ContainerId, Resources};

use crate::*;

/// Four nodes of 8 GiB. `x` is Alice's and `y` is Bob's, and the hosts in the data `vetoed` are vetoed.
fn judged(scheduler: &str, site: &str, settings: &str) -> Scene {
    println!("under {scheduler}");
    let mut scene = play_apart(&class(scheduler));
    scene.plugin("fit", &format!("veto-data = 'vetoed'\n{settings}"));
    scene.then("yarn scheduler.fair.user-as-default-queue=false").then(site);
    scene.then("start\n node n1\n node n2\n node n3\n node n4");
    scene.then("submit x user=alice => root.default\n submit y user=bob => root.default");
    scene
}

fn near(numbers: &[u8], count: u32, strict: bool) -> AskRequest {
    let places = numbers.iter().map(|&it| Place { name: node(it).host.to_string(), count, relax: true }).collect();
    AskRequest { locality: Locality { places, strict }, ..request(count) }
}

#[test]
fn containers_go_in_turn_to_the_nodes_that_are_not_vetoed() {
    for scheduler in SCHEDULERS {
        let mut scene = judged(scheduler, "", "only-user = 'alice'");
        scene.veto(&[1, 3]).ask("x", request(4)).ask("y", request(4));
        assert_eq!([scene.spots("x"), scene.spots("y")], ["2 2 4 4", "1 2 3 4"]);
    }
}

#[test]
fn the_highest_score_goes_first_and_a_node_order_breaks_ties() {
    for scheduler in SCHEDULERS {
        assert_eq!(
            judged(scheduler, "", "score = 'number'").veto(&[4]).ask("x", request(10)).spots("x"),
            "2 2 3 3 3 3 3 3 3 3"
        );
    }
    for (scheduler, key) in [("capacity", "capacity "), ("fair", "yarn scheduler.fair.")] {
        let pack = format!("{key}node-ordering-policy=pack");
        assert_eq!(judged(scheduler, &pack, "").veto(&[1]).ask("x", request(3)).spots("x"), "2 2 2");
        assert_eq!(judged(scheduler, &pack, "score = 'number'").ask("x", request(3)).spots("x"), "4 4 4");
    }
}

#[test]
fn a_score_that_depends_on_what_is_free_is_followed_container_by_container() {
    for scheduler in SCHEDULERS {
        let mut scene = judged(scheduler, "", "score = 'free'");
        scene.then("resize n2 memory=11264 vcores=11").ask("x", request(7));
        assert_eq!(scene.spots("x"), "1 2 2 2 2 3 4");
        let mut scene = judged(scheduler, "", "veto-free-below-mb = 7168");
        assert_eq!(scene.ask("x", request(9)).spots("x"), "1 1 2 2 3 3 4 4");
        assert_eq!(judged(scheduler, "", "veto-free-below-mb = 7168").ask("x", gang(8)).spots("x"), "1 1 2 2 3 3 4 4");
    }
}

#[test]
fn locality_goes_before_a_score_and_a_veto_before_both() {
    for scheduler in SCHEDULERS {
        let mut scene = judged(scheduler, "", "score = 'number'");
        assert_eq!(scene.ask("x", near(&[1, 2], 1, false)).spots("x"), "2");
        assert_eq!(scene.veto(&[1]).ask("y", near(&[1], 1, false)).then("wait 2").spots("y"), "4");
        assert_eq!(scene.ask("y", AskRequest { request_id: 1, ..near(&[1], 1, true) }).then("wait 2").spots("y"), "4");
        assert_eq!(scene.veto(&[]).spots("y"), "1 4");
    }
}

#[test]
fn a_vetoed_ask_delays_no_other_and_is_served_when_the_veto_ends() {
    for scheduler in SCHEDULERS {
        let mut scene = judged(scheduler, "", "only-user = 'alice'\nreason = 'it is too dear'");
        scene.veto(&[1, 2, 3, 4]).ask("x", request(9)).ask("y", request(4));
        assert_eq!([scene.allocated("x"), scene.allocated("y"), scene.held().len()], [0, 4, 0]);
        assert!(scene.why("x").contains("it is too dear"), "{}", scene.why("x"));
        assert_eq!(scene.veto(&[1, 2, 4]).spots("x"), "3 3 3 3 3 3 3");
        assert_eq!(scene.then("node n5").spots("x"), "3 3 3 3 3 3 3 5 5");
    }
}

#[test]
fn a_veto_ends_at_its_time_or_with_its_plugin() {
    for scheduler in SCHEDULERS {
        let mut scene = judged(scheduler, "", "veto-all = true\nfor-ms = 3000");
        assert_eq!(scene.ask("x", request(2)).then("wait 2").allocated("x"), 0);
        assert_eq!(scene.then("wait 1").allocated("x"), 2);

        let mut scene = judged(scheduler, "", "veto-all = true");
        assert_eq!(scene.ask("x", request(2)).then("refresh-queues => ok").allocated("x"), 0);
        std::fs::remove_file(scene.folder().join("plugins/fit.wasm")).unwrap();
        assert_eq!(scene.then("refresh-queues => ok").allocated("x"), 2);
    }
}

#[test]
fn no_vetoed_node_is_held() {
    for scheduler in ["capacity", "fair"] {
        let mut scene = judged(scheduler, "", "only-user = 'alice'");
        scene.veto(&[1, 2, 4]).then("ask y count=4 memory=2048\n ask x memory=8192");
        assert_eq!(scene.held(), ["n3"]);
        assert_eq!(scene.veto(&[1, 3, 4]).held(), ["n2"]);
    }
}

#[test]
fn a_gang_counts_only_the_nodes_that_it_may_use() {
    for scheduler in SCHEDULERS {
        let mut scene = judged(scheduler, "", "only-user = 'alice'");
        scene.veto(&[1, 2, 3]).ask("x", gang(9));
        assert_eq!(scene.allocated("x"), 0);
        assert!(scene.why("x").contains("more than the 8"), "{}", scene.why("x"));
        assert_eq!(scene.veto(&[1, 2]).spots("x"), "3 3 3 3 3 4 4 4 4");
    }
}

#[test]
fn an_ask_that_is_vetoed_everywhere_does_not_stall_its_queue() {
    let site = "capacity root.queues=default,other
        capacity root.default.capacity=25
        capacity root.default.maximum-capacity=25
        capacity root.default.user-limit-factor=-1
        capacity maximum-am-resource-percent=1
        capacity root.other.capacity=75";
    let mut scene = judged("capacity", site, "only-user = 'alice'");
    scene.then("ask y count=4").veto(&[1, 2, 3, 4]).then("ask x memory=8192\n ask y count=4");
    assert_eq!(scene.allocated("y"), 8);
}

#[test]
fn nothing_is_preempted_on_a_node_that_the_claimant_may_not_use() {
    for scheduler in ["capacity", "fair"] {
        let mut scene = contested(scheduler, "fit", "only-queue = 'root.b'\nveto-data = 'vetoed'");
        scene.veto(&[1, 2]).then("ask y count=4\n wait 5\n show containers => old=8 y=0 young=8");
        assert_eq!(scene.notices(), 0);
        scene.veto(&[2]).then("wait 5");
        assert_eq!(scene.spots("y"), "1 1 1 1");
        assert_eq!([scene.spots("old"), scene.spots("young")], ["1 1 1 1", "2 2 2 2 2 2 2 2"]);
    }
}

#[test]
fn a_veto_withdraws_the_notices_that_it_makes_useless() {
    for scheduler in ["capacity", "fair"] {
        let mut scene = contested(scheduler, "fit", "only-queue = 'root.b'\nveto-data = 'vetoed'");
        scene.then("ask y count=4");
        assert_eq!(scene.notices(), 4);
        scene.veto(&[1, 2]).then("wait 5\n show exits => old=[] y=[] young=[]");
        assert_eq!(scene.notices(), 0);
    }
}

/// More sets of verdicts than the SDK keeps shortlists for, so that some asks are served without one.
#[test]
fn each_container_gets_the_best_node_that_has_room() {
    const NODES: usize = 12;
    heddle_test_seeds::each(0..8, |seed| {
        let rng = &mut Rng::with_seed(seed);
        install_order::<order_fifo::Fifo>("fifo");
        install_order::<order_utilization::Utilization>("utilization");
        let mut bench = Bench::<scheduler_capacity::Capacity>::new(Settings::default()).unwrap();
        (0..NODES).for_each(|_| _ = bench.add_node(Resources::new(4096, 4)));
        let app = bench.submit("alice", "default").unwrap();
        let verdicts = [(); 60].map(|()| [(); NODES].map(|()| rng.bool().then(|| rng.i64(-3..3))));
        for now in 0..1000 {
            let (scores, size) = (&verdicts[rng.usize(..verdicts.len())], Resources::new(1024 * rng.i64(1..=3), 1));
            let roomy = bench.view().nodes().values().filter(|node| node.free().memory_mb() >= size.memory_mb());
            let Some(best) = roomy.filter_map(|node| scores[node.id.0 as usize]).max() else {
                let all: Vec<ContainerId> = bench.view()[app].containers.clone();
                all.into_iter().filter(|_| rng.bool()).for_each(|container| bench.finish(container));
                continue;
            };
            let (ask, before) = (bench.ask(app, 1, size), bench.view().containers().len());
            bench.judge(ask, |node| scores[node.id.0 as usize]);
            bench.schedule(now);
            let newest = bench.view().containers().values().max_by_key(|container| container.sequence).unwrap();
            assert_eq!((bench.view().containers().len(), scores[newest.node.0 as usize]), (before + 1, Some(best)));
        }
    });
}
