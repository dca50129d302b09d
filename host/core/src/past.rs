//! What has ended, for a host that keeps a history.

use crate::exit::Exit;
use crate::{AppRecord, AppReport, Cluster, ContainerReport, Time};

#[derive(Default)]
pub struct Past {
    pub(crate) apps: Vec<AppRecord>,
    /// Each as it last was, with when and how it ended. One that no AM had heard of is left out.
    pub containers: Vec<(ContainerReport, Time, Exit)>,
}

impl Past {
    pub fn apps(&self) -> impl Iterator<Item = AppReport<'_>> {
        self.apps.iter().map(crate::reports::finished_report)
    }
}

impl Cluster {
    /// From now on, what ends is kept for [`Cluster::take_past`]. So are the ended applications that it has.
    pub fn keep_past(&mut self) {
        self.past = Some(Past { apps: self.finished.records.values().cloned().collect(), containers: Vec::new() });
    }

    pub fn take_past(&mut self) -> Option<Past> {
        self.past.as_mut().filter(|past| !past.apps.is_empty() || !past.containers.is_empty()).map(std::mem::take)
    }
}
