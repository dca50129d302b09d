//! Owns errors as Hadoop's clients see them.

use std::borrow::Cow;

use crate::wire::response_header::Code;

/// Messages may quote what a caller sent.
const MAX_MESSAGE_BYTES: usize = 4096;

/// A Java exception. Clients act on its class, and show its message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{class}: {message}")]
pub struct Exception {
    pub class: Cow<'static, str>,
    pub message: String,
    pub code: Code,
}

impl Exception {
    /// One that a method throws. A long message is cut.
    pub fn new(class: &'static str, message: impl Into<String>) -> Exception {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Exception { class: class.into(), message, code: Code::Application }
    }

    pub(crate) fn with_code(self, code: Code) -> Exception {
        Exception { code, ..self }
    }

    /// A frame that breaks the rules.
    pub(crate) fn fatal(code: Code, message: impl Into<String>) -> Exception {
        Exception::new("org.apache.hadoop.ipc.RpcServerException", message).with_code(code)
    }

    pub(crate) fn unauthorized(message: impl Into<String>) -> Exception {
        Exception::new("org.apache.hadoop.security.AccessControlException", message).with_code(Code::FatalUnauthorized)
    }

    /// Whether the connection ends with it.
    pub fn is_fatal(&self) -> bool {
        self.code >= Code::FatalUnknown
    }
}
