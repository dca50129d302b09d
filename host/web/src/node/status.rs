//! Owns the routes that say what a node runs.

use axum::extract::State;
use heddle_agent::Handle;
use heddle_core::{AppId, ContainerId, exit};
use heddle_proto::v1::node_status::{Application, Container};
use serde_json::{Value, json};

use super::logs;
use crate::caller::{Caller, Path};
use crate::fault::{Fault, Result};
use crate::params::one_of;
use crate::shapes::{HADOOP_VERSION, Json, amounts, host, list, logs_path, merged, size};

/// YARN's. On a node of Heddle's, an application is running for as long as it is known.
const APPLICATION_STATES: &[&str] =
    &["NEW", "INITING", "RUNNING", "FINISHING_CONTAINERS_WAIT", "APPLICATION_RESOURCES_CLEANINGUP", "FINISHED"];

pub fn container_id(text: &str) -> Result<ContainerId> {
    text.parse().map_err(|_| Fault::bad_request(format!("invalid container id, {text}")))
}

pub async fn info(State(agent): State<Handle>, caller: Caller) -> Result<Json> {
    let node = agent.node_status(caller.for_agent()).await;
    let (size, build) = (size(&node.size), format!("{HADOOP_VERSION} from Heddle {}", node.version));
    let types = amounts(&size).map(|(name, _)| if name == "memory-mb" { "memory-mb (unit=Mi)" } else { name });
    Ok(Json(json!({ "nodeInfo": {
        "id": node.id,
        "nodeHostName": host(&node.id),
        "nodeHealthy": node.unhealthy.is_none(),
        "healthReport": node.unhealthy(),
        "nmStartupTime": node.started,
        "totalPmemAllocatedContainersMB": size.memory_mb,
        "totalVCoresAllocatedContainers": size.vcores,
        "resourceTypes": Vec::from_iter(types).join(", "),
        "nodeManagerVersion": HADOOP_VERSION,
        "nodeManagerBuildVersion": build,
        "hadoopVersion": HADOOP_VERSION,
        "hadoopBuildVersion": build,
    }})))
}

pub async fn applications(State(agent): State<Handle>, caller: Caller) -> Result<Json> {
    let state = caller.params.text("state").map(|state| one_of("application-state", state, APPLICATION_STATES));
    let state = state.transpose().map_err(Fault::illegal_argument)?;
    let mut apps = agent.node_status(caller.for_agent()).await.applications;
    apps.retain(|app| {
        state.is_none_or(|state| state == "RUNNING") && caller.params.text("user").is_none_or(|user| user == app.user)
    });
    Ok(Json(json!({ "apps": list("app", apps.iter().map(describe_application)) })))
}

pub async fn application(State(agent): State<Handle>, Path(id): Path<String>, caller: Caller) -> Result<Json> {
    let id = id.parse::<AppId>().map_err(Fault::bad_request)?.to_string();
    let app = agent.node_status(caller.for_agent()).await.applications.into_iter().find(|app| app.id == id);
    let app = app.ok_or_else(|| Fault::not_found(format!("app with id {id} not found")))?;
    Ok(Json(json!({ "app": describe_application(&app) })))
}

pub async fn containers(State(agent): State<Handle>, caller: Caller) -> Result<Json> {
    Ok(Json(json!({ "containers": list("container", describe_containers(&agent, &caller, None).await?) })))
}

pub async fn container(State(agent): State<Handle>, Path(id): Path<String>, caller: Caller) -> Result<Json> {
    let found = describe_containers(&agent, &caller, Some(&container_id(&id)?.to_string())).await?.pop();
    Ok(Json(
        json!({ "container": found.ok_or_else(|| Fault::not_found(format!("container with id, {id}, not found")))? }),
    ))
}

/// `AppInfo`.
fn describe_application(app: &Application) -> Value {
    let ids: Vec<_> = app.containers.iter().map(|container| &container.id).collect();
    merged([
        json!({ "id": app.id, "state": "RUNNING", "user": app.user, "containerids": (!ids.is_empty()).then_some(ids) }),
    ])
}

/// Each as a `ContainerInfo`.
async fn describe_containers(agent: &Handle, caller: &Caller, only: Option<&str>) -> Result<Vec<Value>> {
    let (node, mut all) = (agent.node_status(caller.for_agent()).await, Vec::new());
    for app in &node.applications {
        for Container { id, size: held, exit } in app.containers.iter().filter(|one| only.is_none_or(|id| id == one.id))
        {
            let (size, files) = (size(held), logs::files(agent, caller, id).await.unwrap_or_default());
            all.push(json!({
                "id": id,
                "user": app.user,
                "nodeId": node.id,
                "state": if exit.is_some() { "DONE" } else { "RUNNING" },
                "exitCode": exit.as_ref().map_or(exit::INVALID, |exit| exit.status),
                "diagnostics": exit.as_ref().map_or("", |exit| &exit.diagnostics),
                "totalMemoryNeededMB": size.memory_mb,
                "totalVCoresNeeded": size.vcores,
                "executionType": "GUARANTEED",
                "containerLogsLink": format!("{}{}", caller.base, logs_path(id, &app.user)),
                "containerLogFiles": Vec::from_iter(files.iter().map(|file| &file.name)),
            }));
        }
    }
    Ok(all)
}
