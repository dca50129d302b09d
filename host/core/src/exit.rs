//! How a container ended. The statuses are those of YARN's `ContainerExitStatus`, on which AMs act.

pub const SUCCESS: i32 = 0;
/// There is no status: the container has not ended, or never got as far as a process.
pub const INVALID: i32 = -1000;
/// Released, expired, or lost with its node.
pub const ABORTED: i32 = -100;
pub const DISKS_FAILED: i32 = -101;
pub const PREEMPTED: i32 = -102;
pub const KILLED_EXCEEDED_VMEM: i32 = -103;
pub const KILLED_EXCEEDED_PMEM: i32 = -104;
pub const KILLED_BY_APPMASTER: i32 = -105;
pub const KILLED_BY_RESOURCEMANAGER: i32 = -106;
pub const KILLED_AFTER_APP_COMPLETION: i32 = -107;
pub const KILLED_BY_CONTAINER_SCHEDULER: i32 = -108;
pub const KILLED_FOR_EXCESS_LOGS: i32 = -109;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exit {
    pub status: i32,
    pub diagnostics: String,
}

impl Exit {
    pub fn new(status: i32, diagnostics: impl Into<String>) -> Self {
        Exit { status, diagnostics: diagnostics.into() }
    }
}
