//! `heddle node`.

use std::time::Duration;

use anyhow::{bail, ensure};
use clap::{ArgGroup, Args, Subcommand, value_parser};
use heddle_client::Client;
use heddle_client::v1::{self, AdminResponse, Node, NodeState};
use heddle_core::NodeId;

use super::admin::{DrainLimit, call, confirm};
use crate::output::table::{Fields, Table};
use crate::output::text::{self, Word};
use crate::output::{Format, json};
use crate::values::{duration, memory_mb, pair, resource};

#[derive(Subcommand)]
pub enum Command {
    /// List nodes
    #[command(after_help = "Example: heddle node list --state unhealthy,lost")]
    List {
        /// Only those in these states, such as unhealthy,lost
        #[arg(long = "state", value_name = "STATE", value_delimiter = ',', value_parser = NodeState::parse)]
        states: Vec<NodeState>,
    },
    /// Show a node
    #[command(after_help = "Example: heddle node status node1")]
    Status(NodeArg),
    /// Let a node finish its work, and then take it out
    #[command(after_help = "Example: heddle node drain node1 --timeout 30m")]
    Drain {
        #[command(flatten)]
        which: NodeArg,
        #[command(flatten)]
        limit: DrainLimit,
    },
    /// Take a node out at once, and kill its containers
    #[command(after_help = "Example: heddle node decommission node1")]
    Decommission(NodeArg),
    /// Undo a drain or a decommission
    #[command(after_help = "Example: heddle node recommission node1")]
    Recommission(NodeArg),
    /// Change what a node offers
    #[command(after_help = "Example: heddle node resize node1 --memory 48g --vcores 12")]
    Resize(Resize),
    /// Put a node in a partition
    #[command(after_help = "Example: heddle node label node1 gpu")]
    Label {
        #[command(flatten)]
        which: NodeArg,
        /// A label from `admin add-label`
        #[arg(required_unless_present = "remove")]
        label: Option<String>,
        /// Take its label off
        #[arg(long, conflicts_with = "label")]
        remove: bool,
    },
    /// Set or remove a host's attributes
    #[command(after_help = "Example: heddle node attribute node1 os=debian --remove zone")]
    Attribute {
        #[command(flatten)]
        which: NodeArg,
        /// An attribute to set
        #[arg(value_name = "NAME=VALUE", required_unless_present = "remove", value_parser = pair)]
        set: Vec<(String, String)>,
        /// An attribute to remove
        #[arg(long, value_name = "NAME")]
        remove: Vec<String>,
    },
}

#[derive(Args)]
pub struct NodeArg {
    /// A node's id, or a host for all of its nodes
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    node: String,
}

#[derive(Args)]
#[command(group = ArgGroup::new("size").args(["memory", "vcores", "resources"]).required(true).multiple(true))]
pub struct Resize {
    #[command(flatten)]
    which: NodeArg,
    /// Such as 64g
    #[arg(long, value_name = "SIZE", value_parser = memory_mb, allow_hyphen_values = true)]
    memory: Option<i64>,
    /// Virtual cores
    #[arg(long, value_name = "N", value_parser = value_parser!(i64).range(1..), allow_negative_numbers = true)]
    vcores: Option<i64>,
    /// Another resource, such as yarn.io/gpu=4
    #[arg(long = "resource", value_name = "NAME=N", value_parser = resource)]
    resources: Vec<(String, i64)>,
    /// Kill the containers that no longer fit after this long [default: never]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    overcommit_timeout: Option<Duration>,
}

pub async fn execute(command: Command, client: &Client, format: Format) -> anyhow::Result<()> {
    match command {
        Command::List { states } => {
            let mut nodes = client.nodes(None).await?;
            nodes.retain(|node| states.is_empty() || states.contains(&node.state()));
            format.show(json::list(&nodes, json::node), table(&nodes))
        }
        Command::Status(NodeArg { node }) => match find(client, &node).await?.as_slice() {
            [node] => format.show(json::node(node), status(node)),
            nodes => bail!("{node} has {} nodes; give the id of one, such as {}", nodes.len(), nodes[0].id),
        },
        Command::Drain { which, limit } => decommission(client, format, &which.node, Some(limit.into())).await,
        Command::Decommission(which) => decommission(client, format, &which.node, None).await,
        Command::Recommission(NodeArg { node }) => {
            let request = v1::RecommissionRequest { node: node.clone() };
            let reply = call(client, async |mut admin| admin.recommission(request).await).await?;
            confirm(format, reply, format!("{node} is not excluded"))
        }
        Command::Resize(args) => resize(client, format, args).await,
        Command::Label { which: NodeArg { node }, label, .. } => {
            let request = v1::LabelNodesRequest { labels: [(node.clone(), label.clone().unwrap_or_default())].into() };
            let reply = call(client, async |mut admin| admin.label_nodes(request).await).await?;
            let has = label.map_or("no label".into(), |label| format!("the label {label}"));
            confirm(format, warn_if_unknown(client, &node, reply).await?, format!("{node} has {has}"))
        }
        Command::Attribute { which: NodeArg { node }, set, remove } => {
            let host = node.parse().map_or(node, |id: NodeId| id.host.to_string());
            let request = v1::UpdateAttributesRequest { host: host.clone(), set: set.into_iter().collect(), remove };
            let reply = call(client, async |mut admin| admin.update_attributes(request).await).await?;
            confirm(format, warn_if_unknown(client, &host, reply).await?, format!("Changed the attributes of {host}"))
        }
    }
}

/// At least one node.
async fn find(client: &Client, node: &str) -> anyhow::Result<Vec<Node>> {
    let nodes = client.nodes(Some(node)).await?;
    ensure!(!nodes.is_empty(), "no node has the id or host {node:?}; see `heddle node list`");
    Ok(nodes)
}

/// The manager takes labels and attributes for nodes that have yet to join, so a slip of the hand would pass unseen.
async fn warn_if_unknown(client: &Client, node: &str, mut reply: AdminResponse) -> anyhow::Result<AdminResponse> {
    let unknown = client.nodes(Some(node)).await?.is_empty();
    reply.warnings.extend(unknown.then(|| format!("no node is named {node}; this applies to one that joins")));
    Ok(reply)
}

async fn decommission(client: &Client, format: Format, node: &str, drain: Option<v1::Drain>) -> anyhow::Result<()> {
    let request = v1::DecommissionRequest { node: node.into(), drain };
    let reply = call(client, async |mut admin| admin.decommission(request).await).await?;
    let nodes = client.nodes(Some(node)).await?;
    let states: Vec<_> = nodes.iter().map(|node| format!("{} is {}", node.id, node.state().word())).collect();
    confirm(format, reply, if states.is_empty() { format!("{node} is excluded") } else { states.join(", ") })
}

/// The manager takes a whole size, so each node keeps its own amount of what the flags leave out.
async fn resize(client: &Client, format: Format, args: Resize) -> anyhow::Result<()> {
    let mut nodes = find(client, &args.which.node).await?;
    let is_active = |node: &Node| {
        matches!(node.state(), NodeState::New | NodeState::Running | NodeState::Unhealthy | NodeState::Decommissioning)
    };
    if nodes.iter().any(is_active) {
        nodes.retain(is_active);
    }
    let (mut warnings, mut sizes) = (vec![], vec![]);
    for node in nodes {
        let old = node.size.unwrap_or_default();
        let size = Some(v1::Resources {
            memory_mb: args.memory.unwrap_or(old.memory_mb),
            vcores: args.vcores.unwrap_or(old.vcores),
            others: args.resources.iter().cloned().collect(),
        });
        sizes.push(format!("{} offers {}", node.id, text::resources(&size)));
        let overcommit_timeout_ms = args.overcommit_timeout.map(|time| time.as_millis() as u64);
        let request = v1::ResizeNodeRequest { node: node.id, size, overcommit_timeout_ms };
        warnings.extend(call(client, async |mut admin| admin.resize_node(request).await).await?.warnings);
    }
    confirm(format, AdminResponse { warnings }, sizes.join("; "))
}

fn table(nodes: &[Node]) -> Table<8> {
    let rows = nodes.iter().map(|node| {
        let (used, size) = (node.used.clone().unwrap_or_default(), node.size.clone().unwrap_or_default());
        [
            node.id.clone(),
            node.state().word().into(),
            node.rack.clone(),
            node.partition.clone(),
            node.containers.to_string(),
            format!("{}/{}", text::memory(used.memory_mb), text::memory(size.memory_mb)),
            format!("{}/{}", used.vcores, size.vcores),
            node.health_report.clone(),
        ]
    });
    Table::new(["ID", "STATE", "RACK", "LABEL", "CONTAINERS", "MEMORY", "VCORES", "PROBLEM"], rows).sparing(&[
        "RACK",
        "CONTAINERS",
        "LABEL",
        "VCORES",
    ])
}

pub fn status(node: &Node) -> Fields {
    let load = node.utilization.map(|load| format!("{}, {:.1} cores", text::memory(load.memory_mb as i64), load.cores));
    let attributes: Vec<_> = node.attributes.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let device = |device: &v1::Device| {
        let attributes = device.attributes.iter().map(|(name, value)| format!(" {name}={value}"));
        format!("{} {}{}", device.resource, device.id, String::from_iter(attributes))
    };
    Fields::default()
        .with("Node", &node.id)
        .with("State", node.state().word())
        .with("Excluded", if node.excluded { "yes" } else { "" })
        .with("Problem", &node.health_report)
        .with("Drain ends", text::moment(node.drain_deadline))
        .with("Rack", &node.rack)
        .with("Label", &node.partition)
        .with("Containers", node.containers)
        .with("Size", text::resources(&node.size))
        .with("Allocated", text::resources(&node.used))
        .with("Machine", text::resources(&node.physical))
        .with("Machine's load", load.unwrap_or_default())
        .with("Last heartbeat", text::moment(node.last_heartbeat))
        .with("Version", &node.version)
        .with("Attributes", attributes.join("\n"))
        .with("Devices", Vec::from_iter(node.devices.iter().map(device)).join("\n"))
}
