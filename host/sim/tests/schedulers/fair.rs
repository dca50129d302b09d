//! What the fair scheduler does beyond the scenarios that were recorded from YARN.

use crate::*;

const FILE: &str = r#"<?xml version="1.0"?>
<allocations>
  <queue name="a">
    <weight>3.0</weight>
    <maxResources>4096 mb, 4 vcores</maxResources>
  </queue>
  <pool name="b"><queue name="é"/></pool>
</allocations>
"#;

fn with_file(content: impl AsRef<[u8]>) -> Scene {
    let scene = play(&class("fair"));
    scene.write("fair-scheduler.xml", content);
    scene
}

#[test]
fn the_file_gives_the_same_tree_however_it_is_saved() {
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    for content in [
        FILE.into(),
        format!("\u{feff}{}", FILE.replace('\n', "\r\n")).into(),
        utf16(FILE),
        FILE.replace("3.0", "\n  3 <!-- was 2 -->\n")
            .replace("\"a\"", "' a '")
            .replace("4096 mb, 4 vcores", "<![CDATA[4vcores,4096MB]]>")
            .into(),
        FILE.replace("<allocations>", "<!DOCTYPE allocations><allocations><queue name=\"root\">")
            .replace("</allocations>", "</queue></allocations>")
            .into(),
    ] {
        let mut scene = with_file(&content);
        scene
            .then("start\n node n1\n node n2\n show queues => root.a=25.0/25.0 root.b=75.0/100.0 root.b.é=100.0/100.0");
        assert_eq!(scene.sim().warnings, []);
    }
}

#[test]
fn a_bad_file_is_refused_by_line_and_element_and_the_old_one_stays() {
    let mut scene = with_file(FILE);
    scene.then("start");
    let rules = |rules: &str| format!("<queuePlacementPolicy>{rules}</queuePlacementPolicy></allocations>");
    for (old, new, words) in [
        ("3.0", "three", r#"fair-scheduler.xml:4: <weight>: "three" is not a number"#),
        ("4096 mb, 4 vcores", "4 GB", "fair-scheduler.xml:5: <maxResources>: \"4 GB\" is not of a form such as"),
        ("</weight>", "</wieght>", "fair-scheduler.xml:4: malformed XML"),
        ("\"é\"", "\"x.y\"", "fair-scheduler.xml:7: <queue>: a queue needs a name with no dot"),
        ("\"b\">", "\"root\">", "no other queue can stand beside root"),
        (
            "\"b\">",
            "\"b\"><schedulingPolicy>fifo</schedulingPolicy>",
            "fifo is only for leaves, and root.b is a parent",
        ),
        ("allocations>", "configuration>", "must be <allocations>"),
        ("</allocations>", &rules(r#"<rule name="group"/>"#), "fair-scheduler.xml:8: <rule>: a rule's name is"),
        ("</allocations>", &rules(r#"<rule name="nestedUserQueue"/>"#), "needs a rule inside it"),
        (
            "<queue name=\"é\"/>",
            &("<queue name=\"q\">".repeat(150) + &"</queue>".repeat(150)),
            "more than 100 levels deep",
        ),
    ] {
        scene.write("fair-scheduler.xml", FILE.replace(old, new));
        scene.refused("refresh-queues", &[words]);
        assert_eq!(scene.queues(), "a Running, b Running, b.é Running");
    }
    scene
        .then("yarn scheduler.fair.allocation.file=pools.xml")
        .refused("refresh-queues", &["allocation.file", "pools.xml"]);
}

#[test]
fn a_suspect_file_is_accepted_with_a_warning() {
    for (old, new, words) in [
        ("maxResources>", "maxResource>", "did you mean <maxResources>?"),
        ("4 vcores", "0 vcores", "root.a can run nothing"),
        ("<weight>", "<minResources>8192 mb, 1 vcores</minResources><weight>", "below its minResources"),
        ("<weight>", "<reservation/><weight>", "only the capacity scheduler takes reservations"),
        ("<pool ", "<queue name=\"a\"/><pool ", "root.a is defined again"),
    ] {
        let warnings = with_file(FILE.replace(old, new)).then("start").sim().warnings.clone();
        assert!(warnings.len() == 1 && warnings[0].to_string().contains(words), "{warnings:?}");
    }
}

#[test]
fn acls_are_inherited_by_queues_made_on_demand() {
    play(
        r#"yarn acl.enable=true
        groups bob=eng
        fair <aclIgnored/><queue name="root"><aclSubmitApps> </aclSubmitApps><aclAdministerApps> </aclAdministerApps>
        fair <queue name="eng" type="parent"><aclSubmitApps> eng</aclSubmitApps></queue></queue>
        start
        submit a user=alice queue=eng.x => refused
        submit b user=bob => refused
        submit c user=bob queue=eng.x => root.eng.x"#,
    );
}

#[test]
fn a_queue_made_on_demand_goes_when_it_is_empty_and_comes_back_after_a_restart() {
    let mut scene = with_file("<allocations/>");
    scene.then("start").keep_records().then("submit x queue=p.q => root.p.q\n submit y => root.alice\n kill y");
    assert_eq!(scene.then("wait 10").queues(), "p Running, p.q Running");
    assert_eq!(scene.restart().then("wait 11").queues(), "p Running, p.q Running");
    assert_eq!(scene.then("kill x\n wait 11").queues(), "");
}

#[test]
fn a_large_container_is_not_starved_by_small_ones() {
    let mut scene = cluster("fair", "");
    scene.then("ask x count=1000\n ask y memory=4096");
    (0..8).for_each(|_| _ = scene.then("release x"));
    scene.then("show memory => x=12288 y=4096 z=0");
}

#[test]
fn preemption_frees_one_node_for_a_large_container_and_then_stops() {
    let mut scene = play(
        r#"yarn scheduler.fair.preemption=true
        yarn scheduler.fair.waitTimeBeforeKill=2000
        fair <queue name="a"/><queue name="b"><fairSharePreemptionTimeout>2</fairSharePreemptionTimeout>
        fair <fairSharePreemptionThreshold>1</fairSharePreemptionThreshold></queue>
        start
        node n1
        node n2
        submit x queue=a => root.a
        ask x count=1000
        submit y queue=b => root.b
        ask y count=9 memory=3072
        wait 1"#,
    );
    assert_eq!([scene.notices(), scene.then("wait 1").notices()], [0, 6]);
    assert!(scene.why("y").contains("being preempted"));
    scene.then(
        "show containers => x=16 y=0\n wait 3\n show containers => x=10 y=2\n wait 20\n show exits => x=[6x-102] y=[]",
    );
}

#[test]
fn the_headroom_is_what_the_queue_lacks_of_its_fair_share() {
    let mut scene = with_file(r#"<allocations><queue name="a"><weight>3</weight></queue></allocations>"#);
    scene.then(
        "start\n node n1\n node n2\n submit x queue=a => root.a\n submit y => root.alice\n ask x count=2\n ask y",
    );
    let headroom =
        ["x", "y"].map(|name| scene.app(name).unwrap()).map(|app| scene.sim().masters[&app].last_answer.headroom);
    assert_eq!(headroom.map(|it| it.memory_mb()), [10_240, 3072]);
}
