//! Drives the `heddle` binary as a user would, with each daemon in a process of its own. Start at [`harness`].

mod agent;
mod harness;
mod lifecycle;
mod plugins;
