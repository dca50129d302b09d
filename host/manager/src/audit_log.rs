//! Owns the audit log: one line of JSON for each change that someone has asked for, whether or not it was made, and
//! for each that the manager or an admission plugin has made by itself.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use heddle_core::hooks::ReviewNote;
use heddle_proto::v1::Reason;
use serde_json::json;
use tokio::sync::mpsc;

use crate::handle::blocking;
use crate::{Handle, Result};

/// The file then takes the place of `audit.log.1`.
const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_TEXT_CHARS: usize = 2000;
/// How many of the loop's steps may wait to have their reviews written. The loop never waits for the disk.
pub const MAX_WAITING_STEPS: usize = 16_384;

/// The file is opened for each line, so that it can be rotated from outside.
pub struct AuditLog(Mutex<PathBuf>);

/// Written when it is dropped, so that a caller who hangs up still leaves a line.
pub struct Entry<'a> {
    log: &'a AuditLog,
    user: String,
    action: &'a str,
    /// It must hold no secret.
    pub subject: String,
    outcome: &'static str,
    message: String,
}

impl AuditLog {
    pub fn new(data: &Path) -> AuditLog {
        AuditLog(Mutex::new(data.join("audit.log")))
    }

    pub fn begin<'a>(&'a self, user: &str, action: &'a str, subject: String) -> Entry<'a> {
        Entry { log: self, user: user.into(), action, subject, outcome: "unknown", message: String::new() }
    }

    fn append(&self, line: &str) -> io::Result<()> {
        let path = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut file = OpenOptions::new().append(true).create(true).mode(0o600).open(&*path)?;
        file.write_all(line.as_bytes())?;
        if file.metadata()?.len() > MAX_FILE_BYTES {
            fs::rename(&*path, path.with_added_extension("1"))
        } else {
            Ok(())
        }
    }
}

impl Handle {
    /// Writes what admission plugins have changed or refused, until the loop stops.
    pub(crate) async fn audit_reviews(self, mut steps: mpsc::Receiver<Vec<ReviewNote>>) {
        while let Some(notes) = steps.recv().await {
            let handle = self.clone();
            let write = move || {
                for ReviewNote { user, app, amended } in notes {
                    let mut entry = handle.0.audit.begin(&user, "Admission", app.to_string());
                    entry.outcome = if amended.refused { "denied" } else { "done" };
                    entry.message = amended.to_string();
                }
            };
            let _ = blocking(write).await;
        }
    }
}

impl Entry<'_> {
    pub fn end<T>(mut self, outcome: Result<T>) -> Result<T> {
        (self.outcome, self.message) = match &outcome {
            Ok(_) => ("done", String::new()),
            Err(error) if error.reason() == Reason::AccessDenied => ("denied", error.message()),
            Err(error) => ("failed", error.message()),
        };
        outcome
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        let line = json!({
            "version": 1,
            "time": humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            "user": self.user,
            "action": self.action,
            "subject": format!("{:.MAX_TEXT_CHARS$}", self.subject),
            "outcome": self.outcome,
            "message": self.message,
        });
        if let Err(cause) = self.log.append(&format!("{line}\n")) {
            tracing::error!("cannot write to the audit log ({cause}): {line}");
        }
    }
}
