//! Lets gangs come together without waiting for each other.
//!
//! A gang that fits at once needs no care. Of the others, one in each partition has the *turn* to gather room as it
//! frees up, and only if it would fit beside the AMs that run there, which may be waiting for it. It loses the turn and
//! what it has gathered when that is no longer so, or when it has taken too long.

use std::collections::BTreeMap;

use super::{Ask, AskId, Calculator, Condition, ContainerId, Event, Node, PartitionId, Rooms, Round, View};
use crate::Time;

/// How often it is worked out whether a gang could ever fit, which looks at every container.
const RECHECK_MS: u64 = 1000;

/// Why a gang may take no container now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GangWait {
    /// This other gang has the turn.
    Behind(AskId),
    /// The nodes would hold only so many of its containers, even if all but AMs ended.
    TooLarge {
        /// How many they would hold.
        room_for: u32,
    },
    /// It took too long to gather, and stands back until then.
    Resting {
        /// When it may gather again.
        until: Time,
    },
}

/// Pass it each event, call [`Gangs::review`] at the start of each turn, and ask [`Gangs::admit`] before allocating.
pub struct Gangs {
    patience_ms: u64,
    /// Who gathers in each partition, and since when.
    turns: BTreeMap<PartitionId, (AskId, Time)>,
    /// The gangs that need not be looked at before a time.
    set_aside: BTreeMap<AskId, (Time, GangWait)>,
    next_check: Time,
}

impl Default for Gangs {
    fn default() -> Self {
        Gangs::new(Gangs::DEFAULT_PATIENCE_MS)
    }
}

impl Gangs {
    /// Ten minutes, which [`Gangs::default`] allows a gang to gather.
    pub const DEFAULT_PATIENCE_MS: u64 = 600_000;

    /// A gang that has gathered for `patience_ms` gives its room back, and stands back for a tenth of that.
    pub fn new(patience_ms: u64) -> Self {
        Gangs { patience_ms, turns: BTreeMap::new(), set_aside: BTreeMap::new(), next_check: 0 }
    }

    /// Follows a change. It must get every event, or it will keep the handles of asks that have gone.
    pub fn hear(&mut self, event: &Event) {
        match event {
            Event::AskRemoved(ask) if ask.gang.is_some() => {
                self.turns.retain(|_, &mut (holder, _)| holder != ask.id);
                self.set_aside.remove(&ask.id);
            }
            Event::AskClass(ask) if matches!(self.set_aside.get(ask), Some((_, GangWait::TooLarge { .. }))) => {
                self.set_aside.remove(ask);
            }
            Event::NodeAdded(_) | Event::NodeChanged { .. } | Event::VerdictSet { veto_changed: true, .. } => {
                self.set_aside.retain(|_, (_, wait)| !matches!(wait, GangWait::TooLarge { .. }));
            }
            _ => {}
        }
    }

    /// The gangs that have a turn. They should get room before other asks do.
    pub fn gathering(&self) -> impl Iterator<Item = AskId> + use<'_> {
        self.turns.values().map(|&(ask, _)| ask)
    }

    /// Whether it may keep nodes and wait for room, as any ask that is no gang may.
    pub fn has_turn(&self, ask: &Ask) -> bool {
        ask.gang.is_none() || self.turns.get(&ask.partition).is_some_and(|&(holder, _)| holder == ask.id)
    }

    /// Whether the ask may take containers now, as any that is no gang may. If it may, give it all that it can get.
    /// `within_limits` says whether the scheduler's own limits have room for all of its containers now.
    pub fn admit(&mut self, view: &View, rooms: &Rooms, ask: &Ask, within_limits: bool) -> Result<(), GangWait> {
        if self.has_turn(ask) {
            return Ok(());
        }
        if let Some(&(_, wait)) = self.set_aside.get(&ask.id) {
            return Err(wait);
        }
        if within_limits && fits_now(view, rooms, ask) {
            return Ok(());
        }
        if let Some(wait) = self.obstacle(view, rooms.calculator(), ask) {
            if let GangWait::TooLarge { .. } = wait {
                self.set_aside.insert(ask.id, (view.now() + RECHECK_MS, wait));
            }
            return Err(wait);
        }
        self.turns.insert(ask.partition, (ask.id, view.now()));
        Ok(())
    }

    /// Whether [`Gangs::admit`] would admit the gang or set it aside, and not leave it behind another. It changes
    /// nothing. If it is false, it is false for a gang that differs only in wanting more containers.
    pub fn is_worth_trying(&self, view: &View, rooms: &Rooms, ask: &Ask, within_limits: bool) -> bool {
        !self.turns.contains_key(&ask.partition) || self.has_turn(ask) || (within_limits && fits_now(view, rooms, ask))
    }

    /// Whether the gang is refused for a time, whatever room there is.
    pub fn is_set_aside(&self, ask: AskId) -> bool {
        self.set_aside.contains_key(&ask)
    }

    /// What keeps a gang that does not fit at once from gathering.
    pub fn obstacle(&self, view: &View, calculator: &Calculator, ask: &Ask) -> Option<GangWait> {
        let holder = self.turns.get(&ask.partition).map(|&(holder, _)| holder).filter(|&it| it != ask.id);
        let set_aside = self.set_aside.get(&ask.id).map(|&(_, wait)| wait);
        set_aside.or(holder.map(GangWait::Behind)).or_else(|| too_large(view, calculator, ask))
    }

    /// Disbands the gangs that must not keep what they have.
    pub fn review(&mut self, round: &mut Round<'_>, calculator: &Calculator) {
        let (view, now) = (round.view(), round.now());
        self.set_aside.retain(|_, &mut (until, _)| until > now);
        let mut losers = Vec::new();
        // These have no turn if another scheduler began them, or if they lost a container once they were complete.
        for (ask, gang) in view.begun_gangs.iter().filter_map(|&(_, ask)| Some((&view[ask], view[ask].gang?))) {
            let &mut (holder, _) = self.turns.entry(ask.partition).or_insert((ask.id, gang.since));
            losers.extend((holder != ask.id).then_some((ask.id, now + RECHECK_MS, GangWait::Behind(holder))));
        }
        let is_due = now >= self.next_check;
        if is_due {
            self.next_check = now + RECHECK_MS;
        }
        self.turns.retain(|_, &mut (ask, since)| {
            let until = now + (self.patience_ms / 10).max(RECHECK_MS);
            let loser = match is_due.then(|| too_large(view, calculator, &view[ask])).flatten() {
                Some(wait) => Some((ask, now + RECHECK_MS, wait)),
                None => (now >= since + self.patience_ms).then_some((ask, until, GangWait::Resting { until })),
            };
            losers.extend(loser);
            loser.is_none()
        });
        for (ask, until, wait) in losers {
            self.set_aside.insert(ask, (until, wait));
            // Only an ask that is no gang is refused.
            round.disband(ask).ok();
        }
    }

    /// When to take another turn, even if nothing changes.
    pub fn next_review(&self) -> Option<Time> {
        let turns = self.turns.values().map(|&(_, since)| self.next_check.min(since + self.patience_ms));
        turns.chain(self.set_aside.values().map(|&(until, _)| until)).min()
    }
}

/// A constraint makes each container's place depend on those before it, so such a gang always takes a turn.
fn fits_now(view: &View, rooms: &Rooms, ask: &Ask) -> bool {
    // There is no telling what a fleeting verdict will be once the node has one more container.
    let (mut left, most) = (ask.count, if view.is_fleeting(ask) { 1 } else { u32::MAX });
    let mut nodes =
        rooms.offers(view, ask, ask.partition, &ask.size, &ask.size).filter(|&node| view.allows(ask.id, node));
    ask.any_of.is_empty()
        && nodes.any(|node| {
            left = left.saturating_sub(rooms.calculator().times(&ask.size, &view[node].free()).min(most));
            left == 0
        })
}

/// Errs on the side of a gang fitting. The limit on its time to gather catches the rest.
fn too_large(view: &View, calculator: &Calculator, ask: &Ask) -> Option<GangWait> {
    let room_on = |node: &Node| calculator.times(&ask.size, &view.room_beside_masters(node));
    // What it has gathered stays, although the node may have been vetoed since.
    let has_begun = ask.gang.is_some_and(|gang| gang.gathered > 0);
    let is_own = |&container: &ContainerId| view[container].app == ask.app && !view[container].master;
    let usable = |node: &&Node| {
        node.partition == ask.partition
            && view.allows_unconstrained(ask.id, node.id)
            && (view.score(ask.id, node.id).is_some() || (has_begun && node.containers.iter().any(is_own)))
    };
    let room_under = |all: &[Condition]| {
        // What its own containers do to each other: the most on a node or rack, and whether one must hold them all.
        let (mut most, mut together) = ([u32::MAX; 2], [false; 2]);
        for condition in all {
            if let Condition::Tags(wanted) = condition
                && view.counts_itself(ask, wanted)
            {
                let level = usize::from(wanted.by_rack);
                most[level] = most[level].min(wanted.max.saturating_add(1));
                together[level] |= wanted.min > 0;
            }
        }
        let join = |together: bool, a: u32, b: u32| if together { a.max(b) } else { a.saturating_add(b) };
        // A node may come to have fewer of a tag than it has now, but there is no telling that it will have more.
        let may_meet = |condition: &Condition, node: &Node| match condition {
            Condition::Tags(it) => view.counts_itself(ask, it) || view.count_at(ask, it, node) >= it.min,
            attribute => view.meets(ask, attribute, node),
        };
        let mut racks = BTreeMap::<&str, u32>::new();
        for node in view.nodes().values().filter(usable).filter(|node| all.iter().all(|it| may_meet(it, node))) {
            let rack = racks.entry(&node.rack).or_default();
            *rack = join(together[0], *rack, room_on(node).min(most[0]));
        }
        racks.into_values().fold(0, |sum, rack| join(together[0] || together[1], sum, rack.min(most[1])))
    };
    let alternatives = ask.any_of.iter().map(|all| room_under(all)).reduce(u32::saturating_add);
    let room_for = room_under(&[]).min(alternatives.unwrap_or(u32::MAX));
    let whole = ask.count + ask.gang.map_or(0, |gang| gang.gathered);
    (ask.count > 0 && room_for < whole).then_some(GangWait::TooLarge { room_for })
}
