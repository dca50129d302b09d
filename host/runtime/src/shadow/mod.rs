//! Runs a candidate on the live inputs, off the manager's loop, and acts on none of its answers.
//!
//! A candidate scheduler rehearses each turn on a copy of the ledger, is told that its proposals were undone, and then hears
//! what the live one did. So every turn starts from the true state, and differences do not pile up. A candidate order
//! is tried under a copy of the live scheduler, since what matters is not its keys but who is served.
//!
//! Which of several equal nodes a scheduler takes depends on its past, and a candidate has none. So a new instance of
//! the live scheduler, the twin, rehearses beside it, and a node that the twin would take is no difference.

mod compare;
mod feed;
mod fitting;
mod preview;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use heddle_config::{Config, Error};
use heddle_core::hooks::VictimRanker;
use heddle_core::{Change, Cluster, QueueTree, ResourceTypes, Time};

use self::compare::Comparison;
pub use self::compare::Differences;
pub use self::feed::Feed;
use self::feed::Status;
pub(crate) use self::feed::{Feeds, Input, Taps};
use self::fitting::Fitting;
use crate::hooks::admission::AdmissionPlugin;
use crate::hooks::fit::FitChain;
use crate::hooks::victim::VictimChain;
use crate::library::Library;
use crate::module::Module;
use crate::placement::Placement;
use crate::scheduler::Scheduler;
use crate::{Installed, Kind, PluginInfo, Policies, Refused};

/// What is in force, for a candidate to be set against.
pub struct Baseline {
    config: Arc<Config>,
    library: Library,
    scheduler: Option<Arc<Module>>,
    resource_types: ResourceTypes,
    queues: Arc<QueueTree>,
    now: Time,
    snapshot: Vec<Change>,
}

enum Subject {
    /// The twin is `None` once it has failed, or if the live scheduler is down.
    Scheduler {
        candidate: Box<Scheduler>,
        twin: Option<Box<Scheduler>>,
    },
    Placement(Placement),
    Fit(Box<Fitting>),
    Victim(VictimChain),
    /// It is compared with the plugin that it would replace, or else put at the end of the chain.
    Admission {
        candidate: Box<AdmissionPlugin>,
        replaces: Option<String>,
    },
}

pub struct Shadow {
    candidate: Arc<Module>,
    subject: Subject,
    inputs: Receiver<Input>,
    status: Arc<Status>,
    comparison: Comparison,
}

impl Policies {
    pub fn baseline(&self, cluster: &Cluster) -> Baseline {
        Baseline {
            config: self.config.clone(),
            library: self.library.clone(),
            scheduler: self.scheduler.as_ref().map(|scheduler| scheduler.module().clone()),
            resource_types: cluster.settings().resources.clone(),
            queues: cluster.queues().clone(),
            now: cluster.now(),
            snapshot: cluster.snapshot(),
        }
    }

    /// Feeds a shadow from now until it is dropped, or falls too far behind.
    pub fn feed(&mut self, cluster: &mut Cluster, feed: Feed) {
        self.catch_up(cluster);
        if matches!(feed.kind, Kind::Victim | Kind::Admission) {
            self.hooks.taps.add(feed);
            return self.hooks.set_tapped_hooks(cluster);
        }
        if feed.takes(Kind::Scheduler) {
            feed.send(Input::Changes(cluster.now(), cluster.snapshot()));
            // The live scheduler takes a turn now, so that there is one to compare even on an idle cluster.
            self.next_turn = Some(cluster.now());
        }
        self.feeds.0.push(feed);
    }
}

impl Baseline {
    /// The config in force, with the plugin's own keys as they are in the folder now, since an install would read that.
    fn config_for(&self, Installed { kind, name, .. }: &Installed) -> Arc<Config> {
        let Ok(fresh) = self.config.reload() else { return self.config.clone() };
        let prefix = format!("heddle.plugins.{kind}.{name}.");
        let value = |config: &Config, key: &str| config.entry(key).map(|entry| entry.value.clone());
        let keys = self.config.with_prefix(&prefix).chain(fresh.with_prefix(&prefix)).map(|(key, _)| key);
        let edited = keys.filter(|key| value(&fresh, key) != value(&self.config, key));
        let mut config = Config::clone(&self.config);
        config.set_all(edited.map(|key| (key, fresh.entry(key).map(|entry| entry.value.as_str()))));
        Arc::new(config)
    }

    /// It is refused for whatever an install would be.
    fn start(&self, plugin: &Installed) -> Result<(Arc<Module>, Subject), Refused> {
        let (config, types) = (&self.config_for(plugin), &self.resource_types);
        let (library, candidate) = self.library.with_candidate(plugin)?;
        let (no_taps, warnings) = (&Taps::default(), &mut Vec::new());
        let start = |library: &Library, config: &Arc<Config>, module: &Module| {
            let module = Arc::new(module.for_shadow());
            Scheduler::start(library, config, &module, types, &mut Vec::new()).map(Box::new)
        };
        let twin = || start(&self.library.for_shadow(), &self.config, self.scheduler.as_ref()?).ok();
        let refuse = |cause: &str| Refused::from(Error::new(None, None, cause));
        let subject = match plugin.kind {
            Kind::Scheduler => {
                let candidate = Box::new(Scheduler::start(&library, config, &candidate, types, warnings)?);
                Subject::Scheduler { candidate, twin: twin() }
            }
            Kind::Order => {
                let scheduler = self.scheduler.as_ref().ok_or_else(|| refuse("the scheduler is down"))?;
                Subject::Scheduler { candidate: start(&library, config, scheduler)?, twin: twin() }
            }
            Kind::Placement => {
                Subject::Placement(Placement::start(&library, config, (*self.queues).clone(), warnings)?)
            }
            Kind::Fit => Subject::Fit(Box::new(Fitting::new(FitChain::start(&library, config, types, warnings)?))),
            Kind::Victim => Subject::Victim(VictimChain::start(&library, config, types, no_taps, warnings)?),
            Kind::Admission => Subject::Admission {
                candidate: Box::new(AdmissionPlugin::start(&library, config, &plugin.name, no_taps, warnings)?),
                replaces: self.library.chain(config, Kind::Admission)?.into_iter().find(|name| *name == plugin.name),
            },
            Kind::Health | Kind::Executor | Kind::Launch => {
                return Err(refuse("the manager cannot shadow this kind; install it on a share of the nodes"));
            }
        };
        Ok((candidate, subject))
    }
}

impl Shadow {
    /// Slow, since it may compile. It is refused for whatever an install would be.
    pub fn load(baseline: Baseline, plugin: &Installed) -> Result<(Shadow, Feed), Refused> {
        let (candidate, subject) = baseline.start(plugin)?;
        let (feed, inputs, status) = Feed::new(plugin.kind);
        Ok((Shadow { candidate, subject, inputs, status, comparison: Comparison::default() }, feed))
    }

    /// Takes the next input, if one comes within `patience`. An error says why the run is over.
    pub fn step(&mut self, patience: Duration) -> Result<(), String> {
        if self.status.has_overflowed.load(Ordering::Relaxed) {
            return Err(format!("{} is too slow to keep up with the cluster", self.candidate));
        }
        match self.inputs.recv_timeout(patience) {
            Ok(input) => self.take(input)?,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Err("the manager has stopped, or stepped down".into()),
        }
        // The faults of all but a scheduler are contained, and so show only here.
        self.candidate.last_fault().map_or(Ok(()), |cause| Err(format!("{} failed: {cause}", self.candidate)))
    }

    pub fn differences(&self) -> &Differences {
        &self.comparison.differences
    }

    /// With what it has cost so far.
    pub fn candidate(&self) -> PluginInfo {
        self.candidate.info(false)
    }

    fn take(&mut self, input: Input) -> Result<(), String> {
        let comparison = &mut self.comparison;
        match (&mut self.subject, input) {
            (Subject::Scheduler { candidate, twin }, input) => {
                compare_schedulers(candidate, twin, comparison, input).map_err(|cause| {
                    candidate.module().fault(&cause);
                    format!("{} failed: {cause}", candidate.module())
                })?;
            }
            (Subject::Placement(rules), Input::Place(submission, queues, live)) => {
                let own = rules.place(&submission, &queues).map_err(|refusal| refusal.to_string());
                // Two names for one queue are no difference.
                let full_path = |queue: Option<String>| {
                    let named = Some(&submission.queue).filter(|queue| !queue.is_empty());
                    let name = queue.or(named.cloned()).unwrap_or_else(|| "default".into());
                    if let [only] = queues.find(&name)[..] { only.path.clone() } else { name }
                };
                comparison.decision(&submission, live.map(full_path), own.map(full_path));
            }
            (Subject::Fit(fitting), Input::Changes(_, changes)) => {
                changes.iter().for_each(|it| fitting.ledger.apply(it))
            }
            (Subject::Fit(fitting), Input::Devices(devices)) => fitting.devices = devices,
            (Subject::Fit(fitting), Input::Turn(now, live)) => fitting.turn(now, &live, comparison),
            (Subject::Victim(chain), Input::Victims { now, cause, victims, ranks }) => {
                comparison.victims(&victims, &ranks, &chain.rank(now, cause, &victims));
            }
            (Subject::Admission { candidate, replaces }, Input::Review { by, review, live }) if by == *replaces => {
                comparison.review(&review, &live, &candidate.answer(&review));
            }
            _ => {}
        }
        Ok(())
    }
}

fn compare_schedulers(
    candidate: &mut Scheduler,
    twin: &mut Option<Box<Scheduler>>,
    comparison: &mut Comparison,
    input: Input,
) -> Result<(), String> {
    match input {
        Input::Changes(now, changes) => {
            twin.take_if(|twin| twin.follow(now, &changes).is_err());
            candidate.follow(now, &changes)?;
        }
        Input::Turn(now, live) => {
            let mut twins = Vec::new();
            twin.take_if(|twin| {
                twin.hear_of_new_data();
                let rehearsed = twin.update(now, &[]).and_then(|()| twin.rehearse(now, &live));
                rehearsed.map(|(own, _)| twins = own.allocated).is_err()
            });
            candidate.hear_of_new_data();
            candidate.update(now, &[])?;
            let (own, _) = candidate.rehearse(now, &live)?;
            comparison.turn(candidate.ledger_copy(), &live, &own, &twins);
        }
        Input::Admit(submission, existing, live) => {
            let own = candidate.admit(&submission, existing)?.map(|admission| admission.queue);
            comparison.decision(&submission, live, own);
        }
        _ => {}
    }
    Ok(())
}
