//! XInclude: what is found, and what is kept out.

mod scratch;

use std::os::unix::fs::symlink;

use heddle_config::Config;
use scratch::{Folder, assert_starts, listing, property, site};

fn include(href: &str) -> String {
    format!("<xi:include href='{href}'/>")
}

#[test]
fn an_include_is_read_in_its_place() {
    let folder = Folder::with("one.xml", site(&property("a", "1")));
    folder.write("sub/outer.xml", site(&include("inner file.xml")));
    let inner = folder.write("sub/inner file.xml", property("a", "inner"));
    let uri = format!("file://{}", inner.display()).replace(' ', "%20");
    let or_spare =
        |href| format!("<xi:include href='{href}'><xi:fallback>{}</xi:fallback></xi:include>", property("a", "spare"));
    for (case, body, entries) in [
        ("it overrides what came before", property("a", "0") + &include("one.xml"), "a=1"),
        ("what follows overrides it", include("one.xml") + &property("a", "2"), "a=2"),
        ("twice is no cycle", include("one.xml").repeat(2), "a=1"),
        ("beside the including file", include("sub/outer.xml"), "a=inner"),
        ("a file URI", include(&uri), "a=inner"),
        ("a fallback that is needed", or_spare("absent.xml"), "a=spare"),
        ("a fallback that is not", or_spare("one.xml"), "a=1"),
    ] {
        folder.write("yarn-site.xml", site(&body));
        assert_eq!(listing(&folder.load()), entries, "{case}");
    }
}

#[test]
fn links_inside_the_folder_work_as_kubernetes_lays_them_out() {
    let folder = Folder::with("..v1/yarn-site.xml", site(&include("more.xml")));
    folder.write("..v1/more.xml", site(&format!("\n{}", property("a", "1"))));
    symlink("..v1", folder.path("..data")).unwrap();
    for name in ["yarn-site.xml", "more.xml", "core-site.xml"] {
        symlink(format!("..data/{name}"), folder.path(name)).unwrap();
    }
    let config = folder.load();
    assert_eq!(folder.message(&config.error("a", "wrong")), "more.xml:2: a: wrong");
    assert_eq!(folder.warnings(), "core-site.xml: skipped, since it is a link to a missing file");
}

#[test]
fn includes_stay_in_the_folder_and_within_limits() {
    let folder = Folder::with("outside.xml", site(""));
    folder.write("conf/empty.xml", site(""));
    symlink("../outside.xml", folder.path("conf/link.xml")).unwrap();
    for level in 0..10 {
        folder.write(&format!("conf/{level}.xml"), site(&include(&format!("{}.xml", level + 1))));
    }
    for (body, cause) in [
        (include("absent.xml"), "no such file"),
        (include("../outside.xml"), "it lies outside"),
        (include(folder.path("outside.xml").to_str().unwrap()), "it lies outside"),
        (include("link.xml"), "it lies outside"),
        (include("other://name/a.xml"), "only files in the config folder"),
        (include("yarn-site.xml"), "the file would include itself"),
        (include("0.xml"), "includes are nested more than 8 deep"),
        (include("empty.xml").repeat(257), "past the limit"),
    ] {
        folder.write("conf/yarn-site.xml", site(&body));
        let refusal = Config::load(&folder.path("conf")).unwrap_err().to_string();
        assert_starts(&body, refusal.rsplit_once("\": ").unwrap().1, cause);
    }
}
