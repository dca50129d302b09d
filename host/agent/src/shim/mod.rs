//! The shim: a small process between the agent and each container, run from the agent's own executable.
//!
//! It is a child subreaper, so whatever the container starts stays its descendant, even after `setsid` or a double
//! fork. It gives its report only when none is left. It is then as good as new, and may be given another container,
//! which spares short ones the cost of starting it.
//!
//! It talks to the agent over a socket, and leaves the exit in the container's journal. Without recovery it takes the end
//! of that socket as an order to stop, so containers do not outlive an agent that is killed. With recovery it waits for
//! the next agent. If the shim itself is killed, [`strays`] finds what it leaves.

mod authors;
mod handle;
mod janitor;
pub mod journal;
mod output;
mod protocol;
mod spawn;
pub mod strays;
mod supervisor;
pub mod wasi;

pub use authors::Authors;
pub use handle::{Shim, ShimId, Shims};
pub use janitor::Janitor;
pub use output::GAP_MARK;
pub use protocol::{Ended, Ending, Job, Order};

/// The first argument of a shim, and its name in process lists.
const NAME: &str = "container-shim";

/// Becomes a container's shim, its component or a janitor, never to return, if the process was started for that. Call it
/// first in `main`.
pub fn shim_if_asked() {
    match std::env::args_os().nth(1) {
        Some(argument) if argument == NAME => {}
        Some(argument) if argument == wasi::NAME => wasi::run(),
        Some(argument) if argument == janitor::NAME => janitor::run(),
        _ => return heddle_filesystems::call_if_asked(),
    }
    if let Err(cause) = supervisor::run() {
        eprintln!("{NAME} is for an agent to start: {cause}");
        std::process::exit(1);
    }
    std::process::exit(0);
}
