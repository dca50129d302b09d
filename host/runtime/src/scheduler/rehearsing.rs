//! A scheduler whose proposals go to a copy of the ledger, as in a shadow, a preview or a replay.

use heddle_core::{Change, Time};

use super::{Scheduler, TurnOutcome};
use crate::rehearsal::{LedgerCopy, Rehearsal};

impl Scheduler {
    /// From the first call of this, all of its proposals go to the copy.
    pub fn ledger_copy(&mut self) -> &mut LedgerCopy {
        self.sandbox.state().imports.ledger_copy.get_or_insert_default()
    }

    /// As [`Scheduler::update`], for it and its copy of the ledger.
    pub fn follow(&mut self, now: Time, changes: &[Change]) -> Result<(), String> {
        let copy = self.ledger_copy();
        changes.iter().for_each(|change| copy.apply(change));
        self.update(now, changes)
    }

    /// Takes a turn, and then follows `live`, the changes that the live scheduler made in the same turn.
    pub fn rehearse(&mut self, now: Time, live: &[Change]) -> Result<(Rehearsal, TurnOutcome), String> {
        self.ledger_copy().begin_turn(now, live);
        self.settle_site(now)?;
        let outcome = self.take_turn(now)?;
        let own = self.ledger_copy().end_turn(live);
        if own.is_like_live {
            // It is told no more than the live one was, so that it stays in the very same state.
            live.iter().for_each(|change| self.ledger_copy().apply(change));
            let is_news = |change: &&Change| matches!(change, Change::AppSet(..) | Change::Verdicts(..));
            self.update(now, &Vec::from_iter(live.iter().filter(is_news).cloned()))?;
        } else {
            self.update(now, &own.undo)?;
            self.follow(now, live)?;
        }
        Ok((own, outcome))
    }
}
