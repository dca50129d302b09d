//! Compiles the protos with `protox`, so that a build needs no `protoc`.

const SERVICES: [&str; 10] = [
    "admin",
    "applications",
    "cluster",
    "containers",
    "inspection",
    "masters",
    "plugins",
    "queue_settings",
    "reservations",
    "tracker",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=heddle");
    let descriptors = protox::compile(SERVICES.map(|name| format!("heddle/v1/{name}.proto")), ["."])?;
    let folder = std::path::PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(folder.join("descriptors.bin"), protox::prost::Message::encode_to_vec(&descriptors))?;
    tonic_prost_build::configure().btree_map(".").compile_fds(descriptors)?;
    Ok(())
}
