//! The agents and AMs, and what they and the manager do with each packet. Each repeats its message, unchanged, until
//! it has the answer to that very one.

use std::sync::Arc;

use super::Chaos;
use crate::support::*;

/// The numbers pair answers with messages, as a transport does.
#[derive(Clone)]
pub enum Packet {
    Report(NodeId, u64, Message),
    Departure(NodeId),
    Verdict(NodeId, u64, Verdict),
    Call(AttemptId, u64, Allocate),
    Answer(AttemptId, u64, Result<Arc<Answer>, Error>),
    Start(Grant),
}

pub struct Machine {
    pub agent: Agent,
    pub unanswered: Option<(u64, Message)>,
    pub frozen: bool,
}

impl Machine {
    pub fn new(size: Amounts) -> Machine {
        Machine { agent: Agent::new(size), unanswered: None, frozen: false }
    }
}

/// A registered AM.
#[derive(Default)]
pub struct Master {
    pub response_id: u32,
    pub unanswered: Option<(u64, Allocate)>,
    pub held: Vec<Grant>,
}

impl Chaos {
    pub fn send_report(&mut self, id: &NodeId) {
        self.last_number += 1;
        let machine = self.machines.get_mut(id).unwrap();
        if !machine.frozen {
            let (number, message) =
                machine.unanswered.get_or_insert((self.last_number, machine.agent.compose())).clone();
            self.packets.push(Packet::Report(id.clone(), number, message));
        }
    }

    /// Sends `call`, unless an earlier one is still to be repeated.
    pub fn send_call(&mut self, id: AttemptId, call: Allocate) {
        self.last_number += 1;
        let Some(master) = self.masters.get_mut(&id) else { return };
        let call = Allocate { response_id: master.response_id, ..call };
        let (number, call) = master.unanswered.get_or_insert((self.last_number, call)).clone();
        self.packets.push(Packet::Call(id, number, call));
    }

    /// Registers the AMs that are up: the unmanaged ones, and those whose containers run.
    pub fn register_masters(&mut self) {
        let running = |(id, node): &(ContainerId, NodeId)| self.machines[node].agent.running.contains_key(id);
        let is_up = |attempt: &&Attempt| {
            matches!(attempt.state, AttemptState::Allocated | AttemptState::Launched)
                && attempt.master.as_ref().is_none_or(running)
        };
        let apps = self.cluster.apps();
        let up: Vec<_> = apps.iter().filter_map(|app| Some(app.record.attempts.back().filter(is_up)?.id)).collect();
        for id in up {
            let held = self.cluster.register_master(id, Endpoint::default()).unwrap().kept;
            self.witness.master_registered(id, &held);
            self.masters.insert(id, Master { held, ..Master::default() });
        }
    }

    pub fn answer_call(&mut self, index: usize) {
        let (id, number) = self.waiting.remove(index);
        let answer = self.cluster.answer(&mut self.policy, id);
        if let Ok(answer) = &answer {
            self.witness.answer_made(&self.cluster, id, answer);
        }
        self.packets.push(Packet::Answer(id, number, answer));
    }

    pub fn deliver(&mut self, packet: Packet) {
        match packet {
            Packet::Report(id, number, message) => {
                let verdict = message.clone().deliver(&mut self.cluster, &id);
                self.witness.report_answered(&self.cluster, &id, &message, &verdict);
                self.packets.push(Packet::Verdict(id, number, verdict));
            }
            Packet::Departure(id) => self.cluster.unregister_node(&id),
            Packet::Verdict(id, number, verdict) => self.hear_verdict(&id, number, &verdict),
            Packet::Call(id, number, call) => self.take_call(id, number, call),
            Packet::Answer(id, number, answer) => self.hear_answer(id, number, answer),
            Packet::Start(grant) => {
                let machine = self.machines.get_mut(&grant.node).unwrap();
                if !machine.frozen && machine.agent.response_id.is_some() {
                    machine.agent.start(&grant);
                }
            }
        }
    }

    fn hear_verdict(&mut self, id: &NodeId, number: u64, verdict: &Verdict) {
        let machine = self.machines.get_mut(id).unwrap();
        let Some((_, sent)) = machine.unanswered.take_if(|(own, _)| *own == number && !machine.frozen) else { return };
        machine.agent.obey(&sent, verdict);
        if matches!(verdict, Verdict::Shutdown(_)) {
            machine.agent.reboot();
        }
        if matches!(sent, Message::Registration(_)) {
            self.end_session(id);
        }
    }

    pub fn end_session(&mut self, id: &NodeId) {
        if !self.stale_sessions {
            self.drop_packets(
                |packet| matches!(packet, Packet::Report(own, ..) | Packet::Verdict(own, ..) if own == id),
            );
        }
    }

    fn drop_packets(&mut self, unwanted: impl Fn(&Packet) -> bool) {
        self.packets.retain(|packet| !unwanted(packet));
        self.delayed.retain(|packet| !unwanted(packet));
    }

    fn take_call(&mut self, id: AttemptId, number: u64, call: Allocate) {
        let outcome = self.cluster.ask(id, call);
        self.witness.call_taken(id, &outcome);
        match outcome.transpose() {
            None => self.waiting.push((id, number)),
            Some(answer) => self.packets.push(Packet::Answer(id, number, answer)),
        }
    }

    fn hear_answer(&mut self, id: AttemptId, number: u64, answer: Result<Arc<Answer>, Error>) {
        let Some(master) = self.masters.get_mut(&id) else { return };
        if master.unanswered.take_if(|(own, _)| *own == number).is_none() {
            return;
        }
        match answer {
            Ok(answer) => {
                assert_eq!(answer.response_id, master.response_id + 1, "{id} has missed an answer");
                master.response_id = answer.response_id;
                master.held.extend(answer.granted.iter().cloned());
                for resized in &answer.resized {
                    master
                        .held
                        .iter_mut()
                        .filter(|held| held.id == resized.id)
                        .for_each(|held| *held = resized.clone());
                }
                master.held.retain(|held| answer.completed.iter().all(|(ended, _)| *ended != held.id));
                self.packets.extend(answer.granted.iter().cloned().map(Packet::Start));
                self.witness.answer_heard(id, &answer);
            }
            Err(Error::AttemptGone(_)) => drop(self.masters.remove(&id)),
            // Its label may have been removed. A copy of the call must not succeed later, once another has its id.
            Err(Error::InvalidLabel(_)) => {
                self.drop_packets(|packet| matches!(packet, Packet::Call(_, own, _) if *own == number));
            }
            Err(error) => panic!("{id} kept the rules, and got {error:?}"),
        }
    }
}
