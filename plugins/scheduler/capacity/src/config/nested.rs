//! Translates `heddle.toml`'s `[queues]` table, in which a queue is a table under its parent's, to Hadoop's names.

use std::collections::{BTreeMap, BTreeSet};

use super::keys;

pub const PREFIX: &str = "queues.";

/// The child queues that the tables seen so far imply, by their parent's path.
#[derive(Default)]
pub struct Children(BTreeMap<String, BTreeSet<String>>);

impl Children {
    /// The name for a key of the `[queues]` table. Takes note of the queues on its way.
    pub fn name_of(&mut self, key: &str) -> String {
        if keys::is_global(key) {
            return key.into();
        }
        let key = key.strip_prefix("root.").unwrap_or(key);
        // A misspelt property must not bring a queue into being.
        if let Some((queues, _)) = keys::split(key) {
            let mut parent = String::from("root");
            for name in queues.split('.').take_while(|name| !matches!(*name, "" | "*")) {
                self.0.entry(parent.clone()).or_default().insert(name.into());
                parent.extend([".", name]);
            }
        }
        format!("root.{key}")
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each parent's path, with the value that its `queues` property would have.
    pub fn into_lists(self) -> impl Iterator<Item = (String, String)> {
        self.0.into_iter().map(|(parent, names)| (parent, Vec::from_iter(names).join(",")))
    }
}

/// The key in the `[queues]` table that has this name.
pub fn key_of(name: &str) -> String {
    if name == "root" { "queues".into() } else { format!("{PREFIX}{}", name.strip_prefix("root.").unwrap_or(name)) }
}
