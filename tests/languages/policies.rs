//! The policies that sites fork YARN for. Each is an example, and has its effect on a live cluster under the bundled
//! `capacity`.

use std::time::{SystemTime, UNIX_EPOCH};

use heddle_test_support::jobs::{hold, lines};
use heddle_test_support::{Cluster, Daemon, Keys, Process, Sandbox, read, text, until};
use serde_json::{Value, json};

use crate::examples::{built, in_service};

const KEYS: Keys = &[
    ("yarn.scheduler.capacity.root.queues", "default,research"),
    ("yarn.scheduler.capacity.root.default.capacity", "50"),
    ("yarn.scheduler.capacity.root.default.user-limit-factor", "2"),
    ("yarn.scheduler.capacity.root.research.capacity", "50"),
    ("yarn.scheduler.capacity.maximum-am-resource-percent", "1"),
    ("yarn.cluster.max-application-priority", "10"),
];

fn start(keys: Keys) -> Cluster {
    Cluster::start(&[KEYS, keys].concat())
}

fn install(cluster: &Cluster, name: &'static str) {
    cluster.heddle(&["plugin", "install", built(name).to_str().unwrap()]).success();
    assert_in_service(cluster, name);
}

fn assert_in_service(cluster: &Cluster, name: &str) {
    in_service(cluster, name, |_| true);
    in_service(cluster, "capacity", |plugin| plugin["installed"] == false && plugin["file"] == "");
}

/// `attribute` is as in `spot,STRING,true`.
fn add_agent_with(cluster: &Cluster, attribute: &str) -> Daemon {
    let agent = cluster.add_agent(&[
        ("yarn.nodemanager.node-attributes.provider", "config"),
        ("yarn.nodemanager.node-attributes.provider.configured-node-attributes", attribute),
    ]);
    until("the node has its attribute", || cluster.node(&agent.address)["attributes"] != json!({}));
    agent
}

/// Starts a job whose tasks print `words`, as the shell expands them.
fn echo(cluster: &Cluster, flags: &str, words: &str) -> Process {
    let line = format!("echo {words}");
    cluster.spawn(&[&["run"], &Vec::from_iter(flags.split_whitespace())[..], &["--", "sh", "-c", &line]].concat())
}

/// The last word of each line, which is without the task's label.
fn printed(job: Process) -> Vec<String> {
    job.wait().success().lines().filter_map(|line| Some(line.split_whitespace().last()?.to_owned())).collect()
}

fn port(agent: &Daemon) -> &str {
    agent.address.rsplit_once(':').unwrap().1
}

fn await_reason(cluster: &Cluster, app: &str, parts: &[&str]) {
    let id = text(&cluster.await_app(app, "RUNNING")["id"]).to_owned();
    until(&format!("{app} waits with {parts:?}"), || {
        let why = cluster.heddle(&["why", &id]).success();
        parts.iter().all(|part| why.contains(part))
    });
}

#[test]
fn python_keeps_a_team_off_spot_nodes_at_night_by_the_sites_clocks() {
    built("off-spot");
    // The night has just begun in Tokyo, where the clocks are nine hours ahead of UTC.
    let hour = (SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() / 3600 + 9) % 24;
    let cluster = start(&[
        ("heddle.plugins.time-zone", "Asia/Tokyo"),
        ("heddle.plugins.fit.off-spot.settings.attribute", "nm.yarn.io/spot"),
        ("heddle.plugins.fit.off-spot.settings.from-hour", &hour.to_string()),
        ("heddle.plugins.fit.off-spot.settings.until-hour", &((hour + 3) % 24).to_string()),
    ]);
    let spot = add_agent_with(&cluster, "spot,STRING,true");
    install(&cluster, "off-spot");

    let team = echo(&cluster, "--name team --queue research -n 2", "$NM_PORT");
    await_reason(&cluster, "team", &["off-spot", "root.research stays off spot nodes until"]);
    assert_eq!(printed(echo(&cluster, "", "$NM_PORT")), [port(&spot)]);
    let own = add_agent_with(&cluster, "spot,STRING,false");
    assert_eq!(printed(team), [port(&own); 2]);
    assert_in_service(&cluster, "off-spot");
}

/// Two jobs of one size fill the node, and `research` claims its half. Gives the job that is left running.
fn survivor(plugin: Option<&'static str>) -> String {
    let cluster = start(&[
        ("yarn.resourcemanager.scheduler.monitor.enable", "true"),
        ("yarn.resourcemanager.monitor.capacity.preemption.monitoring_interval", "100"),
        ("yarn.resourcemanager.monitor.capacity.preemption.max_wait_before_kill", "100"),
    ]);
    let _agent = cluster.add_agent(&[]);
    plugin.into_iter().for_each(|name| install(&cluster, name));
    let _old = hold(&cluster, "old", 1, &["--memory", "2g"]);
    let _young = hold(&cluster, "young", 1, &["--memory", "2g", "--priority", "5"]);
    let _owed = hold(&cluster, "owed", 1, &["--memory", "2g", "--queue", "research"]);
    let is_running = |name: &&str| cluster.await_app(name, "RUNNING")["containers"] == 1;
    Vec::from_iter(["old", "young"].into_iter().filter(is_running)).join(" ")
}

#[test]
fn rust_preempts_where_the_least_work_is_lost() {
    built("least-work-lost");
    assert_eq!(survivor(None), "young", "`capacity` by itself spares the higher priority");
    assert_eq!(survivor(Some("least-work-lost")), "old");
}

#[test]
fn javascript_caps_memory_and_demotes_a_heavy_user() {
    built("cap-memory");
    let cluster = start(&[
        ("heddle.plugins.admission.cap-memory.settings.max-memory-mb", "2048"),
        ("heddle.plugins.admission.cap-memory.settings.heavy-memory-mb", "2048"),
    ]);
    let agent = cluster.add_agent(&[]);
    install(&cluster, "cap-memory");
    let standing = |app: &Value| json!([app["priority"], app["tags"]]);

    let _first = hold(&cluster, "first", 1, &["--memory", "3g", "--priority", "5"]);
    assert_eq!(cluster.node(&agent.address)["used"]["memory_mb"], 2048);
    let first = cluster.await_app("first", "RUNNING");
    assert_eq!(standing(&first), json!([5, []]));
    assert!(text(&first["amendments"][0]).contains("cap-memory"), "{first}");

    let _second = hold(&cluster, "second", 1, &["--priority", "5"]);
    assert_eq!(standing(&cluster.await_app("second", "RUNNING")), json!([0, ["heavy-user"]]));
    let audit = read(cluster.manager.data.join("audit.log"));
    assert!(audit.lines().any(|line| line.contains("cap-memory") && line.contains("heavy-user")), "{audit}");
    assert_in_service(&cluster, "cap-memory");
}

#[test]
fn go_gives_four_gpus_on_one_switch() {
    built("gpu-switch");
    let gpus = ("yarn.resource-types", "yarn.io/gpu");
    let cluster = start(&[gpus]);
    let _agent = cluster.add_agent(&[
        gpus,
        ("yarn.nodemanager.resource-type.yarn.io/gpu", "8"),
        ("heddle.agent.devices.gpu.resource", "yarn.io/gpu"),
        ("heddle.agent.devices.gpu.variable", "CUDA_VISIBLE_DEVICES"),
        ("heddle.agent.devices.gpu.attributes", &["pci-switch=a,pci-switch=b"; 4].join(",")),
    ]);
    let four = "--resource yarn.io/gpu=4";
    assert_eq!(printed(echo(&cluster, four, "$CUDA_VISIBLE_DEVICES")), ["0,1,2,3"]);
    install(&cluster, "gpu-switch");

    let mut sets = printed(echo(&cluster, &format!("{four} -n 2 --gang"), "$CUDA_VISIBLE_DEVICES"));
    sets.sort();
    assert_eq!(sets, ["0,2,4,6", "1,3,5,7"]);
    let _five = echo(&cluster, "--name five --resource yarn.io/gpu=5", "");
    await_reason(&cluster, "five", &["gpu-switch", "no pci-switch has 5 of yarn.io/gpu free"]);
    assert_in_service(&cluster, "gpu-switch");
}

#[test]
fn rust_follows_a_price_feed() {
    built("price-feed");
    let cluster = start(&[("heddle.plugins.fit.price-feed.settings.max-price", "5")]);
    let [small, large] = ["type,STRING,small", "type,STRING,large"].map(|it| add_agent_with(&cluster, it));
    install(&cluster, "price-feed");
    let feed = |prices: &str| {
        cluster.sandbox.write("prices.txt", prices);
        cluster.heddle(&["plugin", "data", "set", "prices", "prices.txt"]).success();
    };

    feed("small 1\nlarge 2\n");
    assert_eq!(printed(echo(&cluster, "-n 3", "$NM_PORT")), [port(&small); 3]);
    feed("small 2\nlarge 1\n");
    assert_eq!(printed(echo(&cluster, "-n 3", "$NM_PORT")), [port(&large); 3]);
    feed("small 9\nlarge 9\n");
    let job = echo(&cluster, "--name thrifty", "$NM_PORT");
    await_reason(&cluster, "thrifty", &["price-feed", "its price of 9 is above 5"]);
    feed("small 4\nlarge 9\n");
    assert_eq!(printed(job), [port(&small)]);
    assert_in_service(&cluster, "price-feed");
}

#[test]
fn c_sets_omp_num_threads_from_the_vcores() {
    built("omp-threads");
    let cluster = start(&[]);
    let _agent = cluster.add_agent(&[]);
    assert_eq!(printed(echo(&cluster, "--vcores 3", "${OMP_NUM_THREADS:-unset}")), ["unset"]);
    install(&cluster, "omp-threads");
    assert_eq!(printed(echo(&cluster, "--vcores 3", "$OMP_NUM_THREADS")), ["3"]);
    assert_eq!(printed(echo(&cluster, "--vcores 3 --env OMP_NUM_THREADS=7", "$OMP_NUM_THREADS")), ["7"]);
    assert_in_service(&cluster, "omp-threads");
}

#[test]
fn rust_runs_the_shortest_job_first() {
    let sandbox = Sandbox::new();
    sandbox.write("manager/plugins/shortest-first.wasm", std::fs::read(built("shortest-first")).unwrap());
    let order = ("yarn.scheduler.capacity.root.default.ordering-policy", "shortest-first");
    let cluster =
        Cluster::start_in(sandbox, &[KEYS, &[order, ("yarn.scheduler.minimum-allocation-mb", "256")]].concat());
    let _agent = cluster.add_agent(&[]);
    assert_in_service(&cluster, "shortest-first");

    // Each job takes the whole node, and notes its name with the number of those that ran before it.
    let blocker = hold(&cluster, "blocker", 1, &["--memory", "4g"]);
    let ran = cluster.sandbox.write("ran", "");
    let stated = [("day", "--expected-run-time 24h"), ("silent", ""), ("minute", "--tag expected-run-time:1m")];
    let jobs = stated.map(|(name, flag)| {
        let words = format!("$(wc -l <'{0}') {name} >>'{0}'", ran.display());
        let job = echo(&cluster, &format!("--name {name} --memory 4g {flag}"), &words);
        until("its ask waits", || cluster.await_app(name, "RUNNING")["pending"]["memory_mb"] == 4096);
        job
    });
    cluster.sandbox.write("go", "");
    jobs.into_iter().chain([blocker]).for_each(|job| drop(job.wait().success()));
    assert_eq!(lines(&cluster, "ran"), ["0 minute", "1 silent", "2 day"]);
}
