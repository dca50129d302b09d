//! Records in ZooKeeper, and the election that says who may write them.
//!
//! Beneath the root are `leader`, an ephemeral node; `fence`, whose version each new leader raises and each write
//! checks; and `records`, with one child for each record.

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::time::{Duration, Instant};

use anyhow::Context;
use heddle_config::Config;
use zookeeper_client::{Acls, CheckWriteError, Client, CreateMode, CreateOptions, Error};

use crate::{Batch, MAX_RECORD_BYTES, Records, WriteError};

const ADDRESS_KEY: &str = "hadoop.zk.address";
const AUTH_KEY: &str = "hadoop.zk.auth";
const ROOT_KEY: &str = "heddle.store.zookeeper-path";

/// What a request needs for each record, besides its path and its value.
const OVERHEAD_BYTES: usize = 64;
const READS_AT_ONCE: usize = 256;

/// How to reach ZooKeeper.
#[derive(Clone)]
pub struct Ensemble {
    servers: String,
    root: String,
    session_timeout: Duration,
    /// `user:password`.
    digest: Option<String>,
}

pub struct ZooKeeperStore {
    leadership: Leadership,
    /// The names of the records, since ZooKeeper has no one call that creates or replaces. `None` after a write whose
    /// outcome is unknown.
    existing: Option<HashSet<String>>,
}

/// One term as the leader. It ends when the last clone is dropped, if not before.
#[derive(Clone)]
pub struct Leadership {
    ensemble: Ensemble,
    client: Client,
    fence_version: i32,
}

impl Ensemble {
    pub fn read(config: &Config) -> Result<Ensemble, heddle_config::Error> {
        let servers = config.list(ADDRESS_KEY).join(",");
        if servers.is_empty() {
            return Err(config.error(ADDRESS_KEY, "it must list ZooKeeper's servers, as host:port,host:port"));
        }
        let cluster = config.text("yarn.resourcemanager.cluster-id").unwrap_or("default");
        let root = config.text(ROOT_KEY).map_or_else(|| format!("/heddle/{cluster}"), Into::into);
        let is_name = |name: &str| !["", ".", ".."].contains(&name) && !name.contains(char::is_control);
        if !root.strip_prefix('/').is_some_and(|path| path.split('/').all(is_name)) {
            return Err(config.error(ROOT_KEY, format!("{root:?} is no path in ZooKeeper, such as /heddle/prod")));
        }
        let timeout_ms = config.integer("hadoop.zk.timeout-ms", 10_000, 100..=i32::MAX.into())?;
        Ok(Ensemble {
            servers,
            root,
            session_timeout: Duration::from_millis(timeout_ms as u64),
            digest: digest(config)?,
        })
    }

    /// Waits until this process is the leader, and then fences every earlier one. `name` is for those who look.
    /// `on_standby` is told who leads meanwhile.
    pub async fn lead<F: Future<Output = ()>>(
        &self,
        name: &str,
        on_standby: impl Fn(String) -> F,
    ) -> anyhow::Result<ZooKeeperStore> {
        let lead = async {
            let client = self.connect().await?;
            while let Some(leader) = self.try_to_lead(&client, name).await? {
                on_standby(leader).await;
                if let (Some(_), watcher) = client.check_and_watch_stat(&self.path("leader")).await? {
                    watcher.changed().await;
                }
            }
            self.fence(client).await
        };
        lead.await.with_context(|| format!("cannot use {self}"))
    }

    /// As [`Ensemble::lead`], but fails if there is a leader.
    pub async fn lead_now(&self, name: &str) -> anyhow::Result<ZooKeeperStore> {
        let client = self.connect().await.with_context(|| format!("cannot use {self}"))?;
        if let Some(leader) = self.try_to_lead(&client, name).await? {
            anyhow::bail!("the manager {leader} is using {self}; stop every manager first");
        }
        Ok(self.fence(client).await?)
    }

    /// The records, without disturbing the leader. Each is whole, but they are not all from one instant.
    pub async fn peek(&self) -> anyhow::Result<Records> {
        let peek = async { self.records(&self.connect().await?).await };
        peek.await.with_context(|| format!("cannot read {self}"))
    }

    async fn connect(&self) -> Result<Client, Error> {
        let mut connector = Client::connector().with_session_timeout(self.session_timeout);
        if let Some(digest) = &self.digest {
            connector = connector.with_auth("digest", digest.as_bytes());
        }
        connector.connect(&self.servers).await
    }

    /// Gives the leader's name if that is someone else.
    async fn try_to_lead(&self, client: &Client, name: &str) -> Result<Option<String>, Error> {
        for path in ["fence", "records"] {
            client.mkdir(&self.path(path), &self.options(CreateMode::Persistent)).await?;
        }
        let leader = self.path("leader");
        match client.create(&leader, name.as_bytes(), &self.options(CreateMode::Ephemeral)).await {
            Ok(_) => Ok(None),
            Err(Error::NodeExists) => {
                let name = client.get_data(&leader).await.map(|(name, _)| name).unwrap_or_default();
                Ok(Some(String::from_utf8_lossy(&name).into()))
            }
            Err(other) => Err(other),
        }
    }

    async fn fence(&self, client: Client) -> Result<ZooKeeperStore, Error> {
        let fence_version = client.set_data(&self.path("fence"), &[], None).await?.version;
        Ok(ZooKeeperStore { leadership: Leadership { ensemble: self.clone(), client, fence_version }, existing: None })
    }

    async fn records(&self, client: &Client) -> Result<Records, Error> {
        let mut records = Records::new();
        for names in client.list_children(&self.path("records")).await?.chunks(READS_AT_ONCE) {
            // Each request leaves as it is made, so they overlap.
            let reads: Vec<_> = names.iter().map(|name| (name, client.get_data(&self.record_path(name)))).collect();
            for (name, read) in reads {
                match read.await {
                    Ok((value, _)) => drop(records.insert(name.clone(), value)),
                    Err(Error::NoNode) => {}
                    Err(other) => return Err(other),
                }
            }
        }
        Ok(records)
    }

    fn options(&self, mode: CreateMode) -> CreateOptions<'static> {
        mode.with_acls(if self.digest.is_some() { Acls::creator_all() } else { Acls::anyone_all() })
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.root)
    }

    fn record_path(&self, name: &str) -> String {
        format!("{}/records/{name}", self.root)
    }
}

/// As in Hadoop, the value may be `@` and the path of a file that holds it. No error repeats it.
fn digest(config: &Config) -> Result<Option<String>, heddle_config::Error> {
    let Some(text) = config.text(AUTH_KEY) else { return Ok(None) };
    let text = match text.strip_prefix('@') {
        Some(file) => std::fs::read_to_string(config.dir().unwrap_or("".as_ref()).join(file))
            .map_err(|cause| config.error(AUTH_KEY, format!("cannot read {file}: {cause}")))?,
        None => text.into(),
    };
    match text.trim_start_matches('\u{feff}').trim().strip_prefix("digest:").filter(|rest| rest.contains(':')) {
        Some(digest) => Ok(Some(digest.into())),
        None => Err(config.error(AUTH_KEY, "expected digest:USER:PASSWORD")),
    }
}

impl Leadership {
    /// Checks that no one has taken over, and gives the time until which no one can.
    pub async fn renew(&self) -> Result<Instant, WriteError> {
        let asked = Instant::now();
        self.write(&[], &HashSet::new()).await?;
        // The servers end a session no sooner than its timeout after they last heard from it.
        Ok(asked + self.timeout() * 3 / 4)
    }

    /// As the servers have granted it.
    pub fn timeout(&self) -> Duration {
        self.client.session_timeout()
    }

    async fn write(&self, batch: &[(String, Option<Vec<u8>>)], existing: &HashSet<String>) -> Result<(), WriteError> {
        let (ensemble, options) = (&self.ensemble, self.ensemble.options(CreateMode::Persistent));
        let build = || {
            let mut writer = self.client.new_check_writer(&ensemble.path("fence"), Some(self.fence_version))?;
            for (name, value) in batch {
                let path = ensemble.record_path(name);
                match (value, existing.contains(name)) {
                    (Some(value), true) => writer.add_set_data(&path, value, None)?,
                    (Some(value), false) => writer.add_create(&path, value, &options)?,
                    (None, true) => writer.add_delete(&path, None)?,
                    (None, false) => {}
                }
            }
            Ok(writer)
        };
        match build().map_err(|cause| self.failure(cause))?.commit().await {
            Ok(_) => Ok(()),
            Err(CheckWriteError::CheckFailed { .. }) => {
                Err(WriteError::Fenced(format!("another manager has taken over {ensemble}")))
            }
            Err(other) => Err(self.failure(other.into())),
        }
    }

    fn failure(&self, cause: Error) -> WriteError {
        let message = format!("cannot write to {}: {cause}", self.ensemble);
        if self.client.state().is_terminated() { WriteError::Fenced(message) } else { WriteError::Failed(message) }
    }
}

impl ZooKeeperStore {
    pub fn leadership(&self) -> Leadership {
        self.leadership.clone()
    }

    pub(crate) async fn load(&mut self) -> anyhow::Result<Records> {
        let Leadership { ensemble, client, .. } = &self.leadership;
        ensemble.records(client).await.with_context(|| format!("cannot read {ensemble}"))
    }

    pub(crate) async fn commit(&mut self, batch: &Batch) -> Result<(), WriteError> {
        let leadership = &self.leadership;
        let mut existing = match self.existing.take() {
            Some(existing) => existing,
            None => {
                let names = leadership.client.list_children(&leadership.ensemble.path("records")).await;
                names.map_err(|cause| leadership.failure(cause))?.into_iter().collect()
            }
        };
        let overhead = OVERHEAD_BYTES + leadership.ensemble.root.len();
        let mut rest = batch.as_slice();
        while !rest.is_empty() {
            let mut bytes = 0;
            let fitting = rest.iter().take_while(|(name, value)| {
                bytes += overhead + name.len() + value.as_ref().map_or(0, Vec::len);
                bytes <= MAX_RECORD_BYTES
            });
            let part;
            (part, rest) = rest.split_at(fitting.count().max(1));
            leadership.write(part, &existing).await?;
            for (name, value) in part {
                if value.is_some() {
                    existing.insert(name.clone())
                } else {
                    existing.remove(name)
                };
            }
        }
        self.existing = Some(existing);
        Ok(())
    }
}

impl Display for Ensemble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in ZooKeeper at {}", self.root, self.servers)
    }
}

impl Display for ZooKeeperStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.leadership.ensemble.fmt(f)
    }
}
