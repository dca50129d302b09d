//! Owns the name under which this process calls.

use std::{env, fs};

/// `HADOOP_USER_NAME`, as for Hadoop's clients, or else the system's name for us.
pub(crate) fn current() -> String {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let uid = rustix::process::geteuid().as_raw().to_string();
    // A directory service's users are not in the file, but logging in sets the variables.
    variable("HADOOP_USER_NAME")
        .or_else(|| name_in_passwd(&uid))
        .or_else(|| variable("USER"))
        .or_else(|| variable("LOGNAME"))
        .unwrap_or(uid)
}

fn name_in_passwd(uid: &str) -> Option<String> {
    String::from_utf8_lossy(&fs::read("/etc/passwd").ok()?).lines().find_map(|line| {
        let mut fields = line.split(':');
        let name = fields.next()?;
        (fields.nth(1)? == uid).then(|| name.to_owned())
    })
}
