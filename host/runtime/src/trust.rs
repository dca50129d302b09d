//! Which components an operator lets in. One that is not let in is never compiled.

use heddle_config::{Config, Error};
use minisign_verify::{PublicKey, Signature};

const DIGESTS_KEY: &str = "heddle.plugins.trusted-digests";
const KEYS_KEY: &str = "heddle.plugins.trusted-keys";

/// With neither digests nor keys, every component is trusted.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Trust {
    digests: Vec<String>,
    keys: Vec<PublicKey>,
}

impl Trust {
    pub fn read(config: &Config) -> Result<Trust, Error> {
        let digest = |text: &String| match text.trim_start_matches("sha256:").to_ascii_lowercase() {
            hex if hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()) => Ok(hex),
            _ => Err(config.error(DIGESTS_KEY, format!("{text:?} is not a SHA-256 digest of 64 hexadecimal digits"))),
        };
        let key = |text: &String| {
            let cause = || format!("{text:?} is not a Minisign public key, which is the last line of a .pub file");
            PublicKey::from_base64(text).map_err(|_| config.error(KEYS_KEY, cause()))
        };
        Ok(Trust {
            digests: config.list(DIGESTS_KEY).iter().map(digest).collect::<Result<_, _>>()?,
            keys: config.list(KEYS_KEY).iter().map(key).collect::<Result<_, _>>()?,
        })
    }

    /// `signature` is the text of a `.minisig` file, or empty.
    pub fn check(&self, bytes: &[u8], digest: &str, signature: &str) -> Result<(), String> {
        if *self == Trust::default() || self.digests.iter().any(|trusted| trusted == digest) {
            return Ok(());
        }
        if self.keys.is_empty() {
            return Err(format!("its digest {digest} is not in {DIGESTS_KEY}"));
        }
        if signature.is_empty() {
            return Err(format!("it has no .minisig file beside it, and {KEYS_KEY} requires a signature"));
        }
        let lines: Vec<_> = signature.trim_start_matches('\u{feff}').trim().lines().collect();
        let signature = Signature::decode(&lines.join("\n")).map_err(|_| "its .minisig file is not a signature")?;
        match self.keys.iter().any(|key| key.verify(bytes, &signature, false).is_ok()) {
            true => Ok(()),
            false => Err(format!("its signature is not that of this file by any key in {KEYS_KEY}")),
        }
    }
}
