//! Parks the gangs that were refused, and wakes only the best of each line that could start.

use std::collections::BTreeSet;

use heddle_plugin_sdk::scheduler::{Ask, AskId, GangLine, GangLines, View};

use crate::Capacity;
use crate::accounts::UserId;
use crate::lanes::Rank;

#[derive(Default)]
pub struct WaitingGangs {
    /// Ranked as in a lane: by their applications, and then among an application's asks.
    pub parked: GangLines<UserId, (Rank, [i64; 3])>,
    /// Those that the next turn compares with their limits, and wakes.
    pub to_review: BTreeSet<AskId>,
    /// The queues' dues have changed, so the next turn does that for all.
    pub limits_changed: bool,
}

impl Capacity {
    pub(crate) fn likeness(&self, view: &View, ask: &Ask) -> Option<GangLine<UserId>> {
        GangLine::of(view, ask, self.apps[ask.app].user)
    }

    /// Parks a gang that was not admitted.
    pub(crate) fn line_up(&mut self, view: &View, lane: usize, ask: &Ask) {
        self.park(lane, ask.id, Vec::new());
        let Some(line) = self.likeness(view, ask).filter(|_| !self.gangs.is_set_aside(ask.id)) else {
            self.gang_lines.to_review.insert(ask.id);
            return;
        };
        let rank = (self.app_rank(view, ask.app), self.asks[ask.id].order);
        self.gang_lines.parked.insert(line, ask, rank);
    }

    pub(crate) fn wake_each_line(&mut self, view: &View) {
        self.gang_lines.parked.lines().into_iter().for_each(|line| self.wake_line(view, line));
    }

    pub(crate) fn wake_line(&mut self, view: &View, line: GangLine<UserId>) {
        if let Some(ask) = self.gang_lines.parked.best(line, |ask| self.gang_is_worth_trying(view, &view[ask])) {
            self.wake_ask(ask);
        }
    }
}
