//! Containers that run in images: fetching an image, describing the container to crun or runc, and starting that.

mod bundle;
#[cfg(test)]
mod damaged_json;
mod image;
mod logins;
mod network;
mod registry;
mod runtime;
mod seccomp;
mod settings;

pub use bundle::{Description, write_bundle};
pub use heddle_registry::Logins;
pub use image::{Manifest, resolve, unpack};
pub use logins::{CLIENT_CONFIG_VARIABLE, logins_in_credentials, logins_in_file};
pub use network::NetworkError;
pub use runtime::{Container, RuntimeError, remove_bundle};
pub use settings::Settings;
