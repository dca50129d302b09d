//! Submitting, and what owners and admins do afterwards.

use crate::support::*;

#[test]
fn a_submission_is_tidied_and_placed() {
    let mut world = World::with(&[], |settings| settings.max_priority = 5);
    world.policy.placement = Some("other".into());
    let submission = Submission {
        kind: "a-type-of-more-than-twenty-characters".into(),
        tags: strings(&["Nightly", "etl", "nightly"]),
        priority: Some(9),
        ..managed()
    };
    let app = world.submit(submission).unwrap();
    let facts = &world.app(app).facts;
    assert_eq!((&*facts.name, &*facts.kind, &*facts.queue), ("N/A", "a-type-of-more-than-", "root.other"));
    assert_eq!((&facts.tags, facts.priority), (&strings(&["etl", "nightly"]), 5));
}

#[test]
fn a_submission_with_its_id_can_be_repeated_by_its_owner() {
    let mut world = World::new(&[]);
    let submission = Submission { id: Some(world.cluster.new_app_id()), ..managed() };
    let app = world.submit(submission.clone()).unwrap();
    assert_eq!(world.unchanged_by(|world| world.submit(submission.clone())), Ok(app));
    assert_refused!(world.cluster.submit(&mut world.policy, &user("bob"), submission), AccessDenied, "another user");
}

#[test]
fn a_rejected_application_stays_on_record_as_failed() {
    let mut world = World::new(&[]);
    assert_refused!(world.submit(Submission { queue: "nowhere".into(), ..managed() }), Rejected, "nowhere");
    let record = world.cluster.apps()[0].record;
    assert_eq!((record.state, &*record.diagnostics), (AppState::Failed, "no queue is named nowhere"));
    assert_eq!(world.cluster.totals(), Totals::default());
}

#[test]
fn a_kill_leaves_nothing_whatever_the_attempt_has_reached() {
    use AttemptState::*;
    for (steps, reached) in [(0, Scheduled), (1, Allocated), (2, Allocated), (3, Launched), (4, Running)] {
        let mut world = World::new(&["n1"]);
        let app = world.submit(Submission { keep_containers: true, ..managed() }).unwrap();
        let am = world.attempt(app).id;
        for step in 0..steps {
            match step {
                0 => world.schedule(),
                1 | 2 => drop(world.beat("n1")),
                _ => {
                    world.cluster.register_master(am, Endpoint::default()).unwrap();
                    world.run(am, 1, GB);
                    world.ask(am, asking(request(20, GB))).unwrap();
                    world.schedule();
                }
            }
        }
        assert_eq!(world.attempt(app).state, reached);
        world.cluster.kill(&owner(), app, "enough").unwrap();

        let record = world.app(app);
        assert_eq!((record.state, record.final_status), (AppState::Killed, FinalStatus::Killed));
        let expected = format!("Application {app} was killed by user alice with diagnostic message: enough");
        assert_eq!((&record.diagnostics, world.attempt(app).state), (&expected, Killed));
        assert_eq!(world.beat("n1").launch, []);
        assert!(world.agent("n1").running.is_empty());
        assert_eq!((world.cluster.totals().allocated, world.cluster.totals().pending), Default::default());
        assert_refused!(world.answer(am), AttemptGone, "KILLED");
        assert_eq!(world.unchanged_by(|world| world.cluster.kill(&owner(), app, "again")), Ok(()));
    }
}

#[test]
fn failing_an_attempt_uses_it_up() {
    let mut world = World::new(&["n1"]);
    let first = world.start(managed());
    world.cluster.fail_attempt(&owner(), first).unwrap();
    assert_eq!(world.app(first.app).attempts[0].diagnostics, "Attempt failed by user.");
    let second = world.attempt(first.app).id;
    assert_refused!(world.unchanged_by(|world| world.cluster.fail_attempt(&owner(), first)), WrongState, "has ended");
    world.cluster.fail_attempt(&owner(), second).unwrap();
    assert_eq!(world.app(first.app).state, AppState::Failed);
}

#[test]
fn an_application_moves_with_its_containers_and_asks() {
    let mut world = World::new(&["n1"]);
    let am = world.start_unmanaged();
    world.acquire(am, request(3, 4 * GB));
    world.cluster.activate(AppKey(0)).unwrap();
    world.cluster.move_app(&mut world.policy, &owner(), am.app, "other").unwrap();
    let usage = QueueUsage { apps: 1, used: Resources::new(8 * GB, 2), pending: Resources::new(4 * GB, 1) };
    assert_eq!(world.cluster.queue_usage(), [("root", usage), ("root.other", usage)].into());
    assert!(!world.app(am.app).facts.active, "the new queue's limits have yet to pass it");
}

#[test]
fn a_move_needs_a_leaf_with_access_to_the_applications_labels() {
    let mut world = World::with(&[], |settings| settings.label_source = LabelSource::Admins);
    world.cluster.add_labels(&[("gpu".into(), true)]).unwrap();
    world.cluster.set_queues(queues(|queue| queue.partitions = (queue.path == "root.other").then(Vec::new)));
    let am = world.start_unmanaged();
    world.acquire(am, AskRequest { label: Some("gpu".into()), ..request(1, GB) });
    let mut move_to =
        |queue: &str| world.unchanged_by(|world| world.cluster.move_app(&mut world.policy, &owner(), am.app, queue));
    assert_refused!(move_to("nowhere"), Rejected, "nowhere");
    assert_refused!(move_to("root"), Rejected, "no such leaf");
    assert_refused!(move_to("other"), InvalidLabel, "no access to the label gpu");
    assert_refused!(move_to(&"q".repeat(2000)), Invalid, "at most 1024");
}

#[test]
fn a_priority_can_change_up_to_the_clusters_maximum() {
    let mut world = World::with(&[], |settings| settings.max_priority = 5);
    let app = world.submit(managed()).unwrap();
    for (asked, expected) in [(3, 3), (9, 5), (-1, -1)] {
        world.cluster.set_priority(&mut world.policy, &owner(), app, asked).unwrap();
        world.check();
        assert_eq!(world.view.apps[&AppKey(0)].0.priority, expected);
    }
}

#[test]
fn an_application_is_killed_at_the_end_of_its_lifetime_which_can_be_extended_to_the_queues_limit() {
    let mut world = World::new(&[]);
    world.policy.max_lifetime_s = Some(60);
    let app = world.submit(Submission { lifetime_s: Some(10), ..managed() }).unwrap();
    assert_eq!(world.app(app).deadline, Some(START + 10_000));
    world.cluster.set_deadline(&mut world.policy, &owner(), app, START + 90_000).unwrap();
    world.pass(59_999);
    assert_refused!(world.cluster.set_deadline(&mut world.policy, &owner(), app, START), Invalid, "has passed");
    assert_eq!(world.app(app).state, AppState::Accepted);
    world.pass(1);
    let expected = "Application is killed by ResourceManager as it has exceeded the lifetime period.";
    assert_eq!((world.app(app).state, &*world.app(app).diagnostics), (AppState::Killed, expected));
}

#[test]
fn only_the_applications_that_ended_last_are_kept() {
    let mut world = World::with(&[], |settings| settings.max_finished_apps = 2);
    let [a, b, c, live] = [(); 4].map(|()| world.submit(managed()).unwrap());
    [b, c, a].into_iter().for_each(|app| world.cluster.kill(&owner(), app, "").unwrap());
    assert_eq!(world.cluster.apps().iter().map(|app| app.record.id).collect::<Vec<_>>(), [a, c, live]);
    assert_refused!(world.cluster.app(b), NotFound, "knows no application");
}

#[test]
fn with_acls_only_the_owner_and_admins_change_an_application() {
    let mut world = World::with(&[], |settings| (settings.acls, settings.admin_acl) = (true, "carol".into()));
    world.cluster.set_queues(queues(|queue| match &*queue.path {
        "root" => queue.admin_acl = " dave-group".into(),
        "root.default" => queue.submit_acl = "alice,bob".into(),
        _ => {}
    }));
    let refused = world.unchanged_by(|world| world.submit(Submission { queue: "other".into(), ..managed() }));
    assert_refused!(refused, AccessDenied, "may not submit to the queue root.other");
    for name in ["alice", "carol", "dave", "erin"] {
        let acls = AppAcls { view: "bob".into(), modify: "erin".into() };
        let app = world.submit(Submission { acls, ..managed() }).unwrap();
        assert_refused!(world.unchanged_by(|world| world.cluster.kill(&user("bob"), app, "")), AccessDenied, "bob");
        assert_refused!(world.cluster.move_app(&mut world.policy, &owner(), app, "other"), AccessDenied, "root.other");
        assert_eq!(world.cluster.kill(&user(name), app, ""), Ok(()), "{name}");
    }
}

#[test]
fn a_waiting_application_is_told_why() {
    let mut world = World::new(&[]);
    let given = heddle_core::Explanation::new("queue-maximum", "The queue is full.", "its.key");
    world.policy.explanation = Some(given.clone());
    let am = world.start_unmanaged();
    let why = |world: &mut World| world.cluster.why_waiting(&mut world.policy, am.app);
    assert_eq!(why(&mut world), None);
    world.acquire(am, request(1, 8 * GB));
    assert_eq!(why(&mut world).unwrap().cause, "no-nodes");
    world.beat("n1");
    assert_eq!(why(&mut world), Some(given));
    // Raising the queue's maximum would no longer help.
    world.resize("n1", 4 * GB, None);
    assert_eq!(why(&mut world).unwrap().message, "No node is as large as 8192 MiB; the most is 4096 MiB.");
    world.resize("n1", 8 * GB, None);
    world.cluster.decommission(&target("n1"), drain(10)).unwrap();
    assert_eq!(why(&mut world).unwrap().message, "Every node is being decommissioned, of the 1 that could run it.");
}
