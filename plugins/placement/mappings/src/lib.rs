//! The `mappings` placement: the CapacityScheduler's queue mappings, in their colon and JSON forms.
//!
//! Both forms become one list of [`Rule`]s, as in YARN's `CSMappingPlacementRule`. No queue is made here: a rule only
//! names one that the scheduler has or could make.

mod colon;
mod json;
mod rule;
mod target;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::BTreeMap;

use heddle_plugin_sdk::placement::{Decision, Placement, QueueTree};
use heddle_plugin_sdk::{Invalid, Plugin, Settings, Submission};

use rule::{Action, Fallback, Rule};
use variables::Variables;

const PREFIX: &str = "yarn.scheduler.capacity.";
const APP_NAME_KEY: &str = "yarn.scheduler.queue-placement-rules.app-name";

pub struct Mappings {
    rules: Vec<Rule>,
    /// Whether the rules also apply to a submission that names its queue.
    overrides: bool,
    /// The parents whose queues take only what a rule sends them, so that no one can use another user's by naming it.
    managed_parents: Vec<String>,
}

impl Plugin for Mappings {
    const SUMMARY: &str = "Maps users, groups and application names to queues, as the CapacityScheduler does";
    const HADOOP_PREFIXES: &[&str] = &[PREFIX, APP_NAME_KEY];

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        let overrides = settings.text(&key(settings, "queue-mappings-override.enable"));
        let overrides = overrides.is_some_and(|text| text.eq_ignore_ascii_case("true"));
        let format_key = key(settings, "mapping-rule-format");
        let rules = match settings.text(&format_key).unwrap_or("legacy") {
            "legacy" => colon_rules(settings)?,
            "json" => json_rules(settings, &format_key)?,
            other => return Err(Invalid::new(format_key, format!("{other:?} is neither legacy nor json"))),
        };
        Ok(Mappings { rules, overrides, managed_parents: managed_parents(settings) })
    }
}

/// As for the scheduler, a key in `heddle.toml`'s `[queues]` table replaces Hadoop's.
fn managed_parents(settings: &Settings) -> Vec<String> {
    let mut flags = BTreeMap::new();
    for prefix in [PREFIX, "queues."] {
        flags.extend(settings.entries().filter_map(|(key, value)| {
            let path = key.strip_prefix(prefix)?.strip_suffix(".auto-create-child-queue.enabled")?;
            let path = format!("root.{}", path.strip_prefix("root.").unwrap_or(path));
            Some((path, value.trim().eq_ignore_ascii_case("true")))
        }));
    }
    flags.into_iter().filter_map(|(path, enabled)| enabled.then_some(path)).collect()
}

/// The plugin's own setting if there is one, or else Hadoop's key.
fn key(settings: &Settings, name: &str) -> String {
    if settings.keys().any(|key| key == name) { name.into() } else { format!("{PREFIX}{name}") }
}

fn colon_rules(settings: &Settings) -> Result<Vec<Rule>, Invalid> {
    let mut rules = colon::user_and_group_rules(settings, &key(settings, "queue-mappings"))?;
    rules.extend(colon::application_rules(settings, APP_NAME_KEY)?);
    Ok(rules)
}

fn json_rules(settings: &mut Settings, format_key: &str) -> Result<Vec<Rule>, Invalid> {
    let (inline, file) = (key(settings, "mapping-rule-json"), key(settings, "mapping-rule-json-file"));
    if let Some(text) = settings.text(&inline) {
        return json::rules(text, &inline);
    }
    if let Some(text) = settings.file(&file)? {
        return json::rules(&text, &file);
    }
    settings.warn(format_key, format!("there are no rules, since neither {inline} nor {file} is set"));
    Ok(Vec::new())
}

impl Mappings {
    fn apply_rules(&self, submission: &Submission, queues: &dyn QueueTree) -> Decision {
        if self.rules.is_empty() || !(self.overrides || variables::names_no_queue(submission)) {
            return Decision::Pass;
        }
        let mut variables = Variables::new(submission, queues);
        for rule in self.rules.iter().filter(|rule| rule.matcher.matches(submission)) {
            let rejection = |cause: &str| Decision::Reject(format!("mapping rule {} {cause}", rule.name));
            let (pattern, create) = match &rule.action {
                Action::Reject => return rejection("rejects the submission"),
                Action::SetDefault(pattern) => {
                    variables.set_default(pattern);
                    continue;
                }
                Action::Place { pattern, create } => (pattern, *create),
            };
            let resolve = |pattern, create| target::resolve(&variables.expand(pattern)?, create, queues);
            let outcome = match (resolve(pattern, create), rule.fallback) {
                (Err(_), Fallback::Skip) => continue,
                (Err(cause), Fallback::Default) => {
                    resolve("%default", false).map_err(|second| format!("{cause}, and {second}"))
                }
                (outcome, _) => outcome,
            };
            return outcome.map_or_else(|cause| rejection(&format!("found no queue: {cause}")), Decision::Queue);
        }
        Decision::Pass
    }

    /// The managed parent of a queue that was or would be made on demand.
    fn manager_of(&self, name: &str, queues: &dyn QueueTree) -> Option<&String> {
        if self.managed_parents.is_empty() {
            return None;
        }
        let path = target::resolve(name, true, queues).ok()?;
        let (parent, _) = path.rsplit_once('.').filter(|_| queues.find(&path).iter().all(|queue| queue.on_demand))?;
        self.managed_parents.iter().find(|managed| *managed == parent)
    }
}

impl Placement for Mappings {
    fn place(&self, submission: &Submission, queues: &dyn QueueTree) -> Decision {
        match self.apply_rules(submission, queues) {
            Decision::Pass => self.manager_of(&submission.queue, queues).map_or(Decision::Pass, |parent| {
                Decision::Reject(format!("only a queue mapping can place an application under {parent}; name no queue"))
            }),
            decision => decision,
        }
    }

    fn check(&self, queues: &dyn QueueTree, settings: &mut Settings) -> Result<(), Invalid> {
        for rule in &self.rules {
            if let Action::Place { pattern, .. } = &rule.action
                && let Err(cause) = target::check(pattern, queues)
            {
                settings.refuse(Invalid::new(&rule.key, format!("mapping rule {}: {cause}", rule.name)));
            }
        }
        Ok(())
    }
}

heddle_plugin_sdk::export!(placement Mappings);
