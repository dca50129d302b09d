//! Signs and verifies AM, node and container tokens in Hadoop's format: a bare protobuf identifier, whose password is
//! its HMAC-SHA1 under a key that the manager rolls.
//!
//! A token that verifies was signed by a holder of the key, and that is all. Whether it has expired, has been used or
//! is meant for the caller is for the caller to decide. The crate keeps no keys and reads no clock.

mod claims;
mod credentials;
mod delegation;
mod identifiers;
mod key;

use heddle_proto::v1::{self, Reason};

pub use claims::{ContainerClaim, MasterClaim, NodeClaim};
pub use credentials::{Credentials, NamedToken};
pub use delegation::Delegation;
pub use key::Key;

/// What a token says of its bearer.
pub trait Claim: Sized {
    fn sign(&self, key: &Key) -> v1::Token;

    /// The claim, and the id of the key that signed it. `find_key` is given the id that the token names.
    ///
    /// As in Hadoop, the identifier does not name its kind, so each kind needs keys of its own.
    fn verify<'k>(token: &v1::Token, find_key: impl FnOnce(i32) -> Option<&'k Key>) -> Result<(Self, i32), TokenError>;
}

/// Why a token was refused. `kind` is `AM`, `node` or `container`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    #[error("the {kind} token is malformed, or is another kind of token")]
    Malformed { kind: &'static str },
    #[error("the {kind} token names key {id}, which has been rolled out or was never in use")]
    UnknownKey { kind: &'static str, id: i32 },
    #[error("the {kind} token has the wrong password")]
    WrongPassword { kind: &'static str },
}

impl From<TokenError> for tonic::Status {
    fn from(error: TokenError) -> Self {
        Reason::InvalidToken.status(error.to_string())
    }
}
