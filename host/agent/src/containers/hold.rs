//! Owns the wait of launches for what the manager has assigned to the node. An agent that has just started would
//! otherwise launch containers without the site's executor, launch plugins or data.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;

/// The longest that a launch waits for installed plugins to arrive and be compiled.
const MAX_HOLD: Duration = Duration::from_secs(300);

#[derive(Debug, thiserror::Error)]
#[error("the plugins that the manager has assigned to this node have not arrived")]
pub struct StillHeld;

#[derive(Clone)]
pub struct LaunchHold(watch::Sender<bool>);

impl LaunchHold {
    pub fn new(is_held: bool) -> LaunchHold {
        LaunchHold(watch::Sender::new(is_held))
    }

    pub fn set(&self, is_held: bool) {
        self.0.send_replace(is_held);
    }

    /// Safe to cancel.
    pub async fn pass(&self) -> Result<(), StillHeld> {
        let mut is_held = self.0.subscribe();
        timeout(MAX_HOLD, is_held.wait_for(|is_held| !is_held)).await.map(drop).map_err(|_| StillHeld)
    }
}
