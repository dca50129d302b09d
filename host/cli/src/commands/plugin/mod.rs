//! `heddle plugin`.

mod author;
mod data;
mod faults;
mod install;
mod list;
mod shadow;
mod share;

use clap::Subcommand;

use crate::output::Format;
use crate::target::Target;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    format: Format,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Local(author::Command),
    #[command(flatten)]
    Remote(Remote),
}

#[derive(Subcommand)]
enum Remote {
    /// Run a candidate on the cluster's live inputs without acting on its answers, and show where it would differ
    #[command(after_help = "Example: heddle plugin shadow shortest-first.wasm --name fifo --for 10m")]
    Shadow(shadow::Args),
    #[command(flatten)]
    Change(install::Command),
    /// List the plugins of the manager and its agents
    #[command(after_help = "Example: heddle plugin list --nodes")]
    List {
        /// Give each node a row of its own
        #[arg(long)]
        nodes: bool,
    },
    /// Show what each plugin has cost, and its own figures
    #[command(after_help = "Example: heddle plugin stats")]
    Stats,
    /// List the versions of the installed plugins
    #[command(after_help = "Example: heddle plugin history")]
    History,
    /// Give plugins text that changes, such as a price feed
    #[command(subcommand, after_help = "Example: heddle plugin data set prices prices.csv")]
    Data(data::Command),
    /// List the faults that the manager has saved, or fetch one for `heddle plugin test --replay`
    #[command(after_help = "Example: heddle plugin faults scheduler-mine-1700000000000.json")]
    Faults(faults::Args),
}

pub async fn execute(Args { command, target, format }: Args) -> anyhow::Result<()> {
    let command = match command {
        Command::Local(command) => {
            return tokio::task::block_in_place(|| author::execute(command, &target.conf, format));
        }
        Command::Remote(command) => command,
    };
    let address = target.address()?;
    let client = &address.client()?;
    let outcome = match command {
        Remote::Shadow(args) => shadow::execute(args, client, format).await,
        Remote::Change(command) => install::execute(command, client, format).await,
        Remote::List { nodes } => list::list(client, nodes, format).await,
        Remote::Stats => list::stats(client, format).await,
        Remote::History => list::history(client, format).await,
        Remote::Data(command) => data::execute(command, client, format).await,
        Remote::Faults(args) => faults::execute(args, client, format).await,
    };
    outcome.map_err(|error| address.explain(error))
}
