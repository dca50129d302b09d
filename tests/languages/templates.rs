//! What `heddle plugin new` makes.

use std::fs;
use std::path::{Path, PathBuf};

use heddle_test_support::{Sandbox, source};

use crate::{author, with_tools};

const KINDS: [&str; 5] = ["scheduler", "order", "placement", "health", "executor"];
pub const HOOKS: [&str; 4] = ["fit", "victim", "admission", "launch"];

pub fn new(language: &str, kind: &str) -> PathBuf {
    new_named(&format!("{language}-{kind}"), language, kind)
}

/// The project stays, for `lint`.
pub fn new_named(name: &str, language: &str, kind: &str) -> PathBuf {
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("languages").join(name);
    let _ = fs::remove_dir_all(&dir);
    author(&["new", "--kind", kind, "--lang", language], &dir);
    if language == "rust" {
        // The same versions as have been built already.
        fs::copy(source("Cargo.lock"), dir.join("Cargo.lock")).unwrap();
    }
    dir
}

pub fn passes_its_tests(dir: &Path) {
    let report = author(&["test", "--seed", "1"], dir);
    let manifest = fs::read_to_string(dir.join("plugin.toml")).unwrap();
    let cases = manifest.matches("[[test]]").count();
    // Beside the contract, a scheduler is checked for slow turns, starved users and blocked gangs.
    let checks = if manifest.contains("kind = \"scheduler\"") { 4 } else { 1 };
    assert!(cases > 0 && report.lines().filter(|line| line.starts_with("ok ")).count() == checks + cases, "{report}");
}

fn all_kinds_pass(language: &str) {
    KINDS.iter().chain(&HOOKS).for_each(|kind| passes_its_tests(&new(language, kind)));
}

#[test]
fn the_rust_templates_work() {
    all_kinds_pass("rust");
}

#[test]
fn the_c_templates_work() {
    all_kinds_pass("c");
}

#[test]
fn the_go_templates_work() {
    all_kinds_pass("go");
}

#[test]
fn the_javascript_templates_work() {
    all_kinds_pass("js");
}

/// Each has an interpreter of its own to compile. `lint` checks them all, `matrix` runs those of the hooks, and the
/// examples run as a placement and a fit.
#[test]
fn the_python_scheduler_template_works() {
    HOOKS.iter().for_each(|kind| drop(new("python", kind)));
    passes_its_tests(&KINDS.map(|kind| new("python", kind))[0]);
}

#[test]
fn the_other_python_templates_and_the_native_rust_tests_work() {
    let sandbox = Sandbox::new();
    for kind in KINDS {
        let [python, rust] = ["python", "rust"].map(|language| {
            author(&["new", "--kind", kind, "--lang", language], &sandbox.path(format!("{language}-{kind}")));
            sandbox.path(format!("{language}-{kind}"))
        });
        passes_its_tests(&python);
        let output = with_tools(sandbox.program("cargo").arg("test").current_dir(rust)).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
    }
}

#[test]
fn a_missing_tool_is_named_with_the_way_to_get_it() {
    let sandbox = Sandbox::new();
    for (language, tool, remedy) in [
        ("rust", "cargo", "rustup.rs"),
        ("c", "zig", "pip install ziglang"),
        ("go", "go", "go.dev"),
        ("python", "componentize-py", "pip install componentize-py"),
        ("js", "componentize-qjs", "npm install"),
    ] {
        sandbox.heddle(&["plugin", "new", "--kind", "order", "--lang", language, language]).success();
        let mut build = sandbox.command(&["plugin", "build", language]);
        let refusal =
            heddle_test_support::Process::spawn(&sandbox, build.env("PATH", sandbox.path("tmp"))).wait().refusal();
        assert!(refusal.contains(&format!("`{tool}` is not on the PATH")) && refusal.contains(remedy), "{refusal}");
    }
}
