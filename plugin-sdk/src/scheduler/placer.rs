//! Where containers go, for a scheduler that only wants to say whose turn it is.

use super::{AskId, Calculator, Event, Gangs, NodeId, Rooms, Round, View, resource_types};
use crate::Time;

/// Gives an ask the first nodes that have room. It follows the ask's locality and constraint and the vetoes and scores
/// of `fit` plugins, and keeps gangs from waiting for each other.
///
/// Pass it each event, [`begin`](Self::begin) each turn with it, and end the turn with [`next_turn`](Self::next_turn).
/// It joins [`Rooms`] and [`Gangs`], which a scheduler that needs more can use by themselves.
pub struct Placer {
    rooms: Rooms,
    gangs: Gangs,
    has_begun: bool,
}

impl Default for Placer {
    /// One for which every resource counts.
    fn default() -> Self {
        let rooms = Rooms::new(Calculator::new(&resource_types(), true), None);
        Placer { rooms, gangs: Gangs::default(), has_begun: false }
    }
}

impl Placer {
    /// Follows a change.
    pub fn hear(&mut self, view: &View, event: &Event) {
        self.rooms.hear(view, event);
        self.gangs.hear(event);
    }

    /// Serves the gangs that are gathering, which go before other asks. In the first turn it also ends the holds and
    /// notices that an earlier scheduler has left.
    pub fn begin(&mut self, round: &mut Round<'_>) {
        if !std::mem::replace(&mut self.has_begun, true) {
            round.drop_holds_and_notices().into_iter().for_each(|node| self.rooms.update(&round.view()[node], false));
        }
        self.gangs.review(round, self.rooms.calculator());
        for ask in self.gangs.gathering().collect::<Vec<_>>() {
            self.fill(round, ask);
        }
    }

    /// Gives the ask all the containers that there is room for, unless the turn is spent. Says how many that was.
    pub fn fill(&mut self, round: &mut Round<'_>, ask: AskId) -> u32 {
        let before = round.view()[ask].count;
        while self.place(round, ask) {}
        before - round.view()[ask].count
    }

    /// Gives the ask one container, or a gang all that it can get, unless the turn is spent. Says whether there was any.
    pub fn place(&mut self, round: &mut Round<'_>, ask: AskId) -> bool {
        let (view, before) = (round.view(), round.view()[ask].count);
        if round.is_spent() || self.gangs.admit(view, &self.rooms, &view[ask], true).is_err() {
            return false;
        }
        while let Some(node) = self.rooms.find(round.view(), &round.view()[ask])
            && self.grant(round, ask, node)
            && round.view()[ask].gang.is_some()
        {}
        round.view()[ask].count < before
    }

    /// As [`Placer::fill`], but only on the nodes that pass `test`. It looks at each node that has room. A gang may go
    /// on gathering on any node in later turns.
    pub fn fill_where(&mut self, round: &mut Round<'_>, ask: AskId, test: impl Fn(NodeId) -> bool) -> u32 {
        let (view, before) = (round.view(), round.view()[ask].count);
        if round.is_spent() || self.gangs.admit(view, &self.rooms, &view[ask], true).is_err() {
            return 0;
        }
        let is_gang = view[ask].gang.is_some();
        while (is_gang || !round.is_spent())
            && let Some(node) = self.rooms.find_where(round.view(), &round.view()[ask], &test)
            && self.grant(round, ask, node)
        {}
        before - round.view()[ask].count
    }

    fn grant(&mut self, round: &mut Round<'_>, ask: AskId, node: NodeId) -> bool {
        let granted = round.allocate(ask, node).is_ok();
        self.rooms.update(&round.view()[node], false);
        granted
    }

    /// What [`Scheduler::schedule`](super::Scheduler::schedule) should return.
    pub fn next_turn(&self, round: &Round<'_>) -> Option<Time> {
        if round.is_spent() { Some(round.now()) } else { self.gangs.next_review() }
    }
}
