//! Containers' logs on this node, and their upload. A read either gives every byte, or fails with the file and the cause.

mod aggregation;
mod folders;
mod reports;
mod space;
mod stream;

pub use aggregation::{Aggregation, Uploader};
pub use folders::{Folders, containers_in, note_loss, remove_folder, tail};
pub use reports::LogReports;
pub use space::LogSpace;
pub use stream::{LogError, LogStream, LogStreams};
