//! Owns how a command finds its config folder and its manager, and remembers where each came from.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use clap::{Args, Subcommand};
use heddle_client::{Client, Credentials, DEFAULT_ADDRESS};
use heddle_config::Config;

use crate::output::Format;

pub const ADDRESS_KEY: &str = "heddle.manager.address";
const HOSTNAME_KEY: &str = "yarn.resourcemanager.hostname";

#[derive(Args)]
pub struct ConfOption {
    /// The config folder [default: $HEDDLE_CONF_DIR, else $HADOOP_CONF_DIR, else none]
    #[arg(long, global = true, value_name = "DIR", display_order = 101)]
    conf: Option<PathBuf>,
}

#[derive(Args)]
pub struct Target {
    /// The manager, or several with commas between [default: $HEDDLE_ADDRESS, else the one that the config folder names]
    #[arg(long, global = true, value_name = "HOST:PORT", display_order = 100)]
    address: Option<String>,
    #[command(flatten)]
    pub conf: ConfOption,
}

/// A group of commands that call the manager and print its answer.
#[derive(Args)]
pub struct Remote<C: Subcommand> {
    #[command(subcommand)]
    pub command: C,
    #[command(flatten)]
    pub target: Target,
    #[command(flatten)]
    pub format: Format,
}

pub struct Address {
    pub text: String,
    /// Such as `from --address`.
    origin: String,
    is_embedded: bool,
}

impl ConfOption {
    pub fn load(&self) -> anyhow::Result<Config> {
        if let Some(dir) = &self.conf {
            return Ok(Config::load(dir)?);
        }
        for name in ["HEDDLE_CONF_DIR", "HADOOP_CONF_DIR"] {
            if let Some(dir) = env::var_os(name).filter(|dir| !dir.is_empty()) {
                return Config::load(dir.as_ref()).map_err(|error| anyhow!("{error} (the folder is from {name})"));
            }
        }
        Ok(Config::default())
    }
}

impl Target {
    /// The manager that a flag, the environment or the config folder names. Reads the folder only if it must.
    pub fn named(&self) -> anyhow::Result<Option<Address>> {
        if let Some(text) = &self.address {
            return Ok(Some(Address::new(text, "from --address")));
        }
        match env::var_os("HEDDLE_ADDRESS").filter(|text| !text.is_empty()) {
            Some(text) => Ok(Some(Address::new(&text.to_string_lossy(), "from HEDDLE_ADDRESS"))),
            None => Ok(Address::in_config(&self.conf.load()?)),
        }
    }

    pub fn address(&self) -> anyhow::Result<Address> {
        let origin = "the default; start one with `heddle local`, or name another with --address";
        Ok(self.named()?.unwrap_or_else(|| Address::new(DEFAULT_ADDRESS, origin)))
    }
}

impl<C: Subcommand> Remote<C> {
    pub async fn execute(
        self,
        command: impl AsyncFnOnce(C, &Client, Format) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let address = self.target.address()?;
        command(self.command, &address.client()?, self.format).await.map_err(|error| address.explain(error))
    }
}

impl Address {
    /// As for a daemon's own address, a bare host takes the default port.
    pub fn new(text: &str, origin: &str) -> Address {
        let port = DEFAULT_ADDRESS.trim_start_matches(|c| c != ':');
        let has_port = |one: &str| one.contains(':') && !one.ends_with(']');
        let each = text.split(',').map(str::trim).map(|one| format!("{one}{}", if has_port(one) { "" } else { port }));
        Address { text: each.collect::<Vec<_>>().join(","), origin: origin.into(), is_embedded: false }
    }

    pub fn embedded(text: &str) -> Address {
        Address { is_embedded: true, ..Address::new(text, "that of the embedded cluster") }
    }

    /// With YARN's keys for several managers, all of them.
    pub fn in_config(config: &Config) -> Option<Address> {
        if !config.flag("yarn.resourcemanager.ha.enabled", false).unwrap_or(false) {
            return Address::of_one(config, ADDRESS_KEY, HOSTNAME_KEY);
        }
        let of = |id| Address::of_one(config, &format!("{ADDRESS_KEY}.{id}"), &format!("{HOSTNAME_KEY}.{id}"));
        let all = config.list("yarn.resourcemanager.ha.rm-ids").into_iter().filter_map(of);
        all.reduce(|first, next| Address { text: format!("{},{}", first.text, next.text), ..first })
    }

    fn of_one(config: &Config, address_key: &str, hostname_key: &str) -> Option<Address> {
        let from = |key: &str| {
            let entry = config.entries().find(|(name, _)| *name == key);
            let origin = entry.and_then(|(_, entry)| entry.origin.as_ref());
            format!("from {key}{}", origin.map(|origin| format!(" in {origin}")).unwrap_or_default())
        };
        let hostname = config.text(hostname_key).filter(|host| *host != "0.0.0.0");
        let Some(text) = config.text(address_key) else {
            return hostname.map(|host| Address::new(host, &from(hostname_key)));
        };
        match (text.rsplit_once(':'), hostname) {
            // Such a manager picks its port as it starts, so the folder cannot say where it is.
            (Some((_, "0")), _) => None,
            (Some(("0.0.0.0" | "[::]", port)), Some(host)) => {
                Some(Address::new(&format!("{host}:{port}"), &from(hostname_key)))
            }
            _ => Some(Address::new(text, &from(address_key))),
        }
    }

    pub fn client(&self) -> anyhow::Result<Client> {
        let credentials = if self.is_embedded { Credentials::default() } else { Credentials::from_env()? };
        Client::with_credentials(&self.text, credentials)
            .with_context(|| format!("cannot use the manager's address {}", self.origin))
    }

    /// Adds where the address came from, if `error` is that the manager did not answer.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        match error.downcast_ref::<heddle_client::Error>() {
            Some(cause) if cause.is_unreachable() => anyhow!("{cause}. The address is {}", self.origin),
            _ => error,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_config_names_the_manager_that_others_can_reach() {
        for (case, address, hostname, named) in [
            ("neither key", "", "", None),
            ("the address wins", "rm1:1", "rm2", Some("rm1:1")),
            ("a bare host", "rm1", "", Some("rm1:8035")),
            ("a bare IPv6 host", "[::1]", "", Some("[::1]:8035")),
            ("YARN's key alone", "", "rm2", Some("rm2:8035")),
            ("YARN's default host", "", "0.0.0.0", None),
            ("every interface", "0.0.0.0:1", "rm2", Some("rm2:1")),
            ("any free port", "127.0.0.1:0", "rm2", None),
        ] {
            let config = Config::from_pairs([(ADDRESS_KEY, address), (HOSTNAME_KEY, hostname)]);
            assert_eq!(Address::in_config(&config).map(|address| address.text).as_deref(), named, "{case}");
        }
    }
}
