//! Owns the finding of a container's processes in `/proc`, and their signalling.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;

use rustix::process::{Pid, Signal, getpgid, getpid, kill_process, kill_process_group};

pub fn descendants(of: Pid) -> HashSet<Pid> {
    // The lists of children spare a scan of every process on the machine, but not every kernel has them.
    if Path::new("/proc/thread-self/children").exists() {
        return with_descendants(listed_children(of), listed_children);
    }
    let mut table = Table::scan();
    with_descendants(table.take_children(of), |parent| table.take_children(parent))
}

/// Signals each descendant of this process once.
pub fn signal_descendants(signal: Signal) {
    signal_by_group(descendants(getpid()), getpid(), signal);
}

/// Kills the processes of a container whose shim died at some unknown time. Ids may have been reused since, so it goes by
/// a variable that no other container on the machine has.
pub fn kill_strays(log_dirs: &str) {
    let mark = format!("LOG_DIRS={log_dirs}");
    for process in Table::scan().by_parent.into_values().flatten() {
        let variables = fs::read(format!("/proc/{}/environ", process.as_raw_pid())).unwrap_or_default();
        if variables.split(|&byte| byte == 0).any(|variable| variable == mark.as_bytes()) {
            _ = kill_process(process, Signal::KILL);
        }
    }
}

/// Signals the processes of the session that `leader` began, and their descendants.
pub fn signal_session(leader: Pid, signal: Signal) {
    let mut table = Table::scan();
    let members = table.by_session.remove(&leader).unwrap_or_default();
    signal_by_group(with_descendants(members, |parent| table.take_children(parent)), leader, signal);
}

/// A signal to a group also reaches a child that was forked since the search. No stranger can be in these groups, since
/// a group lies within one session.
fn signal_by_group(processes: HashSet<Pid>, shim: Pid, signal: Signal) {
    let mut groups = HashSet::new();
    for process in processes {
        // A failure means that it has gone, or has changed its user. The caller waits for it either way.
        match getpgid(Some(process)) {
            Ok(group) if group == shim => _ = kill_process(process, signal),
            Ok(group) if groups.insert(group) => _ = kill_process_group(group, signal),
            _ => {}
        }
    }
}

fn with_descendants(mut waiting: Vec<Pid>, mut children: impl FnMut(Pid) -> Vec<Pid>) -> HashSet<Pid> {
    let mut found = HashSet::new();
    while let Some(process) = waiting.pop() {
        if found.insert(process) {
            waiting.extend(children(process));
        }
    }
    found
}

fn listed_children(parent: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{}/task", parent.as_raw_pid())).into_iter().flatten().flatten();
    let lists = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    lists.flat_map(|list| list.split_whitespace().filter_map(parse_pid).collect::<Vec<_>>()).collect()
}

#[derive(Default)]
struct Table {
    by_parent: HashMap<Pid, Vec<Pid>>,
    by_session: HashMap<Pid, Vec<Pid>>,
}

impl Table {
    fn scan() -> Table {
        let mut table = Table::default();
        for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
            let Some(process) = entry.file_name().to_str().and_then(parse_pid) else { continue };
            let stat = fs::read(entry.path().join("stat")).unwrap_or_default();
            if let Some((parent, session)) = parent_and_session(&String::from_utf8_lossy(&stat)) {
                table.by_parent.entry(parent).or_default().push(process);
                table.by_session.entry(session).or_default().push(process);
            }
        }
        table
    }

    fn take_children(&mut self, parent: Pid) -> Vec<Pid> {
        self.by_parent.remove(&parent).unwrap_or_default()
    }
}

/// A `stat` line is `pid (name) state parent group session …`, and a process may put anything in its name.
fn parent_and_session(stat: &str) -> Option<(Pid, Pid)> {
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((parse_pid(fields.nth(1)?)?, parse_pid(fields.nth(1)?)?))
}

fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|&id| id > 0)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_cannot_pass_for_another_by_its_name() {
        let read = parent_and_session("70 (a) S 1 1 1) R 50 60 40 0 -1");
        assert_eq!(read, parse_pid("50").zip(parse_pid("40")));
    }
}
