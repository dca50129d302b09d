//! Owns a signing key, and the passwords that it makes.

use std::fmt;

use hmac::{Hmac, Mac};
use sha1::Sha1;

const SECRET_BYTES: usize = 32;

#[derive(Clone)]
pub struct Key {
    pub id: i32,
    pub secret: Vec<u8>,
}

impl Key {
    /// A key with a secret from the operating system.
    pub fn random(id: i32) -> Key {
        let mut secret = vec![0; SECRET_BYTES];
        getrandom::fill(&mut secret).expect("the operating system gives random bytes");
        Key { id, secret }
    }

    /// The key for `purpose`, which is the same each time and tells nothing of this one or of others made from it.
    pub fn derive(&self, id: i32, purpose: &str) -> Key {
        Key { id, secret: self.password(purpose.as_bytes()) }
    }

    pub(crate) fn password(&self, identifier: &[u8]) -> Vec<u8> {
        self.mac(identifier).finalize().into_bytes().to_vec()
    }

    /// Compares in constant time.
    pub(crate) fn accepts(&self, identifier: &[u8], password: &[u8]) -> bool {
        self.mac(identifier).verify_slice(password).is_ok()
    }

    fn mac(&self, identifier: &[u8]) -> Hmac<Sha1> {
        Hmac::<Sha1>::new_from_slice(&self.secret).expect("HMAC takes a key of any length").chain_update(identifier)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Key").field("id", &self.id).finish_non_exhaustive()
    }
}
