//! What the ledger keeps for schedulers beyond plain asks, since a scheduler keeps nothing itself.

mod amendments;
mod constraints;
mod gangs;
mod limits;
mod past_usage;
mod reservations;
mod tags;
mod vetoes;
mod waiting;

pub use amendments::Amendments;
pub use constraints::{Cardinality, Condition, Constraint, Owners, Terms};
pub use gangs::Rejection;
pub(crate) use limits::Limits;
pub use limits::QueueLimit;
pub use past_usage::PastUsage;
pub(crate) use past_usage::{Unbilled, Usage};
pub(crate) use reservations::Reservations;
pub use reservations::{Definition, Joining, Plan, Reservation, ReservationFacts, ReservationId, Slot, Stage};
pub(crate) use tags::AskTags;
pub use waiting::Explanation;
