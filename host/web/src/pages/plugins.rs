//! Owns the page of plugins: what each costs and how it has failed, the installed versions, data, and shadow runs.

use std::collections::BTreeMap;

use askama::Template;
use axum::extract::State;
use heddle_manager::browse::ShadowRun;
use heddle_proto::v1;

use super::frame::{Page, Section, Shown};
use super::widgets::{Action, Ago, Badge, Choice, Facts, Pager};
use super::{Shared, rollback, show};
use crate::caller::Caller;

const PER_PAGE: usize = 100;
const COSTS: [&str; 5] = ["Calls", "Mean", "Longest", "Memory", "Refused"];
const MAX_PROBLEM_BYTES: usize = 2 << 10;

/// One version of a plugin, with its figures summed over the nodes that have it.
pub struct Spread {
    sum: v1::Plugin,
    nodes: usize,
}

#[derive(Template)]
#[template(path = "plugins.html")]
struct View<'a> {
    scopes: [Choice; 2],
    rows: Vec<Row<'a>>,
    pager: Pager,
    installed: Vec<Installed<'a>>,
    /// `None` unless the visitor is an admin.
    shadows: Option<Vec<Shadow>>,
    /// Empty unless the visitor is an admin.
    data: Vec<Data>,
}

struct Data {
    name: String,
    size: String,
    changed: Ago,
    user: String,
}

struct Row<'a> {
    plugin: &'a v1::Plugin,
    digest: String,
    origin: &'static str,
    state: Badge,
    place: String,
    /// In the order of [`COSTS`].
    costs: [String; 5],
    problem: String,
}

struct Installed<'a> {
    history: &'a v1::PluginHistory,
    roll_back: Option<Action>,
    versions: Vec<Version<'a>>,
}

struct Version<'a> {
    own: &'a v1::plugin_history::Version,
    digest: String,
    state: Badge,
    size: String,
    installed: Ago,
    /// Why it was retired or stopped.
    problem: String,
    restore: Option<Action>,
}

struct Shadow {
    title: String,
    state: Badge,
    began: Ago,
    failure: String,
    facts: Facts,
    examples: Vec<String>,
    differences: u64,
}

impl Spread {
    /// It came with the binary, and nothing has used it.
    fn is_spare(&self) -> bool {
        let it = &self.sum;
        !it.active && !it.installed && it.file.is_empty() && it.problem.is_empty() && it.calls == 0
    }
}

/// Those in use first.
fn spread(plugins: Vec<v1::Plugin>) -> Vec<Spread> {
    let mut spreads = BTreeMap::<_, Spread>::new();
    for mut it in plugins {
        if !it.problem.is_empty() && !it.node_id.is_empty() {
            it.problem = format!("{}: {}", it.node_id, it.problem);
        }
        let (on_node, key) = (!it.node_id.is_empty(), (it.kind.clone(), it.name.clone(), it.digest.clone()));
        let Some(Spread { sum, nodes }) = spreads.get_mut(&(on_node, key.clone())) else {
            spreads.insert((on_node, key), Spread { sum: it, nodes: on_node.into() });
            continue;
        };
        *nodes += usize::from(on_node);
        sum.active |= it.active;
        sum.calls = sum.calls.saturating_add(it.calls);
        sum.busy_us = sum.busy_us.saturating_add(it.busy_us);
        sum.faults = sum.faults.saturating_add(it.faults);
        sum.longest_call_us = sum.longest_call_us.max(it.longest_call_us);
        sum.memory_bytes = sum.memory_bytes.max(it.memory_bytes);
        if sum.problem.is_empty() {
            sum.problem = it.problem;
        }
    }
    let mut spreads = Vec::from_iter(spreads.into_values());
    spreads.sort_by_key(|it| (!it.sum.active && it.sum.problem.is_empty(), it.nodes > 0, it.sum.kind != "scheduler"));
    spreads
}

fn costs(it: &v1::Plugin) -> [String; 5] {
    if it.calls == 0 {
        return Default::default();
    }
    let [mean, longest] = [it.busy_us / it.calls, it.longest_call_us].map(show::micros);
    [show::count(it.calls), mean, longest, show::bytes(it.memory_bytes as f64), show::count(it.refused_proposals)]
}

fn row(spread: &Spread) -> Row<'_> {
    let plugin = &spread.sum;
    Row {
        plugin,
        digest: format!("{:.12}", plugin.digest),
        origin: match (plugin.installed, plugin.file.is_empty()) {
            (true, _) => "installed",
            (false, true) => "bundled",
            (false, false) => "from a file",
        },
        state: match (plugin.active, plugin.faults) {
            (true, 0) if plugin.problem.is_empty() => Badge::new("good", "In use"),
            (true, 0) => Badge::new("warn", "In use, with a problem"),
            (true, faults) => Badge::new("warn", format!("In use, {}", show::counted(faults, "fault"))),
            (false, 0) if plugin.problem.is_empty() => Badge::new("idle", "Idle"),
            (false, 0) => Badge::new("bad", "Not in use"),
            (false, faults) => Badge::new("bad", show::counted(faults, "fault")),
        },
        place: if spread.nodes == 0 { "Manager".into() } else { show::counted(spread.nodes, "node") },
        costs: costs(plugin),
        problem: show::clipped(&plugin.problem, MAX_PROBLEM_BYTES),
    }
}

fn installed(history: &v1::PluginHistory, may_act: bool) -> Installed<'_> {
    let versions = history.versions.iter().rev().map(|own| Version {
        own,
        digest: format!("{:.12}", own.digest),
        state: match &own.digest {
            _ if !own.retired.is_empty() => Badge::new("bad", "Retired"),
            _ if !own.stopped.is_empty() => Badge::new("bad", "Rollout stopped"),
            digest if *digest == history.current => Badge::new("good", "In force"),
            digest if *digest == history.trial => {
                Badge::new("warn", format!("On trial on {}", show::counted(history.trial_nodes.len(), "node")))
            }
            _ => Badge::new("idle", "Kept"),
        },
        size: show::bytes(own.size_bytes as f64),
        installed: Ago::new(own.installed),
        problem: show::clipped(if own.retired.is_empty() { &own.stopped } else { &own.retired }, MAX_PROBLEM_BYTES),
        restore: (may_act && own.digest != history.current).then(|| rollback::put_in_force(history, own)),
    });
    Installed { history, versions: versions.collect(), roll_back: rollback::step_back(history).filter(|_| may_act) }
}

fn shadow(ShadowRun { began, ended, report }: ShadowRun) -> Shadow {
    let differences = report.differences();
    let unless_zero = |count: u64| if count == 0 { String::new() } else { show::count(count) };
    let candidate = report.candidate.unwrap_or_default();
    let [calls, mean, longest, ..] = costs(&candidate);
    Shadow {
        title: format!("{} {} ({})", candidate.name, candidate.version, candidate.kind),
        state: match ended {
            None => Badge::new("busy", "Running"),
            Some(_) if report.failure.is_empty() => Badge::new("good", "Finished"),
            Some(_) => Badge::new("bad", "Failed"),
        },
        began: Ago::new(began),
        failure: show::clipped(&report.failure, MAX_PROBLEM_BYTES),
        facts: Facts::default()
            .with("Ran for", show::lasted(began, ended.unwrap_or(0)))
            .with("Decided alike", show::count(report.same))
            .with("On another node", show::count(report.other_node))
            .with("Only the live one granted", show::count(report.only_live))
            .with("Only the candidate granted", show::count(report.only_candidate))
            .with("Would have preempted", show::count(report.preempted))
            .with("Admitted otherwise", show::count(report.other_decision))
            .with("On a node that it vetoes", unless_zero(report.vetoed))
            .with("Victims ranked otherwise", unless_zero(report.other_victim))
            .with("Launched otherwise", unless_zero(report.other_plan))
            .with("Calls", calls)
            .with("Mean call", mean)
            .with("Longest call", longest),
        differences,
        examples: report.examples,
    }
}

pub async fn page(State(site): Shared, caller: Caller) -> Shown {
    let fetch = async { Ok(spread(site.manager.plugins().await?)) };
    let spreads = site.plugins.get(fetch).await?;
    let histories = site.manager.plugin_histories(caller.proved()).await?;
    let shadows = site.manager.shadow_runs(caller.proved()).await?;
    let may_act = shadows.is_some() && caller.settings.takes_actions;
    let data = if shadows.is_some() { site.manager.list_plugin_data(caller.proved()).await? } else { Vec::new() };
    let data = data.into_iter().map(|v1::PluginData { name, size_bytes, changed, user, .. }| Data {
        name,
        size: show::bytes(size_bytes as f64),
        changed: Ago::new(changed),
        user,
    });
    let wants_all = caller.params.text("all").is_some();
    let wanted = Vec::from_iter(spreads.iter().filter(|it| wants_all || !it.is_spare()));
    let (shown, pager) = Pager::cut(&wanted, PER_PAGE, &caller.params)?;
    let view = View {
        scopes: [Choice::new("In use or added", "?", !wants_all), Choice::new("All", "?all=true", wants_all)],
        rows: shown.iter().map(|it| row(it)).collect(),
        pager,
        installed: histories.iter().map(|history| installed(history, may_act)).collect(),
        shadows: shadows.map(|runs| runs.into_iter().map(shadow).collect()),
        data: data.collect(),
    };
    Ok(Page::new(Section::Plugins, "Plugins", &view))
}
