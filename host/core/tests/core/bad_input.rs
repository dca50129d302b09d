//! Each of these gets a typed error that names its cause, and changes nothing.

use crate::support::*;

/// A cluster with GPUs, the label `gpu`, and an AM that runs one container.
fn busy() -> (World, AttemptId, ContainerId) {
    let mut world = World::with(&["n1"], |settings| {
        with_gpus(settings);
        settings.label_source = LabelSource::Admins;
    });
    world.cluster.add_labels(&[("gpu".into(), true)]).unwrap();
    let am = world.start_unmanaged();
    let id = world.run(am, 1, GB)[0];
    (world, am, id)
}

/// Sends `bad` in a call that also has a good ask, release and blacklist, none of which may take effect.
fn spoilt_call(world: &mut World, am: AttemptId, mut bad: Allocate) -> Result<(), Error> {
    bad.asks.insert(0, AskRequest { priority: 99, ..request(1, GB) });
    bad.release.insert(0, world.live(am.app)[0]);
    bad.avoid.insert(0, "n9".into());
    world.unchanged_by(|world| world.ask(am, Allocate { progress: 0.5, ..bad }).map(drop))
}

fn with(name: &str, amount: i64) -> Amounts {
    Amounts { others: [(name.into(), amount)].into(), ..Amounts::new(GB, 1) }
}

fn sized(size: Amounts) -> Submission {
    Submission { master: managed().master.map(|master| MasterSpec { size, ..master }), ..managed() }
}

#[test]
fn a_bad_size_is_refused_wherever_it_is_given() {
    let (mut world, am, _) = busy();
    for (size, cause) in [
        (Amounts::new(-1, 1), "memory-mb must be from 1"),
        (Amounts::new(0, 1), "memory-mb must be from 1"),
        (Amounts::new(i64::MAX, 1), "not 9223372036854775807"),
        (Amounts::new(GB, 0), "vcores must be from 1"),
        (Amounts::new(GB, i64::MIN), "vcores must be from 1"),
        (with(GPU, -1), "yarn.io/gpu must be from 0"),
        (with(GPU, MAX_AMOUNT + 1), "yarn.io/gpu must be from 0"),
        (with("yarn.io/fpga", 1), "this cluster has memory-mb, vcores, yarn.io/gpu"),
        (with("vcores", 1), "no further resource is named \"vcores\""),
    ] {
        let call = asking(AskRequest { size: size.clone(), ..request(1, 0) });
        assert_refused!(spoilt_call(&mut world, am, call), InvalidResource, cause);
        world.unchanged_by(|world| {
            assert_refused!(world.submit(sized(size.clone())), InvalidResource, cause);
            assert_refused!(world.cluster.resize_node(&target("n1"), &size, Some(0)), InvalidResource, cause);
            let sizes = [(node("n1"), Amounts::new(GB, 1), None), (node("n2"), size, None)];
            assert_refused!(world.cluster.set_dynamic_sizes(&sizes), InvalidResource, cause);
        });
    }
}

#[test]
fn a_size_above_the_maximum_is_refused_with_the_limit_to_raise() {
    let (mut world, am, _) = busy();
    for (size, queues_own, limit) in [
        (Amounts::new(8 * GB + 1, 1), None, "yarn.scheduler.maximum-allocation-mb"),
        (Amounts::new(GB, 5), None, "yarn.scheduler.maximum-allocation-vcores"),
        (Amounts::new(3 * GB, 1), Some(Resources::new(2 * GB, 4)), "the queue's maximum allocation"),
    ] {
        world.cluster.set_queues(queues(|queue| queue.max_allocation = queues_own));
        let call = asking(AskRequest { size: size.clone(), ..request(1, 0) });
        assert_refused!(spoilt_call(&mut world, am, call), InvalidResource, limit);
        assert_refused!(world.unchanged_by(|world| world.submit(sized(size))), InvalidResource, limit);
    }
}

#[test]
fn asks_cannot_overflow_the_sums_alone_or_together() {
    let (mut world, am, _) = busy();
    assert_refused!(spoilt_call(&mut world, am, asking(request(u32::MAX, GB))), InvalidResource, "too many");
    let gpus = |priority, count| AskRequest { priority, size: with(GPU, MAX_AMOUNT), ..request(count, 0) };
    assert_refused!(spoilt_call(&mut world, am, asking(gpus(0, i32::MAX as u32))), InvalidResource, GPU);
    let asks = (100..50_000).map(|priority| gpus(priority, 200)).collect();
    assert_refused!(spoilt_call(&mut world, am, Allocate { asks, ..Allocate::default() }), InvalidResource, GPU);

    world.acquire(am, gpus(0, 200));
    world.acquire(am, gpus(0, 201));
    assert_refused!(spoilt_call(&mut world, am, asking(gpus(1, 200))), InvalidResource, "may wait for at most");
}

#[test]
fn an_unknown_or_forbidden_label_is_refused() {
    let (mut world, am, _) = busy();
    world.cluster.set_queues(queues(|queue| queue.partitions = Some(Vec::new())));
    for (label, cause) in [("gpus", "this cluster has gpu"), ("a&&b", "no label is named"), ("gpu", "has no access")] {
        let label = Some(label.to_owned());
        let call = asking(AskRequest { label: label.clone(), ..request(1, GB) });
        assert_refused!(spoilt_call(&mut world, am, call), InvalidLabel, cause);
        world.unchanged_by(|world| {
            assert_refused!(world.submit(Submission { label: label.clone(), ..managed() }), InvalidLabel, cause);
            let master = managed().master.map(|master| MasterSpec { label, ..master });
            assert_refused!(world.submit(Submission { master, ..managed() }), InvalidLabel, cause);
        });
    }
}

#[test]
fn a_bad_change_to_labels_or_attributes_is_refused_whole() {
    let (mut world, ..) = busy();
    world.cluster.add_labels(&[("named".into(), true)]).unwrap();
    world.cluster.set_queues(queues(|queue| queue.partitions = Some(strings(&["named"]))));
    world.unchanged_by(|World { cluster, .. }| {
        for (label, cause) in [("", "is no label"), ("a b", "is no label"), ("gpu", "whether it is exclusive")] {
            assert_refused!(cluster.add_labels(&[("good".into(), true), (label.into(), false)]), InvalidLabel, cause);
        }
        for (label, cause) in [("none", "no label is named"), ("", "stays"), ("named", "still names the label")] {
            assert_refused!(cluster.remove_labels(&strings(&["gpu", label])), InvalidLabel, cause);
        }
        let labels = [(target("n1"), "gpu".into()), (target("n2"), "none".into())];
        assert_refused!(cluster.label_nodes(&labels), InvalidLabel, "no label is named");
        for (host, name, value, cause) in [
            ("n1:8041", "os", "linux", "whole hosts"),
            ("n1", "nm.yarn.io/os", "linux", "no attribute's name"),
            ("n1", "os", "a b", "cannot be"),
        ] {
            let set = [("good".into(), String::new()), (name.into(), value.into())].into();
            assert_refused!(cluster.update_attributes(host, &set, &[]), Invalid, cause);
        }
    });
}

#[test]
fn a_label_is_refused_with_the_key_that_turns_labels_on() {
    World::new(&[]).unchanged_by(|world| {
        let key = "yarn.node-labels.enabled";
        assert_refused!(world.cluster.add_labels(&[("gpu".into(), true)]), InvalidLabel, key);
        assert_refused!(world.submit(Submission { label: Some("gpu".into()), ..managed() }), InvalidLabel, key);
    });
}

#[test]
fn an_am_releases_only_what_it_was_granted() {
    let mut world = World::new(&["n1"]);
    let other = world.start_unmanaged();
    let others = world.run(other, 1, GB)[0];
    let first = world.start(managed());
    world.exit_master(first.app, 1);
    let (am, _) = world.bring_up(first.app);
    world.run(am, 1, GB);
    world.ask(am, asking(request(1, GB))).unwrap();
    world.schedule();

    assert_refused!(spoilt_call(&mut world, am, releasing(others)), InvalidContainer, "does not belong");
    for (attempt, number) in [(2, 3), (2, 4), (2, 0), (1, 2), (0, 1), (3, 1)] {
        let id = ContainerId { attempt: AttemptId { number: attempt, ..am }, number };
        assert_refused!(spoilt_call(&mut world, am, releasing(id)), NotFound, "has not been granted");
    }
}

#[test]
fn a_bad_place_is_refused() {
    let (mut world, am, _) = busy();
    for (name, cause) in [("*".into(), "cannot name"), (String::new(), "cannot name"), ("h".repeat(2000), "at most")] {
        let call = Allocate { avoid: vec![name.clone()], ..Allocate::default() };
        assert_refused!(spoilt_call(&mut world, am, call), Invalid, cause);
        let locality = Locality { places: vec![Place { name, count: 1, relax: true }], strict: false };
        assert_refused!(spoilt_call(&mut world, am, asking(AskRequest { locality, ..request(1, GB) })), Invalid, cause);
    }
    let locality = Locality { places: Vec::new(), strict: true };
    assert_refused!(spoilt_call(&mut world, am, asking(AskRequest { locality, ..request(1, GB) })), Invalid, "strict");
}

#[test]
fn a_bad_submission_is_refused() {
    let launching = |command| {
        let launch = Launch { command, env: Default::default(), rest: Vec::new() };
        Submission { master: managed().master.map(|master| MasterSpec { launch, ..master }), ..managed() }
    };
    let mut world = World::new(&[]);
    for (submission, cause) in [
        (Submission { tags: vec!["t".into(); 11], ..managed() }, "application.max-tags"),
        (Submission { tags: vec!["t".repeat(101)], ..managed() }, "at most 100"),
        (Submission { tags: strings(&["größe"]), ..managed() }, "ASCII"),
        (Submission { name: "n".repeat(1025), ..managed() }, "the name is 1025 bytes"),
        (launching(Command::Argv(Vec::new())), "no command"),
        (launching(Command::Shell(" ".into())), "no command"),
        (launching(Command::Shell("x".repeat(1 << 20))), "at most 1048576"),
    ] {
        assert_refused!(world.unchanged_by(|world| world.submit(submission)), Invalid, cause);
    }
}

#[test]
fn an_unknown_id_is_refused() {
    let (mut world, am, id) = busy();
    let app = AppId { number: 99, ..am.app };
    world.unchanged_by(|World { cluster, policy, .. }| {
        let (caller, name) = (owner(), &app.to_string());
        assert_refused!(cluster.submit(policy, &caller, Submission { id: Some(app), ..managed() }), NotFound, name);
        assert_refused!(cluster.kill(&caller, app, ""), NotFound, name);
        assert_refused!(cluster.move_app(policy, &caller, app, "other"), NotFound, name);
        assert_refused!(cluster.set_priority(policy, &caller, app, 0), NotFound, name);
        assert_refused!(cluster.set_deadline(policy, &caller, app, Time::MAX), NotFound, name);
        assert_refused!(cluster.containers(Some(app), None), NotFound, name);
        for attempt in [AttemptId { app, number: 1 }, AttemptId { number: 0, ..am }, AttemptId { number: 2, ..am }] {
            assert_refused!(cluster.fail_attempt(&caller, attempt), NotFound, " no a");
            assert_refused!(cluster.register_master(attempt, Endpoint::default()), AttemptGone, "knows no attempt");
            assert_refused!(cluster.ask(attempt, Allocate::default()), AttemptGone, "knows no attempt");
            assert_refused!(cluster.finish(attempt, Unregistration::default()), AttemptGone, "knows no attempt");
        }
        let container = ContainerId { number: 99, ..id };
        assert_refused!(cluster.signal_container(&caller, container, Signal::ThreadDump), NotFound, "000099");
        for name in ["n9", "n1:9"] {
            assert_refused!(cluster.decommission(&target(name), None), NotFound, name);
            assert_refused!(cluster.recommission(&target(name)), NotFound, name);
            assert_refused!(cluster.resize_node(&target(name), &Amounts::new(GB, 1), None), NotFound, name);
            assert_refused!(cluster.containers(None, Some(&target(name))), NotFound, name);
        }
    });
}

#[test]
fn what_has_ended_cannot_be_changed() {
    let (mut world, am, _) = busy();
    world.pass(EXPIRY_MS);
    world.unchanged_by(|World { cluster, policy, .. }| {
        assert_refused!(cluster.decommission(&target("n1"), None), WrongState, "n1 is LOST");
        assert_refused!(cluster.resize_node(&target("n1"), &Amounts::new(GB, 1), None), WrongState, "n1 is LOST");
        assert_refused!(cluster.fail_attempt(&owner(), am), WrongState, "FAILED");
        assert_refused!(cluster.move_app(policy, &owner(), am.app, "other"), WrongState, "FAILED");
        assert_refused!(cluster.set_priority(policy, &owner(), am.app, 0), WrongState, "FAILED");
    });
}

#[test]
fn ids_read_as_they_are_written_and_nothing_else_does() {
    fn check<T: std::str::FromStr<Err = BadId> + ToString>(good: &[&str], bad: &[&str]) {
        for &text in good {
            assert_eq!(text.parse().map(|id: T| id.to_string()).as_deref(), Ok(text));
        }
        for text in bad {
            assert_refused!(text.parse::<T>().map(drop).map_err(Error::from), Invalid, "such as");
        }
    }
    check::<AppId>(
        &["application_1_0001", "application_1700000000000_123456"],
        &["", "application_1", "application_1_2_3", "application_1_-2", "application_1_+2", "application_1_4294967296"],
    );
    check::<AttemptId>(&["appattempt_1_0001_000002"], &["appattempt_1_0001", "application_1_0001_000002"]);
    check::<ContainerId>(
        &["container_1_0001_01_000002", "container_e03_1_0001_01_000002"],
        &["container_1_0001_01", "container_e_1_1_1_1", "container_e16777216_1_1_1_1", "container_1_1_1_1099511627776"],
    );
    check::<NodeId>(&["n1:8041", "[::1]:1"], &["n1", ":1", "n1:65536", "-rf:1", "a b:1"]);
}
