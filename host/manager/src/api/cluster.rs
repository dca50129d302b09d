//! Questions about the cluster as a whole, its nodes, its queues and its plugins.

use std::sync::Arc;

use heddle_config::Config;
use heddle_core::{NodeReport, Target};
use heddle_manager_core::{ClusterSummary, Command, PluginCommand, Query, QueueAccess, QueueList, Role, Status};
use heddle_proto::v1;
use heddle_runtime::{Inventory, Runtime};

use crate::durable::Backend;
use crate::event_loop::Message;
use crate::handle::blocking;
use crate::{Handle, Result, User, wire};

impl Handle {
    pub async fn cluster(&self, user: User<'_>) -> Result<Box<ClusterSummary>> {
        self.admit_anyone(user).await?;
        self.query(Query::Cluster).await
    }

    /// The name of the zone in which the manager's plugins tell local time, or nothing.
    pub(crate) async fn time_zone(&self) -> Result<String> {
        let in_force: Box<(Runtime, Arc<Config>)> =
            self.call(Command::Plugins(PluginCommand::RuntimeAndConfig)).await?;
        blocking(move || in_force.0.zone_name(&in_force.1).unwrap_or_default()).await
    }

    /// It needs no caller, and a manager on standby answers too.
    pub async fn role(&self) -> Result<v1::Role> {
        let id = Backend::own_name(&self.0.config).unwrap_or_default().to_owned();
        let status: Status = self.call(Command::Status).await?;
        Ok(match status.role {
            Role::Active { .. } => v1::Role {
                active: true,
                active_id: id.clone(),
                id,
                problem: status.store_failure.unwrap_or_default(),
                epoch: status.epoch,
                recovering: status.is_recovering,
            },
            Role::Standby { why, leader } => {
                v1::Role { id, active_id: leader.unwrap_or_default(), problem: why, ..v1::Role::default() }
            }
        })
    }

    /// What `convert` makes of every node, or of a target's, in order of id and with those that have departed.
    ///
    /// One user's lists are made one at a time, and `convert` is most of that work.
    pub async fn nodes<T>(
        &self,
        user: User<'_>,
        only: Option<Target>,
        convert: impl FnMut(NodeReport) -> Option<T>,
    ) -> Result<Vec<T>> {
        self.admit_anyone(user).await?;
        let _turn = self.0.limits.lists.take(user.name().unwrap_or_default()).await;
        let reports: Vec<NodeReport> = self.query(Query::Nodes(only)).await?;
        Ok(reports.into_iter().filter_map(convert).collect())
    }

    /// Each parent before its children.
    pub async fn queues(&self, user: User<'_>) -> Result<v1::ListQueuesResponse> {
        self.admit_anyone(user).await?;
        let QueueList { queues, refresh_error } = self.query(Query::Queues).await?;
        Ok(v1::ListQueuesResponse { queues: wire::queues(self.types(), queues), refresh_error })
    }

    pub async fn queue_access(&self, user: User<'_>) -> Result<QueueAccess> {
        self.query(Query::QueueAccess(self.admit(user).await?)).await
    }

    /// The manager's own, then its agents', and then the versions whose rollouts were stopped.
    pub async fn plugins(&self) -> Result<Vec<v1::Plugin>> {
        let inventory: Box<Inventory> = self.call(Command::Plugins(PluginCommand::Inventory)).await?;
        let mut on_agents = self.exchange(Message::AgentPlugins).await?;
        on_agents.extend(self.0.catalog.get().stopped());
        let own = blocking(move || inventory.describe()).await?;
        Ok(own.into_iter().map(wire::plugin).chain(on_agents).collect())
    }
}
