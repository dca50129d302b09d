//! Runs plugins under Wasmtime: finds them, limits them, contains their faults and swaps them.
//!
//! It is the only crate that knows the WIT. It starts no task and opens no socket: [`Policies`] is driven by whoever
//! owns the cluster, and [`agent::AgentPlugins`] by the agent. `docs/plugins.md` has the rules that operators see.

pub mod agent;
mod amend;
mod bindings;
mod cache;
mod classes;
mod convert;
mod data;
mod engine;
mod faults;
mod hooks;
mod kind;
mod last_words;
mod library;
mod module;
mod options;
mod order;
mod placement;
mod policies;
mod rebuild;
mod rehearsal;
mod sandbox;
mod scheduler;
mod shadow;
mod site;
mod stats;
mod supervised;
pub mod trial;
mod trust;
mod wasi;
mod watch;
mod watchdog;

pub use data::{Data, DataError};
pub use engine::{FUEL_PER_MS, Runtime};
pub use faults::SavedFault;
pub use kind::Kind;
pub use library::{Installed, Inventory};
pub use module::{PluginInfo, digest};
pub use options::Refused;
pub use policies::Policies;
pub use rebuild::{Progress, Rebuild};
pub use scheduler::Share;
pub use shadow::{Baseline, Differences, Feed, Shadow};
pub use stats::Stats;
pub use watch::{Watcher, watch};
