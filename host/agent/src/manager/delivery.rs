//! Owns the plugins, shadows and data that the manager assigns to this node: fetching them, and putting them in force.
//!
//! Components are kept in a folder, but the assignment and the data are not. The manager repeats them when the agent
//! registers, and launches wait for an assigned executor or launch plugin, so that no container starts without it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use heddle_core::NodeId;
use heddle_proto::v1::plugin_delivery::{Assigned, Assignment, Data};
use heddle_proto::v1::{self, PluginDelivery, PluginWish};
use heddle_runtime::agent::{AgentPlugins, ShadowReport};
use heddle_runtime::{Installed, Kind, Runtime};
use tokio::sync::{Notify, watch};

use crate::containers::LaunchHold;
use crate::system::folders::names_in;
use crate::{blocking, health};

const FOLDER: &str = "assigned-components";

/// What a delivery acts on.
#[derive(Clone)]
pub struct DeliveryParts {
    pub runtime: Runtime,
    pub plugins: Arc<AgentPlugins>,
    pub hold: LaunchHold,
    pub health_schedule: Arc<health::Schedule>,
    pub heartbeat_due: Arc<Notify>,
}

#[derive(Clone, Default)]
struct Components {
    plugins: Vec<Installed>,
    shadows: Vec<Installed>,
}

pub struct Delivery {
    parts: DeliveryParts,
    dir: PathBuf,
    /// That of the last assignment, once the manager has answered at all.
    revision: Option<u64>,
    assigned: Components,
    /// With their sizes. The last is being fetched.
    missing: Vec<(Installed, u64)>,
    fetched: Vec<u8>,
    complete: watch::Sender<Components>,
    /// The manager's version of each of the plugins' data, by name.
    data_versions: BTreeMap<String, u64>,
}

impl Delivery {
    /// The hold for an agent that starts. Containers that it takes up may be launched before the manager has answered,
    /// so they wait if the last agent had installed plugins, or if a plugin might read data. Blocks.
    pub fn first_hold(data: &Path, plugins: &AgentPlugins) -> LaunchHold {
        LaunchHold::new(plugins.has_sites_own_planners() || !names_in(&data.join(FOLDER)).is_empty())
    }

    /// Needs Tokio's context.
    pub fn new(data: &Path, parts: DeliveryParts) -> Delivery {
        let (complete, assignments) = watch::channel(Components::default());
        tokio::spawn(keep_installing(parts.clone(), assignments));
        Delivery {
            parts,
            dir: data.join(FOLDER),
            revision: None,
            assigned: Components::default(),
            missing: Vec::new(),
            fetched: Vec::new(),
            complete,
            data_versions: BTreeMap::new(),
        }
    }

    /// What the next report asks the manager for.
    pub fn request(&self) -> PluginWish {
        let digest = self.missing.last().map(|(plugin, _)| plugin.digest.clone()).unwrap_or_default();
        let (offset, data) = (self.fetched.len() as u64, self.data_versions.clone());
        PluginWish { revision: self.revision.unwrap_or(0), digest, offset, data }
    }

    /// What the next report says of the shadows.
    pub fn shadows(&self, node: &NodeId) -> Vec<v1::LaunchShadow> {
        let to_wire = |ShadowReport { candidate: Installed { kind, name, digest, since_ms, .. }, info, tally }| {
            let unloaded =
                || v1::Plugin { kind: kind.to_string(), name, digest, node_id: node.to_string(), ..Default::default() };
            v1::LaunchShadow {
                candidate: Some(info.map_or_else(unloaded, |info| health::to_message(info, node))),
                since: since_ms,
                failure: tally.failure.unwrap_or_default(),
                same: tally.same,
                other_plan: tally.other_plan,
                other_decision: tally.other_decision,
                examples: tally.examples,
            }
        };
        self.parts.plugins.shadow_reports().into_iter().map(to_wire).collect()
    }

    /// Takes the answer to the last request. Call it before acting on the orders that it came with.
    pub async fn take(&mut self, delivery: Option<PluginDelivery>) {
        let PluginDelivery { assignment, piece, data } = delivery.unwrap_or_default();
        self.take_data(data);
        if self.revision.is_none() {
            let mut kinds = assignment.iter().flat_map(|it| &it.plugins).map(|plugin| plugin.kind.parse());
            self.parts.hold.set(kinds.any(|kind| matches!(kind, Ok(Kind::Executor | Kind::Launch))));
            self.revision = Some(0);
        }
        match assignment {
            Some(assignment) => self.assign(assignment).await,
            None if !piece.is_empty() && !self.missing.is_empty() => self.add(piece).await,
            None => return,
        }
        match self.missing.is_empty() {
            true => drop(self.complete.send_replace(self.assigned.clone())),
            false => self.parts.heartbeat_due.notify_one(),
        }
    }

    fn take_data(&mut self, changes: Vec<Data>) {
        if changes.is_empty() {
            return;
        }
        // All at once, since the whole is bounded, and a part of the changes may pass the bound.
        let store = self.parts.runtime.data();
        let mut texts: BTreeMap<_, _> = store.list().into_iter().map(|(name, text)| (name, text.to_string())).collect();
        for Data { name, version, text } in changes {
            if let Some(text) = text {
                self.data_versions.insert(name.clone(), version);
                texts.insert(name, text);
            } else {
                self.data_versions.remove(&name);
                texts.remove(&name);
            }
        }
        store.replace_all(texts);
        self.parts.health_schedule.check_now();
    }

    /// With its size. `None` for one that this agent cannot run.
    fn locate(&self, plugin: Assigned) -> Option<(Installed, u64)> {
        let kind = plugin.kind.parse().ok().filter(|kind: &Kind| kind.is_for_agents())?;
        // The digest becomes a file's name.
        hex::decode(&plugin.digest).ok()?;
        let path = self.dir.join(format!("{}.wasm", plugin.digest));
        let (name, digest, signature) = (plugin.name, plugin.digest, plugin.signature);
        let installed = Installed { kind, name, digest, path, signature, since_ms: plugin.since, retired: None };
        Some((installed, plugin.size_bytes))
    }

    async fn assign(&mut self, Assignment { revision, plugins, shadows }: Assignment) {
        let [plugins, mut shadows] =
            [plugins, shadows].map(|list| Vec::from_iter(list.into_iter().filter_map(|plugin| self.locate(plugin))));
        shadows.retain(|(plugin, _)| plugin.kind == Kind::Launch);
        let without_sizes = |list: &[(Installed, u64)]| list.iter().map(|(plugin, _)| plugin.clone()).collect();
        let assigned = Components { plugins: without_sizes(&plugins), shadows: without_sizes(&shadows) };
        let (mut wanted, dir) = ([shadows, plugins].concat(), self.dir.clone());
        let missing = blocking(move || {
            for path in fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()) {
                if !wanted.iter().any(|(plugin, _)| plugin.path == path) {
                    let _ = fs::remove_file(path);
                }
            }
            wanted.retain(|(plugin, _)| !plugin.is_intact());
            wanted
        });
        (self.missing, self.assigned, self.fetched, self.revision) =
            (missing.await, assigned, Vec::new(), Some(revision));
    }

    async fn add(&mut self, piece: Vec<u8>) {
        self.fetched.extend(piece);
        let Some((plugin, _)) = self.missing.pop_if(|(_, size)| self.fetched.len() as u64 >= *size) else { return };
        let (content, dir) = (std::mem::take(&mut self.fetched), self.dir.clone());
        // A file that is missing or wrong is refused when it is loaded, and the manager is told of that.
        blocking(move || {
            if let Err(cause) = fs::create_dir_all(dir).and_then(|()| fs::write(&plugin.path, content)) {
                tracing::error!("cannot write {}: {cause}", plugin.path.display());
            }
        })
        .await;
    }
}

/// Compiling takes too long to happen between two heartbeats.
async fn keep_installing(parts: DeliveryParts, mut assignments: watch::Receiver<Components>) {
    while assignments.changed().await.is_ok() {
        let Components { plugins: installed, shadows } = assignments.borrow_and_update().clone();
        let plugins = parts.plugins.clone();
        if let Err(refused) = blocking(move || plugins.install(installed)).await {
            tracing::error!("the plugins from the manager are refused: {refused}");
        }
        parts.hold.set(false);
        parts.health_schedule.check_now();
        let (plugins, has_shadows) = (parts.plugins.clone(), !shadows.is_empty());
        blocking(move || plugins.shadow(shadows)).await;
        if has_shadows {
            parts.heartbeat_due.notify_one();
        }
    }
}
