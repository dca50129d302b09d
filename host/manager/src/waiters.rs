//! Owns the allocate calls that have been taken and not yet answered. Each waits for the scheduler's next turn, and
//! then for news or for its time to run out.

use std::collections::BTreeSet;
use std::sync::Arc;

use heddle_core::{Allocate, Answer, AppId, AttemptId, Cluster, Policy, Time};
use rustc_hash::FxHashMap;
use tokio::sync::oneshot;
use tonic::Status;

use crate::wire;

pub type Reply = oneshot::Sender<Result<Arc<Answer>, Status>>;

#[derive(Default)]
pub struct Waiters {
    /// At most one for each application.
    waiting: FxHashMap<AppId, Waiter>,
    timeouts: BTreeSet<(Time, AppId)>,
    /// Those that came in this batch, whose news may be older than they are.
    fresh: Vec<AppId>,
}

struct Waiter {
    attempt: AttemptId,
    until: Time,
    reply: Reply,
}

impl Waiters {
    pub fn take(
        &mut self,
        cluster: &mut Cluster,
        policy: &mut dyn Policy,
        (attempt, call): (AttemptId, Allocate),
        wait_ms: u64,
        reply: Reply,
    ) {
        // If the AM is repeating a call that it gave up on, it then gets that call's answer. An AM from an earlier
        // attempt does not disturb the present one.
        if self.waiting.get(&attempt.app).is_some_and(|earlier| earlier.attempt <= attempt) {
            self.answer(attempt.app, cluster, policy);
        }
        match cluster.ask(attempt, call).transpose() {
            Some(outcome) => drop(reply.send(outcome.map_err(wire::status))),
            None => {
                let until = cluster.now() + wait_ms;
                self.waiting.insert(attempt.app, Waiter { attempt, until, reply });
                self.timeouts.insert((until, attempt.app));
                self.fresh.push(attempt.app);
            }
        }
    }

    pub fn next_due(&self) -> Option<Time> {
        self.timeouts.first().map(|&(until, _)| until)
    }

    /// `woken` are the applications that may have got news in this batch.
    pub fn answer_due(&mut self, mut woken: Vec<AppId>, cluster: &mut Cluster, policy: &mut dyn Policy) {
        woken.append(&mut self.fresh);
        for app in woken {
            if self.waiting.get(&app).is_some_and(|waiter| cluster.has_news(waiter.attempt)) {
                self.answer(app, cluster, policy);
            }
        }
        while let Some(&(_, app)) = self.timeouts.first().filter(|&&(until, _)| until <= cluster.now()) {
            self.answer(app, cluster, policy);
        }
    }

    fn answer(&mut self, app: AppId, cluster: &mut Cluster, policy: &mut dyn Policy) {
        if let Some(Waiter { attempt, until, reply }) = self.waiting.remove(&app) {
            self.timeouts.remove(&(until, app));
            // If the AM has stopped listening, it gets this answer when it repeats the call.
            let _ = reply.send(cluster.answer(policy, attempt).map_err(wire::status));
        }
    }
}
