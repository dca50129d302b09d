//! Owns the two tokens that stand for a user: the manager's delegation token, and the one that a client shows to an AM.

use heddle_core::AttemptId;
use heddle_proto::v1;
use prost::Message;

use crate::Key;
use crate::claims::{decode, seal};
use crate::identifiers::Attempt;

/// `YARNDelegationTokenIdentifierProto`. Times are in milliseconds since 1970.
#[derive(Clone, PartialEq, Message)]
pub struct Delegation {
    #[prost(string, required, tag = 1)]
    pub owner: String,
    #[prost(string, required, tag = 2)]
    pub renewer: String,
    /// The service that got it on the owner's behalf, if any.
    #[prost(string, required, tag = 3)]
    pub real_user: String,
    #[prost(uint64, required, tag = 4)]
    pub issued: u64,
    /// No renewal takes it past this.
    #[prost(uint64, required, tag = 5)]
    pub latest: u64,
    #[prost(int32, required, tag = 6)]
    pub sequence: i32,
    #[prost(int32, required, tag = 7)]
    pub key_id: i32,
}

impl Delegation {
    /// What an identifier claims. Nothing is verified.
    pub fn read(identifier: &[u8]) -> Option<Delegation> {
        decode(identifier)
    }
}

impl Key {
    /// The token that has this identifier.
    pub fn token(&self, identifier: Vec<u8>) -> v1::Token {
        v1::Token { password: self.password(&identifier), identifier }
    }

    pub fn has_signed(&self, token: &v1::Token) -> bool {
        self.accepts(&token.identifier, &token.password)
    }

    /// With which `user` proves to the AM of `attempt`, which has this key, who it is.
    pub fn client_token(&self, attempt: AttemptId, user: &str) -> v1::Token {
        /// `ClientToAMTokenIdentifierProto`.
        #[derive(Message)]
        struct Identifier {
            #[prost(message, required, tag = 1)]
            attempt: Attempt,
            #[prost(string, required, tag = 2)]
            user: String,
        }
        seal(Identifier { attempt: attempt.into(), user: user.into() }, self)
    }
}
