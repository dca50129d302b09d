//! Owns the copying of a container's stdout and stderr to its log folder.
//!
//! The container gets pipes and not the files, since `echo > /dev/stderr` would empty a file. Each pipe has a thread, so
//! that a stalled disk cannot delay a kill.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::path::Path;
use std::thread;
use std::time::Duration;

use tokio::sync::oneshot;

const BUFFER_BYTES: usize = 64 << 10;

/// A pipe can stay open after the container has gone, if it was handed to a process outside.
const MAX_DRAIN: Duration = Duration::from_secs(5);

pub struct Output {
    copied: oneshot::Receiver<Result<(), String>>,
}

impl Output {
    /// Creates the file, and gives the pipe that leads to it.
    pub fn to(path: &Path) -> Result<(Output, PipeWriter), String> {
        let name = path.display().to_string();
        let explain = move |cause: io::Error| format!("cannot write {name}: {cause}");
        // Appends, since YARN's jobs redirect to these same files.
        let file = File::options().create(true).append(true).open(path).map_err(&explain)?;
        let (reader, writer) = io::pipe().map_err(&explain)?;
        let (done, copied) = oneshot::channel();
        let explain_later = explain.clone();
        thread::Builder::new().spawn(move || done.send(copy(reader, file).map_err(explain_later))).map_err(explain)?;
        Ok((Output { copied }, writer))
    }

    /// Waits for the end of the pipe. Says why, if any output was lost.
    pub async fn drained(self) -> Option<String> {
        tokio::time::timeout(MAX_DRAIN, self.copied).await.ok()?.ok()?.err()
    }
}

/// Goes on after a failed write, so that a full disk costs the container only its output.
fn copy(mut pipe: PipeReader, mut file: File) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    let mut result = Ok(());
    loop {
        match pipe.read(&mut buffer) {
            Ok(0) => return result,
            Ok(length) => result = result.and(file.write_all(&buffer[..length])),
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
    }
}
