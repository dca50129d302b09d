//! Puts the containers that the live scheduler grants before a candidate's chain of `fit` plugins.

use std::sync::Arc;

use heddle_core::hooks::{Application, Fact, FitAsk, FitNode, Judge, Judgement};
use heddle_core::{AppKey, AskFacts, Change, ContainerFacts, Device, NodeKey, Resources, Time};

use super::compare::Comparison;
use crate::hooks::fit::FitChain;
use crate::rehearsal::LedgerCopy;

/// A container's node is set against at most this many others that had room, found among this many.
const MAX_RIVALS: usize = 32;
const MAX_NODES_SEARCHED: usize = 1024;

pub(super) struct Fitting {
    pub chain: FitChain,
    pub ledger: LedgerCopy,
    /// For each container of the next turn.
    pub devices: Vec<Vec<Arc<Device>>>,
}

impl Fitting {
    pub fn new(chain: FitChain) -> Fitting {
        Fitting { chain, ledger: LedgerCopy::default(), devices: Vec::new() }
    }

    pub fn turn(&mut self, now: Time, live: &[Change], comparison: &mut Comparison) {
        let mut devices = std::mem::take(&mut self.devices).into_iter();
        for (position, change) in live.iter().enumerate() {
            if let Change::ContainerAdded(key, container) = change {
                let tags = live[position..].iter().take(4).find_map(|change| match change {
                    Change::ContainerTags(tagged, tags) if tagged == key => Some(tags.to_vec()),
                    _ => None,
                });
                let ask = FitAsk { allocation_tags: tags.unwrap_or_default(), ..self.ask_of_container(container) };
                self.compare(now, &ask, container, devices.next().unwrap_or_default(), comparison);
            }
            self.ledger.apply(change);
        }
    }

    fn compare(
        &self,
        now: Time,
        ask: &FitAsk,
        container: &ContainerFacts,
        free_devices: Vec<Arc<Device>>,
        comparison: &mut Comparison,
    ) {
        let own = FitNode { free_devices, ..self.node(container.node) };
        // Only the devices of its own node are known.
        let most = if self.chain.reads().has(Fact::Devices) { 0 } else { MAX_RIVALS };
        let rivals = self.ledger.nodes.iter().take(MAX_NODES_SEARCHED).filter(|(key, node)| {
            let is_alike = node.facts.open && node.facts.partition == own.facts.partition;
            **key != container.node && is_alike && container.size.fits_in(&node.free())
        });
        let rivals = Vec::from_iter(rivals.take(most).map(|(&key, _)| self.node(key)));
        let nodes = [vec![own], rivals].concat();
        let judgements = self.chain.judge(now, ask, &nodes);

        let got = || format!("{} got a container on {}", self.ledger.name(container.app), nodes[0].facts.host);
        let allowed = judgements.iter().zip(&nodes).filter(|(judgement, _)| judgement.veto.is_none());
        let better = allowed.filter(|(it, _)| it.score > judgements[0].score).max_by_key(|(it, _)| it.score);
        match (&judgements[0].veto, better) {
            (Some(veto), _) => {
                comparison.differences.vetoed += 1;
                comparison.note(|| format!("{}, which {} would veto: {}", got(), veto.plugin, veto.reason));
            }
            (None, Some((_, node))) => {
                comparison.differences.other_node += 1;
                comparison.note(|| format!("{}; {} would score higher", got(), node.facts.host));
            }
            (None, None) => comparison.differences.same += 1,
        }
    }

    pub fn judge(&self, now: Time, ask: &FitAsk, nodes: impl IntoIterator<Item = NodeKey>) -> Vec<Judgement> {
        self.chain.judge(now, ask, &Vec::from_iter(nodes.into_iter().map(|node| self.node(node))))
    }

    pub fn ask_of_container(&self, container: &ContainerFacts) -> FitAsk {
        self.class(container.app, container.size, container.master, container.expected_run_ms)
    }

    pub fn ask_of(&self, ask: &AskFacts) -> FitAsk {
        self.class(ask.app, ask.size, ask.master, ask.expected_run_ms)
    }

    fn class(&self, app: AppKey, size: Resources, master: bool, expected_run_ms: u64) -> FitAsk {
        let app = Application::from(&*self.ledger.apps[&app]);
        FitAsk { app, size, master, expected_run_ms, allocation_tags: Vec::new() }
    }

    fn node(&self, key: NodeKey) -> FitNode {
        let node = &self.ledger.nodes[&key];
        let partition = self.ledger.partition_names.get(&node.facts.partition).cloned().unwrap_or_default();
        FitNode { facts: node.facts.clone(), partition, free: node.free(), load: node.load, free_devices: Vec::new() }
    }
}
