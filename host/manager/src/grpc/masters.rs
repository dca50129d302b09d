//! The `Masters` service.

use heddle_core::{Answer, Grant};
use heddle_proto::v1;
use heddle_proto::v1::masters_server::Masters;
use tonic::{Request, Response, Status};

use super::tether::Tether;
use super::{Grpc, Reply};
use crate::{ProvedMaster, wire};

impl Grpc {
    fn open_as_master<T>(&self, request: Request<T>) -> Result<(ProvedMaster, T), Status> {
        Ok((self.0.prove_master(&heddle_transport::token(&request)?)?, request.into_inner()))
    }

    /// With no tokens.
    fn grant(&self, grant: &Grant) -> v1::Grant {
        v1::Grant {
            container_id: grant.id.to_string(),
            node_id: grant.node.to_string(),
            size: Some(wire::resources(self.0.types(), &grant.size)),
            priority: grant.priority,
            request_id: grant.request_id,
            version: grant.version,
            token: None,
            node_token: None,
            http_port: grant.http_port.into(),
            grew: grant.grew,
            opportunistic: grant.opportunistic,
            tags: grant.tags.clone(),
        }
    }

    fn answer(&self, master: ProvedMaster, answer: &Answer) -> v1::AllocateResponse {
        let mint = self.0.mint();
        let with_tokens = |grant: &Grant| v1::Grant {
            token: Some(mint.container(self.0.types(), &answer.user, grant)),
            node_token: Some(mint.node(master.attempt(), &answer.user, grant)),
            ..self.grant(grant)
        };
        let completed = answer.completed.iter().map(|(id, exit)| v1::ContainerStatus {
            container_id: id.to_string(),
            exit: Some(v1::Exit { status: exit.status, diagnostics: exit.diagnostics.clone() }),
        });
        let resize_errors = answer.resize_errors.iter().map(|error| v1::allocate_response::ResizeError {
            container_id: error.id.to_string(),
            reason: error.reason.into(),
            current_version: error.current_version,
        });
        let rejected = answer.rejected.iter().map(|it| v1::allocate_response::Rejection {
            priority: it.priority,
            request_id: it.request_id,
            reason: it.reason.clone(),
        });
        v1::AllocateResponse {
            rejected: rejected.collect(),
            amendments: answer.amended.iter().map(ToString::to_string).collect(),
            response_id: answer.response_id,
            granted: answer.granted.iter().map(with_tokens).collect(),
            completed: completed.collect(),
            resized: answer.resized.iter().map(with_tokens).collect(),
            resize_errors: resize_errors.collect(),
            headroom: Some(wire::resources(self.0.types(), &answer.headroom)),
            updated_nodes: answer.updated_nodes.iter().map(|node| wire::node(self.0.types(), node.clone())).collect(),
            node_count: answer.node_count,
            to_be_preempted: answer.to_be_preempted.iter().map(ToString::to_string).collect(),
            master_token: mint.newer_master(master),
        }
    }
}

#[tonic::async_trait]
impl Masters for Grpc {
    type TetherStream = Tether;

    async fn register(&self, request: Request<v1::RegisterMasterRequest>) -> Reply<v1::RegisterMasterResponse> {
        let (master, request) = self.open_as_master(request)?;
        let registered = *self.0.register_master(master, wire::master_registration(request)?).await?;
        let (attempt, mint) = (master.attempt(), self.0.mint());
        let reachable = |grant: &Grant| v1::Grant {
            node_token: Some(mint.node(attempt, &registered.user, grant)),
            ..self.grant(grant)
        };
        Ok(Response::new(v1::RegisterMasterResponse {
            application_id: attempt.app.to_string(),
            attempt_id: attempt.to_string(),
            max_allocation: Some(wire::resources(self.0.types(), &registered.max_allocation)),
            kept: registered.kept.iter().map(reachable).collect(),
            own: registered.own.as_ref().map(reachable),
            queue: registered.queue,
            acls: Some(v1::Acls { view: registered.acls.view, modify: registered.acls.modify }),
        }))
    }

    async fn allocate(&self, request: Request<v1::AllocateRequest>) -> Reply<v1::AllocateResponse> {
        let (master, request) = self.open_as_master(request)?;
        let wait_ms = request.wait_ms.into();
        let answer = self.0.allocate(master, wire::allocate(request)?, wait_ms).await?;
        Ok(Response::new(self.answer(master, &answer)))
    }

    async fn finish(&self, request: Request<v1::FinishRequest>) -> Reply<v1::FinishResponse> {
        let (master, request) = self.open_as_master(request)?;
        self.0.finish_attempt(master, wire::unregistration(request)).await?;
        Ok(Response::new(v1::FinishResponse {}))
    }

    async fn tether(&self, request: Request<v1::TetherRequest>) -> Reply<Tether> {
        let (master, _) = self.open_as_master(request)?;
        Ok(Response::new(Tether::tie(&self.0, master.attempt()).await?))
    }
}
