//! The life of one attempt to run an application's AM, after YARN's `RMAppAttemptImpl`.

use super::Machine;

named! {
    AttemptState {
        New = "NEW",
        Submitted = "SUBMITTED",
        Scheduled = "SCHEDULED",
        Allocated = "ALLOCATED",
        Launched = "LAUNCHED",
        Running = "RUNNING",
        Finishing = "FINISHING",
        Finished = "FINISHED",
        Failed = "FAILED",
        Killed = "KILLED",
    }
}

named! {
    /// The container in these is the AM's. A launch that fails arrives as its exit.
    AttemptEvent {
        Start = "START",
        AddedManaged = "ATTEMPT_ADDED (managed)",
        AddedUnmanaged = "ATTEMPT_ADDED (unmanaged)",
        ContainerAllocated = "CONTAINER_ALLOCATED",
        Launch = "LAUNCHED",
        Register = "REGISTERED",
        StatusUpdate = "STATUS_UPDATE",
        UnregisterManaged = "UNREGISTERED (managed)",
        UnregisterUnmanaged = "UNREGISTERED (unmanaged)",
        ContainerFinished = "CONTAINER_FINISHED",
        Expire = "EXPIRE",
        Fail = "FAIL",
        Kill = "KILL",
    }
}

impl Machine for AttemptState {
    type Event = AttemptEvent;

    fn next(self, event: AttemptEvent) -> Option<AttemptState> {
        use {AttemptEvent::*, AttemptState::*};
        let before_the_end = matches!(self, New | Submitted | Scheduled | Allocated | Launched | Running);
        match event {
            Start => (self == New).then_some(Submitted),
            AddedManaged => (self == Submitted).then_some(Scheduled),
            AddedUnmanaged => (self == Submitted).then_some(Launched),
            ContainerAllocated => (self == Scheduled).then_some(Allocated),
            // A quick AM registers, and even unregisters, before its node has reported it.
            Register => matches!(self, Allocated | Launched).then_some(Running),
            Launch => match self {
                Allocated => Some(Launched),
                Running | Finishing => Some(self),
                New | Submitted | Scheduled | Launched | Finished | Failed | Killed => None,
            },
            StatusUpdate => matches!(self, Running | Finishing).then_some(self),
            UnregisterManaged => matches!(self, Running | Finishing).then_some(Finishing),
            UnregisterUnmanaged => (self == Running).then_some(Finished),
            ContainerFinished | Expire => match self {
                Allocated | Launched | Running => Some(Failed),
                Finishing => Some(Finished),
                Finished | Failed | Killed => Some(self),
                New | Submitted | Scheduled => None,
            },
            Fail => Some(if before_the_end { Failed } else { self }),
            Kill => Some(if before_the_end { Killed } else { self }),
        }
    }
}
