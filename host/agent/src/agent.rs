//! Owns the agent's start and its shutdown, and the tasks that run between.

use std::path::{self, Path};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use heddle_config::Config;
use heddle_core::NodeId;
use heddle_runtime::Runtime;
use heddle_runtime::agent::AgentPlugins;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::folders::Folders;
use crate::link::Link;
use crate::node::Node;
use crate::tracker::Tracker;
use crate::{Settings, blocking, health, service, settings};

/// How long a shutdown waits for containers and their folders to go, beyond the grace before SIGKILL.
const MAX_CLEAR_UP: Duration = Duration::from_secs(30);

/// Old logs are looked for ten times in their retention period, within these bounds.
const MIN_SWEEP_INTERVAL: Duration = Duration::from_millis(500);
const MAX_SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// A running agent. Dropping it begins a shutdown, and [`Agent::run`] waits for one.
///
/// Containers run under the process's own executable, whose `main` must begin with [`crate::shim_if_asked`].
pub struct Agent {
    node: Arc<Node>,
    stop: DropGuard,
    task: JoinHandle<anyhow::Result<()>>,
}

impl Agent {
    /// Returns once the agent listens. It then tries to reach the manager at `host:port`, for as long as that takes.
    pub async fn start(
        mut config: Config,
        data: &Path,
        manager_address: String,
        runtime: Runtime,
    ) -> anyhow::Result<Agent> {
        let data = path::absolute(data).with_context(|| format!("cannot use the data folder {data:?}"))?;
        settings::define_variables(&mut config, &data);
        let settings = Settings::read(&config)?;
        let link = Link::new(&manager_address)?;
        let listener = heddle_transport::listen(&config, settings.listen_key, &settings.listen_default).await?;
        let id = NodeId { host: settings.host.as_str().into(), port: listener.local_addr()?.port() };

        let (changed, config_changed) = watch::channel(());
        let (node, watcher) = blocking(move || {
            let folders = Arc::new(Folders::open(&data, &settings)?);
            // Before the plugins are loaded, so that no change is missed.
            let watcher = config.dir().and_then(|dir| {
                let watcher = heddle_runtime::watch(dir, move || changed.send_replace(()));
                watcher.inspect_err(|cause| tracing::warn!("plugins will not be reloaded: {cause:#}")).ok()
            });
            let probed = folders.clone();
            let plugins = AgentPlugins::load(&runtime, &config, move || probed.disks())?;
            anyhow::Ok((Arc::new(Node::new(id, manager_address, settings, folders, plugins)), watcher))
        })
        .await?;

        let stop = CancellationToken::new();
        let life = live(node.clone(), listener, link, config_changed, stop.clone());
        let task = tokio::spawn(async move {
            let _watcher = watcher;
            life.await
        });
        Ok(Agent { node, stop: stop.drop_guard(), task })
    }

    pub fn id(&self) -> NodeId {
        self.node.id.clone()
    }

    /// Waits until the manager has taken the node, or has refused it, in which case [`Agent::run`] gives the reason.
    pub async fn registered(&self) {
        self.node.settled().await;
    }

    /// On `stop`, unregisters and kills its containers. It also ends, with an error that gives the manager's reason, if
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
    node: Arc<Node>,
    listener: TcpListener,
    link: Link,
    config_changed: watch::Receiver<()>,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    // The server outlasts the containers, so that those who follow their logs get the last lines.
    let stop_serving = CancellationToken::new();
    let routes = service::routes(node.clone());
    let server = tokio::spawn(heddle_transport::serve(routes, listener, stop_serving.clone().cancelled_owned()));

    let mut tracker = Tracker::new(node.clone(), link);
    let refusal = tokio::select! {
        refusal = work(&node, &mut tracker, config_changed) => Some(refusal),
        () = stop.cancelled() => None,
    };

    node.close();
    // Before the kill, or the manager would take the room that it frees for a reason to send more.
    if refusal.is_none() {
        tracker.leave().await;
    }
    if timeout(node.settings.kill_grace + MAX_CLEAR_UP, node.stop_containers()).await.is_err() {
        tracing::warn!("stopping, though some containers or their folders have not yet gone");
    }
    stop_serving.cancel();
    let served = server.await;
    blocking(move || node.folders.close()).await;
    refusal.map_or(served?, Err)
}

/// Goes on until the manager refuses the node or orders it down.
async fn work(node: &Arc<Node>, tracker: &mut Tracker, config_changed: watch::Receiver<()>) -> anyhow::Error {
    let mut chores = JoinSet::new();
    chores.spawn(sweep(node.clone()));
    // The first answers come before the registration, so that nothing is placed here on a wrong idea of the node.
    health::check(node).await;
    chores.spawn(health::keep_checking(node.clone(), config_changed.clone()));
    for provider in &node.settings.providers {
        provider.refresh(node).await;
        chores.spawn(provider.clone().keep_fresh(node.clone(), config_changed.clone()));
    }
    tracker.run().await
}

/// Drops old logs and old records. Never returns.
async fn sweep(node: Arc<Node>) {
    let retention = node.settings.log_retention;
    loop {
        node.prune();
        let folders = node.folders.clone();
        blocking(move || folders.remove_older_than(retention)).await;
        sleep((retention / 10).clamp(MIN_SWEEP_INTERVAL, MAX_SWEEP_INTERVAL)).await;
    }
}
