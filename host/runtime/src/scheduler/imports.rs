//! What a scheduler can call: proposals, which go to the ledger, and rankers, which go to order plugins.

use std::sync::Arc;
use std::time::Instant;

use heddle_core::hooks::VictimCause;
use heddle_core::{
    AppFacts, AppKey, AskKey, Change, Cluster, ContainerKey, NodeFacts, NodeKey, PastUsage, ResourceTypes,
};
use slab::Slab;
use wasmtime::component::{HasSelf, Instance, Linker, Resource};
use wasmtime::{Store, bail};

use crate::bindings::planner::PlanningSchedulerPlugin;
use crate::bindings::proposals::{self, Allocation, Refusal, Round};
use crate::bindings::ranking::{self, Ranker};
use crate::bindings::ranks::{AppStanding, Key, NodeStanding, QueueStanding};
use crate::bindings::scheduler::SchedulerPlugin;
use crate::bindings::{cluster, fitting, types};
use crate::convert;
use crate::engine::TICK_MS;
use crate::order::{Orders, Standing, Subject};
use crate::rehearsal::LedgerCopy;
use crate::sandbox::{Imports, State, one_line};

const MAX_REFUSALS_PER_TURN: u32 = 10_000;
/// Each leaves changes behind, so their number bounds the host's memory.
const MAX_PROPOSALS_PER_TURN: u32 = 250_000;
const MAX_RANKERS: usize = 1_000_000;

pub(crate) struct Host {
    resource_types: ResourceTypes,
    /// The real one during a turn, and an empty one otherwise.
    pub cluster: Cluster,
    /// In a shadow, where proposals go instead.
    pub ledger_copy: Option<LedgerCopy>,
    pub turn: TurnCounts,
    pub orders: Orders,
    /// An order plugin and a queue's path for each.
    rankers: Slab<(usize, Arc<str>)>,
    /// As this instance has been told, which may be behind the cluster.
    apps: Vec<Option<Arc<AppFacts>>>,
    nodes: Vec<Option<Arc<NodeFacts>>>,
    usage: Arc<PastUsage>,
}

#[derive(Default)]
pub(crate) struct TurnCounts {
    /// These two leave out what is `barred`.
    pub proposals: u32,
    pub refusals: u32,
    /// Proposals that were refused for a veto or a queue's maximum, which the scheduler may have no way to foresee.
    pub barred: u32,
    pub queues_changed: bool,
}

impl Host {
    pub fn new(resource_types: ResourceTypes, orders: Orders) -> Self {
        let (cluster, turn, rankers, apps, nodes, usage) = Default::default();
        Host { resource_types, cluster, ledger_copy: None, turn, orders, rankers, apps, nodes, usage }
    }

    /// Keeps what order plugins may ask about.
    pub fn follow(&mut self, change: &Change) {
        fn put<T>(list: &mut Vec<Option<T>>, index: u32, value: T) {
            list.resize_with(list.len().max(index as usize + 1), || None);
            list[index as usize] = Some(value);
        }
        match change {
            Change::AppSet(app, facts) => put(&mut self.apps, app.0, facts.clone()),
            Change::NodeSet(node, facts) => put(&mut self.nodes, node.0, facts.clone()),
            Change::PastUsage(usage) => {
                self.usage = usage.clone();
                self.orders.stale |= self.orders.reads_usage;
            }
            _ => {}
        }
    }
}

pub(crate) struct Exports {
    pub scheduler: SchedulerPlugin,
    pub planner: Option<PlanningSchedulerPlugin>,
    pub fitting: Option<fitting::Guest>,
}

impl Imports for Host {
    type Exports = Exports;

    fn link(linker: &mut Linker<State<Self>>) -> wasmtime::Result<()> {
        cluster::add_to_linker::<_, HasSelf<_>>(linker, |state| state)?;
        proposals::add_to_linker::<_, HasSelf<_>>(linker, |state| state)?;
        ranking::add_to_linker::<_, HasSelf<_>>(linker, |state| state)
    }

    fn bind(store: &mut Store<State<Self>>, instance: &Instance) -> wasmtime::Result<Self::Exports> {
        let fitting = fitting::GuestIndices::new(&instance.instance_pre(&*store));
        Ok(Exports {
            scheduler: SchedulerPlugin::new(&mut *store, instance)?,
            planner: PlanningSchedulerPlugin::new(&mut *store, instance).ok(),
            fitting: fitting.and_then(|indices| indices.load(store, instance)).ok(),
        })
    }
}

type Verdict<T> = wasmtime::Result<Result<T, Refusal>>;

/// Calls the method of this name on the ledger, or in a shadow on its copy.
macro_rules! on_ledger {
    ($method:ident($($argument:expr),*)) => {
        |host: &mut Host| match &mut host.ledger_copy {
            Some(ledger_copy) => ledger_copy.$method($($argument),*),
            None => host.cluster.$method($($argument),*),
        }
    };
}

impl State<Host> {
    fn propose<T>(
        &mut self,
        grant: Option<&str>,
        propose: impl FnOnce(&mut Host) -> Result<T, heddle_core::Refusal>,
    ) -> Verdict<T> {
        let outcome = match grant {
            Some(grant) if !self.guard.has_grant(grant) => Err(Refusal::NotGranted),
            _ => match propose(&mut self.imports) {
                // Only the deadline bounds these. They leave nothing behind.
                Err(refusal @ (heddle_core::Refusal::Vetoed | heddle_core::Refusal::QueueFull)) => {
                    self.imports.turn.barred = self.imports.turn.barred.saturating_add(1);
                    return Ok(Err(convert::refusal(refusal)));
                }
                outcome => outcome.map_err(convert::refusal),
            },
        };
        let turn = &mut self.imports.turn;
        turn.proposals += 1;
        turn.refusals += u32::from(outcome.is_err());
        match &outcome {
            Err(refusal) if turn.refusals >= MAX_REFUSALS_PER_TURN => {
                bail!(
                    "{MAX_REFUSALS_PER_TURN} of its proposals were refused in one turn, the last as `{}`",
                    refusal.name()
                )
            }
            _ if turn.proposals > MAX_PROPOSALS_PER_TURN => {
                bail!("it made more than {MAX_PROPOSALS_PER_TURN} proposals in one turn")
            }
            _ => Ok(outcome),
        }
    }

    fn rank(
        &mut self,
        ranker: &Resource<Ranker>,
        (app, node): (Option<u32>, Option<u32>),
        standing: Standing,
    ) -> wasmtime::Result<Key> {
        let host = &mut self.imports;
        let (order, queue) = host.rankers[ranker.rep() as usize].clone();
        let app = app.and_then(|app| host.apps.get(app as usize)?.clone());
        let node = node.and_then(|node| host.nodes.get(node as usize)?.clone());
        let (key, ticks) = host.orders.rank(
            order,
            Subject { queue, app, node, usage: host.usage.clone(), read_usage: false },
            standing,
        );
        self.guard.lent += std::mem::take(&mut host.orders.took);
        // However long the order plugin ran, the scheduler will see one tick go by on its return.
        self.guard.ticks_left += ticks.min(1);
        Ok(key)
    }
}

impl cluster::Host for State<Host> {
    fn resource_types(&mut self) -> wasmtime::Result<Vec<cluster::ResourceType>> {
        let convert = |heddle_core::ResourceType { name, unit, minimum, maximum }| cluster::ResourceType {
            name,
            unit,
            minimum,
            maximum,
        };
        Ok(self.imports.resource_types.0.iter().cloned().map(convert).collect())
    }
}

impl proposals::Host for State<Host> {}

impl proposals::HostRound for State<Host> {
    fn allocate(&mut self, _: Resource<Round>, ask: u32, node: u32) -> Verdict<Allocation> {
        let oversubscribe = self.guard.has_grant("oversubscribe");
        let verdict = self.propose(None, on_ledger!(allocate(AskKey(ask), NodeKey(node), oversubscribe)))?;
        Ok(verdict.map(|(container, sequence)| Allocation { container: container.0, sequence }))
    }

    fn activate(&mut self, _: Resource<Round>, app: u32) -> Verdict<()> {
        self.propose(None, on_ledger!(activate(AppKey(app))))
    }

    fn hold(&mut self, _: Resource<Round>, ask: u32, node: u32) -> Verdict<()> {
        self.propose(None, on_ledger!(hold(AskKey(ask), NodeKey(node))))
    }

    fn release_hold(&mut self, _: Resource<Round>, node: u32) -> Verdict<()> {
        self.propose(None, on_ledger!(release_hold(NodeKey(node))))
    }

    fn notice(&mut self, _: Resource<Round>, container: u32) -> Verdict<u64> {
        self.propose(Some("preempt"), on_ledger!(notice(ContainerKey(container))))
    }

    fn withdraw_notice(&mut self, _: Resource<Round>, container: u32) -> Verdict<()> {
        self.propose(None, on_ledger!(withdraw_notice(ContainerKey(container))))
    }

    fn preempt(&mut self, _: Resource<Round>, container: u32) -> Verdict<()> {
        self.propose(Some("preempt"), on_ledger!(preempt(ContainerKey(container))))
    }

    /// A rehearsal has the empty cluster, and so no `victim` plugins.
    fn rank_victims(&mut self, _: Resource<Round>, containers: Vec<u32>) -> wasmtime::Result<Option<Vec<u32>>> {
        let (began, keys) = (Instant::now(), Vec::from_iter(containers.into_iter().map(ContainerKey)));
        let ranks = self.imports.cluster.rank_victims(VictimCause::Preemption, &keys);
        let took = began.elapsed();
        self.guard.lent += took;
        // However long the plugins ran, the scheduler will see one tick go by on its return.
        self.guard.ticks_left += i64::from(took.as_millis() >= TICK_MS.into());
        Ok(ranks)
    }

    fn disband(&mut self, _: Resource<Round>, ask: u32) -> Verdict<()> {
        self.propose(None, on_ledger!(disband(AskKey(ask))))
    }

    fn reject(&mut self, _: Resource<Round>, ask: u32, reason: String) -> Verdict<()> {
        self.propose(None, on_ledger!(reject_ask(AskKey(ask), one_line(&reason))))
    }

    fn queues_changed(&mut self, _: Resource<Round>) -> wasmtime::Result<()> {
        self.imports.turn.queues_changed = true;
        Ok(())
    }

    fn drop(&mut self, _: Resource<Round>) -> wasmtime::Result<()> {
        Ok(())
    }
}

impl ranking::Host for State<Host> {}

impl ranking::HostRanker for State<Host> {
    fn open(
        &mut self,
        order: String,
        settings: Vec<types::Setting>,
        queue: String,
    ) -> wasmtime::Result<Result<Resource<Ranker>, String>> {
        let host = &mut self.imports;
        if host.rankers.len() == MAX_RANKERS {
            bail!("it has {MAX_RANKERS} rankers open");
        }
        let settings = settings.into_iter().map(|setting| (setting.key, setting.value)).collect();
        let opened = host.orders.open(one_line(&order), settings);
        Ok(opened.map(|order| Resource::new_own(host.rankers.insert((order, one_line(&queue).into())) as u32)))
    }

    fn rank_queue(&mut self, ranker: Resource<Ranker>, standing: QueueStanding) -> wasmtime::Result<Key> {
        self.rank(&ranker, (None, None), Standing::Queue(standing))
    }

    fn rank_app(&mut self, ranker: Resource<Ranker>, app: u32, standing: AppStanding) -> wasmtime::Result<Key> {
        self.rank(&ranker, (Some(app), None), Standing::App(standing))
    }

    fn rank_node(&mut self, ranker: Resource<Ranker>, node: u32, standing: NodeStanding) -> wasmtime::Result<Key> {
        self.rank(&ranker, (None, Some(node)), Standing::Node(standing))
    }

    fn drop(&mut self, ranker: Resource<Ranker>) -> wasmtime::Result<()> {
        self.imports.rankers.remove(ranker.rep() as usize);
        Ok(())
    }
}
