//! Owns the streams of logs that the agent serves. One ends well only if it has given every byte.
//!
//! A fault that may pass ends a stream at once. After any other, the rest of the logs are still sent, and the stream
//! then ends with [`LogError::Lost`].

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use heddle_core::{AppId, ContainerId, NodeId, exit};
use heddle_filesystems::logs::{LOSS_NOTE, describe_loss};
use heddle_proto::v1;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;

use super::folders::{Folders, LogFile, Unreadable, containers_in};
use crate::applications::Applications;
use crate::blocking;
use crate::files::Disks;
use crate::ledger::{self, Activity, SharedLedger};

const CHUNK_BYTES: u64 = 256 << 10;
const CHUNKS_IN_FLIGHT: usize = 2;

/// A follower looks again after the first pause, and ever less often while there is nothing new.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const MAX_PAUSE: Duration = Duration::from_millis(100);

pub type LogStream = ReceiverStream<Result<v1::LogChunk, LogError>>;

/// Why logs cannot be read, or why a stream of them is not whole.
#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("{0} has no logs on this node")]
    NoLogs(ContainerId),
    #[error("{container} has no log named {name:?} on this node")]
    NoSuchLog { container: ContainerId, name: String },
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    /// It says what is missing for good.
    #[error("{0}")]
    Lost(String),
    #[error("the agent of {0} is shutting down")]
    ShuttingDown(NodeId),
    #[error("the caller has gone")]
    CallerGone,
    #[error(transparent)]
    Panicked(tokio::task::JoinError),
}

impl LogError {
    /// Whether no other try would give every byte.
    pub fn is_loss(&self) -> bool {
        matches!(self, LogError::Lost(_)) || matches!(self, LogError::Unreadable(fault) if !fault.is_temporary())
    }
}

pub struct LogStreams {
    node: NodeId,
    ledger: SharedLedger,
    applications: Arc<Applications>,
    disks: Arc<Disks>,
    /// Cancelled when the agent begins to stop.
    closing: CancellationToken,
    /// Cancelled just before its port closes.
    serving_ends: CancellationToken,
    open: Activity,
}

impl LogStreams {
    pub fn new(
        node: NodeId,
        ledger: SharedLedger,
        applications: Arc<Applications>,
        disks: Arc<Disks>,
        closing: CancellationToken,
        serving_ends: CancellationToken,
    ) -> LogStreams {
        LogStreams { node, ledger, applications, disks, closing, serving_ends, open: Activity::default() }
    }

    /// Waits until no stream is open.
    pub async fn finished(&self) {
        self.open.closed().await;
    }

    /// The logs of one container, or of all that `app` has had here.
    pub async fn stream(
        self: Arc<Self>,
        app: AppId,
        container: Option<ContainerId>,
        follow: bool,
    ) -> Result<LogStream, LogError> {
        // The running ones are taken first: they may have no folder yet, and any that ends meanwhile will have one.
        let running = self.ledger.lock().endings(container.map_or(ledger::ids_of(app), |id| id..=id));
        let (mut sender, stream) = Sender::new();
        if let Some(why) = self.applications.get(app).and_then(|application| application.record().logs_dropped) {
            return Err(LogError::Lost(why));
        }
        let mut readers = BTreeMap::new();
        match container {
            Some(id) if running.is_empty() => {
                let mut folders = Folders::new(self.disks.log_dirs(id));
                let listing = blocking(move || folders.list()).await;
                if !listing.has_folder && listing.faults.is_empty() {
                    return Err(LogError::NoLogs(id));
                }
                readers.insert(id, Reader { had_folder: true, ..Reader::new(&self.disks, id, None) });
            }
            Some(_) => {}
            None => {
                for dir in self.disks.application_log_dirs(app) {
                    let found = sender.unless_fault(blocking(move || containers_in(&dir)).await)?;
                    for id in found.into_iter().flatten().filter(|id| id.attempt.app == app) {
                        readers.insert(id, Reader { had_folder: true, ..Reader::new(&self.disks, id, None) });
                    }
                }
            }
        }
        readers
            .extend(running.into_iter().map(|(id, ended)| (id, Reader::new(&self.disks, id, follow.then_some(ended)))));
        sender.spawn(&self.clone(), |sender| self.send_all(readers.into_values().collect(), sender));
        Ok(stream)
    }

    /// These bytes of one log, which it had when it was listed.
    pub fn stream_part(&self, id: ContainerId, file: LogFile, range: Range<u64>) -> LogStream {
        let (sender, stream) = Sender::new();
        sender.spawn(self, async move |mut sender| {
            sender.send_range(id, &file, range).await?;
            sender.finish()
        });
        stream
    }

    async fn send_all(self: Arc<Self>, mut readers: Vec<Reader>, mut sender: Sender) -> Result<(), LogError> {
        let (mut pause, mut is_cut) = (FIRST_PAUSE, false);
        loop {
            let (mut unfinished, sent_before) = (Vec::new(), sender.bytes_sent);
            for reader in readers {
                // Asked before the read, so that the last read begins after the last write.
                let is_last_read = reader.ended.as_ref().is_none_or(CancellationToken::is_cancelled);
                let status = is_last_read.then(|| self.exit_status(reader.id)).flatten();
                let reader = reader.send_news(&mut sender, status).await?;
                if !is_last_read {
                    unfinished.push(reader);
                } else if reader.ended.is_some() && status == Some(exit::ABORTED) && self.closing.is_cancelled() {
                    is_cut = true;
                }
            }
            readers = unfinished;
            let Some(ended) = readers.first().and_then(|reader| reader.ended.as_ref()) else { break };
            if sender.bytes_sent > sent_before {
                pause = FIRST_PAUSE;
            }
            tokio::select! {
                () = ended.cancelled() => {}
                () = tokio::time::sleep(pause) => pause = MAX_PAUSE.min(pause * 2),
            }
        }
        if is_cut { Err(self.shutting_down()) } else { sender.finish() }
    }

    fn exit_status(&self, id: ContainerId) -> Option<i32> {
        Some(self.ledger.lock().status(id).ok()?.exit?.status)
    }

    fn shutting_down(&self) -> LogError {
        LogError::ShuttingDown(self.node.clone())
    }
}

struct Reader {
    id: ContainerId,
    folders: Folders,
    had_folder: bool,
    /// `None` unless it is being followed.
    ended: Option<CancellationToken>,
    /// How much has been sent, by name.
    offsets: HashMap<String, u64>,
}

impl Reader {
    fn new(disks: &Disks, id: ContainerId, ended: Option<CancellationToken>) -> Reader {
        Reader { id, folders: Folders::new(disks.log_dirs(id)), had_folder: false, ended, offsets: HashMap::new() }
    }

    /// Sends each file up to the length that it has now, so that a busy one cannot hold up the rest. `status` is the
    /// container's, if it has ended.
    async fn send_news(mut self, sender: &mut Sender, status: Option<i32>) -> Result<Reader, LogError> {
        let (listing, mut reader) = blocking(move || (self.folders.list(), self)).await;
        let id = reader.id;
        for fault in listing.faults {
            sender.unless_fault::<()>(Err(fault))?;
        }
        let has_run = status.is_some_and(|status| status >= exit::SUCCESS);
        let lacks_output = has_run && listing.files.iter().all(|file| file.name != "stdout");
        reader.had_folder |= listing.has_folder;
        if lacks_output || (reader.had_folder && !listing.has_folder) {
            sender.missing.get_or_insert_with(|| format!("the logs of {id} were removed before they could be read"));
        }
        for file in listing.files {
            if file.name == LOSS_NOTE {
                let note = sender.unless_fault(blocking(move || file.open()).await)?;
                if let Some(note) = note {
                    let loss = blocking(move || describe_loss(&id.to_string(), note)).await;
                    sender.missing.get_or_insert(loss);
                }
                continue;
            }
            let offset = match reader.offsets.get(&file.name) {
                None if file.length == 0 => sender.send(id, &file, Vec::new()).await.map(|()| 0)?,
                // One that is shorter has been emptied or rotated.
                Some(&offset) if offset <= file.length => offset,
                Some(_) | None => 0,
            };
            let offset = sender.send_range(id, &file, offset..file.length).await?;
            reader.offsets.insert(file.name, offset);
        }
        Ok(reader)
    }
}

struct Sender {
    chunks: mpsc::Sender<Result<v1::LogChunk, LogError>>,
    bytes_sent: u64,
    /// The first reason why the stream cannot be whole.
    missing: Option<String>,
}

impl Sender {
    fn new() -> (Sender, LogStream) {
        let (chunks, receiver) = mpsc::channel(CHUNKS_IN_FLIGHT);
        (Sender { chunks, bytes_sent: 0, missing: None }, ReceiverStream::new(receiver))
    }

    /// Unless `work` succeeds, the stream ends with an error. That holds for a panic and for a shutdown too.
    fn spawn<F>(self, streams: &LogStreams, work: impl FnOnce(Sender) -> F)
    where
        F: Future<Output = Result<(), LogError>> + Send + 'static,
    {
        let (chunks, active) = (self.chunks.clone(), streams.open.subscribe());
        let (serving_ends, cut) = (streams.serving_ends.clone(), streams.shutting_down());
        let mut task = tokio::spawn(work(self));
        tokio::spawn(async move {
            let outcome = tokio::select! {
                biased;
                outcome = &mut task => outcome.unwrap_or_else(|cause| Err(LogError::Panicked(cause))),
                () = chunks.closed() => Ok(()),
                () = serving_ends.cancelled() => Err(cut),
            };
            task.abort();
            if let Err(error) = outcome {
                _ = chunks.send(Err(error)).await;
            }
            drop(active);
        });
    }

    /// Fails for a fault that may pass, and keeps any other for the end.
    fn unless_fault<T>(&mut self, result: Result<T, Unreadable>) -> Result<Option<T>, LogError> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(fault) if fault.is_temporary() => Err(fault.into()),
            Err(fault) => {
                self.missing.get_or_insert_with(|| fault.to_string());
                Ok(None)
            }
        }
    }

    /// Gives the offset that it has reached. The file is not kept open, since a slow caller would hold a descriptor.
    async fn send_range(&mut self, id: ContainerId, file: &LogFile, mut range: Range<u64>) -> Result<u64, LogError> {
        while !range.is_empty() {
            let (own, piece) = (file.clone(), range.start..range.end.min(range.start + CHUNK_BYTES));
            let Some(data) = self.unless_fault(blocking(move || own.read(piece)).await)? else { break };
            range.start += data.len() as u64;
            self.send(id, file, data).await?;
        }
        Ok(range.start)
    }

    async fn send(&mut self, id: ContainerId, file: &LogFile, data: Vec<u8>) -> Result<(), LogError> {
        self.bytes_sent += data.len() as u64;
        let chunk = v1::LogChunk { container_id: id.to_string(), file: file.name.clone(), data };
        self.chunks.send(Ok(chunk)).await.map_err(|_| LogError::CallerGone)
    }

    fn finish(self) -> Result<(), LogError> {
        self.missing.map_or(Ok(()), |why| Err(LogError::Lost(why)))
    }
}
