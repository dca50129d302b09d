//! One real agent, with the test as its manager and its AMs.

mod aggregation;
mod commands;
mod files;
mod health;
mod limits;
mod logs;
mod opportunistic;
mod orders;
mod processes;
mod restart;
mod sources;
mod stand;
mod tokens;
