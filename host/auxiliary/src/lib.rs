//! Auxiliary services: what a node runs for applications outside their containers, so that their files can be served
//! after those have ended.
//!
//! MapReduce's shuffle is built in. Any other is a process that is kept running. The crate knows nothing of containers:
//! the agent tells it when an application brings service data, and when it ends. `docs/auxiliary-services.md` has the
//! keys.

mod process;
mod services;
mod settings;
mod shuffle;

pub use services::{Refusal, Services};
pub use settings::{SERVICES_KEY, SHUFFLE_PORT_KEY, Settings, leave_to_first_agent};
