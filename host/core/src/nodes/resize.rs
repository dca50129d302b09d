//! Resizing a live node, and the containers that then no longer fit.

use crate::deadlines::Timer;
use crate::hooks::VictimCause;
use crate::machine::{NodeEvent, NodeState};
use crate::{Amounts, Cluster, ContainerKey, Error, NodeId, NodeKey, Resources, Target};

impl Cluster {
    /// Containers that no longer fit get notice, and are killed after `overcommit_ms`. With none, they run on.
    pub fn resize_node(&mut self, target: &Target, size: &Amounts, overcommit_ms: Option<u64>) -> Result<(), Error> {
        for key in self.active_nodes_of(target)? {
            // What is wrong with `size` is wrong for the first node too, so a refusal has changed nothing.
            let size = self.settings.resources.resolve(size, self.nodes[key].size)?;
            self.set_node_size(key, size, overcommit_ms);
        }
        Ok(())
    }

    /// Sets the memory and vcores of these nodes, now and whenever they register, each with its overcommit timeout.
    pub fn set_dynamic_sizes(&mut self, sizes: &[(NodeId, Amounts, Option<u64>)]) -> Result<(), Error> {
        let types = &self.settings.resources;
        let resolved = sizes.iter().map(|(id, size, _)| Ok((id.clone(), types.resolve(size, Resources::ZERO)?)));
        self.node_settings.dynamic_sizes = resolved.collect::<Result<_, Error>>()?;
        for (id, size, overcommit_ms) in sizes {
            if self.nodes.find(id).is_some_and(|key| self.nodes[key].state.is_active()) {
                self.resize_node(&Target::Node(id.clone()), size, *overcommit_ms)?;
            }
        }
        Ok(())
    }

    fn set_node_size(&mut self, key: NodeKey, size: Resources, overcommit_ms: Option<u64>) {
        self.node_event(key, NodeEvent::ResourceUpdate);
        self.nodes[key].size = size;
        self.list_node(key);
        match overcommit_ms {
            Some(ms) => self.deadlines.set(Timer::OvercommitOver(key), self.after(ms)),
            None => self.deadlines.cancel(Timer::OvercommitOver(key)),
        }
        self.mark_overcommitted(key);
    }

    /// Follows a change in what a node's containers take.
    pub(crate) fn review_room(&mut self, key: NodeKey) {
        let node = &mut self.nodes[key];
        node.oversubscribed = node.oversubscribed && !self.containers.used_on(key).fits_in(&node.size);
        if node.state == NodeState::Decommissioning {
            self.list_node(key);
        }
        if self.deadlines.get(Timer::OvercommitOver(key)).is_some() {
            self.mark_overcommitted(key);
        }
    }

    pub(crate) fn end_overcommit(&mut self, key: NodeKey) {
        while let Some(&victim) = self.excess(key).first() {
            self.evict(victim);
        }
        self.mark_overcommitted(key);
    }

    fn mark_overcommitted(&mut self, node: NodeKey) {
        let timer = Timer::OvercommitOver(node);
        let victims = if self.deadlines.get(timer).is_some() { self.excess(node) } else { Vec::new() };
        if victims.is_empty() {
            self.deadlines.cancel(timer);
        }
        for key in self.containers.on_node(node).to_vec() {
            self.set_overcommitted(key, victims.contains(&key));
        }
    }

    /// The containers that must go for the rest to fit, in the order of the `victim` plugins, and then of the ranking.
    fn excess(&self, key: NodeKey) -> Vec<ContainerKey> {
        let node = &self.nodes[key];
        let mut over = self.containers.used_on(key) - node.size;
        if node.oversubscribed {
            // As under YARN's default calculator, what did not count for granting does not count for killing.
            over.0[1..].fill(0);
        }
        if over.fits_in(&Resources::ZERO) {
            return Vec::new();
        }
        let mut victims = self.containers.on_node(key).to_vec();
        victims.retain(|&key| !self.containers[key].opportunistic);
        victims.sort_by_cached_key(|&key| self.ranking.overcommit_victim(&self.containers[key].facts));
        if let Some(ranks) = self.rank_victims(VictimCause::NodeShrunk, &victims) {
            let mut ranked: Vec<_> = ranks.into_iter().zip(victims).collect();
            ranked.sort_by_key(|&(rank, _)| rank);
            victims = ranked.into_iter().map(|(_, key)| key).collect();
        }
        victims.retain(|&key| {
            let size = self.containers[key].charged();
            let helps = over.0.iter().zip(size.0).any(|(&over, amount)| over > 0 && amount > 0);
            if helps {
                over -= size;
            }
            helps
        });
        victims
    }
}
