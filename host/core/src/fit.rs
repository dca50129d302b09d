//! Owns the one rule for whether an ask may use a node.
//!
//! The ledger holds each proposal and each opportunistic grant to it, and so do shadow runs and the watchdog. Each
//! plugin SDK has a copy, so that a scheduler need not call the host to find out, and seeded tests hold those to it.

use std::collections::BTreeSet;

use crate::{AskFacts, AskKey, Cluster, Locality, NodeFacts, NodeKey, PartitionKey, Place, Refusal, Resources};

/// An ask and a node, with all that the rule looks at.
pub struct Pairing<'a> {
    pub ask: &'a AskFacts,
    /// How many more containers the ask is for.
    pub count: u32,
    /// As the ledger gives it, with its places sorted.
    pub locality: &'a Locality,
    pub opportunistic: bool,
    /// The hosts and racks on which the ask's application takes no containers.
    pub blacklist: &'a BTreeSet<String>,
    pub node_key: NodeKey,
    pub node: &'a NodeFacts,
    /// Whether the node's partition is.
    pub exclusive: bool,
    /// Whether the node meets the ask's placement constraint, or there is none.
    pub meets_constraint: bool,
}

impl Pairing<'_> {
    /// Whether the ask may use the node, if there is room.
    pub fn check(&self) -> Result<(), Refusal> {
        let Pairing { ask, node, .. } = *self;
        let is_own_node = ask.node.is_none_or(|only| only == self.node_key);
        // As in YARN, an opportunistic container runs only in the partition that was asked for.
        let exclusive = self.exclusive || self.opportunistic;
        if self.count == 0 || !is_own_node || !self.locality.allows(node) || !self.meets_constraint {
            Err(Refusal::NotWanted)
        } else if !node.open {
            Err(Refusal::Closed)
        } else if !may_use_partition(ask, node.partition, exclusive) {
            Err(Refusal::WrongPartition)
        } else if is_blacklisted(self.blacklist, &node.host, &node.rack) {
            Err(Refusal::Avoided)
        } else {
            Ok(())
        }
    }
}

/// An ask with no label may borrow room in a partition that is not exclusive, unless it is for an AM.
pub(crate) fn may_use_partition(ask: &AskFacts, partition: PartitionKey, exclusive: bool) -> bool {
    partition == ask.partition || (ask.partition == PartitionKey::DEFAULT && !ask.master && !exclusive)
}

/// As YARN's `SchedulerAppUtils.isPlaceBlacklisted`. It holds for growths and promotions too.
pub(crate) fn is_blacklisted(blacklist: &BTreeSet<String>, host: &str, rack: &str) -> bool {
    blacklist.contains(host) || blacklist.contains(rack)
}

/// The first resource of which `size` needs more than `room` has.
pub fn first_shortage(size: &Resources, room: &Resources) -> Option<usize> {
    size.0.iter().zip(room.0).position(|(&amount, room)| amount > 0 && amount > room)
}

/// With `oversubscribe`, only memory must fit. Says whether another resource does not.
pub fn check_room(size: &Resources, room: &Resources, oversubscribe: bool) -> Result<bool, Refusal> {
    match first_shortage(size, room) {
        None => Ok(false),
        Some(1..) if oversubscribe => Ok(true),
        Some(_) => Err(Refusal::NoRoom),
    }
}

impl Locality {
    /// Sorts the places by name. Of two with one name the later counts, as in YARN.
    pub(crate) fn sort_places(&mut self) {
        self.places.reverse();
        self.places.sort_by(|a, b| a.name.cmp(&b.name));
        self.places.dedup_by(|a, b| a.name == b.name);
    }

    /// The narrowest entry that still wants containers decides, as in YARN's
    /// `RegularContainerAllocator.assignContainersOnNode`. So a rack that does not relax shuts out its other hosts,
    /// even if the ask would take any node on another rack.
    fn allows(&self, node: &NodeFacts) -> bool {
        self.wanted_place(&node.host).is_some() || self.wanted_place(&node.rack).map_or(!self.strict, |rack| rack.relax)
    }

    fn wanted_place(&self, name: &str) -> Option<&Place> {
        let position = self.places.binary_search_by(|place| place.name.as_str().cmp(name)).ok()?;
        Some(&self.places[position]).filter(|place| place.count > 0)
    }
}

impl Cluster {
    /// Whether an ask that the scheduler knows may use a node, if there is room. It goes by the verdicts that are kept.
    pub fn check_fit(&self, ask: AskKey, node: NodeKey) -> Result<(), Refusal> {
        self.asks.get(ask).filter(|ask| ask.listed.is_some()).ok_or(Refusal::Unknown)?;
        self.check_pairing(ask, node)
    }

    /// As [`Cluster::check_fit`], for any ask in the ledger.
    pub(crate) fn check_pairing(&self, key: AskKey, node: NodeKey) -> Result<(), Refusal> {
        self.check_without_vetoes(key, node)?;
        match self.asks[key].class {
            Some(class) if self.hooks.classes.score(class, node).is_none() => Err(Refusal::Vetoed),
            _ => Ok(()),
        }
    }

    pub(crate) fn check_without_vetoes(&self, key: AskKey, node_key: NodeKey) -> Result<(), Refusal> {
        let ask = &self.asks[key];
        let node = self.nodes.get(node_key).and_then(|node| node.listed()).ok_or(Refusal::Unknown)?;
        let pairing = Pairing {
            ask: &ask.facts,
            count: ask.lacking(),
            locality: &ask.locality,
            opportunistic: ask.opportunistic,
            blacklist: &self.apps[ask.facts.app].blacklist,
            node_key,
            node,
            exclusive: self.partitions[node.partition].exclusive,
            meets_constraint: ask.terms.as_ref().is_none_or(|terms| self.meets(ask.facts.app, terms, node_key)),
        };
        pairing.check()
    }
}
