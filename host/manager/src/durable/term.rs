//! Owns a manager's terms as the active one: opening the store, the election, the lease, and stepping down.

use std::time::{Duration, Instant};

use anyhow::Context;
use heddle_core::{Stored, Time};
use heddle_manager_core::{Command, Role};
use heddle_runtime::Runtime;
use heddle_store::{Candidate, Leadership, Records, Store, WriteError};
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::{Meta, ToWriter, Work, format, writer};
use crate::Handle;
use crate::event_loop::Message;
use crate::keys::Intervals;
use crate::plugins::{self, Catalog, DataSet};
use crate::setup::Setup;

const ELECTION_RETRY_PAUSE: Duration = Duration::from_secs(1);
/// A manager that is stopping has 5 s in all, and must still close its session after this.
const LAST_WRITES_TIMEOUT: Duration = Duration::from_secs(3);
const RENEWALS_PER_SESSION: u32 = 8;

/// When a lease ends by the steady clock, or a moment sooner.
fn lease_end(until: Instant) -> Time {
    let now = heddle_transport::steady_ms();
    now + until.saturating_duration_since(Instant::now()).as_millis() as u64
}

/// A store that has been read, and not yet changed.
pub struct Opened {
    store: Store,
    /// For the run that is about to begin.
    pub meta: Meta,
    plugin_records: Records,
}

impl Opened {
    pub async fn read(mut store: Store, intervals: Intervals) -> anyhow::Result<(Opened, Stored)> {
        let (mut records, now) = (store.load().await?, heddle_transport::now_ms());
        let decode = || {
            let meta = Meta::read(&records)?.map_or_else(|| Meta::first(intervals, now), |m| m.next(intervals, now));
            let stored = format::decode_all(&records, &meta)?;
            store.verify()?;
            anyhow::Ok((stored, meta))
        };
        let (stored, meta) = decode().with_context(|| format!("the store {store} is refused, and left as it is"))?;
        records.retain(|name, _| plugins::is_record(name));
        Ok((Opened { store, meta, plugin_records: records }, stored))
    }

    /// The installed plugins, with their components in the folder of `earlier`, and the plugins' data.
    pub async fn take_plugins(&mut self, earlier: Catalog) -> anyhow::Result<(Catalog, DataSet)> {
        let records = std::mem::take(&mut self.plugin_records);
        let restore = move || anyhow::Ok((earlier.restore(&records)?, DataSet::restore(&records)?));
        let restored = tokio::task::spawn_blocking(restore).await?;
        restored.with_context(|| format!("the store {} is refused, and left as it is", self.store))
    }

    /// Stores the new epoch, which must be durable before any id is made from it.
    pub async fn begin(&mut self) -> anyhow::Result<(ToWriter, UnboundedReceiver<Work>)> {
        self.store.commit(vec![self.meta.record()]).await?;
        Ok(mpsc::unbounded_channel())
    }

    /// Stores the run's changes until the loop stops. Gives the cause if it ends before that.
    pub async fn write(self, batches: UnboundedReceiver<Work>, handle: Handle) -> Result<(), String> {
        writer::run(self.store, self.meta, batches, &handle).await
    }
}

impl Handle {
    /// Returns if the manager stops by itself, as it does when a write fails under `yarn.resourcemanager.fail-fast`.
    pub async fn stopped(&self) -> anyhow::Error {
        self.0.stop.cancelled().await;
        anyhow::anyhow!("the manager has stopped, since it cannot write to its store")
    }

    /// Stands for election again and again, until the manager stops.
    pub(crate) async fn campaign(self, candidate: Candidate, name: String, runtime: Runtime) {
        while !self.0.stop.is_cancelled() {
            let why = match self.serve_term(&candidate, &name, &runtime).await {
                Ok(()) => "it has stepped down".into(),
                Err(error) => format!("{error:#}"),
            };
            self.stand_by(Role::standby(why)).await;
            candidate.leave().await;
            // This also gives another manager the first chance.
            self.0.stop.run_until_cancelled(tokio::time::sleep(ELECTION_RETRY_PAUSE)).await;
        }
    }

    async fn serve_term(&self, candidate: &Candidate, name: &str, runtime: &Runtime) -> anyhow::Result<()> {
        let begun = self.0.stop.run_until_cancelled(self.begin_term(candidate, name, runtime)).await;
        let Some((leadership, opened, batches)) = begun.transpose()? else { return Ok(()) };
        let out_of_time = async {
            self.0.stop.cancelled().await;
            tokio::time::sleep(LAST_WRITES_TIMEOUT).await;
        };
        tokio::select! {
            written = opened.write(batches, self.clone()) => written.map_err(anyhow::Error::msg),
            fenced = self.keep_lease(&leadership) => Err(fenced.into()),
            never = leadership.admit_managers() => match never {},
            () = out_of_time => Ok(()),
        }
    }

    /// Returns once this manager has been elected, and has become the active one.
    async fn begin_term(
        &self,
        candidate: &Candidate,
        name: &str,
        runtime: &Runtime,
    ) -> anyhow::Result<(Leadership, Opened, UnboundedReceiver<Work>)> {
        let follow = |leader| self.stand_by(Role::Standby { why: format!("{leader} is active"), leader: Some(leader) });
        let store = candidate.lead(name, follow).await?;
        let leadership = store.leadership();
        let (mut opened, stored) = Opened::read(Store::ZooKeeper(store.into()), self.0.key_intervals).await?;

        // No rebuild or change of data from an earlier term may reach into this one.
        let alone = (self.0.rebuilding.lock().await, self.0.changing_data.lock().await);
        let (catalog, data) = opened.take_plugins(Catalog::clone(&self.0.catalog.get())).await?;
        data.give_to(runtime);
        self.0.catalog.set(catalog);
        self.0.plugin_data.set(data);
        let (Setup { started, site, warnings }, refused) = self.set_up_again(runtime.clone(), stored).await?;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let (writer, batches) = opened.begin().await?;
        let lease = lease_end(leadership.renew().await?);
        self.0.keys.take(&opened.meta);
        self.0.groups.set(site.groups);
        self.0.racks.set(site.racks);
        tracing::info!("this manager is now the active one, in epoch {}", opened.meta.epoch);
        let (started, refresh_error) = (Box::new(started), refused.unwrap_or_default());
        self.0.inbox.send(Message::TakeOver(Command::TakeOver { started, lease, refresh_error }, writer)).await;
        drop(alone);
        Ok((leadership, opened, batches))
    }

    /// Returns once another manager has taken over. If ZooKeeper is only silent, the loop sees the lease run out.
    async fn keep_lease(&self, leadership: &Leadership) -> WriteError {
        loop {
            tokio::time::sleep(leadership.timeout() / RENEWALS_PER_SESSION).await;
            match leadership.renew().await {
                Ok(until) => self.send(Command::ExtendLease { until: lease_end(until) }).await,
                Err(WriteError::Failed(_)) => {}
                Err(fenced) => return fenced,
            }
        }
    }

    async fn stand_by(&self, role: Role) {
        self.send(Command::StandBy(role)).await;
    }
}
