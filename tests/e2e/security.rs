//! A cluster with credentials. The table of who may make each call is in `tests/hadoop/access.rs`.

use std::fs;

use serde_json::Value;

use crate::harness::{Cluster, Daemon, Keys, Output, Process, Sandbox, text, until};

struct Secure(Cluster);

impl Secure {
    fn start(keys: Keys) -> Secure {
        let sandbox = Sandbox::new();
        let hosts = "--host 127.0.0.1,localhost --host elsewhere";
        for command in
            [format!("ours {hosts} --user ann --user bob --user boss"), format!("theirs {hosts} --user boss")]
        {
            sandbox.heddle(&Vec::from_iter(format!("admin credentials {command}").split(' '))).success();
        }
        let own = [
            ("heddle.security.credentials", "../ours/hosts/127.0.0.1"),
            ("yarn.acl.enable", "true"),
            ("yarn.admin.acl", "boss"),
            ("yarn.scheduler.capacity.root.acl_administer_queue", " "),
        ];
        Secure(Cluster::start_in(sandbox, &[&own, keys].concat()))
    }

    fn start_agent(&self, credentials: &str) -> Daemon {
        let folder = format!("../{credentials}");
        let keys = [("heddle.security.credentials", &*folder), ("yarn.acl.enable", "true"), ("yarn.admin.acl", "boss")];
        self.0.start_agent(self.0.sandbox.fresh_path("agent"), &keys)
    }

    fn spawn(&self, credentials: &str, args: &[&str]) -> Process {
        let mut command = self.0.command(args);
        // It counts for nothing here.
        command.env("HADOOP_USER_NAME", "boss").env("HEDDLE_CREDENTIALS", credentials).env("HEDDLE_LOG", "debug");
        Process::spawn(&self.0.sandbox, &mut command)
    }

    fn by(&self, user: &str, args: &[&str]) -> Output {
        self.spawn(&format!("ours/users/{user}"), args).wait()
    }
}

#[test]
fn a_job_runs_over_tls_as_the_user_of_its_token_and_each_change_is_in_the_audit_log() {
    let secure = Secure::start(&[]);
    let agent = secure.start_agent("ours/hosts/127.0.0.1");
    assert!(
        secure.by("ann", &["run", "--", "sh", "-c", "echo $USER has a secret"]).success().contains("ann has a secret")
    );
    let app = secure.by("bob", &["app", "list", "--json"]).json()[0].take();
    assert_eq!((&app["user"], &app["hidden"]), (&"ann".into(), &true.into()));
    let id = text(&app["id"]);
    for user in ["ann", "boss"] {
        assert!(secure.by(user, &["logs", id]).success().contains("has a secret"));
    }
    assert!(secure.by("bob", &["logs", id]).refusal().contains("may not view"));
    assert!(secure.by("bob", &["app", "kill", id]).refusal().contains("neither the owner"));
    assert!(secure.by("ann", &["queue", "refresh"]).refusal().contains("yarn.admin.acl"));
    secure.by("boss", &["node", "drain", &agent.address]).success();

    let log = fs::read_to_string(secure.0.manager.data.join("audit.log")).unwrap();
    let entries = Vec::from_iter(log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let summary = entries.iter().map(|entry| ["user", "action", "outcome"].map(|field| text(&entry[field])).join(" "));
    let expected = ["ann Submit done", "bob Kill denied", "ann RefreshQueues denied", "boss Decommission done"];
    assert_eq!(Vec::from_iter(summary), expected);
    assert!(text(&entries[0]["subject"]).contains(id) && text(&entries[3]["subject"]).contains(&agent.address));

    let token = fs::read_to_string(secure.0.sandbox.path("ours/users/ann/token")).unwrap();
    let written = [log, secure.0.manager.process.stderr(), agent.process.stderr()].concat();
    assert!(!written.contains(token.trim().rsplit('.').next().unwrap()) && !written.contains("PRIVATE KEY"));
}

#[test]
fn strangers_are_refused_as_callers_and_as_nodes() {
    let secure = Secure::start(&[]);
    let sandbox = &secure.0.sandbox;
    let file = |name| fs::read(sandbox.path(name)).unwrap();
    sandbox.write("bare/ca.pem", file("ours/authority/ca.pem"));
    sandbox.write("forged/ca.pem", file("ours/authority/ca.pem"));
    sandbox.write("forged/token", file("theirs/users/boss/token"));
    for (credentials, cause) in [
        ("", "set HEDDLE_CREDENTIALS"),
        ("bare", "needs a bearer token or a certificate"),
        ("forged", "not signed by a key of this cluster's"),
        ("theirs/users/boss", "invalid peer certificate"),
        ("missing", "missing/ca.pem does not exist"),
    ] {
        let refusal = secure.spawn(credentials, &["node", "list"]).wait().refusal();
        assert!(refusal.contains(cause), "{credentials}: {refusal}");
    }
    // How the client finds that it has met TLS is a race, and each outcome must give the advice.
    for _ in 0..20 {
        let refusal = secure.spawn("", &["node", "list"]).wait().refusal();
        assert!(refusal.contains("set HEDDLE_CREDENTIALS"), "{refusal}");
    }
    // A certificate does as well as a token, and a host's makes no admin.
    secure.spawn("ours/hosts/elsewhere", &["node", "list"]).wait().success();
    assert!(secure.spawn("ours/hosts/elsewhere", &["admin", "audit"]).wait().refusal().contains("user host:elsewhere"));

    let impostor = secure.start_agent("ours/hosts/elsewhere").process.wait();
    assert!(impostor.code != 0 && impostor.stderr.contains("no certificate for the host"), "{impostor:?}");
    let foreigner = secure.start_agent("theirs/hosts/127.0.0.1");
    until("it says why it cannot join", || foreigner.process.stderr().contains("invalid peer certificate"));
    assert_eq!(secure.by("boss", &["node", "list", "--json"]).json(), serde_json::json!([]));
}

#[test]
fn credentials_let_a_daemon_listen_beyond_loopback() {
    let secure = Secure::start(&[]);
    let sandbox = &secure.0.sandbox;
    let check = |credentials| {
        let keys = [("heddle.manager.address", "0.0.0.0:8035"), ("heddle.security.credentials", credentials)];
        sandbox.write_keys("public/yarn-site.xml", &keys);
        sandbox.heddle(&["config", "check", "public"])
    };
    assert!(check("").stdout.contains("is not a loopback address"));
    let report = check("../ours/hosts/elsewhere").success();
    assert!(
        report.contains("any user may install plugins") && report.contains("any user may read and kill"),
        "{report}"
    );
    assert!(check("../ours/users/ann").stdout.contains("cert.pem"));
    assert!(
        sandbox.heddle(&["admin", "credentials", "new", "--host", "a", "--user", "../b"]).refusal().contains("../b")
    );
    assert!(!sandbox.path("new").exists());
}
