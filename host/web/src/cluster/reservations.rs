//! Owns the routes of the reservation system, and YARN's `ReservationDefinitionInfo`.

use axum::extract::State;
use axum::http::StatusCode;
use heddle_manager::Handle;
use heddle_proto::v1;
use heddle_proto::v1::reservation_definition::{Joining, Stage};
use heddle_proto::v1::reservations_server::Reservations;
use serde_json::{Value, json};

use crate::caller::{Caller, Sent};
use crate::fault::Result;
use crate::field::Field;
use crate::shapes::{Json, read_resource, resource, size};

/// By YARN's number for each.
const JOININGS: [Joining; 4] = [Joining::Any, Joining::All, Joining::Ordered, Joining::Unbroken];

pub async fn new(State(manager): State<Handle>, caller: Caller) -> Result<Json> {
    let new = manager.new_reservation(caller.asks(Default::default())).await?;
    Ok(Json(json!({ "reservation-id": new.get_ref().reservation_id })))
}

pub async fn submit(State(manager): State<Handle>, caller: Caller, Sent(body): Sent) -> Result<StatusCode> {
    let body = Field::root(&body, "reservation-submission-context");
    let (reservation_id, queue, definition) = (id(&body)?, body.get("queue")?.text()?, Some(definition(&body)?));
    manager.submit_reservation(caller.asks(v1::SubmitReservationRequest { reservation_id, queue, definition })).await?;
    Ok(StatusCode::ACCEPTED)
}

pub async fn update(State(manager): State<Handle>, caller: Caller, Sent(body): Sent) -> Result<Json> {
    let body = Field::root(&body, "reservation-update-context");
    let request = v1::UpdateReservationRequest { reservation_id: id(&body)?, definition: Some(definition(&body)?) };
    manager.update_reservation(caller.asks(request)).await?;
    Ok(Json(json!({})))
}

pub async fn delete(State(manager): State<Handle>, caller: Caller, Sent(body): Sent) -> Result<Json> {
    let reservation_id = id(&Field::root(&body, "reservation-delete-context"))?;
    manager.delete_reservation(caller.asks(v1::DeleteReservationRequest { reservation_id })).await?;
    Ok(Json(json!({})))
}

pub async fn list(State(manager): State<Handle>, caller: Caller) -> Result<Json> {
    let text = |name| caller.params.text(name).unwrap_or_default().to_owned();
    let time = |name| caller.params.integer(name).map(|time| time.and_then(|time| u64::try_from(time).ok()));
    let (from, to) = (time("start-time")?.unwrap_or(0), time("end-time")?);
    let request =
        v1::ListReservationsRequest { queue: text("queue"), reservation_id: text("reservation-id"), from, to };
    let listed = manager.list_reservations(caller.asks(request)).await?.into_inner().reservations;
    let with_slots = text("include-resource-allocations").eq_ignore_ascii_case("true");
    Ok(Json(crate::shapes::list("reservations", listed.into_iter().map(|it| describe(it, with_slots)))))
}

fn id(body: &Field) -> Result<String> {
    body.get("reservation-id")?.required()?.text()
}

fn definition(body: &Field) -> Result<v1::ReservationDefinition> {
    let body = body.get("reservation-definition")?.required()?;
    let requests = body.get("reservation-requests")?.required()?;
    let number = requests.get("reservation-request-interpreter")?;
    let joining =
        JOININGS.get(number.integer::<usize>()?.unwrap_or(0)).ok_or_else(|| number.error("must be 0 to 3"))?;
    let stage = |stage: &Field| {
        Ok(Stage {
            size: Some(read_resource(stage.get("capability")?.required()?)?),
            count: stage.get("num-containers")?.integer()?.unwrap_or(1),
            together: stage.get("min-concurrency")?.integer()?.unwrap_or(1),
            duration_ms: stage.get("duration")?.required()?.integer()?.unwrap_or(0),
        })
    };
    Ok(v1::ReservationDefinition {
        name: body.get("reservation-name")?.text()?,
        arrival: body.get("arrival")?.required()?.integer()?.unwrap_or(0),
        deadline: body.get("deadline")?.required()?.integer()?.unwrap_or(0),
        period_ms: body.get("recurrence-expression")?.integer()?.unwrap_or(0),
        priority: body.get("priority")?.integer()?.unwrap_or(0),
        joining: (*joining).into(),
        stages: requests.get("reservation-request")?.items().iter().map(stage).collect::<Result<_>>()?,
    })
}

fn describe(v1::Reservation { id, user, accepted, definition, slots, .. }: v1::Reservation, with_slots: bool) -> Value {
    let definition = definition.unwrap_or_default();
    let stages = definition.stages.iter().map(|it| {
        let capability = resource(&size(&it.size));
        json!({ "capability": capability, "num-containers": it.count, "min-concurrency": it.together, "duration": it.duration_ms })
    });
    let slots = slots.iter().filter(|_| with_slots);
    let slots =
        slots.map(|it| json!({ "resource": resource(&size(&it.size)), "startTime": it.start, "endTime": it.end }));
    json!({
        "reservation-id": id,
        "user": user,
        "acceptance-time": accepted,
        "resource-allocations": slots.collect::<Value>(),
        "reservation-definition": {
            "reservation-name": definition.name,
            "arrival": definition.arrival,
            "deadline": definition.deadline,
            "recurrence-expression": definition.period_ms.to_string(),
            "priority": definition.priority,
            "reservation-requests": {
                "reservation-request-interpreter": JOININGS.iter().position(|&known| known == definition.joining()),
                "reservation-request": stages.collect::<Value>(),
            },
        },
    })
}
