//! Builds the manager's plugins anew beside those in force, and switches between two turns. This one mechanism serves
//! start-up, a refresh of the config, a dropped file and recovery from a fault.
//!
//! The slow steps are in [`Rebuild::work`], which needs nothing of the cluster and so can run on another thread. The
//! cluster's owner calls [`Policies::advance`] after each. There is one rebuild at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use heddle_bundled::{YarnRanking, schedulers};
use heddle_config::{Config, Error};
use heddle_core::{Amendments, Change, Cluster, ResourceTypes, Time};

use crate::hooks::Hooks;
use crate::library::Library;
use crate::module::{Module, Source};
use crate::placement::Placement;
use crate::policies::KINDS;
use crate::scheduler::Scheduler;
use crate::shadow::Taps;
use crate::watchdog::Watchdog;
use crate::{Installed, Kind, Policies, Refused, amend, classes};

/// A backlog this short is replayed on the owner's thread, as part of the switch.
const SHORT_BACKLOG: usize = 512;
/// So is the backlog after this many replays, however long it is.
const MAX_REPLAYS: u32 = 16;

pub struct Rebuild {
    config: Arc<Config>,
    library: Library,
    resource_types: ResourceTypes,
    /// A refresh is all or nothing. A recovery keeps the config, and goes down the list of schedulers.
    is_refresh: bool,
    stand_ins: Option<VecDeque<Arc<Module>>>,
    scheduler: Option<Scheduler>,
    /// In a refresh, once they have started.
    chains: Option<(Placement, Hooks)>,
    taps: Taps,
    replay: (Time, Vec<Change>),
    replays: u32,
    warnings: Vec<Error>,
    refused: Option<Refused>,
    /// What a call has changed, and whether that is only to be judged.
    amending: Option<(Amendments, bool)>,
}

pub enum Progress {
    /// Call [`Rebuild::work`] again.
    More(Box<Rebuild>),
    /// With the plugins' warnings. After a refusal, what was in force still is.
    Done(Result<Vec<Error>, Refused>),
}

impl Rebuild {
    /// For a refresh: replaces the installed plugins.
    pub fn with_installed(self: Box<Self>, installed: Vec<Installed>) -> Box<Rebuild> {
        Box::new(Rebuild { library: self.library.with_installed(installed), ..*self })
    }

    /// For a rollback or a removal. A version that cannot serve gives way to its stand-in, and a `use` key that names a
    /// plugin which is gone is passed over, each with a warning.
    pub fn undoing(mut self: Box<Self>) -> Box<Rebuild> {
        self.library.is_undoing = true;
        self
    }

    pub(crate) fn amending(self: Box<Self>, amendments: Amendments, only_check: bool) -> Box<Rebuild> {
        Box::new(Rebuild { amending: Some((amendments, only_check)), ..*self })
    }

    pub fn work(&mut self) {
        self.refused = match self.scheduler {
            None => self.load(),
            Some(_) => self.replay(),
        }
        .err();
    }

    fn load(&mut self) -> Result<(), Refused> {
        if self.stand_ins.is_none() {
            if self.is_refresh {
                self.library = self.library.rescan(&self.config)?;
                self.warnings.extend(self.library.missing_names(&self.config, &KINDS));
            }
            let names = self.library.schedulers(&self.config)?;
            let mut versions: Vec<_> =
                names.iter().flat_map(|name| self.library.versions(Kind::Scheduler, name)).collect();
            // A scheduler that keeps failing is still better than none.
            versions.sort_by_cached_key(|module| module.is_retired());
            self.stand_ins = Some(versions.into());
        }
        let module = self.stand_ins.as_mut().and_then(VecDeque::pop_front);
        let module =
            module.ok_or_else(|| Error::new(None, None, self.library.no_such(Kind::Scheduler, schedulers::DEFAULT)))?;
        let started = Scheduler::start(&self.library, &self.config, &module, &self.resource_types, &mut self.warnings);
        let mut scheduler = started?;
        if module.source != Source::Bundled {
            scheduler.watch(self.library.runtime.site.faults_dir.get().is_some());
        }
        (self.scheduler, self.replays) = (Some(scheduler), 0);
        Ok(())
    }

    fn replay(&mut self) -> Result<(), Refused> {
        let scheduler = self.scheduler.as_mut().expect("it has been loaded");
        let (module, (now, changes)) = (scheduler.module().clone(), std::mem::take(&mut self.replay));
        let refuse = |cause| Refused::by(&module, cause);
        scheduler.update(now, &changes).map_err(refuse)?;
        self.replays += 1;
        if self.is_refresh && self.chains.is_none() {
            let (library, config, warnings) = (&self.library, &self.config, &mut self.warnings);
            let placement = Placement::start(library, config, scheduler.queues().map_err(refuse)?, warnings)?;
            self.chains = Some((placement, Hooks::start(library, config, &self.resource_types, &self.taps, warnings)?));
        }
        Ok(())
    }
}

impl Policies {
    /// Begins a rebuild with `config` and with the files that are in its folder now.
    pub fn refresh(&self, cluster: &Cluster, config: Config) -> Box<Rebuild> {
        self.refresh_amended(cluster, config, cluster.amendments())
    }

    pub(crate) fn refresh_amended(
        &self,
        cluster: &Cluster,
        mut config: Config,
        amendments: &Amendments,
    ) -> Box<Rebuild> {
        classes::name_default_files(&mut config);
        let warnings =
            amend::apply(amendments, &mut config).into_iter().chain(classes::unknown_class(&config)).collect();
        heddle_site::write_access_defaults(&mut config, schedulers::ROOT_ADMIN_KEYS);
        let mut rebuild = Rebuild { config: Arc::new(config), is_refresh: true, warnings, ..*self.recover(cluster) };
        rebuild.library.is_undoing = false;
        Box::new(rebuild)
    }

    /// Begins a rebuild of the scheduler with the config and files that are in force.
    pub fn recover(&self, cluster: &Cluster) -> Box<Rebuild> {
        Box::new(Rebuild {
            config: self.config.clone(),
            library: self.library.clone(),
            resource_types: cluster.settings().resources.clone(),
            is_refresh: false,
            stand_ins: None,
            scheduler: None,
            chains: None,
            taps: self.hooks.taps.clone(),
            replay: (0, Vec::new()),
            replays: 0,
            warnings: Vec::new(),
            refused: None,
            amending: None,
        })
    }

    /// Does a whole rebuild on this thread.
    pub fn rebuild_now(&mut self, cluster: &mut Cluster, mut rebuild: Box<Rebuild>) -> Result<Vec<Error>, Refused> {
        loop {
            rebuild.work();
            match self.advance(cluster, rebuild) {
                Progress::More(more) => rebuild = more,
                Progress::Done(outcome) => return outcome,
            }
        }
    }

    pub fn advance(&mut self, cluster: &mut Cluster, mut rebuild: Box<Rebuild>) -> Progress {
        self.catch_up(cluster);
        let backlog = self.backlog.take().unwrap_or_default();
        let refused = match rebuild.refused.take() {
            Some(refused) => refused,
            None if rebuild.replays == 0 || (backlog.len() > SHORT_BACKLOG && rebuild.replays < MAX_REPLAYS) => {
                rebuild.replay = (cluster.now(), if rebuild.replays == 0 { cluster.snapshot() } else { backlog });
                self.backlog = Some(Vec::new());
                return Progress::More(rebuild);
            }
            None => match self.switch(cluster, &mut rebuild, &backlog) {
                Ok(()) => return Progress::Done(Ok(rebuild.warnings)),
                Err(refused) => refused,
            },
        };
        let has_stand_in = rebuild.stand_ins.as_ref().is_some_and(|stand_ins| !stand_ins.is_empty());
        if has_stand_in && (!rebuild.is_refresh || rebuild.library.is_undoing) {
            tracing::warn!("a scheduler cannot stand in: {refused}");
            rebuild.warnings.extend(refused.0);
            rebuild.scheduler = None;
            return Progress::More(rebuild);
        } else if rebuild.is_refresh {
            // An install that is refused leaves no trace, as its file is not kept.
            let is_install = rebuild.library.installed != self.library.installed;
            self.refused = if is_install { self.refused.take() } else { Some(rebuild.library) };
        } else {
            self.delay_recovery(cluster.now());
        }
        Progress::Done(Err(refused))
    }

    fn switch(&mut self, cluster: &mut Cluster, rebuild: &mut Rebuild, backlog: &[Change]) -> Result<(), Refused> {
        let mut scheduler = rebuild.scheduler.take().expect("it has been loaded");
        let module = scheduler.module().clone();
        let refuse = |cause| Refused::by(&module, cause);
        scheduler.update(cluster.now(), backlog).map_err(refuse)?;
        let limits = scheduler.settle_site(cluster.now()).map_err(refuse)?.limits;
        let queues = scheduler.queues().map_err(refuse)?;
        cluster.check_queues(&queues).map_err(|cause| Error::new(None, None, cause))?;
        match rebuild.amending.take() {
            Some((_, true)) => return Ok(()),
            Some((amendments, false)) => cluster.set_amendments(amendments),
            None => {}
        }

        tracing::info!("{module} is in force, with the digest {:.12}", module.digest);
        cluster.set_queues(queues);
        cluster.set_ranking(Box::new(YarnRanking));
        cluster.set_queue_limits(limits.unwrap_or_default());
        self.watchdog = Watchdog::watch(&mut scheduler);
        // The data may have changed since the new instances read it.
        self.data_seen = 0;
        (self.scheduler, self.next_turn) = (Some(scheduler), Some(cluster.now()));
        if let Some((placement, hooks)) = rebuild.chains.take() {
            (self.config, self.library) = (rebuild.config.clone(), rebuild.library.clone());
            (self.placement, self.refused) = (placement, None);
            self.hooks.replace(hooks, cluster);
        }
        Ok(())
    }
}
