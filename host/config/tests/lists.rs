//! Host lists and tables.

mod scratch;

use heddle_config::{hosts, table};
use scratch::{Folder, assert_starts};

#[test]
fn host_lists_are_words_or_xml() {
    let xml = b"<hosts><host><name>a</name></host><host><name>b, c</name><timeout> 60 </timeout></host>\
                <host><name>b</name><timeout>-1</timeout></host></hosts>";
    for (case, name, text, expected) in [
        ("empty", "hosts", &b""[..], &[][..]),
        ("words", "hosts", b" a\tb:8041\n\n[::1] a", &[("a", None), ("b:8041", None), ("[::1]", None)]),
        ("comments, even in Latin-1", "hosts", b"#x\na #caf\xe9 y", &[("a", None)]),
        ("timeouts", "hosts.XML", xml, &[("a", None), ("b", Some(-1)), ("c", Some(60))]),
    ] {
        let hosts = hosts::read(&Folder::with(name, text).path(name)).unwrap();
        assert_eq!(hosts.iter().map(|h| (h.name.as_str(), h.timeout_s)).collect::<Vec<_>>(), expected, "{case}");
    }
}

#[test]
fn a_host_that_could_never_match_is_refused() {
    for (name, text, refusal) in [
        ("hosts", "a\nb,c", "hosts:2: \"b,c\" is no host name"),
        ("hosts", "<hosts/>", "hosts:1: \"<hosts/>\" is no host name, as it holds '<'; the file's name must end in"),
        ("h.xml", "<hosts>\n<name>a</name></hosts>", "h.xml:2: a <name> must be inside a <host>"),
        ("h.xml", "<hosts>\n<host>a</host></hosts>", "h.xml:2: a <host> needs a <name>"),
        ("h.xml", "<hosts><host><name>a</name><timeout>1m</timeout></host></hosts>", "h.xml:1: expected a whole"),
    ] {
        let folder = Folder::with(name, text);
        assert_starts(text, &folder.message(&hosts::read(&folder.path(name)).unwrap_err()), refusal);
    }
    assert!(hosts::read(&Folder::new().path("absent")).is_err());
}

#[test]
fn a_table_has_two_columns() {
    let folder = Folder::new();
    let rows = table::read(&folder.write("racks", "# host rack\n\n a\t/r1 # new\nb   /r2 \n")).unwrap();
    assert_eq!(rows, [("a".into(), "/r1".into()), ("b".into(), "/r2".into())]);
    for (text, refusal) in [
        (&b"a /r1\nb"[..], "racks:2: expected 2 columns"),
        (b"a /rack one", "racks:1: expected 2 columns"),
        (b"a, /r1", "racks:1: \"a,\" is no host name"),
        (b"a /caf\xe9", "racks:1: not valid UTF-8"),
    ] {
        assert_starts(refusal, &folder.message(&table::read(&folder.write("racks", text)).unwrap_err()), refusal);
    }
}
