//! Lets admins at the installed plugins, and tells the audit log.

use heddle_manager_core::{Command, Status};
use heddle_proto::v1;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;

use crate::{Error, Handle, Result, User};

pub(super) type Answers<T> = mpsc::Sender<Result<T>>;

/// The answers of work that has been allowed, and goes on even if this is dropped.
type Begun<T> = ReceiverStream<Result<T>>;

pub struct Rollback {
    pub name: String,
    /// It may be empty unless plugins of several kinds have the name.
    pub kind: String,
    /// The start of the digest to go to, or empty for one step back.
    pub digest: String,
    /// The start of the digest that must be serving now, where empty stands for none.
    pub expected: Option<String>,
}

async fn answer<R>(answers: Answers<R>, outcome: Result<R>) -> Result<()> {
    let _ = answers.send(Ok(outcome?)).await;
    Ok(())
}

fn name_of(component: &Option<v1::Component>) -> &str {
    component.as_ref().map_or("", |component| &component.name)
}

fn describe_install(request: &v1::InstallRequest) -> String {
    let mut subject = name_of(&request.component).to_owned();
    if !request.source.is_empty() {
        subject += &format!(" from {}", request.source);
    }
    if request.percent > 0 {
        subject += &format!(" on {}% of the nodes", request.percent);
    }
    if request.force {
        subject += ", by force";
    }
    subject
}

impl Handle {
    /// Does an admin's `work` in a task of its own, since a change must reach its end even if the caller goes away.
    /// `work` gets the caller's name, and a way to answer.
    async fn in_background<R: Send + 'static, F: Future<Output = Result<()>> + Send>(
        &self,
        user: User<'_>,
        action: &'static str,
        subject: String,
        work: impl FnOnce(Handle, String, Answers<R>) -> F + Send + 'static,
    ) -> Result<Begun<R>> {
        let caller = self.admit(user).await?;
        let (handle, user, (answers, stream)) = (self.clone(), caller.user.clone(), mpsc::channel(2));
        // A refusal comes before the stream, so that a client moves on from a manager on standby.
        if let Err(refusal) = self.run(Command::CheckAdmin(caller)).await {
            return self.0.audit.begin(&user, action, subject).end(Err(refusal));
        }
        tokio::spawn(async move {
            let entry = handle.0.audit.begin(&user, action, subject);
            if let Err(refusal) = entry.end(work(handle.clone(), user, answers.clone()).await) {
                let _ = answers.send(Err(refusal)).await;
            }
        });
        Ok(ReceiverStream::new(stream))
    }

    pub(crate) async fn begin_install(
        &self,
        user: User<'_>,
        request: v1::InstallRequest,
    ) -> Result<Begun<v1::PluginChange>> {
        let subject = describe_install(&request);
        let work = |handle: Handle, user, to: Answers<_>| async move {
            let outcome = handle.install_plugin(user, request, &to).await;
            answer(to, outcome).await
        };
        self.in_background(user, "InstallPlugin", subject, work).await
    }

    pub(crate) async fn begin_preview(
        &self,
        user: User<'_>,
        request: v1::InstallRequest,
    ) -> Result<Begun<v1::PluginChange>> {
        let subject = describe_install(&request);
        let work =
            |handle: Handle, user, to| async move { answer(to, handle.preview_install(user, request).await).await };
        self.in_background(user, "PreviewPlugin", subject, work).await
    }

    pub(crate) async fn begin_rollback(&self, user: User<'_>, rollback: Rollback) -> Result<Begun<v1::PluginChange>> {
        let subject = match rollback.digest.as_str() {
            "" => rollback.name.clone(),
            digest => format!("{} to {digest}", rollback.name),
        };
        let work = |handle: Handle, _, to| async move { answer(to, handle.roll_back_plugin(rollback).await).await };
        self.in_background(user, "RollbackPlugin", subject, work).await
    }

    /// Returns once the earlier version is in force, and that is stored.
    pub async fn roll_back(&self, user: User<'_>, rollback: Rollback) -> Result<v1::PluginChange> {
        let answer = self.begin_rollback(user, rollback).await?.next().await;
        answer.ok_or_else(|| Error::internal("the manager gave no answer, so the rollback may not have been made"))?
    }

    pub(crate) async fn begin_removal(
        &self,
        user: User<'_>,
        kind: String,
        name: String,
    ) -> Result<Begun<v1::PluginChange>> {
        let subject = name.clone();
        let work = |handle: Handle, _, to| async move { answer(to, handle.remove_plugin(&kind, &name).await).await };
        self.in_background(user, "RemovePlugin", subject, work).await
    }

    pub(crate) async fn begin_shadow(
        &self,
        user: User<'_>,
        request: v1::ShadowRequest,
    ) -> Result<Begun<v1::ShadowReport>> {
        let subject = name_of(&request.component).to_owned();
        let work = |handle: Handle, _, to| async move { handle.start_shadow(request, to).await };
        self.in_background(user, "ShadowPlugin", subject, work).await
    }

    /// Any user may read them.
    pub async fn plugin_histories(&self, user: User<'_>) -> Result<Vec<v1::PluginHistory>> {
        self.admit(user).await?;
        // Only the active manager's catalog is current.
        self.call::<Status>(Command::Status).await?.role.check_active()?;
        let catalog = self.0.catalog.get();
        Ok(catalog.plugins.iter().map(|((kind, name), it)| it.message(kind.to_string(), name.clone())).collect())
    }
}
