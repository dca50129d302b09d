//! Chooses the scheduler and the placement rules for a Hadoop folder, and points them to its files.

use std::sync::Arc;

use heddle_bundled::schedulers;
use heddle_config::{Config, Error};

use crate::Kind;
use crate::library::Library;
use crate::module::{Module, Source};

const CLASS_KEY: &str = "yarn.resourcemanager.scheduler.class";

fn named_by_class(config: &Config) -> Option<&'static str> {
    config.text(CLASS_KEY).map_or(Some(schedulers::DEFAULT), schedulers::for_class)
}

pub(crate) fn unknown_class(config: &Config) -> Option<Error> {
    let cause = "Heddle runs no Java class; heddle.plugins.scheduler.use chooses a scheduler plugin";
    named_by_class(config).is_none().then(|| config.error(CLASS_KEY, cause))
}

/// A plugin reads only the files that a setting names, so YARN's default becomes one.
pub(crate) fn name_default_files(config: &mut Config) {
    for file in schedulers::DEFAULT_FILES {
        if config.dir().is_some_and(|dir| dir.join(file.name).exists()) {
            config.set_default(file.key, file.name);
            config.mark_read(file.key);
        }
    }
}

impl Library {
    /// The scheduler that should serve, and then those that may stand in for it.
    pub fn schedulers(&self, config: &Config) -> Result<Vec<String>, Error> {
        self.preference(config, Kind::Scheduler, named_by_class(config).unwrap_or(schedulers::DEFAULT))
    }

    /// The bundled scheduler whose files define the site's queues. It goes by the config alone, so that no install,
    /// rollback or stand-in changes it.
    pub fn site_scheduler(&self, config: &Config) -> Result<&Arc<Module>, Error> {
        let named = config.list("heddle.plugins.scheduler.use");
        let mut names = named.iter().map(String::as_str).chain(named_by_class(config)).chain([schedulers::DEFAULT]);
        let bundled = names.find_map(|name| self.bundled_version(Kind::Scheduler, name));
        bundled.ok_or_else(|| Error::new(None, None, self.no_such(Kind::Scheduler, schedulers::DEFAULT)))
    }

    /// Without the bundled ones that the site's scheduler ignores, unless those are listed.
    pub fn placement_rules(&self, config: &Config) -> Result<Vec<String>, Error> {
        let mut names = self.chain(config, Kind::Placement)?;
        let is_bundled =
            |name: &str| self.versions(Kind::Placement, name).iter().all(|it| it.source == Source::Bundled);
        let scheduler = &self.site_scheduler(config)?.name;
        if config.list("heddle.plugins.placement.use").is_empty() {
            names.retain(|name| !(schedulers::ignores_placement(scheduler, name) && is_bundled(name)));
        }
        Ok(names)
    }
}
