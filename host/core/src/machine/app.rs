//! An application's life, after YARN's `RMAppImpl`.

use super::Machine;

named! {
    AppState {
        New = "NEW",
        Submitted = "SUBMITTED",
        Accepted = "ACCEPTED",
        Running = "RUNNING",
        /// Its AM has unregistered, and has yet to exit. Clients see FINISHED.
        Finishing = "FINISHING",
        Finished = "FINISHED",
        Failed = "FAILED",
        Killed = "KILLED",
    }
}

named! {
    AppEvent {
        Start = "START",
        Accept = "APP_ACCEPTED",
        Reject = "APP_REJECTED",
        AttemptRegistered = "ATTEMPT_REGISTERED",
        AttemptUnregistered = "ATTEMPT_UNREGISTERED",
        AttemptFinished = "ATTEMPT_FINISHED",
        AttemptFailedRetry = "ATTEMPT_FAILED (attempts left)",
        AttemptFailedLast = "ATTEMPT_FAILED (none left)",
        Kill = "KILL",
    }
}

impl Machine for AppState {
    type Event = AppEvent;

    fn next(self, event: AppEvent) -> Option<AppState> {
        use {AppEvent::*, AppState::*};
        match (self, event) {
            (New, Start) => Some(Submitted),
            (New | Submitted, Reject) => Some(Failed),
            (Submitted, Accept) => Some(Accepted),
            (Accepted, AttemptRegistered) => Some(Running),
            (Accepted | Running, AttemptFailedRetry) => Some(Accepted),
            (Accepted | Running, AttemptFailedLast) => Some(Failed),
            (Running, AttemptUnregistered) => Some(Finishing),
            (Running | Finishing, AttemptFinished) => Some(Finished),
            (New | Submitted | Accepted | Running, Kill) => Some(Killed),
            (Finishing | Finished | Failed | Killed, Kill) => Some(self),

            (Submitted | Accepted | Running | Finishing | Finished | Failed | Killed, Start) => None,
            (New | Accepted | Running | Finishing | Finished | Failed | Killed, Accept) => None,
            (Accepted | Running | Finishing | Finished | Failed | Killed, Reject) => None,
            (Running | Finishing, AttemptRegistered) | (Accepted, AttemptFinished) => None,
            (Accepted | Finishing, AttemptUnregistered) | (Finishing, AttemptFailedRetry | AttemptFailedLast) => None,
            (
                New | Submitted | Finished | Failed | Killed,
                AttemptRegistered | AttemptUnregistered | AttemptFinished | AttemptFailedRetry | AttemptFailedLast,
            ) => None,
        }
    }
}
