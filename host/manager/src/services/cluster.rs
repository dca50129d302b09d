//! The `Cluster` service.

use std::collections::BTreeMap;

use heddle_core::machine::AppState;
use heddle_proto::v1;
use heddle_proto::v1::cluster_server::Cluster;
use tonic::{Request, Response};

use super::Reply;
use crate::durable::{Backend, Role};
use crate::event_loop::{Lane, State};
use crate::handle::{blocking, stopping};
use crate::{Handle, wire};
use tokio::sync::oneshot;

fn kinds(types: &heddle_core::ResourceTypes) -> Vec<v1::ResourceType> {
    types.0.iter().map(|kind| v1::ResourceType { name: kind.name.clone(), unit: kind.unit.clone() }).collect()
}

impl Handle {
    /// They never change, so a manager on standby knows them too.
    pub fn resource_types(&self) -> Vec<v1::ResourceType> {
        kinds(self.types())
    }
}

fn describe(cluster: &heddle_core::Cluster) -> v1::ClusterInfo {
    let types = &cluster.settings().resources;
    let partitions = cluster.partitions().into_iter().map(|partition| v1::Partition {
        name: partition.name.to_string(),
        exclusive: partition.exclusive,
        totals: Some(wire::totals(types, &partition.totals)),
    });
    let (mut applications, mut ended) = (BTreeMap::new(), cluster.ended_app_counts().clone());
    for (state, count) in cluster.app_counts() {
        let shown = if state == AppState::Finishing { AppState::Finished } else { state };
        *applications.entry(shown.to_string()).or_default() += count;
        if state != shown {
            *ended.entry(shown).or_default() += u64::from(count);
        }
    }
    v1::ClusterInfo {
        version: env!("CARGO_PKG_VERSION").into(),
        started: cluster.started(),
        min_allocation: Some(wire::resources(types, &types.minimum())),
        max_allocation: Some(wire::resources(types, &types.maximum())),
        totals: Some(wire::totals(types, &cluster.totals())),
        partitions: partitions.collect(),
        nodes: cluster.node_counts().into_iter().map(|(state, count)| (state.to_string(), count)).collect(),
        applications,
        resource_types: kinds(types),
        ended_applications: ended.into_iter().map(|(state, count)| (state.to_string(), count)).collect(),
    }
}

#[tonic::async_trait]
impl Cluster for Handle {
    async fn get_cluster(&self, request: Request<v1::GetClusterRequest>) -> Reply<v1::ClusterInfo> {
        self.open_for_anyone(request).await?;
        self.run(Lane::Normal, |state| Ok(Response::new(describe(&state.cluster)))).await
    }

    async fn get_role(&self, _: Request<v1::GetRoleRequest>) -> Reply<v1::Role> {
        let (id, (reply, role)) =
            (Backend::own_name(&self.0.config).unwrap_or_default().to_owned(), oneshot::channel());
        let describe = |State { role, cluster, progress, .. }: &mut State| {
            let _ = reply.send(match role.clone() {
                Role::Active { .. } => v1::Role {
                    active: true,
                    active_id: id.clone(),
                    id,
                    problem: progress.failure.clone().unwrap_or_default(),
                    epoch: cluster.epoch(),
                    recovering: cluster.paused_until().is_some(),
                },
                Role::Standby { why, leader } => {
                    v1::Role { id, active_id: leader.unwrap_or_default(), problem: why, ..v1::Role::default() }
                }
            });
        };
        self.0.inbox.send(Lane::Normal, Box::new(describe)).await;
        role.await.map(Response::new).map_err(stopping)
    }

    async fn list_nodes(&self, request: Request<v1::ListNodesRequest>) -> Reply<v1::ListNodesResponse> {
        let user = heddle_transport::user(&request).unwrap_or_default();
        let v1::ListNodesRequest { states, node } = self.open_for_anyone(request).await?;
        let _turn = self.0.limits.lists.take(&user).await;
        wire::check_filter_length(states.len())?;
        let only = wire::parse_optional(&node)?;
        let mut reports = self.run(Lane::Normal, move |state| Ok(state.cluster.nodes(only.as_ref()))).await?;
        reports.retain(|node| states.is_empty() || states.contains(&wire::node_state(node.state).into()));
        let nodes = reports.into_iter().map(|node| wire::node(self.types(), node)).collect();
        Ok(Response::new(v1::ListNodesResponse { nodes }))
    }

    async fn list_queues(&self, request: Request<v1::ListQueuesRequest>) -> Reply<v1::ListQueuesResponse> {
        self.open_for_anyone(request).await?;
        self.run(Lane::Normal, |State { cluster, policies, refresh_error, .. }| {
            let queues = wire::queues(policies.shares(cluster), cluster);
            Ok(Response::new(v1::ListQueuesResponse { queues, refresh_error: refresh_error.clone() }))
        })
        .await
    }

    async fn get_access(&self, request: Request<v1::GetAccessRequest>) -> Reply<v1::Access> {
        let (caller, _) = self.open(request).await?;
        self.run(Lane::Normal, |State { cluster, .. }| {
            let paths = || cluster.queues().depth_first().into_iter().map(|queue| queue.path.clone());
            let submit = paths().filter(|path| cluster.may_submit(&caller, path)).collect();
            let administer = paths().filter(|path| cluster.may_administer(&caller, path)).collect();
            Ok(Response::new(v1::Access { groups: caller.groups, submit, administer }))
        })
        .await
    }

    async fn list_plugins(&self, _: Request<v1::ListPluginsRequest>) -> Reply<v1::ListPluginsResponse> {
        let list = |state: &mut State| Ok((state.policies.inventory(), state.agents.plugins(&state.cluster)));
        let (inventory, on_agents) = self.run(Lane::Normal, list).await?;
        let own = blocking(move || inventory.describe()).await?;
        let plugins = own.into_iter().map(wire::plugin).chain(on_agents).collect();
        Ok(Response::new(v1::ListPluginsResponse { plugins }))
    }
}
