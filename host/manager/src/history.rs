//! Owns the history: ended applications and containers, AMs' events and usage, on a thread of their own.
//!
//! The file's name has its format's version. A key is a letter and then ids or times, most significant byte first. A
//! value is the entry's message in the native API, or a [`usage::Tally`].

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError};
use std::time::{Duration, Instant};

use heddle_config::{Config, Error};
use heddle_core::{AppId, ContainerId, Past, ResourceTypes};
use heddle_proto::v1::{self, Reason};
use heddle_store::{Archive, Entry};
use heddle_token::Key;
use heddle_transport::now_ms;
use prost::Message;
use tokio::sync::oneshot;
use tonic::Status;

use crate::{usage, wire};

const FILE: &str = "history-1.redb";

/// Further batches are dropped, since the loop never waits.
const MAX_WAITING: usize = 16_384;
/// Entries are written together, at most this long after the first came. With none, old ones are looked for.
const WRITE_DELAY: Duration = Duration::from_millis(250);
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// Usage changes with every heartbeat, so it waits longer.
const USAGE_DELAY: Duration = Duration::from_secs(10);

const MAX_READ_BYTES: usize = 16 << 20;
const MAX_DIAGNOSTICS_BYTES: usize = 4096;

#[derive(Clone, Copy)]
pub struct Retention {
    age_ms: u64,
    bytes: u64,
}

impl Retention {
    /// `None` if no history is to be kept.
    pub fn read(config: &Config, by_default: bool) -> Result<Option<Retention>, Error> {
        let age_ms = config.integer("yarn.timeline-service.ttl-ms", 7 * 86_400_000, 1..=i64::MAX)? as u64;
        let bytes = (config.integer("heddle.history.max-mb", 2048, 1..=1 << 30)? as u64) << 20;
        Ok(config.flag("heddle.history.enabled", by_default)?.then_some(Retention { age_ms, bytes }))
    }
}

enum Job {
    Ended(Past),
    Events(Vec<(AppId, v1::Event)>),
    /// Has the usage so far written with the next entries.
    CloseUsage,
    /// Runs once all that came before it is written.
    Read(Read),
}

type Read = Box<dyn FnOnce(Result<&Archive, &str>) + Send>;

/// The default keeps nothing, and finds nothing.
#[derive(Clone, Default)]
pub struct History(Option<SyncSender<Job>>);

fn key(kind: u8, app: AppId, rest: &[&[u8]]) -> Vec<u8> {
    [&[&[kind][..], &app.cluster.to_be_bytes(), &app.number.to_be_bytes()], rest].concat().concat()
}

fn container_key(id: ContainerId) -> Vec<u8> {
    key(b'c', id.attempt.app, &[&id.attempt.number.to_be_bytes(), &id.number.to_be_bytes()])
}

impl History {
    pub fn start(data: &Path, retention: Retention, types: ResourceTypes) -> std::io::Result<History> {
        let (sender, jobs) = mpsc::sync_channel(MAX_WAITING);
        let keeper = Keeper {
            path: data.join(FILE),
            retention,
            types,
            archive: Err(String::new()),
            unwritten: Vec::new(),
            tallies: usage::Tallies::new(),
            usage_due: None,
        };
        std::thread::Builder::new().name("history".into()).spawn(move || keeper.run(&jobs))?;
        Ok(History(Some(sender)))
    }

    pub fn is_kept(&self) -> bool {
        self.0.is_some()
    }

    pub fn add(&self, past: Past) {
        self.send(Job::Ended(past));
    }

    pub fn add_events(&self, events: Vec<v1::Published>) {
        let parse = |it: v1::Published| it.application_id.parse().ok().zip(it.event);
        if !events.is_empty() {
            self.send(Job::Events(events.into_iter().filter_map(parse).collect()));
        }
    }

    pub async fn application(&self, id: AppId) -> Result<Option<v1::Application>, Status> {
        Ok(self.read(key(b'a', id, &[]), 1, Some).await?.pop())
    }

    /// The newest `limit` that `keep` gives back, the oldest first.
    pub async fn applications(
        &self,
        limit: usize,
        keep: impl Fn(v1::Application) -> Option<v1::Application> + Send + 'static,
    ) -> Result<Vec<v1::Application>, Status> {
        self.read(vec![b'a'], limit, keep).await
    }

    /// The newest `limit` of those with a lower id, as they are in a list, the newest first.
    pub async fn applications_before(&self, id: Option<AppId>, limit: usize) -> Result<Vec<v1::Application>, Status> {
        if !self.is_kept() {
            return Ok(Vec::new());
        }
        let end = key(b'a', id.unwrap_or(AppId { cluster: u64::MAX, number: u32::MAX }), &[]);
        self.inspect(move |archive| {
            let mut found = Vec::new();
            archive.scan_before(b"a", &end, |value| {
                found.extend(v1::Application::decode(value).ok().map(wire::shorten));
                if found.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })?;
            Ok(found)
        })
        .await
    }

    pub async fn container(&self, id: ContainerId) -> Result<Option<v1::Container>, Status> {
        Ok(self.read(container_key(id), 1, Some).await?.pop())
    }

    pub async fn containers(&self, app: AppId, limit: usize) -> Result<Vec<v1::Container>, Status> {
        self.read(key(b'c', app, &[]), limit, Some).await
    }

    pub async fn events(&self, app: AppId, limit: usize) -> Result<Vec<v1::Event>, Status> {
        self.read(key(b'e', app, &[]), limit, Some).await
    }

    pub async fn usage(&self, mut sums: usage::Sums) -> Result<usage::Sums, Status> {
        self.send(Job::CloseUsage);
        self.inspect(move |archive| {
            let take = |value: &[u8]| usage::Tally::decode(value).map_or(ControlFlow::Continue(()), |it| sums.take(it));
            archive.scan_back(&[usage::KIND], take)?;
            Ok(sums)
        })
        .await
    }

    /// Returns once all that has been added is written.
    pub async fn flush(&self) {
        self.send(Job::CloseUsage);
        let _ = self.read(vec![0], 0, Some::<v1::Event>).await;
    }

    fn send(&self, job: Job) {
        if let Some(Err(TrySendError::Full(_))) = self.0.as_ref().map(|jobs| jobs.try_send(job)) {
            tracing::debug!("the history has fallen behind, and misses some entries");
        }
    }

    async fn read<M: Message + Default + 'static>(
        &self,
        prefix: Vec<u8>,
        limit: usize,
        keep: impl Fn(M) -> Option<M> + Send + 'static,
    ) -> Result<Vec<M>, Status> {
        if !self.is_kept() {
            return Ok(Vec::new());
        }
        self.inspect(move |archive| {
            let (mut found, mut bytes) = (Vec::new(), 0);
            archive.scan_back(&prefix, |value| {
                found.extend(M::decode(value).ok().and_then(&keep).inspect(|kept| bytes += kept.encoded_len()));
                if found.len() < limit && bytes < MAX_READ_BYTES {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            })?;
            found.reverse();
            Ok(found)
        })
        .await
    }

    async fn inspect<T: Send + 'static>(
        &self,
        scan: impl FnOnce(&Archive) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, Status> {
        let (reply, outcome) = oneshot::channel();
        let scan = move |archive: &Archive| scan(archive).map_err(|cause| format!("{cause:#}"));
        self.send(Job::Read(Box::new(|archive| drop(reply.send(archive.map_err(Into::into).and_then(scan))))));
        let found = outcome.await.unwrap_or_else(|_| Err("it is busy".into()));
        found.map_err(|cause| Reason::Unavailable.status(format!("cannot read the history: {cause}")))
    }
}

struct Keeper {
    path: PathBuf,
    retention: Retention,
    types: ResourceTypes,
    /// Or why it cannot be used. Each write then tries to open it again.
    archive: Result<Archive, String>,
    unwritten: Vec<Entry>,
    tallies: usage::Tallies,
    /// When to write the tallies, if any has changed.
    usage_due: Option<Instant>,
}

impl Keeper {
    fn run(mut self, jobs: &Receiver<Job>) {
        self.write();
        let mut due = Instant::now() + SWEEP_INTERVAL;
        loop {
            let next = self.usage_due.map_or(due, |usage_due| usage_due.min(due));
            let job = jobs.recv_timeout(next.saturating_duration_since(Instant::now()));
            let mut read = None;
            match job {
                Ok(Job::Ended(past)) => self.take(past),
                Ok(Job::Events(events)) => self.take_events(events),
                Ok(Job::CloseUsage) => self.close_usage(),
                Ok(Job::Read(job)) => read = Some(job),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    self.close_usage();
                    return self.write();
                }
            }
            if self.usage_due.is_some_and(|due| due <= Instant::now()) {
                self.close_usage();
            }
            if Instant::now() >= due || (read.is_some() && !self.unwritten.is_empty()) {
                self.write();
                due = Instant::now() + SWEEP_INTERVAL;
            } else if !self.unwritten.is_empty() {
                due = due.min(Instant::now() + WRITE_DELAY);
            }
            read.into_iter().for_each(|read| read(self.archive.as_ref().map_err(String::as_str)));
        }
    }

    fn take(&mut self, past: Past) {
        // A manager that starts hands over all the ended applications in its store.
        let oldest = now_ms().saturating_sub(self.retention.age_ms);
        for app in past.apps().filter(|app| app.record.finished.is_none_or(|finished| finished >= oldest)) {
            self.unwritten.push((key(b'a', app.record.id, &[]), wire::application(&self.types, &app).encode_to_vec()));
        }
        for (report, finished, exit) in past.containers {
            let diagnostics = exit.diagnostics[..exit.diagnostics.floor_char_boundary(MAX_DIAGNOSTICS_BYTES)].into();
            let (state, exit) =
                (v1::ContainerState::Completed.into(), Some(v1::Exit { status: exit.status, diagnostics }));
            let container = v1::Container { state, finished, exit, ..wire::container(&self.types, &report) };
            self.unwritten.push((container_key(report.id), container.encode_to_vec()));
        }
        for charge in past.charges {
            self.tallies.add(charge, &mut self.unwritten);
            self.usage_due.get_or_insert_with(|| Instant::now() + USAGE_DELAY);
        }
    }

    fn close_usage(&mut self) {
        self.tallies.hand_over(&mut self.unwritten);
        self.usage_due = None;
    }

    /// An event is known by its time and its content, so a heartbeat that is repeated adds nothing.
    fn take_events(&mut self, events: Vec<(AppId, v1::Event)>) {
        for (app, event) in events {
            let bytes = event.encode_to_vec();
            let digest = Key { id: 0, secret: bytes.clone() }.derive(0, "event").secret;
            self.unwritten.push((key(b'e', app, &[&event.time.to_be_bytes(), &digest[..8]]), bytes));
        }
    }

    /// A history that cannot be written loses its entries, and holds nothing else up.
    fn write(&mut self) {
        let (now, entries) = (now_ms(), std::mem::take(&mut self.unwritten));
        let before = std::mem::replace(&mut self.archive, Err(String::new()));
        let had_failed = before.as_ref().is_err_and(|cause| !cause.is_empty());
        let written = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            let archive = before.or_else(|_| Archive::open(&self.path))?;
            archive
                .add(&entries, now, (now.saturating_sub(self.retention.age_ms), self.retention.bytes))
                .map(|()| archive)
        }));
        let written = written.unwrap_or_else(|_| Err(anyhow::anyhow!("it is damaged")));
        self.archive = written.map_err(|cause| format!("{}: {cause:#}", self.path.display()));
        if let (Err(cause), false) = (&self.archive, had_failed) {
            tracing::error!("no history is kept until this is put right: {cause}");
        }
    }
}
