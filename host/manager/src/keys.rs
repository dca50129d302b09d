//! Owns the three rolling master keys, and the tokens that are signed with them.
//!
//! As in YARN, a new container or node key goes out to the agents first, and signs only once they have all had time to
//! get it. A new AM key signs at once, and the one before is accepted until the next roll.

use std::cell::OnceCell;
use std::num::NonZeroU64;
use std::sync::{Arc, Mutex, PoisonError};

use heddle_config::{Config, Error};
use heddle_core::{AttemptId, Grant, ResourceTypes, Settings, Time};
use heddle_proto::v1;
use heddle_token::{Claim, ContainerClaim, Key, MasterClaim, NodeClaim};
use heddle_transport::{now_ms, steady_ms};
use serde::{Deserialize, Serialize};

use crate::durable::Meta;
use crate::handle::Swapped;
use crate::{Result, wire};

#[derive(Clone, Copy)]
pub struct Intervals {
    containers_ms: NonZeroU64,
    nodes_ms: NonZeroU64,
    masters_ms: NonZeroU64,
}

impl Intervals {
    pub fn read(config: &Config) -> Result<Intervals, Error> {
        let read = |kind| {
            let key = format!("yarn.resourcemanager.{kind}.master-key-rolling-interval-secs");
            let seconds = config.integer(&key, 86_400, 1..=i64::MAX)? as u64;
            Ok::<_, Error>(NonZeroU64::new(seconds.saturating_mul(1000)).expect("it is at least a second"))
        };
        Ok(Intervals {
            containers_ms: read("container-tokens")?,
            nodes_ms: read("nm-tokens")?,
            masters_ms: read("am-rm-tokens")?,
        })
    }
}

/// All that is stored of the keys. Each is derived from the root, its kind and its number of rolls, so a roll needs no
/// write and every manager that has the store has the same keys.
#[derive(Clone, Serialize, Deserialize)]
pub struct Secrets {
    root: Vec<u8>,
    containers: Schedule,
    nodes: Schedule,
    masters: Schedule,
}

/// When a key rolls, by the wall clock as it was set when this was stored. The number of rolls is the key's id.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Schedule {
    since: Time,
    rolls_then: u64,
    interval_ms: NonZeroU64,
}

impl Schedule {
    /// The number of rolls, and the time since the last.
    fn at(self, now: Time) -> (u64, u64) {
        let age_ms = now.saturating_sub(self.since);
        (self.rolls_then + age_ms / self.interval_ms, age_ms % self.interval_ms)
    }

    fn with_interval(self, interval_ms: NonZeroU64, now: Time) -> Schedule {
        let (rolls_then, since_roll_ms) = self.at(now);
        let since = now - since_roll_ms.min(interval_ms.get() - 1);
        if interval_ms == self.interval_ms { self } else { Schedule { since, rolls_then, interval_ms } }
    }
}

impl Secrets {
    pub fn new(intervals: Intervals, now: Time) -> Secrets {
        // Random, so that an agent's key from another store is not taken for the present one.
        let schedule = |interval_ms| Schedule { since: now, rolls_then: fastrand::u64(2..1 << 30), interval_ms };
        Secrets {
            root: Key::random(0).secret,
            containers: schedule(intervals.containers_ms),
            nodes: schedule(intervals.nodes_ms),
            masters: schedule(intervals.masters_ms),
        }
    }

    /// The same keys at the same moments, for a wall clock that has been set on by `step_ms`.
    pub fn after_clock_step(&self, step_ms: i64) -> Secrets {
        let shift = |schedule: Schedule| Schedule { since: schedule.since.saturating_add_signed(step_ms), ..schedule };
        let (containers, nodes, masters) = (shift(self.containers), shift(self.nodes), shift(self.masters));
        Secrets { root: self.root.clone(), containers, nodes, masters }
    }

    /// The keys in force stay so.
    pub fn with_intervals(self, intervals: Intervals, now: Time) -> Secrets {
        Secrets {
            containers: self.containers.with_interval(intervals.containers_ms, now),
            nodes: self.nodes.with_interval(intervals.nodes_ms, now),
            masters: self.masters.with_interval(intervals.masters_ms, now),
            ..self
        }
    }
}

/// Rolls when it is looked at, so it needs no timer.
struct Ring {
    root: Key,
    schedule: Schedule,
    /// How long after a roll the key before still signs.
    activation_ms: u64,
    /// The most rolls seen so far, with the newest key and the one before.
    keys: Mutex<(u64, Arc<[Key; 2]>)>,
}

/// A ring at one moment.
struct Pair {
    keys: Arc<[Key; 2]>,
    newest_signs: bool,
}

fn derive(root: &Key, rolls: u64) -> Key {
    root.derive(rolls as i32, &rolls.to_string())
}

fn derive_pair(root: &Key, rolls: u64) -> (u64, Arc<[Key; 2]>) {
    (rolls, Arc::new([derive(root, rolls), derive(root, rolls.wrapping_sub(1))]))
}

impl Ring {
    fn new(root: Key, schedule: Schedule, activation_ms: u64) -> Ring {
        let keys = Mutex::new(derive_pair(&root, schedule.rolls_then));
        Ring { root, schedule, activation_ms: activation_ms.min(schedule.interval_ms.get() / 2), keys }
    }

    fn at(&self, now: Time) -> Pair {
        let (rolls, since_roll_ms) = self.schedule.at(now);
        let mut held = self.keys.lock().unwrap_or_else(PoisonError::into_inner);
        if held.0 < rolls {
            *held = derive_pair(&self.root, rolls);
        }
        let since_roll_ms = if held.0 == rolls { since_roll_ms } else { 0 };
        Pair { keys: held.1.clone(), newest_signs: since_roll_ms >= self.activation_ms }
    }

    /// The newest key, the one before, or the next, which a manager whose clock is ahead may have used.
    fn find(&self, id: i32, now: Time) -> Option<Key> {
        let Pair { keys, .. } = self.at(now);
        let next = || (id == keys[0].id.wrapping_add(1)).then(|| derive(&self.root, self.schedule.at(now).0 + 1));
        keys.iter().find(|key| key.id == id).cloned().or_else(next)
    }
}

impl Pair {
    fn newest(&self) -> &Key {
        &self.keys[0]
    }

    fn signing(&self) -> &Key {
        &self.keys[usize::from(!self.newest_signs)]
    }
}

pub struct Keys {
    container_expiry_ms: u64,
    activation_ms: u64,
    term: Swapped<Term>,
}

/// What changes when a manager takes over.
struct Term {
    run: Run,
    /// False while the keys are a stand-in for those in a store that this manager has never opened.
    is_real: bool,
    /// How far the wall clock was ahead of the steady one when the term began.
    wall_offset_ms: i64,
    containers: Ring,
    nodes: Ring,
    masters: Ring,
    others: Key,
}

/// Tells a run of a manager from others.
#[derive(Clone, Copy)]
pub struct Run {
    pub started: Time,
    pub store_id: u64,
    pub epoch: u64,
}

impl Term {
    fn new(Meta { started, store_id, epoch, secrets, .. }: &Meta, is_real: bool, activation_ms: u64) -> Term {
        let root = |kind| Key { id: 0, secret: secrets.root.clone() }.derive(0, kind);
        Term {
            run: Run { started: *started, store_id: *store_id, epoch: *epoch },
            is_real,
            wall_offset_ms: now_ms() as i64 - steady_ms() as i64,
            containers: Ring::new(root("containers"), secrets.containers, activation_ms),
            nodes: Ring::new(root("nodes"), secrets.nodes, activation_ms),
            masters: Ring::new(root("masters"), secrets.masters, 0),
            others: root("others"),
        }
    }

    /// Keys roll by the time that passes, so that no step of the wall clock voids the tokens that AMs have.
    fn now(&self) -> Time {
        steady_ms().saturating_add_signed(self.wall_offset_ms)
    }
}

/// An AM whose token has been verified.
#[derive(Clone, Copy)]
pub struct ProvedMaster {
    attempt: AttemptId,
    /// Of the key that signed the token.
    key_id: i32,
}

impl ProvedMaster {
    pub fn attempt(self) -> AttemptId {
        self.attempt
    }
}

/// The keys at one moment, for all the tokens of one reply.
pub struct Mint {
    containers: Pair,
    nodes: Pair,
    masters: Pair,
    pub(crate) run: Run,
    /// By the wall clock, which is what agents compare it with.
    expires: u64,
}

impl Keys {
    /// With no `meta`, no token is judged until [`Keys::take`].
    pub fn new(meta: Option<&Meta>, intervals: Intervals, settings: &Settings) -> Keys {
        let activation_ms = (settings.node_expiry_ms / 2).saturating_mul(3);
        let term = Term::new(meta.unwrap_or(&Meta::first(intervals, now_ms())), meta.is_some(), activation_ms);
        Keys { container_expiry_ms: settings.container_expiry_ms, activation_ms, term: Swapped::new(term) }
    }

    pub fn take(&self, meta: &Meta) {
        self.term.set(Term::new(meta, true, self.activation_ms));
    }

    /// By how much the wall clock has been set on, or back, during this term.
    pub fn clock_step_ms(&self) -> i64 {
        now_ms() as i64 - self.term.get().now() as i64
    }

    pub fn mint(&self) -> Mint {
        let term = self.term.get();
        let now = term.now();
        Mint {
            containers: term.containers.at(now),
            nodes: term.nodes.at(now),
            masters: term.masters.at(now),
            run: term.run,
            expires: now_ms().saturating_add(self.container_expiry_ms),
        }
    }

    pub fn verify_master(&self, token: &v1::Token) -> Result<ProvedMaster> {
        let (term, found) = (self.real_term()?, OnceCell::new());
        let (claim, key_id) =
            MasterClaim::verify(token, |id| found.get_or_init(|| term.masters.find(id, term.now())).as_ref())?;
        Ok(ProvedMaster { attempt: claim.attempt, key_id })
    }

    pub fn restore_master(&self, identifier: Vec<u8>) -> Result<v1::Token> {
        let (term, found) = (self.real_term()?, OnceCell::new());
        Ok(MasterClaim::restore(identifier, |id| found.get_or_init(|| term.masters.find(id, term.now())).as_ref())?)
    }

    /// The key that is for `purpose` alone. It is the same for every manager that has the store.
    pub fn for_purpose(&self, purpose: &str) -> Result<Key> {
        Ok(self.real_term()?.others.derive(0, purpose))
    }

    /// The least time for which a new AM token is accepted.
    pub fn master_token_life_ms(&self) -> u64 {
        self.term.get().masters.schedule.interval_ms.get()
    }

    fn real_term(&self) -> Result<Arc<Term>> {
        Some(self.term.get()).filter(|term| term.is_real).ok_or(crate::Error::NoKeys)
    }
}

impl Mint {
    /// When the active manager started. Container tokens name it.
    pub fn manager_id(&self) -> Time {
        self.run.started
    }

    /// The container key and the node key for a node that registers. A newer one follows with its first heartbeat.
    pub fn first_keys(&self) -> [&Key; 2] {
        [self.containers.signing(), self.nodes.signing()]
    }

    /// The container key and the node key for a node that has those with these ids, each unless it is the newest.
    pub fn newer_keys(&self, container_key_id: i32, node_key_id: i32) -> [Option<&Key>; 2] {
        let newest = [(self.containers.newest(), container_key_id), (self.nodes.newest(), node_key_id)];
        newest.map(|(key, held)| (key.id != held).then_some(key))
    }

    /// The key that signs node tokens.
    pub fn node_key(&self) -> &Key {
        self.nodes.signing()
    }

    /// A token for an AM whose own is from a key that has been rolled.
    pub fn newer_master(&self, master: ProvedMaster) -> Option<v1::Token> {
        (master.key_id != self.masters.signing().id).then(|| self.master(master.attempt))
    }

    pub fn master(&self, attempt: AttemptId) -> v1::Token {
        MasterClaim { attempt }.sign(self.masters.signing())
    }

    /// For the AM of `attempt`, which is a later one than the grant's if the container was kept.
    pub fn node(&self, attempt: AttemptId, user: &str, grant: &Grant) -> v1::Token {
        NodeClaim { attempt, node: grant.node.clone(), user: user.into() }.sign(self.nodes.signing())
    }

    pub fn container(&self, types: &ResourceTypes, user: &str, grant: &Grant) -> v1::Token {
        let claim = ContainerClaim {
            opportunistic: grant.opportunistic,
            container: grant.id,
            node: grant.node.clone(),
            user: user.into(),
            size: wire::resources(types, &grant.size),
            expires: self.expires,
            manager_id: self.run.started,
            priority: grant.priority,
            created: grant.allocated,
            partition: grant.partition.to_string(),
            master: grant.master,
            version: grant.version,
            request_id: grant.request_id,
            devices: grant.devices.iter().map(wire::device_id_message).collect(),
        };
        claim.sign(self.containers.signing())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn every(interval_ms: u64) -> Schedule {
        Schedule { since: 0, rolls_then: 10, interval_ms: interval_ms.try_into().unwrap() }
    }

    #[test]
    fn a_new_key_goes_out_before_it_signs() {
        let ring = Ring::new(Key::random(0), every(1000), 300);
        for (case, now, newest, signing) in [
            ("just before a roll", 999, 10, 10),
            ("just after it", 1000, 11, 10),
            ("once agents have had time", 1300, 11, 11),
            ("a reader whose clock is a moment behind", 999, 11, 10),
            ("after rolls that no one saw", 9100, 19, 18),
        ] {
            let pair = ring.at(now);
            assert_eq!((pair.newest().id, pair.signing().id), (newest, signing), "{case}");
        }
    }

    #[test]
    fn two_managers_with_one_root_have_the_same_keys() {
        let root = Key::random(0);
        let [ahead, behind] = [(); 2].map(|()| Ring::new(root.clone(), every(1000), 0));
        let key = ahead.at(5000).newest().clone();
        for (now, is_known) in [(3999, false), (4000, true), (5000, true), (6999, true), (7000, false)] {
            assert_eq!(
                behind.find(key.id, now).map(|found| found.secret),
                is_known.then(|| key.secret.clone()),
                "{now}"
            );
        }
        assert_ne!(ahead.at(6000).newest().secret, key.secret);
    }

    #[test]
    fn a_new_interval_keeps_the_key_in_force() {
        for interval_ms in [100, 1_000_000] {
            assert_eq!(every(1000).with_interval(interval_ms.try_into().unwrap(), 5500).at(5500).0, 15);
        }
    }
}
