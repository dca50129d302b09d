//! Owns a service that is a process: starting it, starting it again, and seeing that it does not outlive the agent.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::Context;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Command;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

const SHELL: &str = "/bin/sh";
const OUTPUT_FILE: &str = "output";
const EARLIER_OUTPUT_FILE: &str = "output.old";

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(3);

/// The pause before a new start doubles from the one to the other. A run that lasts the longest resets it.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(30);

pub struct Process {
    name: String,
    command: String,
    dir: PathBuf,
    local_dirs: String,
}

impl Process {
    pub fn new(name: &str, command: &str, dir: PathBuf, local_dirs: &[PathBuf]) -> anyhow::Result<Process> {
        fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
        let local_dirs = local_dirs.iter().map(|dir| dir.to_string_lossy()).collect::<Vec<_>>().join(",");
        Ok(Process { name: name.to_owned(), command: command.to_owned(), dir, local_dirs })
    }

    pub async fn keep_running(self, stop: CancellationToken) {
        let mut pause = FIRST_PAUSE;
        loop {
            let started = Instant::now();
            let ending = match self.run(&stop).await {
                Ok(None) => return,
                Ok(Some(status)) => format!("ended ({status}); see {}", self.dir.join(OUTPUT_FILE).display()),
                Err(cause) => format!("cannot be run in {}: {cause}", self.dir.display()),
            };
            if started.elapsed() >= MAX_PAUSE {
                pause = FIRST_PAUSE;
            }
            tracing::warn!("the auxiliary service {} {ending}; starting it again in {pause:?}", self.name);
            if stop.run_until_cancelled(sleep(pause)).await.is_none() {
                return;
            }
            pause = MAX_PAUSE.min(pause * 2);
        }
    }

    /// One run. Gives `None` if it was stopped. However it returns, or is dropped, the whole process group goes.
    async fn run(&self, stop: &CancellationToken) -> io::Result<Option<ExitStatus>> {
        _ = fs::rename(self.dir.join(OUTPUT_FILE), self.dir.join(EARLIER_OUTPUT_FILE));
        // Appended to, so that a tool that rotates logs may truncate it.
        let output = File::options().create(true).append(true).open(self.dir.join(OUTPUT_FILE))?;

        // The guard leads the group, which keeps its id from being reused, and ends it when the pipe from this process
        // closes. That happens even if this process is killed.
        let script = format!("trap '' TERM; read line; kill -s TERM 0; sleep {}; kill -s KILL 0", GRACE.as_secs());
        let mut guard = self.shell(&script);
        let mut guard =
            guard.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let _pipe = guard.stdin.take();
        let group = guard.id().and_then(|id| Pid::from_raw(id as i32)).ok_or(io::ErrorKind::NotFound)?;

        let mut service = self.shell(&self.command);
        service.process_group(group.as_raw_pid()).env("LOCAL_DIRS", &self.local_dirs);
        let mut service = service.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).spawn()?;
        tracing::info!("started the auxiliary service {}", self.name);

        let ended = stop.run_until_cancelled(service.wait()).await;
        if ended.is_none() {
            _ = kill_process_group(group, Signal::TERM);
            _ = timeout(GRACE, service.wait()).await;
        }
        _ = kill_process_group(group, Signal::KILL);
        _ = timeout(GRACE, async { (service.wait().await, guard.wait().await) }).await;
        ended.transpose()
    }

    fn shell(&self, line: &str) -> Command {
        let mut command = Command::new(SHELL);
        command.arg("-c").arg(line).current_dir(&self.dir);
        command
    }
}
