//! Hadoop's XML: its forms, precedence, and what is refused.

mod scratch;

use heddle_config::Config;
use scratch::{Folder, assert_starts, listing, property, site};

#[test]
fn properties_are_read_as_hadoop_reads_them() {
    let set = property("a", "1");
    for (case, body, entries) in [
        ("elements", set.clone(), "a=1"),
        ("attributes", "<property name='a' value='1'/>".into(), "a=1"),
        ("an element beats an attribute", "<property name='a' value='0'><value>1</value></property>".into(), "a=1"),
        ("the value first", "<property><value>1</value><tag>x</tag><name>a</name></property>".into(), "a=1"),
        ("only names are trimmed", property("\n a \n", " 1 "), "a= 1 "),
        ("a lone space", property("a", " "), "a= "),
        ("CDATA, escapes and comments", property("a", "<![CDATA[<&]]>&amp;<!-- no -->&#65;"), "a=<&&A"),
        ("the last duplicate", property("a", "0") + &set, "a=1"),
        ("an empty element sets nothing", property("a", ""), ""),
        ("nor does it clear", set.clone() + &property("a", ""), "a=1"),
        ("an empty attribute clears", set.clone() + "<property name='a' value=''/>", "a="),
        ("final", "<property name='a' value='0' final='true'/>".to_owned() + &set, "a=0"),
        ("final with no value", "<property><name>a</name><final>true</final></property>".to_owned() + &set, ""),
        ("nested configurations", site(&site(&set)), "a=1"),
        ("a default namespace", format!("<configuration xmlns='urn:x'>{set}</configuration>"), "a=1"),
        ("a deprecated name", property("topology.script.file.name", "x"), "net.topology.script.file.name=x"),
        ("old and new names", property("fs.defaultFS", "x") + &property("fs.default.name", "y"), "fs.defaultFS=y"),
    ] {
        assert_eq!(listing(&Folder::with("yarn-site.xml", site(&body)).load()), entries, "{case}");
    }
}

#[test]
fn a_prolog_changes_nothing() {
    for prolog in [
        "<?xml version='1.0'?>\n<?xml-stylesheet type='text/xsl' href='configuration.xsl'?>\n<!-- licence -->\n",
        "<?xml version='1.1' encoding='utf8' standalone='no'?>",
        "<!DOCTYPE configuration>",
        "<!DOCTYPE configuration SYSTEM 'absent.dtd'>",
        "<!DOCTYPE configuration [<!ELEMENT configuration ANY>]>",
    ] {
        let folder = Folder::with("yarn-site.xml", prolog.to_owned() + &site(&property("a", "1")));
        assert_eq!(listing(&folder.load()), "a=1", "{prolog}");
    }
}

#[test]
fn internal_entities_expand() {
    let text = "<!DOCTYPE configuration [<!ENTITY host 'rm1'>]>".to_owned() + &site(&property("a", "&host;:1"));
    assert_eq!(listing(&Folder::with("yarn-site.xml", text).load()), "a=rm1:1");
}

#[test]
fn likely_mistakes_give_warnings() {
    let locked = "<property name='a' value='0' final='true'/>\n".to_owned();
    for (body, warning) in [
        (locked.clone() + &property("a", "1"), "core-site.xml:2: a: ignored, since core-site.xml:1 made the key final"),
        (property("fs.default.name", "x"), "core-site.xml:1: fs.default.name: deprecated name; write fs.defaultFS"),
        (property("a", "1") + &property("a", ""), "core-site.xml:1: a: an empty value does not clear"),
        (property("", "1"), "core-site.xml:1: a <property> with no <name>"),
        (property("a", "1</value><name>b</name><value>2"), "core-site.xml:1: b: only the last"),
        ("<propery><name>a</name></propery>".into(), "core-site.xml:1: a: ignored, since it is not in"),
        ("<property name='a' final='TRUE'/>".into(), "core-site.xml:1: a: not final"),
    ] {
        assert_starts(&body, &Folder::with("core-site.xml", site(&body)).warnings(), warning);
    }
    assert_eq!(Folder::with("core-site.xml", site(&(locked + &property("a", "0")))).warnings(), "", "the same value");
}

#[test]
fn bad_files_are_refused_with_their_line() {
    let with_entities = |entities: &str, value: &str| format!("<!DOCTYPE c [{entities}]>\n<c>{value}</c>");
    let large_entity = format!("<!ENTITY e '{}'>", "x".repeat(100_000));
    for (case, text, refusal) in [
        ("empty", String::new(), ": the XML file is empty"),
        ("cut short", "<configuration>\n<property>\n<name>a\n".into(), ":3: malformed XML"),
        ("a wrong end tag", site("\n\n<name></value>"), ":3: malformed XML"),
        ("a bare ampersand", site("\nR&D"), ":2: malformed XML"),
        ("an unknown encoding", "<?xml version='1.0' encoding='x'?><c/>".into(), ":1: unknown encoding"),
        ("an external entity", with_entities("<!ENTITY e SYSTEM 'other.txt'>", "&e;"), ":2: malformed XML"),
        ("nested entities", with_entities("<!ENTITY a 'x'><!ENTITY b '&a;&a;'>", "&b;"), ":1: an entity may not"),
        ("a large entity used often", with_entities(&large_entity, &"&e;".repeat(1000)), ":1: entities could"),
        ("many entities", with_entities(&"<!ENTITY e 'x'>".repeat(65), ""), ":1: the DOCTYPE declares"),
        ("deep nesting", "<a>".repeat(50_000) + &"</a>".repeat(50_000), ":1: elements are nested"),
        ("too large", " ".repeat((16 << 20) + 1), ": the file is larger"),
    ] {
        let folder = Folder::with("yarn-site.xml", text);
        folder.write("other.txt", "text");
        assert_starts(case, &folder.refusal(), &format!("yarn-site.xml{refusal}"));
    }
}

#[test]
fn later_files_win() {
    let folder = Folder::new();
    for name in ["core-site", "yarn-site", "resource-types", "node-resources", "capacity-scheduler"] {
        folder.write(&format!("{name}.xml"), site(&property("yarn.a", name)));
        assert_eq!(folder.load().text("yarn.a"), Some(name));
    }
    folder.write("heddle.toml", "yarn.a = 'toml'");
    assert_eq!(folder.load().text("yarn.a"), Some("toml"));

    folder.write("core-site.xml", site("<property name='yarn.a' value='first' final='true'/>"));
    assert_eq!(folder.load().text("yarn.a"), Some("first"));
}

#[test]
fn the_folder_must_exist_but_its_files_need_not() {
    let folder = Folder::with("dynamic-resources.xml", site(&property("a", "1")));
    assert_eq!(listing(&folder.load()), "");
    assert_eq!(listing(&Config::load_file(&folder.path("dynamic-resources.xml")).unwrap()), "a=1");
    assert!(Config::load(&folder.path("absent")).is_err());
    assert!(Config::load(&folder.path("dynamic-resources.xml")).is_err());
    assert!(Config::load_file(&folder.path("absent.xml")).is_err());

    folder.write("yarn-site.xml/inner", "");
    assert_eq!(folder.refusal(), "yarn-site.xml: not a regular file");
}
