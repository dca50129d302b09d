//! Owns the logins with which a job's images are pulled: its own, and the node's if the operator has given it those.

use std::path::{Path, PathBuf};

use anyhow::Result;
use heddle_config::{Config, Error};
use heddle_registry::Logins;
use heddle_site::Audience;
use heddle_token::Credentials;

use crate::files::open_source;

/// Names a job's own file of logins, by a path or a URL.
pub const CLIENT_CONFIG_VARIABLE: &str = "YARN_CONTAINER_RUNTIME_DOCKER_CLIENT_CONFIG";

const FILE_KEY: &str = "heddle.agent.oci.auth-file";
const USERS_KEY: &str = "heddle.agent.oci.auth-users";
const EVERYONE: &str = "*";

/// As YARN's `DockerClientConfigHandler` makes them: the service is the registry, and the password is the login.
const TOKEN_KIND: &str = "DOCKER_CLIENT_CREDENTIAL_TOKEN";

/// The operator's file, and who may use it.
#[derive(Debug)]
pub struct NodeLogins {
    file: Option<PathBuf>,
    users: Vec<String>,
}

impl NodeLogins {
    pub fn read(config: &Config) -> Result<NodeLogins, Error> {
        let mut users = config.list(USERS_KEY);
        // On a cluster of one user, that user is the operator.
        if Audience::read(config)? == Audience::Owner && users.is_empty() {
            users.extend(heddle_site::own_user());
        }
        Ok(NodeLogins { file: config.path(FILE_KEY), users })
    }

    /// The file, if `user` may use it.
    pub fn given_to(&self, user: &str) -> Option<&Path> {
        self.file.as_deref().filter(|_| self.users == [EVERYONE] || self.users.iter().any(|name| name == user))
    }

    /// The file, if `user` may not use it.
    pub fn kept_from(&self, user: &str) -> Option<&Path> {
        self.file.as_deref().filter(|_| self.given_to(user).is_none())
    }
}

/// From a job's token file.
pub fn logins_in_credentials(credentials: &[u8]) -> Logins {
    let tokens = Credentials::decode(credentials).unwrap_or_default().tokens.into_values();
    let tokens = tokens.filter(|token| token.kind == TOKEN_KIND);
    tokens.filter_map(|token| Some((token.service, String::from_utf8(token.password).ok()?))).collect()
}

/// With the rights of the calling thread. Blocks.
pub fn logins_in_file(path: &Path) -> Result<Logins> {
    Ok(Logins::read(open_source(path)?)?)
}
