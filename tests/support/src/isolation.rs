//! Owns the namespaces in which tests run servers on their default ports.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use crate::{Sandbox, fetch, source};

/// Set for a test that already has its own network. It holds the path at which every user can reach the repository.
pub(crate) const INSIDE: &str = "HEDDLE_TEST_ISOLATED";

/// An isolated test's machine has these accounts too, each with a group of its own.
const ACCOUNTS: [&str; 4] = ["ann", "bob", "boss", "oozie"];
const FIRST_UID: u32 = 61_000;

/// It is given the repository, a scratch folder, and the test's command.
const SETUP: &str = r#"set -e; PATH=$PATH:/usr/sbin ip link set lo up; hostname localhost
    mount --rbind "$1" "$2/repository"; mount --bind "$2/passwd" /etc/passwd; mount --bind "$2/group" /etc/group
    shift 2; exec "$@""#;

/// The id of one of the accounts, and of its group. Only a test that is really root can become it.
pub fn uid(account: &str) -> u32 {
    FIRST_UID + ACCOUNTS.iter().position(|own| *own == account).unwrap() as u32
}

/// Holds the files of users and groups, and an empty folder on which the test's namespace has the repository.
fn scratch() -> PathBuf {
    let folder = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o755)).tempdir().unwrap().keep();
    fs::create_dir(folder.join("repository")).unwrap();
    let users = ACCOUNTS.map(|name| format!("{name}:x:{0}:{0}::/nonexistent:/bin/sh\n", uid(name)));
    let groups = ACCOUNTS.map(|name| format!("{name}:x:{}:\n", uid(name)));
    for (name, lines) in [("passwd", users), ("group", groups)] {
        let machines = fs::read_to_string(Path::new("/etc").join(name)).unwrap();
        fs::write(folder.join(name), lines.concat() + &machines).unwrap();
    }
    folder
}

/// The folder of one of the things that `tests/hadoop/fetch` knows.
pub fn tool(name: &str) -> String {
    fetch("hadoop", &[name])
}

/// Whether this is the second run of a test that calls [`isolated`], which has no network.
pub fn is_isolated() -> bool {
    env::var_os(INSIDE).is_some()
}

/// Fetches `tools`, and runs the calling test again on a host named `localhost` that has only a loopback network. There
/// every default port is free, and nothing can reach the JVMs that listen on every interface.
pub fn isolated(tools: &[&str], test: impl FnOnce()) {
    if is_isolated() {
        return test();
    }
    tools.iter().for_each(|name| _ = tool(name));
    let mut command = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        command.arg("--map-root-user");
    }
    let (scratch, repository) = (scratch(), source(""));
    command.args(["--net", "--uts", "--mount", "--propagation", "private", "sh", "-c", SETUP, "sh"]);
    command.args([&repository, &scratch, &env::current_exe().unwrap()]);
    command.args(["--exact", thread::current().name().unwrap()]).env("JAVA_HOME", java_home());
    command.env(INSIDE, scratch.join("repository"));
    command.env("KRB5_CONFIG", source("tests/hadoop/krb5.conf")).env("KRB5CCNAME", "MEMORY:");
    let output = command.output().expect("cannot run `unshare`");
    // Not with all that is in it, in case a mount has outlived its namespace.
    fs::remove_dir(scratch.join("repository")).and_then(|()| fs::remove_dir_all(scratch)).unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(stdout.contains("test result: ok. 1 passed"), "{stdout}{stderr}");
}

fn java_home() -> PathBuf {
    let on_path = || {
        let java = env::split_paths(&env::var_os("PATH")?).find_map(|dir| dir.join("java").canonicalize().ok())?;
        Some(java.ancestors().nth(2)?.to_owned())
    };
    env::var_os("JAVA_HOME").map(PathBuf::from).or_else(on_path).unwrap_or_default()
}

/// A command that runs its arguments with mounts, processes, a host's name and a loopback network of their own. Every
/// default port is free there, and whatever they start ends with them, or after ten minutes.
pub fn isolated_command(sandbox: &Sandbox) -> Command {
    let mut command = sandbox.program("timeout");
    command.args(["--signal=KILL", "600", "unshare", "--net", "--uts", "--pid", "--kill-child", "--mount-proc"]);
    command.args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"));
    command.args(["sh", "-c", r#"PATH=$PATH:/usr/sbin ip link set lo up && exec "$@""#, "sh"]);
    command
}
