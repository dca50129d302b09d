//! `ResourceTracker`, by which stock NodeManagers join.

mod launcher;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use heddle_core::exit::Exit;
use heddle_core::{Grant, Load, NodeId, Orders, Registration, Report, Resources, Signal, Survivor, Verdict};
use heddle_ipc::{Call, Exception, Identity, Method, Reply, Service};
use heddle_manager::{Handle, Heard, Heartbeat};
use heddle_proto::v1;
use heddle_security::Protocol;
use heddle_token::Key;
use rustc_hash::FxHashMap;

use self::launcher::Launcher;
use crate::exception::{Thrown, answer};
use crate::pass::Pass;
use crate::records::{self, CONTAINER_TOKEN, Units, alike, nodes};
use crate::yarn::heartbeat_response::Credentials;
use crate::{Result, protocol, yarn};

/// The release of Hadoop whose protocols these are. A NodeManager can be set to insist on a version.
const HADOOP_VERSION: &str = "3.5.0";

pub struct Tracker {
    manager: Handle,
    units: Units,
    tells_growth: bool,
    launcher: Arc<Launcher>,
    /// The size that each node was last told, and the id of the response that had it.
    sizes: Mutex<FxHashMap<NodeId, (Resources, u32)>>,
}

impl Service for Tracker {
    const PROTOCOL: &str = protocol::TRACKER;
    const METHOD: Method = Method::Daemon;
    type Session = Pass;

    fn open(&self, caller: Identity) -> std::result::Result<Pass, Exception> {
        Pass::of(caller, self.manager.security())
    }

    async fn call(&self, pass: &Pass, method: &str, call: Call) -> std::result::Result<Reply, Exception> {
        pass.authorize(self.manager.security(), Protocol::Tracker, &call).await?;
        match method {
            "nodeHeartbeat" => answer(call, |request| self.heartbeat(pass, request)).await,
            "registerNodeManager" => answer(call, |request| self.register(pass, request)).await,
            "unRegisterNodeManager" => answer(call, |request| self.unregister(pass, request)).await,
            _ => call.unknown(method),
        }
    }
}

impl Tracker {
    pub fn new(manager: Handle, units: Units, tells_growth: bool) -> Tracker {
        let launcher = Arc::new(Launcher::new(manager.clone()));
        Tracker { manager, units, tells_growth, launcher, sizes: Mutex::default() }
    }

    fn sizes(&self) -> MutexGuard<'_, FxHashMap<NodeId, (Resources, u32)>> {
        self.sizes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A NodeManager logs each size that it is sent, so it gets one only if that is new, or if the last was lost.
    fn new_size(&self, node: &NodeId, orders: &Orders) -> Option<yarn::Resource> {
        let mut told = self.sizes();
        if told.get(node).is_some_and(|&(last, response_id)| last == orders.size && response_id != orders.response_id) {
            return None;
        }
        told.insert(node.clone(), (orders.size, orders.response_id));
        Some(self.units.resource(&orders.size))
    }

    /// The node, if the caller may speak for it.
    fn speaker(&self, pass: &Pass, node: &yarn::NodeId) -> Result<NodeId> {
        let id = node.node()?;
        if let Some(kerberos) = self.manager.security().kerberos() {
            let allowed = kerberos.check_node(pass.principal().unwrap_or_default(), &id.host);
            allowed.map_err(|cause| Thrown::of(v1::Reason::AccessDenied, cause.to_string()))?;
        }
        Ok(id)
    }

    async fn register(&self, pass: &Pass, request: yarn::RegisterNodeRequest) -> Result<yarn::RegisterNodeResponse> {
        let id = self.speaker(pass, &request.node)?;
        let survivors = request.containers.iter().map(|it| self.survivor(it)).collect::<Result<_>>()?;
        let containers = request.containers.into_iter().map(|it| yarn::ContainerStatus {
            id: it.id,
            state: it.state,
            diagnostics: it.diagnostics,
            exit_status: it.exit_status,
        });
        let status = yarn::NodeStatus { containers: containers.collect(), ..request.status };
        let registration = Registration {
            version: request.version,
            size: self.units.native(request.size)?,
            physical: request.physical.map(|size| self.units.native(size)).transpose()?.unwrap_or_default(),
            http_port: heddle_manager::wire::port(request.http_port.max(0) as u32)?,
            report: report(status, request.labels, request.attributes),
            apps: request.applications.into_iter().map(Into::into).collect(),
            survivors,
            ..Registration::default()
        };
        self.launcher.forget_node(&id);
        let verdict = self.manager.register_node(&id, registration).await?.verdict;
        self.sizes().remove(&id);
        let (action, diagnostics, orders) = open(verdict);
        let mut response = yarn::RegisterNodeResponse {
            action: action.into(),
            manager_version: HADOOP_VERSION.into(),
            labels_accepted: diagnostics.is_empty(),
            attributes_accepted: diagnostics.is_empty(),
            diagnostics,
            size: None,
            container_key: None,
            node_key: None,
            manager_id: 0,
        };
        // A node that is turned away gets no keys.
        if let Some(orders) = orders {
            let mint = self.manager.mint();
            [response.container_key, response.node_key] = mint.first_keys().map(key).map(Some);
            response.manager_id = mint.manager_id();
            response.size = self.new_size(&id, &orders);
        }
        Ok(response)
    }

    fn survivor(&self, container: &yarn::register_node_request::Recovered) -> Result<Survivor> {
        Ok(Survivor {
            id: container.id.into(),
            size: self.units.native(container.size.clone())?,
            priority: container.priority.value,
            request_id: container.request_id,
            version: container.version,
            allocated: container.created,
            partition: container.label.clone(),
            opportunistic: false,
        })
    }

    async fn heartbeat(&self, pass: &Pass, request: yarn::HeartbeatRequest) -> Result<yarn::HeartbeatResponse> {
        let (id, response_id) = (self.speaker(pass, &request.status.node)?, request.status.response_id as u32);
        for upload in &request.log_uploads {
            let state = alike!(upload.state(), yarn::LogState => v1::LogState:
                Disabled NotStarted Running RunningWithFailure Succeeded Failed TimedOut);
            self.manager.hear_log_upload(&id, upload.app.into(), state, &upload.diagnostics);
        }
        let mut report = report(request.status, request.labels, request.attributes);
        report.containers.extend(self.launcher.failures(&id));
        let heartbeat = Heartbeat { response_id, report, renewed_digest: request.credentials_version };
        let Heard { verdict, resized, renewed } = self.manager.heartbeat(&id, heartbeat).await?;
        let (action, diagnostics, orders) = open(verdict);
        let mut response = yarn::HeartbeatResponse {
            action: action.into(),
            credentials_version: request.credentials_version,
            labels_accepted: diagnostics.is_empty(),
            attributes_accepted: diagnostics.is_empty(),
            diagnostics,
            ..Default::default()
        };
        let Some(mut orders) = orders else {
            self.launcher.follow(&id, &mut Orders::default());
            return Ok(response);
        };
        self.launcher.follow(&id, &mut orders);
        if let Some(renewed) = renewed {
            response.credentials_version = renewed.digest;
            let files = renewed.by_app.into_iter();
            response.credentials =
                files.map(|(app, file)| Credentials { app: app.into(), token_file: file.to_vec() }).collect();
        }
        let mint = self.manager.mint();
        let [container_key, node_key] =
            mint.newer_keys(request.container_key.id, request.node_key.id).map(|newer| newer.map(key));
        // A NodeManager takes the new size and version from the token. It refuses the AM's own word of a change that it
        // has already heard of.
        let resize = orders.resize.iter().filter_map(|&(container, size, version)| {
            let (grant, user) = resized.iter().find(|(it, _)| it.id == container && (self.tells_growth || !it.grew))?;
            let token = mint.container(self.manager.types(), user, &Grant { size, version, ..grant.clone() });
            Some(yarn::Container {
                token: Some(records::token(token, CONTAINER_TOKEN, id.to_string())),
                id: container.into(),
                node: (&id).into(),
                size: self.units.resource(&size),
                version,
                ..Default::default()
            })
        });
        Ok(yarn::HeartbeatResponse {
            size: self.new_size(&id, &orders),
            response_id: orders.response_id,
            container_key,
            node_key,
            kill: orders.kill.iter().map(|&id| id.into()).collect(),
            forget: orders.forget.iter().map(|&id| id.into()).collect(),
            finished_applications: orders.finished_apps.iter().map(|&id| id.into()).collect(),
            signal: orders.signal.iter().map(|&(id, which)| signal(id.into(), which)).collect(),
            resize: resize.collect(),
            next_heartbeat_ms: self.manager.settings().heartbeat_ms.into(),
            ..response
        })
    }

    async fn unregister(&self, pass: &Pass, request: yarn::UnregisterNodeRequest) -> Result<yarn::Empty> {
        let id = self.speaker(pass, &request.node)?;
        self.launcher.forget_node(&id);
        self.sizes().remove(&id);
        self.manager.unregister_node(id).await?;
        Ok(yarn::Empty {})
    }
}

fn report(
    status: yarn::NodeStatus,
    labels: Option<yarn::ReportedLabels>,
    attributes: Option<yarn::ReportedAttributes>,
) -> Report {
    let container = |status: yarn::ContainerStatus| {
        let has_ended = status.state() == yarn::ContainerState::Complete;
        (status.id.into(), has_ended.then(|| Exit::new(status.exit_status, status.diagnostics)))
    };
    let load = |used: yarn::Utilization| Load { memory_mb: used.memory_mb.max(0) as u64, cores: used.cores };
    Report {
        unhealthy: status.health.filter(|health| !health.healthy).map(|health| health.report),
        containers: status.containers.into_iter().map(container).collect(),
        load: status.node_utilization.map(load).unwrap_or_default(),
        label: labels.map(|mut reported| reported.labels.pop().unwrap_or_default().name),
        attributes: attributes.map(|reported| nodes::native_attributes(reported.attributes)),
        ..Report::default()
    }
}

/// What the node is to do, what it is told of why, and its orders unless it is turned away.
fn open(verdict: Verdict) -> (yarn::NodeAction, String, Option<Box<Orders>>) {
    match verdict {
        Verdict::Normal(orders) => (yarn::NodeAction::Normal, orders.remarks.join("; "), Some(orders)),
        Verdict::Resync(reason) => (yarn::NodeAction::Resync, reason, None),
        Verdict::Shutdown(reason) => (yarn::NodeAction::Shutdown, reason, None),
    }
}

fn key(key: &Key) -> yarn::MasterKey {
    yarn::MasterKey { id: key.id, secret: key.secret.clone() }
}

fn signal(container: yarn::ContainerId, signal: Signal) -> yarn::SignalRequest {
    let command = alike!(signal, Signal => yarn::SignalCommand: ThreadDump GracefulShutdown ForcefulShutdown);
    yarn::SignalRequest { container, command: command.into() }
}
