//! Owns the shim's own process: it starts the job, obeys the agent, and ends when the last descendant has.

use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, io, thread};

use heddle_core::exit;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};
use tokio::signal::unix::{self, SignalKind};
use tokio::time::{Instant, timeout_at};

use super::output::Output;
use super::protocol::{Channel, Ending, Job, Order};
use super::{NAME, processes};

// As in a shell.
const CANNOT_EXECUTE: i32 = 126;
const NOT_FOUND: i32 = 127;
const SIGNALLED: i32 = 128;

/// How long those that outlast the first process have to end by themselves, as a `tee` on its output will.
const LINGER: Duration = Duration::from_millis(50);

/// The pause between rounds of SIGKILL grows from the one to the other.
const FIRST_KILL_PAUSE: Duration = Duration::from_millis(5);
const MAX_KILL_PAUSE: Duration = Duration::from_secs(1);

const BUSY_RETRIES: u32 = 50;
const BUSY_PAUSE: Duration = Duration::from_millis(10);

pub fn run() -> io::Result<()> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.peer_addr()?;
    // A session of its own keeps the container from the agent's terminal, and its Ctrl-C.
    process::setsid()?;
    process::set_child_subreaper(Some(process::getpid()))?;
    hide_inherited_descriptors()?;
    // Otherwise the name is `exe`.
    _ = fs::write("/proc/self/comm", NAME);

    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut channel = Channel::new(socket)?;
        let Some(job) = channel.receive().await else { return Ok(()) };
        let (Ok(ending) | Err(ending)) = supervise(job, &mut channel).await;
        channel.send(&ending).await
    })
}

/// Keeps from the job whatever the agent's own parent left open, such as a lock or a terminal.
#[allow(unsafe_code)]
fn hide_inherited_descriptors() -> io::Result<()> {
    for entry in fs::read_dir("/proc/self/fd")? {
        if let Some(number @ 3..) = entry?.file_name().to_str().and_then(|name| name.parse::<RawFd>().ok()) {
            // SAFETY: the kernel has just listed it as open, and there is no other thread yet to close it.
            fcntl_setfd(unsafe { BorrowedFd::borrow_raw(number) }, FdFlags::CLOEXEC)?;
        }
    }
    Ok(())
}

async fn supervise(job: Job, channel: &mut Channel) -> Result<Ending, Ending> {
    let failed = |cause: String| Ending::Failed { status: exit::INVALID, cause };
    let catch = |kind| unix::signal(kind).map_err(|cause| failed(format!("cannot catch signals: {cause}")));
    let exits = catch(SignalKind::child())?;
    let mut terminated = catch(SignalKind::terminate())?;
    // Once caught, these cannot end the shim. Nor does the job inherit them as ignored, from `nohup` or a shell's `&`.
    for kind in [SignalKind::hangup(), SignalKind::interrupt(), SignalKind::quit()] {
        _ = catch(kind)?;
    }

    let bad_disk = |cause: String| Ending::Failed { status: exit::DISKS_FAILED, cause };
    env::set_current_dir(&job.work_dir)
        .map_err(|cause| bad_disk(format!("cannot enter {}: {cause}", job.work_dir.display())))?;
    let (stdout, to_stdout) = Output::to(&job.log_dir.join("stdout")).map_err(bad_disk)?;
    let (stderr, to_stderr) = Output::to(&job.log_dir.join("stderr")).map_err(bad_disk)?;
    let mut family = Family { first: start(&job, to_stdout.into(), to_stderr.into())?, status: None, exits };

    let mut stopped = false;
    while family.first_runs() {
        let order = tokio::select! {
            _ = family.exits.recv() => continue,
            _ = terminated.recv() => break,
            order = channel.receive() => order,
        };
        match order {
            Some(Order::Signal(number)) => family.signal_first_group(number),
            Some(Order::Stop) | None => {
                stopped = family.first_runs();
                break;
            }
        }
    }
    let status = family.end(job.grace).await;

    let signal = status.and_then(WaitStatus::terminating_signal);
    let status = status.and_then(WaitStatus::exit_status).or(signal.map(|signal| SIGNALLED + signal));
    let (stdout_lost, stderr_lost) = tokio::join!(stdout.drained(), stderr.drained());
    Ok(Ending::Ended {
        status: status.unwrap_or(exit::INVALID),
        signal,
        stopped,
        output_lost: stdout_lost.or(stderr_lost),
    })
}

fn start(job: &Job, stdout: Stdio, stderr: Stdio) -> Result<Pid, Ending> {
    let (program, arguments) = job.argv.split_first().expect("a plan has a program");
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(&job.env).process_group(0);
    let child = spawn(command.stdin(Stdio::null()).stdout(stdout).stderr(stderr)).map_err(|cause| {
        let (status, cause) = match cause.kind() {
            io::ErrorKind::NotFound if !program.contains('/') => (NOT_FOUND, "command not found".into()),
            io::ErrorKind::NotFound if Path::new(program).exists() => (NOT_FOUND, "its interpreter is missing".into()),
            io::ErrorKind::NotFound if program.starts_with('/') => (NOT_FOUND, "file not found".into()),
            io::ErrorKind::NotFound => (NOT_FOUND, "file not found in the container's own folder".into()),
            _ => (CANNOT_EXECUTE, cause.to_string()),
        };
        Ending::Failed { status, cause: format!("cannot run {program:?}: {cause}") }
    })?;
    Ok(Pid::from_child(&child))
}

/// A program that the agent has just written is busy while a shim that it forked meanwhile has yet to call `exec`.
fn spawn(command: &mut Command) -> io::Result<Child> {
    for _ in 0..BUSY_RETRIES {
        match command.spawn() {
            Err(cause) if cause.kind() == io::ErrorKind::ExecutableFileBusy => thread::sleep(BUSY_PAUSE),
            spawned => return spawned,
        }
    }
    command.spawn()
}

/// The job's first process, and all that descend from it.
struct Family {
    first: Pid,
    /// That of the first process.
    status: Option<WaitStatus>,
    exits: unix::Signal,
}

impl Family {
    /// Collects the dead, and says whether any process is left.
    fn reap(&mut self) -> bool {
        loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((process, status))) if process == self.first => _ = self.status.get_or_insert(status),
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    fn first_runs(&mut self) -> bool {
        self.reap() && self.status.is_none()
    }

    fn signal_first_group(&self, number: i32) {
        if let Some(signal) = Signal::from_named_raw(number) {
            _ = process::kill_process_group(self.first, signal);
        }
    }

    async fn gone_within(&mut self, limit: Duration) -> bool {
        let deadline = Instant::now() + limit;
        while self.reap() {
            if Instant::now() >= deadline || timeout_at(deadline, self.exits.recv()).await.is_err() {
                return false;
            }
        }
        true
    }

    /// Returns only when no process is left, however long that takes.
    async fn end(mut self, grace: Duration) -> Option<WaitStatus> {
        if self.status.is_some() && self.gone_within(LINGER).await {
            return self.status;
        }
        processes::signal_descendants(Signal::TERM);
        let (mut pause, mut next_pause) = (grace, FIRST_KILL_PAUSE);
        while !self.gone_within(pause).await {
            processes::signal_descendants(Signal::KILL);
            (pause, next_pause) = (next_pause, MAX_KILL_PAUSE.min(next_pause * 2));
        }
        self.status
    }
}
