//! What must hold once the network behaves, and once every application has ended.

use super::{Chaos, NODES};
use crate::support::*;

/// Enough for the longest chain: a resync, a registration, a kill, its exit, the AM's word, and the order to forget.
const ROUNDS: u32 = 8;

impl Chaos {
    /// Mends everything. Then the AMs, the agents and the manager must come to agree on what runs.
    pub fn calm_down(&mut self) {
        self.step(|chaos| {
            chaos.cluster.refresh_nodes(HostLists::default(), None);
            for (id, machine) in &mut chaos.machines {
                (machine.frozen, machine.agent.facts.report.unhealthy) = (false, None);
                machine.agent.facts.report.complaints.clear();
                let _ = chaos.cluster.recommission(&Target::Host(id.host.clone()));
            }
        });
        self.settle();
        if self.stale_sessions {
            // A stale message may have passed for a new one, and hidden it. Only a registration tells all.
            self.machines.values_mut().for_each(|machine| machine.agent.response_id = None);
            self.settle();
        }

        for &id in self.masters.keys() {
            let containers = self.cluster.containers(Some(id.app), None).unwrap();
            let live: Vec<_> = containers.iter().filter(|it| !it.master).map(|it| it.id).collect();
            assert_eq!(self.witness.believed_live(id), live, "{id} has missed a grant or an exit");
        }
        for (id, machine) in &self.machines {
            let containers = self.cluster.containers(None, Some(&Target::Node(id.clone()))).unwrap();
            let running = containers.iter().filter(|it| it.state == ContainerState::Running).map(|it| &it.id);
            assert!(machine.agent.running.keys().eq(running), "{id} and the manager disagree on what runs");
        }
        for grant in self.masters.values().flat_map(|master| &master.held) {
            let version = self.machines[&grant.node].agent.running.get(&grant.id);
            assert!(version.is_none_or(|&own| own >= grant.version), "{} has missed a resize", grant.node);
        }
    }

    pub fn end_everything(&mut self) {
        for id in self.cluster.apps().iter().map(|app| app.record.id).collect::<Vec<_>>() {
            // It may have been dropped from the list of finished ones meanwhile.
            self.step(|chaos| drop(chaos.cluster.kill(&owner(), id, "")));
        }
        // An AM that has unregistered cannot be killed, and ends by its expiry. The nodes must outlast that.
        let end = self.cluster.now() + self.cluster.settings().master_expiry_ms;
        while !self.view.apps.is_empty() && self.cluster.now() < end {
            self.round();
            self.pass(1_000);
        }
        self.settle();

        let totals = self.cluster.totals();
        assert_eq!(totals, Totals { total: totals.total, nodes: NODES.len() as i64, ..Totals::default() });
        let View { apps, asks, containers, holds, notices, .. } = &self.view;
        assert_eq!([apps.len(), asks.len(), containers.len(), holds.len(), notices.len(), self.masters.len()], [0; 6]);
        for (id, machine) in &self.machines {
            let Agent { running, ended, apps, .. } = &machine.agent;
            assert!(
                running.is_empty() && ended.is_empty() && apps.is_empty(),
                "{id} has {running:?} {ended:?} {apps:?}"
            );
        }

        // With the agents gone too, no timer is left.
        for _ in 0..2 {
            self.pass(EXPIRY_MS);
        }
        assert_eq!((self.cluster.totals(), self.cluster.next_deadline()), (Totals::default(), None));
    }

    fn pass(&mut self, ms: u64) {
        self.step(|chaos| {
            chaos.cluster.set_time(chaos.cluster.now() + ms);
            chaos.cluster.expire();
        });
    }

    fn settle(&mut self) {
        (0..ROUNDS).for_each(|_| self.round());
    }

    /// Everyone speaks once, and everything arrives.
    fn round(&mut self) {
        self.step(Chaos::register_masters);
        NODES.iter().for_each(|name| self.send_report(&node(name)));
        for id in self.masters.keys().copied().collect::<Vec<_>>() {
            self.send_call(id, Allocate::default());
        }
        while !(self.packets.is_empty() && self.waiting.is_empty()) {
            self.step(|chaos| match chaos.packets.is_empty() {
                true => chaos.answer_call(0),
                false => {
                    let packet = chaos.packets.remove(0);
                    chaos.deliver(packet);
                }
            });
        }
    }
}
