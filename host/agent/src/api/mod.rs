//! The agent's typed calls, which gRPC, Hadoop IPC and HTTP all make, and the ports on which the last two serve.

mod containers;
mod error;
pub mod grpc;
mod inspection;
mod readers;
mod vitals;

use std::sync::Arc;

use heddle_core::NodeId;
use heddle_proto::v1;
use heddle_runtime::agent::AgentPlugins;
use heddle_transport::WebKeys;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, mpsc};

pub use self::error::Error;
use self::error::Result;
pub use self::readers::Caller;
pub use self::vitals::Vitals;
use crate::access::{Access, KeyRing};
use crate::applications::Applications;
use crate::containers::Admission;
use crate::files::{Cache, Disks};
use crate::health::SharedFacts;
use crate::history::Events;
use crate::ledger::SharedLedger;
use crate::logs::LogStreams;
use crate::registration::Registration;

pub const WEB_KEYS: WebKeys = WebKeys {
    address: "yarn.nodemanager.webapp.address",
    bind_host: "yarn.nodemanager.bind-host",
    hostname: "yarn.nodemanager.hostname",
    default_port: 8042,
    own_address: "yarn.nodemanager.address",
};

/// The sockets that the agent opens and registers with the manager, and that the HTTP and Hadoop IPC adapters serve.
pub struct AdapterSockets {
    /// `None` if the config forbids it.
    pub http: Option<TcpListener>,
    /// The connections to its own port that are not gRPC's.
    pub ipc: mpsc::Receiver<TcpStream>,
}

/// The way in for every protocol. An adapter decodes a request, proves its caller, and calls this. Cheap to clone.
#[derive(Clone)]
pub struct Handle(Arc<ApiParts>);

/// What the calls answer from.
pub struct ApiParts {
    pub id: NodeId,
    /// When the agent started.
    pub started: u64,
    /// As the config has it.
    pub size: v1::Resources,
    pub access: Arc<Access>,
    pub keys: Arc<KeyRing>,
    pub registration: Arc<Registration>,
    pub admission: Arc<Admission>,
    pub ledger: SharedLedger,
    pub applications: Arc<Applications>,
    pub services: Arc<heddle_auxiliary::Services>,
    pub disks: Arc<Disks>,
    pub cache: Arc<Cache>,
    pub log_streams: Arc<LogStreams>,
    pub events: Arc<Events>,
    pub facts: Arc<SharedFacts>,
    pub plugins: Arc<AgentPlugins>,
    pub heartbeat_due: Arc<Notify>,
}

impl Handle {
    pub(crate) fn new(parts: ApiParts) -> Handle {
        Handle(Arc::new(parts))
    }
}
