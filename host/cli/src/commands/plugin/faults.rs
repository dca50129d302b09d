//! `heddle plugin faults`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use heddle_client::Client;
use heddle_client::v1::plugins_client::PluginsClient;
use heddle_client::v1::{GetFaultRequest, ListFaultsRequest, SavedFault};
use serde_json::json;
use tempfile::NamedTempFile;

use super::install::next;
use crate::output::table::Table;
use crate::output::{Format, json, text};

#[derive(clap::Args)]
pub struct Args {
    /// Fetch this one. It holds users' names and the plugin's data
    fault: Option<String>,
    /// The file to write, which must not exist yet [default: the fault's name]
    #[arg(long, value_name = "FILE", requires = "fault")]
    output: Option<PathBuf>,
}

pub async fn execute(Args { fault, output }: Args, client: &Client, format: Format) -> anyhow::Result<()> {
    let Some(id) = fault else { return list(client, format).await };
    let file = output.unwrap_or_else(|| PathBuf::from(&id));
    let request = GetFaultRequest { id };
    let mut pieces = client.call(|link| async { PluginsClient::new(link).get_fault(request).await }).await?;
    let unwritable = || format!("cannot write {}", file.display());
    let mut draft = NamedTempFile::new_in(file.parent().unwrap_or(Path::new("."))).with_context(unwritable)?;
    while let Some(piece) = next(&mut pieces).await? {
        draft.write_all(&piece.data).with_context(unwritable)?;
    }
    draft.persist_noclobber(&file).map_err(|failure| failure.error).with_context(unwritable)?;
    let file = file.display().to_string();
    format.confirm(json!({ "file": file }), format!("Wrote {file}. Next: heddle plugin test PLUGIN --replay {file}"))
}

async fn list(client: &Client, format: Format) -> anyhow::Result<()> {
    let list = |link| async { PluginsClient::new(link).list_faults(ListFaultsRequest {}).await };
    let faults = client.call(list).await?.faults;
    let rows =
        faults.iter().map(|it| [it.id.clone(), text::moment(it.saved), text::counted(it.size_bytes as i64, "byte")]);
    let to_json = |it: &SavedFault| json!({ "id": it.id, "saved": it.saved, "size_bytes": it.size_bytes });
    format.show(json::list(&faults, to_json), Table::new(["FAULT", "SAVED", "SIZE"], rows))
}
