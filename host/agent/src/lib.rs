//! The agent: the daemon on each node that runs containers as the manager and the AMs tell it, and reports on them.
//!
//! It decides nothing about placement, and leaves to plugins how a container is started and when the node is healthy.
//! `docs/agent.md` gives its keys, folders and exit statuses.
//!
//! There is a folder for each job. A part owns its state and its lock, and `parts` hands it the others that it uses. A
//! module uses only those in the groups above its own.

mod durations;
mod registration;
mod states;
mod system;
mod tasks;

mod state_folder;

mod files;
mod ledger;

mod access;
mod oci;

mod applications;
mod health;
mod history;
mod shim;

mod logs;

mod containers;

mod api;
mod manager;

mod settings;

mod parts;

mod agent;

pub use agent::{Agent, IfExcluded};
pub use api::{AdapterSockets, Caller, Error, Handle, Vitals};
pub use logs::{LogError, LogStream};
pub use settings::Settings;
pub use shim::{GAP_MARK, Janitor, shim_if_asked};

/// Runs `work` where it may block. A panic in it is the caller's.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(done) => done,
        Err(cause) if cause.is_panic() => std::panic::resume_unwind(cause.into_panic()),
        // Tokio is shutting down, and is about to drop the caller.
        Err(_) => std::future::pending().await,
    }
}

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
