//! What a plugin carries for those who consider installing it: its licence, its source, and its settings. They go from
//! `plugin.toml` into custom sections of the component, so its digest and its signature cover them.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use anyhow::{Context, anyhow, ensure};
use serde::{Deserialize, Serialize};

use crate::component::{Outline, append_section};

/// These two have the names that `wasm-tools metadata` reads.
const LICENSE_SECTION: &str = "licenses";
const SOURCE_SECTION: &str = "source";
/// It holds the `[settings]` table, as TOML.
const SETTINGS_SECTION: &str = "heddle-settings-v1";
const MAX_SECTION_BYTES: usize = 256 << 10;
const MAX_LINE_BYTES: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct About {
    /// An SPDX expression.
    pub license: Option<String>,
    /// Where its source code is.
    pub source: Option<String>,
    pub settings: BTreeMap<String, Setting>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Setting {
    #[serde(rename = "type")]
    pub value_type: ValueType,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<toml::Value>,
    pub meaning: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ValueType {
    Text,
    Integer,
    Number,
    Boolean,
    List,
}

#[derive(Deserialize, Serialize)]
struct SettingsSection {
    settings: BTreeMap<String, Setting>,
}

impl ValueType {
    fn admits(self, value: &toml::Value) -> bool {
        match self {
            ValueType::Text => value.is_str(),
            ValueType::Integer => value.is_integer(),
            ValueType::Number => value.is_integer() || value.as_float().is_some_and(f64::is_finite),
            ValueType::Boolean => value.is_bool(),
            ValueType::List => value.is_array(),
        }
    }
}

impl Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            ValueType::Text => "text",
            ValueType::Integer => "integer",
            ValueType::Number => "number",
            ValueType::Boolean => "boolean",
            ValueType::List => "list",
        })
    }
}

impl About {
    /// What a component says. It need not have been built by Heddle, and may say nothing.
    pub(crate) fn read(outline: &Outline) -> anyhow::Result<About> {
        let text = |name: &str| {
            let Some(content) = outline.section(name) else { return Ok(None) };
            ensure!(content.len() <= MAX_SECTION_BYTES, "its section {name} is over {} KiB", MAX_SECTION_BYTES >> 10);
            str::from_utf8(content).map(Some).with_context(|| format!("its section {name} is not text"))
        };
        let settings = text(SETTINGS_SECTION)?.map(toml::from_str::<SettingsSection>).transpose();
        let settings = settings.map_err(|cause| anyhow!("its section {SETTINGS_SECTION}: {}", cause.message()))?;
        let about = About {
            license: text(LICENSE_SECTION)?.map(Into::into),
            source: text(SOURCE_SECTION)?.map(Into::into),
            settings: settings.map(|section| section.settings).unwrap_or_default(),
        };
        about.check().map(|()| about)
    }

    pub(crate) fn check(&self) -> anyhow::Result<()> {
        for (key, text) in [("license", &self.license), ("source", &self.source)] {
            let is_line = |text: &String| text.len() <= MAX_LINE_BYTES && !text.contains(char::is_control);
            ensure!(text.as_ref().is_none_or(is_line), "{key}: it must be one line of at most {MAX_LINE_BYTES} bytes");
        }
        for (key, Setting { value_type, default, meaning }) in &self.settings {
            ensure!(!meaning.trim().is_empty(), "settings.{key}: its meaning is empty");
            if let Some(default) = default {
                ensure!(
                    value_type.admits(default),
                    "settings.{key}: the default {default} is not of the type {value_type}"
                );
            }
        }
        let size = self.settings_text()?.len();
        ensure!(size <= MAX_SECTION_BYTES, "settings: they take more than {} KiB", MAX_SECTION_BYTES >> 10);
        Ok(())
    }

    pub(crate) fn append_to(&self, component: &mut Vec<u8>) -> anyhow::Result<()> {
        for (name, text) in [(LICENSE_SECTION, &self.license), (SOURCE_SECTION, &self.source)] {
            if let Some(text) = text {
                append_section(component, name, text.as_bytes());
            }
        }
        if !self.settings.is_empty() {
            append_section(component, SETTINGS_SECTION, self.settings_text()?.as_bytes());
        }
        Ok(())
    }

    fn settings_text(&self) -> anyhow::Result<String> {
        Ok(toml::to_string(&SettingsSection { settings: self.settings.clone() })?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EMPTY_COMPONENT: &[u8] = b"\0asm\x0d\0\x01\0";

    #[test]
    fn a_component_gives_back_what_was_put_into_it() {
        let setting = |value_type, default| Setting { value_type, default, meaning: "Long. ".repeat(50) };
        let about = About {
            license: Some("MIT OR Apache-2.0".into()),
            source: Some("https://example.com/mine".into()),
            settings: BTreeMap::from([
                ("a.b".to_owned(), setting(ValueType::List, Some(vec!["名前"].into()))),
                ("c".to_owned(), setting(ValueType::Number, None)),
            ]),
        };
        let mut component = EMPTY_COMPONENT.to_vec();
        assert_eq!(About::read(&Outline::of(&component).unwrap()).unwrap(), About::default());
        about.append_to(&mut component).unwrap();
        assert_eq!(About::read(&Outline::of(&component).unwrap()).unwrap(), about);
    }
}
