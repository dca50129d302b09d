//! Owns the agent's gRPC services. Each method decodes a request, calls the [`Handle`], and encodes the answer.

use std::str::FromStr;

use futures_util::stream::{BoxStream, StreamExt, TryStreamExt};
use heddle_core::BadId;
use heddle_proto::TOKEN_KEY;
use heddle_proto::v1::containers_server::{Containers, ContainersServer};
use heddle_proto::v1::inspection_server::{Inspection, InspectionServer};
use heddle_proto::v1::timeline_server::{Timeline, TimelineServer};
use heddle_proto::v1::{self, Reason};
use heddle_transport::{MAX_MESSAGE_BYTES, Services, token};
use tonic::service::Routes;
use tonic::{Request, Response, Status};

use super::{Caller, Error, Handle};
use crate::logs::{LogError, LogStream};

type Reply<T> = Result<Response<T>, Status>;
type Chunks = BoxStream<'static, Result<v1::LogChunk, Status>>;

pub fn routes(agent: Handle) -> Routes {
    let grpc = Grpc(agent.clone());
    let containers = ContainersServer::new(grpc.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
    Services::default()
        .add_service(containers.max_encoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(TimelineServer::new(grpc.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(InspectionServer::new(grpc))
        .into_routes(agent)
}

#[derive(Clone)]
struct Grpc(Handle);

fn status(error: Error) -> Status {
    match &error {
        Error::Logs(cause) if cause.is_loss() => Status::data_loss(error.to_string()),
        Error::Logs(LogError::CallerGone) => Status::cancelled(error.to_string()),
        _ => error.reason().status(error.to_string()),
    }
}

fn reply<T>(answer: Result<T, Error>) -> Reply<T> {
    answer.map(Response::new).map_err(status)
}

fn chunks(stream: LogStream) -> Chunks {
    stream.map_err(|cause| status(cause.into())).boxed()
}

fn parse<T: FromStr<Err = BadId>>(field: &str, text: &str) -> Result<T, Status> {
    text.parse().map_err(|cause| Reason::Invalid.status(format!("{field}: {cause}")))
}

/// What a request's metadata says of its caller, once the gate has passed it.
enum Credentials {
    Token(v1::Token),
    User(String),
    None,
}

impl Credentials {
    fn of<T>(request: &Request<T>) -> Result<Credentials, Status> {
        if request.metadata().contains_key(TOKEN_KEY) {
            return token(request).map(Credentials::Token);
        }
        Ok(heddle_transport::user(request).map_or(Credentials::None, Credentials::User))
    }

    fn caller(&self) -> Caller<'_> {
        match self {
            Credentials::Token(token) => Caller::Master(token),
            Credentials::User(name) => Caller::User(name),
            Credentials::None => Caller::Nameless,
        }
    }
}

#[tonic::async_trait]
impl Containers for Grpc {
    type ReadLogsStream = Chunks;

    async fn start(&self, request: Request<v1::StartRequest>) -> Reply<v1::ContainerStatus> {
        let node_token = token(&request)?;
        let v1::StartRequest { container_token, launch } = request.into_inner();
        let container_token =
            container_token.ok_or_else(|| Reason::InvalidToken.status("container_token is missing"))?;
        reply(self.0.start(&node_token, &container_token, launch.unwrap_or_default()).await)
    }

    async fn stop(&self, request: Request<v1::StopRequest>) -> Reply<v1::ContainerStatus> {
        let id = parse("container_id", &request.get_ref().container_id)?;
        reply(self.0.stop(&token(&request)?, id).await)
    }

    async fn get_status(&self, request: Request<v1::GetStatusRequest>) -> Reply<v1::ContainerStatus> {
        let id = parse("container_id", &request.get_ref().container_id)?;
        reply(self.0.status(&token(&request)?, id).await)
    }

    async fn read_logs(&self, request: Request<v1::ReadLogsRequest>) -> Reply<Chunks> {
        let v1::ReadLogsRequest { application_id, container_id, follow } = request.get_ref();
        let app = parse("application_id", application_id)?;
        let container = (!container_id.is_empty()).then(|| parse("container_id", container_id)).transpose()?;
        let credentials = Credentials::of(&request)?;
        reply(self.0.read_logs(credentials.caller(), app, container, *follow).await.map(chunks))
    }
}

#[tonic::async_trait]
impl Inspection for Grpc {
    type ReadLogStream = Chunks;

    async fn get_node(&self, request: Request<v1::GetNodeRequest>) -> Reply<v1::NodeStatus> {
        // A token that cannot be read hides what needs one, as one that cannot be verified does.
        let credentials = Credentials::of(&request).unwrap_or_else(|_| Credentials::Token(v1::Token::default()));
        Ok(Response::new(self.0.node_status(credentials.caller()).await))
    }

    async fn list_logs(&self, request: Request<v1::ListLogsRequest>) -> Reply<v1::ListLogsResponse> {
        let id = parse("container_id", &request.get_ref().container_id)?;
        let credentials = Credentials::of(&request)?;
        reply(self.0.list_logs(credentials.caller(), id).await.map(|files| v1::ListLogsResponse { files }))
    }

    async fn read_log(&self, request: Request<v1::ReadLogRequest>) -> Reply<Chunks> {
        let v1::ReadLogRequest { container_id, file, start, end } = request.get_ref();
        let (id, credentials) = (parse("container_id", container_id)?, Credentials::of(&request)?);
        reply(self.0.read_log(credentials.caller(), id, file, *start..*end).await.map(chunks))
    }
}

#[tonic::async_trait]
impl Timeline for Grpc {
    async fn publish(&self, request: Request<v1::PublishRequest>) -> Reply<v1::PublishResponse> {
        let (token, id) = (token(&request)?, parse("container_id", &request.get_ref().container_id)?);
        reply(self.0.publish(&token, id, request.into_inner().events).await.map(|()| v1::PublishResponse {}))
    }
}
