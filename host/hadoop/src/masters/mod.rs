//! `ApplicationMasterProtocol`.

mod asks;
mod constraints;
mod session;

use std::collections::BTreeMap;

use heddle_core::machine::NodeState;
use heddle_core::{
    Allocate, Answer, Endpoint, FinalStatus, Grant, NodeReport, Reclass, Resize, ResizeError, Unregistration,
};
use heddle_ipc::{Call, Exception, Identity, Method, Reply, Service};
use heddle_manager::{Handle, MasterRegistration, Mint, ProvedMaster, wire};
use heddle_proto::v1;
use heddle_security::Protocol;

use self::session::Session;
use crate::exception::{Thrown, answer};
use crate::pass::{authorize_holder, token_of};
use crate::records::{self, CONTAINER_TOKEN, MASTER_TOKEN, NODE_TOKEN, Units, alike, nodes};
use crate::yarn::allocate_response::{UpdateError, Updated};
use crate::yarn::node_report::Update;
use crate::yarn::register_master_response::Scheduled;
use crate::yarn::{self, UpdateKind};
use crate::{Result, protocol};

pub struct Masters {
    pub manager: Handle,
    pub units: Units,
}

impl Service for Masters {
    const PROTOCOL: &str = protocol::MASTER;
    const METHOD: Method = Method::Token;
    type Session = Session;

    async fn password(&self, identifier: Vec<u8>) -> std::result::Result<Vec<u8>, Exception> {
        Ok(self.manager.master_token(identifier).map_err(Thrown::from)?.password)
    }

    fn open(&self, caller: Identity) -> std::result::Result<Session, Exception> {
        Ok(Session::new(token_of(caller)))
    }

    async fn call(&self, session: &Session, method: &str, call: Call) -> std::result::Result<Reply, Exception> {
        authorize_holder(self.manager.security(), Protocol::Master, &call).await?;
        match method {
            "allocate" => answer(call, |request| self.allocate(session, request)).await,
            "registerApplicationMaster" => answer(call, |request| self.register(session, request)).await,
            "finishApplicationMaster" => answer(call, |request| self.finish(session, request)).await,
            _ => call.unknown(method),
        }
    }
}

impl Masters {
    async fn register(
        &self,
        session: &Session,
        request: yarn::RegisterMasterRequest,
    ) -> Result<yarn::RegisterMasterResponse> {
        let yarn::RegisterMasterRequest { host, port, tracking_url, placement_constraints } = request;
        let constraints = constraints::by_tag(placement_constraints)?;
        // MapReduce reckons its headroom by this.
        let cpu = self.manager.counts_vcores().await?.then_some(Scheduled::Cpu);
        let master = session.prove(&self.manager)?;
        let endpoint = Endpoint { host, port: wire::port(port.max(0) as u32)?, tracking_url, ..Endpoint::default() };
        let registration = MasterRegistration { endpoint, constraints, holdings: None };
        let registered = *self.manager.register_master(master, registration).await?;
        let client_key = self.manager.security().kerberos().map(|_| self.manager.client_key(master.attempt()));
        Ok(yarn::RegisterMasterResponse {
            client_key: client_key.transpose()?.map(|key| key.secret),
            max_allocation: self.units.resource(&registered.max_allocation),
            acls: records::acls(v1::Acls { view: registered.acls.view, modify: registered.acls.modify }),
            node_tokens: node_tokens(&self.manager.mint(), master, &registered.user, registered.kept.iter()),
            kept: registered.kept.iter().map(|grant| self.container(grant, None)).collect(),
            queue: registered.queue,
            scheduled: [Scheduled::Memory].into_iter().chain(cpu).map(Into::into).collect(),
            resource_types: self.units.types(),
        })
    }

    async fn allocate(&self, session: &Session, request: yarn::AllocateRequest) -> Result<yarn::AllocateResponse> {
        let mut call = Allocate {
            response_id: request.response_id as u32,
            progress: request.progress,
            asks: asks::gather(&self.units, request.asks)?,
            release: request.release.into_iter().map(Into::into).collect(),
            avoid: request.blacklist.add,
            stop_avoiding: request.blacklist.remove,
            resizes: Vec::new(),
            reclasses: Vec::new(),
            tracking_url: request.tracking_url,
            // YARN's AMs give back a container that is smaller than they asked for, and then wait for ever.
            keeps_size: true,
        };
        for scheduling_request in request.scheduling_requests {
            call.asks.push(constraints::ask(&self.units, scheduling_request)?);
        }
        for update in &request.updates {
            let (id, version, size) =
                (update.container.into(), update.version, self.units.container(update.size.clone())?);
            match is_reclass(update) {
                true => {
                    call.reclasses.push(Reclass { id, version, opportunistic: update.kind() == UpdateKind::Demote })
                }
                false => call.resizes.push(Resize { id, version, size }),
            }
        }
        request.updates.iter().for_each(|update| session.note_update(update.container, is_reclass(update)));
        let master = session.prove(&self.manager)?;
        // It does not wait for news, since YARN's AMs hold locks while they call.
        let answer = self.manager.allocate(master, call, 0).await?;
        Ok(self.answer(session, master, &answer, request.updates))
    }

    fn answer(
        &self,
        session: &Session,
        master: ProvedMaster,
        answer: &Answer,
        updates: Vec<yarn::UpdateRequest>,
    ) -> yarn::AllocateResponse {
        let mint = self.manager.mint();
        let node_tokens = {
            let mut lacks = session.lacks_node_token(answer.response_id);
            let unreachable = answer.granted.iter().filter(|grant| lacks(&grant.node, mint.node_key().id));
            node_tokens(&mint, master, &answer.user, unreachable)
        };
        let master_token = mint.newer_master(master).inspect(|token| session.renew(token));
        let container = |grant| self.container(grant, Some(mint.container(self.manager.types(), &answer.user, grant)));
        let updated = |grant| Updated { kind: update_kind(session, grant).into(), container: container(grant) };
        let completed = answer.completed.iter();
        let completed = completed
            .map(|&(id, ref exit)| records::container_status(id.into(), Some((exit.status, exit.diagnostics.clone()))));
        let victims =
            Vec::from_iter(answer.to_be_preempted.iter().map(|&id| yarn::preemption::Victim { id: id.into() }));
        yarn::AllocateResponse {
            response_id: answer.response_id,
            node_tokens,
            granted: answer.granted.iter().map(container).collect(),
            completed: completed.collect(),
            headroom: self.units.resource(&answer.headroom),
            updated_nodes: answer.updated_nodes.iter().map(|node| self.updated_node(node.clone())).collect(),
            node_count: answer.node_count,
            preemption: (!victims.is_empty())
                .then_some(yarn::Preemption { strict: yarn::preemption::Contract { containers: victims } }),
            master_token: master_token.map(|token| records::token(token, MASTER_TOKEN, String::new())),
            update_errors: update_errors(&answer.resize_errors, updates),
            updated: answer.resized.iter().map(updated).collect(),
        }
    }

    async fn finish(&self, session: &Session, request: yarn::FinishRequest) -> Result<yarn::FinishResponse> {
        let status =
            alike!(request.status(), yarn::FinalStatus => FinalStatus: Undefined Succeeded Failed Killed Ended);
        let unregistration =
            Unregistration { status, diagnostics: request.diagnostics, tracking_url: request.tracking_url };
        self.manager.finish_attempt(session.prove(&self.manager)?, unregistration).await?;
        Ok(yarn::FinishResponse { unregistered: true })
    }

    fn container(&self, grant: &Grant, token: Option<v1::Token>) -> yarn::Container {
        let execution = if grant.opportunistic { yarn::Execution::Opportunistic } else { yarn::Execution::Guaranteed };
        yarn::Container {
            execution: execution.into(),
            id: grant.id.into(),
            node_http_address: format!("{}:{}", grant.node.host, grant.http_port),
            node: (&grant.node).into(),
            size: self.units.resource(&grant.size),
            priority: yarn::Priority { value: grant.priority },
            token: token.map(|token| records::token(token, CONTAINER_TOKEN, grant.node.to_string())),
            request_id: grant.request_id,
            version: grant.version,
            allocation_tags: grant.tags.clone(),
        }
    }

    fn updated_node(&self, node: NodeReport) -> yarn::NodeReport {
        let update = match node.state {
            NodeState::Running => Update::Usable,
            NodeState::Decommissioning => Update::Decommissioning,
            _ => Update::Unusable,
        };
        yarn::NodeReport { update: Some(update.into()), ..nodes::report(&self.units, node) }
    }
}

/// One for each node of `grants`.
fn node_tokens<'a>(
    mint: &Mint,
    master: ProvedMaster,
    user: &str,
    grants: impl Iterator<Item = &'a Grant>,
) -> Vec<yarn::NodeToken> {
    let token = |grant: &Grant| yarn::NodeToken {
        node: (&grant.node).into(),
        token: records::token(mint.node(master.attempt(), user, grant), NODE_TOKEN, grant.node.to_string()),
    };
    BTreeMap::from_iter(grants.map(|grant| (&grant.node, grant))).into_values().map(token).collect()
}

fn is_reclass(update: &yarn::UpdateRequest) -> bool {
    matches!(update.kind(), UpdateKind::Promote | UpdateKind::Demote)
}

fn update_kind(session: &Session, grant: &Grant) -> UpdateKind {
    match session.was_reclassed(grant.id.into()) {
        true if grant.opportunistic => UpdateKind::Demote,
        true => UpdateKind::Promote,
        false if grant.grew => UpdateKind::Increase,
        false => UpdateKind::Decrease,
    }
}

/// A resize is refused in the reply to the call that asked for it.
fn update_errors(errors: &[ResizeError], asked: Vec<yarn::UpdateRequest>) -> Vec<UpdateError> {
    let asked: rustc_hash::FxHashMap<_, _> = asked.into_iter().map(|update| (update.container, update)).collect();
    let error = |error: &ResizeError| UpdateError {
        request: asked.get(&error.id.into()).cloned(),
        reason: error.reason.into(),
        current_version: error.current_version,
    };
    errors.iter().map(error).collect()
}
