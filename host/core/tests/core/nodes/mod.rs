//! What agents and admins do to nodes.

mod decommission;
mod devices;
mod health;
mod heartbeats;
mod labels;
mod registration;
mod resize;
