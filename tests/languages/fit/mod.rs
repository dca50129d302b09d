//! Holds each SDK's view to the host's ledger, and its copy of the rule for whether an ask may use a node to the
//! host's, which is `heddle_core::fit`.
//!
//! In each turn, a probe in each language reports sums of what its view shows. It then proposes every ask on every
//! node, and fails unless its SDK foretold the ledger's answer.

mod figures;
mod world;

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use heddle_test_support::source;

use self::world::Probe;
use crate::{author, templates};

/// Builds the probe in place of the template's `policy_file`.
fn probe(language: &str, policy_file: &str) -> Probe {
    let dir = templates::new_named(&format!("{language}-probe"), language, "scheduler");
    let probe = source("tests/languages/fit/probe").with_extension(Path::new(policy_file).extension().unwrap());
    fs::copy(probe, dir.join(policy_file)).unwrap();
    author(&["build"], &dir);
    Probe::load(&dir.join(format!("build/{language}-probe.wasm")))
}

static PYTHON: LazyLock<Probe> = LazyLock::new(|| probe("python", "policy.py"));

#[test]
fn the_rust_sdk_agrees_with_the_host() {
    probe("rust", "src/lib.rs").play();
}

#[test]
fn the_c_sdk_agrees_with_the_host() {
    probe("c", "policy.c").play();
}

#[test]
fn the_go_sdk_agrees_with_the_host() {
    probe("go", "policy.go").play();
}

#[test]
fn the_javascript_sdk_agrees_with_the_host() {
    probe("js", "policy.js").play();
}

#[test]
fn the_python_sdk_agrees_with_the_host() {
    PYTHON.play();
}

#[test]
fn a_python_fault_is_summed_up_by_its_exception() {
    let problem = PYTHON.problem_with("look-up", "team");
    assert!(problem.contains("KeyError: 'team'") && problem.contains("policy.py, line"), "{problem}");
    assert!(!problem.contains("Traceback"), "{problem}");
}
