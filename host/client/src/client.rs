//! Owns the calls that any user makes on the manager.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tonic::{Response, Status};

use crate::connection::{Connection, MAX_MESSAGE_BYTES};
use crate::credentials::Credentials;
use crate::error::{Error, Result};
use crate::logs::Logs;
use crate::retry::{Backoff, DEFAULT_PATIENCE, retry};
use crate::submission::Submission;
use crate::user;
use crate::v1::applications_client::ApplicationsClient;
use crate::v1::cluster_client::ClusterClient;
use crate::v1::plugins_client::PluginsClient;
use crate::v1::{self, Application, ApplicationState};

/// How long a submission whose reply was lost is repeated.
const SUBMIT_PATIENCE: Duration = Duration::from_secs(30);

/// A user's link to the manager. Clones share one connection, which is made again whenever it breaks, so keep one
/// client for as long as you like. See [how calls fail](crate#how-calls-fail).
#[derive(Clone)]
pub struct Client {
    pub(crate) connection: Connection,
    pub(crate) user: String,
    pub(crate) credentials: Credentials,
}

/// Which applications to list. The default is all that the manager has in memory. An application must pass each kind of
/// condition that is given.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Filter(pub(crate) v1::ListApplicationsRequest);

impl Filter {
    /// Those in this state, or in any other that is given.
    pub fn state(mut self, state: ApplicationState) -> Filter {
        self.0.push_states(state);
        self
    }

    /// Those that this user submitted.
    pub fn user(mut self, user: impl Into<String>) -> Filter {
        self.0.user = user.into();
        self
    }

    /// Those in a queue, given by its full path or the end of it.
    pub fn queue(mut self, queue: impl Into<String>) -> Filter {
        self.0.queue = queue.into();
        self
    }

    /// Those with this tag, or with any other that is given.
    pub fn tag(mut self, tag: impl Into<String>) -> Filter {
        self.0.tags.push(tag.into());
        self
    }

    /// Whether to look in the history too, for those that have left the manager's memory.
    pub fn history(mut self, history: bool) -> Filter {
        self.0.history = history;
        self
    }

    /// Only the newest so many. 0, the default, is for all.
    pub fn limit(mut self, count: u32) -> Filter {
        self.0.limit = count;
        self
    }
}

impl Client {
    /// A client of the manager at `host:port`, or of whichever is active among several with commas between. It connects
    /// on its first call.
    ///
    /// It has [`Credentials::from_env`]. Where a cluster asks for none, it calls as `HADOOP_USER_NAME` if that is set,
    /// and else as the process's user.
    ///
    /// # Errors
    /// `Invalid` if an address is not `host:port`, or if the credentials cannot be loaded. A manager that is down is no
    /// error yet.
    pub fn new(address: &str) -> Result<Client> {
        Client::with_credentials(address, Credentials::from_env()?)
    }

    /// As [`Client::new`], with other credentials.
    ///
    /// # Errors
    /// `Invalid` if an address is not `host:port`, or if TLS cannot use the certificates or the key.
    pub fn with_credentials(address: &str, credentials: Credentials) -> Result<Client> {
        let user = user::current();
        Ok(Client { connection: Connection::new("manager", address, &user, &credentials)?, user, credentials })
    }

    /// Calls as another user, on a cluster that takes callers at their word. Where callers have credentials, those
    /// decide who calls, and this has no effect.
    #[must_use]
    pub fn with_user(self, user: &str) -> Client {
        Client { connection: self.connection.with_user(user), user: user.to_owned(), ..self }
    }

    /// Has `observer` called each time that the manager is unavailable, even within a call that then tries again. That
    /// includes the calls of a [`Master`](crate::Master) that is made from this client.
    ///
    /// It runs on the calling task, so it must not block. It replaces any earlier observer.
    #[must_use]
    pub fn on_unavailable(mut self, observer: impl Fn(&Error) + Send + Sync + 'static) -> Client {
        self.connection.on_unavailable = Some(Arc::new(observer));
        self
    }

    pub(crate) fn agent(&self, node_id: &str) -> Result<Connection> {
        Connection::new("agent", node_id, &self.user, &self.credentials)
    }

    /// Submits an application, and returns once the manager has accepted and stored it. If the manager becomes
    /// unavailable after giving out the id, the submission is repeated under that id for up to 30 seconds, so it never
    /// makes two applications.
    ///
    /// # Errors
    /// `Rejected` if the scheduler or a placement rule turns it down, `AccessDenied` if the user may not submit to the
    /// queue, `InvalidResource` for the size of its AM, and `InvalidLabel` for a partition. After `Unavailable` it may
    /// have been accepted, and another call would submit a second application.
    pub async fn submit(&self, submission: &Submission) -> Result<Application> {
        let id = self.connection.open(self.apps().new_application(v1::NewApplicationRequest {}).await)?;
        let request = v1::SubmitRequest { application_id: id.application_id, ..submission.0.clone() };
        retry(SUBMIT_PATIENCE, || async { self.connection.open(self.apps().submit(request.clone()).await) }).await
    }

    /// One application, with its attempts, its nodes and why it waits.
    ///
    /// If the user may not view it, it comes with `hidden` set and without those details.
    ///
    /// # Errors
    /// `NotFound` if neither the manager nor its history has the application.
    pub async fn application(&self, id: &str) -> Result<Application> {
        self.connection.open(self.apps().get_application(v1::GetApplicationRequest { application_id: id.into() }).await)
    }

    /// Why an application waits or has failed, or that nothing holds it back.
    ///
    /// Its `cause` is a fixed word for programs, and its `message` is for people.
    ///
    /// # Errors
    /// `NotFound` if neither the manager nor its history has the application, and `AccessDenied` if the user may not
    /// view it.
    pub async fn explain(&self, id: &str) -> Result<v1::Explanation> {
        self.connection.open(self.apps().explain(v1::ExplainRequest { application_id: id.into() }).await)
    }

    /// What was granted against what was really used, over a period.
    ///
    /// It covers the user's own applications, and those in the queues that the user administers.
    ///
    /// # Errors
    /// It fails if the cluster keeps no history, and with `Unavailable` while that cannot be opened.
    pub async fn usage(&self, request: v1::GetUsageRequest) -> Result<v1::GetUsageResponse> {
        self.connection.open(self.apps().get_usage(request).await)
    }

    /// Applications, the oldest first, without the details that [`Client::application`] gives.
    ///
    /// A filter that matches nothing gives an empty list. To learn whether the list is whole, use
    /// [`Client::list_applications`].
    pub async fn applications(&self, filter: &Filter) -> Result<Vec<Application>> {
        Ok(self.list_applications(filter).await?.items)
    }

    /// Waits until the application has finished, failed or been killed, and gives it as it ended. It asks about once a
    /// second and has no time limit. Dropping the future leaves the application running.
    ///
    /// # Errors
    /// As [`Client::application`]. Once the manager has answered, the wait outlasts an outage of up to 15 minutes, such
    /// as a restart. An application that failed is no error: see its `final_status`.
    pub async fn wait(&self, id: &str) -> Result<Application> {
        let mut backoff = Backoff::default();
        let mut app = self.application(id).await?;
        while !app.has_ended() {
            backoff.pause().await;
            app = retry(DEFAULT_PATIENCE, || self.application(id)).await?;
        }
        Ok(app)
    }

    /// Kills an application, and adds `message` to its diagnostics. It is no error if it has ended.
    ///
    /// Its containers may still be stopping when this returns.
    ///
    /// # Errors
    /// `NotFound` if the manager does not have it in memory, and `AccessDenied` if the user may not modify it.
    pub async fn kill(&self, id: &str, message: &str) -> Result<Application> {
        let request = v1::KillRequest { application_id: id.into(), message: message.into() };
        self.connection.open(self.apps().kill(request).await)
    }

    /// Moves an application and its containers to another queue.
    ///
    /// # Errors
    /// `Rejected` if the scheduler will not take it there, `InvalidLabel` if that queue may not use one of its
    /// partitions, `AccessDenied` if the user may not submit there, and `WrongState` if it has ended. Otherwise as
    /// [`Client::kill`].
    pub async fn move_to_queue(&self, id: &str, queue: &str) -> Result<Application> {
        let request = v1::MoveRequest { application_id: id.into(), queue: queue.into() };
        self.connection.open(self.apps().r#move(request).await)
    }

    /// Changes an application's priority. The cluster may cap it, and the reply has the one in force.
    ///
    /// # Errors
    /// `Rejected` if the scheduler does not allow the user that priority, and `WrongState` if the application has
    /// ended. Otherwise as [`Client::kill`].
    pub async fn set_priority(&self, id: &str, priority: i32) -> Result<Application> {
        let request = v1::SetPriorityRequest { application_id: id.into(), priority };
        self.connection.open(self.apps().set_priority(request).await)
    }

    /// Sets when an application will be killed for its age. A time past the longest lifetime that its queue allows is
    /// cut to that.
    ///
    /// # Errors
    /// `Invalid` if the time has passed, and `WrongState` if the application has ended. Otherwise as [`Client::kill`].
    pub async fn set_deadline(&self, id: &str, deadline: SystemTime) -> Result<Application> {
        let ms = deadline.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis();
        let request = v1::SetDeadlineRequest { application_id: id.into(), deadline: ms.try_into().unwrap_or(u64::MAX) };
        self.connection.open(self.apps().set_deadline(request).await)
    }

    /// Fails a running attempt. Another follows if the application has any left.
    ///
    /// # Errors
    /// `NotFound` if there is no such attempt, `WrongState` if it has ended, and `AccessDenied` if the user may not
    /// modify the application.
    pub async fn fail_attempt(&self, attempt_id: &str) -> Result<Application> {
        self.connection.open(self.apps().fail_attempt(v1::FailAttemptRequest { attempt_id: attempt_id.into() }).await)
    }

    /// The live containers: all of them, or those of one application, one node or both.
    ///
    /// Only those that the user may view are listed.
    ///
    /// # Errors
    /// As [`Client::explain`], if an application is named.
    pub async fn containers(&self, application_id: Option<&str>, node_id: Option<&str>) -> Result<Vec<v1::Container>> {
        let request = v1::ListContainersRequest {
            application_id: application_id.unwrap_or_default().into(),
            node_id: node_id.unwrap_or_default().into(),
            ..Default::default()
        };
        Ok(self.connection.open(self.apps().list_containers(request).await)?.containers)
    }

    /// An application's containers, with those that have completed.
    ///
    /// To learn whether the history has dropped any, use [`Client::list_container_history`].
    ///
    /// # Errors
    /// As [`Client::explain`].
    pub async fn container_history(&self, application_id: &str) -> Result<Vec<v1::Container>> {
        Ok(self.list_container_history(application_id).await?.items)
    }

    /// What an application's AMs have [published](crate::Container::publish), in order of time.
    ///
    /// To learn whether the history has dropped any, use [`Client::list_events`].
    ///
    /// # Errors
    /// As [`Client::explain`].
    pub async fn events(&self, application_id: &str) -> Result<Vec<v1::Event>> {
        Ok(self.list_events(application_id).await?.items)
    }

    /// One container, live or from the history.
    ///
    /// # Errors
    /// `NotFound` if neither has it, and `AccessDenied` if the user may not view its application.
    pub async fn container(&self, id: &str) -> Result<v1::Container> {
        self.connection.open(self.apps().get_container(v1::GetContainerRequest { container_id: id.into() }).await)
    }

    /// Has a container's agent send it a signal. It returns once the manager has the order, before the signal is sent.
    ///
    /// # Errors
    /// `NotFound` if the container is not live, `WrongState` if its AM has not yet been given it or its application has
    /// ended, and `AccessDenied` if the user may not modify the application.
    pub async fn signal(&self, container_id: &str, signal: v1::Signal) -> Result<v1::Container> {
        let request = v1::SignalContainerRequest { container_id: container_id.into(), signal: signal.into() };
        self.connection.open(self.apps().signal_container(request).await)
    }

    /// The logs that an application has on one of its `node_ids`.
    ///
    /// They are read from that node's agent, which is first called by [`Logs::next`].
    ///
    /// # Errors
    /// `Invalid` if `node_id` is not `host:port`.
    pub fn logs(&self, application_id: &str, node_id: &str) -> Result<Logs> {
        Ok(Logs::new(self.agent(node_id)?, application_id))
    }

    /// The logs that all of an application's nodes have uploaded. They can outlast the manager's memory of it.
    ///
    /// They are read through the manager. If there are none, [`Logs::next`] fails with `NotFound`.
    pub fn archived_logs(&self, application_id: &str) -> Logs {
        let mut logs = Logs::new(self.connection.clone(), application_id);
        logs.open_archive(self, "");
        logs
    }

    /// The cluster's totals and limits.
    pub async fn cluster(&self) -> Result<v1::ClusterInfo> {
        self.connection.open(self.overview().get_cluster(v1::GetClusterRequest {}).await)
    }

    /// Whether the manager is the active one. Of several, the first that answers speaks for itself.
    pub async fn role(&self) -> Result<v1::Role> {
        self.connection.open(self.overview().get_role(v1::GetRoleRequest {}).await)
    }

    /// The nodes in any state: all of them, or those with this id or host.
    ///
    /// A node that the manager does not know gives an empty list, and no error.
    pub async fn nodes(&self, node: Option<&str>) -> Result<Vec<v1::Node>> {
        let request = v1::ListNodesRequest { node: node.unwrap_or_default().into(), ..Default::default() };
        Ok(self.connection.open(self.overview().list_nodes(request).await)?.nodes)
    }

    /// The queues, and why their last refresh was refused if it was.
    pub async fn queues(&self) -> Result<v1::ListQueuesResponse> {
        self.connection.open(self.overview().list_queues(v1::ListQueuesRequest {}).await)
    }

    /// The plugins of the manager and of each agent.
    pub async fn plugins(&self) -> Result<Vec<v1::Plugin>> {
        Ok(self.connection.open(self.overview().list_plugins(v1::ListPluginsRequest {}).await)?.plugins)
    }

    /// The data that plugins can read, without its texts.
    ///
    /// # Errors
    /// `AccessDenied` unless the caller is an admin, as for the other calls about data.
    pub async fn plugin_data_list(&self) -> Result<Vec<v1::PluginData>> {
        let list = |link| async { PluginsClient::new(link).list_data(v1::ListDataRequest {}).await };
        Ok(self.call(list).await?.data)
    }

    /// The data of this name, with its text.
    ///
    /// # Errors
    /// `NotFound` if there is none.
    pub async fn plugin_data(&self, name: &str) -> Result<v1::PluginData> {
        let request = v1::GetDataRequest { name: name.into() };
        self.call(|link| async { PluginsClient::new(link).get_data(request).await }).await
    }

    /// Gives plugins `text` under this name. It returns once that is stored, and agents have it a heartbeat later.
    ///
    /// # Errors
    /// `Invalid` if the name is malformed, or the text or all the data together would pass a limit.
    pub async fn set_plugin_data(&self, name: &str, text: impl Into<String>) -> Result<v1::PluginData> {
        let request = v1::SetDataRequest { name: name.into(), text: text.into() };
        self.call(|link| async { PluginsClient::new(link).set_data(request).await }).await
    }

    /// Takes the data of this name from the plugins.
    ///
    /// # Errors
    /// `NotFound` if there is none.
    pub async fn remove_plugin_data(&self, name: &str) -> Result<()> {
        let request = v1::RemoveDataRequest { name: name.into() };
        self.call(|link| async { PluginsClient::new(link).remove_data(request).await }).await.map(drop)
    }

    /// Makes a call that has no method here, through a generated client.
    ///
    /// ```no_run
    /// use heddle_client::v1::{AuditRequest, admin_client::AdminClient};
    ///
    /// # async fn example(client: heddle_client::Client) -> heddle_client::Result<()> {
    /// let audit = client.call(|link| async { AdminClient::new(link).audit(AuditRequest::default()).await }).await?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    /// Those of the call, as an [`Error`]. An error within a stream that it opens stays a [`Status`].
    pub async fn call<T, F>(&self, call: impl FnOnce(Connection) -> F) -> Result<T>
    where
        F: Future<Output = std::result::Result<Response<T>, Status>>,
    {
        self.connection.open(call(self.connection.clone()).await)
    }

    /// As [`Client::call`], for a call on a node's agent.
    ///
    /// Each call makes a new connection.
    ///
    /// # Errors
    /// `Invalid` if `node_id` is not `host:port`, and those of the call.
    pub async fn call_agent<T, F>(&self, node_id: &str, call: impl FnOnce(Connection) -> F) -> Result<T>
    where
        F: Future<Output = std::result::Result<Response<T>, Status>>,
    {
        let agent = self.agent(node_id)?;
        agent.open(call(agent.clone()).await)
    }

    pub(crate) fn apps(&self) -> ApplicationsClient<Connection> {
        ApplicationsClient::new(self.connection.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    fn overview(&self) -> ClusterClient<Connection> {
        ClusterClient::new(self.connection.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }
}
