//! Owns the exit status and diagnostics of each way in which a container ends. The opening phrases are YARN's, since
//! AMs and runbooks look for them.

use heddle_core::exit::{self, Exit};
use heddle_core::{AppId, ContainerId};

use crate::monitor::{LOG_DIR_KEY, VMEM_KEY};
use crate::shim::{Ended, Ending, Job};
use crate::wasi;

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

/// The launch failed by the application's own doing.
pub fn failed(cause: impl Into<String>) -> Exit {
    Exit::new(exit::INVALID, cause)
}

/// The launch failed by the node's, so it does not count among the application's attempts.
pub fn node_fault(cause: String) -> Exit {
    Exit::new(exit::ABORTED, format!("The node cannot launch containers: {cause}"))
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

pub fn over_address_space(id: ContainerId, used: u64, limit: u64) -> Exit {
    Exit::new(
        exit::KILLED_EXCEEDED_VMEM,
        format!("{} It is checked since {VMEM_KEY} is true.", beyond(id, "VIRTUAL", used, limit)),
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

/// `stop` is the reason for which the container was told to stop, if it was. It counts only if that came in time.
/// `stderr_tail` gives so many bytes, or as many as the operator wants.
pub fn from_shim(
    ending: Ending,
    (id, job, memory_limit): (ContainerId, &Job, u64),
    stop: Option<Exit>,
    stderr_tail: impl Fn(Option<u64>) -> String,
) -> Exit {
    let Ended { status, signal, stopped, output_lost, output_bytes, out_of_memory } = match ending {
        Ending::Failed { status, cause } => return Exit::new(status, cause),
        Ending::Ended(ended) => ended,
    };
    let wanted = || stderr_tail(Some(100)).rsplit_once(wasi::WANTED)?.1.trim().parse().ok();
    let is_refused = job.is_component && signal == Some(wasi::OUT_OF_MEMORY.as_raw());
    let out_of_memory = out_of_memory.or_else(|| is_refused.then(|| wanted().unwrap_or(memory_limit)));
    let stop = stop.filter(|_| stopped).or_else(|| out_of_memory.map(|used| over_memory(id, used, memory_limit)));
    let stop = stop.or_else(|| Some(over_space(id, "logs", output_bytes?, job.max_output_bytes?, LOG_DIR_KEY)));
    let mut lines = Vec::new();
    let mut tail = String::new();
    match &stop {
        Some(stop) => {
            lines.extend([stop.diagnostics.clone(), format!("Container killed on request. Exit code is {status}")]);
        }
        None if status == exit::SUCCESS => {}
        None => {
            let cause = signal.map(|signal| format!(" Killed by external signal {signal}.")).unwrap_or_default();
            lines.push(format!("Container exited with a non-zero exit code {status}.{cause}"));
            tail = stderr_tail(None);
        }
    }
    lines.extend(output_lost.map(|cause| format!("Some of its output was lost: {cause}")));
    if !tail.trim().is_empty() {
        lines.push(format!("Last {} bytes of stderr :\n{}", tail.len(), tail.trim_end()));
    }
    Exit::new(stop.map_or(status, |stop| stop.status), lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stop_that_comes_after_the_exit_does_not_hide_it() {
        let status = |stopped| {
            let (ending, id) =
                (Ending::Ended(Ended { stopped, ..Ended::default() }), "container_1_0001_01_000001".parse());
            from_shim(ending, (id.unwrap(), &Job::default(), 0), Some(stopped_by_master()), |_| String::new()).status
        };
        assert_eq!([status(false), status(true)], [exit::SUCCESS, exit::KILLED_BY_APPMASTER]);
    }
}
