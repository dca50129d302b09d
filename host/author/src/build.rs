//! Runs each language's toolchain.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};
use heddle_runtime::Kind;

use crate::component::{encode, encode_with_world, with_borrowed_parameters};
use crate::{Language, Project, embedded};

const RUST_TARGET: &str = "wasm32-unknown-unknown";

/// Finds the first of these commands that answers `probe`. Its error says how to get one.
fn tool(candidates: &[&[&str]], probe: &str, remedy: &str) -> anyhow::Result<Command> {
    let command = |words: &[&str]| {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).stdin(Stdio::null());
        command
    };
    let works = |words: &&&[&str]| command(words).arg(probe).output().is_ok_and(|output| output.status.success());
    match candidates.iter().find(works) {
        Some(words) => Ok(command(words)),
        None => bail!("`{}` is not on the PATH, or does not run; {remedy}", candidates[0][0]),
    }
}

impl Project {
    /// The toolchain's messages go to this process's standard error. Gives [`Project::component`].
    pub fn build(&self) -> anyhow::Result<PathBuf> {
        let source = self.dir.join(self.language.source_file());
        ensure!(source.is_file(), "{} is missing", source.display());
        self.write_sdk()?;
        // It has a name of its own until it is whole, since a daemon may be watching the folder.
        let scratch = tempfile::Builder::new().prefix(".work-").tempdir_in(self.dir.join("build"))?;
        let out = scratch.path().join("out.wasm");
        match self.language {
            Language::Rust => self.rust(&out),
            Language::C => self.c(&out),
            Language::Go => self.go(&out),
            Language::Python => self.python(&out),
            Language::JavaScript => self.javascript(&out),
        }?;
        let mut component = fs::read(&out)?;
        self.about.append_to(&mut component)?;
        fs::write(&out, component)?;
        fs::rename(out, self.component()).with_context(|| format!("cannot write {}", self.component().display()))?;
        Ok(self.component())
    }

    fn world(&self) -> String {
        match self.kind {
            Kind::Scheduler => env!("SCHEDULER_WORLD").into(),
            kind => format!("{kind}-plugin"),
        }
    }

    /// Gives its standard output.
    fn run(&self, command: &mut Command) -> anyhow::Result<String> {
        let program = command.get_program().display().to_string();
        let output = command.current_dir(&self.dir).stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("cannot run {program}"))?;
        ensure!(output.status.success(), "{program} could not build {} ({})", self.name, output.status);
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn rust(&self, out: &Path) -> anyhow::Result<()> {
        let remedy = "install Rust from https://rustup.rs";
        let mut cargo = tool(&[&["cargo"]], "--version", remedy)?;
        let mut rustc = tool(&[&["rustc"]], "--version", remedy)?;
        let library = self.run(rustc.args(["--print", "target-libdir", "--target", RUST_TARGET]))?;
        ensure!(
            Path::new(library.trim()).is_dir(),
            "Rust lacks its WebAssembly target; run `rustup target add {RUST_TARGET}`"
        );

        cargo.args(["rustc", "--lib", "--crate-type", "cdylib", "--profile", "plugin", "--target", RUST_TARGET]);
        let messages = self.run(cargo.arg("--message-format=json-render-diagnostics"))?;
        let built = messages.lines().rev().find_map(|line| {
            let message: serde_json::Value = serde_json::from_str(line).ok()?;
            let mut files = message["filenames"].as_array()?.iter().filter_map(serde_json::Value::as_str);
            files.find(|file| file.ends_with(".wasm")).map(PathBuf::from)
        });
        encode(&fs::read(built.context("cargo made no .wasm file")?)?, out)
    }

    fn c(&self, out: &Path) -> anyhow::Result<()> {
        let remedy = "Zig's C compiler is needed; run `pip install ziglang`, or see https://ziglang.org/download";
        let mut zig = tool(&[&["zig"], &["python-zig"], &["python3", "-m", "ziglang"]], "version", remedy)?;
        zig.args([
            "cc",
            "--target=wasm32-wasi",
            "-mexec-model=reactor",
            "-O2",
            "-g0",
            "-Wall",
            "-Ibuild",
            "-Wl,-z,stack-size=1048576",
            "-o",
        ])
        .arg(out);
        for folder in [self.dir.clone(), self.dir.join("build")] {
            let files = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
            let mut sources: Vec<_> = files.filter(|path| path.extension().is_some_and(|it| it == "c")).collect();
            sources.sort();
            zig.args(sources);
        }
        self.run(&mut zig)?;
        encode_with_world(out, &self.world())
    }

    fn go(&self, out: &Path) -> anyhow::Result<()> {
        let mut go = tool(&[&["go"]], "version", "install Go 1.25 or later from https://go.dev/dl")?;
        go.env("GOOS", "wasip1").env("GOARCH", "wasm");
        go.args(["build", "-buildmode=c-shared", "-buildvcs=false", "-trimpath", "-ldflags=-checklinkname=0", "-o"]);
        self.run(go.arg(out))?;
        encode_with_world(out, &self.world())
    }

    fn python(&self, out: &Path) -> anyhow::Result<()> {
        let componentize = || {
            let mut command = tool(&[&["componentize-py"]], "--version", "run `pip install componentize-py`")?;
            command.args(["--quiet", "--wit-path", "build/wit", "--world", &self.world()]);
            anyhow::Ok(command)
        };
        // For editors and type checkers alone. The tool will not write over earlier ones.
        let _ = fs::remove_dir_all(self.dir.join("build/bindings"));
        self.run(componentize()?.args(["bindings", "build/bindings"]))?;
        let entry = format!("heddle_{}", self.kind);
        self.run(componentize()?.args(["componentize", "-p", ".", "-p", "build", &entry, "-o"]).arg(out)).map(drop)
    }

    fn javascript(&self, out: &Path) -> anyhow::Result<()> {
        let local = self.dir.join("node_modules/.bin/componentize-qjs").display().to_string();
        let remedy = "run `npm install --global componentize-qjs`";
        let mut componentize = tool(&[&["componentize-qjs"], &[&local]], "--help", remedy)?;
        // The tool never lets go of a borrowed handle, which traps. So it is told that the exports' handles are owned,
        // the SDK disposes of them, and the component's types are then put right. The core code is the same either way.
        let wit = out.with_file_name("wit");
        fs::create_dir(&wit)?;
        for (name, text) in embedded::folder("wit") {
            let owned = |text: String, handle: &str| text.replace(&format!("borrow<{handle}>"), handle);
            fs::write(wit.join(name), ["round", "plan", "adjustment"].into_iter().fold(text.to_owned(), owned))?;
        }
        componentize.args(["--sync", "--world", &self.world(), "--module-root", ".", "--wit"]).arg(wit);
        self.run(componentize.arg("--js").arg(format!("build/{}.js", self.kind)).arg("--output").arg(out))?;
        Ok(fs::write(out, with_borrowed_parameters(&fs::read(out)?)?)?)
    }
}
