//! Owns the keys of the HTTP side.

use heddle_config::{Config, Error};
use heddle_transport::WebKeys;

pub const MANAGER_KEYS: WebKeys = WebKeys {
    address: "yarn.resourcemanager.webapp.address",
    bind_host: "yarn.resourcemanager.bind-host",
    hostname: "yarn.resourcemanager.hostname",
    default_port: 8088,
    own_address: "heddle.manager.address",
};

pub const SUBMISSIONS_KEY: &str = "yarn.webapp.enable-rest-app-submissions";

#[derive(Clone)]
pub struct Settings {
    /// Who a request is from if it names nobody.
    pub static_user: String,
    pub takes_submissions: bool,
    /// The `host:port` of a proxy other than the manager, which AMs then expect.
    pub proxy: Option<String>,
}

impl Settings {
    pub fn read(config: &Config) -> Result<Settings, Error> {
        Ok(Settings {
            static_user: config.text("hadoop.http.staticuser.user").unwrap_or("dr.who").to_owned(),
            takes_submissions: config.flag(SUBMISSIONS_KEY, true)?,
            proxy: config.text("yarn.web-proxy.address").map(str::to_owned),
        })
    }
}

/// Judges the manager's HTTP keys as a start would, and marks them as read. Gives a warning if it would serve nothing.
pub fn check(config: &Config) -> Result<Option<Error>, Error> {
    Settings::read(config)?;
    Ok(MANAGER_KEYS.read(config)?.is_none().then(|| no_https(config)))
}

pub fn no_https(config: &Config) -> Error {
    config.error("yarn.http.policy", "HTTPS needs heddle.security.credentials, so there are no REST routes or pages")
}
