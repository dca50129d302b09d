//! Owns the few Java system properties that Hadoop configs use as variables, with the values that a JVM would give.

use std::sync::LazyLock;
use std::{env, fs};

struct Account {
    name: String,
    home: String,
}

static ACCOUNT: LazyLock<Option<Account>> = LazyLock::new(own_account);

/// Like the JVM, this trusts the account database over the environment, and takes no notice of `TMPDIR`.
pub(crate) fn get(name: &str) -> Option<String> {
    let from_env = |variable| env::var(variable).ok().filter(|value| !value.is_empty());
    match name {
        "user.name" => {
            ACCOUNT.as_ref().map(|own| own.name.clone()).or_else(|| from_env("USER")).or_else(|| from_env("LOGNAME"))
        }
        "user.home" => ACCOUNT.as_ref().map(|own| own.home.clone()).or_else(|| from_env("HOME")),
        "java.io.tmpdir" => Some("/tmp".to_owned()),
        _ => None,
    }
}

fn own_account() -> Option<Account> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let own_id = status.lines().find_map(|line| line.strip_prefix("Uid:"))?.split_whitespace().next()?;
    fs::read_to_string("/etc/passwd").ok()?.lines().find_map(|line| match line.split(':').collect::<Vec<_>>()[..] {
        [name, _, id, _, _, home, ..] if id == own_id => Some(Account { name: name.into(), home: home.into() }),
        _ => None,
    })
}
