//! The `Admin` service.

use heddle_manager_core::{Audit, NodeChange};
use heddle_proto::v1;
use heddle_proto::v1::admin_server::Admin;
use tonic::Request;

use super::{Grpc, Reply, open, reply};
use crate::api::Action;
use crate::{Result, wire};

fn done(outcome: Result<Vec<String>>) -> Reply<v1::AdminResponse> {
    reply(outcome.map(|warnings| v1::AdminResponse { warnings }))
}

impl Grpc {
    /// A message that cannot be decoded is in the audit log too, as `action`. Its error quotes what is wrong.
    async fn change<T>(
        &self,
        action: &'static str,
        request: Request<T>,
        decode: impl FnOnce(T) -> Result<NodeChange>,
    ) -> Reply<v1::AdminResponse> {
        let (name, message) = open(request)?;
        let outcome = match decode(message) {
            Ok(change) => self.0.change_nodes(name.user(), change).await,
            Err(error) => self.0.as_admin(name.user(), Action::new(action, ""), async { Err(error) }).await,
        };
        done(outcome.map(|()| Vec::new()))
    }
}

#[tonic::async_trait]
impl Admin for Grpc {
    async fn refresh_queues(&self, request: Request<v1::RefreshQueuesRequest>) -> Reply<v1::AdminResponse> {
        done(self.0.refresh_queues(open(request)?.0.user()).await)
    }

    async fn refresh_nodes(&self, request: Request<v1::RefreshNodesRequest>) -> Reply<v1::AdminResponse> {
        let (name, request) = open(request)?;
        done(self.0.refresh_nodes(name.user(), wire::drain(request.drain)).await)
    }

    async fn refresh_node_resources(
        &self,
        request: Request<v1::RefreshNodeResourcesRequest>,
    ) -> Reply<v1::AdminResponse> {
        done(self.0.refresh_node_resources(open(request)?.0.user()).await)
    }

    async fn decommission(&self, request: Request<v1::DecommissionRequest>) -> Reply<v1::AdminResponse> {
        let decode = |it: v1::DecommissionRequest| {
            Ok(NodeChange::Decommission { target: wire::parse(&it.node)?, drain: wire::drain(it.drain) })
        };
        self.change("Decommission", request, decode).await
    }

    async fn recommission(&self, request: Request<v1::RecommissionRequest>) -> Reply<v1::AdminResponse> {
        self.change("Recommission", request, |it| Ok(NodeChange::Recommission { target: wire::parse(&it.node)? })).await
    }

    async fn resize_node(&self, request: Request<v1::ResizeNodeRequest>) -> Reply<v1::AdminResponse> {
        let decode = |v1::ResizeNodeRequest { node, size, overcommit_timeout_ms }| {
            Ok(NodeChange::Resize { target: wire::parse(&node)?, size: wire::amounts(size), overcommit_timeout_ms })
        };
        self.change("ResizeNode", request, decode).await
    }

    async fn add_labels(&self, request: Request<v1::AddLabelsRequest>) -> Reply<v1::AdminResponse> {
        let decode = |v1::AddLabelsRequest { labels }| {
            Ok(NodeChange::AddLabels(labels.into_iter().map(|label| (label.name, label.exclusive)).collect()))
        };
        self.change("AddLabels", request, decode).await
    }

    async fn remove_labels(&self, request: Request<v1::RemoveLabelsRequest>) -> Reply<v1::AdminResponse> {
        self.change("RemoveLabels", request, |it| Ok(NodeChange::RemoveLabels(it.labels))).await
    }

    async fn label_nodes(&self, request: Request<v1::LabelNodesRequest>) -> Reply<v1::AdminResponse> {
        let decode = |v1::LabelNodesRequest { labels }| {
            let labels = labels.into_iter().map(|(node, label)| Ok((wire::parse(&node)?, label)));
            labels.collect::<Result<_>>().map(NodeChange::Label)
        };
        self.change("LabelNodes", request, decode).await
    }

    async fn update_attributes(&self, request: Request<v1::UpdateAttributesRequest>) -> Reply<v1::AdminResponse> {
        let decode =
            |v1::UpdateAttributesRequest { host, set, remove }| Ok(NodeChange::UpdateAttributes { host, set, remove });
        self.change("UpdateAttributes", request, decode).await
    }

    async fn audit(&self, request: Request<v1::AuditRequest>) -> Reply<v1::AuditResponse> {
        let Audit { problems, invalid_transitions } = self.0.audit_ledger(open(request)?.0.user()).await?;
        reply(Ok(v1::AuditResponse { problems, invalid_transitions }))
    }
}
