//! One mapping rule, whichever syntax it was written in.

use heddle_plugin_sdk::Submission;

pub struct Rule {
    /// The setting that holds the rule.
    pub key: String,
    /// How messages refer to it: its text, or its number in a JSON list.
    pub name: String,
    pub matcher: Matcher,
    pub action: Action,
    pub fallback: Fallback,
}

pub enum Matcher {
    All,
    User(String),
    /// Any of the user's groups, not only the primary one.
    Group(String),
    Application(String),
}

pub enum Action {
    /// `pattern` is a queue name in which a whole part may be a variable, as in `root.users.%user`.
    Place {
        pattern: String,
        create: bool,
    },
    /// Changes `%default` for the rules that follow.
    SetDefault(String),
    Reject,
}

/// What happens when a rule's queue does not exist and cannot be made.
#[derive(Clone, Copy)]
pub enum Fallback {
    Skip,
    Default,
    Reject,
}

impl Matcher {
    pub fn matches(&self, submission: &Submission) -> bool {
        match self {
            Matcher::All => true,
            Matcher::User(user) => {
                *user == submission.user || *user == crate::variables::without_dots(&submission.user)
            }
            Matcher::Group(group) => submission.groups.contains(group),
            Matcher::Application(name) => *name == submission.name,
        }
    }
}
