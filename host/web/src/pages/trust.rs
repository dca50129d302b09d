//! Owns how a request is known to come from one of these pages, and not from another site or an application's own page.
//!
//! A page carries a key for its user, which its script sends back in a header. Another site can neither read the key nor
//! set the header. An application's page shares our origin through the proxy, so the key goes only into what the browser
//! says is a whole tab, and never to a script, a frame or a cache. The proxy keeps such a page from reaching into that tab.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use heddle_config::Config;

use super::Site;
use crate::fault::{Fault, Result};
use crate::settings::MANAGER_KEYS;

const KEY_HEADER: &str = "x-heddle-key";

pub fn own_hosts(config: &Config) -> Vec<String> {
    let named = MANAGER_KEYS.named_host(config).map(|(_, host)| host);
    let native = config.text(MANAGER_KEYS.own_address).map(crate::shapes::host);
    [named, config.text(MANAGER_KEYS.hostname), native, Some("localhost")]
        .into_iter()
        .flatten()
        .map(Into::into)
        .collect()
}

/// Gives the key for the page to carry, which is empty if it may have none.
pub fn admit(site: &Site, user: &str, request: &Request) -> Result<String> {
    let header = |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let secret = site.manager.pages_key()?;
    let key = BASE64_URL_SAFE_NO_PAD.encode(secret.derive(0, user).secret);
    // Digests are compared, so that the time taken tells nothing.
    let has_key = header(KEY_HEADER).is_some_and(|sent| secret.derive(0, sent).secret == secret.derive(0, &key).secret);
    // A browser says this only over HTTPS and on loopback.
    let is_tab = header("sec-fetch-dest").map(|destination| destination == "document");

    let obstacle = if site.manager.security().is_on() {
        is_tab.is_none().then_some("open the pages over HTTPS to change the cluster from them")
    } else {
        // Any site can point a name of its own at this address, and so become the same origin.
        (!is_own_host(site, header(HOST.as_str()).unwrap_or_default())).then_some(
            "to change the cluster from the pages, open them by an address, or by the name in \
             yarn.resourcemanager.webapp.address",
        )
    };
    let foreign = "this request does not come from one of Heddle's own pages; if it does, load the page again";
    match obstacle {
        _ if request.method().is_safe() && is_tab != Some(false) => {}
        None if has_key => {}
        // What is not a browser needs no key, as with the REST routes.
        _ if is_tab.is_none() && header(ORIGIN.as_str()).is_none() => {}
        Some(_) if request.method().is_safe() => {}
        _ => return Err(Fault::forbidden(obstacle.unwrap_or(foreign))),
    }
    Ok(if obstacle.is_none() { key } else { String::new() })
}

fn is_own_host(site: &Site, authority: &str) -> bool {
    authority.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host();
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || site.own_hosts.iter().any(|own| own.eq_ignore_ascii_case(host))
    })
}
