//! Judges whether a version on trial does harm, by comparing its nodes with the others. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use heddle_core::{AppId, NodeId, exit};
use heddle_proto::v1;

use super::history::Harm;

/// The trial's nodes must fare worse than the others by more than this share.
const MARGIN: f64 = 1.0 / 3.0;
/// So many containers, applications or users make a pattern.
const PATTERN: usize = 3;
/// Past this many, the oldest application is forgotten.
const MAX_APPS: usize = 10_000;
const MAX_QUOTED_CHARS: usize = 400;

/// How one agent stands with the plugin that is on trial, whichever version it has.
pub struct NodeCondition {
    pub node: NodeId,
    /// Whether the version on trial is in use there.
    pub has_version: bool,
    /// That version's last fault there, if it has had one.
    pub fault: Option<String>,
    /// What a health check of that name finds wrong with the node, unless another check complains too.
    pub complaint: Option<v1::Complaint>,
    /// For an executor or a launch plugin: why the agent can launch nothing, if so.
    pub unready: Option<String>,
}

/// How many of some nodes or containers have fared badly.
#[derive(Clone, Copy, Default)]
struct Share {
    bad: usize,
    all: usize,
}

impl Share {
    fn count(&mut self, is_bad: bool) {
        self.bad += usize::from(is_bad);
        self.all += 1;
    }

    fn is_worse_than(self, other: Share) -> bool {
        let fraction = |share: Share| share.bad as f64 / share.all.max(1) as f64;
        fraction(self) > fraction(other) + MARGIN
    }
}

fn quoted(text: &str) -> String {
    format!("{:.MAX_QUOTED_CHARS$}", text.lines().next().unwrap_or_default())
}

/// The harm that the version with `digest` does to its nodes themselves, by its complaints, its faults, or what it needs of them.
pub fn to_nodes(digest: &str, is_on_trial: impl Fn(&NodeId) -> bool, nodes: &[NodeCondition]) -> Option<Harm> {
    let (mut trial, mut others, mut example) = (Share::default(), Share::default(), None);
    for NodeCondition { node, has_version, fault, complaint, unready } in nodes {
        if !is_on_trial(node) {
            others.count(complaint.is_some() || unready.is_some());
            continue;
        }
        let complaint = complaint.as_ref().filter(|complaint| complaint.digest == digest);
        let trouble = match (complaint, fault) {
            (Some(complaint), _) => Some(format!("it found {node} unhealthy: {}", quoted(&complaint.report))),
            (None, Some(fault)) => Some(format!("it had a fault on {node}: {}", quoted(fault))),
            (None, None) => {
                let cause = unready.as_ref().filter(|_| *has_version);
                cause.map(|cause| format!("with it, {node} could launch nothing: {}", quoted(cause)))
            }
        };
        trial.count(trouble.is_some());
        example = example.or(trouble.map(|trouble| (node, trouble)));
    }
    let (node, trouble) = example.filter(|_| trial.is_worse_than(others))?;
    let cause = format!(
        "{trouble} ({} of its {} nodes had trouble, and {} of the {} others)",
        trial.bad, trial.all, others.bad, others.all
    );
    Some(Harm { node: node.to_string(), cause })
}

/// How a container ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Succeeded,
    /// By its own exit, for its memory, or before it could start.
    Failed,
    /// On a node of the trial, the version on trial kept it from starting. On another node, any plugin did.
    Stopped,
    /// Its AM or the cluster ended it, so it is not known how it would have fared.
    Killed,
}

impl Ending {
    pub fn of(status: i32, is_stopped: bool) -> Ending {
        match status {
            _ if is_stopped => Ending::Stopped,
            exit::SUCCESS => Ending::Succeeded,
            1.. | exit::INVALID | exit::KILLED_EXCEEDED_PMEM | exit::KILLED_EXCEEDED_VMEM => Ending::Failed,
            _ => Ending::Killed,
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Tally {
    succeeded: usize,
    failed: usize,
    stopped: usize,
    killed: usize,
}

impl Tally {
    fn share(self) -> Share {
        Share { bad: self.failed + self.stopped, all: self.failed + self.stopped + self.succeeded }
    }
}

#[derive(Default)]
struct App {
    user: String,
    trial: Tally,
    others: Tally,
    /// The node and the diagnostics of its first failure in the trial.
    example: Option<(NodeId, String)>,
}

/// How containers have ended since the trial of an executor or a launch plugin began.
#[derive(Default)]
pub struct Endings(BTreeMap<AppId, App>);

pub struct Ended<'a> {
    pub app: AppId,
    pub user: &'a str,
    pub node: &'a NodeId,
    pub is_on_trial: bool,
    pub ending: Ending,
    pub diagnostics: &'a str,
}

impl Endings {
    pub fn note(&mut self, Ended { app, user, node, is_on_trial, ending, diagnostics }: Ended) {
        let app = self.0.entry(app).or_insert_with(|| App { user: user.into(), ..App::default() });
        let tally = if is_on_trial { &mut app.trial } else { &mut app.others };
        match ending {
            Ending::Succeeded => tally.succeeded += 1,
            Ending::Failed => tally.failed += 1,
            Ending::Stopped => tally.stopped += 1,
            Ending::Killed => tally.killed += 1,
        }
        if is_on_trial && matches!(ending, Ending::Failed | Ending::Stopped) {
            app.example.get_or_insert_with(|| (node.clone(), quoted(diagnostics)));
        }
        if self.0.len() > MAX_APPS {
            self.0.pop_first();
        }
    }

    /// There is harm if the trial's nodes fail more than the others, and the failures cannot be put down to the jobs.
    pub fn harm(&self) -> Option<Harm> {
        let total = |tally: fn(&App) -> Tally| {
            let shares = self.0.values().map(|app| tally(app).share());
            shares.fold(Share::default(), |sum, share| Share { bad: sum.bad + share.bad, all: sum.all + share.all })
        };
        let (trial, others) = (total(|app| app.trial), total(|app| app.others));
        if !trial.is_worse_than(others) {
            return None;
        }
        // A job that fails on the other nodes too says nothing of the plugin.
        let suspects = || self.0.values().filter(|app| app.trial.share().is_worse_than(app.others.share()));
        let stopped = || suspects().filter(|app| app.trial.stopped > 0 && app.others.stopped == 0);
        let sound_elsewhere = || suspects().filter(|app| app.others.succeeded > 0);

        let witness = if let Some(app) = stopped().find(|app| app.others.share().all + app.others.killed > 0) {
            Some(app)
        } else if stopped().count() >= PATTERN {
            stopped().next()
        } else if sound_elsewhere().map(|app| app.trial.share().bad).sum::<usize>() >= PATTERN {
            sound_elsewhere().next()
        } else if BTreeSet::from_iter(suspects().map(|app| &app.user)).len() >= PATTERN {
            suspects().next()
        } else {
            None
        };
        let (node, diagnostics) = witness?.example.as_ref()?;
        let cause = format!(
            "a container failed on {node}: {diagnostics} ({} of {} containers failed on its nodes, and {} of {} on the others)",
            trial.bad, trial.all, others.bad, others.all
        );
        Some(Harm { node: node.to_string(), cause })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(host: &str) -> NodeId {
        NodeId { host: host.into(), port: 1 }
    }

    /// Each word is an application: its user, its endings on the trial's nodes and, after `/`, those on the others. An
    /// ending is `+` (succeeded), `F` (failed), `S` (stopped) or `k` (killed).
    fn endings(apps: &str) -> Endings {
        let mut endings = Endings::default();
        for (index, word) in apps.split(' ').enumerate() {
            let (user, rest) = word.split_at(1);
            let (trial, others) = rest.split_once('/').unwrap();
            let app = format!("application_1_{:04}", index + 1).parse().unwrap();
            for (is_on_trial, letter) in trial.chars().map(|it| (true, it)).chain(others.chars().map(|it| (false, it)))
            {
                let ending = match letter {
                    '+' => Ending::Succeeded,
                    'F' => Ending::Failed,
                    'S' => Ending::Stopped,
                    _ => Ending::Killed,
                };
                let node = &node(if is_on_trial { "canary" } else { "other" });
                endings.note(Ended { app, user, node, is_on_trial, ending, diagnostics: "it broke" });
            }
        }
        endings
    }

    #[test]
    fn failed_containers_are_harm_only_if_their_jobs_do_not_explain_them() {
        for (case, apps, is_harm) in [
            ("all is well", "a+++/++++", false),
            ("a job that fails everywhere", "aFFFF/FFFFFF", false),
            ("one whose other failures are yet to be reported", "aFFFF/", false),
            ("one whose AM killed the rest", "aFFFF/kkkk", false),
            ("one user's small jobs that all land on the trial", "aF/ aF/ aF/ aF/ b/+++", false),
            ("a job that every executor refuses", "aSS/SSS", false),
            ("one bad task among good ones", "aF/+++", false),
            ("a few refusals among many successes", "aS/+ b++++++/++", false),
            ("a cluster on which most jobs fail", "aF/ bF/ cF/ d/F e/F f/F g/+", false),
            ("a launch that only the trial stops", "aS/k", true),
            ("small jobs that the trial stops", "aS/ aS/ aS/", true),
            ("a job that fails only on the trial", "aFFF/+++", true),
            ("several users' jobs that fail on the trial", "aF/ bF/ cF/ d/+", true),
        ] {
            let harm = endings(apps).harm();
            assert_eq!(harm.is_some(), is_harm, "{case}");
            assert!(harm.is_none_or(|it| it.cause.contains("on canary:1: it broke")), "{case}");
        }
    }

    #[test]
    fn complaints_are_harm_only_beyond_those_on_the_other_nodes() {
        // A letter for each node: `+` is well, `N` has a complaint by the new version, `O` by the old, `T` a fault, and
        // `U` can launch nothing.
        for (case, trial, others, is_harm) in [
            ("it fails on all of its nodes", "NNN", "+++++++", true),
            ("it traps", "TT+", "+++++++", true),
            ("it needs what its nodes lack", "UU", "+++", true),
            ("the others lack it too", "UU", "UUU", false),
            ("it finds one node that is really sick", "N+++", "+++++++", false),
            ("the old version complains as much", "NNN", "OOOOOO+", false),
            ("its nodes still have the old version", "OO", "+++", false),
        ] {
            let condition = |host, letter| {
                let by = |digest: &str| Some(v1::Complaint { digest: digest.into(), ..Default::default() });
                let complaint = match letter {
                    'N' => by("new"),
                    'O' => by("old"),
                    _ => None,
                };
                let fault = (letter == 'T').then(|| "it trapped".into());
                let unready = (letter == 'U').then(|| "there is no runc".into());
                NodeCondition { node: node(host), has_version: host == "canary", fault, complaint, unready }
            };
            let nodes = trial.chars().map(|it| condition("canary", it));
            let nodes = Vec::from_iter(nodes.chain(others.chars().map(|it| condition("other", it))));
            assert_eq!(to_nodes("new", |node| &*node.host == "canary", &nodes).is_some(), is_harm, "{case}");
        }
    }
}
