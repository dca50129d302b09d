//! `heddle config check`.

use serde_json::{Value, json};

use crate::harness::{Sandbox, eventually, text};

#[test]
fn the_example_folder_has_nothing_to_remark_on() {
    let dir = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/conf");
    let verdict = Sandbox::new().heddle(&["config", "check", "--json", dir]).json();
    let remarks = ["errors", "agent_errors", "warnings", "no_effect"].map(|field| &verdict[field]);
    assert_eq!(remarks, [&json!([]); 4]);
    assert_eq!(verdict["queues"].as_array().unwrap().len(), 3);
}

#[test]
fn the_tree_gives_each_queues_share_of_the_whole_cluster() {
    let sandbox = Sandbox::new();
    let toml = "[yarn.scheduler.capacity.root]
        queues = ['a', 'b']
        a = { capacity = 40, maximum-capacity = 80, queues = ['x', 'y'] }
        b.capacity = 60
        'a.x' = { capacity = 25, maximum-capacity = 50 }
        'a.y'.capacity = 75";
    sandbox.write("conf/heddle.toml", toml);
    let tree = sandbox.heddle(&["config", "check", "conf"]).success();
    let row = tree.lines().find(|line| line.starts_with("    root.a.x")).unwrap_or_else(|| panic!("{tree}"));
    assert_eq!(row.split_whitespace().collect::<Vec<_>>()[2..], ["25%", "50%", "10%", "40%"]);
}

#[test]
fn misspelt_keys_and_those_with_no_effect_are_told_apart() {
    let sandbox = Sandbox::new();
    let keys = [
        ("yarn.nodemanager.resource.memroy-mb", "4096"),
        ("yarn.scheduler.capacity.root.default.maximum-capcity", "50"),
        ("fs.trash.interval", "60"),
        ("yarn.nodemanager.resource.cpu-vcores", "2"),
    ];
    let file = sandbox.write_keys("conf/yarn-site.xml", &keys);
    let verdict = sandbox.heddle(&["config", "check", "conf", "--json"]).json();
    assert_eq!(verdict["no_effect"], json!([{ "key": "fs.trash.interval", "file": file, "line": 4 }]));
    let warnings: Vec<_> = verdict["warnings"].as_array().unwrap().iter().map(text).collect();
    assert_eq!(warnings.len(), 2, "{warnings:?}");
    for (place, meant) in [("yarn-site.xml:2: ", "resource.memory-mb"), ("yarn-site.xml:3: ", "maximum-capacity")] {
        assert!(warnings.iter().any(|warning| warning.contains(place) && warning.contains(meant)), "{warnings:?}");
    }
    let report = sandbox.heddle(&["config", "check", "conf"]).success();
    assert!(report.contains("yarn-site.xml:4: fs.trash.interval: has no effect"), "{report}");
}

#[test]
fn a_site_file_that_cannot_do_its_job_is_remarked_on() {
    let mapping = "yarn.node-labels = { enabled = true, configuration-type = 'delegated-centralized' }\nnode-labels.";
    let lists = "[yarn.resourcemanager.nodes]\ninclude-path = 'missing'\nexclude-path = 'file'";
    for (toml, remarks) in [
        ("net.topology.script.file.name = 'file'".to_owned(), &["no executable file"][..]),
        (format!("{mapping}mapping-file = 'file'"), &["one label"]),
        (format!("{mapping}maping-file = 'file'"), &["did you mean heddle.node-labels.mapping-file", "must be set"]),
        // The second key is left unread, and is no misspelling of the first.
        (lists.to_owned(), &["missing"]),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("conf/file", "node1 ssd,gpu\n");
        sandbox.write("conf/heddle.toml", &toml);
        let report = sandbox.heddle(&["config", "check", "conf"]).stdout;
        let lines: Vec<_> = report.lines().filter(|line| line.contains(": ")).collect();
        assert_eq!(lines.len(), remarks.len(), "{report}");
        assert!(lines.iter().zip(remarks).all(|(line, words)| line.contains(words)), "{report}");
    }
}

#[test]
fn it_fails_exactly_when_the_manager_would_not_start() {
    let shares = "[yarn.scheduler.capacity.root]\nqueues = ['a', 'b']\na.capacity = 60\nb.capacity = 60";
    for (case, file, content, field, words) in [
        ("malformed XML", "yarn-site.xml", "<configuration>\n<oops", "errors", "yarn-site.xml:2"),
        ("shares past 100", "heddle.toml", shares, "errors", "120"),
        ("a bad number", "heddle.toml", "yarn.scheduler.minimum-allocation-mb = -1", "errors", "heddle.toml:1: yarn."),
        ("not a plugin", "plugins/x.wasm", "text", "errors", "x.wasm"),
        ("an agent's key", "heddle.toml", "yarn.nodemanager.resource.cpu-vcores = 'x'", "agent_errors", "cpu-vcores"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write_keys("conf/core-site.xml", &[("heddle.manager.address", "127.0.0.1:0")]);
        sandbox.write(format!("conf/{file}"), content);
        let check = sandbox.heddle(&["config", "check", "conf", "--json"]);
        let verdict: Value = serde_json::from_str(&check.stdout).unwrap();
        assert!(verdict[field].to_string().contains(words), "{case}: {verdict}");

        let mut manager = sandbox.spawn(&["manager", "--conf", "conf"]);
        let starts = eventually("the manager starts or ends", || match manager.is_running() {
            true => manager.stdout().contains("listens").then_some(true),
            false => Some(false),
        });
        assert_eq!([check.code == 0, verdict["accepted"] == true, field != "errors"], [starts; 3], "{case}");
    }
}

#[test]
fn an_auxiliary_service_that_cannot_run_is_named() {
    let sandbox = Sandbox::new();
    let keys = [
        ("yarn.nodemanager.aux-services", "mapreduce_shuffle,\r\n  spark_shuffle, tez_shuffle"),
        ("yarn.nodemanager.aux-services.tez_shuffle.class", "org.apache.tez.auxservices.ShuffleHandler"),
        ("heddle.aux-services.spark_shuffle.command", "exec java"),
    ];
    sandbox.write_keys("conf/yarn-site.xml", &keys);
    let verdict = sandbox.heddle(&["config", "check", "--json", "conf"]).json();
    let [warning] = &verdict["warnings"].as_array().unwrap()[..] else { panic!("{verdict}") };
    assert!(text(warning).contains("cannot run tez_shuffle: it is the Java class org.apache.tez"), "{warning}");
}

#[test]
fn every_managers_addresses_count_as_read() {
    let sandbox = Sandbox::new();
    let toml = "hadoop.zk.address = '127.0.0.1:2181'
        [yarn.resourcemanager]
        cluster-id = 'c'
        ha = { enabled = true, rm-ids = ['a', 'b'], id = 'a' }
        hostname = { a = '127.0.0.1', b = '127.0.0.2' }
        admin.address = { a = '127.0.0.1:1', b = '127.0.0.2:1' }
        webapp.address = { a = '127.0.0.1:2', b = '127.0.0.2:2' }";
    sandbox.write("conf/heddle.toml", toml);
    let verdict = sandbox.heddle(&["config", "check", "--json", "conf"]).json();
    assert_eq!(["errors", "warnings", "no_effect"].map(|field| &verdict[field]), [&json!([]); 3]);
}
