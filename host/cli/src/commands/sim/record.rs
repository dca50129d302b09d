//! `heddle sim record`: from the manager's history to a recording.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use heddle_client::v1::{self, Application, NodeState};
use heddle_client::{Client, Filter, Listing, is_blameless};
use heddle_core::NodeId;
use heddle_sim::workload::{Device, Header, Job, Nodes, Site, Size, Tasks};

use crate::output::terminal;
use crate::output::text::counted;
use crate::target::Target;
use crate::values::{duration, since_1970_ms};

#[derive(clap::Args)]
pub struct Args {
    /// The file to write
    file: PathBuf,
    /// Only those that were submitted within this time, such as 7d [default: all in the history]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    last: Option<Duration>,
    #[command(flatten)]
    target: Target,
}

fn size(resources: Option<v1::Resources>) -> Size {
    let v1::Resources { memory_mb, vcores, others } = resources.unwrap_or_default();
    Size { memory_mb, vcores, others: others.into_iter().filter(|&(_, amount)| amount > 0).collect() }
}

fn nodes(all: Vec<v1::Node>) -> Vec<Nodes> {
    let mut counts = BTreeMap::<Nodes, u32>::new();
    for node in all.into_iter().filter(|node| node.state() == NodeState::Running) {
        let device = |it: v1::Device| Device {
            resource: it.resource,
            id: it.id,
            attributes: it.attributes.into_iter().collect(),
        };
        let alike = Nodes {
            count: 0,
            size: size(node.size),
            host: node.id.parse::<NodeId>().map(|id| id.host.to_string()).unwrap_or_default(),
            rack: node.rack,
            label: node.partition,
            attributes: node.attributes.into_iter().collect(),
            devices: node.devices.into_iter().map(device).collect(),
        };
        *counts.entry(alike).or_default() += 1;
    }
    counts.into_iter().map(|(nodes, count)| Nodes { count, ..nodes }).collect()
}

/// The cluster as it is now. Also gives the label of each node that only an ask for that label can use.
async fn site(client: &Client) -> anyhow::Result<(Site, BTreeMap<String, String>)> {
    let (cluster, all) = (client.cluster().await?, client.nodes(None).await?);
    let shared = cluster.partitions.into_iter().filter(|it| !it.exclusive && !it.name.is_empty());
    let shared_labels = BTreeSet::from_iter(shared.map(|partition| partition.name));
    let exclusive = all.iter().filter(|node| !node.partition.is_empty() && !shared_labels.contains(&node.partition));
    let labels = exclusive.map(|node| (node.id.clone(), node.partition.clone())).collect();
    let mut data = BTreeMap::new();
    match client.plugin_data_list().await {
        Ok(listed) => {
            for v1::PluginData { name, .. } in listed {
                let text = client.plugin_data(&name).await?.text;
                data.insert(name, text);
            }
        }
        Err(error) => terminal::say(format_args!("the plugins' data, if there is any, is left out: {error}")),
    }
    Ok((Site { nodes: nodes(all), shared_labels, zone: cluster.time_zone, data }, labels))
}

/// Its times count from when its first AM got a container, since the wait for that is the scheduler's doing. The history
/// has no asks, so a task is taken to have asked for the label that `labels` gives its node.
fn job(app: Application, mut containers: Vec<v1::Container>, labels: &BTreeMap<String, String>) -> Job {
    containers.sort_by_key(|container| container.allocated);
    let began = containers.iter().find(|container| container.master).map_or(app.submitted, |master| master.allocated);
    let mut kinds = BTreeMap::<_, Vec<u64>>::new();
    // One that was preempted or lost is in the history again as its replacement.
    for task in
        containers.into_iter().filter(|it| !it.master && it.exit.as_ref().is_some_and(|exit| !was_cut_short(exit)))
    {
        let label = labels.get(&task.node_id).cloned();
        let kind = (task.asked.saturating_sub(began), task.priority, size(task.size), label);
        kinds.entry(kind).or_default().push(task.finished.saturating_sub(task.allocated));
    }
    let least_ms = if kinds.is_empty() { app.finished.saturating_sub(began) } else { 0 };
    let tasks = kinds.into_iter().map(|((after_ms, priority, size, label), run_ms)| Tasks {
        after_ms,
        priority,
        size,
        label,
        run_ms: run_ms.into(),
        ..Tasks::default()
    });
    Job {
        submitted: app.submitted,
        user: app.user,
        groups: Some(app.groups),
        queue: app.queue,
        name: app.name,
        kind: app.kind,
        tags: app.tags,
        priority: Some(app.priority).filter(|&priority| priority != 0),
        lifetime_s: Some(app.deadline.saturating_sub(app.submitted).div_ceil(1000)).filter(|&seconds| seconds > 0),
        // It is among the tags.
        expected_run_ms: 0,
        master: (!app.unmanaged).then(|| size(app.master_size)),
        master_label: Some(app.master_partition).filter(|label| !label.is_empty()),
        least_ms,
        tasks: tasks.collect(),
    }
}

/// An executor that its AM released, or that ended with its application, had done its work.
fn was_cut_short(exit: &v1::Exit) -> bool {
    is_blameless(exit) && (exit.status != heddle_core::exit::ABORTED || exit.diagnostics.contains("*lost*"))
}

pub async fn execute(Args { file, last, target }: Args) -> anyhow::Result<()> {
    let address = target.address()?;
    let client = address.client()?;
    let since = last.map_or(0, |last| since_1970_ms(SystemTime::now() - last));
    let listed = client.list_applications(&Filter::default().history(true)).await;
    let Listing { items: mut apps, missing, .. } = listed.map_err(|error| address.explain(error.into()))?;
    let mut missing = BTreeSet::from_iter(missing);
    apps.retain(|app| app.has_ended() && app.submitted >= since);
    let hidden = apps.extract_if(.., |app| app.hidden).count();
    ensure!(!apps.is_empty(), "the history has no ended application that you may view");
    apps.sort_by_key(|app| app.submitted);

    // The file appears whole or not at all.
    let unwritable = || format!("cannot write {}", file.display());
    let folder =
        std::path::absolute(&file).ok().and_then(|path| Some(path.parent()?.to_owned())).with_context(unwritable)?;
    let (mut draft, count) =
        (BufWriter::new(tempfile::NamedTempFile::new_in(folder).with_context(unwritable)?), apps.len());
    let (site, labels) = site(&client).await?;
    writeln!(draft, "{}", serde_json::to_string(&Header::new(site))?).with_context(unwritable)?;
    for app in apps {
        let Listing { items: containers, missing: more, .. } = client.list_container_history(&app.id).await?;
        missing.extend(more);
        writeln!(draft, "{}", serde_json::to_string(&job(app, containers, &labels))?).with_context(unwritable)?;
    }
    draft
        .into_inner()
        .map_err(|error| error.into_error())
        .and_then(|draft| Ok(draft.persist(&file)?))
        .with_context(unwritable)?;
    missing.iter().for_each(terminal::say);
    let left_out = if hidden > 0 { format!(", leaving out {hidden} that you may not view") } else { String::new() };
    terminal::say(format_args!("recorded {}{left_out}", counted(count as i64, "application")));
    Ok(())
}
