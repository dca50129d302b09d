//! How a daemon learns who calls: by a certificate, a bearer token or Kerberos. What a caller may then do is for
//! `heddle_core`'s ACLs. It opens no socket. `docs/security.md` is the operator's view.

mod bearer;
mod gss;
pub mod issue;
mod kerberos;
mod proxy_users;
mod rules;
mod tls;

use std::path::Path;
use std::sync::Arc;

use heddle_config::{Config, Error};

pub use gss::Context;
pub use kerberos::{Daemon, Kerberos, Principal};
pub use proxy_users::ProxyUsers;
pub use rules::Rules;
pub use tls::{Certificate, Tls};

/// Names a folder of credentials. With it, no caller is taken at its word.
pub const CREDENTIALS_KEY: &str = "heddle.security.credentials";

/// The files of such a folder.
const AUTHORITY_FILE: &str = "ca.pem";
const CERTIFICATE_FILE: &str = "cert.pem";
const KEY_FILE: &str = "key.pem";
const TOKEN_KEYS_FILE: &str = "token-keys";

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_USER_BYTES: usize = 255;

/// A daemon's means of authentication. Cheap to clone. The default has none.
#[derive(Clone, Default)]
pub struct Security(Option<Arc<Means>>);

struct Means {
    tls: Tls,
    bearers: bearer::Verifier,
    kerberos: Option<Arc<Kerberos>>,
}

impl Security {
    /// Reads the files that `config` names, and checks that they go together.
    pub fn read(config: &Config, daemon: Daemon) -> Result<Security, Error> {
        let Some(folder) = config.path(CREDENTIALS_KEY) else {
            if kerberos::is_wanted(config)? {
                let cause =
                    "Kerberos does not cover Heddle's own port, so set this too; see `heddle admin credentials`";
                return Err(config.error(CREDENTIALS_KEY, cause));
            }
            return Ok(Security(None));
        };
        let refuse = |cause: anyhow::Error| config.error(CREDENTIALS_KEY, format!("{cause:#}"));
        let tls = Tls::load(&folder).map_err(refuse)?;
        let bearers = bearer::Verifier::load(&folder, config.list("heddle.security.revoked-tokens")).map_err(refuse)?;
        let kerberos = Kerberos::read(config, daemon)?.map(Arc::new);
        Ok(Security(Some(Arc::new(Means { tls, bearers, kerberos }))))
    }

    /// Whether callers must prove who they are.
    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    pub fn tls(&self) -> Option<&Tls> {
        self.0.as_ref().map(|means| &means.tls)
    }

    pub fn kerberos(&self) -> Option<&Arc<Kerberos>> {
        self.0.as_ref()?.kerberos.as_ref()
    }

    /// The user that a bearer token stands for, or why it is refused.
    pub fn bearer(&self, token: &str, now_ms: u64) -> Result<String, String> {
        self.0.as_ref().ok_or("this daemon takes no bearer tokens")?.bearers.verify(token, now_ms / 1000)
    }
}

/// Whether `name` is safe to print, and to use as one component of a path.
pub fn is_user_name(name: &str) -> bool {
    name.len() <= MAX_USER_BYTES && name.chars().any(|c| c != '.') && !name.chars().any(|c| c == '/' || c.is_control())
}

/// Without the BOM, the CRs and the spaces around its lines that an editor or a paste may have left.
fn read_text(path: &Path) -> anyhow::Result<String> {
    use anyhow::Context;
    use std::io::Read;

    let mut text = String::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_string(&mut text));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').lines().flat_map(|line| [line.trim(), "\n"]).collect())
}
