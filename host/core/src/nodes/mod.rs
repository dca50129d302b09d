//! What agents and admins do to nodes.

pub(crate) mod decommission;
pub(crate) mod labels;
mod lifecycle;
pub(crate) mod orders;
mod resize;
pub(crate) mod target;
pub(crate) mod tracker;
