//! Owns the text that admins give to plugins: its records, and what an agent lacks of it. The runtime sets its limits.
//!
//! The record `plugin-data:NAME` is one byte with [`FORMAT`], and then a `heddle.v1.PluginData`.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, ensure};
use heddle_manager_core::Command;
use heddle_proto::v1::{self, plugin_delivery};
use heddle_runtime::Runtime;
use heddle_store::Records;
use prost::Message as _;

use super::damaged;
use crate::api::Action;
use crate::event_loop::Message;
use crate::{Error, Handle, Result, User};

pub const RECORD_PREFIX: &str = "plugin-data:";
const FORMAT: u8 = 1;

/// All the data, by name. A copy shares the texts.
#[derive(Clone, Default)]
pub struct DataSet(BTreeMap<String, Arc<v1::PluginData>>);

fn without_text(data: &v1::PluginData) -> v1::PluginData {
    v1::PluginData { name: data.name.clone(), user: data.user.clone(), text: String::new(), ..*data }
}

fn no_such(name: &str) -> Error {
    Error::not_found(format!("there is no data named {name:.200}; see `heddle plugin data list`"))
}

impl DataSet {
    pub fn restore(records: &Records) -> anyhow::Result<DataSet> {
        let mut set = DataSet::default();
        for (record, bytes) in records {
            let Some(name) = record.strip_prefix(RECORD_PREFIX) else { continue };
            let (&format, bytes) = bytes.split_first().with_context(|| damaged(record))?;
            ensure!(format <= FORMAT, "its record {record} has format {format}, from a newer Heddle");
            let data = v1::PluginData::decode(bytes).with_context(|| damaged(record))?;
            ensure!(data.name == name && data.size_bytes == data.text.len() as u64, damaged(record));
            set.0.insert(name.into(), Arc::new(data));
        }
        Ok(set)
    }

    /// Has the plugins of `runtime` see this data and no other.
    pub fn give_to(&self, runtime: &Runtime) {
        runtime.data().replace_all(self.0.values().map(|data| (data.name.clone(), data.text.clone())));
    }

    /// What brings a daemon up to date that holds these versions.
    pub fn changes_from(&self, held: &BTreeMap<String, u64>) -> Vec<plugin_delivery::Data> {
        let mut changes = Vec::new();
        for name in held.keys().filter(|name| !self.0.contains_key(*name)) {
            changes.push(plugin_delivery::Data { name: name.clone(), version: 0, text: None });
        }
        for (name, data) in self.0.iter().filter(|(name, data)| held.get(*name) != Some(&data.version)) {
            let text = Some(data.text.clone());
            changes.push(plugin_delivery::Data { name: name.clone(), version: data.version, text });
        }
        changes
    }
}

impl Handle {
    /// Returns once it is stored. The same text again changes nothing, not even the version.
    pub(crate) async fn set_plugin_data(&self, user: User<'_>, name: String, text: String) -> Result<v1::PluginData> {
        let action = Action::new("SetPluginData", format!("{name:.200}, {} bytes", text.len()));
        let (handle, by) = (self.clone(), user.name()?.to_owned());
        let set = async move {
            let _alone = handle.0.changing_data.lock().await;
            let set = handle.0.plugin_data.get();
            handle.0.runtime.data().check(&name, &text).map_err(Error::invalid)?;
            let old = set.0.get(&name);
            if let Some(same) = old.filter(|old| old.text == text) {
                return Ok(without_text(same));
            }
            // By the clock, so that data that is removed and set again, or restored, never has an earlier text's version.
            let changed = heddle_transport::now_ms();
            let version = old.map_or(changed, |old| changed.max(old.version + 1));
            let size_bytes = text.len() as u64;
            let data = v1::PluginData { name: name.clone(), version, size_bytes, changed, user: by, text };
            let summary = without_text(&data);
            handle.change_data(name, Some(data)).await.map(|()| summary)
        };
        self.as_admin(user, action, to_the_end(set)).await
    }

    pub(crate) async fn remove_plugin_data(&self, user: User<'_>, name: String) -> Result<()> {
        let (action, handle) = (Action::new("RemovePluginData", format!("{name:.200}")), self.clone());
        let remove = async move {
            let _alone = handle.0.changing_data.lock().await;
            if !handle.0.plugin_data.get().0.contains_key(&name) {
                return Err(no_such(&name));
            }
            handle.change_data(name, None).await
        };
        self.as_admin(user, action, to_the_end(remove)).await
    }

    pub(crate) async fn plugin_data(&self, user: User<'_>, name: &str) -> Result<v1::PluginData> {
        self.check_admin(user, "GetPluginData").await?;
        self.0.plugin_data.get().0.get(name).map(|data| v1::PluginData::clone(data)).ok_or_else(|| no_such(name))
    }

    /// Without the texts.
    pub async fn list_plugin_data(&self, user: User<'_>) -> Result<Vec<v1::PluginData>> {
        self.check_admin(user, "ListPluginData").await?;
        Ok(self.0.plugin_data.get().0.values().map(|data| without_text(data)).collect())
    }

    /// The caller holds `changing_data`. Agents are not woken: their next heartbeats spread the cost.
    async fn change_data(&self, name: String, data: Option<v1::PluginData>) -> Result<()> {
        let record = data.as_ref().map(|data| [vec![FORMAT], data.encode_to_vec()].concat());
        self.exchange(|reply| Message::Store(vec![(format!("{RECORD_PREFIX}{name}"), record)], reply)).await?;
        let mut set = DataSet::clone(&self.0.plugin_data.get());
        match data {
            Some(data) => {
                self.0.runtime.data().set(&name, &data.text).map_err(Error::invalid)?;
                set.0.insert(name, Arc::new(data));
            }
            None => {
                self.0.runtime.data().remove(&name);
                set.0.remove(&name);
            }
        }
        self.0.plugin_data.set(set);
        // Any command makes the loop take a step, in which the plugins' kept answers are found to be stale.
        self.call::<bool>(Command::Probe).await.map(drop)
    }
}

/// Does `work` in a task of its own, since what is stored must be put in force even if the caller goes away.
async fn to_the_end<R: Send + 'static>(work: impl Future<Output = Result<R>> + Send + 'static) -> Result<R> {
    tokio::spawn(work).await.map_err(Error::internal)?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_is_sent_only_what_it_lacks() {
        let held = [("d0", 7), ("d1", 6), ("gone", 7)].map(|(name, version)| (name.to_owned(), version));
        let data = Arc::new(v1::PluginData { version: 7, text: "x".into(), ..Default::default() });
        let changes =
            DataSet(["d0", "d1", "d2"].map(|name| (name.to_owned(), data.clone())).into()).changes_from(&held.into());
        let changes = Vec::from_iter(changes.iter().map(|it| (it.name.as_str(), it.text.as_deref())));
        assert_eq!(changes, [("gone", None), ("d1", Some("x")), ("d2", Some("x"))]);
    }

    #[test]
    fn a_record_that_is_damaged_or_from_a_newer_release_is_named() {
        for (bytes, cause) in [(vec![], "damaged"), (vec![FORMAT, 0xff], "damaged"), (vec![FORMAT + 1], "newer")] {
            let error = DataSet::restore(&[("plugin-data:feed".to_owned(), bytes)].into()).err().unwrap().to_string();
            assert!(error.contains("plugin-data:feed") && error.contains(cause), "{error}");
        }
    }
}
