//! Picks the node for an ask, as near its data as the ask has been willing to wait for.
//!
//! YARN counts the heartbeats that an ask lets pass. `N` nodes that each beat once in an interval offer `N` of them, so
//! a delay of `k` is a wait of `k / N` intervals, and never more than one.

use std::ops::Bound;

use heddle_plugin_sdk::Time;
use heddle_plugin_sdk::scheduler::{Ask, Node, NodeId, PartitionId, View};

use crate::Capacity;
use crate::lanes::Trigger;

/// An ask with more places than this is woken by room on any node, which is cheaper than listing it under each.
const MAX_PLACE_TRIGGERS: usize = 64;

/// How far a node is from an ask's data.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Distance {
    Host,
    Rack,
    Anywhere,
}

/// How far an ask may go now, and when it may go further.
#[derive(Clone, Copy)]
pub struct Reach {
    pub distance: Distance,
    pub widens_at: Option<Time>,
}

pub fn distance(ask: &Ask, node: &Node) -> Distance {
    match (ask.wish(&node.host), ask.wish(&node.rack)) {
        (Some(_), _) => Distance::Host,
        (None, Some(_)) => Distance::Rack,
        (None, None) => Distance::Anywhere,
    }
}

fn is_rack(place: &str) -> bool {
    place.starts_with('/')
}

impl Capacity {
    pub(crate) fn reach(&self, view: &View, ask: &Ask) -> Reach {
        let config = &self.config.locality;
        if config.node_delay < 0 || !ask.places.values().any(|place| place.count > 0) {
            return Reach { distance: Distance::Anywhere, widens_at: None };
        }
        let nodes = view.nodes().len().max(1) as f64;
        let after = |missed: f64| {
            let wait_ms = (missed / nodes).min(1.0) * config.heartbeat_ms as f64;
            self.asks[ask.id].waiting_since + wait_ms.ceil() as Time
        };
        let anywhere_at = after(match config.rack_delay {
            ..0 => f64::from(ask.count) * (ask.places.len() as f64 / nodes).min(1.0),
            additional => config.node_delay as f64 + additional as f64,
        });
        let rack_at = after(config.node_delay as f64);
        // As in YARN, the last wait may be the shorter one; it cannot open other racks to an ask that does not relax.
        let rack_at = if ask.relax { rack_at.min(anywhere_at) } else { rack_at };
        match view.now() {
            now if now < rack_at => Reach { distance: Distance::Host, widens_at: Some(rack_at) },
            now if now < anywhere_at => Reach { distance: Distance::Rack, widens_at: Some(anywhere_at) },
            _ => Reach { distance: Distance::Anywhere, widens_at: None },
        }
    }

    /// The nearest node within `reach` that is on offer and has room for the ask.
    pub(crate) fn find_node(&self, view: &View, ask: &Ask, partition: PartitionId, reach: Reach) -> Option<NodeId> {
        let usable = |&id: &NodeId| {
            let node = &view[id];
            node.partition == partition
                && self.config.calculator.fits(&ask.size, &node.free())
                && !self.is_withheld(node)
                && view.allows(ask.id, id)
        };
        if ask.node.is_some() {
            return ask.node.filter(|&node| view.nodes().get(node).is_some()).filter(usable);
        }
        let query = self.rooms.query(&ask.size, &ask.size);
        let near = |wanted: Distance| {
            // Either list holds every answer. Taking from both in turn stops with the shorter one: the nodes with room
            // on a busy cluster, and the wished-for ones on an idle cluster.
            let pairs = self.wished_nodes(ask, wanted).zip(self.rooms.matching(partition, &query));
            let mut candidates = pairs.flat_map(|(wished, roomy)| [wished, roomy]);
            candidates.find(|node| usable(node) && distance(ask, &view[*node]) == wanted)
        };
        if !ask.places.is_empty() {
            let mut distances = [Distance::Host, Distance::Rack].into_iter().filter(|&wanted| wanted <= reach.distance);
            let found = distances.find_map(near);
            if found.is_some() || reach.distance < Distance::Anywhere || !ask.relax {
                return found;
            }
        }
        self.rooms.matching(partition, &query).find(usable)
    }

    /// The nodes on the hosts, or on the racks, that an ask still wishes for.
    pub(crate) fn wished_nodes<'a>(&'a self, ask: &'a Ask, wanted: Distance) -> impl Iterator<Item = NodeId> + 'a {
        use Bound::{Excluded, Included, Unbounded};
        let last = self.asks[ask.id].last_host.as_str();
        // Racks start with a slash, which sorts just before a zero.
        let ranges = match wanted {
            Distance::Rack => [(Included("/"), Excluded("0")), (Included(""), Excluded(""))],
            _ => [(Excluded(last), Unbounded), (Unbounded, Included(last))],
        };
        let places = ranges.into_iter().flat_map(|range| ask.places.range::<str, _>(range));
        let wished = places.filter(move |(name, place)| place.count > 0 && is_rack(name) == (wanted == Distance::Rack));
        wished.flat_map(|(name, _)| self.rooms.at(name))
    }

    /// Starts an ask's wait anew after a container that was near its data.
    pub(crate) fn note_distance(&mut self, view: &View, ask: &Ask, node: &Node, distance: Distance) {
        let demand = &mut self.asks[ask.id];
        match distance {
            Distance::Host => demand.last_host.clone_from(&node.host),
            Distance::Rack if self.config.locality.rack_restarts_wait => {}
            _ => return,
        }
        demand.waiting_since = view.now();
    }
}

/// What could give a node to an ask that has found none.
pub fn triggers(ask: &Ask, reach: Reach) -> Vec<Trigger> {
    let confined = reach.distance < Distance::Anywhere || !ask.relax;
    match ask.node {
        Some(node) => vec![Trigger::Node(node)],
        None if confined && ask.places.len() <= MAX_PLACE_TRIGGERS => {
            ask.places.keys().cloned().map(Trigger::Place).collect()
        }
        None => vec![Trigger::Size(ask.size)],
    }
}
