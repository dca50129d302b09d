//! Owns what the tests fetch, and the network in which they run.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, thread};

/// Set for a test that already has its own network.
const INSIDE: &str = "HEDDLE_TEST_ISOLATED";

/// A path within the repository.
pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path).canonicalize().unwrap()
}

/// The folder of one of the things that `tests/hadoop/fetch` knows.
pub fn tool(name: &str) -> String {
    let output = Command::new(source("tests/hadoop/fetch")).arg(name).output().unwrap();
    assert!(output.status.success(), "cannot fetch {name}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// Fetches `tools`, and runs the calling test again on a host named `localhost` that has only a loopback network. There
/// every default port is free, and nothing can reach the JVMs that listen on every interface.
pub fn isolated(tools: &[&str], test: impl FnOnce()) {
    if env::var_os(INSIDE).is_some() {
        return test();
    }
    tools.iter().for_each(|name| _ = tool(name));
    let mut command = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        command.arg("--map-root-user");
    }
    let script = r#"PATH=$PATH:/usr/sbin ip link set lo up && hostname localhost && exec "$@""#;
    command.args(["--net", "--uts", "sh", "-c", script, "sh"]).arg(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap()]).env(INSIDE, "1").env("JAVA_HOME", java_home());
    command.env("KRB5_CONFIG", source("tests/hadoop/krb5.conf")).env("KRB5CCNAME", "MEMORY:");
    let output = command.output().expect("cannot run `unshare`");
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
