//! One module for each group of commands, with its flags and its tables.

pub mod admin;
pub mod app;
pub mod completions;
pub mod config;
pub mod container;
pub mod credentials;
pub mod daemon;
pub mod logs;
pub mod node;
pub mod plugin;
pub mod queue;
pub mod reservation;
pub mod sim;
pub mod store;
pub mod usage;
pub mod why;
