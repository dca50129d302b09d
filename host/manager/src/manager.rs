//! Owns a manager's start and stop.

use std::fs::{self, File, TryLockError};
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use heddle_config::Config;
use heddle_manager_core::Role;
use heddle_runtime::{Runtime, Watcher};
use heddle_store::{Candidate, Store};
use heddle_transport::steady_ms;
use tokio::sync::{Notify, mpsc};
use tokio::task::{JoinHandle, JoinSet, spawn_blocking};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::agents::Agents;
use crate::audit_log;
use crate::durable::{Backend, Meta, Opened, take_own_keys};
use crate::event_loop::{self, Driver};
use crate::history::Recorder;
use crate::plugins::{Catalog, FAULTS_FOLDER};
use crate::setup::{DEFAULT_ADDRESS, Setup, Site, address_key};
use crate::{Handle, grpc};

const LAST_WRITE_TIMEOUT: Duration = Duration::from_secs(5);

/// Runs until it is stopped or dropped.
pub struct Manager {
    address: SocketAddr,
    address_file: PathBuf,
    handle: Handle,
    server: JoinHandle<anyhow::Result<()>>,
    stop: DropGuard,
    /// The writer, or the election.
    storing: JoinSet<()>,
    _tasks: JoinSet<()>,
    _watcher: Option<Watcher>,
    _data_lock: File,
}

/// Makes the data folder, and keeps other managers out of it until the file is dropped.
pub(crate) fn lock(data: &Path) -> anyhow::Result<File> {
    let unusable = || format!("cannot use the data folder {}", data.display());
    let file =
        fs::create_dir_all(data).and_then(|()| File::create(data.join("manager.lock"))).with_context(unusable)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => bail!("another manager is using the data folder {}", data.display()),
        Err(TryLockError::Error(cause)) => Err(cause).with_context(unusable),
    }
}

impl Manager {
    /// Returns once it listens, and has written its address to the file `address` in `data`.
    pub async fn start(mut config: Config, data: &Path, runtime: Runtime) -> anyhow::Result<Manager> {
        take_own_keys(&mut config)?;
        let listener = heddle_transport::listen(&config, address_key(&config), DEFAULT_ADDRESS).await?;
        let address = listener.local_addr()?;
        let data_lock = lock(data)?;
        // One that was killed has left its own.
        let _ = fs::remove_file(data.join("address"));

        // Watched from before the plugins are compiled, so that no change falls in between.
        let changed = Arc::new(Notify::new());
        let on_change = changed.clone();
        let watcher = config.dir().map(|dir| heddle_runtime::watch(dir, move || on_change.notify_one())).transpose()?;

        let mut warnings = config.warnings().to_vec();
        let mut site = Site { catalog: Catalog::empty(data), ..Site::read(&config, &mut warnings)? };
        let (mut opened, stored) = match site.backend {
            Backend::File => Some(Opened::read(Store::File(Backend::file(data)), site.key_intervals).await?).unzip(),
            Backend::None | Backend::ZooKeeper(_) => (None, None),
        };
        if let Some(opened) = &mut opened {
            (site.catalog, site.plugin_data) = opened.take_plugins(site.catalog).await?;
        }
        // An agent in the same process has data and saved faults of its own.
        let runtime = runtime.apart();
        runtime.save_faults_in(data.join(FAULTS_FOLDER));
        site.plugin_data.give_to(&runtime);
        let (own_config, own_runtime) = (config.clone(), runtime.clone());
        let setup = spawn_blocking(move || Setup::new(own_config, site, stored, &own_runtime, steady_ms())).await??;
        let Setup { started, site, warnings: more } = setup;
        warnings.iter().chain(&more).for_each(|warning| tracing::warn!("{warning}"));

        let (writer, batches) = match &mut opened {
            Some(opened) => Some(opened.begin().await?).unzip(),
            None => (None, None),
        };
        let (role, meta, ensemble) = match (&site.backend, &opened) {
            (Backend::ZooKeeper(ensemble), _) => (Role::standby("it has just started"), None, Some(ensemble.clone())),
            (_, Some(opened)) => (Role::Active { lease: None }, Some(opened.meta.clone()), None),
            (_, None) => {
                (Role::Active { lease: None }, Some(Meta::first(site.key_intervals, started.cluster.started())), None)
            }
        };
        let candidate = ensemble.map(|ensemble| Candidate::new(ensemble, site.security.clone(), data)).transpose()?;
        let name = Backend::own_name(&config).map_or_else(|| address.to_string(), Into::into);

        let stop = CancellationToken::new();
        let label_poll = site.label_poll;
        let (recorder, history, keeper) = Recorder::new(site.history.clone(), data);
        let listener = heddle_transport::Listener::new(listener, site.security.clone(), grpc::METHODS);
        let scheduler_down = Arc::new(Notify::new());
        let (reviews, noted_reviews) = mpsc::channel(audit_log::MAX_WAITING_STEPS);
        let driver = Driver {
            manager: heddle_manager_core::Manager::new(started, role),
            writer,
            history: recorder,
            agents: Agents::default(),
            scheduler_down: scheduler_down.clone(),
            reviews,
        };
        let inbox = event_loop::spawn(driver, stop.clone()).context("cannot start the manager's thread")?;
        let handle = Handle::new(inbox, config, site, meta.as_ref(), (data, history), runtime.clone(), stop.clone());
        if let Some(keeper) = keeper {
            keeper.start(handle.clone()).context("cannot start the history's thread")?;
        }

        let mut storing = JoinSet::new();
        if let Some((opened, batches)) = opened.zip(batches) {
            let writing = opened.write(batches, handle.clone());
            let stop = stop.clone();
            storing.spawn(async move {
                writing.await.unwrap_or_else(|cause| tracing::error!("{cause}"));
                stop.cancel();
            });
        }
        if let Some(candidate) = candidate {
            storing.spawn(handle.clone().campaign(candidate, name, runtime));
        }
        let mut tasks = JoinSet::new();
        tasks.spawn(handle.clone().refresh_on_change(changed));
        tasks.spawn(handle.clone().recover_scheduler(scheduler_down));
        tasks.spawn(handle.clone().look_after_plugins());
        tasks.spawn(handle.clone().audit_reviews(noted_reviews));
        tasks.spawn(handle.clone().expire_logs());
        if let Some(interval) = label_poll {
            tasks.spawn(handle.clone().poll_labels(interval));
        }
        let server = heddle_transport::serve(grpc::routes(&handle), listener, stop.clone().cancelled_owned());
        let manager = Manager {
            address,
            address_file: data.join("address"),
            handle,
            server: tokio::spawn(server),
            stop: stop.drop_guard(),
            storing,
            _tasks: tasks,
            _watcher: watcher,
            _data_lock: data_lock,
        };
        manager.write_address().with_context(|| format!("cannot write {}", manager.address_file.display()))?;
        Ok(manager)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The way in for adapters of other protocols.
    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// When it returns, the port is free and the last changes are stored.
    pub async fn stop(mut self) {
        let _ = fs::remove_file(&self.address_file);
        let _ = tokio::time::timeout(LAST_WRITE_TIMEOUT, self.handle.commit_history()).await;
        drop(self.stop);
        if let Ok(Err(error)) = self.server.await {
            tracing::warn!("{error:#}");
        }
        let _ = tokio::time::timeout(LAST_WRITE_TIMEOUT, self.storing.join_next()).await;
    }

    /// A script that waits for the file never sees it half written.
    fn write_address(&self) -> io::Result<()> {
        let draft = self.address_file.with_extension("new");
        fs::write(&draft, format!("{}\n", self.address))?;
        fs::rename(draft, &self.address_file)
    }
}
