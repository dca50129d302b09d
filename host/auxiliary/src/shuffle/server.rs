//! Owns the shuffle's HTTP exchange with MapReduce's `Fetcher`.

use std::fs::File;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::Context;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CONTENT_LENGTH, HeaderMap};
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::stream::{self, Stream, StreamExt};
use heddle_core::AppId;
use heddle_transport::Ends;
use hmac::{Hmac, Mac};
use sha1::Sha1;
use tokio::net::TcpListener;
use tokio::task::spawn_blocking;

use super::jobs::Jobs;
use super::outputs::Part;
use super::writable::part_header;
use crate::SHUFFLE_PORT_KEY;

const DEFAULT_PORT: u16 = 13562;

/// Both sides send these, and refuse a peer that does not.
const PROTOCOL: [(&str, &str); 2] = [("name", "mapreduce"), ("version", "1.0.0")];

/// Hadoop asks for 20 at a time.
const MAX_MAPS: usize = 1000;
const CHUNK_BYTES: u64 = 256 << 10;

type Failure = (StatusCode, String);

pub fn listen(ip: IpAddr, port: Option<u16>) -> anyhow::Result<TcpListener> {
    let address = SocketAddr::new(ip, port.unwrap_or(DEFAULT_PORT));
    let listener = match port {
        // AMs are told the port, so any will do.
        None => heddle_transport::listen_or_elsewhere(address, SHUFFLE_PORT_KEY),
        Some(_) => heddle_transport::bind(address),
    };
    listener.with_context(|| format!("{SHUFFLE_PORT_KEY}: cannot listen on {address}"))
}

pub fn routes(jobs: Arc<Jobs>) -> Router {
    Router::new()
        .route("/mapOutput", get(async |jobs, ends, uri, headers| (PROTOCOL, fetch(jobs, ends, uri, headers).await)))
        .with_state(jobs)
}

/// What a reducer asks for.
struct Fetch {
    app: AppId,
    reducer: u32,
    maps: Vec<String>,
}

impl Fetch {
    fn parse(query: &str) -> Result<Fetch, String> {
        let all =
            |key| form_urlencoded::parse(query.as_bytes()).filter(move |(name, _)| name == key).map(|pair| pair.1);
        let only = |key| match Vec::from_iter(all(key)).as_slice() {
            [value] => Ok(value.to_string()),
            _ => Err(format!("the parameter {key} must be given once")),
        };
        let app = only("job")?.strip_prefix("job_").and_then(|rest| format!("application_{rest}").parse().ok());
        let reducer = only("reduce")?.parse().map_err(|_| "reduce must be a reducer's number")?;
        let maps: Vec<_> = all("map").flat_map(|list| Vec::from_iter(list.split(',').map(str::to_owned))).collect();
        let is_id = |map: &String| !map.is_empty() && map.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !(1..=MAX_MAPS).contains(&maps.len()) || !maps.iter().all(is_id) {
            return Err(format!("map must list 1 to {MAX_MAPS} ids of task attempts"));
        }
        Ok(Fetch { app: app.ok_or("job must be a job's id")?, reducer, maps })
    }
}

async fn fetch(
    State(jobs): State<Arc<Jobs>>,
    Extension(ends): Extension<Ends>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Failure> {
    if !PROTOCOL.iter().all(|(name, value)| headers.get(*name).is_some_and(|sent| sent == value)) {
        return Err((StatusCode::BAD_REQUEST, "Incompatible shuffle request version".into()));
    }
    let query = uri.query().unwrap_or_default();
    let Fetch { app, reducer, maps } = Fetch::parse(query).map_err(|cause| (StatusCode::BAD_REQUEST, cause))?;

    // Each side shows that it has the job's secret, as in Hadoop's `SecureShuffleUtils`.
    let refused = |cause: String| (StatusCode::UNAUTHORIZED, cause);
    let job = jobs.get(app).ok_or_else(|| refused(format!("this node serves no outputs of {app}")))?;
    let url_hash = headers.get("urlhash").map_or(&[][..], |value| value.as_bytes());
    let signed = sign(&job.secret, format!("{}{}?{query}", ends.local.port(), uri.path()).as_bytes());
    if !STANDARD.decode(url_hash).is_ok_and(|hash| signed.verify_slice(&hash).is_ok()) {
        return Err(refused("UrlHash is missing, or was not made with the job's secret".into()));
    }
    let reply_hash = STANDARD.encode(sign(&job.secret, url_hash).finalize().into_bytes());

    let find = move |map: String| {
        let part = Part::find(&jobs.local_dirs, &job.folder(app).join("output").join(&map), reducer);
        let part = part.map_err(|cause| format!("cannot serve the output of {map}: {cause}"))?;
        Ok((part_header(&map, part.stored_bytes, part.raw_bytes, reducer), part))
    };
    let found = spawn_blocking(move || maps.into_iter().map(find).collect::<Result<Vec<_>, String>>()).await;
    let parts = found.unwrap_or_else(|cause| Err(cause.to_string())).map_err(|cause| {
        tracing::warn!("{cause}");
        (StatusCode::INTERNAL_SERVER_ERROR, cause)
    })?;

    let length =
        parts.iter().fold(0u64, |sum, (header, part)| sum.saturating_add(header.len() as u64 + part.stored_bytes));
    let body = stream::iter(parts).flat_map(|(header, part)| stream::iter([Ok(header)]).chain(chunks(part)));
    Ok(([("replyhash", reply_hash)], [(CONTENT_LENGTH, length)], Body::from_stream(body)).into_response())
}

fn sign(secret: &[u8], message: &[u8]) -> Hmac<Sha1> {
    Hmac::<Sha1>::new_from_slice(secret).expect("HMAC takes a key of any length").chain_update(message)
}

/// An error cuts the connection, which the reducer takes as a failed fetch.
fn chunks(part: Part) -> impl Stream<Item = io::Result<Vec<u8>>> {
    stream::try_unfold((part, None::<File>, 0), |(part, file, sent)| async move {
        if sent == part.stored_bytes {
            return Ok(None);
        }
        let read = move || {
            let file = file.map_or_else(|| part.open(), Ok)?;
            let mut chunk = vec![0; CHUNK_BYTES.min(part.stored_bytes - sent) as usize];
            file.read_exact_at(&mut chunk, part.offset + sent)?;
            let sent = sent + chunk.len() as u64;
            Ok(Some((chunk, (part, Some(file), sent))))
        };
        spawn_blocking(read).await?
    })
}
