//! Owns the two plain-text pages that YARN's clients are sent to.

use axum::extract::State;
use heddle_manager::Handle;

use super::nodes::HttpAddresses;
use super::{apps, overview};
use crate::caller::{Caller, Path};
use crate::fault::Result;
use crate::shapes::{size, word};

/// Clients fetch it to see whether this is the active manager.
pub async fn cluster(State(manager): State<Handle>, caller: Caller) -> Result<String> {
    let cluster = overview::describe(&manager, &caller).await?;
    let totals = cluster.totals.unwrap_or_default();
    let [total, used] = [&totals.total, &totals.allocated].map(size);
    let mut lines = vec![
        format!("Heddle {}", cluster.version),
        format!("Nodes: {}", totals.nodes),
        format!("Containers: {}", totals.containers),
        format!("Memory: {} of {} MB", used.memory_mb, total.memory_mb),
        format!("Vcores: {} of {}", used.vcores, total.vcores),
        String::new(),
    ];
    lines.extend(["apps", "nodes", "scheduler", "metrics"].map(|name| format!("{}/ws/v1/cluster/{name}", caller.base)));
    Ok(lines.join("\n") + "\n")
}

/// Where a tracking URL leads if the application has no page of its own.
pub async fn application(State(manager): State<Handle>, Path(id): Path<String>, caller: Caller) -> Result<String> {
    let app = apps::find(&manager, &caller, &id).await?;
    let masters = app.attempts.iter().map(|attempt| attempt.master_node_id.as_str()).collect();
    let nodes = HttpAddresses::of(&manager, &caller, masters).await?;
    let mut facts = vec![
        ("Application", app.id.clone()),
        ("Name", app.name.clone()),
        ("User", app.user.clone()),
        ("Queue", app.queue.clone()),
        ("State", word(app.state().as_str_name()).into()),
        ("Final status", word(app.final_status().as_str_name()).into()),
        ("Waiting", app.waiting.clone()),
    ];
    facts.extend(apps::tracking_page(&app).map(|_| ("Its own page", apps::proxy_url(&caller, &app))));
    for attempt in &app.attempts {
        facts.push(("Attempt", format!("{} {}", attempt.id, word(attempt.state().as_str_name()))));
        facts.extend(
            nodes.logs_url(&attempt.master_node_id, &attempt.master_container_id, &app.user).map(|url| ("Logs", url)),
        );
    }
    facts.push(("Diagnostics", app.diagnostics.clone()));
    Ok(facts.iter().filter(|(_, text)| !text.is_empty()).map(|(name, text)| format!("{name}: {text}\n")).collect())
}
