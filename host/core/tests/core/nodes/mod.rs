//! What agents and admins do to nodes.

mod decommission;
mod heartbeats;
mod labels;
mod registration;
mod resize;
