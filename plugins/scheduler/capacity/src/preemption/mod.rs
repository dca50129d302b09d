//! Takes room back for asks that are owed it: between queues, and between the users and applications of one.
//!
//! Each round plans from nothing. A container is killed once it has been in every plan since its notice, for the whole
//! wait. Unlike in YARN, a plan frees room for particular asks on particular nodes, and *claims* those nodes until the
//! asks are served, so nothing is killed for room that its own queue would take back or that no ask could use.

mod between;
mod claims;
mod ideal;
mod plan;
mod within;

use std::collections::{BTreeMap, BTreeSet};

use heddle_plugin_sdk::scheduler::{ContainerId, NodeId, PartitionId, Resources, Round};
use heddle_plugin_sdk::{Time, log};

use crate::Capacity;
use crate::tree::ROOT;
use claims::Claim;
use plan::{Planner, PreemptionPlan};

#[derive(Default)]
pub struct Preemption {
    next_round: Time,
    /// The containers that are under notice.
    noticed: BTreeSet<ContainerId>,
    /// The asks to which each node's room goes first, once for each container.
    claims: BTreeMap<NodeId, Vec<Claim>>,
    /// Whether a container under notice has ended since the claims were last looked at.
    claims_are_due: bool,
}

impl Preemption {
    pub fn notice_began(&mut self, container: ContainerId) {
        self.noticed.insert(container);
    }

    pub fn notice_ended(&mut self, container: ContainerId) {
        self.claims_are_due |= self.noticed.remove(&container);
    }

    pub fn plan_at_once(&mut self) {
        self.next_round = 0;
    }

    pub fn has_claims_on(&self, node: NodeId) -> bool {
        self.claims.contains_key(&node)
    }
}

impl Capacity {
    fn has_pending(&self, partition: PartitionId) -> bool {
        self.tree[ROOT].parts[partition].pending != Resources::ZERO
    }

    /// When the next round is, if one could do anything.
    pub(crate) fn next_preemption(&self, now: Time) -> Option<Time> {
        let has_pending =
            self.config.preemption.is_some() && self.pools.ids().any(|partition| self.has_pending(partition));
        (has_pending || !self.preemption.noticed.is_empty()).then_some(self.preemption.next_round.max(now))
    }

    /// Says whether there was a round.
    pub(crate) fn preempt_if_due(&mut self, round: &mut Round<'_>) -> bool {
        let now = round.now();
        if self.next_preemption(now) != Some(now) {
            return false;
        }
        let mut plan =
            PreemptionPlan { contested: self.preemption.claims.keys().copied().collect(), ..PreemptionPlan::default() };
        self.drop_claims(round.view());
        if let Some(config) = self.config.preemption {
            self.preemption.next_round = now + config.interval_ms;
            for partition in self.pools.ids() {
                if self.has_pending(partition) {
                    Planner::new(self, round, partition, config, &mut plan).plan();
                }
            }
            if config.observe_only && !plan.victims.is_empty() {
                log::info(format!("would preempt {} containers, but observe_only is set", plan.victims.len()));
            }
            if config.observe_only {
                plan = PreemptionPlan::default();
            }
        }
        self.carry_out(round, plan);
        true
    }

    fn carry_out(&mut self, round: &mut Round<'_>, plan: PreemptionPlan) {
        for container in std::mem::take(&mut self.preemption.noticed) {
            if !plan.victims.contains_key(&container) {
                // A refusal leaves a notice that is never acted on.
                round.withdraw_notice(container).ok();
            }
        }
        let mut may_kill = true;
        for (container, wait_ms) in plan.victims {
            let Ok(earliest) = round.notice(container) else { break };
            self.preemption.noticed.insert(container);
            let due = earliest.max(round.view()[container].noticed.unwrap_or(round.now()) + wait_ms);
            if due > round.now() {
                self.preemption.next_round = self.preemption.next_round.min(due);
            } else if may_kill {
                // Once the host's rate limit is reached, the rest wait for the next round.
                may_kill = round.preempt(container).is_ok();
            }
        }
        for (node, claim) in plan.claims {
            self.claim(round, node, claim);
        }
    }
}
