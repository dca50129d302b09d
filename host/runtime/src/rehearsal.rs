//! A copy of the ledger, kept from its changes, on which a scheduler can rehearse a turn without any effect.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use heddle_core::fit::{self, Pairing};
use heddle_core::{
    AppFacts, AppKey, AskFacts, AskKey, Change, ClassKey, ContainerFacts, ContainerKey, Load, Locality,
    MAX_RESOURCE_TYPES, NodeFacts, NodeKey, PartitionKey, QueueLimit, QueueTree, Refusal, Resources, Time,
};

pub(crate) struct Node {
    pub facts: Arc<NodeFacts>,
    used: Resources,
    pub load: Load,
    pub hold: Option<(AskKey, Time)>,
}

impl Node {
    pub fn free(&self) -> Resources {
        self.facts.size - self.used
    }
}

pub(crate) struct Ask {
    pub facts: AskFacts,
    pub count: u32,
    pub since: Time,
    class: Option<ClassKey>,
    locality: Locality,
    /// For a gang: how many containers it has, and since when.
    pub gang: Option<(u32, Time)>,
    /// It has placement constraints, which a copy of the ledger does not check.
    pub has_constraint: bool,
}

pub(crate) struct Container {
    pub facts: ContainerFacts,
    /// That of its node, when it was added.
    partition: PartitionKey,
    notice: Option<Time>,
}

#[derive(Default)]
pub(crate) struct LedgerCopy {
    pub now: Time,
    pub nodes: BTreeMap<NodeKey, Node>,
    pub apps: BTreeMap<AppKey, Arc<AppFacts>>,
    pub asks: BTreeMap<AskKey, Ask>,
    /// The asks, from the one that has waited longest. The number is the application's sequence.
    pub line: BTreeSet<(Time, u64, AskKey)>,
    /// The gangs that have some containers.
    pub gathering: BTreeSet<AskKey>,
    pub partition_names: BTreeMap<PartitionKey, Arc<str>>,
    shared_partitions: BTreeSet<PartitionKey>,
    /// For each class of asks, the nodes that are not vetoed.
    allowed: BTreeMap<ClassKey, BTreeSet<NodeKey>>,
    /// The site's, if the ledger would hold this scheduler to them.
    pub limits: Vec<QueueLimit>,
    used_by: BTreeMap<(AppKey, PartitionKey), Resources>,
    blacklists: BTreeMap<AppKey, BTreeSet<String>>,
    pub containers: BTreeMap<ContainerKey, Container>,
    last_sequence: u64,
    turn: Rehearsal,
}

/// What a scheduler proposed in one turn.
#[derive(Default)]
pub(crate) struct Rehearsal {
    pub allocated: Vec<ContainerFacts>,
    pub noticed: Vec<ContainerFacts>,
    /// The changes that take it all back, but for activations, which the contract has no way to.
    pub undo: Vec<Change>,
    /// It did just what the live scheduler did, down to the containers' handles, and so has nothing to take back.
    pub is_like_live: bool,
    /// The live scheduler's containers that it has yet to propose, until it proposes another.
    expected: VecDeque<(ContainerKey, ContainerFacts)>,
    /// How much is used under each of the limits, once that is needed.
    limits_used: Option<Vec<Resources>>,
}

fn covers(limit: &QueueLimit, queue: &str, partition: PartitionKey) -> bool {
    limit.partition == partition && QueueTree::lineage(queue).any(|path| path == limit.queue)
}

impl LedgerCopy {
    pub fn apply(&mut self, change: &Change) {
        match *change {
            Change::PartitionSet { partition, ref name, exclusive } => {
                self.partition_names.insert(partition, name.clone());
                match exclusive {
                    true => self.shared_partitions.remove(&partition),
                    false => self.shared_partitions.insert(partition),
                };
            }
            Change::NodeSet(key, ref facts) => {
                let new = || Node { facts: facts.clone(), used: Resources::ZERO, load: Load::default(), hold: None };
                self.nodes.entry(key).or_insert_with(new).facts = facts.clone();
            }
            Change::NodeLoad(key, load) => _ = self.nodes.entry(key).and_modify(|node| node.load = load),
            Change::NodeRemoved(key) => {
                self.nodes.remove(&key);
                self.allowed.values_mut().for_each(|nodes| _ = nodes.remove(&key));
            }
            Change::AppSet(key, ref facts) => _ = self.apps.insert(key, facts.clone()),
            Change::AppAvoids(key, ref places) => _ = self.blacklists.insert(key, places.iter().cloned().collect()),
            Change::AppRemoved(key) => _ = (self.apps.remove(&key), self.blacklists.remove(&key)),
            Change::AskAdded { ask, facts, count, since } => {
                let locality = Locality::default();
                self.asks
                    .insert(ask, Ask { facts, count, since, class: None, locality, gang: None, has_constraint: false });
                self.line.insert((since, self.sequence_of(facts.app), ask));
            }
            Change::AskCount(key, count) => _ = self.asks.entry(key).and_modify(|ask| ask.count = count),
            Change::AskLocality(key, ref new) => _ = self.asks.entry(key).and_modify(|ask| ask.locality = new.clone()),
            Change::AskGang { ask, gathered, since } => {
                self.asks.entry(ask).and_modify(|ask| ask.gang = Some((gathered, since)));
                match gathered {
                    0 => self.gathering.remove(&ask),
                    _ => self.gathering.insert(ask),
                };
            }
            Change::AskTerms(key, ref terms) => {
                self.asks.entry(key).and_modify(|ask| ask.has_constraint = !terms.any_of.is_empty());
            }
            Change::AskRemoved(key) => {
                let Some(ask) = self.asks.remove(&key) else { return };
                self.line.remove(&(ask.since, self.sequence_of(ask.facts.app), key));
                self.gathering.remove(&key);
            }
            Change::AskClass(key, class) => _ = self.asks.entry(key).and_modify(|ask| ask.class = Some(class)),
            Change::ClassSet { class, .. } | Change::ClassRemoved(class) => _ = self.allowed.remove(&class),
            Change::Verdicts(class, ref verdicts) => {
                let allowed = self.allowed.entry(class).or_default();
                for &(node, score) in verdicts.iter() {
                    match score {
                        Some(_) => allowed.insert(node),
                        None => allowed.remove(&node),
                    };
                }
            }
            Change::ContainerAdded(key, facts) => {
                self.last_sequence = self.last_sequence.max(facts.sequence);
                let partition = self.nodes.get(&facts.node).map_or(facts.partition, |node| node.facts.partition);
                self.containers.insert(key, Container { facts, partition, notice: None });
                self.charge(&facts, partition, facts.size);
            }
            Change::ContainerResized(key, size) => {
                let Some(container) = self.containers.get_mut(&key) else { return };
                let Container { facts, partition, .. } = *container;
                container.facts.size = size;
                self.charge(&facts, partition, size - facts.size);
            }
            Change::ContainerRemoved(key) => {
                let Some(Container { facts, partition, .. }) = self.containers.remove(&key) else { return };
                self.charge(&facts, partition, Resources::ZERO - facts.size);
            }
            Change::HoldSet { node, ask, since } => {
                _ = self.nodes.entry(node).and_modify(|n| n.hold = Some((ask, since)))
            }
            Change::HoldRemoved(key) => _ = self.nodes.entry(key).and_modify(|node| node.hold = None),
            Change::NoticeSet(key, since) => _ = self.containers.entry(key).and_modify(|it| it.notice = Some(since)),
            Change::NoticeRemoved(key) => _ = self.containers.entry(key).and_modify(|it| it.notice = None),
            _ => {}
        }
    }

    /// An application, in words.
    pub fn name(&self, app: AppKey) -> String {
        self.apps.get(&app).map(|app| format!("{:?} of {}", app.name, app.user)).unwrap_or_default()
    }

    fn sequence_of(&self, app: AppKey) -> u64 {
        self.apps.get(&app).map_or(0, |app| app.sequence)
    }

    fn charge(&mut self, container: &ContainerFacts, partition: PartitionKey, amount: Resources) {
        self.nodes.entry(container.node).and_modify(|node| node.used += amount);
        let used = self.used_by.entry((container.app, partition)).or_default();
        *used += amount;
        if *used == Resources::ZERO {
            self.used_by.remove(&(container.app, partition));
        }
    }

    /// How much more the site's maximums leave to an ask in its own partition, if only the applications in `used` had
    /// containers there.
    pub fn queue_room(&self, ask: &AskFacts, used: &BTreeMap<AppKey, Resources>) -> Resources {
        let is_under = |limit: &QueueLimit, app: &AppKey| {
            self.apps.get(app).is_some_and(|app| covers(limit, &app.queue, ask.partition))
        };
        let left = |limit: &QueueLimit| {
            limit.maximum - used.iter().filter(|(app, _)| is_under(limit, app)).map(|(_, &used)| used).sum()
        };
        let above = self.limits.iter().filter(|limit| is_under(limit, &ask.app));
        above.map(left).fold(Resources([i64::MAX; MAX_RESOURCE_TYPES]), Resources::min)
    }

    /// By application.
    pub fn used_in(&self, partition: PartitionKey) -> BTreeMap<AppKey, Resources> {
        self.used_by.iter().filter(|(key, _)| key.1 == partition).map(|(key, &used)| (key.0, used)).collect()
    }

    /// Counts a new container under the limits, unless it would pass one.
    fn charge_limits(&mut self, ask: AskKey, node: NodeKey) -> Result<(), Refusal> {
        let (limits, apps, used_by) = (&self.limits, &self.apps, &self.used_by);
        let is_under = |limit: &QueueLimit, app: AppKey, partition: PartitionKey| {
            apps.get(&app).is_some_and(|app| covers(limit, &app.queue, partition))
        };
        let total = |limit: &QueueLimit| {
            used_by.iter().filter(|(key, _)| is_under(limit, key.0, key.1)).map(|(_, &used)| used).sum::<Resources>()
        };
        let used = self.turn.limits_used.get_or_insert_with(|| limits.iter().map(total).collect());
        let (AskFacts { app, size, .. }, partition) = (self.asks[&ask].facts, self.nodes[&node].facts.partition);
        let above = Vec::from_iter(limits.iter().zip(used).filter(|(limit, _)| is_under(limit, app, partition)));
        if above.iter().any(|(limit, used)| fit::first_shortage(&size, &(limit.maximum - **used)).is_some()) {
            return Err(Refusal::QueueFull);
        }
        above.into_iter().for_each(|(_, used)| *used += size);
        Ok(())
    }

    /// The ledger's checks of an ask against a node, but for room.
    fn matching(&self, ask: AskKey, key: NodeKey) -> Result<(&Ask, &Node), Refusal> {
        let (ask, node) = self.asks.get(&ask).zip(self.nodes.get(&key)).ok_or(Refusal::Unknown)?;
        let pairing = Pairing {
            ask: &ask.facts,
            count: ask.count,
            locality: &ask.locality,
            opportunistic: false,
            blacklist: self.blacklists.get(&ask.facts.app).unwrap_or(const { &BTreeSet::new() }),
            node_key: key,
            node: &node.facts,
            exclusive: !self.shared_partitions.contains(&node.facts.partition),
            meets_constraint: true,
        };
        pairing.check()?;
        match ask.class {
            Some(class) if !self.allowed.get(&class).is_some_and(|nodes| nodes.contains(&key)) => Err(Refusal::Vetoed),
            _ => Ok((ask, node)),
        }
    }

    /// Whether the ledger would grant it. With `oversubscribe`, only memory must fit.
    pub fn check(&self, ask: AskKey, node: NodeKey, oversubscribe: bool) -> Result<(), Refusal> {
        let (ask, node) = self.matching(ask, node)?;
        fit::check_room(&ask.facts.size, &node.free(), oversubscribe).map(drop)
    }

    fn rehearse(&mut self, change: Change, undo: Change) {
        self.apply(&change);
        self.turn.undo.push(undo);
    }

    pub fn allocate(
        &mut self,
        ask: AskKey,
        node: NodeKey,
        oversubscribe: bool,
    ) -> Result<(ContainerKey, u64), Refusal> {
        self.check(ask, node, oversubscribe)?;
        self.charge_limits(ask, node)?;
        if self.nodes[&node].hold.is_some_and(|(held_for, _)| held_for == ask) {
            self.release_hold(node)?;
        }
        let Ask { facts, count, ref locality, gang, .. } = self.asks[&ask];
        self.turn.undo.extend(gang.map(|(gathered, since)| Change::AskGang { ask, gathered, since }));
        // The scheduler lowers the counts of the ask's places by itself, so it has to be given them again.
        self.turn.undo.extend((!locality.places.is_empty()).then(|| Change::AskLocality(ask, locality.clone())));
        self.rehearse(Change::AskCount(ask, count - 1), Change::AskCount(ask, count));

        let is_same = |live: &ContainerFacts| facts.container(node, live.sequence, live.allocated) == *live;
        let (key, facts) = self.turn.expected.pop_front().filter(|(_, live)| is_same(live)).unwrap_or_else(|| {
            (self.turn.expected, self.turn.is_like_live) = (VecDeque::new(), false);
            let key = ContainerKey(self.containers.last_key_value().map_or(0, |(last, _)| last.0 + 1));
            (key, facts.container(node, self.last_sequence + 1, self.now))
        });
        self.rehearse(Change::ContainerAdded(key, facts), Change::ContainerRemoved(key));
        self.turn.allocated.push(facts);
        Ok((key, facts.sequence))
    }

    pub fn activate(&mut self, app: AppKey) -> Result<(), Refusal> {
        self.apps.get(&app).map(drop).ok_or(Refusal::Unknown)
    }

    /// Nothing comes of this in a rehearsal, since it follows the turn.
    pub fn disband(&mut self, ask: AskKey) -> Result<(), Refusal> {
        self.asks.get(&ask).map(drop).ok_or(Refusal::Unknown)
    }

    pub fn reject_ask(&mut self, ask: AskKey, _reason: String) -> Result<(), Refusal> {
        self.disband(ask)
    }

    pub fn hold(&mut self, ask: AskKey, node: NodeKey) -> Result<(), Refusal> {
        match self.matching(ask, node)?.1.hold {
            Some((held_for, _)) if held_for != ask => return Err(Refusal::Held),
            Some(_) => {}
            None => self.rehearse(Change::HoldSet { node, ask, since: self.now }, Change::HoldRemoved(node)),
        }
        Ok(())
    }

    pub fn release_hold(&mut self, node: NodeKey) -> Result<(), Refusal> {
        if let Some((ask, since)) = self.nodes.get(&node).ok_or(Refusal::Unknown)?.hold {
            self.rehearse(Change::HoldRemoved(node), Change::HoldSet { node, ask, since });
        }
        Ok(())
    }

    pub fn notice(&mut self, key: ContainerKey) -> Result<Time, Refusal> {
        let &Container { facts, notice, .. } = self.containers.get(&key).ok_or(Refusal::Unknown)?;
        if notice.is_none() {
            self.rehearse(Change::NoticeSet(key, self.now), Change::NoticeRemoved(key));
            self.turn.noticed.push(facts);
        }
        Ok(Time::MAX)
    }

    pub fn withdraw_notice(&mut self, key: ContainerKey) -> Result<(), Refusal> {
        if let Some(since) = self.containers.get(&key).ok_or(Refusal::Unknown)?.notice {
            self.rehearse(Change::NoticeRemoved(key), Change::NoticeSet(key, since));
        }
        Ok(())
    }

    /// No notice period ever ends in a rehearsal, since a kill could not be taken back.
    pub fn preempt(&mut self, key: ContainerKey) -> Result<(), Refusal> {
        Err(if self.containers.contains_key(&key) { Refusal::TooSoon } else { Refusal::Unknown })
    }

    /// `live` are the changes that the live scheduler's proposals made in the same turn.
    pub fn begin_turn(&mut self, now: Time, live: &[Change]) {
        let added = |change: &Change| match *change {
            Change::ContainerAdded(key, facts) => Some((key, facts)),
            _ => None,
        };
        self.now = now;
        self.turn =
            Rehearsal { is_like_live: true, expected: live.iter().filter_map(added).collect(), ..Rehearsal::default() };
    }

    /// Takes back the turn's proposals.
    pub fn end_turn(&mut self, live: &[Change]) -> Rehearsal {
        let mut turn = std::mem::take(&mut self.turn);
        let mut live_counts = BTreeMap::new();
        for change in live {
            if let Change::AskCount(ask, count) = change {
                live_counts.insert(ask, *count);
            }
        }
        let is_hold_or_notice = |change: &Change| {
            matches!(
                change,
                Change::HoldSet { .. } | Change::HoldRemoved(_) | Change::NoticeSet(..) | Change::NoticeRemoved(_)
            )
        };
        turn.is_like_live &= turn.expected.is_empty()
            && live_counts.into_iter().all(|(ask, count)| self.asks.get(ask).is_some_and(|ask| ask.count == count))
            && !live.iter().chain(&turn.undo).any(is_hold_or_notice);
        turn.undo.reverse();
        turn.undo.iter().for_each(|change| self.apply(change));
        turn
    }
}
