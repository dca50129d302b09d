//! The `planner` interface, which a scheduler may or may not export.

use heddle_core::{Joining, Plan, Reservation, Resources, Slot, Stage, Time};

use super::{Scheduler, Step};
use crate::bindings::{changes, planner};
use crate::convert::amounts;
use crate::sandbox::one_line;

impl Scheduler {
    pub fn plans(&mut self) -> Result<Vec<Plan>, String> {
        self.orders().call += 1;
        let plans = self.sandbox.call(|exports, store| match &exports.planner {
            Some(planner) => planner.heddle_plugin_planner().call_plans(store),
            None => Ok(Vec::new()),
        });
        let plans = self.taped(plans, || Step::Plans)?;
        let convert =
            |planner::Plan { queue, submit_acl, list_acl, admin_acl }| Plan { queue, submit_acl, list_acl, admin_acl };
        Ok(plans.into_iter().map(convert).collect())
    }

    /// The inner error is the scheduler's refusal.
    pub fn fit(
        &mut self,
        now: Time,
        reservation: &Reservation,
        sizes: &[Resources],
    ) -> Result<Result<Vec<Slot<Resources>>, String>, String> {
        let Reservation { id, queue, user, definition, .. } = reservation;
        let stage = |(&Stage { count, together, duration_ms, .. }, size)| planner::Stage {
            size: amounts(size),
            count,
            together,
            duration_ms,
        };
        let request = planner::Request {
            id: id.to_string(),
            queue: queue.clone(),
            user: user.clone(),
            arrival: definition.arrival,
            deadline: definition.deadline,
            period_ms: definition.period_ms,
            joining: match definition.joining {
                Joining::All => planner::Joining::All,
                Joining::Any => planner::Joining::Any,
                Joining::Ordered => planner::Joining::Ordered,
                Joining::Unbroken => planner::Joining::Unbroken,
            },
            stages: definition.stages.iter().zip(sizes).map(stage).collect(),
        };
        self.orders().call += 1;
        let answer = self.sandbox.call(|exports, store| match &exports.planner {
            Some(planner) => planner.heddle_plugin_planner().call_fit(store, now, &request),
            None => Ok(Err("the scheduler takes no reservations".into())),
        });
        let answer = self.taped(answer, || Step::Plan(now, Box::new(reservation.clone()), sizes.to_vec()))?;
        let slot = |changes::Slot { start, end, size }| Slot { start, end, size: Resources::from_slice(&size) };
        Ok(answer.map(|slots| slots.into_iter().map(slot).collect()).map_err(|reason| one_line(&reason)))
    }
}
