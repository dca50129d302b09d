//! Owns the page of one container, which shows its logs a piece at a time.

use askama::Template;
use axum::extract::State;
use heddle_core::ContainerId;
use heddle_manager::browse::{Log, LogQuery, LogView, Source};

use super::frame::{Page, Section, Shown};
use super::widgets::{Badge, Choice, Facts, Pager, exact};
use super::{Shared, applications, show};
use crate::caller::{Caller, Path};
use crate::cluster::HttpAddresses;
use crate::fault::Fault;
use crate::params::Params;

const MAX_FILES: usize = 50;

#[derive(Template)]
#[template(path = "container.html")]
struct View {
    id: String,
    application_id: String,
    application: String,
    state: Option<Badge>,
    facts: Facts,
    diagnostics: String,
    /// The node's own page of them, which also serves on Hadoop's NodeManagers.
    raw: String,
    piece: Option<Piece>,
    problem: String,
}

struct Piece {
    file: String,
    files: Vec<Choice>,
    text: String,
    pager: Pager,
}

fn piece(log: Log, params: &Params) -> Piece {
    let size = log.files.iter().find(|file| file.name == log.file).map_or(0, |file| file.size);
    // It starts with a whole line. What that cuts off ends the piece before.
    let first_line =
        log.data.iter().position(|&byte| byte == b'\n').filter(|&at| log.start > 0 && at < log.data.len() / 2);
    let skipped = first_line.map_or(0, |at| at + 1);
    let (start, end) = (log.start + skipped as u64, log.start + log.data.len() as u64);
    let link = |file: &str, end: &str| params.with(&[("file", file), ("end", end)]);
    let files = log.files.iter().take(MAX_FILES).map(|file| {
        let label = format!("{} · {}", file.name, show::bytes(file.size as f64));
        Choice::new(label, link(&file.name, ""), file.name == log.file)
    });
    Piece {
        files: files.collect(),
        text: String::from_utf8_lossy(&log.data[skipped..]).into_owned(),
        pager: Pager {
            text: format!("Bytes {}–{} of {}", show::count(start), show::count(end), show::count(size)),
            back: ("Earlier", if start > 0 { link(&log.file, &start.to_string()) } else { String::new() }),
            on: ("Latest", if end < size { link(&log.file, "") } else { String::new() }),
        },
        file: log.file,
    }
}

pub async fn page(State(site): Shared, Path(id): Path<String>, caller: Caller) -> Shown {
    let end = caller.params.integer("end")?.map(u64::try_from).transpose();
    let query = LogQuery {
        container: id.parse::<ContainerId>().map_err(Fault::bad_request)?,
        file: caller.params.text("file").unwrap_or_default().into(),
        end: end.map_err(|_| Fault::bad_request("end must not be negative"))?,
    };
    let id = query.container.to_string();
    let LogView { application, container, node_id, log } = site.manager.view_log(caller.asks(query)).await?;
    let nodes = HttpAddresses::of(&site.manager, &caller, vec![&node_id]).await?;

    let is_archived = log.as_ref().is_ok_and(|log| log.source == Source::Archive);
    let mut facts = Facts::default().link("Node", &node_id, show::path("node", &node_id));
    if let Some(it) = &container {
        facts = facts
            .with("Size", show::resources(&it.size))
            .with("Granted", exact(it.allocated))
            .with(if it.finished == 0 { "Age" } else { "Took" }, show::lasted(it.allocated, it.finished));
    }
    let view = View {
        application: applications::title(&application),
        state: container.as_ref().map(Badge::container),
        facts,
        diagnostics: container.and_then(|it| it.exit).map(|exit| exit.diagnostics.trim().into()).unwrap_or_default(),
        raw: nodes.logs_url(&node_id, &id, &application.user).filter(|_| !is_archived).unwrap_or_default(),
        problem: log.as_ref().err().cloned().unwrap_or_default(),
        piece: log.ok().map(|log| piece(log, &caller.params)),
        application_id: application.id,
        id,
    };
    // The archive is costly to read, and does not change.
    Ok(Page::new(Section::Applications, &view.id, &view).live(!is_archived))
}
