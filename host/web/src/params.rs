//! Owns the reading of a URL's query. As in YARN, a parameter with an empty value is not there, and an unknown one is
//! no error.

use axum::http::Uri;

use crate::fault::{Fault, Result};

const MAX_SEARCH_CHARS: usize = 256;

pub struct Params(Vec<(String, String)>);

impl Params {
    pub fn of(uri: &Uri) -> Params {
        let pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned();
        Params(pairs.filter(|(_, value)| !value.is_empty()).collect())
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// The items of a parameter that may be repeated, and may have commas. They are in lower case, sorted and distinct.
    pub fn list(&self, name: &str) -> Vec<String> {
        let items = self.0.iter().filter(|(key, _)| key == name).flat_map(|(_, value)| value.split(','));
        let mut items: Vec<_> = items.map(|item| item.trim().to_lowercase()).filter(|item| !item.is_empty()).collect();
        items.sort_unstable();
        items.dedup();
        items
    }

    /// What someone has typed into a search field, or nothing.
    pub fn search(&self, name: &str) -> Result<&str> {
        match self.text(name).unwrap_or_default().trim() {
            text if text.chars().count() <= MAX_SEARCH_CHARS => Ok(text),
            _ => Err(Fault::bad_request(format_args!("{name} may have {MAX_SEARCH_CHARS} characters"))),
        }
    }

    /// A link to the same path with these changes. An empty value takes a parameter away.
    pub fn with(&self, changes: &[(&str, &str)]) -> String {
        let kept = self.0.iter().filter(|(key, _)| changes.iter().all(|(name, _)| name != key));
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(kept).extend_pairs(changes.iter().filter(|(_, value)| !value.is_empty()));
        format!("?{}", query.finish())
    }

    pub fn integer(&self, name: &str) -> Result<Option<i64>> {
        let parsed = self.text(name).map(|text| text.trim().parse()).transpose();
        parsed.map_err(|_| Fault::bad_request(format_args!("{name} value must be a number!")))
    }
}

/// The one among `known` that `word` is, in any case.
pub fn one_of(what: &str, word: &str, known: &[&'static str]) -> Result<&'static str, String> {
    let found = known.iter().find(|name| name.eq_ignore_ascii_case(word.trim()));
    found.copied().ok_or_else(|| format!("Invalid {what} {word} specified. It should be one of [{}]", known.join(", ")))
}
