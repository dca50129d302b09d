//! Reads mappings of the forms `u:USER:QUEUE`, `g:GROUP:QUEUE` and `APPLICATION:QUEUE`.

use heddle_plugin_sdk::{Invalid, Settings};

use crate::rule::{Action, Fallback, Matcher, Rule};

pub fn user_and_group_rules(settings: &Settings, key: &str) -> Result<Vec<Rule>, Invalid> {
    let parse = |text| match fields(text)[..] {
        ["u", "%user", queue] => Ok(rule(key, text, Matcher::All, queue)),
        ["u", user, queue] => Ok(rule(key, text, Matcher::User(user.into()), queue)),
        ["g", group, queue] => Ok(rule(key, text, Matcher::Group(group.into()), queue)),
        _ => Err(Invalid::new(key, format!("{text:?} is neither u:USER:QUEUE nor g:GROUP:QUEUE"))),
    };
    settings.list(key).into_iter().map(parse).collect()
}

pub fn application_rules(settings: &Settings, key: &str) -> Result<Vec<Rule>, Invalid> {
    let parse = |text| match fields(text)[..] {
        ["%application", queue] => Ok(rule(key, text, Matcher::All, queue)),
        [name, queue] => Ok(rule(key, text, Matcher::Application(name.into()), queue)),
        _ => Err(Invalid::new(key, format!("{text:?} is not APPLICATION:QUEUE"))),
    };
    settings.list(key).into_iter().map(parse).collect()
}

fn fields(text: &str) -> Vec<&str> {
    text.split(':').map(str::trim).filter(|field| !field.is_empty()).collect()
}

fn rule(key: &str, text: &str, matcher: Matcher, queue: &str) -> Rule {
    let action = Action::Place { pattern: queue.into(), create: true };
    Rule { key: key.into(), name: text.into(), matcher, action, fallback: Fallback::Default }
}
