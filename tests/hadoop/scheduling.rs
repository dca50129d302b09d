//! Placement constraints, reservations and changes of queues, as YARN's clients ask for them.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use heddle_test_support::http::{get, request, send};
use heddle_test_support::isolation::isolated;
use heddle_test_support::{Keys, Sandbox, fixture, text, until};
use serde_json::{Value, json};

use crate::site::{Site, WEB, assert_has};

pub const STORE: (&str, &str) = ("yarn.scheduler.configuration.store.class", "leveldb");

pub const PLAN: Keys = &[
    ("yarn.resourcemanager.reservation-system.enable", "true"),
    ("yarn.resourcemanager.scheduler.monitor.enable", "true"),
    ("yarn.resourcemanager.monitor.capacity.preemption.max_wait_before_kill", "1000"),
    ("yarn.scheduler.capacity.root.queues", "default,plan"),
    ("yarn.scheduler.capacity.root.default.capacity", "25"),
    ("yarn.scheduler.capacity.root.default.user-limit-factor", "4"),
    ("yarn.scheduler.capacity.root.plan.capacity", "75"),
    ("yarn.scheduler.capacity.root.plan.reservable", "true"),
];

fn url(route: &str) -> String {
    format!("{WEB}/ws/v1/cluster/{route}{}user.name=root", if route.contains('?') { "&" } else { "?" })
}

#[test]
fn anti_affinity_holds_through_the_loss_of_a_node() {
    isolated(&["shaded", "programs"], || {
        let site = Site::start(&[("yarn.nm.liveness-monitor.expiry-interval-ms", "3000")]);
        let [kept, mut lost] = [(); 2].map(|()| site.add_agent(&[]));
        let program = site.launch(site.java("shaded").args(["Plans", "apart"]));
        site.patiently("two are granted", || (program.stdout().lines().count() == 2).then_some(()));
        lost.crash();
        until("the third waits, though the node that is left has room", || {
            site.await_app("plans", "RUNNING").to_string().contains("no db containers on the node")
        });
        let new = site.add_agent(&[]);

        let output = site.finish(program).success();
        let lines = Vec::from_iter(output.lines());
        let [kept, lost, new] = [&kept, &lost, &new].map(|agent| format!("{} [db]", agent.address));
        assert!(lines[..2].contains(&&*kept) && lines[..2].contains(&&*lost) && lines[2] == new, "{output}");
        assert_has(lines[3], &["contradicts"]);
    });
}

#[test]
fn an_am_is_refused_an_ask_that_a_plugin_would_make_smaller() {
    isolated(&["shaded", "programs"], || {
        let sandbox = Sandbox::new();
        sandbox.write("manager/plugins/stingy.wasm", fs::read(fixture("admission")).unwrap());
        let site = Site::start_in(sandbox, &[("heddle.plugins.admission.stingy.settings.max-memory-mb", "256")]);
        let _agent = site.add_agent(&[]);
        let output = site.launch(site.java("shaded").args(["Plans", "apart"])).wait();
        assert_has(&output.stderr, &["InvalidResourceRequestException", "stingy"]);
    });
}

#[test]
fn a_reserved_job_gets_its_room_on_time_on_a_full_cluster() {
    isolated(&["shaded", "programs"], || {
        let site = Site::start(PLAN);
        let _agent = site.add_agent(&[]);
        let _hogs = [("default", "1"), ("plan", "3")]
            .map(|(queue, count)| site.spawn(&["run", "--queue", queue, "-n", count, "--", "sleep", "600"]));
        until("the cluster is full", || site.running_containers().len() == 4);

        let output = site.finish(site.launch(site.java("shaded").args(["Plans", "reserve"]))).success();
        let [refusal, "[nightly 1024]", "[nightly 3072]", late_ms, "[]"] = Vec::from_iter(output.lines())[..] else {
            panic!("{output}");
        };
        assert_has(refusal, &["3072 MiB", "root.plan.capacity"]);
        // The simulator holds it to the millisecond. Here, the machine may be busy.
        assert!((-2000..2000).contains(&late_ms.parse::<i64>().unwrap()), "it was {late_ms} ms late");
    });
}

#[test]
fn a_reservation_is_made_changed_and_deleted_by_rest_and_survives_a_restart() {
    isolated(&[], || {
        let mut site = Site::start(PLAN);
        let _agent = site.add_agent(&[]);
        let id = send("POST", &url("reservation/new-reservation"), &json!({})).json()["reservation-id"].clone();
        let arrival = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() * 1000 + 600_000;
        let post = |route: &str, counts: &[u32]| {
            let stage = |count| {
                json!({ "capability": { "memory": 1024, "vCores": 1 }, "num-containers": count,
                        "min-concurrency": count, "duration": 60_000 })
            };
            let stages = json!({
                "reservation-request-interpreter": 2, "reservation-request": Value::from_iter(counts.iter().map(stage)),
            });
            let definition = json!({
                "arrival": arrival, "deadline": arrival + 120_000, "recurrence-expression": "3600000",
                "reservation-requests": stages,
            });
            let body = json!({ "queue": "plan", "reservation-id": id, "reservation-definition": definition });
            send("POST", &url(&format!("reservation/{route}")), &body)
        };
        let list = || get(&url("reservation/list?queue=plan&include-resource-allocations=true")).json();

        assert_eq!(post("submit", &[1]).status, 202);
        post("update", &[2, 3]).json();
        assert_eq!(post("update", &[4]).status, 400);
        let before = list();
        let slots = before["reservations"][0]["resource-allocations"].as_array().unwrap().iter();
        let slots = Value::from_iter(slots.map(|slot| json!([slot["startTime"], slot["resource"]["memory"]])));
        assert_eq!(slots, json!([[arrival, 2048], [arrival + 60_000, 3072]]));
        site.restart_manager();
        assert_eq!(list(), before);
        post("delete", &[]).json();
        assert!(!list().to_string().contains(text(&id)));
    });
}

#[test]
fn a_change_of_queues_is_validated_stored_and_audited() {
    isolated(&[], || {
        let mut site = Site::start(&[STORE, ("yarn.acl.enable", "true"), ("yarn.admin.acl", "root")]);
        let has_etl = |site: &Site| site.heddle(&["queue", "list"]).success().contains("etl");
        let queue = |name: &str, capacity: &str| json!({ "queue-name": name, "params": { "entry": [{ "key": "capacity", "value": capacity }] } });
        let add = |rest| json!({ "add-queue": queue("root.etl", "30"), "update-queue": queue("root.default", rest) });
        let version = || get(&url("scheduler-conf/version")).json()["versionID"].as_u64().unwrap();
        let first = version();

        let refused = send("PUT", &url("scheduler-conf"), &add("80"));
        assert!(refused.status == 400 && refused.body.contains("110"), "{refused:?}");
        assert_eq!(send("PUT", &url("scheduler-conf").replace("=root", "=alice"), &add("70")).status, 403);
        assert_has(&send("POST", &url("scheduler-conf/validate"), &add("70")).text(), &["root.etl.capacity"]);
        assert!(!has_etl(&site) && version() == first);

        send("PUT", &url("scheduler-conf"), &add("70")).text();
        let xml = "<sched-conf><update-queue><queue-name>root.etl</queue-name><params>
            <entry><key>maximum-capacity</key><value>55</value></entry></params></update-queue></sched-conf>";
        request("PUT", &url("scheduler-conf"), &["Content-Type: application/xml"], xml).text();
        site.restart_manager();
        site.heddle(&["queue", "refresh"]).success();
        assert!(has_etl(&site) && version() == first + 2);
        assert_has(&get(&url("scheduler-conf")).text(), &["root.etl.maximum-capacity", "55"]);
        let audit = fs::read_to_string(site.manager.data.join("audit.log")).unwrap();
        assert_has(&audit, &["root.etl.maximum-capacity", "add up to 110", "alice"]);

        assert_eq!(request("GET", &url("scheduler-conf/format"), &["User-Agent: Mozilla/5.0"], "").status, 403);
        get(&url("scheduler-conf/format")).text();
        assert!(!has_etl(&site));
    });
}
