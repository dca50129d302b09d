//! Owns the agent's side of its shims: starting them, keeping a few that are idle, and finding an earlier agent's.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Stdio;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};
use tokio::process::{Child, Command};

use super::protocol::{Channel, Ending, Order};
use super::{NAME, processes};
use crate::store::Shelf;
use crate::{blocking, lock};

/// Dropping it ends the shim, unless that has a job with a journal.
pub struct Shim {
    pub id: ShimId,
    /// `None` for an earlier agent's.
    process: Option<Child>,
    channel: Channel,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ShimId {
    /// That of its socket.
    pub name: String,
    pid: i32,
}

impl ShimId {
    pub fn pid(&self) -> Option<Pid> {
        Pid::from_raw(self.pid)
    }
}

pub struct Shims {
    /// `None` without recovery.
    sockets: Option<Shelf>,
    /// Each with the time since which it has been.
    idle: Mutex<Vec<(Instant, Shim)>>,
}

impl Shims {
    pub fn new(sockets: Option<Shelf>) -> Shims {
        Shims { sockets, idle: Mutex::default() }
    }

    /// One that waits for a job. Blocks if it has to be started.
    pub fn take(&self) -> io::Result<Shim> {
        loop {
            let Some((_, mut shim)) = lock(&self.idle).pop() else { break };
            if shim.process.as_mut().is_some_and(|process| matches!(process.try_wait(), Ok(None))) {
                return Ok(shim);
            }
            self.forget(&shim.id);
        }
        let ((ours, theirs), name) = (UnixStream::pair()?, format!("{:016x}", fastrand::u64(..)));
        // It is bound here, so that a socket that refuses a connection always means a shim that has gone.
        let listener = self.at_socket(&name, UnixListener::bind).transpose()?;
        let channel = Channel::new(ours)?;
        // This path holds even if the executable has been replaced.
        let process = Command::new("/proc/self/exe")
            .arg0("heddle")
            .arg(NAME)
            .current_dir("/")
            .stdin(OwnedFd::from(theirs))
            .stdout(listener.map_or_else(Stdio::null, |listener| OwnedFd::from(listener).into()))
            .stderr(Stdio::null())
            .spawn()?;
        let id = ShimId { name, pid: process.id().map_or(0, |id| id as i32) };
        Ok(Shim { id, process: Some(process), channel })
    }

    /// Keeps one that has no job.
    pub fn put(&self, shim: Shim) {
        lock(&self.idle).push((Instant::now(), shim));
    }

    /// Ends those that have been idle for so long. Blocks.
    pub fn end_idle(&self, time: Duration) {
        let ended: Vec<_> = lock(&self.idle).extract_if(.., |(since, _)| since.elapsed() >= time).collect();
        ended.iter().for_each(|(_, shim)| self.forget(&shim.id));
    }

    /// An earlier agent's, unless it has gone. Blocks.
    pub fn find(&self, id: ShimId) -> Option<Shim> {
        let channel = self.at_socket(&id.name, UnixStream::connect)?.and_then(Channel::new).ok()?;
        Some(Shim { id, process: None, channel })
    }

    /// Removes its socket. Blocks.
    pub fn forget(&self, id: &ShimId) {
        self.sockets.iter().for_each(|sockets| sockets.remove(&id.name));
    }

    /// A socket's path may have only 107 bytes, so it goes by way of the open folder.
    fn at_socket<T>(&self, name: &str, open: impl FnOnce(String) -> io::Result<T>) -> Option<io::Result<T>> {
        let folder = File::open(&self.sockets.as_ref()?.0);
        Some(folder.and_then(|folder| open(format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()))))
    }
}

impl Shim {
    /// It fails only if the shim has gone, which [`Shim::last_word`] then shows.
    pub async fn order(&mut self, order: &Order) {
        _ = self.channel.send(order).await;
    }

    /// `None` if the shim went without one. Safe to cancel.
    pub async fn last_word(&mut self) -> Option<Ending> {
        self.channel.receive().await
    }

    /// For one that gave no last word. Kills what can still be found of its container, and says how the shim ended.
    pub async fn bury(self) -> String {
        let Some((mut process, session)) = self.process.zip(self.id.pid()) else { return String::new() };
        // The shim leads a session, and until it is waited for, no other process can have its id.
        blocking(move || processes::signal_session(session, Signal::KILL)).await;
        process.wait().await.map_or_else(|cause| cause.to_string(), |status| status.to_string())
    }
}
