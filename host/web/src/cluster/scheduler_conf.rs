//! Owns the routes that change queues, and turns YARN's `SchedConfUpdateInfo` into changes of keys. The scheduler judges
//! what comes of them.

use std::collections::BTreeMap;

use axum::extract::{FromRequest, Request, State};
use axum::http::header::{CONTENT_TYPE, USER_AGENT};
use axum::http::{HeaderMap, Method};
use heddle_bundled::schedulers::QUEUE_KEY_PREFIX as PREFIX;
use heddle_manager::{Amendment, Handle, QueueSettings};
use heddle_proto::v1::Reason;
use serde_json::{Map, Value, json};

use crate::caller::{Caller, Sent, read_body};
use crate::fault::{Fault, Result};
use crate::field::Field;
use crate::shapes::Json;

/// How often a change is worked out again because another came in between.
const MAX_TRIES: u32 = 20;
const MAX_XML_DEPTH: usize = 16;

type Settings = BTreeMap<String, String>;

/// YARN's manual gives this body only as XML, so either form is read.
pub struct Update(Value);

impl<S: Sync> FromRequest<S> for Update {
    type Rejection = Fault;

    async fn from_request(request: Request, state: &S) -> Result<Update> {
        if !request.headers().get(CONTENT_TYPE).and_then(|it| it.to_str().ok()).is_some_and(|it| it.contains("/xml")) {
            return Ok(Update(Sent::from_request(request, state).await?.0));
        }
        let bytes = read_body(request.into_body()).await?;
        let not_xml = |cause: String| Fault::bad_request(format_args!("the body is not XML: {cause}"));
        let text = str::from_utf8(&bytes).map_err(|cause| not_xml(cause.to_string()))?;
        let document = roxmltree::Document::parse(text).map_err(|cause| not_xml(cause.to_string()))?;
        Ok(Update(from_xml(document.root_element(), 0)))
    }
}

/// As JAXB would write it in JSON.
fn from_xml(element: roxmltree::Node, depth: usize) -> Value {
    let mut fields = Map::new();
    for child in element.children().filter(|child| child.is_element() && depth < MAX_XML_DEPTH) {
        let value = from_xml(child, depth + 1);
        match fields.entry(child.tag_name().name()).or_insert(Value::Null) {
            Value::Array(items) => items.push(value),
            first @ Value::Null => *first = value,
            first => *first = json!([first.take(), value]),
        }
    }
    let text = || element.children().filter(|node| node.is_text()).filter_map(|node| node.text()).collect::<String>();
    if fields.is_empty() { text().into() } else { fields.into() }
}

async fn current(manager: &Handle, caller: &Caller) -> Result<QueueSettings> {
    Ok(manager.queue_settings(caller.proved()).await?)
}

fn properties(settings: &Settings) -> Json {
    Json(
        json!({ "property": settings.iter().map(|(name, value)| json!({ "name": name, "value": value })).collect::<Value>() }),
    )
}

pub async fn read(State(manager): State<Handle>, caller: Caller) -> Result<Json> {
    Ok(properties(&current(&manager, &caller).await?.settings))
}

pub async fn version(State(manager): State<Handle>, caller: Caller) -> Result<Json> {
    Ok(Json(json!({ "versionID": current(&manager, &caller).await?.version })))
}

pub async fn change(State(manager): State<Handle>, caller: Caller, Update(body): Update) -> Result<&'static str> {
    submit(&manager, &caller, &body, false).await.map(|_| "Configuration change successfully applied.")
}

pub async fn validate(State(manager): State<Handle>, caller: Caller, Update(body): Update) -> Result<Json> {
    Ok(properties(&submit(&manager, &caller, &body, true).await?))
}

/// YARN has this as a GET, which any web page can make a browser send, with no `Origin`.
pub async fn format(
    State(manager): State<Handle>,
    method: Method,
    headers: HeaderMap,
    caller: Caller,
) -> Result<&'static str> {
    let agent = headers.get(USER_AGENT).map_or(&[][..], |agent| agent.as_bytes());
    if method == Method::HEAD || agent.starts_with(b"Mozilla") || headers.contains_key("sec-fetch-site") {
        return Err(Fault::forbidden("a web page may not change the cluster, and this request looks like a browser's"));
    }
    manager.amend_queue_settings(caller.proved(), Amendment { reset: true, ..Amendment::default() }).await?;
    Ok("Configuration under store successfully formatted.")
}

/// Gives the settings as they are, or would be, afterwards.
async fn submit(manager: &Handle, caller: &Caller, body: &Value, only_check: bool) -> Result<Settings> {
    for tries in 1.. {
        let QueueSettings { version, settings: before } = current(manager, caller).await?;
        let after = updated(before.clone(), &Field::root(body, "sched-conf"))?;
        let amendment = Amendment {
            set: after.clone().into_iter().filter(|(key, value)| before.get(key) != Some(value)).collect(),
            unset: before.into_keys().filter(|key| !after.contains_key(key)).collect(),
            reset: false,
            version: Some(version),
            only_check,
        };
        match manager.amend_queue_settings(caller.proved(), amendment).await {
            Err(error) if error.reason() == Reason::WrongState && tries < MAX_TRIES => {}
            outcome => return Ok(outcome.map(|_| after)?),
        }
    }
    unreachable!("the last try returns")
}

/// In YARN's order: removals, additions, updates, and then the keys that belong to no queue.
fn updated(mut settings: Settings, body: &Field) -> Result<Settings> {
    const PARTS: [&str; 4] = ["remove-queue", "add-queue", "update-queue", "global-updates"];
    let [removals, additions, updates, global] = PARTS.map(|name| body.get(name));
    let (removals, additions, updates, global) = (removals?, additions?, updates?, global?);
    if [&removals, &additions, &updates, &global].iter().all(|part| part.is_absent()) {
        return Err(body.error(format_args!("has none of {}", PARTS.join(", "))));
    }
    for removal in removals.items() {
        let path = removal.text()?;
        relist(&mut settings, &removal, false)?;
        settings.retain(|key, _| !key.starts_with(&format!("{PREFIX}{}.", path.trim())));
    }
    let queues =
        additions.items().into_iter().map(|it| (it, true)).chain(updates.items().into_iter().map(|it| (it, false)));
    for (queue, is_new) in queues {
        let name = queue.get("queue-name")?.required()?;
        if is_new {
            relist(&mut settings, &name, true)?;
        }
        let prefix = format!("{PREFIX}{}.", name.text()?.trim());
        if !prefix.starts_with(&format!("{PREFIX}root.")) {
            return Err(name.error("must be a full path, such as root.eng"));
        }
        set(&mut settings, &prefix, &queue.get("params")?)?;
    }
    set(&mut settings, "", &global)?;
    Ok(settings)
}

/// An empty value unsets its key.
fn set(settings: &mut Settings, prefix: &str, params: &Field) -> Result<()> {
    if params.text().is_ok_and(|text| text.trim().is_empty()) {
        return Ok(());
    }
    for (key, value) in params.map(|value| value.text())? {
        let key = format!("{prefix}{}", key.trim());
        if value.is_empty() {
            settings.remove(&key)
        } else {
            settings.insert(key, value)
        };
    }
    Ok(())
}

/// Adds a queue to its parent's list, or takes it off.
fn relist(settings: &mut Settings, field: &Field, add: bool) -> Result<()> {
    let path = field.text()?;
    let parts = path.trim().rsplit_once('.').filter(|(_, name)| !name.is_empty() && !name.contains([',', '\n']));
    let (parent, name) = parts.ok_or_else(|| field.error("must be the full path of a queue beneath root"))?;
    let children = |parent: &str| {
        // With no list, root has the one built-in queue.
        let list = settings
            .get(&format!("{PREFIX}{parent}.queues"))
            .map_or(if parent == "root" { "default" } else { "" }, String::as_str);
        list.split([',', '\n']).map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect::<Vec<_>>()
    };
    let has_parent =
        parent.rsplit_once('.').map_or(parent == "root", |(above, name)| children(above).iter().any(|it| it == name));
    let mut names = children(parent);
    match (add, names.iter().position(|other| other == name)) {
        _ if !has_parent => return Err(field.error(format_args!("is beneath {parent}, and there is no such queue"))),
        (true, None) => names.push(name.into()),
        (false, Some(position)) => drop(names.remove(position)),
        (true, Some(_)) => return Err(field.error(format_args!("is {path}, which exists already"))),
        (false, None) => return Err(field.error(format_args!("is {path}, and there is no such queue"))),
    }
    let key = format!("{PREFIX}{parent}.queues");
    if names.is_empty() {
        settings.remove(&key)
    } else {
        settings.insert(key, names.join(","))
    };
    Ok(())
}
