//! `heddle completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::output::terminal::{self, Stream};

#[derive(clap::Args)]
pub struct Args {
    /// The shell that is to read the script
    shell: Shell,
}

pub fn execute(Args { shell }: Args) -> anyhow::Result<()> {
    // The generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut crate::Cli::command(), "heddle", &mut script);
    terminal::write(Stream::Stdout, &script)
}
