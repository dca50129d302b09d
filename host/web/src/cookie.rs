//! Owns the exchange with which Hadoop's `AuthenticatedURL` opens: an OPTIONS request that names the user, who must
//! then be known from a cookie. The cookie is only a name, like `user.name`, and counts only where that does.

use axum::extract::Request;
use axum::http::header::{COOKIE, HeaderMap, SET_COOKIE};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{AppendHeaders, IntoResponse, Response};
use percent_encoding::percent_decode_str;

use crate::params::Params;
use crate::shapes::segment;

const START: &str = "hadoop.auth=";

pub async fn answer_options(request: Request, next: Next) -> Response {
    if request.method() != Method::OPTIONS {
        return next.run(request).await;
    }
    let cookie = Params::of(request.uri()).text("user.name").map(|user| (SET_COOKIE, naming(user)));
    (StatusCode::OK, AppendHeaders(cookie)).into_response()
}

/// The value of `Set-Cookie`. A page that is opened with `user.name` sets it too, so that its links keep the name.
pub fn naming(user: &str) -> String {
    format!("{START}\"u={}\"; Path=/; HttpOnly; SameSite=Strict", segment(user))
}

pub fn user(headers: &HeaderMap) -> Option<String> {
    let mut cookies = headers.get_all(COOKIE).iter().filter_map(|line| line.to_str().ok()).flat_map(|it| it.split(';'));
    let fields = cookies.find_map(|cookie| cookie.trim().strip_prefix(START))?.trim_matches('"');
    let user = fields.split('&').find_map(|field| field.strip_prefix("u="))?;
    Some(percent_decode_str(user).decode_utf8().ok()?.into_owned())
}
