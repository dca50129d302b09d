//! The agent: the daemon on each node that runs containers as the manager and the AMs tell it, and reports on them.
//!
//! It decides nothing about placement, and leaves to plugins how a container is started and when the node is healthy.
//! `docs/agent.md` gives its keys, folders and exit statuses.

mod agent;
mod container;
mod endings;
mod environment;
mod folders;
mod health;
mod keys;
mod labels;
mod ledger;
mod link;
mod logs;
mod machine;
mod node;
mod refusal;
mod removal;
mod service;
mod settings;
mod shim;
mod size;
mod tracker;

pub use agent::Agent;
pub use settings::Settings;
pub use shim::shim_if_asked;

/// Runs `work` where it may block. A panic in it is the caller's.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(done) => done,
        Err(cause) if cause.is_panic() => std::panic::resume_unwind(cause.into_panic()),
        // Tokio is shutting down, and is about to drop the caller.
        Err(_) => std::future::pending().await,
    }
}
