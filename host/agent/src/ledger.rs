//! Owns the agent's books: which containers it has, how they ended, what the manager has heard of that, and which ids
//! may never start. It does no I/O and reads no clock. Times are wall-clock milliseconds, as in tokens.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use heddle_core::exit::Exit;
use heddle_core::{AppId, AttemptId, ContainerId};
use heddle_proto::v1;
use heddle_token::ContainerClaim;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use crate::refusal::Refusal;

/// How long an AM can still ask about a container that has been forgotten. YARN's default.
const REMEMBER_EXIT_MS: u64 = 600_000;

/// More than these, waiting for one container, are dropped.
const MAX_WAITING_SIGNALS: usize = 16;

pub struct Ledger {
    token_life_ms: u64,
    containers: BTreeMap<ContainerId, Container>,
    applications: BTreeMap<AppId, Activity>,
    /// These two keep a token from being used, for as long as one may be valid.
    spent: BTreeMap<ContainerId, Spent>,
    finished_until: BTreeMap<AppId, u64>,
}

/// Counts work in progress: each piece holds a receiver, and `closed` waits for them all.
pub type Activity = watch::Sender<()>;

struct Container {
    state: State,
    token_expires: u64,
    /// From which a manager that has restarted rebuilds it. `None` if its token was refused.
    survivor: Option<v1::Survivor>,
    /// Whether it can go once its exit is reported. The manager may say so while it is still dying.
    forgotten: bool,
}

enum State {
    Running(Controls),
    Ended { exit: Exit, reported: bool },
}

struct Controls {
    size: v1::Resources,
    version: u32,
    stop: watch::Sender<Option<Exit>>,
    signals: mpsc::Sender<v1::Signal>,
    ended: CancellationToken,
}

struct Spent {
    until: u64,
    /// `None` if it never started.
    exit: Option<Exit>,
}

/// How the task that runs a container hears from the ledger.
pub struct Inbox {
    /// The exit to report, once it is to be stopped. The first reason stays.
    pub stop: watch::Receiver<Option<Exit>>,
    pub signals: mpsc::Receiver<v1::Signal>,
    /// Keeps the application's folders from being removed.
    _application: watch::Receiver<()>,
}

impl Ledger {
    pub fn new(token_life_ms: u64) -> Ledger {
        let (containers, applications, spent, finished_until) = Default::default();
        Ledger { token_life_ms, containers, applications, spent, finished_until }
    }

    /// Whether the container has not started here before, and still may.
    pub fn check_new(&self, id: ContainerId) -> Result<(), Refusal> {
        match self.spent.get(&id) {
            _ if self.containers.contains_key(&id) => Err(Refusal::Used(id)),
            Some(Spent { exit: Some(_), .. }) => Err(Refusal::Used(id)),
            Some(Spent { exit: None, .. }) => Err(Refusal::Revoked(id)),
            None if self.finished_until.contains_key(&id.attempt.app) => Err(Refusal::Finished(id.attempt.app)),
            None => Ok(()),
        }
    }

    /// Takes a container on, as running.
    pub fn admit(&mut self, claim: &ContainerClaim) -> Result<Inbox, Refusal> {
        self.check_new(claim.container)?;
        let (stop, stop_receiver) = watch::channel(None);
        let (signals, signal_receiver) = mpsc::channel(MAX_WAITING_SIGNALS);
        let controls = Controls {
            size: claim.size.clone(),
            version: claim.version,
            stop,
            signals,
            ended: CancellationToken::new(),
        };
        let application = self.insert(claim.container, State::Running(controls), Some(claim));
        Ok(Inbox { stop: stop_receiver, signals: signal_receiver, _application: application })
    }

    /// Takes on a container that could not be started, so that the manager hears why.
    pub fn admit_failed(&mut self, id: ContainerId, exit: Exit) {
        self.insert(id, State::Ended { exit, reported: false }, None);
    }

    fn insert(&mut self, id: ContainerId, state: State, claim: Option<&ContainerClaim>) -> watch::Receiver<()> {
        let token_expires = claim.map_or(0, |claim| claim.expires);
        self.containers.insert(id, Container { state, token_expires, survivor: claim.map(survivor), forgotten: false });
        self.applications.entry(id.attempt.app).or_default().subscribe()
    }

    /// Records that no process of the container is left.
    pub fn end(&mut self, id: ContainerId, exit: Exit) {
        let Some(container) = self.containers.get_mut(&id) else { return };
        if let State::Running(controls) = &container.state {
            controls.ended.cancel();
            container.state = State::Ended { exit, reported: false };
        }
    }

    pub fn status(&self, id: ContainerId) -> Result<v1::ContainerStatus, Refusal> {
        match (self.containers.get(&id), self.spent.get(&id)) {
            (Some(container), _) => Ok(container.status(id)),
            (None, Some(Spent { exit: Some(exit), .. })) => Ok(status(id, Some(exit))),
            _ => Err(Refusal::Unknown(id)),
        }
    }

    pub fn stop(&self, id: ContainerId, exit: &Exit) {
        self.running(id..=id).for_each(|(_, controls)| controls.stop(exit));
    }

    pub fn stop_all(&self, exit: &Exit) {
        self.containers.values().filter_map(Container::controls).for_each(|controls| controls.stop(exit));
    }

    /// Stops the container, or keeps it from starting.
    pub fn kill(&mut self, id: ContainerId, exit: &Exit, now_ms: u64) {
        self.stop(id, exit);
        if !self.containers.contains_key(&id) {
            self.spent.entry(id).or_insert(Spent { until: now_ms + self.token_life_ms, exit: None });
        }
    }

    pub fn signal(&self, id: ContainerId, signal: v1::Signal) {
        self.running(id..=id).for_each(|(_, controls)| _ = controls.signals.try_send(signal));
    }

    /// Gives the size before, unless the order is an old one or the container is not running.
    pub fn resize(&mut self, id: ContainerId, size: v1::Resources, version: u32) -> Option<v1::Resources> {
        let State::Running(controls) = &mut self.containers.get_mut(&id)?.state else { return None };
        (version > controls.version).then(|| {
            controls.version = version;
            std::mem::replace(&mut controls.size, size)
        })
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
        let ids: Vec<_> = self.containers.range(ids_of(app)).map(|(&id, _)| id).collect();
        for id in ids {
            self.stop(id, exit);
            self.forget(id, now_ms);
        }
        self.applications.remove(&app)
    }

    /// What a heartbeat tells of, or with `registering` a registration.
    pub fn report(&self, registering: bool) -> Vec<v1::ContainerStatus> {
        let due =
            |container: &Container| registering || !matches!(container.state, State::Ended { reported: true, .. });
        self.containers
            .iter()
            .filter(|(_, container)| due(container))
            .map(|(&id, container)| container.status(id))
            .collect()
    }

    /// What a registration tells of each container besides its status.
    pub fn survivors(&self) -> Vec<v1::Survivor> {
        let as_resized = |container: &Container| {
            let mut survivor = container.survivor.clone()?;
            if let Some(controls) = container.controls() {
                (survivor.size, survivor.version) = (Some(controls.size.clone()), controls.version);
            }
            Some(survivor)
        };
        self.containers.values().filter_map(as_resized).collect()
    }

    pub fn has_unreported_exits(&self) -> bool {
        self.containers.values().any(|container| matches!(container.state, State::Ended { reported: false, .. }))
    }

    /// The manager has answered a message that carried these.
    pub fn acknowledge(&mut self, carried: &[v1::ContainerStatus], now_ms: u64) {
        let exits = carried.iter().filter(|status| status.exit.is_some());
        for id in exits.filter_map(|status| status.container_id.parse().ok()) {
            if let Some(Container { state: State::Ended { reported, .. }, .. }) = self.containers.get_mut(&id) {
                *reported = true;
                self.retire_if_done(id, now_ms);
            }
        }
    }

    pub fn applications(&self) -> impl Iterator<Item = AppId> {
        self.applications.keys().copied()
    }

    pub fn has_application(&self, app: AppId) -> bool {
        self.applications.contains_key(&app)
    }

    /// The running containers among `ids`, each with what is cancelled when it ends.
    pub fn endings(&self, ids: RangeInclusive<ContainerId>) -> BTreeMap<ContainerId, CancellationToken> {
        self.running(ids).map(|(id, controls)| (id, controls.ended.clone())).collect()
    }

    /// Drops what was kept against tokens that have since expired.
    pub fn prune(&mut self, now_ms: u64) {
        self.spent.retain(|_, spent| spent.until >= now_ms);
        self.finished_until.retain(|_, until| *until >= now_ms);
    }

    fn running(&self, ids: RangeInclusive<ContainerId>) -> impl Iterator<Item = (ContainerId, &Controls)> {
        self.containers.range(ids).filter_map(|(&id, container)| Some((id, container.controls()?)))
    }

    fn retire_if_done(&mut self, id: ContainerId, now_ms: u64) {
        if let Some(Container { state: State::Ended { exit, reported: true }, token_expires, forgotten: true, .. }) =
            self.containers.get(&id)
        {
            // There may be very many of these, so the tail of stderr goes.
            let exit = Exit::new(exit.status, exit.diagnostics.lines().next().unwrap_or_default());
            self.spent.insert(id, Spent { until: (now_ms + REMEMBER_EXIT_MS).max(*token_expires), exit: Some(exit) });
            self.containers.remove(&id);
        }
    }
}

impl Container {
    fn controls(&self) -> Option<&Controls> {
        match &self.state {
            State::Running(controls) => Some(controls),
            State::Ended { .. } => None,
        }
    }

    fn status(&self, id: ContainerId) -> v1::ContainerStatus {
        match &self.state {
            State::Running(_) => status(id, None),
            State::Ended { exit, .. } => status(id, Some(exit)),
        }
    }
}

impl Controls {
    fn stop(&self, exit: &Exit) {
        self.stop.send_modify(|reason| _ = reason.get_or_insert_with(|| exit.clone()));
    }
}

fn survivor(claim: &ContainerClaim) -> v1::Survivor {
    v1::Survivor {
        container_id: claim.container.to_string(),
        size: Some(claim.size.clone()),
        priority: claim.priority,
        request_id: claim.request_id,
        version: claim.version,
        allocated: claim.created,
        partition: claim.partition.clone(),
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
mod tests {
    use super::*;

    const TOKEN_LIFE_MS: u64 = 3_600_000;

    fn claim(number: u32) -> ContainerClaim {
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
        }
    }

    #[test]
    fn an_exit_is_not_acknowledged_by_the_answer_to_an_earlier_report() {
        let (mut ledger, claim) = (Ledger::new(TOKEN_LIFE_MS), claim(1));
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
        let mut ledger = Ledger::new(TOKEN_LIFE_MS);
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
        let Ledger { containers, applications, spent, finished_until, .. } = ledger;
        assert_eq!([containers.len(), applications.len(), spent.len(), finished_until.len()], [0; 4]);
    }

    #[test]
    fn a_repeated_or_late_resize_changes_nothing() {
        let (mut ledger, claim) = (Ledger::new(TOKEN_LIFE_MS), claim(1));
        ledger.admit(&claim).unwrap();
        let before = [(20, 2), (20, 2), (10, 1), (30, 3)].map(|(memory_mb, version)| {
            let size = v1::Resources { memory_mb, ..Default::default() };
            ledger.resize(claim.container, size, version).map(|before| before.memory_mb)
        });
        assert_eq!(before, [Some(0), None, None, Some(20)]);
    }
}
