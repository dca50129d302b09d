//! `heddle plugin shadow`.

use std::time::Duration;

use anyhow::{Context, ensure};
use heddle_client::Client;
use heddle_client::v1::plugins_client::PluginsClient;
use heddle_client::v1::{ShadowReport, ShadowRequest};
use serde_json::json;

use super::install::{Upload, next};
use super::list::microseconds;
use crate::output::table::Fields;
use crate::output::{Format, json, terminal};
use crate::signals::StopSignals;

const MAX_EXAMPLES: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    upload: Upload,
    /// How long to run. Ctrl-C ends it sooner
    #[arg(long = "for", value_name = "TIME", default_value = "1m", value_parser = crate::values::duration)]
    duration: Duration,
}

pub async fn execute(Args { upload, duration }: Args, client: &Client, format: Format) -> anyhow::Result<()> {
    let ((file, component), duration_ms) = (upload.read().await?, duration.as_millis() as u64);
    let request = ShadowRequest { component: Some(component), duration_ms };
    let mut reports = client.call(|link| async { PluginsClient::new(link).shadow(request).await }).await?;
    let first = next(&mut reports).await.with_context(|| format!("{file} cannot be shadowed"))?;
    let (mut report, mut signals) = (first.context("the manager gave no answer")?, StopSignals::catch()?);
    terminal::say(format_args!("shadowing for {}; Ctrl-C ends it sooner", humantime::format_duration(duration)));
    loop {
        tokio::select! {
            message = next(&mut reports) => match message? {
                Some(later) => report = later,
                None => break,
            },
            _ = signals.next() => break,
        }
    }
    show(&report, format)?;
    ensure!(report.failure.is_empty(), "{}", report.failure);
    Ok(())
}

fn show(report: &ShadowReport, format: Format) -> anyhow::Result<()> {
    let ShadowReport { same, other_node, only_live, only_candidate, preempted, other_decision, examples, .. } = report;
    let plugin = report.candidate.clone().unwrap_or_default();
    let (mean, longest) = (plugin.busy_us as f64 / plugin.calls.max(1) as f64, plugin.longest_call_us as f64);
    let cost = match (plugin.calls, plugin.kind.as_str()) {
        (0, "order") => "it was never asked; give --name the name of an order that a queue uses, such as fifo".into(),
        (0, "victim") => "it was never asked, since nothing was to be preempted".into(),
        (0, "launch") => "it was never asked, since no container was started".into(),
        (0, _) => "it was never asked, since nothing was submitted".into(),
        (calls, _) => format!(
            "{calls} calls of {} each and {} at most, and {} MiB",
            microseconds(mean),
            microseconds(longest),
            plugin.memory_bytes.div_ceil(1 << 20)
        ),
    };
    let counted = |count: u64, noun: &str| if count > 0 { format!("{count} {noun}") } else { String::new() };
    let differs = report.differences();
    let (heading, decisions) = match plugin.kind.as_str() {
        "admission" => ("  Decision", "submissions or asks"),
        "launch" => ("  Decision", "launches that only one of the two would fail"),
        _ => ("  Queue", "submissions"),
    };
    let mut shown = examples[..examples.len().min(MAX_EXAMPLES)].to_vec();
    if differs > shown.len() as u64 {
        let in_json = if examples.len() > shown.len() {
            format!("; --json has the first {}", examples.len())
        } else {
            String::new()
        };
        shown.push(format!("and {} more{in_json}", differs - shown.len() as u64));
    }
    let fields = (Fields::default().with("Candidate", format!("{} {} {}", plugin.kind, plugin.name, plugin.version)))
        .with("Cost", cost)
        .with("Refused", counted(plugin.refused_proposals, "of its proposals"))
        .with("Same", format!("{same} decisions"))
        .with("Different", format!("{differs} decisions"))
        .with("  Node", counted(*other_node, "containers on another node"))
        .with("  Later", counted(*only_live, "containers that it would not have granted then"))
        .with("  Sooner", counted(*only_candidate, "containers that only it would have granted then"))
        .with("  Preempted", counted(*preempted, "containers"))
        .with("  Vetoed", counted(report.vetoed, "containers on a node that it vetoes"))
        .with("  Victims", counted(report.other_victim, "rankings"))
        .with("  Plan", counted(report.other_plan, "launches"))
        .with(heading, counted(*other_decision, decisions))
        .with("Examples", shown.join("\n"));
    let json = json!({
        "candidate": json::plugin(&plugin),
        "failure": report.failure,
        "same": same,
        "other_node": other_node,
        "only_live": only_live,
        "only_candidate": only_candidate,
        "preempted": preempted,
        "other_decision": other_decision,
        "vetoed": report.vetoed,
        "other_victim": report.other_victim,
        "other_plan": report.other_plan,
        "examples": examples,
    });
    format.show(json, fields)
}
