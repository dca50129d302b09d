//! Reservations over time: who has been promised what, and when. The scheduler decides whether one fits and gives it
//! its slots. The core checks its form and its ACLs, and keeps it until it is over.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::deadlines::Timer;
use crate::{Amounts, AppId, Caller, Change, Cluster, Error, Item, Policy, QueueTree, Resources, Time, text};

const MAX_RESERVATIONS: usize = 10_000;
const MAX_STAGES: usize = 100;
const MAX_SLOTS: usize = 1000;
const MAX_CONTAINERS: u32 = 1_000_000;
const MAX_NAME_BYTES: usize = 1024;
/// The end of the year 9999. It leaves room to add times up.
const LAST_TIME: Time = 253_402_300_799_999;

/// `reservation_1700000000000_0001`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ReservationId {
    /// When the manager that gave it out started.
    pub cluster: u64,
    pub number: u32,
}

/// What a user asks to be promised. This and the types around it are a stored format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    /// Every stage must lie between these.
    pub arrival: Time,
    pub deadline: Time,
    /// It repeats for ever at this interval, unless that is 0.
    pub period_ms: u64,
    /// Only kept and shown, as in YARN.
    pub priority: i32,
    pub joining: Joining,
    pub stages: Vec<Stage>,
}

/// How the stages of a reservation go together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Joining {
    #[default]
    All,
    /// The first that fits.
    Any,
    Ordered,
    /// Ordered, with no time between one and the next.
    Unbroken,
}

/// `count` containers for `duration_ms` each, in groups of `together` that start at once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stage {
    pub size: Amounts,
    pub count: u32,
    pub together: u32,
    pub duration_ms: u64,
}

/// Room that is promised from `start` until just before `end`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slot<A = Amounts> {
    pub start: Time,
    pub end: Time,
    pub size: A,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reservation {
    pub id: ReservationId,
    pub queue: String,
    pub user: String,
    pub accepted: Time,
    pub definition: Definition,
    /// Those of its first occurrence.
    pub slots: Vec<Slot>,
}

/// A reservation as a scheduler sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReservationFacts {
    pub id: ReservationId,
    pub queue: String,
    pub user: String,
    pub period_ms: u64,
    pub slots: Vec<Slot<Resources>>,
}

/// A queue that takes reservations. `planner.wit` says what each ACL allows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub queue: String,
    pub submit_acl: String,
    pub list_acl: String,
    pub admin_acl: String,
}

#[derive(Default)]
pub(crate) struct Reservations {
    pub all: BTreeMap<ReservationId, Reservation>,
    last_number: u32,
}

impl Display for ReservationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "reservation_{}_{:04}", self.cluster, self.number)
    }
}

impl FromStr for ReservationId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let id = text.strip_prefix("reservation_").and_then(|rest| format!("application_{rest}").parse().ok());
        id.map(|AppId { cluster, number }| ReservationId { cluster, number }).ok_or_else(|| {
            let text: String = text.chars().take(80).collect();
            Error::Invalid(format!("{text:?} is not a reservation's id, such as reservation_1700000000000_0001"))
        })
    }
}

impl Reservation {
    /// The start of its first slot and the end of its last, in its first occurrence.
    pub fn span(&self) -> (Time, Time) {
        let (starts, ends) = (self.slots.iter().map(|slot| slot.start), self.slots.iter().map(|slot| slot.end));
        (starts.min().unwrap_or(0), ends.max().unwrap_or(0))
    }

    fn overlaps(&self, from: Time, to: Time) -> bool {
        let ((start, end), period) = (self.span(), self.definition.period_ms);
        // The first occurrence that has not ended by `from`.
        let shift = from.saturating_sub(end).checked_next_multiple_of(period).unwrap_or(0);
        start.saturating_add(shift) <= to && end.saturating_add(shift) >= from
    }
}

impl Cluster {
    pub fn new_reservation_id(&mut self) -> ReservationId {
        self.reservations.last_number += 1;
        ReservationId { cluster: self.recovery.started, number: self.reservations.last_number }
    }

    /// With an id from [`Cluster::new_reservation_id`], it is safe to make the same call again.
    pub fn reserve(
        &mut self,
        policy: &mut dyn Policy,
        caller: &Caller,
        (id, queue): (Option<ReservationId>, &str),
        definition: Definition,
    ) -> Result<Reservation, Error> {
        let plan = find_plan(policy.plans(self)?, queue.trim())?;
        self.check_plan_access(caller, &plan, "make", &plan.submit_acl)?;
        if let Some(id) = id {
            let is_earlier = self.recovery.epoch > 0 && id.cluster < self.recovery.started;
            if !is_earlier
                && (id.cluster != self.recovery.started || !(1..=self.reservations.last_number).contains(&id.number))
            {
                return Err(Error::NotFound(format!("this manager has not given out the id {id}")));
            }
            if let Some(known) = self.reservations.all.get(&id) {
                let is_same =
                    (&known.user, &known.queue, &known.definition) == (&caller.user, &plan.queue, &definition);
                let taken = || Error::Invalid(format!("{id} exists with another definition; update it instead"));
                return is_same.then(|| known.clone()).ok_or_else(taken);
            }
        }
        if self.reservations.all.len() >= MAX_RESERVATIONS {
            return Err(Error::Rejected(format!(
                "the cluster already has its maximum of {MAX_RESERVATIONS} reservations"
            )));
        }
        let (id, user) = (id.unwrap_or_else(|| self.new_reservation_id()), caller.user.clone());
        self.book(
            policy,
            Reservation { id, queue: plan.queue, user, accepted: self.wall_time(), definition, slots: Vec::new() },
        )
    }

    /// If the new definition does not fit, the old one stands.
    pub fn update_reservation(
        &mut self,
        policy: &mut dyn Policy,
        caller: &Caller,
        id: ReservationId,
        definition: Definition,
    ) -> Result<Reservation, Error> {
        let known = self.changeable_reservation(policy, caller, id)?;
        self.book(policy, Reservation { accepted: self.wall_time(), definition, ..known })
    }

    /// Its applications run on, with no guarantee.
    pub fn delete_reservation(
        &mut self,
        policy: &mut dyn Policy,
        caller: &Caller,
        id: ReservationId,
    ) -> Result<(), Error> {
        self.changeable_reservation(policy, caller, id)?;
        tracing::info!("{:?} deletes {id}", caller.user);
        self.drop_reservation(id);
        Ok(())
    }

    /// Those that `caller` may see and that have room between two times, in one queue or in all.
    pub fn list_reservations(
        &mut self,
        policy: &mut dyn Policy,
        caller: &Caller,
        queue: Option<&str>,
        (from, to): (Time, Time),
    ) -> Result<Vec<Reservation>, Error> {
        let plans = policy.plans(self)?;
        let only = queue.map(|name| find_plan(plans.clone(), name.trim())).transpose()?;
        let may_list = |plan: &&Plan| self.check_plan_access(caller, plan, "list", &plan.list_acl).is_ok();
        let open: Vec<_> = plans.iter().filter(may_list).map(|plan| &plan.queue).collect();
        let is_admin = self.check_admin(caller).is_ok();
        let shown = self.reservations.all.values().filter(|it| {
            only.as_ref().is_none_or(|plan| plan.queue == it.queue)
                && (it.user == caller.user || is_admin || open.contains(&&it.queue))
                && it.overlaps(from, to)
        });
        Ok(shown.cloned().collect())
    }

    /// The leaf that an application runs in if it names this reservation and `queue`.
    pub(crate) fn reserved_leaf(&self, id: ReservationId, queue: &str) -> Result<String, Error> {
        let own = &self.reservation(id)?.queue;
        match queue.trim() {
            name if ["", "default"].contains(&name) || QueueTree::is_named(own, name) => Ok(format!("{own}.{id}")),
            name => Err(Error::Invalid(format!("{id} belongs to the queue {own}, not to {name:?}"))),
        }
    }

    /// Puts a reservation on record, or replaces it.
    pub(crate) fn keep_reservation(&mut self, reservation: Reservation) {
        let id = reservation.id;
        match reservation.definition.period_ms {
            0 => self.deadlines.set(Timer::ReservationOver(id), self.to_steady(reservation.span().1)),
            _ => self.deadlines.cancel(Timer::ReservationOver(id)),
        }
        self.reservations.all.insert(id, reservation);
    }

    pub(crate) fn drop_reservation(&mut self, id: ReservationId) {
        self.deadlines.cancel(Timer::ReservationOver(id));
        self.reservations.all.remove(&id);
        self.outbox.changes.push(Change::ReservationRemoved(id));
        self.recovery.journal.note(|| Item::Reservation(id));
    }

    /// A resource that the cluster no longer has is left out.
    pub(crate) fn reservation_change(&self, reservation: &Reservation) -> Change {
        let types = &self.settings.resources;
        let slot = |Slot { start, end, size }: &Slot| {
            let others = types.0.iter().skip(2).map(|kind| size.others.get(&kind.name).copied().unwrap_or(0));
            let amounts: Vec<_> = [size.memory_mb, size.vcores].into_iter().chain(others).collect();
            Slot { start: *start, end: *end, size: Resources::from_slice(&amounts) }
        };
        let Reservation { id, queue, user, definition, slots, .. } = reservation;
        let (queue, user, slots) = (queue.clone(), user.clone(), slots.iter().map(slot).collect());
        Change::ReservationSet(Arc::new(ReservationFacts {
            id: *id,
            queue,
            user,
            period_ms: definition.period_ms,
            slots,
        }))
    }

    fn reservation(&self, id: ReservationId) -> Result<&Reservation, Error> {
        let unknown = || Error::NotFound(format!("the manager knows no reservation {id}; it may be over"));
        self.reservations.all.get(&id).ok_or_else(unknown)
    }

    fn changeable_reservation(
        &mut self,
        policy: &mut dyn Policy,
        caller: &Caller,
        id: ReservationId,
    ) -> Result<Reservation, Error> {
        let known = self.reservation(id)?.clone();
        match policy.plans(self)?.iter().find(|plan| plan.queue == known.queue) {
            _ if known.user == caller.user => {}
            Some(plan) => self.check_plan_access(caller, plan, "change others'", " ")?,
            None => self.check_admin(caller)?,
        }
        Ok(known)
    }

    fn check_plan_access(&self, caller: &Caller, plan: &Plan, verb: &str, acl: &str) -> Result<(), Error> {
        let denied = || format!("user {} may not {verb} reservations in the queue {}", caller.user, plan.queue);
        (caller.is_in(acl) || caller.is_in(&plan.admin_acl)).then_some(()).ok_or_else(|| Error::AccessDenied(denied()))
    }

    fn book(&mut self, policy: &mut dyn Policy, mut reservation: Reservation) -> Result<Reservation, Error> {
        let sizes = self.check_definition(&reservation)?;
        // The scheduler plans by the steady clock.
        let mut request = reservation.clone();
        let arrival = self.to_steady(request.definition.arrival);
        let deadline = self.to_steady(request.definition.deadline);
        (request.definition.arrival, request.definition.deadline) = (arrival, deadline);
        let slots = policy.plan(self, &request, &sizes)?;
        let is_sound = |slot: &Slot<Resources>| {
            arrival <= slot.start
                && slot.start < slot.end
                && slot.end <= deadline
                && Resources::ZERO.fits_in(&slot.size)
        };
        if !(1..=MAX_SLOTS).contains(&slots.len()) || !slots.iter().all(is_sound) {
            return Err(Error::Rejected(format!(
                "the scheduler's plan must have 1 to {MAX_SLOTS} slots, all between the arrival and the deadline"
            )));
        }
        let named = |Slot { start, end, size }| Slot {
            start: self.to_wall(start),
            end: self.to_wall(end),
            size: self.settings.resources.name(&size),
        };
        reservation.slots = slots.into_iter().map(named).collect();
        tracing::info!("{} of {:?} is accepted into {}", reservation.id, reservation.user, reservation.queue);
        self.outbox.changes.push(self.reservation_change(&reservation));
        self.recovery.journal.note(|| Item::Reservation(reservation.id));
        self.keep_reservation(reservation.clone());
        Ok(reservation)
    }

    /// Gives the size of each stage's containers, rounded as an ask's would be.
    fn check_definition(&self, Reservation { definition, queue, .. }: &Reservation) -> Result<Vec<Resources>, Error> {
        let Definition { ref name, arrival, deadline, period_ms, joining, ref stages, .. } = *definition;
        text::bounded("the name", name, MAX_NAME_BYTES)?;
        let durations = stages.iter().map(|stage| stage.duration_ms);
        let needed_ms = match joining {
            Joining::All => durations.max().unwrap_or(0),
            Joining::Any => durations.min().unwrap_or(0),
            Joining::Ordered | Joining::Unbroken => durations.fold(0, u64::saturating_add),
        };
        let window_ms = deadline.saturating_sub(arrival);
        let mut numbered = (1..).zip(stages);
        let flaw = if !(1..=MAX_STAGES).contains(&stages.len()) {
            format!("it needs 1 to {MAX_STAGES} stages")
        } else if let Some((number, flaw)) = numbered.find_map(|(number, stage)| Some((number, flaw_of(stage)?))) {
            format!("stage {number} {flaw}")
        } else if deadline > LAST_TIME {
            "its deadline is after the year 9999; times are milliseconds since 1970".into()
        } else if deadline <= self.wall_time() {
            "its deadline has passed".into()
        } else if needed_ms > window_ms {
            format!("its stages take {needed_ms} ms, and its deadline is {window_ms} ms after its arrival")
        } else if period_ms != 0 && window_ms > period_ms {
            format!("it repeats every {period_ms} ms, but its deadline is {window_ms} ms after its arrival")
        } else {
            let maximum = self.max_allocation(self.queues.get(queue));
            return stages.iter().map(|stage| self.settings.resources.container_size(&stage.size, &maximum)).collect();
        };
        Err(Error::Invalid(format!("the reservation is invalid: {flaw}")))
    }
}

fn flaw_of(&Stage { count, together, duration_ms, .. }: &Stage) -> Option<String> {
    if !(1..=MAX_CONTAINERS).contains(&count) {
        Some(format!("needs 1 to {MAX_CONTAINERS} containers, not {count}"))
    } else if together == 0 || !count.is_multiple_of(together) {
        Some(format!("cannot split {count} containers into groups of {together}"))
    } else {
        (!(1..=LAST_TIME).contains(&duration_ms)).then(|| "needs a duration".into())
    }
}

fn find_plan(plans: Vec<Plan>, name: &str) -> Result<Plan, Error> {
    let known: Vec<_> = plans.iter().map(|plan| plan.queue.clone()).collect();
    let mut named = plans.into_iter().filter(|plan| name.is_empty() || QueueTree::is_named(&plan.queue, name));
    match (named.next(), named.next()) {
        (Some(plan), None) => Ok(plan),
        _ if known.is_empty() => Err(Error::Rejected("the scheduler has no queue that takes reservations".into())),
        _ => Err(Error::Invalid(format!("{name:?} does not name one of the reservable queues: {}", known.join(", ")))),
    }
}
