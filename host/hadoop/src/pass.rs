//! Owns what says who makes a native call.

use heddle_ipc::{Exception, Identity};
use heddle_proto::{TOKEN_KEY, USER_KEY, v1};
use prost::Message;
use tonic::Request;
use tonic::metadata::BinaryMetadataValue;

use crate::exception::Thrown;

/// A user's name or a token, as a native call's metadata.
#[derive(Clone)]
pub struct Pass(&'static str, BinaryMetadataValue);

impl Pass {
    pub fn user(name: &str) -> Pass {
        Pass(USER_KEY, BinaryMetadataValue::from_bytes(name.as_bytes()))
    }

    pub fn token(token: &v1::Token) -> Pass {
        Pass(TOKEN_KEY, BinaryMetadataValue::from_bytes(&token.encode_to_vec()))
    }

    /// Refuses a name that no native call would take.
    pub fn of(caller: Identity) -> Result<Pass, Exception> {
        match caller {
            Identity::Token { identifier, password } => Ok(Pass::token(&v1::Token { identifier, password })),
            Identity::Named(name) => {
                let pass = Pass::user(&name);
                pass.name()?;
                Ok(pass)
            }
        }
    }

    pub fn name(&self) -> Result<String, Thrown> {
        Ok(heddle_transport::user(&self.on(()))?)
    }

    pub fn on<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        request.metadata_mut().insert_bin(self.0, self.1.clone());
        request
    }
}
