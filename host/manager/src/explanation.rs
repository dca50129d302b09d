//! Explains an application that waits for no container: how it stands or why it failed, and whose log tells more.
//!
//! It reads the API's messages, since they are all that the history has of an application.

use heddle_core::{Explanation, exit};
use heddle_proto::v1::{self, ApplicationState, FinalStatus};

const MAX_QUOTED_CHARS: usize = 300;

/// A container that failed longer than this before its application did is a worse witness than the AM.
const MAX_BLAME_MS: u64 = 300_000;

pub fn message(Explanation { cause, message, setting }: Explanation) -> v1::Explanation {
    v1::Explanation { cause, message, setting, ..Default::default() }
}

/// Whether its AM said that the work had failed, and so [`explain`] wants its containers.
pub fn gave_up(app: &v1::Application) -> bool {
    app.state() == ApplicationState::Finished && app.final_status() == FinalStatus::Failed
}

pub fn explain(app: &v1::Application, containers: &[v1::Container]) -> v1::Explanation {
    let plain = |cause, text: String| message(Explanation::new(cause, text, ""));
    match (app.state(), app.attempts.last()) {
        (ApplicationState::Failed, None) => rejection(&app.diagnostics),
        (ApplicationState::Failed, Some(attempt)) => failed_master(attempt, app.attempts.len()),
        (ApplicationState::Finished, Some(attempt)) if gave_up(app) => failed_work(app, attempt, containers),
        _ if app.final_status() == FinalStatus::Killed => plain("killed", sentence("It was killed", &app.diagnostics)),
        _ if app.final_status() == FinalStatus::Succeeded => {
            plain("finished", "It has finished, and succeeded.".into())
        }
        (ApplicationState::Finished, _) => plain("finished", "It has finished.".into()),
        (ApplicationState::Running, _) => {
            let held = counted(app.containers as usize, "container");
            plain("running", format!("It is running with {held}, and waits for no more."))
        }
        (_, Some(attempt)) if !attempt.master_node_id.is_empty() => {
            let (container, node) = (&attempt.master_container_id, &attempt.master_node_id);
            plain("starting", format!("Its AM has {container} on {node}, and has yet to register."))
        }
        _ => plain("starting", "Its AM, which its client runs, has yet to register.".into()),
    }
}

/// A scheduler's refusal that has a setting ends with it, in parentheses.
fn rejection(diagnostics: &str) -> v1::Explanation {
    let is_key = |key: &str| key.contains('.') && !key.contains(' ');
    let parts = diagnostics.strip_suffix(')').and_then(|rest| rest.rsplit_once(" ("));
    let (reason, setting) = parts.filter(|(_, keys)| keys.split(", ").all(is_key)).unwrap_or((diagnostics, ""));
    message(Explanation::new("rejected", sentence("It was refused", reason), setting))
}

fn failed_master(attempt: &v1::Attempt, attempts: usize) -> v1::Explanation {
    let which = if attempts > 1 { format!(" in the last of {attempts} attempts") } else { String::new() };
    let of_container = attempt.diagnostics.split_once("Diagnostics: ").map_or("", |(_, rest)| rest);
    let (text, setting) = match attempt.master_exit_status {
        None => (sentence(&format!("Its AM failed{which}"), &attempt.diagnostics), ""),
        Some(exit::SUCCESS) => {
            (format!("Its AM exited with status 0{which}, without saying that it had finished."), "")
        }
        Some(status) => {
            let opening = format!("Its AM exited with status {status}{which}");
            (sentence(&opening, beyond_status(status, of_container)), setting_for(status))
        }
    };
    with_master_log(Explanation::new("am-failed", text, setting), attempt)
}

/// The last failure is blamed, since an AM tries a task again until one failure too many.
fn failed_work(app: &v1::Application, attempt: &v1::Attempt, containers: &[v1::Container]) -> v1::Explanation {
    let is_recent = |it: &v1::Container| app.unmanaged || it.finished + MAX_BLAME_MS >= app.finished;
    let exits = containers.iter().filter(|it| !it.master).filter_map(|it| Some((it, it.exit.as_ref()?)));
    let failures: Vec<_> = exits.filter(|(_, exit)| is_own_failure(exit.status)).collect();
    let Some(&(container, exit)) = failures.iter().filter(|(it, _)| is_recent(it)).max_by_key(|(it, _)| it.finished)
    else {
        let text = sentence("Its AM says that it failed", &app.diagnostics);
        return with_master_log(Explanation::new("failed", text, ""), attempt);
    };
    let which = match failures.len() {
        1 => "A task failed".into(),
        count => format!("{count} tasks failed, the last"),
    };
    let opening = format!("{which} with status {} on {}", exit.status, container.node_id);
    let text = sentence(&opening, beyond_status(exit.status, &exit.diagnostics));
    v1::Explanation {
        container_id: container.id.clone(),
        node_id: container.node_id.clone(),
        ..message(Explanation::new("task-failed", text, setting_for(exit.status)))
    }
}

fn with_master_log(explanation: Explanation, attempt: &v1::Attempt) -> v1::Explanation {
    let (container_id, node_id) = (attempt.master_container_id.clone(), attempt.master_node_id.clone());
    v1::Explanation { container_id, node_id, ..message(explanation) }
}

/// As against a container that its AM or the cluster ended for reasons of their own.
fn is_own_failure(status: i32) -> bool {
    let own = [exit::INVALID, exit::KILLED_EXCEEDED_VMEM, exit::KILLED_EXCEEDED_PMEM, exit::KILLED_FOR_EXCESS_LOGS];
    status > 0 || own.contains(&status)
}

fn setting_for(status: i32) -> &'static str {
    match status {
        exit::KILLED_EXCEEDED_PMEM => "the container's memory",
        exit::KILLED_EXCEEDED_VMEM => "yarn.nodemanager.vmem-pmem-ratio",
        _ => "",
    }
}

/// What a container's diagnostics begin with, unless that only repeats its status. Of a memory limit, just the numbers.
fn beyond_status(status: i32, diagnostics: &str) -> &str {
    let first = diagnostics.lines().next().unwrap_or_default();
    if let Some((_, usage)) = first.split_once("Current usage: ") {
        return usage.split_once(". ").map_or(usage, |(numbers, _)| numbers);
    }
    first.strip_prefix(&format!("Container exited with a non-zero exit code {status}.")).unwrap_or(first)
}

/// Ends with the first line of `detail` that says anything.
fn sentence(opening: &str, detail: &str) -> String {
    match detail.lines().map(|line| line.trim().trim_end_matches('.')).find(|line| !line.is_empty()) {
        Some(line) => format!("{opening}: {line:.MAX_QUOTED_CHARS$}."),
        None => format!("{opening}."),
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_keys_in_parentheses_are_taken_for_a_refusals_setting() {
        for (diagnostics, message, setting) in [
            ("queue a is stopped (x.a.state)", "It was refused: queue a is stopped.", "x.a.state"),
            ("too many (x.one, x.two)", "It was refused: too many.", "x.one, x.two"),
            ("not today (ask the admins.)", "It was refused: not today (ask the admins.).", ""),
        ] {
            let explanation = rejection(diagnostics);
            assert_eq!((explanation.message.as_str(), explanation.setting.as_str()), (message, setting));
        }
    }

    #[test]
    fn the_log_is_that_of_the_last_task_to_fail_by_itself_shortly_before_the_end() {
        const END: u64 = 10 * MAX_BLAME_MS;
        for (case, unmanaged, exits, blamed) in [
            ("the later of two", false, [(1, END - 1), (2, END - 2)], "0"),
            ("not one that its AM stopped", false, [(1, END - 2), (exit::KILLED_BY_APPMASTER, END)], "0"),
            ("one that passed its memory", false, [(0, END), (exit::KILLED_EXCEEDED_PMEM, END)], "1"),
            ("the AM, if none failed", false, [(0, END), (exit::PREEMPTED, END)], "am"),
            ("the AM, if it went on for long", false, [(1, 0), (0, END)], "am"),
            ("an old one, if the AM has no log", true, [(1, 0), (0, END)], "0"),
        ] {
            let app = v1::Application {
                state: ApplicationState::Finished.into(),
                final_status: FinalStatus::Failed.into(),
                finished: END,
                unmanaged,
                attempts: vec![v1::Attempt { master_container_id: "am".into(), ..Default::default() }],
                ..Default::default()
            };
            let containers = exits.into_iter().enumerate().map(|(index, (status, finished))| v1::Container {
                id: index.to_string(),
                finished,
                exit: Some(v1::Exit { status, ..Default::default() }),
                ..Default::default()
            });
            assert_eq!(explain(&app, &Vec::from_iter(containers)).container_id, blamed, "{case}");
        }
    }
}
