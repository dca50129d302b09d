//! The stand-ins, and short ways to write inputs.

mod agent;
mod policy;
mod scripted;
mod view;
mod world;

pub use agent::{Agent, Message};
pub use heddle_core::exit::{self, Exit};
pub use heddle_core::machine::{AppState, AttemptState, ContainerState, NodeState};
pub use heddle_core::*;
pub use policy::{Script, queues};
pub use scripted::{Decision, ScriptedJudge, ScriptedReviewer, gpus, limit, veto_if};
pub use view::View;
pub use world::World;

pub const START: Time = 1_700_000_000_000;
pub const GB: i64 = 1024;
/// YARN's default for nodes, AMs and unused containers alike.
pub const EXPIRY_MS: u64 = 600_000;
pub const GPU: &str = "yarn.io/gpu";

/// Asserts that a result is this kind of [`Error`], and that its text holds `$text`.
macro_rules! assert_refused {
    ($result:expr, $kind:ident, $text:expr) => {
        match $result {
            Err(Error::$kind(message)) => assert!(message.contains($text), "{message:?} lacks {:?}", $text),
            other => panic!("expected {} with {:?}, not {other:?}", stringify!($kind), $text),
        }
    };
}
pub(crate) use assert_refused;

/// `host:port`, or a host with the usual port.
pub fn node(name: &str) -> NodeId {
    name.parse().unwrap_or_else(|_| NodeId { host: name.into(), port: 8041 })
}

pub fn target(name: &str) -> Target {
    name.parse().unwrap()
}

pub fn user(name: &str) -> Caller {
    Caller { user: name.into(), groups: vec![format!("{name}-group")] }
}

/// Who submits, unless a test says otherwise.
pub fn owner() -> Caller {
    user("alice")
}

pub fn strings(texts: &[&str]) -> Vec<String> {
    texts.iter().map(ToString::to_string).collect()
}

pub fn excluding(names: &[&str]) -> HostLists {
    HostLists { include: None, exclude: strings(names).into_iter().map(|name| (name, None)).collect() }
}

pub fn including(names: &[&str]) -> HostLists {
    HostLists { include: Some(strings(names).into_iter().collect()), ..HostLists::default() }
}

pub fn drain(timeout_s: i64) -> Option<Drain> {
    Some(Drain { timeout_s: Some(timeout_s) })
}

/// An application whose AM takes 1 GB.
pub fn managed() -> Submission {
    let launch = Launch { command: Command::Shell("am".into()), env: Default::default(), rest: Vec::new() };
    Submission { master: Some(MasterSpec { size: Amounts::new(GB, 1), launch, label: None }), ..Submission::default() }
}

pub fn request(count: u32, memory_mb: i64) -> AskRequest {
    AskRequest { count, size: Amounts::new(memory_mb, 1), ..AskRequest::default() }
}

pub fn asking(request: AskRequest) -> Allocate {
    Allocate { asks: vec![request], ..Allocate::default() }
}

pub fn releasing(id: ContainerId) -> Allocate {
    Allocate { release: vec![id], ..Allocate::default() }
}

pub fn resizing(id: ContainerId, version: u32, memory_mb: i64) -> Allocate {
    Allocate { resizes: vec![Resize { id, version, size: Amounts::new(memory_mb, 1) }], ..Allocate::default() }
}

pub fn with_gpus(settings: &mut Settings) {
    settings.resources.0.push(ResourceType { name: GPU.into(), unit: String::new(), minimum: 0, maximum: MAX_AMOUNT });
}

/// For tests that let much time pass and are not about liveness.
pub fn without_expiry(settings: &mut Settings) {
    (settings.node_expiry_ms, settings.master_expiry_ms) = (u64::MAX, u64::MAX);
}

pub fn statuses(answer: &Answer) -> Vec<(ContainerId, i32)> {
    answer.completed.iter().map(|(id, exit)| (*id, exit.status)).collect()
}

pub fn hosts(grants: &[Grant]) -> Vec<&str> {
    grants.iter().map(|grant| &*grant.node.host).collect()
}
