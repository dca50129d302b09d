//! The bundled health plugins, and an agent that takes itself out.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use heddle_test_support::agent::stand::{Stand, argv, assert_exit, id, id_in, shell};
use heddle_test_support::{Sandbox, fixture, until};

fn script(sandbox: &Sandbox, name: &str, body: &str) -> String {
    let path = sandbox.write(name, format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o700)).unwrap();
    path.to_str().unwrap().into()
}

#[track_caller]
fn becomes(stand: &Stand, report: Option<&str>) {
    until(&format!("the report is {report:?}"), || match (stand.unhealthy(), report) {
        (Some(said), Some(text)) => said.contains(text),
        (said, _) => said.is_none() && report.is_none(),
    });
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn scripts_take_a_node_out_by_an_error_line_or_by_running_too_long() {
    let mut stand = Stand::without_agent().await;
    let (first, second) = (script(&stand.sandbox, "first", "cat \"$1\""), script(&stand.sandbox, "second", ". ./does"));
    stand.sandbox.write("the news", "fine\nERROR: no GPU\n");
    stand.sandbox.write("does", "echo ERROR; exit 1");
    stand.start_agent(&[
        ("yarn.nodemanager.health-checker.scripts", "script,slow"),
        ("yarn.nodemanager.health-checker.run-before-startup", "true"),
        ("yarn.nodemanager.health-checker.interval-ms", "50"),
        ("yarn.nodemanager.health-checker.script.path", &first),
        ("yarn.nodemanager.health-checker.script.opts", "the news"),
        ("yarn.nodemanager.health-checker.slow.path", &second),
        ("yarn.nodemanager.health-checker.slow.timeout-ms", "2000"),
    ]);
    let report = stand.registration(0).report.unwrap().unhealthy.unwrap();
    assert_eq!(report, "health check script: fine ERROR: no GPU (see yarn.nodemanager.health-checker.script.path)");

    stand.sandbox.write("the news", "no ERROR here");
    becomes(&stand, None);
    stand.sandbox.write("does", "sleep 600 & sleep 600");
    becomes(&stand, Some("Node health script timed out"));
    stand.sandbox.write("does", "");
    becomes(&stand, None);
    until("what it left has been killed", || stand.processes().is_empty());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn memory_pressure_takes_a_node_out_until_the_limit_is_raised() {
    let key = "heddle.plugins.health.pressure.settings.max-memory-percent";
    let stand = Stand::new(&[(key, "0.001")]).await;
    becomes(&stand, Some("the percentage of memory in use is"));
    stand.write_keys(&[(key, "100")]);
    becomes(&stand, None);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_agent_that_cannot_launch_takes_itself_out_blamelessly_and_returns() {
    let mut stand = Stand::without_agent().await;
    let shell_path = stand.sandbox.path("shell");
    stand.start_agent(&[("heddle.plugins.executor.default.settings.shell", shell_path.to_str().unwrap())]);
    assert_exit(&stand.run(&id(2), shell("true")).await, -100, "which the executor needs, is missing");
    becomes(&stand, Some("/shell\", which the executor needs, is missing"));
    assert!(stand.unhealthy().unwrap().ends_with("as planned by the bundled executor plugin default"));
    symlink("/bin/sh", shell_path).unwrap();
    becomes(&stand, None);

    let no_path = heddle_proto::v1::Launch { env: [("PATH".into(), "/nowhere".into())].into(), ..argv(&["true"]) };
    assert_eq!(stand.run(&id(3), no_path).await.status, 127, "a job's own mistake is not the node's");
    assert_eq!(stand.unhealthy(), None);

    let store = stand.sandbox.path("data/state/applications");
    fs::remove_dir_all(&store).unwrap();
    stand.sandbox.write(&store, "");
    assert_exit(&stand.run(&id_in(2), shell("true")).await, -100, "cannot write its state");
    becomes(&stand, Some("cannot write its state"));
    fs::remove_file(store).unwrap();
    becomes(&stand, None);
    assert_eq!(stand.run(&id_in(3), shell("true")).await.status, 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn undoing_an_executors_change_brings_back_a_node_that_lacked_its_program() {
    let stand = Stand::new(&[("heddle.plugins.executor.default.settings.shell", "/no/such/shell")]).await;
    let exit = stand.run(&id(2), shell("true")).await;
    assert_exit(&exit, -100, &format!("(planned by the bundled executor plugin default, on the node {})", stand.node));
    becomes(&stand, Some("is missing"));
    stand.write_keys(&[]);
    becomes(&stand, None);
    assert_eq!(stand.run(&id(3), shell("true")).await.status, 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn each_check_is_reported_by_name_and_digest_and_an_overruled_one_stops_no_launch() {
    let mut stand = Stand::without_agent().await;
    let component = fs::read(fixture("health")).unwrap();
    stand.sandbox.write("conf/plugins/fans.wasm", &component);
    let keys = [
        ("heddle.plugins.health.fans.settings.complaint", "too hot"),
        ("yarn.nodemanager.disk-health-checker.min-free-space-per-disk-mb", "1e12"),
    ];
    let report = stand.next_agent(&keys).report.unwrap();
    let [fans, disks] = &report.complaints[..] else { panic!("{report:?}") };
    assert_eq!((&*fans.check, &fans.digest, &*disks.check), ("fans", &heddle_runtime::digest(&component), "disks"));
    assert_eq!(fans.report, "health check fans: too hot (see heddle.plugins.health.fans.settings)");
    assert_eq!((&report.unready, report.unhealthy()), (&None, &*format!("{}; {}", fans.report, disks.report)));
    assert_eq!(stand.run(&id(2), shell("true")).await.status, 0, "every folder is set aside");
}
