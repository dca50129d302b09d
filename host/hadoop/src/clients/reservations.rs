//! The methods of the reservation system.

use heddle_proto::v1;
use heddle_proto::v1::reservations_server::Reservations;

use super::Clients;
use crate::exception::Thrown;
use crate::pass::Pass;
use crate::records::{Id, alike, resource};
use crate::yarn::reservation_definition::{Stage, Stages, stages};
use crate::{Result, yarn};

impl Id for yarn::ReservationId {
    fn read(text: &str) -> Self {
        let id = text.parse::<heddle_core::ReservationId>();
        id.map(|id| yarn::ReservationId { cluster: id.cluster as i64, number: id.number.into() }).unwrap_or_default()
    }

    fn text(&self) -> String {
        format!("reservation_{}_{:04}", self.cluster, self.number)
    }
}

impl Clients {
    pub(super) async fn new_reservation(&self, pass: &Pass) -> Result<yarn::NamedReservation> {
        let new = self.manager.new_reservation(pass.on(Default::default())).await?;
        Ok(yarn::NamedReservation { id: Id::read(&new.get_ref().reservation_id) })
    }

    pub(super) async fn reserve(&self, pass: &Pass, request: yarn::SubmitReservationRequest) -> Result<yarn::Empty> {
        let (reservation_id, definition) = (request.id.text(), Some(self.definition(request.definition)?));
        let request = v1::SubmitReservationRequest { reservation_id, queue: request.queue, definition };
        self.manager.submit_reservation(pass.on(request)).await?;
        Ok(yarn::Empty {})
    }

    pub(super) async fn redefine(&self, pass: &Pass, request: yarn::UpdateReservationRequest) -> Result<yarn::Empty> {
        let (reservation_id, definition) = (request.id.text(), Some(self.definition(request.definition)?));
        self.manager.update_reservation(pass.on(v1::UpdateReservationRequest { reservation_id, definition })).await?;
        Ok(yarn::Empty {})
    }

    pub(super) async fn unreserve(&self, pass: &Pass, request: yarn::NamedReservation) -> Result<yarn::Empty> {
        self.manager
            .delete_reservation(pass.on(v1::DeleteReservationRequest { reservation_id: request.id.text() }))
            .await?;
        Ok(yarn::Empty {})
    }

    pub(super) async fn reservations(
        &self,
        pass: &Pass,
        yarn::ListReservationsRequest { queue, id, from, to, with_slots }: yarn::ListReservationsRequest,
    ) -> Result<yarn::ListReservationsResponse> {
        let (from, to) = (from.max(0) as u64, to.and_then(|time| time.try_into().ok()));
        let request = v1::ListReservationsRequest { queue, reservation_id: id, from, to };
        let listed = self.manager.list_reservations(pass.on(request)).await?.into_inner().reservations;
        Ok(yarn::ListReservationsResponse {
            reservations: listed.into_iter().map(|it| report(it, with_slots)).collect(),
        })
    }

    fn definition(&self, definition: yarn::ReservationDefinition) -> Result<v1::ReservationDefinition> {
        let yarn::ReservationDefinition { stages, arrival, deadline, name, recurrence, priority } = definition;
        let joining =
            alike!(stages.joining(), stages::Joining => v1::reservation_definition::Joining: Any All Ordered Unbroken);
        let stage = |Stage { size, count, together, duration_ms }| {
            let (size, duration_ms) = (Some(self.units.container(size)?), duration_ms.max(0) as u64);
            Ok(v1::reservation_definition::Stage {
                size,
                count: count.max(0) as u32,
                together: together.max(0) as u32,
                duration_ms,
            })
        };
        let no_period =
            |_| Thrown::yarn(format!("the recurrence \"{recurrence:.80}\" is not a number of milliseconds"));
        Ok(v1::ReservationDefinition {
            name,
            arrival: arrival.max(0) as u64,
            deadline: deadline.max(0) as u64,
            period_ms: recurrence.trim().parse().map_err(no_period)?,
            priority: priority.value,
            joining: joining.into(),
            stages: stages.stages.into_iter().map(stage).collect::<Result<_>>()?,
        })
    }
}

fn report(reservation: v1::Reservation, with_slots: bool) -> yarn::Reservation {
    let (definition, slots) = (reservation.definition.unwrap_or_default(), reservation.slots);
    let joining =
        alike!(definition.joining(), v1::reservation_definition::Joining => stages::Joining: Any All Ordered Unbroken);
    let stage = |it: v1::reservation_definition::Stage| Stage {
        size: resource(it.size),
        count: it.count as i32,
        together: it.together as i32,
        duration_ms: it.duration_ms as i64,
    };
    let slot =
        |it: v1::reservation::Slot| yarn::reservation::Slot { start: it.start, end: it.end, size: resource(it.size) };
    yarn::Reservation {
        id: Id::read(&reservation.id),
        user: reservation.user,
        accepted: reservation.accepted,
        has_gangs: definition.stages.iter().any(|stage| stage.together > 1),
        start: slots.iter().map(|slot| slot.start).min().unwrap_or(0),
        end: slots.iter().map(|slot| slot.end).max().unwrap_or(0),
        slots: slots.into_iter().filter(|_| with_slots).map(slot).collect(),
        definition: yarn::ReservationDefinition {
            stages: Stages { stages: definition.stages.into_iter().map(stage).collect(), joining: joining.into() },
            arrival: definition.arrival as i64,
            deadline: definition.deadline as i64,
            name: definition.name,
            recurrence: definition.period_ms.to_string(),
            priority: yarn::Priority { value: definition.priority },
        },
    }
}
