//! Owns the manager's four IPC ports.

use heddle_config::Config;
use heddle_ipc::Server;
use heddle_manager::Handle;
use heddle_proto::v1;
use heddle_proto::v1::cluster_server::Cluster;
use tokio::task::JoinSet;
use tonic::Request;

use crate::Settings;
use crate::admin::Admins;
use crate::clients::Clients;
use crate::masters::Masters;
use crate::records::Units;
use crate::tracker::Tracker;

/// Dropping it closes them.
pub struct ManagerPorts {
    _servers: JoinSet<()>,
}

impl ManagerPorts {
    /// Returns once they listen, or at once if `config` wants none. `web` is the root of the manager's pages, such as
    /// `http://rm1:8088`, through which tracking URLs lead.
    pub async fn open(config: &Config, manager: &Handle, web: Option<String>) -> anyhow::Result<ManagerPorts> {
        let mut servers = JoinSet::new();
        if let Some(Settings { addresses, counts_vcores }) = Settings::read(config)? {
            let [clients, masters, nodes, admins] = addresses.map(|(key, address)| {
                let refuse = |cause| config.error(key, format!("cannot listen on {address}: {cause}"));
                let listener = heddle_transport::bind(address).map_err(refuse)?;
                tracing::info!("{key} is {}", listener.local_addr()?);
                anyhow::Ok(listener)
            });
            let cluster = manager.get_cluster(Request::new(v1::GetClusterRequest {})).await?.into_inner();
            let (manager, units) = (|| manager.clone(), || Units(cluster.resource_types.clone()));
            servers.spawn(Server::new(Clients { manager: manager(), units: units(), web }).listen(clients?));
            servers.spawn(Server::new(Masters { manager: manager(), units: units(), counts_vcores }).listen(masters?));
            servers.spawn(Server::new(Tracker::new(manager(), units())).listen(nodes?));
            servers.spawn(Server::new(Admins { manager: manager(), units: units() }).listen(admins?));
        }
        Ok(ManagerPorts { _servers: servers })
    }
}
