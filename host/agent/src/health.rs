//! Owns when the health plugins run and when plugins are reloaded. What makes a node unhealthy is up to the plugins.

use std::sync::Arc;
use std::time::Duration;

use heddle_proto::v1;
use heddle_runtime::PluginInfo;
use heddle_transport::now_ms;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use crate::blocking;
use crate::node::Node;

/// Between the checks that failed launches call for, however many there are.
const MIN_PAUSE: Duration = Duration::from_millis(100);

/// Runs the health plugins once, and updates the node's facts with their verdict and the state of all plugins.
pub async fn check(node: &Arc<Node>) {
    let checking = node.clone();
    let (unhealthy, plugins) =
        blocking(move || (checking.plugins.check_health(now_ms()), checking.plugins.report())).await;
    node.update_facts(|facts| {
        match (&facts.unhealthy, &unhealthy) {
            (None, Some(report)) => tracing::warn!("the node is unhealthy: {report}"),
            (Some(_), None) => tracing::info!("the node is healthy again"),
            _ => {}
        }
        facts.unhealthy = unhealthy;
        facts.plugins = plugins.into_iter().map(|plugin| to_message(plugin, node)).collect();
    });
}

/// Checks at each interval, when asked to, and after each change to the config folder. Never returns.
pub async fn keep_checking(node: Arc<Node>, mut config_changed: watch::Receiver<()>) {
    let mut due = Instant::now() + node.settings.health_interval;
    loop {
        tokio::select! {
            () = sleep_until(due) => {}
            () = node.health_check_due.notified() => sleep(MIN_PAUSE).await,
            Ok(()) = config_changed.changed() => {
                let reloading = node.clone();
                if !blocking(move || reloading.plugins.reload()).await {
                    continue;
                }
            }
        }
        check(&node).await;
        due = Instant::now() + node.settings.health_interval;
    }
}

fn to_message(plugin: PluginInfo, node: &Node) -> v1::Plugin {
    v1::Plugin {
        kind: plugin.kind.to_string(),
        name: plugin.name,
        version: plugin.version,
        summary: plugin.summary,
        digest: plugin.digest,
        file: plugin.file.map(|file| file.display().to_string()).unwrap_or_default(),
        active: plugin.active,
        faults: plugin.faults,
        problem: plugin.problem,
        node_id: node.id.to_string(),
    }
}
