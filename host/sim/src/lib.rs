//! The real core and the real plugins under a virtual clock, with nodes that run nothing and AMs that start nothing.

mod scenario;
mod sim;

pub use scenario::Player;
pub use sim::{Master, Node, Sim};
