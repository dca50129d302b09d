//! `${...}` variables.

use heddle_config::Config;

#[test]
fn variables_are_replaced_from_the_left() {
    for (case, written, value) in [
        ("a key", "<${one}>", "<1>"),
        ("a chain", "${to-one}", "1"),
        ("a name built from a variable", "${n${one}}", "nested"),
        ("a deprecated name", "${fs.default.name}", "fs"),
        ("an unknown variable ends the work", "${one}${absent}${one}", "1${absent}${one}"),
        ("no variables", "$one ${} ${a b} ${one} ${one", "$one ${} ${a b} 1 ${one"),
        // Cargo sets this variable for the tests that it runs.
        ("the environment", "${env.CARGO_PKG_NAME}", "heddle-config"),
        ("a default that is not needed", "${env.CARGO_PKG_NAME:-x}", "heddle-config"),
        ("defaults", "${env.HEDDLE_NEVER_SET:-a-b} ${env.HEDDLE_NEVER_SET-c}", "a-b c"),
        ("an empty variable", "${env.CARGO_PKG_VERSION_PRE:-a}<${env.CARGO_PKG_VERSION_PRE-b}>", "a<>"),
        ("no default", "${env.HEDDLE_NEVER_SET}", "${env.HEDDLE_NEVER_SET}"),
        ("a Java property", "${java.io.tmpdir}", "/tmp"),
    ] {
        let config = Config::from_pairs([
            ("one", "1"),
            ("to-one", "${one}"),
            ("n1", "nested"),
            ("fs.defaultFS", "fs"),
            ("key", written),
        ]);
        assert_eq!(config.text("key"), Some(value), "{case}");
        assert!(config.warnings().is_empty(), "{case}");
    }
}

#[test]
fn the_temporary_folder_has_hadoops_default_until_it_is_set() {
    let mut config = Config::from_pairs([("a", "${hadoop.tmp.dir}/nm"), ("b", "/tmp/hadoop-${user.name}/nm")]);
    assert_eq!(config.text("a"), config.text("b"));
    config.set("hadoop.tmp.dir", "/data");
    assert_eq!(config.text("a"), Some("/data/nm"));
}

#[test]
fn runaway_values_stay_as_written_with_a_warning() {
    for (case, a, b, cause) in [
        ("itself", "x${a}".to_owned(), String::new(), "refers to itself"),
        ("a cycle", "${b}".into(), "${a}".into(), "form a cycle"),
        ("too many", "${b}".repeat(21), "x".into(), "more than 20"),
        ("too large", "${b}".repeat(10), "x".repeat(10 << 20), "more than 64 MiB"),
    ] {
        let mut config = Config::from_pairs([("a", a.clone()), ("b", b)]);
        assert_eq!(config.text("a"), Some(a.as_str()), "{case}");
        assert!(config.warnings()[0].to_string().contains(cause), "{case}");
        config.set("a", "mended");
        assert!(config.warnings().is_empty(), "{case}");
    }
}
