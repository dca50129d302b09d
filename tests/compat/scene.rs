//! One cluster's short life, in which every command prints its JSON and every kind of file is stored.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use heddle_client::v1::applications_client::ApplicationsClient;
use heddle_client::v1::queue_settings_client::QueueSettingsClient;
use heddle_client::v1::{self, FinalStatus};
use heddle_client::{Ask, Client, Registration, Size, Submission};
use heddle_store::FileStore;
use heddle_test_support::{
    Cluster, Daemon, Keys, Process, Sandbox, Signal, files_in, fixture, own_host, read, source, succeed, text, until,
};
use serde_json::{Value, json};

use super::commands::COMMANDS;
use super::{Facts, freezing, keep, shapes};

pub const STORED: &str = "stored.tar.gz";

/// These take `--json`, but one needs a toolchain and the other prints Markdown.
const NOT_SAMPLED: [&str; 2] = ["plugin build", "plugin reference"];

const MANAGER_KEYS: Keys = &[
    ("yarn.node-labels.enabled", "true"),
    ("yarn.cluster.max-application-priority", "9"),
    ("yarn.resourcemanager.max-completed-applications", "1"),
    ("yarn.resourcemanager.reservation-system.enable", "true"),
    ("yarn.scheduler.configuration.store.class", "memory"),
    ("yarn.scheduler.capacity.maximum-am-resource-percent", "1"),
    ("yarn.scheduler.capacity.user-limit-factor", "-1"),
    ("yarn.scheduler.capacity.root.queues", "default,other,plan"),
    ("yarn.scheduler.capacity.root.default.capacity", "25"),
    ("yarn.scheduler.capacity.root.other.capacity", "25"),
    ("yarn.scheduler.capacity.root.plan.capacity", "50"),
    ("yarn.scheduler.capacity.root.plan.reservable", "true"),
    ("heddle.past-usage.interval-ms", "100"),
    // A century, since the files are opened for as long as Heddle lasts.
    ("yarn.timeline-service.ttl-ms", "3153600000000"),
];

const AGENT_KEYS: Keys = &[
    ("yarn.nodemanager.resource.memory-mb", "4096"),
    ("yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage", "100"),
    ("yarn.nodemanager.recovery.enabled", "true"),
    ("yarn.nodemanager.env-whitelist", "PATH"),
    ("yarn.nodemanager.aux-services", "mapreduce_shuffle"),
    ("mapreduce.shuffle.port", "0"),
];

/// Its data folder is `manager-data`.
pub fn start_manager(sandbox: Sandbox) -> Cluster {
    aggregate_logs(&sandbox, "manager");
    Cluster::restartable(sandbox, MANAGER_KEYS)
}

fn aggregate_logs(sandbox: &Sandbox, conf: &str) {
    let folder = sandbox.path("logs").display().to_string();
    let keys = [("yarn.log-aggregation-enable", "true"), ("yarn.nodemanager.remote-app-log-dir", &folder)];
    sandbox.write_keys(format!("{conf}/core-site.xml"), &keys);
}

/// Its data folder is `agent.data`. Nothing of this machine's environment gets into it.
pub fn start_agent(cluster: &Cluster, node: &str) -> Daemon {
    let sandbox = &cluster.sandbox;
    aggregate_logs(sandbox, "agent");
    sandbox.write_keys("agent/yarn-site.xml", &[AGENT_KEYS, &[("yarn.nodemanager.address", node)]].concat());
    let mut command = cluster.command(&["agent"]);
    command.env("PATH", "/usr/bin:/bin");
    Daemon::start(sandbox, command, sandbox.path("agent"), sandbox.path("agent.data"))
}

struct Scene {
    cluster: Cluster,
    client: Client,
    facts: Facts,
    sampled: BTreeSet<String>,
}

impl Scene {
    /// Runs a command as ann, and notes the shape of its JSON. What follows ` -- ` is a line for a container's shell.
    #[track_caller]
    fn sample(&mut self, line: &str) -> Value {
        let (words, script) = line.split_once(" -- ").map_or((line, None), |(words, script)| (words, Some(script)));
        let mut command = self.cluster.command(&Vec::from_iter(words.split(' ').chain(["--json"])));
        command.args(script.iter().flat_map(|script| ["--", "sh", "-c", *script])).env("HADOOP_USER_NAME", "ann");
        let value = Process::spawn(&self.cluster.sandbox, &mut command).wait().json();
        let name = COMMANDS.keys().find(|name| format!("{line} ").starts_with(&format!("{name} "))).unwrap();
        shapes::add(&format!("{name}: "), &value, &mut self.facts);
        self.sampled.insert(name.clone());
        value
    }

    /// For a command that makes something, whose id it gives.
    #[track_caller]
    fn make(&mut self, line: &str) -> String {
        text(&self.sample(line)["id"]).into()
    }

    #[track_caller]
    fn sample_all(&mut self, lines: &[&str], subject: &str) {
        lines.iter().for_each(|line| _ = self.sample(&line.replace('@', subject)));
    }

    /// A job that fails, whose logs are uploaded, and which is then only in the history.
    fn ended_job(&mut self) -> String {
        let script = "echo kept words; sleep 1; exit $HEDDLE_TASK_INDEX";
        let mut run = self.cluster.command(&["run", "--name", "ended", "-n", "2", "--", "sh", "-c", script]);
        assert_eq!(Process::spawn(&self.cluster.sandbox, run.env("HADOOP_USER_NAME", "ann")).wait().code, 1);
        let id = text(&self.cluster.await_app("ended", "FINISHED")["id"]).to_owned();
        until("its logs are uploaded", || self.cluster.json(&["app", "status", &id])["log_state"] == "SUCCEEDED");
        self.sample_all(&["app status @", "container list @ --history", "why @"], &id);
        id
    }

    async fn publisher(&mut self) -> String {
        let app = self.client.submit(&Submission::unmanaged("publisher")).await.unwrap();
        let mut master = Registration::unmanaged(&self.client, &app).await.unwrap().register().await.unwrap();
        master.ask(&Ask::new(Size::new(1024, 1)), 1);
        let container = loop {
            if let Some(grant) = master.allocate(Duration::from_secs(1)).await.unwrap().granted.pop() {
                break master.container(&grant).unwrap();
            }
        };
        let event = v1::Event { kind: "KEPT".into(), info: [("rows".into(), "7".into())].into(), ..Default::default() };
        container.publish(vec![event]).await.unwrap();
        until("the event has come", || !self.cluster.list(&["app", "events", &app.id]).is_empty());
        master.finish(FinalStatus::Succeeded, "").await.unwrap();
        self.sample(&format!("app events {}", app.id));
        app.id
    }

    /// An AM with a cached file and a shuffle secret, which exits with 7 once there is the file `go`.
    async fn survivor(&mut self) -> String {
        let sandbox = self.cluster.sandbox.clone();
        let url = format!("file://{}", sandbox.write("input", "input").display());
        let (ready, wait) = (sandbox.path("ready"), sandbox.wait_for("go"));
        let script = format!("trap '' QUIT; touch '{}'; {wait}; exit 7", ready.display());
        let launch = v1::Launch {
            command: Some(v1::launch::Command::Shell(script)),
            resources: [("input".into(), v1::LocalResource { url, ..Default::default() })].into(),
            service_data: [("mapreduce_shuffle".into(), b"\x02id\x03key\x04kind\x00".into())].into(),
            view_acl: Some("bob".into()),
            ..Default::default()
        };
        let size = Some(v1::Resources { memory_mb: 1024, vcores: 1, ..Default::default() });
        let master = Some(v1::submit_request::Master { size, launch: Some(launch), partition: None });
        let request = v1::SubmitRequest { name: "survivor".into(), master, max_attempts: 1, ..Default::default() };
        self.client.call(|link| async { ApplicationsClient::new(link).submit(request).await }).await.unwrap();
        until("it runs", || ready.exists() && self.cluster.running_containers().len() == 1);
        let container = self.sample("container list")[0].take();
        self.sample_all(&["container status @", "container signal @ quit"], text(&container["id"]));
        text(&container["application_id"]).into()
    }

    /// An AM that is too large for the node, and would exit with 5.
    fn waiting(&mut self) -> String {
        let doomed = self.make("app submit --memory 6g --max-attempts 2 -- true");
        let changes = ["app priority @ 3", "app lifetime @ 1h", "app move @ other", "app fail-attempt @", "app kill @"];
        self.sample_all(&changes, &doomed);
        let id = self.make("app submit --memory 6g --max-attempts 1 --tag kept --env CODE=5 -- exit $CODE");
        self.sample_all(&["app status @", "why @"], &id);
        id
    }

    /// Gives a node that is labelled and decommissioned.
    fn nodes(&mut self, node: &str) -> String {
        let other = self.cluster.add_agent(&[]);
        self.sample_all(&["admin add-label gpu", "admin add-label spare", "admin remove-label spare"], "");
        self.sample_all(&["admin refresh-nodes", "admin refresh-resources", "queue refresh"], "");
        self.sample_all(&["node label @ gpu", "node decommission @"], &other.address);
        // The survivor keeps this drain from ending.
        self.sample_all(&["node drain @", "node recommission @"], node);
        self.sample_all(&["node attribute @ disk=ssd", "node resize @ --vcores 9", "node status @"], node);
        other.address.clone()
    }

    /// `mine` ends with two versions, of which the first is in force.
    fn plugins(&mut self) {
        for name in ["pack", "spread"] {
            let component = fs::read(source(&format!("plugins/dist/order/{name}.wasm"))).unwrap();
            self.cluster.sandbox.write(format!("{name}.wasm"), component);
            self.sample(&format!("plugin install {name}.wasm --name mine"));
        }
        let changes = ["plugin rollback mine", "plugin install pack.wasm --name brief", "plugin remove brief"];
        self.sample_all(&changes, "");
        self.sample_all(&["plugin shadow @ --for 100ms", "plugin inspect @", "plugin test @"], "pack.wasm");
        self.sample_all(
            &["plugin new --kind order --lang js new", "plugin list", "plugin stats", "plugin history"],
            "",
        );
        self.sample(&format!("plugin push pack.wasm oci://{}/pack:1 --auth-file logins.json", self.registry()));
    }

    /// The address of a registry that needs no login, and answers every request with a bare 200.
    fn registry(&self) -> String {
        self.cluster.sandbox.write("logins.json", r#"{ "auths": {} }"#);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().map(|stream| BufReader::new(stream.unwrap())) {
                let head = stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
                let length = head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).max();
                stream.read_exact(&mut vec![0; length.unwrap_or(0)]).unwrap();
                stream
                    .get_mut()
                    .write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
                    .unwrap();
            }
        });
        address
    }

    /// `prices` stays.
    fn plugin_data(&mut self) {
        self.cluster.sandbox.write("prices.txt", "/rack1 0.12\n");
        self.sample_all(&["plugin data set @ prices.txt", "plugin data get @", "plugin data list"], "prices");
        self.sample_all(&["plugin data set @ prices.txt", "plugin data remove @"], "brief");
    }

    fn plugin_fault(&mut self) {
        self.cluster.sandbox.write("manager/heddle.toml", "plugins.admission.rogue.settings.fault = 'trap'");
        self.cluster.sandbox.write("rogue.wasm", fs::read(fixture("admission")).unwrap());
        self.sample("plugin install rogue.wasm");
        self.cluster.heddle(&["app", "submit", "--", "true"]).refusal();
        until("the fault is saved", || !self.cluster.list(&["plugin", "faults"]).is_empty());
        let fault = self.sample("plugin faults")[0].take();
        self.sample_all(&["plugin faults @", "plugin remove rogue"], text(&fault["id"]));
    }

    async fn queues(&mut self) -> String {
        let set = [("yarn.scheduler.capacity.root.other.maximum-capacity".into(), "75".into())].into();
        let request = v1::ChangeQueueSettingsRequest { set, ..Default::default() };
        let change = |link| async { QueueSettingsClient::new(link).change_queue_settings(request).await };
        self.client.call(change).await.unwrap();
        let [kept, dropped] =
            [(); 2].map(|()| self.make("reservation submit --start 2090-01-01T00:00:00Z --stage for=1h"));
        self.sample(&format!("reservation delete {dropped}"));
        self.sample_all(
            &["reservation update @ --start 2090-01-01T00:00:00Z --stage for=2h", "reservation list"],
            &kept,
        );
        kept
    }

    fn files(&mut self) {
        self.cluster.heddle(&["sim", "record", "recording.jsonl"]).success();
        self.cluster.sandbox.write("checked/heddle.toml", "unused = 1\nyarn.node-labels.enabeld = true");
        let state = FileStore::new(self.cluster.manager.data.join("state.redb"));
        until("past usage is stored", || state.load().unwrap().contains_key("past-usage:"));
        let lines = [
            "sim run recording.jsonl",
            "config check checked",
            "admin credentials credentials --host 127.0.0.1 --user ann --lifetime 7300d",
            "admin backup backup.redb --data manager-data",
            "admin restore backup.redb --data restored",
            "admin drop-record partitions: --data restored",
        ];
        self.sample_all(&lines, "");
    }
}

/// The name and type of each of a daemon's metrics.
fn metrics(name: &str, daemon: &Daemon) -> Facts {
    let stdout = daemon.process.stdout();
    let mut stream =
        TcpStream::connect(stdout.split_once("http://").unwrap().1.trim_end().trim_end_matches('/')).unwrap();
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    let reply = io::read_to_string(stream).unwrap();
    assert!(reply.contains("heddle_build_info"), "{reply}");
    reply.lines().filter_map(|line| Some(format!("{name}: {}", line.strip_prefix("# TYPE ")?))).collect()
}

#[tokio::test]
async fn released_json_metrics_and_stored_records_have_only_grown() {
    let cluster = start_manager(Sandbox::new());
    let (sandbox, client) = (cluster.sandbox.clone(), Client::new(&cluster.manager.address).unwrap().with_user("ann"));
    let node = own_host() + ":8041";
    let mut agent = start_agent(&cluster, &node);
    cluster.await_node(&node, "RUNNING");

    let mut scene = Scene { cluster, client, facts: Facts::new(), sampled: BTreeSet::new() };
    // First, since the manager keeps only the last application to end, and that must not be the refused one.
    scene.plugin_fault();
    let about = json!({
        "root": sandbox.path(""),
        "node": node,
        "ended": scene.ended_job(),
        "publisher": scene.publisher().await,
        "survivor": scene.survivor().await,
        "waiting": scene.waiting(),
        "decommissioned": scene.nodes(&node),
        "reservation": scene.queues().await,
    });
    sandbox.write("about.json", format!("{about:#}\n"));
    scene.plugins();
    scene.plugin_data();
    scene.sample_all(&["app list --history", "node list", "queue list", "usage", "usage --by app"], "");
    scene.sample_all(&["admin status", "admin managers", "admin audit"], "");
    scene.files();

    let Scene { cluster, facts, sampled, .. } = scene;
    let has_json = COMMANDS.iter().filter(|(_, help)| help.contains("    --json")).map(|(name, _)| name.as_str());
    let missed = Vec::from_iter(has_json.filter(|name| !sampled.contains(*name) && !NOT_SAMPLED.contains(name)));
    assert!(missed.is_empty(), "the scene must run {missed:?} too");
    keep("json.txt", &facts);
    keep("metrics.txt", &(&metrics("manager", &cluster.manager) | &metrics("agent", &agent)));

    // The survivor ends while both daemons are away, so only its journal can tell of that.
    agent.crash();
    cluster.manager.process.signal(Signal::TERM);
    cluster.manager.process.wait().success();
    sandbox.write("go", "");
    let journals = sandbox.path("agent.data/state/containers");
    until("its exit is on record", || files_in(&journals).iter().any(|file| read(file).contains("\"status\":7")));
    keep("stored.txt", &shapes::stored(&sandbox.path("")));

    if let Some(folder) = freezing() {
        let mut tar = sandbox.program("tar");
        tar.args(["--create", "--gzip", "--owner=0", "--group=0", "--numeric-owner", "--exclude=components", "--file"]);
        tar.arg(folder.join(STORED)).args(["about.json", "manager-data", "agent.data", "logs", "credentials"]);
        succeed(tar.args(["backup.redb", "recording.jsonl"]));
    }
}
