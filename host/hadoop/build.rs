//! Compiles YARN's messages with `protox`, so that a build needs no `protoc`.

const PROTOCOLS: &[&str] = &["admin", "client", "containers", "master", "tokens", "tracker"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../../proto/hadoop");
    let descriptors = protox::compile(PROTOCOLS.iter().map(|name| format!("hadoop/{name}.proto")), ["../../proto"])?;
    tonic_prost_build::Config::new().compile_fds(descriptors)?;
    Ok(())
}
