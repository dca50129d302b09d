//! One instance of a scheduler, in the core's types. An `Err` is a fault, after which the instance must be dropped.

mod imports;
mod old_vetoes;
mod planner;
mod rehearsing;
mod site_queues;
mod tape;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use heddle_config::{Config, Error};
use heddle_core::{
    Admission, AppKey, Candidate, Change, Cluster, Explanation, PartitionKey, QueueTree, ResourceTypes, Resources, Time,
};
use wasmtime::Store;
use wasmtime::component::Resource;

use self::imports::{Host, TurnCounts};
use self::old_vetoes::OldVetoes;
pub(crate) use self::site_queues::SiteNews;
use self::site_queues::SiteQueues;
pub(crate) use self::tape::{Recording, Step, Tape};
use crate::bindings::changes;
use crate::bindings::scheduler::Guest;
use crate::bindings::verdicts::FitChange;
use crate::library::Library;
use crate::module::Module;
use crate::order::Orders;
use crate::rehearsal::LedgerCopy;
use crate::sandbox::{Guard, Sandbox, State, one_line};
use crate::{Refused, convert};

/// How many changes go in one call, so that no snapshot is too large for a deadline.
const CHANGES_PER_CALL: usize = 1024;
/// About how many containers a turn should allocate before it lets others be served.
const SLICE: u32 = 1024;

/// A queue's due in one partition.
#[derive(Clone, Debug, PartialEq)]
pub struct Share {
    pub queue: String,
    pub partition: String,
    pub guaranteed: Resources,
    pub maximum: Resources,
    /// The guarantee and the maximum as fractions of the parent's.
    pub capacity: f64,
    pub max_capacity: f64,
}

pub(crate) struct TurnOutcome {
    /// When the scheduler wants the next.
    pub next: Option<Time>,
    pub accepted: u32,
    pub refusals: u32,
    /// Proposals that a veto or a queue's maximum refused.
    pub barred: u32,
    pub queues_changed: bool,
}

pub(crate) struct Scheduler {
    sandbox: Sandbox<Host>,
    /// Unless it is the site's own scheduler.
    site: Option<Box<SiteQueues>>,
    /// Unless it exports `fitting`.
    old_vetoes: Option<OldVetoes>,
    /// These two only once it is [watched](Scheduler::watch).
    pub mirror: Option<LedgerCopy>,
    pub tape: Option<Tape>,
    changes_metered: u32,
}

impl Scheduler {
    /// With the site's queues beside it, if they are not its own.
    pub fn start(
        library: &Library,
        config: &Arc<Config>,
        module: &Arc<Module>,
        resource_types: &ResourceTypes,
        warnings: &mut Vec<Error>,
    ) -> Result<Scheduler, Refused> {
        let mut scheduler = Scheduler::start_alone(library, config, module, resource_types, warnings)?;
        let sites_own = library.site_scheduler(config)?;
        if sites_own.digest != module.digest {
            let keeper = Scheduler::start_alone(library, config, sites_own, resource_types, warnings)?;
            scheduler.site = Some(Box::new(SiteQueues::new(keeper)));
        }
        Ok(scheduler)
    }

    pub fn start_alone(
        library: &Library,
        config: &Arc<Config>,
        module: &Arc<Module>,
        resource_types: &ResourceTypes,
        warnings: &mut Vec<Error>,
    ) -> Result<Scheduler, Refused> {
        let host = Host::new(resource_types.clone(), Orders::new(library, config));
        let (mut sandbox, own_warnings) = Sandbox::start(&library.runtime, config, module, host, &[])?;
        warnings.extend(own_warnings);
        warnings.append(&mut sandbox.state().imports.orders.warnings);
        let old_vetoes = sandbox.exports().fitting.is_none().then(OldVetoes::default);
        Ok(Scheduler { sandbox, site: None, old_vetoes, mirror: None, tape: None, changes_metered: 0 })
    }

    /// Keeps what the watchdog and a saved fault need. Call it before the first update.
    pub fn watch(&mut self, keeps_tape: bool) {
        (self.mirror, self.tape) = (Some(LedgerCopy::default()), keeps_tape.then(Tape::default));
        self.sandbox.meter = Some(Duration::ZERO);
    }

    /// The processor time that a watched one has taken since this was last called, and the changes that it was told of.
    pub fn take_meter(&mut self) -> (Duration, u32) {
        (self.sandbox.meter.as_mut().map(std::mem::take).unwrap_or_default(), std::mem::take(&mut self.changes_metered))
    }

    pub fn module(&self) -> &Arc<Module> {
        &self.sandbox.module
    }

    /// The one that answers for the queues.
    pub fn site_module(&self) -> &Arc<Module> {
        self.site.as_ref().map_or(self.module(), |site| site.module())
    }

    pub fn orders(&mut self) -> &mut Orders {
        &mut self.sandbox.state().imports.orders
    }

    pub fn guard(&mut self) -> &mut Guard {
        &mut self.sandbox.state().guard
    }

    /// The ledger holds a scheduler to every resource, unless it has asked to be held to memory alone.
    pub fn counts_only_memory(&mut self) -> bool {
        self.guard().has_grant("oversubscribe")
    }

    /// Whether it is told of the `fit` plugins' scores.
    pub fn hears_scores(&self) -> bool {
        self.old_vetoes.is_none()
    }

    /// Says whether it, or one of its orders, had read what has changed.
    pub fn hear_of_new_data(&mut self) -> bool {
        self.orders().hear_of_new_data();
        self.guard().site.take_outdated() || self.orders().stale
    }

    pub fn update(&mut self, now: Time, changes: &[Change]) -> Result<(), String> {
        if !changes.is_empty() {
            self.note(changes, || Step::Changes(now, changes.to_vec()));
            self.changes_metered = self.changes_metered.saturating_add(changes.len() as u32);
        }
        if let Some(site) = &mut self.site {
            site.update(now, changes)?;
        }
        self.tell(now, changes)
    }

    /// Takes note of the changes that its own turn has made. It knows of them all but for verdicts.
    pub fn follow_own(&mut self, now: Time, changes: &[Change]) -> Result<(), String> {
        self.note(changes, || Step::Turn(now, changes.to_vec()));
        let verdicts = Vec::from_iter(changes.iter().filter(|it| matches!(it, Change::Verdicts(..))).cloned());
        if verdicts.is_empty() { Ok(()) } else { self.tell(now, &verdicts) }
    }

    /// For a turn that has ended in a fault, with the changes that it had made.
    pub fn note_failed_turn(&mut self, now: Time, changes: &[Change]) {
        self.note(changes, || Step::Turn(now, changes.to_vec()));
    }

    fn note(&mut self, changes: &[Change], step: impl FnOnce() -> Step) {
        if let Some(mirror) = &mut self.mirror {
            // The watchdog asks the ledger about vetoes.
            changes.iter().filter(|it| !matches!(it, Change::Verdicts(..))).for_each(|change| mirror.apply(change));
        }
        if let Some(tape) = &mut self.tape {
            tape.record(changes.len(), step);
        }
    }

    fn tell(&mut self, now: Time, changes: &[Change]) -> Result<(), String> {
        let translated = self.old_vetoes.as_mut().map(|vetoes| vetoes.translate(changes));
        let changes = translated.as_deref().unwrap_or(changes);
        let (mut plain, mut fitting) = (Vec::with_capacity(changes.len().min(CHANGES_PER_CALL)), Vec::new());
        for change in changes {
            // What goes to `fitting` must name only asks and nodes that are still there.
            let would_outdate = !fitting.is_empty() && matches!(change, Change::AskRemoved(_) | Change::NodeRemoved(_));
            if would_outdate || plain.len() >= CHANGES_PER_CALL || fitting.len() >= CHANGES_PER_CALL {
                self.send(now, &mut plain, &mut fitting)?;
            }
            self.sandbox.state().imports.follow(change);
            match convert::change(change) {
                Some(change) => plain.push(change),
                None => convert::fit_changes(change, &mut fitting),
            }
        }
        self.send(now, &mut plain, &mut fitting)?;
        if std::mem::take(&mut self.orders().stale) {
            self.call(|scheduler, store| scheduler.call_update(store, now, &[changes::Change::Rerank]))?;
        }
        Ok(())
    }

    /// Empties both lists.
    fn send(
        &mut self,
        now: Time,
        plain: &mut Vec<changes::Change>,
        fitting: &mut Vec<FitChange>,
    ) -> Result<(), String> {
        if !plain.is_empty() {
            self.call(|scheduler, store| scheduler.call_update(store, now, plain))?;
        }
        for changes in fitting.chunks(4 * CHANGES_PER_CALL) {
            self.orders().call += 1;
            self.sandbox.call(|exports, store| match &exports.fitting {
                Some(export) => export.call_update_fit(store, now, changes),
                None => Ok(()),
            })?;
        }
        plain.clear();
        fitting.clear();
        Ok(())
    }

    /// Brings the site's queues up to date before a turn. It gives nothing if they are the scheduler's own.
    pub fn settle_site(&mut self, now: Time) -> Result<SiteNews, String> {
        let news = self.site.as_mut().map_or(Ok(SiteNews::default()), |site| site.settle(now))?;
        if let Some(limits) = &news.limits {
            let copies = self.mirror.iter_mut().chain(&mut self.sandbox.state().imports.ledger_copy);
            copies.for_each(|copy| copy.limits.clone_from(limits));
        }
        Ok(news)
    }

    /// What it proposed before a fault stands.
    pub fn schedule(&mut self, cluster: &mut Cluster) -> Result<TurnOutcome, String> {
        let now = cluster.now();
        std::mem::swap(cluster, &mut self.sandbox.state().imports.cluster);
        let turn = self.take_turn(now);
        std::mem::swap(cluster, &mut self.sandbox.state().imports.cluster);
        turn
    }

    fn take_turn(&mut self, now: Time) -> Result<TurnOutcome, String> {
        let next = self.call(|scheduler, store| scheduler.call_schedule(store, now, SLICE, Resource::new_borrow(0)));
        let TurnCounts { proposals, refusals, barred, queues_changed } =
            std::mem::take(&mut self.sandbox.state().imports.turn);
        if refusals > 0 {
            self.module().counters.refused_proposals.fetch_add(refusals.into(), Ordering::Relaxed);
            tracing::debug!("{refusals} proposals of {} were refused", self.module());
        }
        let next = next?.into_iter().chain(self.site.as_ref().and_then(|site| site.next_turn)).min();
        let queues_changed = queues_changed && self.site.is_none();
        Ok(TurnOutcome { next, accepted: proposals - refusals, refusals, barred, queues_changed })
    }

    /// The inner error is a refusal. Beside the site's queues, a scheduler may refuse, set the priority and shorten the
    /// lifetime, but has no say in the queue.
    pub fn admit(
        &mut self,
        candidate: &Candidate,
        existing: Option<AppKey>,
    ) -> Result<Result<Admission, String>, String> {
        let Some(site) = &mut self.site else { return self.own_admission(candidate, existing) };
        let terms = match site.ask(|keeper| keeper.admit(candidate, existing))? {
            Ok(terms) => terms,
            refusal => return Ok(refusal),
        };
        let (queue, priority, lifetime_s) = (terms.queue.clone(), Some(terms.priority), terms.lifetime_s);
        let own = self.own_admission(&Candidate { queue, priority, lifetime_s, ..candidate.clone() }, existing)?;
        let shorter = |a: Option<u64>, b: Option<u64>| a.into_iter().chain(b).min();
        Ok(own.map(|own| Admission {
            priority: own.priority,
            lifetime_s: shorter(own.lifetime_s, terms.lifetime_s),
            max_lifetime_s: shorter(own.max_lifetime_s, terms.max_lifetime_s),
            ..terms
        }))
    }

    fn own_admission(
        &mut self,
        candidate: &Candidate,
        existing: Option<AppKey>,
    ) -> Result<Result<Admission, String>, String> {
        let step = || Step::Admit(candidate.clone(), existing);
        let (submission, existing) = (convert::submission(candidate), existing.map(|app| app.0));
        let answer = self.call(|scheduler, store| scheduler.call_admit(store, &submission, existing));
        let answer = self.taped(answer, step)?;
        Ok(answer.map_err(|reason| one_line(&reason)).map(|admission| Admission {
            queue: admission.queue,
            priority: admission.priority,
            lifetime_s: admission.lifetime_s,
            max_lifetime_s: admission.max_lifetime_s,
            new_queues: admission.new_queues.into_iter().map(convert::queue_from_plugin).collect(),
        }))
    }

    pub fn queues(&mut self) -> Result<QueueTree, String> {
        if let Some(site) = &mut self.site {
            return site.ask(Scheduler::queues);
        }
        let queues = self.call(|scheduler, store| scheduler.call_queues(store))?;
        Ok(queues.into_iter().map(convert::queue_from_plugin).collect())
    }

    pub fn shares(&mut self, cluster: &Cluster) -> Result<Vec<Share>, String> {
        if let Some(site) = &mut self.site {
            return site.ask(|keeper| keeper.shares(cluster));
        }
        let shares = self.call(|scheduler, store| scheduler.call_shares(store))?;
        let convert = |share: crate::bindings::scheduler::Share| {
            Some(Share {
                queue: share.queue,
                partition: cluster.partition_name(PartitionKey(share.partition))?.into(),
                guaranteed: Resources::from_slice(&share.guaranteed),
                maximum: Resources::from_slice(&share.maximum),
                capacity: share.capacity,
                max_capacity: share.max_capacity,
            })
        };
        Ok(shares.into_iter().filter_map(convert).collect())
    }

    pub fn headroom(&mut self, app: AppKey) -> Result<Resources, String> {
        let headroom = self.call(|scheduler, store| scheduler.call_headroom(store, app.0));
        Ok(Resources::from_slice(&self.taped(headroom, || Step::Headroom(app))?))
    }

    pub fn explain(&mut self, app: AppKey) -> Result<Option<Explanation>, String> {
        let reason = self.call(|scheduler, store| scheduler.call_explain(store, app.0));
        Ok(self.taped(reason, || Step::Explain(app))?.map(|reason| Explanation {
            cause: one_line(&reason.cause),
            message: one_line(&reason.message),
            setting: one_line(&reason.setting),
        }))
    }

    /// Whether it says that a setting holds the application back.
    pub fn names_a_limit(&mut self, app: AppKey) -> Result<bool, String> {
        Ok(self.explain(app)?.is_some_and(|reason| !reason.setting.is_empty()))
    }

    /// A question changes nothing, so it goes on the tape only if it ends in a fault.
    fn taped<R>(&mut self, answer: Result<R, String>, question: impl FnOnce() -> Step) -> Result<R, String> {
        if answer.is_err() {
            self.tape.get_or_insert_with(Tape::blank).end_with(question());
        }
        answer
    }

    fn call<R>(
        &mut self,
        call: impl FnOnce(&Guest, &mut Store<State<Host>>) -> wasmtime::Result<R>,
    ) -> Result<R, String> {
        self.orders().call += 1;
        self.sandbox.call(|exports, store| call(exports.scheduler.heddle_plugin_scheduler(), store))
    }
}
