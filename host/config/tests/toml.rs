//! `heddle.toml`: how it flattens, and what is refused.

mod scratch;

use scratch::{Folder, assert_starts, listing};

#[test]
fn tables_flatten_to_dotted_keys() {
    for (case, text, entries) in [
        ("a table", "[yarn.a]\nb = 4096", "yarn.a.b=4096"),
        ("a dotted key", "yarn.a.b = 4096", "yarn.a.b=4096"),
        ("a quoted key", "'yarn.a.b' = 4096", "yarn.a.b=4096"),
        ("an inline table", "yarn = { a = { b = 4_096 } }", "yarn.a.b=4096"),
        ("a key that others extend", "[yarn]\na = 1\n'a.b' = 2", "yarn.a=1|yarn.a.b=2"),
        ("Heddle's own table", "[manager]\naddress = 'x'", "heddle.manager.address=x"),
        ("its prefix written out", "[heddle.manager]\naddress = 'x'", "heddle.manager.address=x"),
        ("a name that only starts like Hadoop's", "network.a = 1\nnet.a = 2", "heddle.network.a=1|net.a=2"),
        ("scalars", "a = ['x', 0x10, -1, 1_0.50, true]", "heddle.a=x,16,-1,10.50,true"),
        ("empty values", "a = []\nb = ''\nc = ' '", "heddle.a=|heddle.b=|heddle.c= "),
        ("a variable", "a = 1\nb = '${heddle.a}'", "heddle.a=1|heddle.b=1"),
    ] {
        assert_eq!(listing(&Folder::with("heddle.toml", text).load()), entries, "{case}");
    }
}

#[test]
fn each_key_has_its_line() {
    let folder = Folder::with("heddle.toml", "# note\n[manager]\n\nb = [\n1]\na.c = 2\n");
    let lines: Vec<_> = folder.load().entries().map(|(_, entry)| entry.origin.as_ref().unwrap().line).collect();
    assert_eq!(lines, [6, 4]);
}

#[test]
fn bad_files_are_refused_with_their_line() {
    for (case, text, refusal) in [
        ("no quotes", "\na = b c".to_owned(), "2: malformed TOML"),
        ("a key twice", "a = 1\na = 2".into(), "2: malformed TOML"),
        ("a flat key twice", "'yarn.a' = 1\nyarn.a = 2".into(), "2: yarn.a: already set on line 1"),
        ("with and without the prefix", "x = 1\nheddle.x = 2".into(), "2: heddle.x: already set on line 1"),
        ("an array of tables", "[[queue]]\na = 1".into(), "1: heddle.queue: an array may hold only"),
        ("a huge integer", "a = 99999999999999999999".into(), "1: heddle.a: the integer does not fit"),
        ("a huge key", format!("[{}]", "a".repeat(2000)), "1: a key is longer"),
        ("deep nesting", format!("a = {}{}", "[".repeat(5000), "]".repeat(5000)), "1: malformed TOML"),
    ] {
        assert_starts(case, &Folder::with("heddle.toml", text).refusal(), &format!("heddle.toml:{refusal}"));
    }
}

#[test]
fn pasted_lookalikes_are_named() {
    for (text, character) in [("a\u{a0}= 1", "U+00A0"), ("a = “b”", "U+201C")] {
        assert!(Folder::with("heddle.toml", text).refusal().contains(character), "{text}");
    }
}
