//! Owns the choice of where a daemon serves HTTP.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use heddle_config::{Config, Error};
use tokio::net::TcpListener;

use crate::listen::{bind, explain, listen_or_elsewhere, resolve};

const POLICY_KEY: &str = "yarn.http.policy";

/// Each plain key, with the one that takes its place under `HTTPS_ONLY` and that one's default port.
const HTTPS_KEYS: [(&str, &str, u16); 2] = [
    ("yarn.resourcemanager.webapp.address", "yarn.resourcemanager.webapp.https.address", 8090),
    ("yarn.nodemanager.webapp.address", "yarn.nodemanager.webapp.https.address", 8044),
];

pub fn is_https_only(config: &Config) -> bool {
    config.text(POLICY_KEY).is_some_and(|policy| policy.eq_ignore_ascii_case("HTTPS_ONLY"))
}

/// The keys that place one daemon's HTTP listener.
#[derive(Clone, Copy)]
pub struct WebKeys {
    /// Gives `host:port`. Either part may be left out.
    pub address: &'static str,
    /// Overrides that host.
    pub bind_host: &'static str,
    /// The host if neither names one.
    pub hostname: &'static str,
    pub default_port: u16,
    /// That of the daemon's own API. If it asks for any free loopback port, so does the default.
    pub own_address: &'static str,
}

/// Where a daemon is to serve HTTP.
#[derive(Clone, Copy, Debug)]
pub struct WebAddress {
    /// `None` for the address of the daemon's own API.
    ip: Option<IpAddr>,
    port: u16,
    port_is_default: bool,
    key: &'static str,
}

impl WebKeys {
    /// The keys that count under the config's `yarn.http.policy`.
    pub fn under_policy(self, config: &Config) -> WebKeys {
        let secure = HTTPS_KEYS.into_iter().find(|&(plain, ..)| plain == self.address && is_https_only(config));
        secure.map_or(self, |(_, address, default_port)| WebKeys { address, default_port, ..self })
    }

    /// `None` if the config forbids plain HTTP and gives no certificate. The rule of [`crate::address`] holds. It may
    /// block on a name lookup.
    pub fn read(&self, config: &Config) -> Result<Option<WebAddress>, Error> {
        self.under_policy(config).read_own(config)
    }

    fn read_own(&self, config: &Config) -> Result<Option<WebAddress>, Error> {
        let (_, port) = self.parts(config)?;
        let resolve = |key, host: &str| resolve(config, key, host, &format!(":{}", port.unwrap_or(self.default_port)));
        let (bind_host, named_host) = (config.text(self.bind_host), self.named_host(config));
        if is_https_only(config) && config.text(heddle_security::CREDENTIALS_KEY).is_none() {
            return Ok(None);
        }
        let found = match (bind_host, named_host) {
            (Some(host), _) => Some(resolve(self.bind_host, host)?),
            // Nobody has asked for HTTP at that host, so trouble with it is no reason to refuse the config.
            (None, Some((key, host))) if key == self.hostname => resolve(key, host).ok(),
            (None, Some((key, host))) => Some(resolve(key, host)?),
            (None, None) => None,
        };
        let own = config.text(self.own_address).and_then(|text| text.parse::<SocketAddr>().ok());
        let default_port = if own == Some((Ipv4Addr::LOCALHOST, 0).into()) { 0 } else { self.default_port };
        Ok(Some(WebAddress {
            ip: found.map(|address| address.ip()),
            port: port.unwrap_or(default_port),
            port_is_default: port.is_none(),
            key: self.address,
        }))
    }

    /// The host at which others look for the daemon, and the key that says so.
    pub fn named_host<'a>(&self, config: &'a Config) -> Option<(&'static str, &'a str)> {
        let keys = self.under_policy(config);
        let own = keys.parts(config).ok().and_then(|(host, _)| Some((keys.address, host?)));
        let hostname = config.text(self.hostname).map(|host| (self.hostname, host));
        own.or(hostname)
    }

    fn parts<'a>(&self, config: &'a Config) -> Result<(Option<&'a str>, Option<u16>), Error> {
        let text = config.text(self.address).unwrap_or_default();
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => {
                let refuse = |_| config.error(self.address, format!("expected host:port, not {text:?}"));
                (host, Some(port.parse().map_err(refuse)?))
            }
            None => (text, None),
        };
        // Hadoop's files use the hostname as a variable even where it has only its default.
        let is_named = !host.is_empty() && host != format!("${{{}}}", self.hostname);
        Ok((is_named.then_some(host), port))
    }
}

impl WebAddress {
    /// `own_ip` is where the daemon's own API listens.
    pub fn listen(self, config: &Config, own_ip: IpAddr) -> Result<TcpListener, Error> {
        let address = SocketAddr::new(self.ip.unwrap_or(own_ip), self.port);
        let listener = if self.port_is_default { listen_or_elsewhere(address, self.key) } else { bind(address) };
        listener.map_err(|cause| explain(config, self.key, address, cause))
    }
}
