//! Runs Hadoop's own clients, Spark, Flink and a NodeManager against the `heddle` binary. Start at [`site`].

mod access;
mod bad_input;
mod commands;
mod driver;
mod failover;
#[allow(dead_code, unused_imports)]
#[path = "../e2e/harness/mod.rs"]
mod harness;
mod http;
mod jobs;
mod kerberos;
mod methods;
mod node_manager;
mod probe;
mod realm;
mod rest;
mod scheduling;
mod site;
mod standby;
mod tools;
mod why;
