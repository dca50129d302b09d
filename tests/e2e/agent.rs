//! One real agent, with the test as its manager and its AMs, or under a real manager where users would see the outcome.

mod aggregation;
mod commands;
mod devices;
mod files;
mod health;
mod identity;
mod launch_plugins;
mod limits;
mod local;
mod logs;
mod opportunistic;
mod orders;
mod output;
mod processes;
mod restart;
mod strays;
mod tokens;
