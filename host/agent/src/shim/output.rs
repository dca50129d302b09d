//! Owns the copying of a container's stdout and stderr to its log folder.
//!
//! The container gets pipes and not the files, since `echo > /dev/stderr` would empty a file. Each pipe has a thread, so
//! that a stalled disk cannot delay a kill.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::fs::fchown;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use tokio::sync::{Notify, oneshot};

use crate::account::{Account, act_as};

const BUFFER_BYTES: usize = 64 << 10;

/// A pipe can stay open after the container has gone, if it was handed to a process outside.
const MAX_DRAIN: Duration = Duration::from_secs(5);

pub struct Output {
    copied: oneshot::Receiver<Result<(), String>>,
}

/// How much a container may print.
#[derive(Default)]
pub struct Allowance {
    max_bytes: Option<u64>,
    bytes: AtomicU64,
    pub passed: Notify,
}

impl Allowance {
    pub fn new(max_bytes: Option<u64>) -> Arc<Allowance> {
        Arc::new(Allowance { max_bytes, ..Allowance::default() })
    }

    /// How much has been written, if that is too much.
    pub fn excess(&self) -> Option<u64> {
        Some(self.bytes.load(Ordering::Relaxed)).filter(|&bytes| self.max_bytes.is_some_and(|max| bytes > max))
    }
}

impl Output {
    /// Creates the file as `account`, and gives the pipe that leads to it.
    pub fn to(
        path: &Path,
        account: Option<&Account>,
        allowance: Arc<Allowance>,
    ) -> Result<(Output, PipeWriter), String> {
        let name = path.display().to_string();
        let explain = move |cause: io::Error| format!("cannot write {name}: {cause}");
        // Appends, since YARN's jobs redirect to these same files. Without NONBLOCK, a FIFO would hold it up for ever.
        let flags =
            OFlags::WRONLY | OFlags::CREATE | OFlags::APPEND | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let open = || Ok(File::from(rustix::fs::open(path, flags, Mode::from_raw_mode(0o640))?));
        let file = act_as(account, open).map_err(&explain)?;
        let (reader, writer) = io::pipe().map_err(&explain)?;
        // Only its owner can open it again, as `/dev/stderr`.
        account.iter().try_for_each(|account| fchown(&writer, Some(account.uid), None)).map_err(&explain)?;
        let (done, copied) = oneshot::channel();
        let explain_later = explain.clone();
        let copy = move || done.send(copy(reader, file, &allowance).map_err(explain_later));
        thread::Builder::new().spawn(copy).map_err(explain)?;
        Ok((Output { copied }, writer))
    }

    /// Waits for the end of the pipe. Says why, if any output was lost.
    pub async fn drained(self) -> Option<String> {
        tokio::time::timeout(MAX_DRAIN, self.copied).await.ok()?.ok()?.err()
    }
}

/// Goes on after a failed write, so that a full disk costs the container only its output.
fn copy(mut pipe: PipeReader, mut file: File, allowance: &Allowance) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    let mut result = Ok(());
    loop {
        match pipe.read(&mut buffer) {
            Ok(0) => return result,
            Ok(_) if allowance.excess().is_some() => {}
            Ok(length) => {
                result = result.and(file.write_all(&buffer[..length]));
                allowance.bytes.fetch_add(length as u64, Ordering::Relaxed);
                allowance.excess().iter().for_each(|_| allowance.passed.notify_one());
            }
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
    }
}
