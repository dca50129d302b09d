//! `heddle queue`.

use clap::Subcommand;
use heddle_client::Client;
use heddle_client::v1::{self, Queue, queue::Share};
use serde_json::json;

use super::admin::{call, confirm};
use crate::output::table::Table;
use crate::output::text::{self, Word};
use crate::output::{Format, json};

#[derive(Subcommand)]
pub enum Command {
    /// List queues, with their shares and what they use
    #[command(after_help = "Example: heddle queue list --json")]
    List,
    /// Read the queues' settings again. If any is refused, none is taken
    #[command(after_help = "Example: heddle queue refresh")]
    Refresh,
}

pub async fn execute(command: Command, client: &Client, format: Format) -> anyhow::Result<()> {
    match command {
        Command::List => {
            let v1::ListQueuesResponse { queues, refresh_error } = client.queues().await?;
            let mut listing = table(&queues).to_string();
            if !refresh_error.is_empty() {
                listing += "\nThe last refresh was refused, so these are the queues from before it:\n";
                listing.extend(refresh_error.lines().map(|line| text::printable(line) + "\n"));
            }
            format.show(json!({ "queues": json::list(&queues, json::queue), "refresh_error": refresh_error }), listing)
        }
        Command::Refresh => {
            let reply = call(client, async |mut admin| admin.refresh_queues(v1::RefreshQueuesRequest {}).await).await?;
            confirm(format, reply, "The queues' settings are in force")
        }
    }
}

/// A queue's name for the row of one of its shares.
pub fn row_name(queue: &Queue, share: &Share) -> String {
    if share.partition.is_empty() { queue.path.clone() } else { format!("{}[{}]", queue.path, share.partition) }
}

/// A queue's first row has its own figures. Each partition that it has a guarantee in adds another.
fn table(queues: &[Queue]) -> Table<8> {
    let mut rows = vec![];
    for queue in queues {
        let unlabelled = queue.shares.iter().find(|share| share.partition.is_empty()).cloned().unwrap_or_default();
        let labelled = queue.shares.iter().filter(|share| !share.partition.is_empty() && share.capacity > 0.0);
        for share in [&unlabelled].into_iter().chain(labelled) {
            let own = |figure: String| if share.partition.is_empty() { figure } else { String::new() };
            rows.push([
                row_name(queue, share),
                queue.state().word().into(),
                own(queue.applications.to_string()),
                text::percent(share.capacity),
                text::resources(&share.guaranteed),
                text::resources(&share.maximum),
                own(text::resources(&queue.used)),
                own(text::resources(&queue.pending)),
            ]);
        }
    }
    Table::new(["QUEUE", "STATE", "APPS", "CAPACITY", "GUARANTEED", "MAXIMUM", "USED", "PENDING"], rows).sparing(&[
        "MAXIMUM",
        "GUARANTEED",
        "CAPACITY",
    ])
}
