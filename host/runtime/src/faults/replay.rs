//! Plays a saved fault to any build of the plugin.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use heddle_config::{Config, Error};
use heddle_core::{AppKey, Change, QueueTree};

use super::{Call, SavedFault};
use crate::placement::Placement;
use crate::scheduler::{Recording, Scheduler, Step};
use crate::trial::{AdmissionTrial, FitTrial, OrderTrial, VictimTrial};
use crate::watchdog::{Finding, Pace};
use crate::{Installed, Refused, Runtime, agent};

impl SavedFault {
    /// Gives the cause if `plugin` fails again. It runs under the saved name, settings, grants, limits, data and time.
    pub fn replay(&self, runtime: &Runtime, plugin: &Installed) -> Result<Option<String>, Refused> {
        let SavedFault { kind, name, .. } = self;
        if plugin.kind != *kind {
            let cause =
                format!("the plugin's kind is {}, and the fault is that of the {kind} plugin {name}", plugin.kind);
            return Err(Error::new(None, None, cause).into());
        }
        let runtime = &runtime.apart();
        runtime.data().replace_all(self.data.clone());
        runtime.set_clock(Some(self.at_ms));
        runtime.site.wall_offset_ms.store(self.wall_offset_ms, Ordering::Relaxed);
        runtime.site.saved_files.get_or_init(|| self.files.clone());
        // The file may come from anyone, and must not bring this process's variables to the plugin.
        let mut config = Config::from_pairs(self.keys.clone().into_iter().filter(|(_, value)| !value.contains("${")));
        config.set(&format!("heddle.plugins.{kind}.use"), name);
        let plugin = &Installed { name: name.clone(), retired: None, ..plugin.clone() };

        Ok(match &self.call {
            Call::Order { subject, standing } => {
                OrderTrial::start(runtime, config, plugin)?.rank(subject.clone(), *standing).err()
            }
            Call::Fit { now, ask, nodes } => FitTrial::start(runtime, config, plugin)?.judge(*now, ask, nodes).err(),
            Call::Victim { now, cause, candidates } => {
                VictimTrial::start(runtime, config, plugin)?.costs(*now, *cause, candidates).err()
            }
            Call::Admission(review) => AdmissionTrial::start(runtime, config, plugin)?.review(review).err(),
            Call::Placement { submission, queues } => {
                let (library, queues) = (plugin.library(runtime, &config)?, QueueTree::from_iter(queues.clone()));
                let mut rule = Placement::start(&library, &Arc::new(config), queues.clone(), &mut Vec::new())?;
                // A refusal is no fault.
                rule.place(submission, &Arc::new(queues)).ok();
                library.versions(*kind, name)[0].last_fault()
            }
            Call::Scheduler(recording) => {
                let library = plugin.library(runtime, &config)?;
                let (module, types) = (&library.versions(*kind, name)[0], &recording.resource_types);
                let mut scheduler =
                    Scheduler::start_alone(&library, &Arc::new(config), module, types, &mut Vec::new())?;
                self.play(recording, &mut scheduler).err()
            }
            Call::Agent(call) => {
                agent::replay(&plugin.library(runtime, &config)?, &Arc::new(config), *kind, name, call)?
            }
        })
    }

    /// The scheduler rehearses each turn, and then follows what really happened.
    fn play(&self, recording: &Recording, scheduler: &mut Scheduler) -> Result<(), String> {
        scheduler.watch(false);
        let mut pace = Pace::new(scheduler);
        let mut is_unchanged = true;
        for step in recording.steps() {
            match step {
                Step::Changes(now, changes) => scheduler.follow(*now, changes)?,
                Step::Turn(now, live) => {
                    let had_asks = scheduler.ledger_copy().asks.values().any(|ask| ask.count > 0);
                    let (own, outcome) = scheduler.rehearse(*now, live)?;
                    let granted = live.iter().filter_map(|change| match change {
                        Change::ContainerAdded(_, facts) => Some(facts.app),
                        _ => None,
                    });
                    is_unchanged &= count(granted) == count(own.allocated.iter().map(|facts| facts.app));
                    let slowness = pace.time(scheduler, &outcome, had_asks);
                    if let Some((_, cause)) = slowness.filter(|_| recording.finding == Some(Finding::Slowness)) {
                        return Err(cause);
                    }
                }
                Step::Admit(candidate, existing) => drop(scheduler.admit(candidate, *existing)?),
                Step::Headroom(app) => _ = scheduler.headroom(*app)?,
                Step::Explain(app) => drop(scheduler.explain(*app)?),
                Step::Plans => drop(scheduler.plans()?),
                Step::Plan(now, reservation, sizes) => drop(scheduler.fit(*now, reservation, sizes)?),
            }
        }
        match recording.finding {
            // The same grants in each turn lead to the same end.
            Some(Finding::Starvation | Finding::BlockedGangs) if is_unchanged => Err(self.cause.clone()),
            _ => Ok(()),
        }
    }
}

fn count(apps: impl Iterator<Item = AppKey>) -> BTreeMap<AppKey, usize> {
    let mut counts = BTreeMap::new();
    apps.for_each(|app| *counts.entry(app).or_default() += 1);
    counts
}
