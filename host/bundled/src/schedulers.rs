//! Owns the names and keys of the schedulers that stand for YARN's.

/// It serves unless the config names another, and stands in for one that has failed.
pub const DEFAULT: &str = "capacity";

/// What the keys that YARN's REST route `scheduler-conf` edits start with.
pub const QUEUE_KEY_PREFIX: &str = "yarn.scheduler.capacity.";

/// Each gives the admins of `root`, who are everyone in YARN. An allocation file overrides the second.
pub const ROOT_ADMIN_KEYS: &[&str] =
    &["yarn.scheduler.capacity.root.acl_administer_queue", "heddle.plugins.scheduler.fair.settings.root-admin-acl"];

/// A file that YARN reads from the config folder when `key` is not set.
pub struct DefaultFile {
    pub key: &'static str,
    pub name: &'static str,
}

pub const DEFAULT_FILES: &[DefaultFile] =
    &[DefaultFile { key: "yarn.scheduler.fair.allocation.file", name: "fair-scheduler.xml" }];

/// The scheduler for a value of `yarn.resourcemanager.scheduler.class`.
pub fn for_class(class: &str) -> Option<&'static str> {
    match class.rsplit_once('.')?.1 {
        "CapacityScheduler" => Some("capacity"),
        "FairScheduler" => Some("fair"),
        "FifoScheduler" => Some("fifo"),
        _ => None,
    }
}

/// As in YARN, the CapacityScheduler's mappings lie idle under the other two schedulers.
pub fn ignores_placement(scheduler: &str, placement: &str) -> bool {
    matches!(scheduler, "fair" | "fifo") && placement == "mappings"
}
