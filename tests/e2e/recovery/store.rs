//! A store that is damaged, full, too new or restored.

use std::fs;

use heddle_client::v1::{FinalStatus, Reason};
use heddle_client::{Launch, Size, Submission};
use heddle_store::FileStore;
use heddle_test_support::{Cluster, Daemon, Output, Sandbox, binary, text, until};
use rustix::process::{Resource, Rlimit, prlimit};

use super::{client, hold, ids, unmanaged};

pub fn submit(cluster: &Cluster) -> String {
    cluster.heddle(&["app", "submit", "--", "true"]).success().trim().into()
}

/// Runs a command on the manager's folders.
pub fn on_folders(cluster: &Cluster, args: &[&str]) -> Output {
    let Daemon { conf, data, .. } = &cluster.manager;
    cluster.sandbox.heddle(&[args, &["--conf", conf.to_str().unwrap(), "--data", data.to_str().unwrap()]].concat())
}

#[test]
fn a_store_that_cannot_be_read_is_refused_by_name_and_left_untouched() {
    let mut cluster = Cluster::restartable(Sandbox::new(), &[]);
    let [bad, good] = [(); 2].map(|()| submit(&cluster));
    cluster.manager.crash();
    let (path, record) = (cluster.manager.data.join("state.redb"), format!("application:{bad}"));
    let whole = fs::read(&path).unwrap();
    let with_record = |name: &str, value: &str| {
        fs::write(&path, &whole).unwrap();
        FileStore::new(&path).commit(&vec![(name.into(), Some(value.into()))]).unwrap();
        fs::read(&path).unwrap()
    };
    let mut flipped = whole.clone();
    for at in (0..whole.len()).filter(|&at| whole[at..].starts_with(b"\"ACCEPTED\"")) {
        flipped[at + 1] = b'B';
    }
    for (bytes, cause) in [
        (Vec::new(), "it is empty"),
        (b"not a store".repeat(1000), "is damaged"),
        (whole[..whole.len() / 3].to_vec(), "is damaged"),
        (flipped, "is damaged"),
        (with_record("meta", r#"{"format":2}"#), "format 2, from a newer Heddle"),
        (with_record(&record, "{"), &format!("its record {record} is damaged")),
    ] {
        fs::write(&path, &bytes).unwrap();
        let refusal = on_folders(&cluster, &["manager"]).refusal();
        assert!(refusal.contains(cause) && refusal.contains("state.redb"), "{refusal}");
        assert!(fs::read(&path).unwrap() == bytes, "it was changed after {refusal}");
    }

    assert!(on_folders(&cluster, &["admin", "drop-record", "application:nope"]).refusal().contains("has no record"));
    on_folders(&cluster, &["admin", "drop-record", &record]).success();
    cluster.restart_manager();
    assert_eq!(ids(&cluster.list(&["app", "list"])), [good]);
}

#[test]
fn a_backup_of_a_running_manager_brings_its_work_back() {
    let mut cluster = Cluster::restartable(Sandbox::new(), &[]);
    let _agent = cluster.add_agent(&[]);
    let job = hold(&cluster, "job", 2, &[]);
    on_folders(&cluster, &["admin", "backup", "saved"]).success();
    assert!(on_folders(&cluster, &["admin", "backup", "saved"]).refusal().contains("exists already"));
    assert!(on_folders(&cluster, &["admin", "restore", "saved"]).refusal().contains("another manager is using"));

    cluster.manager.crash();
    assert!(on_folders(&cluster, &["admin", "restore", "saved"]).refusal().contains("--replace"));
    fs::remove_dir_all(&cluster.manager.data).unwrap();
    assert!(on_folders(&cluster, &["admin", "restore", "missing"]).refusal().contains("no such file"));
    on_folders(&cluster, &["admin", "restore", "saved"]).success();
    cluster.restart_manager();
    until("its containers are back", || cluster.running_containers().len() == 2);
    cluster.sandbox.write("go", "");
    job.wait().success();
}

/// A cluster whose manager outlives [`limit_files`].
pub fn with_limitable_files() -> Cluster {
    let mut cluster = Cluster::restartable(Sandbox::new(), &[]);
    cluster.manager.crash();
    let mut command = cluster.sandbox.program("sh");
    command.args(["-c", r#"trap "" XFSZ; exec "$@""#, "sh", binary(), "manager"]);
    cluster.manager =
        Daemon::start(&cluster.sandbox, command, cluster.manager.conf.clone(), cluster.manager.data.clone());
    cluster
}

/// A limit on the size of files stands in for a full disk. It stops the manager's log too.
pub fn limit_files(cluster: &Cluster, bytes: Option<u64>) {
    prlimit(Some(cluster.manager.process.pid()), Resource::Fsize, Rlimit { current: bytes, maximum: None }).unwrap();
}

#[test]
fn a_full_disk_refuses_submissions_while_work_goes_on() {
    let mut cluster = with_limitable_files();
    let _agent = cluster.add_agent(&[]);
    let job =
        cluster.spawn(&["run", "-n", "6", "--", "sh", "-c", &format!("{}; echo done", cluster.sandbox.wait_for("go"))]);
    until("the node is full", || cluster.running_containers().len() == 4);

    limit_files(&cluster, Some(0));
    let refusal = cluster.heddle(&["app", "submit", "--", "true"]).refusal();
    assert!(refusal.contains("cannot store a new application") && refusal.contains("state.redb"), "{refusal}");
    assert!(text(&cluster.json(&["admin", "managers"])[0]["problem"]).contains("cannot write"));
    assert_eq!(heddle_test_support::metrics::metric(&cluster.manager, "heddle_manager_store_failing"), 1.0);
    cluster.sandbox.write("go", "");
    until("the tasks that waited have run too", || job.stdout().lines().count() == 6);

    limit_files(&cluster, None);
    job.wait().success();
    let accepted = submit(&cluster);
    cluster.restart_manager();
    assert_eq!(ids(&cluster.list(&["app", "list", "--history"]))[1..], [accepted]);
}

#[tokio::test]
async fn what_is_too_large_to_store_is_refused_or_cut() {
    let mut cluster = Cluster::restartable(Sandbox::new(), &[]);
    let huge = Submission::managed("huge", Size::new(1024, 1), Launch::shell("true").env("A", "a".repeat(1 << 20)));
    let error = client(&cluster).submit(&huge).await.unwrap_err();
    assert!(error.reason() == Reason::Invalid && error.to_string().contains("may take at most"), "{error}");

    let master = unmanaged(&cluster, "wordy").await;
    master.finish(FinalStatus::Failed, &format!("{}the cause", "x".repeat(20 << 20))).await.unwrap();
    for _ in 0..2 {
        let app = cluster.await_app("wordy", "FINISHED");
        let diagnostics = text(&app["diagnostics"]);
        assert!(diagnostics.len() < 65 << 10 && diagnostics.ends_with("the cause") && !diagnostics.starts_with('x'));
        assert_eq!(app["final_status"], "FAILED");
        cluster.restart_manager();
    }
}
