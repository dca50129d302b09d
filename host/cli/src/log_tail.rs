//! Owns the choice of the log that says why a container failed, and the reading of its end.

use std::collections::BTreeMap;

use heddle_client::Client;
use heddle_client::v1::inspection_client::InspectionClient;
use heddle_client::v1::{Explanation, ListLogsRequest, ReadLogRequest, Reason};

const MAX_LINES: usize = 20;
const MAX_BYTES: usize = 8192;

pub struct Tail {
    pub file: String,
    /// As it was written, control characters and all.
    pub text: String,
}

/// The end of the best log of the container that `failure` names, from its node or else from the node's uploads. `None`
/// if it wrote nothing.
pub async fn read(client: &Client, app: &str, failure: &Explanation) -> anyhow::Result<Option<Tail>> {
    let on_node = from_node(client, failure).await;
    if let Ok(Some(_)) = on_node {
        return on_node;
    }
    match from_uploads(client, app, failure).await {
        Ok(Some(tail)) => Ok(Some(tail)),
        Err(error) if error.reason() != Reason::NotFound && on_node.is_ok() => Err(error.into()),
        _ => on_node,
    }
}

async fn from_node(client: &Client, failure: &Explanation) -> anyhow::Result<Option<Tail>> {
    let (node, container_id) = (&failure.node_id, failure.container_id.clone());
    let request = ListLogsRequest { container_id: container_id.clone() };
    let listed = client.call_agent(node, |link| async { InspectionClient::new(link).list_logs(request).await }).await?;
    let Some(best) = listed.files.into_iter().filter(|file| file.size > 0).min_by_key(|file| rank(&file.name)) else {
        return Ok(None);
    };
    let (start, end) = (best.size.saturating_sub(MAX_BYTES as u64), best.size);
    let request = ReadLogRequest { container_id, file: best.name.clone(), start, end };
    let mut chunks =
        client.call_agent(node, |link| async { InspectionClient::new(link).read_log(request).await }).await?;
    let mut bytes = Vec::new();
    while let Some(chunk) = chunks.message().await.map_err(|status| anyhow::anyhow!("{}", status.message()))? {
        keep_end(&mut bytes, &chunk.data);
    }
    Ok(Some(Tail { file: best.name, text: last_lines(&bytes) }))
}

/// An upload can be read only from its beginning.
async fn from_uploads(client: &Client, app: &str, failure: &Explanation) -> heddle_client::Result<Option<Tail>> {
    let mut logs = client.archived_logs(app).container(&failure.container_id);
    logs.open_archive(client, &failure.node_id);
    let mut ends = BTreeMap::<String, Vec<u8>>::new();
    while let Some(chunk) = logs.next().await? {
        keep_end(ends.entry(chunk.file).or_default(), &chunk.data);
    }
    Ok(ends.into_iter().min_by_key(|(file, _)| rank(file)).map(|(file, end)| Tail { file, text: last_lines(&end) }))
}

/// Lower is better. Hadoop's programs send their own streams to such files as `AppMaster.stderr` and `syslog`.
fn rank(file: &str) -> usize {
    let endings = ["stderr", ".err", "syslog", ".log", "stdout"];
    endings.iter().position(|ending| file.ends_with(ending)).unwrap_or(endings.len())
}

fn keep_end(end: &mut Vec<u8>, more: &[u8]) {
    end.extend(more);
    end.drain(..end.len().saturating_sub(MAX_BYTES));
}

/// A first line that may have been cut is left out, unless it is the only one.
fn last_lines(end: &[u8]) -> String {
    let text = String::from_utf8_lossy(end);
    let lines: Vec<_> = text.trim_end().lines().collect();
    let cut = usize::from(end.len() == MAX_BYTES && lines.len() > 1);
    lines[lines.len().saturating_sub(MAX_LINES).max(cut)..].join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tail_has_only_whole_lines_unless_one_fills_it() {
        let tail = |text: String| {
            let mut end = Vec::new();
            text.as_bytes().chunks(1000).for_each(|chunk| keep_end(&mut end, chunk));
            last_lines(&end)
        };
        assert_eq!(tail("x".repeat(3 * MAX_BYTES) + "\nlast\n\n"), "last");
        assert_eq!(tail("x".repeat(3 * MAX_BYTES)).len(), MAX_BYTES);
        assert_eq!(tail("\n".into()), "");
    }
}
