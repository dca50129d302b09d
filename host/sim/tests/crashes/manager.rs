//! One run of a manager: the real core and plugins, in a loop like the daemon's.

use std::collections::BTreeMap;

use heddle_config::Config;
use heddle_core::{
    Amounts, AppId, AttemptId, Caller, Cluster, Command, Endpoint, Error, FinalStatus, Launch, Mark, MasterSpec,
    Stored, Submission, Time, Unregistration,
};
use heddle_runtime::Policies;

use crate::network::{Call, Network, Packet, Reply, Sender};
use crate::store::Store;
use crate::witness::Witness;
use crate::{Checked, Flaw, RUNTIME};

pub struct Manager {
    pub cluster: Cluster,
    policies: Policies,
    flaw: Option<Flaw>,
    /// Replies that wait for the store.
    held: Vec<(Mark, Sender, Reply)>,
    stored: Mark,
    has_failed: bool,
    /// Allocate calls that wait for the scheduler's turn.
    asking: BTreeMap<AttemptId, Sender>,
}

fn submission(id: AppId) -> Submission {
    let launch = Launch { command: Command::Shell("am".into()), env: BTreeMap::new(), rest: Vec::new() };
    Submission {
        id: Some(id),
        queue: "default".into(),
        master: Some(MasterSpec { size: Amounts::new(1024, 1), launch, label: None }),
        keep_containers: id.number.is_multiple_of(2),
        ..Submission::default()
    }
}

impl Manager {
    pub fn start(config: &Config, mut stored: Stored, now: Time, flaw: Option<Flaw>) -> Checked<Manager> {
        if flaw == Some(Flaw::KeepsItsEpoch) {
            stored.epoch = stored.epoch.min(1);
        }
        let mut cluster = Cluster::new(heddle_site::settings(config).unwrap(), now);
        let suspended = cluster.restore(stored);
        let (policies, _) = Policies::start(&RUNTIME, config.clone(), &mut cluster).map_err(|it| it.to_string())?;
        if let Some((id, cause)) = cluster.resume(suspended).pop() {
            return Err(format!("{id} was killed on recovery, since {cause}"));
        }
        Ok(Manager { cluster, policies, flaw, held: Vec::new(), stored: 0, has_failed: false, asking: BTreeMap::new() })
    }

    pub fn swap(&mut self, config: Config) -> Checked {
        let rebuild = self.policies.refresh(&self.cluster, config);
        self.policies.rebuild_now(&mut self.cluster, rebuild).map(drop).map_err(|refused| refused.to_string())
    }

    pub fn take(&mut self, sender: Sender, call: Call, network: &mut Network) {
        let (cluster, caller) = (&mut self.cluster, Caller { user: "alice".into(), groups: Vec::new() });
        let epoch = cluster.epoch();
        let waits = matches!(call, Call::Finish(_) | Call::Kill(_))
            || (matches!(call, Call::Submit(_)) && self.flaw != Some(Flaw::AcknowledgesBeforeStoring));
        let outcome = match call {
            Call::RegisterNode(id, registration) => {
                Ok(Reply::Verdict(cluster.register_node(&id, *registration), epoch))
            }
            Call::Heartbeat(id, last, report) => Ok(Reply::Verdict(cluster.heartbeat(&id, last, report), epoch)),
            Call::RegisterMaster(attempt, held, next_id) => {
                let registered = cluster.register_master(attempt, Endpoint { nonce: 1, ..Endpoint::default() });
                let list = |kept| held.map_or(Ok(()), |held| cluster.list_held(attempt, held, next_id)).map(|()| kept);
                registered.map(|registered| Reply::Registered(registered.kept)).and_then(list)
            }
            Call::Allocate(attempt, call) => {
                self.answer(attempt, network);
                match self.cluster.ask(attempt, *call).transpose() {
                    Some(outcome) => outcome.map(|answer| Reply::Answer(answer, epoch)),
                    None => return self.asking.extend([(attempt, sender)]),
                }
            }
            Call::Finish(attempt) => {
                let unregistration = Unregistration { status: FinalStatus::Succeeded, ..Unregistration::default() };
                cluster.finish(attempt, unregistration).map(|()| Reply::Done)
            }
            Call::NewId => Ok(Reply::Id(cluster.new_app_id())),
            Call::Submit(id) => cluster.submit(&mut self.policies, &caller, submission(id)).map(|_| Reply::Done),
            Call::Kill(id) => cluster.kill(&caller, id, "").map(|()| Reply::Done),
        };
        let mark = self.cluster.write_mark();
        match outcome {
            Ok(_) if waits && mark > self.stored && self.has_failed => {}
            Ok(reply) if waits && mark > self.stored => self.held.push((mark, sender, reply)),
            outcome => network.send(Packet::Reply(sender, outcome.unwrap_or_else(Reply::Refused))),
        }
    }

    /// The end of a batch.
    pub fn settle(&mut self, store: &mut Store, network: &mut Network, witness: &mut Witness) -> Checked {
        self.cluster.expire();
        let before = self.cluster.nodes(None);
        self.policies.take_turn(&mut self.cluster);
        if self.policies.recovery_due().is_some() {
            return Err("the scheduler has failed".into());
        }
        witness.after_turn(&before, &self.cluster)?;
        if let Some(writes) = self.cluster.take_writes() {
            if self.flaw == Some(Flaw::LaunchesBeforeStoring) && !self.has_failed {
                self.cluster.stored(writes.mark);
            }
            store.take(writes);
        }
        self.cluster.take_effects();
        while let Some(&attempt) = self.asking.keys().next() {
            self.answer(attempt, network);
        }
        Ok(())
    }

    pub fn stored(&mut self, mark: Mark, network: &mut Network) {
        (self.stored, self.has_failed) = (mark, false);
        self.cluster.stored(mark);
        let released = self.held.extract_if(.., |(needs, ..)| *needs <= mark);
        released.for_each(|(_, sender, reply)| network.send(Packet::Reply(sender, reply)));
    }

    pub fn store_failed(&mut self) {
        self.has_failed = true;
        self.cluster.store_failed("the disk is full");
        self.held.clear();
    }

    fn answer(&mut self, attempt: AttemptId, network: &mut Network) {
        if let Some(sender) = self.asking.remove(&attempt) {
            let answer: Result<_, Error> = self.cluster.answer(&mut self.policies, attempt);
            let reply = answer.map_or_else(Reply::Refused, |answer| Reply::Answer(answer, self.cluster.epoch()));
            network.send(Packet::Reply(sender, reply));
        }
    }
}
