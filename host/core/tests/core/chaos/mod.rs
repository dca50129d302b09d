//! Throws repeated, late, lost and reordered messages, reconnects, resizes and expiries at the core, by seed.

mod ending;
mod hooks;
mod moves;
mod network;
mod witness;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use fastrand::Rng;

use crate::support::*;
use network::{Machine, Master, Packet};
use witness::Witness;

const USUAL_SEEDS: Range<u64> = 0..40;
const USUAL_SEEDS_WITH_HOOKS: Range<u64> = 0..16;
const STEPS_BETWEEN_CALMS: u32 = 300;
const STEPS: u32 = 5 * STEPS_BETWEEN_CALMS;

/// Two share a host.
const NODES: [&str; 4] = ["a:1", "a:2", "b:1", "c:1"];

struct Chaos {
    rng: Rng,
    cluster: Cluster,
    policy: Script,
    view: View,
    machines: BTreeMap<NodeId, Machine>,
    masters: BTreeMap<AttemptId, Master>,
    /// On their way, in no order.
    packets: Vec<Packet>,
    /// Copies that turn up much later.
    delayed: Vec<Packet>,
    /// Calls that the manager has taken and not answered, by the number that their AM gave them.
    waiting: Vec<(AttemptId, u64)>,
    last_number: u64,
    /// Whether what an agent sent before it last registered may still arrive. One stream would not allow that.
    stale_sessions: bool,
    witness: Witness,
    /// That of the `fit` plugin, and the most that `root.default` may hold.
    rule: Option<hooks::Rule>,
    limit_mb: Option<i64>,
}

impl Chaos {
    fn new(seed: u64, max_verdicts: usize) -> Chaos {
        let mut rng = Rng::with_seed(seed);
        let mut settings = Settings {
            node_expiry_ms: rng.u64(2_000..20_000),
            master_expiry_ms: rng.u64(4_000..30_000),
            container_expiry_ms: rng.u64(1_000..10_000),
            untracked_timeout_ms: rng.u64(..2_000),
            untracked_without_include: rng.bool(),
            queuing_limit: rng.u32(..3),
            label_source: LabelSource::Admins,
            max_attempts: 4,
            master_blacklist_fraction: rng.f64(),
            max_finished_apps: rng.usize(..4),
            max_priority: 3,
            max_verdicts,
            ..Settings::default()
        };
        with_gpus(&mut settings);
        let mut cluster = Cluster::new(settings, START);
        cluster.set_ranking(Box::new(heddle_bundled::YarnRanking));
        cluster.set_queues(queues(|_| {}));
        Chaos {
            view: View::of(&cluster),
            cluster,
            policy: Script::default(),
            machines: NODES.into_iter().map(|name| (node(name), Machine::new(moves::node_size(&mut rng)))).collect(),
            masters: BTreeMap::new(),
            packets: Vec::new(),
            delayed: Vec::new(),
            waiting: Vec::new(),
            last_number: 0,
            stale_sessions: rng.bool(),
            witness: Witness::default(),
            rule: None,
            limit_mb: None,
            rng,
        }
    }

    /// Makes one move, and checks all that must hold after any.
    fn step(&mut self, act: impl FnOnce(&mut Chaos)) {
        let mut quiet: Vec<_> = self.waiting.iter().map(|&(attempt, _)| attempt).collect();
        quiet.retain(|&attempt| !self.cluster.has_news(attempt));
        act(self);
        let woken = self.cluster.take_effects().masters;
        for attempt in quiet.into_iter().filter(|&attempt| self.cluster.has_news(attempt)) {
            let is_calling = self.witness.caller == Some(attempt);
            assert!(is_calling || woken.contains(&attempt.app), "the call of {attempt} would sleep through news");
        }
        self.witness.caller = None;
        self.view.check(&mut self.cluster);
        self.witness.note_states(&self.cluster);
    }
}

/// Gives the names of the things that happened.
fn play(mut chaos: Chaos, any_move: fn(&mut Chaos)) -> BTreeSet<String> {
    for step in 1..=STEPS {
        chaos.step(any_move);
        if step % STEPS_BETWEEN_CALMS == 0 {
            chaos.calm_down();
        }
    }
    chaos.end_everything();
    chaos.witness.happenings
}

#[test]
fn the_ledger_holds_whatever_the_network_does() {
    let mut happenings = BTreeSet::new();
    heddle_test_seeds::each(USUAL_SEEDS, |seed| {
        happenings.extend(play(Chaos::new(seed, Settings::default().max_verdicts), Chaos::any_move))
    });
    if !heddle_test_seeds::include(USUAL_SEEDS) {
        return;
    }

    // A mix of moves under which nothing much happens would pass every check.
    let expected = "node UNHEALTHY, node DECOMMISSIONING, node DECOMMISSIONED, node LOST, node REBOOTED, \
        node SHUTDOWN, application FINISHING, application FINISHED, application FAILED, application KILLED, exit 0, \
        exit 1, exit -100, exit -102, unused, unreported, kept, inherited exit, resized, repeated heartbeat, \
        repeated call, stale call";
    let missing: Vec<_> = expected.split(", ").filter(|name| !happenings.contains(*name)).collect();
    assert_eq!(missing, [""; 0], "these never happened");
}

#[test]
fn vetoes_devices_and_maximums_hold_whatever_the_network_does() {
    let mut happenings = BTreeSet::new();
    heddle_test_seeds::each(USUAL_SEEDS_WITH_HOOKS, |seed| {
        // With so few verdicts, classes must take turns.
        let mut chaos =
            Chaos::new(seed, if seed % 4 == 0 { 2 * NODES.len() } else { Settings::default().max_verdicts });
        chaos.machines.values_mut().for_each(|machine| machine.agent.facts.devices = gpus(3));
        chaos.swap_judge();
        happenings.extend(play(chaos, Chaos::any_move_with_hooks));
    });
    if heddle_test_seeds::include(USUAL_SEEDS_WITH_HOOKS) {
        let expected = ["device", "verdicts", "no verdicts", "resized", "exit 0"];
        assert_eq!(expected.map(|name| happenings.contains(name)), [true; 5], "of {expected:?}");
    }
}
