//! Lists the files that the binary carries for authors: the WIT, the Rust SDK, the templates, and the bindings for C
//! and Go, which are generated here so that an author needs no generator.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use wit_bindgen_core::Files;
use wit_bindgen_core::wit_parser::Resolve;

const KINDS: [&str; 9] =
    ["scheduler", "order", "placement", "health", "executor", "fit", "victim", "admission", "launch"];
/// It has all of a scheduler's optional exports, which the SDKs serve.
const SCHEDULER_WORLD: &str = "fitting-scheduler-plugin";

/// Adds each file beneath `dir` under a name that starts with `prefix`.
fn walk(dir: &Path, prefix: &str, found: &mut Vec<(String, PathBuf)>) -> Result<(), Box<dyn Error>> {
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let name = format!("{prefix}/{}", entry.file_name().display());
        match entry.file_type()?.is_dir() {
            true => walk(&entry.path(), &name, found)?,
            false => found.push((name, entry.path())),
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let sdk = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../../plugin-sdk");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut found = Vec::new();
    for folder in ["wit", "src", "languages", "templates"] {
        println!("cargo::rerun-if-changed=../../plugin-sdk/{folder}");
        walk(&sdk.join(folder), folder, &mut found)?;
    }

    println!("cargo::rustc-env=SCHEDULER_WORLD={SCHEDULER_WORLD}");

    let interfaces = interfaces(&sdk)?;
    let c = wit_bindgen_c::Opts {
        no_object_file: true,
        rename_world: Some("bindings".into()),
        autodrop_borrows: wit_bindgen_c::Enabled::Yes,
        // Without this, each name would start with `heddle_plugin_`.
        rename: interfaces.iter().map(|name| (format!("heddle:plugin/{name}@1.0.0"), name.replace('-', "_"))).collect(),
        ..Default::default()
    };
    let go = wit_bindgen_go::Opts {
        format: wit_bindgen_go::Format::False,
        pkg_name: Some("policy/build/bindings".into()),
        export_pkg_name: Some("policy".into()),
        ..Default::default()
    };
    for kind in KINDS {
        for (language, mut generator) in [("c", c.build()), ("go", go.build())] {
            let (mut resolve, mut files) = (Resolve::new(), Files::default());
            let (package, _) = resolve.push_dir(sdk.join("wit"))?;
            let world = if kind == "scheduler" { SCHEDULER_WORLD.into() } else { format!("{kind}-plugin") };
            let world = resolve.select_world(&[package], Some(&world))?;
            generator.generate(&mut resolve, world, &mut files)?;
            for (name, content) in files.iter() {
                let name = format!("bindings/{language}/{kind}/{name}");
                let path = out.join(&name);
                fs::create_dir_all(path.parent().ok_or("no folder")?)?;
                fs::write(&path, with_own_go_packages(str::from_utf8(content)?, &interfaces))?;
                found.push((name, path));
            }
        }
    }

    found.sort();
    let mut list = String::from("&[\n");
    for (name, path) in found {
        writeln!(list, "({name:?}, include_str!({path:?})),")?;
    }
    Ok(fs::write(out.join("embedded.rs"), list + "]")?)
}

/// Points generated Go at the packages in `plugin-sdk/languages/go`, so that a build downloads nothing.
fn with_own_go_packages(source: &str, interfaces: &[String]) -> String {
    let source = source.replace("go.bytecodealliance.org/pkg/wit/", "policy/build/wit/");
    interfaces.iter().fold(source, |source, interface| {
        let package = format!("export_heddle_plugin_{}", interface.replace('-', "_"));
        source.replace(&format!("\"policy/{package}\""), &format!("{package} \"policy/build/heddle\""))
    })
}

fn interfaces(sdk: &Path) -> Result<Vec<String>, Box<dyn Error>> {
    let mut resolve = Resolve::new();
    let (package, _) = resolve.push_dir(sdk.join("wit"))?;
    Ok(resolve.packages[package].interfaces.keys().cloned().collect())
}
