//! Builds plugins from source in each language, as their authors do, and runs them. `fetch` gets the toolchains.

mod examples;
mod fit;
mod manual;
mod matrix;
mod policies;
mod swaps;
mod templates;

use std::env;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use heddle_test_support::{Sandbox, fetch, source};

/// Gives `command` the toolchains, and the folder in which Rust's dependencies have been built already.
fn with_tools(command: &mut Command) -> &mut Command {
    static PATH: LazyLock<String> =
        LazyLock::new(|| format!("{}:{}", fetch("languages", &[]), env::var("PATH").unwrap()));
    command.env("PATH", &*PATH).env("CARGO_TARGET_DIR", source("target/wasm"))
}

/// Runs `heddle plugin` with the toolchains, for as long as they take, and gives its output. It must succeed.
fn author(args: &[&str], dir: &Path) -> String {
    let sandbox = Sandbox::new();
    let output = with_tools(sandbox.command(&["plugin"]).args(args).arg(dir)).output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{}: {stdout}{}", dir.display(), String::from_utf8_lossy(&output.stderr));
    stdout
}
