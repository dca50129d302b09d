//! Owns the calls to one repository in a registry, by the OCI distribution protocol.

use std::net::IpAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use http_auth::ChallengeParser;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url};
use serde::Deserialize;

use crate::{Error, Logins, Reference};

const HUB: &str = "docker.io";
const MAX_DOCUMENT_BYTES: u64 = 4 << 20;
const MAX_COMPLAINT_BYTES: u64 = 16 << 10;
const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

/// What a token is asked for.
#[derive(Clone, Copy)]
pub enum Access {
    Pull,
    Push,
}

pub struct Repository {
    client: Client,
    /// With `/` at its end.
    base: Url,
    /// As a token server takes it.
    scope: String,
    /// The name and password for this registry, in base64.
    login: Option<String>,
    authorization: Mutex<Option<String>>,
}

#[derive(Deserialize)]
struct Token {
    token: Option<String>,
    access_token: Option<String>,
}

/// A registry's challenge that names a token server.
struct Bearer {
    realm: String,
    service: Option<String>,
}

impl Bearer {
    fn parse(header: &str) -> Option<Bearer> {
        let challenge =
            ChallengeParser::new(header).next()?.ok().filter(|it| it.scheme.eq_ignore_ascii_case("bearer"))?;
        let parameter = |wanted: &str| {
            let (_, value) = challenge.params.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
            Some(value.to_unescaped())
        };
        Some(Bearer { realm: parameter("realm")?, service: parameter("service") })
    }
}

impl Repository {
    /// Makes no call yet. Of `logins`, the first that has one for it serves.
    /// As with Docker, only a registry on the loopback is spoken to without TLS.
    pub fn new(client: Client, reference: Reference, logins: &[Logins], access: Access) -> Result<Repository, Error> {
        let Reference { host, name, .. } = reference;
        let at = |origin: &str| Url::parse(&format!("{origin}/v2/{name}/")).map_err(|_| Error::BadReference);
        let mut base = at(&format!("https://{}", if host == HUB { "registry-1.docker.io" } else { host }))?;
        let bare = base.host_str().unwrap_or_default().trim_matches(['[', ']']);
        if bare == "localhost" || bare.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback()) {
            base = at(&format!("http://{host}"))?;
        }
        let scope = match access {
            Access::Pull => format!("repository:{name}:pull"),
            Access::Push => format!("repository:{name}:pull,push"),
        };
        let login = logins.iter().find_map(|logins| logins.find(host, name)).map(String::from);
        Ok(Repository { client, base, scope, login, authorization: Mutex::default() })
    }

    /// `kind` is `manifests` or `blobs`.
    pub async fn get(&self, kind: &str, version: &str) -> Result<Response, Error> {
        let url = self.url(kind, version)?;
        self.send(&url, || self.client.get(url.clone()).header(ACCEPT, MANIFEST_TYPES)).await
    }

    /// Sends it in one piece, unless the repository has it.
    pub(crate) async fn put_blob(&self, digest: &str, content: Bytes) -> Result<(), Error> {
        let (blob, uploads) = (self.url("blobs", digest)?, self.url("blobs", "uploads/")?);
        match self.send(&blob, || self.client.head(blob.clone())).await {
            Err(Error::Refused { .. }) => {}
            other => return other.map(drop),
        }
        let begun = self.send(&uploads, || self.client.post(uploads.clone()).header(CONTENT_LENGTH, 0)).await?;
        let location = begun.headers().get(LOCATION).and_then(|value| begun.url().join(value.to_str().ok()?).ok());
        let mut url = location.ok_or(Error::Malformed("address for uploads"))?;
        self.require_tls(&url, "address for uploads")?;
        url.query_pairs_mut().append_pair("digest", digest);
        self.put(url, "application/octet-stream", content).await
    }

    pub(crate) async fn put_manifest(&self, tag: &str, media_type: &str, content: Bytes) -> Result<(), Error> {
        self.put(self.url("manifests", tag)?, media_type, content).await
    }

    async fn put(&self, url: Url, media_type: &str, content: Bytes) -> Result<(), Error> {
        let request = || self.client.put(url.clone()).header(CONTENT_TYPE, media_type).body(content.clone());
        self.send(&url, request).await.map(drop)
    }

    fn url(&self, kind: &str, version: &str) -> Result<Url, Error> {
        self.base.join(&format!("{kind}/{version}")).map_err(|_| Error::BadReference)
    }

    fn require_tls(&self, url: &Url, what: &'static str) -> Result<(), Error> {
        if url.scheme() == "https" || self.base.scheme() == "http" { Ok(()) } else { Err(Error::NoTls(what)) }
    }

    fn authorization(&self) -> MutexGuard<'_, Option<String>> {
        self.authorization.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Logs in and tries again if the registry asks for that. `request` is for `url`.
    async fn send(&self, url: &Url, request: impl Fn() -> RequestBuilder) -> Result<Response, Error> {
        // The login is not for a place that a redirect or an upload leads to, even if that place asks for it.
        let is_registry = |url: &Url| url.origin() == self.base.origin();
        let send = || with_authorization(request(), self.authorization().clone().filter(|_| is_registry(url))).send();
        let mut reply = send().await?;
        if reply.status() == StatusCode::UNAUTHORIZED && is_registry(reply.url()) {
            let challenge =
                reply.headers().get(WWW_AUTHENTICATE).and_then(|value| value.to_str().ok()).unwrap_or_default();
            let authorization = self.answer(challenge).await?;
            *self.authorization() = authorization;
            reply = send().await?;
        }
        if reply.status().is_success() { Ok(reply) } else { Err(refusal(reply).await) }
    }

    async fn answer(&self, challenge: &str) -> Result<Option<String>, Error> {
        let basic = self.login.as_ref().map(|login| format!("Basic {login}"));
        let Some(Bearer { realm, service }) = Bearer::parse(challenge) else { return Ok(basic) };
        let mut url = Url::parse(&realm).map_err(|_| Error::Malformed("challenge"))?;
        self.require_tls(&url, "token server")?;
        url.query_pairs_mut().append_pair("scope", &self.scope);
        url.query_pairs_mut().extend_pairs(service.map(|service| ("service", service)));
        let reply = with_authorization(self.client.get(url), basic).send().await?;
        if !reply.status().is_success() {
            return Err(Error::NoToken(reply.status()));
        }
        let Token { token, access_token } =
            serde_json::from_slice(&document(reply).await?).map_err(|_| Error::Malformed("token"))?;
        Ok(token.or(access_token).map(|token| format!("Bearer {token}")))
    }
}

fn with_authorization(request: RequestBuilder, value: Option<String>) -> RequestBuilder {
    value.into_iter().fold(request, |request, value| request.header(AUTHORIZATION, value))
}

async fn refusal(reply: Response) -> Error {
    let status = reply.status();
    let body = body(reply, MAX_COMPLAINT_BYTES).await.unwrap_or_default();
    let complaint: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
    let detail = complaint["errors"][0]["message"].as_str().unwrap_or_default().replace(char::is_control, " ");
    Error::Refused { status, detail }
}

/// A reply that is small enough to hold.
pub async fn document(reply: Response) -> Result<Vec<u8>, Error> {
    body(reply, MAX_DOCUMENT_BYTES).await
}

pub(crate) async fn body(mut reply: Response, limit_bytes: u64) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    while let Some(chunk) = reply.chunk().await? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() as u64 > limit_bytes {
            return Err(Error::TooLong { limit_bytes });
        }
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bearer_challenge_names_a_token_server() {
        for (header, expected) in [
            (
                r#"Bearer realm="https://a/token",service="s",scope="repository:a:pull,push""#,
                Some(("https://a/token", Some("s"))),
            ),
            (r#"bearer service=s, realm="https://a""#, Some(("https://a", Some("s")))),
            (r#"Bearer realm="https://a", Basic realm="b""#, Some(("https://a", None))),
            (r#"Basic realm="https://a""#, None),
            ("Bearer", None),
            ("", None),
        ] {
            let found = Bearer::parse(header);
            assert_eq!(found.as_ref().map(|it| (it.realm.as_str(), it.service.as_deref())), expected, "{header}");
        }
    }
}
