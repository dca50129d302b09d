//! Runs Hadoop's own clients, Spark, Flink and a NodeManager against the `heddle` binary. Start at [`site`].

mod bad_input;
mod commands;
mod driver;
#[allow(dead_code, unused_imports)]
#[path = "../e2e/harness/mod.rs"]
mod harness;
mod http;
mod jobs;
mod methods;
mod node_manager;
mod probe;
mod rest;
mod site;
mod standby;
mod tools;
