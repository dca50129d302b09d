//! `heddle plugin data`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use clap::Subcommand;
use heddle_client::Client;
use heddle_client::v1::PluginData;
use heddle_runtime::Data;
use serde_json::{Value, json};

use crate::output::table::Table;
use crate::output::terminal::Stream;
use crate::output::{Format, json, text};

#[derive(Subcommand)]
pub enum Command {
    /// Store a file's text under a name, for the plugins of the manager and of all agents
    #[command(after_help = "Example: heddle plugin data set prices prices.csv")]
    Set {
        /// The name that plugins read it by
        name: String,
        /// UTF-8 text of up to 512 KiB, or - for stdin
        file: PathBuf,
    },
    /// List the data, and who has last changed it
    #[command(after_help = "Example: heddle plugin data list")]
    List,
    /// Print the text of some data
    #[command(after_help = "Example: heddle plugin data get prices")]
    Get {
        /// Its name
        name: String,
    },
    /// Take some data from the plugins
    #[command(after_help = "Example: heddle plugin data remove prices")]
    Remove {
        /// Its name
        name: String,
    },
}

pub async fn execute(command: Command, client: &Client, format: Format) -> anyhow::Result<()> {
    match command {
        Command::Set { name, file } => {
            let content = tokio::task::block_in_place(|| read(&file));
            let content = content.with_context(|| format!("cannot send {}", file.display()))?;
            let data = client.set_plugin_data(&name, content).await?;
            format.confirm(to_json(&data), format!("The data {name} has {}.", size(&data)))
        }
        Command::List => {
            let all = client.plugin_data_list().await?;
            let rows = all.iter().map(|it| [it.name.clone(), size(it), text::moment(it.changed), it.user.clone()]);
            format.show(json::list(&all, to_json), Table::new(["NAME", "SIZE", "CHANGED", "BY"], rows))
        }
        Command::Get { name } => {
            let data = client.plugin_data(&name).await?;
            let mut json = to_json(&data);
            json["text"] = data.text.as_str().into();
            match Stream::Stdout.is_terminal() {
                true => format.show(json, String::from_iter(data.text.lines().map(|it| text::printable(it) + "\n"))),
                false => format.show(json, &data.text),
            }
        }
        Command::Remove { name } => {
            client.remove_plugin_data(&name).await?;
            format.confirm(json!({ "name": name }), format!("The data {name} is removed."))
        }
    }
}

fn read(file: &Path) -> anyhow::Result<String> {
    let source: Box<dyn Read> =
        if file == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
    let mut bytes = Vec::new();
    source.take(Data::MAX_TEXT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= Data::MAX_TEXT_BYTES, "it may have at most {} KiB", Data::MAX_TEXT_BYTES >> 10);
    String::from_utf8(bytes)
        .map_err(|cause| anyhow!("it is not UTF-8 text, from byte {} on", cause.utf8_error().valid_up_to()))
}

fn size(data: &PluginData) -> String {
    text::counted(data.size_bytes as i64, "byte")
}

fn to_json(PluginData { name, version, size_bytes, changed, user, .. }: &PluginData) -> Value {
    json!({ "name": name, "version": version, "size_bytes": size_bytes, "changed": changed, "user": user })
}
