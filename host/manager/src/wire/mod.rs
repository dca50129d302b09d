//! Converts between the native API's messages and the core's types. It checks the form of a message, and the core its
//! meaning.

mod incoming;
mod outgoing;
mod scheduling;

pub use incoming::*;
pub use outgoing::*;
pub use scheduling::*;
