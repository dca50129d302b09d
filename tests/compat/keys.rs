//! The config reference is current, and has every key that anything reads. The table of Hadoop's keys calls obeyed
//! exactly those that are read.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use heddle_author::{Purpose, Subject};
use heddle_config::Config;
use heddle_runtime::trial::Inspection;
use heddle_test_support::{Cluster, Daemon, Keys, Process, Sandbox, files_in, own_host, read, source};

const PAGE: &str = "docs/config-reference.md";
/// One made-up key for `rm/localhost@EXAMPLE.ORG`, in MIT's format.
const KEYTAB: &[u8] =
    b"\x05\x02\0\0\0\x3b\0\x02\0\x0bEXAMPLE.ORG\0\x02rm\0\x09localhost\0\0\0\x01\0\0\0\0\x01\0\x11\0\x100123456789abcdef";

/// The first column of the page's tables.
pub fn documented() -> BTreeSet<String> {
    read(source(PAGE)).lines().filter_map(|line| Some(line.strip_prefix("| `")?.split_once('`')?.0.into())).collect()
}

/// The keys that real daemons ask for while they start and run a job, and those of the agent's bundled plugins.
pub static IN_USE: LazyLock<BTreeSet<String>> = LazyLock::new(|| &read_by_daemons() | &read_by_plugins());

fn read_by_daemons() -> BTreeSet<String> {
    let sandbox = Sandbox::new();
    let host = own_host();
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
        ("hadoop.http.header.X-Site", "test"),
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
    keys_in_log(&log).collect()
}

/// The schedulers' keys have pages and tests of their own.
fn read_by_plugins() -> BTreeSet<String> {
    let (cache, mut keys) = (format!("{}/cache/heddle", env!("CARGO_TARGET_TMPDIR")), BTreeSet::new());
    let script = ("yarn.nodemanager.health-checker.script.path", "/bin/true");
    let config = Config::from_pairs([("heddle.plugins.cache-dir", &*cache), script]);
    for file in ["health", "executor"].into_iter().flat_map(|kind| files_in(&source("plugins/dist").join(kind))) {
        let Inspection { info, settings, .. } =
            Subject::load(config.clone(), &file, Vec::new(), Purpose::Inspect).unwrap().inspect().unwrap();
        let own = format!("heddle.plugins.{}.{}.settings.", info.kind, info.name);
        keys.extend(settings.into_iter().map(|key| if key.starts_with("yarn.") { key } else { format!("{own}{key}") }));
    }
    keys
}

/// The keys that the daemons' readers ask for with the features on that the daemons above do not have.
fn read_by_check() -> BTreeSet<String> {
    let linux = "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor";
    let on_a_secured_site: Keys = &[
        ("heddle.security.credentials", "../keys/hosts/127.0.0.1"),
        ("hadoop.security.authentication", "kerberos"),
        ("yarn.resourcemanager.principal", "rm/localhost@EXAMPLE.ORG"),
        ("yarn.resourcemanager.keytab", "../keytab"),
        ("yarn.http.policy", "HTTPS_ONLY"),
        ("hadoop.security.authorization", "true"),
        ("hadoop.security.group.mapping", "org.apache.hadoop.security.CompositeGroupsMapping"),
        ("hadoop.security.group.mapping.providers", "a"),
        ("hadoop.security.group.mapping.provider.a", "org.apache.hadoop.security.RuleBasedLdapGroupsMapping"),
        ("hadoop.security.group.mapping.ldap.url", "ldaps://localhost"),
        ("hadoop.security.group.mapping.ldap.bind.user", "cn=a"),
        ("hadoop.security.group.mapping.ldap.bind.password", "b"),
        ("hadoop.security.group.mapping.ldap.ssl.truststore", "../keys/hosts/127.0.0.1/ca.pem"),
        ("hadoop.security.group.mapping.ldap.ssl.keystore", "../identity.pem"),
        ("yarn.nodemanager.container-executor.class", linux),
        ("yarn.nodemanager.runtime.linux.allowed-runtimes", "default,runc"),
        ("yarn.nodemanager.resource-plugins", "yarn.io/gpu"),
        ("yarn.nodemanager.node-labels.provider", "script"),
        ("yarn.nodemanager.node-labels.provider.script.path", "/bin/true"),
        ("yarn.nodemanager.node-attributes.provider", "config"),
        ("yarn.log-aggregation-enable", "true"),
        ("yarn.nodemanager.remote-app-log-dir", "s3a://logs/"),
        ("fs.s3a.access.key", "a"),
        ("fs.s3a.secret.key", "b"),
        ("fs.s3a.aws.credentials.provider", "org.apache.hadoop.fs.s3a.auth.AssumedRoleCredentialProvider"),
        ("fs.s3a.assumed.role.arn", "arn:aws:iam::1:role/a"),
        ("fs.s3a.proxy.host", "localhost"),
        ("fs.s3a.proxy.username", "a"),
    ];
    // Only a key that is set is handed to a plugin, which then says whether it has used it.
    let for_plugins: Keys = &[
        ("yarn.acl.reservation-enable", "true"),
        ("yarn.scheduler.capacity.root.queues", "default,plan"),
        ("yarn.scheduler.capacity.root.default.capacity", "50"),
        ("yarn.scheduler.capacity.root.plan.capacity", "50"),
        ("yarn.scheduler.capacity.root.plan.reservable", "true"),
        ("yarn.resourcemanager.reservation-system.enable", "true"),
        ("yarn.resourcemanager.reservation-system.max-periodicity", "86400000"),
        ("yarn.resourcemanager.scheduler.monitor.enable", "true"),
        (
            "yarn.resourcemanager.scheduler.monitor.policies",
            "org.apache.hadoop.yarn.server.resourcemanager.monitor.capacity.ProportionalCapacityPreemptionPolicy",
        ),
        ("yarn.scheduler.queue-placement-rules.app-name", "a:default"),
        ("yarn.workflow-id.tag-prefix", "flow:"),
    ];
    let sandbox = Sandbox::new();
    sandbox.heddle(&["admin", "credentials", "keys", "--host", "127.0.0.1"]).success();
    let pem = ["cert", "key"].map(|name| read(sandbox.path(format!("keys/hosts/127.0.0.1/{name}.pem"))));
    sandbox.write("keytab", KEYTAB);
    let realm = sandbox.write("krb5.conf", "[libdefaults]\ndefault_realm = EXAMPLE.ORG\n");
    sandbox.write("identity.pem", pem.concat());
    sandbox.write_keys("conf/yarn-site.xml", &[on_a_secured_site, for_plugins].concat());
    let mut check = sandbox.command(&["config", "check", "--json", "conf"]);
    check.env("KRB5_CONFIG", realm);
    let output = Process::spawn(&sandbox, check.env("HEDDLE_LOG", "heddle_config=trace")).wait();
    let asked = BTreeSet::from_iter(keys_in_log(&output.stderr));
    let report: serde_json::Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!(output.code, 0, "{report:#}");
    assert_eq!([&report["no_effect"], &report["warnings"]], [&serde_json::json!([]); 2]);
    asked.into_iter().chain(for_plugins.iter().map(|(key, _)| key.to_string())).collect()
}

fn keys_in_log(log: &str) -> impl Iterator<Item = String> {
    log.lines().filter_map(|line| Some(line.split_once("reads the key ")?.1.into()))
}

/// The keys that the host's source spells out, which reaches those that are read only with Kerberos or ZooKeeper.
fn named_in_source() -> BTreeSet<String> {
    let is_key = |text: &&str| {
        ["yarn.", "heddle.", "hadoop.", "net.", "dfs.", "fs.", "security.", "mapreduce."]
            .iter()
            .any(|start| text.starts_with(start))
            && text.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c))
            && !text.ends_with('.')
    };
    let mut keys = BTreeSet::new();
    let tables = source("host/cli/src/commands/config");
    for file in files_in(&source("host")).into_iter().filter(|file| !file.starts_with(&tables)) {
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

#[test]
fn the_table_calls_a_key_obeyed_exactly_if_it_is_read() {
    let are_read = &(&*IN_USE | &read_by_check()) | &named_in_source();
    let is_read = |row: &str| {
        let row = Vec::from_iter(row.split('.'));
        are_read.iter().any(|key| matches(&row, &Vec::from_iter(key.split('.'))))
    };
    let table = Sandbox::new().heddle(&["config", "hadoop-keys"]).success();
    let (mut is_obeyed, mut obeyed_count, mut wrong) = (false, 0, Vec::new());
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let row = line.split(' ').next().unwrap();
        if row.starts_with('[') {
            is_obeyed = row.starts_with("[obeyed");
        } else if !row.starts_with("container-executor.cfg") {
            obeyed_count += usize::from(is_obeyed);
            if (is_obeyed && !is_read(row)) || (!is_obeyed && are_read.contains(row)) {
                wrong.push(format!(
                    "{row} is {}",
                    if is_obeyed { "obeyed, but not read" } else { "read, but not obeyed" }
                ));
            }
        }
    }
    assert!(obeyed_count > 250 && wrong.is_empty(), "of {obeyed_count} obeyed keys: {wrong:#?}");
}
