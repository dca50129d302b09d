//! The site's maximums, under a scheduler that does not know them.

use std::sync::Arc;

use crate::support::*;

fn limited(limits: &[QueueLimit]) -> World {
    let mut world = World::new(&["a"]);
    world.view.may_lack_asks = true;
    world.cluster.set_queue_limits(limits.into());
    world
}

#[test]
fn an_ask_at_its_queues_maximum_is_withheld_until_there_is_room() {
    let mut world = limited(&[limit("root.default", 2 * GB)]);
    world.policy.headroom = Resources::new(8 * GB, 8);
    let id = world.start_unmanaged();
    let answer = world.call(id, asking(request(4, GB)));
    assert_eq!((answer.granted.len(), answer.headroom.memory_mb(), world.view.asks.len()), (2, 0, 0));
    assert_eq!(world.cluster.totals().pending_containers, 2);
    let why = world.cluster.why_waiting(&mut world.policy, id.app).unwrap();
    assert_eq!(why.cause, "queue-maximum");
    assert_eq!(why.message, "Queue root.default has 2048 of its maximum of 2048 memory-mb, and it needs 1024 more.");

    world.call(id, releasing(answer.granted[0].id));
    world.pass(10);
    assert_eq!(world.view.asks[&AskKey(0)].since, START);
    assert_eq!(world.poll(id).granted.len(), 1);
    world.cluster.set_queue_limits(Vec::new());
    assert_eq!(world.poll(id).granted.len(), 1);
}

#[test]
fn a_parents_maximum_counts_all_beneath_it_and_containers_move_with_their_application() {
    let mut world = limited(&[limit("root", 5 * GB), limit("root.default", 2 * GB)]);
    let id = world.start_unmanaged();
    assert_eq!(world.acquire(id, request(8, GB)).len(), 2);
    world.cluster.move_app(&mut world.policy, &owner(), id.app, "other").unwrap();
    world.pass(0);
    assert_eq!(world.poll(id).granted.len(), 3);
}

#[test]
fn a_maximum_of_the_whole_cluster_hides_no_ask() {
    let mut world = limited(&[limit("root.default", 8 * GB)]);
    let id = world.start_unmanaged();
    world.run(id, 2, 4 * GB);
    world.acquire(id, request(1, GB));
    assert_eq!(world.view.asks.len(), 1, "a scheduler could not preempt or hold for it");
}

/// Leaves every application in `root.default`.
struct OneQueue;

impl Policy for OneQueue {
    fn place(&mut self, _: &Candidate, _: &Arc<QueueTree>) -> Result<Option<String>, Error> {
        Ok(None)
    }

    fn admit(&mut self, _: &mut Cluster, _: &Candidate, _: Option<AppKey>) -> Result<Admission, Error> {
        Ok(Admission { queue: "root.default".into(), ..Admission::default() })
    }

    fn headroom(&mut self, _: &mut Cluster, _: AppKey) -> Resources {
        Resources::ZERO
    }

    fn explain(&mut self, _: &mut Cluster, _: AppKey) -> Option<Explanation> {
        None
    }
}

#[test]
fn a_move_that_moves_nothing_is_an_error() {
    let mut world = World::new(&["a"]);
    let app = world.start_unmanaged().app;
    assert_refused!(
        world.cluster.move_app(&mut OneQueue, &owner(), app, "other"),
        Rejected,
        "does not move it to \"other\""
    );
    assert_eq!(world.cluster.move_app(&mut OneQueue, &owner(), app, "default"), Ok(()));
}
