//! The manager's plugins as one whole: keeps the scheduler in step with the ledger, and outlives its faults.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use heddle_config::Config;
use heddle_core::{
    Admission, AppKey, Candidate, Change, Cluster, Error, Explanation, Plan, Policy, QueueTree, Reservation, Resources,
    Slot, Time,
};

use crate::faults::{Call, Scene};
use crate::hooks::Hooks;
use crate::library::Library;
use crate::placement::Placement;
use crate::scheduler::{Scheduler, SiteNews, Tape, TurnOutcome};
use crate::shadow::{Feeds, Input};
use crate::watchdog::{Finding, Watchdog};
use crate::{Installed, Inventory, Kind, PluginInfo, Refused, Runtime, Share};

pub(crate) const KINDS: [Kind; 6] =
    [Kind::Scheduler, Kind::Order, Kind::Placement, Kind::Fit, Kind::Victim, Kind::Admission];

const MAX_RECOVERY_WAIT_MS: u64 = 10_000;

pub struct Policies {
    /// What is in force, and the library of a refresh that was refused since.
    pub(crate) config: Arc<Config>,
    pub(crate) library: Library,
    pub(crate) refused: Option<Library>,

    /// `None` from a fault until a rebuild has caught up. Containers run on meanwhile, but none is granted.
    pub(crate) scheduler: Option<Scheduler>,
    pub(crate) placement: Placement,
    pub(crate) hooks: Hooks,
    /// The generation of the data that the plugins' kept answers have been checked against.
    pub(crate) data_seen: u64,
    /// How far the system's clock was ahead of the steady one, when plugins were last told.
    wall_offset_ms: Option<i64>,
    pub(crate) next_turn: Option<Time>,
    pub(crate) recover_at: Time,
    refused_proposals: u64,
    /// The changes that a rebuild has yet to see.
    pub(crate) backlog: Option<Vec<Change>>,
    /// Unless the scheduler is bundled.
    pub(crate) watchdog: Option<Watchdog>,
    pub(crate) feeds: Feeds,
}

impl Policies {
    /// Loads the plugins and catches them up with `cluster`, on this thread. Gives their warnings too.
    pub fn start(
        runtime: &Runtime,
        config: Config,
        cluster: &mut Cluster,
    ) -> Result<(Policies, Vec<heddle_config::Error>), Refused> {
        Policies::start_with(runtime, config, Vec::new(), cluster)
    }

    /// As [`Policies::start`], with plugins besides those in the config folder.
    pub fn start_with(
        runtime: &Runtime,
        config: Config,
        installed: Vec<Installed>,
        cluster: &mut Cluster,
    ) -> Result<(Policies, Vec<heddle_config::Error>), Refused> {
        let mut policies = Policies {
            config: Arc::default(),
            library: Library::bundled(runtime).with_installed(installed),
            refused: None,
            scheduler: None,
            placement: Placement::default(),
            hooks: Hooks::default(),
            data_seen: 0,
            wall_offset_ms: None,
            next_turn: None,
            recover_at: 0,
            refused_proposals: 0,
            backlog: None,
            watchdog: None,
            feeds: Feeds::default(),
        };
        let rebuild = policies.refresh(cluster, config);
        let warnings = policies.rebuild_now(cluster, rebuild)?;
        Ok((policies, warnings))
    }

    /// When [`Policies::take_turn`] has something to do, if nothing changes before then.
    pub fn next_turn(&self, cluster: &Cluster) -> Option<Time> {
        let has_news = cluster.has_changes() || self.hooks.is_behind() || self.data_seen != self.data_generation();
        let due = if has_news { Some(cluster.now()) } else { self.next_turn };
        let due = due.into_iter().chain(self.watchdog.as_ref().and_then(Watchdog::next_look)).min();
        due.map(|due| due.max(cluster.paused_until().unwrap_or(0)))
    }

    /// When to call [`Policies::recover`], if the scheduler is down.
    pub fn recovery_due(&self) -> Option<Time> {
        self.scheduler.is_none().then_some(self.recover_at)
    }

    /// Gives the scheduler one turn, if there are changes or it has asked for one.
    pub fn take_turn(&mut self, cluster: &mut Cluster) {
        let now = cluster.now();
        if self.next_turn(cluster).is_none_or(|due| due > now) {
            return;
        }
        if let Some(news) = self.ask(cluster, |scheduler, _| scheduler.settle_site(now)) {
            self.publish(cluster, news);
        }
        let Some(scheduler) = &mut self.scheduler else { return };
        let had_asks = self.watchdog.is_some() && cluster.totals().pending_containers > 0;
        let turn = scheduler.schedule(cluster);
        // The scheduler knows what it has proposed, but a rebuild does not.
        let proposed = cluster.take_changes();
        let turn = match turn {
            Ok(turn) => scheduler.follow_own(now, &proposed).map(|()| turn),
            Err(cause) => {
                scheduler.note_failed_turn(now, &proposed);
                Err(cause)
            }
        };
        let has_stale_keys = scheduler.orders().stale;
        let has_allocated =
            proposed.iter().any(|change| matches!(change, Change::ContainerAdded(..) | Change::ContainerResized(..)));
        self.feeds.send_turn(cluster, &proposed);
        if let Some(backlog) = &mut self.backlog {
            backlog.extend(proposed);
        }
        cluster.end_turn();
        match turn {
            Ok(turn) => {
                self.refused_proposals += u64::from(turn.refusals);
                // One that keeps asking for turns and does nothing with them must not take the whole core.
                let earliest = now + u64::from(turn.accepted == 0);
                // A verdict that an allocation has outdated may be renewed as it was, with no change to tell of that.
                let should_retry = has_stale_keys || (has_allocated && turn.barred > 0);
                self.next_turn = if should_retry { Some(now) } else { turn.next.map(|next| next.max(earliest)) };
                if turn.queues_changed
                    && let Some(queues) = self.ask(cluster, |scheduler, _| scheduler.queues())
                {
                    cluster.set_queues(queues);
                }
                self.watch_over(cluster, &turn, had_asks);
            }
            Err(cause) => self.fail(cluster, &cause, None),
        }
    }

    /// Gives the ledger what has changed in the site's queues. New limits may withhold asks, or bring them back.
    pub(crate) fn publish(&mut self, cluster: &mut Cluster, SiteNews { queues, limits }: SiteNews) {
        if let Some(queues) = queues {
            cluster.set_queues(queues);
        }
        if let Some(limits) = limits {
            cluster.set_queue_limits(limits);
            self.catch_up(cluster);
        }
    }

    fn watch_over(&mut self, cluster: &mut Cluster, turn: &TurnOutcome, had_asks: bool) {
        let Some(mut watchdog) = self.watchdog.take() else { return };
        let mut found = self.scheduler.as_mut().and_then(|scheduler| watchdog.pace.time(scheduler, turn, had_asks));
        if found.is_none() && watchdog.is_due(cluster) {
            let Some(seen) = self.ask(cluster, |scheduler, cluster| watchdog.look(scheduler, cluster)) else { return };
            found = seen;
        }
        match (found, &self.scheduler) {
            (Some((finding, cause)), Some(scheduler)) => {
                scheduler.module().retire(&cause);
                self.fail(cluster, &cause, Some(finding));
            }
            _ => self.watchdog = Some(watchdog),
        }
    }

    /// The installed versions that are retired, for their owner to remember.
    pub fn retired(&self) -> Vec<PluginInfo> {
        self.library.retired()
    }

    pub fn runtime_and_config(&self) -> (Runtime, Arc<Config>) {
        (self.library.runtime.clone(), self.config.clone())
    }

    /// How many of the schedulers' proposals the ledger has refused since the start.
    pub fn refused_proposals(&self) -> u64 {
        self.refused_proposals
    }

    /// Whether the scheduler in force rations nothing but memory. `None` while it is down.
    pub fn counts_only_memory(&mut self) -> Option<bool> {
        self.scheduler.as_mut().map(Scheduler::counts_only_memory)
    }

    /// Empty while the scheduler is down.
    pub fn shares(&mut self, cluster: &mut Cluster) -> Vec<Share> {
        self.ask(cluster, Scheduler::shares).unwrap_or_default()
    }

    pub fn inventory(&mut self) -> Inventory {
        let mut active: Vec<_> = self.placement.modules().chain(self.hooks.modules()).collect();
        if let Some(scheduler) = &mut self.scheduler {
            active.push(scheduler.module().clone());
            active.extend(scheduler.orders().modules());
        }
        self.library.inventory(&KINDS, &active, self.refused.as_ref())
    }

    /// Whether a submission could be decided on now.
    pub fn is_scheduler_up(&mut self, cluster: &mut Cluster) -> bool {
        self.catch_up(cluster);
        self.scheduler.is_some()
    }

    fn data_generation(&self) -> u64 {
        self.library.runtime.data().generation()
    }

    /// Passes the ledger's changes on, and those of the data.
    pub(crate) fn catch_up(&mut self, cluster: &mut Cluster) {
        let wall_offset_ms = cluster.wall_time() as i64 - cluster.now() as i64;
        if self.wall_offset_ms.replace(wall_offset_ms) != Some(wall_offset_ms) {
            self.library.runtime.site.wall_offset_ms.store(wall_offset_ms, Ordering::Relaxed);
            // A verdict may hold until a time of day.
            cluster.forget_verdicts();
        }
        let generation = self.data_generation();
        let has_new_data = std::mem::replace(&mut self.data_seen, generation) != generation;
        if has_new_data && self.scheduler.as_mut().is_some_and(Scheduler::hear_of_new_data) {
            self.next_turn = Some(cluster.now());
        }
        self.hooks.catch_up(cluster, has_new_data);

        let (now, changes) = (cluster.now(), cluster.take_changes());
        if !changes.is_empty() {
            self.feeds.send(Kind::Scheduler, || Input::Changes(now, changes.clone()));
        }
        if let Some(scheduler) = &mut self.scheduler {
            match scheduler.update(now, &changes) {
                Ok(()) if changes.is_empty() => {}
                Ok(()) => {
                    self.next_turn = Some(now);
                    scheduler.tape.iter_mut().for_each(|tape| tape.trim(cluster));
                }
                Err(cause) => self.fail(cluster, &cause, None),
            }
        }
        if let Some(backlog) = &mut self.backlog {
            backlog.extend(changes);
        }
    }

    /// Asks the scheduler about the present. `None` if it is down, or goes down.
    fn ask<R>(
        &mut self,
        cluster: &mut Cluster,
        ask: impl FnOnce(&mut Scheduler, &Cluster) -> Result<R, String>,
    ) -> Option<R> {
        self.catch_up(cluster);
        ask(self.scheduler.as_mut()?, cluster).map_err(|cause| self.fail(cluster, &cause, None)).ok()
    }

    /// `finding` is the watchdog's, if it was no trap or limit that stopped the scheduler.
    fn fail(&mut self, cluster: &Cluster, cause: &str, finding: Option<Finding>) {
        let Some(mut scheduler) = self.scheduler.take() else { return };
        let (runtime, module) = (&self.library.runtime, scheduler.module().clone());
        let recent = module.fault(cause);
        runtime.count_fault();
        let tape = scheduler.tape.take().unwrap_or_else(Tape::blank);
        let scene =
            Scene { runtime, config: &self.config, module: &module, guard: scheduler.guard(), extra_settings: &[] };
        scene.save(cause, recent, || tape.finish(cluster, finding).map(Call::Scheduler));

        // The first rebuilds are at once. Later ones back off, since by then there is nothing better to turn to.
        let beyond_three = recent.saturating_sub(3).min(20);
        self.recover_at = cluster.now() + ((100 << beyond_three) - 100).min(MAX_RECOVERY_WAIT_MS);
        (self.next_turn, self.watchdog) = (None, None);
    }

    pub(crate) fn delay_recovery(&mut self, now: Time) {
        self.recover_at = now + MAX_RECOVERY_WAIT_MS;
    }
}

const DOWN: &str = "the scheduler has failed, and is being rebuilt";

impl Policy for Policies {
    fn place(&mut self, candidate: &Candidate, queues: &Arc<QueueTree>) -> Result<Option<String>, Error> {
        let decision = self.placement.place(candidate, queues);
        let live = || decision.as_ref().cloned().map_err(Error::to_string);
        self.feeds.send(Kind::Placement, || Input::Place(candidate.clone(), queues.clone(), live()));
        decision
    }

    fn admit(
        &mut self,
        cluster: &mut Cluster,
        candidate: &Candidate,
        existing: Option<AppKey>,
    ) -> Result<Admission, Error> {
        self.catch_up(cluster);
        let scheduler = self.scheduler.as_mut().ok_or_else(|| Error::Unavailable(DOWN.into()))?;
        // Not `Unavailable`, which invites the client to bring it down again.
        let answer = scheduler.admit(candidate, existing).unwrap_or_else(|cause| {
            self.fail(cluster, &cause, None);
            Err(format!("the scheduler failed on this application: {cause}"))
        });
        let live = || answer.clone().map(|admission| admission.queue);
        self.feeds.send(Kind::Scheduler, || Input::Admit(candidate.clone(), existing, live()));
        answer.map_err(Error::Rejected)
    }

    fn headroom(&mut self, cluster: &mut Cluster, app: AppKey) -> Resources {
        self.ask(cluster, |scheduler, _| scheduler.headroom(app)).unwrap_or_default()
    }

    fn explain(&mut self, cluster: &mut Cluster, app: AppKey) -> Option<Explanation> {
        let down = || Explanation::new("scheduler-down", "The scheduler has failed, and is being rebuilt.", "");
        self.ask(cluster, |scheduler, _| scheduler.explain(app)).unwrap_or_else(|| Some(down()))
    }

    fn plans(&mut self, cluster: &mut Cluster) -> Result<Vec<Plan>, Error> {
        self.ask(cluster, |scheduler, _| scheduler.plans()).ok_or_else(|| Error::Unavailable(DOWN.into()))
    }

    fn plan(
        &mut self,
        cluster: &mut Cluster,
        reservation: &Reservation,
        sizes: &[Resources],
    ) -> Result<Vec<Slot<Resources>>, Error> {
        let answer = self.ask(cluster, |scheduler, cluster| scheduler.fit(cluster.now(), reservation, sizes));
        answer.unwrap_or_else(|| Err("the scheduler failed on this reservation".into())).map_err(Error::Rejected)
    }
}
