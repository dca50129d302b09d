//! Owns the calls that show what the node runs, and its containers' logs.

use std::collections::HashMap;
use std::ops::Range;

use heddle_core::{AppId, ContainerId};
use heddle_proto::v1;
use heddle_proto::v1::node_status::{Application, Container};
use tokio_stream::wrappers::ReceiverStream;

use super::{Caller, Error, Handle, Result};
use crate::blocking;
use crate::logs::{Folders, LogError, LogStream};

impl Handle {
    /// With only what the caller may see.
    pub async fn node_status(&self, caller: Caller<'_>) -> v1::NodeStatus {
        let api = &self.0;
        let (apps, statuses, survivors) = {
            let ledger = api.ledger.lock();
            (Vec::from_iter(ledger.applications()), ledger.report(true), ledger.survivors())
        };
        let mut sizes: HashMap<_, _> = survivors.into_iter().map(|it| (it.container_id, it.size)).collect();
        let mut containers = HashMap::<_, Vec<_>>::new();
        for v1::ContainerStatus { container_id: id, mut exit } in statuses {
            let app = id.parse::<ContainerId>().expect("the ledger has written it").attempt.app;
            // They may quote the end of a log.
            if exit.is_some() && !self.may_read(caller, app).await.unwrap_or(false) {
                exit.iter_mut().for_each(|exit| exit.diagnostics.clear());
            }
            let size = sizes.remove(&id).flatten().filter(|_| exit.is_none());
            containers.entry(app).or_default().push(Container { id, size, exit });
        }
        let mut listed = Vec::new();
        for app in apps {
            if self.is_listed(caller, app).await {
                listed.push(app);
            }
        }
        let applications = listed.into_iter().filter_map(|app| api.applications.get(app)).map(|app| Application {
            id: app.id.to_string(),
            user: app.user.clone(),
            containers: containers.remove(&app.id).unwrap_or_default(),
        });
        v1::NodeStatus {
            id: api.id.to_string(),
            version: env!("CARGO_PKG_VERSION").into(),
            started: api.started,
            size: Some(api.size.clone()),
            unhealthy: api.facts.get().unhealthy(),
            applications: applications.collect(),
        }
    }

    pub async fn list_logs(&self, caller: Caller<'_>, id: ContainerId) -> Result<Vec<v1::LogFile>> {
        self.check_reader(caller, id).await?;
        let mut folders = Folders::new(self.0.disks.log_dirs(id));
        let files = blocking(move || folders.list().whole()).await.map_err(LogError::Unreadable)?.into_iter();
        let files =
            Vec::from_iter(files.map(|it| v1::LogFile { name: it.name, size: it.length, modified: it.modified_ms }));
        if files.is_empty() {
            self.0.ledger.lock().status(id)?;
        }
        Ok(files)
    }

    /// Those bytes of one log that are in `range`.
    pub async fn read_log(
        &self,
        caller: Caller<'_>,
        id: ContainerId,
        name: &str,
        range: Range<u64>,
    ) -> Result<LogStream> {
        self.check_reader(caller, id).await?;
        let mut folders = Folders::new(self.0.disks.log_dirs(id));
        let listing = blocking(move || folders.list()).await;
        let Some(file) = listing.files.iter().find(|file| file.name == name).cloned() else {
            listing.whole().map_err(LogError::Unreadable)?;
            return Err(LogError::NoSuchLog { container: id, name: name.into() }.into());
        };
        let range = range.start..range.end.min(file.length);
        Ok(self.0.log_streams.stream_part(id, file, range))
    }

    /// All the logs of one container, or of all that `app` has had here. With `follow`, it goes on until those that are
    /// running have ended.
    pub async fn read_logs(
        &self,
        caller: Caller<'_>,
        app: AppId,
        container: Option<ContainerId>,
        follow: bool,
    ) -> Result<LogStream> {
        match container {
            Some(container) if container.attempt.app != app => return Err(Error::OtherApplication { container, app }),
            Some(id) => self.check_reader(caller, id).await?,
            None if self.may_read(caller, app).await? => {}
            None => return Ok(ReceiverStream::new(tokio::sync::mpsc::channel(1).1)),
        }
        Ok(self.0.log_streams.clone().stream(app, container, follow).await?)
    }
}
