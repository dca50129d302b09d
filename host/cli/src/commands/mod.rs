//! One module for each group of commands, with its flags and its tables.

pub mod admin;
pub mod app;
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
