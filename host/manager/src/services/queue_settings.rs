//! The `QueueSettings` service.

use heddle_proto::v1::queue_settings_server::QueueSettings;
use heddle_proto::v1::{self, Reason};
use tonic::{Request, Response, Status};

use super::Reply;
use crate::Handle;
use crate::event_loop::{Lane, State};

fn describe(State { cluster, policies, .. }: &mut State) -> Result<v1::QueueSettingsResponse, heddle_core::Error> {
    let (version, settings) = (cluster.amendments().version, policies.amendable_settings()?);
    Ok(v1::QueueSettingsResponse { version, settings, warnings: Vec::new() })
}

impl Handle {
    async fn amend(self, request: v1::ChangeQueueSettingsRequest) -> Result<v1::QueueSettingsResponse, Status> {
        let v1::ChangeQueueSettingsRequest { set, unset, reset, version, only_check } = request;
        let changes = unset.into_iter().map(|key| (key, None)).chain(set.into_iter().map(|(key, it)| (key, Some(it))));
        let _alone = self.0.rebuilding.lock().await;
        let config = self.folder_config().await?;
        let begin = move |State { cluster, policies, .. }: &mut State| {
            let amendments = cluster.amendments().with(version, reset, changes.collect())?;
            policies.amend(cluster, config, amendments, only_check)
        };
        let outcome = self.rebuild(self.run(Lane::Normal, begin).await?).await?;
        let warnings = outcome.map_err(|refused| Reason::BadConfig.status(refused.to_string()))?;
        let described = self.run_durably(Lane::Normal, describe).await?;
        Ok(v1::QueueSettingsResponse { warnings: warnings.iter().map(ToString::to_string).collect(), ..described })
    }
}

#[tonic::async_trait]
impl QueueSettings for Handle {
    async fn get_queue_settings(
        &self,
        request: Request<v1::GetQueueSettingsRequest>,
    ) -> Reply<v1::QueueSettingsResponse> {
        let (caller, _) = self.open(request).await?;
        // A change by REST begins with this call, so here is where a stranger's attempt is seen.
        let user = caller.user.clone();
        if let Err(refusal) = self.run(Lane::Normal, move |state| state.cluster.check_admin(&caller)).await {
            return self.0.audit.begin(&user, "GetQueueSettings", String::new()).end(Err(refusal));
        }
        self.run_with_scheduler(describe).await.map(Response::new)
    }

    async fn change_queue_settings(
        &self,
        request: Request<v1::ChangeQueueSettingsRequest>,
    ) -> Reply<v1::QueueSettingsResponse> {
        self.as_admin(request, |request| async move {
            // A task of its own, since a rebuild must run to its end even if the caller goes away.
            let amended = tokio::spawn(self.clone().amend(request)).await;
            amended.map_err(|cause| Status::internal(cause.to_string()))?.map(Response::new)
        })
        .await
    }
}
