//! Owns the log, which goes to stderr as text or as JSON. An event is one line, so no name in it can forge another.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use clap::{Args, ValueEnum};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

use super::json;
use super::terminal::{self, Stream};
use super::text::printable;

static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(Args)]
pub struct LogOption {
    /// How to write the log, which HEDDLE_LOG filters
    #[arg(long, value_name = "FORMAT", default_value = "text", env = "HEDDLE_LOG_FORMAT", hide_env_values = true)]
    log_format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl LogOption {
    /// As [`start`], in the format that was asked for.
    pub fn start(&self, level: LevelFilter) {
        if self.log_format == LogFormat::Text {
            return start(level);
        }
        IS_JSON.store(true, Ordering::Relaxed);
        let log = tracing_subscriber::fmt().with_env_filter(filter(level)).with_writer(|| Line(json::escape_controls));
        log.json().flatten_event(true).with_current_span(false).with_span_list(false).init();
        std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    }
}

/// Starts the log as text. `HEDDLE_LOG` overrides `level`.
pub fn start(level: LevelFilter) {
    let log = tracing_subscriber::fmt().with_env_filter(filter(level)).with_writer(|| Line(printable));
    log.with_ansi(false).with_target(false).init();
}

/// Tells of a failure on one line of stderr, which is JSON if the log's lines are.
pub fn failure(message: &str) {
    if !IS_JSON.load(Ordering::Relaxed) {
        return terminal::say(format_args!("error: {message}"));
    }
    // Not through the filter, which may let nothing pass.
    let timestamp = humantime::format_rfc3339_micros(std::time::SystemTime::now()).to_string();
    let event = serde_json::json!({ "timestamp": timestamp, "level": "ERROR", "message": message, "target": "heddle" });
    let _ = Line(json::escape_controls).write(event.to_string().as_bytes());
}

fn filter(level: LevelFilter) -> EnvFilter {
    EnvFilter::builder().with_default_directive(level.into()).with_env_var("HEDDLE_LOG").from_env_lossy()
}

/// Is given one whole event at a time, and has the means to spell out its control characters.
struct Line(fn(&str) -> String);

impl Write for Line {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = self.0(String::from_utf8_lossy(event).trim_end()) + "\n";
        let _ = terminal::write(Stream::Stderr, line.as_bytes());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
