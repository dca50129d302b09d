//! Outliving the manager: what is stored, and how the ledger is rebuilt from that and from agents and AMs.
//!
//! Containers and asks are never stored. Agents report the former when they register again, and AMs repeat the latter.

mod absent;
mod journal;
mod notes;
mod restore;
mod saved;

pub use absent::Survivor;
pub(crate) use absent::{Absent, Away};
pub(crate) use journal::Journal;
pub use journal::{Mark, Writes};
pub use restore::{Stored, Suspended};
pub(crate) use saved::shared;
pub use saved::{Item, Saved, SavedApp, SavedNode};
