//! `heddle plugin`.

use std::collections::BTreeMap;

use clap::Subcommand;
use heddle_client::Client;
use heddle_client::v1::Plugin;

use crate::output::table::Table;
use crate::output::{Format, json, text};

#[derive(Subcommand)]
pub enum Command {
    /// List the plugins of the manager and its agents
    List,
}

pub async fn execute(Command::List: Command, client: &Client, format: Format) -> anyhow::Result<()> {
    let plugins = client.plugins().await?;
    format.show(json::list(&plugins, json::plugin), table(&plugins))
}

/// Nodes that have the same plugin in the same condition share a row.
fn table(plugins: &[Plugin]) -> Table<8> {
    let mut alike = BTreeMap::<_, Vec<&Plugin>>::new();
    for plugin in plugins {
        let Plugin { node_id, kind, name, digest, file, active, problem, .. } = plugin;
        alike.entry((!node_id.is_empty(), kind, name, !active, digest, file, problem)).or_default().push(plugin);
    }
    let rows = alike.into_values().map(|group| {
        let plugin = group[0];
        let place = match (plugin.node_id.as_str(), group.len()) {
            ("", _) => "manager".into(),
            (node, 1) => node.into(),
            (_, nodes) => text::counted(nodes as i64, "node"),
        };
        [
            plugin.kind.clone(),
            plugin.name.clone(),
            plugin.version.clone(),
            place,
            if plugin.active { "yes" } else { "no" }.into(),
            group.iter().map(|plugin| plugin.faults).sum::<u64>().to_string(),
            if plugin.file.is_empty() { "bundled".into() } else { plugin.file.clone() },
            plugin.problem.clone(),
        ]
    });
    Table::new(["KIND", "NAME", "VERSION", "WHERE", "ACTIVE", "FAULTS", "FILE", "PROBLEM"], rows)
}
