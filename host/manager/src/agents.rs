//! Owns what the manager knows of an agent beyond its node: how to wake it, which plugins it runs, and what
//! its health checks say.

use std::sync::Weak;

use heddle_core::machine::NodeState;
use heddle_core::{Cluster, NodeId, Time};
use heddle_proto::v1;
use heddle_runtime::Kind;
use rustc_hash::FxHashMap;
use tokio::sync::Notify;

use crate::plugins::NodeCondition;

const SWEEP_MS: u64 = 60_000;
const MAX_PLUGINS: usize = 512;

#[derive(Default)]
pub struct Agents {
    known: FxHashMap<NodeId, Agent>,
    next_sweep: Time,
}

#[derive(Default)]
struct Agent {
    /// That of its latest stream, while the stream lasts.
    waker: Weak<Notify>,
    plugins: Vec<v1::Plugin>,
    health: Health,
}

/// As in its last report.
#[derive(Default)]
pub struct Health {
    complaints: Vec<v1::Complaint>,
    unready: Option<String>,
}

impl Health {
    pub fn of(report: &v1::NodeReport) -> Health {
        let complaints = report.complaints.iter().take(MAX_PLUGINS).cloned().collect();
        Health { complaints, unready: report.unready.clone() }
    }
}

impl Agent {
    /// A health check's complaint is shown as its problem.
    fn describe(&self, id: &NodeId, plugin: &v1::Plugin, cluster: &Cluster) -> v1::Plugin {
        let mut plugin = v1::Plugin { node_id: id.to_string(), ..plugin.clone() };
        let is_own = |it: &&v1::Complaint| it.check == plugin.name && it.digest == plugin.digest;
        if let Some(complaint) = self.health.complaints.iter().find(is_own) {
            plugin.problem = match cluster.node_state(id) {
                Some(NodeState::Running) => {
                    format!("it is overruled, as it finds too many nodes unhealthy: {}", complaint.report)
                }
                _ => format!("it finds the node unhealthy: {}", complaint.report),
            };
        }
        plugin
    }

    fn condition(&self, node: &NodeId, kind: &str, name: &str, digest: &str) -> NodeCondition {
        let version = self.plugins.iter().find(|it| it.kind == kind && it.name == name && it.digest == digest);
        let complaint = match self.health.complaints.as_slice() {
            [only] if kind == "health" && only.check == name => Some(only.clone()),
            _ => None,
        };
        NodeCondition {
            node: node.clone(),
            has_version: version.is_some_and(|it| it.active),
            fault: version.filter(|it| it.faults > 0).map(|it| it.problem.clone()),
            complaint,
            unready: self.health.unready.clone().filter(|_| kind != "health"),
        }
    }
}

/// What comes with each of an agent's messages. A NodeManager has none of it.
pub struct AgentLink {
    /// Notified whenever the node has orders that should not wait for its next heartbeat.
    pub waker: Weak<Notify>,
    /// `None` if they have not changed.
    pub plugins: Option<Vec<v1::Plugin>>,
    pub health: Health,
}

impl Agents {
    pub fn heard(&mut self, id: &NodeId, AgentLink { waker, plugins, health }: AgentLink) {
        let agent = self.known.entry(id.clone()).or_default();
        (agent.waker, agent.health) = (waker, health);
        if let Some(plugins) = plugins {
            agent.plugins = plugins;
            agent.plugins.truncate(MAX_PLUGINS);
        }
    }

    /// Asks these nodes for a heartbeat now. From time to time it also forgets those that have departed.
    pub fn wake(&mut self, nodes: &[NodeId], cluster: &Cluster) {
        nodes.iter().filter_map(|id| self.known.get(id)?.waker.upgrade()).for_each(|waker| waker.notify_one());
        if cluster.now() >= self.next_sweep {
            self.next_sweep = cluster.now() + SWEEP_MS;
            self.known.retain(|id, _| is_active(cluster, id));
        }
    }

    pub fn wake_all(&self) {
        self.known.values().filter_map(|agent| agent.waker.upgrade()).for_each(|waker| waker.notify_one());
    }

    /// The active nodes that run plugins, as Hadoop's NodeManagers do not.
    pub fn with_plugins(&self, cluster: &Cluster) -> Vec<String> {
        let agents = self.known.iter().filter(|(id, agent)| !agent.plugins.is_empty() && is_active(cluster, id));
        agents.map(|(id, _)| id.to_string()).collect()
    }

    /// Those of the active nodes, by node.
    pub fn plugins(&self, cluster: &Cluster) -> Vec<v1::Plugin> {
        let mut agents: Vec<_> = self.known.iter().filter(|(id, _)| is_active(cluster, id)).collect();
        agents.sort_by_key(|&(id, _)| id);
        let each =
            agents.into_iter().flat_map(|(id, agent)| agent.plugins.iter().map(move |plugin| (id, agent, plugin)));
        each.map(|(id, agent, plugin)| agent.describe(id, plugin, cluster)).collect()
    }

    /// How the active nodes stand with the version of a plugin that has `digest`.
    pub fn conditions(&self, cluster: &Cluster, (kind, name): &(Kind, String), digest: &str) -> Vec<NodeCondition> {
        let (kind, agents) = (kind.to_string(), self.known.iter().filter(|(id, _)| is_active(cluster, id)));
        agents.map(|(id, agent)| agent.condition(id, &kind, name, digest)).collect()
    }
}

fn is_active(cluster: &Cluster, id: &NodeId) -> bool {
    cluster.node_state(id).is_some_and(|state| state.is_active())
}
