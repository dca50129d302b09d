//! MapReduce's shuffle: serves the outputs of a job's maps to its reducers, as Hadoop's `ShuffleHandler` does.

mod jobs;
mod outputs;
mod server;
mod writable;

pub use jobs::Jobs;
pub use server::{listen, routes};
pub use writable::secret_in;
