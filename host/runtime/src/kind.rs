//! The kinds of plugin, and their names.

use std::fmt::{self, Display};
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Scheduler,
    Order,
    Placement,
    Health,
    Executor,
    Fit,
    Victim,
    Admission,
    Launch,
}

impl Kind {
    pub const ALL: [Kind; 9] = [
        Kind::Scheduler,
        Kind::Order,
        Kind::Placement,
        Kind::Health,
        Kind::Executor,
        Kind::Fit,
        Kind::Victim,
        Kind::Admission,
        Kind::Launch,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Kind::Scheduler => "scheduler",
            Kind::Order => "order",
            Kind::Placement => "placement",
            Kind::Health => "health",
            Kind::Executor => "executor",
            Kind::Fit => "fit",
            Kind::Victim => "victim",
            Kind::Admission => "admission",
            Kind::Launch => "launch",
        }
    }

    /// Whether agents run it, or else the manager.
    pub fn is_for_agents(self) -> bool {
        matches!(self, Kind::Health | Kind::Executor | Kind::Launch)
    }
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(name: &str) -> Result<Kind, String> {
        let kinds = || Kind::ALL.map(Kind::as_str).join(", ");
        let kind = Kind::ALL.into_iter().find(|kind| kind.as_str() == name);
        kind.ok_or_else(|| format!("{name:?} is not a kind of plugin; there are {}", kinds()))
    }
}

impl Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
