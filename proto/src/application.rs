//! What every reader of an application asks of it.

use crate::v1::{Application, ApplicationState};

impl Application {
    /// Whether it has finished, failed or been killed.
    pub fn has_ended(&self) -> bool {
        matches!(self.state(), ApplicationState::Finished | ApplicationState::Failed | ApplicationState::Killed)
    }
}
