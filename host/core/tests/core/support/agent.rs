//! An agent that keeps the rules of `tracker.proto`, and whose containers are only entries.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

#[derive(Clone, Debug, Default)]
pub struct Agent {
    /// What it says of itself. The containers and applications in it are filled in for each message.
    pub facts: Registration,
    /// `None` if its next message is a registration.
    pub response_id: Option<u32>,
    /// With their versions.
    pub running: BTreeMap<ContainerId, u32>,
    /// With whether an answered message has carried them.
    pub ended: BTreeMap<ContainerId, (Exit, bool)>,
    pub apps: BTreeSet<AppId>,
    forgotten: BTreeSet<ContainerId>,
    spent: BTreeSet<ContainerId>,
    finished: BTreeSet<AppId>,
}

#[derive(Clone, Debug)]
pub enum Message {
    Registration(Box<Registration>),
    Heartbeat(u32, Report),
}

impl Message {
    pub fn report(&self) -> &Report {
        match self {
            Message::Registration(registration) => &registration.report,
            Message::Heartbeat(_, report) => report,
        }
    }

    pub fn deliver(self, cluster: &mut Cluster, id: &NodeId) -> Verdict {
        match self {
            Message::Registration(registration) => cluster.register_node(id, *registration),
            Message::Heartbeat(response_id, report) => cluster.heartbeat(id, response_id, report),
        }
    }
}

impl Agent {
    pub fn new(size: Amounts) -> Agent {
        Agent { facts: Registration { size, version: "1.0.0".into(), ..Registration::default() }, ..Agent::default() }
    }

    pub fn compose(&self) -> Message {
        let exits = self.ended.iter().filter(|(_, (_, carried))| !carried || self.response_id.is_none());
        let mut containers: Vec<_> = exits.map(|(&id, (exit, _))| (id, Some(exit.clone()))).collect();
        containers.extend(self.running.keys().map(|&id| (id, None)));
        containers.sort_by_key(|(id, _)| *id);
        let (report, apps) = (Report { containers, ..self.facts.report.clone() }, self.apps.iter().copied().collect());
        match self.response_id {
            Some(response_id) => Message::Heartbeat(response_id, report),
            None => Message::Registration(Box::new(Registration { report, apps, ..self.facts.clone() })),
        }
    }

    /// Acts on the answer to `sent`.
    pub fn obey(&mut self, sent: &Message, verdict: &Verdict) {
        let Verdict::Normal(orders) = verdict else { return self.response_id = None };
        self.response_id = Some(orders.response_id);
        for (id, _) in sent.report().containers.iter().filter(|(_, exit)| exit.is_some()) {
            self.ended.entry(*id).and_modify(|(_, carried)| *carried = true);
        }
        for &id in &orders.kill {
            self.spent.insert(id);
            self.end(id, exit::KILLED_BY_RESOURCEMANAGER);
        }
        for app in &orders.finished_apps {
            self.apps.remove(app);
            self.finished.insert(*app);
            let own = self.running.keys().chain(self.ended.keys()).filter(|id| id.attempt.app == *app);
            for id in own.copied().collect::<Vec<_>>() {
                self.end(id, exit::KILLED_AFTER_APP_COMPLETION);
                self.forgotten.insert(id);
            }
        }
        orders.launch.iter().for_each(|launch| self.start(&launch.grant));
        for &(id, _, version) in &orders.resize {
            self.running.entry(id).and_modify(|own| *own = version.max(*own));
        }
        self.forgotten
            .extend(orders.forget.iter().filter(|id| self.running.contains_key(id) || self.ended.contains_key(id)));
        self.ended.retain(|id, (_, carried)| !(*carried && self.forgotten.remove(id)));
    }

    /// Does nothing if the grant has been used or revoked.
    pub fn start(&mut self, grant: &Grant) {
        if !self.finished.contains(&grant.id.attempt.app) && self.spent.insert(grant.id) {
            self.running.insert(grant.id, grant.version);
            self.apps.insert(grant.id.attempt.app);
        }
    }

    pub fn end(&mut self, id: ContainerId, status: i32) {
        if self.running.remove(&id).is_some() {
            self.ended.insert(id, (Exit::new(status, format!("ended with {status}")), false));
        }
    }

    /// Starts afresh, with no containers and no memory of any.
    pub fn reboot(&mut self) {
        *self = Agent { facts: self.facts.clone(), ..Agent::default() };
    }
}
