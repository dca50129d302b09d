//! What a `fit` plugin must do. The manager keeps a verdict, and shares it among all asks that agree in the declared
//! facts, so a verdict that depends on anything else would be wrong there without a sign.

use fastrand::Rng;
use heddle_core::Time;
use heddle_runtime::PluginInfo;
use heddle_runtime::trial::fits::{Ask, Fact, Node, Verdict};
use heddle_runtime::trial::{FitTrial, facts};

use super::inputs::{self, INPUTS};
use crate::Subject;
use crate::cases::Clock;

const FACTS: [(Fact, &str); 14] = [
    (Fact::User, "user"),
    (Fact::Groups, "groups"),
    (Fact::Queue, "queue"),
    (Fact::Name, "name"),
    (Fact::Kind, "kind"),
    (Fact::Tags, "tags"),
    (Fact::Priority, "priority"),
    (Fact::Size, "size"),
    (Fact::Master, "master"),
    (Fact::ExpectedRun, "expected-run"),
    (Fact::AllocationTags, "allocation-tags"),
    (Fact::Free, "free"),
    (Fact::Load, "load"),
    (Fact::Devices, "devices"),
];

/// Later times are tried over a week and a day, which takes in every hour of every weekday.
const LOOK_AHEAD_MS: u64 = 8 * 24 * 3_600_000;
const NODES_PER_INPUT: usize = 3;

pub struct FitCheck<'a> {
    subject: &'a Subject,
    trial: FitTrial,
    reads: Vec<Fact>,
}

pub fn check(subject: &Subject, rng: &mut Rng) -> Result<PluginInfo, String> {
    let mut fit = FitCheck::start(subject)?;
    for _ in 0..INPUTS {
        let nodes: Vec<_> = (0..NODES_PER_INPUT).map(|_| inputs::node(rng).for_fit()).collect();
        fit.judge(&Clock::utc(), &inputs::app(rng).for_fit(), &nodes, rng.u64(2..8))?;
    }
    Ok(fit.trial.info())
}

impl<'a> FitCheck<'a> {
    /// One for each half hour.
    pub const THOROUGH: u64 = LOOK_AHEAD_MS / 1_800_000;

    pub fn start(subject: &'a Subject) -> Result<FitCheck<'a>, String> {
        let trial = subject.as_fit()?;
        Ok(FitCheck { subject, reads: trial.reads(), trial })
    }

    /// The verdicts that a manager would get, if they keep the contract. They are asked for again at this many
    /// `later_times`.
    pub fn judge(
        &mut self,
        clock: &Clock,
        ask: &Ask,
        nodes: &[Node],
        later_times: u64,
    ) -> Result<Vec<Verdict>, String> {
        let (now, declared) = (clock.now, self.reads.clone());
        let verdicts = self.call(now, ask, nodes, &declared)?;
        for (node, verdict) in nodes.iter().zip(&verdicts) {
            if !is_same(verdict, &self.call(now, ask, std::slice::from_ref(node), &declared)?[0]) {
                return Err("it gave another verdict when it was asked again about one node alone".into());
            }
        }

        let mut changes_with = |facts: &[Fact]| {
            let others = self.call(now, ask, nodes, &[&declared, facts].concat())?;
            Ok::<_, String>(verdicts.iter().zip(&others).any(|(one, other)| !is_same(one, other)))
        };
        if changes_with(&FACTS.map(|(fact, _)| fact))? {
            // Several may matter only together, so it is each one's absence that is tried.
            let mut missing = Vec::new();
            for (left_out, name) in FACTS.into_iter().filter(|(fact, _)| !declared.contains(fact)) {
                let rest: Vec<_> = FACTS.into_iter().map(|(fact, _)| fact).filter(|fact| *fact != left_out).collect();
                if changes_with(&[left_out])? || !changes_with(&rest)? {
                    missing.push(format!("`{name}`"));
                }
            }
            let missing = if missing.is_empty() { "facts".into() } else { missing.join(" and ") };
            return Err(format!("its verdict depends on {missing}, which `reads` leaves out and a manager would hide"));
        }

        for (node, verdict) in nodes.iter().zip(&verdicts) {
            check_verdict(now, ask, node, verdict)?;
        }
        let spread = (1..=later_times).map(|step| now + LOOK_AHEAD_MS / later_times * step);
        let last_moments = verdicts.iter().filter_map(|verdict| verdict.valid_until.checked_sub(1));
        for later in spread.chain(last_moments.filter(|&moment| moment < now + LOOK_AHEAD_MS)) {
            let holds = |verdict: &Verdict| verdict.valid_until == 0 || later < verdict.valid_until;
            if !verdicts.iter().any(holds) {
                continue;
            }
            let others = self.call(later, ask, nodes, &declared)?;
            if verdicts.iter().zip(&others).any(|(one, other)| holds(one) && !is_same(one, other)) {
                let (first, later) = (clock.show(now), clock.show(later));
                return Err(format!(
                    "a verdict from {first} has changed by {later}, but `valid-until` tells the manager to keep it"
                ));
            }
        }
        Ok(verdicts)
    }

    /// Shows it only these facts.
    fn call(&mut self, now: Time, ask: &Ask, nodes: &[Node], shown: &[Fact]) -> Result<Vec<Verdict>, String> {
        let (mut ask, mut nodes) = (ask.clone(), nodes.to_vec());
        for (fact, _) in FACTS.into_iter().filter(|(fact, _)| !shown.contains(fact)) {
            hide(fact, &mut ask, &mut nodes);
        }
        self.subject.set_wall_clock(now);
        self.trial.judge(now, &ask, &nodes).map_err(|cause| format!("it failed: {cause}"))
    }
}

fn hide(fact: Fact, ask: &mut Ask, nodes: &mut [Node]) {
    let nothing = || facts::Size { memory_mb: 0, vcores: 0, others: Vec::new() };
    match fact {
        Fact::User => ask.app.user.clear(),
        Fact::Groups => ask.app.groups.clear(),
        Fact::Queue => ask.app.queue.clear(),
        Fact::Name => ask.app.name.clear(),
        Fact::Kind => ask.app.kind.clear(),
        Fact::Tags => ask.app.tags.clear(),
        Fact::Priority => ask.app.priority = 0,
        Fact::Size => ask.size = nothing(),
        Fact::Master => ask.master = false,
        Fact::ExpectedRun => ask.expected_run_ms = 0,
        Fact::AllocationTags => ask.allocation_tags.clear(),
        Fact::Free => nodes.iter_mut().for_each(|node| node.free = nothing()),
        Fact::Load => nodes.iter_mut().for_each(|node| (node.load_memory_mb, node.load_cores) = (0, 0.0)),
        Fact::Devices => nodes.iter_mut().for_each(|node| node.free_devices.clear()),
    }
}

/// Whether they lead to the same allocations. A veto's text may tell the time.
fn is_same(one: &Verdict, other: &Verdict) -> bool {
    match (&one.veto, &other.veto) {
        (None, None) => one.score == other.score && one.devices == other.devices,
        (one, other) => one.is_some() == other.is_some(),
    }
}

fn check_verdict(now: Time, ask: &Ask, node: &Node, verdict: &Verdict) -> Result<(), String> {
    if (1..=now).contains(&verdict.valid_until) {
        return Err("a verdict is valid only until a time that has passed".into());
    }
    if let Some(reason) = &verdict.veto {
        return if reason.trim().is_empty() { Err("it vetoed a node, but did not say why".into()) } else { Ok(()) };
    }
    let wanted = |resource: &str| ask.size.others.iter().find(|it| it.name == resource).map_or(0, |it| it.value);
    let (mut free, mut chosen) = (node.free_devices.iter().collect::<Vec<_>>(), Vec::new());
    for id in &verdict.devices {
        // Devices of two resources may share an id.
        let count = |resource: &str| chosen.iter().filter(|&&own| own == resource).count() as i64;
        let fitting = free.iter().enumerate().filter(|(_, device)| device.id == *id);
        let found = fitting.min_by_key(|(_, device)| count(&device.resource_name) >= wanted(&device.resource_name));
        let (index, _) = found.ok_or_else(|| format!("it chose the device {id:?}, which is not free, or twice"))?;
        chosen.push(free.swap_remove(index).resource_name.as_str());
    }
    for &resource in &chosen {
        let (count, wanted) = (chosen.iter().filter(|&&own| own == resource).count() as i64, wanted(resource));
        // With fewer free than the ask needs, no container goes there whatever it chooses.
        let has_more = free.iter().any(|device| device.resource_name == resource);
        if count > wanted || (count < wanted && has_more) {
            return Err(format!("it chose {count} devices of {resource} for an ask of {wanted}"));
        }
    }
    Ok(())
}
