//! The `Admin` service.

use heddle_core::{Cluster, Error};
use heddle_proto::v1;
use heddle_proto::v1::admin_server::Admin;
use tonic::{Request, Response, Status};

use super::Reply;
use crate::event_loop::Lane;
use crate::{Handle, wire};

fn done(warnings: Vec<String>) -> Response<v1::AdminResponse> {
    Response::new(v1::AdminResponse { warnings })
}

impl Handle {
    /// The message, if an admin sent it.
    async fn open_as_admin<T>(&self, request: Request<T>) -> Result<T, Status> {
        let (caller, message) = self.open(request).await?;
        self.run(Lane::Normal, move |state| state.cluster.check_admin(&caller)).await?;
        Ok(message)
    }

    async fn change(
        &self,
        change: impl FnOnce(&mut Cluster) -> Result<(), Error> + Send + 'static,
    ) -> Reply<v1::AdminResponse> {
        self.run_durably(Lane::Normal, |state| change(&mut state.cluster).map(|()| done(Vec::new()))).await
    }
}

#[tonic::async_trait]
impl Admin for Handle {
    async fn refresh_queues(&self, request: Request<v1::RefreshQueuesRequest>) -> Reply<v1::AdminResponse> {
        self.open_as_admin(request).await?;
        self.refresh_plugins().await.map(done)
    }

    async fn refresh_nodes(&self, request: Request<v1::RefreshNodesRequest>) -> Reply<v1::AdminResponse> {
        let request = self.open_as_admin(request).await?;
        self.refresh_hosts(wire::drain(request.drain)).await.map(done)
    }

    async fn decommission(&self, request: Request<v1::DecommissionRequest>) -> Reply<v1::AdminResponse> {
        let request = self.open_as_admin(request).await?;
        let target = wire::parse(&request.node)?;
        self.change(move |cluster| cluster.decommission(&target, wire::drain(request.drain))).await
    }

    async fn recommission(&self, request: Request<v1::RecommissionRequest>) -> Reply<v1::AdminResponse> {
        let target = wire::parse(&self.open_as_admin(request).await?.node)?;
        self.change(move |cluster| cluster.recommission(&target)).await
    }

    async fn resize_node(&self, request: Request<v1::ResizeNodeRequest>) -> Reply<v1::AdminResponse> {
        let request = self.open_as_admin(request).await?;
        let (target, size) = (wire::parse(&request.node)?, wire::amounts(request.size));
        self.change(move |cluster| cluster.resize_node(&target, &size, request.overcommit_timeout_ms)).await
    }

    async fn refresh_node_resources(
        &self,
        request: Request<v1::RefreshNodeResourcesRequest>,
    ) -> Reply<v1::AdminResponse> {
        self.open_as_admin(request).await?;
        self.refresh_sizes().await.map(done)
    }

    async fn add_labels(&self, request: Request<v1::AddLabelsRequest>) -> Reply<v1::AdminResponse> {
        let labels = self.open_as_admin(request).await?.labels;
        let labels: Vec<_> = labels.into_iter().map(|label| (label.name, label.exclusive)).collect();
        self.change(move |cluster| cluster.add_labels(&labels)).await
    }

    async fn remove_labels(&self, request: Request<v1::RemoveLabelsRequest>) -> Reply<v1::AdminResponse> {
        let labels = self.open_as_admin(request).await?.labels;
        self.change(move |cluster| cluster.remove_labels(&labels)).await
    }

    async fn label_nodes(&self, request: Request<v1::LabelNodesRequest>) -> Reply<v1::AdminResponse> {
        let labels = self.open_as_admin(request).await?.labels.into_iter();
        let labels = labels.map(|(node, label)| Ok((wire::parse(&node)?, label)));
        let labels = labels.collect::<Result<Vec<_>, Status>>()?;
        self.change(move |cluster| cluster.label_nodes(&labels)).await
    }

    async fn update_attributes(&self, request: Request<v1::UpdateAttributesRequest>) -> Reply<v1::AdminResponse> {
        let v1::UpdateAttributesRequest { host, set, remove } = self.open_as_admin(request).await?;
        self.change(move |cluster| cluster.update_attributes(&host, &set, &remove)).await
    }

    async fn audit(&self, request: Request<v1::AuditRequest>) -> Reply<v1::AuditResponse> {
        self.open_as_admin(request).await?;
        self.run(Lane::Normal, |state| {
            let (problems, invalid_transitions) = (state.cluster.audit(), state.cluster.invalid_transitions());
            Ok(Response::new(v1::AuditResponse { problems, invalid_transitions }))
        })
        .await
    }
}
