//! Sees that the room which preemption frees goes to the asks that it was freed for.
//!
//! Claims are not in the host's ledger. A new instance finds them again in its first round, since a plan prefers the
//! containers that are already under notice.

use heddle_plugin_sdk::scheduler::{AskId, NodeId, Round, View};

use crate::Capacity;

impl Capacity {
    pub(super) fn claim(&mut self, round: &mut Round<'_>, node: NodeId, ask: AskId) {
        self.preemption.claims.entry(node).or_default().push(ask);
        self.asks[ask].claims += 1;
        self.release_hold(round, node);
        let demand = &self.asks[ask];
        if let Some(&held) = demand.holds.last().filter(|_| demand.holds.len() as u32 + demand.claims > demand.count) {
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
        for ask in self.preemption.claims.remove(&node).unwrap_or_default() {
            self.asks[ask].claims -= 1;
            self.wake_ask(ask);
        }
    }

    pub(crate) fn forget_claims_of(&mut self, ask: AskId) {
        if std::mem::take(&mut self.asks[ask].claims) > 0 {
            self.preemption.claims.values_mut().for_each(|asks| asks.retain(|&claimant| claimant != ask));
            self.preemption.claims_are_due = true;
        }
    }

    /// A claim can wait for room under a queue's maximum, which a container on another node frees.
    pub(crate) fn review_claims(&mut self) {
        if std::mem::take(&mut self.preemption.claims_are_due) {
            self.preemption.claims.keys().for_each(|&node| self.holds.review(node));
        }
    }

    /// The plan has already judged the user limit, as it will be once the victims have gone.
    pub(crate) fn serve_claims(&mut self, round: &mut Round<'_>, node: NodeId) {
        let Some(mut claims) = self.preemption.claims.remove(&node) else { return };
        claims.retain(|&ask| {
            let (view, demand) = (round.view(), &self.asks[ask]);
            let wanted = demand.open && view[node].partition == demand.partition && view.allows(ask, node);
            let has_room = self.config.calculator.fits(&demand.size, &view[node].free()) && !self.is_at_maximum(ask);
            if wanted && !has_room {
                return true;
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
