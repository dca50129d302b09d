//! Tells a scheduler that does not export `fitting` of vetoes, in words that it knows.
//!
//! Each class of asks becomes a node attribute, which the nodes that are not vetoed have, and which a constraint on
//! each of its asks demands.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use heddle_core::{AskKey, Change, ClassKey, Condition, NodeFacts, NodeKey, Terms};

const ALLOWED: &str = "true";

fn attribute(class: ClassKey) -> String {
    format!("heddle/fit-class-{}", class.0)
}

#[derive(Default)]
pub(super) struct OldVetoes {
    nodes: BTreeMap<NodeKey, Arc<NodeFacts>>,
    /// For each class, the nodes that are not vetoed.
    allowed: BTreeMap<ClassKey, BTreeSet<NodeKey>>,
}

impl OldVetoes {
    /// An ask's changes must come in one call.
    pub fn translate<'a>(&mut self, changes: &'a [Change]) -> Cow<'a, [Change]> {
        if self.allowed.is_empty() && !changes.iter().any(|change| matches!(change, Change::ClassSet { .. })) {
            changes.iter().for_each(|change| self.follow_nodes(change));
            return Cow::Borrowed(changes);
        }
        let mut translated = Vec::with_capacity(changes.len());
        let mut rejudged = BTreeSet::new();
        let mut with_terms = BTreeSet::new();
        for (position, change) in changes.iter().enumerate() {
            self.follow_nodes(change);
            match *change {
                Change::NodeSet(node, _) => translated.extend(self.node_set(node)),
                Change::ClassSet { class, .. } => {
                    rejudged.extend(self.allowed.insert(class, BTreeSet::new()).into_iter().flatten());
                }
                Change::ClassRemoved(class) => rejudged.extend(self.allowed.remove(&class).into_iter().flatten()),
                Change::Verdicts(class, ref verdicts) => {
                    let allowed = self.allowed.entry(class).or_default();
                    for &(node, score) in verdicts.iter() {
                        let has_changed = if score.is_some() { allowed.insert(node) } else { allowed.remove(&node) };
                        if has_changed {
                            rejudged.insert(node);
                        }
                    }
                }
                Change::AskClass(ask, class) => {
                    let own = own_terms(ask, &changes[position + 1..]);
                    if own.is_some() {
                        with_terms.insert(ask);
                    }
                    translated.push(Change::AskTerms(ask, Arc::new(constrained(own.unwrap_or_default(), class))));
                }
                Change::AskTerms(ask, _) if with_terms.remove(&ask) => {}
                _ => translated.push(change.clone()),
            }
        }
        translated.extend(rejudged.into_iter().filter_map(|node| self.node_set(node)));
        Cow::Owned(translated)
    }

    fn follow_nodes(&mut self, change: &Change) {
        match change {
            Change::NodeSet(node, facts) => _ = self.nodes.insert(*node, facts.clone()),
            Change::NodeRemoved(node) => {
                self.nodes.remove(node);
                self.allowed.values_mut().for_each(|allowed| _ = allowed.remove(node));
            }
            _ => {}
        }
    }

    fn node_set(&self, node: NodeKey) -> Option<Change> {
        let mut facts = NodeFacts::clone(self.nodes.get(&node)?);
        let classes = self.allowed.iter().filter(|(_, allowed)| allowed.contains(&node));
        facts.attributes.extend(classes.map(|(&class, _)| (attribute(class), ALLOWED.into())));
        Some(Change::NodeSet(node, Arc::new(facts)))
    }
}

/// The ask's own terms come right after its class, or after its locality.
fn own_terms(ask: AskKey, later: &[Change]) -> Option<Terms> {
    match later.iter().find(|change| !matches!(change, Change::AskLocality(..))) {
        Some(Change::AskTerms(of, terms)) if *of == ask => Some(Terms::clone(terms)),
        _ => None,
    }
}

fn constrained(mut terms: Terms, class: ClassKey) -> Terms {
    if terms.any_of.is_empty() {
        terms.any_of.push(Vec::new());
    }
    for all in &mut terms.any_of {
        all.push(Condition::Attribute { name: attribute(class), value: ALLOWED.into(), equal: true });
    }
    terms
}
