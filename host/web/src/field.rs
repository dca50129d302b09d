//! Owns the reading of a JSON body, as loosely as YARN's parser reads it: a number may come as a string, and a list of
//! one as the item alone. An error names the field.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use serde_json::Value;

use crate::fault::{Fault, Result};
use crate::params::one_of;

/// A place in a body, which may hold nothing.
#[derive(Clone)]
pub struct Field<'a> {
    value: &'a Value,
    path: String,
}

impl<'a> Field<'a> {
    /// Some of YARN's versions want a body's fields wrapped in an object, under `wrapper`.
    pub fn root(body: &'a Value, wrapper: &str) -> Field<'a> {
        Field { value: body.get(wrapper).filter(|inner| inner.is_object()).unwrap_or(body), path: String::new() }
    }

    pub fn is_absent(&self) -> bool {
        self.value.is_null()
    }

    pub fn error(&self, cause: impl Display) -> Fault {
        Fault::bad_request(format_args!("{} {cause}", if self.path.is_empty() { "the body" } else { &self.path }))
    }

    pub fn get(&self, name: &str) -> Result<Field<'a>> {
        if !(self.value.is_object() || self.value.is_null() || self.value == "") {
            return Err(self.error("must be an object"));
        }
        let dot = if self.path.is_empty() { "" } else { "." };
        Ok(Field { value: &self.value[name], path: format!("{}{dot}{name}", self.path) })
    }

    pub fn required(self) -> Result<Field<'a>> {
        if self.is_absent() || self.value == "" { Err(self.error("is missing")) } else { Ok(self) }
    }

    /// Empty if it is absent.
    pub fn text(&self) -> Result<String> {
        match self.value {
            Value::Null => Ok(String::new()),
            Value::String(text) => Ok(text.clone()),
            Value::Bool(_) | Value::Number(_) => Ok(self.value.to_string()),
            Value::Array(_) | Value::Object(_) => Err(self.error("must be a string")),
        }
    }

    pub fn optional_text(&self) -> Result<Option<String>> {
        (!self.is_absent()).then(|| self.text()).transpose()
    }

    pub fn integer<T: FromStr>(&self) -> Result<Option<T>> {
        let wrong = || self.error(format_args!("must be a whole number within range, not {}", self.value));
        let text = self.optional_text().map_err(|_| wrong())?;
        text.map(|text| text.trim().trim_end_matches(".0").parse().map_err(|_| wrong())).transpose()
    }

    /// False if it is absent.
    pub fn flag(&self) -> Result<bool> {
        Ok(!self.is_absent() && self.word(&["true", "false"])? == "true")
    }

    pub fn word(&self, known: &[&'static str]) -> Result<&'static str> {
        one_of(&self.path, &self.clone().required()?.text()?, known).map_err(Fault::bad_request)
    }

    pub fn items(&self) -> Vec<Field<'a>> {
        match self.value {
            Value::Null => Vec::new(),
            Value::Array(items) => {
                let item = |(index, value)| Field { value, path: format!("{}[{index}]", self.path) };
                items.iter().enumerate().map(item).collect()
            }
            _ => vec![self.clone()],
        }
    }

    /// A map, which JAXB writes as `{"entry": [{"key": ..., "value": ...}]}`.
    pub fn map<T>(&self, read: impl Fn(Field<'a>) -> Result<T>) -> Result<BTreeMap<String, T>> {
        if self.value.as_object().is_some_and(|fields| fields.keys().any(|key| key != "entry")) {
            return Err(self.error(r#"must have the form {"entry": [{"key": ..., "value": ...}]}"#));
        }
        let pair = |entry: Field<'a>| Ok((entry.get("key")?.required()?.text()?, read(entry.get("value")?)?));
        self.get("entry")?.items().into_iter().map(pair).collect()
    }
}
