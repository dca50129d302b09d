//! Owns the page of one application: why it stands as it does, its attempts and its containers.

use askama::Template;
use axum::extract::State;
use axum::response::Redirect;
use heddle_core::{AppId, AttemptId};
use heddle_manager::ContainerFilter;
use heddle_manager::browse::Phase;
use heddle_proto::v1::{self, AttemptState};

use super::frame::{Page, Section, Shown, Trouble};
use super::show::{self, Percent};
use super::timeline::Timeline;
use super::widgets::{Action, Ago, Badge, Facts, exact};
use super::{Shared, Site, applications};
use crate::caller::{Caller, Path};
use crate::cluster;
use crate::fault::{Fault, Result};

const MAX_DIAGNOSTICS_BYTES: usize = 64 << 10;
const MAX_ATTEMPT_DIAGNOSTICS_BYTES: usize = 2 << 10;

#[derive(Template)]
#[template(path = "application.html")]
struct View<'a> {
    id: &'a str,
    name: String,
    state: Badge,
    own_page: String,
    kill: Option<Action>,
    facts: Facts,
    /// `None` if the visitor may not view it.
    details: Option<Details<'a>>,
}

struct Details<'a> {
    why: Why,
    logs: String,
    diagnostics: String,
    amendments: &'a [String],
    attempts: Vec<Attempt<'a>>,
    /// How many came before those, and are no longer on record.
    earlier_attempts: u32,
    timeline: Timeline,
}

struct Why {
    heading: &'static str,
    tone: &'static str,
    message: String,
    setting: String,
    log: String,
}

struct Attempt<'a> {
    own: &'a v1::Attempt,
    state: Badge,
    started: Ago,
    lasted: String,
    node: String,
    logs: String,
    diagnostics: String,
}

fn why(app: &v1::Application, explanation: v1::Explanation) -> Why {
    let state = Badge::phase(Phase::of(app));
    let (heading, tone) = match Phase::of(app) {
        Phase::Failed => ("Why it failed", state.tone),
        Phase::Killed | Phase::Finished => ("How it ended", state.tone),
        _ if app.waiting.is_empty() => ("Nothing holds it back", "busy"),
        _ => ("Why it waits", "warn"),
    };
    let log = Some(show::path("container", &explanation.container_id)).filter(|path| !path.is_empty());
    Why {
        heading,
        tone,
        message: show::sentence(&show::clipped(&explanation.message, MAX_ATTEMPT_DIAGNOSTICS_BYTES)),
        setting: explanation.setting,
        log: log.map(|path| path + "?prefer=stderr").unwrap_or_default(),
    }
}

fn attempt<'a>(own: &'a v1::Attempt, app: &v1::Application) -> Attempt<'a> {
    let tone = match own.state() {
        AttemptState::Running | AttemptState::Finishing => "busy",
        AttemptState::Finished => "good",
        AttemptState::Failed => "bad",
        AttemptState::Killed => "idle",
        _ => "warn",
    };
    // The last attempt's are usually the application's too.
    let diagnostics = if app.diagnostics.contains(&own.diagnostics) { "" } else { &own.diagnostics };
    Attempt {
        own,
        state: Badge::state(tone, own.state().as_str_name()),
        started: Ago::new(own.started),
        lasted: show::lasted(own.started, own.finished),
        node: show::path("node", &own.master_node_id),
        logs: show::path("container", &own.master_container_id),
        diagnostics: show::clipped(diagnostics, MAX_ATTEMPT_DIAGNOSTICS_BYTES),
    }
}

fn facts(app: &v1::Application) -> Facts {
    let only = |holds: bool, text: String| if holds { text } else { String::new() };
    let hours = |amount_s: f64, unit: &str| only(amount_s >= 36.0, format!("{:.2} {unit}-hours", amount_s / 3600.0));
    Facts::default()
        .link("User", &app.user, show::apps_path("user", &app.user))
        .link("Queue", &app.queue, show::apps_path("queue", &app.queue))
        .with("Type", &app.kind)
        .with("Priority", app.priority.to_string())
        .with("Submitted", exact(app.submitted))
        .with(if app.has_ended() { "Took" } else { "Age" }, show::lasted(app.submitted, app.finished))
        .with(
            "Progress",
            only(Phase::of(app) == Phase::Running && !app.hidden, Percent::of(app.progress.into(), 1.0).text()),
        )
        .with("Holds", show::resources(&app.used))
        .with("Asks for", show::resources(&app.pending))
        .with("Memory granted", hours(app.memory_mb_seconds as f64 / 1024.0, "GiB"))
        .with("Vcores granted", hours(app.vcore_seconds as f64, "vcore"))
        .with("Preempted", only(app.preempted_containers > 0, show::counted(app.preempted_containers, "container")))
        .with("Deadline", exact(app.deadline))
        .with("Expected run time", only(app.expected_run_ms > 0, show::span(app.expected_run_ms)))
        .with("Tags", app.tags.join(", "))
        .with("Upload of logs", &app.log_problem)
}

/// While the history cannot be read, it has the live ones and says why the others are missing.
async fn containers(site: &Site, caller: &Caller, app: AppId) -> Result<v1::ListContainersResponse> {
    let list = |with_history: bool| {
        let filter = ContainerFilter { app: Some(app), with_history, ..ContainerFilter::default() };
        site.manager.containers(caller.proved(), filter)
    };
    match list(true).await {
        Ok(all) => Ok(all),
        Err(cause) => {
            let missing = vec![format!("those that have ended are not listed: {}", cause.message())];
            Ok(v1::ListContainersResponse { missing, ..list(false).await? })
        }
    }
}

async fn details<'a>(site: &Site, caller: &Caller, app: &'a v1::Application) -> Result<Details<'a>> {
    let id = cluster::app_id(&app.id)?;
    let explanation = site.manager.explain(caller.proved(), id).await?;
    let listed = containers(site, caller, id).await?;
    let master = app.attempts.iter().rev().map(|it| &it.master_container_id).find(|id| !id.is_empty());
    let first_attempt = app.attempts.first().and_then(|attempt| attempt.id.parse::<AttemptId>().ok());
    Ok(Details {
        why: why(app, explanation),
        logs: master
            .or(listed.containers.first().map(|it| &it.id))
            .map(|id| show::path("container", id))
            .unwrap_or_default(),
        diagnostics: show::clipped(app.diagnostics.trim(), MAX_DIAGNOSTICS_BYTES),
        amendments: &app.amendments,
        attempts: app.attempts.iter().rev().map(|own| attempt(own, app)).collect(),
        earlier_attempts: first_attempt.map_or(0, |id| id.number.saturating_sub(1)),
        timeline: Timeline::new(app, &listed, &caller.params)?,
    })
}

/// Also where a tracking URL leads if the application has no page of its own.
pub async fn page(State(site): Shared, Path(id): Path<String>, caller: Caller) -> Shown {
    let app = cluster::find(&site.manager, &caller, &id).await?;
    let may_kill = site.manager.may_kill(caller.proved(), cluster::app_id(&id)?).await?;
    let name = applications::title(&app);
    let view = View {
        id: &app.id,
        state: Badge::phase(Phase::of(&app)),
        own_page: cluster::tracking_page(&app).map(|_| cluster::proxy_url(&caller, &app)).unwrap_or_default(),
        kill: (may_kill && caller.settings.takes_actions).then(|| Action {
            label: "Kill",
            url: format!("/cluster/app/{}/kill", app.id),
            question: format!("Kill {name}?"),
            detail: "Its containers are stopped at once, and it is not tried again.".into(),
        }),
        name,
        facts: facts(&app),
        details: if app.hidden { None } else { Some(details(&site, &caller, &app).await?) },
    };
    Ok(Page::new(Section::Applications, &view.name, &view))
}

pub async fn of_attempt(Path(id): Path<String>) -> Result<Redirect, Trouble> {
    let id = id.parse::<AttemptId>().map_err(Fault::bad_request)?;
    Ok(Redirect::temporary(&format!("/cluster/app/{}#{id}", id.app)))
}
