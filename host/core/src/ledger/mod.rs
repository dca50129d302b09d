//! The books: what there is, and the sums over it. Each change to them is also told to the scheduler here.

mod app;
mod ask;
mod container;
mod node;
mod partition;

pub(crate) use app::{App, Completion};
pub(crate) use ask::Ask;
pub(crate) use container::Container;
pub(crate) use node::Node;
pub(crate) use partition::Partition;
