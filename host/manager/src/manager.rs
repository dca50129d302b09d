//! Owns a manager's start and stop.

use std::fs::{self, File, TryLockError};
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use heddle_config::Config;
use heddle_runtime::{Runtime, Watcher};
use tokio::sync::Notify;
use tokio::task::{JoinHandle, JoinSet, spawn_blocking};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::event_loop::{self, Clock, State};
use crate::setup::{ADDRESS_KEY, DEFAULT_ADDRESS, Setup};
use crate::{Handle, services};

/// Runs until it is stopped or dropped.
pub struct Manager {
    address: SocketAddr,
    address_file: PathBuf,
    handle: Handle,
    server: JoinHandle<anyhow::Result<()>>,
    stop: DropGuard,
    _tasks: JoinSet<()>,
    _watcher: Option<Watcher>,
    _data_lock: File,
}

/// Makes the data folder, and keeps other managers out of it until the file is dropped.
fn lock(data: &Path) -> anyhow::Result<File> {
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
    pub async fn start(config: Config, data: &Path, runtime: Runtime) -> anyhow::Result<Manager> {
        let listener = heddle_transport::listen(&config, ADDRESS_KEY, DEFAULT_ADDRESS).await?;
        let address = listener.local_addr()?;
        let data_lock = lock(data)?;
        // One that was killed has left its own.
        let _ = fs::remove_file(data.join("address"));

        // Watched from before the plugins are compiled, so that no change falls in between.
        let changed = Arc::new(Notify::new());
        let on_change = changed.clone();
        let watcher = config.dir().map(|dir| heddle_runtime::watch(dir, move || on_change.notify_one())).transpose()?;

        let (clock, own_config) = (Clock::start(), config.clone());
        let setup = spawn_blocking(move || Setup::read(own_config, &runtime, clock.now())).await??;
        let Setup { cluster, policies, site, warnings } = setup;
        config.warnings().iter().chain(&warnings).for_each(|warning| tracing::warn!("{warning}"));

        let stop = CancellationToken::new();
        let (started, label_poll) = (cluster.started(), site.label_poll);
        let state = State::new(cluster, policies);
        let scheduler_down = state.scheduler_down.clone();
        let inbox = event_loop::spawn(state, clock, stop.clone()).context("cannot start the manager's thread")?;
        let handle = Handle::new(inbox, config, site, started, stop.clone());

        let mut tasks = JoinSet::new();
        tasks.spawn(handle.clone().refresh_on_change(changed));
        tasks.spawn(handle.clone().recover_scheduler(scheduler_down));
        if let Some(interval) = label_poll {
            tasks.spawn(handle.clone().poll_labels(interval));
        }
        let server = heddle_transport::serve(services::routes(&handle), listener, stop.clone().cancelled_owned());
        let manager = Manager {
            address,
            address_file: data.join("address"),
            handle,
            server: tokio::spawn(server),
            stop: stop.drop_guard(),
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

    /// When it returns, the port is free.
    pub async fn stop(self) {
        let _ = fs::remove_file(&self.address_file);
        drop(self.stop);
        if let Ok(Err(error)) = self.server.await {
            tracing::warn!("{error:#}");
        }
    }

    /// A script that waits for the file never sees it half written.
    fn write_address(&self) -> io::Result<()> {
        let draft = self.address_file.with_extension("new");
        fs::write(&draft, format!("{}\n", self.address))?;
        fs::rename(draft, &self.address_file)
    }
}
