//! The `Applications` service.

use heddle_core::machine::AttemptState;
use heddle_core::{AppId, AppReport, AttemptId, Caller, ContainerId, Error, QueueTree};
use heddle_proto::v1;
use heddle_proto::v1::applications_server::Applications;
use tonic::{Request, Response, Status};

use super::Reply;
use crate::durable::Barrier;
use crate::event_loop::{Lane, State};
use crate::handle::stored;
use crate::{Handle, wire};

impl Handle {
    /// Runs a command, and replies with the application that it gives once that is stored.
    async fn command(
        &self,
        caller: Caller,
        command: impl FnOnce(&mut State, &Caller) -> Result<AppId, Error> + Clone + Send + 'static,
    ) -> Reply<v1::Application> {
        let (application, barrier) = self.describe(caller, command).await?;
        stored(barrier).await.map(|()| Response::new(application))
    }

    async fn describe(
        &self,
        caller: Caller,
        command: impl FnOnce(&mut State, &Caller) -> Result<AppId, Error> + Clone + Send + 'static,
    ) -> Result<(v1::Application, Barrier), Status> {
        let (mut application, unregistered, barrier) = self
            .run_with_scheduler(move |state| {
                let id = command(state, &caller)?;
                let waiting = state.cluster.why_waiting(&mut state.policies, id).unwrap_or_default();
                let report = state.cluster.app(id)?;
                let is_own_master = report.record.facts.unmanaged && report.record.facts.user == caller.user;
                let attempt = report.record.attempts.back().filter(|attempt| attempt.state == AttemptState::Launched);
                let application = wire::application(&state.cluster.settings().resources, &report);
                Ok((
                    v1::Application { waiting, ..application },
                    attempt.filter(|_| is_own_master).map(|own| own.id),
                    state.progress.barrier(&state.cluster),
                ))
            })
            .await?;
        application.master_token = unregistered.map(|attempt| self.0.keys.mint().master(attempt));
        Ok((application, barrier))
    }
}

fn matches(filter: &v1::ListApplicationsRequest, report: &AppReport) -> bool {
    let facts = &report.record.facts;
    let has_tag = |wanted: &String| facts.tags.iter().any(|tag| tag.eq_ignore_ascii_case(wanted));
    (filter.states.is_empty() || filter.states.contains(&wire::app_state(report.record.state).into()))
        && (filter.user.is_empty() || filter.user == facts.user)
        && (filter.queue.is_empty() || QueueTree::is_named(&facts.queue, &filter.queue))
        && (filter.tags.is_empty() || filter.tags.iter().any(has_tag))
}

#[tonic::async_trait]
impl Applications for Handle {
    async fn new_application(&self, _: Request<v1::NewApplicationRequest>) -> Reply<v1::NewApplicationResponse> {
        let id = self.run(Lane::Normal, |state| Ok(state.cluster.new_app_id())).await?;
        Ok(Response::new(v1::NewApplicationResponse { application_id: id.to_string() }))
    }

    async fn submit(&self, request: Request<v1::SubmitRequest>) -> Reply<v1::Application> {
        let (caller, request) = self.open(request).await?;
        let submission = wire::submission(request)?;
        self.command(caller, |state, caller| state.cluster.submit(&mut state.policies, caller, submission)).await
    }

    async fn get_application(&self, request: Request<v1::GetApplicationRequest>) -> Reply<v1::Application> {
        let (caller, request) = self.open(request).await?;
        let id = wire::parse(&request.application_id)?;
        let (application, barrier) = self.describe(caller, move |_, _| Ok(id)).await?;
        // Callers act on these, so a restart should not undo them. A failed store does not stop a query, though.
        if application.finished != 0 || application.master_token.is_some() {
            let _ = stored(barrier).await;
        }
        Ok(Response::new(application))
    }

    async fn list_applications(
        &self,
        request: Request<v1::ListApplicationsRequest>,
    ) -> Reply<v1::ListApplicationsResponse> {
        let filter = request.into_inner();
        wire::check_filter_length(filter.states.len() + filter.tags.len())?;
        let list = move |state: &mut State| {
            let mut reports = state.cluster.apps();
            reports.retain(|report| matches(&filter, report));
            let older = if filter.limit == 0 { 0 } else { reports.len().saturating_sub(filter.limit as usize) };
            let types = &state.cluster.settings().resources;
            Ok(reports[older..].iter().map(|report| wire::listed_application(types, report)).collect())
        };
        Ok(Response::new(v1::ListApplicationsResponse { applications: self.run(Lane::Normal, list).await? }))
    }

    async fn kill(&self, request: Request<v1::KillRequest>) -> Reply<v1::Application> {
        let (caller, request) = self.open(request).await?;
        let id = wire::parse(&request.application_id)?;
        self.command(caller, move |state, caller| state.cluster.kill(caller, id, &request.message).map(|()| id)).await
    }

    async fn r#move(&self, request: Request<v1::MoveRequest>) -> Reply<v1::Application> {
        let (caller, request) = self.open(request).await?;
        let id = wire::parse(&request.application_id)?;
        self.command(caller, move |state, caller| {
            state.cluster.move_app(&mut state.policies, caller, id, &request.queue).map(|()| id)
        })
        .await
    }

    async fn set_priority(&self, request: Request<v1::SetPriorityRequest>) -> Reply<v1::Application> {
        let (caller, request) = self.open(request).await?;
        let id = wire::parse(&request.application_id)?;
        self.command(caller, move |state, caller| {
            state.cluster.set_priority(&mut state.policies, caller, id, request.priority).map(|()| id)
        })
        .await
    }

    async fn set_deadline(&self, request: Request<v1::SetDeadlineRequest>) -> Reply<v1::Application> {
        let (caller, request) = self.open(request).await?;
        let (id, deadline) = (wire::parse(&request.application_id)?, request.deadline);
        self.command(caller, move |state, caller| state.cluster.set_deadline(caller, id, deadline).map(|()| id)).await
    }

    async fn fail_attempt(&self, request: Request<v1::FailAttemptRequest>) -> Reply<v1::Application> {
        let (caller, request) = self.open(request).await?;
        let id: AttemptId = wire::parse(&request.attempt_id)?;
        self.command(caller, move |state, caller| state.cluster.fail_attempt(caller, id).map(|()| id.app)).await
    }

    async fn list_containers(&self, request: Request<v1::ListContainersRequest>) -> Reply<v1::ListContainersResponse> {
        let request = request.into_inner();
        let (app, node) = (wire::parse_optional(&request.application_id)?, wire::parse_optional(&request.node_id)?);
        let reports = self.run(Lane::Normal, move |state| state.cluster.containers(app, node.as_ref())).await?;
        let containers = reports.iter().map(|report| wire::container(self.types(), report)).collect();
        Ok(Response::new(v1::ListContainersResponse { containers }))
    }

    async fn get_container(&self, request: Request<v1::GetContainerRequest>) -> Reply<v1::Container> {
        let id = wire::parse(&request.get_ref().container_id)?;
        let report = self.run(Lane::Normal, move |state| state.cluster.container(id)).await?;
        Ok(Response::new(wire::container(self.types(), &report)))
    }

    async fn signal_container(&self, request: Request<v1::SignalContainerRequest>) -> Reply<v1::Container> {
        let (caller, request) = self.open(request).await?;
        let (id, signal): (ContainerId, _) = (wire::parse(&request.container_id)?, wire::signal(request.signal())?);
        let signal = move |state: &mut State| {
            state.cluster.signal_container(&caller, id, signal)?;
            state.cluster.container(id)
        };
        Ok(Response::new(wire::container(self.types(), &self.run(Lane::Normal, signal).await?)))
    }
}
