//! `heddle sim`.

mod formats;
mod plugins;
mod recording;
mod runs;

use heddle_test_support::{Output, Sandbox, fixture};
use serde_json::{Value, json};

const TWO_SLOTS: [&str; 6] = ["--nodes", "1", "--memory", "2g", "--vcores", "2"];

fn run(sandbox: &Sandbox, args: &[impl AsRef<str>]) -> Output {
    sandbox.heddle(&Vec::from_iter(["sim", "run", "--json"].into_iter().chain(args.iter().map(AsRef::as_ref))))
}

#[track_caller]
fn play(sandbox: &Sandbox, args: &[impl AsRef<str>]) -> Value {
    run(sandbox, args).json()
}

/// For a command that gives its results, and then fails. Also gives its last line of error.
#[track_caller]
fn failure(sandbox: &Sandbox, args: &[impl AsRef<str>]) -> (Value, String) {
    let output = run(sandbox, args);
    assert!(output.code > 0 && !output.stdout.is_empty(), "{output:?}");
    (serde_json::from_str(&output.stdout).unwrap(), output.stderr.lines().last().unwrap().into())
}

/// Copies the scripted plugin of this kind to a file that is named after the kind, and gives that file's name.
fn plugin(sandbox: &Sandbox, kind: &str) -> String {
    let file = format!("{kind}.wasm");
    std::fs::copy(fixture(kind), sandbox.path(&file)).unwrap();
    file
}

/// A job with these fields, whose tasks take 1 GiB each.
fn job(mut fields: Value, run_ms: &[u64]) -> Value {
    fields["tasks"] = json!([{ "size": { "memory_mb": 1024, "vcores": 1 }, "run_ms": run_ms }]);
    fields
}

/// Writes the file `trace`.
fn recording(sandbox: &Sandbox, mut header: Value, jobs: &[Value]) {
    header["heddle_recording"] = 2.into();
    sandbox.write("trace", String::from_iter([&header].into_iter().chain(jobs).map(|line| format!("{line}\n"))));
}
