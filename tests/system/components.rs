//! The `wasi` executor, with a real component.

use std::process::Command;

use heddle_proto::v1;
use heddle_proto::v1::local_resource::{Kind, Visibility};
use heddle_token::ContainerClaim;

use crate::harness::Sandbox;
use crate::needs::{repository, succeed};
use crate::sources::{local, with};
use crate::stand::{Stand, argv, assert_exit, id, shell, size};

fn task() -> std::path::PathBuf {
    succeed(Command::new(repository().join("plugins/build")).arg("--fixtures"));
    repository().join("target/fixtures/task/scripted.wasm")
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_component_has_only_its_folder_and_its_memory() {
    let stand =
        Stand::new(&[("heddle.plugins.executor.allow", "wasi"), ("yarn.nodemanager.pmem-check-enabled", "false")])
            .await;
    let (task, outside) = (task(), stand.sandbox.write("outside", "secret"));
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

#[test]
fn a_user_runs_a_component_with_one_command() {
    let (sandbox, file) = (Sandbox::new(), format!("{}#t.wasm", task().display()));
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
