//! Owns the way from any task to the manager's loop, and what those tasks share.

use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use heddle_config::Config;
use heddle_core::{ResourceTypes, Settings};
use heddle_manager_core::{Command, Error as CommandError, FromReply, Query};
use heddle_runtime::Runtime;
use heddle_security::Security;
use heddle_site::Groups;
use tokio::sync::{Mutex, oneshot};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use crate::audit_log::AuditLog;
use crate::durable::Meta;
use crate::event_loop::{Inbox, Message, ReplyTo};
use crate::history::History;
use crate::keys::{Intervals, Keys};
use crate::limits::Limits;
use crate::plugins::{Catalog, DataSet, FAULTS_FOLDER, LaunchShadows, Trials};
use crate::racks::Racks;
use crate::setup::Site;
use crate::{Error, Result};

/// How long, and how often, a command waits for a scheduler that is being rebuilt.
const RETRY_PAUSE: Duration = Duration::from_millis(50);
const MAX_RETRIES: u32 = 400;

/// The way in to a running manager, for every protocol. Cheap to clone.
///
/// Its methods apply the rate limits, look up groups, write the audit log and read the history, so that no adapter has to.
#[derive(Clone)]
pub struct Handle(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub inbox: Inbox,
    /// As they were at the start.
    pub config: Config,
    pub settings: Settings,
    pub key_intervals: Intervals,
    pub keys: Keys,
    pub security: Security,
    pub limits: Limits,
    pub logs: crate::logs::Logs,
    pub audit: AuditLog,
    pub history: History,
    pub shadows: crate::browse::ShadowRuns,
    /// Whether applications' tokens are, or are about to be, kept alive.
    pub renews_tokens: std::sync::atomic::AtomicBool,
    pub groups: Swapped<Groups>,
    pub racks: Swapped<Racks>,
    pub catalog: Swapped<Catalog>,
    /// Held for a whole rebuild of the plugins, and for a change of the catalog.
    pub rebuilding: Mutex<()>,
    pub runtime: Runtime,
    pub plugin_data: Swapped<DataSet>,
    /// Held for a change of the plugins' data, which so need not wait for a rebuild.
    pub changing_data: Mutex<()>,
    pub trials: Trials,
    pub launch_shadows: LaunchShadows,
    pub faults_dir: PathBuf,
    pub stop: CancellationToken,
}

/// A value that a refresh replaces while others still use the old one.
pub(crate) struct Swapped<T>(RwLock<Arc<T>>);

impl<T> Swapped<T> {
    pub fn new(value: T) -> Self {
        Swapped(RwLock::new(Arc::new(value)))
    }

    pub fn get(&self) -> Arc<T> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set(&self, value: T) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(value);
    }
}

/// Runs what may block on a thread that is meant for it.
pub(crate) async fn blocking<R: Send + 'static>(work: impl FnOnce() -> R + Send + 'static) -> Result<R> {
    spawn_blocking(work).await.map_err(Error::internal)
}

impl Handle {
    pub(crate) fn new(
        inbox: Inbox,
        config: Config,
        site: Site,
        meta: Option<&Meta>,
        (data, history): (&Path, History),
        runtime: Runtime,
        stop: CancellationToken,
    ) -> Handle {
        Handle(Arc::new(Shared {
            inbox,
            config,
            key_intervals: site.key_intervals,
            keys: Keys::new(meta, site.key_intervals, &site.settings),
            renews_tokens: site.security.kerberos().is_some().into(),
            security: site.security,
            limits: site.limits,
            logs: site.logs,
            audit: AuditLog::new(data),
            history,
            shadows: Default::default(),
            settings: site.settings,
            groups: Swapped::new(site.groups),
            racks: Swapped::new(site.racks),
            catalog: Swapped::new(site.catalog),
            rebuilding: Mutex::new(()),
            runtime,
            plugin_data: Swapped::new(site.plugin_data),
            changing_data: Mutex::new(()),
            trials: Trials::default(),
            launch_shadows: LaunchShadows::default(),
            faults_dir: data.join(FAULTS_FOLDER),
            stop,
        }))
    }

    /// How callers prove who they are. An adapter passes on no name that has not been proved by one of these means.
    pub fn security(&self) -> &Security {
        &self.0.security
    }

    /// The user by which other services know this manager, and which tokens name as their renewer.
    pub fn service_user(&self) -> Option<String> {
        self.0.settings.daemon_users.first().cloned()
    }

    /// As they were at the start. A refresh may since have changed the admins and the highest priority.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// They never change, so a manager on standby knows them too.
    pub fn types(&self) -> &ResourceTypes {
        &self.0.settings.resources
    }

    /// Sends the loop a message, and waits for the reply.
    pub(crate) async fn exchange<R>(&self, message: impl FnOnce(ReplyTo<R>) -> Message) -> Result<R> {
        let (reply, outcome) = oneshot::channel();
        self.0.inbox.send(message(reply)).await;
        Ok(outcome.await.map_err(Error::stopping)??)
    }

    /// `R` must be what the command's documentation says that it gives.
    pub(crate) async fn call<R: FromReply>(&self, command: Command) -> Result<R> {
        self.exchange(|reply| Message::Command(command, Some(reply))).await.map(R::from_reply)
    }

    /// As [`Handle::call`], for a command that gives nothing.
    pub(crate) async fn run(&self, command: Command) -> Result<()> {
        self.call(command).await
    }

    pub(crate) async fn query<R: FromReply>(&self, query: Query) -> Result<R> {
        self.call(Command::Query(query)).await
    }

    /// Does not wait for the outcome.
    pub(crate) async fn send(&self, command: Command) {
        self.0.inbox.send(Message::Command(command, None)).await;
    }

    /// As [`Handle::call`], for a command that needs the scheduler, and so has to wait if that is being rebuilt.
    pub(crate) async fn call_with_scheduler<R: FromReply>(&self, command: impl Fn() -> Command) -> Result<R> {
        for _ in 0..MAX_RETRIES {
            match self.call(command()).await {
                Err(Error::Command(CommandError::Refused(heddle_core::Error::Unavailable(_))))
                    if !self.0.stop.is_cancelled() => {}
                outcome => return outcome,
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
        self.call(command()).await
    }

    /// As [`Handle::call_with_scheduler`], for a submission, which is too large to copy for each try.
    pub(crate) async fn call_to_admit<R: FromReply>(&self, mut command: Command) -> Result<R> {
        for _ in 0..MAX_RETRIES {
            let ((ticket, outcome), (give_back, given_back)) = (oneshot::channel(), oneshot::channel());
            self.0.inbox.send(Message::ToAdmit { command, ticket: Some(ticket), give_back }).await;
            match given_back.await {
                Ok(untouched) => command = untouched,
                Err(_) => return Ok(R::from_reply(outcome.await.map_err(Error::stopping)??)),
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
        self.call(command).await
    }
}
