//! Owns the errors of the agent's calls. Each adapter maps them to its protocol in one place.

use heddle_core::{AppId, ContainerId};
use heddle_proto::v1::Reason;

use crate::history::PublishError;
use crate::ledger::Refusal;
use crate::logs::LogError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Logs(#[from] LogError),
    #[error(transparent)]
    Publish(#[from] PublishError),
    #[error("the user's name must be 1 to 255 bytes of UTF-8, not only dots, with no slash or control character")]
    BadUserName,
    #[error("logs are shown only to a user")]
    NoUser,
    #[error("user {user} may not view {app}")]
    MayNotView { user: String, app: AppId },
    #[error("{container} does not belong to {app}")]
    OtherApplication { container: ContainerId, app: AppId },
}

impl Error {
    pub fn reason(&self) -> Reason {
        match self {
            Error::Refused(refusal) => refusal.reason(),
            Error::Logs(LogError::NoLogs(_) | LogError::NoSuchLog { .. }) => Reason::NotFound,
            Error::Logs(LogError::Unreadable(fault)) if fault.is_temporary() => Reason::Unavailable,
            Error::Logs(LogError::ShuttingDown(_)) | Error::Publish(PublishError::Full { .. }) => Reason::Unavailable,
            Error::Logs(LogError::Unreadable(_) | LogError::Lost(_) | LogError::CallerGone | LogError::Panicked(_)) => {
                Reason::Unspecified
            }
            Error::Publish(PublishError::TooLarge) | Error::BadUserName => Reason::Invalid,
            Error::NoUser => Reason::InvalidToken,
            Error::MayNotView { .. } => Reason::AccessDenied,
            Error::OtherApplication { .. } => Reason::InvalidContainer,
        }
    }
}
