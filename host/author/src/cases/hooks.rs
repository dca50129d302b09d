//! What `fit`, `victim`, `admission` and `launch` plugins answer to a test, as text.

use heddle_runtime::agent::{Command, PlanErrorKind};
use heddle_runtime::trial::reviews::{Amendment, Decision};
use heddle_runtime::trial::victims::Cause;
use heddle_runtime::trial::{facts, fits};

use super::{Case, Clock, Node, PreemptionCause};
use crate::Subject;
use crate::contract::{FitCheck, adjust, review};

impl Case {
    /// The verdicts are held to the contract too: a test's situation is one that the policy cares about, which few of
    /// the contract's own are.
    pub(super) fn judge(&self, subject: &Subject, clock: &Clock) -> Result<String, String> {
        let mut fit = FitCheck::start(subject)?;
        let nodes: Vec<_> = or_one(&self.nodes).iter().map(Node::for_fit).collect();
        let mut answers = Vec::new();
        for app in or_one(&self.apps) {
            let verdicts = fit.judge(clock, &app.for_fit(), &nodes, FitCheck::THOROUGH)?;
            let shown = nodes.iter().zip(verdicts).map(|(node, it)| format!("{}: {}", node.host, verdict(&it, clock)));
            answers.push(shown.collect::<Vec<_>>().join(", "));
        }
        Ok(answers.join("; "))
    }

    pub(super) fn rank_victims(&self, subject: &Subject) -> Result<String, String> {
        let cause = match self.cause {
            PreemptionCause::Preemption => Cause::Preemption,
            PreemptionCause::NodeShrunk => Cause::NodeShrunk,
        };
        let candidates: Vec<_> = self.apps.iter().map(|app| app.for_victim(subject.now)).collect();
        let costs = subject.as_victim()?.costs(subject.now, cause, &candidates)?;
        let mut ranked: Vec<_> = costs.into_iter().zip(&self.apps).collect();
        ranked.sort_by(|(one, _), (other, _)| one.partial_cmp(other).expect("a cost that is no number is a fault"));
        Ok(ranked.into_iter().map(|(_, app)| app.name.as_str()).collect::<Vec<_>>().join(" "))
    }

    pub(super) fn admit(&self, subject: &Subject) -> Result<String, String> {
        let (mut admission, mut answers) = (subject.as_admission()?, Vec::new());
        for app in or_one(&self.apps) {
            answers.push(match review(&mut admission, subject.now, &app, &self.usage)? {
                Decision::Refuse(reason) => format!("refuse: {reason}"),
                Decision::Accept(changes) => {
                    changes.iter().fold("accept".to_owned(), |text, it| format!("{text} {}", amendment(it)))
                }
            });
        }
        Ok(answers.join(", "))
    }

    pub(super) fn adjust(&self, subject: &Subject) -> Result<String, String> {
        let app = self.apps.first().cloned().unwrap_or_default();
        let command = if self.command.is_empty() { vec!["true".into()] } else { self.command.clone() };
        let container = app.container(Command::Argv(command), self.env.clone().into_iter().collect());
        let plan = adjust(&subject.in_agent()?, &container, &app, subject.now, self.image).map_err(|error| {
            match (error.kind, error.text.split_once("refused it: ")) {
                (PlanErrorKind::Refused, Some((_, why))) => why.into(),
                _ => error.text,
            }
        })?;
        let mounts = plan.mounts().iter().map(|mount| {
            format!("{}:{}:{}", mount.source.display(), mount.target, if mount.writable { "rw" } else { "ro" })
        });
        let words = self.changed_variables(&plan).into_iter().chain(mounts).chain(plan.command());
        Ok(words.collect::<Vec<_>>().join(" "))
    }
}

fn or_one<T: Clone + Default>(items: &[T]) -> Vec<T> {
    if items.is_empty() { vec![T::default()] } else { items.to_vec() }
}

fn verdict(fits::Verdict { veto, score, devices, valid_until }: &fits::Verdict, clock: &Clock) -> String {
    let mut text = veto.as_ref().map_or_else(|| score.to_string(), |reason| format!("veto {reason}"));
    if !devices.is_empty() {
        text += &format!(" with {}", devices.join(" "));
    }
    if *valid_until != 0 {
        text += &format!(" until {}", clock.show(*valid_until));
    }
    text
}

fn amendment(amendment: &Amendment) -> String {
    match amendment {
        Amendment::Size(facts::Size { memory_mb, vcores, others }) => {
            let others: String = others.iter().map(|other| format!(" {}={}", other.name, other.value)).collect();
            format!("memory-mb={memory_mb} vcores={vcores}{others}")
        }
        Amendment::Priority(priority) => format!("priority={priority}"),
        Amendment::AddTag(tag) => format!("+{tag}"),
        Amendment::RemoveTag(tag) => format!("-{tag}"),
        Amendment::LifetimeS(seconds) => format!("lifetime-s={seconds}"),
        Amendment::ExpectedRunMs(ms) => format!("expected-run-ms={ms}"),
    }
}
