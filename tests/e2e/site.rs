//! What the manager does with a site's own files and scripts, and how it outlasts a pause.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::thread;
use std::time::Duration;

use heddle_test_support::{Cluster, Daemon, Keys, Process, Sandbox, Signal, until};
use serde_json::{Value, json};

const INCLUDE_KEY: &str = "yarn.resourcemanager.nodes.include-path";
const EXCLUDE_KEY: &str = "yarn.resourcemanager.nodes.exclude-path";

/// A manager whose config folder also has these files, which are executable.
#[track_caller]
fn start_with(files: &[(&str, &str)], keys: Keys) -> Cluster {
    let sandbox = Sandbox::new();
    for (name, content) in files {
        let path = sandbox.write(format!("manager/{name}"), content);
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }
    Cluster::start_in(sandbox, keys)
}

/// Starts an agent at `address`, and does not wait for it to register. Each of 127.0.0.x is a host of its own.
#[track_caller]
fn agent_at(cluster: &Cluster, address: &str) -> Daemon {
    cluster.start_agent(cluster.sandbox.fresh_path("agent"), &[("yarn.nodemanager.address", address)])
}

/// The node, once it is RUNNING.
#[track_caller]
fn joined(cluster: &Cluster, agent: &Daemon) -> Value {
    cluster.await_node(&agent.address, "RUNNING");
    cluster.node(&agent.address)
}

#[track_caller]
fn assert_turned_away(agent: Daemon, key: &str) {
    let output = agent.process.wait();
    assert!(output.code == 1 && output.stderr.lines().last().unwrap().contains(key), "{output:?}");
}

#[test]
fn a_table_gives_racks_by_name_or_address() {
    let table = "# host rack\n127.0.0.1 /east/1\n127.0.0.2\t/west\n";
    let cluster = start_with(&[("racks", table)], &[("net.topology.table.file.name", "racks")]);
    for (address, rack) in [("localhost:0", "/east/1"), ("127.0.0.2:0", "/west"), ("127.0.0.3:0", "/default-rack")] {
        assert_eq!(joined(&cluster, &agent_at(&cluster, address))["rack"], rack, "{address}");
    }
    cluster.sandbox.write("manager/racks", "127.0.0.3 /north\n");
    cluster.heddle(&["admin", "refresh-nodes"]).success();
    assert_eq!(joined(&cluster, &agent_at(&cluster, "127.0.0.3:0"))["rack"], "/north");
}

#[test]
fn a_script_gives_racks_once_for_each_host_and_its_failures_give_the_default() {
    let script = "#!/bin/sh
        echo $1 >>calls
        case $1 in
            *.1) echo /east ;;
            *.2) echo /west; echo 'the inventory is down' >&2; exit 3 ;;
            *.3) echo no rack ;;
            *.4) exec yes /south ;;
        esac";
    let cluster = start_with(&[("racks.sh", script)], &[("net.topology.script.file.name", "racks.sh")]);
    for _ in 0..2 {
        assert_eq!(joined(&cluster, &agent_at(&cluster, "127.0.0.1:0"))["rack"], "/east");
    }
    assert_eq!(fs::read_to_string(cluster.sandbox.path("calls")).unwrap(), "127.0.0.1\n");
    for (host, cause) in [("127.0.0.2", "status: 3"), ("127.0.0.3", "no rack"), ("127.0.0.4", "one rack")] {
        assert_eq!(joined(&cluster, &agent_at(&cluster, &format!("{host}:0")))["rack"], "/default-rack");
        let log = cluster.manager.process.stderr();
        assert!(log.lines().any(|line| [host, "racks.sh", cause].iter().all(|word| line.contains(word))), "{log}");
    }
    assert!(cluster.manager.process.stderr().contains("the inventory is down"));
}

#[test]
fn a_script_that_hangs_holds_up_only_its_own_node_and_is_ended() {
    let script = "#!/bin/sh\nif [ $1 = 127.0.0.2 ]; then touch asked; sleep 600; fi\necho /east\n";
    let cluster = start_with(&[("racks.sh", script)], &[("net.topology.script.file.name", "racks.sh")]);
    let slow = agent_at(&cluster, "127.0.0.2:0");
    until("the script hangs", || cluster.sandbox.path("asked").exists());
    let quick = agent_at(&cluster, "127.0.0.1:0");
    assert_eq!(joined(&cluster, &quick)["rack"], "/east");
    assert_eq!(joined(&cluster, &slow)["rack"], "/default-rack");

    let log = cluster.manager.process.stderr();
    let place = |words: &str| log.find(words).unwrap_or_else(|| panic!("no {words:?} in {log}"));
    assert!(place(&quick.address) < place("did not end within"), "{log}");
    until("only the daemons are left", || cluster.sandbox.processes().len() == 3);
}

#[test]
fn host_lists_admit_and_remove_nodes_in_either_form() {
    let as_text: fn(&[&str]) -> String = |hosts| format!("# our hosts\r\n{}", hosts.join("\r\n"));
    let as_xml = |hosts: &[&str]| format!("<hosts><host><name>{}</name></host></hosts>", hosts.join(", "));
    for (include, exclude, list) in [("in", "out", as_text), ("in.xml", "out.xml", as_xml)] {
        let files = [(include, &*list(&["127.0.0.1", "127.0.0.2"])), (exclude, &list(&["127.0.0.2"]))];
        let cluster = start_with(&files, &[(INCLUDE_KEY, include), (EXCLUDE_KEY, exclude)]);
        let first = agent_at(&cluster, "localhost:0");
        joined(&cluster, &first);
        assert_turned_away(agent_at(&cluster, "127.0.0.2:0"), EXCLUDE_KEY);
        assert_turned_away(agent_at(&cluster, "127.0.0.3:0"), INCLUDE_KEY);

        cluster.sandbox.write(format!("manager/{include}"), list(&["127.0.0.1", "127.0.0.2", "127.0.0.3"]));
        cluster.sandbox.write(format!("manager/{exclude}"), list(&["127.0.0.1"]));
        cluster.heddle(&["admin", "refresh-nodes"]).success();
        assert_eq!(cluster.node(&first.address)["state"], "DECOMMISSIONED");
        assert_turned_away(first, EXCLUDE_KEY);
        for address in ["127.0.0.2:0", "127.0.0.3:0"] {
            joined(&cluster, &agent_at(&cluster, address));
        }
    }
}

#[test]
fn an_xml_exclude_list_times_each_drain_and_a_broken_one_changes_nothing() {
    let cluster = start_with(&[("out.xml", "<hosts/>")], &[(EXCLUDE_KEY, "out.xml")]);
    let agent = cluster.add_agent(&[]);
    cluster.heddle(&["app", "submit", "sleep", "600"]).success();
    until("the node is busy", || cluster.running_containers().len() == 1);
    let refresh = |hosts: &str| {
        cluster.sandbox.write("manager/out.xml", format!("<hosts>\n{hosts}</hosts>"));
        cluster.heddle(&["admin", "refresh-nodes", "--drain", "--timeout", "1h"])
    };
    let host = |timeout| format!("<host><name>127.0.0.1</name><timeout>{timeout}</timeout></host>");
    let state = || ["state", "drain_deadline"].map(|field| cluster.node(&agent.address)[field].clone());

    refresh(&host("-1")).success();
    assert_eq!(state(), [json!("DECOMMISSIONING"), Value::Null]);
    let refusal = refresh(&host("soon")).refusal();
    assert!(refusal.contains("out.xml:2") && refusal.contains("soon"), "{refusal}");
    assert_eq!(state()[0], "DECOMMISSIONING");
    refresh("").success();
    assert_eq!(state()[0], "RUNNING");
    refresh(&host("1")).success();
    cluster.await_node(&agent.address, "DECOMMISSIONED");
}

#[test]
fn dynamic_sizes_outlast_the_agent_and_evict_after_their_timeout() {
    let cluster = Cluster::start(&[]);
    let agent = agent_at(&cluster, "127.0.0.9:0");
    let id = &agent.address.clone();
    let refresh = |keys: Keys| {
        let keys = keys.iter().map(|(name, value)| (format!("yarn.resource.dynamic.{id}.{name}"), *value));
        let keys: Vec<_> = keys.chain([("yarn.resource.dynamic.nodes".into(), id.as_str())]).collect();
        let keys: Vec<_> = keys.iter().map(|(key, value)| (key.as_str(), *value)).collect();
        cluster.sandbox.write_keys("manager/dynamic-resources.xml", &keys);
        cluster.heddle(&["admin", "refresh-resources"])
    };
    let _job = cluster.spawn(&["run", "-n", "3", "sleep", "600"]);
    until("the tasks run", || cluster.running_containers().len() == 3);

    refresh(&[("memory", "2048"), ("overcommittimeout", "0")]).success();
    until("one task has gone", || cluster.node(id)["containers"] == 2);
    let refusal = refresh(&[("memory", "plenty")]).refusal();
    assert!(refusal.contains("dynamic-resources.xml:2") && refusal.contains("plenty"), "{refusal}");

    drop(agent);
    cluster.await_node(id, "SHUTDOWN");
    assert_eq!(joined(&cluster, &agent_at(&cluster, id))["size"]["memory_mb"], 2048);

    let misspelt = refresh(&[("memroy", "1024")]);
    assert!(misspelt.stderr.contains(&format!("did you mean yarn.resource.dynamic.{id}.memory?")), "{misspelt:?}");
}

#[test]
fn the_label_mapping_is_polled_and_a_broken_one_changes_nothing() {
    let keys = [
        ("yarn.node-labels.enabled", "true"),
        ("yarn.node-labels.configuration-type", "delegated-centralized"),
        ("yarn.resourcemanager.node-labels.provider.fetch-interval-ms", "100"),
        ("heddle.node-labels.mapping-file", "maps/labels"),
    ];
    let cluster = start_with(&[("maps/labels", "127.0.0.1 ssd\n")], &keys);
    for label in ["ssd", "gpu"] {
        cluster.heddle(&["admin", "add-label", label]).success();
    }
    let agent = cluster.add_agent(&[]);
    let label = || cluster.node(&agent.address)["partition"].clone();
    assert_eq!(label(), "ssd");
    assert!(cluster.heddle(&["node", "label", &agent.address, "gpu"]).refusal().contains(keys[1].0));

    cluster.sandbox.write("manager/maps/labels", format!("127.0.0.1 ssd\n{} gpu\n", agent.address));
    until("the node's own row is taken up", || label() == "gpu");
    cluster.sandbox.write("manager/maps/labels", "\n127.0.0.1\n");
    until("the manager has met the broken file", || cluster.manager.process.stderr().contains("labels:2"));
    assert_eq!(label(), "gpu");
    cluster.sandbox.write("manager/maps/labels", "");
    until("the label is gone", || label() == "");
}

#[test]
fn only_admins_change_the_cluster() {
    let cluster = Cluster::start(&[
        ("yarn.admin.acl", "ann ops"),
        ("hadoop.user.group.static.mapping.overrides", "bob=staff,ops;eve=staff"),
        ("yarn.node-labels.enabled", "true"),
    ]);
    let agent = cluster.add_agent(&[]);
    let id = agent.address.as_str();
    let heddle = |user, args: &[&str]| {
        Process::spawn(&cluster.sandbox, cluster.command(args).env("HADOOP_USER_NAME", user)).wait()
    };
    for args in [
        &["admin", "audit"][..],
        &["admin", "refresh-nodes"],
        &["admin", "refresh-resources"],
        &["queue", "refresh"],
        &["admin", "add-label", "ssd"],
        &["node", "label", id, "ssd"],
        &["admin", "remove-label", "ssd"],
        &["node", "attribute", id, "os=linux"],
        &["node", "resize", id, "--vcores", "2"],
        &["node", "recommission", id],
        &["node", "decommission", id],
    ] {
        let refusal = heddle("eve", args).refusal();
        assert!(refusal.contains("eve is not in yarn.admin.acl"), "{args:?}: {refusal}");
        assert_eq!(heddle("eve", &["node", "status", id, "--json"]).json()["state"], "RUNNING");
        heddle("bob", args).success();
    }
    heddle("ann", &["admin", "audit"]).success();
    // So is the user that the manager runs as.
    cluster.heddle(&["admin", "audit"]).success();
}

#[test]
fn a_file_that_is_empty_or_still_being_written_is_never_applied() {
    let (first_half, acls) = ("yarn.acl.enable = true\n", "yarn.admin.acl = 'ann'\n");
    let cluster = start_with(&[("heddle.toml", &[first_half, acls].concat())], &[]);
    let path = cluster.manager.conf.join("heddle.toml");
    let is_admin = |user| {
        Process::spawn(&cluster.sandbox, cluster.command(&["admin", "audit"]).env("HADOOP_USER_NAME", user)).wait().code
            == 0
    };
    let refusals = |words| cluster.manager.process.stderr().matches(words).count();
    let mut writer = None;
    for (text, is_closed, words) in
        [("", true, "is empty"), ("", false, "still being written"), (first_half, false, "still being written")]
    {
        let before = refusals(words);
        let mut file = writer.take().unwrap_or_else(|| File::create(&path).unwrap());
        file.write_all(text.as_bytes()).unwrap();
        writer = Some(file).filter(|_| !is_closed);
        until("the watcher has been refused", || refusals(words) > before);
        assert!(cluster.heddle(&["queue", "refresh"]).refusal().contains(words), "{text:?}");
        assert!(is_admin("ann") && !is_admin("eve"), "{text:?}");
    }
    let start = cluster.sandbox.heddle(&["manager", "--conf", "manager", "--data", "other-data"]);
    assert!(start.refusal().contains("heddle.toml: the file is still being written"));

    // Nothing but the close tells the manager that this is the end.
    let (mut writer, before) = (writer.unwrap(), refusals("still being written"));
    writer.write_all(b"yarn.admin.acl = 'bob'\n").unwrap();
    until("the watcher has been refused", || refusals("still being written") > before);
    drop(writer);
    until("the whole file is in force", || is_admin("bob") && !is_admin("eve"));

    // As between an `rm` and a `cp`.
    std::fs::remove_file(&path).unwrap();
    until("the watcher has been refused", || refusals("heddle.toml: the file has gone") > 0);
    assert!(!is_admin("eve"));
    cluster.sandbox.write(&path, acls);
    until("the new file is in force", || is_admin("ann"));
}

#[test]
fn neither_a_host_list_nor_an_agents_file_is_applied_while_it_is_being_written() {
    let cluster = start_with(&[("include", "127.0.0.1")], &[(INCLUDE_KEY, "include")]);
    let _list = File::create(cluster.manager.conf.join("include")).unwrap();
    assert!(cluster.heddle(&["admin", "refresh-nodes"]).refusal().contains("include: the file is still being written"));
    assert_turned_away(agent_at(&cluster, "127.0.0.2:0"), INCLUDE_KEY);

    let agent = cluster.add_agent(&[]);
    let script = "yarn.nodemanager.health-checker.script = { path = '/bin/echo', opts = 'ERROR it is in force' }\n";
    let mut writer = File::create(agent.conf.join("heddle.toml")).unwrap();
    writer.write_all(script.as_bytes()).unwrap();
    until("the agent has refused it", || agent.process.stderr().contains("still being written"));
    assert!(!agent.process.stderr().contains("health checks and launch plugins are new"));
    drop(writer);
    until("the agent has taken it", || agent.process.stderr().contains("health checks and launch plugins are new"));
}

#[test]
fn the_address_file_is_there_only_while_the_manager_listens() {
    let Cluster { manager, sandbox } = Cluster::start(&[]);
    let file = manager.data.join("address");
    let address = fs::read_to_string(&file).unwrap();
    assert_eq!(address, format!("{}\n", manager.address));
    sandbox.heddle(&["admin", "status", "--address", address.trim()]).success();

    let second = sandbox.heddle(&["manager", "--conf", "manager", "--data", "manager-data"]).refusal();
    assert!(second.contains("another manager is using"), "{second}");
    assert_eq!(fs::read_to_string(&file).unwrap(), address, "a manager that did not start touched it");

    manager.process.signal(Signal::TERM);
    manager.process.wait().success();
    assert!(!file.exists());
}

#[test]
fn a_manager_that_was_frozen_keeps_its_live_nodes_and_loses_its_dead_ones() {
    const EXPIRY: Duration = Duration::from_secs(4);
    let expiry = EXPIRY.as_millis().to_string();
    let cluster = Cluster::start(&[
        ("yarn.nm.liveness-monitor.expiry-interval-ms", &expiry),
        ("yarn.am.liveness-monitor.expiry-interval-ms", &expiry),
    ]);
    let alive = cluster.add_agent(&[]);
    let job = cluster.spawn(&["run", "sh", "-c", &format!("echo started; {}", cluster.sandbox.wait_for("go"))]);
    until("the task runs", || !job.stdout().is_empty());
    let dead = cluster.add_agent(&[]);

    cluster.manager.process.signal(Signal::STOP);
    dead.process.signal(Signal::KILL);
    thread::sleep(EXPIRY * 3 / 2);
    cluster.manager.process.signal(Signal::CONT);

    cluster.await_node(&dead.address, "LOST");
    assert_eq!(cluster.node(&alive.address)["state"], "RUNNING");
    cluster.sandbox.write("go", "");
    assert_eq!(job.wait().success(), "[0] started\n");
    assert_eq!(cluster.await_app("sh", "FINISHED")["final_status"], "SUCCEEDED");
}
