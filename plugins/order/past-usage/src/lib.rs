//! The `past-usage` order: whoever has had the least of the cluster lately, for their share, goes first.
//!
//! Slurm's fair share ranks by `2^(-usage / shares)`, which falls as `usage / shares` rises, so this ranks by the latter.

use std::collections::BTreeMap;

use heddle_plugin_sdk::order::{AppStanding, Key, Order, QueueStanding, Subject, sortable};
use heddle_plugin_sdk::{Invalid, Plugin, Settings};

pub struct PastUsage {
    /// By user. Anyone else has 1.
    shares: BTreeMap<String, f64>,
}

impl Plugin for PastUsage {
    const SUMMARY: &str = "Serves the user or queue that has used the least lately";

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        let read = |(key, user): (&str, &str)| match settings.parse::<f64>(key)? {
            Some(shares) if shares > 0.0 && shares.is_finite() => Ok((user.to_owned(), shares)),
            _ => Err(Invalid::new(key, "a user's shares must be a number above 0")),
        };
        let keys = settings.keys().filter_map(|key| Some((key, key.strip_prefix("shares.")?)));
        Ok(PastUsage { shares: keys.map(read).collect::<Result<_, _>>()? })
    }
}

impl Order for PastUsage {
    /// A queue's shares are its guarantee. Those below it still go first, or preemption would undo the order.
    fn rank_queue(&self, standing: &QueueStanding, subject: &dyn Subject) -> Key {
        let (present, shares) = (standing.utilization_key(0), Some(standing.guaranteed).filter(|&part| part > 0.0));
        Key::new(present.first, sortable(subject.past_usage().queue / shares.unwrap_or(1.0)), present.second)
    }

    fn rank_app(&self, standing: &AppStanding, subject: &dyn Subject) -> Key {
        let shares = subject.app().and_then(|app| self.shares.get(&app.user)).unwrap_or(&1.0);
        Key::fixed(
            sortable(subject.past_usage().user / shares),
            -i64::from(standing.priority),
            standing.sequence as i64,
        )
    }
}

heddle_plugin_sdk::export!(order PastUsage);
