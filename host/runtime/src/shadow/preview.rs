//! Says what an install would change for the work that is running or waiting.

use std::collections::{BTreeSet, HashMap};

use heddle_core::hooks::{Fact, Judge};
use heddle_core::{Change, Time};

use super::fitting::Fitting;
use super::{Baseline, Subject};
use crate::rehearsal::LedgerCopy;
use crate::scheduler::Scheduler;
use crate::{Installed, Kind, Refused};

/// Bounds the verdicts that a preview asks for, once for containers and once for asks.
const MAX_VERDICTS: usize = 50_000;
const NODES_PER_CALL: usize = 1024;

fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

impl Baseline {
    /// Whole sentences. Slow, since it may compile. It is refused if the plugin is for the manager and does not start.
    pub fn preview(self, plugin: &Installed) -> Result<Vec<String>, Refused> {
        let count = |is_wanted: fn(&Change) -> bool| self.snapshot.iter().filter(|change| is_wanted(change)).count();
        let containers = counted(count(|change| matches!(change, Change::ContainerAdded(..))), "container");
        let apps = counted(count(|change| matches!(change, Change::AppSet(..))), "application");
        let mut lines = vec![format!("What runs now stays as it is: {containers} of {apps}.")];
        let general = match plugin.kind {
            Kind::Scheduler => "It will decide which waiting ask is served next, and where.",
            Kind::Order => "It will change who is served next, wherever the queues name it.",
            Kind::Placement => "It will place later submissions. No application changes its queue.",
            Kind::Fit => "It will judge the nodes for each ask that waits, and for later ones.",
            Kind::Victim => "It will choose which containers go first, when some are preempted or a node shrinks.",
            Kind::Admission => "It will review later submissions, and the later asks of running applications.",
            Kind::Health => {
                "It will check each node that gets it. A node that it finds unhealthy loses its containers."
            }
            Kind::Executor => "It will start later containers, those of running applications too.",
            Kind::Launch => "It will adjust how later containers start, those of running applications too.",
        };
        lines.push(general.into());
        if plugin.kind.is_for_agents() {
            return Ok(lines);
        }
        let (candidate, subject) = self.start(plugin)?;
        match subject {
            Subject::Scheduler { mut candidate, .. } if plugin.kind == Kind::Scheduler => {
                let told = self.preview_scheduler(&mut candidate);
                lines.extend(
                    told.unwrap_or_else(|cause| vec![format!("It FAILS on the cluster as it is now: {cause}")]),
                );
            }
            Subject::Fit(mut fitting) => {
                self.snapshot.iter().for_each(|change| fitting.ledger.apply(change));
                if !fitting.chain.reads().has(Fact::Devices) {
                    lines.extend(
                        on_vetoed_nodes(&fitting, self.now).into_iter().chain(left_with_no_node(&fitting, self.now)),
                    );
                }
                lines.extend(
                    candidate.last_fault().map(|cause| format!("It FAILS on the cluster as it is now: {cause}")),
                );
            }
            _ => {}
        }
        Ok(lines)
    }

    fn preview_scheduler(&self, scheduler: &mut Scheduler) -> Result<Vec<String>, String> {
        let mut lines = Vec::new();
        if scheduler.site_module().digest != scheduler.module().digest {
            lines.push(format!(
                "The site's queues, ACLs, mappings and maximums still hold, as {} reads them. Guarantees, user limits \
                 and limits on AMs hold only if the plugin applies them itself.",
                scheduler.site_module().name
            ));
        }
        if !scheduler.hears_scores() && !self.library.names(Kind::Fit).is_empty() {
            lines.push(
                "The vetoes of fit plugins still hold, but it was built before them and ignores their scores.".into(),
            );
        }
        scheduler.follow(self.now, &self.snapshot)?;
        let (own, _) = scheduler.rehearse(self.now, &[])?;
        if let Some(first) = own.allocated.first() {
            let (more, first) = (counted(own.allocated.len(), "container"), scheduler.ledger_copy().name(first.app));
            lines.push(format!("It would at once grant {more} for which applications wait now, such as {first}."));
        }
        if let Some(first) = own.noticed.first() {
            let (lost, first) = (counted(own.noticed.len(), "container"), scheduler.ledger_copy().name(first.app));
            lines.push(format!("It would at once mark {lost} for preemption, such as one of {first}."));
        } else if scheduler.guard().has_grant("preempt") {
            lines.push("It may preempt running containers, though it would mark none in its first turn.".into());
        }
        Ok(lines)
    }
}

fn on_vetoed_nodes(fitting: &Fitting, now: Time) -> Option<String> {
    let (ledger, reads) = (&fitting.ledger, fitting.chain.reads());
    // What a running container has taken would count against it.
    if reads.is_fleeting() {
        return None;
    }
    let mut classes = HashMap::<_, Vec<_>>::new();
    for container in ledger.containers.values().take(MAX_VERDICTS) {
        classes.entry(fitting.ask_of_container(&container.facts).only(reads)).or_default().push(container.facts);
    }
    let mut vetoed = Vec::new();
    for (ask, containers) in &classes {
        for containers in containers.chunks(NODES_PER_CALL) {
            let judgements = fitting.judge(now, ask, containers.iter().map(|container| container.node));
            vetoed.extend(containers.iter().zip(judgements).filter_map(|(it, judgement)| Some((it, judgement.veto?))));
        }
    }
    let (container, veto) = vetoed.iter().min_by_key(|(container, _)| container.sequence)?;
    let (app, host) = (ledger.name(container.app), &ledger.nodes[&container.node].facts.host);
    let count =
        format!("{}{}", at_least(ledger.containers.len() > MAX_VERDICTS), counted(vetoed.len(), "running container"));
    Some(format!("It vetoes the nodes of {count}, which stay there; for {app} on {host} it says: {}", veto.reason))
}

fn left_with_no_node(fitting: &Fitting, now: Time) -> Option<String> {
    let ledger: &LedgerCopy = &fitting.ledger;
    let nodes = Vec::from_iter(ledger.nodes.keys().copied());
    let (mut has_a_node, mut stuck, mut is_partial) = (HashMap::new(), BTreeSet::new(), false);
    for ask in ledger.asks.values().filter(|_| !nodes.is_empty()) {
        let class = fitting.ask_of(&ask.facts).only(fitting.chain.reads());
        if !has_a_node.contains_key(&class) && has_a_node.len() * nodes.len() > MAX_VERDICTS {
            is_partial = true;
            continue;
        }
        let is_served = *has_a_node.entry(class).or_insert_with_key(|class| {
            let allows = |nodes: &[_]| fitting.judge(now, class, nodes.to_vec()).iter().any(|it| it.veto.is_none());
            nodes.chunks(NODES_PER_CALL).any(allows)
        });
        if !is_served {
            stuck.insert(ask.facts.app);
        }
    }
    let (first, count) = (ledger.name(*stuck.first()?), counted(stuck.len(), "waiting application"));
    Some(format!("It vetoes every node for {}{count}, such as {first}.", at_least(is_partial)))
}

fn at_least(is_partial: bool) -> &'static str {
    if is_partial { "at least " } else { "" }
}
