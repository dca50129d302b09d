//! The config reference is current, and has every key that anything reads.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use heddle_author::Subject;
use heddle_config::Config;
use heddle_runtime::trial::Inspection;

use crate::harness::{Cluster, Daemon, Sandbox};
use crate::{files_in, read, source};

const PAGE: &str = "docs/config-reference.md";

/// The first column of the page's tables.
pub fn documented() -> BTreeSet<String> {
    read(source(PAGE)).lines().filter_map(|line| Some(line.strip_prefix("| `")?.split_once('`')?.0.into())).collect()
}

/// The keys that real daemons ask for while they start and run a job, and those of the agent's bundled plugins.
pub static IN_USE: LazyLock<BTreeSet<String>> = LazyLock::new(|| &read_by_daemons() | &read_by_plugins());

fn read_by_daemons() -> BTreeSet<String> {
    let sandbox = Sandbox::new();
    let host = format!("127.{}.{}.{}", fastrand::u8(2..), fastrand::u8(..), fastrand::u8(1..255));
    let keys = [
        // As in a folder of Hadoop's, this alone tells the manager where to listen and the agent where to look.
        ("yarn.resourcemanager.hostname", &*host),
        ("yarn.nodemanager.webapp.address", "127.0.0.1:0"),
        ("yarn.nodemanager.resource.detect-hardware-capabilities", "true"),
        ("yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage", "100"),
        ("yarn.nodemanager.recovery.enabled", "true"),
        ("yarn.nodemanager.aux-services", "mapreduce_shuffle"),
        ("mapreduce.shuffle.port", "0"),
        ("yarn.nodemanager.node-labels.provider", "config"),
        ("yarn.nodemanager.node-attributes.provider", "script"),
        ("yarn.nodemanager.node-attributes.provider.script.path", "/bin/true"),
        ("yarn.node-labels.enabled", "true"),
        ("yarn.resource-types", "licences"),
        ("yarn.log-aggregation-enable", "true"),
        ("yarn.nodemanager.remote-app-log-dir", &sandbox.path("logs").display().to_string()),
    ];
    sandbox.write_keys("conf/yarn-site.xml", &keys);
    let [manager, agent] = ["manager", "agent"].map(|daemon| {
        let mut command = sandbox.command(&[daemon]);
        command.env("HEDDLE_LOG", "heddle_config=trace");
        Daemon::start(&sandbox, command, sandbox.path("conf"), sandbox.path(daemon))
    });
    assert_eq!(manager.address, format!("{host}:8035"));
    let cluster = Cluster { manager, sandbox };
    cluster.await_node(&agent.address, "RUNNING");
    cluster.heddle(&["run", "--", "true"]).success();
    cluster.heddle(&["queue", "refresh"]).success();
    let log = cluster.manager.process.stderr() + &agent.process.stderr();
    log.lines().filter_map(|line| Some(line.split_once("reads the key ")?.1.into())).collect()
}

/// The schedulers' keys have pages and tests of their own.
fn read_by_plugins() -> BTreeSet<String> {
    let (cache, mut keys) = (format!("{}/cache/heddle", env!("CARGO_TARGET_TMPDIR")), BTreeSet::new());
    let script = ("yarn.nodemanager.health-checker.script.path", "/bin/true");
    let config = Config::from_pairs([("heddle.plugins.cache-dir", &*cache), script]);
    for file in ["health", "executor"].into_iter().flat_map(|kind| files_in(&source("plugins/dist").join(kind))) {
        let Inspection { info, settings, .. } =
            Subject::load(config.clone(), &file, Vec::new()).unwrap().inspect().unwrap();
        let own = format!("heddle.plugins.{}.{}.settings.", info.kind, info.name);
        keys.extend(settings.into_iter().map(|key| if key.starts_with("yarn.") { key } else { format!("{own}{key}") }));
    }
    keys
}

/// The keys that the host's source spells out, which reaches those that are read only with Kerberos or ZooKeeper.
fn named_in_source() -> BTreeSet<String> {
    let is_key = |text: &&str| {
        ["yarn.", "heddle.", "hadoop.", "net.", "dfs.", "mapreduce."].iter().any(|start| text.starts_with(start))
            && text.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c))
            && !text.ends_with('.')
    };
    let mut keys = BTreeSet::new();
    for file in files_in(&source("host")) {
        if file.extension().is_some_and(|it| it == "rs") && file.iter().rev().take(4).any(|dir| dir == "src") {
            let code = read(file);
            let lines = code.lines().take_while(|line| *line != "#[cfg(test)]");
            let lines = lines.filter(|line| line.contains("KEY: &str") || line.contains("config."));
            keys.extend(lines.flat_map(|line| line.split('"').skip(1).step_by(2)).filter(is_key).map(String::from));
        }
    }
    keys
}

/// A word in capitals, or `*`, stands for one or more of the key's.
fn matches(pattern: &[&str], key: &[&str]) -> bool {
    match pattern {
        [] => key.is_empty(),
        [word, rest @ ..] if word.chars().all(|c| c.is_ascii_uppercase() || c == '*') => {
            (1..=key.len()).any(|taken| matches(rest, &key[taken..]))
        }
        [word, rest @ ..] => key.first() == Some(word) && matches(rest, &key[1..]),
    }
}

fn is_in(reference: &BTreeSet<String>, key: &str) -> bool {
    let key = Vec::from_iter(key.split('.'));
    // The row for any plugin's settings does not count for a bundled plugin's.
    let mut rows = reference.iter().filter(|row| !row.ends_with(".settings.*"));
    rows.any(|row| matches(&Vec::from_iter(row.split('.')), &key))
}

#[test]
fn the_page_is_what_the_command_prints() {
    let printed = Sandbox::new().heddle(&["config", "reference"]).success();
    assert!(printed == read(source(PAGE)), "{PAGE} is stale; run `cargo run -- config reference > {PAGE}`");
}

#[test]
fn the_reference_has_every_key_that_is_read() {
    let (reference, named) = (documented(), named_in_source());
    for known in ["yarn.admin.acl", "yarn.nodemanager.log-dirs", "yarn.nodemanager.health-checker.scripts"] {
        assert!(IN_USE.contains(known), "the test no longer sees that {known} is read");
    }
    assert!(named.contains("hadoop.rpc.protection") && !is_in(&reference, "yarn.nodemanager.no-such-key"));
    let missing = Vec::from_iter(IN_USE.union(&named).filter(|key| !is_in(&reference, key)));
    assert!(missing.is_empty(), "add these to host/cli/src/commands/config/keys.rs: {missing:#?}");
}
