//! What the core asks of `fit`, `victim` and `admission` plugins, and what it does with their answers. The WIT file of
//! each kind says what the fields mean.
//!
//! The cluster holds each hook, and calls it when it needs an answer. With none set, none of this costs anything.

mod admission;
mod amending;
mod classes;
mod fit;
mod judging;
mod victims;

use std::sync::Arc;

pub use admission::{Amended, Amendment, AskReview, Holdings, JobReview, ReviewNote, Reviewer, Usage};
pub(crate) use amending::{Requested, Reviewed};
pub(crate) use classes::Classes;
pub use fit::{Fact, FitAsk, FitNode, Judge, Judgement, Reads, Veto};
pub use victims::{Victim, VictimCause, VictimRanker};

use crate::{AppFacts, Candidate};

/// An application, as the hooks see it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Application {
    pub user: String,
    pub groups: Vec<String>,
    pub queue: String,
    pub name: String,
    pub kind: String,
    pub tags: Vec<String>,
    pub priority: i32,
}

impl From<&AppFacts> for Application {
    fn from(facts: &AppFacts) -> Self {
        let AppFacts { user, groups, queue, name, kind, tags, priority, .. } = facts.clone();
        Application { user, groups, queue, name, kind, tags, priority }
    }
}

impl From<&Candidate> for Application {
    fn from(candidate: &Candidate) -> Self {
        let Candidate { user, groups, queue, name, kind, tags, priority, .. } = candidate.clone();
        Application { user, groups, queue, name, kind, tags, priority: priority.unwrap_or(0) }
    }
}

#[derive(Default)]
pub(crate) struct Hooks {
    judge: Option<Arc<dyn Judge>>,
    pub classes: Classes,
    victims: Option<Arc<dyn VictimRanker>>,
    reviewers: Vec<Arc<dyn Reviewer>>,
}
