//! Counts allocation tags by node and by rack, and tests a node against an ask's constraint as the host will.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{AppId, Ask, Cardinality, Condition, Container, ContainerId, Node, Owners, View};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Area {
    Cluster,
    Rack(String),
    Node(u32),
}

#[derive(Debug, Default)]
pub(super) struct Tags {
    /// For each tag, how many containers of each application carry it in each area.
    counts: BTreeMap<String, BTreeMap<Area, BTreeMap<AppId, u32>>>,
    version: u64,
}

impl Tags {
    pub fn count(&mut self, container: &Container, rack: &str, step: i32) {
        for tag in container.tags.iter().flat_map(|tags| tags.iter()) {
            self.version += 1;
            let areas = self.counts.entry(tag.clone()).or_default();
            for area in [Area::Cluster, Area::Rack(rack.into()), Area::Node(container.node.0)] {
                let apps = areas.entry(area.clone()).or_default();
                match apps.get(&container.app).unwrap_or(&0).strict_add_signed(step) {
                    0 => apps.remove(&container.app),
                    count => apps.insert(container.app, count),
                };
                if apps.is_empty() {
                    areas.remove(&area);
                }
            }
            if areas.is_empty() {
                self.counts.remove(tag);
            }
        }
    }
}

impl View {
    /// Changes whenever a container with tags comes or goes, after which a constraint may allow other nodes.
    pub fn tags_version(&self) -> u64 {
        self.tags.version
    }

    pub(super) fn tag_container(&mut self, id: ContainerId, tags: Rc<[String]>) {
        let container = &mut self.containers[id];
        container.tags = Some(tags);
        self.tags.count(container, &self.nodes[container.node].rack, 1);
    }

    pub(super) fn meets_constraint(&self, ask: &Ask, node: &Node) -> bool {
        ask.any_of.is_empty() || ask.any_of.iter().any(|all| all.iter().all(|it| self.meets(ask, it, node)))
    }

    pub(super) fn meets(&self, ask: &Ask, condition: &Condition, node: &Node) -> bool {
        match condition {
            Condition::Has(attribute) => node.attributes.contains(attribute),
            Condition::Lacks(attribute) => !node.attributes.contains(attribute),
            Condition::Tags(wanted) => {
                let is_seed = wanted.min > 0 && self.counts_itself(ask, wanted);
                let least =
                    if is_seed { wanted.min.min(self.count_in(ask, wanted, Area::Cluster)) } else { wanted.min };
                (least..=wanted.max).contains(&self.count_at(ask, wanted, node))
            }
        }
    }

    /// Whether the ask's own containers are among those that `wanted` counts.
    pub(super) fn counts_itself(&self, ask: &Ask, wanted: &Cardinality) -> bool {
        ask.tags.as_ref().is_some_and(|tags| tags.contains(&wanted.tag)) && self.is_among(ask, ask.app, &wanted.owners)
    }

    /// How many containers `wanted` counts on the node, or on its rack.
    pub(super) fn count_at(&self, ask: &Ask, wanted: &Cardinality, node: &Node) -> u32 {
        self.count_in(ask, wanted, if wanted.by_rack { Area::Rack(node.rack.clone()) } else { Area::Node(node.id.0) })
    }

    fn count_in(&self, ask: &Ask, wanted: &Cardinality, area: Area) -> u32 {
        let apps = self.tags.counts.get(&wanted.tag).and_then(|areas| areas.get(&area)).into_iter().flatten();
        apps.filter(|&(&app, _)| self.is_among(ask, app, &wanted.owners)).map(|(_, count)| count).sum()
    }

    fn is_among(&self, ask: &Ask, app: AppId, owners: &Owners) -> bool {
        match owners {
            Owners::Asker => app == ask.app,
            Owners::Others => app != ask.app,
            Owners::All => true,
            Owners::App(sequence) => self[app].sequence == *sequence,
            Owners::Tagged(tag) => self[app].tags.contains(tag),
        }
    }
}
