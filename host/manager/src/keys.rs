//! Owns the three rolling master keys, and the tokens that are signed with them.
//!
//! As in YARN, a new container or node key goes out to the agents first, and signs only once they have all had time to
//! get it. A new AM key signs at once, and the one before is accepted until the next roll.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use heddle_config::{Config, Error};
use heddle_core::{AttemptId, Grant, Settings};
use heddle_proto::v1;
use heddle_token::{Claim, ContainerClaim, Key, MasterClaim, NodeClaim, TokenError};

#[derive(Clone, Copy)]
pub struct Intervals {
    containers_ms: u64,
    nodes_ms: u64,
    masters_ms: u64,
}

impl Intervals {
    pub fn read(config: &Config) -> Result<Intervals, Error> {
        let read = |kind| {
            let key = format!("yarn.resourcemanager.{kind}.master-key-rolling-interval-secs");
            Ok::<_, Error>((config.integer(&key, 86_400, 1..=i64::MAX)? as u64).saturating_mul(1000))
        };
        Ok(Intervals {
            containers_ms: read("container-tokens")?,
            nodes_ms: read("nm-tokens")?,
            masters_ms: read("am-rm-tokens")?,
        })
    }
}

/// Rolls when it is looked at, so it needs no timer.
struct Ring {
    interval_ms: u64,
    /// How long after a roll the key before still signs.
    activation_ms: u64,
    first_id: u32,
    /// The number of rolls so far, with the newest key and the one before.
    keys: Mutex<(u64, Arc<[Key; 2]>)>,
}

/// A ring at one moment.
pub struct Pair {
    keys: Arc<[Key; 2]>,
    newest_signs: bool,
}

impl Ring {
    fn new(interval_ms: u64, activation_ms: u64) -> Ring {
        // Random, so that an agent's key from another run of the manager is not taken for the present one.
        let first_id = fastrand::u32(2..1 << 30);
        let keys = Arc::new([first_id, first_id - 1].map(|id| Key::random(id as i32)));
        Ring { interval_ms, activation_ms: activation_ms.min(interval_ms / 2), first_id, keys: Mutex::new((0, keys)) }
    }

    fn at(&self, age_ms: u64) -> Pair {
        let due = age_ms / self.interval_ms;
        let mut held = self.keys.lock().unwrap_or_else(PoisonError::into_inner);
        let (rolls, keys) = &mut *held;
        for roll in (*rolls + 1).max(due.saturating_sub(1))..=due {
            let id = self.first_id.wrapping_add(roll as u32) as i32;
            (*rolls, *keys) = (roll, Arc::new([Key::random(id), keys[0].clone()]));
        }
        let since_roll_ms = age_ms.saturating_sub(*rolls * self.interval_ms);
        Pair { keys: keys.clone(), newest_signs: *rolls == 0 || since_roll_ms >= self.activation_ms }
    }
}

impl Pair {
    pub fn newest(&self) -> &Key {
        &self.keys[0]
    }

    pub fn signing(&self) -> &Key {
        &self.keys[usize::from(!self.newest_signs)]
    }
}

pub struct Keys {
    born: Instant,
    manager_id: u64,
    container_expiry_ms: u64,
    containers: Ring,
    nodes: Ring,
    masters: Ring,
}

/// The keys at one moment, for all the tokens of one reply.
pub struct Mint {
    pub containers: Pair,
    pub nodes: Pair,
    pub masters: Pair,
    manager_id: u64,
    /// By the wall clock, which is what agents compare it with.
    expires: u64,
}

impl Keys {
    pub fn new(intervals: Intervals, settings: &Settings, manager_id: u64) -> Keys {
        let activation_ms = (settings.node_expiry_ms / 2).saturating_mul(3);
        Keys {
            born: Instant::now(),
            manager_id,
            container_expiry_ms: settings.container_expiry_ms,
            containers: Ring::new(intervals.containers_ms, activation_ms),
            nodes: Ring::new(intervals.nodes_ms, activation_ms),
            masters: Ring::new(intervals.masters_ms, 0),
        }
    }

    pub fn mint(&self) -> Mint {
        let age_ms = self.age_ms();
        Mint {
            containers: self.containers.at(age_ms),
            nodes: self.nodes.at(age_ms),
            masters: self.masters.at(age_ms),
            manager_id: self.manager_id,
            expires: heddle_transport::now_ms().saturating_add(self.container_expiry_ms),
        }
    }

    /// The attempt whose AM holds `token`, and the id of the key that signed it.
    pub fn verify_master(&self, token: &v1::Token) -> Result<(AttemptId, i32), TokenError> {
        let pair = self.masters.at(self.age_ms());
        let (claim, key_id) = MasterClaim::verify(token, |id| pair.keys.iter().find(|key| key.id == id))?;
        Ok((claim.attempt, key_id))
    }

    /// The least time for which a new AM token is accepted.
    pub fn master_token_life_ms(&self) -> u64 {
        self.masters.interval_ms
    }

    fn age_ms(&self) -> u64 {
        self.born.elapsed().as_millis() as u64
    }
}

impl Mint {
    pub fn master(&self, attempt: AttemptId) -> v1::Token {
        MasterClaim { attempt }.sign(self.masters.signing())
    }

    /// For the AM of `attempt`, which is a later one than the grant's if the container was kept.
    pub fn node(&self, attempt: AttemptId, user: &str, grant: &Grant) -> v1::Token {
        NodeClaim { attempt, node: grant.node.clone(), user: user.into() }.sign(self.nodes.signing())
    }

    pub fn container(&self, user: &str, grant: &Grant, size: v1::Resources) -> v1::Token {
        let claim = ContainerClaim {
            container: grant.id,
            node: grant.node.clone(),
            user: user.into(),
            size,
            expires: self.expires,
            manager_id: self.manager_id,
            priority: grant.priority,
            created: grant.allocated,
            partition: grant.partition.to_string(),
            master: grant.master,
            version: grant.version,
            request_id: grant.request_id,
        };
        claim.sign(self.containers.signing())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_key_goes_out_before_it_signs() {
        let ring = Ring::new(1000, 300);
        let first = ring.at(0).newest().id;
        for (case, age_ms, newest, signing) in [
            ("the first key signs at once", 0, 0, 0),
            ("just before a roll", 999, 0, 0),
            ("just after it", 1000, 1, 0),
            ("once agents have had time", 1300, 1, 1),
            ("a reader whose clock is a moment behind", 999, 1, 0),
            ("after rolls that no one saw", 9100, 9, 8),
        ] {
            let pair = ring.at(age_ms);
            assert_eq!((pair.newest().id - first, pair.signing().id - first), (newest, signing), "{case}");
        }
    }

    #[test]
    fn a_key_keeps_its_secret_as_it_ages() {
        let ring = Ring::new(1000, 300);
        let (old, new) = (ring.at(0), ring.at(1000));
        assert_eq!(old.newest().secret, new.signing().secret);
        assert_ne!(old.newest().secret, new.newest().secret);
    }
}
