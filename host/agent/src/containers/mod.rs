//! Containers, from their admission through their launch and their limits to the clearing up after their applications.

mod admission;
mod cleanup;
mod diagnostics;
mod environment;
mod expansion;
mod hold;
mod launch;
mod launch_error;
mod lifecycle;
mod monitor;
mod prepare;
mod recovery;
mod secrets;
mod settings;

pub use admission::Admission;
pub use cleanup::{Cleanup, LogRetention};
pub use environment::Environment;
pub use hold::LaunchHold;
pub use launch::Launch;
pub use lifecycle::Runner;
pub use prepare::Preparer;
pub use recovery::Recovery;
pub use secrets::check_host_key;
pub use settings::Settings;
