//! Reads JSON mapping rules. Each of their policies is shorthand for a queue pattern.

use heddle_plugin_sdk::Invalid;
use serde_json::Value;

use crate::rule::{Action, Fallback, Matcher, Rule};

pub fn rules(text: &str, key: &str) -> Result<Vec<Rule>, Invalid> {
    let document: Value =
        serde_json::from_str(text).map_err(|cause| Invalid::new(key, format!("this is not JSON: {cause}")))?;
    let list = document["rules"].as_array().ok_or_else(|| Invalid::new(key, "there is no list named \"rules\""))?;
    let parse = |(number, fields): (usize, &Value)| {
        let rule = || {
            let (matcher, action, fallback) = (matcher(fields)?, action(fields)?, fallback(fields)?);
            Ok(Rule { key: key.into(), name: number.to_string(), matcher, action, fallback })
        };
        rule().map_err(|cause: String| Invalid::new(key, format!("mapping rule {number}: {cause}")))
    };
    (1..).zip(list).map(parse).collect()
}

fn optional<'a>(fields: &'a Value, name: &str) -> Option<&'a str> {
    fields[name].as_str().filter(|text| !text.is_empty())
}

fn required<'a>(fields: &'a Value, name: &str) -> Result<&'a str, String> {
    optional(fields, name).ok_or_else(|| format!("it needs a string named {name:?}"))
}

fn matcher(fields: &Value) -> Result<Matcher, String> {
    match (required(fields, "type")?, required(fields, "matches")?) {
        // As in YARN, an application's "*" is only a name.
        ("user", "*") => Ok(Matcher::All),
        ("group", "*") => Err("\"*\" cannot match groups; use the type user".into()),
        ("user", user) => Ok(Matcher::User(user.into())),
        ("group", group) => Ok(Matcher::Group(group.into())),
        ("application", name) => Ok(Matcher::Application(name.into())),
        (other, _) => Err(format!("the type {other:?} is not user, group or application")),
    }
}

fn action(fields: &Value) -> Result<Action, String> {
    let under_parent = |pattern: &str| match optional(fields, "parentQueue") {
        Some(parent) => format!("{parent}.{pattern}"),
        None => pattern.into(),
    };
    let pattern = match required(fields, "policy")? {
        "reject" => return Ok(Action::Reject),
        "setDefaultQueue" => return Ok(Action::SetDefault(required(fields, "value")?.into())),
        "specified" => "%specified".into(),
        "defaultQueue" => "%default".into(),
        "custom" => required(fields, "customPlacement")?.into(),
        "user" => under_parent("%user"),
        "applicationName" => under_parent("%application"),
        "primaryGroup" => under_parent("%primary_group"),
        "primaryGroupUser" => under_parent("%primary_group.%user"),
        "secondaryGroup" => under_parent("%secondary_group"),
        "secondaryGroupUser" => under_parent("%secondary_group.%user"),
        other => return Err(format!("there is no policy named {other:?}")),
    };
    let create = match &fields["create"] {
        Value::Null => true,
        Value::Bool(create) => *create,
        Value::String(text) if text == "true" || text == "false" => text == "true",
        other => return Err(format!("\"create\" is {other}, not true or false")),
    };
    Ok(Action::Place { pattern, create })
}

fn fallback(fields: &Value) -> Result<Fallback, String> {
    match optional(fields, "fallbackResult").unwrap_or("skip") {
        "skip" => Ok(Fallback::Skip),
        "placeDefault" => Ok(Fallback::Default),
        "reject" => Ok(Fallback::Reject),
        other => Err(format!("the fallbackResult {other:?} is not skip, placeDefault or reject")),
    }
}
