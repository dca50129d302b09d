//! Owns what says who makes a native call.

use heddle_ipc::{Exception, Identity};
use heddle_proto::{TOKEN_KEY, USER_KEY, v1};
use prost::Message;
use tonic::Request;
use tonic::metadata::BinaryMetadataValue;

use crate::exception::Thrown;

/// A user's name or a token, as a native call's metadata, and the principal behind it if there is one.
#[derive(Clone)]
pub struct Pass(&'static str, BinaryMetadataValue, Option<String>);

impl Pass {
    pub fn user(name: &str) -> Pass {
        Pass(USER_KEY, BinaryMetadataValue::from_bytes(name.as_bytes()), None)
    }

    pub fn token(token: &v1::Token) -> Pass {
        Pass(TOKEN_KEY, BinaryMetadataValue::from_bytes(&token.encode_to_vec()), None)
    }

    /// Refuses a name that no native call would take.
    pub fn of(caller: Identity) -> Result<Pass, Exception> {
        match caller {
            Identity::Token { identifier, password } => Ok(Pass::token(&v1::Token { identifier, password })),
            Identity::Kerberos { principal, user } => Ok(Pass { 2: Some(principal), ..Pass::user(&user) }),
            Identity::Named(name) => {
                let pass = Pass::user(&name);
                pass.name()?;
                Ok(pass)
            }
        }
    }

    pub fn principal(&self) -> Option<&str> {
        self.2.as_deref()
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
