//! The `Admin` service.

use std::fmt::Debug;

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
    /// Does `work` with the message if an admin sent it, and tells the audit log. The message must hold no secret.
    pub(crate) async fn as_admin<T: Debug, R, F: Future<Output = Reply<R>>>(
        &self,
        request: Request<T>,
        work: impl FnOnce(T) -> F,
    ) -> Reply<R> {
        let (caller, message) = self.open(request).await?;
        let text = format!("{message:?}");
        let (action, subject) = text.split_once("Request").unwrap_or((&text, ""));
        let entry = self.0.audit.begin(&caller.user, action, subject.trim_matches([' ', '{', '}']).into());
        let allowed = self.run(Lane::Normal, move |state| state.cluster.check_admin(&caller)).await;
        entry.end(match allowed {
            Ok(()) => work(message).await,
            Err(refusal) => Err(refusal),
        })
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
        self.as_admin(request, |_| async move { self.refresh_plugins().await.map(done) }).await
    }

    async fn refresh_nodes(&self, request: Request<v1::RefreshNodesRequest>) -> Reply<v1::AdminResponse> {
        self.as_admin(request, |request| async move { self.refresh_hosts(wire::drain(request.drain)).await.map(done) })
            .await
    }

    async fn decommission(&self, request: Request<v1::DecommissionRequest>) -> Reply<v1::AdminResponse> {
        self.as_admin(request, |request| async move {
            let target = wire::parse(&request.node)?;
            self.change(move |cluster| cluster.decommission(&target, wire::drain(request.drain))).await
        })
        .await
    }

    async fn recommission(&self, request: Request<v1::RecommissionRequest>) -> Reply<v1::AdminResponse> {
        self.as_admin(request, |request| async move {
            let target = wire::parse(&request.node)?;
            self.change(move |cluster| cluster.recommission(&target)).await
        })
        .await
    }

    async fn resize_node(&self, request: Request<v1::ResizeNodeRequest>) -> Reply<v1::AdminResponse> {
        self.as_admin(request, |request| async move {
            let (target, size) = (wire::parse(&request.node)?, wire::amounts(request.size));
            self.change(move |cluster| cluster.resize_node(&target, &size, request.overcommit_timeout_ms)).await
        })
        .await
    }

    async fn refresh_node_resources(
        &self,
        request: Request<v1::RefreshNodeResourcesRequest>,
    ) -> Reply<v1::AdminResponse> {
        self.as_admin(request, |_| async move { self.refresh_sizes().await.map(done) }).await
    }

    async fn add_labels(&self, request: Request<v1::AddLabelsRequest>) -> Reply<v1::AdminResponse> {
        self.as_admin(request, |request| async move {
            let labels = request.labels;
            let labels: Vec<_> = labels.into_iter().map(|label| (label.name, label.exclusive)).collect();
            self.change(move |cluster| cluster.add_labels(&labels)).await
        })
        .await
    }

    async fn remove_labels(&self, request: Request<v1::RemoveLabelsRequest>) -> Reply<v1::AdminResponse> {
        self.as_admin(request, |request| async move {
            let labels = request.labels;
            self.change(move |cluster| cluster.remove_labels(&labels)).await
        })
        .await
    }

    async fn label_nodes(&self, request: Request<v1::LabelNodesRequest>) -> Reply<v1::AdminResponse> {
        self.as_admin(request, |request| async move {
            let labels = request.labels.into_iter();
            let labels = labels.map(|(node, label)| Ok((wire::parse(&node)?, label)));
            let labels = labels.collect::<Result<Vec<_>, Status>>()?;
            self.change(move |cluster| cluster.label_nodes(&labels)).await
        })
        .await
    }

    async fn update_attributes(&self, request: Request<v1::UpdateAttributesRequest>) -> Reply<v1::AdminResponse> {
        self.as_admin(request, |request| async move {
            let v1::UpdateAttributesRequest { host, set, remove } = request;
            self.change(move |cluster| cluster.update_attributes(&host, &set, &remove)).await
        })
        .await
    }

    async fn audit(&self, request: Request<v1::AuditRequest>) -> Reply<v1::AuditResponse> {
        let (caller, _) = self.open(request).await?;
        self.run(Lane::Normal, move |state| {
            state.cluster.check_admin(&caller)?;
            let (problems, invalid_transitions) = (state.cluster.audit(), state.cluster.invalid_transitions());
            Ok(Response::new(v1::AuditResponse { problems, invalid_transitions }))
        })
        .await
    }
}
