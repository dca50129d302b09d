//! Checks the books against each other. One function serves property tests, the simulator and a live manager.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::deadlines::Timer;
use crate::machine::{ContainerState, NodeState};
use crate::{Cluster, ContainerKey, Resources, Totals};

#[derive(Default)]
struct Problems(Vec<String>);

macro_rules! expect {
    ($problems:expr, $holds:expr, $($message:tt)*) => {
        if !$holds {
            $problems.0.push(format!($($message)*));
        }
    };
}

impl Cluster {
    /// Everything that is wrong. It walks the whole ledger, and is not for use during a scheduler's turn.
    pub fn audit(&self) -> Vec<String> {
        let mut problems = Problems::default();
        self.audit_references(&mut problems);
        // The sums follow references, so those must be sound first.
        if problems.0.is_empty() {
            self.audit_nodes(&mut problems);
            self.audit_apps(&mut problems);
            self.audit_partitions(&mut problems);
            self.audit_timers(&mut problems);
        }
        problems.0
    }

    fn audit_references(&self, problems: &mut Problems) {
        for (key, container) in self.containers.iter() {
            let (id, facts) = (container.id, &container.facts);
            let node = self.nodes.get(facts.node).filter(|node| node.listed.is_some());
            expect!(problems, node.is_some_and(|node| node.containers.contains(&key)), "{id} is on no usable node");
            let app = self.apps.get(facts.app).filter(|app| app.record.id == id.attempt.app);
            expect!(problems, app.is_some_and(|app| app.containers.contains(&key)), "{id} has no live application");
            expect!(problems, self.container_keys.get(&id) == Some(&key), "{id} cannot be found by its id");
            expect!(problems, Resources::ZERO.fits_in(&facts.size), "{id} has a negative size");
        }
        for (key, ask) in self.asks.iter() {
            let owner = match ask.grows {
                Some(container) => self.containers.get(container).and_then(|container| container.growth),
                None => (self.apps.get(ask.facts.app))
                    .and_then(|app| app.asks.get(&(ask.facts.priority, ask.facts.request_id)).copied()),
            };
            expect!(problems, owner == Some(key), "{key:?} belongs to nothing");
            for &node in &ask.holds {
                let hold = self.nodes.get(node).and_then(|node| node.hold);
                expect!(problems, hold.is_some_and(|(ask, _)| ask == key), "{key:?} believes that it holds {node:?}");
            }
        }
        let on_nodes: usize = self.nodes.values().map(|node| node.containers.len()).sum();
        let in_apps: usize = self.apps.values().map(|app| app.containers.len()).sum();
        let named_asks: usize = self.apps.values().map(|app| app.asks.len()).sum();
        let unheard = self.apps.values().map(|app| app.news.completed.len() + app.news.unacknowledged.len()).sum();
        for (what, found, expected) in [
            ("exits that no AM has acknowledged", self.unheard.len(), unheard),
            ("containers on nodes", on_nodes, self.containers.len()),
            ("containers in applications", in_apps, self.containers.len()),
            ("container ids", self.container_keys.len(), self.containers.len()),
            ("asks in applications", named_asks, self.asks.values().filter(|ask| ask.grows.is_none()).count()),
            ("application ids", self.app_keys.len(), self.apps.len()),
            ("node ids", self.node_keys.len(), self.nodes.len()),
            ("nodes on hosts", self.hosts.values().map(Vec::len).sum(), self.nodes.len()),
        ] {
            expect!(problems, found == expected, "there are {found} {what}, and should be {expected}");
        }
    }

    fn audit_nodes(&self, problems: &mut Problems) {
        for (key, node) in self.nodes.iter() {
            let id = &node.id;
            expect!(
                problems,
                node.used == self.size_of(&node.containers),
                "{id} uses more or less than its containers"
            );
            let listed = node.listed.as_deref() == self.node_facts(node).as_ref();
            expect!(problems, listed, "the scheduler's picture of {id} is out of date");
            let hold = node.hold.map(|(ask, _)| self.asks.get(ask).filter(|ask| ask.count > 0));
            let sound = hold.is_none_or(|ask| node.listed.is_some() && ask.is_some_and(|ask| ask.holds.contains(&key)));
            expect!(problems, sound, "{id} is held for nothing");
            for app in node.apps.keys() {
                expect!(problems, self.app_keys.contains_key(app), "{id} was never told that {app} has ended");
            }
            let watched = self.deadlines.get(Timer::NodeSilent(key)).is_some();
            expect!(problems, watched == node.state.is_active(), "{id} is {}, with the wrong expiry", node.state);
        }
    }

    fn audit_apps(&self, problems: &mut Problems) {
        let mut pending = FxHashMap::<_, Resources>::default();
        let mut on_the_way = FxHashMap::<_, u32>::default();
        for container in self.containers.values().filter(|container| container.state == ContainerState::Allocated) {
            *on_the_way.entry((container.facts.app, container.facts.priority, container.request_id)).or_default() += 1;
        }
        for (key, ask) in self.asks.iter() {
            *pending.entry(ask.facts.app).or_default() += ask.facts.size * ask.count.into();
            let name = (ask.facts.app, ask.facts.priority, ask.facts.request_id);
            let sent = on_the_way.get(&name).filter(|_| ask.grows.is_none()).copied().unwrap_or(0);
            let counted = ask.on_the_way == sent
                && ask.count == if ask.opportunistic { 0 } else { ask.wanted.saturating_sub(sent) };
            expect!(problems, counted && ask.listed.is_some() == (ask.count > 0), "{key:?} is miscounted");
            expect!(problems, ask.wanted > 0 || sent > 0, "{key:?} is left over");
            let are_live = ask.gathered.iter().all(|(id, _)| self.container_keys.contains_key(id));
            expect!(problems, are_live && ask.gathered.len() <= sent as usize, "the gang {key:?} is miscounted");
        }
        for (key, app) in self.apps.iter() {
            let id = app.record.id;
            expect!(problems, app.used == self.size_of(&app.containers), "{id} uses more or less than its containers");
            let asked = pending.get(&key).copied().unwrap_or_default();
            expect!(problems, app.pending == asked, "{id} has more or less pending than its asks");
            expect!(problems, app.doomed.iter().all(|key| app.containers.contains(key)), "{id} has a stale notice");

            // Each container that an AM was granted is either live or waiting to be reported, and only once.
            let containers = app.containers.iter().map(|&key| &self.containers[key]);
            let live = containers.filter(|c| c.state != ContainerState::Allocated && !c.facts.master).count();
            let owed = (live + app.news.completed.len()) as u64;
            expect!(problems, app.untold == owed, "{id} is owed {} exits, and will get {owed}", app.untold);
            let mut ended = FxHashSet::default();
            for done in app.news.completed.iter().chain(&app.news.unacknowledged) {
                let once = ended.insert(done.id) && !self.container_keys.contains_key(&done.id);
                expect!(problems, once, "the end of {} would be reported twice", done.id);
            }
        }
    }

    fn audit_partitions(&self, problems: &mut Problems) {
        let mut sums = FxHashMap::<_, Totals>::default();
        for (node, facts) in self.nodes.values().filter_map(|node| Some((node, node.listed.as_ref()?))) {
            let sum = sums.entry(facts.partition).or_default();
            (sum.total, sum.allocated) = (sum.total + facts.size, sum.allocated + node.used);
            (sum.nodes, sum.containers) = (sum.nodes + 1, sum.containers + node.containers.len() as i64);
        }
        for ask in self.asks.values() {
            let sum = sums.entry(ask.facts.partition).or_default();
            sum.pending += ask.facts.size * ask.count.into();
            sum.pending_containers += i64::from(ask.count);
        }
        for (key, partition) in self.partitions.iter() {
            let (name, kept, sum) = (&partition.name, partition.totals, sums.get(&key).copied().unwrap_or_default());
            expect!(problems, kept == sum, "the partition {name:?} has {kept:?}, and its parts come to {sum:?}");
            let positive = [kept.total, kept.allocated, kept.pending].iter().all(|sum| Resources::ZERO.fits_in(sum));
            expect!(problems, positive, "the partition {name:?} has a negative total");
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
                Timer::PauseOver | Timer::NodesOverdue => !self.away.is_empty(),
                Timer::GangOverdue(ask) => self.asks.get(ask).is_some_and(|ask| ask.is_gang()),
                Timer::ReservationOver(id) => self.reservations.all.contains_key(&id),
                Timer::UsageDue => true,
                Timer::NeverStarted(node) => self.nodes.get(node).is_some(),
            };
            expect!(problems, has_subject, "{timer:?} is left over");
        }
        for container in self.containers.values().filter(|container| container.state == ContainerState::Acquired) {
            let due = self.deadlines.get(Timer::NeverStarted(container.facts.node));
            expect!(problems, due.is_some_and(|due| due <= container.start_by), "{} may never expire", container.id);
        }
    }

    fn size_of<'a>(&self, containers: impl IntoIterator<Item = &'a ContainerKey>) -> Resources {
        containers.into_iter().map(|&key| self.containers[key].charged()).sum()
    }
}
