//! Compares a candidate's answers with the live ones.

use std::collections::{BTreeMap, BTreeSet};

use heddle_core::hooks::{Amendment, Victim};
use heddle_core::{AppKey, Candidate, Change, ContainerFacts, NodeKey};

use crate::hooks::admission::{Answer, Review, Reviewed};
use crate::rehearsal::{LedgerCopy, Rehearsal};

const MAX_EXAMPLES: usize = 100;

/// Each container, submission, review and ranking counts once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Differences {
    /// Containers that both gave to the same application on the same node, and all else that both decided alike.
    pub same: u64,
    /// Containers that both gave to the same application, on different nodes.
    pub other_node: u64,
    /// Containers that the candidate would not have granted in that turn.
    pub only_live: u64,
    /// Containers that only the candidate would have granted.
    pub only_candidate: u64,
    /// Containers that only the candidate would have marked for preemption.
    pub preempted: u64,
    /// Submissions that would have gone to another queue, and jobs or asks that would have been decided otherwise.
    pub other_decision: u64,
    /// Containers that were granted on a node that the candidate vetoes.
    pub vetoed: u64,
    /// Rankings in which containers would have been taken in another order.
    pub other_victim: u64,
    /// The first few, in words.
    pub examples: Vec<String>,
}

#[derive(Default)]
pub(super) struct Comparison {
    pub differences: Differences,
    /// A candidate proposes again in each turn what was not done, so these hold what the last turn has counted.
    surplus: BTreeMap<AppKey, usize>,
    noticed: BTreeSet<u64>,
}

impl Comparison {
    pub fn note(&mut self, example: impl FnOnce() -> String) {
        if self.differences.examples.len() < MAX_EXAMPLES {
            self.differences.examples.push(example());
        }
    }

    /// Each outcome is a queue, or the reason for a refusal.
    pub fn decision(&mut self, submission: &Candidate, live: Result<String, String>, own: Result<String, String>) {
        if live.as_ref().ok() == own.as_ref().ok() {
            self.differences.same += 1;
            return;
        }
        self.differences.other_decision += 1;
        let show = |outcome: Result<String, String>| {
            outcome.map_or_else(|why| format!("refused ({why})"), |q| format!("sent to {q}"))
        };
        self.note(|| {
            format!("{:?} of {} was {}; it would be {}", submission.name, submission.user, show(live), show(own))
        });
    }

    pub fn review(&mut self, review: &Review, live: &Answer, own: &Answer) {
        if live.as_ref().ok() == own.as_ref().ok() {
            self.differences.same += 1;
            return;
        }
        self.differences.other_decision += 1;
        let (what, app) = match &review.of {
            Reviewed::Job(job) => ("", &job.app),
            Reviewed::Ask(ask) => ("an ask by ", &ask.app),
        };
        self.note(|| format!("{what}{:?} of {} was {}; it would be {}", app.name, app.user, show(live), show(own)));
    }

    /// Among equal ranks, the order is that of `victims`.
    pub fn victims(&mut self, victims: &[Victim], live: &[u32], own: &[u32]) {
        let order = |ranks: &[u32]| {
            let mut order = Vec::from_iter(0..victims.len());
            order.sort_by_key(|&victim| ranks[victim]);
            order
        };
        let Some((live, own)) = order(live).into_iter().zip(order(own)).find(|(live, own)| live != own) else {
            self.differences.same += 1;
            return;
        };
        self.differences.other_victim += 1;
        let show = |Victim { app, host, .. }: &Victim| format!("{:?} of {} on {host}", app.name, app.user);
        self.note(|| format!("a container of {} would go before one of {}", show(&victims[own]), show(&victims[live])));
    }

    /// `twins` are the containers that a new instance of the live scheduler would have granted.
    pub fn turn(&mut self, ledger_copy: &LedgerCopy, live: &[Change], own: &Rehearsal, twins: &[ContainerFacts]) {
        let mut granted = BTreeMap::<AppKey, [Vec<NodeKey>; 3]>::new();
        let mut add =
            |side: usize, facts: &ContainerFacts| granted.entry(facts.app).or_default()[side].push(facts.node);
        own.allocated.iter().for_each(|facts| add(1, facts));
        twins.iter().for_each(|facts| add(2, facts));
        let mut noticed_live = 0;
        for change in live {
            match change {
                Change::ContainerAdded(_, facts) => add(0, facts),
                Change::NoticeSet(..) => noticed_live += 1,
                _ => {}
            }
        }
        let name = |app: &AppKey| ledger_copy.name(*app);
        let host =
            |node: &NodeKey| ledger_copy.nodes.get(node).map(|node| node.facts.host.to_string()).unwrap_or_default();

        let counted = std::mem::take(&mut self.surplus);
        for (app, [live, own, twins]) in granted {
            let (like_twin, ..) = without_common(twins, own.clone());
            let (same, mut live, mut own) = without_common(live, own);
            let excused = (like_twin.saturating_sub(same) as usize).min(live.len()).min(own.len());
            live.truncate(live.len() - excused);
            own.truncate(own.len() - excused);
            self.differences.same += same + excused as u64;
            self.differences.other_node += live.len().min(own.len()) as u64;
            if let Some((live, own)) = live.first().zip(own.first()) {
                self.note(|| format!("{} got a container on {}; it would be on {}", name(&app), host(live), host(own)));
            }
            if let fewer @ 1.. = live.len().saturating_sub(own.len()) {
                self.differences.only_live += fewer as u64;
                self.note(|| format!("{} would get {fewer} fewer containers in this turn", name(&app)));
            }
            let surplus = own.len().saturating_sub(live.len());
            self.surplus.insert(app, surplus);
            if let more @ 1.. = surplus.saturating_sub(counted.get(&app).copied().unwrap_or(0)) {
                self.differences.only_candidate += more as u64;
                self.note(|| format!("{} would get {more} more containers in this turn", name(&app)));
            }
        }

        let counted = std::mem::replace(&mut self.noticed, own.noticed.iter().map(|facts| facts.sequence).collect());
        for facts in own.noticed.iter().filter(|facts| !counted.contains(&facts.sequence)).skip(noticed_live) {
            self.differences.preempted += 1;
            self.note(|| format!("{} would lose a container on {}", name(&facts.app), host(&facts.node)));
        }
    }
}

fn show(answer: &Answer) -> String {
    let show = |amendment: &Amendment| match amendment {
        Amendment::Size(size) => format!("a size of {} MiB and {} vcores", size.memory_mb, size.vcores),
        Amendment::Priority(priority) => format!("the priority {priority}"),
        Amendment::AddTag(tag) => format!("the tag {tag:?}"),
        Amendment::RemoveTag(tag) => format!("no tag {tag:?}"),
        Amendment::LifetimeS(seconds) => format!("a lifetime of {seconds} s"),
        Amendment::ExpectedRunMs(ms) => format!("an expected run time of {ms} ms"),
    };
    match answer {
        Ok(amendments) if amendments.is_empty() => "accepted".into(),
        Ok(amendments) => format!("accepted with {}", Vec::from_iter(amendments.iter().take(8).map(show)).join(", ")),
        Err(why) => format!("refused ({why})"),
    }
}

/// How many nodes are in both lists, and what is left of each.
fn without_common(live: Vec<NodeKey>, own: Vec<NodeKey>) -> (u64, Vec<NodeKey>, Vec<NodeKey>) {
    let mut balance = BTreeMap::<NodeKey, isize>::new();
    live.iter().for_each(|&node| *balance.entry(node).or_default() += 1);
    own.iter().for_each(|&node| *balance.entry(node).or_default() -= 1);
    let left = |sign: isize| -> Vec<_> {
        balance.iter().flat_map(|(&node, count)| std::iter::repeat_n(node, (count * sign).max(0) as usize)).collect()
    };
    let (only_live, only_own) = (left(1), left(-1));
    ((live.len() - only_live.len()) as u64, only_live, only_own)
}
