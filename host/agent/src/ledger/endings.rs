//! Owns the exit status and diagnostics of each way in which a container ends. The opening phrases are YARN's, since
//! AMs and runbooks look for them.

use heddle_core::exit::{self, Exit};
use heddle_core::{AppId, ContainerId};

/// Each way in which a container can end, as [`outcome`] names them.
pub const OUTCOMES: [&str; 5] = ["succeeded", "failed", "over_limit", "killed", "aborted"];

/// How a container with this exit status is counted.
pub fn outcome(status: i32) -> &'static str {
    let [succeeded, failed, over_limit, killed, aborted] = OUTCOMES;
    match status {
        exit::SUCCESS => succeeded,
        1.. => failed,
        exit::KILLED_EXCEEDED_PMEM | exit::KILLED_EXCEEDED_VMEM | exit::KILLED_FOR_EXCESS_LOGS => over_limit,
        exit::INVALID | exit::ABORTED | exit::DISKS_FAILED => aborted,
        _ => killed,
    }
}

pub fn stopped_by_master() -> Exit {
    Exit::new(exit::KILLED_BY_APPMASTER, "Container killed by the ApplicationMaster.")
}

pub fn killed_by_manager() -> Exit {
    Exit::new(exit::KILLED_BY_RESOURCEMANAGER, "Container Killed by ResourceManager")
}

pub fn application_finished(app: AppId) -> Exit {
    Exit::new(exit::KILLED_AFTER_APP_COMPLETION, format!("Container killed on application-finish event: {app}"))
}

pub fn agent_stopped() -> Exit {
    Exit::new(exit::ABORTED, "Container killed on NodeManager Shutdown")
}

pub fn agent_died() -> Exit {
    Exit::new(exit::ABORTED, "Container killed because its agent died (see yarn.nodemanager.recovery.enabled)")
}

/// The launch failed by the application's own doing.
pub fn failed(cause: impl Into<String>) -> Exit {
    Exit::new(exit::INVALID, cause)
}

/// The launch failed by the node's, so it does not count among the application's attempts.
pub fn node_fault(cause: String) -> Exit {
    Exit::new(exit::ABORTED, format!("The node cannot launch containers: {cause}"))
}

pub fn no_such_devices() -> Exit {
    failed("it has more devices than this node, or was given some that this node does not have")
}

pub fn evicted() -> Exit {
    Exit::new(exit::KILLED_BY_CONTAINER_SCHEDULER, "Container Killed to make room for Guaranteed Container.")
}

pub fn queue_full() -> Exit {
    Exit::new(exit::KILLED_BY_CONTAINER_SCHEDULER, "Opportunistic container queue is full.")
}

pub fn over_memory(id: ContainerId, used: u64, limit: u64) -> Exit {
    Exit::new(exit::KILLED_EXCEEDED_PMEM, beyond(id, "PHYSICAL", used, limit))
}

pub fn over_address_space(id: ContainerId, used: u64, limit: u64, key: &str) -> Exit {
    Exit::new(
        exit::KILLED_EXCEEDED_VMEM,
        format!("{} It is checked since {key} is true.", beyond(id, "VIRTUAL", used, limit)),
    )
}

fn beyond(id: ContainerId, kind: &str, used: u64, limit: u64) -> String {
    let [used, limit] = [used, limit].map(|bytes| bytes.div_ceil(1 << 20));
    format!(
        "Container [containerID={id}] is running beyond the '{kind}' memory limit. Current usage: {used} MB of {limit} \
         MB {} memory used. Killing container.",
        kind.to_lowercase()
    )
}

pub fn over_space(id: ContainerId, what: &str, used: u64, limit: u64, key: &str) -> Exit {
    let diagnostics =
        format!("Container {id} has {used} bytes of {what}, beyond the limit of {limit} that {key} sets.");
    Exit::new(exit::KILLED_FOR_EXCESS_LOGS, diagnostics)
}
