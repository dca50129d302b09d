//! The core under a virtual clock, with stand-ins for the plugins, the agents and the AMs.

mod apps;
mod bad_input;
mod chaos;
mod faults;
mod fit;
mod hooks;
mod limits;
mod machines;
mod nodes;
mod proposals;
mod support;
