//! Owns what an agent and a shim say to each other, a line of JSON at a time: a [`Job`] and any [`Order`]s one way, and
//! one [`Ending`] the other.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::net;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub work_dir: PathBuf,
    /// Where the files `stdout` and `stderr` go.
    pub log_dir: PathBuf,
    /// Between SIGTERM and SIGKILL.
    pub grace: Duration,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Order {
    /// End every process.
    Stop,
    /// Send this signal to the first process's group.
    Signal(i32),
}

/// Sent once no process is left.
#[derive(Debug, Serialize, Deserialize)]
pub enum Ending {
    /// There is no process whose status could be given.
    Failed { status: i32, cause: String },
    Ended {
        /// The first process's exit code, or 128 plus `signal`.
        status: i32,
        signal: Option<i32>,
        /// Whether it was still running when the order to stop came.
        stopped: bool,
        /// Why some of its output could not be kept.
        output_lost: Option<String>,
    },
}

pub struct Channel(Lines<BufReader<UnixStream>>);

impl Channel {
    pub fn new(socket: net::UnixStream) -> io::Result<Channel> {
        socket.set_nonblocking(true)?;
        Ok(Channel(BufReader::new(UnixStream::from_std(socket)?).lines()))
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.0.get_mut().write_all(&line).await
    }

    /// `None` once the other side has gone. Safe to cancel.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        serde_json::from_str(&self.0.next_line().await.ok()??).ok()
    }
}
