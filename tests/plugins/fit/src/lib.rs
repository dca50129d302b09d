//! A fit plugin that vetoes, scores and chooses devices as its settings say. With none, it allows every node.

use std::collections::BTreeMap;

use fault::{Fault, Only, flag, list, number_of, text};
use heddle_plugin_sdk::fit::{Ask, Device, Fact, Fit, Node, Verdict};
use heddle_plugin_sdk::{Invalid, Plugin, Settings, Time, metrics, site};

const FACTS: [(&str, Fact); 14] = [
    ("user", Fact::User),
    ("groups", Fact::Groups),
    ("queue", Fact::Queue),
    ("name", Fact::Name),
    ("kind", Fact::Kind),
    ("tags", Fact::Tags),
    ("priority", Fact::Priority),
    ("size", Fact::Size),
    ("master", Fact::Master),
    ("expected-run", Fact::ExpectedRun),
    ("allocation-tags", Fact::AllocationTags),
    ("free", Fact::Free),
    ("load", Fact::Load),
    ("devices", Fact::Devices),
];

pub struct Scripted {
    fault: Fault,
    only: Only,
    spare_masters: bool,
    reads: Vec<String>,
    /// It declares no facts, whatever it needs.
    undeclared: bool,
    reason: String,
    veto_all: bool,
    veto_odd: bool,
    veto_hosts: Vec<String>,
    veto_attribute: Option<String>,
    veto_data: Option<String>,
    veto_free_below_mb: Option<i64>,
    veto_load_above_mb: Option<u64>,
    until: Option<Time>,
    for_ms: Option<u64>,
    from_hour: Option<u8>,
    /// It does not say when a verdict runs out.
    forever: bool,
    score: Option<String>,
    score_attribute: Option<String>,
    devices: Option<String>,
    devices_sharing: Option<String>,
}

impl Plugin for Scripted {
    const SUMMARY: &str = "Vetoes and scores nodes as its settings say";

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        let fault = Fault::read(settings);
        Ok(Scripted {
            forever: flag(settings, "forever") || fault.0 == "forget-until",
            fault,
            only: Only::read(settings),
            spare_masters: flag(settings, "spare-masters"),
            reads: list(settings, "reads"),
            undeclared: flag(settings, "undeclared"),
            reason: text(settings, "reason").unwrap_or("as scripted".into()),
            veto_all: flag(settings, "veto-all"),
            veto_odd: flag(settings, "veto-odd"),
            veto_hosts: list(settings, "veto-hosts"),
            veto_attribute: text(settings, "veto-attribute"),
            veto_data: text(settings, "veto-data"),
            veto_free_below_mb: settings.parse("veto-free-below-mb")?,
            veto_load_above_mb: settings.parse("veto-load-above-mb")?,
            until: settings.parse("until")?,
            for_ms: settings.parse("for-ms")?,
            from_hour: settings.parse("from-hour")?,
            score: text(settings, "score"),
            score_attribute: text(settings, "score-attribute"),
            devices: text(settings, "devices"),
            devices_sharing: text(settings, "devices-sharing"),
        })
    }
}

impl Scripted {
    fn covers(&self, ask: &Ask) -> bool {
        self.only.covers(&ask.app) && !(self.spare_masters && ask.master)
    }

    /// Whether vetoes are in force, and when that changes.
    fn period(&mut self, now: Time) -> (bool, Time) {
        if let Some(for_ms) = self.for_ms.take() {
            self.until = Some(now + for_ms);
        }
        match (self.until, self.from_hour) {
            (Some(until), _) => (now < until, if now < until { until } else { 0 }),
            (None, Some(hour)) if site::to_local(now).hour >= hour => (true, site::next_local(now, 0, 0)),
            (None, Some(hour)) => (false, site::next_local(now, hour, 0)),
            (None, None) => (true, 0),
        }
    }

    fn vetoes(&self, node: &Node) -> bool {
        let names = |word: &str| word == "*" || word == node.host || node.attributes.iter().any(|it| it.value == word);
        self.veto_all
            || (self.veto_odd && number_of(&node.host) % 2 == 1)
            || self.veto_hosts.contains(&node.host)
            || self.veto_attribute.as_ref().is_some_and(|name| node.attribute(name).is_some())
            || self.veto_data.as_deref().and_then(site::data).is_some_and(|text| text.split_whitespace().any(names))
            || self.veto_free_below_mb.is_some_and(|least| node.free.memory_mb < least)
            || self.veto_load_above_mb.is_some_and(|most| node.load_memory_mb > most)
    }

    fn score(&self, node: &Node) -> i64 {
        let by_attribute = self.score_attribute.as_ref().and_then(|name| node.attribute(name)?.parse().ok());
        by_attribute.unwrap_or(match self.score.as_deref() {
            Some("number") => number_of(&node.host),
            Some("free") => node.free.memory_mb,
            Some("used") => node.size.memory_mb - node.free.memory_mb,
            _ => 0,
        })
    }

    /// `None` if too few of the free devices share the attribute.
    fn choose(&self, ask: &Ask, node: &Node) -> Option<Vec<String>> {
        let mut chosen = Vec::new();
        for amount in &ask.size.others {
            let count = amount.value as usize;
            let mut free: Vec<&Device> = node.free_devices_of(&amount.name).collect();
            if let Some(attribute) = &self.devices_sharing {
                let mut sets = BTreeMap::<_, Vec<_>>::new();
                free.iter().for_each(|&device| sets.entry(device.attribute(attribute)).or_default().push(device));
                free = sets.into_values().find(|set| set.len() >= count)?;
            }
            match self.devices.as_deref() {
                Some("invent") => chosen.extend((0..count).map(|index| format!("invented-{index}"))),
                None if self.devices_sharing.is_none() => {}
                _ if free.len() < count => {}
                Some("last") => chosen.extend(free[free.len() - count..].iter().map(|device| device.id.clone())),
                _ => chosen.extend(free[..count].iter().map(|device| device.id.clone())),
            }
        }
        Some(chosen)
    }
}

impl Fit for Scripted {
    fn reads(&self) -> Vec<Fact> {
        let is_needed = |fact| match fact {
            Fact::User => self.only.user.is_some(),
            Fact::Queue => self.only.queue.is_some(),
            Fact::Tags => self.only.tag.is_some() || self.fault.minds_tags(),
            Fact::Master => self.spare_masters,
            Fact::Size | Fact::Devices => self.devices.is_some() || self.devices_sharing.is_some(),
            Fact::Free => self.veto_free_below_mb.is_some() || matches!(self.score.as_deref(), Some("free" | "used")),
            Fact::Load => self.veto_load_above_mb.is_some(),
            _ => false,
        };
        let read = FACTS.into_iter().filter(|&(name, fact)| is_needed(fact) || self.reads.iter().any(|it| it == name));
        read.map(|(_, fact)| fact).filter(|_| !self.undeclared).collect()
    }

    fn judge(&mut self, now: Time, ask: &Ask, node: &Node) -> Verdict {
        if !self.covers(ask) {
            return Verdict::allow();
        }
        let (in_force, until) = self.period(now);
        let verdict = match self.choose(ask, node).filter(|_| !(in_force && self.vetoes(node))) {
            Some(devices) => Verdict { devices, ..Verdict::score(self.score(node)) },
            None => Verdict::veto(&self.reason),
        };
        verdict.until(if self.forever { 0 } else { until })
    }

    fn judge_all(&mut self, now: Time, ask: &Ask, nodes: &[Node]) -> Vec<Verdict> {
        metrics::add("judged", nodes.len() as f64);
        self.fault.see(&ask.app.tags);
        let mut verdicts: Vec<_> = nodes.iter().map(|node| self.judge(now, ask, node)).collect();
        if self.covers(ask) {
            self.fault.strike();
            if let (Some(text), Some(first)) = (self.fault.huge(), verdicts.first_mut()) {
                *first = Verdict::veto(text);
            }
            verdicts.truncate(nodes.len().saturating_sub(usize::from(self.fault.0 == "short")));
        }
        verdicts
    }
}

heddle_plugin_sdk::export!(fit Scripted);
