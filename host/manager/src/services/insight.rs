//! The answers to `Explain` and `GetUsage`.

use heddle_core::{AppId, Caller};
use heddle_proto::v1::get_usage_request::Grouping;
use heddle_proto::v1::{self, Reason};
use tonic::Status;

use super::queries::MAX_PAST_ENTRIES;
use crate::event_loop::{Lane, State};
use crate::{Handle, explanation, usage, wire};

impl Handle {
    pub(super) async fn explanation(&self, caller: Caller, id: AppId) -> Result<v1::Explanation, Status> {
        self.check_view(&caller, id).await?;
        let look = move |State { cluster, policies, .. }: &mut State| {
            let waiting = cluster.why_waiting(policies, id);
            Ok((waiting, cluster.app(id).map(|report| wire::application(&cluster.settings().resources, &report))))
        };
        let app = match self.run(Lane::Normal, look).await? {
            (Some(waiting), _) => return Ok(explanation::message(waiting)),
            (None, Ok(app)) => app,
            (None, Err(missing)) => self.past_application(caller, id, wire::status(missing)).await?,
        };
        let mut containers = Vec::new();
        if explanation::gave_up(&app) {
            // Without a history there is still the AM's word.
            containers = self.0.history.containers(id, MAX_PAST_ENTRIES).await.unwrap_or_default();
        }
        Ok(explanation::explain(&app, &containers))
    }

    pub(super) async fn usage(
        &self,
        caller: Caller,
        request: v1::GetUsageRequest,
    ) -> Result<v1::GetUsageResponse, Status> {
        check(&request).map_err(|cause| Reason::Invalid.status(cause))?;
        if !self.0.history.is_kept() {
            let message = "usage is kept in the history, and this manager keeps none; see heddle.history.enabled";
            return Err(Reason::WrongState.status(message));
        }
        self.record_usage().await?;
        let sums = self.0.history.usage(usage::Sums::new(request)).await?;
        let mut owners = sums.owners();
        let visible = move |State { cluster, .. }: &mut State| {
            owners.retain(|(user, queue)| cluster.may_view(&caller, user, queue, ""));
            Ok(owners)
        };
        let owners = self.run(Lane::Normal, visible).await?;
        Ok(sums.finish(&owners))
    }

    /// Gives the history what has been granted up to now, ahead of the next interval.
    pub(crate) async fn record_usage(&self) -> Result<(), Status> {
        self.run(Lane::Normal, |State { cluster, history, .. }| {
            cluster.bill_all();
            cluster.take_past().into_iter().for_each(|past| history.add(past));
            Ok(())
        })
        .await
    }
}

fn check(request: &v1::GetUsageRequest) -> Result<(), String> {
    if Grouping::try_from(request.by).is_err() {
        Err(format!("{} is no grouping that the manager knows", request.by))
    } else if request.until != 0 && request.until <= request.since {
        Err("the period must begin before it ends".into())
    } else if request.limit > usage::MAX_ROWS {
        Err(format!("the limit is {} rows, and may be at most {}", request.limit, usage::MAX_ROWS))
    } else {
        Ok(())
    }
}
