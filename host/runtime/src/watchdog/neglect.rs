//! Finds an ask that is left to wait although it could run, and nothing explains that.

use std::collections::{BTreeMap, BTreeSet};

use heddle_core::{AppKey, AskKey, Cluster, NodeKey, Time};

use super::{Streak, slots};
use crate::rehearsal::{Ask, LedgerCopy};

/// These two bound the time that one look takes from the manager's loop. A look that runs out accuses no one.
const MAX_PAIRS_PER_LOOK: usize = 200_000;
const MAX_QUESTIONS_PER_LOOK: usize = 64;

/// What an ask could get.
enum Prospect {
    /// It could start now, on this node.
    Room(NodeKey),
    /// It could start once other containers have ended, so the scheduler may be keeping room for it.
    Later,
    /// No node will do, because of its size, a veto, a label or the like.
    Nothing,
}

struct Suspect {
    since: Time,
    count: u32,
    streak: Streak,
}

/// The asks that had room at the last look.
#[derive(Default)]
pub(super) struct Neglect(BTreeMap<AskKey, Suspect>);

impl Neglect {
    pub fn has_suspects(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn look(
        &mut self,
        ledger: &LedgerCopy,
        cluster: &Cluster,
        limit_ms: u64,
        mut names_a_limit: impl FnMut(AppKey) -> Result<bool, String>,
    ) -> Result<Option<String>, String> {
        let (earlier, now) = (std::mem::take(&mut self.0), cluster.now());
        let passed_over = passed_over(ledger, cluster).unwrap_or_default();
        let before = |key: &AskKey| earlier.get(key).filter(|suspect| suspect.since == ledger.asks[key].since);
        // An ask that has room and gets only some of it shows that the scheduler paces itself.
        if passed_over.iter().any(|(key, _)| before(key).is_some_and(|it| ledger.asks[key].count < it.count)) {
            let restart =
                |&(key, _): &(AskKey, NodeKey)| (key, suspect(&ledger.asks[&key], Streak::continued(None, now)));
            self.0 = passed_over.iter().map(restart).collect();
            return Ok(None);
        }

        let mut answers = BTreeMap::new();
        for (key, node) in passed_over {
            let ask = &ledger.asks[&key];
            let is_explained = match answers.get(&ask.facts.app) {
                Some(&answer) => answer,
                None if answers.len() == MAX_QUESTIONS_PER_LOOK => break,
                None => *answers.entry(ask.facts.app).or_insert(names_a_limit(ask.facts.app)?),
            };
            if is_explained {
                continue;
            }
            let streak = Streak::continued(before(&key).map(|suspect| suspect.streak), now);
            if streak.has_lasted(limit_ms, now) {
                let (app, host) = (&ledger.apps[&ask.facts.app], &ledger.nodes[&node].facts.host);
                let (name, user, queue) = (&app.name, &app.user, &app.queue);
                let size = cluster.settings().resources.show(&ask.facts.size);
                return Ok(Some(format!(
                    "it placed nothing for {limit_ms} ms for {name:?} of {user} in {queue}, which starved although it \
                     asked for {size} and {host} had room"
                )));
            }
            self.0.insert(key, suspect(ask, streak));
        }
        Ok(None)
    }
}

fn suspect(ask: &Ask, streak: Streak) -> Suspect {
    Suspect { since: ask.since, count: ask.count, streak }
}

/// The asks that could start now, oldest first, each with a node that has room. It leaves out those that a policy of
/// serving in turn could be holding back, and gives `None` if that is all of them.
fn passed_over(ledger: &LedgerCopy, cluster: &Cluster) -> Option<Vec<(AskKey, NodeKey)>> {
    let (mut found, mut stuck_apps) = (Vec::new(), BTreeSet::new());
    let mut pairs_left = MAX_PAIRS_PER_LOOK;
    for (key, ask) in ledger.line.iter().map(|(.., key)| (*key, &ledger.asks[key])).filter(|(_, ask)| ask.count > 0) {
        match prospect(ledger, cluster, key, &mut pairs_left)? {
            Prospect::Room(node) if stuck_apps.is_empty() => found.push((key, node)),
            // First come, first served: it may have to wait behind an ask that is stuck.
            Prospect::Room(_) => {}
            Prospect::Later => return None,
            Prospect::Nothing if found.is_empty() => return None,
            Prospect::Nothing => _ = stuck_apps.insert(ask.facts.app),
        }
    }
    // An application's own asks go by their priorities, not by their age.
    found.retain(|(key, _)| !stuck_apps.contains(&ledger.asks[key].facts.app));
    Some(found)
}

/// `None` if the look has run out of pairs.
fn prospect(ledger: &LedgerCopy, cluster: &Cluster, key: AskKey, pairs_left: &mut usize) -> Option<Prospect> {
    let ask = &ledger.asks[&key];
    let is_gang = ask.gang.is_some();
    let mut lacking = if is_gang { u64::from(ask.count) } else { 1 };
    // The ledger withholds other asks that a queue's maximum holds back.
    if is_gang && !ledger.limits.is_empty() {
        *pairs_left = pairs_left.checked_sub(ledger.apps.len())?;
        if slots(&ask.facts.size, &ledger.queue_room(&ask.facts, &ledger.used_in(ask.facts.partition))) < lacking {
            return Some(Prospect::Later);
        }
    }
    let mut has_a_node = false;
    for (&node_key, node) in &ledger.nodes {
        *pairs_left = pairs_left.checked_sub(1)?;
        // A gang does not borrow room in another partition.
        let is_usable = !is_gang || node.facts.partition == ask.facts.partition;
        let is_free = node.hold.is_none_or(|(held_for, _)| held_for == key);
        let room = if is_free { slots(&ask.facts.size, &node.free()) } else { 0 };
        if !is_usable || (room == 0 && (has_a_node || !ask.facts.size.fits_in(&node.facts.size))) {
            continue;
        }
        if cluster.check_fit(key, node_key).is_ok() {
            has_a_node = true;
            lacking = lacking.saturating_sub(room);
        }
        if lacking == 0 {
            // A constraint that is met now may no longer be after the gang's first container.
            return Some(if is_gang && ask.has_constraint { Prospect::Later } else { Prospect::Room(node_key) });
        }
    }
    Some(if has_a_node { Prospect::Later } else { Prospect::Nothing })
}
