//! The `Plugins` service.

use heddle_proto::v1;
use heddle_proto::v1::plugins_server::Plugins;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status};

use crate::Handle;
use crate::event_loop::Lane;

type Stream<T> = ReceiverStream<Result<T, Status>>;
pub(super) type Answers<T> = mpsc::Sender<Result<T, Status>>;
type Reply<T> = Result<Response<T>, Status>;

impl Handle {
    /// Does an admin's `work` in a task of its own, since a change must reach its end even if the caller goes away.
    /// `describe` gives the audit log its subject. `work` gets the caller's name, and a way to answer.
    async fn in_background<T: Send + 'static, R: Send + 'static, F: Future<Output = Result<(), Status>> + Send>(
        &self,
        (action, describe): (&'static str, fn(&T) -> String),
        request: Request<T>,
        work: impl FnOnce(Handle, String, T, Answers<R>) -> F + Send + 'static,
    ) -> Reply<Stream<R>> {
        let (caller, message) = self.open(request).await?;
        let (handle, user, (answers, stream)) = (self.clone(), caller.user.clone(), mpsc::channel(1));
        // A refusal comes before the stream, so that a client moves on from a manager on standby.
        if let Err(refusal) = self.run(Lane::Normal, move |state| state.cluster.check_admin(&caller)).await {
            return self.0.audit.begin(&user, action, describe(&message)).end(Err(refusal));
        }
        tokio::spawn(async move {
            let entry = handle.0.audit.begin(&user, action, describe(&message));
            if let Err(refusal) = entry.end(work(handle.clone(), user, message, answers.clone()).await) {
                let _ = answers.send(Err(refusal)).await;
            }
        });
        Ok(Response::new(ReceiverStream::new(stream)))
    }
}

async fn answer<R>(answers: Answers<R>, outcome: Result<R, Status>) -> Result<(), Status> {
    let _ = answers.send(Ok(outcome?)).await;
    Ok(())
}

fn name(component: &Option<v1::Component>) -> &str {
    component.as_ref().map_or("", |component| &component.name)
}

#[tonic::async_trait]
impl Plugins for Handle {
    type InstallStream = Stream<v1::PluginChange>;
    type RollbackStream = Stream<v1::PluginChange>;
    type RemoveStream = Stream<v1::PluginChange>;
    type ShadowStream = Stream<v1::ShadowReport>;

    async fn install(&self, request: Request<v1::InstallRequest>) -> Reply<Self::InstallStream> {
        let describe = |it: &v1::InstallRequest| format!("name: {:?}, percent: {}", name(&it.component), it.percent);
        let work =
            |handle: Handle, user, it, to| async move { answer(to, handle.install_plugin(user, it).await).await };
        self.in_background(("InstallPlugin", describe), request, work).await
    }

    async fn rollback(&self, request: Request<v1::RollbackRequest>) -> Reply<Self::RollbackStream> {
        let work = |handle: Handle, _, it, to| async move { answer(to, handle.roll_back_plugin(it).await).await };
        self.in_background(("RollbackPlugin", |it: &v1::RollbackRequest| format!("name: {:?}", it.name)), request, work)
            .await
    }

    async fn remove(&self, request: Request<v1::RemoveRequest>) -> Reply<Self::RemoveStream> {
        let work = |handle: Handle, _, it, to| async move { answer(to, handle.remove_plugin(it).await).await };
        self.in_background(("RemovePlugin", |it: &v1::RemoveRequest| format!("name: {:?}", it.name)), request, work)
            .await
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
        let describe = |it: &v1::ShadowRequest| format!("name: {:?}", name(&it.component));
        let work = |handle: Handle, _, it, to| async move { handle.start_shadow(it, to).await };
        self.in_background(("ShadowPlugin", describe), request, work).await
    }
}
