//! Reads the placement rules. `admission` applies them.

use roxmltree::Node;

use super::xml::{Reader, elements};

pub struct Rule {
    pub source: Source,
    /// Whether it may name a queue that the file does not have.
    pub create: bool,
    /// Gives the parent of the queue, in place of root.
    pub parent: Option<Box<Rule>>,
}

/// Where a rule gets its queue's name.
#[derive(Clone, PartialEq, Eq)]
pub enum Source {
    Specified,
    User,
    PrimaryGroup,
    SecondaryGroup,
    Fixed(String),
    Reject,
}

impl Rule {
    /// Whether no submission gets past it.
    fn is_final(&self) -> bool {
        match self.source {
            Source::Reject => true,
            Source::Specified | Source::SecondaryGroup => false,
            _ => self.create && self.parent.as_ref().is_none_or(|parent| parent.is_final()),
        }
    }
}

/// The rules of a file that has none.
pub fn implied(create: bool, by_user: bool) -> Vec<Rule> {
    let rule = |source, create| Rule { source, create, parent: None };
    let (user, last) = (by_user.then(|| rule(Source::User, create)), rule(Source::Fixed("default".into()), true));
    [rule(Source::Specified, create)].into_iter().chain(user).chain([last]).collect()
}

pub fn read(reader: &mut Reader, policy: Node) -> Vec<Rule> {
    let mut rules: Vec<Rule> = Vec::new();
    for (_, element) in elements(policy) {
        if rules.last().is_some_and(Rule::is_final) {
            reader.warn(element, "no submission gets past the rule before this one");
        }
        rules.extend(read_rule(reader, element, false));
    }
    if !rules.iter().any(Rule::is_final) {
        reader.warn(policy, "a submission can get past every rule, and is then rejected");
    }
    rules
}

fn read_rule(reader: &mut Reader, element: Node, is_nested: bool) -> Option<Rule> {
    let (name, inner) = (element.attribute("name").unwrap_or_default(), elements(element).last());
    let source = match name {
        "specified" => Source::Specified,
        "user" | "nestedUserQueue" => Source::User,
        "primaryGroup" => Source::PrimaryGroup,
        "secondaryGroupExistingQueue" => Source::SecondaryGroup,
        "default" => Source::Fixed(element.attribute("queue").filter(|it| !it.is_empty()).unwrap_or("default").into()),
        "reject" => Source::Reject,
        _ => {
            let known =
                "specified, user, primaryGroup, secondaryGroupExistingQueue, nestedUserQueue, default or reject";
            reader.refuse(element, format!("a rule's name is {known}, not {name:?}"));
            return None;
        }
    };
    let takes_parent = matches!(source, Source::User | Source::PrimaryGroup | Source::SecondaryGroup) && !is_nested;
    let flaw = match inner {
        Some(_) if !takes_parent => "this rule cannot have one inside it",
        None if name == "nestedUserQueue" => "this needs a rule inside it, which names the parent queue",
        _ if is_nested && source == Source::Reject => "reject cannot name a parent queue",
        _ => {
            let create = element.attribute("create").is_none_or(|it| it.is_empty() || it.eq_ignore_ascii_case("true"));
            let parent = inner.and_then(|(_, inner)| read_rule(reader, inner, true)).map(Box::new);
            return Some(Rule { source, create, parent });
        }
    };
    reader.refuse(element, flaw);
    None
}
