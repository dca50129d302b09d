//! Owns the buttons that change an installed plugin's version. Each names the version that it goes from and the one that it
//! goes to, and is refused if the first no longer serves.

use heddle_proto::v1::PluginHistory;
use heddle_proto::v1::plugin_history::Version;

use super::actions::NO_VERSION;
use super::show;
use super::widgets::Action;
use crate::shapes::segment;

const UNTOUCHED: &str = "Running containers are not touched.";

fn find<'a>(history: &'a PluginHistory, digest: &str) -> Option<&'a Version> {
    history.versions.iter().find(|version| version.digest == digest)
}

fn named(version: &Version) -> String {
    format!("version {} ({:.12})", version.version, version.digest)
}

/// `None` stands for no installed version.
fn serves(version: Option<&Version>) -> String {
    match version {
        Some(version) => format!("{} serves instead", named(version)),
        None => {
            "no installed version is left in force. A bundled plugin or a file of that name, if there is one, serves \
                 instead"
                .into()
        }
    }
}

fn url(history: &PluginHistory) -> String {
    let from = [history.trial.as_str(), &history.current].into_iter().find(|digest| !digest.is_empty());
    let (kind, name) = (segment(&history.kind), segment(&history.name));
    format!("/cluster/plugin/{kind}/{name}/rollback?from={}", from.unwrap_or(NO_VERSION))
}

/// `None` if there is nowhere to go back to.
pub fn step_back(history: &PluginHistory) -> Option<Action> {
    let current = find(history, &history.current);
    let outcome = if let Some(trial) = find(history, &history.trial) {
        let nodes = show::counted(history.trial_nodes.len(), "node");
        format!("The trial of {} on {nodes} ends, and {}", named(trial), serves(current))
    } else {
        let current = current?;
        let earlier = find(history, &current.replaced);
        format!("{} is taken out of use, and {}", show::sentence(&named(current)), serves(earlier))
    };
    Some(Action {
        label: "Roll back",
        url: url(history),
        question: format!("Roll back the {} plugin {}?", history.kind, history.name),
        detail: format!("{outcome}. {UNTOUCHED}"),
    })
}

pub fn put_in_force(history: &PluginHistory, version: &Version) -> Action {
    let mut detail = match find(history, &history.current) {
        Some(current) => format!("It takes the place of {}.", named(current)),
        None => "No installed version is in force now.".into(),
    };
    if let Some(trial) = find(history, &history.trial) {
        detail += &format!(" The trial of {} ends, and all nodes get this one.", named(trial));
    }
    if !version.retired.is_empty() {
        detail += " It was retired for a fault, and is tried again.";
    }
    if !version.stopped.is_empty() {
        detail += " Its rollout was stopped for the harm that it did, and every node gets it all the same.";
    }
    Action {
        label: "Put in force",
        url: format!("{}&to={}", url(history), version.digest),
        question: format!("Put {} of {} in force?", named(version), history.name),
        detail: format!("{detail} {UNTOUCHED}"),
    }
}
