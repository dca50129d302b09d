//! Changes of the scheduler's settings that come by a call. They lie over the files, and go through the same rebuild as
//! a change of those.

use std::collections::BTreeMap;

use heddle_config::{Config, Error};
use heddle_core::{Amendments, Cluster};

use crate::{Policies, Rebuild};

const STORE_KEY: &str = "yarn.scheduler.configuration.store.class";

fn takes_amendments(config: &Config) -> bool {
    config.text(STORE_KEY).is_some_and(|store| store != "file")
}

/// Gives a warning if any of the files' keys no longer counts.
pub(crate) fn apply(amendments: &Amendments, config: &mut Config) -> Option<Error> {
    let Amendments { settings, .. } = amendments;
    if !takes_amendments(config) || settings.is_empty() {
        return None;
    }
    config.set_all(settings.iter().map(|(key, value)| (key.as_str(), value.as_deref())));
    let cause =
        format!("{} keys have been changed by a call, and what the files say of them has no effect", settings.len());
    Some(config.error(STORE_KEY, cause))
}

impl Policies {
    /// The keys that a call may change, with their values in force.
    pub fn amendable_settings(&self) -> Result<BTreeMap<String, String>, heddle_core::Error> {
        let prefixes = self.amendable_prefixes()?;
        let entries = prefixes.iter().flat_map(|prefix| self.config.with_prefix(prefix));
        Ok(entries.map(|(key, entry)| (key.to_owned(), entry.value.clone())).collect())
    }

    /// Begins a refresh under `config`, with `amendments` in place of the cluster's. If it succeeds, the cluster has
    /// them. With `only_check`, all stays as it is even then.
    pub fn amend(
        &self,
        cluster: &Cluster,
        mut config: Config,
        amendments: Amendments,
        only_check: bool,
    ) -> Result<Box<Rebuild>, heddle_core::Error> {
        let prefixes = self.amendable_prefixes()?;
        let mut new_keys =
            amendments.settings.iter().filter(|(key, it)| cluster.amendments().settings.get(*key) != Some(it));
        let is_allowed =
            |key: &str| !key.contains(char::is_whitespace) && prefixes.iter().any(|it| key.starts_with(it));
        if let Some((key, _)) = new_keys.find(|(key, _)| !is_allowed(key)) {
            let prefixes = prefixes.join(", ");
            return Err(heddle_core::Error::Invalid(format!(
                "{key:?} is not among the scheduler's keys, under {prefixes}"
            )));
        }
        if !takes_amendments(&config) && !only_check {
            return Err(heddle_core::Error::Invalid(format!("queues come from files only, unless {STORE_KEY} is set")));
        }
        if config.with_prefix("heddle.queues.").next().is_some() {
            let cause = "the queues are in heddle.toml, whose keys would override the change; edit that file";
            return Err(heddle_core::Error::Invalid(cause.into()));
        }
        if !takes_amendments(&config) {
            config.set(STORE_KEY, "memory");
        }
        Ok(self.refresh_amended(cluster, config, &amendments).amending(amendments, only_check))
    }

    /// The groups of keys that only the scheduler, or the site's, reads. Single keys may be the manager's too.
    pub fn amendable_prefixes(&self) -> Result<Vec<String>, heddle_core::Error> {
        let scheduler = self.scheduler.as_ref();
        let scheduler =
            scheduler.ok_or_else(|| heddle_core::Error::Unavailable("the scheduler is being rebuilt".into()))?;
        let manifests = [scheduler.module(), scheduler.site_module()].into_iter().filter_map(|it| it.manifest.get());
        let is_own = |prefix: &&String| {
            prefix.ends_with('.') && (prefix.starts_with("yarn.scheduler.") || prefix.contains(".monitor."))
        };
        let mut prefixes = Vec::from_iter(manifests.flat_map(|it| &it.hadoop_prefixes).filter(is_own).cloned());
        prefixes.sort();
        prefixes.dedup();
        Ok(prefixes)
    }
}
