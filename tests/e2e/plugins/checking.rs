//! `heddle plugin new`, `test` and `inspect`, where they need no toolchain. `tests/languages` has the rest.

use heddle_test_support::{Cluster, Output, Sandbox, bundled, eventually, source, text};

use super::{KINDS, fixture};

const HOOKS: [&str; 4] = ["fit", "victim", "admission", "launch"];

/// `heddle plugin test` on the scripted plugin of `kind`, with these settings.
fn test_with(sandbox: &Sandbox, kind: &str, settings: &[&str]) -> Output {
    sandbox.write("mine.wasm", fixture(kind));
    let settings = settings.iter().flat_map(|setting| ["--set", setting]);
    sandbox.heddle(&["plugin", "test", "mine.wasm", "--seed", "1"].into_iter().chain(settings).collect::<Vec<_>>())
}

#[track_caller]
fn assert_fails(output: &Output, check: &str, cause: &str) {
    let is_it = |line: &str| line.starts_with(&format!("FAILED  {check}")) && line.contains(cause);
    assert!(output.code == 1 && output.stdout.lines().any(is_it), "no {check:?} with {cause:?} in {output:?}");
}

#[test]
fn a_sound_plugin_passes_its_contract_and_a_faulty_one_fails_with_the_cause() {
    let sandbox = Sandbox::new();
    for kind in KINDS.into_iter().chain(HOOKS) {
        test_with(&sandbox, kind, &[]).success();
        for (fault, cause) in [("trap", "as scripted"), ("sleep", "slept"), ("trap-at-start", "as scripted")] {
            let output = test_with(&sandbox, kind, &[&format!("fault={fault}")]);
            assert!(output.stdout.starts_with("FAILED"), "{kind}: {output:?}");
            assert_fails(&output, "", cause);
        }
    }
}

#[test]
fn a_scheduler_that_the_watchdog_would_retire_fails() {
    let sandbox = Sandbox::new();
    for (fault, check, cause) in [
        ("idle", "leaves no user waiting", "placed nothing"),
        ("once", "leaves no user waiting", "bob"),
        ("starve", "leaves no user waiting", "bob"),
        ("split", "keeps gangs from blocking", "gang"),
        ("slow", "keeps its turns short", "slow-turn-ms"),
    ] {
        assert_fails(&test_with(&sandbox, "scheduler", &[&format!("fault={fault}")]), check, cause);
    }
}

#[test]
fn a_hook_whose_answers_a_daemon_could_not_follow_fails() {
    let sandbox = Sandbox::new();
    for sound in [&["from-hour=18", "veto-all=true"][..], &["only-user=etl", "veto-all=true"], &["devices=last"]] {
        test_with(&sandbox, "fit", sound).success();
    }
    for (kind, settings, cause) in [
        ("fit", &["from-hour=18", "veto-all=true", "fault=forget-until"][..], "`valid-until`"),
        ("fit", &["only-user=etl", "veto-all=true", "undeclared=true"], "depends on `user`, which"),
        ("fit", &["devices=invent"], "not free"),
        ("fit", &["fault=short"], "verdicts for"),
        ("victim", &["fault=short"], "costs for"),
        ("victim", &["fault=nan"], "not a number"),
        ("admission", &["fault=misplace"], "only a job has"),
        ("launch", &["wrap=/usr/bin/nice", "undeclared=true"], "wrap:/usr/bin/nice"),
    ] {
        assert_fails(&test_with(&sandbox, kind, settings), "", cause);
    }
}

#[test]
fn a_saved_fault_is_reproduced_with_no_cluster_until_the_plugin_is_mended() {
    let cluster = Cluster::start(&[("heddle.plugins.placement.mine.settings.trap-on-tag", "odd")]);
    cluster.sandbox.write("mine.wasm", fixture("placement"));
    cluster.heddle(&["plugin", "install", "mine.wasm"]).success();
    cluster.heddle(&["run", "--tag", "odd", "true"]).refusal();
    let saved = eventually("the fault is saved", || {
        let mine = cluster.list(&["plugin", "list"]).into_iter().find(|plugin| plugin["name"] == "mine")?;
        std::fs::read(cluster.sandbox.path(text(&mine["problem"]).rsplit_once("saved in ")?.1)).ok()
    });
    drop(cluster);

    let sandbox = Sandbox::new();
    let replay = |plugin: Vec<u8>, fault: &[u8]| {
        sandbox.write("mine.wasm", plugin);
        sandbox.write("fault.json", fault);
        sandbox.heddle(&["plugin", "test", "mine.wasm", "--replay", "fault.json"])
    };
    assert_fails(&replay(fixture("placement"), &saved), "gets past the saved fault of mine", "as scripted");
    // The first release's build does not know the setting that makes it trap.
    let mended = std::fs::read(source("tests/plugins/abi/1.0/placement.wasm")).unwrap();
    assert!(replay(mended, &saved).success().contains("this is another build"));
    assert!(replay(fixture("order"), &saved).refusal().contains("of the kind placement, not order"));
    assert!(replay(fixture("placement"), &saved[..saved.len() / 2]).refusal().contains("fault.json"));
}

#[test]
fn inspecting_shows_what_a_plugin_reads_and_needs() {
    let sandbox = Sandbox::new();
    let inspect = |file: &str| sandbox.heddle(&["plugin", "inspect", "--json", file]).json();
    sandbox.write("mine.wasm", fixture("health"));
    let mine = inspect("mine.wasm");
    assert_eq!([&mine["kind"], &mine["abi"], &mine["version"]], ["health", "1.0.0", env!("CARGO_PKG_VERSION")]);
    assert_eq!(mine["settings"], serde_json::json!(["complaint", "complaint-data", "fault", "trap-on-tag"]));

    let disks = inspect(&bundled("health/disks"));
    assert_eq!((&disks["grants"], &disks["errors"]), (&serde_json::json!(["disks"]), &serde_json::json!([])));

    let described = "[settings]\nfault = { type = 'text', default = 'none', meaning = 'How it fails' }\n\
        gone = { type = 'list', meaning = 'Unread' }";
    let sections = [("licenses", "MIT"), ("source", "https://example.com/mine"), ("heddle-settings-v1", described)];
    sandbox.write("mine.wasm", with_sections(fixture("health"), &sections));
    let shown = sandbox.heddle(&["plugin", "inspect", "mine.wasm"]).success();
    let parts =
        ["MIT", "example.com/mine", "fault (text, default \"none\"): How it fails", "gone, but does not read it"];
    assert!(parts.iter().all(|part| shown.contains(part)), "{shown}");
    assert_eq!(inspect("mine.wasm")["described_settings"]["fault"]["default"], "none");

    sandbox.write("mine.wasm", with_sections(fixture("health"), &[("heddle-settings-v1", "<settings>")]));
    assert!(text(&inspect("mine.wasm")["warnings"][0]).contains("its section heddle-settings-v1"));
}

fn with_sections(mut component: Vec<u8>, sections: &[(&str, &str)]) -> Vec<u8> {
    for (name, content) in sections {
        let size = 1 + name.len() + content.len();
        component.extend([0, size as u8 | 0x80, (size >> 7) as u8, name.len() as u8]);
        component.extend(name.bytes().chain(content.bytes()));
    }
    component
}

#[test]
fn a_bad_folder_or_manifest_is_refused_by_name() {
    let sandbox = Sandbox::new();
    let new = |dir| sandbox.heddle(&["plugin", "new", "--kind", "order", "--lang", "js", dir]);
    sandbox.write("taken/notes.txt", "mine");
    assert!(new("taken").refusal().contains("not an empty folder"));
    assert!(new("two words").refusal().contains("\"two words\""));
    new("fresh").success();
    assert!(sandbox.heddle(&["plugin", "inspect", "fresh"]).refusal().contains("has not been built"));
    for (manifest, cause) in [
        ("\u{feff}name = \"a\"\r\nkind = \"order\"\r\nlanguage = \"perl\"\r\n", "\"perl\" is not a language"),
        (
            "name = \"a\"\nkind = \"order\"\nlanguage = \"js\"\n[[test]]\nname = \"t\"\nexpected = \"\"",
            "line 6: unknown field `expected`",
        ),
        ("name = \"../a\"\nkind = \"order\"\nlanguage = \"js\"", "\"../a\""),
        (
            "name = 'a'\nkind = 'fit'\nlanguage = 'js'\nsettings.n = { type = 'integer', default = '1', meaning = 'N' }",
            "settings.n: the default \"1\" is not of the type integer",
        ),
        (
            "name = 'a'\nkind = 'fit'\nlanguage = 'js'\nsettings.n = { type = 'int', meaning = 'N' }",
            "line 4: unknown variant `int`",
        ),
    ] {
        sandbox.write("fresh/plugin.toml", manifest);
        let refusal = sandbox.heddle(&["plugin", "build", "fresh"]).refusal();
        assert!(refusal.contains("fresh/plugin.toml") && refusal.contains(cause), "{refusal}");
    }
}
