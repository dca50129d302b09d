//! Owns the way in for adapters of other protocols, and the ports on which they serve.

use std::collections::BTreeMap;
use std::sync::Arc;

use heddle_core::ContainerId;
use heddle_proto::v1;
use heddle_transport::{WebKeys, token};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tonic::{Request, Status};

use crate::node::Node;

pub const WEB_KEYS: WebKeys = WebKeys {
    address: "yarn.nodemanager.webapp.address",
    bind_host: "yarn.nodemanager.bind-host",
    hostname: "yarn.nodemanager.hostname",
    default_port: 8042,
    own_address: "yarn.nodemanager.address",
};

/// What the agent has told the manager of, and leaves to others to serve.
pub struct Doors {
    /// `None` if the config forbids it.
    pub http: Option<TcpListener>,
    /// The connections to its own port that are not gRPC's.
    pub ipc: mpsc::Receiver<TcpStream>,
}

/// Implements each of the agent's gRPC services, so that an adapter can call them in process. Cheap to clone.
#[derive(Clone)]
pub struct Handle(pub(crate) Arc<Node>);

impl Handle {
    /// The node token that has this identifier, for a caller who proves by other means that it holds the password.
    pub async fn node_token(&self, identifier: Vec<u8>) -> Result<v1::Token, Status> {
        Ok(self.0.with_current_keys(|keys| keys.restore_node_token(identifier.clone())).await?)
    }

    /// The request carries a node token.
    pub async fn signal(&self, request: Request<(ContainerId, v1::Signal)>) -> Result<(), Status> {
        let (id, signal) = *request.get_ref();
        self.0.status(&token(&request)?, id).await?;
        self.0.ledger().signal(id, signal);
        Ok(())
    }

    /// By name, what each auxiliary service tells AMs.
    pub fn service_metadata(&self) -> BTreeMap<String, Vec<u8>> {
        self.0.services.metadata().clone()
    }
}
