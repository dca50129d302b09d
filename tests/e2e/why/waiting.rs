//! For each cause: an application gets stuck, `heddle why` names the cause, and changing what it names frees it.

use std::time::Duration;

use heddle_client::{Ask, Client, Master, Registration, Size, Submission};
use heddle_test_support::{Cluster, Daemon, Keys, Process, Sandbox, text, until};

use super::{assert_has, await_why, start};

const NODE_MEMORY: &str = "yarn.nodemanager.resource.memory-mb";
const ANY_NUMBER_OF_AMS: (&str, &str) = ("yarn.scheduler.capacity.maximum-am-resource-percent", "1");

/// The application `stuck`, whose containers each add a line to the file `started`.
struct Stuck<'a> {
    cluster: &'a Cluster,
    containers: usize,
    _command: Process,
}

impl Stuck<'_> {
    fn submit<'a>(cluster: &'a Cluster, words: &str, containers: usize) -> Stuck<'a> {
        let script = format!("echo >> '{}'; exec sleep 600", cluster.sandbox.write("started", "").display());
        Stuck { cluster, containers, _command: start(cluster, &format!("{words} --name stuck"), &script) }
    }

    fn started(&self) -> usize {
        std::fs::read_to_string(self.cluster.sandbox.path("started")).unwrap().len()
    }

    #[track_caller]
    fn is_freed_by<T>(&self, cure: impl FnOnce() -> T) {
        assert!(self.started() < self.containers);
        let _kept = cure();
        until("all of its containers have started", || self.started() == self.containers);
    }
}

/// Checks what people are told of `stuck`, and gives the setting.
#[track_caller]
fn named(cluster: &Cluster, cause: &str, numbers: &str) -> String {
    let (why, shown) = await_why(cluster, "stuck", cause);
    let (message, setting) = (text(&why["message"]), text(&why["setting"]));
    assert_has(message, numbers);
    assert_eq!(shown, format!("{message}\nTo change that: {setting}\n"));
    setting.into()
}

fn hog(cluster: &Cluster, words: &str, containers: usize) -> Process {
    let job = start(cluster, words, "exec sleep 600");
    until("the hog runs", || cluster.running_containers().len() == containers);
    job
}

fn one_node(keys: Keys) -> (Cluster, Daemon) {
    let cluster = Cluster::start(&[&[ANY_NUMBER_OF_AMS], keys].concat());
    let agent = cluster.add_agent(&[]);
    (cluster, agent)
}

/// A node of 4 GiB, in a queue that has one `property` set.
fn limited(property: &str, value: &str) -> (Cluster, Daemon) {
    let (sandbox, key) = (Sandbox::new(), format!("yarn.scheduler.capacity.root.default.{property}"));
    sandbox.write_keys("manager/capacity-scheduler.xml", &[(&key, value)]);
    let cluster = Cluster::start_in(sandbox, &[ANY_NUMBER_OF_AMS]);
    let agent = cluster.add_agent(&[]);
    (cluster, agent)
}

/// Only the key of [`limited`] can lift its limit, since the file keeps its old value too.
fn change(cluster: &Cluster, key: &str, value: &str) {
    let file = cluster.sandbox.path("manager/capacity-scheduler.xml");
    let property = format!("<property><name>{key}</name><value>{value}</value></property></configuration>");
    cluster.sandbox.write(&file, std::fs::read_to_string(&file).unwrap().replace("</configuration>", &property));
    cluster.heddle(&["queue", "refresh"]).success();
}

#[test]
fn a_queues_limit_on_applications_that_start() {
    for (property, tight, loose, cause, numbers) in [
        ("maximum-am-resource-percent", "0.25", "0.5", "am-share", "take 1024 MiB of the 1024 MiB allowed"),
        ("max-parallel-apps", "1", "2", "parallel-applications", "its maximum of 1 applications"),
    ] {
        let (cluster, _agent) = limited(property, tight);
        let _hog = hog(&cluster, "app submit", 1);
        let stuck = Stuck::submit(&cluster, "app submit", 1);
        let key = named(&cluster, cause, numbers);
        assert_has(text(&cluster.await_app("stuck", "ACCEPTED")["waiting"]), &key);
        stuck.is_freed_by(|| change(&cluster, &key, loose));
    }
}

#[test]
fn a_queues_limit_on_containers() {
    for (property, tight, loose, cause, numbers) in [
        (
            "user-limit-factor",
            "0.25",
            "1",
            "user-limit",
            "uses 2048 MiB in queue root.default, above the limit of 1024",
        ),
        ("maximum-capacity", "50", "75", "queue-maximum", "uses 2048 MiB of its maximum of 2048 MiB"),
    ] {
        let (cluster, _agent) = limited(property, tight);
        let stuck = Stuck::submit(&cluster, "run -n 3", 3);
        let key = named(&cluster, cause, numbers);
        stuck.is_freed_by(|| change(&cluster, &key, loose));
    }
}

/// As in YARN, such an application fails at once, and has to be submitted again.
#[test]
fn a_queue_that_takes_no_more_applications() {
    for (property, tight, loose, hogs, numbers) in [
        ("state", "STOPPED", "RUNNING", 0, "queue root.default is stopped"),
        ("maximum-applications", "1", "2", 1, "its maximum of 1 applications"),
    ] {
        let (cluster, _agent) = limited(property, tight);
        let _hog = (hogs > 0).then(|| hog(&cluster, "app submit", hogs));
        let stuck = Stuck::submit(&cluster, "app submit", 1);
        let key = named(&cluster, "rejected", numbers);
        stuck.is_freed_by(|| {
            change(&cluster, &key, loose);
            Stuck::submit(&cluster, "app submit", 1)
        });
    }
}

#[test]
fn the_key_behind_an_unhealthy_node() {
    let cluster = Cluster::start(&[]);
    let _stuck = Stuck::submit(&cluster, "run", 1);
    let disks = "yarn.nodemanager.disk-health-checker.min-free-space-per-disk-mb";
    let pressure = "heddle.plugins.health.pressure.settings.max-memory-percent";
    cluster.sandbox.write("own/plugins/fans.wasm", crate::plugins::fixture("health"));
    let own = [("heddle.plugins.health.use", "fans"), ("heddle.plugins.health.fans.settings.complaint", "too hot")];
    for (conf, keys, report, key) in [
        ("disks", &[(disks, "1e12")][..], "MB free, below", disks),
        ("pressure", &[(pressure, "0.001")], "memory in use", pressure),
        ("own", &own, "reports: health check fans: too hot.", "heddle.plugins.health.fans.settings"),
    ] {
        let agent = cluster.start_agent(conf, keys);
        cluster.await_node(&agent.address, "UNHEALTHY");
        assert_eq!(named(&cluster, "unhealthy-nodes", report), key);
        cluster.heddle(&["node", "decommission", &agent.address]).success();
    }
}

#[test]
fn unhealthy_nodes() {
    let cluster = Cluster::start(&[ANY_NUMBER_OF_AMS]);
    let news = cluster.sandbox.write("news", "ERROR the fan has stopped\n");
    let keys = [
        ("yarn.nodemanager.health-checker.script.path", "/bin/cat"),
        ("yarn.nodemanager.health-checker.script.opts", news.to_str().unwrap()),
        ("yarn.nodemanager.health-checker.interval-ms", "200"),
    ];
    let sick = cluster.start_agent("sick", &keys);
    cluster.await_node(&sick.address, "UNHEALTHY");
    let stuck = Stuck::submit(&cluster, "run -n 2 --memory 4g", 2);
    named(&cluster, "unhealthy-nodes", "of the 1 that could run it");

    // The scheduler now sees only a full cluster.
    let _well = cluster.add_agent(&[]);
    until("the healthy node is full", || stuck.started() == 1);
    assert_eq!(named(&cluster, "unhealthy-nodes", "and 1 unhealthy node has"), keys[0].0);
    named(&cluster, "unhealthy-nodes", "the fan has stopped");
    stuck.is_freed_by(|| cluster.sandbox.write("news", ""));
}

#[test]
fn a_node_that_is_too_small() {
    for (words, containers, cause, numbers) in [
        ("app submit --memory 6g", 1, "no-node-large-enough", "as large as 6144 MiB; the most is 4096 MiB"),
        ("run -n 3 --memory 2g --gang", 3, "gang", "gang of 3 containers of 2048 MiB is more than the 2"),
    ] {
        let (cluster, agent) = one_node(&[]);
        let stuck = Stuck::submit(&cluster, words, containers);
        let key = named(&cluster, cause, numbers);
        drop(agent);
        stuck.is_freed_by(|| cluster.add_agent(&[(&key, "6144")]));
    }
}

#[test]
fn fragmentation() {
    let (cluster, agent) = one_node(&[]);
    let _other = cluster.add_agent(&[]);
    let _hog = hog(&cluster, "run -n 2 --memory 3g", 2);
    let stuck = Stuck::submit(&cluster, "run --memory 2g", 1);
    let numbers = "needs 2048 MiB on one node, and of 2048 MiB free, none has over 1024 MiB";
    assert_eq!(named(&cluster, "fragmentation", numbers), NODE_MEMORY);
    stuck.is_freed_by(|| cluster.heddle(&["node", "resize", &agent.address, "--memory", "5g"]).success());
}

#[test]
fn a_node_that_lacks_a_label_or_an_attribute() {
    for (words, cause, numbers, cure) in [
        ("run --partition gpu", "labels", "None of the 1 usable nodes is in partition gpu", "gpu"),
        ("run --constraint disk=ssd", "constraint", "1 fail rm.yarn.io/disk=ssd", "disk=ssd"),
    ] {
        let (cluster, agent) = one_node(&[("yarn.node-labels.enabled", "true")]);
        cluster.heddle(&["admin", "add-label", "gpu"]).success();
        let stuck = Stuck::submit(&cluster, words, 1);
        let command = named(&cluster, cause, numbers);
        let words = command.strip_prefix("heddle ").unwrap().split(' ').chain([agent.address.as_str(), cure]);
        stuck.is_freed_by(|| cluster.heddle(&Vec::from_iter(words)).success());
    }
}

async fn stuck_master(cluster: &Cluster) -> Master {
    let client = Client::new(&cluster.manager.address).unwrap();
    let app = client.submit(&Submission::unmanaged("stuck")).await.unwrap();
    Registration::unmanaged(&client, &app).await.unwrap().register().await.unwrap()
}

async fn is_granted(master: &mut Master, wait: Duration) -> bool {
    !master.allocate(wait).await.unwrap().granted.is_empty()
}

async fn await_grant(master: &mut Master) {
    let granted = async { while !is_granted(master, Duration::from_secs(1)).await {} };
    tokio::time::timeout(Duration::from_secs(90), granted).await.expect("it is still stuck");
}

#[tokio::test]
async fn locality() {
    let (cluster, _agent) = one_node(&[]);
    let (mut master, ask) = (stuck_master(&cluster).await, Ask::new(Size::new(1024, 1)).near("127.0.0.9"));
    master.ask(&ask.clone().strict(true), 1);
    assert!(!is_granted(&mut master, Duration::ZERO).await);
    assert_eq!(named(&cluster, "locality", "insists on 127.0.0.9"), "the ask's relaxLocality");
    master.ask(&ask, 1);
    await_grant(&mut master).await;
}

#[tokio::test]
async fn a_blacklist() {
    let (cluster, agent) = one_node(&[]);
    let (mut master, host) = (stuck_master(&cluster).await, agent.address.rsplit_once(':').unwrap().0);
    master.avoid(host);
    master.ask(&Ask::new(Size::new(1024, 1)), 1);
    assert!(!is_granted(&mut master, Duration::ZERO).await);
    assert_eq!(named(&cluster, "blacklist", &format!("all 1 nodes that could run it: {host}")), "the AM's blacklist");
    master.stop_avoiding(host);
    await_grant(&mut master).await;
}
