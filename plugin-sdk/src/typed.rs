//! Reads [`Settings`] into any type that serde can deserialize.

use std::collections::BTreeSet;
use std::fmt::Display;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};

use crate::{Invalid, Settings};

impl Settings {
    /// Reads the plugin's own settings as a struct. A field is a key, a nested struct or a map is the keys under
    /// `FIELD.`, and a list has commas between its items. An error names its key.
    ///
    /// ```
    /// use heddle_plugin_sdk::Settings;
    ///
    /// #[derive(serde::Deserialize)]
    /// #[serde(rename_all = "kebab-case")]
    /// struct Options {
    ///     max_wait_ms: u64,
    ///     #[serde(default)]
    ///     users: Vec<String>,
    /// }
    ///
    /// let options: Options = Settings::new([("max-wait-ms", "500")]).typed().unwrap();
    /// assert_eq!((options.max_wait_ms, options.users.len()), (500, 0));
    /// ```
    pub fn typed<T: DeserializeOwned>(&self) -> Result<T, Invalid> {
        T::deserialize(Place { settings: self, key: String::new(), item: None })
    }
}

impl de::Error for Invalid {
    fn custom<T: Display>(message: T) -> Self {
        Invalid::new("", message)
    }

    fn missing_field(field: &'static str) -> Self {
        Invalid::new(format!(".{field}"), "it must be set")
    }
}

/// A key and all beneath it, or one item of its list.
struct Place<'a> {
    settings: &'a Settings,
    key: String,
    item: Option<&'a str>,
}

impl<'a> Place<'a> {
    fn text(&self) -> &'a str {
        self.item.or_else(|| self.settings.text(&self.key)).unwrap_or("")
    }

    fn child(&self, name: &str) -> Place<'a> {
        let key = if self.key.is_empty() { name.into() } else { format!("{}.{name}", self.key) };
        Place { settings: self.settings, key, item: None }
    }

    /// The next word of each key beneath it.
    fn children(&self) -> BTreeSet<&'a str> {
        let prefix = self.child("").key;
        self.settings.keys().filter_map(|key| key.strip_prefix(&prefix)?.split('.').next()).collect()
    }

    fn is_set(&self) -> bool {
        !self.text().is_empty() || !self.children().is_empty()
    }

    /// Gives an error from serde its key. One that starts with a dot is a field of this place.
    fn blame<T>(&self, outcome: Result<T, Invalid>) -> Result<T, Invalid> {
        outcome.map_err(|error| match error.key.strip_prefix('.') {
            Some(field) => Invalid { key: self.child(field).key, ..error },
            None if error.key.is_empty() => Invalid { key: self.key.clone(), ..error },
            None => error,
        })
    }

    fn visit_children<'de, V: Visitor<'de>>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
        visitor: V,
    ) -> Result<V::Value, Invalid> {
        // All are looked at first, so that each counts as read even if an earlier one is refused.
        let set: Vec<_> = names.into_iter().map(|name| (name, self.child(name))).filter(|it| it.1.is_set()).collect();
        self.blame(visitor.visit_map(MapDeserializer::new(set.into_iter())))
    }
}

impl<'a> IntoDeserializer<'_, Invalid> for Place<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! parsed {
    ($($method:ident $visit:ident $expected:literal,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
            let text = self.text();
            let unusable = |_| Invalid::new(&self.key, format!("{text:?} is not {}", $expected));
            self.blame(visitor.$visit(text.to_ascii_lowercase().parse().map_err(unusable)?))
        }
    )*};
}

impl<'de> Deserializer<'de> for Place<'_> {
    type Error = Invalid;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        self.blame(visitor.visit_str(self.text()))
    }

    parsed! {
        deserialize_bool visit_bool "true or false",
        deserialize_i8 visit_i64 "a whole number",
        deserialize_i16 visit_i64 "a whole number",
        deserialize_i32 visit_i64 "a whole number",
        deserialize_i64 visit_i64 "a whole number",
        deserialize_u8 visit_u64 "a whole number of 0 or more",
        deserialize_u16 visit_u64 "a whole number of 0 or more",
        deserialize_u32 visit_u64 "a whole number of 0 or more",
        deserialize_u64 visit_u64 "a whole number of 0 or more",
        deserialize_f32 visit_f64 "a number",
        deserialize_f64 visit_f64 "a number",
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        if self.is_set() { visitor.visit_some(self) } else { visitor.visit_none() }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Invalid> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        let item = |item| Place { settings: self.settings, key: self.key.clone(), item: Some(item) };
        self.blame(visitor.visit_seq(SeqDeserializer::new(self.settings.list(&self.key).into_iter().map(item))))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        self.visit_children(self.children(), visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Invalid> {
        self.visit_children(fields.iter().copied(), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Invalid> {
        self.blame(visitor.visit_enum(self.text().into_deserializer()))
    }

    serde::forward_to_deserialize_any! {
        i128 u128 char str string bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::Deserialize;

    use super::*;

    #[derive(Debug, Default, Deserialize, PartialEq)]
    #[serde(default, rename_all = "kebab-case")]
    struct Options {
        max_count: u8,
        strict: bool,
        ports: Vec<u16>,
        mode: Option<Mode>,
        users: BTreeMap<String, User>,
    }

    #[derive(Debug, Deserialize, PartialEq)]
    #[serde(rename_all = "kebab-case")]
    enum Mode {
        Fast,
    }

    #[derive(Debug, Deserialize, PartialEq)]
    struct User {
        weight: f64,
        note: Option<String>,
    }

    #[test]
    fn keys_become_fields() {
        let pairs =
            [("max-count", " 7 "), ("strict", "TRUE"), ("ports", "1, 2"), ("mode", "fast"), ("users.al.weight", "0.5")];
        let users = [("al".into(), User { weight: 0.5, note: None })].into();
        let expected = Options { max_count: 7, strict: true, ports: vec![1, 2], mode: Some(Mode::Fast), users };
        assert_eq!(Settings::new(pairs).typed(), Ok(expected));
    }

    #[test]
    fn an_error_names_its_key() {
        for (key, value, blamed, cause) in [
            ("max-count", "many", "max-count", "not a whole number"),
            ("max-count", "256", "max-count", "256"),
            ("ports", "1,x", "ports", "\"x\""),
            ("mode", "slow", "mode", "fast"),
            ("users.al.note", "hi", "users.al.weight", "must be set"),
        ] {
            let error = Settings::new([(key, value)]).typed::<Options>().unwrap_err();
            assert!(error.key == blamed && error.message.contains(cause), "{key} = {value} gave {error}");
        }
    }

    #[test]
    fn every_field_is_declared_and_no_stray_key_is() {
        let settings = Settings::new([("strikt", "true")]);
        settings.typed::<Options>().unwrap();
        assert_eq!(settings.into_configured().used, ["max-count", "mode", "ports", "strict", "users"]);
    }
}
