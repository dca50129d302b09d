//! Makes the guarantees of a reservable queue's leaves follow its reservations. `fit` decides which are made.
//!
//! A guarantee rises one notice period of preemption before its slot starts, so that the room is free on time.

mod fit;
mod timeline;

use std::collections::BTreeMap;

use heddle_plugin_sdk::Time;
use heddle_plugin_sdk::scheduler::{PartitionId, Plan, Reservation, Resources, Slot};

use crate::Capacity;
use crate::config::{Amount, Amounts};
use crate::sorting::sort_by_number;
use crate::tree::Queue;

#[derive(Default)]
pub struct Reservations {
    by_id: BTreeMap<String, Reservation>,
    /// The time that the guarantees are for, and when they next change.
    as_of: Time,
    pub next_change: Option<Time>,
}

impl Reservations {
    pub fn set(&mut self, reservation: &Reservation) {
        self.by_id.insert(reservation.id.clone(), reservation.clone());
        self.next_change = Some(0);
    }

    pub fn remove(&mut self, id: &str) {
        self.by_id.remove(id);
        self.next_change = Some(0);
    }

    pub fn has_leaf(&self, path: &str) -> bool {
        self.of_leaf(path).is_some()
    }

    fn of_leaf(&self, path: &str) -> Option<&Reservation> {
        let (plan, id) = path.rsplit_once('.')?;
        self.by_id.get(id).filter(|reservation| reservation.queue == plan)
    }
}

/// The start and end of each of a slot's occurrences that has not ended by `time`.
fn occurrences(slot: &Slot, period_ms: u64, time: Time) -> impl Iterator<Item = (Time, Time)> + use<> {
    let shift = (time + 1).saturating_sub(slot.end).checked_next_multiple_of(period_ms).unwrap_or(0);
    let first = Some((slot.start + shift, slot.end + shift)).filter(|&(_, end)| end > time);
    std::iter::successors(first, move |&(start, end)| (period_ms > 0).then_some((start + period_ms, end + period_ms)))
}

/// The sum of the slots that lie anywhere from `from` to `to`.
fn reserved(reservation: &Reservation, from: Time, to: Time) -> Resources {
    let overlaps = |slot: &&Slot| occurrences(slot, reservation.period_ms, from).next().is_some_and(|it| it.0 <= to);
    reservation.slots.iter().filter(overlaps).map(|slot| Resources::from(&*slot.size)).sum()
}

impl Capacity {
    pub(crate) fn describe_plans(&self) -> Vec<Plan> {
        let describe = |queue: &Queue| {
            let plan = queue.config.plan.as_ref()?;
            Some(Plan {
                queue: queue.config.path.clone(),
                submit_acl: plan.submit_acl.clone(),
                list_acl: plan.list_acl.clone(),
                admin_acl: plan.admin_acl.clone(),
            })
        };
        self.tree.all().filter_map(describe).collect()
    }

    fn lead_ms(&self) -> u64 {
        self.config.preemption.map_or(0, |preemption| preemption.wait_ms)
    }

    /// Has the plans divided again, if a reservation has begun, ended or changed.
    pub(crate) fn follow_plans(&mut self, now: Time) {
        if self.reservations.next_change.is_none_or(|time| time > now) {
            return;
        }
        let wait_for_edge = |slot: &Slot, period_ms, time: Time| {
            let (start, end) = occurrences(slot, period_ms, time).next()?;
            Some(if start > time { start - time } else { end - time })
        };
        let slots = self.reservations.by_id.values().flat_map(|it| it.slots.iter().map(|slot| (slot, it.period_ms)));
        let waits =
            slots.flat_map(|(slot, period)| [now, now + self.lead_ms()].map(|time| wait_for_edge(slot, period, time)));
        (self.reservations.as_of, self.reservations.next_change) = (now, waits.flatten().min().map(|wait| now + wait));
        self.pools.regrouped.extend(self.tree.all().filter(|queue| queue.config.plan.is_some()).map(|queue| queue.id));
        self.preemption.plan_at_once();
    }

    /// The capacities of a plan's reserved leaves, each with its position among the children.
    ///
    /// A leaf has what it will be due after the notice period. It keeps what it is due until then only if no other needs
    /// that, which costs it nothing: a container that is given notice now lives until then anyway.
    pub(crate) fn reserved_capacities(&self, plan: &Queue) -> Vec<(usize, Amounts)> {
        let (now, ahead) = (self.reservations.as_of, self.reservations.as_of + self.lead_ms());
        let leaves = plan.children.iter().map(|&child| self.reservations.of_leaf(&self.tree[child].config.path));
        let mut leaves: Vec<_> = leaves.enumerate().filter_map(|(position, it)| Some((position, it?))).collect();
        // A slot that is shorter than the notice period still has to take its room from the one before it.
        sort_by_number(&mut leaves, |(_, reservation)| i64::from(reserved(reservation, now, now) != Resources::ZERO));
        let firm: Resources = leaves.iter().map(|(_, reservation)| reserved(reservation, ahead, ahead)).sum();
        let mut spare = (plan.parts[PartitionId::DEFAULT].due.guaranteed - firm).map(|amount| amount.max(0));
        let capacity = |(position, reservation)| {
            let firm = reserved(reservation, ahead, ahead);
            let extra = (reserved(reservation, now, ahead) - firm).zip(spare, i64::min);
            spare -= extra;
            let each = std::array::from_fn(|kind| Amount::Absolute((firm + extra)[kind] as f64));
            (position, Amounts { each, ..Amounts::NONE })
        };
        leaves.into_iter().map(capacity).collect()
    }
}
