//! `ContainerManagementProtocol`, by which AMs call an agent.

use heddle_agent::{Error, Handle};
use heddle_ipc::{Call, Exception, Identity, Method, Reply, Server, Service};
use heddle_proto::v1::{self, Reason};
use heddle_security::Protocol;
use prost::Message;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::exception::{NODE_NOT_READY, Thrown, answer};
use crate::pass::{authorize_holder, token_of};
use crate::records::{self, launch};
use crate::{Result, protocol, yarn};

/// Serves the connections that an agent's port passes on, until the agent stops. Dropping it cuts them.
pub async fn serve_agent(agent: Handle, mut connections: mpsc::Receiver<TcpStream>) {
    let security = agent.security().clone();
    let (server, mut conversations) = (Server::secured(Containers(agent), security), JoinSet::new());
    loop {
        tokio::select! {
            next = connections.recv() => match next {
                Some(stream) => drop(conversations.spawn(server.clone().converse(stream))),
                None => return,
            },
            Some(_) = conversations.join_next() => {}
        }
    }
}

struct Containers(Handle);

impl Service for Containers {
    const PROTOCOL: &str = protocol::CONTAINERS;
    const METHOD: Method = Method::Token;
    /// The AM's node token, which the agent verifies on each call.
    type Session = v1::Token;

    async fn password(&self, identifier: Vec<u8>) -> std::result::Result<Vec<u8>, Exception> {
        Ok(self.0.node_token(identifier).await.map_err(thrown)?.password)
    }

    fn open(&self, caller: Identity) -> std::result::Result<v1::Token, Exception> {
        Ok(token_of(caller))
    }

    async fn call(&self, node_token: &v1::Token, method: &str, call: Call) -> std::result::Result<Reply, Exception> {
        authorize_holder(self.0.security(), Protocol::Containers, &call).await?;
        match method {
            "startContainers" => answer(call, |request| self.start(node_token, request)).await,
            "stopContainers" => answer(call, |request| self.stop(node_token, request)).await,
            "getContainerStatuses" => answer(call, |request| self.statuses(node_token, request)).await,
            "updateContainer" | "increaseContainersResource" => {
                answer(call, |request| self.update(node_token, request)).await
            }
            "signalToContainer" => answer(call, |request| self.signal(node_token, request)).await,
            "localize"
            | "getLocalizationStatuses"
            | "reInitializeContainer"
            | "restartContainer"
            | "rollbackLastReInitialization"
            | "commitLastReInitialization" => Err(Thrown::not_supported(method).into()),
            _ => call.unknown(method),
        }
    }
}

impl Containers {
    async fn start(&self, node_token: &v1::Token, request: yarn::StartRequest) -> Result<yarn::StartResponse> {
        let mut response = yarn::StartResponse::default();
        for yarn::start_request::Start { launch: context, token } in request.containers {
            let id = named_in(&token);
            let container_token = v1::Token { identifier: token.identifier, password: token.password };
            match self.0.start(node_token, &container_token, launch::native(context)).await {
                Ok(_) => response.started.push(id),
                // Clients try a whole call again, and never a part of one.
                Err(error) if error.reason() == Reason::Unavailable && response.started.is_empty() => {
                    return Err(thrown(error));
                }
                Err(error) => response.failed.push(failure(id, error)),
            }
        }
        let entry = |(key, value)| yarn::BytesEntry { key, value };
        response.service_data = self.0.service_metadata().into_iter().map(entry).collect();
        Ok(response)
    }

    async fn stop(&self, node_token: &v1::Token, request: yarn::ContainerIds) -> Result<yarn::Outcomes> {
        let mut outcomes = yarn::Outcomes::default();
        for id in request.containers {
            match self.0.stop(node_token, id.into()).await {
                Ok(_) => outcomes.done.push(id),
                Err(error) => outcomes.failed.push(failure(id, error)),
            }
        }
        Ok(outcomes)
    }

    async fn statuses(&self, node_token: &v1::Token, request: yarn::ContainerIds) -> Result<yarn::StatusesResponse> {
        let mut response = yarn::StatusesResponse::default();
        for id in request.containers {
            match self.0.status(node_token, id.into()).await {
                Ok(status) => response.statuses.push(container_status(id, status)),
                Err(error) => response.failed.push(failure(id, error)),
            }
        }
        Ok(response)
    }

    /// An agent has each new size from the manager, so there is only to say whether the container is here.
    async fn update(&self, node_token: &v1::Token, request: yarn::UpdateContainersRequest) -> Result<yarn::Outcomes> {
        let containers = request.tokens.iter().map(named_in).collect();
        let yarn::StatusesResponse { statuses, failed } =
            self.statuses(node_token, yarn::ContainerIds { containers }).await?;
        Ok(yarn::Outcomes { done: statuses.into_iter().map(|status| status.id).collect(), failed })
    }

    async fn signal(&self, node_token: &v1::Token, request: yarn::SignalRequest) -> Result<yarn::Empty> {
        let signal = heddle_manager::wire::signal_message(records::signal(request.command()));
        self.0.signal(node_token, request.container.into(), signal).await.map_err(thrown)?;
        Ok(yarn::Empty {})
    }
}

fn container_status(id: yarn::ContainerId, status: v1::ContainerStatus) -> yarn::ContainerStatus {
    records::container_status(id, status.exit.map(|exit| (exit.status, exit.diagnostics)))
}

/// The container that a token claims to be for, or zeros. It is only for telling one outcome from another.
fn named_in(token: &yarn::Token) -> yarn::ContainerId {
    yarn::ContainerRequest::decode(&*token.identifier).unwrap_or_default().container
}

fn thrown(error: Error) -> Thrown {
    match error.reason() {
        Reason::Unavailable => Thrown::new(NODE_NOT_READY, error.to_string()),
        reason => Thrown::of(reason, error.to_string()),
    }
}

fn failure(container: yarn::ContainerId, error: Error) -> yarn::Failure {
    let Thrown(Exception { class, message, .. }) = thrown(error);
    yarn::Failure {
        container,
        exception: yarn::failure::Exception { message, trace: String::new(), class: class.into() },
    }
}
