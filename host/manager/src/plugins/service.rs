//! The `Plugins` service.

use heddle_proto::v1;
use heddle_proto::v1::plugins_server::Plugins;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status};

use crate::Handle;
use crate::event_loop::Lane;

type Stream<T> = ReceiverStream<Result<T, Status>>;
type Reply<T> = Result<Response<T>, Status>;

impl Handle {
    /// Runs an admin's change in a task of its own, since it must reach its end even if the caller goes away.
    async fn in_background<T, F>(
        &self,
        request: Request<T>,
        change: impl FnOnce(Handle, String, T) -> F,
    ) -> Reply<Stream<v1::PluginChange>>
    where
        F: Future<Output = Result<v1::PluginChange, Status>> + Send + 'static,
    {
        let (user, message) = self.admin_and_message(request).await?;
        let (change, (sender, outcome)) = (change(self.clone(), user.clone(), message), mpsc::channel(1));
        let handle = self.clone();
        tokio::spawn(async move {
            let mut entry = handle.0.audit.begin(&user, action::<T>(), String::new());
            let changed = change.await.inspect(|change| entry.subject = format!("{change:?}"));
            sender.send(entry.end(changed)).await
        });
        Ok(Response::new(ReceiverStream::new(outcome)))
    }

    async fn admin_and_message<T>(&self, request: Request<T>) -> Result<(String, T), Status> {
        let (caller, message) = self.open(request).await?;
        let user = caller.user.clone();
        match self.run(Lane::Normal, move |state| state.cluster.check_admin(&caller)).await {
            Ok(()) => Ok((user, message)),
            Err(refusal) => self.0.audit.begin(&user, action::<T>(), "a plugin".into()).end(Err(refusal)),
        }
    }
}

/// The method whose request is a `T`, for the audit log.
fn action<T>() -> &'static str {
    std::any::type_name::<T>().rsplit(':').next().unwrap_or_default().trim_end_matches("Request")
}

#[tonic::async_trait]
impl Plugins for Handle {
    type InstallStream = Stream<v1::PluginChange>;
    type RollbackStream = Stream<v1::PluginChange>;
    type RemoveStream = Stream<v1::PluginChange>;
    type ShadowStream = Stream<v1::ShadowReport>;

    async fn install(&self, request: Request<v1::InstallRequest>) -> Reply<Self::InstallStream> {
        self.in_background(request, |handle, user, it| async move { handle.install_plugin(user, it).await }).await
    }

    async fn rollback(&self, request: Request<v1::RollbackRequest>) -> Reply<Self::RollbackStream> {
        self.in_background(request, |handle, _, it| async move { handle.roll_back_plugin(it).await }).await
    }

    async fn remove(&self, request: Request<v1::RemoveRequest>) -> Reply<Self::RemoveStream> {
        self.in_background(request, |handle, _, it| async move { handle.remove_plugin(it).await }).await
    }

    async fn history(&self, request: Request<v1::HistoryRequest>) -> Reply<v1::HistoryResponse> {
        self.open(request).await?;
        // Only the active manager's catalog is current.
        self.run(Lane::Normal, |_| Ok(())).await?;
        let catalog = self.0.catalog.get();
        let plugins = catalog.plugins.iter().map(|((kind, name), it)| it.message(kind.to_string(), name.clone()));
        Ok(Response::new(v1::HistoryResponse { plugins: plugins.collect() }))
    }

    async fn shadow(&self, request: Request<v1::ShadowRequest>) -> Reply<Self::ShadowStream> {
        let (_, request) = self.admin_and_message(request).await?;
        let (handle, (sender, reports)) = (self.clone(), mpsc::channel(1));
        tokio::spawn(async move {
            if let Err(refusal) = handle.start_shadow(request, sender.clone()).await {
                let _ = sender.send(Err(refusal)).await;
            }
        });
        Ok(Response::new(ReceiverStream::new(reports)))
    }
}
