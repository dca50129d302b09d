//! Carries a [`Reason`] in a gRPC status.

use tonic::metadata::MetadataValue;
use tonic::{Code, Status};

use crate::v1::Reason;

const REASON_KEY: &str = "heddle-reason";

/// A status travels in a header, and peers refuse large ones.
const MAX_MESSAGE_BYTES: usize = 2048;

impl Reason {
    /// An error with this reason and the gRPC code that suits it. A long message is cut.
    pub fn status(self, message: impl Into<String>) -> Status {
        let code = match self {
            Reason::Unspecified => Code::Internal,
            Reason::Invalid | Reason::InvalidResource | Reason::InvalidLabel | Reason::InvalidContainer => {
                Code::InvalidArgument
            }
            Reason::NotFound => Code::NotFound,
            Reason::AccessDenied => Code::PermissionDenied,
            Reason::InvalidToken => Code::Unauthenticated,
            Reason::Rejected
            | Reason::WrongState
            | Reason::AttemptGone
            | Reason::NotRegistered
            | Reason::AlreadyRegistered
            | Reason::StaleResponseId
            | Reason::BadConfig => Code::FailedPrecondition,
            Reason::Unavailable | Reason::Standby => Code::Unavailable,
        };
        let mut message = message.into();
        if message.len() > MAX_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            message.push_str("...");
        }
        let mut status = Status::new(code, message);
        status.metadata_mut().insert(REASON_KEY, MetadataValue::from_static(self.as_str_name()));
        status
    }

    /// The reason that a Heddle daemon gave, or `Unspecified` for an error from the network or from gRPC itself.
    pub fn of(status: &Status) -> Reason {
        let name = status.metadata().get(REASON_KEY).and_then(|value| value.to_str().ok());
        name.and_then(Reason::from_str_name).unwrap_or_default()
    }
}
