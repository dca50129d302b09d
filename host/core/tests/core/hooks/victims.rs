//! The order in which containers go.

use std::sync::Arc;

use heddle_core::hooks::{Victim, VictimCause, VictimRanker};

use crate::support::*;

/// Ranks by memory, so that those of one size are tied.
struct SmallestFirst;

impl VictimRanker for SmallestFirst {
    fn rank(&self, _: Time, _: VictimCause, victims: &[Victim]) -> Vec<u32> {
        assert!(victims.iter().all(|victim| victim.app.user == "alice" && &*victim.host == "a"));
        victims.iter().map(|victim| victim.container.size.memory_mb() as u32).collect()
    }
}

#[test]
fn a_node_that_shrinks_loses_the_lowest_ranks_and_among_equals_the_newest() {
    let mut world = World::new(&["a"]);
    world.cluster.set_victim_ranker(Some(Arc::new(SmallestFirst)));
    let id = world.start_unmanaged();
    let (small, large) = (world.run(id, 2, GB), world.run(id, 1, 2 * GB));
    world.resize("a", 3 * GB, Some(1000));
    assert_eq!(world.poll(id).to_be_preempted, [small[1]]);
    world.pass(1000);
    assert_eq!(world.live(id.app), [small[0], large[0]]);
}

#[test]
fn a_scheduler_gets_a_rank_for_each_key_once_there_is_a_plugin() {
    let mut world = World::new(&["a"]);
    let id = world.start_unmanaged();
    world.run(id, 1, 2 * GB);
    let keys = [ContainerKey(7), ContainerKey(0)];
    assert_eq!(world.cluster.rank_victims(VictimCause::Preemption, &keys), None);
    world.cluster.set_victim_ranker(Some(Arc::new(SmallestFirst)));
    assert_eq!(world.cluster.rank_victims(VictimCause::Preemption, &keys), Some(vec![u32::MAX, 2048]));
}
