//! Keeps the gangs that were refused, so that a turn costs the same however many of them wait.

use std::collections::{BTreeMap, BTreeSet};

use super::{AppId, Ask, AskId, ClassId, PartitionId, Resources, View};

/// Names the gangs that differ only in their counts. `O` is whoever a scheduler's limits treat alike, such as a user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GangLine<O> {
    owner: O,
    partition: PartitionId,
    size: Resources,
    class: Option<ClassId>,
}

impl<O> GangLine<O> {
    /// `None` for an ask that is no gang, or that has terms of its own.
    pub fn of(view: &View, ask: &Ask, owner: O) -> Option<Self> {
        ask.gang?;
        let is_plain = ask.any_of.is_empty() && ask.places.is_empty() && ask.relax && view[ask.app].avoids.is_empty();
        is_plain.then_some(GangLine { owner, partition: ask.partition, size: ask.size, class: ask.class })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Seat<O, R> {
    rank: R,
    ask: AskId,
    count: u32,
    line: GangLine<O>,
}

/// Gangs that wait, in lines. If one cannot start, nor can any of its line that is as large, so a scheduler need try
/// only the best of those that could. A lower `R` goes first.
pub struct GangLines<O, R> {
    /// Each by count. No set is empty.
    lines: BTreeMap<GangLine<O>, ByCount<O, R>>,
    seats: BTreeMap<(AppId, AskId), Seat<O, R>>,
}

type ByCount<O, R> = BTreeMap<u32, BTreeSet<Seat<O, R>>>;

impl<O, R> Default for GangLines<O, R> {
    fn default() -> Self {
        GangLines { lines: BTreeMap::new(), seats: BTreeMap::new() }
    }
}

impl<O: Copy + Ord, R: Copy + Ord> GangLines<O, R> {
    /// Puts a gang in line. Remove it when it changes or goes, or when its rank does.
    pub fn insert(&mut self, line: GangLine<O>, ask: &Ask, rank: R) {
        self.remove(ask.app, ask.id);
        let seat = Seat { rank, ask: ask.id, count: ask.count, line };
        self.seats.insert((ask.app, ask.id), seat);
        self.lines.entry(line).or_default().entry(ask.count).or_default().insert(seat);
    }

    /// Takes an ask out of line, if it is in one.
    pub fn remove(&mut self, app: AppId, ask: AskId) {
        let Some(seat) = self.seats.remove(&(app, ask)) else { return };
        let Some(line) = self.lines.get_mut(&seat.line) else { return };
        if line.get_mut(&seat.count).is_some_and(|seats| seats.remove(&seat) && seats.is_empty()) {
            line.remove(&seat.count);
        }
        if line.is_empty() {
            self.lines.remove(&seat.line);
        }
    }

    /// Those of an application's asks that are in line.
    pub fn of_app(&self, app: AppId) -> Vec<AskId> {
        self.seats.range((app, AskId(0))..=(app, AskId(u32::MAX))).map(|(&(_, ask), _)| ask).collect()
    }

    /// The lines that have any gang.
    pub fn lines(&self) -> Vec<GangLine<O>> {
        self.lines.keys().copied().collect()
    }

    /// The best of a line's gangs that could start. It asks that of only a few.
    pub fn best(&self, line: GangLine<O>, could_start: impl Fn(AskId) -> bool) -> Option<AskId> {
        let line = self.lines.get(&line)?;
        let smallest = line.values().find_map(BTreeSet::first).filter(|seat| could_start(seat.ask))?;
        let mut most = u32::MAX;
        loop {
            let best = line.range(..=most).filter_map(|(_, seats)| seats.first()).min()?;
            if best == smallest || could_start(best.ask) {
                return Some(best.ask);
            }
            most = best.count - 1;
        }
    }
}
