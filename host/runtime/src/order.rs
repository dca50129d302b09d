//! The order plugins that one scheduler instance has opened. Their time and their faults are their own.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use heddle_config::{Config, Error};
use heddle_core::{AppFacts, NodeFacts, PastUsage};
use wasmtime::Store;
use wasmtime::component::{HasSelf, Instance, Linker};

use crate::Kind;
use crate::bindings::order::OrderPlugin;
use crate::bindings::ranks::{AppStanding, Key, NodeStanding, QueueStanding};
use crate::bindings::subject;
use crate::faults::Call;
use crate::library::Library;
use crate::module::Module;
use crate::sandbox::{Imports, Sandbox, State};
use crate::supervised::Supervised;

/// Queues that name the same plugin with the same settings share one instance.
const MAX_INSTANCES: usize = 256;

/// What the current call ranks.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
#[serde(from = "SavedSubject", into = "SavedSubject")]
pub(crate) struct Subject {
    pub queue: Arc<str>,
    pub app: Option<Arc<AppFacts>>,
    pub node: Option<Arc<NodeFacts>>,
    pub usage: Arc<PastUsage>,
    pub read_usage: bool,
}

#[derive(serde::Serialize, serde::Deserialize)]
struct SavedSubject {
    queue: String,
    app: Option<AppFacts>,
    node: Option<NodeFacts>,
    usage: PastUsage,
}

impl From<Subject> for SavedSubject {
    fn from(Subject { queue, app, node, usage, .. }: Subject) -> Self {
        let (app, node) = (app.map(Arc::unwrap_or_clone), node.map(Arc::unwrap_or_clone));
        SavedSubject { queue: queue.to_string(), app, node, usage: Arc::unwrap_or_clone(usage) }
    }
}

impl From<SavedSubject> for Subject {
    fn from(SavedSubject { queue, app, node, usage }: SavedSubject) -> Self {
        let (app, node) = (app.map(Arc::new), node.map(Arc::new));
        Subject { queue: queue.into(), app, node, usage: usage.into(), read_usage: false }
    }
}

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Standing {
    Queue(QueueStanding),
    App(AppStanding),
    Node(NodeStanding),
}

impl Imports for Subject {
    type Exports = OrderPlugin;

    fn link(linker: &mut Linker<State<Self>>) -> wasmtime::Result<()> {
        subject::add_to_linker::<_, HasSelf<Self>>(linker, |state| &mut state.imports)
    }

    fn bind(store: &mut Store<State<Self>>, instance: &Instance) -> wasmtime::Result<OrderPlugin> {
        OrderPlugin::new(store, instance)
    }
}

impl subject::Host for Subject {
    fn queue(&mut self) -> wasmtime::Result<String> {
        Ok(self.queue.to_string())
    }

    fn app(&mut self) -> wasmtime::Result<Option<subject::AppDetails>> {
        Ok(self.app.as_ref().map(|app| subject::AppDetails {
            user: app.user.clone(),
            groups: app.groups.clone(),
            name: app.name.clone(),
            tags: app.tags.clone(),
        }))
    }

    fn node(&mut self) -> wasmtime::Result<Option<subject::NodeDetails>> {
        let details =
            |node: &Arc<NodeFacts>| subject::NodeDetails { host: node.host.to_string(), rack: node.rack.to_string() };
        Ok(self.node.as_ref().map(details))
    }

    fn expected_run_ms(&mut self) -> wasmtime::Result<u64> {
        Ok(self.app.as_ref().map_or(0, |app| app.expected_run_ms()))
    }

    fn past_usage(&mut self) -> wasmtime::Result<subject::Usage> {
        self.read_usage = true;
        let PastUsage { users, queues, .. } = &*self.usage;
        let user = self.app.as_ref().and_then(|app| users.get(&app.user));
        let [user, queue, total] =
            [user, queues.get(&*self.queue), queues.get("root")].map(|it| it.map_or(0.0, |it| *it));
        Ok(subject::Usage { user, queue, total })
    }
}

struct Opened {
    plugin: Supervised<Subject>,
    /// The scheduler's call that it last served. It has one deadline for all its keys in such a call.
    call: u64,
}

pub(crate) struct Orders {
    library: Library,
    config: Arc<Config>,
    opened: Vec<Opened>,
    by_settings: BTreeMap<(String, Vec<(String, String)>), usize>,
    /// Counts the calls into the scheduler.
    pub call: u64,
    /// A fault has left the scheduler with keys that do not hold.
    pub stale: bool,
    /// Some key has depended on past usage.
    pub reads_usage: bool,
    pub warnings: Vec<Error>,
    /// The time that calls have taken, for the caller to collect.
    pub took: Duration,
}

impl Orders {
    pub fn new(library: &Library, config: &Arc<Config>) -> Self {
        let (library, config) = (library.clone(), config.clone());
        let (opened, by_settings, warnings) = Default::default();
        Orders {
            library,
            config,
            opened,
            by_settings,
            call: 1,
            stale: false,
            reads_usage: false,
            warnings,
            took: Duration::ZERO,
        }
    }

    /// Gives a handle for [`Orders::rank`].
    pub fn open(&mut self, name: String, settings: Vec<(String, String)>) -> Result<usize, String> {
        let identity = (name, settings);
        if let Some(&handle) = self.by_settings.get(&identity) {
            return Ok(handle);
        }
        if self.opened.len() == MAX_INSTANCES {
            return Err(format!("at most {MAX_INSTANCES} order plugins with different settings can be open"));
        }
        let (which, settings) = ((Kind::Order, identity.0.as_str()), identity.1.clone());
        let plugin =
            Supervised::start(&self.library, &self.config, which, Subject::default(), settings, &mut self.warnings);
        self.opened.push(Opened { plugin: plugin.map_err(|refused| refused.to_string())?, call: 0 });
        self.by_settings.insert(identity, self.opened.len() - 1);
        Ok(self.opened.len() - 1)
    }

    /// Gives the key, and the ticks that it took.
    pub fn rank(&mut self, handle: usize, subject: Subject, standing: Standing) -> (Key, i64) {
        const NO_KEY: Key = Key { first: 0, second: 0, third: 0, valid_until: 0, ignores_usage: false };
        let opened = &mut self.opened[handle];
        // With no version left, all are ranked alike: each further try could stall the scheduler for a deadline.
        if opened.plugin.is_spent() {
            return (NO_KEY, 0);
        }
        let is_new_call = std::mem::replace(&mut opened.call, self.call) != self.call;
        let mut ticks = 0;
        let failed_on = Cell::new(None);
        let rank = |sandbox: &mut Sandbox<Subject>| {
            let State { imports, guard } = sandbox.state();
            *imports = subject;
            if is_new_call {
                guard.ticks_left = guard.allowance();
            }
            ticks = guard.ticks_left;
            let key = sandbox.resume(|exports, store| match standing {
                Standing::Queue(standing) => exports.heddle_plugin_order().call_rank_queue(store, standing),
                Standing::App(standing) => exports.heddle_plugin_order().call_rank_app(store, standing),
                Standing::Node(standing) => exports.heddle_plugin_order().call_rank_node(store, standing),
            });
            ticks -= sandbox.state().guard.ticks_left;
            self.reads_usage |= sandbox.state().imports.read_usage;
            self.took += sandbox.took;
            key.inspect_err(|_| failed_on.set(Some(sandbox.state().imports.clone())))
        };
        let to_save = || Call::Order { subject: failed_on.take().unwrap_or_default(), standing };
        let key = opened.plugin.call_saving(rank, to_save);
        if key.is_err() {
            (self.stale, opened.call) = (true, 0);
        }
        (key.unwrap_or(NO_KEY), ticks)
    }

    /// Marks the keys as stale if any may rest on data that has changed.
    pub fn hear_of_new_data(&mut self) {
        for opened in &mut self.opened {
            self.stale |= opened.plugin.has_read_outdated_data();
        }
    }

    pub fn modules(&self) -> impl Iterator<Item = Arc<Module>> {
        self.opened.iter().filter(|opened| !opened.plugin.is_spent()).map(|opened| opened.plugin.module().clone())
    }
}
