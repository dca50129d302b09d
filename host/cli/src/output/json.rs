//! Owns the JSON form of each of the API's messages. Scripts rely on these names, so they may only be added to.

use std::fmt::Write;

use heddle_client::v1;
use serde_json::{Value, json};

use super::text::{Word, is_control};

pub fn to_text(value: &Value) -> String {
    escape_controls(&format!("{value:#}\n"))
}

/// The same JSON with every control character escaped, where JSON itself asks that only of those below a space.
pub fn escape_controls(json: &str) -> String {
    let mut text = String::new();
    for c in json.chars() {
        if c != '\n' && is_control(c) {
            let _ = write!(text, "\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    text
}

pub fn list<T>(items: &[T], one: impl Fn(&T) -> Value) -> Value {
    items.iter().map(one).collect()
}

/// Without the fields that the manager leaves out of lists.
pub fn listed_application(app: &v1::Application) -> Value {
    json!({
        "id": app.id,
        "name": app.name,
        "kind": app.kind,
        "user": app.user,
        "queue": app.queue,
        "priority": app.priority,
        "tags": app.tags,
        "state": app.state().word(),
        "final_status": app.final_status().word(),
        "progress": fraction(app.progress),
        "diagnostics": app.diagnostics,
        "submitted": time(app.submitted),
        "finished": time(app.finished),
        "deadline": time(app.deadline),
        "unmanaged": app.unmanaged,
        "hidden": app.hidden,
        "used": resources(&app.used),
        "pending": resources(&app.pending),
        "containers": app.containers,
        "expected_run_ms": app.expected_run_ms,
        "amendments": app.amendments,
    })
}

pub fn application(app: &v1::Application) -> Value {
    let mut json = listed_application(app);
    json["attempts"] = list(&app.attempts, attempt);
    json["node_ids"] = json!(app.node_ids);
    json["log_state"] = json!(app.log_state().word());
    json["log_problem"] = json!(app.log_problem);
    json["waiting"] = json!(app.waiting);
    json
}

fn attempt(attempt: &v1::Attempt) -> Value {
    json!({
        "id": attempt.id,
        "state": attempt.state().word(),
        "started": time(attempt.started),
        "finished": time(attempt.finished),
        "diagnostics": attempt.diagnostics,
        "master_container_id": attempt.master_container_id,
        "master_node_id": attempt.master_node_id,
        "master_exit_status": attempt.master_exit_status,
        "host": attempt.host,
        "port": attempt.port,
        "tracking_url": attempt.tracking_url,
    })
}

pub fn container(container: &v1::Container) -> Value {
    json!({
        "id": container.id,
        "application_id": container.application_id,
        "node_id": container.node_id,
        "state": container.state().word(),
        "size": resources(&container.size),
        "priority": container.priority,
        "allocated": time(container.allocated),
        "master": container.master,
        "finished": time(container.finished),
        "exit_status": container.exit.as_ref().map(|exit| exit.status),
        "diagnostics": container.exit.as_ref().map(|exit| &exit.diagnostics),
    })
}

pub fn event(event: &v1::Event) -> Value {
    json!({
        "time": time(event.time),
        "kind": event.kind,
        "subject": event.subject,
        "info": event.info,
    })
}

pub fn node(node: &v1::Node) -> Value {
    let utilization = node.utilization.unwrap_or_default();
    json!({
        "id": node.id,
        "state": node.state().word(),
        "rack": node.rack,
        "partition": node.partition,
        "size": resources(&node.size),
        "used": resources(&node.used),
        "containers": node.containers,
        "health_report": node.health_report,
        "last_heartbeat": time(node.last_heartbeat),
        "version": node.version,
        "physical": resources(&node.physical),
        "utilization": { "memory_mb": utilization.memory_mb, "cores": fraction(utilization.cores) },
        "attributes": node.attributes,
        "drain_deadline": time(node.drain_deadline),
        "excluded": node.excluded,
        "devices": list(&node.devices, |it| json!({ "resource": it.resource, "id": it.id, "attributes": it.attributes })),
    })
}

pub fn queue(queue: &v1::Queue) -> Value {
    json!({
        "path": queue.path,
        "leaf": queue.leaf,
        "state": queue.state().word(),
        "on_demand": queue.on_demand,
        "applications": queue.applications,
        "used": resources(&queue.used),
        "pending": resources(&queue.pending),
        "shares": list(&queue.shares, |share| json!({
            "partition": share.partition,
            "guaranteed": resources(&share.guaranteed),
            "maximum": resources(&share.maximum),
            "capacity": share.capacity,
            "max_capacity": share.max_capacity,
            "used": resources(&share.used),
            "pending": resources(&share.pending),
        })),
    })
}

pub fn plugin(plugin: &v1::Plugin) -> Value {
    json!({
        "kind": plugin.kind,
        "name": plugin.name,
        "version": plugin.version,
        "summary": plugin.summary,
        "digest": plugin.digest,
        "file": plugin.file,
        "active": plugin.active,
        "faults": plugin.faults,
        "problem": plugin.problem,
        "node_id": plugin.node_id,
        "installed": plugin.installed,
        "calls": plugin.calls,
        "busy_us": plugin.busy_us,
        "longest_call_us": plugin.longest_call_us,
        "memory_bytes": plugin.memory_bytes,
        "refused_proposals": plugin.refused_proposals,
        "metrics": plugin.metrics,
    })
}

pub fn cluster(cluster: &v1::ClusterInfo) -> Value {
    json!({
        "version": cluster.version,
        "started": time(cluster.started),
        "min_allocation": resources(&cluster.min_allocation),
        "max_allocation": resources(&cluster.max_allocation),
        "totals": totals(&cluster.totals),
        "partitions": list(&cluster.partitions, |partition| json!({
            "name": partition.name,
            "exclusive": partition.exclusive,
            "totals": totals(&partition.totals),
        })),
        "nodes": cluster.nodes,
        "applications": cluster.applications,
    })
}

fn totals(totals: &Option<v1::Totals>) -> Value {
    let totals = totals.clone().unwrap_or_default();
    json!({
        "total": resources(&totals.total),
        "allocated": resources(&totals.allocated),
        "available": resources(&totals.available),
        "pending": resources(&totals.pending),
        "nodes": totals.nodes,
        "containers": totals.containers,
        "pending_containers": totals.pending_containers,
    })
}

pub fn resources(resources: &Option<v1::Resources>) -> Value {
    let resources = resources.clone().unwrap_or_default();
    json!({ "memory_mb": resources.memory_mb, "vcores": resources.vcores, "others": resources.others })
}

fn time(ms: u64) -> Option<u64> {
    (ms != 0).then_some(ms)
}

/// Widening alone would print 0.1 as 0.10000000149011612.
fn fraction(number: f32) -> f64 {
    (f64::from(number) * 1e6).round() / 1e6
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped_and_read_back() {
        let value = json!({ "name": "\x1b\n\x7f\u{9b}\u{202e}é" });
        let text = to_text(&value);
        assert!(!text.replace('\n', "").contains(is_control), "{text:?}");
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), value);
    }
}
