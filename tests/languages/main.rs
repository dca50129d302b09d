//! Builds plugins from source in each language, as their authors do, and runs them. `fetch` gets the toolchains.

#[path = "../bench/calls.rs"]
mod calls;
mod examples;
#[allow(dead_code, unused_imports)]
#[path = "../e2e/harness/mod.rs"]
mod harness;
#[allow(dead_code)]
#[path = "../bench/load.rs"]
mod load;
#[allow(dead_code)]
#[path = "../bench/manager.rs"]
mod manager;
#[allow(dead_code)]
#[path = "../bench/masters.rs"]
mod masters;
#[path = "../bench/nodes.rs"]
mod nodes;
mod swaps;
mod templates;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, str};

use harness::Sandbox;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// Gives `command` the toolchains, and the folder in which Rust's dependencies have been built already.
fn with_tools(command: &mut Command) -> &mut Command {
    static PATH: LazyLock<String> = LazyLock::new(|| {
        let fetched = Command::new(root().join("tests/languages/fetch")).output().unwrap();
        assert!(fetched.status.success(), "{}", String::from_utf8_lossy(&fetched.stderr));
        format!("{}:{}", str::from_utf8(&fetched.stdout).unwrap().trim(), env::var("PATH").unwrap())
    });
    command.env("PATH", &*PATH).env("CARGO_TARGET_DIR", root().join("target/wasm"))
}

/// Runs `heddle plugin` with the toolchains, for as long as they take, and gives its output. It must succeed.
fn author(args: &[&str], dir: &Path) -> String {
    let sandbox = Sandbox::new();
    let output = with_tools(sandbox.command(&["plugin"]).args(args).arg(dir)).output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{}: {stdout}{}", dir.display(), String::from_utf8_lossy(&output.stderr));
    stdout
}
