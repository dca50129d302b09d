//! Owns the agent's start and its shutdown, and the tasks that run between.

use std::path::{self, Path};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use heddle_auxiliary::Services;
use heddle_config::Config;
use heddle_core::NodeId;
use heddle_runtime::Runtime;
use heddle_runtime::agent::AgentPlugins;
use heddle_transport::now_ms;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::api::{AdapterSockets, Handle, grpc};
use crate::files::Disks;
use crate::health::{Probes, Schedule};
use crate::ledger::endings;
use crate::manager::{Link, Tracker, identity};
use crate::parts::{self, Opened, Parts};
use crate::settings::{self, Settings};
use crate::shim::Shims;
use crate::state_folder::StateFolder;
use crate::system::cgroups;
use crate::system::folders::names_in;
use crate::{access, blocking, containers};

/// How long a shutdown waits for containers and their folders to go, beyond the grace before SIGKILL.
const MAX_CLEAR_UP: Duration = Duration::from_secs(30);

/// Old logs are looked for ten times in their retention period, within these bounds.
const MIN_SWEEP_INTERVAL: Duration = Duration::from_millis(500);
const MAX_SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// How long a shim is kept for another container.
const MAX_SHIM_IDLE: Duration = Duration::from_secs(2);

/// How long a shutdown waits for those who are reading logs.
const MAX_LOG_STREAMS_WAIT: Duration = Duration::from_secs(2);

/// Between the tries of an excluded node to register.
const EXCLUDED_PAUSE: Duration = Duration::from_secs(1);

/// What an agent does when its node is drained, decommissioned or kept out by a list. Either way its containers are killed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfExcluded {
    /// As a NodeManager does. A service manager may then start it again.
    Fail,
    /// It goes on serving logs, and registers once the node is recommissioned.
    Wait,
}

/// A running agent. Dropping it begins a shutdown, and [`Agent::run`] waits for one.
///
/// Containers run under the process's own executable, whose `main` must begin with [`crate::shim_if_asked`].
pub struct Agent {
    parts: Arc<Parts>,
    adapter_sockets: Option<AdapterSockets>,
    stop: DropGuard,
    task: JoinHandle<anyhow::Result<()>>,
}

impl Agent {
    /// Returns once the agent listens. It then tries to reach the manager at `host:port`, for as long as that takes.
    pub async fn start(
        config: Config,
        data: &Path,
        manager_address: String,
        runtime: Runtime,
    ) -> anyhow::Result<Agent> {
        Agent::start_with(config, data, manager_address, runtime, IfExcluded::Fail).await
    }

    pub async fn start_with(
        mut config: Config,
        data: &Path,
        manager_address: String,
        runtime: Runtime,
        if_excluded: IfExcluded,
    ) -> anyhow::Result<Agent> {
        let data = path::absolute(data).with_context(|| format!("cannot use the data folder {data:?}"))?;
        settings::define_variables(&mut config, &data);
        let settings = Settings::read(&config)?;
        containers::check_host_key(&settings.containers)?;
        let link = Link::new(&manager_address, &settings.access.security)?;
        let listener = heddle_transport::listen(&config, settings.listen_key, &settings.listen_default).await?;
        let state = Arc::new(StateFolder::open(&data, settings.recovery_dir.as_deref())?);
        let (listener, last_id) =
            identity::keep_port(listener, &settings.host, settings.takes_any_port, &state.node, &data).await?;
        let ip = listener.local_addr()?.ip();
        let http = settings.web.map(|address| address.listen(&config, ip)).transpose()?;
        let http_port = http.as_ref().map(TcpListener::local_addr).transpose()?.map_or(0, |address| address.port());
        let (not_grpc, ipc) = mpsc::channel(1);
        let id = NodeId { host: settings.host.as_str().into(), port: listener.local_addr()?.port() };

        let own_manager_address = manager_address.clone();
        let (changed, config_changed) = watch::channel(());
        let (parts, tracker, watcher) = blocking(move || {
            let disks = Arc::new(Disks::open(&data, &settings.local_dirs, &settings.log_dirs));
            let health_schedule = Arc::new(Schedule::default());
            // Before the plugins are loaded, so that no change is missed.
            let watcher = config.dir().and_then(|dir| {
                let watcher = heddle_runtime::watch(dir, move || changed.send_replace(()));
                watcher.inspect_err(|cause| tracing::warn!("plugins will not be reloaded: {cause:#}")).ok()
            });
            let probes = Probes { disks: disks.clone(), schedule: health_schedule.clone() };
            // A manager in the same process has its own data, and its own folder for faults.
            let runtime = runtime.apart();
            runtime.save_faults_in(data.join("faults"));
            let plugins = AgentPlugins::load(&runtime, &config, probes)?;
            // The agent may have to move to another cgroup, which it must do before it has children.
            if plugins.executor_grants().iter().any(|(_, grants)| grants.iter().any(|grant| grant == "cgroups")) {
                _ = cgroups::Parent::open(settings.cgroup_hierarchy.as_deref(), &data);
            }
            let services = Services::start(&settings.services, ip, &data.join("services"), disks.local())?;
            let opened = Opened {
                id,
                http_port,
                manager_address,
                link,
                data,
                state,
                disks,
                health_schedule,
                runtime,
                plugins: Arc::new(plugins),
                services: Arc::new(services),
            };
            let (parts, tracker) = parts::make(settings, opened)?;
            identity::remember(&parts.state.node, parts.id.port, &parts.data);
            anyhow::Ok((Arc::new(parts), tracker, watcher))
        })
        .await?;

        if let Some(last_id) = last_id {
            let (security, answered) = (parts.access.security.clone(), parts.registration.answered.clone());
            let unregister = identity::unregister_last(last_id, own_manager_address, security, answered);
            tokio::spawn(parts.registration.closing.clone().run_until_cancelled_owned(unregister));
        }
        let stop = CancellationToken::new();
        let life = live(parts.clone(), listener, not_grpc, tracker, config_changed, if_excluded, stop.clone());
        let task = tokio::spawn(async move {
            let _watcher = watcher;
            life.await
        });
        Ok(Agent { parts, adapter_sockets: Some(AdapterSockets { http, ipc }), stop: stop.drop_guard(), task })
    }

    pub fn handle(&self) -> Handle {
        self.parts.handle.clone()
    }

    /// Only the first call gets them.
    pub fn take_adapter_sockets(&mut self) -> Option<AdapterSockets> {
        self.adapter_sockets.take()
    }

    pub fn id(&self) -> NodeId {
        self.parts.id.clone()
    }

    /// Ends once the manager has taken the node, or the agent has begun to wait for its recommissioning.
    pub fn answered(&self) -> impl Future<Output = ()> + use<> {
        self.parts.registration.answered.clone().cancelled_owned()
    }

    /// On `stop`, unregisters and kills its containers, unless they are to outlast it. It also ends, with an error that gives the manager's reason, if
    /// the node is refused or ordered down.
    pub async fn run(mut self, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let ended = tokio::select! {
            ended = &mut self.task => ended,
            () = stop => {
                drop(self.stop);
                self.task.await
            }
        };
        ended.context("the agent failed")?
    }
}

async fn live(
    parts: Arc<Parts>,
    listener: TcpListener,
    not_grpc: mpsc::Sender<TcpStream>,
    mut tracker: Tracker,
    config_changed: watch::Receiver<()>,
    if_excluded: IfExcluded,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    // The server outlasts the containers, so that those who follow their logs get the last lines.
    let stop_serving = parts.serving_ends.clone();
    let routes = grpc::routes(parts.handle.clone());
    let listener = heddle_transport::Listener::new(listener, parts.access.security.clone(), access::METHODS);
    let server = tokio::spawn(heddle_transport::serve_sharing(
        routes,
        listener,
        not_grpc,
        stop_serving.clone().cancelled_owned(),
    ));

    let refusal = tokio::select! {
        refusal = work(&parts, &mut tracker, config_changed, if_excluded) => Some(refusal),
        () = stop.cancelled() => None,
    };

    parts.registration.close();
    if refusal.is_none() && parts.is_supervised {
        stop_serving.cancel();
        parts.services.stop().await;
        return server.await?;
    }
    // Before the kill, or the manager would take the room that it frees for a reason to send more.
    if refusal.is_none() {
        tracker.leave().await;
    }
    if timeout(parts.kill_grace + MAX_CLEAR_UP, clear_up(&parts)).await.is_err() {
        tracing::warn!("stopping, though some containers, their folders or their uploads have not yet gone");
    }
    stop_serving.cancel();
    let served = server.await;
    parts.services.stop().await;
    blocking(move || {
        parts.shims.end_idle(Duration::ZERO);
        parts.readiness.close();
        parts.disks.unlock();
        parts.state.unlock();
    })
    .await;
    refusal.map_or(served?, Err)
}

/// Ends every container and application, and tries once to upload their logs. No more containers may be starting.
async fn clear_up(parts: &Arc<Parts>) {
    parts.ledger.lock().stop_all(&endings::agent_stopped());
    work_finished(parts).await;
    _ = timeout(MAX_LOG_STREAMS_WAIT, parts.log_streams.finished()).await;
    let own = parts.clone();
    blocking(move || {
        own.cleanup.abandon_applications();
        names_in(&own.state.containers.0).iter().for_each(|name| own.state.containers.remove(name));
        if !own.recovers {
            own.cache.clear();
        }
    })
    .await;
    parts.applications.all().into_iter().for_each(|application| parts.cleanup.spawn_finish(application));
    work_finished(parts).await;
}

/// Waits until no work is left that a shutdown should wait for.
async fn work_finished(parts: &Parts) {
    parts.tasks.finished().await;
    parts.cache.settled().await;
}

/// Goes on until the manager refuses the node or orders it down.
async fn work(
    parts: &Arc<Parts>,
    tracker: &mut Tracker,
    config_changed: watch::Receiver<()>,
    if_excluded: IfExcluded,
) -> anyhow::Error {
    let mut chores = JoinSet::new();
    chores.spawn(sweep(parts.clone()));
    chores.spawn(end_idle_shims(parts.shims.clone()));
    if let Some(uploader) = &parts.uploader {
        chores.spawn(uploader.clone().keep_rolling(parts.applications.clone()));
    }
    chores.spawn(parts.access.clone().follow_folder(config_changed.clone()));
    // The first answers come before the registration, so that nothing is placed here on a wrong idea of the node.
    parts.health.check().await;
    chores.spawn(parts.health.clone().keep_checking(config_changed.clone()));
    for provider in &parts.providers {
        provider.refresh(&parts.facts).await;
        chores.spawn(provider.clone().keep_fresh(parts.facts.clone(), config_changed.clone()));
    }
    loop {
        let refusal = tracker.run().await;
        if if_excluded == IfExcluded::Fail || !is_exclusion(&refusal) {
            return refusal;
        }
        // Once for each time that the node is taken out.
        if parts.registration.is_registered() || !parts.registration.answered.is_cancelled() {
            tracing::warn!("{refusal}; its agent waits until the node is recommissioned");
        }
        stand_by(parts, tracker).await;
        sleep(EXCLUDED_PAUSE).await;
    }
}

/// The manager gives its reason only in words. Any other, such as a size that is too small, is no passing matter.
fn is_exclusion(refusal: &anyhow::Error) -> bool {
    let reason = refusal.to_string();
    reason.contains("decommissioned") || reason.contains("the list in yarn.resourcemanager.nodes.")
}

/// Does what a shutdown would with the node's containers and applications, and leaves the agent able to register again.
async fn stand_by(parts: &Arc<Parts>, tracker: &Tracker) {
    tracker.lose_registration();
    parts.registration.answered.cancel();
    let endings = parts.ledger.lock().stop_all(&endings::agent_stopped());
    for ended in endings {
        ended.cancelled().await;
    }
    let own = parts.clone();
    for application in blocking(move || own.cleanup.abandon_applications()).await {
        parts.cleanup.spawn_finish(application);
    }
}

/// Drops old logs and old records, and keeps the port stored. Never returns.
async fn sweep(parts: Arc<Parts>) {
    let retention = parts.cleanup.retention.time;
    loop {
        prune(&parts);
        let own = parts.clone();
        blocking(move || {
            own.cleanup.remove_old();
            // The disk may have been full at the start.
            identity::remember(&own.state.node, own.id.port, &own.data);
        })
        .await;
        sleep((retention / 10).clamp(MIN_SWEEP_INTERVAL, MAX_SWEEP_INTERVAL)).await;
    }
}

/// Drops what no token can need any more.
fn prune(parts: &Parts) {
    let mut ledger = parts.ledger.lock();
    ledger.prune(now_ms());
    parts.keys.lock().retain_applications(|app| ledger.has_application(app));
}

/// Never returns.
async fn end_idle_shims(shims: Arc<Shims>) {
    loop {
        sleep(MAX_SHIM_IDLE).await;
        let shims = shims.clone();
        blocking(move || shims.end_idle(MAX_SHIM_IDLE)).await;
    }
}
