//! Reads real config folders, as the manager does.

use std::fmt::Debug;
use std::process::Command;

use heddle_config::{Config, Error};
use heddle_core::machine::NodeState;
use heddle_core::{Amounts, LabelSource, MAX_AMOUNT, ResourceType, Resources, Settings};
use heddle_site::{Groups, dynamic_sizes, host_lists, label_mapping, own_user, settings};
use tempfile::TempDir;

const INCLUDE: &str = "yarn.resourcemanager.nodes.include-path";
const EXCLUDE: &str = "yarn.resourcemanager.nodes.exclude-path";
const MAPPING: &str = "heddle.node-labels.mapping-file";
const STATIC_GROUPS: &str = "hadoop.user.group.static.mapping.overrides";

/// Turns lines of `key=value` into Hadoop's XML. `rm.` at the start stands for `yarn.resourcemanager.`.
fn xml(lines: &str) -> String {
    let property = |(key, value): (&str, &str)| {
        let key = key.strip_prefix("rm.").map_or(key.into(), |rest| format!("yarn.resourcemanager.{rest}"));
        format!("<property><name>{key}</name><value>{value}</value></property>\n")
    };
    let properties: String = lines.lines().filter_map(|line| line.trim_start().split_once('=')).map(property).collect();
    format!("<configuration>\n{properties}</configuration>")
}

fn folder(keys: &str, files: &[(&str, &str)]) -> (TempDir, Config) {
    let dir = TempDir::new().unwrap();
    for (name, text) in files.iter().chain([&("yarn-site.xml", &*xml(keys))]) {
        std::fs::write(dir.path().join(name), text).unwrap();
    }
    let config = Config::load(dir.path()).unwrap();
    (dir, config)
}

fn read(keys: &str) -> Result<Settings, Error> {
    settings(&folder(keys, &[]).1)
}

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T, Error>, parts: &[&str]) {
    let text = result.unwrap_err().to_string();
    for part in parts {
        assert!(text.contains(part), "{text:?} lacks {part:?}");
    }
}

#[test]
fn the_defaults_are_yarns() {
    let read = read("").unwrap();
    assert_eq!(format!("{read:?}"), format!("{:?}", Settings::default()));
    assert_eq!([read.node_expiry_ms, read.master_expiry_ms, read.container_expiry_ms], [600_000; 3]);
    assert_eq!((read.heartbeat_ms, read.drain_timeout_s, read.untracked_timeout_ms), (1000, 3600, 60_000));
    assert_eq!((read.default_attempts, read.max_attempts, read.max_finished_apps), (2, 2, 1000));
    assert_eq!(
        [read.resources.minimum(), read.resources.maximum()],
        [Resources::new(1024, 1), Resources::new(8192, 4)]
    );
}

#[test]
fn each_key_sets_its_own_field() {
    let keys = "rm.nodemanagers.heartbeat-interval-ms=11
        yarn.nm.liveness-monitor.expiry-interval-ms=12
        rm.nodemanager.minimum.version=3.5.0
        rm.opportunistic-container-allocation.enabled=true
        rm.nm-container-queuing.max-queue-length=13
        rm.nodemanager-graceful-decommission-timeout-secs=-1
        rm.node-removal-untracked.timeout-ms=14
        rm.enable-node-untracked-without-include-path=TRUE
        rm.node-removal-untracked.node-selective-states-to-remove=DECOMMISSIONED, shutdown
        yarn.node-labels.enabled=true
        yarn.node-labels.configuration-type=distributed
        yarn.node-labels.am.default-node-label-expression= core
        yarn.am.liveness-monitor.expiry-interval-ms=15m
        rm.rm.container-allocation.expiry-interval-ms=16
        rm.am.max-attempts=3
        rm.am.global.max-attempts=17
        rm.am-scheduling.node-blacklisting-disable-threshold=0.5f
        rm.max-completed-applications=18
        yarn.cluster.max-application-priority=19
        rm.application.max-tags=20
        rm.application.max-tag.length=21
        yarn.app.attempt.diagnostics.limit.kc=22
        yarn.acl.enable=true
        yarn.admin.acl= admins
        heddle.preemption.min-notice-ms=23
        heddle.preemption.max-per-second=24
        heddle.health.max-unhealthy-percent=27
        heddle.health.unlimited-checks=gpus, none
        heddle.fit.max-verdicts=28
        heddle.past-usage.interval-ms=126
        heddle.past-usage.half-life-ms=2h
        yarn.scheduler.capacity.application.fail-fast=false
        rm.work-preserving-recovery.scheduling-wait-ms=25";
    let expected = Settings {
        resources: Default::default(),
        recovery_wait_ms: 25,
        max_unhealthy_percent: 27,
        unlimited_checks: vec!["gpus".into()],
        max_verdicts: 28,
        application_fail_fast: false,
        heartbeat_ms: 11,
        node_expiry_ms: 12,
        min_agent_version: vec![3, 5],
        queuing_limit: 13,
        drain_timeout_s: -1,
        untracked_timeout_ms: 14,
        untracked_without_include: true,
        untracked_states: vec![NodeState::Decommissioned, NodeState::Shutdown],
        label_source: LabelSource::Agents,
        master_partition: Some("core".into()),
        master_expiry_ms: 900_000,
        container_expiry_ms: 16,
        default_attempts: 3,
        max_attempts: 17,
        master_blacklist_fraction: 0.5,
        max_finished_apps: 18,
        max_priority: 19,
        max_tags: 20,
        max_tag_bytes: 21,
        max_diagnostics_bytes: 22 * 1024,
        acls: true,
        // The space in front makes it a group.
        admin_acl: " admins".into(),
        daemon_users: Vec::new(),
        filters_lists: false,
        min_preemption_notice_ms: 23,
        max_preemptions_per_s: 24,
        usage_interval_ms: 126,
        usage_half_life_ms: 7_200_000,
    };
    assert_eq!(format!("{:#?}", read(keys).unwrap()), format!("{expected:#?}"));
}

#[test]
fn some_keys_depend_on_others() {
    assert_eq!(read("rm.am.max-attempts=5").unwrap().max_attempts, 5);
    assert_eq!(read("rm.am-scheduling.node-blacklisting-enabled=false").unwrap().master_blacklist_fraction, 0.0);
    assert_eq!(read("rm.nm-container-queuing.max-queue-length=9").unwrap().queuing_limit, 0);
    assert_eq!(read("yarn.node-labels.am.default-node-label-expression=core").unwrap().master_partition, None);
    for (enabled, kind, source) in [
        (false, "distributed", LabelSource::Nobody),
        (true, "", LabelSource::Admins),
        (true, "Delegated-Centralized", LabelSource::Mapping),
    ] {
        let keys = format!("yarn.node-labels.enabled={enabled}\nyarn.node-labels.configuration-type={kind}");
        assert_eq!(read(&keys).unwrap().label_source, source);
    }
}

#[test]
fn the_oldest_agent_may_be_any_or_the_managers_own() {
    let oldest = |text| read(&format!("rm.nodemanager.minimum.version={text}")).unwrap().min_agent_version;
    assert_eq!(oldest("NONE"), [0; 0]);
    assert_eq!(oldest("EqualToRM"), Settings::version_numbers(env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_bad_setting_is_refused_with_its_file_key_and_cause() {
    for (line, cause) in [
        ("rm.nodemanagers.heartbeat-interval-ms=0", "not \"0\""),
        ("rm.nodemanagers.heartbeat-interval-ms=5000000000", "too large"),
        ("yarn.nm.liveness-monitor.expiry-interval-ms=999", "heartbeat-interval-ms, 1000"),
        ("yarn.am.liveness-monitor.expiry-interval-ms=0s", "0s"),
        ("yarn.am.liveness-monitor.expiry-interval-ms=soon", "soon"),
        ("rm.am.max-attempts=-1", "-1"),
        ("rm.am-scheduling.node-blacklisting-disable-threshold=20", "20"),
        ("rm.nodemanager.minimum.version=latest", "NONE, EqualToRM or a version"),
        ("rm.node-removal-untracked.node-selective-states-to-remove=GONE", "no state of a node"),
        ("yarn.node-labels.configuration-type=central", "expected centralized"),
        ("yarn.scheduler.minimum-allocation-mb=0", "above 0"),
        ("yarn.scheduler.minimum-allocation-vcores=-1", "-1"),
        ("yarn.scheduler.maximum-allocation-mb=512", "below the minimum, 1024"),
        ("yarn.resource-types=vcores", "always there"),
        ("yarn.resource-types=a b", "commas"),
        ("yarn.resource-types=a,b,c,d,e,f,g", "at most 6"),
        ("yarn.resource-types.disk.units=GB\nyarn.resource-types=disk", "GB"),
    ] {
        let key = line.split('=').next().unwrap().trim_start_matches("rm.");
        assert_refused(read(line), &["yarn-site.xml:2", key, cause]);
    }
}

#[test]
fn resource_types_have_their_units_and_bounds() {
    let types = xml("yarn.resource-types=yarn.io/gpu, disk, disk
        yarn.resource-types.disk.units=Gi
        yarn.resource-types.disk.minimum-allocation=2
        yarn.resource-types.disk.maximum-allocation=1Ti
        yarn.resource-types.memory-mb.maximum-allocation=64Gi");
    let keys = "yarn.scheduler.minimum-allocation-mb=256
        yarn.scheduler.maximum-allocation-mb=4096
        yarn.scheduler.maximum-allocation-vcores=16";
    let read = settings(&folder(keys, &[("resource-types.xml", &types)]).1).unwrap();
    let expected = [
        ("memory-mb", "Mi", 256, 65536),
        ("vcores", "", 1, 16),
        ("yarn.io/gpu", "", 0, MAX_AMOUNT),
        ("disk", "Gi", 2, 1024),
    ];
    let expected = expected.map(|(name, unit, minimum, maximum)| ResourceType {
        name: name.into(),
        unit: unit.into(),
        minimum,
        maximum,
    });
    assert_eq!(read.resources.0, expected);
}

#[test]
fn host_lists_are_text_or_xml_with_timeouts() {
    let exclude = "<hosts><host><name>n2</name></host><host><name>n3,n4:1</name><timeout>-1</timeout></host></hosts>";
    let files = [("in", "\u{feff}n1 n2 # n9\r\n\r\n 192.0.2.7\r\n"), ("out.xml", exclude)];
    let (_dir, config) = folder(&format!("{INCLUDE}=in\n{EXCLUDE}=out.xml"), &files);
    let lists = host_lists(&config).unwrap();
    assert_eq!(lists.include, Some(["n1", "n2", "192.0.2.7"].map(String::from).into()));
    assert_eq!(lists.exclude, [("n2".into(), None), ("n3".into(), Some(-1)), ("n4:1".into(), Some(-1))].into());
}

#[test]
fn an_empty_include_list_differs_from_none() {
    for (path, expected) in [("", None), ("in", Some([].into()))] {
        let (_dir, config) = folder(&format!("{INCLUDE}={path}"), &[("in", "# nobody yet")]);
        assert_eq!(host_lists(&config).unwrap().include, expected);
    }
}

#[test]
fn a_missing_or_bad_host_list_is_refused() {
    for (key, path, place) in
        [(INCLUDE, "missing", "missing"), (EXCLUDE, "missing", "missing"), (EXCLUDE, "bad", "bad:2")]
    {
        let (_dir, config) = folder(&format!("{key}={path}"), &[("bad", "n1\nn2,n3")]);
        assert_refused(host_lists(&config), &[key, place]);
    }
}

#[test]
fn dynamic_sizes_come_from_their_own_file_with_yarns_defaults() {
    assert_eq!(dynamic_sizes(&folder("", &[]).1, &mut Vec::new()), Ok(Vec::new()));
    let file = xml("yarn.resource.dynamic.nodes=n1.example.com:8041, n2:8041
        yarn.resource.dynamic.n1.example.com:8041.memory=4096
        yarn.resource.dynamic.n1.example.com:8041.vcores=2
        yarn.resource.dynamic.n1.example.com:8041.overcommittimeout=500");
    let (_dir, config) = folder("", &[("dynamic-resources.xml", &file)]);
    let expected = vec![
        ("n1.example.com:8041".parse().unwrap(), Amounts::new(4096, 2), Some(500)),
        ("n2:8041".parse().unwrap(), Amounts::new(8192, 8), None),
    ];
    assert_eq!(dynamic_sizes(&config, &mut Vec::new()), Ok(expected));
}

#[test]
fn a_bad_dynamic_size_is_refused() {
    for (nodes, memory, key) in [("n1", "1024", "nodes"), ("n1:1", "0", "n1:1.memory"), ("n1:1", "4g", "n1:1.memory")] {
        let file = xml(&format!("yarn.resource.dynamic.nodes={nodes}\nyarn.resource.dynamic.n1:1.memory={memory}"));
        let (_dir, config) = folder("", &[("dynamic-resources.xml", &file)]);
        assert_refused(
            dynamic_sizes(&config, &mut Vec::new()),
            &["dynamic-resources.xml", &format!("yarn.resource.dynamic.{key}")],
        );
    }
}

#[test]
fn a_label_mapping_names_hosts_and_nodes_and_is_read_afresh() {
    let (dir, config) =
        folder(&format!("{MAPPING}=labels"), &[("labels", "n1 old\r\nn1 gpu # the last\r\nn2:1\tspot")]);
    let expected = [("n1", "gpu"), ("n2:1", "spot")].map(|(name, label)| (name.parse().unwrap(), label.into()));
    assert_eq!(label_mapping(&config), Ok(expected.into()));
    for (text, cause) in [("n1 gpu\nn2", "labels:2"), ("-n1 gpu", "-n1")] {
        std::fs::write(dir.path().join("labels"), text).unwrap();
        assert_refused(label_mapping(&config), &[MAPPING, cause]);
    }
    assert_refused(label_mapping(&folder("", &[]).1), &[MAPPING, "must be set"]);
}

#[test]
fn the_static_mapping_gives_groups_with_no_lookup() {
    let groups = Groups::read(&folder(&format!("{STATIC_GROUPS}=alice=etl, ops; root=;"), &[]).1).unwrap();
    assert_eq!(groups.known("alice").unwrap().groups, ["etl", "ops"]);
    assert_eq!(groups.caller("root").groups, [""; 0]);
    for bad in ["=etl", "alice=etl,bob=ops"] {
        assert_refused(
            Groups::read(&folder(&format!("{STATIC_GROUPS}={bad}"), &[]).1).map(drop),
            &[STATIC_GROUPS, bad],
        );
    }
}

#[test]
fn other_users_groups_come_from_the_system_and_are_cached() {
    let groups = Groups::read(&folder("hadoop.security.groups.cache.secs=86400", &[]).1).unwrap();
    let id = |args: &[&str]| String::from_utf8(Command::new("id").args(args).output().unwrap().stdout).unwrap();
    assert_eq!(groups.known("root"), None);
    let root = groups.caller("root");
    assert_eq!(root.groups[0], id(&["-gn", "root"]).trim());
    assert_eq!(groups.known("root"), Some(root));
    assert_eq!(groups.caller("no such\0user").groups, [""; 0]);
    // For a user with no name, `id` prints the number.
    assert_eq!(own_user().unwrap_or_else(|| id(&["-u"]).trim().into()), id(&["-un"]).trim());

    let uncached = Groups::read(&folder("hadoop.security.groups.cache.secs=0", &[]).1).unwrap();
    uncached.caller("root");
    assert_eq!(uncached.known("root"), None);
}
