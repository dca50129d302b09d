//! From a file's bytes to its text, as a stream, since a trace may be larger than memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, anyhow};
use encoding_rs::{Decoder, UTF_8};

const CHUNK_BYTES: usize = 64 << 10;
const MAX_LINE_BYTES: u64 = 256 << 20;

/// Reads as UTF-8, whichever encoding the file's byte-order mark gives.
pub struct Text {
    file: File,
    /// `None` once the file has ended.
    decoder: Option<Decoder>,
    /// How many bytes have been taken from the file.
    position: Arc<AtomicU64>,
}

pub type Source = BufReader<Text>;

impl Text {
    pub fn open(file: File, position: Arc<AtomicU64>) -> Source {
        // A byte becomes at most three, and the decoder may have kept a few back.
        BufReader::with_capacity(4 * CHUNK_BYTES, Text { file, decoder: Some(UTF_8.new_decoder()), position })
    }
}

/// Only for the buffer of [`Text::open`], which has room for any chunk.
impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(decoder) = &mut self.decoder else { return Ok(0) };
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        (&self.file).take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
        self.position.fetch_add(chunk.len() as u64, Ordering::Relaxed);
        let is_last = chunk.len() < CHUNK_BYTES;
        let (_, _, written, _) = decoder.decode_to_utf8(&chunk, buffer, is_last);
        if is_last {
            self.decoder = None;
        }
        Ok(written)
    }
}

/// The lines that have something on them, each with its number. One that is too long for any trace is an error.
pub fn lines(mut source: Source) -> impl Iterator<Item = Result<(usize, String)>> {
    let read = move |number| {
        let mut line = Vec::new();
        match (&mut source).take(MAX_LINE_BYTES).read_until(b'\n', &mut line) {
            Ok(0) => None,
            Ok(length) if length as u64 == MAX_LINE_BYTES => Some(Err(anyhow!("line {number} is too long"))),
            Ok(_) if line.trim_ascii().contains(&b'\r') => {
                Some(Err(anyhow!("line {number} has a carriage return within it; end lines with LF or CRLF")))
            }
            Ok(_) => Some(Ok((number, String::from_utf8_lossy(&line).trim().to_owned()))),
            Err(cause) => Some(Err(cause.into())),
        }
    };
    (1..).map_while(read).filter(|line| !line.as_ref().is_ok_and(|(_, text)| text.is_empty()))
}
