//! A container's life, after YARN's `RMContainerImpl`. What YARN calls RESERVED is a hold on a node here.

use super::Machine;

named! {
    ContainerState {
        New = "NEW",
        Allocated = "ALLOCATED",
        Acquired = "ACQUIRED",
        Running = "RUNNING",
        Completed = "COMPLETED",
        Expired = "EXPIRED",
        Released = "RELEASED",
        Killed = "KILLED",
    }
}

named! {
    ContainerEvent {
        Start = "START",
        Acquire = "ACQUIRED",
        Launch = "LAUNCHED",
        ChangeResource = "CHANGE_RESOURCE",
        Finish = "FINISHED",
        Release = "RELEASED",
        Expire = "EXPIRE",
        Kill = "KILL",
    }
}

impl Machine for ContainerState {
    type Event = ContainerEvent;

    fn next(self, event: ContainerEvent) -> Option<ContainerState> {
        use {ContainerEvent::*, ContainerState::*};
        match (self, event) {
            (New, Start) => Some(Allocated),
            (Allocated, Acquire) => Some(Acquired),
            (Acquired | Running, Launch) => Some(Running),
            (Acquired | Running, ChangeResource) => Some(self),
            (Acquired | Running, Finish) => Some(Completed),
            (Acquired | Running, Release) => Some(Released),
            (Acquired, Expire) => Some(Expired),
            (New | Allocated | Acquired | Running, Kill) => Some(Killed),
            (Completed | Expired | Released | Killed, Launch | Finish | Release | Expire | Kill) => Some(self),

            (New, Acquire) | (Allocated, Start) | (Acquired | Running, Start | Acquire) | (Running, Expire) => None,
            (New | Allocated, Launch | ChangeResource | Finish | Release | Expire) => None,
            (Completed | Expired | Released | Killed, Start | Acquire | ChangeResource) => None,
        }
    }
}
