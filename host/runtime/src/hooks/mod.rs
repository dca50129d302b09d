//! The manager's chains of `fit`, `victim` and `admission` plugins. The cluster holds them, and calls them when it needs
//! an answer.

pub mod admission;
pub mod fit;
pub mod victim;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use heddle_config::{Config, Error};
use heddle_core::hooks::{Application, Judge, Reviewer, VictimRanker};
use heddle_core::{Amounts, Cluster, ResourceTypes};

use self::admission::{AdmissionPlugin, PassiveReviewer};
use self::fit::FitChain;
use self::victim::VictimChain;
use crate::bindings::facts;
use crate::library::Library;
use crate::module::Module;
use crate::shadow::Taps;
use crate::{Kind, Refused};

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn application(app: Application) -> facts::Application {
    let Application { user, groups, queue, name, kind, tags, priority } = app;
    facts::Application { user, groups, queue, name, kind, tags, priority }
}

fn size(Amounts { memory_mb, vcores, others }: Amounts) -> facts::Size {
    let others = others.into_iter().map(|(name, value)| facts::Amount { name, value }).collect();
    facts::Size { memory_mb, vcores, others }
}

/// The default has no plugins.
#[derive(Default)]
pub(crate) struct Hooks {
    fit: Arc<FitChain>,
    victims: Arc<VictimChain>,
    reviewers: Vec<Arc<AdmissionPlugin>>,
    pub taps: Taps,
    /// Whether the cluster calls the hooks for the sake of a shadow.
    is_tapped: bool,
}

impl Hooks {
    pub fn start(
        library: &Library,
        config: &Arc<Config>,
        types: &ResourceTypes,
        taps: &Taps,
        warnings: &mut Vec<Error>,
    ) -> Result<Hooks, Refused> {
        let fit = Arc::new(FitChain::start(library, config, types, warnings)?);
        let victims = Arc::new(VictimChain::start(library, config, types, taps, warnings)?);
        let start = |name: &String| AdmissionPlugin::start(library, config, name, taps, warnings).map(Arc::new);
        let reviewers = library.chain(config, Kind::Admission)?.iter().map(start).collect::<Result<_, _>>()?;
        Ok(Hooks { fit, victims, reviewers, taps: taps.clone(), is_tapped: false })
    }

    /// Puts `new` in force. A `fit` chain that is the same stays, and so do its verdicts.
    pub fn replace(&mut self, mut new: Hooks, cluster: &mut Cluster) {
        if new.fit.is_like(&self.fit) {
            new.fit = self.fit.clone();
        } else {
            new.set_judge(cluster);
        }
        *self = new;
        self.set_tapped_hooks(cluster);
    }

    fn set_judge(&self, cluster: &mut Cluster) {
        cluster.set_judge((!self.fit.is_empty()).then(|| self.fit.clone() as Arc<dyn Judge>));
    }

    /// Sets the hooks that a shadow may listen at. While one does, they are called even if there is no plugin.
    pub fn set_tapped_hooks(&mut self, cluster: &mut Cluster) {
        self.is_tapped = !self.taps.is_empty();
        let ranks = !self.victims.is_empty() || self.taps.has(Kind::Victim);
        cluster.set_victim_ranker(ranks.then(|| self.victims.clone() as Arc<dyn VictimRanker>));
        let mut reviewers: Vec<_> = self.reviewers.iter().map(|plugin| plugin.clone() as Arc<dyn Reviewer>).collect();
        if self.taps.has(Kind::Admission) {
            reviewers.push(Arc::new(PassiveReviewer(self.taps.clone())));
        }
        cluster.set_reviewers(reviewers);
    }

    /// Brings the cluster's hooks and verdicts up to date. Not for use within a turn.
    pub fn catch_up(&mut self, cluster: &mut Cluster, has_new_data: bool) {
        if self.is_tapped && self.taps.is_empty() {
            self.set_tapped_hooks(cluster);
        }
        if self.fit.take_stand_in() {
            self.set_judge(cluster);
        }
        if has_new_data && self.fit.has_read_outdated_data() {
            cluster.forget_verdicts();
        }
        cluster.judge_stale();
    }

    /// Whether [`Hooks::catch_up`] has work that the cluster does not know of.
    pub fn is_behind(&self) -> bool {
        self.fit.has_stand_in()
    }

    pub fn modules(&self) -> Vec<Arc<Module>> {
        let reviewers = self.reviewers.iter().map(|plugin| plugin.module());
        self.fit.modules().into_iter().chain(self.victims.modules()).chain(reviewers).collect()
    }
}
