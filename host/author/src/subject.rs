//! The plugin under test, and the ways to start it with no cluster.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, anyhow};
use heddle_config::Config;
use heddle_core::{Cluster, Time};
use heddle_runtime::agent::{AgentPlugins, Disk};
use heddle_runtime::trial::{AdmissionTrial, FitTrial, Inspection, OrderTrial, VictimTrial};
use heddle_runtime::{Installed, Kind, PluginInfo, Refused, Runtime, SavedFault};
use heddle_sim::Sim;

use crate::cases::{NOW, UTC};
use crate::{About, Outline};

const ZONE_KEY: &str = "heddle.plugins.time-zone";
/// The runtime refuses a larger file, and says why.
const MAX_FILE_BYTES: u64 = 128 << 20;
/// The watchdog's limit in a test, if the site has set none or has turned it off.
const WATCHDOG_MS: u64 = 30_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Inspect,
    /// A scheduler's time is then counted in instructions, so that the machine's load does not make it slow.
    Test,
}

#[derive(Clone)]
pub struct Subject {
    runtime: Runtime,
    pub plugin: Installed,
    /// The error says why what it carries cannot be read.
    about: Result<About, String>,
    pub(crate) config: Config,
    pub(crate) now: Time,
    /// Grants that act on this machine, and so are given only by name.
    allowed: Vec<String>,
}

/// The first line, without the plugin's long prefix before its settings.
fn brief(refused: Refused) -> String {
    let text = refused.0.first().map(ToString::to_string).unwrap_or_default();
    text.split_once(".settings.").map_or(text.clone(), |(_, rest)| rest.into())
}

impl Subject {
    /// The plugin is named after its file. `allowed` are the `run:` grants that it may have.
    pub fn load(mut config: Config, file: &Path, allowed: Vec<String>, purpose: Purpose) -> anyhow::Result<Subject> {
        let is_readable = fs::metadata(file).is_ok_and(|meta| meta.is_file() && meta.len() <= MAX_FILE_BYTES);
        let content = if is_readable { fs::read(file).unwrap_or_default() } else { Vec::new() };
        let outline = Outline::of(&content).unwrap_or_default();
        let about = About::read(&outline).map_err(|cause| format!("{cause:#}"));
        let runtime = match purpose == Purpose::Test && outline.is_scheduler() {
            true => Runtime::deterministic(&config)?,
            false => Runtime::new(&config)?,
        };
        if config.text(ZONE_KEY).is_none() {
            config.set(ZONE_KEY, UTC);
        }
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        let plugin = Installed::from_file(&runtime, &config, &stem, file);
        // It is the newest, whatever the config folder holds.
        let plugin =
            Installed { since_ms: u64::MAX, ..plugin.map_err(|cause| anyhow!("{}: {cause}", file.display()))? };
        Ok(Subject { runtime, plugin, about, config, now: NOW, allowed })
    }

    pub fn about(&self) -> About {
        self.about.clone().unwrap_or_default()
    }

    /// Where what it says of itself is unreadable, or is not what it does. `read` are the settings that it reads.
    pub fn doubts(&self, read: &[String]) -> Vec<String> {
        let described = match &self.about {
            Ok(about) => about.settings.keys(),
            Err(cause) => return vec![cause.clone()],
        };
        // Which of a family, such as `queue-for.TAG`, are read depends on which are set.
        let is_family = |key: &str| key.split('.').any(|part| part.bytes().all(|byte| byte.is_ascii_uppercase()));
        let unread = described.filter(|key| !read.contains(key) && !is_family(key));
        unread.map(|key| format!("it describes the setting {key}, but does not read it")).collect()
    }

    /// The same plugin at a site of its own, with this time, zone and data.
    pub(crate) fn at(&self, now: Time, zone: &str, data: &BTreeMap<String, String>) -> Result<Subject, String> {
        let mut subject = Subject { runtime: self.runtime.apart(), now, ..self.clone() };
        subject.config.set(ZONE_KEY, zone);
        subject.set_wall_clock(now);
        for (name, text) in data {
            subject.runtime.data().set(name, text).map_err(|cause| format!("data: {cause}"))?;
        }
        Ok(subject)
    }

    /// The one that a language's own library reads.
    pub(crate) fn set_wall_clock(&self, now: Time) {
        self.runtime.set_clock(Some(now));
    }

    /// The same scheduler with its watchdog on, and that watchdog's limit.
    pub(crate) fn watched(&self) -> Result<(Subject, u64), String> {
        let key = format!("heddle.plugins.scheduler.{}.watchdog-ms", self.plugin.name);
        let limit_ms = match self.config.integer(&key, 0, 0..=i64::MAX).map_err(|error| error.to_string())? {
            0 => WATCHDOG_MS,
            own => own.unsigned_abs(),
        };
        let mut subject = self.clone();
        subject.config.set(&key, &limit_ms.to_string());
        Ok((subject, limit_ms))
    }

    /// Sets one of the plugin's own settings.
    pub fn set(&mut self, key: &str, value: &str) {
        let Installed { kind, name, .. } = &self.plugin;
        self.config.set(&format!("heddle.plugins.{kind}.{name}.settings.{key}"), value);
    }

    pub fn inspect(&self) -> anyhow::Result<Inspection> {
        let mut cluster = Cluster::new(heddle_site::settings(&self.config)?, 0);
        self.plugin.inspect(&self.runtime, &self.config, &mut cluster).context("it does not start")
    }

    /// The config under which it alone serves, with the grants that it needs.
    fn alone(&self) -> Result<Config, String> {
        let Inspection { needs, errors, .. } = self.inspect().map_err(|error| format!("{error:#}"))?;
        if let Some(need) = needs.iter().find(|need| need.starts_with("run:") && !self.allowed.contains(need)) {
            return Err(format!("it would run a program on this machine; allow that with --grant {need}"));
        }
        if errors.is_empty() { Ok(self.plugin.alone_in(&self.config, &needs)) } else { Err(brief(Refused(errors))) }
    }

    /// For a scheduler or a placement rule. Gives the config that it runs under too.
    pub(crate) fn in_simulator(&self) -> Result<(Sim, Config), String> {
        let (config, mut without) = (self.alone()?, self.config.clone());
        without.set(&format!("heddle.plugins.{}.use", self.plugin.kind), "");
        let mut sim = Sim::start_at(&self.runtime, without, self.now).map_err(brief)?;
        let rebuild = sim
            .manager
            .policies
            .refresh(&sim.manager.cluster, config.clone())
            .with_installed(vec![self.plugin.clone()]);
        sim.manager.policies.rebuild_now(&mut sim.manager.cluster, rebuild).map_err(brief)?;
        Ok((sim, config))
    }

    pub(crate) fn as_order(&self) -> Result<OrderTrial, String> {
        OrderTrial::start(&self.runtime, self.alone()?, &self.plugin).map_err(brief)
    }

    pub(crate) fn as_fit(&self) -> Result<FitTrial, String> {
        FitTrial::start(&self.runtime, self.alone()?, &self.plugin).map_err(brief)
    }

    pub(crate) fn as_victim(&self) -> Result<VictimTrial, String> {
        VictimTrial::start(&self.runtime, self.alone()?, &self.plugin).map_err(brief)
    }

    pub(crate) fn as_admission(&self) -> Result<AdmissionTrial, String> {
        AdmissionTrial::start(&self.runtime, self.alone()?, &self.plugin).map_err(brief)
    }

    /// Gives the cause, if it fails again.
    pub(crate) fn replay(&self, fault: &SavedFault) -> Result<Option<String>, String> {
        fault.replay(&self.runtime, &self.plugin).map_err(brief)
    }

    /// Its agent has one empty disk.
    pub(crate) fn in_agent(&self) -> Result<AgentPlugins, String> {
        let disk =
            |logs| Disk { path: "/data".into(), logs, total_bytes: 1 << 40, available_bytes: 1 << 40, fault: None };
        let disks = move || vec![disk(false), disk(true)];
        AgentPlugins::load_with(&self.runtime, &self.alone()?, vec![self.plugin.clone()], disks)
            .map_err(|e| e.to_string())
    }

    /// Picks its record from a daemon's. Its last fault is an error.
    pub(crate) fn record(&self, plugins: Vec<PluginInfo>) -> Result<PluginInfo, String> {
        let own = plugins.into_iter().find(|info| info.installed && info.digest == self.plugin.digest);
        let own = own.ok_or("it is no longer loaded")?;
        if own.faults > 0 || own.retired { Err(format!("it failed: {}", own.problem)) } else { Ok(own) }
    }

    pub fn kind(&self) -> Kind {
        self.plugin.kind
    }
}
