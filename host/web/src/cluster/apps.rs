//! Owns the routes that read applications.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use heddle_core::machine::AppState;
use heddle_core::{AppId, QueueTree};
use heddle_manager::{AppFilter, Handle, wire};
use heddle_proto::v1::{self, ApplicationState};
use serde_json::{Value, json};

use super::filter::{self, Filter};
use super::nodes::HttpAddresses;
use super::{changes, scheduler};
use crate::caller::{Caller, Path};
use crate::fault::{Fault, Result};
use crate::params::one_of;
use crate::shapes::{Json, entries, list, long_list, merged, percent, size, word};

/// The fields that `deSelects` can leave out.
const OPTIONAL_FIELDS: &[&str] =
    &["resourceRequests", "timeouts", "appNodeLabelExpression", "amNodeLabelExpression", "resourceInfo"];

/// A list asks the scheduler about each application that has yet to start, up to so many.
const MAX_EXPLAINED: usize = 100;

/// How many applications matched, whatever `limit` left out. YARN's JSON has no place for it.
const TOTAL_HEADER: &str = "x-total-count";

pub fn app_id(text: &str) -> Result<AppId> {
    text.parse().map_err(Fault::bad_request)
}

pub async fn find(manager: &Handle, caller: &Caller, id: &str) -> Result<v1::Application> {
    match manager.application(caller.proved(), app_id(id)?).await.map_err(Fault::from) {
        Ok(found) => Ok(found),
        Err(fault) if fault.status == StatusCode::NOT_FOUND => {
            Err(Fault::not_found(format!("app with id: {id} not found")))
        }
        Err(fault) => Err(fault),
    }
}

/// Those that have not ended, for counting.
pub async fn live(manager: &Handle, caller: &Caller) -> Result<Vec<v1::Application>> {
    let states = Some(vec![AppState::New, AppState::Submitted, AppState::Accepted, AppState::Running]);
    Ok(manager.applications_to_count(caller.proved(), AppFilter { states, ..AppFilter::default() }).await?)
}

/// The page of the running AM, or the history that it named when it finished.
pub fn tracking_page(app: &v1::Application) -> Option<&str> {
    let url = app.latest_attempt.as_ref()?.tracking_url.trim();
    let is_current = matches!(app.state(), ApplicationState::Running | ApplicationState::Finished);
    (is_current && !matches!(url, "" | "N/A")).then_some(url)
}

pub fn proxy_url(caller: &Caller, app: &v1::Application) -> String {
    let base = caller.settings.proxy.as_ref().map_or_else(|| caller.base.clone(), |proxy| format!("http://{proxy}"));
    format!("{base}/proxy/{}/", app.id)
}

pub async fn all(State(manager): State<Handle>, caller: Caller) -> Result<Response> {
    let filter = Filter::read(&caller.params)?;
    let mut apps = manager.applications(caller.proved(), filter.native.clone()).await?;
    let queue = &filter.native.queue;
    if apps.is_empty() && !queue.is_empty() {
        let queues = scheduler::queues(&manager, &caller).await?;
        if !queues.iter().any(|known| QueueTree::is_named(&known.path, queue)) {
            return Err(Fault::bad_request(format!("Unknown queue: {queue}")));
        }
    }
    let matches = filter.narrow(&mut apps);
    for (index, app) in apps.iter_mut().filter(|app| app.state() == ApplicationState::Accepted).enumerate() {
        if index >= MAX_EXPLAINED {
            app.waiting =
                format!("A list explains only {MAX_EXPLAINED} applications; see /ws/v1/cluster/apps/{}", app.id);
            continue;
        }
        match find(&manager, &caller, &app.id).await {
            Ok(whole) => app.waiting = whole.waiting,
            // It has ended and gone since it was listed.
            Err(fault) if fault.status == StatusCode::NOT_FOUND => {}
            Err(fault) => return Err(fault),
        }
    }
    let view = View::of(&manager, &caller, &apps).await?;
    let mut response = long_list("apps", "app", apps.iter().map(|app| view.describe(app)));
    response.headers_mut().insert(TOTAL_HEADER, matches.into());
    Ok(response)
}

pub async fn one(State(manager): State<Handle>, Path(id): Path<String>, caller: Caller) -> Result<Json> {
    let apps = [find(&manager, &caller, &id).await?];
    let mut app = View::of(&manager, &caller, &apps).await?.describe(&apps[0]);
    app["logAggregationStatus"] = match apps[0].log_state() {
        v1::LogState::NotStarted => "NOT_START",
        v1::LogState::TimedOut => "TIME_OUT",
        other => other.as_str_name().trim_start_matches("LOG_STATE_"),
    }
    .into();
    Ok(Json(json!({ "app": app })))
}

pub async fn statistics(State(manager): State<Handle>, caller: Caller) -> Result<Json> {
    let states = filter::states(&caller.params, "states")?;
    let states = if states.is_empty() { filter::STATES } else { &states };
    let kind = match &caller.params.list("applicationTypes")[..] {
        [] => "*".to_owned(),
        [only] => only.clone(),
        _ => return Err(Fault::bad_request("applicationTypes may name at most one type")),
    };
    let mut apps = manager.applications_to_count(caller.proved(), AppFilter::default()).await?;
    apps.retain(|app| kind == "*" || app.kind.trim().to_lowercase() == kind);
    let items = states.iter().map(|&state| {
        let count = apps.iter().filter(|app| word(app.state().as_str_name()) == state).count();
        json!({ "state": state, "type": kind, "count": count })
    });
    Ok(Json(json!({ "appStatInfo": list("statItem", items) })))
}

/// What it takes to describe some applications, besides themselves.
struct View<'a> {
    caller: &'a Caller,
    nodes: HttpAddresses,
    queues: Vec<v1::Queue>,
    left_out: Vec<&'static str>,
}

impl<'a> View<'a> {
    async fn of(manager: &Handle, caller: &'a Caller, apps: &[v1::Application]) -> Result<View<'a>> {
        let left_out =
            caller.params.list("deSelects").into_iter().map(|name| one_of("deSelects string", &name, OPTIONAL_FIELDS));
        let left_out = left_out.collect::<Result<_, _>>().map_err(Fault::bad_request)?;
        let masters =
            apps.iter().filter_map(|app| Some(app.latest_attempt.as_ref()?.master_node_id.as_str())).collect();
        let nodes = HttpAddresses::of(manager, caller, masters).await?;
        let any_live = !apps.iter().all(v1::Application::has_ended);
        let queues = if any_live { scheduler::queues(manager, caller).await? } else { Vec::new() };
        Ok(View { caller, nodes, queues, left_out })
    }

    /// `AppInfo`.
    fn describe(&self, app: &v1::Application) -> Value {
        let ended = app.has_ended();
        let until = if app.finished == 0 { heddle_transport::now_ms() } else { app.finished };
        let summary = json!({
            "id": app.id,
            "user": app.user,
            "name": app.name,
            "queue": app.queue,
            "state": word(app.state().as_str_name()),
            "finalStatus": word(app.final_status().as_str_name()),
            "progress": if ended { 100.0 } else { (f64::from(app.progress) * 1e6).round() / 1e4 },
            "diagnostics": wire::yarn_diagnostics(app),
            "clusterId": app.id.parse::<AppId>().ok().map(|id| id.cluster),
            "applicationType": app.kind,
            "applicationTags": app.tags.join(","),
            "priority": app.priority,
            "startedTime": app.submitted,
            "launchTime": app.launched,
            "finishedTime": app.finished,
            "elapsedTime": until.saturating_sub(app.submitted),
            "unmanagedApplication": app.unmanaged,
            "amNodeLabelExpression": app.master_partition,
            "timeouts": list("timeout", [changes::lifetime(app)]),
        });
        let mut all = merged([summary, self.links(app), self.usage(app)]);
        if let Value::Object(fields) = &mut all {
            self.left_out.iter().for_each(|name| _ = fields.remove(*name));
        }
        all
    }

    fn links(&self, app: &v1::Application) -> Value {
        let own_page = || format!("{}/cluster/app/{}", self.caller.base, app.id);
        let (label, url) = match app.state() {
            ApplicationState::Running => ("ApplicationMaster", Some(proxy_url(self.caller, app))),
            ApplicationState::Finished => ("History", Some(proxy_url(self.caller, app))),
            ApplicationState::Failed | ApplicationState::Killed => ("History", Some(own_page())),
            _ => ("UNASSIGNED", None),
        };
        let attempt = app.latest_attempt.clone().unwrap_or_default();
        let node = attempt.master_node_id.as_str();
        json!({
            "trackingUI": label,
            "trackingUrl": url,
            "amContainerLogs": self.nodes.logs_url(node, &attempt.master_container_id, &app.user),
            "amHostHttpAddress": self.nodes.get(node),
            "masterNodeId": (!node.is_empty()).then_some(node),
            "amRPCAddress": (attempt.port != 0).then(|| format!("{}:{}", attempt.host, attempt.port)),
        })
    }

    fn usage(&self, app: &v1::Application) -> Value {
        let [used, reserved, preempted] = [&app.used, &app.reserved, &app.preempted_size].map(size);
        let while_live = |amount: i64| if app.has_ended() { -1 } else { amount };
        let of_guarantee = |queue: Option<&v1::Queue>| {
            let shares = queue.iter().flat_map(|queue| &queue.shares);
            percent(used.memory_mb as f64, shares.map(|share| size(&share.guaranteed).memory_mb as f64).sum())
        };
        json!({
            "allocatedMB": while_live(used.memory_mb),
            "allocatedVCores": while_live(used.vcores),
            "reservedMB": while_live(reserved.memory_mb),
            "reservedVCores": while_live(reserved.vcores),
            "runningContainers": while_live(app.containers.into()),
            "queueUsagePercentage": of_guarantee(self.queues.iter().find(|queue| queue.path == app.queue)),
            "clusterUsagePercentage": of_guarantee(self.queues.first()),
            "memorySeconds": app.memory_mb_seconds,
            "vcoreSeconds": app.vcore_seconds,
            "resourceSecondsMap": entries([("memory-mb", app.memory_mb_seconds), ("vcores", app.vcore_seconds)]),
            "preemptedResourceMB": preempted.memory_mb,
            "preemptedResourceVCores": preempted.vcores,
            "numNonAMContainerPreempted": app.preempted_containers - app.preempted_masters,
            "numAMContainerPreempted": app.preempted_masters,
        })
    }
}
