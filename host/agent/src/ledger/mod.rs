//! Owns the agent's ledger: which containers it has and in what state, how they ended, what the manager has heard of that,
//! and which ids may never start. It does no I/O and reads no clock. Times are wall-clock milliseconds, as in tokens.

pub mod endings;
mod refusal;
mod room;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, MutexGuard};

use heddle_core::exit::Exit;
use heddle_core::{AppId, AttemptId, ContainerId};
use heddle_proto::v1;
use heddle_token::ContainerClaim;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use self::endings::outcome;
pub use self::refusal::Refusal;
pub use self::room::Room;
use self::room::{Decision, Need};
use crate::lock;
use crate::states::container::{Event, State, next};
use crate::system::devices::{self, Assigned};

/// How long an AM can still ask about a container that has been forgotten. YARN's default.
const REMEMBER_EXIT_MS: u64 = 600_000;

/// More than these, waiting for one container, are dropped.
const MAX_WAITING_SIGNALS: usize = 16;

/// The ledger under its lock. Whoever takes that of the keys too takes this one first.
#[derive(Clone)]
pub struct SharedLedger(Arc<Mutex<NodeLedger>>);

impl SharedLedger {
    pub fn new(ledger: NodeLedger) -> SharedLedger {
        SharedLedger(Arc::new(Mutex::new(ledger)))
    }

    pub fn lock(&self) -> MutexGuard<'_, NodeLedger> {
        lock(&self.0)
    }
}

pub struct NodeLedger {
    token_life_ms: u64,
    room: Room,
    containers: BTreeMap<ContainerId, Container>,
    applications: BTreeMap<AppId, Activity>,
    /// These three keep a token from being used, for as long as one may be valid.
    spent: BTreeMap<ContainerId, SpentToken>,
    finished_until: BTreeMap<AppId, u64>,
    /// An earlier agent may have run any of the application's containers that were granted by this time.
    perhaps_spent: BTreeMap<AppId, u64>,
    /// Those that have left the ledger since the last look, each with the time of its grant.
    retired: Vec<(ContainerId, u64)>,
    /// How many have had each [`outcome`].
    ended: BTreeMap<&'static str, u64>,
}

/// Counts work in progress: each piece holds a receiver, and `closed` waits for them all.
pub type Activity = watch::Sender<()>;

struct Container {
    state: State,
    /// With its present size. `None` if its token was refused.
    claim: Option<watch::Sender<ContainerClaim>>,
    /// It has these until it is done, and then an exit.
    controls: Option<Controls>,
    exit: Option<Exit>,
    reported: bool,
    /// Whether it can go once its exit is reported. The manager may say so while it is still dying.
    forgotten: bool,
}

struct Controls {
    stop: watch::Sender<Option<Exit>>,
    signals: mpsc::Sender<v1::Signal>,
    /// While it waits for room.
    room: Option<oneshot::Sender<Assigned>>,
    ended: CancellationToken,
}

struct SpentToken {
    until: u64,
    /// `None` if it never started.
    exit: Option<Exit>,
}

/// How the task that runs a container hears from the ledger.
pub struct Inbox {
    /// It changes when the container is resized, promoted or demoted.
    pub claim: watch::Receiver<ContainerClaim>,
    /// The exit to report, once it is to be stopped. The first reason stays.
    pub stop: watch::Receiver<Option<Exit>>,
    pub signals: mpsc::Receiver<v1::Signal>,
    /// Keeps the application's folders from being removed.
    _application: watch::Receiver<()>,
}

impl NodeLedger {
    pub fn new(token_life_ms: u64, room: Room) -> NodeLedger {
        NodeLedger {
            token_life_ms,
            room,
            containers: BTreeMap::new(),
            applications: BTreeMap::new(),
            spent: BTreeMap::new(),
            finished_until: BTreeMap::new(),
            perhaps_spent: BTreeMap::new(),
            retired: Vec::new(),
            ended: BTreeMap::new(),
        }
    }

    /// Whether the container has not started here before, and still may.
    pub fn check_new(&self, id: ContainerId) -> Result<(), Refusal> {
        match self.spent.get(&id) {
            _ if self.containers.contains_key(&id) => Err(Refusal::Used(id)),
            Some(SpentToken { exit: Some(_), .. }) => Err(Refusal::Used(id)),
            Some(SpentToken { exit: None, .. }) => Err(Refusal::Revoked(id)),
            None if self.finished_until.contains_key(&id.attempt.app) => Err(Refusal::Finished(id.attempt.app)),
            None => Ok(()),
        }
    }

    pub fn admit(&mut self, claim: &ContainerClaim) -> Result<Inbox, Refusal> {
        self.check_new(claim.container)?;
        if self.perhaps_spent.get(&claim.container.attempt.app).is_some_and(|&until| claim.created <= until) {
            return Err(Refusal::PerhapsUsed(claim.container));
        }
        Ok(self.insert(claim, State::Localizing))
    }

    /// Takes on a container that could not be started, so that the manager hears why.
    pub fn admit_failed(&mut self, id: ContainerId, exit: Exit) {
        self.applications.entry(id.attempt.app).or_default();
        *self.ended.entry(outcome(exit.status)).or_default() += 1;
        let container = Container {
            state: State::Done,
            claim: None,
            controls: None,
            exit: Some(exit),
            reported: false,
            forgotten: false,
        };
        self.containers.insert(id, container);
    }

    pub fn recover_application(&mut self, app: AppId, spent_until: u64) {
        self.applications.entry(app).or_default();
        self.perhaps_spent.extend((spent_until > 0).then_some((app, spent_until)));
    }

    /// Takes on an earlier agent's container. It has `devices` if it had been given room.
    pub fn recover(&mut self, claim: &ContainerClaim, devices: Option<Assigned>) -> Inbox {
        let state = if devices.is_some() { State::Running } else { State::Localizing };
        devices.into_iter().for_each(|devices| self.room.take(need(claim), devices));
        self.insert(claim, state)
    }

    fn insert(&mut self, claim: &ContainerClaim, state: State) -> Inbox {
        let (id, (stop, stop_receiver), (claim, claim_receiver)) =
            (claim.container, watch::channel(None), watch::channel(claim.clone()));
        let (signals, signal_receiver) = mpsc::channel(MAX_WAITING_SIGNALS);
        let controls = Some(Controls { stop, signals, room: None, ended: CancellationToken::new() });
        self.containers.insert(
            id,
            Container { state, claim: Some(claim), controls, exit: None, reported: false, forgotten: false },
        );
        let application = self.applications.entry(id.attempt.app).or_default().subscribe();
        Inbox { claim: claim_receiver, stop: stop_receiver, signals: signal_receiver, _application: application }
    }

    /// Says whether the event had a place.
    pub fn step(&mut self, id: ContainerId, event: Event) -> bool {
        let Some(container) = self.containers.get_mut(&id) else { return false };
        next(container.state, event).map(|state| container.state = state).is_some()
    }

    /// For a container that has its files. It gets its devices once there is room for it, or else is stopped.
    pub fn schedule(&mut self, id: ContainerId) -> oneshot::Receiver<Assigned> {
        let (sender, receiver) = oneshot::channel();
        if self.step(id, Event::Localized)
            && let Some(Container { claim: Some(claim), controls: Some(controls), .. }) = self.containers.get_mut(&id)
        {
            controls.room = Some(sender);
            self.room.wait(need(&claim.borrow()));
            self.settle();
        }
        receiver
    }

    /// For the size that the manager gives the node, and its limit on the queue.
    pub fn change_room(&mut self, change: impl FnOnce(&mut Room)) {
        change(&mut self.room);
        self.settle();
    }

    fn settle(&mut self) {
        for decision in self.room.settle() {
            match decision {
                Decision::Start(id, devices) => {
                    let waiting =
                        self.containers.get_mut(&id).and_then(|container| container.controls.as_mut()?.room.take());
                    _ = waiting.map(|waiting| waiting.send(devices));
                }
                Decision::Evict(id) => self.order_stop(id, &endings::evicted()),
                Decision::QueueFull(id) => self.order_stop(id, &endings::queue_full()),
                Decision::Impossible(id) => self.order_stop(id, &endings::no_such_devices()),
            }
        }
    }

    /// Records that no process of the container is left.
    pub fn end(&mut self, id: ContainerId, exit: Exit) {
        if self.step(id, Event::End)
            && let Some(container) = self.containers.get_mut(&id)
        {
            container.controls.take().iter().for_each(|controls| controls.ended.cancel());
            *self.ended.entry(outcome(exit.status)).or_default() += 1;
            container.exit = Some(exit);
            self.change_room(|room| room.release(id));
        }
    }

    pub fn status(&self, id: ContainerId) -> Result<v1::ContainerStatus, Refusal> {
        match (self.containers.get(&id), self.spent.get(&id)) {
            (Some(container), _) => Ok(status(id, container.exit.as_ref())),
            (None, Some(SpentToken { exit: Some(exit), .. })) => Ok(status(id, Some(exit))),
            _ => Err(Refusal::Unknown(id)),
        }
    }

    pub fn stop(&mut self, id: ContainerId, exit: &Exit) {
        self.order_stop(id, exit);
        self.settle();
    }

    /// Gives what is cancelled as each ends.
    pub fn stop_all(&mut self, exit: &Exit) -> Vec<CancellationToken> {
        self.containers.keys().copied().collect::<Vec<_>>().into_iter().for_each(|id| self.order_stop(id, exit));
        self.containers.values().filter_map(|container| Some(container.controls.as_ref()?.ended.clone())).collect()
    }

    fn order_stop(&mut self, id: ContainerId, exit: &Exit) {
        if self.step(id, Event::Kill) {
            self.running(id..=id).for_each(|(_, controls)| _ = controls.stop.send_replace(Some(exit.clone())));
            self.room.stop(id);
        }
    }

    /// Stops the container, or keeps it from starting.
    pub fn kill(&mut self, id: ContainerId, exit: &Exit, now_ms: u64) {
        self.stop(id, exit);
        if !self.containers.contains_key(&id) {
            self.spent.entry(id).or_insert(SpentToken { until: now_ms + self.token_life_ms, exit: None });
        }
    }

    /// One that has no process gets none.
    pub fn signal(&self, id: ContainerId, signal: v1::Signal) {
        if self.containers.get(&id).is_some_and(|container| matches!(container.state, State::Running | State::Killing))
        {
            self.running(id..=id).for_each(|(_, controls)| _ = controls.signals.try_send(signal));
        }
    }

    /// Also promotes and demotes. Gives the size before, unless the order is an old one or the container has ended.
    pub fn resize(
        &mut self,
        id: ContainerId,
        size: v1::Resources,
        version: u32,
        opportunistic: bool,
    ) -> Option<v1::Resources> {
        let claim = self.containers.get(&id).filter(|container| container.exit.is_none())?.claim.as_ref()?;
        let new = ContainerClaim {
            size,
            version,
            opportunistic,
            ..Some(claim.borrow().clone()).filter(|old| version > old.version)?
        };
        let (need, before) = (need(&new), claim.send_replace(new).size);
        self.change_room(|room| room.update(&need));
        Some(before)
    }

    pub fn forget(&mut self, id: ContainerId, now_ms: u64) {
        if let Some(container) = self.containers.get_mut(&id) {
            container.forgotten = true;
            self.retire_if_done(id, now_ms);
        }
    }

    /// Stops the application's containers, and lets no more start. Gives what they hold until they have cleared up, if
    /// it had any here.
    pub fn finish(&mut self, app: AppId, exit: &Exit, now_ms: u64) -> Option<Activity> {
        self.finished_until.insert(app, now_ms + self.token_life_ms);
        self.perhaps_spent.remove(&app);
        let ids: Vec<_> = self.containers.range(ids_of(app)).map(|(&id, _)| id).collect();
        for id in ids {
            self.order_stop(id, exit);
            self.forget(id, now_ms);
        }
        self.settle();
        self.applications.remove(&app)
    }

    /// What a heartbeat tells of, or with `registering` a registration.
    pub fn report(&self, registering: bool) -> Vec<v1::ContainerStatus> {
        let due = self.containers.iter().filter(|(_, container)| registering || !container.reported);
        due.map(|(&id, container)| status(id, container.exit.as_ref())).collect()
    }

    /// What a registration tells of each container besides its status. A manager that has restarted rebuilds it from this.
    pub fn survivors(&self) -> Vec<v1::Survivor> {
        let held: BTreeMap<_, _> = self.room.held_devices().collect();
        let describe = |(id, container): (&ContainerId, &Container)| {
            let claim = container.claim.as_ref()?.borrow();
            let named = if container.exit.is_none() { claim.devices.clone() } else { Vec::new() };
            Some(v1::Survivor { devices: held.get(id).map_or(named, |held| devices::to_ids(held)), ..survivor(&claim) })
        };
        self.containers.iter().filter_map(describe).collect()
    }

    pub fn held_devices(&self) -> Vec<v1::HeldDevices> {
        let describe = |(id, held): (ContainerId, _)| v1::HeldDevices {
            container_id: id.to_string(),
            devices: devices::to_ids(held),
        };
        self.room.held_devices().map(describe).collect()
    }

    pub fn has_unreported_exits(&self) -> bool {
        self.containers.values().any(|container| container.exit.is_some() && !container.reported)
    }

    /// The manager has answered a message that carried these.
    pub fn acknowledge(&mut self, carried: &[v1::ContainerStatus], now_ms: u64) {
        let exits = carried.iter().filter(|status| status.exit.is_some());
        for id in exits.filter_map(|status| status.container_id.parse().ok()) {
            if let Some(container) = self.containers.get_mut(&id) {
                container.reported = true;
                self.retire_if_done(id, now_ms);
            }
        }
    }

    pub fn take_retired(&mut self) -> Vec<(ContainerId, u64)> {
        std::mem::take(&mut self.retired)
    }

    pub fn room(&self) -> &Room {
        &self.room
    }

    pub fn count_in(&self, state: State) -> usize {
        self.containers.values().filter(|container| container.state == state).count()
    }

    /// Since the agent started.
    pub fn count_ended(&self, outcome: &str) -> u64 {
        self.ended.get(outcome).copied().unwrap_or(0)
    }

    pub fn applications(&self) -> impl Iterator<Item = AppId> {
        self.applications.keys().copied()
    }

    pub fn has_application(&self, app: AppId) -> bool {
        self.applications.contains_key(&app)
    }

    /// The containers among `ids` that have not ended, each with what is cancelled when it does.
    pub fn endings(&self, ids: RangeInclusive<ContainerId>) -> BTreeMap<ContainerId, CancellationToken> {
        self.running(ids).map(|(id, controls)| (id, controls.ended.clone())).collect()
    }

    /// Drops what was kept against tokens that have since expired.
    pub fn prune(&mut self, now_ms: u64) {
        self.spent.retain(|_, spent| spent.until >= now_ms);
        self.finished_until.retain(|_, until| *until >= now_ms);
    }

    fn running(&self, ids: RangeInclusive<ContainerId>) -> impl Iterator<Item = (ContainerId, &Controls)> {
        self.containers.range(ids).filter_map(|(&id, container)| Some((id, container.controls.as_ref()?)))
    }

    fn retire_if_done(&mut self, id: ContainerId, now_ms: u64) {
        if let Some(Container { exit: Some(exit), reported: true, forgotten: true, claim, .. }) =
            self.containers.get(&id)
        {
            let (granted, expires) =
                claim.as_ref().map(|claim| claim.borrow()).map_or((0, 0), |it| (it.created, it.expires));
            // There may be very many of these, so the tail of stderr goes.
            let exit = Exit::new(exit.status, exit.diagnostics.lines().next().unwrap_or_default());
            self.spent.insert(id, SpentToken { until: (now_ms + REMEMBER_EXIT_MS).max(expires), exit: Some(exit) });
            self.retired.push((id, granted));
            self.containers.remove(&id);
        }
    }
}

fn need(claim: &ContainerClaim) -> Need {
    let named = devices::from_ids(&claim.devices);
    Need { id: claim.container, size: claim.size.clone(), opportunistic: claim.opportunistic, named }
}

/// Without its devices.
pub fn survivor(claim: &ContainerClaim) -> v1::Survivor {
    v1::Survivor {
        container_id: claim.container.to_string(),
        size: Some(claim.size.clone()),
        priority: claim.priority,
        request_id: claim.request_id,
        version: claim.version,
        allocated: claim.created,
        partition: claim.partition.clone(),
        opportunistic: claim.opportunistic,
        devices: Vec::new(),
    }
}

fn status(id: ContainerId, exit: Option<&Exit>) -> v1::ContainerStatus {
    let exit = exit.map(|exit| v1::Exit { status: exit.status, diagnostics: exit.diagnostics.clone() });
    v1::ContainerStatus { container_id: id.to_string(), exit }
}

/// Every id that a container of `app` could have.
pub fn ids_of(app: AppId) -> RangeInclusive<ContainerId> {
    let id = |attempt, number| ContainerId { attempt: AttemptId { app, number: attempt }, number };
    id(0, 0)..=id(u32::MAX, u64::MAX)
}

#[cfg(test)]
pub mod tests {
    use super::*;

    const TOKEN_LIFE_MS: u64 = 3_600_000;

    pub fn claim(number: u32) -> ContainerClaim {
        ContainerClaim {
            container: format!("container_1_0001_01_{number:06}").parse().unwrap(),
            node: "a:1".parse().unwrap(),
            user: "alice".into(),
            size: v1::Resources::default(),
            expires: TOKEN_LIFE_MS,
            manager_id: 1,
            priority: 0,
            created: 0,
            partition: String::new(),
            master: false,
            version: 0,
            request_id: 0,
            opportunistic: false,
            devices: Vec::new(),
        }
    }

    fn ledger() -> NodeLedger {
        NodeLedger::new(TOKEN_LIFE_MS, Room::new(v1::Resources::default(), Assigned::new(), 0))
    }

    #[test]
    fn an_exit_is_not_acknowledged_by_the_answer_to_an_earlier_report() {
        let (mut ledger, claim) = (ledger(), claim(1));
        ledger.admit(&claim).unwrap();
        let while_running = ledger.report(false);
        ledger.forget(claim.container, 0);
        ledger.end(claim.container, Exit::new(3, ""));
        ledger.acknowledge(&while_running, 0);

        let with_exit = ledger.report(false);
        assert_eq!(with_exit[0].exit.as_ref().unwrap().status, 3);
        ledger.acknowledge(&with_exit, 0);
        assert_eq!(ledger.report(true), []);
    }

    #[test]
    fn an_id_is_kept_while_its_token_may_be_valid_and_no_longer() {
        let mut ledger = ledger();
        let [ran, killed, late] = [1, 2, 3].map(claim);
        let (app, exit) = (ran.container.attempt.app, Exit::new(0, ""));
        ledger.admit(&ran).unwrap();
        ledger.kill(killed.container, &exit, 0);
        ledger.finish(app, &exit, 0);
        ledger.end(ran.container, exit);
        ledger.acknowledge(&ledger.report(false), 0);

        ledger.prune(TOKEN_LIFE_MS);
        assert_eq!(ledger.admit(&ran).err(), Some(Refusal::Used(ran.container)));
        assert_eq!(ledger.admit(&killed).err(), Some(Refusal::Revoked(killed.container)));
        assert_eq!(ledger.admit(&late).err(), Some(Refusal::Finished(app)));
        ledger.prune(TOKEN_LIFE_MS + 1);
        let NodeLedger { containers, applications, spent, finished_until, .. } = ledger;
        assert_eq!([containers.len(), applications.len(), spent.len(), finished_until.len()], [0; 4]);
    }

    #[test]
    fn a_repeated_or_late_resize_changes_nothing() {
        let (mut ledger, claim) = (ledger(), claim(1));
        ledger.admit(&claim).unwrap();
        let before = [(20, 2), (20, 2), (10, 1), (30, 3)].map(|(memory_mb, version)| {
            let size = v1::Resources { memory_mb, ..Default::default() };
            ledger.resize(claim.container, size, version, false).map(|before| before.memory_mb)
        });
        assert_eq!(before, [Some(0), None, None, Some(20)]);
    }
}
