//! Owns the `Containers` service. It reads requests and writes replies; the rules are elsewhere.

use std::str::FromStr;
use std::sync::Arc;

use heddle_core::{AppId, BadId, ContainerId};
use heddle_proto::v1::containers_server::{Containers, ContainersServer};
use heddle_proto::v1::inspection_server::InspectionServer;
use heddle_proto::v1::timeline_server::TimelineServer;
use heddle_proto::v1::{self, Reason};
use heddle_transport::{MAX_MESSAGE_BYTES, Services, token};
use tokio_stream::wrappers::ReceiverStream;
use tonic::service::Routes;
use tonic::{Request, Response, Status};

use crate::launch::Launch;
use crate::node::Node;
use crate::{Handle, logs};

pub fn routes(node: Arc<Node>) -> Routes {
    let agent = Handle(node);
    let containers = ContainersServer::new(agent.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
    Services::default()
        .add_service(containers.max_encoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(TimelineServer::new(agent.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(InspectionServer::new(agent.clone()))
        .into_routes(agent)
}

#[tonic::async_trait]
impl Containers for Handle {
    type ReadLogsStream = ReceiverStream<Result<v1::LogChunk, Status>>;

    async fn start(&self, request: Request<v1::StartRequest>) -> Result<Response<v1::ContainerStatus>, Status> {
        let node_token = token(&request)?;
        let v1::StartRequest { container_token, launch } = request.into_inner();
        let container_token =
            container_token.ok_or_else(|| Reason::InvalidToken.status("container_token is missing"))?;
        Ok(Response::new(self.0.start(&node_token, &container_token, Launch::check(launch, None)?).await?))
    }

    async fn stop(&self, request: Request<v1::StopRequest>) -> Result<Response<v1::ContainerStatus>, Status> {
        let id = parse("container_id", &request.get_ref().container_id)?;
        Ok(Response::new(self.0.stop(&token(&request)?, id).await?))
    }

    async fn get_status(
        &self,
        request: Request<v1::GetStatusRequest>,
    ) -> Result<Response<v1::ContainerStatus>, Status> {
        let id = parse("container_id", &request.get_ref().container_id)?;
        Ok(Response::new(self.0.status(&token(&request)?, id).await?))
    }

    async fn read_logs(&self, request: Request<v1::ReadLogsRequest>) -> Result<Response<Self::ReadLogsStream>, Status> {
        let v1::ReadLogsRequest { application_id, container_id, follow } = request.get_ref().clone();
        let app: AppId = parse("application_id", &application_id)?;
        let container =
            (!container_id.is_empty()).then(|| parse::<ContainerId>("container_id", &container_id)).transpose()?;
        if let Some(id) = container.filter(|id| id.attempt.app != app) {
            return Err(Reason::InvalidContainer.status(format!("{id} does not belong to {app}")));
        }
        match container {
            Some(id) => self.check_reader(&request, id).await?,
            None if self.may_read(&request, app).await? => {}
            None => return Ok(Response::new(ReceiverStream::new(tokio::sync::mpsc::channel(1).1))),
        }
        Ok(Response::new(logs::stream(self.0.clone(), app, container, follow).await?))
    }
}

pub fn parse<T: FromStr<Err = BadId>>(field: &str, text: &str) -> Result<T, Status> {
    text.parse().map_err(|cause| Reason::Invalid.status(format!("{field}: {cause}")))
}
