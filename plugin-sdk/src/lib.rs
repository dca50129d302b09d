//! Write a Heddle policy in Rust.
//!
//! A plugin is a `cdylib` with one type that implements [`Plugin`] and the trait of its kind, and one call of
//! [`export!`]. Built for `wasm32-unknown-unknown` it is a component that Heddle loads; built natively it is an
//! ordinary library that `cargo test` can test.
//!
//! ```
//! use heddle_plugin_sdk::placement::{Decision, Placement, QueueTree};
//! use heddle_plugin_sdk::{Invalid, Plugin, Settings, Submission};
//!
//! struct Nightly;
//!
//! impl Plugin for Nightly {
//!     const SUMMARY: &str = "Sends applications tagged `nightly` to the queue `batch`";
//!
//!     fn configure(_: &mut Settings) -> Result<Self, Invalid> {
//!         Ok(Nightly)
//!     }
//! }
//!
//! impl Placement for Nightly {
//!     fn place(&self, submission: &Submission, _: &dyn QueueTree) -> Decision {
//!         match submission.tags.iter().any(|tag| tag == "nightly") {
//!             true => Decision::Queue("batch".into()),
//!             false => Decision::Pass,
//!         }
//!     }
//! }
//!
//! heddle_plugin_sdk::export!(placement Nightly);
//! ```

#![warn(missing_docs)]

pub mod admission;
#[doc(hidden)]
pub mod bindings;
pub mod executor;
#[doc(hidden)]
pub mod export;
mod facts;
pub mod fit;
pub mod health;
pub mod launch;
pub mod log;
pub mod metrics;
pub mod order;
pub mod placement;
pub mod scheduler;
mod settings;
pub mod site;
mod typed;
pub mod victim;

pub use bindings::types::{Queue, QueueState, Submission};
pub use facts::{Amount, Application, Property, Size};
pub use settings::{Invalid, Note, Settings, Severity};

/// Milliseconds since 1970 by the host's clock, which never runs backwards and may be simulated.
pub type Time = u64;

/// What every kind of plugin has.
pub trait Plugin: Sized + 'static {
    /// One line on what it does.
    const SUMMARY: &str;

    /// Prefixes of the `yarn.` keys that it reads from Hadoop's files.
    const HADOOP_PREFIXES: &[&str] = &[];

    /// Makes an instance. New settings go to a new instance, so there is nothing to reload.
    fn configure(settings: &mut Settings) -> Result<Self, Invalid>;
}

impl Default for Submission {
    /// An empty submission, for tests to fill in.
    fn default() -> Self {
        Submission {
            user: String::new(),
            groups: Vec::new(),
            name: String::new(),
            kind: String::new(),
            tags: Vec::new(),
            queue: String::new(),
            priority: None,
            lifetime_s: None,
        }
    }
}
