//! From the core's types to messages.

use std::collections::BTreeMap;

use heddle_core::machine::{AppState, AttemptState, ContainerState, NodeState};
use heddle_core::{
    Amounts, Attempt, Command, ContainerReport, Device, DeviceId, FinalStatus, Launch, MasterLaunch, NodeReport,
    QueueState, ResourceTypes, Resources, Signal, Totals,
};
use heddle_manager_core::{AppView, ClusterSummary, QueueReport};
use heddle_proto::v1;
use heddle_runtime::{PluginInfo, Share};
use prost::Message;

/// Matches variants of the same name, and then the arms that follow.
macro_rules! alike {
    ($value:expr, $from:ident => $to:ident: $($name:ident)* $(, $other:pat => $target:ident)*) => {
        match $value {
            $($from::$name => v1::$to::$name,)*
            $($other => v1::$to::$target,)*
        }
    };
}

pub fn named(Amounts { memory_mb, vcores, others }: Amounts) -> v1::Resources {
    v1::Resources { memory_mb, vcores, others }
}

pub fn resources(types: &ResourceTypes, resources: &Resources) -> v1::Resources {
    named(types.name(resources))
}

pub fn totals(types: &ResourceTypes, totals: &Totals) -> v1::Totals {
    v1::Totals {
        total: Some(resources(types, &totals.total)),
        allocated: Some(resources(types, &totals.allocated)),
        available: Some(resources(types, &totals.available())),
        pending: Some(resources(types, &totals.pending)),
        nodes: totals.nodes as u32,
        containers: totals.containers as u64,
        pending_containers: totals.pending_containers as u64,
    }
}

pub fn node_state(state: NodeState) -> v1::NodeState {
    alike!(state, NodeState => NodeState: New Running Unhealthy Decommissioning Decommissioned Lost Rebooted Shutdown)
}

pub fn node(types: &ResourceTypes, node: NodeReport) -> v1::Node {
    v1::Node {
        id: node.id.to_string(),
        state: node_state(node.state).into(),
        rack: node.rack.to_string(),
        partition: node.partition.to_string(),
        size: Some(resources(types, &node.size)),
        used: Some(resources(types, &node.used)),
        containers: node.containers as u32,
        health_report: node.unhealthy.or(node.overruled).unwrap_or_default(),
        last_heartbeat: node.last_heard,
        version: node.version,
        physical: Some(named(node.physical)),
        utilization: Some(v1::Utilization { memory_mb: node.load.memory_mb, cores: node.load.cores }),
        attributes: node.attributes,
        drain_deadline: node.drain_deadline.unwrap_or(0),
        http_port: node.http_port.into(),
        excluded: node.excluded,
        devices: node.devices.iter().map(device_message).collect(),
    }
}

fn device_message(device: &Device) -> v1::Device {
    let Device { resource, id, attributes } = device.clone();
    v1::Device { resource, id, attributes }
}

pub fn device_id_message(device: &DeviceId) -> v1::DeviceId {
    v1::DeviceId { resource: device.resource.clone(), id: device.id.clone() }
}

/// As in YARN, an application whose AM has unregistered is shown as finished.
pub fn app_state(state: AppState) -> v1::ApplicationState {
    alike!(state, AppState => ApplicationState: New Submitted Accepted Running Finished Failed Killed,
        AppState::Finishing => Finished)
}

/// All that the view has, whoever it is for.
pub fn application(types: &ResourceTypes, view: AppView) -> v1::Application {
    let facts = &view.facts;
    let final_status = alike!(view.final_status, FinalStatus => FinalStatus: Undefined Succeeded Failed Killed Ended);
    let mut app = v1::Application {
        id: view.id.to_string(),
        name: facts.name.clone(),
        kind: facts.kind.clone(),
        user: facts.user.clone(),
        queue: facts.queue.clone(),
        priority: facts.priority,
        tags: facts.tags.clone(),
        state: app_state(view.state).into(),
        final_status: final_status.into(),
        progress: view.progress,
        diagnostics: view.diagnostics,
        submitted: facts.submitted,
        finished: view.finished.unwrap_or(0),
        deadline: view.deadline.unwrap_or(0),
        unmanaged: facts.unmanaged,
        used: Some(resources(types, &view.used)),
        pending: Some(resources(types, &view.pending)),
        containers: view.containers as u32,
        memory_mb_seconds: view.memory_mb_seconds,
        vcore_seconds: view.vcore_seconds,
        launched: view.launched.unwrap_or(0),
        latest_attempt: view.latest_attempt.map(attempt),
        master_size: Some(resources(types, &facts.master_size)),
        master_partition: view.master_partition,
        active: facts.active,
        preempted_containers: view.preempted_containers,
        preempted_masters: view.preempted_masters,
        preempted_size: Some(resources(types, &view.preempted_size)),
        reserved: Some(resources(types, &view.reserved)),
        reserved_containers: view.reserved_containers as u32,
        expected_run_ms: facts.expected_run_ms(),
        groups: facts.groups.clone(),
        amendments: view.amended.iter().map(ToString::to_string).collect(),
        ..v1::Application::default()
    };
    if let Some(details) = view.details {
        app.attempts = details.attempts.into_iter().map(attempt).collect();
        app.node_ids = details.nodes.iter().map(ToString::to_string).collect();
        app.acls = Some(v1::Acls { view: details.acls.view, modify: details.acls.modify });
        app.waiting = details.waiting.map(|why| why.to_string()).unwrap_or_default();
    }
    app
}

/// For YARN's reports, which have one text: its diagnostics or else why it waits, and what admission plugins have changed.
pub fn yarn_diagnostics(app: &v1::Application) -> String {
    let own = if app.diagnostics.is_empty() { &app.waiting } else { &app.diagnostics };
    let mut lines = vec![own.as_str()];
    lines.extend(app.amendments.iter().map(String::as_str).filter(|amendment| !own.contains(amendment)));
    lines.retain(|line| !line.is_empty());
    lines.join("\n")
}

/// A whole application as it is in a list, but for its ACLs.
pub fn shorten(mut app: v1::Application) -> v1::Application {
    app.diagnostics.truncate(app.diagnostics.floor_char_boundary(AppView::MAX_LISTED_DIAGNOSTICS_BYTES));
    v1::Application { attempts: Vec::new(), node_ids: Vec::new(), ..app }
}

fn attempt(attempt: Attempt) -> v1::Attempt {
    let state = alike!(attempt.state, AttemptState => AttemptState:
        New Submitted Scheduled Allocated Launched Running Finishing Finished Failed Killed);
    let master = attempt.master.as_ref().map(|(container, node)| (container.to_string(), node.to_string()));
    let (master_container_id, master_node_id) = master.unwrap_or_default();
    v1::Attempt {
        id: attempt.id.to_string(),
        state: state.into(),
        started: attempt.started,
        finished: attempt.finished.unwrap_or(0),
        diagnostics: attempt.diagnostics,
        master_container_id,
        master_node_id,
        master_exit_status: attempt.master_exit_status,
        host: attempt.endpoint.host,
        port: attempt.endpoint.port.into(),
        tracking_url: attempt.endpoint.tracking_url,
    }
}

pub fn container(types: &ResourceTypes, container: &ContainerReport) -> v1::Container {
    let state = alike!(container.state, ContainerState => ContainerState: Allocated Acquired Running, _ => Unspecified);
    v1::Container {
        id: container.id.to_string(),
        application_id: container.id.attempt.app.to_string(),
        node_id: container.node.to_string(),
        state: state.into(),
        size: Some(resources(types, &container.size)),
        priority: container.priority,
        asked: container.asked,
        allocated: container.allocated,
        master: container.master,
        http_port: container.http_port.into(),
        finished: 0,
        exit: None,
    }
}

pub fn cluster(types: &ResourceTypes, summary: ClusterSummary) -> v1::ClusterInfo {
    let partitions = summary.partitions.into_iter().map(|partition| v1::Partition {
        name: partition.name.to_string(),
        exclusive: partition.exclusive,
        totals: Some(totals(types, &partition.totals)),
    });
    let kinds = types.0.iter().map(|kind| v1::ResourceType { name: kind.name.clone(), unit: kind.unit.clone() });
    v1::ClusterInfo {
        version: env!("CARGO_PKG_VERSION").into(),
        started: summary.started,
        min_allocation: Some(resources(types, &types.minimum())),
        max_allocation: Some(resources(types, &types.maximum())),
        totals: Some(totals(types, &summary.totals)),
        partitions: partitions.collect(),
        nodes: by_name(summary.nodes),
        applications: by_name(summary.applications),
        resource_types: kinds.collect(),
        ended_applications: by_name(summary.ended_applications),
        time_zone: String::new(),
    }
}

fn by_name<N>(counts: BTreeMap<impl ToString, N>) -> BTreeMap<String, N> {
    counts.into_iter().map(|(state, count)| (state.to_string(), count)).collect()
}

pub fn queues(types: &ResourceTypes, reports: Vec<QueueReport>) -> Vec<v1::Queue> {
    let share = |(share, held): (Share, Totals)| v1::queue::Share {
        partition: share.partition,
        guaranteed: Some(resources(types, &share.guaranteed)),
        maximum: Some(resources(types, &share.maximum)),
        capacity: share.capacity,
        max_capacity: share.max_capacity,
        used: Some(resources(types, &held.allocated)),
        pending: Some(resources(types, &held.pending)),
        containers: held.containers as u64,
        pending_containers: held.pending_containers as u64,
    };
    let convert = |QueueReport { queue, usage, shares }| v1::Queue {
        path: queue.path,
        leaf: queue.leaf,
        state: alike!(queue.state, QueueState => QueueState: Running Draining Stopped).into(),
        on_demand: queue.on_demand,
        applications: usage.apps,
        used: Some(resources(types, &usage.used)),
        pending: Some(resources(types, &usage.pending)),
        shares: shares.into_iter().map(share).collect(),
        partitions: queue.partitions.unwrap_or_else(|| vec!["*".into()]),
        default_partition: queue.default_partition,
    };
    reports.into_iter().map(convert).collect()
}

pub fn plugin(info: PluginInfo) -> v1::Plugin {
    let PluginInfo { kind, name, version, summary, digest, file, installed, active, faults, problem, stats, .. } = info;
    v1::Plugin {
        kind: kind.to_string(),
        name,
        version,
        summary,
        digest,
        file: file.unwrap_or_default().display().to_string(),
        active,
        faults,
        problem,
        node_id: String::new(),
        installed,
        calls: stats.calls,
        busy_us: stats.busy.as_micros() as u64,
        longest_call_us: stats.longest_call.as_micros() as u64,
        memory_bytes: stats.memory_bytes,
        refused_proposals: stats.refused_proposals,
        metrics: stats.metrics,
    }
}

pub fn launch_message(launch: &Launch) -> v1::Launch {
    let command = match &launch.command {
        Command::Argv(args) => v1::launch::Command::Argv(v1::launch::Argv { args: args.clone() }),
        Command::Shell(line) => v1::launch::Command::Shell(line.clone()),
    };
    let rest = v1::Launch::decode(launch.rest.as_slice()).expect("the manager encoded it");
    v1::Launch { command: Some(command), env: launch.env.clone(), ..rest }
}

/// With the variables that YARN's `AMLauncher` adds. MapReduce needs the first, and Spark's links the second.
pub fn master_launch(order: &MasterLaunch) -> v1::Launch {
    let mut launch = launch_message(&order.launch);
    launch.env.insert("APP_SUBMIT_TIME_ENV".into(), order.submitted.to_string());
    launch.env.insert("APPLICATION_WEB_PROXY_BASE".into(), format!("/proxy/{}", order.grant.id.attempt.app));
    launch
}

pub fn signal_message(signal: Signal) -> v1::Signal {
    alike!(signal, Signal => Signal: ThreadDump GracefulShutdown ForcefulShutdown)
}
