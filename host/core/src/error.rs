//! Why an input was refused. Each kind maps to one error of the wire protocols, and its text is for people.

use crate::ids::BadId;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    InvalidResource(String),
    #[error("{0}")]
    InvalidLabel(String),
    /// The container is another application's.
    #[error("{0}")]
    InvalidContainer(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    AccessDenied(String),
    /// The scheduler or a placement rule said no.
    #[error("{0}")]
    Rejected(String),
    #[error("{0}")]
    WrongState(String),
    /// The caller's attempt is over, so it must exit.
    #[error("{0}")]
    AttemptGone(String),
    #[error("{0}")]
    NotRegistered(String),
    #[error("{0}")]
    AlreadyRegistered(String),
    #[error("{0}")]
    StaleResponseId(String),
    /// The same input may succeed later.
    #[error("{0}")]
    Unavailable(String),
}

impl From<BadId> for Error {
    fn from(bad: BadId) -> Self {
        Error::Invalid(bad.to_string())
    }
}
