//! The plugins that are installed through the manager: their history, their data, their way to the agents, the watch over
//! their trials, shadow runs, and saved faults.

mod admin;
mod catalog;
mod changes;
mod data;
mod delivery;
mod faults;
mod harm;
mod history;
mod install;
mod launch_shadows;
mod shadow;
mod trials;

pub use admin::Rollback;
pub use catalog::Catalog;
pub use data::DataSet;
pub use faults::FAULTS_FOLDER;
pub use harm::NodeCondition;
pub use launch_shadows::LaunchShadows;
pub use trials::Trials;

/// Whether a record of the store is one that this module reads and writes.
pub fn is_record(name: &str) -> bool {
    ["plugin:", "component:", data::RECORD_PREFIX].iter().any(|prefix| name.starts_with(prefix))
}

fn damaged(record: &str) -> String {
    format!("its record {record} is damaged, and `heddle admin drop-record` would remove it")
}
