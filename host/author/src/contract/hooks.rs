//! What `victim`, `admission` and `launch` plugins must do.

use fastrand::Rng;
use heddle_core::Time;
use heddle_runtime::PluginInfo;
use heddle_runtime::agent::{AgentPlugins, ContainerSpec, LaunchPlan, PlanError, PlanErrorKind};
use heddle_runtime::trial::AdmissionTrial;
use heddle_runtime::trial::reviews::{Amendment, Decision};
use heddle_runtime::trial::victims::Cause;

use super::inputs::{self, INPUTS};
use crate::Subject;
use crate::cases::{App, Usage};

pub fn victim(subject: &Subject, rng: &mut Rng) -> Result<PluginInfo, String> {
    let mut victim = subject.as_victim()?;
    for _ in 0..INPUTS {
        let candidates: Vec<_> = (0..rng.u8(1..5)).map(|_| inputs::app(rng).for_victim(subject.now)).collect();
        let cause = if rng.bool() { Cause::Preemption } else { Cause::NodeShrunk };
        victim
            .costs(subject.now, cause, &candidates)
            .map_err(|cause| format!("it failed: {cause}, on {candidates:?}"))?;
    }
    Ok(victim.info())
}

pub fn admission(subject: &Subject, rng: &mut Rng) -> Result<PluginInfo, String> {
    let mut admission = subject.as_admission()?;
    for _ in 0..INPUTS {
        let app = inputs::app(rng);
        review(&mut admission, subject.now, &app, &inputs::usage(rng)).map_err(|cause| match app.ask {
            true => format!("{cause}, on {:?}", app.ask_for_review()),
            false => format!("{cause}, on {:?}", app.job_for_review()),
        })?;
    }
    Ok(admission.info())
}

/// Its decision, if that is one that a manager would follow.
pub fn review(admission: &mut AdmissionTrial, now: Time, app: &App, usage: &Usage) -> Result<Decision, String> {
    let decision = match app.ask {
        true => admission.review_ask(now, &app.ask_for_review(), &usage.for_review()),
        false => admission.review_job(now, &app.job_for_review(), &usage.for_review()),
    };
    let decision = decision.map_err(|cause| format!("it failed: {cause}"))?;
    let amendments = match &decision {
        Decision::Refuse(reason) if reason.trim().is_empty() => return Err("it refused, but did not say why".into()),
        Decision::Refuse(_) => &[][..],
        Decision::Accept(amendments) => amendments,
    };
    for amendment in amendments {
        match amendment {
            Amendment::Size(size) => {
                if size.memory_mb < 0 || size.vcores < 0 || size.others.iter().any(|other| other.value < 0) {
                    return Err("it amended a size to less than nothing".into());
                }
            }
            Amendment::ExpectedRunMs(_) => {}
            Amendment::Priority(_) | Amendment::AddTag(_) | Amendment::RemoveTag(_) | Amendment::LifetimeS(_) => {
                if app.ask {
                    return Err("it amended an ask's priority, tags or lifetime, which only a job has".into());
                }
            }
        }
    }
    Ok(decision)
}

pub fn launch(subject: &Subject, rng: &mut Rng) -> Result<PluginInfo, String> {
    let agent = subject.in_agent()?;
    for _ in 0..INPUTS {
        let (app, in_image) = (App { user: "alice".into(), ..inputs::app(rng) }, rng.bool());
        let container = inputs::container(&app, rng);
        let plan = adjust(&agent, &container, &app, subject.now, in_image);
        subject.record(agent.report()).map_err(|cause| format!("{cause}, on {container:?}"))?;
        // What it mounts in an image may be on the nodes, and not on this machine.
        if let Some(error) = plan.err().filter(|error| error.kind != PlanErrorKind::Refused && !in_image) {
            return Err(format!("an agent would not follow its changes to {container:?}: {error}"));
        }
    }
    subject.record(agent.report())
}

/// Starts from a plan that runs the container as it is, so that no executor's own rules come into it.
pub fn adjust(
    agent: &AgentPlugins,
    container: &ContainerSpec,
    app: &App,
    now: Time,
    in_image: bool,
) -> Result<LaunchPlan, PlanError> {
    let plain = LaunchPlan::of(container);
    let (executor, plan) = if in_image { ("oci", plain.in_image()) } else { ("default", plain) };
    agent.adjust(container, &app.moment(now), executor, plan)
}
