//! How a daemon listens and serves gRPC, and how it reads a call's metadata. Knows no particular service.

mod connection;
mod listen;
mod metadata;
mod serve;

use std::time::{SystemTime, UNIX_EPOCH};

pub use listen::{address, listen};
pub use metadata::{token, user};
pub use serve::serve;

/// The largest message in either direction. Each service applies it to itself.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;

/// The wall clock, as the API gives times: in milliseconds since 1970.
pub fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}
