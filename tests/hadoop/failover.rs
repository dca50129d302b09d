//! Two managers, and three real ZooKeeper servers between them.

use std::fs;

use heddle_client::v1::FinalStatus;
use heddle_client::{Client, Registration, Submission};
use heddle_test_support::http::get;
use heddle_test_support::isolation::{isolated, tool};
use heddle_test_support::{Daemon, Process, Sandbox, Signal, eventually, text, until};
use serde_json::Value;

use crate::jobs::{assert_sums, spark_submit};
use crate::methods::block_on;
use crate::site::{QUICK_JVM, Site};

const SERVERS: &str = "127.0.0.1:2181,127.0.0.1:2182,127.0.0.1:2183";
const A: &str = "127.0.0.2:8035";
const B: &str = "127.0.0.3:8035";

/// The site's own manager is `a`, which is the active one at first.
struct Pair {
    _agents: [Daemon; 2],
    b: Daemon,
    site: Site,
    servers: [Process; 3],
}

fn start_server(sandbox: &Sandbox, id: u8) -> Process {
    sandbox.write(format!("zk{id}/myid"), id.to_string());
    let peers: String = (1..=3).map(|peer| format!("server.{peer}=127.0.0.1:288{peer}:388{peer}\n")).collect();
    let times = "tickTime=500\ninitLimit=60\nsyncLimit=40";
    let settings =
        format!("dataDir=./zk{id}\nclientPort=218{id}\nadmin.enableServer=false\nforceSync=no\n{times}\n{peers}");
    let mut java = sandbox.program("java");
    java.args(QUICK_JVM.split(' ')).args(["-cp", &format!("{}/*", tool("plain"))]);
    java.arg("org.apache.zookeeper.server.quorum.QuorumPeerMain").arg(sandbox.write(format!("zk{id}.cfg"), settings));
    Process::spawn(sandbox, &mut java)
}

impl Pair {
    fn start() -> Pair {
        let sandbox = Sandbox::new();
        let servers = [1, 2, 3].map(|id| start_server(&sandbox, id));
        for (folder, id) in [("manager", "a"), ("b", "b")] {
            sandbox.write(format!("{folder}/heddle.toml"), format!("yarn.resourcemanager.ha.id = '{id}'"));
        }
        let keys = [
            ("yarn.resourcemanager.ha.enabled", "true"),
            ("yarn.resourcemanager.ha.rm-ids", "a,b"),
            ("yarn.resourcemanager.cluster-id", "test"),
            ("hadoop.zk.address", SERVERS),
            ("hadoop.zk.timeout-ms", "6000"),
            ("yarn.resourcemanager.hostname.a", "127.0.0.2"),
            ("yarn.resourcemanager.hostname.b", "127.0.0.3"),
            ("heddle.manager.address.a", A),
            ("heddle.manager.address.b", B),
        ];
        let mut site = Site::start_in(sandbox, &keys);
        until("a is elected", || site.heddle(&["admin", "managers"]).code == 0);
        fs::copy(site.conf().join("yarn-site.xml"), site.sandbox.path("b/yarn-site.xml")).unwrap();
        let b = Daemon::start(
            &site.sandbox,
            site.sandbox.command(&["manager"]),
            site.sandbox.path("b"),
            site.sandbox.path("b-data"),
        );
        until("a has admitted b", || b.process.stderr().contains("a is active"));
        // The standby comes first, so that every client has to move on.
        site.cluster.manager.address = format!("{B},{A}");
        Pair { _agents: [(); 2].map(|()| site.add_agent(&[])), b, site, servers }
    }

    /// Waits until exactly one is active, in a later epoch than `after`.
    fn await_active(&self, after: i64) -> Value {
        eventually("one manager is active", || {
            let all: Vec<Value> =
                serde_json::from_str(&self.site.heddle(&["admin", "managers", "--json"]).stdout).unwrap();
            let [active] =
                <[_; 1]>::try_from(Vec::from_iter(all.into_iter().filter(|it| it["epoch"].is_i64()))).ok()?;
            (active["epoch"].as_i64()? > after).then_some(active)
        })
    }
}

#[test]
fn spark_finishes_across_a_failover() {
    isolated(&["plain", "programs", "spark"], || {
        let mut pair = Pair::start();
        let site = &mut pair.site;
        let job = spark_submit(site, "cluster", &["executor.instances=1", "ui.enabled=false"]);
        assert_eq!(site.yarn("rmadmin -getServiceState a").success(), "active\n");
        let redirect = get("http://127.0.0.3:8088/ws/v1/cluster/apps?user=root");
        assert_eq!(redirect.header("location"), Some("http://127.0.0.2:8088/ws/v1/cluster/apps?user=root"));
        site.await_lines("shuffled", 1);
        let before = site.running_containers();

        site.cluster.manager.crash();
        until("b has all the containers", || site.running_containers() == before);
        assert_eq!(site.yarn("rmadmin -getServiceState b").success(), "active\n");
        site.sandbox.write("reduce", "");
        assert_sums(site, job);
        assert_eq!(site.await_lines("maps", 4).len(), 4);
        assert_eq!(site.await_app("sums", "FINISHED")["attempts"].as_array().unwrap().len(), 1);
    });
}

#[test]
fn only_a_manager_that_can_write_is_active_and_work_goes_on_throughout() {
    isolated(&["plain"], || {
        let mut pair = Pair::start();
        let line = format!("echo started; {}", pair.site.sandbox.wait_for("go"));
        let job = pair.site.spawn(&["run", "--name", "job", "-n", "3", "--", "sh", "-c", &line]);
        until("the job runs", || pair.site.running_containers().len() == 3);
        let id = text(&pair.site.await_app("job", "RUNNING")["id"]).to_owned();
        block_on(async {
            let client = Client::new(A).unwrap();
            let app = client.submit(&Submission::unmanaged("wordy")).await.unwrap();
            let master = Registration::unmanaged(&client, &app).await.unwrap().register().await.unwrap();
            master.finish(FinalStatus::Failed, &"x".repeat(20 << 20)).await.unwrap();
        });

        // A custom section of 1.5 MiB makes it too large for one ZooKeeper node.
        let order =
            [&include_bytes!("../../plugins/dist/order/fifo.wasm")[..], &[0, 0x80, 0x80, 0x60], &vec![0; 3 << 19]];
        pair.site.sandbox.write("fifo.wasm", order.concat());
        pair.site.heddle(&["plugin", "install", "fifo.wasm"]).success();
        pair.site.sandbox.write("feed.txt", "cheap");
        pair.site.heddle(&["plugin", "data", "set", "feed", "feed.txt"]).success();
        let serves = |plugin: &Value| plugin["installed"] == true && plugin["active"] == true;

        a_frozen_leader_that_wakes_changes_nothing(&pair, &id);
        assert!(pair.site.list(&["plugin", "list"]).iter().any(serves), "the installed plugin was lost");
        assert_eq!(pair.site.heddle(&["plugin", "data", "get", "feed"]).success(), "cheap");
        one_that_is_fenced_steps_down_every_time(&pair);
        without_zookeeper_submissions_are_refused(&mut pair);

        assert_eq!(pair.site.await_app("wordy", "FINISHED")["final_status"], "FAILED");
        assert!(pair.site.list(&["app", "list"]).iter().all(|app| app["name"] != "refused"));
        pair.site.sandbox.write("go", "");
        assert_eq!(job.wait().success().lines().count(), 3);
    });
}

fn a_frozen_leader_that_wakes_changes_nothing(pair: &Pair, app: &str) {
    let site = &pair.site;
    site.manager.process.signal(Signal::STOP);
    // These wait in its socket, and are the first that it sees.
    let commands = [&["app", "kill", app][..], &["app", "submit", "--name", "refused", "--", "true"]];
    let late = commands.map(|args| Process::spawn(&site.sandbox, site.command(args).env("HEDDLE_ADDRESS", A)));
    until("b takes over", || pair.b.process.stderr().contains("now the active one"));
    site.manager.process.signal(Signal::CONT);
    for command in late {
        let refusal = command.wait().refusal();
        assert!(refusal.contains("on standby") || refusal.contains("cannot reach"), "{refusal}");
    }
    assert_eq!(pair.await_active(0)["id"], "b");
    until("b has the containers", || site.running_containers().len() == 3);
}

fn one_that_is_fenced_steps_down_every_time(pair: &Pair) {
    for _ in 0..3 {
        let epoch = pair.await_active(0)["epoch"].as_i64().unwrap();
        block_on(async {
            let zookeeper = zookeeper_client::Client::connect(SERVERS).await.unwrap();
            let own = fs::read_to_string(pair.site.manager.data.join("zookeeper-password")).unwrap();
            zookeeper.auth("digest", own.trim().as_bytes()).await.unwrap();
            zookeeper.set_data("/heddle/test/fence", &[], None).await.unwrap();
        });
        pair.await_active(epoch);
        let app = pair.site.heddle(&["app", "submit", "--", "true"]).success();
        pair.site.heddle(&["app", "kill", app.trim()]).success();
    }
}

fn without_zookeeper_submissions_are_refused(pair: &mut Pair) {
    pair.servers[..2].iter().for_each(|server| server.signal(Signal::KILL));
    until("neither is active", || pair.site.heddle(&["admin", "managers"]).code != 0);
    until("the refusal names ZooKeeper", || {
        pair.site
            .heddle(&["app", "submit", "--address", A, "--name", "refused", "--", "true"])
            .refusal()
            .contains("ZooKeeper")
    });
    pair.servers[0] = start_server(&pair.site.sandbox, 1);
    pair.await_active(0);
}
