//! Compiles the envelope's messages with `protox`, so that a build needs no `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../../proto/hadoop/ipc.proto");
    tonic_prost_build::Config::new().compile_fds(protox::compile(["hadoop/ipc.proto"], ["../../proto"])?)?;
    Ok(())
}
