//! Plugins that are replaced, or that misbehave, while jobs run. Their source is in `tests/plugins`.

mod admitting;
mod arrivals;
mod checking;
mod data;
mod fitting;
mod installing;
mod launching;
mod misbehaving;
mod rollouts;
mod shadows;
mod undoing;
mod victims;

use std::fs;

use heddle_test_support::{Cluster, Daemon, Keys, Output, Process, eventually, text, until};
use serde_json::Value;

const KINDS: [&str; 5] = ["scheduler", "order", "placement", "health", "executor"];

/// The scripted plugin of this kind.
pub fn fixture(kind: &str) -> Vec<u8> {
    fs::read(heddle_test_support::fixture(kind)).unwrap()
}

/// Another version of it, with a custom section of this many bytes.
fn variant(kind: &str, padding: usize) -> Vec<u8> {
    let size = [0, 7, 14, 21].map(|shift| ((padding + 1) >> shift) as u8 & 0x7f | if shift < 21 { 0x80 } else { 0 });
    [fixture(kind), vec![0], size.to_vec(), vec![0; padding + 1]].concat()
}

/// A manager and three agents of 4 GiB each.
struct Site {
    agents: [Daemon; 3],
    cluster: Cluster,
}

impl Site {
    fn start(keys: Keys) -> Site {
        let cluster = Cluster::start(keys);
        let agents = ["a", "b", "c"].map(|name| cluster.start_agent(name, &[]));
        agents.iter().for_each(|agent| cluster.await_node(&agent.address, "RUNNING"));
        Site { agents, cluster }
    }

    /// Each task prints a line when it starts, and then waits for the file `NAME.go`.
    fn job(&self, name: &str, tasks: usize) -> Process {
        let script =
            format!("echo started ${{EXECUTOR:-plain}}; {}", self.cluster.sandbox.wait_for(&format!("{name}.go")));
        self.cluster.spawn(&["run", "--name", name, "-n", &tasks.to_string(), "sh", "-c", &script])
    }

    /// Lets the job end, asserts that each task started once, and gives its output.
    fn finish(&self, name: &str, job: Process, tasks: usize) -> String {
        self.cluster.sandbox.write(format!("{name}.go"), "");
        let stdout = job.wait().success();
        assert_eq!(started(&stdout), tasks, "{stdout}");
        self.cluster.heddle(&["admin", "audit"]).success();
        stdout
    }

    fn drop_file(&self, daemon: &Daemon, name: &str, bytes: &[u8]) {
        self.cluster.sandbox.write(daemon.conf.join("plugins").join(format!("{name}.wasm")), bytes);
    }

    /// Runs `heddle plugin` on the file `NAME.wasm`.
    fn upload(&self, args: &[&str], name: &str, bytes: &[u8]) -> Output {
        let file = self.cluster.sandbox.write(format!("{name}.wasm"), bytes);
        self.cluster.heddle(&[&["plugin"], args, &[file.to_str().unwrap()]].concat())
    }

    /// Drops the scripted plugin of `kind` into each daemon's folder, and waits until it serves in all.
    fn install(&self, daemons: &[&Daemon], kind: &str, name: &str) {
        let bytes = fixture(kind);
        daemons.iter().for_each(|daemon| self.drop_file(daemon, name, &bytes));
        let serves = |plugin: &&Value| plugin["active"] == true && plugin["file"] != "";
        until("the plugin serves", || self.plugins(kind, name).iter().filter(serves).count() == daemons.len());
    }

    fn plugins(&self, kind: &str, name: &str) -> Vec<Value> {
        let all = self.cluster.list(&["plugin", "list"]).into_iter();
        all.filter(|plugin| plugin["kind"] == kind && plugin["name"] == name).collect()
    }
}

fn started(stdout: &str) -> usize {
    stdout.matches("started").count()
}

fn await_started(job: &Process, tasks: usize) {
    until(&format!("{tasks} tasks have started"), || started(&job.stdout()) >= tasks);
}

/// Under `capacity`, one user of the queue `default` may have half of the cluster.
const TWO_QUEUES: Keys = &[
    ("yarn.scheduler.capacity.root.queues", "default,other"),
    ("yarn.scheduler.capacity.root.default.capacity", "50"),
    ("yarn.scheduler.capacity.root.default.user-limit-factor", "0.8"),
    ("yarn.scheduler.capacity.root.other.capacity", "50"),
    ("yarn.scheduler.capacity.maximum-am-resource-percent", "1"),
];

#[test]
fn a_dropped_scheduler_takes_over_and_a_removed_one_hands_back() {
    let site = Site::start(TWO_QUEUES);
    let job = site.job("job", 12);
    await_started(&job, 6);
    assert_eq!(site.cluster.await_app("job", "RUNNING")["containers"], 6);

    site.install(&[&site.cluster.manager], "scheduler", "first-fit");
    await_started(&job, 12);

    fs::remove_file(site.cluster.manager.conf.join("plugins/first-fit.wasm")).unwrap();
    until("capacity serves again", || site.plugins("scheduler", "capacity")[0]["active"] == true);
    assert_eq!(site.cluster.running_containers().len(), 12);
    site.finish("job", job, 12);
}

#[test]
fn a_dropped_order_changes_who_is_served_next() {
    let site = Site::start(&[("yarn.scheduler.capacity.maximum-am-resource-percent", "1")]);
    let (filler, first, second) = (site.job("filler", 10), site.job("first", 1), site.job("second", 1));
    [(&filler, 10), (&first, 1), (&second, 1)].into_iter().for_each(|(job, tasks)| await_started(job, tasks));
    let [oldest, older, newest] = ["oldest", "older", "newest"].map(|name| {
        let job = site.job(name, 1);
        until("it has asked", || site.cluster.await_app(name, "RUNNING")["pending"]["vcores"] == 1);
        job
    });
    site.finish("first", first, 1);
    await_started(&oldest, 1);

    site.install(&[&site.cluster.manager], "order", "fifo");
    site.finish("second", second, 1);
    await_started(&newest, 1);
    assert_eq!(site.cluster.await_app("older", "RUNNING")["containers"], 0);

    site.finish("filler", filler, 10);
    for (name, job) in [("oldest", oldest), ("older", older), ("newest", newest)] {
        site.finish(name, job, 1);
    }
}

#[test]
fn a_dropped_placement_rule_moves_later_submissions() {
    let site = Site::start(TWO_QUEUES);
    let job = site.job("job", 3);
    await_started(&job, 3);
    let queue_of_a_job_named_other = || {
        site.cluster.heddle(&["run", "--name", "other", "true"]).success();
        text(&site.cluster.list(&["app", "list"]).last().unwrap()["queue"]).to_owned()
    };
    assert_eq!(queue_of_a_job_named_other(), "root.default");
    site.install(&[&site.cluster.manager], "placement", "mappings");
    assert_eq!(queue_of_a_job_named_other(), "root.other");
    site.finish("job", job, 3);
}

#[test]
fn a_dropped_health_check_takes_out_the_node_that_fails_it() {
    let site = Site::start(&[]);
    let job = site.job("job", 12);
    await_started(&job, 12);
    let idle = site.cluster.add_agent(&[("heddle.plugins.health.disks.settings.complaint", "the fan has stopped")]);

    let [a, b, c] = &site.agents;
    site.install(&[a, b, c, &idle], "health", "disks");
    site.cluster.await_node(&idle.address, "UNHEALTHY");
    assert!(text(&site.cluster.node(&idle.address)["health_report"]).contains("the fan has stopped"));
    site.finish("job", job, 12);
}

#[test]
fn a_dropped_executor_starts_later_containers_only() {
    let site = Site::start(&[]);
    let job = site.job("job", 15);
    await_started(&job, 12);
    site.install(&site.agents.each_ref(), "executor", "default");
    let stdout = site.finish("job", job, 15);
    assert_eq!((stdout.matches("plain").count(), stdout.matches("scripted").count()), (12, 3), "{stdout}");
}

/// Drops a scheduler with this fault while tasks run and more wait, and gives its entry once the job has ended.
fn survive(fault: &str, is_contained: impl Fn(&Value) -> bool) -> Value {
    let site = Site::start(&[
        ("heddle.plugins.scheduler.rogue.settings.fault", fault),
        ("heddle.plugins.scheduler.rogue.deadline-ms", if fault == "loop" { "200" } else { "60000" }),
        ("heddle.plugins.scheduler.rogue.memory-mb", "32"),
    ]);
    let job = site.job("job", 20);
    await_started(&job, 12);
    site.drop_file(&site.cluster.manager, "rogue", &fixture("scheduler"));
    eventually("the host has dealt with it", || site.plugins("scheduler", "rogue").pop().filter(&is_contained));
    for node in site.cluster.list(&["node", "list"]) {
        assert_eq!(node["used"], node["size"]);
    }
    site.finish("job", job, 20);
    let rogue = site.plugins("scheduler", "rogue").remove(0);
    let metric = |name| {
        heddle_test_support::metrics::metric(&site.cluster.manager, &format!("heddle_plugin_{name} plugin=rogue"))
    };
    assert_eq!(Some(metric("faults_total")), rogue["faults"].as_f64());
    assert_eq!(metric("failed") == 1.0, rogue["active"] == false);
    rogue
}

fn assert_retired(fault: &str, cause: &str) {
    let rogue = survive(fault, |rogue| rogue["faults"] == 3);
    assert!(rogue["active"] == false && text(&rogue["problem"]).contains(cause), "{rogue}");
}

#[test]
fn a_scheduler_that_loops_is_retired() {
    assert_retired("loop", "past its deadline of 200 ms");
}

#[test]
fn a_scheduler_that_insists_on_a_full_node_is_retired() {
    assert_retired("insist", "proposals were refused");
}

#[test]
fn a_scheduler_that_overcommits_gets_only_what_fits() {
    let rogue = survive("overcommit", |rogue| rogue["active"] == true);
    assert!(rogue["active"] == true && rogue["faults"] == 0, "{rogue}");
}

#[test]
fn a_dropped_file_that_is_no_plugin_changes_nothing_and_is_named() {
    let site = Site::start(&[]);
    let whole = fixture("scheduler");
    let refresh_error = || text(&site.cluster.json(&["queue", "list"])["refresh_error"]).to_owned();
    for (bytes, cause) in [
        (&b"<html>Not Found</html>"[..], "not a plugin"),
        (b"\0asm\x01\0\0\0", "core WebAssembly module"),
        (&whole[..whole.len() / 2], "not a whole, valid component"),
    ] {
        site.drop_file(&site.cluster.manager, "broken", bytes);
        until(cause, || refresh_error().contains(cause));
        assert!(refresh_error().contains("plugins/broken.wasm"));
        site.cluster.heddle(&["run", "true"]).success();
    }
    site.install(&[&site.cluster.manager], "scheduler", "broken");
    until("the error is gone", || refresh_error().is_empty());
}
