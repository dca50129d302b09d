//! Watches the messages from outside the core, and panics at one that breaks a promise to an AM or an agent.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::support::*;

#[derive(Default)]
pub struct Witness {
    pub happenings: BTreeSet<String>,
    /// Whose call the manager has taken in this step.
    pub caller: Option<AttemptId>,
    /// The applications whose containers pass from attempt to attempt.
    pub keepers: BTreeSet<AppId>,

    /// As the manager knows them.
    sent_grants: BTreeSet<ContainerId>,
    last_answers: BTreeMap<AttemptId, Arc<Answer>>,
    last_orders: BTreeMap<NodeId, Box<Orders>>,
    acknowledged: BTreeSet<ContainerId>,
    reported: BTreeSet<(ContainerId, i32)>,

    /// As the AMs know them.
    granted: BTreeSet<ContainerId>,
    ended: BTreeSet<(ContainerId, AttemptId)>,
}

impl Witness {
    pub fn note_states(&mut self, cluster: &Cluster) {
        self.happenings.extend(cluster.node_counts().keys().map(|state| format!("node {state}")));
        self.happenings.extend(cluster.app_counts().keys().map(|state| format!("application {state}")));
    }

    pub fn report_answered(&mut self, cluster: &Cluster, node: &NodeId, message: &Message, verdict: &Verdict) {
        let exits = message.report().containers.iter().filter_map(|(id, exit)| Some((*id, exit.as_ref()?.status)));
        self.reported.extend(exits);
        let Verdict::Normal(orders) = verdict else { return };
        let last = self.last_orders.insert(node.clone(), orders.clone());
        if let Message::Heartbeat(response_id, _) = message {
            assert_eq!(orders.response_id, response_id + 1);
            if let Some(last) = last.filter(|last| last.response_id == orders.response_id) {
                assert_eq!(*orders, last, "a repeated heartbeat has another answer");
                self.note("repeated heartbeat");
            }
        }
        for id in &orders.kill {
            assert!(cluster.container(*id).is_err(), "{id} is killed, and still on the books");
        }
        for id in orders.forget.iter().filter(|id| self.sent_grants.contains(id) && !self.acknowledged.contains(id)) {
            let attempt = cluster.app(id.attempt.app).ok().and_then(|app| app.record.attempts.back());
            let awaited = attempt.is_some_and(|attempt| attempt.finished.is_none() && self.is_heir(attempt.id, *id));
            assert!(!awaited, "{id} is forgotten before its AM has acknowledged it");
        }
    }

    pub fn master_registered(&mut self, id: AttemptId, kept: &[Grant]) {
        for grant in kept {
            assert!(self.is_heir(id, grant.id) && self.sent_grants.contains(&grant.id), "{id} cannot keep {grant:?}");
            self.granted.insert(grant.id);
            self.note("kept");
        }
    }

    pub fn call_taken(&mut self, id: AttemptId, outcome: &Result<Option<Arc<Answer>>, Error>) {
        self.caller = Some(id);
        let last = self.last_answers.get(&id);
        match outcome {
            Ok(None) => self.acknowledged.extend(last.iter().flat_map(|last| &last.completed).map(|(id, _)| *id)),
            Ok(Some(answer)) => {
                assert_eq!(Some(answer), last, "a repeated call has another answer");
                self.note("repeated call");
            }
            Err(Error::StaleResponseId(_)) => self.note("stale call"),
            Err(_) => {}
        }
    }

    pub fn answer_made(&mut self, cluster: &Cluster, id: AttemptId, answer: &Arc<Answer>) {
        if self.last_answers.insert(id, answer.clone()).as_ref() == Some(answer) {
            return;
        }
        assert!(Resources::ZERO.fits_in(&answer.headroom), "the headroom is negative");
        for grant in &answer.granted {
            assert!(grant.id.attempt == id && self.sent_grants.insert(grant.id), "{} is granted again", grant.id);
        }
        for (container, exit) in &answer.completed {
            assert!(self.sent_grants.contains(container) && self.is_heir(id, *container), "{id} never had {container}");
            assert!(!self.acknowledged.contains(container), "the end of {container} is told again");
            assert!(cluster.container(*container).is_err(), "{container} has ended, and is still on the books");
            let managers = [exit::ABORTED, exit::PREEMPTED].contains(&exit.status);
            assert!(managers || self.reported.contains(&(*container, exit.status)), "nobody reported {exit:?}");
        }
    }

    pub fn answer_heard(&mut self, id: AttemptId, answer: &Answer) {
        self.granted.extend(answer.granted.iter().map(|grant| grant.id));
        for (container, exit) in &answer.completed {
            assert!(self.ended.insert((*container, id)), "{id} hears twice of the end of {container}");
            self.note(&format!("exit {}", exit.status));
            for (happened, name) in [
                (container.attempt != id, "inherited exit"),
                (exit.diagnostics.contains("unused"), "unused"),
                (exit.diagnostics.contains("not reported"), "unreported"),
            ] {
                self.happenings.extend(happened.then(|| name.into()));
            }
        }
        self.happenings.extend(answer.resized.first().map(|_| "resized".into()));
    }

    /// The containers that an attempt's AM, or one that it is heir to, was granted and has not heard the end of.
    pub fn believed_live(&self, id: AttemptId) -> Vec<ContainerId> {
        let ended: BTreeSet<_> = self.ended.iter().map(|&(container, _)| container).collect();
        self.granted.difference(&ended).copied().filter(|&container| self.is_heir(id, container)).collect()
    }

    fn is_heir(&self, id: AttemptId, container: ContainerId) -> bool {
        container.attempt == id || (container.attempt.app == id.app && self.keepers.contains(&id.app))
    }

    fn note(&mut self, name: &str) {
        self.happenings.insert(name.into());
    }
}
