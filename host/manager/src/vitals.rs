//! Owns what a manager tells monitoring of itself. It is all read when someone asks, so the loop pays nothing between.

use std::time::{Duration, Instant};

use heddle_core::ContainerCounts;
use heddle_manager_core::{Command, Query, Status};
use heddle_proto::v1;
use heddle_transport::{Condition, Probe};

use crate::event_loop::Message;
use crate::{Handle, Result, wire};

/// A loop that takes longer than this to reach a probe is stuck.
const PATIENCE: Duration = Duration::from_secs(10);

/// What the native API does not tell.
pub struct Vitals {
    /// How long this question waited for the loop.
    pub loop_delay: Duration,
    /// The processor time of the loop's thread, with that of its plugins.
    pub loop_cpu: Duration,
    /// `None` on standby.
    pub active: Option<ActiveVitals>,
}

pub struct ActiveVitals {
    /// Scheduling waits for the last run's nodes to return.
    pub is_recovering: bool,
    pub is_store_failing: bool,
    pub is_scheduler_down: bool,
    pub invalid_transitions: u64,
    pub containers: ContainerCounts,
    /// Its own and the versions whose rollouts were stopped, but not its agents'.
    pub plugins: Vec<v1::Plugin>,
}

impl Handle {
    /// A manager on standby answers too.
    pub async fn vitals(&self) -> Result<Vitals> {
        let asked = Instant::now();
        let loop_cpu = self.exchange(Message::CpuTime).await?;
        let loop_delay = asked.elapsed();
        let status: Status = self.call(Command::Status).await?;
        let active = match self.query::<heddle_manager_core::Vitals>(Query::Vitals).await {
            Ok(vitals) => Some(ActiveVitals {
                is_recovering: status.is_recovering,
                is_store_failing: status.store_failure.is_some(),
                is_scheduler_down: vitals.is_scheduler_down,
                invalid_transitions: vitals.invalid_transitions,
                containers: vitals.containers,
                plugins: vitals.plugins.into_iter().map(wire::plugin).chain(self.0.catalog.get().stopped()).collect(),
            }),
            Err(error) if error.reason() == v1::Reason::Standby => None,
            Err(error) => return Err(error),
        };
        Ok(Vitals { loop_delay, loop_cpu, active })
    }
}

impl Probe for Handle {
    /// One that recovers or cannot store is ready all the same, since its agents and AMs must still reach it. The probe
    /// goes with the heartbeats, so that a backlog of queries does not get a working manager restarted.
    async fn condition(&self) -> Condition {
        let is_active = self.call::<bool>(Command::Probe);
        match tokio::time::timeout(PATIENCE, is_active).await {
            Ok(Ok(true)) => Condition::Ready,
            Ok(Ok(false)) => Condition::NotReady("on standby"),
            Ok(Err(_)) => Condition::NotReady("stopping"),
            Err(_) => Condition::Stuck("the manager's loop does not answer"),
        }
    }
}
