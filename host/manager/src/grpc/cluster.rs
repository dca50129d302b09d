//! The `Cluster` service.

use heddle_core::NodeReport;
use heddle_manager_core::QueueAccess;
use heddle_proto::v1;
use heddle_proto::v1::cluster_server::Cluster;
use tonic::Request;

use super::{Grpc, Reply, open, open_for_anyone, reply};
use crate::wire;

#[tonic::async_trait]
impl Cluster for Grpc {
    async fn get_cluster(&self, request: Request<v1::GetClusterRequest>) -> Reply<v1::ClusterInfo> {
        let summary = self.0.cluster(open_for_anyone(request).0.user()).await?;
        let time_zone = self.0.time_zone().await?;
        reply(Ok(v1::ClusterInfo { time_zone, ..wire::cluster(self.0.types(), *summary) }))
    }

    async fn get_role(&self, _: Request<v1::GetRoleRequest>) -> Reply<v1::Role> {
        reply(self.0.role().await)
    }

    async fn list_nodes(&self, request: Request<v1::ListNodesRequest>) -> Reply<v1::ListNodesResponse> {
        let (name, v1::ListNodesRequest { states, node }) = open_for_anyone(request);
        wire::check_filter_length(states.len())?;
        let convert = |node: NodeReport| {
            let is_wanted = states.is_empty() || states.contains(&wire::node_state(node.state).into());
            is_wanted.then(|| wire::node(self.0.types(), node))
        };
        let nodes = self.0.nodes(name.user(), wire::parse_optional(&node)?, convert).await?;
        reply(Ok(v1::ListNodesResponse { nodes }))
    }

    async fn list_queues(&self, request: Request<v1::ListQueuesRequest>) -> Reply<v1::ListQueuesResponse> {
        reply(self.0.queues(open_for_anyone(request).0.user()).await)
    }

    async fn get_access(&self, request: Request<v1::GetAccessRequest>) -> Reply<v1::Access> {
        let QueueAccess { groups, submit, administer } = self.0.queue_access(open(request)?.0.user()).await?;
        reply(Ok(v1::Access { groups, submit, administer }))
    }

    async fn list_plugins(&self, _: Request<v1::ListPluginsRequest>) -> Reply<v1::ListPluginsResponse> {
        reply(Ok(v1::ListPluginsResponse { plugins: self.0.plugins().await? }))
    }
}
