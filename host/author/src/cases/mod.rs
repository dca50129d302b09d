//! The `[[test]]` tables of a `plugin.toml`. Each puts one situation to the built plugin, whatever its language, and
//! compares the answer, as a line of text, with `expect`.

mod clock;
mod hooks;
mod tables;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path};

use heddle_core::{Allocate, AskRequest, Candidate, Error, NodeId, Policy, Submission};
use heddle_runtime::Kind;
use heddle_runtime::agent::{Command, LaunchPlan};
use serde::Deserialize;

pub use self::clock::{Clock, NOW, UTC};
pub use self::tables::{App, Device, GPU, Holdings, Node, Usage};
use crate::Subject;

const MAX_CONTAINERS: u32 = 100_000;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Case {
    pub name: String,
    expect: String,
    now: Option<toml::Value>,
    zone: Option<String>,
    #[serde(default)]
    data: BTreeMap<String, String>,
    #[serde(default)]
    settings: toml::Table,
    #[serde(default)]
    nodes: Vec<Node>,
    #[serde(default)]
    apps: Vec<App>,
    #[serde(default)]
    queues: Vec<String>,
    #[serde(default)]
    files: BTreeMap<String, String>,
    #[serde(default)]
    command: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(default)]
    image: bool,
    #[serde(default)]
    usage: Usage,
    #[serde(default)]
    cause: PreemptionCause,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum PreemptionCause {
    #[default]
    Preemption,
    NodeShrunk,
}

fn set_all(subject: &mut Subject, prefix: &str, settings: &toml::Table) {
    let text = |value: &toml::Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    for (key, value) in settings {
        let key = format!("{prefix}{key}");
        match value {
            toml::Value::Table(nested) => set_all(subject, &format!("{key}."), nested),
            toml::Value::Array(items) => subject.set(&key, &items.iter().map(text).collect::<Vec<_>>().join(",")),
            scalar => subject.set(&key, &text(scalar)),
        }
    }
}

impl Case {
    pub fn run(&self, subject: &Subject) -> Result<(), String> {
        let zone = self.zone.as_deref().unwrap_or(UTC);
        let clock = Clock::new(self.now.as_ref(), zone)?;
        let mut subject = subject.at(clock.now, zone, &self.data)?;
        let dir = tempfile::tempdir().map_err(|cause| format!("cannot make a folder: {cause}"))?;
        subject.config.set("dir", &dir.path().to_string_lossy());
        for (name, text) in &self.files {
            if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
                return Err(format!("the file {name:?} would lie outside the test's folder"));
            }
            let path = dir.path().join(name);
            path.parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::write(&path, text))
                .map_err(|cause| format!("cannot write {name:?}: {cause}"))?;
        }
        set_all(&mut subject, "", &self.settings);
        if !self.queues.is_empty() {
            let queues = [&["default".into()], &self.queues[..]].concat();
            subject.config.set("yarn.scheduler.capacity.root.queues", &queues.join(","));
            queues
                .iter()
                .for_each(|it| subject.config.set(&format!("yarn.scheduler.capacity.root.{it}.capacity"), "1w"));
        }
        let resources = self.nodes.iter().map(|node| &node.resources).chain(self.apps.iter().map(|app| &app.resources));
        let resources: BTreeSet<_> = resources.flat_map(BTreeMap::keys).map(String::as_str).collect();
        if !resources.is_empty() {
            subject.config.set("yarn.resource-types", &Vec::from_iter(resources).join(","));
        }
        let answer = match subject.kind() {
            Kind::Scheduler => self.schedule(&subject),
            Kind::Order => self.order(&subject),
            Kind::Placement => self.place(&subject),
            Kind::Health => self.check_health(&subject),
            Kind::Executor => self.plan(&subject),
            Kind::Fit => self.judge(&subject, &clock),
            Kind::Victim => self.rank_victims(&subject),
            Kind::Admission => self.admit(&subject),
            Kind::Launch => self.adjust(&subject),
        };
        match answer.unwrap_or_else(|cause| format!("error: {cause}")) {
            answer if answer == self.expect => Ok(()),
            answer => Err(format!("expected {:?}, and got {answer:?}", self.expect)),
        }
    }

    /// All applications ask before any node joins, so the scheduler sees them at once.
    fn schedule(&self, subject: &Subject) -> Result<String, String> {
        let ((mut sim, _), mut apps) = (subject.in_simulator()?, Vec::new());
        for app in &self.apps {
            let Candidate { name, queue, tags, priority, .. } = app.candidate();
            let submitted = sim.submit(&app.user, Submission { name, queue, tags, priority, ..Submission::default() });
            let id = submitted.map_err(|refusal| format!("{} is refused: {refusal}", app.name))?;
            let asks = vec![AskRequest {
                size: app.amounts(),
                count: app.count.min(MAX_CONTAINERS),
                expected_run_ms: app.expected_run_ms,
                tags: app.allocation_tags.clone(),
                gang_timeout_ms: app.gang.then_some(0),
                ..AskRequest::default()
            }];
            sim.allocate(id, Allocate { asks, ..Allocate::default() }).map_err(|refusal| refusal.to_string())?;
            apps.push((id, &app.name));
        }
        for node in &self.nodes {
            let id = NodeId { host: node.name.as_str().into(), port: 1 };
            sim.add_node(&id, &node.rack, node.amounts())?;
        }
        sim.wait(1000);
        subject.record(sim.manager.policies.inventory().describe())?;
        let granted = apps.into_iter().map(|(id, name)| {
            let held = sim.masters.get(&id).into_iter().flat_map(|master| master.held.values());
            let mut hosts: Vec<_> = held.map(|grant| &*grant.node.host).collect();
            hosts.sort_unstable();
            format!("{name}: {}", if hosts.is_empty() { "none".into() } else { hosts.join(" ") })
        });
        Ok(granted.collect::<Vec<_>>().join(", "))
    }

    fn order(&self, subject: &Subject) -> Result<String, String> {
        let (mut order, mut ranked) = (subject.as_order()?, Vec::new());
        for (sequence, app) in (1..).zip(&self.apps) {
            ranked.push((app.rank(subject.now, sequence, &mut order)?, app.name.as_str()));
        }
        for node in &self.nodes {
            ranked.push((node.rank(subject.now, &mut order)?, node.name.as_str()));
        }
        ranked.sort_by_key(|(key, _)| (key.first, key.second, key.third));
        Ok(ranked.into_iter().map(|(_, name)| name).collect::<Vec<_>>().join(" "))
    }

    fn place(&self, subject: &Subject) -> Result<String, String> {
        let (mut sim, _) = subject.in_simulator()?;
        let queues = sim.manager.cluster.queues().clone();
        let decide = |app: &App| match sim.manager.policies.place(&app.candidate(), &queues) {
            Ok(None) => "pass".into(),
            Ok(Some(queue)) => format!("queue {queue}"),
            Err(Error::Rejected(reason)) => format!("reject: {reason}"),
            Err(other) => format!("error: {other}"),
        };
        let decisions: Vec<_> = self.apps.iter().map(decide).collect();
        subject.record(sim.manager.policies.inventory().describe()).map(|_| decisions.join(", "))
    }

    fn check_health(&self, subject: &Subject) -> Result<String, String> {
        let agent = subject.in_agent()?;
        let verdict =
            agent.complaints(subject.now).pop().map_or("healthy".into(), |it| format!("unhealthy: {}", it.report));
        subject.record(agent.report()).map(|_| verdict)
    }

    fn plan(&self, subject: &Subject) -> Result<String, String> {
        let agent = subject.in_agent()?;
        let app = self.apps.first().cloned().unwrap_or_default();
        let plan =
            agent.plan(app.container(Command::Argv(self.command.clone()), self.env.clone().into_iter().collect()));
        subject.record(agent.report())?;
        let plan =
            plan.map_err(|cause| cause.split_once("refused it: ").map_or(cause.clone(), |(_, why)| why.into()))?;
        Ok([self.changed_variables(&plan), plan.argv].concat().join(" "))
    }

    /// In an answer they come before the command, as in a shell.
    fn changed_variables(&self, plan: &LaunchPlan) -> Vec<String> {
        let changed = plan.env.iter().filter(|&(name, value)| self.env.get(name) != Some(value));
        let dropped = self.env.keys().filter(|name| !plan.env.contains_key(*name)).map(|name| format!("-{name}"));
        changed.map(|(name, value)| format!("{name}={value}")).chain(dropped).collect()
    }
}
