//! Which bundled plugins stand for the scheduler that a Hadoop folder names, and which of its files they read.

use heddle_config::{Config, Error};

use crate::Kind;
use crate::library::Library;
use crate::module::Source;

const CLASS_KEY: &str = "yarn.resourcemanager.scheduler.class";
const SCHEDULERS: [(&str, &str); 3] =
    [(".CapacityScheduler", "capacity"), (".FairScheduler", "fair"), (".FifoScheduler", "fifo")];

const FAIR_FILE_KEY: &str = "yarn.scheduler.fair.allocation.file";
const FAIR_FILE: &str = "fair-scheduler.xml";

fn named_by_class(config: &Config) -> Option<&'static str> {
    let Some(class) = config.text(CLASS_KEY) else { return Some("capacity") };
    SCHEDULERS.iter().find(|(ending, _)| class.ends_with(ending)).map(|&(_, name)| name)
}

pub(crate) fn unknown_class(config: &Config) -> Option<Error> {
    let cause = "Heddle runs no Java class; heddle.plugins.scheduler.use chooses a scheduler plugin";
    named_by_class(config).is_none().then(|| config.error(CLASS_KEY, cause))
}

/// A plugin reads only the files that a setting names, so YARN's default becomes one.
pub(crate) fn name_default_files(config: &mut Config) {
    if config.dir().is_some_and(|dir| dir.join(FAIR_FILE).exists()) {
        config.set_default(FAIR_FILE_KEY, FAIR_FILE);
        config.mark_read(FAIR_FILE_KEY);
    }
}

impl Library {
    /// The scheduler that should serve, and then those that may stand in for it.
    pub fn schedulers(&self, config: &Config) -> Result<Vec<String>, Error> {
        self.preference(config, Kind::Scheduler, named_by_class(config).unwrap_or("capacity"))
    }

    /// As in YARN, the CapacityScheduler's mappings lie idle under the other two schedulers, unless they are listed.
    pub fn placement_rules(&self, config: &Config) -> Result<Vec<String>, Error> {
        let mut names = self.chain(config, Kind::Placement)?;
        let is_bundled =
            |name: &str| self.versions(Kind::Placement, name).iter().all(|it| it.source == Source::Bundled);
        if matches!(self.schedulers(config)?[0].as_str(), "fair" | "fifo")
            && config.list("heddle.plugins.placement.use").is_empty()
        {
            names.retain(|name| name != "mappings" || !is_bundled(name));
        }
        Ok(names)
    }
}
