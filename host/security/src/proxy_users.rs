//! Owns `hadoop.proxyuser.*`: which services may act for which users, and from where.

use std::collections::BTreeMap;
use std::net::{IpAddr, ToSocketAddrs};

use heddle_config::{Config, Error};
use heddle_site::Groups;
use ipnet::IpNet;

/// Keys under the second take the place of those under the first.
const PREFIXES: [&str; 2] = ["hadoop.proxyuser.", "yarn.resourcemanager.proxyuser."];

pub struct ProxyUsers {
    /// By what follows the prefix: `oozie.hosts`.
    lists: BTreeMap<String, Vec<String>>,
    groups: Groups,
}

impl ProxyUsers {
    pub fn read(config: &Config) -> Result<ProxyUsers, Error> {
        let keys = PREFIXES
            .iter()
            .flat_map(|prefix| config.entries().filter_map(move |(key, _)| Some((key.strip_prefix(prefix)?, key))));
        let lists = keys.map(|(name, key)| (name.into(), config.list(key))).collect();
        Ok(ProxyUsers { lists, groups: Groups::read(config)? })
    }

    /// It may block on the lookup of groups and hosts.
    pub fn check(&self, real: &str, effective: &str, from: IpAddr) -> Result<(), String> {
        let lists = |kind: &str, wanted: &dyn Fn(&str) -> bool| {
            self.lists.get(&format!("{real}.{kind}")).is_some_and(|list| list.iter().any(|it| it == "*" || wanted(it)))
        };
        let is_in_group = |group: &str| self.groups.caller(effective).groups.iter().any(|own| own == group);
        if !lists("users", &|user| user == effective) && !lists("groups", &is_in_group) {
            return Err(format!("{real} may not act for {effective}; see hadoop.proxyuser.{real}.users and .groups"));
        }
        let from = from.to_canonical();
        let is_from = |host: &str| match host.parse::<IpNet>() {
            Ok(network) => network.contains(&from),
            Err(_) => (host, 0).to_socket_addrs().into_iter().flatten().any(|address| address.ip() == from),
        };
        if !lists("hosts", &is_from) {
            return Err(format!("{real} may not act for others from {from}; see hadoop.proxyuser.{real}.hosts"));
        }
        Ok(())
    }
}
