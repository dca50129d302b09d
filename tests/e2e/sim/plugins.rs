//! What each kind of plugin is given in a run, and what is reported of it.

use heddle_test_support::Sandbox;
use serde_json::{Value, json};

use super::{failure, job, play, plugin, recording};

const HOUR_MS: u64 = 3_600_000;

const QUEUES: &str = "[queues]\ndefault.capacity = 50\nbatch.capacity = 50\nuser-limit-factor = -1\n";

/// The arguments that compare the scripted plugin of this kind, under these settings, with the lack of it.
fn trying(sandbox: &Sandbox, kind: &str, settings: &[&str], more: &[&str]) -> Vec<String> {
    let mut args = vec!["trace".into(), "--plugin".into(), plugin(sandbox, kind)];
    args.extend(settings.iter().map(|setting| format!("--set=heddle.plugins.{kind}.{kind}.settings.{setting}")));
    args.extend(more.iter().map(|&arg| arg.into()));
    args
}

/// The outcomes without the plugin, and with it.
fn compare(sandbox: &Sandbox, kind: &str, settings: &[&str], more: &[&str]) -> [Value; 2] {
    let mut runs = play(sandbox, &trying(sandbox, kind, settings, more));
    [0, 1].map(|run| runs[run]["outcome"].take())
}

fn cost<'a>(outcome: &'a Value, name: &str) -> &'a Value {
    outcome["plugins"].as_array().unwrap().iter().find(|cost| cost["name"] == name).unwrap()
}

fn one_node(memory_mb: u64) -> Value {
    json!({ "nodes": [{ "count": 1, "size": { "memory_mb": memory_mb, "vcores": 8 } }] })
}

#[test]
fn an_order_is_told_the_run_times_that_jobs_state_and_never_the_true_ones() {
    let sandbox = Sandbox::new();
    sandbox.write_keys("conf/yarn-site.xml", &[("yarn.scheduler.capacity.maximum-am-resource-percent", "1")]);
    let more = ["--conf", "conf", "--set", "yarn.scheduler.capacity.root.default.ordering-policy=order"];
    // Among equals, this order serves the newest first, which is the long one.
    for (case, stated, longest_wait) in [
        ("nothing is stated", [json!({}), json!({})], 100_000),
        ("by a field and a tag", [json!({ "expected_run_ms": 5 }), json!({ "tags": ["expected-run-time:1h"] })], 1000),
        ("untruly", [json!({ "expected_run_ms": 9 }), json!({ "expected_run_ms": 5 })], 100_000),
    ] {
        let mut jobs = [(0, 1000), (1, 100_000)].map(|(index, run_ms)| job(stated[index].clone(), &[run_ms]));
        jobs.iter_mut().for_each(|job| job["tasks"][0]["size"]["memory_mb"] = 4096.into());
        recording(&sandbox, one_node(4096), &jobs);
        let [_, with] = compare(&sandbox, "order", &["by=expected-run"], &more);
        assert_eq!(with["all"]["wait"]["max"], longest_wait, "{case}");
    }
}

#[test]
fn a_plugin_that_is_never_called_is_pointed_out() {
    let sandbox = Sandbox::new();
    let output = sandbox.heddle(&["sim", "run", "--containers", "5", "--plugin", &plugin(&sandbox, "order")]);
    assert!(output.stderr.contains("order.wasm was never called"), "{output:?}");
    output.success();
}

#[test]
fn a_placement_rule_moves_jobs_and_sees_the_tags_of_generated_ones() {
    let sandbox = Sandbox::new();
    sandbox.write("conf/heddle.toml", QUEUES);
    recording(&sandbox, json!({}), &[job(json!({ "name": "batch" }), &[1])]);
    let [without, with] = compare(&sandbox, "placement", &[], &["--conf", "conf"]);
    assert_eq!([&without["queues"]["root.default"]["jobs"], &with["queues"]["root.batch"]["jobs"]], [1, 1]);

    let args = trying(&sandbox, "placement", &["trap-on-tag=nightly"], &["--containers", "1000", "--tag", "nightly"]);
    let (_, error) = failure(&sandbox, &args[1..]);
    assert!(error.contains("the placement plugin placement failed"), "{error}");
}

#[test]
fn a_fit_plugin_goes_by_the_clock_and_the_zone_that_are_given() {
    let sandbox = Sandbox::new();
    // 2027-01-04, at 19:00 in UTC.
    recording(&sandbox, one_node(1024), &[job(json!({ "submitted": 1_799_089_200_000_u64 }), &[1000])]);
    for (case, flags, wait) in [
        ("the recording's own time", &[][..], 5 * HOUR_MS),
        ("a time before the veto", &["--start", "2027-01-04T17:59"], 0),
        ("a time with an offset", &["--start", "2027-01-04T22:00+01:00"], 3 * HOUR_MS),
        ("the recording's time in another zone", &["--zone", "Europe/Oslo"], 4 * HOUR_MS),
        ("a time in that zone", &["--zone", "Europe/Oslo", "--start", "2027-07-01T23:00"], HOUR_MS),
    ] {
        let [without, with] = compare(&sandbox, "fit", &["veto-all=true", "from-hour=18"], flags);
        assert_eq!([&without["all"]["wait"]["max"], &with["all"]["wait"]["max"]], [0, wait], "{case}");
        assert_eq!(with["span"], wait + 1000, "{case}");
    }
    for (flags, cause) in [(["--start", "soon"], "--start"), (["--zone", "Nowhere/Else"], "Nowhere/Else")] {
        let refusal = sandbox.heddle(&[&["sim", "run", "trace"][..], &flags].concat()).refusal();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_fit_plugin_reads_data_as_it_changes() {
    let sandbox = Sandbox::new();
    let mut header = one_node(1024);
    header["data"] = json!({ "dear": "node0" });
    recording(&sandbox, header, &[job(json!({}), &[1000])]);
    sandbox.write("none", "\u{feff}other\r\n");
    for (flag, wait) in [("dear=none", 0), ("dear@10m=none", 600_000)] {
        let [_, with] = compare(&sandbox, "fit", &["veto-data=dear"], &["--data", flag]);
        assert_eq!([&with["all"]["jobs"], &with["all"]["wait"]["max"]], [1, wait], "{flag}");
    }
    let refusal = sandbox.heddle(&["sim", "run", "trace", "--data", "dear=missing"]).refusal();
    assert!(refusal.contains("--data dear=missing"), "{refusal}");
}

#[test]
fn a_fit_plugin_sees_which_devices_are_free() {
    let sandbox = Sandbox::new();
    sandbox.write_keys(
        "conf/yarn-site.xml",
        &[("yarn.resource-types", "yarn.io/gpu"), ("yarn.scheduler.capacity.maximum-am-resource-percent", "1")],
    );
    let mut header = one_node(8192);
    let gpu =
        |(id, switch)| json!({ "resource": "yarn.io/gpu", "id": format!("{id}"), "attributes": { "switch": switch } });
    header["nodes"][0]["devices"] = ["a", "a", "a", "b"].into_iter().enumerate().map(gpu).collect();
    header["nodes"][0]["size"]["others"] = json!({ "yarn.io/gpu": 4 });
    let mut pairs = job(json!({}), &[1000, 1000]);
    pairs["tasks"][0]["size"]["others"] = json!({ "yarn.io/gpu": 2 });
    recording(&sandbox, header, &[pairs]);
    let [without, with] = compare(&sandbox, "fit", &["devices-sharing=switch"], &["--conf", "conf"]);
    assert_eq!([&without["span"], &with["span"]], [1000, 2000]);
}

#[test]
fn victim_plugins_are_compared_by_the_work_that_is_lost() {
    let sandbox = Sandbox::new();
    sandbox.write("conf/heddle.toml", QUEUES);
    sandbox.write_keys(
        "conf/yarn-site.xml",
        &[
            ("yarn.resourcemanager.scheduler.monitor.enable", "true"),
            ("yarn.resourcemanager.monitor.capacity.preemption.total_preemption_per_round", "1"),
            ("yarn.resourcemanager.monitor.capacity.preemption.natural_termination_factor", "1"),
        ],
    );
    let mut borrower = job(json!({}), &[HOUR_MS]);
    let later = json!({ "after_ms": 600_000, "size": { "memory_mb": 1024, "vcores": 1 }, "run_ms": [HOUR_MS] });
    borrower["tasks"].as_array_mut().unwrap().push(later);
    recording(&sandbox, one_node(2048), &[borrower, job(json!({ "submitted": 660_000, "queue": "batch" }), &[1000])]);
    let outcomes = compare(&sandbox, "victim", &["cost=oldest"], &["--conf", "conf"]);
    assert_eq!(outcomes.each_ref().map(|outcome| &outcome["all"]["preempted"]), [1, 1]);
    let [newest, oldest] = outcomes.each_ref().map(|outcome| outcome["all"]["lost"]["task_ms"].as_u64().unwrap());
    assert!((60_000..90_000).contains(&newest) && oldest == newest + 600_000, "{newest} and {oldest}");
    assert_eq!(outcomes[1]["queues"]["root.default"]["lost"]["vcore_seconds"], oldest as f64 / 1000.0);
}

#[test]
fn what_an_admission_plugin_changes_is_played_and_listed() {
    let sandbox = Sandbox::new();
    let mut large = job(json!({}), &[1000, 1000]);
    large["tasks"][0]["size"]["memory_mb"] = 2048.into();
    recording(&sandbox, one_node(2048), &[large]);
    let [without, with] = compare(&sandbox, "admission", &["max-memory-mb=1024"], &[]);
    assert_eq!([&without["span"], &with["span"]], [2000, 1000]);
    assert!(with["changes"].to_string().contains("the admission plugin admission changed"), "{}", with["changes"]);

    recording(&sandbox, one_node(2048), &[job(json!({ "user": "eve" }), &[1]), job(json!({}), &[1])]);
    let [_, with] = compare(&sandbox, "admission", &["only-user=eve", "refuse=not today"], &[]);
    assert_eq!([&with["all"]["jobs"], &with["failed_jobs"]], [1, 1]);
    assert!(with["problems"].to_string().contains("not today"), "{}", with["problems"]);
}

#[test]
fn launch_plugins_adjust_each_container_and_a_launch_that_fails_fails_its_job() {
    let sandbox = Sandbox::new();
    let managed = job(json!({ "master": { "memory_mb": 1024, "vcores": 2 } }), &[1, 1, 1]);
    recording(&sandbox, json!({}), &[managed, job(json!({ "user": "eve" }), &[1])]);
    let [without, with] = compare(&sandbox, "launch", &["set-env=THREADS={vcores}"], &[]);
    let changes = json!({ "a launch plugin sets THREADS=1": 4, "a launch plugin sets THREADS=2": 1 });
    assert_eq!(
        [&without["changes"], &with["changes"], &cost(&with, "launch")["calls"]],
        [&json!({}), &changes, &json!(5)]
    );

    let [_, with] = compare(&sandbox, "launch", &["only-user=eve", "fail=not here"], &[]);
    assert_eq!([&with["all"]["jobs"], &with["failed_jobs"]], [1, 1]);
    assert!(with["problems"].to_string().contains("not here"), "{}", with["problems"]);

    std::fs::create_dir_all(sandbox.path("conf/plugins")).unwrap();
    std::fs::copy(sandbox.path("launch.wasm"), sandbox.path("conf/plugins/dropped.wasm")).unwrap();
    sandbox.write_keys("conf/yarn-site.xml", &[("heddle.plugins.launch.dropped.settings.set-env", "A=b")]);
    let outcome = play(&sandbox, &["trace", "--conf", "conf"])[0]["outcome"].take();
    assert_eq!(outcome["changes"], json!({ "a launch plugin sets A=b": 5 }));
}

#[test]
fn a_fault_of_any_kind_ends_its_own_run_and_fails_the_command() {
    let sandbox = Sandbox::new();
    recording(&sandbox, json!({}), &[job(json!({}), &[1])]);
    for kind in ["scheduler", "placement", "fit", "admission", "launch"] {
        let (runs, error) = failure(&sandbox, &trying(&sandbox, kind, &["fault=trap"], &[]));
        assert!(error.contains(&format!("under {kind}.wasm, the {kind} plugin {kind} failed")), "{error}");
        assert_eq!(runs[0]["outcome"]["all"]["jobs"], 1);
        assert!(runs[1]["outcome"]["fault"].is_string(), "{kind}");
    }
}

#[test]
fn a_slow_scheduler_shows_in_its_cost() {
    let sandbox = Sandbox::new();
    recording(&sandbox, json!({}), &[job(json!({}), &[1000])]);
    let args =
        trying(&sandbox, "scheduler", &["fault=slow"], &["--set=heddle.plugins.scheduler.scheduler.slow-turn-ms=0"]);
    let runs = play(&sandbox, &args);
    let longest = |run: usize, name| cost(&runs[run]["outcome"], name)["longest_call_ms"].as_f64().unwrap();
    assert!(longest(0, "capacity") < 20.0 && longest(1, "scheduler") >= 190.0, "{runs}");

    let args = Vec::from_iter(["sim", "run"].into_iter().chain(args.iter().map(String::as_str)));
    let table = sandbox.heddle(&args).success();
    assert!(table.contains("LONGEST") && table.lines().any(|line| line.starts_with("scheduler scheduler")), "{table}");
}
