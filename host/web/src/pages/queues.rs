//! Owns the tree of queues, with each one's guarantee, use and maximum on one scale.

use askama::Template;
use askama::filters::HtmlSafe;
use axum::extract::State;
use heddle_proto::v1::{self, QueueState};

use super::Shared;
use super::frame::{Page, Section, Shown};
use super::show::{self, MEMORY, Percent};
use super::widgets::{Badge, Choice, Pager, resource_label};
use crate::caller::Caller;
use crate::fault::Fault;

const PER_PAGE: usize = 200;
/// The stylesheet indents no further.
const MAX_DEPTH: usize = 6;
const MAX_PARTITIONS: usize = 50;

#[derive(Template)]
#[template(path = "queues.html")]
struct View {
    about: String,
    alert: Option<String>,
    partitions: Vec<Choice>,
    resources: Vec<Choice>,
    rows: Vec<Row>,
    pager: Pager,
}

pub struct Row {
    pub path: String,
    /// Its path beneath the root.
    pub short: String,
    name: String,
    depth: usize,
    is_leaf: bool,
    pub href: String,
    state: Option<Badge>,
    pub bar: Bar,
    pub used: String,
    pub guaranteed: String,
    maximum: String,
    pending: String,
    applications: String,
}

#[derive(Template)]
#[template(path = "bar.html")]
pub struct Bar {
    label: String,
    guaranteed: Percent,
    maximum: Percent,
    used: Percent,
    /// What is used within the guarantee.
    own: Percent,
}

impl HtmlSafe for Bar {}

/// One resource of one partition.
pub struct Scale<'a> {
    partition: &'a str,
    resource: &'a str,
    total: i64,
}

impl<'a> Scale<'a> {
    pub fn new(cluster: &v1::ClusterInfo, partition: &'a str, resource: &'a str) -> Scale<'a> {
        let totals = cluster.partitions.iter().find(|it| it.name == partition).and_then(|it| it.totals.as_ref());
        Scale { partition, resource, total: totals.map_or(0, |totals| show::amount(&totals.total, resource)) }
    }

    pub fn row(&self, queue: &v1::Queue) -> Row {
        let share = queue.shares.iter().find(|share| share.partition == self.partition).cloned().unwrap_or_default();
        let amounts = [&share.used, &share.guaranteed, &share.maximum, &share.pending];
        let amounts = amounts.map(|resources| show::amount(resources, self.resource));
        let [used, guaranteed, maximum, pending] = amounts.map(|amount| show::quantity(amount, self.resource));
        let parts = amounts.map(|amount| Percent::of(amount as f64, self.total as f64));
        Row {
            path: queue.path.clone(),
            short: queue.path.strip_prefix("root.").unwrap_or(&queue.path).into(),
            name: queue.path.rsplit('.').next().unwrap_or_default().into(),
            depth: queue.path.matches('.').count().min(MAX_DEPTH),
            is_leaf: queue.leaf,
            href: show::apps_path("queue", &queue.path),
            state: (queue.state() != QueueState::Running).then(|| Badge::state("warn", queue.state().as_str_name())),
            bar: Bar {
                label: format!("{used} used, {guaranteed} guaranteed, {maximum} at most"),
                used: parts[0],
                guaranteed: parts[1],
                maximum: parts[2],
                own: Percent(parts[0].0.min(parts[1].0)),
            },
            used,
            guaranteed,
            maximum,
            pending,
            applications: show::count(queue.applications),
        }
    }
}

pub fn refusal(tree: &v1::ListQueuesResponse) -> Option<String> {
    let cause = Some(&tree.refresh_error).filter(|cause| !cause.is_empty())?;
    Some(format!("The last refresh of the queues was refused, so the earlier ones are in force: {cause}"))
}

pub async fn page(State(site): Shared, caller: Caller) -> Shown {
    let (cluster, tree, params) = (site.cluster(&caller).await?, site.queues(&caller).await?, &caller.params);
    let (partition, resource) = (params.text("partition").unwrap_or(""), params.text("resource").unwrap_or(MEMORY));
    if !cluster.partitions.iter().any(|it| it.name == partition) {
        return Err(Fault::not_found(format_args!("no partition is named {partition:?}")).into());
    }
    if !cluster.resource_types.iter().any(|it| it.name == resource) {
        return Err(Fault::not_found(format_args!("no resource is named {resource:?}")).into());
    }
    let partitions = cluster.partitions.iter().take(MAX_PARTITIONS).map(|it| {
        let label = if it.name.is_empty() { "No label" } else { it.name.as_str() };
        Choice::new(label, params.with(&[("partition", &it.name)]), it.name == partition)
    });
    let resources = cluster
        .resource_types
        .iter()
        .map(|it| Choice::new(resource_label(&it.name), params.with(&[("resource", &it.name)]), it.name == resource));
    let (scale, (shown, pager)) =
        (Scale::new(&cluster, partition, resource), Pager::cut(&tree.queues, PER_PAGE, params)?);
    let view = View {
        about: format!("A full bar is {}", show::quantity(scale.total, resource)),
        alert: refusal(&tree),
        partitions: partitions.collect(),
        resources: resources.collect(),
        rows: shown.iter().map(|queue| scale.row(queue)).collect(),
        pager,
    };
    Ok(Page::new(Section::Queues, "Queues", &view))
}
