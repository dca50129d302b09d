//! Why a push or a pull failed. No error holds a URL, since one may carry a token.

use reqwest::StatusCode;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it names no registry")]
    NoRegistry,
    #[error("it is not the name of an image, which has the form HOST/NAME[:TAG][@DIGEST]")]
    BadReference,
    #[error(transparent)]
    Http(reqwest::Error),
    /// `detail` is the registry's own text, and may be empty.
    #[error("the registry answered {status}{}{detail:.200}", if detail.is_empty() { "" } else { ": " })]
    Refused { status: StatusCode, detail: String },
    #[error("cannot log in: its token server answered {0}")]
    NoToken(StatusCode),
    #[error("its {0} has no TLS")]
    NoTls(&'static str),
    #[error("the registry's {0} is not as the OCI specifications describe it")]
    Malformed(&'static str),
    #[error("the registry sent more than the {limit_bytes} bytes that were expected")]
    TooLong { limit_bytes: u64 },
    #[error("{0:.80} is not a SHA-256 digest, which is `sha256:` and 64 hexadecimal digits")]
    BadDigest(String),
    #[error("what the registry sent for {expected} has the digest {actual}")]
    WrongDigest { expected: String, actual: String },
    #[error("it is not a Wasm artifact: it has {layers} layers of the type application/wasm, and not one")]
    NotWasm { layers: usize },
    #[error("it has {size_bytes} bytes, and the limit is {} MiB", limit_bytes >> 20)]
    TooLarge { size_bytes: u64, limit_bytes: u64 },
    #[error("a push needs a tag, since the digest follows from what is pushed")]
    PushByDigest,
}

impl Error {
    /// Whether a login, or another one, might help.
    pub fn is_for_want_of_a_login(&self) -> bool {
        let (Error::Refused { status, .. } | Error::NoToken(status)) = self else { return false };
        [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(status)
    }
}

impl From<reqwest::Error> for Error {
    fn from(cause: reqwest::Error) -> Error {
        Error::Http(cause.without_url())
    }
}
