//! The ledger: what there is, and the sums over it.
//!
//! Each kind of record has one owner, which keeps its table and indexes private and changes them together. A change
//! that also moves another owner's sums, or that the scheduler must hear of, is `pub(super)`, so that the rest of the
//! core can make it only through [`updates`].

mod apps;
mod asks;
mod containers;
mod devices;
mod nodes;
mod partitions;
mod tags;
mod updates;

pub(crate) use apps::{App, Apps, Completion};
pub(crate) use asks::{Ask, AskDefinition, AskName, Asks};
pub(crate) use containers::{Container, Containers};
pub(crate) use devices::Devices;
pub use devices::{Device, DeviceId};
pub(crate) use nodes::{Node, Nodes};
pub(crate) use partitions::Partitions;
