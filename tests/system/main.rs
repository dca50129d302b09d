//! The agent against the real things that it works with: users, cgroups, image runtimes, a registry, HDFS and S3.
//! Both daemons under Prometheus, and under a clock that is set.
//!
//! What needs a privilege or a kernel that this machine lacks is listed as not tried here, and runs in [`machine`].

mod clock;
mod components;
mod images;
mod leaks;
mod linux;
mod machine;
mod needs;
mod networks;
mod prometheus;
mod registry;
mod stores;
