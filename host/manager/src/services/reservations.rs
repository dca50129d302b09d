//! The `Reservations` service.

use heddle_core::{Caller, Error, ReservationId};
use heddle_proto::v1;
use heddle_proto::v1::reservations_server::Reservations;
use tonic::{Request, Response, Status};

use super::Reply;
use crate::event_loop::{Lane, State};
use crate::handle::stored;
use crate::{Handle, wire};

impl Handle {
    /// Returns once the change is stored, and tells the audit log.
    async fn change_plan<R: Send + 'static>(
        &self,
        caller: Caller,
        (action, subject): (&str, String),
        change: impl FnOnce(&mut State, &Caller) -> Result<R, Error> + Clone + Send + 'static,
    ) -> Result<R, Status> {
        let entry = self.0.audit.begin(&caller.user, action, subject);
        self.0.limits.submissions.admit(&caller.user).await?;
        let changed = async {
            let change = move |state: &mut State| Ok((change(state, &caller)?, state.progress.barrier(&state.cluster)));
            let (outcome, barrier) = self.run_with_scheduler(change).await?;
            stored(barrier).await.map(|()| outcome)
        };
        entry.end(changed.await)
    }
}

#[tonic::async_trait]
impl Reservations for Handle {
    async fn new_reservation(&self, request: Request<v1::NewReservationRequest>) -> Reply<v1::NewReservationResponse> {
        self.open(request).await?;
        let id = self.run(Lane::Normal, |state| Ok(state.cluster.new_reservation_id())).await?;
        Ok(Response::new(v1::NewReservationResponse { reservation_id: id.to_string() }))
    }

    async fn submit_reservation(&self, request: Request<v1::SubmitReservationRequest>) -> Reply<v1::Reservation> {
        let (caller, v1::SubmitReservationRequest { reservation_id, queue, definition }) = self.open(request).await?;
        let (id, definition) = (wire::parse_optional(&reservation_id)?, wire::definition(definition)?);
        let subject = format!("{reservation_id} {:.200} into {queue:.200}", definition.name);
        let reserve = move |State { cluster, policies, .. }: &mut State, caller: &Caller| {
            cluster.reserve(policies, caller, (id, &queue), definition)
        };
        self.change_plan(caller, ("SubmitReservation", subject), reserve)
            .await
            .map(wire::reservation)
            .map(Response::new)
    }

    async fn update_reservation(&self, request: Request<v1::UpdateReservationRequest>) -> Reply<v1::Reservation> {
        let (caller, v1::UpdateReservationRequest { reservation_id, definition }) = self.open(request).await?;
        let (id, definition) = (wire::parse(&reservation_id)?, wire::definition(definition)?);
        let update = move |State { cluster, policies, .. }: &mut State, caller: &Caller| {
            cluster.update_reservation(policies, caller, id, definition)
        };
        self.change_plan(caller, ("UpdateReservation", reservation_id), update)
            .await
            .map(wire::reservation)
            .map(Response::new)
    }

    async fn delete_reservation(
        &self,
        request: Request<v1::DeleteReservationRequest>,
    ) -> Reply<v1::DeleteReservationResponse> {
        let (caller, v1::DeleteReservationRequest { reservation_id }) = self.open(request).await?;
        let id = wire::parse(&reservation_id)?;
        let delete = move |State { cluster, policies, .. }: &mut State, caller: &Caller| {
            cluster.delete_reservation(policies, caller, id)
        };
        self.change_plan(caller, ("DeleteReservation", reservation_id), delete).await?;
        Ok(Response::new(v1::DeleteReservationResponse {}))
    }

    async fn list_reservations(
        &self,
        request: Request<v1::ListReservationsRequest>,
    ) -> Reply<v1::ListReservationsResponse> {
        let (caller, v1::ListReservationsRequest { queue, reservation_id, from, to }) = self.open(request).await?;
        let only: Option<ReservationId> = wire::parse_optional(&reservation_id)?;
        let list = move |State { cluster, policies, .. }: &mut State| {
            let queue = Some(queue.as_str()).filter(|name| !name.is_empty());
            cluster.list_reservations(policies, &caller, queue, (from, to.unwrap_or(u64::MAX)))
        };
        let listed = self.run_with_scheduler(list).await?.into_iter().filter(|it| only.is_none_or(|id| it.id == id));
        Ok(Response::new(v1::ListReservationsResponse { reservations: listed.map(wire::reservation).collect() }))
    }
}
