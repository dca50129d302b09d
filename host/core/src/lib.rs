pub mod exit;
mod ids;

pub use ids::{AppId, AttemptId, BadId, ContainerId, NodeId};
