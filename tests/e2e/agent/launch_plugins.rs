//! What launch plugins may do to a plan, and whom the failure of a launch names.

use std::fs;

use heddle_proto::v1;
use heddle_proto::v1::plugin_delivery::{Assigned, Assignment, Data};
use heddle_test_support::agent::stand::{Reply, Stand, argv, assert_exit, id, shell};
use heddle_test_support::{Keys, eventually, fixture, until};
use heddle_token::ContainerClaim;

use super::restart::RECOVERY;

fn component(kind: &str) -> Vec<u8> {
    fs::read(fixture(kind)).unwrap()
}

/// An agent with a scripted launch plugin of each name, which has these settings and the grant `wrap:*`.
async fn with_plugins(plugins: &[(&str, Keys<'_>)]) -> Stand {
    let (mut stand, mut keys) = (Stand::without_agent().await, Vec::new());
    for (name, settings) in plugins {
        stand.sandbox.write(format!("conf/plugins/{name}.wasm"), component("launch"));
        keys.push((format!("heddle.plugins.launch.{name}.grants"), "wrap:*"));
        keys.extend(
            settings.iter().map(|(key, value)| (format!("heddle.plugins.launch.{name}.settings.{key}"), *value)),
        );
    }
    stand.next_agent(&Vec::from_iter(keys.iter().map(|(key, value)| (key.as_str(), *value))));
    stand
}

/// The digest of the plugin that kept the container from starting.
fn stopped_by(stand: &Stand, id: &str) -> String {
    eventually("its receipt comes", || {
        let mut receipts = stand.reports().into_iter().flat_map(|it| it.statements).flat_map(|it| it.receipts);
        receipts.find(|receipt| receipt.container.as_ref().unwrap().container_id == id).map(|it| it.stopped_by)
    })
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn each_plugin_adjusts_what_the_last_has_left() {
    let stand = with_plugins(&[
        ("a", &[("set-env", "THREADS={vcores},WHO={user}/{executor}"), ("wrap", "/usr/bin/env ORDER=inner")]),
        ("b", &[("set-env", "THREADS={$THREADS}0"), ("unset-env", "OWN"), ("wrap", "/usr/bin/env ORDER=outer MORE=1")]),
    ])
    .await;
    let line = "echo $THREADS $WHO ${OWN-unset} $ORDER $MORE";
    // The executor's shell is found even if the job's PATH does not lead to it.
    let env = [("OWN".into(), "set".into()), ("PATH".into(), "/nowhere".into())];
    for (number, launch) in [(2, shell(line)), (3, argv(&["/bin/sh", "-c", line]))] {
        let ran = stand.run_as(stand.claim(&id(number)), v1::Launch { env: env.clone().into(), ..launch }).await;
        assert_eq!(ran, (v1::Exit::default(), "10 alice/default unset inner 1\n".into()));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_launch_that_a_plugin_spoils_fails_and_names_the_plugin_and_the_node() {
    let cases: [(&str, Keys, i32, &str); 8] = [
        ("refuses", &[("fail", "not today")], -1000, "refused it: not today"),
        ("traps", &[("fault", "trap")], -1000, "failed: "),
        ("ungranted", &[("wrap", "/bin/echo"), ("undeclared", "true")], -1000, "the grant \"wrap:/bin/echo\""),
        ("renames", &[("set-env", "USER=root")], -1000, "cannot change the variable \"USER\""),
        ("injects", &[("set-env", "BASH_ENV=$(echo ran)")], -1000, "it would run code"),
        ("mounts", &[("mount", "/usr:/opt"), ("undeclared", "true")], -1000, "does not run in an image"),
        ("missing", &[("wrap", "/no/such/wrapper")], 127, "cannot run \"/no/such/wrapper\""),
        ("exits", &[("wrap", "/bin/false")], 1, "non-zero exit code 1"),
    ];
    // Each acts only on the user who has its name.
    let settings = cases.map(|(name, settings, ..)| [settings, &[("only-user", name)]].concat());
    let stand = with_plugins(&Vec::from_iter(cases.iter().zip(&settings).map(|(case, it)| (case.0, &it[..])))).await;
    let digest = heddle_runtime::digest(&component("launch"));
    for (app, (name, _, status, cause)) in (2..).zip(cases) {
        let id = format!("container_1_{app:04}_01_000002");
        let (exit, stdout) =
            stand.run_as(ContainerClaim { user: name.into(), ..stand.claim(&id) }, shell("echo ran")).await;
        for text in [cause, &format!("the launch plugin {name} "), &format!("on the node {})", stand.node)] {
            assert_exit(&exit, status, text);
        }
        assert_eq!((&*stdout, &*stopped_by(&stand, &id)), ("", if status == 1 { "" } else { &digest }), "{name}");
    }

    let exit = stand.run(&id(2), argv(&["/no/such/program"])).await;
    assert_eq!(exit.diagnostics, "cannot run \"/no/such/program\": file not found", "no plugin had a part in this");
    assert_eq!(stopped_by(&stand, &id(2)), "");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_launch_that_fails_through_an_executor_names_it_and_the_node() {
    let mut stand = Stand::without_agent().await;
    stand.sandbox.write("conf/plugins/mine.wasm", component("executor"));
    stand.next_agent(&[]);
    let digest = heddle_runtime::digest(&component("executor"));
    for (number, launch, status, stopper) in
        [(2, shell("true"), -1000, &*digest), (3, argv(&["/no/such/program"]), 127, ""), (4, argv(&["false"]), 1, "")]
    {
        let exit = stand.run(&id(number), launch).await;
        assert_exit(&exit, status, "the executor plugin mine ");
        assert_exit(&exit, status, &format!("on the node {})", stand.node));
        assert_eq!(stopped_by(&stand, &id(number)), stopper);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_saved_fault_of_each_kind_is_replayed_and_holds_no_secret() {
    for kind in ["health", "executor", "launch"] {
        let mut stand = Stand::without_agent().await;
        let file = stand.sandbox.write("conf/plugins/rogue.wasm", component(kind));
        stand.next_agent(&[(&format!("heddle.plugins.{kind}.rogue.settings.fault"), "trap")]);
        let env = [("DB_PASSWORD".into(), "hunter2".into())].into();
        stand.run(&id(2), v1::Launch { env, ..argv(&["true", "--token", "hunter2"]) }).await;

        let is_saved = |name: &String| name.starts_with(kind) && name.ends_with(".json");
        let saved = eventually("it is saved", || stand.names("data/faults").into_iter().find(is_saved));
        let saved = stand.sandbox.path("data/faults").join(saved);
        assert!(!fs::read_to_string(&saved).unwrap().contains("hunter2"), "{kind}");
        let replay =
            stand.sandbox.heddle(&["plugin", "test", "--replay", saved.to_str().unwrap(), file.to_str().unwrap()]);
        assert!(replay.code != 0 && replay.stdout.contains("it fails again"), "{kind}: {replay:?}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_restarted_agent_launches_nothing_before_it_has_its_plugins_and_their_data() {
    let keys = [
        RECOVERY,
        ("heddle.plugins.launch.feed.settings.data", "prices"),
        ("yarn.nodemanager.container-retry-minimum-interval-ms", "0"),
    ];
    let content = component("launch");
    let (kind, name, digest) = ("launch".into(), "feed".into(), heddle_runtime::digest(&content));
    let plugins = vec![Assigned { kind, name, digest, size_bytes: content.len() as u64, ..Default::default() }];
    let assignment = Some(Assignment { revision: 1, plugins, shadows: Vec::new() });
    let data = |version, text: &str| vec![Data { name: "prices".into(), version, text: Some(text.into()) }];
    let delivering = |delivery| v1::Orders { plugin_delivery: Some(delivery), ..Default::default() };

    let mut stand = Stand::without_agent().await;
    let first = v1::PluginDelivery { assignment: assignment.clone(), piece: Vec::new(), data: data(1, "old") };
    stand.mock(|mock| mock.replies.push_back(Reply::Orders(delivering(first).into())));
    stand.next_agent(&keys);
    let retry = Some(v1::Retry { max_retries: 1, ..Default::default() });
    let line = format!("echo ${{DATA-none}}; {}; exit 3", stand.sandbox.wait_for("go"));
    stand.start(&id(2), v1::Launch { retry, ..shell(&line) }).await.unwrap();
    stand.order(delivering(v1::PluginDelivery { piece: content, ..Default::default() }));
    until("it runs", || !stand.stdout(&id(2)).is_empty());
    assert_eq!(stand.reports().pop().unwrap().plugin_wish.unwrap().data, [("prices".into(), 1)].into());

    // The next agent finds it due to run again, while the manager keeps it waiting.
    stand.kill_agent();
    stand.sandbox.write("go", "");
    stand.mock(|mock| mock.replies.push_back(Reply::Hold));
    stand.next_agent(&keys);
    let journal = stand.sandbox.path("data/state/containers").join(id(2));
    until("it has failed once", || fs::read_to_string(&journal).unwrap().contains("Retrying"));
    stand.answer_with(delivering(v1::PluginDelivery { assignment, piece: Vec::new(), data: data(2, "new") }));
    assert_exit(&stand.exit(&id(2)), 3, "It was run 2 times");
    assert_eq!(stand.stdout(&id(2)), "old\nnew\n");
}
