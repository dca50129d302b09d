//! A user's groups: from Hadoop's static mapping, or else from the system.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use heddle_config::{Config, Error};
use heddle_core::Caller;

const MAX_CACHED_USERS: usize = 10_000;

pub struct Groups {
    fixed: HashMap<String, Vec<String>>,
    cached: Mutex<HashMap<String, (Instant, Vec<String>)>>,
    cache_for: Duration,
}

/// The name of the user that this process runs as.
pub fn own_user() -> Option<String> {
    uzers::get_effective_username()?.into_string().ok()
}

impl Groups {
    pub fn read(config: &Config) -> Result<Groups, Error> {
        let key = "hadoop.user.group.static.mapping.overrides";
        let mut fixed = HashMap::new();
        for entry in config.text(key).unwrap_or_default().split(';').map(str::trim).filter(|entry| !entry.is_empty()) {
            let (user, groups) = entry.split_once('=').unwrap_or((entry, ""));
            if user.is_empty() || groups.contains('=') {
                return Err(config.error(key, format!("expected user=group,group with `;` between, not {entry:?}")));
            }
            let groups = groups.split(',').map(str::trim).filter(|group| !group.is_empty());
            fixed.insert(user.trim().into(), groups.map(Into::into).collect());
        }
        let seconds = config.integer("hadoop.security.groups.cache.secs", 300, 0..=i64::MAX)?;
        Ok(Groups { fixed, cached: Mutex::default(), cache_for: Duration::from_secs(seconds as u64) })
    }

    /// The caller, if that needs no lookup.
    pub fn known(&self, user: &str) -> Option<Caller> {
        let groups = self.fixed.get(user).cloned().or_else(|| {
            let cached = self.cached.lock().unwrap_or_else(PoisonError::into_inner);
            cached.get(user).filter(|(at, _)| at.elapsed() < self.cache_for).map(|(_, groups)| groups.clone())
        });
        Some(Caller { user: user.into(), groups: groups? })
    }

    /// May block on the system's directory. A user that it does not know has no groups.
    pub fn caller(&self, user: &str) -> Caller {
        self.known(user).unwrap_or_else(|| {
            let groups = system_groups(user).unwrap_or_default();
            let mut cached = self.cached.lock().unwrap_or_else(PoisonError::into_inner);
            if cached.len() == MAX_CACHED_USERS {
                cached.clear();
            }
            cached.insert(user.into(), (Instant::now(), groups.clone()));
            Caller { user: user.into(), groups }
        })
    }
}

/// The primary one first.
fn system_groups(user: &str) -> Option<Vec<String>> {
    let primary = uzers::get_user_by_name(user)?.primary_group_id();
    let mut groups = uzers::get_user_groups(user, primary)?;
    groups.sort_by_key(|group| group.gid() != primary);
    groups.dedup_by_key(|group| group.gid());
    Some(groups.iter().map(|group| group.name().to_string_lossy().into_owned()).collect())
}
