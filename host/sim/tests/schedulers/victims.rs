//! What `capacity` and `fair` preempt under a `victim` plugin.

use crate::*;

#[test]
fn the_plugin_says_which_containers_go_and_not_how_many() {
    for scheduler in ["capacity", "fair"] {
        for (settings, left) in [
            ("cost = 'oldest'", "old=5 y=3 young=8"),
            ("cost = 'newest'", "old=8 y=3 young=5"),
            ("cost = 'oldest'\nspare-name = 'old'", "old=8 y=3 young=5"),
        ] {
            contested(scheduler, "victim", settings)
                .then(&format!("ask y count=3\n wait 5\n show containers => {left}"));
        }
    }
}

#[test]
fn a_plugin_that_ranks_all_alike_or_fails_leaves_the_usual_order() {
    for (scheduler, usual) in [("capacity", "old=8 y=3 young=5"), ("fair", "old=5 y=3 young=8")] {
        for settings in ["", "cost = 'oldest'\nfault = 'trap'", "cost = 'newest'\nfault = 'short'"] {
            let mut scene = contested(scheduler, "victim", settings);
            scene.ask("y", request(3)).sim().wait(5000);
            scene.then(&format!("show containers => {usual}"));
        }
    }
}

#[test]
fn the_cheapest_go_first_on_whichever_nodes_they_are() {
    for scheduler in ["capacity", "fair"] {
        let mut scene = contested(scheduler, "victim", "cost = 'newest'");
        // Each node then has one container that is newer than all the others.
        scene.then("release old\n ask old\n wait 1\n release young\n ask young\n wait 1\n ask y count=2\n wait 5");
        assert_eq!(scene.spots("y"), "1 2", "{scheduler}");
    }
}

#[test]
fn a_notice_runs_its_course_although_a_cheaper_container_has_started() {
    for scheduler in ["capacity", "fair"] {
        let mut scene = contested(scheduler, "victim", "cost = 'newest'");
        scene.then("ask y memory=2048");
        assert_eq!(scene.notices(), 2);
        scene.then("node n3 memory=1024\n ask old\n wait 5\n show containers => old=9 y=1 young=6");
    }
}

#[test]
fn within_a_queue_too() {
    for (settings, spot) in [("cost = 'oldest'", "1"), ("cost = 'newest'", "2")] {
        let mut scene = play(PREEMPTION);
        scene.plugin("victim", settings);
        scene.then(
            "yarn cluster.max-application-priority=9
            preemption intra-queue-preemption.enabled=true
            start
            submit low => root.default
            node n1
            ask low count=16
            node n2
            submit high priority=5 => root.default
            ask high
            wait 5",
        );
        assert_eq!(scene.spots("high"), spot);
    }
}
