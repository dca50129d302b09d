//! The terms of an ask: its tags, where its containers may run, and whether they are a gang. This checks them and
//! brings them into one form; `tags` applies them to nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{AppId, AppKey, AskRequest, AttemptId, Cluster, Error, text};

const MAX_TAGS: usize = 8;
const MAX_TAG_BYTES: usize = 100;
const MAX_ATTRIBUTE_BYTES: usize = 1024;
/// In all alternatives together, once they are multiplied out.
const MAX_CONDITIONS: usize = 64;
const MAX_DEPTH: usize = 16;
const MAX_REGISTERED: usize = 500;
/// A gang may be allocated in one turn of the scheduler.
const MAX_GANG: u32 = 10_000;

/// Where an ask's containers may run, as its AM puts it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Constraint {
    Is(Condition<AppId>),
    All(Vec<Constraint>),
    Any(Vec<Constraint>),
}

/// A test of one node. `A` names an application: by its id for an AM, and by its sequence for a scheduler.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Condition<A = u64> {
    Tags(Cardinality<A>),
    /// The node has the attribute with this value or, if not `equal`, it has not.
    Attribute {
        name: String,
        value: String,
        equal: bool,
    },
}

/// How many containers with a tag the node, or its rack, must have before it takes another.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Cardinality<A = u64> {
    pub tag: String,
    pub owners: Owners<A>,
    pub by_rack: bool,
    pub min: u32,
    pub max: u32,
}

/// Whose containers count. YARN calls it the tag's namespace.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Owners<A = u64> {
    Own,
    Others,
    All,
    App(A),
    /// The applications that were submitted with this tag.
    Tagged(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Terms {
    /// Each of its containers carries them.
    #[serde(with = "crate::recovery::shared")]
    pub tags: Arc<[String]>,
    /// A node must meet every condition of one of these, if there are any.
    pub any_of: Vec<Vec<Condition>>,
    /// For a gang: how long it may wait, or 0 for as long as it takes.
    pub gang_timeout_ms: Option<u64>,
}

impl Cluster {
    /// Takes constraints that will apply to each later ask with their allocation tag, besides its own.
    pub fn register_constraints(&mut self, id: AttemptId, by_tag: BTreeMap<String, Constraint>) -> Result<(), Error> {
        let key = self.current(id)?;
        if by_tag.len() > MAX_REGISTERED {
            return Err(Error::Invalid(format!("an AM may register constraints for at most {MAX_REGISTERED} tags")));
        }
        by_tag.iter().try_for_each(|(tag, constraint)| check_tag(tag).and(self.alternatives(constraint).map(drop)))?;
        self.apps[key].news.constraints = by_tag;
        Ok(())
    }

    /// `None` for a request that has no terms, or that gives its ask up.
    pub(crate) fn check_terms(&self, key: AppKey, request: &AskRequest) -> Result<Option<Arc<Terms>>, Error> {
        if request.count == 0 || !request.has_terms() {
            return Ok(None);
        }
        if request.gang_timeout_ms.is_some() && request.count > MAX_GANG {
            return Err(Error::Invalid(format!(
                "a gang may have at most {MAX_GANG} containers, not {}",
                request.count
            )));
        }
        if request.tags.len() > MAX_TAGS {
            return Err(Error::Invalid(format!("an ask may have at most {MAX_TAGS} allocation tags")));
        }
        request.tags.iter().try_for_each(|tag| check_tag(tag))?;
        let mut tags = request.tags.clone();
        tags.sort_unstable();
        tags.dedup();

        let registered = tags.iter().filter_map(|tag| self.apps[key].news.constraints.get(tag));
        let parts: Vec<_> = request.constraint.iter().chain(registered).cloned().collect();
        let any_of = if parts.is_empty() { Vec::new() } else { self.alternatives(&Constraint::All(parts))? };
        Ok(Some(Arc::new(Terms { tags: tags.into(), any_of, gang_timeout_ms: request.gang_timeout_ms })))
    }

    /// Without those that no node could meet. It fails if none is left.
    fn alternatives(&self, constraint: &Constraint) -> Result<Vec<Vec<Condition>>, Error> {
        let mut any_of = self.multiply_out(constraint, 0)?;
        let first_flaw = any_of.first().and_then(|all| contradiction(all));
        any_of.retain(|all| contradiction(all).is_none());
        match first_flaw.filter(|_| any_of.is_empty()) {
            Some(flaw) => Err(Error::Invalid(format!("the constraint contradicts itself: {flaw}"))),
            None => Ok(any_of),
        }
    }

    /// The alternatives that a constraint comes to, each a list of conditions that must all hold.
    fn multiply_out(&self, constraint: &Constraint, depth: usize) -> Result<Vec<Vec<Condition>>, Error> {
        let (parts, mut any_of) = match constraint {
            Constraint::Is(condition) => return Ok(vec![vec![self.resolve_condition(condition)?]]),
            Constraint::All(parts) => (parts, vec![Vec::new()]),
            Constraint::Any(parts) => (parts, Vec::new()),
        };
        if parts.is_empty() || depth == MAX_DEPTH {
            return Err(Error::Invalid(format!("a constraint's ANDs and ORs need a part, and nest {MAX_DEPTH} deep")));
        }
        for part in parts {
            let more = self.multiply_out(part, depth + 1)?;
            if let Constraint::Any(_) = constraint {
                any_of.extend(more);
            } else {
                any_of = any_of.iter().flat_map(|all| more.iter().map(move |too| [&all[..], too].concat())).collect();
            }
            if any_of.iter().map(Vec::len).sum::<usize>() > MAX_CONDITIONS {
                return Err(Error::Invalid(format!(
                    "a constraint may have at most {MAX_CONDITIONS} conditions once its ORs are multiplied out"
                )));
            }
        }
        Ok(any_of)
    }

    fn resolve_condition(&self, condition: &Condition<AppId>) -> Result<Condition, Error> {
        match condition.clone() {
            Condition::Attribute { name, .. } if name.is_empty() => {
                Err(Error::Invalid("a constraint on an attribute needs its name".into()))
            }
            Condition::Attribute { name, value, equal } => {
                text::bounded("an attribute's name", &name, MAX_ATTRIBUTE_BYTES)?;
                text::bounded("an attribute's value", &value, MAX_ATTRIBUTE_BYTES)?;
                // As in YARN, a name with no prefix is one that admins set.
                let name = if name.contains('/') { name } else { format!("rm.yarn.io/{name}") };
                Ok(Condition::Attribute { name, value, equal })
            }
            Condition::Tags(Cardinality { tag, owners, by_rack, min, max }) => {
                check_tag(&tag)?;
                let owners = match owners {
                    Owners::Own => Owners::Own,
                    Owners::Others => Owners::Others,
                    Owners::All => Owners::All,
                    Owners::App(id) => Owners::App(self.app(id)?.record.facts.sequence),
                    Owners::Tagged(tag) => check_tag(&tag).map(|()| Owners::Tagged(tag.to_ascii_lowercase()))?,
                };
                Ok(Condition::Tags(Cardinality { tag, owners, by_rack, min, max }))
            }
        }
    }
}

fn check_tag(tag: &str) -> Result<(), Error> {
    text::bounded("an allocation tag", tag, MAX_TAG_BYTES)?;
    match !tag.is_empty() && tag.bytes().all(|byte| byte.is_ascii_graphic()) {
        true => Ok(()),
        false => Err(Error::Invalid(format!("the allocation tag {tag:?} is not one word of printable ASCII"))),
    }
}

/// Why no node could ever meet all of these.
fn contradiction(all: &[Condition]) -> Option<String> {
    let scope = |it: &Cardinality| if it.by_rack { "rack" } else { "node" };
    all.iter().flat_map(|first| all.iter().map(move |second| (first, second))).find_map(|pair| match pair {
        // Whatever `needs` counts, `caps` counts too.
        (Condition::Tags(needs), Condition::Tags(caps))
            if needs.tag == caps.tag
                && (needs.owners == caps.owners || caps.owners == Owners::All)
                && (caps.by_rack || !needs.by_rack)
                && needs.min > caps.max =>
        {
            let (Cardinality { tag, min, .. }, max) = (needs, caps.max);
            Some(format!(
                "it needs {min} or more of {tag} on the {}, and at most {max} on the {}",
                scope(needs),
                scope(caps)
            ))
        }
        (
            Condition::Attribute { name, value, equal: true },
            Condition::Attribute { name: same, value: other, equal },
        ) if name == same && (value == other) != *equal => {
            Some(format!("{name} must be {value:?}, and must {}be {other:?}", if *equal { "" } else { "not " }))
        }
        _ => None,
    })
}
