//! Owns the calls that AMs make. Each takes the AM's node token, which is verified anew, since keys roll.

use std::collections::BTreeMap;

use heddle_core::ContainerId;
use heddle_proto::v1;

use super::{Handle, Result};
use crate::containers::Launch;

impl Handle {
    /// The node token that has this identifier, for a caller who proves by other means that it holds the password.
    pub async fn node_token(&self, identifier: Vec<u8>) -> Result<v1::Token> {
        Ok(self.0.keys.with_current(|keys| keys.restore_node_token(identifier.clone())).await?)
    }

    /// Returns once the agent has taken the container on. A launch that then fails is reported as an exit.
    pub async fn start(
        &self,
        node_token: &v1::Token,
        container_token: &v1::Token,
        launch: v1::Launch,
    ) -> Result<v1::ContainerStatus> {
        Ok(self.0.admission.start(node_token, container_token, Launch::check(Some(launch), None)?).await?)
    }

    /// Stopping one that has ended is no error.
    pub async fn stop(&self, node_token: &v1::Token, id: ContainerId) -> Result<v1::ContainerStatus> {
        Ok(self.0.admission.stop(node_token, id).await?)
    }

    pub async fn status(&self, node_token: &v1::Token, id: ContainerId) -> Result<v1::ContainerStatus> {
        Ok(self.0.admission.status(node_token, id).await?)
    }

    pub async fn signal(&self, node_token: &v1::Token, id: ContainerId, signal: v1::Signal) -> Result<()> {
        self.status(node_token, id).await?;
        self.0.ledger.lock().signal(id, signal);
        Ok(())
    }

    /// Adds events to the history of the container's application, all or none.
    pub async fn publish(&self, node_token: &v1::Token, id: ContainerId, events: Vec<v1::Event>) -> Result<()> {
        self.0.keys.with_current(|keys| keys.check_caller(node_token, id)).await?;
        self.0.events.publish(id.attempt.app, events)?;
        self.0.heartbeat_due.notify_one();
        Ok(())
    }

    /// By name, what each auxiliary service tells AMs.
    pub fn service_metadata(&self) -> BTreeMap<String, Vec<u8>> {
        self.0.services.metadata().clone()
    }
}
