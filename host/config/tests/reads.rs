//! Typed reads, and the record of which keys were read.

mod scratch;

use std::path::PathBuf;

use heddle_config::{Config, Error};
use scratch::{Folder, listing};

fn with(value: &str) -> Config {
    Config::from_pairs([("k", value)])
}

#[test]
fn integers_take_hadoops_forms() {
    for (text, integer) in [(" 42\n", 42), ("+7", 7), ("010", 10), ("0x1F", 31), ("-0X10", -16), (" ", 999)] {
        assert_eq!(with(text).integer("k", 999, -100..=100), Ok(integer), "{text}");
    }
    for text in ["101", "1.0", "1,0", "8g", "0x", "0x-1", "10x1", "99999999999999999999"] {
        let refusal = with(text).integer("k", 0, -100..=100).unwrap_err().to_string();
        assert_eq!(refusal, format!("k: expected a whole number from -100 to 100, not {text:?}"));
    }
}

#[test]
fn numbers_are_finite_and_flags_are_true_or_false() {
    for (text, number) in [(".5", Some(0.5)), ("2.5f", Some(2.5)), ("1e2", Some(100.0)), ("", Some(9.0))]
        .into_iter()
        .chain(["-1", "NaN", "Infinity", "0,5", "50%"].map(|text| (text, None)))
    {
        assert_eq!(with(text).number("k", 9.0, 0.0..=f64::INFINITY).ok(), number, "{text}");
    }
    for (text, flag) in [(" TRUE ", Some(true)), ("False", Some(false)), ("", Some(true)), ("yes", None)] {
        assert_eq!(with(text).flag("k", true).ok(), flag, "{text}");
    }
}

#[test]
fn only_raw_keeps_spaces() {
    assert_eq!((with(" ").raw("k"), with(" ").text("k"), with("").raw("k")), (Some(" "), None, None));
    assert_eq!(with("\n a ,\n b c\n d,,").list("k"), ["a", "b c", "d"]);
}

#[test]
fn paths_start_at_the_folder() {
    let folder = Folder::new();
    let mut config = folder.load();
    for (text, path) in [
        ("hosts", folder.path("hosts")),
        ("/a%20b", PathBuf::from("/a%20b")),
        ("file:/a", "/a".into()),
        ("file:///a%20b", "/a b".into()),
        ("file://localhost/100%", "/100%".into()),
    ] {
        config.set("k", text);
        assert_eq!(config.path("k"), Some(path), "{text}");
    }
    config.set("k", "d1, file:///d2");
    assert_eq!(config.paths("k"), [folder.path("d1"), "/d2".into()]);
}

#[test]
fn a_default_fills_only_a_gap() {
    let mut config = Config::from_pairs([("a", "1"), ("b", ""), ("c", " ")]);
    for key in ["a", "b", "c", "d"] {
        config.set_default(key, "x");
    }
    assert_eq!(listing(&config), "a=1|b=x|c= |d=x");
}

#[test]
fn reads_are_shared_by_clones_across_threads() {
    let config = Config::from_pairs([("a", "${b}"), ("b", "1"), ("c", "1"), ("d.x", "1"), ("e", "${e}")]);
    std::thread::scope(|scope| {
        scope.spawn(|| config.clone().text("a").is_some());
    });
    config.mark_read("c");
    assert_eq!(config.with_prefix("d.").map(|(key, _)| key).collect::<Vec<_>>(), ["d.x"]);
    assert_eq!(config.unread().iter().map(|(key, _)| *key).collect::<Vec<_>>(), ["d.x", "e"]);
}

#[test]
fn each_read_is_on_record_with_the_first_default_that_was_given() {
    let config = with("7");
    config.text("k");
    [5, 6].into_iter().for_each(|default| assert_eq!(config.integer("k", default, 0..=9), Ok(7)));
    config.list("unset");
    assert_eq!(config.asked(), [("k".into(), Some("5".into())), ("unset".into(), None)].into());
}

#[test]
fn suggestions_are_near_misses_of_keys_that_were_asked_for() {
    let config = Config::default();
    for key in ["yarn.resource.memory-mb", "root.a.capacity", "root.team1.capacity", "max-queue-length"] {
        config.text(key);
    }
    for (case, key, suggestion) in [
        ("swapped letters", "yarn.resource.memroy-mb", Some("yarn.resource.memory-mb")),
        ("case and separators", "Yarn.Resource.memory_MB", Some("yarn.resource.memory-mb")),
        ("a wrong letter", "root.a.capasity", Some("root.a.capacity")),
        ("the key itself", "root.a.capacity", None),
        ("another queue", "root.b.capacity", None),
        ("another number", "root.team2.capacity", None),
        ("the other bound", "min-queue-length", None),
        ("another key", "yarn.resource.vcores", None),
    ] {
        assert_eq!(config.suggestion(key).as_deref(), suggestion, "{case}");
    }
}

#[test]
fn an_error_is_one_line() {
    assert_eq!(Error::new(None, None, "a\nb").to_string(), "a\\nb");
    assert_eq!(with("").error("absent", "needed").to_string(), "absent: needed");
}
