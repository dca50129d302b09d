//! Owns the link to one daemon: its timeouts, and the user and token that each call carries.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use heddle_proto::{TOKEN_KEY, USER_KEY};
use prost::Message;
use tonic::body::Body;
use tonic::codegen::{Service, http};
use tonic::metadata::{MetadataMap, MetadataValue};
use tonic::transport::{Channel, Endpoint};
use tonic::{Response, Status};

use crate::error::{Error, Result};
use crate::v1::Token;

/// The largest message that a daemon sends.
pub(crate) const MAX_MESSAGE_BYTES: usize = 32 << 20;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Until a reply's head. It is above the daemons' own limit, so that their answer comes first.
const REPLY_TIMEOUT: Duration = Duration::from_secs(40);
/// A frozen peer is noticed after this much silence and as long again for its answer to a ping.
const PING_INTERVAL: Duration = Duration::from_secs(10);

/// What a generated client such as [`AdminClient`](crate::v1::admin_client::AdminClient) is made from. See
/// [`Client::call`](crate::Client::call).
#[derive(Clone)]
pub struct Connection {
    channel: Channel,
    peer: Arc<str>,
    metadata: MetadataMap,
}

impl Connection {
    /// Connects on the first call, and again after a break. `role` is `manager` or `agent`.
    pub(crate) fn new(role: &str, address: &str, user: &str) -> Result<Connection> {
        let endpoint = Endpoint::from_shared(format!("http://{address}")).ok().filter(|endpoint| {
            let uri = endpoint.uri();
            uri.host()
                .zip(uri.port())
                .is_some_and(|(host, port)| !host.is_empty() && format!("{host}:{port}") == address)
        });
        let endpoint = endpoint.ok_or_else(|| Error::invalid(format!("{address:?} is not of the form host:port")))?;
        let channel = endpoint
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(REPLY_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_INTERVAL)
            .connect_lazy();
        let peer = format!("the {role} at {address}").into();
        Ok(Connection { channel, peer, metadata: MetadataMap::new() }.with_user(user))
    }

    pub(crate) fn with_user(mut self, user: &str) -> Connection {
        self.metadata.insert_bin(USER_KEY, MetadataValue::from_bytes(user.as_bytes()));
        self
    }

    pub(crate) fn set_token(&mut self, token: &Token) {
        self.metadata.insert_bin(TOKEN_KEY, MetadataValue::from_bytes(&token.encode_to_vec()));
    }

    pub(crate) fn error(&self, status: &Status) -> Error {
        Error::from_status(status, &self.peer)
    }

    /// The message in a reply, or its error in our terms.
    pub(crate) fn open<T>(&self, reply: std::result::Result<Response<T>, Status>) -> Result<T> {
        reply.map(Response::into_inner).map_err(|status| self.error(&status))
    }
}

impl Service<http::Request<Body>> for Connection {
    type Response = http::Response<Body>;
    type Error = tonic::transport::Error;
    type Future = tonic::transport::channel::ResponseFuture;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<std::result::Result<(), Self::Error>> {
        self.channel.poll_ready(context)
    }

    fn call(&mut self, mut request: http::Request<Body>) -> Self::Future {
        request.headers_mut().extend(self.metadata.clone().into_headers());
        self.channel.call(request)
    }
}
