//! Makes a launch's command from one of YARN's.

use crate::v1::launch::Command;

impl Command {
    /// The `commands` of a `ContainerLaunchContext`, to be run as YARN's launch script runs them: joined by spaces, and
    /// read by the shell twice, the first time between double quotes. Spark's quoting relies on that.
    pub fn from_yarn(commands: &[String]) -> Command {
        Command::Shell(format!("export JVM_PID=$$; exec \"${{BASH:-bash}}\" -c \"{}\"", commands.join(" ")))
    }
}
