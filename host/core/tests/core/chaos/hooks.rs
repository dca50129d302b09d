//! More moves: `fit` plugins that come, go and change their minds, devices, queues' maximums and health checks.
//! What the ledger allows and tells the scheduler is held to the plugin's rule, worked out afresh.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use heddle_core::hooks::{Fact, Judgement};

use super::Chaos;
use crate::support::*;

const VALIDITY_MS: u64 = 1500;

#[derive(Clone)]
pub struct Rule {
    reads_room: bool,
    data: Arc<AtomicU64>,
}

impl Rule {
    /// `None` for a veto.
    fn score(&self, now: Time, queue: &str, host: &str, free_mb: i64) -> Option<i64> {
        let free_mb = if self.reads_room { free_mb.max(0) } else { 0 };
        let inputs = (self.data.load(Ordering::Relaxed), now / VALIDITY_MS, queue, host, free_mb);
        Some((BuildHasherDefault::<DefaultHasher>::default().hash_one(inputs) % 4) as i64).filter(|&score| score > 0)
    }
}

impl Chaos {
    pub fn any_move_with_hooks(&mut self) {
        match self.rng.u32(..200) {
            0 => self.swap_judge(),
            1 | 2 => self.change_data(),
            3 => self.change_limits(),
            4 => self.change_machine(),
            5..=25 => self.judge(),
            _ => self.any_move(),
        }
        let containers = self.cluster.containers(None, None).unwrap();
        let mut taken = BTreeSet::new();
        for grant in containers.iter().map(|container| self.cluster.live_grant(container.id).unwrap().0) {
            for device in grant.devices {
                assert!(taken.insert((grant.node.clone(), device)), "{} has another's device", grant.id);
                self.witness.happenings.insert("device".into());
            }
        }
    }

    /// For a container that has just been allocated, on a node whose containers now take `used`.
    pub fn assert_allowed(&self, container: &ContainerFacts, used: Resources) {
        let (node, queue) = (&self.view.nodes[&container.node].0, &self.view.apps[&container.app].0.queue);
        let free_mb = (node.size - used + container.size).memory_mb();
        let is_allowed = |rule: &Rule| rule.score(self.cluster.now(), queue, &node.host, free_mb).is_some();
        assert!(self.rule.as_ref().is_none_or(is_allowed), "a container was allocated on a vetoed node");

        let is_default = |node: NodeKey| self.view.nodes[&node].0.partition == PartitionKey::DEFAULT;
        let counts = |it: &&ContainerFacts| is_default(it.node) && self.view.apps[&it.app].0.queue == "root.default";
        let total = self.cluster.partitions()[0].totals.total.memory_mb();
        if let Some(most) =
            self.limit_mb.filter(|&most| most < total && counts(&container) && container.size.memory_mb() > 0)
        {
            let held: i64 = self.view.containers.values().filter(counts).map(|it| it.size.memory_mb()).sum();
            assert!(held <= most, "a queue has passed its maximum");
        }
    }

    pub fn swap_judge(&mut self) {
        self.rule = (self.rng.u32(..5) > 0).then(|| Rule { reads_room: self.rng.bool(), data: Arc::default() });
        let Some(rule) = self.rule.clone() else { return self.cluster.set_judge(None) };
        let mut reads = vec![Fact::Queue];
        reads.extend([Fact::Size, Fact::Priority, Fact::Load].into_iter().filter(|_| self.rng.bool()));
        if rule.reads_room {
            reads.extend([Fact::Free, Fact::Devices]);
        }
        ScriptedJudge::install(&mut self.cluster, &reads, move |now, ask, node| {
            let score = rule.score(now, &ask.app.queue, &node.facts.host, node.free.memory_mb());
            Judgement {
                score: score.unwrap_or(0),
                devices: node.free_devices.last().map(|device| device.id.clone()).into_iter().collect(),
                valid_until: (now / VALIDITY_MS + 1) * VALIDITY_MS,
                ..veto_if(score.is_none())
            }
        });
    }

    fn change_data(&mut self) {
        if let Some(rule) = &self.rule {
            rule.data.fetch_add(1, Ordering::Relaxed);
            self.cluster.forget_verdicts();
        }
    }

    fn change_limits(&mut self) {
        self.view.may_lack_asks = true;
        self.limit_mb = self.rng.bool().then(|| self.rng.i64(1..8) * GB);
        self.cluster.set_queue_limits(self.limit_mb.map(|most| limit("root.default", most)).into_iter().collect());
    }

    fn change_machine(&mut self) {
        let index = self.rng.usize(..self.machines.len());
        let facts = &mut self.machines.values_mut().nth(index).unwrap().agent.facts;
        facts.devices = gpus(self.rng.i64(0..4));
        let complaint = Complaint { check: "fans".into(), ..Complaint::default() };
        facts.report.complaints = Vec::from_iter(self.rng.bool().then_some(complaint));
    }

    fn judge(&mut self) {
        self.cluster.judge_stale();
        self.view.follow(&mut self.cluster);
        assert!(!self.cluster.has_changes(), "it would never rest");
        let Some(rule) = &self.rule else { return };
        for ask in self.view.asks.values() {
            let queue = &self.view.apps[&ask.facts.app].0.queue;
            let expected = self.view.nodes.iter().filter_map(|(&key, (node, _))| {
                let used: Resources = self.view.containers.values().filter(|it| it.node == key).map(|it| it.size).sum();
                Some((key, rule.score(self.cluster.now(), queue, &node.host, (node.size - used).memory_mb())?))
            });
            let told = &self.view.classes[&ask.class.unwrap()];
            let is_waiting = told.is_empty() && self.cluster.settings().max_verdicts < Settings::default().max_verdicts;
            assert!(is_waiting || *told == expected.collect(), "the scheduler has stale verdicts");
            self.witness.happenings.insert(if told.is_empty() { "no verdicts" } else { "verdicts" }.into());
        }
    }
}
