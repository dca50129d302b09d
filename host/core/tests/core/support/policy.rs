//! A policy whose answers a test sets.

use std::sync::Arc;

use super::*;

#[derive(Default)]
pub struct Script {
    pub placement: Option<String>,
    pub headroom: Resources,
    pub max_lifetime_s: Option<u64>,
    pub explanation: Option<heddle_core::Explanation>,
}

/// `root`, with the leaves `default` and `other`, each passed through `adjust`.
pub fn queues(adjust: impl Fn(&mut Queue)) -> QueueTree {
    let queue = |path: &str| {
        let mut queue = Queue { path: path.into(), leaf: path != "root", ..Queue::default() };
        adjust(&mut queue);
        queue
    };
    ["root", "root.default", "root.other"].into_iter().map(queue).collect()
}

impl Policy for Script {
    fn place(&mut self, _: &Candidate, _: &Arc<QueueTree>) -> Result<Option<String>, Error> {
        Ok(self.placement.clone())
    }

    /// Admits to any queue that there is.
    fn admit(&mut self, cluster: &mut Cluster, candidate: &Candidate, _: Option<AppKey>) -> Result<Admission, Error> {
        let [queue] = cluster.queues().find(&candidate.queue)[..] else {
            return Err(Error::Rejected(format!("no queue is named {}", candidate.queue)));
        };
        Ok(Admission {
            queue: queue.path.clone(),
            priority: candidate.priority.unwrap_or(0),
            lifetime_s: candidate.lifetime_s,
            max_lifetime_s: self.max_lifetime_s,
            new_queues: Vec::new(),
        })
    }

    fn headroom(&mut self, _: &mut Cluster, _: AppKey) -> Resources {
        self.headroom
    }

    fn explain(&mut self, _: &mut Cluster, _: AppKey) -> Option<heddle_core::Explanation> {
        self.explanation.clone()
    }
}
