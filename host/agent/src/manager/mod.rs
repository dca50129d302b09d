//! The link to the manager: the node's id, its registration and heartbeats, and the orders and plugins that come back.

mod delivery;
pub mod identity;
mod link;
mod orders;
mod tracker;

pub use delivery::{Delivery, DeliveryParts};
pub use link::Link;
pub use orders::OrderHandler;
pub use tracker::{Settings, Tracker, TrackerParts};
