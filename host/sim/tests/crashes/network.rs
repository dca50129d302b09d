//! Calls and their replies, which are lost, delayed and repeated. As over TCP, a call reaches only the run of the manager
//! that it was sent to, and a reply only the call that it answers.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use heddle_core::{
    Allocate, Answer, AppId, AttemptId, ContainerId, Error, Grant, NodeId, Registration, Report, Time, Verdict,
};

/// A caller repeats its call after this long with no reply.
const TIMEOUT_MS: u64 = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Party {
    Agent(usize),
    Master(AttemptId),
    Client(usize),
}

#[derive(Clone, Debug)]
pub enum Call {
    RegisterNode(NodeId, Box<Registration>),
    Heartbeat(NodeId, u32, Report),
    RegisterMaster(AttemptId, Option<Vec<(ContainerId, NodeId)>>, u32),
    Allocate(AttemptId, Box<Allocate>),
    Finish(AttemptId),
    NewId,
    Submit(AppId),
    Kill(AppId),
}

#[derive(Clone, Debug)]
pub enum Reply {
    /// With the epoch of the manager, which is in each token that it signs.
    Verdict(Verdict, u64),
    Registered(Vec<Grant>),
    Answer(Arc<Answer>, u64),
    Id(AppId),
    Done,
    Refused(Error),
}

/// Who called, and which of their calls it was.
pub type Sender = (Party, u64);

#[derive(Clone, Debug)]
pub enum Packet {
    Call(Sender, u32, Call),
    Reply(Sender, Reply),
}

pub struct Network {
    pub rng: Rng,
    pub now: Time,
    /// In a hundred packets, how many meet each kind of trouble.
    pub trouble: u8,
    /// How often the manager has started.
    pub run: u32,
    /// Agents that cannot reach the manager, and until when.
    pub cut: BTreeMap<usize, Time>,
    packets: BTreeMap<(Time, u64), Packet>,
    sent: u64,
}

impl Network {
    pub fn new(rng: Rng, now: Time, trouble: u8) -> Network {
        Network { rng, now, trouble, run: 0, cut: BTreeMap::new(), packets: BTreeMap::new(), sent: 0 }
    }

    pub fn send(&mut self, packet: Packet) {
        let (Packet::Call((party, _), ..) | Packet::Reply((party, _), _)) = packet;
        if matches!(party, Party::Agent(index) if self.cut.get(&index).is_some_and(|&until| until > self.now)) {
            return;
        }
        for _ in 0..usize::from(!self.has_trouble()) + usize::from(self.has_trouble()) {
            let delay = if self.has_trouble() { self.rng.u64(..3 * TIMEOUT_MS) } else { 0 };
            self.sent += 1;
            self.packets.insert((self.now + delay, self.sent), packet.clone());
        }
    }

    pub fn has_trouble(&mut self) -> bool {
        self.rng.u8(..100) < self.trouble
    }

    pub fn receive(&mut self) -> Option<Packet> {
        self.packets.first_entry().filter(|first| first.key().0 <= self.now).map(|first| first.remove())
    }
}

/// One caller's side: at most one call is open, and it is repeated unchanged until it is answered.
#[derive(Default)]
pub struct Line {
    open: Option<(Call, u64, Time)>,
}

impl Line {
    /// Sends the open call again if that is due, or else the one that `compose` gives.
    pub fn tend(&mut self, network: &mut Network, party: Party, compose: impl FnOnce() -> Option<Call>) {
        let call = match &self.open {
            Some((_, _, sent)) if network.now < sent + TIMEOUT_MS => None,
            Some((call, ..)) => Some(call.clone()),
            None => compose(),
        };
        if let Some(call) = call {
            network.sent += 1;
            self.open = Some((call.clone(), network.sent, network.now));
            network.send(Packet::Call((party, network.sent), network.run, call));
        }
    }

    /// The open call, if `number` is that of its last sending.
    pub fn answered(&mut self, number: u64, reply: &Reply) -> Option<Call> {
        let is_final = !matches!(reply, Reply::Refused(Error::Unavailable(_)));
        self.open.take_if(|(_, open, _)| *open == number && is_final).map(|(call, ..)| call)
    }
}
