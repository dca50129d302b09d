//! Keeps the site's queues while another scheduler serves.
//!
//! Only the site's bundled scheduler can read the queue files, so an instance of it, the keeper, runs beside the other.
//! It hears of nodes and applications but of no asks or containers, so it costs little and never allocates.

use std::collections::BTreeMap;
use std::sync::Arc;

use heddle_core::{Change, PartitionKey, QueueLimit, QueueTree, Resources, Time};

use super::Scheduler;
use crate::module::Module;

/// What has changed since the site's queues were last settled.
#[derive(Default)]
pub(crate) struct SiteNews {
    pub queues: Option<QueueTree>,
    pub limits: Option<Vec<QueueLimit>>,
}

pub(super) struct SiteQueues {
    keeper: Scheduler,
    /// The keeper makes and removes queues in its turns.
    pub next_turn: Option<Time>,
    wanted_turn: Option<Time>,
    are_limits_stale: bool,
}

impl SiteQueues {
    pub fn new(mut keeper: Scheduler) -> SiteQueues {
        keeper.ledger_copy();
        SiteQueues { keeper, next_turn: Some(0), wanted_turn: None, are_limits_stale: true }
    }

    pub fn module(&self) -> &Arc<Module> {
        self.keeper.module()
    }

    pub fn ask<R>(&mut self, ask: impl FnOnce(&mut Scheduler) -> Result<R, String>) -> Result<R, String> {
        ask(&mut self.keeper).map_err(|cause| format!("{}, which keeps the queues, failed: {cause}", self.module()))
    }

    pub fn update(&mut self, now: Time, changes: &[Change]) -> Result<(), String> {
        let mut heard = Vec::new();
        for change in changes {
            match change {
                Change::AppSet(..) | Change::AppRemoved(_) => {}
                Change::PartitionSet { .. }
                | Change::PartitionRemoved(_)
                | Change::NodeSet(..)
                | Change::NodeRemoved(_)
                | Change::QueueRestored { .. }
                | Change::ReservationSet(_)
                | Change::ReservationRemoved(_) => self.are_limits_stale = true,
                _ => continue,
            }
            heard.push(change.clone());
        }
        if heard.is_empty() {
            return Ok(());
        }
        self.next_turn = Some(now);
        self.ask(|keeper| keeper.follow(now, &heard))
    }

    pub fn settle(&mut self, now: Time) -> Result<SiteNews, String> {
        if self.next_turn.is_none_or(|due| due > now) {
            return Ok(SiteNews::default());
        }
        // A turn that it has asked for may be one in which a reservation begins or ends.
        self.are_limits_stale |= self.wanted_turn.is_some_and(|due| due <= now);
        let turn = self.ask(|keeper| keeper.take_turn(now))?;
        self.wanted_turn = turn.next.map(|next| next.max(now + 1));
        self.next_turn = self.wanted_turn;
        let are_limits_stale = std::mem::take(&mut self.are_limits_stale) || turn.queues_changed;
        let queues = turn.queues_changed.then(|| self.ask(Scheduler::queues)).transpose()?;
        Ok(SiteNews { queues, limits: are_limits_stale.then(|| self.ask(limits)).transpose()? })
    }
}

/// Each maximum that is below what the nodes have, in the resources that the site's scheduler rations.
fn limits(keeper: &mut Scheduler) -> Result<Vec<QueueLimit>, String> {
    let shares = keeper.call(|scheduler, store| scheduler.call_shares(store))?;
    let mut totals = BTreeMap::<PartitionKey, Resources>::new();
    for node in keeper.ledger_copy().nodes.values() {
        *totals.entry(node.facts.partition).or_default() += node.facts.size;
    }
    let only_memory = keeper.counts_only_memory();
    let limit = |share: crate::bindings::scheduler::Share| {
        let (partition, own) = (PartitionKey(share.partition), Resources::from_slice(&share.maximum));
        let total = totals.get(&partition)?;
        let is_limited = |kind: usize| own.0[kind] < total.0[kind] && (kind == 0 || !only_memory);
        let maximum = Resources(std::array::from_fn(|kind| if is_limited(kind) { own.0[kind] } else { i64::MAX }));
        (0..own.0.len()).any(is_limited).then_some(QueueLimit { queue: share.queue, partition, maximum })
    };
    Ok(shares.into_iter().filter_map(limit).collect())
}
