//! What a release promises: its packages install, its manual is true, and nothing that was released has changed.

mod compat;
#[allow(dead_code, unused_imports)]
#[path = "../e2e/harness/mod.rs"]
mod harness;
mod install;
mod keys;
mod manual;
mod packages;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use harness::Sandbox;

/// A path within the repository.
fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().join(path)
}

#[track_caller]
fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(&path).unwrap_or_else(|cause| panic!("{}: {cause}", path.as_ref().display()))
}

/// Every file beneath `dir`, sorted.
fn files_in(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).unwrap_or_else(|cause| panic!("{}: {cause}", dir.display()));
    let each = |path: PathBuf| if path.is_dir() { files_in(&path) } else { vec![path] };
    let mut files: Vec<_> = entries.flat_map(|entry| each(entry.unwrap().path())).collect();
    files.sort();
    files
}

/// Runs it for as long as it takes, and gives its stdout.
#[track_caller]
fn succeed(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?}: {}\n{stdout}{stderr}", output.status);
    stdout.into_owned()
}

/// A command that runs its arguments with mounts, processes, a host's name and a loopback network of their own. Every
/// default port is free there, and whatever they start ends with them, or after ten minutes.
fn isolated(sandbox: &Sandbox) -> Command {
    let mut command = sandbox.program("timeout");
    command.args(["--signal=KILL", "600", "unshare", "--net", "--uts", "--pid", "--kill-child", "--mount-proc"]);
    command.args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"));
    command.args(["sh", "-c", r#"PATH=$PATH:/usr/sbin ip link set lo up && exec "$@""#, "sh"]);
    command
}

/// Runs a job on the embedded cluster of a `heddle` other than the one that Cargo has built.
#[track_caller]
fn runs_a_job(sandbox: &Sandbox, heddle: &Path) {
    let stdout = succeed(sandbox.program(heddle).args(["run", "-n", "2", "--", "sh", "-c", "echo in $CONTAINER_ID"]));
    assert_eq!(stdout.matches("in container_").count(), 2, "{stdout}");
}
