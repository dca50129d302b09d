//! Owns the judging of a config folder. A start, a refresh and `heddle config check` all come through here.

use std::collections::BTreeMap;
use std::time::Duration;

use heddle_config::{Config, Error};
use heddle_core::{Amounts, HostLists, LabelSource, NodeId, Settings, Stored, Target, Time};
use heddle_manager_core::{Now, Start, Started, queue_reports};
use heddle_proto::v1;
use heddle_runtime::{Policies, Refused, Runtime};
use heddle_security::{Daemon, Security};
use heddle_site::Groups;

use crate::durable::{Backend, take_own_keys};
use crate::keys::Intervals;
use crate::limits::Limits;
use crate::plugins::{Catalog, DataSet};
use crate::racks::Racks;
use crate::{history, wire};

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8035";

/// The key that places the native API. A folder of Hadoop's has only YARN's, by which agents then look for it.
pub fn address_key(config: &Config) -> &'static str {
    let keys = ["heddle.manager.address", "yarn.resourcemanager.bind-host", "yarn.resourcemanager.hostname"];
    keys.into_iter().find(|key| config.text(key).is_some()).unwrap_or(keys[0])
}

/// All that the manager itself reads from a folder. The plugins judge their own settings.
pub struct Site {
    pub settings: Settings,
    pub host_lists: HostLists,
    pub dynamic_sizes: Vec<(NodeId, Amounts, Option<u64>)>,
    /// If labels come from a mapping.
    pub labels: Option<BTreeMap<Target, String>>,
    pub label_poll: Option<Duration>,
    pub groups: Groups,
    pub racks: Racks,
    pub key_intervals: Intervals,
    pub backend: Backend,
    pub history: Option<history::Settings>,
    pub limits: Limits,
    pub logs: crate::logs::Logs,
    pub security: Security,
    /// These two are empty until they are filled in from the store.
    pub catalog: Catalog,
    pub plugin_data: DataSet,
}

impl Site {
    pub fn read(config: &Config, warnings: &mut Vec<Error>) -> Result<Site, Error> {
        let mut settings = heddle_site::settings(config)?;
        let mapped = settings.label_source == LabelSource::Mapping;
        let poll_key = "yarn.resourcemanager.node-labels.provider.fetch-interval-ms";
        let poll_ms = config.integer(poll_key, 1_800_000, -1..=i64::MAX)?;

        let (backend, security) = (Backend::read(config)?, Security::read(config, Daemon::Manager)?);
        let principals_user = security.kerberos().and_then(|kerberos| kerberos.own_user());
        settings.daemon_users = principals_user.into_iter().chain(heddle_site::own_user()).collect();
        let has_proved_users = security.audience().has_proved_users();
        if has_proved_users && !settings.acls {
            warnings
                .push(config.error("yarn.acl.enable", "it is false, so any user may read and kill any application"));
        }
        if has_proved_users && settings.admin_acl.trim() == "*" {
            warnings.push(config.error("yarn.admin.acl", "it is `*`, so any user may install plugins and drain nodes"));
        }
        Ok(Site {
            host_lists: heddle_site::host_lists(config)?,
            dynamic_sizes: heddle_site::dynamic_sizes(config, warnings)?,
            labels: mapped.then(|| heddle_site::label_mapping(config)).transpose()?,
            label_poll: (mapped && poll_ms > 0).then(|| Duration::from_millis(poll_ms as u64)),
            groups: Groups::read(config)?,
            racks: Racks::read(config, warnings)?,
            key_intervals: Intervals::read(config)?,
            history: history::Settings::read(config, &backend, &security)?,
            limits: Limits::read(config)?,
            logs: crate::logs::Logs::read(config, &security)?,
            backend,
            security,
            catalog: Catalog::default(),
            plugin_data: DataSet::default(),
            settings,
        })
    }
}

/// A cluster with no nodes yet, and its plugins.
pub struct Setup {
    pub started: Started,
    pub site: Site,
    pub warnings: Vec<Error>,
}

impl Setup {
    /// Slow, since it may compile plugins. With nothing `stored`, nothing will be.
    pub fn new(
        config: Config,
        site: Site,
        stored: Option<Stored>,
        runtime: &Runtime,
        now: Time,
    ) -> Result<Setup, Refused> {
        let start = Start {
            settings: site.settings.clone(),
            host_lists: site.host_lists.clone(),
            dynamic_sizes: site.dynamic_sizes.clone(),
            labels: site.labels.clone(),
            stored,
            keeps_history: site.history.is_some(),
        };
        let mut started = start.finish(Now { steady: now, wall: heddle_transport::now_ms() }, |cluster| {
            Policies::start_with(runtime, config, site.catalog.for_manager(), cluster).map_err(|mut refused| {
                let hint =
                    "if an installed plugin is the cause, `heddle admin drop-record plugin:KIND.NAME` removes it";
                if !site.catalog.plugins.is_empty() {
                    refused.0.push(Error::new(None, None, hint));
                }
                refused
            })
        })?;
        let mut warnings = std::mem::take(&mut started.warnings);
        for (id, cause) in &started.killed {
            warnings.push(Error::new(None, None, format!("{id} is killed, since {cause}")));
        }
        Ok(Setup { started, site, warnings })
    }
}

/// What a manager would make of a folder.
#[derive(Default)]
pub struct Checked {
    pub queues: Vec<v1::Queue>,
    /// It would start only if there are none.
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

/// Does all that a start does but listen. The keys that it uses are marked as read.
pub fn check(config: &Config, runtime: &Runtime) -> Checked {
    let texts = |errors: Vec<Error>| errors.iter().map(Error::to_string).collect();
    let (config, mut warnings) = (&mut config.clone(), Vec::new());
    let site = take_own_keys(config).and_then(|()| Site::read(config, &mut warnings)).map_err(Refused::from);
    let mut checked =
        match site.and_then(|site| Setup::new(config.clone(), site, None, runtime, heddle_transport::now_ms())) {
            Ok(Setup { started: Started { mut cluster, mut policies, .. }, site, warnings: more }) => Checked {
                queues: wire::queues(&site.settings.resources, queue_reports(&mut cluster, &mut policies)),
                errors: Vec::new(),
                warnings: texts([warnings, more].concat()),
            },
            Err(Refused(errors)) => Checked { errors: texts(errors), ..Checked::default() },
        };
    let address = heddle_transport::address(config, address_key(config), DEFAULT_ADDRESS);
    checked.errors.extend(address.err().map(|error| error.to_string()));
    checked
}
