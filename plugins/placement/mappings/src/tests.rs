use heddle_plugin_sdk::Queue;

use super::*;

fn tree() -> Vec<Queue> {
    let parent = |path, creates_levels| Queue { creates_levels, ..Queue::open(path, false) };
    let leaves =
        ["root.default", "root.ml", "root.staff", "root.a.etl", "root.b.etl"].map(|path| Queue::open(path, true));
    let parents = [("root", 0), ("root.a", 0), ("root.b", 0), ("root.users", 1), ("root.teams", 2)];
    parents.map(|(path, levels)| parent(path, levels)).into_iter().chain(leaves).collect()
}

/// Gives the refusal as `key: message`.
fn load(pairs: &[(&str, &str)]) -> Result<Mappings, String> {
    let key = |name: &str| if name.starts_with("yarn.") { name.into() } else { format!("{PREFIX}{name}") };
    let mut settings = Settings::new(pairs.iter().map(|(name, value)| (key(name), *value)));
    let mappings = Mappings::configure(&mut settings).map_err(|invalid| invalid.to_string())?;
    mappings.check(&tree(), &mut settings).map_err(|invalid| invalid.to_string())?;
    let error = settings.notes().iter().find(|note| note.severity == heddle_plugin_sdk::Severity::Error);
    error.map_or(Ok(mappings), |note| Err(format!("{}: {}", note.key, note.message)))
}

/// Where `al.ice`, of the groups `staff`, `guests` and `ml`, lands with the application `etl`.
fn place(mappings: &Mappings, queue: &str) -> String {
    let groups = ["staff", "guests", "ml"].map(String::from).into();
    let submission =
        Submission { user: "al.ice".into(), groups, name: "etl".into(), queue: queue.into(), ..Default::default() };
    match mappings.place(&submission, &tree()) {
        Decision::Pass => "pass".into(),
        Decision::Queue(queue) => queue,
        Decision::Reject(_) => "reject".into(),
    }
}

#[test]
fn the_first_matching_colon_rule_decides() {
    for (case, rules, queue) in [
        ("no rule matches", "u:bob:ml, g:admins:ml", "pass"),
        ("by user", "u:bob:staff,\n u:al.ice:ml, u:%user:staff", "root.ml"),
        ("by any group", "g:guests:a.etl", "root.a.etl"),
        ("the primary group", "u:%user:%primary_group", "root.staff"),
        ("the first other group that has a queue", "u:%user:%secondary_group", "root.ml"),
        ("a queue to be made", "u:%user:users.%user", "root.users.al_dot_ice"),
        ("a missing queue falls to the default", "u:%user:%user, u:%user:ml", "root.default"),
        ("deeper than the parent makes them", "u:%user:users.%primary_group.%user", "root.default"),
    ] {
        assert_eq!(place(&load(&[("queue-mappings", rules)]).unwrap(), ""), queue, "{case}");
    }
}

#[test]
fn a_named_queue_is_kept_unless_mappings_override() {
    let rules = ("queue-mappings", "u:%user:ml");
    let polite = load(&[rules]).unwrap();
    assert_eq!(["default", "root.default", "staff"].map(|queue| place(&polite, queue)), ["root.ml", "pass", "pass"]);
    assert_eq!(place(&load(&[rules, ("queue-mappings-override.enable", "true")]).unwrap(), "staff"), "root.ml");
}

#[test]
fn application_names_are_mapped_after_users() {
    let by_name = (APP_NAME_KEY, "other:ml, %application:b.%application");
    assert_eq!(place(&load(&[by_name]).unwrap(), ""), "root.b.etl");
    assert_eq!(place(&load(&[by_name, ("queue-mappings", "u:%user:ml")]).unwrap(), ""), "root.ml");
}

fn json(rules: &[&str]) -> Result<Mappings, String> {
    let rules: Vec<_> = rules.iter().map(|rest| format!(r#"{{"type":"user","matches":"*",{rest}}}"#)).collect();
    let text = format!(r#"{{"rules":[{}]}}"#, rules.join(","));
    load(&[("mapping-rule-format", "json"), ("mapping-rule-json", &text), ("queue-mappings-override.enable", "true")])
}

#[test]
fn json_rules_follow_their_policies_and_fallbacks() {
    let specified = r#""policy":"specified""#;
    let nested = r#""policy":"primaryGroupUser","parentQueue":"root.teams""#;
    let new_default = r#""policy":"setDefaultQueue","value":"ml""#;
    for (case, rules, asked, queue) in [
        ("the queue that was named", &[specified][..], "staff", "root.staff"),
        ("none was named", &[specified, r#""policy":"reject""#], "default", "reject"),
        ("two new levels", &[nested], "", "root.teams.staff.al_dot_ice"),
        ("no creating", &[&format!(r#"{nested},"create":false"#)], "", "pass"),
        ("an ambiguous name", &[r#""policy":"applicationName","fallbackResult":"reject""#], "", "reject"),
        ("another default", &[new_default, r#""policy":"user","fallbackResult":"placeDefault""#], "", "root.ml"),
        ("a pattern", &[r#""policy":"custom","customPlacement":"%specified.%application""#], "root.a", "root.a.etl"),
    ] {
        assert_eq!(place(&json(rules).unwrap(), asked), queue, "{case}");
    }
}

#[test]
fn a_rule_that_can_never_work_is_refused_by_name() {
    let colon = |rules| load(&[("queue-mappings", rules)]);
    for (loaded, words) in [
        (colon("u:alice:nowhere"), "queue-mappings: mapping rule u:alice:nowhere: there is no queue named nowhere"),
        (colon("u:alice:etl"), "ambiguous: it could be root.a.etl or root.b.etl"),
        (colon("u:alice:a"), "root.a is a parent"),
        (colon("u:%user:ml.%user"), "root.ml is a leaf"),
        (colon("u:%user:root.c.%user"), "there is no queue root.c"),
        (colon("x:alice:ml"), "\"x:alice:ml\" is neither"),
        (
            json(&[r#""policy":"custom""#]),
            "mapping-rule-json: mapping rule 1: it needs a string named \"customPlacement\"",
        ),
        (json(&[r#""policy":"#]), "this is not JSON"),
    ] {
        let refusal = loaded.err().expect(words);
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn only_a_rule_reaches_a_managed_parents_queues() {
    let mappings =
        load(&[("queue-mappings", "u:%user:users.%user"), ("root.users.auto-create-child-queue.enabled", "true")]);
    let placed = ["", "users.bob", "teams.bob"].map(|queue| place(mappings.as_ref().unwrap(), queue));
    assert_eq!(placed, ["root.users.al_dot_ice", "reject", "pass"]);
}
