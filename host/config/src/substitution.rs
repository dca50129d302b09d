//! Owns `${...}` variables, replaced in the order and with the limit of Hadoop's `Configuration.substituteVars`.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ops::Range;

use crate::config::Entry;
use crate::deprecated::current_name;
use crate::java_properties;

const MAX_REPLACEMENTS: usize = 20;
/// How much text variables may copy into all the values of a config together.
const MAX_COPIED_MIB: usize = 64;

/// Why a value was left as written.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unexpanded {
    #[error("left as written, since ${{{0}}} refers to itself")]
    SelfReference(String),
    #[error("left as written, since its variables form a cycle or need more than {MAX_REPLACEMENTS} replacements")]
    TooManyReplacements,
    #[error("left as written, since the config's variables expand to more than {MAX_COPIED_MIB} MiB")]
    TooLarge,
}

/// One pass over a config's values.
pub(crate) struct Expander<'a> {
    written: &'a BTreeMap<String, Entry>,
    copied_bytes: usize,
    /// The keys that some other key's value has used.
    pub used: BTreeSet<String>,
}

impl<'a> Expander<'a> {
    pub fn new(written: &'a BTreeMap<String, Entry>) -> Self {
        Expander { written, copied_bytes: 0, used: BTreeSet::new() }
    }

    /// Replaces the leftmost variable until none is left. An unknown one stays as text, as does all that follows it.
    pub fn expand(&mut self, key: &str, value: &str) -> Result<String, Unexpanded> {
        let mut text = value.to_owned();
        let mut replacements = 0;
        while let Some(span) = leftmost_variable(&text) {
            if self.copied_bytes > MAX_COPIED_MIB << 20 {
                return Err(Unexpanded::TooLarge);
            }
            let variable = &text[span.clone()];
            let name = &variable["${".len()..variable.len() - "}".len()];
            let Some(replacement) = self.look_up(name, key) else { break };
            self.copied_bytes += replacement.len();
            if replacement.contains(variable) {
                return Err(Unexpanded::SelfReference(name.to_owned()));
            }
            if replacements == MAX_REPLACEMENTS {
                return Err(Unexpanded::TooManyReplacements);
            }
            replacements += 1;
            text.replace_range(span, &replacement);
        }
        Ok(text)
    }

    fn look_up(&mut self, name: &str, for_key: &str) -> Option<String> {
        let outside = name.strip_prefix("env.").map_or_else(|| java_properties::get(name), from_environment);
        if outside.is_some() {
            return outside;
        }
        let key = current_name(name);
        let Some(entry) = self.written.get(key) else {
            // The one value of `core-default.xml` that site files routinely build on.
            return (key == "hadoop.tmp.dir").then(|| "/tmp/hadoop-${user.name}".to_owned());
        };
        if key != for_key {
            self.used.insert(key.to_owned());
        }
        Some(entry.value.clone())
    }
}

/// `NAME`, `NAME-default` (if unset) or `NAME:-default` (if unset or empty).
fn from_environment(expression: &str) -> Option<String> {
    let Some((name, default)) = expression.split_once('-') else { return env::var(expression).ok() };
    let value = match name.strip_suffix(':') {
        Some(name) => env::var(name).ok().filter(|value| !value.is_empty()),
        None => env::var(name).ok(),
    };
    Some(value.unwrap_or_else(|| default.to_owned()))
}

/// The first `${name}`. A name holds no space and no `$`, so of nested variables this finds the inner one.
fn leftmost_variable(text: &str) -> Option<Range<usize>> {
    text.match_indices("${").find_map(|(start, opening)| {
        let name_start = start + opening.len();
        let end = name_start + text[name_start..].find(['}', '$', ' '])?;
        (end > name_start && text[end..].starts_with('}')).then_some(start..end + 1)
    })
}
