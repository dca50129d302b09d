//! A node's life, after YARN's `RMNodeImpl`.

use super::Machine;

named! {
    NodeState {
        New = "NEW",
        Running = "RUNNING",
        Unhealthy = "UNHEALTHY",
        Decommissioning = "DECOMMISSIONING",
        Decommissioned = "DECOMMISSIONED",
        Lost = "LOST",
        Rebooted = "REBOOTED",
        Shutdown = "SHUTDOWN",
    }
}

named! {
    /// A node is drained when it is being decommissioned and has no container or live application left.
    NodeEvent {
        StartedHealthy = "STARTED (healthy)",
        StartedUnhealthy = "STARTED (unhealthy)",
        StatusHealthy = "STATUS_UPDATE (healthy)",
        StatusUnhealthy = "STATUS_UPDATE (unhealthy)",
        StatusDrained = "STATUS_UPDATE (drained)",
        ReconnectedHealthy = "RECONNECTED (healthy)",
        ReconnectedUnhealthy = "RECONNECTED (unhealthy)",
        ReconnectedDrained = "RECONNECTED (drained)",
        Rebooting = "REBOOTING",
        Expire = "EXPIRE",
        Unregister = "SHUTDOWN",
        Decommission = "DECOMMISSION",
        GracefulDecommission = "GRACEFUL_DECOMMISSION",
        RecommissionHealthy = "RECOMMISSION (healthy)",
        RecommissionUnhealthy = "RECOMMISSION (unhealthy)",
        ResourceUpdate = "RESOURCE_UPDATE",
        ContainerAllocated = "CONTAINER_ALLOCATED",
        UpdateContainer = "UPDATE_CONTAINER",
        SignalContainer = "SIGNAL_CONTAINER",
        CleanupContainer = "CLEANUP_CONTAINER",
        CleanupApp = "CLEANUP_APP",
        FinishedContainersPulled = "FINISHED_CONTAINERS_PULLED_BY_AM",
    }
}

impl NodeState {
    /// Its agent is expected to heartbeat.
    pub fn is_active(self) -> bool {
        matches!(self, NodeState::Running | NodeState::Unhealthy | NodeState::Decommissioning)
    }

    /// It can have containers, so the scheduler knows it.
    pub fn is_usable(self) -> bool {
        matches!(self, NodeState::Running | NodeState::Decommissioning)
    }
}

impl Machine for NodeState {
    type Event = NodeEvent;

    fn next(self, event: NodeEvent) -> Option<NodeState> {
        use {NodeEvent::*, NodeState::*};
        match self {
            // YARN makes a new record for a node that returns. Here it keeps its old one.
            New | Decommissioned | Lost | Rebooted | Shutdown => match event {
                StartedHealthy => Some(Running),
                StartedUnhealthy => Some(Unhealthy),
                Decommission if self == New => Some(Decommissioned),
                ResourceUpdate | CleanupContainer | CleanupApp | FinishedContainersPulled => Some(self),
                StatusHealthy | StatusUnhealthy | StatusDrained => None,
                ReconnectedHealthy | ReconnectedUnhealthy | ReconnectedDrained => None,
                Rebooting | Expire | Unregister | Decommission | GracefulDecommission => None,
                RecommissionHealthy | RecommissionUnhealthy => None,
                ContainerAllocated | UpdateContainer | SignalContainer => None,
            },
            Running | Unhealthy => match event {
                StatusHealthy | ReconnectedHealthy => Some(Running),
                StatusUnhealthy | ReconnectedUnhealthy => Some(Unhealthy),
                Rebooting => Some(Rebooted),
                Expire => Some(Lost),
                Unregister => Some(Shutdown),
                Decommission => Some(Decommissioned),
                GracefulDecommission => Some(Decommissioning),
                ResourceUpdate | CleanupContainer | CleanupApp | FinishedContainersPulled => Some(self),
                ContainerAllocated | UpdateContainer | SignalContainer => (self == Running).then_some(self),
                StartedHealthy | StartedUnhealthy | StatusDrained | ReconnectedDrained => None,
                RecommissionHealthy | RecommissionUnhealthy => None,
            },
            Decommissioning => match event {
                StatusDrained | ReconnectedDrained | Decommission => Some(Decommissioned),
                RecommissionHealthy => Some(Running),
                RecommissionUnhealthy => Some(Unhealthy),
                Rebooting => Some(Rebooted),
                Expire => Some(Lost),
                Unregister => Some(Shutdown),
                StatusHealthy | StatusUnhealthy | ReconnectedHealthy | ReconnectedUnhealthy => Some(self),
                GracefulDecommission | ResourceUpdate | UpdateContainer | SignalContainer => Some(self),
                CleanupContainer | CleanupApp | FinishedContainersPulled => Some(self),
                StartedHealthy | StartedUnhealthy | ContainerAllocated => None,
            },
        }
    }
}
