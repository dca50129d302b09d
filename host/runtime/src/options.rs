//! What the operator has set for one plugin: its limits, its grants, and the settings that it is handed.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use heddle_config::{Config, Error};

use crate::Kind;
use crate::bindings::plugin::{Configured, Manifest, Severity};
use crate::bindings::types::Setting;
use crate::module::{Declared, Module};
use crate::sandbox::one_line;
use crate::site::ZONE_KEY;

const MAX_NOTES: usize = 1000;

/// Everything that is wrong with a config folder's plugins or their settings. Displays one problem on each line.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Refused(pub Vec<Error>);

impl Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Error::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        Refused(vec![error])
    }
}

impl Refused {
    pub(crate) fn by(module: &Module, cause: impl Display) -> Refused {
        module.refuse(cause.to_string());
        Error::new(None, None, format!("{module}: {cause}")).into()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub deadline_ms: u64,
    pub memory_mb: usize,
    /// For one reply, or the arguments of one call to the host.
    pub reply_mb: usize,
    pub log_lines_per_s: u32,
    /// 0 for none.
    pub watchdog_ms: u64,
    /// 0 for none.
    pub slow_turn_ms: u64,
}

pub(crate) struct Options<'a> {
    config: &'a Config,
    module: &'a Module,
    /// `heddle.plugins.KIND.NAME.`
    prefix: String,
    /// From each key as the plugin sees it to the key in the config.
    sources: BTreeMap<String, String>,
}

/// What an instance was let in with.
#[derive(Default)]
pub(crate) struct Accepted {
    pub grants: Vec<String>,
    pub warnings: Vec<Error>,
}

/// A grant that ends in `:*` stands for any of its kind.
fn covers(grant: &str, need: &str) -> bool {
    grant == need || (grant.ends_with(":*") && need.starts_with(&grant[..grant.len() - 1]))
}

/// Whether a key's last word says that its value is a secret. Earlier words may be the names of queues.
pub(crate) fn looks_secret(key: &str) -> bool {
    let word = key.rsplit('.').next().unwrap_or(key).to_ascii_lowercase();
    ["password", "passphrase", "secret", "credential", "access-key", "token"].iter().any(|hint| word.contains(hint))
}

impl<'a> Options<'a> {
    pub fn new(config: &'a Config, module: &'a Module) -> Self {
        let prefix = format!("heddle.plugins.{}.{}.", module.kind, module.name);
        Options { config, module, prefix, sources: BTreeMap::new() }
    }

    pub fn limits(&self) -> Result<Limits, Error> {
        let is_scheduler = self.module.kind == Kind::Scheduler;
        let read = |name, default, range| self.config.integer(&format!("{}{name}", self.prefix), default, range);
        Ok(Limits {
            deadline_ms: read("deadline-ms", 1000, 1..=600_000)? as u64,
            memory_mb: read("memory-mb", if is_scheduler { 512 } else { 64 }, 1..=4096)? as usize,
            reply_mb: read("reply-mb", 32, 1..=1024)? as usize,
            log_lines_per_s: read("log-lines-per-s", 100, 0..=1_000_000)? as u32,
            watchdog_ms: if is_scheduler { read("watchdog-ms", 30_000, 0..=86_400_000)? as u64 } else { 0 },
            slow_turn_ms: if is_scheduler { read("slow-turn-ms", 100, 0..=600_000)? as u64 } else { 0 },
        })
    }

    /// `extra` come from the scheduler, for an order plugin, and override the operator's own.
    pub fn settings(&mut self, manifest: &Manifest, extra: &[(String, String)]) -> Vec<Setting> {
        let hadoop = manifest.hadoop_prefixes.iter().filter(|prefix| prefix.starts_with("yarn."));
        let own = format!("{}settings.", self.prefix);
        // Each prefix in the config, with how much of it is taken off.
        let mut prefixes: Vec<_> = hadoop.map(|prefix| (prefix.as_str(), 0)).collect();
        let sees_queues = matches!(self.module.kind, Kind::Scheduler | Kind::Placement);
        prefixes.extend(sees_queues.then_some(("heddle.queues.", "heddle.".len())));
        prefixes.push((&own, own.len()));

        let mut values = BTreeMap::new();
        for (prefix, cut) in prefixes {
            for (key, entry) in self.config.with_prefix(prefix).filter(|(key, _)| cut > 0 || !looks_secret(key)) {
                self.sources.insert(key[cut..].into(), key.into());
                values.insert(key[cut..].to_owned(), entry.value.clone());
            }
        }
        values.extend(extra.iter().cloned());
        values.into_iter().map(|(key, value)| Setting { key, value }).collect()
    }

    /// Every key in the config that bears on the plugin, with its value. `extra` are among its own settings.
    pub fn keys(mut self, extra: &[(String, String)]) -> BTreeMap<String, String> {
        if let Some(manifest) = self.module.manifest.get() {
            self.settings(manifest, &[]);
        }
        let mut prefixes = vec![self.prefix.as_str(), ZONE_KEY];
        if self.module.kind == Kind::Scheduler {
            prefixes.push("heddle.plugins.order.");
        }
        let own = prefixes.into_iter().flat_map(|prefix| self.config.with_prefix(prefix));
        let handed = self.sources.values().filter_map(|key| Some((key.as_str(), self.config.entry(key)?)));
        let set = own.chain(handed).map(|(key, entry)| (key.to_owned(), entry.value.clone()));
        set.chain(extra.iter().map(|(key, value)| (format!("{}settings.{key}", self.prefix), value.clone()))).collect()
    }

    /// The settings whose files the plugin may read, each with its key in the config. `None` without the grant.
    pub fn file_settings(&self) -> Option<BTreeMap<String, String>> {
        self.grants(&format!("{}grants", self.prefix)).contains(&"files".into()).then(|| self.sources.clone())
    }

    /// Judges what the plugin said of its settings and needs.
    pub fn judge(&self, Configured { notes, used, needs }: Configured) -> Result<Accepted, Refused> {
        used.iter().filter_map(|key| self.sources.get(key)).for_each(|key| self.config.mark_read(key));
        let bounded = |texts: &[String]| texts.iter().take(MAX_NOTES).map(|text| one_line(text)).collect();
        self.module.declare(Declared { settings: bounded(&used), needs: bounded(&needs) });
        let (mut errors, mut warnings) = (Vec::new(), Vec::new());
        for mut note in notes {
            (note.key, note.message) = (one_line(&note.key), one_line(&note.message));
            let list = if note.severity == Severity::Error { &mut errors } else { &mut warnings };
            if list.len() < MAX_NOTES {
                list.push(match self.sources.get(&note.key) {
                    Some(key) => self.config.error(key, note.message),
                    None if note.key.is_empty() => Error::new(None, None, format!("{}: {}", self.module, note.message)),
                    // An order's settings may have come from the scheduler, which knows their keys.
                    None if self.module.kind == Kind::Order
                        || ["yarn.", "queues."].iter().any(|p| note.key.starts_with(p)) =>
                    {
                        Error::new(None, Some(&note.key), note.message)
                    }
                    None => Error::new(None, Some(&format!("{}settings.{}", self.prefix, note.key)), note.message),
                });
            }
        }
        let key = format!("{}grants", self.prefix);
        let granted = self.grants(&key);
        for need in needs.iter().filter(|need| !granted.iter().any(|grant| covers(grant, need))).take(MAX_NOTES) {
            errors.push(self.config.error(&key, format!("{} needs the grant {need:?}; list it here", self.module)));
        }
        match errors.first() {
            Some(first) => {
                self.module.refuse(first.to_string());
                Err(Refused(errors))
            }
            None => {
                self.module.accept();
                Ok(Accepted { grants: needs, warnings })
            }
        }
    }

    fn grants(&self, key: &str) -> Vec<String> {
        let default = heddle_bundled::default_grants(self.module.kind.as_str(), &self.module.name);
        let listed = self.config.list(key);
        let is_set = self.config.with_prefix(key).any(|(other, _)| other == key);
        if is_set { listed } else { default.iter().map(|&grant| grant.into()).collect() }
    }
}
