//! Which containers carry which allocation tags, and whether a node meets a constraint.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{AppKey, Cardinality, Change, Cluster, Condition, ContainerKey, Error, NodeKey, Owners, Terms, Wish};

/// They are stored with the application, in one record.
const MAX_TAGGED_ASKS: usize = 500;

/// An application's tags by priority and request id, which is all that a container that survives a restart tells.
pub(crate) type AskTags = BTreeMap<(i32, i64), Arc<[String]>>;

#[derive(Default)]
pub(crate) struct Tags {
    by_container: BTreeMap<ContainerKey, Arc<[String]>>,
    carriers: FxHashMap<String, BTreeSet<(NodeKey, ContainerKey)>>,
}

impl Tags {
    pub fn of(&self, container: ContainerKey) -> &[String] {
        self.by_container.get(&container).map_or(&[], |tags| tags)
    }

    pub fn as_changes(&self) -> impl Iterator<Item = Change> {
        self.by_container.iter().map(|(&key, tags)| Change::ContainerTags(key, tags.clone()))
    }
}

impl Cluster {
    /// Makes room for the tags of `wishes`, by forgetting those of asks that are over.
    pub(crate) fn check_ask_tags(&mut self, key: AppKey, wishes: &[Wish]) -> Result<(), Error> {
        let tagged = wishes.iter().filter(|wish| wish.count > 0 && !wish.tags.is_empty());
        let wished: BTreeSet<_> = tagged.map(|wish| (wish.priority, wish.request_id)).collect();
        let fits = |known: &AskTags| {
            known.len() + wished.iter().filter(|it| !known.contains_key(it)).count() <= MAX_TAGGED_ASKS
        };
        let app = &mut self.apps[key];
        if !fits(&app.ask_tags) {
            let containers = app.containers.iter().map(|&container| &self.containers[container]);
            let running: BTreeSet<_> = containers.map(|it| (it.facts.priority, it.request_id)).collect();
            app.ask_tags.retain(|name, _| running.contains(name) || app.asks.contains_key(name));
        }
        fits(&app.ask_tags).then_some(()).ok_or_else(|| {
            Error::Invalid(format!(
                "at most {MAX_TAGGED_ASKS} asks with allocation tags may be open or have containers"
            ))
        })
    }

    pub(crate) fn note_ask_tags(&mut self, key: AppKey, name: (i32, i64), terms: Option<&Terms>) {
        let (known, tags) = (&mut self.apps[key].ask_tags, terms.map(|it| &it.tags).filter(|tags| !tags.is_empty()));
        if known.get(&name) != tags {
            match tags {
                Some(tags) => known.insert(name, tags.clone()),
                None => known.remove(&name),
            };
            self.note_app(key);
        }
    }

    /// Gives a new container the tags of its ask.
    pub(crate) fn tag_container(&mut self, key: ContainerKey) {
        let (facts, request_id) = (&self.containers[key].facts, self.containers[key].request_id);
        let Some(tags) = self.apps[facts.app].ask_tags.get(&(facts.priority, request_id)) else { return };
        for tag in tags.iter() {
            self.tags.carriers.entry(tag.clone()).or_default().insert((facts.node, key));
        }
        self.tags.by_container.insert(key, tags.clone());
        self.changes.push(Change::ContainerTags(key, tags.clone()));
    }

    pub(crate) fn untag_container(&mut self, key: ContainerKey, node: NodeKey) {
        for tag in self.tags.by_container.remove(&key).iter().flat_map(|tags| tags.iter()) {
            if self.tags.carriers.get_mut(tag).is_some_and(|all| all.remove(&(node, key)) && all.is_empty()) {
                self.tags.carriers.remove(tag);
            }
        }
    }

    pub(crate) fn meets(&self, app: AppKey, terms: &Terms, node: NodeKey) -> bool {
        let holds = |condition: &Condition| match condition {
            Condition::Tags(cardinality) => self.has_cardinality(app, &terms.tags, cardinality, node),
            Condition::Attribute { name, value, equal } => {
                let actual = self.nodes[node].listed.as_ref().and_then(|facts| facts.attributes.get(name));
                (actual == Some(value)) == *equal
            }
        };
        terms.any_of.is_empty() || terms.any_of.iter().any(|all| all.iter().all(holds))
    }

    fn has_cardinality(&self, asker: AppKey, own_tags: &[String], wanted: &Cardinality, node: NodeKey) -> bool {
        let counts = |owner: AppKey| match &wanted.owners {
            Owners::Own => owner == asker,
            Owners::Others => owner != asker,
            Owners::All => true,
            Owners::App(sequence) => self.apps[owner].record.facts.sequence == *sequence,
            Owners::Tagged(tag) => self.apps[owner].record.facts.tags.contains(tag),
        };
        let none = BTreeSet::new();
        let carriers = self.tags.carriers.get(&wanted.tag).unwrap_or(&none);
        let counted = |&&(_, key): &&(NodeKey, ContainerKey)| counts(self.containers[key].facts.app);
        let here = match wanted.by_rack {
            true => carriers.iter().filter(|it| self.nodes[it.0].rack == self.nodes[node].rack).filter(counted).count(),
            false => carriers.range((node, ContainerKey(0))..=(node, ContainerKey(u32::MAX))).filter(counted).count(),
        };
        let mut least = wanted.min as usize;
        // Containers that want to be with each other have to start somewhere.
        if counts(asker) && own_tags.contains(&wanted.tag) {
            least = carriers.iter().filter(counted).take(least).count();
        }
        (least..=wanted.max as usize).contains(&here)
    }
}
