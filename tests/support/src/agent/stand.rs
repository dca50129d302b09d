//! Owns the test stand: a real agent, a mock manager that records all it hears, and an AM's calls.
//!
//! The mock asks for a heartbeat once an hour. So whatever a test waits to hear, the agent must tell at once.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use heddle_core::ContainerId;
use heddle_proto::TOKEN_KEY;
use heddle_proto::v1::agent_message::Message as Said;
use heddle_proto::v1::containers_client::ContainersClient;
use heddle_proto::v1::tracker_server::{Tracker, TrackerServer};
use heddle_proto::v1::{self, Reason, launch, manager_message};
use heddle_token::{Claim, ContainerClaim, Key, NodeClaim};
use heddle_transport::now_ms;
use prost::Message;
use rustix::process::{Pid, kill_process};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::metadata::MetadataValue;
use tonic::service::Routes;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Response, Status, Streaming};

use crate::{Keys, Process, Sandbox, Signal, eventually, until};

pub const APP: &str = "application_1_0001";
const MANAGER_ID: u64 = 1;
const HOUR_MS: u32 = 3_600_000;

const AGENT_KEYS: Keys = &[("yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage", "100")];

/// A container of [`APP`]'s first attempt.
pub fn id(number: u32) -> String {
    format!("container_1_0001_01_{number:06}")
}

/// The second container of another application.
pub fn id_in(app: u32) -> String {
    format!("container_1_{app:04}_01_000002")
}

pub fn size(memory_mb: i64, gpus: i64) -> v1::Resources {
    v1::Resources {
        memory_mb,
        vcores: 1,
        others: (gpus > 0).then(|| ("yarn.io/gpu".into(), gpus)).into_iter().collect(),
    }
}

#[track_caller]
pub fn assert_exit(exit: &v1::Exit, status: i32, text: &str) {
    assert!(exit.status == status && exit.diagnostics.contains(text), "expected {status} and {text:?}: {exit:?}");
}

pub fn shell(line: &str) -> v1::Launch {
    v1::Launch { command: Some(launch::Command::Shell(line.into())), ..Default::default() }
}

pub fn argv(args: &[&str]) -> v1::Launch {
    let args = args.iter().map(|&arg| arg.into()).collect();
    v1::Launch { command: Some(launch::Command::Argv(launch::Argv { args })), ..Default::default() }
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: Result<T, Status>, reason: Reason, text: &str) {
    let status = result.expect_err(text);
    assert!(
        Reason::of(&status) == reason && status.message().contains(text),
        "expected {reason:?}, {text:?}: {status:?}"
    );
}

/// What the mock does with a registration or a heartbeat.
pub enum Reply {
    Orders(Box<v1::Orders>),
    HangUp,
    /// Nothing, until [`Stand::answer_now`].
    Hold,
}

pub struct Mock {
    pub heard: Vec<Said>,
    /// Notified of each.
    #[allow(dead_code)]
    pub news: Arc<tokio::sync::Notify>,
    /// For the next messages. After these come orders with nothing in them.
    pub replies: VecDeque<Reply>,
    pub container_key: Key,
    pub node_key: Key,
    response_id: u32,
    stream: Option<mpsc::UnboundedSender<Result<v1::ManagerMessage, Status>>>,
}

impl Mock {
    pub fn hang_up(&mut self) {
        self.stream = None;
    }

    fn send(&self, message: manager_message::Message) {
        if let Some(stream) = &self.stream {
            _ = stream.send(Ok(v1::ManagerMessage { message: Some(message) }));
        }
    }

    fn answer(&mut self, orders: v1::Orders) {
        let key = |key: &Key| Some(v1::orders::Key { id: key.id, secret: key.secret.clone() });
        self.response_id += 1;
        self.send(manager_message::Message::Orders(v1::Orders {
            response_id: self.response_id,
            next_heartbeat_ms: HOUR_MS,
            manager_id: MANAGER_ID,
            container_key: key(&self.container_key),
            node_key: key(&self.node_key),
            // Or the agent would keep each container's receipt.
            recorded: u64::MAX,
            ..orders
        }));
    }

    fn hear(&mut self, said: Said) {
        let reply = if matches!(said, Said::Departure(_)) { Some(Reply::HangUp) } else { self.replies.pop_front() };
        self.heard.push(said);
        self.news.notify_one();
        match reply.unwrap_or_else(|| Reply::Orders(Box::default())) {
            Reply::Orders(orders) => self.answer(*orders),
            Reply::HangUp => self.hang_up(),
            Reply::Hold => {}
        }
    }
}

struct Service(Arc<Mutex<Mock>>);

#[tonic::async_trait]
impl Tracker for Service {
    type JoinStream = UnboundedReceiverStream<Result<v1::ManagerMessage, Status>>;

    async fn join(&self, request: Request<Streaming<v1::AgentMessage>>) -> Result<Response<Self::JoinStream>, Status> {
        let (mock, mut incoming) = (self.0.clone(), request.into_inner());
        let (stream, outgoing) = mpsc::unbounded_channel();
        mock.lock().unwrap().stream = Some(stream);
        tokio::spawn(async move {
            while let Ok(Some(message)) = incoming.message().await {
                mock.lock().unwrap().hear(message.message.unwrap());
            }
        });
        Ok(Response::new(outgoing.into()))
    }
}

/// Its waits block, so tests need a runtime with a worker thread.
pub struct Stand {
    pub agent: Option<Process>,
    pub node: String,
    pub manager_address: String,
    pub sandbox: Sandbox,
    mock: Arc<Mutex<Mock>>,
}

impl Stand {
    /// With a registered agent.
    pub async fn new(keys: Keys<'_>) -> Stand {
        let mut stand = Stand::without_agent().await;
        stand.start_agent(keys);
        stand.registration(0);
        stand
    }

    pub async fn without_agent() -> Stand {
        let (container_key, node_key) = (Key::random(100), Key::random(200));
        let mock = Mock {
            heard: vec![],
            news: Arc::default(),
            replies: VecDeque::new(),
            container_key,
            node_key,
            response_id: 0,
            stream: None,
        };
        let mock = Arc::new(Mutex::new(mock));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let manager_address = listener.local_addr().unwrap().to_string();
        let routes = Routes::new(TrackerServer::new(Service(mock.clone())));
        tokio::spawn(heddle_transport::serve(routes, listener, std::future::pending()));
        Stand { agent: None, node: String::new(), manager_address, sandbox: Sandbox::new(), mock }
    }

    /// `heddle agent` on the folders `conf` and `data`, with a variable, ignored signals and an open file that it should
    /// not pass on, and a limit on open files that it should.
    pub fn spawn_agent(&self, data: &str) -> Process {
        let mut command = self.sandbox.program("sh");
        let line = r#"trap '' HUP INT QUIT; ulimit -Sn 1000; exec "$0" agent --conf conf --data "$1" 7</dev/null"#;
        command.args(["-c", line, crate::binary(), data]);
        command.env("HEDDLE_ADDRESS", &self.manager_address).env("TZ", "Etc/Agent").env("AGENTS_SECRET", "hidden");
        Process::spawn(&self.sandbox, &mut command)
    }

    pub fn write_keys(&self, keys: Keys) {
        self.sandbox.write_keys("conf/yarn-site.xml", &[AGENT_KEYS, keys].concat());
    }

    /// Returns once it listens.
    pub fn start_agent(&mut self, keys: Keys) {
        self.write_keys(keys);
        let mut agent = self.spawn_agent("data");
        self.node = eventually("the agent prints its address", || {
            assert!(agent.is_running(), "the agent did not start");
            Some(agent.stdout().split_once('\n')?.0.rsplit_once(' ')?.1.to_owned())
        });
        self.agent = Some(agent);
    }

    pub fn kill_agent(&mut self) {
        let agent = self.agent.take().unwrap();
        agent.signal(Signal::KILL);
        agent.wait();
    }

    /// As `kill -9` of all at one instant: no shim gets to see that its agent has gone.
    pub fn kill_agent_and_shims(&mut self) {
        let shims = shims_of(self.agent.as_ref().unwrap());
        shims.iter().for_each(|&shim| _ = kill_process(shim, Signal::STOP));
        self.kill_agent();
        shims.iter().for_each(|&shim| _ = kill_process(shim, Signal::KILL));
    }

    /// Starts another agent on the same folders, and gives its registration.
    pub fn next_agent(&mut self, keys: Keys) -> v1::Registration {
        let earlier = self.mock(|mock| mock.heard.iter().filter(|said| matches!(said, Said::Registration(_))).count());
        self.start_agent(keys);
        self.registration(earlier)
    }

    pub fn finish_application(&self) {
        self.order(v1::Orders { finished_application_ids: vec![APP.into()], ..Default::default() });
    }

    /// Why the node last said that it is unhealthy.
    pub fn unhealthy(&self) -> Option<String> {
        self.reports().pop().unwrap().unhealthy
    }

    /// The names in one of the sandbox's folders.
    pub fn names(&self, dir: impl AsRef<Path>) -> Vec<String> {
        let entries = fs::read_dir(self.sandbox.path(dir)).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.map(|entry| entry.file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn mock<T>(&self, look: impl FnOnce(&mut Mock) -> T) -> T {
        look(&mut self.mock.lock().unwrap())
    }

    /// Has the agent send a heartbeat, and meets it with `reply`.
    pub fn reply(&self, reply: Reply) {
        self.mock(|mock| {
            mock.replies.push_back(reply);
            mock.send(manager_message::Message::Wake(v1::Wake {}));
        });
        until("the agent heartbeats", || self.mock(|mock| mock.replies.is_empty()));
    }

    pub fn answer_now(&self) {
        self.answer_with(v1::Orders::default());
    }

    pub fn answer_with(&self, orders: v1::Orders) {
        self.mock(|mock| mock.answer(orders));
    }

    /// Returns once the agent has acted on `orders`, which its next message shows.
    pub fn order(&self, orders: v1::Orders) {
        self.reply(Reply::Orders(orders.into()));
        self.reply(Reply::Orders(Box::default()));
    }

    /// Rolls both keys, and does not wake the agent.
    pub fn roll_keys(&self) {
        self.mock(|mock| [&mut mock.container_key, &mut mock.node_key].map(|key| *key = Key::random(key.id + 1)));
    }

    #[track_caller]
    pub fn registration(&self, index: usize) -> v1::Registration {
        eventually("the agent registers", || {
            let heard = self.mock(|mock| mock.heard.clone()).into_iter();
            heard.filter_map(|said| if let Said::Registration(it) = said { Some(it) } else { None }).nth(index)
        })
    }

    /// Those of registrations and heartbeats alike, in order.
    pub fn reports(&self) -> Vec<v1::NodeReport> {
        let report = |said| match said {
            Said::Registration(registration) => registration.report,
            Said::Heartbeat(heartbeat) => heartbeat.report,
            Said::Departure(_) => None,
        };
        self.mock(|mock| mock.heard.clone()).into_iter().filter_map(report).collect()
    }

    /// Each time that the container's exit has been reported.
    pub fn exits(&self, id: &str) -> Vec<v1::Exit> {
        let statuses = self.reports().into_iter().flat_map(|report| report.containers);
        statuses.filter(|status| status.container_id == id).filter_map(|status| status.exit).collect()
    }

    #[track_caller]
    pub fn exit(&self, id: &str) -> v1::Exit {
        eventually(&format!("the exit of {id} is reported"), || self.exits(id).pop())
    }

    pub fn claim(&self, id: &str) -> ContainerClaim {
        ContainerClaim {
            opportunistic: false,
            container: id.parse().unwrap(),
            node: self.node.parse().unwrap(),
            user: "alice".into(),
            size: v1::Resources { memory_mb: 1024, vcores: 1, ..Default::default() },
            expires: now_ms() + u64::from(HOUR_MS),
            manager_id: MANAGER_ID,
            priority: 0,
            created: now_ms(),
            partition: String::new(),
            master: false,
            version: 0,
            request_id: 0,
            devices: Vec::new(),
        }
    }

    /// That of the container's own AM.
    pub fn caller(&self, id: &str) -> NodeClaim {
        let attempt = id.parse::<ContainerId>().unwrap().attempt;
        NodeClaim { attempt, node: self.node.parse().unwrap(), user: "alice".into() }
    }

    pub fn container_token(&self, claim: &ContainerClaim) -> v1::Token {
        self.mock(|mock| claim.sign(&mock.container_key))
    }

    pub fn node_token(&self, claim: &NodeClaim) -> v1::Token {
        self.mock(|mock| claim.sign(&mock.node_key))
    }

    pub fn client(&self) -> ContainersClient<Channel> {
        ContainersClient::new(Endpoint::from_shared(format!("http://{}", self.node)).unwrap().connect_lazy())
    }

    pub async fn start_with(&self, node: &v1::Token, container: &v1::Token, launch: v1::Launch) -> Result<(), Status> {
        let request = v1::StartRequest { container_token: Some(container.clone()), launch: Some(launch) };
        self.client().start(with_token(node, request)).await.map(drop)
    }

    pub async fn stop_with(&self, token: &v1::Token, id: &str) -> Result<(), Status> {
        self.client().stop(with_token(token, v1::StopRequest { container_id: id.into() })).await.map(drop)
    }

    pub async fn status_with(&self, token: &v1::Token, id: &str) -> Result<Option<v1::Exit>, Status> {
        let request = with_token(token, v1::GetStatusRequest { container_id: id.into() });
        Ok(self.client().get_status(request).await?.into_inner().exit)
    }

    pub async fn start(&self, id: &str, launch: v1::Launch) -> Result<(), Status> {
        self.start_with(&self.node_token(&self.caller(id)), &self.container_token(&self.claim(id)), launch).await
    }

    /// Starts the container of `claim`, as the AM of its user.
    pub async fn start_as(&self, claim: ContainerClaim, launch: v1::Launch) {
        let caller = NodeClaim { user: claim.user.clone(), ..self.caller(&claim.container.to_string()) };
        self.start_with(&self.node_token(&caller), &self.container_token(&claim), launch).await.unwrap();
    }

    /// Gives its exit and its output.
    pub async fn run_as(&self, claim: ContainerClaim, launch: v1::Launch) -> (v1::Exit, String) {
        let id = claim.container.to_string();
        self.start_as(claim, launch).await;
        (self.exit(&id), self.stdout(&id))
    }

    pub async fn stop(&self, id: &str) -> Result<(), Status> {
        self.stop_with(&self.node_token(&self.caller(id)), id).await
    }

    pub async fn status(&self, id: &str) -> Result<Option<v1::Exit>, Status> {
        self.status_with(&self.node_token(&self.caller(id)), id).await
    }

    pub async fn run(&self, id: &str, launch: v1::Launch) -> v1::Exit {
        self.start(id, launch).await.unwrap();
        self.exit(id)
    }

    /// Runs `line`, and then waits to be stopped. Returns once `line` is done.
    pub async fn start_idle(&self, id: &str, line: &str) {
        self.start(id, shell(&format!("{line}\necho ready\nwhile :; do sleep 600 & wait; done"))).await.unwrap();
        until("the container is ready", || self.stdout(id).contains("ready\n"));
    }

    /// The folder that holds the work folders of [`APP`].
    pub fn app_dir(&self) -> PathBuf {
        self.sandbox.path("data/nm-local-dir/usercache/alice/appcache").join(APP)
    }

    pub fn log_dir(&self, id: &str) -> PathBuf {
        self.sandbox.path("data/userlogs").join(id.parse::<ContainerId>().unwrap().attempt.app.to_string()).join(id)
    }

    pub fn stdout(&self, id: &str) -> String {
        fs::read_to_string(self.log_dir(id).join("stdout")).unwrap_or_default()
    }

    /// Those that the agent has started, and theirs.
    pub fn processes(&self) -> Vec<Pid> {
        let agent = self.agent.as_ref().map(Process::pid);
        self.sandbox.processes().into_iter().filter(|&pid| Some(pid) != agent).collect()
    }
}

/// An agent's children.
pub fn shims_of(agent: &Process) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{}/task", agent.pid().as_raw_pid())).unwrap();
    let lists: Vec<_> = threads.filter_map(|it| fs::read_to_string(it.ok()?.path().join("children")).ok()).collect();
    lists.iter().flat_map(|list| list.split_whitespace()).filter_map(|id| Pid::from_raw(id.parse().ok()?)).collect()
}

pub fn with_token<T>(token: &v1::Token, message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.metadata_mut().insert_bin(TOKEN_KEY, MetadataValue::from_bytes(&token.encode_to_vec()));
    request
}
