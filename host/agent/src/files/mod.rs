//! Localization: fetching the files that containers ask for, and keeping them for the next.

mod archive;
mod cache;
mod fetch;
mod request;
mod tree;

pub use archive::{Rules, unpack_tar};
pub use cache::{Cache, Held, Key, Scope, Staging};
pub use fetch::{download, open_source};
pub use request::{Linked, link_all, localize};
pub use tree::Tree;
