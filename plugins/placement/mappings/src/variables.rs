//! The values of `%user` and its kin for one submission.

use heddle_plugin_sdk::Submission;
use heddle_plugin_sdk::placement::QueueTree;

const NAMES: [&str; 6] = ["%user", "%primary_group", "%secondary_group", "%application", "%specified", "%default"];

pub struct Variables<'a> {
    submission: &'a Submission,
    queues: &'a dyn QueueTree,
    default: String,
}

pub fn is_variable(part: &str) -> bool {
    NAMES.contains(&part)
}

/// Clients fill in `default` when the user names no queue, so YARN takes that name for none. `root.default` is a
/// choice.
pub fn names_no_queue(submission: &Submission) -> bool {
    matches!(submission.queue.as_str(), "" | "default")
}

/// A user's or group's name as one part of a queue's path.
pub fn without_dots(name: &str) -> String {
    name.trim().replace('.', "_dot_")
}

impl<'a> Variables<'a> {
    pub fn new(submission: &'a Submission, queues: &'a dyn QueueTree) -> Self {
        Variables { submission, queues, default: "root.default".into() }
    }

    pub fn set_default(&mut self, pattern: &str) {
        self.default = self.expand(pattern).unwrap_or_else(|_| pattern.into());
    }

    /// Fails if a variable has no value for this submission.
    pub fn expand(&self, pattern: &str) -> Result<String, String> {
        let parts = pattern.split('.').map(|part| self.value(part).ok_or_else(|| format!("{part} has no value")));
        Ok(parts.collect::<Result<Vec<_>, _>>()?.join("."))
    }

    fn value(&self, part: &str) -> Option<String> {
        let Submission { user, groups, name, queue, .. } = self.submission;
        let mut groups = groups.iter().map(|group| without_dots(group));
        match part {
            "%user" => Some(without_dots(user)),
            "%primary_group" => groups.next(),
            "%secondary_group" => groups.skip(1).find(|group| !self.queues.find(group).is_empty()),
            "%application" => Some(name.clone()),
            "%specified" => (!names_no_queue(self.submission)).then(|| queue.clone()),
            "%default" => Some(self.default.clone()),
            _ => Some(part.into()),
        }
    }
}
