//! Catches a scheduler that does harm without a fault: it starves an ask, lets gangs block each other, or is too slow.
//!
//! To retire a sound scheduler is the worse mistake, so each check gives it the benefit of every doubt. The bundled ones
//! are not watched, since nothing could stand in for them.

mod gangs;
mod neglect;
mod pace;

use heddle_core::{Cluster, Resources, Time};

use self::gangs::Gangs;
use self::neglect::Neglect;
pub(crate) use self::pace::Pace;
use crate::scheduler::Scheduler;

/// The limit of time is spread over this many pauses between looks, and all of the looks must agree. So neither a
/// short wait for a better node counts, nor a time in which the manager did not run.
const LOOKS: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Finding {
    Starvation,
    BlockedGangs,
    Slowness,
}

/// For how long something has been seen at each look.
#[derive(Clone, Copy)]
struct Streak {
    since: Time,
    later_looks: u64,
}

impl Streak {
    fn continued(earlier: Option<Streak>, now: Time) -> Streak {
        earlier.map_or(Streak { since: now, later_looks: 0 }, |it| Streak { later_looks: it.later_looks + 1, ..it })
    }

    fn has_lasted(self, limit_ms: u64, now: Time) -> bool {
        self.later_looks >= LOOKS && now - self.since >= limit_ms
    }
}

/// How many containers of `size` there is room for.
fn slots(size: &Resources, room: &Resources) -> u64 {
    let each = size.0.iter().zip(room.0).filter(|(amount, _)| **amount > 0);
    each.map(|(amount, room)| (room.max(0) / amount) as u64).min().unwrap_or(0)
}

pub(crate) struct Watchdog {
    pub pace: Pace,
    /// 0 for no looks.
    limit_ms: u64,
    /// `None` while there is nothing to see that the last look has not cleared.
    next_look: Option<Time>,
    last_look: Time,
    neglect: Neglect,
    gangs: Gangs,
}

impl Watchdog {
    /// `None` if `scheduler` is not one that is watched.
    pub fn watch(scheduler: &mut Scheduler) -> Option<Watchdog> {
        scheduler.mirror.as_ref()?;
        let (pace, limit_ms) = (Pace::new(scheduler), scheduler.guard().limits.watchdog_ms);
        let (neglect, gangs) = (Neglect::default(), Gangs::default());
        Some(Watchdog { pace, limit_ms, next_look: None, last_look: 0, neglect, gangs })
    }

    pub fn next_look(&self) -> Option<Time> {
        self.next_look
    }

    /// Call it after each turn, and look if it says so.
    pub fn is_due(&mut self, cluster: &Cluster) -> bool {
        if self.limit_ms == 0 || cluster.totals().pending_containers == 0 {
            (self.next_look, self.neglect, self.gangs) = (None, Neglect::default(), Gangs::default());
            return false;
        }
        *self.next_look.insert(self.last_look + self.limit_ms.div_ceil(LOOKS)) <= cluster.now()
    }

    /// Gives the cause if the scheduler is to be retired, and an error if it has failed.
    pub fn look(&mut self, scheduler: &mut Scheduler, cluster: &Cluster) -> Result<Option<(Finding, String)>, String> {
        let mirror = scheduler.mirror.take().expect("a scheduler that is watched has a mirror");
        let blocked = self.gangs.look(&mirror, cluster, self.limit_ms);
        let starved = self.neglect.look(&mirror, cluster, self.limit_ms, |app| scheduler.names_a_limit(app));
        scheduler.mirror = Some(mirror);

        self.last_look = cluster.now();
        let has_suspects = self.neglect.has_suspects() || self.gangs.has_suspects();
        self.next_look = has_suspects.then(|| self.last_look + self.limit_ms.div_ceil(LOOKS));
        Ok(blocked.map(|cause| (Finding::BlockedGangs, cause)).or(starved?.map(|cause| (Finding::Starvation, cause))))
    }
}
