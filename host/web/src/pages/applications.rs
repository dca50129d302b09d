//! Owns the list of applications: its search, its filters and its pages.

use askama::Template;
use askama::filters::HtmlSafe;
use axum::extract::State;
use axum::response::Redirect;
use heddle_core::AppId;
use heddle_manager::browse::{Found, Phase, Search};
use heddle_proto::v1;

use super::Shared;
use super::frame::{Page, Section, Shown};
use super::show::{self, MEMORY, Percent};
use super::widgets::{Ago, Badge, Choice, Meter, Pager};
use crate::caller::{Caller, Path};
use crate::fault::Fault;

const PER_PAGE: usize = 50;
const PHASES: [Phase; 5] = [Phase::Running, Phase::Accepted, Phase::Finished, Phase::Failed, Phase::Killed];

#[derive(Template)]
#[template(path = "applications.html")]
struct View<'a> {
    text: &'a str,
    user: &'a str,
    queue: &'a str,
    state: &'a str,
    states: Vec<Choice>,
    table: Table,
    pager: Pager,
}

#[derive(Template)]
#[template(path = "application_table.html")]
pub struct Table {
    rows: Vec<Row>,
    if_empty: &'static str,
}

struct Row {
    id: String,
    name: String,
    state: Badge,
    user: String,
    user_href: String,
    queue: String,
    queue_href: String,
    progress: Option<Meter>,
    containers: String,
    memory: String,
    submitted: Ago,
    lasted: String,
}

impl HtmlSafe for Table {}

impl Table {
    pub fn new(apps: &[v1::Application], if_empty: &'static str) -> Table {
        Table { rows: apps.iter().map(row).collect(), if_empty }
    }
}

/// What stands for it in a heading or a link.
pub fn title(app: &v1::Application) -> String {
    if app.name.trim().is_empty() { app.id.clone() } else { show::clipped(&app.name, 200) }
}

fn row(app: &v1::Application) -> Row {
    let holds = |text: String| if app.containers > 0 { text } else { String::new() };
    Row {
        id: app.id.clone(),
        name: title(app),
        state: Badge::phase(Phase::of(app)),
        user: app.user.clone(),
        user_href: show::apps_path("user", &app.user),
        queue: app.queue.strip_prefix("root.").unwrap_or(&app.queue).into(),
        queue_href: show::apps_path("queue", &app.queue),
        progress: (Phase::of(app) == Phase::Running && !app.hidden)
            .then(|| Meter { part: Percent::of(app.progress.into(), 1.0) }),
        containers: holds(show::count(app.containers)),
        memory: holds(show::memory(show::amount(&app.used, MEMORY))),
        submitted: Ago::new(app.submitted),
        lasted: show::lasted(app.submitted, app.finished),
    }
}

fn name(phase: Phase) -> String {
    Badge::phase(phase).text.to_lowercase()
}

pub async fn page(State(site): Shared, caller: Caller) -> Shown {
    let params = &caller.params;
    let (text, user, queue) = (params.search("q")?, params.search("user")?, params.search("queue")?);
    let state = params.text("state").unwrap_or("");
    let phase = PHASES.into_iter().find(|&phase| name(phase).eq_ignore_ascii_case(state));
    if phase.is_none() && !state.is_empty() {
        return Err(Fault::bad_request(format_args!("state must be one of {}", PHASES.map(name).join(", "))).into());
    }
    let before = params.text("before").map(str::parse::<AppId>).transpose().map_err(Fault::bad_request)?;
    let search = Search { text: text.into(), phase, user: user.into(), queue: queue.into(), before, limit: PER_PAGE };
    let Found { applications, next } = site.manager.search_applications(caller.asks(search)).await?;

    let choice = |own: Option<Phase>| {
        let href = params.with(&[("state", &own.map(name).unwrap_or_default()), ("before", "")]);
        Choice::new(own.map_or_else(|| "All".into(), |own| Badge::phase(own).text), href, own == phase)
    };
    let pager = Pager {
        text: match next.filter(|_| applications.len() < PER_PAGE) {
            Some(end) => format!("Searched back to {end}"),
            None => show::counted(applications.len(), "application"),
        },
        back: ("Newest", before.map(|_| params.with(&[("before", "")])).unwrap_or_default()),
        on: ("Older", next.map(|id| params.with(&[("before", &id.to_string())])).unwrap_or_default()),
    };
    let states = [None].into_iter().chain(PHASES.map(Some)).map(choice).collect();
    let view =
        View { text, user, queue, state, states, table: Table::new(&applications, "No application matches."), pager };
    Ok(Page::new(Section::Applications, "Applications", &view))
}

/// YARN has more states before `ACCEPTED`, which pass in an instant here.
pub async fn in_state(Path(state): Path<String>) -> Redirect {
    let is_early = ["NEW", "NEW_SAVING", "SUBMITTED"].contains(&state.as_str());
    Redirect::temporary(&show::apps_path("state", if is_early { "accepted" } else { &state }))
}
