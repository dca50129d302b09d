//! Each kind of plugin does all the harm that it can, beside a job that must not notice.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use heddle_test_support::metrics::metric;
use heddle_test_support::{Output, eventually, text, until};
use serde_json::Value;

use super::undoing::first_release_scheduler;
use super::{Site, await_started, fixture, started};

/// With what the plugin's problem must then say.
const FAULTS: [(&str, &str); 11] = [
    ("loop", "ran past its deadline of 300 ms"),
    ("sleep", "slept past its deadline of 300 ms"),
    ("doze", "past its deadline of 300 ms"),
    ("trap", "as scripted"),
    ("recurse", "ran out of stack"),
    ("hog", "memory cap of 16 MiB"),
    ("handles", "WASI handles"),
    ("huge", "reply cap of 1 MiB"),
    ("socket", "tried to use the network"),
    ("exit", "it exited"),
    ("loop-at-start", "ran past its deadline of 300 ms"),
];

struct Rogue {
    site: Site,
    kind: &'static str,
    /// An order serves only under a name that a queue uses.
    name: &'static str,
}

impl Rogue {
    fn install(&self, fault: &str) -> Output {
        let Rogue { site, kind, name } = self;
        // Only the faults that are about time may depend on how busy this machine is.
        let deadline_ms = if fault.contains("loop") || ["sleep", "doze"].contains(&fault) { 300 } else { 60_000 };
        let keys = format!(
            "[plugins.{kind}.{name}]\nsettings.fault = \"{fault}\"\ndeadline-ms = {deadline_ms}\nmemory-mb = 16\n\
             reply-mb = 1\nlog-lines-per-s = 5\n"
        );
        let watchdog = if *kind == "scheduler" { "watchdog-ms = 1000" } else { "" };
        for daemon in site.agents.iter().chain([&site.cluster.manager]) {
            site.cluster.sandbox.write(daemon.conf.join("heddle.toml"), keys.clone() + watchdog);
        }
        site.upload(&["install"], name, &fixture(kind))
    }

    fn records(&self) -> Vec<Value> {
        self.site.plugins(self.kind, self.name).into_iter().filter(|plugin| plugin["installed"] == true).collect()
    }

    /// Installs it, and runs a job once every daemon has dealt with it.
    fn provoke(&self, fault: &str) -> Output {
        self.install(fault).success();
        let daemons = if ["health", "executor"].contains(&self.kind) { self.site.agents.len() } else { 1 };
        let is_settled = |plugin: &&Value| plugin["active"] == true || plugin["problem"] != "";
        until("it has arrived", || self.records().iter().filter(is_settled).count() == daemons);
        self.site.cluster.heddle(&["run", "true"])
    }

    fn remove(&self) {
        self.site.cluster.heddle(&["plugin", "remove", self.name]).success();
        until("it is gone", || self.records().is_empty());
    }

    fn logs(&self) -> String {
        self.site.agents.iter().chain([&self.site.cluster.manager]).map(|daemon| daemon.process.stderr()).collect()
    }

    fn is_contained(&self, fault: &str, cause: &str) {
        let Rogue { kind, name, .. } = self;
        let named = format!("the {kind} plugin {name}");
        if fault.ends_with("-at-start") && !["health", "executor"].contains(kind) {
            let refusal = self.install(fault).refusal();
            assert!(refusal.contains(&named) && refusal.contains(cause), "{fault}: {refusal}");
            return assert_eq!(self.records(), [Value::Null; 0]);
        }
        let job = self.provoke(fault);
        // These two never stand aside, since they may be a site's check or isolation.
        if ["placement", "executor"].contains(kind) && !fault.ends_with("-at-start") {
            assert!(job.code != 0 && job.stderr.contains(&named) && job.stderr.contains(cause), "{fault}: {job:?}");
        } else {
            job.success();
        }
        let has_cause = |plugin: &Value| text(&plugin["problem"]).contains(cause);
        eventually(&format!("{fault} is reported"), || self.records().into_iter().find(has_cause));
        assert!(self.logs().lines().any(|line| line.contains(&named) && line.contains(cause)), "{fault} is not logged");
        self.remove();
    }

    fn gets_nowhere(&self, fault: &str, logged: &str) {
        self.provoke(fault).success();
        until(logged, || self.logs().contains(&format!("{} {}{logged}", self.kind, self.name)));
        assert!(self.records().iter().all(|plugin| plugin["faults"] == 0));
        self.remove();
    }
}

fn suffer(kind: &'static str, more: impl FnOnce(&Rogue)) {
    let site = Site::start(&[("yarn.scheduler.capacity.maximum-am-resource-percent", "1")]);
    let job = site.job("job", 3);
    await_started(&job, 3);
    let rogue = Rogue { site, kind, name: if kind == "order" { "fifo" } else { "rogue" } };
    FAULTS.iter().for_each(|(fault, cause)| rogue.is_contained(fault, cause));
    assert!(rogue.logs().contains("fault::recurse"), "no backtrace names the plugin's own function");

    rogue.gets_nowhere("snoop", ": found 0 folders, 0 variables, 0 bytes; read a file: false");
    rogue.gets_nowhere("flood", " logs too much");
    assert!(!rogue.logs().contains(&format!("{kind} {}: 999", rogue.name)));
    more(&rogue);

    rogue.site.cluster.heddle(&["run", "true"]).success();
    rogue.site.finish("job", job, 3);
}

#[test]
fn a_scheduler_does_no_harm() {
    suffer("scheduler", |rogue| {
        rogue.is_contained("invent", "proposals were refused in one turn, the last as `unknown`");
        rogue.is_contained("idle", "it placed nothing for 1000 ms");
    });
}

#[test]
fn an_order_does_no_harm() {
    suffer("order", |_| ());
}

#[test]
fn a_placement_rule_does_no_harm() {
    suffer("placement", |rogue| {
        assert!(rogue.provoke("invent").refusal().contains("root.invented"));
        rogue.remove();
    });
}

#[test]
fn a_health_check_does_no_harm() {
    suffer("health", |_| ());
}

#[test]
fn an_executor_does_no_harm() {
    suffer("executor", |_| ());
}

#[test]
fn the_watchdog_spares_a_scheduler_with_no_room_to_give() {
    let site = Site::start(&[("heddle.plugins.scheduler.patient.watchdog-ms", "200")]);
    let job = site.job("job", 13);
    await_started(&job, 12);
    site.upload(&["install"], "patient", &fixture("scheduler")).success();
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert_eq!(site.plugins("scheduler", "patient")[0]["active"], true);
    site.finish("job", job, 13);
}

/// Waits until the plugin has had a fault that is saved, and gives its cause and the file.
fn await_saved_fault(site: &Site, kind: &str, name: &str) -> (String, PathBuf) {
    eventually("a fault is saved", || {
        site.plugins(kind, name).iter().find_map(|plugin| {
            let (cause, file) = text(&plugin["problem"]).split_once("; saved in ")?;
            Some((cause.to_owned(), file.into()))
        })
    })
}

/// Runs `heddle plugin test --replay` with no cluster and no config.
fn replay(site: &Site, plugin: &[u8], fault: &Path) -> Output {
    let file = site.cluster.sandbox.write("replayed.wasm", plugin);
    site.cluster.sandbox.heddle(&["plugin", "test", file.to_str().unwrap(), "--replay", fault.to_str().unwrap()])
}

/// The watchdog has retired the scheduler `rogue` for this cause, and the saved fault shows it again.
fn assert_caught(site: &Site, expected: &str) -> PathBuf {
    let (cause, file) = await_saved_fault(site, "scheduler", "rogue");
    assert!(cause.contains(expected), "{cause}");
    until("capacity stands in", || site.scheduler_in_force() == "capacity");
    let replayed = replay(site, &fixture("scheduler"), &file);
    assert!(replayed.code != 0 && replayed.stdout.contains(expected), "{replayed:?}");
    file
}

/// While the data `closed` is set, every node is vetoed.
const CLOSED_BY_DATA: (&str, &str) = ("heddle.plugins.fit.gate.settings.veto-data", "closed");

fn close_all_nodes(site: &Site) {
    let file = site.cluster.sandbox.write("closed.txt", "*");
    site.cluster.heddle(&["plugin", "data", "set", "closed", file.to_str().unwrap()]).success();
    site.upload(&["install"], "gate", &fixture("fit")).success();
}

#[test]
fn a_scheduler_that_serves_one_user_and_starves_another_is_retired() {
    let site = Site::start(&[
        ("heddle.plugins.scheduler.rogue.settings.fault", "starve"),
        ("heddle.plugins.scheduler.rogue.settings.starve-user", "bob"),
        ("heddle.plugins.scheduler.rogue.watchdog-ms", "500"),
    ]);
    site.upload(&["install"], "rogue", &fixture("scheduler")).success();
    let served = site.job_by("ann", &[], "served", 1);
    await_started(&served, 1);
    assert_eq!(metric(&site.cluster.manager, "heddle_queue_guaranteed queue=root.default resource=vcores"), 12.0);

    site.spawn_by("bob", &["run", "--name", "starved", "true"]).wait().success();
    let file = assert_caught(&site, "of bob in root.default, which starved");
    // This one ignores the settings that make the other starve a user.
    replay(&site, &first_release_scheduler(), &file).success();
    site.finish("served", served, 1);
}

#[test]
fn a_scheduler_that_lets_two_gangs_block_each_other_is_retired() {
    let site = Site::start(&[
        ("yarn.scheduler.capacity.maximum-am-resource-percent", "1"),
        ("heddle.plugins.scheduler.rogue.settings.fault", "split"),
        ("heddle.plugins.scheduler.rogue.watchdog-ms", "500"),
        CLOSED_BY_DATA,
    ]);
    close_all_nodes(&site);
    site.upload(&["install"], "rogue", &fixture("scheduler")).success();
    let gangs = ["left", "right"].map(|name| {
        let gang = site.cluster.spawn(&["run", "--name", name, "-n", "8", "--gang", "true"]);
        site.await_cause(name, "vetoed");
        gang
    });
    site.cluster.heddle(&["plugin", "data", "remove", "closed"]).success();
    assert_caught(&site, "2 gangs block each other");
    assert_eq!(text(&site.plugins("scheduler", "rogue")[0]["problem"]).matches("has 6 of 8").count(), 2);
    gangs.into_iter().for_each(|gang| drop(gang.wait().success()));
}

#[test]
fn a_scheduler_that_is_too_slow_is_named_and_retired() {
    let site = Site::start(&[
        ("heddle.plugins.scheduler.rogue.settings.fault", "slow"),
        ("heddle.plugins.scheduler.rogue.deadline-ms", "60000"),
        // Far below what its turns take on any machine.
        ("heddle.plugins.scheduler.rogue.slow-turn-ms", "10"),
    ]);
    site.upload(&["install"], "rogue", &fixture("scheduler")).success();
    until("it is retired", || {
        site.cluster.heddle(&["run", "true"]).success();
        site.scheduler_in_force() != "rogue"
    });
    assert_caught(&site, "too slow");
    assert!(site.cluster.manager.process.stderr().contains("ms for a turn, while all calls waited"));
}

#[test]
fn the_watchdog_spares_a_scheduler_that_waits_for_a_veto_to_end() {
    let site = Site::start(&[("heddle.plugins.scheduler.patient.watchdog-ms", "100"), CLOSED_BY_DATA]);
    for scheduler in [first_release_scheduler(), fixture("scheduler")] {
        close_all_nodes(&site);
        site.upload(&["install"], "patient", &scheduler).success();
        let job = site.job("job", 3);
        site.await_cause("job", "vetoed");
        std::thread::sleep(std::time::Duration::from_millis(500));
        assert_eq!(started(&job.stdout()), 0);
        site.cluster.heddle(&["plugin", "data", "remove", "closed"]).success();
        site.finish("job", job, 3);
        let patient = site.plugins("scheduler", "patient").remove(0);
        assert!(patient["active"] == true && patient["faults"] == 0, "{patient}");
    }
}

#[test]
fn a_fault_of_each_of_the_managers_kinds_is_saved_in_private_and_can_be_replayed() {
    let kinds = [
        ("scheduler", "rogue"),
        ("order", "fifo"),
        ("placement", "rogue"),
        ("fit", "rogue"),
        ("admission", "rogue"),
        ("victim", "rogue"),
    ];
    let mut keys = Vec::new();
    for (kind, name) in kinds {
        keys.push((format!("heddle.plugins.{kind}.{name}.settings.trap-on-tag"), kind));
        keys.push((format!("heddle.plugins.{kind}.{name}.settings.feed-password"), "hunter2"));
    }
    let site = Site::start(&Vec::from_iter(keys.iter().map(|(key, value)| (key.as_str(), *value))));
    for (kind, name) in kinds {
        site.upload(&["install"], name, &fixture(kind)).success();
        let job = site.job_by("ann", &["--tag", kind], kind, if kind == "victim" { 12 } else { 1 });
        if kind == "victim" {
            await_started(&job, 12);
            let node = &site.agents[0].address;
            site.cluster.heddle(&["node", "resize", node, "--memory", "1G", "--overcommit-timeout", "0s"]).success();
        }
        let (cause, file) = await_saved_fault(&site, kind, name);
        assert!(cause.contains(&format!("for the tag {kind}")), "{cause}");
        assert!(
            file.starts_with(&site.cluster.manager.data) && !fs::read_to_string(&file).unwrap().contains("hunter2")
        );
        let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        assert_eq!((mode(&file), mode(file.parent().unwrap())), (0o600, 0o700));

        let replayed = replay(&site, &fixture(kind), &file);
        assert!(replayed.code != 0 && replayed.stdout.contains(&format!("for the tag {kind}")), "{replayed:?}");
        site.cluster.heddle(&["plugin", "remove", name]).success();
        site.cluster.sandbox.write(format!("{kind}.go"), "");
        job.wait();
    }
}

/// `component` with one more core module, whose start function grows a table for ever. No compiler writes one.
fn with_growing_table(component: &[u8]) -> Vec<u8> {
    let (mut rest, mut modules) = (&component[8..], 0);
    while let [id, after @ ..] = rest {
        let digits = after.iter().position(|byte| byte & 0x80 == 0).unwrap() + 1;
        let size = after[..digits].iter().rev().fold(0, |size, byte| size << 7 | usize::from(byte & 0x7f));
        (rest, modules) = (&after[digits + size..], modules + u8::from(*id == 1));
    }
    let section = |id: u8, content: &[u8]| [&[id, content.len() as u8], content].concat();
    // loop (drop (table.grow (ref.null func) (i32.const 65536))) (br 0)
    let code = [0, 0x03, 0x40, 0xd0, 0x70, 0x41, 0x80, 0x80, 0x04, 0xfc, 0x0f, 0, 0x1a, 0x0c, 0, 0x0b, 0x0b];
    let [types, functions, tables] =
        [(1, &[1, 0x60, 0, 0][..]), (3, &[1, 0]), (4, &[1, 0x70, 0, 0])].map(|(id, it)| section(id, it));
    let (start, bodies) = (section(8, &[0]), section(10, &[&[1, code.len() as u8], &code[..]].concat()));
    let module = [b"\0asm\x01\0\0\0".to_vec(), types, functions, tables, start, bodies].concat();
    [component, &section(1, &module), &section(2, &[1, 0, modules, 0])].concat()
}

fn built_for(component: &[u8], version: &[u8; 5]) -> Vec<u8> {
    let mut component = component.to_vec();
    for at in 0..component.len() {
        if component[at..].starts_with(b"@1.0.0") {
            component[at + 1..at + 6].copy_from_slice(version);
        }
    }
    component
}

#[test]
fn a_file_that_is_not_a_sound_plugin_of_its_kind_is_refused_by_name() {
    let site = Site::start(&[]);
    for (kind, other) in super::KINDS.into_iter().zip(super::KINDS.into_iter().cycle().skip(1)) {
        let whole = fixture(kind);
        for (bytes, cause) in [
            (whole[..whole.len() / 2].to_vec(), "not a whole, valid component".into()),
            (Vec::new(), "not a plugin".into()),
            (b"\0asm\x01\0\0\0".to_vec(), "core WebAssembly module".into()),
            (b"\0asm\x0d\0\x01\0".to_vec(), "exports no kind".into()),
            (fixture(other), format!("its kind is {other}, not {kind}")),
            (with_growing_table(&whole), "memory cap".into()),
            (built_for(&whole, b"1.9.0"), "built for heddle:plugin@1.9.0, and this host has 1.0".into()),
        ] {
            let refusal = site.upload(&["install", "--kind", kind], "odd", &bytes).refusal();
            assert!(refusal.contains("odd.wasm") && refusal.contains(&cause), "{kind}: {refusal}");
        }
    }
    site.drop_file(&site.cluster.manager, "scheduler/misfiled", &fixture("order"));
    let refresh_error = || text(&site.cluster.json(&["queue", "list"])["refresh_error"]).to_owned();
    until("the file is named", || refresh_error().contains("misfiled.wasm: its kind is order"));
    assert_eq!(site.cluster.list(&["plugin", "history"]), [Value::Null; 0]);
    site.cluster.heddle(&["run", "true"]).success();
}
