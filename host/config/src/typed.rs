//! Owns the typed reads of a [`Config`]. Each trims the value, takes an empty one as unset, and marks the key as read.
//! A default is returned as given, even if it lies outside the range.

use std::fmt::Display;
use std::num::{IntErrorKind, ParseIntError};
use std::ops::RangeInclusive;
use std::path::PathBuf;

use crate::config::Config;
use crate::error::{Error, quoted};
use crate::file_uri;

impl Config {
    /// The trimmed value, or `None` if it is unset or blank.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.raw(key).map(str::trim).filter(|text| !text.is_empty())
    }

    /// The items between commas and newlines, trimmed, without the empty ones.
    pub fn list(&self, key: &str) -> Vec<String> {
        let items = self.text(key).unwrap_or_default().split([',', '\n']);
        items.map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    /// `true` or `false`, in any case. Anything else is an error, where Hadoop would silently use the default.
    pub fn flag(&self, key: &str, default: bool) -> Result<bool, Error> {
        self.ask(key, Some(&default));
        let Some(text) = self.text(key) else { return Ok(default) };
        text.to_ascii_lowercase().parse().map_err(|_| self.unexpected(key, text, "true or false"))
    }

    /// A whole number within `range`, in decimal or `0x` hexadecimal, with an optional sign.
    pub fn integer(&self, key: &str, default: i64, range: RangeInclusive<i64>) -> Result<i64, Error> {
        self.ask(key, Some(&default));
        let Some(text) = self.text(key) else { return Ok(default) };
        match parse_integer(text) {
            Ok(integer) if range.contains(&integer) => Ok(integer),
            Err(cause) if matches!(cause.kind(), IntErrorKind::PosOverflow | IntErrorKind::NegOverflow) => {
                Err(self.unexpected(key, text, format!("a whole number from {} to {}", range.start(), range.end())))
            }
            _ => Err(self.unexpected(key, text, describe("a whole number", range, i64::MIN..=i64::MAX))),
        }
    }

    /// A finite number within `range`. As in Java, it may end in `f` or `d`.
    pub fn number(&self, key: &str, default: f64, range: RangeInclusive<f64>) -> Result<f64, Error> {
        self.ask(key, Some(&default));
        let Some(text) = self.text(key) else { return Ok(default) };
        match text.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(text).parse::<f64>() {
            Ok(number) if number.is_finite() && range.contains(&number) => Ok(number),
            _ => Err(self.unexpected(key, text, describe("a number", range, f64::MIN..=f64::MAX))),
        }
    }

    /// A path or a `file:` URI. A relative one starts at the config folder, if there is one. It need not exist.
    pub fn path(&self, key: &str) -> Option<PathBuf> {
        Some(self.resolve(self.text(key)?))
    }

    /// Each item of a list, read as [`Config::path`] reads a value.
    pub fn paths(&self, key: &str) -> Vec<PathBuf> {
        self.list(key).iter().map(|item| self.resolve(item)).collect()
    }

    fn resolve(&self, text: &str) -> PathBuf {
        let path = file_uri::to_path(text);
        match self.dir() {
            Some(dir) => dir.join(path),
            None => path,
        }
    }

    fn unexpected(&self, key: &str, text: &str, expected: impl Display) -> Error {
        let advice = if text.contains("${") { "; a variable in it has no value" } else { "" };
        self.error(key, format!("expected {expected}, not {}{advice}", quoted(text)))
    }
}

fn parse_integer(text: &str) -> Result<i64, ParseIntError> {
    match text.split_once("0x").or_else(|| text.split_once("0X")) {
        Some((sign @ ("" | "+" | "-"), digits)) if !digits.starts_with(['+', '-']) => {
            i64::from_str_radix(&format!("{sign}{digits}"), 16)
        }
        _ => text.parse(),
    }
}

/// Names a kind of number with its bounds, leaving out those that only the type sets.
fn describe<T: Display + PartialOrd>(kind: &str, range: RangeInclusive<T>, widest: RangeInclusive<T>) -> String {
    let (low, high) = range.into_inner();
    match (low > *widest.start(), high < *widest.end()) {
        (true, true) => format!("{kind} from {low} to {high}"),
        (true, false) => format!("{kind} of at least {low}"),
        (false, true) => format!("{kind} of at most {high}"),
        (false, false) => kind.to_owned(),
    }
}
