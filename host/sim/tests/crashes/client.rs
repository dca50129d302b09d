//! A user who submits one application, and may kill it.

use heddle_core::{AppId, Error, Time};

use crate::Checked;
use crate::network::{Call, Line, Network, Party, Reply};
use crate::witness::Witness;

pub struct Client {
    submits: Time,
    kills: Option<Time>,
    id: Option<AppId>,
    pub is_acknowledged: bool,
    line: Line,
}

impl Client {
    pub fn new(submits: Time, kills: Option<Time>) -> Client {
        Client { submits, kills, id: None, is_acknowledged: false, line: Line::default() }
    }

    pub fn step(&mut self, index: usize, network: &mut Network) {
        let now = network.now;
        self.line.tend(network, Party::Client(index), || match self.id {
            None => (now >= self.submits).then_some(Call::NewId),
            Some(id) if !self.is_acknowledged => Some(Call::Submit(id)),
            Some(id) => self.kills.take_if(|at| *at <= now).map(|_| Call::Kill(id)),
        });
    }

    pub fn receive(&mut self, number: u64, reply: Reply, witness: &mut Witness) -> Checked {
        match (self.line.answered(number, &reply), reply) {
            (None, _) => {}
            (_, Reply::Id(id)) => self.id = Some(id),
            (Some(Call::Submit(id)), Reply::Done) => {
                self.is_acknowledged = true;
                witness.acknowledged(id)?;
            }
            (Some(Call::Submit(_)), Reply::Refused(Error::Rejected(cause))) if cause.contains("cannot store") => {}
            (Some(Call::Kill(id)), Reply::Done) => witness.ended(id),
            (Some(call), other) => return Err(format!("{call:?} was answered with {other:?}")),
        }
        Ok(())
    }
}
