//! Owns the answer to a request that fails, in the form of YARN's `GenericExceptionHandler`.

use std::fmt::Display;

use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use heddle_proto::v1::Reason;
use serde_json::json;

use crate::shapes::Json;

/// A message may quote what the caller sent.
const MAX_MESSAGE_CHARS: usize = 2048;

pub type Result<T, E = Fault> = std::result::Result<T, E>;

#[derive(Debug)]
pub struct Fault {
    pub status: StatusCode,
    /// The Java exception that YARN names.
    class: &'static str,
    message: String,
}

impl Fault {
    fn new(status: StatusCode, class: &'static str, message: impl Display) -> Fault {
        Fault { status, class, message: message.to_string() }
    }

    pub fn message(&self) -> &str {
        &self.message[..self.message.floor_char_boundary(MAX_MESSAGE_CHARS)]
    }

    pub fn bad_request(message: impl Display) -> Fault {
        Fault::new(StatusCode::BAD_REQUEST, "org.apache.hadoop.yarn.webapp.BadRequestException", message)
    }

    /// What YARN gives for a word that is not in one of its enums.
    pub fn illegal_argument(message: impl Display) -> Fault {
        Fault::new(StatusCode::BAD_REQUEST, "java.lang.IllegalArgumentException", message)
    }

    pub fn not_found(message: impl Display) -> Fault {
        Fault::new(StatusCode::NOT_FOUND, "org.apache.hadoop.yarn.webapp.NotFoundException", message)
    }

    pub fn forbidden(message: impl Display) -> Fault {
        Fault::new(StatusCode::FORBIDDEN, "org.apache.hadoop.yarn.webapp.ForbiddenException", message)
    }

    pub fn unsupported(what: impl Display) -> Fault {
        let message = format!("{what} is not supported by Heddle");
        Fault::new(StatusCode::NOT_IMPLEMENTED, "java.lang.UnsupportedOperationException", message)
    }

    pub fn http(status: StatusCode, message: impl Display) -> Fault {
        Fault::new(status, "javax.ws.rs.WebApplicationException", message)
    }

    fn of(reason: Reason, message: &str) -> Fault {
        match reason {
            Reason::NotFound => Fault::not_found(message),
            Reason::AccessDenied | Reason::InvalidToken => Fault::forbidden(message),
            Reason::Unavailable | Reason::Standby => Fault::http(StatusCode::SERVICE_UNAVAILABLE, message),
            Reason::Unspecified => Fault::http(StatusCode::INTERNAL_SERVER_ERROR, message),
            _ => Fault::bad_request(message),
        }
    }
}

impl From<heddle_manager::Error> for Fault {
    fn from(error: heddle_manager::Error) -> Fault {
        Fault::of(error.reason(), &error.message())
    }
}

impl From<heddle_agent::Error> for Fault {
    fn from(error: heddle_agent::Error) -> Fault {
        Fault::of(error.reason(), &error.to_string())
    }
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let exception = json!({
            "exception": self.class.rsplit('.').next(),
            "message": format!("{:.MAX_MESSAGE_CHARS$}", self.message),
            "javaClassName": self.class,
        });
        (self.status, Json(json!({ "RemoteException": exception }))).into_response()
    }
}

/// For a route that YARN has and Heddle lacks.
pub async fn unsupported_route(method: Method, uri: Uri) -> Fault {
    Fault::unsupported(format_args!("{method} {}", uri.path()))
}

pub async fn no_route(uri: Uri) -> Fault {
    Fault::not_found(format_args!("there is no route {}", uri.path()))
}

pub async fn wrong_method(method: Method, uri: Uri) -> Fault {
    Fault::http(StatusCode::METHOD_NOT_ALLOWED, format_args!("{} does not take {method}", uri.path()))
}
