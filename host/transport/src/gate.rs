//! Owns the authentication of gRPC calls. Behind it, a call's user is one that has been proved, if any must be.

use axum::extract::Request;
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use axum::middleware::{self, Next};
use heddle_proto::USER_KEY;
use heddle_proto::v1::Reason;
use heddle_security::Security;
use tokio::net::TcpListener;
use tonic::metadata::{MetadataMap, MetadataValue};
use tonic::service::Routes;
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use crate::{Peer, now_ms};

/// A supervisor or a load balancer has no credentials.
const HEALTH_PATH: &str = "/grpc.health.v1.Health/";

/// A port, and how its callers prove who they are. A bare socket takes them at their word.
pub struct Listener {
    pub(crate) socket: TcpListener,
    pub(crate) gate: Gate,
}

#[derive(Clone, Default)]
pub(crate) struct Gate {
    pub security: Security,
    open: &'static [&'static str],
}

impl From<TcpListener> for Listener {
    fn from(socket: TcpListener) -> Listener {
        Listener { socket, gate: Gate::default() }
    }
}

impl Listener {
    /// A gRPC call whose path starts with one of `open` needs no user, since its method checks a token of its own.
    pub fn new(socket: TcpListener, security: Security, open: &'static [&'static str]) -> Listener {
        Listener { socket, gate: Gate { security, open } }
    }
}

/// The user of a bearer token or else of a certificate. A token that has crossed the network bare proves nothing.
pub fn proved_user(security: &Security, peer: &Peer, headers: &HeaderMap) -> Result<Option<String>, String> {
    let words = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    match words.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
        Some(_) if !peer.is_encrypted => Err("a bearer token is taken only over TLS".into()),
        Some((_, token)) => security.bearer(token.trim(), now_ms()).map(Some),
        None => Ok(peer.user.clone()),
    }
}

/// How a daemon calls another, with its own certificate.
pub fn client_tls(security: &Security) -> Option<ClientTlsConfig> {
    let tls = security.tls()?;
    let config = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(&tls.authority));
    Some(config.identity(Identity::from_pem(&tls.certificate, &tls.key)))
}

impl Gate {
    pub fn guard(self, routes: Routes) -> Routes {
        if !self.security.is_on() {
            return routes;
        }
        let check = move |mut request: Request, next: Next| {
            let admitted = self.admit(&mut request);
            async {
                match admitted {
                    Ok(()) => next.run(request).await,
                    Err(cause) => Reason::InvalidToken.status(cause).into_http(),
                }
            }
        };
        routes.into_axum_router().layer(middleware::from_fn(check)).into()
    }

    fn admit(&self, request: &mut Request) -> Result<(), String> {
        let peer = request.extensions().get::<Peer>().expect("each connection has one");
        let user = proved_user(&self.security, peer, request.headers())?;
        let is_open = self.open.iter().chain(&[HEALTH_PATH]).any(|start| request.uri().path().starts_with(start));
        if user.is_none() && !is_open {
            return Err(
                "this cluster needs a bearer token or a certificate; set HEDDLE_CREDENTIALS to your folder".into()
            );
        }
        let mut metadata = MetadataMap::from_headers(std::mem::take(request.headers_mut()));
        match user {
            Some(user) => metadata.insert_bin(USER_KEY, MetadataValue::from_bytes(user.as_bytes())),
            None => metadata.remove_bin(USER_KEY),
        };
        *request.headers_mut() = metadata.into_headers();
        Ok(())
    }
}
