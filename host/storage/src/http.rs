//! Owns fetching over HTTP and HTTPS. Servers are checked against the system's certificates.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::LAST_MODIFIED;
use reqwest::{Client, Url};

use crate::{Content, Entry, last_name, millis};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// For each piece of a reply, so a large file may take any time.
pub(crate) const READ_TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) fn choose_cryptography() {
    // It fails if one has been chosen.
    #[allow(deprecated)]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// The process's client. It keeps no connection open between calls. The first call blocks while certificates are read.
pub fn client() -> Result<&'static Client> {
    static CLIENT: OnceLock<Client> = OnceLock::new();
    if let Some(client) = CLIENT.get() {
        return Ok(client);
    }
    choose_cryptography();
    let builder = || {
        Client::builder()
            .user_agent(concat!("heddle/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(READ_TIMEOUT)
            .pool_max_idle_per_host(0)
    };
    // A machine with no certificates can still fetch over plain HTTP.
    let client = builder().build().or_else(|_| builder().tls_certs_only([]).build())?;
    Ok(CLIENT.get_or_init(|| client))
}

pub async fn read(url: &Url) -> Result<(Entry, Option<Content>)> {
    let reply = client()?.get(url.clone()).send().await.map_err(reqwest::Error::without_url)?;
    ensure!(reply.status().is_success(), "the server answered {}", reply.status());
    let modified = reply.headers().get(LAST_MODIFIED).and_then(|at| httpdate::parse_http_date(at.to_str().ok()?).ok());
    let entry = Entry { name: last_name(url.path()), modified: modified.map(millis), ..Entry::default() };
    Ok((entry, Some(reply.bytes_stream().map_err(|cause| cause.without_url().into()).boxed())))
}
