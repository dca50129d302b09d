//! What the agent needs of Linux: users, cgroups, devices, processes and folders, and how much of the machine it offers.
//! Nothing here knows of the agent's other parts.

pub mod account;
pub mod cgroups;
mod device_filter;
pub mod devices;
pub mod folders;
pub mod machine;
pub mod mounts;
pub mod processes;
pub mod programs;
pub mod removal;
pub mod size;
mod topology;
