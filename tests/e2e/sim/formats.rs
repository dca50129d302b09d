//! The files that it reads, and those that it refuses.

use heddle_test_support::Sandbox;
use serde_json::json;

use super::{TWO_SLOTS, play};

const SWF: &str = "; Version: 2.2\n1 0 0 10 2 -1 -1 2 -1 -1 1 7 -1 -1 -1 -1 -1 -1\n\n2 4 0 5 1 -1 -1 1 -1 -1 1 8 -1 -1 -1 -1 -1 -1\n\
    3 5 0 -1 1 -1 -1 1 -1 -1 5 8 -1 -1 -1 -1 -1 -1\n";

const SLS: &str = r#"{"num.nodes": 3, "num.racks": 2}
{"job.start.ms": 0, "job.queue.name": "default", "job.user": "ann", "job.tasks": [
  {"count": 2, "container.start.ms": 100, "container.end.ms": 3100, "container.type": "map"},
  {"container.duration.ms": "1000", "container.priority": 10, "container.type": "reduce"}]}"#;

const REST: &str = r#"{"apps": {"app": [
  {"id": "b", "user": "u", "queue": "default", "startedTime": 2000, "finishedTime": 7000, "memorySeconds": 5120, "vcoreSeconds": 5},
  {"id": "a", "user": "u", "queue": "default", "startedTime": 1000, "finishedTime": 11000, "memorySeconds": 20480, "vcoreSeconds": 20},
  {"id": "c", "user": "u", "queue": "default", "startedTime": 3000, "finishedTime": 0, "memorySeconds": 9, "vcoreSeconds": 9}]}}"#;

const RECORDING: &str = r#"# Written by a script that orders keys as it likes.
{"nodes": [], "heddle_recording": 1}
{"submitted": 0, "user": "ann", "queue": "default", "tasks": [{"size": {"memory_mb": 1024, "vcores": 1}, "run_ms": [900, 1200]}]}"#;

#[test]
fn each_format_plays_as_worked_out_by_hand_however_it_was_saved() {
    let sandbox = Sandbox::new();
    sandbox.write_keys("conf/yarn-site.xml", &[("yarn.scheduler.capacity.maximum-am-resource-percent", "1")]);
    for (trace, containers, longest_wait, span) in
        [(SWF, 3, 6000, 15_000), (SLS, 3, 0, 7000), (REST, 3, 9000, 15_000), (RECORDING, 2, 0, 1200)]
    {
        let saved = format!("\u{feff}{}\r\n", trace.replace('\n', " \r\n"));
        let wide = Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes));
        let [clean, messy, wide] = [trace.as_bytes(), saved.as_bytes(), &wide].map(|text| {
            sandbox.write("trace", text);
            play(&sandbox, &[&["trace", "--conf", "conf"][..], &TWO_SLOTS].concat())[0]["outcome"].take()
        });
        let found =
            json!([clean["all"]["containers"], clean["all"]["wait"]["max"], clean["span"], clean["failed_jobs"]]);
        assert_eq!(found, json!([containers, longest_wait, span, 0]), "{trace}\n{}", clean["problems"]);
        assert_eq!([&messy, &wide], [&clean; 2]);
    }
}

#[test]
fn a_malformed_trace_is_refused_with_its_line() {
    let sandbox = Sandbox::new();
    for (trace, cause) in [
        (SWF.replace("2 4 0", "2 four 0"), "line 4: \"four\" is no number"),
        (SWF.replace('\n', "\r"), "line 1 has a carriage return"),
        (SWF.replace("2 4 0", "2 4"), "line 4: expected the 18 numbers"),
        (SWF.replace("0 5 1", "0 5 1e15"), "line 4: a job may have"),
        (
            SLS.replace("3100", "-1"),
            "container.end.ms must be a whole number, not -1, in the object that ends at line 4",
        ),
        (SLS.replace("\"map\"}", "\"map\""), "line 4"),
        (REST.replace("7000", "\"soon\""), "line 2"),
        ("{\"heddle_recording\": 1}\n{}\n{\"submitted\": \"now\"}".into(), "line 3: invalid type"),
        ("{\"heddle_recording\": 3}".into(), "version 3"),
        ("{\"submitted\": 0}".into(), "line 1: a recording begins with"),
        ("{\"heddle_recording\": 2}".into(), "it has no jobs"),
        (String::new(), "it is empty"),
    ] {
        sandbox.write("trace", trace);
        let refusal = sandbox.heddle(&["sim", "run", "trace"]).refusal();
        assert!(refusal.contains("cannot use trace") && refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_misspelt_field_is_refused_by_name() {
    let sandbox = Sandbox::new();
    let nodes = r#""nodes": [{"count": 1, "size": {"memory_mb": 2048, "vcores": 2}, "atributes": {}}]"#;
    for (trace, field) in [
        (RECORDING.replace("\"user\"", "\"tag\": [], \"user\""), "line 3: unknown field `tag`"),
        (RECORDING.replace("run_ms", "runms"), "line 3: unknown field `runms`"),
        (RECORDING.replace("memory_mb", "memory"), "line 3: unknown field `memory`"),
        (RECORDING.replace("\"nodes\"", "\"node\""), "line 2: unknown field `node`"),
        (RECORDING.replace("\"nodes\": []", nodes), "line 2: unknown field `atributes`"),
        (SLS.replace("job.user", "job.usr"), "unknown field `job.usr`"),
        (SLS.replace("container.priority", "container.prio"), "unknown field `container.prio`"),
        (SLS.replace("num.racks", "num.rack"), "unknown field `num.rack`"),
    ] {
        sandbox.write("trace", trace);
        let refusal = sandbox.heddle(&["sim", "run", "trace"]).refusal();
        assert!(refusal.contains("cannot use trace") && refusal.contains(field), "{refusal}");
    }
}

/// Any of these would fill the memory if it were played, or if its counts were spelt out.
#[test]
fn a_small_file_with_vast_counts_is_refused_in_every_format() {
    let sandbox = Sandbox::new();
    let sls = |jobs: u64, tasks: u64| {
        let task = json!({ "count": tasks, "container.duration.ms": 1 });
        format!("{}\n", json!({ "job.start.ms": 0, "job.count": jobs, "job.tasks": [task] }))
    };
    let rest = |vcore_seconds: u64, count: usize| {
        let app = json!({
            "id": "a", "user": "u", "queue": "default", "startedTime": 0, "finishedTime": 1000,
            "memorySeconds": 1, "vcoreSeconds": vcore_seconds
        });
        json!({ "apps": { "app": vec![app; count] } }).to_string()
    };
    let header = |nodes| json!({ "heddle_recording": 2, "nodes": [nodes] }).to_string();
    let size = json!({ "memory_mb": 1024, "vcores": 1 });
    let devices = vec![json!({ "resource": "yarn.io/gpu", "id": "0" }); 11];
    for (trace, cause) in [
        (sls(100_000_000_000, 1), "job.count may be 100000 at most, not 100000000000"),
        (sls(1, 100_000_000_000), "a job may have 10000000 containers"),
        (sls(100_000, 10_000_000), "a workload may have 1000000000 containers"),
        (sls(100_000, 1).repeat(101), "a workload may have 10000000 jobs"),
        (r#"{"num.nodes": 100000000000}"#.into(), "num.nodes must be from 1 to 1000000"),
        (
            "1 0 0 10 1e7 -1 -1 2 -1 -1 1 7 -1 -1 -1 -1 -1 -1\n".repeat(9000),
            "a workload may have 1000000000 containers",
        ),
        (rest(100_000_000_000, 1), "a job may have 10000000 containers"),
        (rest(10_000_000, 200), "a workload may have 1000000000 containers"),
        (header(json!({ "count": 4_000_000_000_u32, "size": size })), "a cluster may have 1000000 nodes"),
        (header(json!({ "count": 1_000_000, "size": size, "devices": devices })), "attributes and devices in all"),
    ] {
        sandbox.write("trace", trace);
        let refusal = sandbox.heddle(&["sim", "run", "trace"]).refusal();
        assert!(refusal.contains("cannot use trace") && refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn an_sls_job_is_submitted_as_often_as_its_count_says() {
    let sandbox = Sandbox::new();
    sandbox.write("trace", SLS.replace("\"job.user\"", "\"job.count\": 3, \"job.user\""));
    let all = play(&sandbox, &["trace"])[0]["outcome"]["all"].take();
    assert_eq!([&all["jobs"], &all["containers"]], [3, 9]);
}
