//! Owns the HTTP/1 server: its limits, and how it stops.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tower::ServiceExt;

/// Further connections wait in the listener's backlog.
const MAX_CONNECTIONS: usize = 4096;

/// The request line and the headers together.
const MAX_HEAD_BYTES: usize = 64 << 10;

/// This also ends a connection that is idle between requests.
const HEAD_TIMEOUT: Duration = Duration::from_secs(60);

/// An accept fails again at once for as long as the process is out of descriptors.
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// The two ends of a request's connection. Every request has it as an extension.
#[derive(Clone, Copy, Debug)]
pub struct Ends {
    pub local: SocketAddr,
    pub peer: SocketAddr,
}

/// Serves until it is dropped, which frees the port and cuts open connections. The router must bound the bodies that it
/// reads.
pub async fn serve_http(router: Router, listener: TcpListener) {
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    // As Jetty writes them, for scripts that look for `Location:`.
    server.title_case_headers(true);
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let mut connections = JoinSet::new();
    while let Ok(place) = room.clone().acquire_owned().await {
        let accepted = listener.accept().await.and_then(|(stream, peer)| {
            stream.set_nodelay(true)?;
            Ok((Ends { local: stream.local_addr()?, peer }, stream))
        });
        while connections.try_join_next().is_some() {}
        match accepted {
            Ok((ends, stream)) => {
                let service = router.clone().map_request(move |mut request: hyper::Request<_>| {
                    request.extensions_mut().insert(ends);
                    request
                });
                let connection = server.serve_connection(TokioIo::new(stream), TowerToHyperService::new(service));
                connections.spawn(async move {
                    if let Err(cause) = connection.await {
                        tracing::debug!("the HTTP connection from {} failed: {cause}", ends.peer);
                    }
                    drop(place);
                });
            }
            Err(cause) => {
                tracing::warn!("cannot accept a connection: {cause}");
                tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
            }
        }
    }
}
