//! Refusals and amendments of jobs and asks, and the expected run time.

use std::sync::Arc;

use heddle_core::hooks::Amendment::{self, *};
use heddle_core::hooks::Holdings;

use crate::support::*;

fn reviewed(for_jobs: Decision, for_asks: Decision) -> (World, Arc<ScriptedReviewer>) {
    let mut world = World::with(&["a"], |settings| {
        settings.max_priority = 5;
        settings.queuing_limit = 1;
    });
    let reviewer = ScriptedReviewer::new("rules", for_jobs, for_asks);
    world.cluster.set_reviewers(vec![reviewer.clone()]);
    (world, reviewer)
}

fn memory(memory_mb: i64) -> Amendment {
    Size(Amounts::new(memory_mb, 1))
}

fn notes(world: &World, app: AppId) -> Vec<&str> {
    world.app(app).amended.iter().map(|note| note.what.as_str()).collect()
}

fn audited(world: &mut World) -> Vec<String> {
    world.cluster.take_reviews().iter().map(|note| format!("{}: {}", note.user, note.amended)).collect()
}

#[test]
fn a_job_is_amended_and_its_owner_and_the_audit_log_are_told() {
    let amendments = [
        memory(2 * GB),
        Priority(3),
        AddTag("Capped".into()),
        RemoveTag("x".into()),
        LifetimeS(60),
        ExpectedRunMs(90_000),
    ];
    let (mut world, reviewer) = reviewed(Ok(amendments.into()), Ok(Vec::new()));
    let mut submission = Submission { tags: strings(&["x"]), ..managed() };
    submission.master.as_mut().unwrap().size.memory_mb = 100 * GB;
    let app = world.submit(submission).unwrap();

    assert_eq!(reviewer.jobs.lock().unwrap()[0].0.app.queue, "root.default");
    let record = world.app(app);
    assert_eq!((record.facts.master_size.memory_mb(), record.facts.priority), (2 * GB, 3));
    assert_eq!(record.facts.tags, ["capped", "expected-run-time:90s"]);
    assert_eq!(record.deadline, Some(START + 60_000));
    let expected = [
        "changed the AM's size from <memory:102400, vCores:1> to <memory:2048, vCores:1>",
        "changed the priority from 0 to 3",
        "added the tag capped",
        "removed the tag x",
        "set the lifetime to 1m",
        "set the expected run time to 1m 30s",
    ];
    assert_eq!(notes(&world, app), expected);
    assert_eq!(audited(&mut world), expected.map(|what| format!("alice: the admission plugin rules {what}")));
}

#[test]
fn each_plugin_sees_what_the_last_did_and_any_can_refuse() {
    let (mut world, first) = reviewed(Ok(vec![Priority(2)]), Ok(Vec::new()));
    let second = ScriptedReviewer::new("quota", Err("too many".into()), Ok(Vec::new()));
    world.cluster.set_reviewers(vec![first, second.clone()]);
    assert_refused!(world.submit(managed()), Rejected, "the admission plugin quota refused the job: too many");
    assert_eq!(second.jobs.lock().unwrap()[0].0.app.priority, 2);
    assert_eq!(world.cluster.apps()[0].record.state, AppState::Failed);
    assert_eq!(audited(&mut world), ["alice: the admission plugin quota refused the job: too many"]);
}

#[test]
fn no_amendment_gets_past_a_maximum_or_a_check() {
    let (mut world, reviewer) = reviewed(Ok(vec![Priority(9)]), Ok(Vec::new()));
    let app = world.submit(managed()).unwrap();
    assert_eq!(world.app(app).facts.priority, 5);
    assert!(notes(&world, app)[0].contains("max-application-priority cuts to 5"));

    *reviewer.for_jobs.lock().unwrap() = Ok(vec![memory(9 * GB)]);
    assert_refused!(
        world.submit(managed()),
        InvalidResource,
        "allocation-mb; the admission plugin rules changed the AM's"
    );
    for (amendments, cause) in [
        (vec![memory(-1)], "it gave a bad size"),
        (vec![AddTag("é".into())], "it added a bad tag"),
        (vec![AddTag("expected-run-time:soon".into())], "should end in a time"),
        ((0..100).map(|number| AddTag(number.to_string())).collect(), "more than 16 tags"),
    ] {
        *reviewer.for_jobs.lock().unwrap() = Ok(amendments);
        assert_refused!(world.submit(managed()), Rejected, cause);
    }
}

#[test]
fn a_job_that_an_acl_denies_is_not_reviewed() {
    let mut world = World::with(&["a"], |settings| settings.acls = true);
    let reviewer = ScriptedReviewer::new("rules", Ok(Vec::new()), Ok(Vec::new()));
    world.cluster.set_reviewers(vec![reviewer.clone()]);
    assert_refused!(world.submit(managed()), AccessDenied, "may not submit");
    assert_eq!(reviewer.jobs.lock().unwrap().len(), 0);
}

#[test]
fn a_later_change_is_reviewed_too() {
    let (mut world, reviewer) = reviewed(Ok(Vec::new()), Ok(Vec::new()));
    let app = world.submit(managed()).unwrap();
    let World { cluster, policy, .. } = &mut world;
    *reviewer.for_jobs.lock().unwrap() = Err("no".into());
    assert_refused!(cluster.move_app(policy, &owner(), app, "other"), Rejected, "refused a change to the job: no");
    assert_refused!(cluster.set_priority(policy, &owner(), app, 4), Rejected, "no");
    assert_refused!(cluster.set_deadline(policy, &owner(), app, START + 9000), Rejected, "no");
    let shown: Vec<_> = reviewer.jobs.lock().unwrap().drain(1..).map(|(job, _)| job).collect();
    assert_eq!((&*shown[0].app.queue, shown[1].app.priority, shown[2].lifetime_s), ("root.other", 4, Some(9)));
    assert_eq!(cluster.take_reviews().len(), 3);

    *reviewer.for_jobs.lock().unwrap() = Ok(vec![memory(2 * GB)]);
    assert_refused!(cluster.move_app(policy, &owner(), app, "other"), Rejected, "it wants an AM of <memory:2048");
    *reviewer.for_jobs.lock().unwrap() = Ok(vec![Priority(1), LifetimeS(5), memory(GB - 1)]);
    cluster.set_priority(policy, &owner(), app, 4).unwrap();
    cluster.set_deadline(policy, &owner(), app, START + 9000).unwrap();
    let record = world.app(app);
    assert_eq!((&*record.facts.queue, record.facts.priority, record.deadline), ("root.default", 1, Some(START + 5000)));
}

#[test]
fn an_ask_is_reviewed_when_it_is_new_or_grows_and_stays_amended() {
    let (mut world, reviewer) = reviewed(Ok(Vec::new()), Ok(vec![memory(4 * GB)]));
    let id = world.start_unmanaged();
    let answer = world.call(id, asking(request(5, 100 * GB)));
    assert_eq!(Vec::from_iter(answer.granted.iter().map(|grant| grant.size.memory_mb())), [4 * GB; 2]);
    assert_eq!(answer.amended, world.app(id.app).amended);
    assert!(answer.amended[0].what.starts_with("changed the size of an ask from <memory:102400"));

    world.pass(1000);
    world.call(id, asking(request(2, 100 * GB)));
    assert_eq!(reviewer.asks.lock().unwrap().len(), 1);
    assert_eq!(world.call(id, asking(request(3, 100 * GB))).amended, []);
    let ask = &world.view.asks[&AskKey(0)];
    assert_eq!((ask.count, ask.facts.size.memory_mb(), ask.since), (3, 4 * GB, START));
    assert_eq!((reviewer.asks.lock().unwrap().len(), audited(&mut world).len()), (2, 1));
}

#[test]
fn a_plugin_sees_what_the_job_its_user_and_its_queue_hold() {
    let (mut world, reviewer) = reviewed(Ok(Vec::new()), Ok(Vec::new()));
    let own = world.start_unmanaged();
    let elsewhere = world.start(Submission { queue: "other".into(), ..Submission::default() });
    let bobs = world.cluster.submit(&mut world.policy, &user("bob"), Submission::default()).unwrap();
    let bobs = world.bring_up(bobs).0;
    for (id, count) in [(own, 1), (elsewhere, 2), (bobs, 4), (own, 1)] {
        world.run(id, count, GB);
    }
    let usage = reviewer.asks.lock().unwrap().pop().unwrap().1;
    let holds = |applications, count: u32| Holdings {
        applications,
        containers: count,
        used: Amounts::new(i64::from(count) * GB, count.into()),
    };
    assert_eq!([usage.app, usage.user, usage.queue], [holds(1, 1), holds(2, 3), holds(2, 5)]);
    assert_eq!(usage.cluster, Amounts::new(8 * GB, 8));
}

#[test]
fn an_ask_that_is_refused_fails_its_call_and_names_the_plugin() {
    for (decision, keeps_size, cause) in [
        (Err("over quota".into()), false, "the admission plugin rules refused an ask: over quota"),
        (Ok(vec![Priority(1)]), false, "only in a job"),
        (Ok(vec![memory(GB)]), true, "a Hadoop AM does not use a container that is smaller"),
        (Ok(vec![memory(9 * GB)]), false, "; the admission plugin rules changed the size of an ask"),
    ] {
        let (mut world, _) = reviewed(Ok(Vec::new()), decision);
        let id = world.start_unmanaged();
        assert_refused!(world.ask(id, Allocate { keeps_size, ..asking(request(1, 2 * GB)) }), InvalidResource, cause);
        assert_eq!(world.poll(id).granted, []);
    }
    let (mut world, _) = reviewed(Ok(Vec::new()), Ok(vec![memory(3 * GB)]));
    let id = world.start_unmanaged();
    assert_eq!(world.call(id, Allocate { keeps_size: true, ..asking(request(1, 2 * GB)) }).granted.len(), 1);
}

#[test]
fn neither_growth_nor_promotion_gets_round_a_plugin() {
    let (mut world, reviewer) = reviewed(Ok(Vec::new()), Ok(Vec::new()));
    let id = world.start_unmanaged();
    let container = world.run(id, 1, 2 * GB)[0];
    let spare = world.acquire(id, AskRequest { opportunistic: true, ..request(1, GB) })[0].id;
    *reviewer.for_asks.lock().unwrap() = Ok(vec![memory(3 * GB)]);
    assert_eq!(world.call(id, resizing(container, 0, 6 * GB)).resized[0].size.memory_mb(), 3 * GB);

    *reviewer.for_asks.lock().unwrap() = Err("over quota".into());
    let reclasses = vec![Reclass { id: spare, version: 0, opportunistic: false }];
    let answer = world.call(id, Allocate { reclasses, ..resizing(container, 1, 4 * GB) });
    assert_eq!((answer.resize_errors.len(), &*answer.amended[0].what), (2, "refused an ask: over quota"));
    assert_eq!(world.call(id, resizing(container, 1, GB)).resized.len(), 1, "it may always shrink");
}

#[test]
fn asks_inherit_the_expected_run_time_of_a_tag() {
    let mut world = World::new(&["a"]);
    let id = world.start(Submission { tags: strings(&["Expected-Run-Time:1h30m"]), ..managed() });
    world.run(id, 1, GB);
    world.acquire(id, AskRequest { expected_run_ms: 7, ..request(1, GB) });
    let times: Vec<_> = world.view.containers.values().map(|container| container.expected_run_ms).collect();
    assert_eq!(times, [5_400_000, 5_400_000, 7]);

    for (tags, cause) in [
        (&["expected-run-time:soon"][..], "should end in a time, such as 10m"),
        (&["expected-run-time:1m", "expected-run-time:2m"], "only one tag"),
    ] {
        assert_refused!(world.submit(Submission { tags: strings(tags), ..managed() }), Invalid, cause);
    }
    assert_eq!([1500, 120_000].map(expected_run_tag), ["expected-run-time:1500ms", "expected-run-time:2m"]);
}
