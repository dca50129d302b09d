//! The named texts that an operator gives to plugins. Storing them, and sending them to other daemons, is the manager's.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(crate) const MAX_NAME_BYTES: usize = 64;
const MAX_NAMES: usize = 64;
const MAX_TEXT_BYTES: usize = 512 << 10;
const MAX_TOTAL_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DataError {
    #[error(
        "{0:?} cannot name data: use 1 to {MAX_NAME_BYTES} letters, digits, `-`, `_` and `.`, and start with no dot"
    )]
    BadName(String),
    #[error("the data {name} has {bytes} bytes, and may have at most {MAX_TEXT_BYTES}")]
    TooLarge { name: String, bytes: usize },
    #[error("there is no room for the data {0}: there may be {MAX_NAMES} names, and {MAX_TOTAL_BYTES} bytes in all")]
    Full(String),
}

/// Each text with its version, by name.
type Texts = BTreeMap<String, (u64, Arc<str>)>;

#[derive(Default)]
pub struct Data {
    texts: Mutex<Texts>,
    /// Rises with each change. A text's version is the generation in which it was set.
    generation: AtomicU64,
}

fn check(texts: &Texts, name: &str, text: &str) -> Result<(), DataError> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if !is_plain || name.starts_with('.') || !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Err(DataError::BadName(name.chars().take(2 * MAX_NAME_BYTES).collect()));
    }
    if text.len() > MAX_TEXT_BYTES {
        return Err(DataError::TooLarge { name: name.into(), bytes: text.len() });
    }
    let others = || texts.iter().filter(|(other, _)| *other != name).map(|(_, (_, text))| text.len());
    if others().count() >= MAX_NAMES || others().sum::<usize>() + text.len() > MAX_TOTAL_BYTES {
        return Err(DataError::Full(name.into()));
    }
    Ok(())
}

impl Data {
    pub const MAX_TEXT_BYTES: usize = MAX_TEXT_BYTES;

    /// Plugins get the text without a byte order mark, and with plain line breaks. The same text again is no change.
    pub fn set(&self, name: &str, text: &str) -> Result<(), DataError> {
        let mut texts = self.texts();
        check(&texts, name, text)?;
        self.put(&mut texts, name, text);
        Ok(())
    }

    /// Fails as [`Data::set`] would, and changes nothing.
    pub fn check(&self, name: &str, text: &str) -> Result<(), DataError> {
        check(&self.texts(), name, text)
    }

    /// Says whether there was such data.
    pub fn remove(&self, name: &str) -> bool {
        let mut texts = self.texts();
        texts.remove(name).map(|_| self.next_generation()).is_some()
    }

    /// For a set that was checked when it was made, such as one from the store.
    pub fn replace_all(&self, all: impl IntoIterator<Item = (String, String)>) {
        let (all, mut texts) = (BTreeMap::from_iter(all), self.texts());
        let count = texts.len();
        texts.retain(|name, _| all.contains_key(name));
        if texts.len() < count {
            self.next_generation();
        }
        all.iter().for_each(|(name, text)| self.put(&mut texts, name, text));
    }

    pub fn get(&self, name: &str) -> Option<Arc<str>> {
        self.versioned(name).map(|(_, text)| text)
    }

    /// Sorted by name.
    pub fn list(&self) -> Vec<(String, Arc<str>)> {
        self.texts().iter().map(|(name, (_, text))| (name.clone(), text.clone())).collect()
    }

    pub(crate) fn versioned(&self, name: &str) -> Option<(u64, Arc<str>)> {
        self.texts().get(name).cloned()
    }

    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(Ordering::SeqCst)
    }

    fn put(&self, texts: &mut Texts, name: &str, text: &str) {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text).replace("\r\n", "\n");
        if texts.get(name).is_none_or(|(_, old)| **old != text) {
            texts.insert(name.into(), (self.next_generation(), text.into()));
        }
    }

    /// Call it while the texts are locked, so that whoever sees the new generation finds the change.
    fn next_generation(&self) -> u64 {
        self.generation.fetch_add(1, Ordering::SeqCst) + 1
    }

    fn texts(&self) -> MutexGuard<'_, Texts> {
        self.texts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_another_text_is_a_change() {
        let data = Data::default();
        data.set("prices", "a 1\nb 2\n").unwrap();
        let generation = data.generation();
        data.set("prices", "\u{feff}a 1\r\nb 2\r\n").unwrap();
        data.replace_all([("prices".to_owned(), "a 1\nb 2\n".to_owned())]);
        assert!(!data.remove("absent"));
        assert_eq!(data.generation(), generation);
        data.replace_all([]);
        assert!(data.generation() > generation && data.get("prices").is_none());
    }

    #[test]
    fn what_is_past_a_limit_is_refused() {
        let (data, largest) = (Data::default(), "x".repeat(MAX_TEXT_BYTES));
        for name in ["", "a/b", "..", &"n".repeat(MAX_NAME_BYTES + 1)] {
            assert!(matches!(data.set(name, ""), Err(DataError::BadName(_))), "{name}");
        }
        assert!(matches!(data.set("large", &format!("{largest}x")), Err(DataError::TooLarge { .. })));
        (0..MAX_TOTAL_BYTES / MAX_TEXT_BYTES).for_each(|name| data.set(&name.to_string(), &largest).unwrap());
        assert_eq!(data.set("more", "x"), Err(DataError::Full("more".into())));
        assert_eq!(data.set("0", &largest.replace('x', "y")), Ok(()));
    }
}
