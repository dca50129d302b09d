//! Owns the logins for registries, as `docker login` and `podman login` write them.

use std::collections::BTreeMap;
use std::io::{self, Read};

use serde::Deserialize;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// None quotes the file, since that could show a password.
#[derive(Debug, thiserror::Error)]
pub enum LoginsError {
    #[error("cannot read it")]
    Unreadable(#[source] io::Error),
    #[error("it is larger than {} MiB", MAX_FILE_BYTES >> 20)]
    TooLarge,
    #[error("cannot read it: stream did not contain valid {0}")]
    Encoding(&'static str),
    #[error("line {line} is not as `docker login` writes it")]
    Syntax { line: usize },
}

/// Names and passwords in base64, by registry.
#[derive(Default)]
pub struct Logins(BTreeMap<String, String>);

#[derive(Deserialize)]
struct LoginFile {
    #[serde(default)]
    auths: BTreeMap<String, Login>,
}

#[derive(Deserialize)]
struct Login {
    auth: Option<String>,
}

impl FromIterator<(String, String)> for Logins {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(logins: I) -> Logins {
        Logins(logins.into_iter().collect())
    }
}

impl Logins {
    pub fn read(file: impl Read) -> Result<Logins, LoginsError> {
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(LoginsError::Unreadable)?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(LoginsError::TooLarge);
        }
        // A byte order mark, if there is one, chooses the encoding.
        let (text, encoding, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
        if is_damaged {
            return Err(LoginsError::Encoding(encoding.name()));
        }
        let file: LoginFile =
            serde_json::from_str(&text).map_err(|cause| LoginsError::Syntax { line: cause.line() })?;
        Ok(file.auths.into_iter().filter_map(|(name, login)| Some((name, login.auth?))).collect())
    }

    /// The narrowest one for a repository. A login for `HOST/PATH` serves only what is beneath that path.
    pub fn find(&self, host: &str, repository: &str) -> Option<&str> {
        let wanted = format!("{host}/{repository}/");
        let scopes = self.0.iter().map(|(name, login)| (scope(name), login.as_str()));
        let fitting = scopes.filter(|(scope, _)| wanted.starts_with(scope));
        fitting.max_by_key(|(scope, _)| scope.len()).map(|(_, login)| login)
    }
}

/// What the repositories that a login is for begin with. A URL stands for its whole host, as older clients write it.
fn scope(name: &str) -> String {
    let name = match name.split_once("://") {
        Some((_, rest)) => rest.split('/').next().unwrap_or_default(),
        None => name.trim_end_matches('/'),
    };
    if name == "index.docker.io" { "docker.io/".into() } else { format!("{name}/") }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = r#"{"auths": {"https://index.docker.io/v1/": {"auth": "hub"}, "host": {"auth": "whole"},
        "host/team": {"auth": "secret"}, "other/team": {"auth": "narrow"}, "helper": {}}}"#;

    #[test]
    fn a_login_serves_only_its_own_registry_and_path() {
        let logins = Logins::read(format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n")).as_bytes()).unwrap();
        for (host, repository, expected) in [
            ("docker.io", "library/a", Some("hub")),
            ("host", "team/a", Some("secret")),
            ("host", "teams/a", Some("whole")),
            ("host:5000", "a", None),
            ("other", "a", None),
            ("helper", "a", None),
        ] {
            assert_eq!(logins.find(host, repository), expected, "{host}/{repository}");
        }
    }

    #[test]
    fn a_damaged_file_of_logins_is_refused_without_quoting_it() {
        heddle_test_seeds::each(0..2000, |seed| {
            let (mut random, mut bytes) = (fastrand::Rng::with_seed(seed), SAMPLE.as_bytes().to_vec());
            let start = random.usize(..bytes.len());
            let end = bytes.len().min(start + random.usize(..12));
            bytes.splice(start..end, random.choice(*b"{}[]\":,/1\0\xff"));
            match Logins::read(&bytes[..]) {
                Ok(logins) => assert_eq!(logins.find("stranger", "a"), None),
                Err(cause) => assert!(!format!("{cause} {cause:?}").contains("secret")),
            }
        });
    }
}
