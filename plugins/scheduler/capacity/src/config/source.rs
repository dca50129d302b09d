//! The settings under one naming scheme, and typed reads of them.
//!
//! A *name* is a key as `capacity-scheduler.xml` has it, less `yarn.scheduler.capacity.`. Other `yarn.` keys are their
//! own names. A read never fails: it notes the problem and gives nothing, so that one pass finds every problem.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use heddle_plugin_sdk::{Invalid, Settings};

use super::nested;

pub const PREFIX: &str = "yarn.scheduler.capacity.";

pub struct Source {
    entries: BTreeMap<String, Entry>,
    /// Whether the queues come from `heddle.toml`, so that messages should name keys in its form.
    nested: bool,
    problems: RefCell<Vec<Problem>>,
}

struct Entry {
    /// The key as the operator wrote it.
    key: String,
    value: String,
    read: Cell<bool>,
}

pub struct Problem {
    pub fatal: bool,
    pub invalid: Invalid,
}

impl Source {
    pub fn new(settings: &Settings) -> Self {
        let mut source = Source { entries: BTreeMap::new(), nested: false, problems: RefCell::default() };
        let (hadoop, own): (Vec<_>, Vec<_>) = settings.entries().partition(|(key, _)| key.starts_with("yarn."));
        for (key, value) in hadoop {
            source.set(key.strip_prefix(PREFIX).unwrap_or(key).into(), key, value);
        }
        let mut children = nested::Children::default();
        for (key, value) in own {
            let name = key.strip_prefix(nested::PREFIX).map_or_else(|| key.into(), |rest| children.name_of(rest));
            source.set(name, key, value);
        }
        source.nested = !children.is_empty() && !source.entries.contains_key("root.queues");
        for (parent, names) in children.into_lists() {
            let name = format!("{parent}.queues");
            if !source.entries.contains_key(&name) {
                source.set(name, &nested::key_of(&parent), &names);
            }
        }
        source
    }

    pub fn set(&mut self, name: String, key: &str, value: &str) {
        self.entries.insert(name, Entry { key: key.into(), value: value.into(), read: Cell::new(false) });
    }

    /// The key under which the operator has set `name`, or would.
    pub fn key(&self, name: &str) -> String {
        match self.entries.get(name) {
            Some(entry) if !entry.key.is_empty() => entry.key.clone(),
            _ if name.starts_with("yarn.") => name.into(),
            _ if self.nested => nested::key_of(name),
            _ => format!("{PREFIX}{name}"),
        }
    }

    /// What follows `prefix` in each name that starts with it.
    pub fn names_under<'a>(&'a self, prefix: &str) -> Vec<&'a str> {
        self.entries.range(prefix.to_owned()..).map_while(|(name, _)| name.strip_prefix(prefix)).collect()
    }

    /// The names that hold a value which nothing has read.
    pub fn unread(&self) -> impl Iterator<Item = &str> {
        let unread = self.entries.iter().filter(|(_, entry)| !entry.read.get() && !entry.value.is_empty());
        unread.map(|(name, _)| name.as_str())
    }

    /// A view in which a property is looked for under each prefix in turn.
    pub fn scope(&self, prefixes: Vec<String>) -> Scope<'_> {
        Scope { source: self, prefixes }
    }

    pub fn global(&self) -> Scope<'_> {
        self.scope(vec![String::new()])
    }

    pub fn note(&self, fatal: bool, name: &str, message: impl Display) {
        self.problems.borrow_mut().push(Problem { fatal, invalid: Invalid::new(self.key(name), message) });
    }

    /// Runs `read`, and gives the problems that it met instead of keeping them.
    pub fn trial<T>(&self, read: impl FnOnce() -> T) -> (T, Vec<Problem>) {
        let earlier = self.problems.take();
        let value = read();
        (value, self.problems.replace(earlier))
    }

    pub fn keep(&self, problem: Problem) {
        self.problems.borrow_mut().push(problem);
    }

    /// Tells the host which keys were read and what was wrong with them.
    pub fn report(&self, settings: &mut Settings) {
        for entry in self.entries.values().filter(|entry| entry.read.get()) {
            settings.raw(&entry.key);
        }
        // A key that many queues inherit is read once for each.
        let mut seen = BTreeSet::new();
        for Problem { fatal, invalid } in self.problems.take() {
            match seen.insert((invalid.key.clone(), invalid.message.clone())) {
                true if fatal => settings.refuse(invalid),
                true => settings.warn(invalid.key, invalid.message),
                false => {}
            }
        }
    }
}

/// The properties of one queue, or the global ones.
pub struct Scope<'a> {
    pub source: &'a Source,
    prefixes: Vec<String>,
}

impl<'a> Scope<'a> {
    /// The name under which `property` is set, or else the one under the last prefix.
    pub fn name(&self, property: &str) -> String {
        let mut name = String::new();
        for prefix in &self.prefixes {
            name.clear();
            name.extend([prefix, property]);
            if self.source.entries.contains_key(&name) {
                break;
            }
        }
        name
    }

    /// What follows `head` in each property that starts with it.
    pub fn properties_under(&self, head: &str) -> BTreeSet<&'a str> {
        let mut properties = BTreeSet::new();
        for prefix in &self.prefixes {
            properties.extend(self.source.names_under(&format!("{prefix}{head}")));
        }
        properties
    }

    pub fn refuse(&self, property: &str, message: impl Display) {
        self.source.note(true, &self.name(property), message);
    }

    pub fn warn(&self, property: &str, message: impl Display) {
        self.source.note(false, &self.name(property), message);
    }

    /// The value with its spaces, which matter in ACLs and lists of labels.
    pub fn raw(&self, property: &str) -> Option<&'a str> {
        let entry = self.source.entries.get(&self.name(property))?;
        entry.read.set(true);
        Some(entry.value.as_str()).filter(|value| !value.is_empty())
    }

    pub fn text(&self, property: &str) -> Option<&'a str> {
        self.raw(property).map(str::trim).filter(|text| !text.is_empty())
    }

    pub fn list(&self, property: &str) -> Option<Vec<&'a str>> {
        Some(self.raw(property)?.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty()).collect())
    }

    pub fn parse<T>(&self, property: &str, parse: impl FnOnce(&'a str) -> Result<T, String>) -> Option<T> {
        parse(self.text(property)?).map_err(|cause| self.refuse(property, cause)).ok()
    }

    pub fn number(&self, property: &str) -> Option<f64> {
        self.parse(property, number)
    }

    pub fn integer(&self, property: &str) -> Option<i64> {
        self.parse(property, integer)
    }

    /// Hadoop takes the default for a flag that it cannot read, so that is only a warning.
    pub fn flag(&self, property: &str) -> Option<bool> {
        let text = self.text(property)?;
        let flag = text.to_ascii_lowercase().parse().ok();
        if flag.is_none() {
            self.warn(property, format!("{text:?} is neither true nor false, so the default applies"));
        }
        flag
    }
}

/// A number as Java reads one, which may end in `f` or `d`.
pub fn number(text: &str) -> Result<f64, String> {
    let digits = text.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(text);
    digits.parse().ok().filter(|number: &f64| number.is_finite()).ok_or_else(|| format!("{text:?} is not a number"))
}

pub fn integer(text: &str) -> Result<i64, String> {
    let hex = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"));
    hex.map_or_else(|| text.parse(), |digits| i64::from_str_radix(digits, 16))
        .map_err(|_| format!("{text:?} is not a whole number"))
}
