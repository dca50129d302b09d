//! Checks the ledger against itself. One function serves property tests, the simulator and a live manager. Each owner
//! checks its own indexes, and what spans the owners is checked here.

use rustc_hash::FxHashMap;

use crate::deadlines::Timer;
use crate::machine::{ContainerState, NodeState};
use crate::{Cluster, Resources, Totals};

#[derive(Default)]
pub(crate) struct Problems(Vec<String>);

/// Notes a problem unless something holds.
macro_rules! expect_that {
    ($problems:expr, $holds:expr, $($message:tt)*) => {
        if !$holds {
            $problems.add(format!($($message)*));
        }
    };
}
pub(crate) use expect_that;

impl Problems {
    pub fn add(&mut self, problem: String) {
        self.0.push(problem);
    }

    pub fn count(&mut self, what: &str, found: usize, expected: usize) {
        expect_that!(self, found == expected, "there are {found} {what}, and should be {expected}");
    }
}

impl Cluster {
    /// Everything that is wrong. It walks the whole ledger, and is not for use during a scheduler's turn.
    pub fn audit(&self) -> Vec<String> {
        let mut problems = Problems::default();
        self.containers.audit(&mut problems);
        self.asks.audit(&mut problems);
        self.nodes.audit(&mut problems);
        self.apps.audit(&self.containers, &mut problems);
        self.audit_references(&mut problems);
        // The sums follow references, so those must be sound first.
        if problems.0.is_empty() {
            self.audit_nodes(&mut problems);
            self.audit_asks(&mut problems);
            self.audit_partitions(&mut problems);
            self.audit_timers(&mut problems);
            self.audit_classes(&mut problems);
            self.audit_limits(&mut problems);
            self.audit_health(&mut problems);
        }
        problems.0
    }

    fn audit_references(&self, problems: &mut Problems) {
        let is_usable = |node| self.nodes.get(node).is_some_and(|node| node.listed().is_some());
        for container in self.containers.values() {
            let (id, facts) = (container.id, &container.facts);
            expect_that!(problems, is_usable(facts.node), "{id} is on no usable node");
            let has_app = self.apps.get(facts.app).is_some_and(|app| app.record.id == id.attempt.app);
            expect_that!(problems, has_app, "{id} has no live application");
        }
        for (node, key) in self.devices.holders() {
            let may_hold = self.containers.get(key).is_some_and(|it| it.facts.node == node && !it.opportunistic);
            expect_that!(problems, may_hold, "{key:?} has devices of {node:?}, and is no guaranteed container there");
        }
        for (key, ask) in self.asks.iter() {
            let has_container = ask.grows.is_none_or(|container| self.containers.get(container).is_some());
            expect_that!(
                problems,
                has_container && self.apps.get(ask.facts.app).is_some(),
                "{key:?} belongs to nothing"
            );
            expect_that!(
                problems,
                ask.held_nodes.iter().all(|&node| is_usable(node)),
                "{key:?} holds an unusable node"
            );
        }
    }

    fn audit_nodes(&self, problems: &mut Problems) {
        for (key, node) in self.nodes.iter() {
            let id = node.id();
            let is_current = node.listed().map(|facts| &**facts) == self.node_facts(key).as_ref();
            expect_that!(problems, is_current, "the scheduler's picture of {id} is out of date");
            for app in node.apps.keys() {
                expect_that!(problems, self.apps.find(app).is_some(), "{id} was never told that {app} has ended");
            }
            let watched = self.deadlines.get(Timer::NodeSilent(key)).is_some();
            expect_that!(problems, watched == node.state.is_active(), "{id} is {}, with the wrong expiry", node.state);
        }
    }

    fn audit_asks(&self, problems: &mut Problems) {
        let mut on_the_way = FxHashMap::<_, u32>::default();
        for container in self.containers.values().filter(|container| container.state == ContainerState::Allocated) {
            *on_the_way.entry((container.facts.app, container.facts.priority, container.request_id)).or_default() += 1;
        }
        for (key, ask) in self.asks.iter() {
            let name = (ask.facts.app, ask.facts.priority, ask.facts.request_id);
            let sent = on_the_way.get(&name).filter(|_| ask.grows.is_none()).copied().unwrap_or(0);
            let counted = ask.on_the_way == sent
                && ask.count == if ask.opportunistic { 0 } else { ask.wanted.saturating_sub(sent) };
            let entries = u32::from(ask.listed.is_some()) + u32::from(self.limits.withheld.contains_key(&key));
            expect_that!(problems, counted && entries == ask.count.min(1), "{key:?} is miscounted");
            expect_that!(problems, ask.wanted > 0 || sent > 0, "{key:?} is left over");
            let are_live = ask.gathered.iter().all(|(id, _)| self.containers.find(id).is_some());
            expect_that!(problems, are_live && ask.gathered.len() <= sent as usize, "the gang {key:?} is miscounted");
        }
    }

    fn audit_partitions(&self, problems: &mut Problems) {
        let mut sums = FxHashMap::<_, Totals>::default();
        for (node, facts) in self.nodes.iter().filter_map(|(key, node)| Some((key, node.listed()?))) {
            let sum = sums.entry(facts.partition).or_default();
            sum.total += facts.size;
            sum.allocated += self.containers.used_on(node);
            sum.nodes += 1;
            sum.containers += self.containers.on_node(node).len() as i64;
        }
        for ask in self.asks.values() {
            let sum = sums.entry(ask.facts.partition).or_default();
            sum.pending += ask.facts.size * ask.count.into();
            sum.pending_containers += i64::from(ask.count);
        }
        for (key, partition) in self.partitions.iter() {
            let (name, kept, sum) = (&partition.name, partition.totals, sums.get(&key).copied().unwrap_or_default());
            expect_that!(problems, kept == sum, "the partition {name:?} has {kept:?}, and its parts come to {sum:?}");
            let positive = [kept.total, kept.allocated, kept.pending].iter().all(|sum| Resources::ZERO.fits_in(sum));
            expect_that!(problems, positive, "the partition {name:?} has a negative total");
        }
    }

    fn audit_timers(&self, problems: &mut Problems) {
        let state = |node| self.nodes.get(node).map(|node| node.state);
        for timer in self.deadlines.timers() {
            let has_subject = match timer {
                Timer::NodeSilent(node) => state(node).is_some_and(NodeState::is_active),
                Timer::OvercommitOver(node) => state(node).is_some_and(NodeState::is_usable),
                Timer::DrainOver(node) => state(node) == Some(NodeState::Decommissioning),
                Timer::ForgetNode(node) => state(node).is_some_and(|state| !state.is_active()),
                Timer::MasterSilent(app) | Timer::LifetimeOver(app) => self.apps.get(app).is_some(),
                Timer::PauseOver | Timer::NodesOverdue => !self.recovery.away.is_empty(),
                Timer::GangOverdue(ask) => self.asks.get(ask).is_some_and(|ask| ask.is_gang()),
                Timer::ReservationOver(id) => self.reservations.all.contains_key(&id),
                Timer::UsageDue | Timer::TenureOver | Timer::LimitsEased => true,
                Timer::VerdictsOver(class) => self.hooks.classes.get(class).is_some_and(|it| it.verdicts.is_some()),
                Timer::NeverStarted(node) => self.nodes.get(node).is_some(),
            };
            expect_that!(problems, has_subject, "{timer:?} is left over");
        }
        for container in self.containers.values().filter(|container| container.state == ContainerState::Acquired) {
            let due = self.deadlines.get(Timer::NeverStarted(container.facts.node));
            expect_that!(
                problems,
                due.is_some_and(|due| due <= container.start_by),
                "{} may never expire",
                container.id
            );
        }
    }
}
