//! Why an application waits. The causes that a scheduler cannot see are found here, and the rest are its to give.

use std::fmt::{self, Display};

use crate::ledger::Node;
use crate::machine::NodeState;
use crate::{AppId, AskFacts, AskKey, Cluster, PartitionKey, Policy, fit};

/// A scheduler's causes that a node with room would remove.
const WANTS_OF_ROOM: [&str; 3] = ["cluster-full", "fragmentation", "no-node-large-enough"];
const KEYS_OPENING: &str = " (see ";
const MAX_QUOTED_REPORT_CHARS: usize = 300;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Explanation {
    /// A fixed word for programs, such as `user-limit`.
    pub cause: String,
    /// One sentence for people, with the numbers.
    pub message: String,
    /// The key or the command that changes it, or empty.
    pub setting: String,
}

impl Explanation {
    /// Whether a node's health report names a key behind it, as ` (see KEY)`.
    pub fn is_key_named_in(health_report: &str) -> bool {
        !split_keys(health_report).1.is_empty()
    }

    pub fn new(cause: &str, message: impl Into<String>, setting: &str) -> Explanation {
        Explanation { cause: cause.into(), message: message.into(), setting: setting.into() }
    }
}

/// As it stands in diagnostics.
impl Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.setting.as_str() {
            "" => f.write_str(&self.message),
            setting => write!(f, "{} (see {setting})", self.message),
        }
    }
}

impl Cluster {
    /// Why the application's first open ask is not being granted, or `None` if it has none.
    pub fn why_waiting(&mut self, policy: &mut dyn Policy, id: AppId) -> Option<Explanation> {
        let app = self.apps.find(&id)?;
        let ask = self.asks.of_app(app).find(|&ask| self.asks[ask].count > 0)?;
        let facts = self.asks[ask].facts;
        if let Some(lack) = self.lack_of_service(&facts) {
            return Some(lack);
        }
        let given = policy.explain(self, app);
        // A scheduler that has no word for vetoes was told of them as a constraint.
        let has_constraint = self.asks[ask].terms.as_ref().is_some_and(|terms| !terms.any_of.is_empty());
        let blames_vetoes =
            given.as_ref().is_some_and(|it| it.cause == "vetoed" || (it.cause == "constraint" && !has_constraint));
        if self.lack_of_nodes(&facts).is_none()
            && let Some(obstacle) = self.explain_vetoes(ask, blames_vetoes).or_else(|| self.explain_limit(ask))
        {
            return Some(obstacle);
        }
        // Lifting a limit would not help an ask that no node could take.
        let is_alike = |lack: &Explanation| given.as_ref().is_some_and(|given| given.cause == lack.cause);
        Some(match (self.lack_of_nodes(&facts).filter(|lack| !is_alike(lack)), given) {
            (Some(lack), _) => lack,
            (None, Some(given)) if WANTS_OF_ROOM.contains(&given.cause.as_str()) => {
                self.closed_room(ask).unwrap_or(given)
            }
            (None, Some(given)) => given,
            (None, None) => Explanation::new("unknown", "The scheduler has not found room for it yet.", ""),
        })
    }

    /// A scheduler is told only of the nodes that are usable.
    fn lack_of_service(&self, ask: &AskFacts) -> Option<Explanation> {
        let suitable = || self.nodes_in_reach(ask).filter(|node| ask.size.memory_mb() <= node.size.memory_mb());
        if self.paused_until().is_some() {
            let message =
                format!("The manager has restarted, and waits for {} of its nodes.", self.recovery.away.len());
            let setting = "yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms";
            return Some(Explanation::new("recovering", message, setting));
        }
        if !self.nodes.values().any(|node| node.state.is_active()) {
            return Some(Explanation::new("no-nodes", "The cluster has no nodes.", "heddle agent"));
        }
        let count = Some(suitable().count()).filter(|&count| count > 0)?;
        if suitable().any(|node| node.state == NodeState::Running) {
            return None;
        }
        Some(match suitable().find(|node| node.unhealthy.is_some()) {
            Some(node) => {
                unhealthy(format!("No node is healthy and in service, of the {count} that could run it"), node)
            }
            None => {
                let message = format!("Every node is being decommissioned, of the {count} that could run it.");
                Explanation::new("draining-nodes", message, "heddle node recommission")
            }
        })
    }

    /// If the room that the ask lacks is on unhealthy nodes. Whether one of them would do for an ask that will not
    /// take just any node, only the scheduler could say.
    fn closed_room(&self, key: AskKey) -> Option<Explanation> {
        let ask = &self.asks[key];
        if ask.locality.strict || ask.terms.is_some() || !self.apps[ask.facts.app].blacklist.is_empty() {
            return None;
        }
        let has_room = |node: &&Node| node.state == NodeState::Unhealthy && ask.facts.size.fits_in(&node.size);
        let mut closed = self.nodes_in_reach(&ask.facts).filter(has_room);
        let first = closed.next()?;
        let others = match closed.count() {
            0 => "1 unhealthy node has".into(),
            more => format!("{} unhealthy nodes have", 1 + more),
        };
        Some(unhealthy(format!("The healthy nodes have no room for its next container, and {others}"), first))
    }

    /// What the ledger would refuse, whatever the scheduler proposed.
    fn lack_of_nodes(&self, ask: &AskFacts) -> Option<Explanation> {
        let labels = |message: String| Some(Explanation::new("labels", message, "heddle node label"));
        match self.nodes_in_reach(ask).map(|node| node.size.memory_mb()).max() {
            None if ask.partition == PartitionKey::DEFAULT => {
                labels("No usable node is in the default partition.".into())
            }
            None => labels(format!("No usable node has the label {}.", self.partitions[ask.partition].name)),
            Some(most) => (most < ask.size.memory_mb()).then(|| {
                let message = format!("No node is as large as {} MiB; the most is {most} MiB.", ask.size.memory_mb());
                Explanation::new("no-node-large-enough", message, "yarn.nodemanager.resource.memory-mb")
            }),
        }
    }

    /// The active nodes of the partitions that the ask may use.
    fn nodes_in_reach(&self, ask: &AskFacts) -> impl Iterator<Item = &Node> {
        self.nodes.values().filter(move |node| {
            let partition = self.partition_of(node);
            node.state.is_active() && fit::may_use_partition(ask, partition, self.partitions[partition].exclusive)
        })
    }
}

/// Ends a sentence with what one of the nodes says is wrong with it.
fn unhealthy(opening: String, node: &Node) -> Explanation {
    let (report, keys) = split_keys(node.unhealthy.as_deref().unwrap_or_default());
    let report = Vec::from_iter(report.split_whitespace()).join(" ");
    let message =
        format!("{opening}; {} reports: {:.MAX_QUOTED_REPORT_CHARS$}.", node.id(), report.trim_end_matches('.'));
    // A stock NodeManager names no key.
    let setting = if keys.is_empty() { "the node's health check".into() } else { keys.join(", ") };
    Explanation::new("unhealthy-nodes", message, &setting)
}

/// Takes each ` (see KEY, KEY)` out of a health report. Gives what is left, and the keys.
fn split_keys(report: &str) -> (String, Vec<&str>) {
    let is_key = |key: &str| (key.starts_with("yarn.") || key.starts_with("heddle.")) && !key.contains(' ');
    let mut parts = report.split(KEYS_OPENING);
    let (mut text, mut keys) = (parts.next().unwrap_or_default().to_owned(), Vec::new());
    for part in parts {
        let Some((named, rest)) = part.split_once(')').filter(|(named, _)| named.split(", ").all(is_key)) else {
            text.extend([KEYS_OPENING, part]);
            continue;
        };
        for key in named.split(", ") {
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        text.push_str(rest);
    }
    (text, keys)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_keys_are_taken_out_of_a_health_report() {
        for (report, text, keys) in [
            ("full (95%) (see yarn.a); hot (see heddle.b, yarn.a)", "full (95%); hot", &["yarn.a", "heddle.b"][..]),
            ("ERROR (see the wiki) (see yarn.a)", "ERROR (see the wiki)", &["yarn.a"]),
            ("cut short (see yarn.a", "cut short (see yarn.a", &[]),
        ] {
            assert_eq!(split_keys(report), (text.to_owned(), keys.to_vec()));
        }
    }
}
