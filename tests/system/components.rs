//! The `wasi` executor, with a real component.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use heddle_proto::v1;
use heddle_proto::v1::local_resource::{Kind, Visibility};
use heddle_test_support::agent::sources::{local, tar, with};
use heddle_test_support::agent::stand::{Stand, argv, assert_exit, id, shell, size};
use heddle_test_support::{Sandbox, fixture};
use heddle_token::ContainerClaim;

use crate::needs::{address_of, agent_of_nobody, claim, privileged, start_with};

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_component_has_only_its_folder_and_its_memory() {
    let stand =
        Stand::new(&[("heddle.plugins.executor.allow", "wasi"), ("yarn.nodemanager.pmem-check-enabled", "false")])
            .await;
    let (task, outside) = (fixture("task"), stand.sandbox.write("outside", "secret"));
    let [component, input] =
        [&task, &stand.sandbox.write("input", "text")].map(|path| local(path, Kind::File, Visibility::Private));
    let mut number = 1;
    let mut run = async |executor: &str, launch| {
        number += 1;
        let launch =
            with(v1::Launch { executor: executor.into(), ..launch }, &[("task", &component), ("input", &input)]);
        stand.run_as(ContainerClaim { size: size(64, 0), ..stand.claim(&id(number)) }, launch).await
    };

    let words = ["task", "read", "input", "../../../../../../../outside", outside.to_str().unwrap()];
    assert_eq!(run("wasi", argv(&words)).await, (v1::Exit::default(), "text\nrefused\nrefused\n".into()));
    // The loader of a native program would print for this variable, as it would load code for `LD_PRELOAD`.
    let env = [("LD_SHOW_AUXV".into(), "1".into())].into();
    assert_eq!(run("wasi", v1::Launch { env, ..argv(&["task", "read", "input"]) }).await.1, "text\n");
    assert_eq!(run("wasi", argv(&["task", "variable", "USER"])).await.1, "alice\n");
    assert_eq!(run("wasi", argv(&["task", "listen"])).await.1, "refused\n");
    assert_eq!(run("wasi", argv(&["task", "take", "32"])).await.0, v1::Exit::default());
    assert_exit(&run("wasi", argv(&["task", "take", "100"])).await.0, -104, " MB of 64 MB physical memory used");
    assert_exit(&run("wasi", argv(&["task", "fail"])).await.0, 1, "non-zero exit code 1");
    assert_exit(&run("wasi", argv(&["task", "trap"])).await.0, 134, "unreachable");
    assert_exit(&run("wasi", argv(&["input"])).await.0, 126, "not a WebAssembly component");
    assert_exit(&run("wasi", argv(&[task.to_str().unwrap()])).await.0, 126, "not among the container's resources");
    assert_exit(&run("wasi", shell("task")).await.0, -1000, "has no shell");
    assert_exit(&run("linux", argv(&["true"])).await.0, -1000, "does not allow the executor \"linux\"");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_components_files_are_never_read_with_the_agents_rights() {
    for (agent_uid, cause) in [(0, "Permission denied"), (65534, "not publicly accessible")] {
        let Some(mut stand) = privileged().await else { return };
        let mut _agent = None;
        if agent_uid == 0 {
            start_with(&mut stand, "linux", &[("heddle.plugins.executor.allow", "wasi")]);
        } else {
            let keys = [("heddle.security.users", "daemon"), ("heddle.plugins.executor.use", "wasi")];
            stand.node = address_of(_agent.insert(agent_of_nobody(&stand, &keys)));
            stand.registration(0);
        }
        let [secret, archive] =
            [("secret", b"secret".to_vec()), ("secret.tar", tar(&[("inner", "secret")]))].map(|(name, content)| {
                let path = stand.sandbox.write(name, content);
                fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
                std::os::unix::fs::chown(&path, Some(agent_uid), None).unwrap();
                path
            });
        let link = stand.sandbox.path("link");
        symlink(&secret, &link).unwrap();
        let component =
            local(&stand.sandbox.write("task", fs::read(fixture("task")).unwrap()), Kind::File, Visibility::Private);

        let mut number = 1;
        let mut read = async |path, kind| {
            number += 1;
            let launch = v1::Launch { executor: "wasi".into(), ..argv(&["task", "read", "input"]) };
            let launch = with(launch, &[("task", &component), ("input", &local(path, kind, Visibility::Private))]);
            stand.run_as(claim(&stand, "daemon", number, 256), launch).await
        };
        let open = stand.sandbox.write("open", "text");
        assert_eq!(read(&open, Kind::File).await, (v1::Exit::default(), "text\n".into()));
        for (path, kind) in [(&secret, Kind::File), (&link, Kind::File), (&archive, Kind::Archive)] {
            assert_exit(&read(path, kind).await.0, -1000, cause);
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_launch_plugin_gives_a_component_variables_but_no_wrapper() {
    let mut stand = Stand::without_agent().await;
    for name in ["sets", "wraps"] {
        stand.sandbox.write(format!("conf/plugins/{name}.wasm"), fs::read(fixture("launch")).unwrap());
    }
    stand.next_agent(&[
        ("heddle.plugins.executor.use", "wasi"),
        // The loader of the process around the component would print for the second.
        ("heddle.plugins.launch.sets.settings.set-env", "UNDER={executor},LD_SHOW_AUXV=1"),
        ("heddle.plugins.launch.wraps.grants", "wrap:*"),
        ("heddle.plugins.launch.wraps.settings.wrap", "/bin/echo"),
        ("heddle.plugins.launch.wraps.settings.only-user", "bob"),
    ]);
    let task = local(&fixture("task"), Kind::File, Visibility::Private);
    let launch = with(argv(&["task", "variable", "UNDER"]), &[("task", &task)]);
    assert_eq!(stand.run_as(claim(&stand, "alice", 2, 256), launch.clone()).await.1, "wasi\n");
    let (exit, stdout) = stand.run_as(claim(&stand, "bob", 2, 256), launch).await;
    assert_exit(&exit, -1000, "the wrapper would run outside its sandbox");
    assert_eq!(stdout, "");
}

#[test]
fn a_user_runs_a_component_with_one_command() {
    let (sandbox, file) = (Sandbox::new(), format!("{}#t.wasm", fixture("task").display()));
    sandbox.write("input", "text");
    let output = sandbox.heddle(&[
        "run",
        "--executor",
        "wasi",
        "--file",
        &file,
        "--file",
        "input",
        "--",
        "t.wasm",
        "read",
        "input",
    ]);
    assert!(output.success().ends_with("text\n"));
}
