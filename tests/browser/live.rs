//! Pages that update themselves under a reader who uses only the keyboard.

use serde_json::json;

use super::driver::{ENTER, RIGHT};
use super::{Browser, await_update, heddle_as, root, submit, submit_many};
use crate::harness::{Cluster, Sandbox, Signal, text, until};

#[test]
fn an_update_keeps_the_focus_the_scrolling_and_typed_text() {
    let cluster = Cluster::start(&[]);
    let ids =
        submit_many(&cluster, (0..70).map(|n| ("ann", format!("{} {n}", if n < 60 { "Nightly" } else { "other" }))));
    let (browser, root) = (Browser::start(&cluster.sandbox), root(&cluster));
    browser.open(&format!("{root}/cluster"));
    browser.tab_to("header a[href$=apps]");
    browser.press(ENTER);
    browser.until("document.readyState === 'complete' && $('input[type=search]')");
    browser.press("/night");
    browser.await_text("tbody tr", "Nightly 59");

    submit_many(&cluster, [("bob", "nightly, late".into())]);
    browser.await_text("tbody tr", "nightly, late");
    browser.press("ly");
    assert_eq!(browser.eval("[document.activeElement.value, location.search]"), json!(["nightly", "?q=nightly"]));

    browser.tab_to(&format!("#{} th a", ids[59]));
    let place = "[document.activeElement.textContent, Math.round(document.activeElement.getBoundingClientRect().y)]";
    browser.eval("scrollTo(0, 600)");
    submit_many(&cluster, [("bob", "unrelated".into())]);
    heddle_as(&cluster, "ann", &["app", "kill", &ids[59]]);
    let before = browser.eval(place);
    browser.await_text(&format!("#{}", ids[59]), "Killed");
    submit_many(&cluster, [("bob", "nightly, later".into())]);
    browser.await_text("tbody tr", "nightly, later");
    assert_eq!(browser.eval(place)[0], before[0]);
    assert!(browser.eval("scrollY").as_f64() >= Some(600.0));

    browser.click("a[rel=next]");
    browser.await_text("tbody tr", "Nightly 11");
    assert_eq!(browser.eval("$$('tbody tr').length"), 12);

    browser.tab_to("#live");
    browser.press(ENTER);
    browser.await_text("#live", "Paused");
    browser.press(ENTER);
    await_update(&browser);

    let _agents = [cluster.add_agent(&[]), cluster.add_agent(&[])];
    browser.open(&format!("{root}/cluster/nodes"));
    browser.until("$$('.map a').length === 2");
    let second = browser.eval("$$('.map a')[1].title");
    browser.tab_to(".map a");
    browser.press(&format!("{RIGHT}{ENTER}"));
    browser.await_text("h1", text(&second).split_once(": ").unwrap().0);
    browser.assert_quiet();

    cluster.manager.process.signal(Signal::KILL);
    browser.await_text("#live", "Offline");
}

#[test]
fn a_log_is_followed_until_its_reader_scrolls_back_and_outlives_its_node() {
    let sandbox = Sandbox::new();
    let archive = format!("file://{}", sandbox.path("archive").display());
    let keys = [("yarn.log-aggregation-enable", "true"), ("yarn.nodemanager.remote-app-log-dir", &*archive)];
    let cluster = Cluster::start_in(sandbox, &keys);
    let agent = cluster.add_agent(&keys);
    let [one, two] = ["one", "two"].map(|word| format!("{}; echo {word}", cluster.sandbox.wait_for(word)));
    let app = submit(&cluster, &[], &format!("seq 20000; echo warning >&2; {one}; {two}; sleep 600"));
    let browser = Browser::start(&cluster.sandbox);
    browser.open(&format!("{}/cluster/app/{app}", root(&cluster)));
    browser.click("#logs");
    browser.await_text(".log", "\n20000\n");

    let is_at_end =
        "$('.log').scrollTop > 0 && $('.log').scrollHeight - $('.log').scrollTop - $('.log').clientHeight < 2";
    cluster.sandbox.write("one", "");
    browser.await_text(".log", "\none\n");
    assert_eq!(browser.eval(is_at_end), true);

    browser.eval("$('.log').scrollTop = 100");
    cluster.sandbox.write("two", "");
    let size = (1..=20000).map(|n: u32| n.to_string().len() + 1).sum::<usize>() + 8;
    browser.await_text("#pager", &format!("of {},{}", size / 1000, size % 1000));
    assert_eq!(browser.eval("[$('.log').scrollTop, $('.log').textContent.includes('two')]"), json!([100, false]));
    browser.eval("$('.log').scrollTop = 1e9");
    browser.await_text(".log", "\ntwo\n");

    // The two pieces are the whole file, whether they come from the node or from the archive.
    let (url, whole) = (browser.eval("location.href"), String::from_iter((1..=20000).map(|n| format!("{n}\n"))));
    let read_all = || {
        browser.open(text(&url));
        let last = browser.eval("$('.log').textContent");
        browser.click("a[rel=prev]");
        browser.until("$('.log')?.textContent.startsWith('1\\n')");
        let read = text(&browser.eval("$('.log').textContent")).to_owned() + text(&last);
        assert!(read == format!("{whole}one\ntwo\n"), "{} bytes were read", read.len());
        browser.click("#logs a[href*=stderr]");
        browser.await_text(".log", "warning");
    };
    read_all();
    heddle_as(&cluster, "ann", &["app", "kill", &app]);
    until("the logs are uploaded", || cluster.json(&["app", "status", &app])["log_state"] == "SUCCEEDED");
    drop(agent);
    read_all();
    browser.assert_quiet();
}
