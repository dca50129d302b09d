//! Owns the exit status and diagnostics of each way in which a container ends. The opening phrases are YARN's, since
//! AMs and runbooks look for them.

use heddle_core::AppId;
use heddle_core::exit::{self, Exit};

use crate::shim::Ending;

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

/// `stop` is the reason for which the container was told to stop, if it was. It counts only if that came in time.
pub fn from_shim(ending: Ending, stop: Option<Exit>, stderr_tail: impl FnOnce() -> String) -> Exit {
    let (status, signal, stop, output_lost) = match ending {
        Ending::Failed { status, cause } => return Exit::new(status, cause),
        Ending::Ended { status, signal, stopped, output_lost } => {
            (status, signal, stop.filter(|_| stopped), output_lost)
        }
    };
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
            tail = stderr_tail();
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
            let ending = Ending::Ended { status: 0, signal: None, stopped, output_lost: None };
            from_shim(ending, Some(stopped_by_master()), String::new).status
        };
        assert_eq!([status(false), status(true)], [exit::SUCCESS, exit::KILLED_BY_APPMASTER]);
    }
}
