//! Owns the routes that serve containers' logs. A log is always plain text, whatever it holds.

use std::ops::Range;

use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures_util::stream::{self, Stream, StreamExt};
use heddle_agent::{Handle, LogError};
use heddle_proto::v1;
use serde_json::json;

use super::status::container_id;
use crate::caller::{Caller, Path};
use crate::fault::{Fault, Result};
use crate::params::one_of;
use crate::shapes::{Json, logs_path, segment, time};

const TEXT_TYPE: &str = "text/plain; charset=utf-8";
const TIME_FORMAT: &str = "%a %b %d %H:%M:%S %z %Y";

pub async fn files(agent: &Handle, caller: &Caller, container: &str) -> Result<Vec<v1::LogFile>> {
    Ok(agent.list_logs(caller.for_agent(), container_id(container)?).await?)
}

pub async fn listing(State(agent): State<Handle>, Path(id): Path<String>, caller: Caller) -> Result<Json> {
    let files = files(&agent, &caller, &id).await?.into_iter().map(|file| {
        json!({ "fileName": file.name, "fileSize": file.size.to_string(), "lastModifiedTime": time(file.modified, TIME_FORMAT) })
    });
    Ok(Json(json!({ "containerLogsInfo": {
        "containerId": id,
        "nodeId": agent.node_status(caller.for_agent()).await.id,
        "logAggregationType": "LOCAL",
        "containerLogInfo": Vec::from_iter(files),
    }})))
}

/// One log, between the lines that `yarn logs` prints around it. `size` takes so many bytes from its start, or from its
/// end if it is negative.
pub async fn framed(
    State(agent): State<Handle>,
    Path((id, name)): Path<(String, String)>,
    caller: Caller,
) -> Result<Response> {
    let format = caller.params.text("format").map(|format| one_of("format", format, &["text", "octet-stream"]));
    let is_download = format.transpose().map_err(Fault::bad_request)? == Some("octet-stream");
    let file = find(&agent, &caller, &id, &name).await?;
    let range = match caller.params.integer("size")? {
        Some(size @ ..0) => offset(size, file.size)..file.size,
        size => 0..size.map_or(file.size, |size| offset(size, file.size)),
    };

    let node = agent.node_status(caller.for_agent()).await;
    let title = format!("Container: {id} on {}", node.id);
    let head = format!(
        "{title}\nLogAggregationType: LOCAL\n{}\nLogType:{name}\nLogLastModifiedTime:{}\nLogLength:{}\nLogContents:\n",
        "=".repeat(title.len()),
        time(file.modified, TIME_FORMAT),
        file.size,
    );
    let mut containers = node.applications.iter().flat_map(|app| &app.containers);
    let caveat = match containers.any(|container| container.id == id && container.exit.is_none()) {
        true => format!("This log file belongs to a running container ({id}) and so may not be complete."),
        false => String::new(),
    };
    let foot = format!("End of LogType:{name}.{caveat}\n{}\n\n", "*".repeat(name.len() + 65));

    let [head, foot] = [head, foot].map(|text| stream::iter([Ok(text.into_bytes())]));
    let body = Body::from_stream(head.chain(read(&agent, &caller, &id, &name, range).await?).chain(foot));
    Ok(match is_download {
        true => {
            ([(CONTENT_TYPE, "application/octet-stream"), (CONTENT_DISPOSITION, "attachment")], body).into_response()
        }
        false => ([(CONTENT_TYPE, TEXT_TYPE)], body).into_response(),
    })
}

/// `CONTAINER/USER` lists the logs, and `CONTAINER/USER/FILE` is one of them, from `start` to `end`. Links that AMs
/// write may end in a slash. The user's name is only there for form.
pub async fn page(State(agent): State<Handle>, Path(path): Path<String>, caller: Caller) -> Result<Response> {
    let mut parts = path.trim_end_matches('/').splitn(3, '/');
    let (id, user) = (parts.next().unwrap_or_default(), parts.next().unwrap_or(&caller.user));
    let Some(name) = parts.next() else {
        let folder = format!("{}{}", caller.base, logs_path(id, user));
        let line = |file: &v1::LogFile| format!("{folder}/{} ({} bytes)\n", segment(&file.name), file.size);
        return Ok(files(&agent, &caller, id).await?.iter().map(line).collect::<String>().into_response());
    };
    let size = find(&agent, &caller, id, name).await?.size;
    let [start, end] = ["start", "end"].map(|name| caller.params.integer(name).map(|at| Some(offset(at?, size))));
    let range = start?.unwrap_or(0)..end?.unwrap_or(size);
    let body = Body::from_stream(read(&agent, &caller, id, name, range).await?);
    Ok(([(CONTENT_TYPE, TEXT_TYPE)], body).into_response())
}

/// A negative one counts from the end.
fn offset(given: i64, size: u64) -> u64 {
    if given < 0 { size.saturating_sub(given.unsigned_abs()) } else { size.min(given as u64) }
}

async fn find(agent: &Handle, caller: &Caller, container: &str, name: &str) -> Result<v1::LogFile> {
    let file = files(agent, caller, container).await?.into_iter().find(|file| file.name == name);
    file.ok_or_else(|| Fault::not_found(format!("{container} has no log named {name:?} on this node")))
}

async fn read(
    agent: &Handle,
    caller: &Caller,
    container: &str,
    file: &str,
    range: Range<u64>,
) -> Result<impl Stream<Item = Result<Vec<u8>, LogError>> + use<>> {
    let chunks = agent.read_log(caller.for_agent(), container_id(container)?, file, range).await?;
    Ok(chunks.map(|chunk| Ok(chunk?.data)))
}
