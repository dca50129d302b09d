//! Owns who a request is from, what it may carry, and the rule that a web page cannot make it change anything.

use std::time::Duration;

use axum::body::{self, Body, Bytes, HttpBody};
use axum::extract::{self, FromRequest, FromRequestParts, Request};
use axum::http::header::{ACCEPT, CONTENT_TYPE, HOST, HeaderMap, HeaderName, ORIGIN, VIA};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{StatusCode, Uri};
use axum::middleware::Next;
use axum::response::Response;
use heddle_manager::User;
use heddle_transport::Ends;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::fault::{Fault, Result};
use crate::params::Params;
use crate::settings::Settings;

const MAX_BODY_BYTES: usize = 2 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

/// What the proxy adds to the requests that it passes on.
pub const VIA_PROXY: &str = "1.1 heddle-proxy";

/// Who calls, and how they reached the daemon.
pub struct Caller {
    /// It has been proved, unless the caller may take any name.
    pub user: String,
    /// `http://host:port`, for links back to the daemon.
    pub base: String,
    /// `http` or `https`. Links to nodes keep it, since a token counts only over TLS.
    pub scheme: &'static str,
    pub params: Params,
    pub settings: Settings,
}

impl Caller {
    /// For a call of the manager.
    pub fn proved(&self) -> User<'_> {
        User::proved(&self.user)
    }

    /// For a call of the agent.
    pub fn for_agent(&self) -> heddle_agent::Caller<'_> {
        heddle_agent::Caller::User(&self.user)
    }
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Caller> {
        let settings = parts.extensions.get::<Settings>().expect("the server adds its settings").clone();
        let ends = parts.extensions.get::<Ends>().expect("the transport adds the ends");
        let params = Params::of(&parts.uri);
        let host = header(&parts.headers, HOST).parse::<Authority>();
        let proved = parts.extensions.get::<crate::identity::Proved>().map(|proved| proved.0.clone());
        let is_encrypted = parts.extensions.get::<heddle_transport::Peer>().is_some_and(|peer| peer.is_encrypted);
        let scheme = if is_encrypted { "https" } else { "http" };
        let user = proved.or_else(|| crate::identity::claimed_user(&parts.uri, &parts.headers));
        Ok(Caller {
            user: user.unwrap_or_else(|| settings.static_user.clone()),
            base: host.map_or_else(|_| format!("{scheme}://{}", ends.local), |host| format!("{scheme}://{host}")),
            scheme,
            params,
            settings,
        })
    }
}

/// The variable segments of a route's path.
pub struct Path<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Path<T>> {
        let path = extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Path(path.0)).map_err(|cause| Fault::bad_request(cause.body_text()))
    }
}

/// A request's JSON body.
pub struct Sent(pub Value);

impl<S: Sync> FromRequest<S> for Sent {
    type Rejection = Fault;

    async fn from_request(request: Request, _: &S) -> Result<Sent> {
        let kind = header(request.headers(), CONTENT_TYPE).split(';').next().unwrap_or_default().trim();
        if !kind.eq_ignore_ascii_case("application/json") {
            let message = format!("a body of type {kind:?} is not supported by Heddle; send application/json");
            return Err(Fault::http(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
        }
        let bytes = read_body(request.into_body()).await?;
        let (text, is_damaged) = encoding_rs::UTF_8.decode_with_bom_removal(&bytes);
        if is_damaged {
            return Err(Fault::bad_request("the body is not JSON: it is not UTF-8"));
        }
        let json = serde_json::from_str(&text);
        json.map(Sent).map_err(|cause| Fault::bad_request(format_args!("the body is not JSON: {cause}")))
    }
}

pub async fn read_body(body: Body) -> Result<Bytes> {
    let too_large = || Fault::http(StatusCode::PAYLOAD_TOO_LARGE, format!("a body may have {MAX_BODY_BYTES} bytes"));
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(BODY_TIMEOUT, body::to_bytes(body, MAX_BODY_BYTES)).await {
        // The other cause is a broken connection, on which no answer arrives.
        Ok(read) => read.map_err(|_| too_large()),
        Err(_) => Err(Fault::http(StatusCode::REQUEST_TIMEOUT, format!("the body took over {BODY_TIMEOUT:?} to come"))),
    }
}

/// Turns away what no route should see.
///
/// A browser puts `Origin` on every request but a GET or a HEAD, and a page cannot stop it. Even the daemon's own origin
/// is refused, since any site can claim it by rebinding a DNS name. The manager's own pages have a check of their own.
pub async fn guard(request: Request, next: Next) -> Result<Response> {
    let headers = request.headers();
    let is_page = request.uri().path().starts_with(crate::pages::ROOT);
    if !request.method().is_safe() && headers.contains_key(ORIGIN) && !is_page {
        return Err(Fault::forbidden("a web page may not change the cluster, and this request has an Origin header"));
    }
    if headers.get_all(VIA).iter().any(|via| via == VIA_PROXY) {
        return Err(Fault::forbidden("a tracking URL may not lead back to one of Heddle's daemons"));
    }
    if wants_only_xml(request.uri(), header(headers, ACCEPT)) {
        return Err(Fault::http(StatusCode::NOT_ACCEPTABLE, "XML is not supported by Heddle; accept application/json"));
    }
    Ok(next.run(request).await)
}

/// As in YARN, a REST route is the same with one.
pub async fn drop_final_slash(mut request: Request) -> Request {
    let uri = request.uri();
    if let Some(path) =
        uri.path().strip_suffix('/').filter(|path| path.starts_with("/ws/") || path.starts_with("/cluster"))
        && let Ok(shorter) = format!("{path}?{}", uri.query().unwrap_or_default()).parse()
    {
        *request.uri_mut() = shorter;
    }
    request
}

fn wants_only_xml(uri: &Uri, accept: &str) -> bool {
    uri.path().starts_with("/ws/") && accept.split(',').all(|kind| kind.contains("/xml"))
}

/// Empty if it is missing, or is not text.
fn header(headers: &HeaderMap, name: HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
