//! Submitting an application.

use heddle_proto::v1;
use heddle_proto::v1::applications_server::Applications;
use heddle_proto::v1::cluster_server::Cluster;

use super::Clients;
use crate::exception::Thrown;
use crate::pass::Pass;
use crate::records::{self, ANYWHERE, Id, launch, resource};
use crate::{Result, yarn};

impl Clients {
    pub(super) async fn new_application(&self, pass: &Pass) -> Result<yarn::NewApplication> {
        let cluster = self.manager.get_cluster(pass.on(Default::default())).await?.into_inner();
        let id = Applications::new_application(&self.manager, pass.on(Default::default())).await?.into_inner();
        Ok(yarn::NewApplication { id: Id::read(&id.application_id), max_allocation: resource(cluster.max_allocation) })
    }

    pub(super) async fn submit(&self, pass: &Pass, request: yarn::SubmitRequest) -> Result<yarn::Empty> {
        let submission = request.submission;
        let id =
            submission.id.ok_or_else(|| Thrown::yarn("the submission has no id; get one with getNewApplication"))?;
        let acls = Some(records::native_acls(&submission.master.acls));
        let master = || self.master(submission.master, submission.master_size, submission.master_requests);
        let request = v1::SubmitRequest {
            application_id: id.text(),
            name: submission.name,
            kind: submission.r#type,
            queue: submission.queue,
            priority: submission.priority.map(|priority| priority.value),
            tags: submission.tags,
            lifetime_s: submission.timeouts.last().and_then(|timeout| timeout.seconds.try_into().ok()),
            master: (!submission.unmanaged).then(master).transpose()?,
            partition: submission.label,
            max_attempts: submission.max_attempts.max(0) as u32,
            failures_validity_ms: submission.failures_validity_ms.max(0) as u64,
            keep_containers: submission.keep_containers,
            keep_tokens: !submission.cancel_tokens,
            acls,
            reservation_id: submission.reservation.as_ref().map(Id::text).unwrap_or_default(),
        };
        self.manager.submit(pass.on(request)).await?;
        Ok(yarn::Empty {})
    }

    fn master(
        &self,
        context: yarn::LaunchContext,
        size: Option<yarn::Resource>,
        mut requests: Vec<yarn::ResourceRequest>,
    ) -> Result<v1::submit_request::Master> {
        if requests.len() > 1 && requests.iter().any(|request| !request.relax_locality) {
            return Err(Thrown::not_supported("AMs that must run on certain hosts or racks"));
        }
        requests.retain(|request| request.place == ANYWHERE || request.place.is_empty());
        let (size, partition) = requests.pop().map_or((size, None), |request| (Some(request.size), request.label));
        let size = size.ok_or_else(|| Thrown::invalid_resource("the submission gives no size for its AM"))?;
        let (size, launch) = (Some(self.units.container(size)?), Some(launch::native(context)));
        Ok(v1::submit_request::Master { size, launch, partition })
    }
}
