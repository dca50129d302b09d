//! The shim: a small process between the agent and each container, run from the agent's own executable.
//!
//! It is a child subreaper, so whatever the container starts stays its descendant, even after `setsid` or a double
//! fork. It ends only when none is left. It talks to the agent over a socket, and takes the end of that socket as an
//! order to stop, so containers do not outlive an agent that is killed. `PR_SET_PDEATHSIG` would not do for that: it
//! fires when the spawning thread ends.

mod handle;
mod output;
mod processes;
mod protocol;
mod supervisor;

pub use handle::Shim;
pub use protocol::{Ending, Job, Order};

/// The first argument of a shim, and its name in process lists.
const NAME: &str = "container-shim";

/// Becomes a container's shim, never to return, if the process was started as one. Call it first in `main`.
pub fn shim_if_asked() {
    if std::env::args_os().nth(1).is_none_or(|argument| argument != NAME) {
        return;
    }
    if let Err(cause) = supervisor::run() {
        eprintln!("{NAME} is for an agent to start: {cause}");
        std::process::exit(1);
    }
    std::process::exit(0);
}
