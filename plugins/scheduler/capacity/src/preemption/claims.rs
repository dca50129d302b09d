//! Sees that the room which preemption frees goes to the asks that it was freed for.
//!
//! Claims are not in the host's ledger. A new instance finds them again in its first round, since a plan prefers the
//! containers that are already under notice.

use heddle_plugin_sdk::scheduler::{AskId, NodeId, Round, View};

use crate::Capacity;
use crate::accounts::Account;

/// One container of an ask.
#[derive(Clone, Copy)]
pub struct Claim {
    pub ask: AskId,
    /// The most that its user may have when it is granted, as in [`Capacity::user_share`].
    pub user_limit: f64,
}

impl Capacity {
    pub(super) fn claim(&mut self, round: &mut Round<'_>, node: NodeId, claim @ Claim { ask, .. }: Claim) {
        self.preemption.claims.entry(node).or_default().push(claim);
        self.asks[ask].claims += 1;
        self.release_hold(round, node);
        let counted = &self.asks[ask];
        if let Some(&held) =
            counted.holds.last().filter(|_| counted.holds.len() as u32 + counted.claims > counted.count)
        {
            self.release_hold(round, held);
        }
        self.update_room(&round.view()[node]);
        self.holds.review(node);
    }

    pub(super) fn drop_claims(&mut self, view: &View) {
        while let Some(&node) = self.preemption.claims.keys().next() {
            self.forget_claims_on(node);
            self.update_room(&view[node]);
            self.holds.review(node);
        }
    }

    pub(crate) fn forget_claims_on(&mut self, node: NodeId) {
        for Claim { ask, .. } in self.preemption.claims.remove(&node).unwrap_or_default() {
            self.asks[ask].claims -= 1;
            self.wake_ask(ask);
        }
    }

    pub(crate) fn forget_claims_of(&mut self, ask: AskId) {
        if std::mem::take(&mut self.asks[ask].claims) > 0 {
            self.preemption.claims.values_mut().for_each(|claims| claims.retain(|claim| claim.ask != ask));
            self.preemption.claims_are_due = true;
        }
    }

    /// A claim can wait for room under a limit, which a container on another node frees.
    pub(crate) fn review_claims(&mut self) {
        if std::mem::take(&mut self.preemption.claims_are_due) {
            self.preemption.claims.keys().for_each(|&node| self.holds.review(node));
        }
    }

    /// Whether the victims that were to bring the user and the queues within their limits have gone. As in the plan,
    /// holds do not count.
    fn is_within_limits(&self, claim: Claim) -> bool {
        let counted = &self.asks[claim.ask];
        let Account { leaf, user, .. } = self.apps[counted.app];
        let mut parts = self.tree.lineage(leaf).map(|queue| &queue.parts[counted.partition]);
        let own = &self.users[user].parts[counted.partition];
        self.user_share(user, &(own.used - own.held), counted.into()) <= claim.user_limit
            && parts.all(|part| {
                !part.due.capped
                    || self.config.calculator.fits(&counted.size, &(part.due.maximum - part.used + part.held))
            })
    }

    pub(crate) fn serve_claims(&mut self, round: &mut Round<'_>, node: NodeId) {
        let Some(mut claims) = self.preemption.claims.remove(&node) else { return };
        claims.retain(|&claim @ Claim { ask, .. }| {
            let (view, counted) = (round.view(), &self.asks[ask]);
            if view.awaits_verdict(ask, node) {
                return true;
            }
            let suits = view[node].partition == counted.partition && view.allows(ask, node);
            let wanted = counted.open && suits && self.gangs.has_turn(&view[ask]);
            let has_room = self.config.calculator.fits(&counted.size, &view[node].free());
            if wanted && !(has_room && self.is_within_limits(claim)) {
                return true;
            }
            if self.is_at_maximum(ask) {
                self.holds.review_all(counted.partition, &self.asks);
            }
            self.asks[ask].claims -= 1;
            if !wanted || !self.grant(round, ask, node) {
                self.wake_ask(ask);
            }
            false
        });
        if !claims.is_empty() {
            self.preemption.claims.insert(node, claims);
        }
        self.update_room(&round.view()[node]);
    }
}
