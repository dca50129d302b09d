//! A client of OCI registries: the agent pulls images with it, and `heddle plugin` pushes and pulls plugins.
//!
//! It reads no file and no config, and knows neither what a layer holds nor whether that is to be trusted.

pub mod artifact;
mod error;
mod logins;
mod reference;
mod repository;

pub use error::Error;
pub use logins::{Logins, LoginsError};
pub use reference::Reference;
pub use repository::{Access, Repository, document};
