//! Runs a candidate launch plugin on copies of real launches, and counts what it would change. It has a thread of its
//! own, so that no launch waits for it.

use std::sync::mpsc::{self, SyncSender, TrySendError};
use std::sync::{Arc, Mutex};
use std::thread;

use heddle_config::Config;

use super::adjustment::Moment;
use super::differences::differences;
use super::executor::ContainerSpec;
use super::launch::{Chain, Launch};
use super::lock;
use super::plan::{LaunchPlan, PlanError, PlanErrorKind};
use crate::library::Library;
use crate::module::Module;
use crate::sandbox::one_line;
use crate::{Installed, Kind, PluginInfo, Refused};

/// A shadow that falls this many launches behind ends with an error.
const MAX_BACKLOG: usize = 256;
const MAX_EXAMPLES: usize = 20;

/// What a candidate would have done, since it was loaded.
#[derive(Clone, Debug, Default)]
pub struct ShadowTally {
    /// Why it was refused, or has ended early.
    pub failure: Option<String>,
    pub same: u64,
    pub other_plan: u64,
    /// Launches that only one of the two would fail.
    pub other_decision: u64,
    /// The first few differences.
    pub examples: Vec<String>,
}

pub struct ShadowReport {
    pub candidate: Installed,
    /// With what it has cost. `None` if it could not be loaded.
    pub info: Option<PluginInfo>,
    pub tally: ShadowTally,
}

/// A real launch.
pub(super) struct Sample {
    pub spec: ContainerSpec,
    pub moment: Moment,
    pub executor: String,
    /// The executor's plan.
    pub planned: LaunchPlan,
    /// What the live plugins made of that.
    pub live: Result<LaunchPlan, PlanError>,
}

/// Dropping it ends its thread.
pub(super) struct Shadow {
    pub candidate: Installed,
    /// `None` if it was refused.
    running: Option<(Arc<Module>, SyncSender<Arc<Sample>>)>,
    tally: Arc<Mutex<ShadowTally>>,
}

impl Shadow {
    /// A refusal shows in its report.
    pub fn start(library: &Library, config: &Arc<Config>, candidate: Installed) -> Shadow {
        let tally = Arc::new(Mutex::new(ShadowTally::default()));
        let started = load(library, config, &candidate).map_err(|refused| refused.to_string());
        let running = started.and_then(|(chain, module)| {
            let ((sender, samples), tally, digest) =
                (mpsc::sync_channel(MAX_BACKLOG), tally.clone(), module.digest.clone());
            let spawned =
                thread::Builder::new().name("shadow".into()).spawn(move || run(chain, &digest, samples, &tally));
            spawned.map(|_| (module, sender)).map_err(|cause| format!("cannot start a thread: {cause}"))
        });
        let running = running.inspect_err(|cause| lock(&tally).failure = Some(one_line(cause))).ok();
        Shadow { candidate, running, tally }
    }

    /// Never waits.
    pub fn feed(&self, sample: &Arc<Sample>) {
        if let Some((_, sender)) = &self.running
            && let Err(TrySendError::Full(_)) = sender.try_send(sample.clone())
        {
            lock(&self.tally).failure.get_or_insert_with(|| format!("it fell {MAX_BACKLOG} launches behind"));
        }
    }

    pub fn report(&self) -> ShadowReport {
        let info = self.running.as_ref().map(|(module, _)| module.info(false));
        ShadowReport { candidate: self.candidate.clone(), info, tally: lock(&self.tally).clone() }
    }
}

/// A copy of the live chain, with the candidate in its place.
fn load(library: &Library, config: &Arc<Config>, candidate: &Installed) -> Result<(Chain, Arc<Module>), Refused> {
    let (library, module) = library.with_candidate(candidate)?;
    let mut names = library.chain(config, Kind::Launch)?;
    if !names.contains(&candidate.name) {
        names.push(candidate.name.clone());
    }
    Ok((Chain::start(&library, config, &names, &mut Vec::new())?, module))
}

fn run(mut chain: Chain, digest: &str, samples: mpsc::Receiver<Arc<Sample>>, tally: &Mutex<ShadowTally>) {
    for sample in samples {
        let Sample { spec, moment, executor, planned, live } = &*sample;
        let tried = chain.adjust(Launch { spec, moment, executor }, planned.clone());
        let mut tally = lock(tally);
        match tried {
            _ if tally.failure.is_some() => return,
            Err(error) if error.kind == PlanErrorKind::Fault && error.digest == digest => {
                tally.failure = Some(format!("{}: {error}", spec.id));
                return;
            }
            tried => tally.count(&spec.id, live, &tried),
        }
    }
}

impl ShadowTally {
    fn count(&mut self, id: &str, live: &Result<LaunchPlan, PlanError>, tried: &Result<LaunchPlan, PlanError>) {
        let (count, example) = match (live, tried) {
            (Ok(live), Ok(tried)) => match differences(live, tried).join("; ") {
                changes if changes.is_empty() => (&mut self.same, None),
                changes => (&mut self.other_plan, Some(format!("the candidate {changes}"))),
            },
            (Err(_), Err(_)) => (&mut self.same, None),
            (Ok(_), Err(error)) => (&mut self.other_decision, Some(format!("it would not have started: {error}"))),
            (Err(error), Ok(_)) => (&mut self.other_decision, Some(format!("it would have started, but {error}"))),
        };
        *count += 1;
        if let Some(example) = example.filter(|_| self.examples.len() < MAX_EXAMPLES) {
            self.examples.push(one_line(&format!("{id}: {example}")));
        }
    }
}
