//! Owns the agent's side of a shim. Dropping it stops the container.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use heddle_core::{ContainerId, exit};
use rustix::process::{Pid, Signal};
use tokio::process::{Child, Command};

use super::protocol::{Channel, Ending, Job, Order};
use super::{NAME, processes};
use crate::blocking;

pub struct Shim {
    process: Child,
    channel: Channel,
}

impl Shim {
    /// Starts a shim, which waits for its job. Blocks while the program is loaded.
    pub fn spawn(container: ContainerId) -> io::Result<Shim> {
        let (ours, theirs) = UnixStream::pair()?;
        let channel = Channel::new(ours)?;
        // This path holds even if the executable has been replaced. The id is only for those who read `ps`.
        let process = Command::new("/proc/self/exe")
            .arg0("heddle")
            .args([NAME, &container.to_string()])
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Shim { process, channel })
    }

    // A send fails only if the shim has gone, which `last_word` then shows.

    pub async fn start(&mut self, job: &Job) {
        _ = self.channel.send(job).await;
    }

    pub async fn order(&mut self, order: Order) {
        _ = self.channel.send(&order).await;
    }

    /// `None` if the shim died without one. Safe to cancel.
    pub async fn last_word(&mut self) -> Option<Ending> {
        self.channel.receive().await
    }

    /// Waits for the shim's process. If it gave no last word, kills what can still be found of the container.
    pub async fn finish(mut self, last_word: Option<Ending>) -> Ending {
        if let Some(ending) = last_word {
            _ = self.process.wait().await;
            return ending;
        }
        // The shim leads a session, and until it is waited for, no other process can have its id.
        if let Some(session) = self.process.id().and_then(|id| Pid::from_raw(id as i32)) {
            blocking(move || processes::signal_session(session, Signal::KILL)).await;
        }
        let how = self.process.wait().await.map_or_else(|cause| cause.to_string(), |status| status.to_string());
        Ending::Failed { status: exit::INVALID, cause: format!("the container's shim died ({how})") }
    }
}
