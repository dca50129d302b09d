//! Applications, attempts and containers as YARN reports them.

use heddle_manager::wire;
use heddle_proto::v1;

use super::times;
use crate::records::{self, Id, MASTER_TOKEN, alike, resource};
use crate::yarn;
use crate::yarn::app_report::{Timeout, TimeoutEntry};

/// Clients compare a host or a URL with this.
const NONE: &str = "N/A";

/// `web` is the root of the manager's pages.
pub fn app(mut app: v1::Application, web: Option<&str>) -> yarn::AppReport {
    let latest = app.latest_attempt.take().map(|latest| attempt(&app, &latest, web));
    let last = latest.clone().unwrap_or_else(|| attempt(&app, &v1::Attempt::default(), web));
    yarn::AppReport {
        id: Id::read(&app.id),
        state: alike!(app.state(), v1::ApplicationState => yarn::AppState:
            New Submitted Accepted Running Finished Failed Killed, v1::ApplicationState::Unspecified => New)
        .into(),
        final_status: alike!(app.final_status(), v1::FinalStatus => yarn::FinalStatus:
            Undefined Succeeded Failed Killed Ended)
        .into(),
        usage: usage(&app),
        log_state: None,
        timeouts: vec![TimeoutEntry { timeout: lifetime(&app), ..Default::default() }],
        diagnostics: wire::yarn_diagnostics(&app),
        attempt: latest.map(|latest| latest.id),
        client_token: None,
        host: last.host,
        port: last.port,
        tracking_url: last.tracking_url,
        original_tracking_url: last.original_tracking_url,
        user: app.user,
        queue: app.queue,
        name: app.name,
        r#type: app.kind,
        tags: app.tags,
        started: app.submitted,
        submitted: app.submitted,
        launched: app.launched,
        finished: app.finished,
        progress: app.progress,
        master_token: app.master_token.map(|token| records::token(token, MASTER_TOKEN, String::new())),
        unmanaged: app.unmanaged,
        priority: yarn::Priority { value: app.priority },
        master_label: if app.master_partition.is_empty() { "<DEFAULT_PARTITION>".into() } else { app.master_partition },
    }
}

/// As [`app`], for one that was not in a list, and so has more.
pub fn whole_app(whole: v1::Application, web: Option<&str>) -> yarn::AppReport {
    let log_state = alike!(whole.log_state(), v1::LogState => yarn::LogState:
        Disabled NotStarted Running RunningWithFailure Succeeded Failed TimedOut);
    yarn::AppReport { log_state: Some(log_state.into()), ..app(whole, web) }
}

fn usage(app: &v1::Application) -> yarn::AppUsage {
    let (used, reserved) = (resource(app.used.clone()), resource(app.reserved.clone()));
    let seconds = [("memory-mb", app.memory_mb_seconds), ("vcores", app.vcore_seconds)];
    yarn::AppUsage {
        containers: app.containers,
        reserved_containers: app.reserved_containers,
        needed: yarn::Resource {
            memory_mb: used.memory_mb + reserved.memory_mb,
            vcores: used.vcores.saturating_add(reserved.vcores),
            amounts: used.amounts.clone(),
        },
        used,
        reserved,
        memory_mb_seconds: app.memory_mb_seconds,
        vcore_seconds: app.vcore_seconds,
        seconds: seconds.map(|(name, value)| yarn::app_usage::Seconds { resource: name.into(), value }).into(),
    }
}

fn lifetime(app: &v1::Application) -> Timeout {
    let left_s = app.deadline.saturating_sub(heddle_transport::now_ms()) / 1000;
    let (expires, remaining_s) = match app.deadline {
        0 => ("UNLIMITED".into(), -1),
        deadline => (times::write(deadline), if app.finished > 0 { 0 } else { left_s as i64 }),
    };
    Timeout { expires, remaining_s, ..Default::default() }
}

pub fn attempt(app: &v1::Application, attempt: &v1::Attempt, web: Option<&str>) -> yarn::AttemptReport {
    let or_none = |text: &str| if text.is_empty() { NONE } else { text }.to_owned();
    yarn::AttemptReport {
        id: Id::read(&attempt.id),
        state: alike!(attempt.state(), v1::AttemptState => yarn::AttemptState:
            New Submitted Scheduled Allocated Launched Running Finishing Finished Failed Killed,
            v1::AttemptState::Unspecified => New)
        .into(),
        host: or_none(&attempt.host),
        port: if attempt.port == 0 { -1 } else { attempt.port as i32 },
        tracking_url: match web {
            Some(web) if !app.unmanaged => format!("{web}/proxy/{}/", app.id),
            _ => or_none(&attempt.tracking_url),
        },
        original_tracking_url: or_none(&attempt.tracking_url),
        diagnostics: attempt.diagnostics.clone(),
        master_container: (!attempt.master_container_id.is_empty()).then(|| Id::read(&attempt.master_container_id)),
        started: attempt.started,
        finished: attempt.finished,
    }
}

/// To YARN, every live container is running.
pub fn container(container: v1::Container, user: &str) -> yarn::ContainerReport {
    let node = yarn::NodeId::read(&container.node_id);
    let pages = format!("http://{}:{}", node.host, container.http_port);
    let state = if container.exit.is_some() { yarn::ContainerState::Complete } else { yarn::ContainerState::Running };
    let exit = container.exit.unwrap_or_default();
    yarn::ContainerReport {
        id: Id::read(&container.id),
        size: resource(container.size),
        node,
        priority: yarn::Priority { value: container.priority },
        created: container.allocated,
        finished: container.finished,
        exit_status: exit.status,
        diagnostics: exit.diagnostics,
        log_url: format!("{pages}/node/containerlogs/{}/{user}", container.id),
        state: state.into(),
        node_http_address: pages,
    }
}
