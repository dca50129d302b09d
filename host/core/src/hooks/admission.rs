//! What an `admission` plugin is shown, what it answers, and what is kept of that.

use std::fmt::{self, Display};

use super::Application;
use crate::{Amounts, AppId, Time};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobReview {
    pub app: Application,
    /// `None` for an unmanaged AM.
    pub master_size: Option<Amounts>,
    pub lifetime_s: Option<u64>,
    pub expected_run_ms: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AskReview {
    pub app: Application,
    pub count: u32,
    pub size: Amounts,
    pub expected_run_ms: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holdings {
    pub applications: u32,
    pub containers: u32,
    pub used: Amounts,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub app: Holdings,
    pub user: Holdings,
    pub queue: Holdings,
    pub cluster: Amounts,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Amendment {
    Size(Amounts),
    Priority(i32),
    AddTag(String),
    RemoveTag(String),
    LifetimeS(u64),
    ExpectedRunMs(u64),
}

/// One `admission` plugin. An `Err` refuses, and is shown to the user after the plugin's name. The core checks each
/// amendment, and shows the next plugin the result.
pub trait Reviewer: Send + Sync {
    /// The plugin's bare name.
    fn name(&self) -> &str;

    fn review_job(&self, now: Time, job: &JobReview, usage: &Usage) -> Result<Vec<Amendment>, String>;

    fn review_ask(&self, now: Time, ask: &AskReview, usage: &Usage) -> Result<Vec<Amendment>, String>;
}

/// One thing that a plugin did to an application or its asks. A stored format.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Amended {
    pub plugin: String,
    /// What follows the plugin's name in a sentence: `changed the priority from 5 to 1`.
    pub what: String,
    pub refused: bool,
}

impl Display for Amended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the admission plugin {} {}", self.plugin, self.what)
    }
}

/// For the audit log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReviewNote {
    /// The application's owner.
    pub user: String,
    pub app: AppId,
    pub amended: Amended,
}
