//! Owns the reasons for which the agent turns a call down.

use heddle_core::{AppId, AttemptId, ContainerId, NodeId};
use heddle_proto::v1::Reason;
use heddle_token::TokenError;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Token(#[from] TokenError),
    #[error("the {kind} token is for the node {named}, and this is {here}")]
    OtherNode { kind: &'static str, named: NodeId, here: NodeId },
    #[error("the node token is for {caller}, which has no say over {container}")]
    OtherAttempt { caller: AttemptId, container: ContainerId },
    #[error("the node token and the container token are for different users")]
    OtherUser,
    #[error("the token for {0} was granted by another run of the manager")]
    OtherManager(ContainerId),
    #[error("the token for {container} expired {ago_ms} ms ago; if it is new, check this node's clock")]
    Expired { container: ContainerId, ago_ms: u64 },
    #[error("the token for {0} has already been used")]
    Used(ContainerId),
    #[error("the token for {0} may have been used before the agent restarted")]
    PerhapsUsed(ContainerId),
    #[error("{0} was released or killed before it started")]
    Revoked(ContainerId),
    #[error("{0} has finished")]
    Finished(AppId),
    #[error("{0} is not known on this node")]
    Unknown(ContainerId),
    #[error("{0}")]
    Invalid(String),
    #[error("the agent is not yet registered with the manager")]
    Unregistered,
    #[error("the agent is shutting down")]
    Closing,
}

impl Refusal {
    pub fn reason(&self) -> Reason {
        use Refusal::*;
        match self {
            Token(_) | OtherNode { .. } | OtherAttempt { .. } | OtherUser | OtherManager(_) => Reason::InvalidToken,
            Expired { .. } | Used(_) | PerhapsUsed(_) => Reason::InvalidToken,
            Revoked(_) | Finished(_) => Reason::WrongState,
            Unknown(_) => Reason::NotFound,
            Invalid(_) => Reason::Invalid,
            Unregistered | Closing => Reason::Unavailable,
        }
    }
}
