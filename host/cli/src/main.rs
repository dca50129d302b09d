//! The `heddle` command. Owns the list of commands, and how an error becomes a message and an exit code.

mod adapters;
mod commands;
mod in_process;
mod job_options;
mod launch_options;
mod output;
mod run;
mod signals;
mod target;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::commands::{admin, app, config, container, daemon, logs, node, plugin, queue, reservation};
use crate::output::terminal;
use crate::target::Remote;

/// A cluster resource manager that does YARN's job, with every policy in a WebAssembly plugin.
#[derive(Parser)]
#[command(version, after_help = "Try it: heddle run -n 4 -- sh -c 'echo hello from $CONTAINER_ID'")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a command in containers, and show its output
    Run(Box<run::Args>),
    /// Run a manager and agents on this machine, until stopped
    Local(daemon::LocalArgs),
    /// Run the cluster's manager
    Manager(daemon::ManagerArgs),
    /// Run this machine's agent
    Agent(daemon::AgentArgs),
    /// List, submit and change applications
    App(Remote<app::Command>),
    /// List and signal live containers
    Container(Remote<container::Command>),
    /// List, drain, resize and label nodes
    Node(Remote<node::Command>),
    /// List and refresh queues
    Queue(Remote<queue::Command>),
    /// Reserve room ahead of time
    Reservation(Remote<reservation::Command>),
    /// Write, test, install and roll back plugins
    Plugin(plugin::Args),
    /// See and change the cluster as a whole
    Admin(Remote<admin::Command>),
    /// Print the logs of an application or a container
    Logs(logs::Args),
    /// Play a workload under a virtual clock, to compare configs and plugins
    #[command(subcommand)]
    Sim(commands::sim::Command),
    /// Check a config folder
    #[command(subcommand)]
    Config(config::Command),
}

impl Command {
    async fn execute(self) -> anyhow::Result<ExitCode> {
        match self {
            Command::Run(args) => return run::execute(*args).await,
            Command::Config(command) => return config::execute(command).await,
            Command::Local(args) => daemon::local(args).await,
            Command::Manager(args) => daemon::manager(args).await,
            Command::Agent(args) => daemon::agent(args).await,
            Command::App(remote) => remote.execute(app::execute).await,
            Command::Container(remote) => remote.execute(container::execute).await,
            Command::Node(remote) => remote.execute(node::execute).await,
            Command::Queue(remote) => remote.execute(queue::execute).await,
            Command::Reservation(remote) => remote.execute(reservation::execute).await,
            Command::Plugin(args) => plugin::execute(args).await,
            Command::Admin(remote) => admin::execute(remote).await,
            Command::Sim(command) => commands::sim::execute(command).await,
            Command::Logs(args) => logs::execute(args).await,
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

fn main() -> ExitCode {
    heddle_agent::shim_if_asked();
    let command = Cli::parse().command;
    let result = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        let result = runtime.block_on(command.execute());
        // A write to a pipe that no one reads would hold up an orderly shutdown for ever.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        if error.is::<terminal::Closed>() {
            return ExitCode::SUCCESS;
        }
        terminal::say(format_args!("error: {error:#}"));
        ExitCode::FAILURE
    })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_flags_clash() {
        super::Cli::command().debug_assert();
    }
}
