//! Owns the passing on of containers' output: whole lines, each with its prefix, and never two containers' mixed.

use std::collections::BTreeMap;

use heddle_client::Logs;
use heddle_client::v1::LogChunk;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::terminal::{self, Stream};
use super::text::printable;

/// A longer line is broken, so that output with no newline cannot fill our memory.
const MAX_LINE_BYTES: usize = 1 << 20;

/// A stalled reader then holds one thread, however many containers wait for it.
static ONE_WRITER: Mutex<()> = Mutex::const_new(());

/// Prints logs. A container's `stderr` goes to ours, and its other files to our stdout.
pub struct Printer {
    label: Label,
    /// By container and file.
    files: BTreeMap<(String, String), Lines>,
}

/// What stands in brackets before each line.
pub enum Label {
    Nothing,
    ContainerId,
    Fixed(String),
}

struct Lines {
    stream: Stream,
    prefix: String,
    /// Control characters are spelled out on a terminal. A pipe gets the bytes as they were written.
    escape: bool,
    unfinished: Vec<u8>,
}

impl Printer {
    pub fn new(label: Label) -> Printer {
        Printer { label, files: BTreeMap::new() }
    }

    /// Prints `logs` until they end. The inner error is the agent's, and the outer one is from our own output.
    pub async fn relay(&mut self, logs: &mut Logs) -> anyhow::Result<heddle_client::Result<()>> {
        loop {
            match logs.next().await {
                Ok(Some(chunk)) => self.print(&chunk).await?,
                end => return Ok(end.map(drop)),
            }
        }
    }

    pub async fn print(&mut self, chunk: &LogChunk) -> anyhow::Result<()> {
        let key = (chunk.container_id.clone(), chunk.file.clone());
        let lines = self.files.entry(key).or_insert_with(|| Lines::new(&self.label, chunk));
        write(lines.stream, lines.push(&chunk.data)).await
    }

    /// Prints the last lines, if they lack a newline.
    pub async fn finish(self) -> anyhow::Result<()> {
        for mut lines in self.files.into_values().filter(|lines| !lines.unfinished.is_empty()) {
            write(lines.stream, lines.push(b"\n")).await?;
        }
        Ok(())
    }
}

impl Lines {
    fn new(label: &Label, chunk: &LogChunk) -> Lines {
        let stream = if chunk.file == "stderr" { Stream::Stderr } else { Stream::Stdout };
        let label = match label {
            Label::Nothing => None,
            Label::ContainerId => Some(chunk.container_id.as_str()),
            Label::Fixed(label) => Some(label.as_str()),
        };
        let file = Some(chunk.file.as_str()).filter(|file| !matches!(*file, "stdout" | "stderr"));
        let words: Vec<&str> = label.into_iter().chain(file).collect();
        let prefix = if words.is_empty() { String::new() } else { format!("[{}] ", printable(&words.join(" "))) };
        Lines { stream, prefix, escape: stream.is_terminal(), unfinished: vec![] }
    }

    /// The lines that `data` completes, ready to print.
    fn push(&mut self, data: &[u8]) -> Vec<u8> {
        let mut ready = vec![];
        for piece in data.split_inclusive(|&byte| byte == b'\n') {
            let ended = piece.strip_suffix(b"\n");
            self.unfinished.extend(ended.unwrap_or(piece));
            if ended.is_none() && self.unfinished.len() <= MAX_LINE_BYTES {
                continue;
            }
            ready.extend(self.prefix.as_bytes());
            if self.escape {
                let line = String::from_utf8_lossy(self.unfinished.strip_suffix(b"\r").unwrap_or(&self.unfinished));
                ready.extend(line.split('\t').map(printable).collect::<Vec<_>>().join("\t").as_bytes());
            } else {
                ready.extend(&self.unfinished);
            }
            ready.push(b'\n');
            self.unfinished.clear();
        }
        ready
    }
}

async fn write(stream: Stream, bytes: Vec<u8>) -> anyhow::Result<()> {
    if bytes.is_empty() {
        return Ok(());
    }
    let turn = ONE_WRITER.lock().await;
    let write = move || {
        let _turn = turn;
        terminal::write(stream, &bytes)
    };
    spawn_blocking(write).await?
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(escape: bool) -> Lines {
        Lines { stream: Stream::Stdout, prefix: "[0] ".into(), escape, unfinished: vec![] }
    }

    #[test]
    fn a_line_is_printed_once_it_is_whole() {
        let mut lines = lines(true);
        assert_eq!(lines.push(b"a\n\ncaf\xc3"), b"[0] a\n[0] \n");
        assert_eq!(lines.push(b"\xa9\r\n"), "[0] café\n".as_bytes());
    }

    #[test]
    fn only_a_terminal_has_control_characters_spelled_out() {
        assert_eq!(lines(true).push(b"\x1b[2J\ta\rb\n"), b"[0] \\u{1b}[2J\ta\\rb\n");
        assert_eq!(lines(false).push(b"\x1b\xff\r\n"), b"[0] \x1b\xff\r\n");
    }

    #[test]
    fn an_endless_line_is_not_held() {
        let mut lines = lines(false);
        assert!(lines.push(&vec![b'x'; MAX_LINE_BYTES]).is_empty());
        assert!(lines.push(b"x").ends_with(b"x\n"));
        assert!(lines.unfinished.is_empty());
    }
}
