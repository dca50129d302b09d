//! Containers that run in images: fetching an image, describing the container to crun or runc, and starting that.

mod bundle;
mod image;
mod registry;
mod runtime;

pub use bundle::{Description, write_bundle};
pub use image::{Manifest, resolve, unpack};
pub use runtime::{Container, RUNTIME_KEY, find_runtime};
