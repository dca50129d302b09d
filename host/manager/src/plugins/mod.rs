//! The plugins that are installed through the manager: their history, their way to the agents, and shadow runs.

mod catalog;
mod changes;
mod delivery;
mod history;
mod service;
mod shadow;

pub use catalog::{Catalog, is_record};
