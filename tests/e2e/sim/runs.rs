//! Whole runs under the bundled plugins: their figures, their failures and their cost.

use std::fs;

use heddle_test_support::Sandbox;
use serde_json::json;

use super::{TWO_SLOTS, failure, job, play, recording};

#[test]
fn variants_are_compared_on_one_workload_and_a_seed_always_plays_the_same() {
    let sandbox = Sandbox::new();
    let queues = [
        ("yarn.scheduler.capacity.root.queues", "a,b"),
        ("yarn.scheduler.capacity.root.a.capacity", "80"),
        ("yarn.scheduler.capacity.root.b.capacity", "20"),
        ("yarn.scheduler.capacity.maximum-am-resource-percent", "1"),
    ];
    let borrowing = [
        ("yarn.scheduler.capacity.user-limit-factor", "-1"),
        ("yarn.resourcemanager.scheduler.monitor.enable", "true"),
    ];
    sandbox.write_keys("<today>/yarn-site.xml", &queues);
    sandbox.write_keys("borrow/yarn-site.xml", &[&queues[..], &borrowing].concat());
    let args = "--conf <today> --conf borrow --nodes 4 --containers 1500 --load 120 --html report.html --seed";
    let [first, again, other] =
        ["1", "1", "2"].map(|seed| play(&sandbox, &Vec::from_iter(args.split(' ').chain([seed]))));
    assert!(first == again && first != other);
    let [today, borrow] = [0, 1].map(|index| &first[index]["outcome"]);
    assert_eq!(
        [&today["all"]["containers"], &borrow["all"]["containers"], &today["all"]["preempted"]],
        [1500, 1500, 0]
    );
    assert!(borrow["all"]["preempted"].as_u64() > Some(0) && borrow["span"] != today["span"], "{}", borrow["all"]);

    let report = fs::read_to_string(sandbox.path("report.html")).unwrap();
    assert!(report.contains("&lt;today&gt;") && !report.contains("<today>") && !report.contains("http"));
    assert_eq!(report.matches("<polyline").count(), 4);
}

#[test]
fn jobs_that_cannot_run_are_counted_with_their_cause() {
    let sandbox = Sandbox::new();
    let job = |queue, memory_mb| json!({ "queue": queue, "tasks": [{ "size": { "memory_mb": memory_mb, "vcores": 1 }, "run_ms": [1] }] });
    let jobs = [job("default", 1024), job("nowhere", 1024), job("default", 1 << 20), job("default", 4096)];
    sandbox.write("trace", format!("{{\"heddle_recording\":1}}\n{}", jobs.map(|job| job.to_string()).join("\n")));
    let outcome = play(&sandbox, &[&["trace"][..], &TWO_SLOTS].concat())[0]["outcome"].take();
    assert_eq!([&outcome["all"]["jobs"], &outcome["failed_jobs"]], [1, 3]);
    let problems = outcome["problems"].to_string();
    assert!(problems.contains("nowhere") && problems.contains("waits for ever"), "{problems}");
}

#[test]
fn generated_jobs_are_those_of_users_whom_the_acls_admit() {
    let sandbox = Sandbox::new();
    let keys = [
        ("yarn.acl.enable", "true"),
        ("yarn.admin.acl", " "),
        ("yarn.scheduler.capacity.root.queues", "by-user,by-group,closed,stopped"),
        ("yarn.scheduler.capacity.root.acl_submit_applications", " "),
        ("yarn.scheduler.capacity.root.acl_administer_queue", " "),
        ("yarn.scheduler.capacity.root.by-user.capacity", "25"),
        ("yarn.scheduler.capacity.root.by-user.acl_submit_applications", "ann,bob"),
        ("yarn.scheduler.capacity.root.by-group.capacity", "25"),
        ("yarn.scheduler.capacity.root.by-group.acl_submit_applications", " etl"),
        ("yarn.scheduler.capacity.root.closed.capacity", "25"),
        ("yarn.scheduler.capacity.root.closed.acl_submit_applications", " "),
        ("yarn.scheduler.capacity.root.stopped.capacity", "25"),
        ("yarn.scheduler.capacity.root.stopped.acl_submit_applications", "*"),
        ("yarn.scheduler.capacity.root.stopped.state", "STOPPED"),
    ];
    sandbox.write_keys("conf/yarn-site.xml", &keys);
    let outcome = play(&sandbox, &["--conf", "conf", "--nodes", "4", "--containers", "800"])[0]["outcome"].take();
    assert_eq!([&outcome["all"]["containers"], &outcome["failed_jobs"]], [800, 0], "{}", outcome["problems"]);
    assert_eq!(Vec::from_iter(outcome["queues"].as_object().unwrap().keys()), ["root.by-group", "root.by-user"]);

    recording(&sandbox, json!({}), &[job(json!({ "user": "eve", "queue": "by-user" }), &[1])]);
    let (runs, error) = failure(&sandbox, &["trace", "--conf", "conf"]);
    assert_eq!(runs[0]["outcome"]["failed_jobs"], 1);
    assert!(error.contains("every job failed") && error.contains("eve may not submit"), "{error}");
}

/// It counts the scheduler's instructions, which are the same on any machine.
#[test]
fn twice_as_many_waiting_gangs_are_twice_the_work() {
    let sandbox = Sandbox::new();
    sandbox.write_keys("conf/yarn-site.xml", &[("yarn.scheduler.capacity.maximum-am-resource-percent", "1")]);
    let work = |gangs: u32| {
        // Their sizes always leave some room, in which each waiting gang could be tried.
        let line =
            |n: u32| format!("{n} 0 0 {} {} -1 -1 -1 -1 -1 1 {} -1 -1 -1 -1 -1 -1\n", 1 + n % 3, 5 + n % 7, 1 + n % 4);
        sandbox.write("trace", String::from_iter((0..gangs).map(line)));
        let runs =
            play(&sandbox, &["trace", "--conf", "conf", "--scheduler", "fair", "--nodes", "1", "--memory", "32g"]);
        [0, 1].map(|run| {
            let outcome = &runs[run]["outcome"];
            assert_eq!(outcome["all"]["jobs"], gangs, "{}", outcome["problems"]);
            let scheduler = outcome["plugins"].as_array().unwrap().iter().find(|it| it["kind"] == "scheduler");
            scheduler.unwrap()["instructions"].as_f64().unwrap()
        })
    };
    let (few, many) = (work(400), work(800));
    for (run, scheduler) in ["capacity", "fair"].into_iter().enumerate() {
        let ratio = many[run] / few[run];
        assert!((1.8..2.3).contains(&ratio), "{scheduler} does {ratio} times the work");
    }
}

/// The gang gathers meanwhile, and its scheduler asks for a turn each second.
#[test]
fn a_task_that_runs_for_decades_takes_few_turns() {
    let sandbox = Sandbox::new();
    let mut gang = job(json!({ "submitted": 1 }), &[1, 1]);
    gang["tasks"][0]["gang"] = true.into();
    recording(&sandbox, json!({}), &[job(json!({ "user": "other" }), &[1_000_000_000_000]), gang]);
    let outcome = play(&sandbox, &[&["trace", "--scheduler", "fifo"][..], &TWO_SLOTS].concat())[1]["outcome"].take();
    assert_eq!(outcome["all"]["jobs"], 2, "{}", outcome["problems"]);
    assert!(outcome["plugins"][0]["calls"].as_u64() < Some(100_000), "{}", outcome["plugins"]);
}
