//! Owns stdout and stderr: their size, a reader that has gone, and the progress bar that output must not tear.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;

use anyhow::Context;
use indicatif::ProgressBar;

use super::text::printable;

static PROGRESS: OnceLock<ProgressBar> = OnceLock::new();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// The reader has gone, as `head` does. That ends a command without a message.
#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub struct Closed;

impl Stream {
    pub fn is_terminal(self) -> bool {
        match self {
            Stream::Stdout => io::stdout().is_terminal(),
            Stream::Stderr => io::stderr().is_terminal(),
        }
    }
}

/// In characters.
#[derive(Clone, Copy)]
pub struct Size {
    pub width: usize,
    pub height: usize,
}

/// That of stdout, if it is a terminal that knows it.
pub fn size() -> Option<Size> {
    console::Term::stdout().size_checked().map(|(rows, columns)| Size { width: columns.into(), height: rows.into() })
}

/// Has all later output printed above `bar`.
pub fn keep_above(bar: &ProgressBar) {
    PROGRESS.get_or_init(|| bar.clone());
}

/// Writes `bytes` as they are, and blocks until they are taken.
pub fn write(stream: Stream, bytes: &[u8]) -> anyhow::Result<()> {
    let write = || match stream {
        Stream::Stdout => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
        Stream::Stderr => io::stderr().write_all(bytes),
    };
    let result = match PROGRESS.get().filter(|bar| stream.is_terminal() && !bar.is_finished()) {
        Some(bar) => bar.suspend(write),
        None => write(),
    };
    match result {
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Err(Closed.into()),
        other => other.context("cannot write the output"),
    }
}

/// Tells the user something, on one line of stderr.
pub fn say(message: impl Display) {
    let words: Vec<_> = message.to_string().lines().map(|line| printable(line.trim())).collect();
    let _ = write(Stream::Stderr, format!("heddle: {}\n", words.join(" ")).as_bytes());
}
