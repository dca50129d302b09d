//! The messages and gRPC services of Heddle's native API, generated from `heddle/v1/*.proto`.
//!
//! Messages gain fields from one release to the next, so end each struct literal with `..Default::default()`.

mod application;
mod launch;
mod reason;
mod shadow;

#[allow(clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("heddle.v1");
}

/// All of `heddle/v1` as an encoded `google.protobuf.FileDescriptorSet`, as gRPC's reflection serves it.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The binary metadata key of the caller's user name, in UTF-8.
pub const USER_KEY: &str = "heddle-user-bin";

/// The binary metadata key of an encoded [`v1::Token`].
pub const TOKEN_KEY: &str = "heddle-token-bin";
