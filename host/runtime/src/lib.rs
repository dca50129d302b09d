//! Runs plugins under Wasmtime: finds them, limits them, contains their faults and swaps them.
//!
//! It is the only crate that knows the WIT. It starts no task and opens no socket: [`Policies`] is driven by whoever
//! owns the cluster, and [`agent::AgentPlugins`] by the agent. `docs/plugins.md` has the rules that operators see.

pub mod agent;
mod bindings;
mod cache;
mod convert;
mod engine;
mod library;
mod module;
mod options;
mod order;
mod placement;
mod policies;
mod rebuild;
mod sandbox;
mod scheduler;
mod supervised;
mod watch;

pub use engine::Runtime;
pub use library::Inventory;
pub use module::{Kind, PluginInfo};
pub use options::Refused;
pub use policies::Policies;
pub use rebuild::{Progress, Rebuild};
pub use scheduler::Share;
pub use watch::{Watcher, watch};
