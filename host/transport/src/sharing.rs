//! Owns a port that gRPC shares with another protocol. A connection's first bytes say whose it is.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{self, Sender};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tonic::service::Routes;

use crate::Listener;
use crate::serve::serve_on;

const FIRST_BYTES_TIMEOUT: Duration = Duration::from_secs(60);

/// As [`crate::serve`], but a connection that opens with a word other than HTTP/2's goes to `others`, unread.
pub async fn serve_sharing(
    routes: Routes,
    listener: impl Into<Listener>,
    others: Sender<TcpStream>,
    stop: impl Future<Output = ()> + Send,
) -> anyhow::Result<()> {
    let (Listener { socket: listener, gate }, (own, incoming)) = (listener.into(), mpsc::channel(1));
    tokio::select! {
        ended = serve_on(routes, gate, ReceiverStream::new(incoming), stop) => ended,
        never = sort(listener, own, others) => match never {},
    }
}

async fn sort(listener: TcpListener, own: Sender<io::Result<TcpStream>>, others: Sender<TcpStream>) -> Infallible {
    let mut unsorted = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => _ = unsorted.spawn(pass_on(stream, own.clone(), others.clone())),
            // The server pauses for each of these, and so does this loop.
            Err(cause) => _ = own.send(Err(cause)).await,
        }
        while unsorted.try_join_next().is_some() {}
    }
}

async fn pass_on(stream: TcpStream, own: Sender<io::Result<TcpStream>>, others: Sender<TcpStream>) {
    let mut first = [0; 2];
    let Ok(Ok(length @ 1..)) = timeout(FIRST_BYTES_TIMEOUT, stream.peek(&mut first)).await else { return };
    // TLS opens with no letter.
    if first[0].is_ascii_alphabetic() && !b"PRI".starts_with(&first[..length]) {
        _ = others.send(stream).await;
    } else {
        _ = own.send(Ok(stream)).await;
    }
}
