//! `heddle sim`.

mod compare;
mod page;
mod record;
mod tables;

use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    /// Play a workload under each config, scheduler and plugin that is given
    #[command(after_help = "Example: heddle sim run week.jsonl --conf today --conf proposed --html report.html")]
    Run(Box<compare::Args>),
    /// Write a live cluster's ended applications to a file, as a workload
    #[command(after_help = "Example: heddle sim record week.jsonl --last 7d")]
    Record(record::Args),
}

pub async fn execute(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Run(args) => tokio::task::spawn_blocking(|| compare::execute(*args)).await?,
        Command::Record(args) => record::execute(args).await,
    }
}

/// Such as `850ms`, `12.5s` or `3.2h`.
fn span(ms: u64) -> String {
    let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
    match units.into_iter().find(|&(size, _)| ms >= 2 * size) {
        Some((size, unit)) => format!("{:.1}{unit}", ms as f64 / size as f64),
        None => format!("{ms}ms"),
    }
}
