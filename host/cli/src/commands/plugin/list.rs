//! `heddle plugin list`, `stats` and `history`.

use std::collections::BTreeMap;
use std::time::Duration;

use heddle_client::Client;
use heddle_client::v1::plugin_history::Version;
use heddle_client::v1::plugins_client::PluginsClient;
use heddle_client::v1::{HistoryRequest, Plugin, PluginHistory};
use serde_json::{Value, json};

use crate::output::table::Table;
use crate::output::{Format, json, text};

/// Nodes that have the same plugin in the same condition share a group, unless `by_node`.
fn groups(plugins: &[Plugin], by_node: bool) -> impl Iterator<Item = (String, Vec<&Plugin>)> {
    let mut alike = BTreeMap::<_, Vec<&Plugin>>::new();
    for plugin in plugins {
        let Plugin { node_id, kind, name, digest, file, active, problem, .. } = plugin;
        let node = by_node.then_some(node_id);
        alike.entry((!node_id.is_empty(), node, kind, name, !active, digest, file, problem)).or_default().push(plugin);
    }
    alike.into_values().map(|group| match (group[0].node_id.as_str(), group.len()) {
        ("", _) => ("manager".into(), group),
        (node, 1) => (node.into(), group),
        (_, nodes) => (text::counted(nodes as i64, "node"), group),
    })
}

pub async fn list(client: &Client, by_node: bool, format: Format) -> anyhow::Result<()> {
    let plugins = client.plugins().await?;
    let rows = groups(&plugins, by_node).map(|(place, group)| {
        let Plugin { kind, name, version, digest, file, installed, active, problem, .. } = group[0].clone();
        let source = match installed {
            true => format!("installed:{digest:.12}"),
            false if file.is_empty() => "bundled".into(),
            false => file,
        };
        let faults = group.iter().map(|plugin| plugin.faults).sum::<u64>().to_string();
        [kind, name, version, place, if active { "yes" } else { "no" }.into(), faults, source, problem]
    });
    let table = Table::new(["KIND", "NAME", "VERSION", "WHERE", "ACTIVE", "FAULTS", "SOURCE", "PROBLEM"], rows)
        .sparing(&["VERSION", "SOURCE", "FAULTS"]);
    format.show(json::list(&plugins, json::plugin), table)
}

pub fn microseconds(count: f64) -> String {
    format!("{:.1?}", Duration::from_nanos((count * 1e3) as u64))
}

pub async fn stats(client: &Client, format: Format) -> anyhow::Result<()> {
    let mut plugins = client.plugins().await?;
    plugins.retain(|plugin| plugin.active || plugin.calls > 0);
    let rows = groups(&plugins, false).map(|(place, group)| {
        let sum = |figure: fn(&Plugin) -> u64| group.iter().map(|plugin| figure(plugin)).sum::<u64>();
        let most = |figure: fn(&Plugin) -> u64| group.iter().map(|plugin| figure(plugin)).max().unwrap_or(0);
        let mut metrics = BTreeMap::<_, f64>::new();
        group
            .iter()
            .flat_map(|plugin| &plugin.metrics)
            .for_each(|(name, value)| *metrics.entry(name).or_default() += value);
        [
            group[0].kind.clone(),
            group[0].name.clone(),
            place,
            sum(|it| it.calls).to_string(),
            microseconds(sum(|it| it.busy_us) as f64 / sum(|it| it.calls).max(1) as f64),
            microseconds(most(|it| it.longest_call_us) as f64),
            text::memory(most(|it| it.memory_bytes).div_ceil(1 << 20) as i64),
            sum(|it| it.faults).to_string(),
            sum(|it| it.refused_proposals).to_string(),
            metrics.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" "),
        ]
    });
    let headings = ["KIND", "NAME", "WHERE", "CALLS", "MEAN", "LONGEST", "MEMORY", "FAULTS", "REFUSED", "METRICS"];
    format
        .show(json::list(&plugins, json::plugin), Table::new(headings, rows).sparing(&["REFUSED", "MEMORY", "LONGEST"]))
}

pub fn history_json(PluginHistory { kind, name, versions, current, trial, trial_nodes }: &PluginHistory) -> Value {
    let versions = json::list(
        versions,
        |Version { digest, version, size_bytes, installed, user, retired, replaced, stopped, source }| {
            json!({
                "digest": digest,
                "version": version,
                "size_bytes": size_bytes,
                "installed": installed,
                "user": user,
                "retired": retired,
                "replaced": replaced,
                "stopped": stopped,
                "source": source,
            })
        },
    );
    json!({ "kind": kind, "name": name, "versions": versions, "current": current, "trial": trial, "trial_nodes": trial_nodes })
}

pub async fn history(client: &Client, format: Format) -> anyhow::Result<()> {
    let plugins =
        client.call(|link| async { PluginsClient::new(link).history(HistoryRequest {}).await }).await?.plugins;
    let rows = plugins.iter().flat_map(|plugin| {
        plugin.versions.iter().rev().map(|Version { digest, version, installed, user, retired, stopped, .. }| {
            let state = match retired.as_str() {
                "" if !stopped.is_empty() => format!("stopped: {stopped}"),
                "" if *digest == plugin.trial => {
                    format!("on {}", text::counted(plugin.trial_nodes.len() as i64, "node"))
                }
                "" if *digest == plugin.current => "current".into(),
                "" => String::new(),
                cause => format!("retired: {cause}"),
            };
            let (kind, name) = (plugin.kind.clone(), plugin.name.clone());
            [kind, name, version.clone(), format!("{digest:.12}"), text::moment(*installed), user.clone(), state]
        })
    });
    let table = Table::new(["KIND", "NAME", "VERSION", "DIGEST", "INSTALLED", "BY", "STATE"], rows)
        .sparing(&["BY", "INSTALLED"]);
    format.show(json::list(&plugins, history_json), table)
}
