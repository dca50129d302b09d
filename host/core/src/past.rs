//! What has ended and what has been used, for a host that keeps a history.

use std::sync::Arc;

use crate::exit::Exit;
use crate::{AppFacts, AppId, AppRecord, AppReport, Cluster, ContainerReport, Time};

#[derive(Default)]
pub struct Past {
    pub(crate) apps: Vec<AppRecord>,
    /// Each as it last was, with when and how it ended. One that no AM had heard of is left out.
    pub containers: Vec<(ContainerReport, Time, Exit)>,
    pub charges: Vec<Charge>,
}

/// What an application was granted, or really used, between two times. No other charge covers any of it.
pub struct Charge {
    pub app: AppId,
    /// As they were at the time.
    pub facts: Arc<AppFacts>,
    pub from: Time,
    pub until: Time,
    pub granted: Usage,
    pub used: Usage,
}

/// Amounts times how long.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub memory_mb_ms: f64,
    pub cpu_ms: f64,
}

impl Past {
    pub fn apps(&self) -> impl Iterator<Item = AppReport<'_>> {
        self.apps.iter().map(crate::reports::finished_report)
    }

    fn is_empty(&self) -> bool {
        self.apps.is_empty() && self.containers.is_empty() && self.charges.is_empty()
    }
}

impl Cluster {
    /// From now on, what ends is kept for [`Cluster::take_past`]. So are the ended applications that it has.
    pub fn keep_past(&mut self) {
        self.past = Some(Past { apps: self.finished.records.values().cloned().collect(), ..Past::default() });
    }

    pub fn take_past(&mut self) -> Option<Past> {
        self.past.as_mut().filter(|past| !past.is_empty()).map(std::mem::take)
    }

    /// What a node says that an application's containers have used. The last of it comes after the application's end.
    pub(crate) fn charge_use(&mut self, app: AppId, used: Usage) {
        let Some(past) = &mut self.past else { return };
        let live = self.app_keys.get(&app).map(|&key| &self.apps[key].record);
        if let Some(record) = live.or_else(|| self.finished.records.get(&app)) {
            let (facts, time) = (record.facts.clone(), record.finished.unwrap_or(self.now));
            past.charges.push(Charge { app, facts, from: time, until: time, granted: Usage::default(), used });
        }
    }
}
