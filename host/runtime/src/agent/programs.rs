//! Runs the programs that a health check starts, each on a thread of its own.

use std::collections::BTreeMap;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::bindings::probes::{Ending, Outcome};

const MAX_RUNNING: usize = 16;
const MAX_OUTPUT_BYTES: usize = 1 << 20;
const LOOK_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

/// Dropping it kills those that still run.
#[derive(Default)]
pub(super) struct Programs {
    /// Each ends when its pipe is closed.
    started: BTreeMap<u32, (Receiver<Outcome>, PipeWriter)>,
    last_id: u32,
}

impl Programs {
    /// `ended` is called once its outcome can be had.
    pub fn start(
        &mut self,
        argv: &[String],
        limit: Duration,
        ended: impl FnOnce() + Send + 'static,
    ) -> io::Result<u32> {
        if self.started.len() >= MAX_RUNNING {
            return Err(io::Error::other(format!("a check may have only {MAX_RUNNING} programs at once")));
        }
        let ((unwanted, wanted), (tell, outcome)) = (io::pipe()?, mpsc::channel());
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let child = command.process_group(0).spawn()?;
        thread::Builder::new().name("health-program".into()).spawn(move || {
            _ = tell.send(watch(child, limit, &unwanted));
            ended();
        })?;
        self.last_id = self.last_id.wrapping_add(1);
        self.started.insert(self.last_id, (outcome, wanted));
        Ok(self.last_id)
    }

    /// It is given only once.
    pub fn outcome(&mut self, id: u32, wait: bool) -> Option<Outcome> {
        let (outcome, _) = self.started.get(&id)?;
        let outcome = if wait { outcome.recv().ok() } else { outcome.try_recv().ok() }?;
        self.started.remove(&id);
        Some(outcome)
    }
}

/// When it returns, the program's whole group has been killed.
fn watch(mut child: Child, limit: Duration, unwanted: &PipeReader) -> Outcome {
    let (pid, started, mut stdout) = (Pid::from_child(&child), Instant::now(), child.stdout.take());
    let (mut output, mut buffer) = (Vec::new(), [0; 8192]);
    let in_time = loop {
        // It is not yet collected, so its id stays that of its group.
        let exited = waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT);
        let exited = !matches!(exited, Ok(None));
        let mut watched = vec![PollFd::new(unwanted, PollFlags::IN)];
        watched.extend(stdout.as_ref().map(|pipe| PollFd::new(pipe, PollFlags::IN)));
        _ = poll(&mut watched, Some(if exited { &Timespec { tv_sec: 0, tv_nsec: 0 } } else { &LOOK_INTERVAL }));
        let [is_unwanted, has_output] = [0, 1].map(|at| watched.get(at).is_some_and(|fd| !fd.revents().is_empty()));
        match stdout.as_mut().filter(|_| has_output).map(|pipe| pipe.read(&mut buffer)) {
            None if exited => break true,
            None => {}
            Some(Ok(length @ 1..)) => output.extend(&buffer[..length.min(MAX_OUTPUT_BYTES - output.len())]),
            Some(_) => stdout = None,
        }
        if is_unwanted || started.elapsed() >= limit {
            break exited;
        }
    };
    _ = kill_process_group(pid, Signal::KILL);
    let ending = match child.wait().ok().and_then(|status| status.code()) {
        _ if !in_time => Ending::TimedOut,
        Some(code) => Ending::Exited(code),
        None => Ending::Killed,
    };
    Outcome { ending, output: String::from_utf8_lossy(&output).into_owned() }
}
