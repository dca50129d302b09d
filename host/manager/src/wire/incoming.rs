//! From messages to the core's types.

use std::str::FromStr;

use heddle_core::exit::Exit;
use heddle_core::machine::{AppState, Named};
use heddle_core::{
    Allocate, Amounts, AppAcls, AskRequest, Command, Complaint, Device, DeviceId, Drain, Endpoint, FinalStatus, Launch,
    Load, Locality, MasterSpec, Place, Registration, Report, Resize, Scope, Signal, Submission, Survivor,
    Unregistration,
};
use heddle_manager_core::{AppFilter, Holdings, MasterRegistration};
use heddle_proto::v1;
use prost::Message;

use crate::{Error, Result};

const MAX_FILTER_LENGTH: usize = 100;

pub fn parse<T: FromStr<Err: Into<Error>>>(text: &str) -> Result<T> {
    text.parse().map_err(Into::into)
}

/// `None` for an empty field.
pub fn parse_optional<T: FromStr<Err: Into<Error>>>(text: &str) -> Result<Option<T>> {
    (!text.is_empty()).then(|| parse(text)).transpose()
}

fn parse_all<T: FromStr<Err: Into<Error>>>(texts: &[String]) -> Result<Vec<T>> {
    texts.iter().map(|text| parse(text)).collect()
}

pub fn port(number: u32) -> Result<u16> {
    number.try_into().map_err(|_| Error::invalid(format!("{number} is not a port")))
}

/// A missing size is a size of zero, which the core refuses.
pub fn amounts(size: Option<v1::Resources>) -> Amounts {
    let v1::Resources { memory_mb, vcores, others } = size.unwrap_or_default();
    Amounts { memory_mb, vcores, others }
}

pub fn drain(drain: Option<v1::Drain>) -> Option<Drain> {
    drain.map(|drain| Drain { timeout_s: drain.timeout_s })
}

pub fn signal(signal: v1::Signal) -> Result<Signal> {
    match signal {
        v1::Signal::Unspecified => Err(Error::invalid("the call names no signal that the manager knows")),
        v1::Signal::ThreadDump => Ok(Signal::ThreadDump),
        v1::Signal::GracefulShutdown => Ok(Signal::GracefulShutdown),
        v1::Signal::ForcefulShutdown => Ok(Signal::ForcefulShutdown),
    }
}

pub fn submission(request: v1::SubmitRequest) -> Result<Submission> {
    let master = request.master.map(|master| MasterSpec {
        size: amounts(master.size),
        launch: launch(master.launch.unwrap_or_default()),
        label: master.partition,
    });
    Ok(Submission {
        id: parse_optional(&request.application_id)?,
        name: request.name,
        kind: request.kind,
        queue: request.queue,
        priority: request.priority,
        tags: request.tags,
        lifetime_s: request.lifetime_s,
        master,
        label: request.partition,
        max_attempts: request.max_attempts,
        failures_validity_ms: request.failures_validity_ms,
        keep_containers: request.keep_containers,
        acls: request.acls.map(|v1::Acls { view, modify }| AppAcls { view, modify }).unwrap_or_default(),
        reservation: parse_optional(&request.reservation_id)?,
    })
}

pub fn launch(mut launch: v1::Launch) -> Launch {
    let command = match launch.command.take() {
        Some(v1::launch::Command::Argv(argv)) => Command::Argv(argv.args),
        Some(v1::launch::Command::Shell(line)) => Command::Shell(line),
        None => Command::Argv(Vec::new()),
    };
    Launch { command, env: std::mem::take(&mut launch.env), rest: launch.encode_to_vec() }
}

pub fn allocate(request: v1::AllocateRequest) -> Result<Allocate> {
    let resize = |resize: v1::Resize| {
        Ok(Resize { id: parse(&resize.container_id)?, version: resize.version, size: amounts(resize.size) })
    };
    let reclass = |it: &v1::Resize| {
        let reclass = |opportunistic| {
            Ok(heddle_core::Reclass { id: parse(&it.container_id)?, version: it.version, opportunistic })
        };
        it.opportunistic.map(reclass)
    };
    Ok(Allocate {
        reclasses: request.resizes.iter().filter_map(reclass).collect::<Result<_>>()?,
        response_id: request.response_id,
        progress: request.progress,
        asks: request.asks.into_iter().map(ask).collect::<Result<_, _>>()?,
        release: parse_all(&request.release)?,
        avoid: request.avoid,
        stop_avoiding: request.stop_avoiding,
        resizes: request
            .resizes
            .into_iter()
            .filter(|it| it.opportunistic.is_none())
            .map(resize)
            .collect::<Result<_>>()?,
        tracking_url: request.tracking_url,
        keeps_size: false,
    })
}

fn ask(ask: v1::Ask) -> Result<AskRequest> {
    let place = |place: v1::ask::Place| Place { name: place.name, count: place.count, relax: !place.hosts_only };
    Ok(AskRequest {
        scope: match (ask.amend, &ask.size) {
            (false, _) => Scope::Whole,
            (true, Some(_)) => Scope::KeepPlaces,
            (true, None) => Scope::OnlyPlaces,
        },
        priority: ask.priority,
        request_id: ask.request_id,
        size: amounts(ask.size),
        count: ask.count,
        label: ask.partition,
        locality: Locality { places: ask.places.into_iter().map(place).collect(), strict: ask.strict },
        expected_run_ms: ask.expected_run_ms,
        tags: ask.tags,
        constraint: ask.constraint.map(super::constraint).transpose()?,
        gang_timeout_ms: ask.gang_timeout_ms,
        opportunistic: ask.opportunistic,
    })
}

pub fn unregistration(request: v1::FinishRequest) -> Unregistration {
    let status = match request.status() {
        v1::FinalStatus::Undefined => FinalStatus::Undefined,
        v1::FinalStatus::Succeeded => FinalStatus::Succeeded,
        v1::FinalStatus::Failed => FinalStatus::Failed,
        v1::FinalStatus::Killed => FinalStatus::Killed,
        v1::FinalStatus::Ended => FinalStatus::Ended,
    };
    Unregistration { status, diagnostics: request.diagnostics, tracking_url: request.tracking_url }
}

/// The agent's plugins, if it lists them, are no business of the core.
pub type Plugins = Option<Vec<v1::Plugin>>;

/// The manager has yet to find its addresses and its rack.
pub fn registration(message: v1::Registration) -> Result<(Registration, Plugins)> {
    let (mut report, plugins) = report(message.report)?;
    // A container that has yet to start holds no device, but its token may name some.
    for survivor in message.survivors.iter().filter(|survivor| !survivor.devices.is_empty()) {
        let id = parse(&survivor.container_id)?;
        if report.devices.iter().all(|(holder, _)| *holder != id) {
            report.devices.push((id, device_ids(survivor.devices.clone())));
        }
    }
    let device = |v1::Device { resource, id, attributes }| Device { resource, id, attributes };
    let registration = Registration {
        addresses: Vec::new(),
        rack: String::new(),
        version: message.version,
        http_port: port(message.http_port)?,
        size: amounts(message.size),
        physical: amounts(message.physical),
        apps: parse_all(&message.application_ids)?,
        survivors: message.survivors.into_iter().map(survivor).collect::<Result<_, _>>()?,
        devices: message.devices.into_iter().map(device).collect(),
        report,
    };
    Ok((registration, plugins))
}

fn device_ids(messages: Vec<v1::DeviceId>) -> Vec<DeviceId> {
    messages.into_iter().map(|v1::DeviceId { resource, id }| DeviceId { resource, id }).collect()
}

pub fn survivor(message: v1::Survivor) -> Result<Survivor> {
    let v1::Survivor { container_id, size, priority, request_id, version, allocated, partition, opportunistic, .. } =
        message;
    Ok(Survivor {
        id: parse(&container_id)?,
        size: amounts(size),
        priority,
        request_id,
        version,
        allocated,
        partition,
        opportunistic,
    })
}

pub fn master_registration(request: v1::RegisterMasterRequest) -> Result<MasterRegistration> {
    let v1::RegisterMasterRequest { host, port: number, tracking_url, nonce, holdings: held, constraints } = request;
    let endpoint = Endpoint { host, port: port(number)?, tracking_url, nonce, tethered: false };
    let holdings = held.map(holdings).transpose()?;
    let constraints = constraints.into_iter().map(|(tag, it)| Ok((tag, super::constraint(it)?)));
    Ok(MasterRegistration { endpoint, holdings, constraints: constraints.collect::<Result<_>>()? })
}

fn holdings(message: v1::Holdings) -> Result<Holdings> {
    let containers = message.containers.iter().map(|(container, node)| Ok((parse(container)?, parse(node)?)));
    Ok(Holdings { containers: containers.collect::<Result<_>>()?, response_id: message.response_id })
}

/// The state that is shown as this one. `None` for a number that names none.
pub fn shown_app_state(number: i32) -> Option<AppState> {
    let mut shown = AppState::ALL.iter().copied().filter(|&state| state != AppState::Finishing);
    shown.find(|&state| i32::from(super::app_state(state)) == number)
}

pub fn app_filter(request: v1::ListApplicationsRequest) -> Result<AppFilter> {
    let v1::ListApplicationsRequest { states, user, queue, tags, .. } = request;
    check_filter_length(states.len() + tags.len())?;
    let states = (!states.is_empty()).then(|| states.into_iter().filter_map(shown_app_state).collect());
    Ok(AppFilter { states, user, queue, tags })
}

pub fn report(message: Option<v1::NodeReport>) -> Result<(Report, Plugins)> {
    let message = message.unwrap_or_default();
    let container = |status: v1::ContainerStatus| {
        Ok((parse(&status.container_id)?, status.exit.map(|exit| Exit::new(exit.status, exit.diagnostics))))
    };
    let v1::Utilization { memory_mb, cores } = message.utilization.unwrap_or_default();
    let complaint = |v1::Complaint { check, digest, report }| Complaint { check, digest, report };
    let held = |held: v1::HeldDevices| Ok((parse(&held.container_id)?, device_ids(held.devices)));
    let report = Report {
        unhealthy: message.unhealthy,
        unready: message.unready,
        complaints: message.complaints.into_iter().map(complaint).collect(),
        devices: message.held_devices.into_iter().map(held).collect::<Result<_>>()?,
        containers: message.containers.into_iter().map(container).collect::<Result<_>>()?,
        load: Load { memory_mb, cores },
        queue_limit: message.queue_limit,
        label: message.label,
        attributes: message.attributes.map(|attributes| attributes.values),
    };
    Ok((report, message.plugins.map(|list| list.plugins)))
}

/// A filter is tried on every item of a list, on the loop.
pub fn check_filter_length(length: usize) -> Result<()> {
    match length {
        ..=MAX_FILTER_LENGTH => Ok(()),
        _ => Err(Error::invalid(format!("a filter may name at most {MAX_FILTER_LENGTH} states and tags"))),
    }
}
