//! What the agent tells the manager's history: how containers ended, what they used, and AMs' events.

mod consumption;
mod events;
mod receipts;
mod statements;

pub use consumption::{Consumption, Sample};
pub use events::{Events, PublishError};
pub use receipts::Receipts;
pub use statements::Statements;
