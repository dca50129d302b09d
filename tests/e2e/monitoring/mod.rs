//! What daemons tell Prometheus, supervisors and log collectors. Who may ask is in `tests/hadoop/access.rs`.

#[allow(dead_code)]
#[path = "../../hadoop/http.rs"]
mod http;
mod logs;
mod metrics;
mod probes;

pub use self::metrics::metric;
use crate::harness::{Daemon, eventually};

/// `http://host:port`, as the daemon has printed it.
fn root_of(daemon: &Daemon) -> String {
    eventually("the daemon serves HTTP", || {
        let stdout = daemon.process.stdout();
        Some(format!("http://{}", stdout.split_once("http://")?.1.split_once('\n')?.0))
    })
}

fn get(daemon: &Daemon, path: &str) -> http::Answer {
    http::get(&(root_of(daemon) + path))
}
